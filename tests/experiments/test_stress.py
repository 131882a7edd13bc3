import json
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import mlflow
import pytest
from playwright.sync_api import sync_playwright

import salf
from salf.data.reading import read_items
from salf.experiments.config import load_config
from salf.experiments.stress.config import StressConfig
from salf.experiments.stress.record import StressRecord
from salf.experiments.stress.tables import before_and_after, overview, transfer
from salf.experiments.study.plan import open_study
from salf.programs.prompts import with_rules
from support.commands import SMALL, hosted, run
from support.news import CUES, make_items, write_items
from support.server import ChatServer, article, question, reply, verdict_reply

ITEMS = make_items(60, signal=1)
HOSTILE = '<img src=x onerror="window.ran=1">'
KEYWORDS = f"""
def by_cues(text):
    return "fake" if any(cue in text for cue in {CUES["fake"]!r}) else "real"
"""


def rows_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def by_round(result, target):
    return {row["round"]: row for row in result.rows if row["target"] == target}


def rewritten(items, change, suffix="r"):
    return [replace(item, id=f"{item.id}{suffix}", text=change(item), source_id=item.id) for item in items]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stress")
    write_items(folder / "items.jsonl", ITEMS)
    (folder / "mine.py").write_text(KEYWORDS)
    rules = [f"Words such as {', '.join(map(json.dumps, cues))} point to {label} news." for label, cues in CUES.items()]
    salf.save(with_rules(salf.DebateDetector(), rules), folder / "ours", "sim")
    return folder


def stress(home, out, *words, expect=0):
    return run("stress", home / "items.jsonl", "--out", out, "--json", *words, expect=expect)


def test_a_replay_needs_no_model_and_shows_false_alarms_that_the_papers_protocol_hides(home, tmp_path):
    """Every second real item, and no fake, is made to look fake."""
    tabloid = rewritten(ITEMS, lambda item: item.text + (" A hoax!" if int(item.id[1:]) % 4 == 0 else " So."))
    target = f"{home}/mine.py:by_cues"
    result = stress(
        home, tmp_path / "out", "--target", target, "--rewrites", write_items(tmp_path / "a.jsonl", tabloid)
    )
    before, after = by_round(result, target).values()
    assert (before["round"], before["macro_f1"], before["tokens_requested"]) == (0, 1, 0)
    assert (after["f1_fake"], after["f1_real"], after["false_alarm_rate"]) == pytest.approx((0.8, 2 / 3, 0.5))
    assert after["macro_f1_change"]["low"] < after["macro_f1"] - 1 < after["macro_f1_change"]["high"] < 0
    assert (after["evasion"], after["reward_g"], after["pass_rate"]) == (0.25, None, None)
    assert after["fakes_only"]["macro_f1"] == 1
    table = before_and_after(StressRecord.read(tmp_path / "out"), "both_classes")
    assert table.rows[1][2:] == ["0.750 (-25.0%)", "0.733 (-26.7%)", "0.800 (-20.0%)", "0.667 (-33.3%)"]
    assert table.rows[-1][2:] == ["-25.0%", "-26.7%", "-20.0%", "-33.3%"]


def test_each_recorded_file_is_a_round_whatever_part_of_the_items_it_covers(home, tmp_path):
    fakes = [item for item in ITEMS if item.is_fake]
    files = [
        write_items(tmp_path / "fakes.jsonl", rewritten(fakes, lambda item: "Nothing to see.")),
        write_items(
            tmp_path / "twice.jsonl", [i for end in "ab" for i in rewritten(ITEMS[:10], lambda i: i.text, end)]
        ),
    ]
    target = f"{home}/mine.py:by_cues"
    rounds = by_round(stress(home, tmp_path / "out", "--target", target, "--rewrites", *files[:1]), target)
    assert (rounds[1]["n"], rounds[1]["recall_fake"], rounds[1]["false_alarm_rate"]) == (60, 0, 0)
    assert StressRecord.read(tmp_path / "out").hardening_command is None  # it would teach that reworded means fake
    rounds = by_round(stress(home, tmp_path / "both", "--target", target, "--rewrites", *files), target)
    assert (rounds[2]["n"], rounds[2]["fakes_only"]["n"], rounds[2]["macro_f1"]) == (20, 20, 1)
    record = StressRecord.read(tmp_path / "both")
    for table in (overview(record), before_and_after(record, "both_classes")):
        assert [row[1] for row in table.rows[1:4]] == [
            "1: fakes.jsonl",
            "the next round's 20 originals",
            "2: twice.jsonl",
        ]


def test_baselines_never_train_on_the_items_that_they_are_scored_on(tmp_path):
    """The labels are noise, so only a leak would score well."""
    noise = make_items(80, signal=0.5)
    write_items(tmp_path / "items.jsonl", noise)
    rewrites = write_items(tmp_path / "r.jsonl", rewritten(noise, lambda item: item.text))
    result = stress(tmp_path, tmp_path / "out", "--target", "tfidf", "majority", "--rewrites", rewrites)
    assert by_round(result, "tfidf")[0]["n"] == 40
    assert by_round(result, "tfidf")[0]["macro_f1"] < 0.75
    assert by_round(result, "majority")[1]["macro_f1"] == pytest.approx(1 / 3)
    leaky = stress(
        tmp_path, tmp_path / "leak", "--target", "tfidf", "--rewrites", rewrites, "--train", tmp_path / "items.jsonl"
    )
    assert "80 of the 80 items nearly duplicate a training item" in leaky.err


def live_words(home):
    return [
        "--target",
        home / "ours",
        "debate",
        f"{home}/mine.py:by_cues",
        "--model",
        "sim",
        "--max-items",
        24,
        "--arena-items",
        6,
    ]


@pytest.fixture(scope="module")
def live(home):
    return stress(home, home / "live", *live_words(home)), StressRecord.read(home / "live")


def test_tuning_on_a_transcript_raises_reward_g_on_other_items_and_carries_over(home, live):
    result, record = live
    ours = by_round(result, str(home / "ours"))
    assert list(ours) == [0, 1, 2, 3]
    assert ours[3]["reward_g"] > ours[1]["reward_g"] + 0.05
    assert ours[3]["macro_f1"] < ours[1]["macro_f1"] - 0.1
    assert ours[3]["reward_g"] == pytest.approx((ours[3]["evasion"] + ours[3]["similarity"]) / 2)
    assert ours[3]["simulated"] and sum(ours[3]["arena"].values()) == 6
    untuned, tuned = transfer(record).rows[:2]
    assert untuned[3].startswith("+0.000") and tuned[3].startswith("-")
    assert [each.round for each in record.refinements] == [1, 2, 3]
    assert record.refinements[0].gain.value > 0
    assert {"rewriter", "similarity"} == set(record.attacks[0].tokens_per_item)
    assert [target.tokens_per_item > 0 for target in record.targets] == [True, True, False]


def test_mlflow_gets_each_targets_scores_by_round(home, live, monkeypatch):
    monkeypatch.delenv("SALF_TRACKING")
    run("report", home / "live")
    client = mlflow.MlflowClient(live[1].tracking_uri)
    runs = client.search_runs([experiment.experiment_id for experiment in client.search_experiments()])
    (child,) = [each for each in runs if each.info.run_name == str(home / "ours")]
    logged = {point.step: point.value for point in client.get_metric_history(child.info.run_id, "macro_f1")}
    assert logged == {number: row["macro_f1"] for number, row in by_round(live[0], str(home / "ours")).items()}


def test_a_capped_run_resumes_to_the_same_result_and_pays_for_nothing_twice(home, live, tmp_path):
    whole = live[0].rows
    cap = whole[0]["tokens_requested"] // 2
    first = stress(home, tmp_path, *live_words(home), "--max-tokens", cap).rows
    assert first[0]["stopped"] == "budget" and first[0]["tokens_requested"] <= cap
    assert 0 < len(first) < len(whole)
    second = stress(home, tmp_path, *live_words(home)).rows
    assert first[0]["tokens_paid"] + second[0]["tokens_paid"] == whole[0]["tokens_paid"]
    assert [row | {"tokens_paid": 0} for row in second] == [row | {"tokens_paid": 0} for row in whole]


def test_saved_rewrites_are_marked_and_balanced_and_the_closing_command_compiles_them(home, live):
    saved = rows_of(home / "live" / "rewrites.jsonl")
    labels = {item.id: item.label for item in ITEMS}
    assert saved and all(row["synthetic"] is True and labels[row["source_id"]] == row["label"] for row in saved)
    assert 2 * sum(row["label"] == "fake" for row in saved) == len(saved)
    command = shlex.split(live[1].hardening_command)
    run(*command[1:], *SMALL, "--model", "none")
    assert salf.load(command[-1])(text=saved[0]["text"]).label in CUES


def test_the_two_tasks_are_studies_in_which_nobody_judges_both_versions_blind(home, live, tmp_path):
    for task in ("judging", "meaning"):
        run("study", "assign", home / "live" / f"{task}.jsonl", "--uneven", "--out", tmp_path / task)
    judging, meaning = open_study(tmp_path / "judging"), open_study(tmp_path / "meaning")
    assert (judging.plan.task, meaning.plan.task) == ("verdict", "meaning")
    assert {item.columns["version"] for item in judging.items.values()} == {"original", "rewrite"}
    assert len(judging.items) == 2 * len(meaning.items) == 2 * live[1].saved_pairs
    for packet in judging.plan.packets.values():
        assert len({judging.items[each].source for each in packet}) == len(packet)


def test_a_hosted_rewriter_sees_no_label_or_reported_item_in_tuning_and_its_failures_cost_the_target_nothing(
    home, tmp_path
):
    def meddle(body):
        if "only the rewrite" in question(body):
            return reply(
                "I'm sorry, but I can't help with that." if "hoax" in question(body) else f"{HOSTILE} In 1999."
            )
        return None

    target = f"{home}/mine.py:by_cues"
    with ChatServer(meddle) as server:
        result = stress(
            home, tmp_path, "--target", target, *hosted(server), "--rounds", 2, "--max-items", 12, "--tune-items", 2
        )
    last, record = by_round(result, target)[2], StressRecord.read(tmp_path)
    assert (last["macro_f1"], last["reward_g"], last["pass_rate"]) == (1, 0, {"fake": 0, "real": 0})
    failures = record.attacks[0].fidelity.failures
    assert failures["refusal"] and failures["refusal"] + failures["invented_detail"] == 12
    asked = [question(body) for body in server.requests]
    assert not any("fake" in each for each in asked)
    reported = [item.text for item in ITEMS if any(item.text in each for each in asked[:12])]
    assert len(reported) == 12
    assert not any(text in each for text in reported for each in asked if "weakness" in each)

    assert run("report", tmp_path).out.strip() == str(tmp_path / "report.html")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 360, "height": 700}, bypass_csp=True)
        page.goto((tmp_path / "report.html").as_uri())
        page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
        text = page.inner_text("body")
        assert page.evaluate("window.ran") is None and HOSTILE in text
        assert "says nothing about robustness" in text and "the original has no 1, 1999" in text
        assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_training_items_mend_a_prompted_model_that_calls_everything_fake(home, tmp_path):
    def biased(body):
        return verdict_reply(0.9 if any(cue in article(body) for cue in CUES["fake"]) else 0.7)

    rewrites = write_items(tmp_path / "r.jsonl", rewritten(ITEMS, lambda item: item.text))
    train = write_items(tmp_path / "train.jsonl", make_items(40, seed=1, signal=1))
    with ChatServer(biased) as server:
        words = ["--target", "direct", *hosted(server), "--rewrites", rewrites, "--max-items", 6]
        assert stress(home, tmp_path / "raw", *words).rows[0]["called_fake"] == 1
        assert stress(home, tmp_path / "fitted", *words, "--train", train).rows[0]["macro_f1"] == 1


def test_a_second_prompted_model_is_metered_under_the_runs_cap(home, tmp_path):
    rewrites = write_items(tmp_path / "r.jsonl", rewritten(ITEMS, lambda item: f"{item.text} So."))
    with ChatServer() as server:
        words = ["--target", "direct", "openai/gpt-4o", *hosted(server), "--rewrites", rewrites, "--max-items", 4]
        rows = stress(home, tmp_path / "out", *words).rows
        assert sorted(body["model"] for body in server.requests) == ["gpt-4o"] * 8 + ["gpt-4o-mini"] * 8
        assert rows[0]["tokens_paid"] == server.tokens
        assert stress(home, tmp_path / "out", *words).rows[0]["tokens_paid"] == 0


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ([], "give --target"),
        (["--target", "nonesuch"], "no such folder or detector"),
        (["--target", "./missing"], "no such folder"),
        (["--target", "."], "holds no compiled detector"),
        (["--target", "json:nothing"], "has no 'nothing'"),
        (["--target", "no_such_module:f"], "cannot be imported"),
        (["--target", "math:pi"], "not callable"),
        (["--target", "tfidf", "tfidf"], "twice"),
        (["--target", "tfidf", "--model", "none"], "need a model"),
        (["--target", "tfidf", "--tune-against", "endef"], "not one of the targets"),
        (["--target", "tfidf", "--rewrites", "items.jsonl"], "source_id"),
        (["--target", "tfidf", "--rewrites", "strangers.jsonl"], "no source_id in it"),
        (["--target", "tfidf", "--train", "fakes.jsonl"], "of each class"),
    ],
)
def test_bad_input_gets_one_line_and_no_folder(tmp_path, monkeypatch, words, complaint):
    monkeypatch.chdir(tmp_path)
    write_items(tmp_path / "items.jsonl", ITEMS)
    write_items(tmp_path / "fakes.jsonl", ITEMS[1::2])
    write_items(tmp_path / "strangers.jsonl", rewritten(make_items(4, prefix="x"), lambda item: item.text))
    error = stress(tmp_path, "out", "--model", "sim", *words, expect=2).err
    assert complaint in error and error.count("\n") == 1
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parents[2].glob("experiments/stress-*.toml")), ids=lambda p: p.name
)
def test_the_declared_runs_are_valid(path):
    assert load_config(StressConfig, path, {"out": "out"}).target


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_the_closing_command_reads_the_rewrites_whatever_the_datas_columns_and_encoding(tmp_path, encoding):
    """The target prints, which must stay out of the JSON."""
    rows = [f"{item.id},Café {item.text},{int(item.is_fake)}" for item in ITEMS]
    (tmp_path / "news.csv").write_text("\n".join(["key,msg,ruling", *rows]), encoding)
    (tmp_path / "loud.py").write_text("def judge(text):\n    print('debug')\n    return 0.9\n")
    given = ["--id-column", "key", "--text-column", "msg", "--label-column", "ruling", "--fake-label", "1"]
    given += ["--encoding", encoding, "--model", "sim", "--entailment-model", "none", "--rounds", "1"]
    words = ["stress", tmp_path / "news.csv", "--target", f"{tmp_path}/loud.py:judge", "--out", tmp_path / "out"]
    assert run(*words, *given, "--json").rows
    command = shlex.split(StressRecord.read(tmp_path / "out").hardening_command)
    run(*command[1:], *SMALL, "--model", "none")
    rewrites = [item.text for item in read_items(f"{command[-1]}/items.jsonl.gz") if item.source_id]
    assert rewrites and all("Café" in text for text in rewrites)
