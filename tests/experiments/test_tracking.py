import json
import shutil
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import httpx
import mlflow
import pytest

import salf
from salf.experiments.tracking.catching_up import catch_up
from salf.experiments.tracking.compile import CompileTracker, plan_compile
from salf.experiments.tracking.plan import Plan
from salf.experiments.tracking.simple import ChildRun, log_run
from salf.experiments.tracking.store import TrackingFolder
from salf.experiments.tracking.syncing import sync
from salf.optimizers.events import PromptTried
from support.records import BETTER, REJECTED, START, make_record, store
from support.servers import serving

JUDGE = "judges_0_-01234567"


@pytest.fixture(autouse=True)
def tracking_on(monkeypatch):
    monkeypatch.delenv("SALF_TRACKING", raising=False)
    yield
    mlflow.set_tracking_uri(None)


@pytest.fixture(scope="module")
def empty_database(tmp_path_factory):
    place = TrackingFolder(tmp_path_factory.mktemp("empty"))
    place.path.mkdir()
    place.prepare_database()
    return place.path


@pytest.fixture
def folder(tmp_path, empty_database):
    folder = store(tmp_path / "run", make_record())
    (folder / "report.html").write_text("the page")
    shutil.copytree(empty_database, folder / "tracking")
    return folder


@pytest.mark.parametrize(
    ("later", "same_run"),
    [([(0, 0.5), (900, 0.7), (2000, 0.8)], True), ([(0, 0.5), (1500, 0.6)], False), ([(0, 0.5), (900, 0.6)], False)],
)
def test_a_childs_curve_is_the_latest_one_alone(folder, later, same_run):
    place, ids = TrackingFolder(folder), set()
    place.path.mkdir(exist_ok=True)
    for curve in ([(0, 0.5), (900, 0.7)], later, later):
        children = [ChildRun(name="gepa", metrics={"curve": curve})]
        sync(Plan(name="it", run_id="r1", kind="compare", finished=True, children=children), place, place.embedded_uri)
        client = mlflow.MlflowClient(place.embedded_uri)
        ids.add(run_id := runs_by_name(client)["gepa"].info.run_id)
        assert sorted((point.step, point.value) for point in client.get_metric_history(run_id, "curve")) == curve
    assert len(ids) == (1 if same_run else 2)


def sync_here(record, folder, finished=True):
    """What the worker does, without the seconds that it takes to start."""
    place = TrackingFolder(folder)
    sync(plan_compile(record, folder, finished=finished), place, place.embedded_uri)
    return mlflow.MlflowClient(place.embedded_uri)


def runs_by_name(client):
    runs = client.search_runs([client.get_experiment_by_name("salf").experiment_id])
    assert len({run.info.run_name for run in runs}) == len(runs)
    return {run.info.run_name: run for run in runs}


def row_counts(folder):
    with closing(sqlite3.connect(TrackingFolder(folder).database)) as database:
        tables = [name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        return {table: database.execute(f"SELECT count(*) FROM {table}").fetchone()[0] for table in tables}


def assert_tracked(client, name):
    runs = runs_by_name(client)
    assert set(runs) == {name, "round 0", "round 1", "round 2"}
    assert {run.info.status for run in runs.values()} == {"FINISHED"}
    run_id = runs[name].info.run_id
    assert sorted((m.step, m.value) for m in client.get_metric_history(run_id, "reward_d")) == [(1, 0.5), (2, 0.75)]
    assert runs[name].data.metrics["test.result.rewritten.gain"] == 0.2
    assert "report.html" in [file.path for file in client.list_artifacts(run_id)]
    assert json.loads(runs["round 2"].data.tags["mlflow.linkedPrompts"]) == [{"name": JUDGE, "version": "3"}]
    start, rejected, better = sorted(client.search_prompt_versions(JUDGE), key=lambda version: version.version)
    assert (start.template, rejected.template, better.template) == (START, REJECTED, BETTER)
    assert "parent" not in start.tags and rejected.tags["accepted"] == "false"
    assert {"parent": "1", "accepted": "true", "reward_d": "0.8", "round": "2"}.items() <= better.tags.items()
    assert better.tags["loss"].startswith("loss: ") and better.tags["gradient"].startswith("gradient: ")
    assert client.get_prompt_version_by_alias(JUDGE, "winner").template == BETTER


def test_a_compile_is_tracked_inside_its_folder_without_keys(tmp_path, monkeypatch, capfd):
    (tmp_path / "cwd").mkdir()
    monkeypatch.chdir(tmp_path / "cwd")
    folder = store(tmp_path / "运行 1%20?", make_record())
    (folder / "report.html").write_text("the page")
    (folder / "tracking").mkdir()
    TrackingFolder(folder).database.touch()  # as left by someone who looked too early
    tracker = CompileTracker(folder)
    tracker.update(make_record(rounds=1, stopped=None))
    assert tracker.finish(make_record()) == []
    assert capfd.readouterr() == ("", "")
    assert {path.name for path in tmp_path.iterdir()} == {"cwd", folder.name}
    assert not any((tmp_path / "cwd").iterdir())
    assert b"hunter2" not in TrackingFolder(folder).database.read_bytes() + TrackingFolder(folder).plan.read_bytes()
    assert_tracked(mlflow.MlflowClient(tracker.uri), f"compile {folder.name}")


def test_a_budget_stop_goes_on_under_a_higher_cap_and_a_replay_adds_nothing(folder):
    sync_here(make_record(rounds=1, test=[]), folder)
    client = sync_here(make_record(), folder)
    before = row_counts(folder)
    for rounds in (0, 1, 2):
        sync_here(make_record(rounds=rounds, stopped=None), folder, finished=False)
    sync_here(make_record(), folder)
    assert row_counts(folder) == before
    assert_tracked(client, "compile run")
    assert runs_by_name(client)["compile run"].data.tags["max_tokens"] == "40000"


def test_dying_after_every_write_in_turn_duplicates_nothing(folder, tmp_path, monkeypatch):
    class Killed(BaseException):
        pass

    def dying(name):
        write = getattr(mlflow.MlflowClient, name)

        def write_and_die(*args, **kwargs):
            write(*args, **kwargs)
            if name != "log_batch" or any(kwargs[part] for part in ("metrics", "params", "tags")):
                deaths.append(name)
                raise Killed

        return write_and_die

    unbroken = shutil.copytree(folder, tmp_path / "unbroken")
    sync_here(make_record(), unbroken)
    deaths, client = [], None
    for name in ("create_run", "create_prompt", "create_prompt_version", "log_batch", "set_tag"):
        monkeypatch.setattr(mlflow.MlflowClient, name, dying(name))
    while client is None:
        assert len(deaths) < 40
        with suppress(Killed):
            client = sync_here(make_record(), folder)
    assert len(deaths) >= 15
    assert row_counts(folder) == row_counts(unbroken)
    assert_tracked(client, "compile run")


def test_the_detector_is_one_logged_model_even_if_logging_died_or_it_changed(folder, monkeypatch):
    def logged_detectors(client):
        models = client.search_logged_models(["1"])
        outputs = client.get_run(runs_by_name(client)["compile run"].info.run_id).outputs.model_outputs
        assert [output.model_id for output in outputs].count(models[0].model_id) == 1
        files = [Path(url2pathname(urlsplit(model.artifact_location).path)) for model in models]
        return [(model / "artifacts" / "detector" / "detector.json").read_bytes() for model in files]

    monkeypatch.setattr(sys, "path", sys.path.copy())  # loading a model puts its code there
    saved = salf.save(salf.DirectDetector(), folder, "sim") / "detector.json"
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(mlflow.MlflowClient, "log_model_artifacts", lambda *arguments: sys.exit())
        sync_here(make_record(), folder)
    sync_here(make_record(), folder)
    assert logged_detectors(sync_here(make_record(), folder)) == [saved.read_bytes()]
    salf.save(salf.DirectDetector(read_words=50), folder, "sim")
    client = sync_here(make_record(), folder)
    assert logged_detectors(client) == [saved.read_bytes()]
    served = mlflow.pyfunc.load_model(f"runs:/{runs_by_name(client)['compile run'].info.run_id}/detector")
    assert served.predict({"text": ["word " * 80]})[0]["words_read"] == 50


def test_prompts_past_mlflows_limits_are_kept_apart(folder):
    role = "r" * 200
    texts = ["x" * 100_000 + "a", "x" * 100_000 + "b", *map(str, range(40))]
    prompts = [PromptTried(round=1, side="detector", role=role, text=text, accepted=False) for text in texts]
    client = sync_here(make_record(prompts=prompts, winners={}), folder)
    assert len(client.search_prompt_versions(f"{role}-01234567")) == 42
    assert len(json.loads(runs_by_name(client)["round 1"].data.tags["mlflow.linkedPrompts"])) > 20


@pytest.mark.parametrize("listens", [False, True], ids=["refused", "silent"])
def test_an_unreachable_server_is_a_notice_without_its_password(folder, monkeypatch, listens):
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        if listens:
            dead.listen()
        address = f"127.0.0.1:{dead.getsockname()[1]}"
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:hunter2@{address}")
        monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "1")
        tracker = CompileTracker(folder)
        tracker.update(make_record(rounds=1))
        (notice,) = tracker.finish(make_record())
    assert tracker.uri == f"http://{address}"
    assert "salf report" in notice and "hunter2" not in notice


def test_the_worker_ends_with_the_run_that_started_it(folder):
    command = [sys.executable, "-P", "-m", "salf.experiments.tracking.worker", folder]
    ended = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=120)
    assert (ended.returncode, ended.stderr) == (1, b"")


def test_a_folder_that_cannot_be_written_is_a_notice(tmp_path):
    (tmp_path / "tracking").write_text("in the way")
    tracker = CompileTracker(tmp_path)
    tracker.update(make_record())
    assert "not up to date" in tracker.finish(make_record())[0]


def test_ui_serves_a_moved_folder_and_a_server_is_caught_up(folder, tmp_path, monkeypatch):
    children = [ChildRun(name="gepa, seed 0", params={"seed": 0}, metrics={"score (F1)": [(100, 0.5), (900, 0.7)]})]
    metrics = {"best": 0.7, "unknown": None, "undefined": float("nan")}
    assert (
        log_run(folder, "r1", "compare", {"budget": {"tokens": 9}}, metrics, [folder / "report.html"], children) == []
    )
    moved = folder.rename(tmp_path / "moved")
    with serving("salf", "ui", moved, cwd=tmp_path) as url:
        client = mlflow.MlflowClient(url)
        runs = runs_by_name(client)
        parent, child = runs["compare run"], runs["gepa, seed 0"]
        assert (parent.data.params, parent.data.metrics) == ({"budget.tokens": "9"}, {"best": 0.7})
        assert child.data.tags["mlflow.parentRunId"] == parent.info.run_id
        assert len(client.get_metric_history(child.info.run_id, "score _F1_")) == 2
        query = {"run_uuid": parent.info.run_id, "path": "report.html"}
        assert httpx.get(f"{url}/get-artifact", params=query, trust_env=False).text == "the page"
        assert not folder.exists()

        for run in runs.values():
            client.delete_run(run.info.run_id)
        missed = store(tmp_path / "missed", make_record())
        (missed / "report.html").write_text("the page")
        monkeypatch.setenv("MLFLOW_TRACKING_URI", url)
        assert catch_up(missed, "compile") == catch_up(missed, "compile") == []
        assert_tracked(client, "compile missed")
        assert not TrackingFolder(missed).database.exists()
