import shutil
import sys
from dataclasses import replace

import numpy as np
import pytest

from salf.data.splits import balanced_sample
from salf.experiments.comparing import findings
from salf.experiments.comparing.material import Ground
from salf.experiments.comparing.record import CompareRecord, Saving
from salf.experiments.comparing.standings import mean_curve, score_interval, tokens_to_reach
from salf.experiments.tracking.simple import tracking_uri
from salf.models.journal import Journal
from salf.optimizers.contest import Material
from support.commands import hosted, run
from support.news import make_items, write_items
from support.server import ChatServer, question

BUDGET = 16_000
SMALL = ["--batch-items", 8, "--val-items", 12, "--test-items", 16, "--curve-points", 2]
ITEMS = make_items(140, signal=0.95, cues=8)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_items(tmp_path_factory.mktemp("data") / "news.jsonl", ITEMS)


def compare(data, out, *words, budget=BUDGET, expect=0):
    model = [] if "--model" in words else ["--model", "sim"]
    return run("compare", data, "--out", out, "--max-tokens", budget, *model, *SMALL, *words, expect=expect)


@pytest.fixture(scope="module")
def compared(data, tmp_path_factory):
    out = tmp_path_factory.mktemp("compare") / "run"
    words = ("--optimizers", "salf,gepa,paper", "--seeds", 2)
    return out, compare(data, out, *words, "--json").rows, words


def test_each_optimizer_and_seed_gets_a_line_a_curve_and_the_same_budget(compared):
    _, rows, _ = compared
    assert [(row["optimizer"], row["seed"]) for row in rows] == [
        (o, s) for s in (0, 1) for o in ("salf", "gepa", "paper")
    ]
    for row in rows:
        tokens, scores = zip(*row["curve"], strict=True)
        assert BUDGET / 2 < row["tokens_requested"] == tokens[-1] <= BUDGET
        assert list(tokens) == sorted(set(tokens))
        assert (tokens[0], scores[0], scores[-1]) == (0, row["start_score"], row["score"])
        assert row["score"] == pytest.approx((row["against"]["clean"] + row["against"]["unmet"]) / 2)
    assert len({(row["seed"], row["start_score"]) for row in rows}) == 2
    assert all(row["score"] > row["start_score"] for row in rows if row["optimizer"] == "salf")


def test_repeating_pays_nothing_and_says_what_is_noise(compared, data):
    out, rows, words = compared
    printed = compare(data, out, *words).out
    record = CompareRecord.read(out)
    assert record.tokens_paid == 0
    assert [entry.score for entry in record.entries if entry.optimizer != "start"] == [row["score"] for row in rows]
    for phrase in ("Simulated model", "within noise", "too few steps", "paper's rewriter"):
        assert phrase in printed


def test_the_stored_settings_repeat_the_run_and_a_higher_budget_goes_on(data, tmp_path):
    (short,) = compare(data, tmp_path, "--optimizers", "salf", "--seeds", 1, "--json", budget=8000).rows
    (longer,) = run("compare", tmp_path / "config.toml", "--out", tmp_path, "--max-tokens", 12000, "--json").rows
    assert short["tokens_requested"] <= 8000 < longer["tokens_requested"]
    afresh = tmp_path / "afresh"
    compare(data, afresh, "--optimizers", "salf", "--seeds", 1, budget=12000)
    saved = CompareRecord.read(afresh).tokens_paid - CompareRecord.read(tmp_path).tokens_paid
    assert saved > short["tokens_requested"]


def test_a_dry_run_calls_no_model_and_writes_nothing(data, tmp_path):
    words = ("--optimizers", "salf", "--seeds", 1, "--max-cost", 0.0001, "--dry-run")
    with ChatServer() as server:
        (estimate,) = compare(data, tmp_path / "run", *words, *hosted(server), "--json", budget=6000).rows
    assert not server.requests and not (tmp_path / "run").exists()
    assert 0.15 < estimate["cost"] / estimate["tokens_requested"] * 1e6 < 0.6  # the model's prices to read and write
    assert estimate["caps"] == "The whole run is capped at $0.0001. For more, give a higher --max-cost."


@pytest.mark.parametrize(("seeds", "tolerance"), [(2, 0), (5, 0.25)])
def test_a_dry_run_counts_every_seed_and_the_scoring(data, tmp_path, seeds, tolerance):
    words = ("--optimizers", "salf", "--seeds", seeds, "--json")
    (estimate,) = compare(data, tmp_path, *words, "--dry-run", budget=6000).rows
    compare(data, tmp_path, *words, budget=6000)
    journal = Journal(tmp_path)
    requested = journal.most_requested()
    journal.close()
    assert estimate["tokens_requested"] == pytest.approx(requested, rel=tolerance)


def test_the_start_alone_is_not_set_against_itself(data, tmp_path):
    printed = compare(data, tmp_path, "--optimizers", "start", "--seeds", 1).out
    assert "Only the start was scored." in printed
    assert "within noise" not in printed


def test_more_seeds_and_optimizers_can_be_added_to_a_folder(compared, data, tmp_path):
    _, rows, words = compared
    (first,) = compare(data, tmp_path, "--optimizers", "salf", "--seeds", 1, "--json").rows
    assert compare(data, tmp_path, *words, "--json").rows == rows
    assert first["curve"] == rows[0]["curve"]


@pytest.mark.parametrize(("rewritten", "expected"), [(0, 0), (6, 6), (40, 16)])
def test_half_of_the_held_out_items_are_rewrites_however_many_originals_there_are(rewritten, expected):
    originals = make_items(1000)
    rewrites = [replace(item, id=f"{item.id}r", source_id=item.id) for item in balanced_sample(originals, rewritten)]
    ground = Ground(None, None, Material([], []), Material(originals, rewrites), Material([], []), [])
    held = ground.held_out(32, seed=3)
    assert sum(item.source != item.id for item in held) == expected
    assert [item.label for item in held] == ["fake", "real"] * 16


@pytest.mark.parametrize(("above_ours", "says_so"), [(0.1, True), (0, False)])
def test_a_saving_that_was_not_kept_to_the_end_says_so(compared, above_ours, says_so):
    record = CompareRecord.read(compared[0])
    record.saving = Saving(rival="gepa", score=record.standings[0].curve[-1][1] + above_ours, rival_tokens=9, tokens=3)
    assert ("fell back" in findings.saving(record)) == says_so


def test_the_game_sets_every_detector_against_every_rewriter(data, tmp_path):
    rows = compare(data, tmp_path, "--setting", "game", "--seeds", 1, "--json", budget=25_000).rows
    for row in rows:
        assert row["against"].keys() == {"clean", "unmet", "start", "salf", "gepa"}
        assert {"detector", "rewriter", "teacher"} <= row["tokens_by_role"].keys()


def test_no_optimizer_meets_a_test_item_or_its_rewriter(tmp_path):
    def restyled(items, mark):
        return [replace(i, id=f"{i.id}{mark}", text=f"{mark} {i.text}", source_id=i.id) for i in items]

    train, test = ITEMS[:40], ITEMS[40:48]
    files = {
        "--test": test,
        "--rewrites": restyled(ITEMS[:48], "Met"),
        "--test-rewrites": restyled(ITEMS[:48], "Unmet"),
    }
    words = [
        word for flag, items in files.items() for word in (flag, write_items(tmp_path / f"{flag[2:]}.jsonl", items))
    ]
    with ChatServer() as server:
        data = write_items(tmp_path / "train.jsonl", train)
        compare(data, tmp_path / "out", *hosted(server), *words, "--seeds", 1, "--val-items", 4, budget=25_000)
    asked = [question(body) for body in server.requests]
    taught = " ".join(text for text in asked if "Begin your reply" not in text)
    assert "Met The" in taught
    assert "Unmet" not in taught and not any(item.text in taught for item in test)
    assert {item.id for item in ITEMS if any(f"Unmet {item.text}" in text for text in asked)} == {i.id for i in test}
    assert not any(f"Met {item.text}" in text for item in test for text in asked)


def test_a_stop_at_the_cost_cap_reports_no_unfinished_seed(data, tmp_path):
    with ChatServer() as server:
        words = [*hosted(server), "--optimizers", "salf", "--seeds", 1, "--val-items", 4, "--test-items", 4, "--json"]
        words += ["--batch-items", 2]
        (whole,) = compare(data, tmp_path / "whole", *words, budget=6000).rows
        paid = len(server.requests)
        cap = 0.8 * CompareRecord.read(tmp_path / "whole").cost
        stopped = compare(data, tmp_path / "cut", *words, "--max-cost", cap, budget=6000)
        assert stopped.rows == [] and "--max-cost" in stopped.err
        assert paid < len(server.requests) < 2 * paid
        assert compare(data, tmp_path / "cut", *words, "--max-cost", 1, budget=6000).rows == [whole]
    assert len(server.requests) == 2 * paid


@pytest.mark.parametrize(
    ("words", "named"),
    [
        (["--optimizers", "GEPA,MIPROv2"], "did you mean mipro?"),
        (["--model", "none"], "sim"),
        (["--seeds", "0"], "--seeds"),
    ],
)
def test_bad_usage_is_refused_before_anything_is_written(data, tmp_path, words, named):
    assert named in compare(data, tmp_path / "out", *words, expect=2).err
    assert not (tmp_path / "out").exists()


def test_mlflow_gets_one_child_run_for_each_optimizer_and_seed(compared, monkeypatch):
    import mlflow

    out, rows, _ = compared
    monkeypatch.delenv("SALF_TRACKING")
    run("report", out)
    client = mlflow.MlflowClient(tracking_uri(out))
    runs = client.search_runs([one.experiment_id for one in client.search_experiments()])
    children = {one.info.run_name: one for one in runs if "mlflow.parentRunId" in one.data.tags}
    assert {name: one.data.metrics["score"] for name, one in children.items()} == {
        f"{row['optimizer']} seed {row['seed']}": row["score"] for row in rows
    }


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs a browser")
def test_the_page_shows_the_table_the_curves_and_the_matrix(compared):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_viewport_size({"width": 390, "height": 800})
        page.goto((compared[0] / "report.html").as_uri())
        assert page.locator("svg").count() == 2
        assert all(words in page.inner_text("body") for words in ("Simulated", "lead of salf", "unmet rewriter"))
        assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_curves_are_averaged_as_steps():
    curve = mean_curve([[(0, 0.5), (10, 0.7), (40, 0.7)], [(0, 0.5), (20, 0.9), (30, 0.7)]])
    assert dict(curve) == pytest.approx({0: 0.5, 10: 0.6, 20: 0.8, 30: 0.7, 40: 0.7})
    assert (tokens_to_reach(curve, 0.7), tokens_to_reach(curve, 0.81)) == (20, None)


def test_equal_optimizers_are_seldom_told_apart_even_when_seeds_differ_widely():
    rng = np.random.default_rng(0)

    def runs():
        right = rng.random((3, 30)) < rng.uniform(0.5, 0.95, (3, 1))
        return list(np.eye(4)[2 * (np.arange(30) % 2) + ~right][:, :, None])

    assert sum(score_interval(runs(), runs()).excludes_zero for _ in range(20)) <= 1
    perfect, poor = (np.eye(4)[2 * (np.arange(30) % 2) + wrong][:, None] for wrong in (0, np.arange(30) < 15))
    assert score_interval([perfect] * 3, [poor] * 3).low > 0


def test_a_stock_optimizer_validates_on_as_many_items_as_it_is_told(data, tmp_path):
    words = ("--model", "sim", "--detector", "direct", "--optimizer", "gepa", "--rounds", 1, "--val-items", 24)
    told = run("compile", data, "--out", tmp_path / "run", *words, "--stock-val-items", 20).err
    assert "on 20 held-out items" in told


@pytest.mark.parametrize("words", [["compare", "--max-tokens", BUDGET], ["compile", "--optimizer", "gepa"]])
def test_gepa_is_refused_before_any_work_where_it_is_not_installed(data, tmp_path, monkeypatch, words):
    monkeypatch.setitem(sys.modules, "gepa", None)
    assert "use Python 3.14" in run(*words, data, "--model", "sim", "--out", tmp_path / "run", expect=2).err
    assert not (tmp_path / "run").exists()
