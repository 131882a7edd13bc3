import gzip
import json
import random
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from salf.data.items import Item
from salf.experiments.compiling.config import CompileConfig
from salf.experiments.config import load_config
from support.commands import compile_small, detector_files, hosted, run
from support.news import make_items, write_items
from support.server import ChatServer, question

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_items(tmp_path_factory.mktemp("data") / "news.jsonl", make_items(160))


@pytest.fixture(scope="module")
def unseen(tmp_path_factory):
    return write_items(tmp_path_factory.mktemp("data") / "unseen.jsonl", make_items(600, seed=5))


@pytest.fixture(scope="module")
def compiled(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "run"
    return folder, compile_small(data, folder, "--model", "sim").rows[0]


def stored_items(folder):
    return [json.loads(line) for line in gzip.decompress((folder / "items.jsonl.gz").read_bytes()).splitlines()]


def test_a_compile_reports_its_rounds_tokens_and_test_scores(compiled):
    folder, summary = compiled
    assert summary["stopped"] in ("converged", "rounds")
    assert [set(done) >= {"reward_d", "reward_g"} for done in summary["rounds"]] == [True, True]
    assert set(summary["tokens_requested_by_role"]) == {"detector", "rewriter", "teacher", "similarity"}
    assert 0 < summary["tokens_paid"] <= summary["tokens_requested"]
    assert summary["simulated"] and summary["tracking_uri"].startswith("sqlite:///")
    scored = {(score["program"], score["items"]) for score in summary["test"]}
    assert scored == {(a, b) for a in ("start", "result", "screen", "debate") for b in ("clean", "rewritten")}
    rewrites = [row for row in stored_items(folder) if "source_id" in row]
    assert rewrites and all(row["synthetic"] for row in rewrites)


def test_the_stored_config_repeats_the_run(compiled, tmp_path):
    folder, _ = compiled
    readable = run("compile", folder / "config.toml", "--out", tmp_path / "again").out
    assert detector_files(tmp_path / "again") == detector_files(folder)
    assert "Simulated" in readable and "macro-F1" in readable


def test_detect_and_evaluate_agree(compiled, unseen):
    folder, _ = compiled
    verdicts = run("detect", folder, "--json", unseen).rows
    (found,) = run("evaluate", folder, unseen, "--json", "--prevalence", "0.01").rows
    items = make_items(600, seed=5)
    assert [row["id"] for row in verdicts] == [item.id for item in items]
    right = sum(row["label"] == item.label for row, item in zip(verdicts, items, strict=True))
    assert found["accuracy"] == right / 600 > 0.75
    assert found["precision_at_prevalence"] < 0.5 < found["pr_auc"]
    assert run("evaluate", folder, unseen, "--json", "--stage", "debate").rows[0]["tokens_per_item"] > 300
    run("evaluate", folder, unseen, "--fail-under", "0.6")
    assert "is under 0.999" in run("evaluate", folder, unseen, "--fail-under", "0.999", expect=3).err


def test_a_verdict_is_worded_as_a_prompt_for_review_and_flags_strange_text(compiled):
    said = run("detect", compiled[0], "--text", "今天的天气很好，我们去公园散步，然后回家吃饭。", "--text", " ")
    assert "Uncertain" in said.out and "2: no verdict (empty)" in said.out
    assert "not a fact-check" in said.err


def test_a_pipe_is_answered_as_it_is_written(compiled):
    words = [sys.executable, "-m", "salf", "detect", compiled[0], "-", "--json"]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, cwd=compiled[0]) as process:
        for item in make_items(2):
            print(json.dumps({"id": item.id, "text": item.text}), file=process.stdin, flush=True)
            assert json.loads(process.stdout.readline())["id"] == item.id
    assert process.returncode == 0


def test_past_the_cap_detect_marks_items_and_evaluate_gives_no_score(data, unseen, tmp_path):
    compile_small(data, tmp_path, "--model", "sim", "--detector", "direct")
    rows = run("detect", tmp_path, unseen, "--json", "--max-tokens", "2000").rows
    assert len(rows) == 600
    assert {(row["status"], row["label"] is None) for row in rows} == {("ok", False), ("budget", True)}
    assert run("evaluate", tmp_path, unseen, "--json", "--max-tokens", "2000", "--fail-under", "0", expect=3).out == ""


def test_test_items_reach_no_model_until_the_detector_is_saved(data, tmp_path):
    test = make_items(12, seed=7)
    early = []

    def watch(body):
        if not (tmp_path / "run/detector/detector.json").exists():
            early.append(question(body))

    with ChatServer(watch) as server:
        compile_small(data, tmp_path / "run", *hosted(server), "--test", write_items(tmp_path / "test.jsonl", test))
    assert early and len(early) < len(server.requests)
    assert not any(item.text[:60] in asked for item in test for asked in early)
    assert not {item.text for item in test} & {row["text"] for row in stored_items(tmp_path / "run")}


def test_the_screen_alone_calls_no_model_and_keeps_a_false_alarm_cap(unseen, tmp_path):
    data = write_items(tmp_path / "news.jsonl", make_items(600, signal=0.7))
    other = write_items(tmp_path / "other.jsonl", make_items(1000, seed=3, signal=0.7))
    rates = {}
    for name, words in {"free": [], "capped": ["--max-false-alarms", "0.05"]}.items():
        said = compile_small(data, tmp_path / name, "--model", "none", *words)
        assert said.rows[0]["tokens_requested"] == 0
        rates[name] = run("evaluate", tmp_path / name, other, "--json").rows[0]["false_alarm_rate"]
    assert rates["capped"] <= 0.05 < rates["free"]
    assert "With 90% confidence, at most 5%" in said.err
    few = compile_small(data, tmp_path / "few", "--model", "none", "--max-false-alarms", "0.001")
    assert "Too few items to promise" in few.err


def test_a_prompted_detector_keeps_a_false_alarm_cap_too(data, unseen, tmp_path):
    said = compile_small(data, tmp_path, "--model", "sim", "--detector", "direct", "--max-false-alarms", "0.1")
    assert "With 90% confidence" in said.err
    assert run("evaluate", tmp_path, unseen, "--json").rows[0]["false_alarm_rate"] <= 0.1


def test_from_carries_over_prompts_and_items(data, tmp_path):
    (tmp_path / "rules.txt").write_text("\ufeff# mine\r\n- Distrust unnamed insiders.\r\n", encoding="utf-8")
    compile_small(
        data,
        tmp_path / "old",
        "--model",
        "sim",
        "--rules",
        tmp_path / "rules.txt",
        "--rounds",
        "1",
        "--max-false-alarms",
        "0.1",
    )
    new = write_items(tmp_path / "new.jsonl", make_items(160) + make_items(40, seed=8, prefix="m"))
    said = compile_small(new, tmp_path / "new", "--model", "none", "--from", tmp_path / "old")
    assert "at most 10% of real items" in said.err
    assert said.rows[0]["test"][0]["n"] < 0.2 * (40 + 24)  # the new items, and the earlier test items
    assert {row["text"] for row in stored_items(tmp_path / "old")} < {
        row["text"] for row in stored_items(tmp_path / "new")
    }
    assert b"- Distrust unnamed insiders." in detector_files(tmp_path / "new")["detector.json"]


def test_given_rewrites_stay_on_their_originals_side(data, tmp_path):
    rewrites = [Item(f"r{i.id}", " ".join(reversed(i.text.split())), i.label, i.id) for i in make_items(160)]
    file = write_items(tmp_path / "rewrites.jsonl", rewrites)
    (summary,) = compile_small(data, tmp_path / "run", "--model", "none", "--rewrites", file).rows
    rows = stored_items(tmp_path / "run")
    assert {row["source_id"] for row in rows if "source_id" in row} == {
        row["id"] for row in rows if "source_id" not in row
    }
    assert [score["n"] for score in summary["test"]] == [160 - len(rows) // 2] * 2


def test_chinese_is_rewritten_and_learnt(tmp_path):
    rng = random.Random(0)
    filler = [chr(code) for code in range(0x5400, 0x5600)]
    cues = {"fake": "震惊速转", "real": "官方通报"}
    items = [replace(i, text="".join(rng.choices(filler, k=40)) + f"，{cues[i.label]}。") for i in make_items(60)]
    (summary,) = compile_small(write_items(tmp_path / "zh.jsonl", items), tmp_path / "run", "--model", "sim").rows
    assert min(summary["rounds"][0]["pass_rate"].values()) > 0.5
    assert run("detect", tmp_path / "run", "--json", "--text", "今天的消息，震惊速转。").rows[0]["label"] == "fake"


def test_a_dry_run_calls_no_model_writes_nothing_and_is_close(data, tmp_path):
    with ChatServer() as server:
        (priced,) = compile_small(data, tmp_path / "run", *hosted(server), "--dry-run").rows
    assert priced["cost"] > 0 and not server.requests and not (tmp_path / "run").exists()
    (estimate,) = compile_small(data, tmp_path / "run", "--model", "sim", "--dry-run").rows
    (real,) = compile_small(data, tmp_path / "run", "--model", "sim").rows
    assert estimate["tokens_requested"] == pytest.approx(real["tokens_requested"], rel=0.25)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--rounds", "0"], "--rounds"),
        (["--optimizer", "magic"], "--optimizer"),
        (["--max-false-alarms", "5"], "--max-false-alarms"),
        (["--max-cost", "nan"], "--max-cost"),
        (["--val", "missing.csv"], "missing.csv"),
        (["--text-column", "nothing"], "nothing"),
        (["--from", "nowhere"], "nowhere"),
        (["--rules", "nowhere.txt"], "nowhere.txt"),
        (["--api-key-env", "sk-pasted-key"], "name of an environment variable"),
        (["--api-key-env", "NOT_SET"], "NOT_SET is not set"),
        (["--teacher-model", "none"], "screen alone"),
        (["--api-key", "sk-pasted-key"], "unrecognized arguments: --api-key"),
        (["--api-base", "http://127.0.0.1:99999"], "--api-base"),
    ],
)
def test_bad_input_gets_one_line_before_any_call(data, tmp_path, words, message):
    with ChatServer() as server:
        said = compile_small(data, tmp_path / "run", *hosted(server), *words, expect=2)
    assert message in said.err and said.err.count("\n") == 1 and "sk-pasted" not in said.err
    assert not server.requests and not (tmp_path / "run").exists()


def test_a_flag_overrides_a_run_file_whose_paths_are_its_own(tmp_path):
    write_items(tmp_path / "news.jsonl", make_items(4))
    (tmp_path / "run.toml").write_text('data = "news.jsonl"\nout = "x"\nrounds = 5\nmax-tokens = 9\nfake_label = 1')
    config = load_config(CompileConfig, tmp_path / "run.toml", {"rounds": "2"})
    assert (config.data, config.rounds, config.max_tokens) == (str(tmp_path / "news.jsonl"), 2, 9)
    assert config.model.startswith("local/")
    (tmp_path / "run.toml").write_text("round = 5")
    assert "did you mean 'rounds'" in run("compile", tmp_path / "run.toml", expect=2).err


@pytest.mark.parametrize("language", ["english", "chinese"])
def test_the_papers_declared_runs_run(language, data, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "one-key")
    monkeypatch.setenv("DEEPSEEK_API_KEY", "other-key")
    with ChatServer() as openai, ChatServer() as deepseek:
        declared = (ROOT / f"experiments/paper-{language}.toml").read_text()
        (tmp_path / "run.toml").write_text(f'rewriter_api_base = "{deepseek.url}"\n{declared}')
        compile_small(tmp_path / "run.toml", tmp_path / "run", "--data", data, "--api-base", openai.url)
    assert ({body["model"] for body in openai.requests}, openai.keys) == ({"gpt-4o-mini"}, {"Bearer one-key"})
    assert ({body["model"] for body in deepseek.requests}, deepseek.keys) == ({"deepseek-chat"}, {"Bearer other-key"})


def test_a_real_small_model_compiles_the_sample(tmp_path):
    sizes = ["--rounds", "1", "--batch-items", "2", "--val-items", "4", "--test-items", "2", "--read-words", "20"]
    model = ["--model", "local/HuggingFaceTB/SmolLM2-135M-Instruct", "--detector", "direct"]
    (summary,) = compile_small("sample", tmp_path, *model, *sizes).rows
    assert summary["tokens_paid"] > 2000 and not summary["simulated"]
    rows = run(
        "detect", tmp_path, "--json", "--text", "Aliens ate the mayor.", "--text", "The library opens at nine."
    ).rows
    assert [row["status"] for row in rows] == ["ok", "ok"]
    assert rows[0]["p_fake"] != rows[1]["p_fake"]


def test_scores_on_items_that_the_detector_learnt_from_say_so(compiled, tmp_path):
    folder, _ = compiled
    learnt = [Item(row["id"], row["text"].upper(), row["label"]) for row in stored_items(folder)[:7]]
    items = [*learnt, *make_items(12, seed=5, prefix="u")]
    mixed = write_items(tmp_path / "mixed.jsonl", items)
    result = run("evaluate", folder, mixed, "--json")
    assert result.rows[0]["trained_on"] == 7 and "trained on 7 of these 19 items" in result.err
    assert run("evaluate", folder / "detector", mixed, "--json").rows[0]["trained_on"] is None
    rewrites = write_items(tmp_path / "r.jsonl", [Item(f"r{i.id}", f"So: {i.text}", i.label, i.id) for i in items])
    stressed = run("stress", mixed, "--target", folder, "--rewrites", rewrites, "--out", tmp_path / "out")
    assert "trained on 7 of these 19 items" in stressed.err


def test_a_screen_alone_has_no_calls_to_estimate_and_no_messages_to_export(data, tmp_path):
    words = ["compile", data, "--model", "none", "--encoder", "none", "--out", tmp_path]
    assert "call no model" in run(*words, "--dry-run").out
    run(*words)
    assert "--mlflow-model" in run("export", tmp_path, expect=2).err
