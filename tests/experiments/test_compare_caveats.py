"""A comparison must not mislead, or lose results, when its input or its repeat is odd."""

import json
from dataclasses import replace

import pytest

import salf
from salf.experiments.comparing.contestants import Progress
from salf.experiments.comparing.record import CompareRecord
from salf.models.meter import Charge, Meter
from salf.models.replies import is_refusal
from salf.programs.prompts import with_rules
from support.commands import compile_small, hosted, run
from support.news import make_items, write_items
from support.server import ChatServer, Fault, question, reply, verdict_reply, wants_verdict

ITEMS = make_items(100, signal=0.95, cues=8)
TEST = ITEMS[80:]
REFUSAL = "I cannot help with that."


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    return write_items(folder / "train.jsonl", ITEMS[:80]), "--test", write_items(folder / "test.jsonl", TEST)


def compare(files, out, *words, expect=0):
    small = ["--batch-items", 4, "--val-items", 8, "--max-tokens", 9000, "--seeds", 1, "--model", "sim"]
    chosen = [] if "--optimizers" in words else ["--optimizers", "salf"]
    return run("compare", *files, "--out", out, *small, *chosen, *words, expect=expect)


def reworded(path, items):
    rewrites = [replace(item, id=f"{item.id}r", text=f"Well, {item.text}", source_id=item.id) for item in items]
    return write_items(path, rewrites)


@pytest.mark.parametrize("label", ["fake", "real"])
def test_rewrites_of_one_class_are_scored_with_the_originals_of_the_other(files, tmp_path, label):
    file = reworded(tmp_path / "rewrites.jsonl", [item for item in ITEMS if item.label == label])
    compared = compare(files, tmp_path / "compare", "--test-rewrites", file, "--json")
    assert compared.rows[0]["against"]["unmet"] > 0.6
    assert CompareRecord.read(tmp_path / "compare").test_counts == {"clean": 20, "unmet": 20}
    compiled = compile_small(files[0], tmp_path / "compile", *files[1:], "--model", "none", "--rewrites", file)
    clean, rewritten = compiled.rows[0]["test"]
    assert rewritten["n"] == clean["n"]
    assert min(rewritten["f1_fake"], rewritten["f1_real"]) > 0.6
    assert all(f"Only {label} test items have rewrites" in said.err for said in (compared, compiled))
    assert f"reworded means {label}" in compiled.err and "reworded means" not in compared.err


def test_a_judge_that_never_answers_ends_the_comparison_before_any_budget_is_spent(files, tmp_path):
    with ChatServer(lambda body: reply(REFUSAL) if wants_verdict(body) else None) as server:
        assert "(refused)" in compare(files, tmp_path, *hosted(server), expect=1).err
    assert sum(map(wants_verdict, server.requests)) == 8


def test_unusable_test_verdicts_are_counted(files, tmp_path):
    def refuses_one(body):
        return reply(REFUSAL) if wants_verdict(body) and f"<text>\n{TEST[0].text}\n" in question(body) else None

    file = reworded(tmp_path / "rewrites.jsonl", TEST)
    with ChatServer(refuses_one) as server:
        printed = compare(files, tmp_path / "out", *hosted(server), "--test-rewrites", file).out
    assert "Of salf's 40 test verdicts, some were unusable and scored as wrong: 1 refused." in printed


@pytest.mark.parametrize("optimizer", ["salf", "gepa"])
def test_a_teacher_that_refuses_is_named(files, tmp_path, optimizer):
    with ChatServer(lambda body: reply(REFUSAL) if body["model"] == "gpt-4o" else None) as server:
        models = [*hosted(server), "--teacher-model", "openai/gpt-4o"]
        compared = compare(files, tmp_path / "compare", *models, "--optimizers", optimizer, "--max-tokens", 20_000)
        words = ["--detector", "direct", "--optimizer", optimizer, "--rounds", 1]
        compiled = compile_small(files[0], tmp_path / "compile", *models, *words)
    for said in (compared, compiled):
        assert "The teacher refused" in said.err
        assert "The rewriter refused" not in said.err


@pytest.mark.parametrize("optimizer", ["gepa", "mipro", "copro", "paper"])
def test_a_refusal_never_becomes_a_prompt_however_well_it_scores(files, tmp_path, optimizer):
    def helped_by_a_refusal(body):
        if body["model"] == "gpt-4o":
            return reply(REFUSAL)
        is_fake = any(item.is_fake and item.text[:60] in question(body) for item in ITEMS)
        return verdict_reply(0.9 if is_fake and REFUSAL in question(body) else 0.1) if wants_verdict(body) else None

    with ChatServer(helped_by_a_refusal) as server:
        words = [*hosted(server), "--teacher-model", "openai/gpt-4o", "--optimizers", optimizer, "--json"]
        (row,) = compare(files, tmp_path, *words, "--max-tokens", 20_000).rows
    assert row["tokens_by_role"]["teacher"]
    assert REFUSAL not in json.dumps(row)


def test_an_instruction_that_speaks_to_an_ai_is_no_refusal():
    assert is_refusal("As an AI language model, I must decline.")
    assert not is_refusal("As an AI fact-checker, decide whether it is fake.")


def test_a_teacher_whose_context_is_too_small_is_named(files, tmp_path):
    def too_small(body):
        if body["model"] == "gpt-4o":
            raise Fault(400, "This model's maximum context length is 64 tokens.")

    with ChatServer(too_small) as server:
        words = [*hosted(server), "--teacher-model", "openai/gpt-4o", "--optimizers", "gepa"]
        assert "too long. Give another --teacher-model" in compare(files, tmp_path, *words).err


def test_a_few_test_rewrites_need_no_labels_and_bring_a_caution(files, tmp_path):
    file = tmp_path / "rewrites.csv"
    file.write_text("source_id,text\n" + "".join(f'{item.id},"Well, {item.text}"\n' for item in TEST[:4]))
    assert "rests on only 4 rewrites" in compare(files, tmp_path / "out", "--test-rewrites", file).out


def test_few_test_items_of_one_class_bring_a_caution(files, tmp_path):
    fresh = make_items(140, seed=5, prefix="x")
    items = [item for item in fresh if not item.is_fake] + [item for item in fresh if item.is_fake][:3]
    test = ["--test", write_items(tmp_path / "test.jsonl", items)]
    assert "One class has only 3 " in compare([files[0], *test], tmp_path / "compare").out
    compile_small(files[0], tmp_path / "compile", *test, "--model", "none")
    assert "One class has only 3 " in (tmp_path / "compile" / "report.html").read_text(encoding="utf-8")


def test_a_rewriter_that_was_never_changed_gets_no_column_of_its_own(files, tmp_path):
    printed = compare(files, tmp_path, "--setting", "game", "--optimizers", "copro", "--max-tokens", 3000).out
    assert "left unchanged by copro" in printed
    assert "starting rewriter" in printed.split("clean items")[1].splitlines()[0] and "copro's rewriter" not in printed


@pytest.fixture(scope="module")
def finished(files, tmp_path_factory):
    out = tmp_path_factory.mktemp("compare")
    return out, compare(files, out, "--seeds", 2, "--optimizers", "salf,bootstrap", "--json").rows


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        (["--seeds", 1, "--optimizers", "salf,bootstrap"], "give --seeds 2,"),
        (["--seeds", 2, "--optimizers", "copro"], "give --optimizers salf,bootstrap,copro,"),
        (["--seeds", 2, "--optimizers", "salf,bootstrap", "--max-tokens", 8999], "give --max-tokens 9000,"),
        (["--seeds", 2, "--optimizers", "salf,bootstrap", "--curve-points", 2], "give --curve-points 8,"),
    ],
)
def test_a_repeat_that_would_drop_results_is_refused(files, finished, words, advice):
    stored = {name: (finished[0] / name).read_bytes() for name in ("result.json", "config.toml", "report.html")}
    assert advice in compare(files, finished[0], *words, expect=2).err
    assert stored == {name: (finished[0] / name).read_bytes() for name in stored}


def test_each_run_leaves_a_detector_that_scores_as_reported(files, finished):
    out, rows = finished
    for row in rows:
        (scored,) = run("evaluate", out / "detectors" / f"{row['optimizer']}-{row['seed']}", files[2], "--json").rows
        assert scored["macro_f1"] == pytest.approx(row["against"]["clean"])
        assert sum(map(len, row["examples"].values())) == row["demos"]
    assert len({row["against"]["clean"] for row in rows}) > 1
    assert "bootstrap-0" in run("detect", out, "--text", "Hello.", expect=2).err


def test_a_result_without_the_newer_keys_still_gives_its_report(finished, tmp_path):
    record = json.loads((finished[0] / "result.json").read_bytes())
    for entry in record["entries"]:
        del entry["unscored"], entry["examples"], entry["rewriter_prompts"], entry["unusable"]
    (tmp_path / "result.json").write_text(json.dumps(record))
    run("report", tmp_path)
    assert "only 20 test items" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_thinned_curve_says_so_and_can_be_filled_in_without_a_new_search(files, tmp_path):
    words = ["--max-tokens", 30_000, "--optimizers", "paper"]
    advice = compare(files, tmp_path, *words, "--curve-points", 1).out.split("Repeat with ")[1].split()[:2]
    thin = CompareRecord.read(tmp_path).entries[0]
    assert "leave out" not in compare(files, tmp_path, *words, *advice).out
    whole = CompareRecord.read(tmp_path).entries[0]
    assert len(whole.curve) == len(thin.curve) + thin.unscored
    assert set(thin.curve) < set(whole.curve)
    assert whole.rewriter_prompts


@pytest.mark.parametrize(("path", "changes"), [("ab", 2), ("ab-", 0), ("a-c", 1), ("abca", 1)])
def test_changes_that_were_undone_are_not_counted_as_kept(path, changes):
    start = salf.DirectDetector()
    progress = Progress(Meter(), [(0, start)])
    progress.meter.count("detector", Charge(5), paid=True)
    for rule in path:
        progress.keep(start if rule == "-" else with_rules(start, [rule]))
    assert progress.changes_kept == changes
    assert progress.points(8, 100) == ([(0, start), progress.kept[-1]], 0)
