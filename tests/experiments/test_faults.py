import io
import os
import random
import signal
import subprocess
import sys
import threading
from itertools import count

import pytest

from salf.models import journal
from support.commands import SMALL, compile_small, detector_files, hosted, run
from support.news import make_items, write_items
from support.server import ChatServer, Fault

KEY = "sk-a-very-secret-key"


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_items(tmp_path_factory.mktemp("data") / "news.jsonl", make_items(80))


@pytest.fixture(scope="module")
def unbroken(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "run"
    with ChatServer() as server:
        (summary,) = compile_small(data, folder, *hosted(server)).rows
    assert summary["tokens_paid"] == server.tokens
    return detector_files(folder), summary, len(server.answered)


def start(data, folder, server):
    words = [
        sys.executable,
        "-m",
        "salf",
        "compile",
        data,
        "--out",
        folder,
        *SMALL,
        *hosted(server),
        "--concurrency",
        "4",
    ]
    return subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, cwd=data.parent)


def test_with_a_fifth_of_calls_failing_the_result_is_the_same(data, unbroken, tmp_path):
    rng = random.Random(0)
    faults = [Fault(429, headers={"Retry-After": "0.05"}), Fault(500), Fault(503), Fault(0), Fault(-2)]
    faults = [Fault(-1), *faults * 6]

    def flaky(body):
        if rng.random() < 0.2:
            raise rng.choice(faults)

    with ChatServer(flaky) as server:
        (summary,) = compile_small(data, tmp_path, *hosted(server), "--timeout", "1").rows
    assert len(server.requests) > 1.15 * len(server.answered)
    assert detector_files(tmp_path) == unbroken[0]
    assert (summary["rounds"], summary["test"]) == (unbroken[1]["rounds"], unbroken[1]["test"])


def test_killed_and_interrupted_runs_resume_and_pay_again_only_for_calls_in_flight(data, unbroken, tmp_path):
    stops = {
        unbroken[2] * fifth // 5: how for fifth, how in ((1, signal.SIGKILL), (2, signal.SIGINT), (4, signal.SIGKILL))
    }

    numbers = count()

    def strike(body):
        if how := stops.pop(next(numbers), None):
            process.send_signal(how)

    with ChatServer(strike) as server:
        for expected in (-signal.SIGKILL, 130, -signal.SIGKILL):
            process = start(data, tmp_path, server)
            told = process.communicate()[1]
            assert "Traceback" not in told and "Warning" not in told
            assert process.returncode == expected
        (summary,) = compile_small(data, tmp_path, *hosted(server)).rows
        assert len(server.answered) <= unbroken[2] + 3 * 4
        (again,) = compile_small(data, tmp_path, *hosted(server)).rows
    assert detector_files(tmp_path) == unbroken[0]
    assert summary["tokens_requested"] == again["tokens_requested"] == unbroken[1]["tokens_requested"]
    assert again["tokens_paid"] == 0


@pytest.mark.parametrize("cap", ["--max-tokens", "--max-cost"])
def test_a_cap_holds_over_resumptions_and_raising_it_goes_on(cap, data, unbroken, tmp_path):
    whole = unbroken[1]["tokens_requested" if cap == "--max-tokens" else "cost"]
    with ChatServer() as server:
        for share in (0.001, 0.3, 0.3, 0.7):
            most = type(whole)(whole * share)
            (summary,) = compile_small(data, tmp_path, *hosted(server), cap, most).rows
            assert summary["stopped"] == "budget"
            assert (
                max(server.tokens, summary["tokens_requested"]) <= most
                if cap == "--max-tokens"
                else summary["cost"] <= most
            )
            assert detector_files(tmp_path)
        compile_small(data, tmp_path, *hosted(server), cap, whole * 2)
    assert detector_files(tmp_path) == unbroken[0]
    assert len(server.answered) == unbroken[2]


def test_a_lower_cap_does_not_replace_a_finished_detector(data, tmp_path):
    compile_small(data, tmp_path, "--model", "sim")
    finished = detector_files(tmp_path)
    assert "already requested" in compile_small(data, tmp_path, "--model", "sim", "--max-tokens", "100", expect=2).err
    assert detector_files(tmp_path) == finished


def test_a_wrong_key_ends_the_run_and_no_key_or_endpoint_is_stored(data, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    wrong = threading.Event()

    def guard(body):
        if not wrong.is_set():
            raise Fault(401, f"Incorrect API key provided: {KEY}")

    with ChatServer(guard) as server:
        failed = compile_small(data, tmp_path, *hosted(server, "openai/gpt-4o-mni"), expect=1)
        assert "key was refused" in failed.err and not (tmp_path / "detector").exists()
        wrong.set()
        done = compile_small(data, tmp_path, *hosted(server))
    assert "capped at $2" in done.err.splitlines()[0]
    written = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert "give --api-base again" in run("compile", tmp_path / "config.toml", "--out", tmp_path / "x", expect=2).err
    assert KEY not in failed.err + done.err + done.out
    assert KEY.encode() not in written and server.url.encode() not in written


def test_a_folder_that_holds_another_run_or_is_in_use_is_refused(data, tmp_path):
    refusals, numbers = [], count()

    def intrude(body):
        if next(numbers) == 0:
            intruder = start(data, tmp_path / "run", server)
            refusals.extend([intruder.communicate()[1], intruder.returncode])

    with ChatServer(intrude) as server:
        compile_small(data, tmp_path / "run", *hosted(server))
        assert "in use" in refusals[0] and refusals[1] == 2
        finished = detector_files(tmp_path / "run")
        assert "differs in seed" in compile_small(data, tmp_path / "run", *hosted(server), "--seed", "1", expect=2).err
        edited = write_items(tmp_path / "news.jsonl", make_items(81))
        assert "differs in data" in compile_small(edited, tmp_path / "run", *hosted(server), expect=2).err
        assert "other files" in compile_small(data, tmp_path, *hosted(server), expect=2).err
    assert detector_files(tmp_path / "run") == finished


def test_other_items_through_a_pipe_are_another_run(data, tmp_path, monkeypatch):
    for skipped, expect in ((0, 0), (0, 0), (1, 2)):
        lines = b"".join(data.read_bytes().splitlines(keepends=True)[skipped:])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(lines))))
        compile_small("-", tmp_path, "--model", "none", expect=expect)


def test_a_full_disk_loses_no_paid_answer(data, unbroken, tmp_path, monkeypatch):
    """SQLite's own page limit stands in for the disk: it is lifted when the spare file is given up."""
    opened = journal.Journal.__init__

    class Spare(type(tmp_path)):
        def unlink(self, missing_ok=False):
            journals[0]._db.execute("PRAGMA max_page_count = 100000")
            os.unlink(self) if self.exists() else None  # noqa: PTH108

    def cramped(self, folder):
        opened(self, folder)
        self._db.execute("PRAGMA max_page_count = 20")
        self._spare = Spare(self._spare)
        journals.append(self)

    journals = []
    with ChatServer() as server:
        with monkeypatch.context() as patch:
            patch.setattr(journal.Journal, "__init__", cramped)
            assert "disk full" in compile_small(data, tmp_path, *hosted(server), expect=1).err
        assert 0 < len(server.answered) < unbroken[2]
        compile_small(data, tmp_path, *hosted(server))
    assert len(server.answered) == unbroken[2]
    assert detector_files(tmp_path) == unbroken[0]
