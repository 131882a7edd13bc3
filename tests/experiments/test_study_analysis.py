import csv
import html
import random
from dataclasses import replace

import pandas
import pytest

from salf.data.items import Item
from salf.experiments.study.analysis import analyse
from salf.experiments.study.options import AnalysisOptions
from salf.experiments.study.ratings import Rating
from salf.experiments.study.rules import starting_rules
from salf.experiments.study.topics import discover_topics
from salf.programs.prompts import read_rules
from support.news import make_items, write_items
from support.study import rate, study, with_columns, write_ratings

HOSTILE = "=1+1<img src=x>$\\frac$"
ITEMS = with_columns(
    make_items(120),
    topic=lambda n, _: ["local", "science", HOSTILE][n % 3],
    strategy=lambda n, item: (item.is_fake and ["P1; S1", ["P3", "s4"]][n % 4 // 2]) or None,
    image=lambda n, _: "x.jpg" if n >= 96 else None,
    image_origin=lambda n, _: ["ai", "authentic"][n % 4 // 2] if n >= 96 else None,
    words=lambda n, _: n,
)


def people_are_right(item):
    return 0.1 if item.columns["strategy"] == ["P3", "s4"] else 0.9


def explain(item, verdict):
    return "It cites a credible source." if verdict == "real" else "There is no evidence at all."


RATINGS = rate(ITEMS, "people", 40, people_are_right, explain=explain) + rate(ITEMS, "staff", 12, lambda _: 0.7)


@pytest.fixture(scope="module")
def found():
    return analyse(ITEMS, RATINGS, AnalysisOptions(by=["Words"]))


def table(found, column, source="people"):
    (breakdown,) = [one for one in found.breakdowns if one.column == column]
    return {group.value: group for group in breakdown.groups if group.source == source}


def test_cells_count_an_item_under_each_strategy_and_leave_images_out(found):
    by_strategy = table(found, "strategy")
    assert list(by_strategy) == [
        "P1 direct instruction",
        "P3 distorting true facts",
        "S1 style",
        "S4 injected true facts",
    ]
    hard = {item.id for item in ITEMS[:96] if item.columns["strategy"] == ["P3", "s4"]}
    verdicts = [r.verdict for r in RATINGS if r.source == "people" and r.item_id in hard]
    cell = by_strategy["S4 injected true facts"].overall
    assert (cell.n, cell.rate.value) == (len(verdicts), verdicts.count("fake") / len(verdicts))
    assert cell.rate.low < 0.1 < cell.rate.high < by_strategy["S1 style"].overall.rate.low
    assert found.strategy_counts.counts == [[30, 0], [0, 30]]


def test_images_and_numeric_columns_are_broken_down(found):
    assert sum(group.overall.n for group in table(found, "image").values()) == 40 * 18
    assert list(table(found, "image_origin")) == ["ai", "authentic"]
    assert list(table(found, "words")) == ["0 to 29", "30 to 59", "60 to 89", "90 to 119"]


def test_both_kinds_of_test_find_the_planted_interaction(found):
    for effects in (found.statistics.anova, found.statistics.clustered):
        assert {effect.name: effect.p for effect in effects}["source × authenticity"] < 0.01
    assert found.statistics.clustered[0].df_error == 11
    assert not found.absent


def test_missed_fakes_give_indicators_and_rules(found):
    (indicators,) = found.indicators
    counts = {phrase.text: (phrase.missed, phrase.caught) for phrase in indicators.phrases}
    assert counts["credible source"] == (indicators.missed, 0)
    assert counts["no evidence"] == (0, indicators.caught)
    rules = " ".join(found.rules)
    assert "True side facts" in rules
    assert "credible" in rules
    assert "professional" not in rules


def test_one_models_verdicts_on_many_packets_do_not_count_as_many_raters():
    """Twenty items are seen again and again, so tests over packets are far surer than the items allow."""
    items = make_items(20)
    wrong = {"n1", "n3", "n5", "n7", "n0", "n2"}
    model = [Rating("model", "m", i.id, None if i.id in wrong else i.label) for i in items]
    found = analyse(items, rate(items, "people", 100, lambda _: 0.7, size=16) + model, AnalysisOptions())
    assert sum(row.replayed for row in found.raters) == 100
    assert (found.sources[1].overall.n, found.sources[1].coverage) == (20, 0.7)
    assert next(pair.p for pair in found.statistics.pairs if pair.within == "model") < 0.001
    assert next(one.p for one in found.statistics.contrasts if one.within == "model") > 0.3


FAKES = [item for item in ITEMS if item.is_fake]


@pytest.mark.parametrize(
    ("ratings", "effects", "reason"),
    [
        (rate(FAKES, "a", 5, lambda _: 0.6) + rate(FAKES, "b", 5, lambda _: 0.8), ["source"], "Only fake items"),
        (rate(ITEMS, "a", 5, lambda _: 0.6), [], "one source"),
        (rate(ITEMS, "a", 5, lambda _: 0.6) + rate(FAKES, "b", 5, lambda _: 0.8), [], "cannot be made without b"),
        ([Rating("a", "a", "n1", "fake")], [], "needs 10 different stories"),
    ],
)
def test_a_thin_design_gets_what_it_can_and_a_reason_for_the_rest(ratings, effects, reason):
    found = analyse(ITEMS, ratings, AnalysisOptions())
    assert [effect.name for effect in found.statistics.anova] == effects
    assert reason in " ".join(found.absent)
    assert sum(source.overall.n for source in found.sources) == len(ratings)


@pytest.mark.parametrize("seed", range(8))
def test_any_scatter_of_ratings_gives_a_record_that_can_be_read_back(seed):
    rng = random.Random(seed)
    pool = rng.sample(ITEMS, rng.randint(1, 25))
    keys = {(rng.choice("abc"), rng.choice("xyz"), rng.choice(pool).id) for _ in range(rng.randint(1, 60))}
    ratings = [Rating(*key, rng.choice(["fake", "real", None][: 1 + seed % 3])) for key in sorted(keys)]
    found = analyse(ITEMS, ratings, AnalysisOptions(by=["rater", "label"]))
    assert type(found).model_validate_json(found.model_dump_json()) == found
    assert all(s.overall.rate.low <= s.overall.rate.value <= s.overall.rate.high for s in found.sources)


@pytest.mark.parametrize(
    "subjects",
    [
        [["vaccine trial", "doctors", "hospital", "patients"], ["league title", "striker", "stadium", "coach"]],
        [["疫苗", "医生", "医院", "患者"], ["联赛", "前锋", "球场", "教练"]],
    ],
)
def test_topics_are_found_and_named_by_their_phrases(subjects):
    rng = random.Random(0)
    texts = [", ".join([*rng.sample(subjects[n % 2], 3), f"day{n}", "news"]) for n in range(40)]
    topics = discover_topics(texts, 2, seed=0)
    for names, words in zip((set(topics[::2]), set(topics[1::2])), subjects, strict=True):
        (name,) = names
        assert set(name[3:].split(", ")) <= set(words)


@pytest.mark.parametrize("rewritten", [("fake", "real"), ("fake",)])
def test_by_version_gives_the_before_and_after_table(rewritten):
    originals = with_columns(make_items(20), version=lambda *_: "original")
    rewrites = [
        Item(f"{i.id}r", i.text, i.label, i.id, {"version": "rewrite"}) for i in originals if i.label in rewritten
    ]
    ratings = [Rating("people", "a", item.id, item.label) for item in originals]
    ratings += [
        Rating("people", "b", item.id, "real" if int(item.source[1:]) < 10 else item.label) for item in rewrites
    ]
    before, after = table(analyse(originals + rewrites, ratings, AnalysisOptions(by=["version"])), "version").values()
    assert (before.overall.rate.value, before.macro_f1) == (1, 1)
    assert (after.overall.rate.value, after.f1_fake, after.f1_real) == pytest.approx((0.75, 2 / 3, 0.8))


def test_the_command_writes_the_report_the_tables_and_rules_that_compile_reads(tmp_path):
    items, ratings = write_items(tmp_path / "items.jsonl", ITEMS), write_ratings(tmp_path / "r.jsonl", RATINGS)
    out = tmp_path / "out"
    lines, _ = study("analyze", items, ratings, "--out", out, "--positive", "real")
    labels = {item.id: item.label for item in ITEMS}
    right = sum(r.verdict == labels[r.item_id] for r in RATINGS if r.source == "people")
    assert [(line["source"], line["n"]) for line in lines] == [("people", 720), ("staff", 216)]
    assert lines[0]["accuracy"] == right / 720
    assert sum(cell["n"] for cell in lines[1]["by"]["image"].values()) == 216

    page = (out / "report.html").read_text()
    assert "<img" not in page
    for text in ("The positive class is real", "Mixed ANOVA", "Density", "used both", "among missed fakes", HOSTILE):
        assert text in html.unescape(page)
    with (out / "cells.csv").open(encoding="utf-8-sig") as file:
        assert f"'{HOSTILE}" in {row["value"] for row in csv.DictReader(file)}
    assert len(read_rules(str(out / "rules.txt"))) >= 3


@pytest.fixture
def analyze(tmp_path):
    items = write_items(tmp_path / "items.jsonl", [replace(item, id=item.id[1:]) for item in make_items(4)])

    def run(content, *flags, name="panel.csv", expect=0):
        (tmp_path / name).write_text(content, encoding="utf-8")
        return study("analyze", items, tmp_path / name, "--out", tmp_path / "out", *flags, expect=expect)

    return run


def test_ratings_from_elsewhere_are_read_and_a_new_analysis_replaces_the_old(analyze):
    (line,), said = analyze(
        "\ufeffItem ID;Worker;Answer\r\n0;ann;Real\r\n1;ann;real\r\n1;ann;FAKE\r\n2;bo;\r\n;;\r\n9;bo;fake\r\n"
    )
    assert (line["source"], line["n"], line["accuracy"], line["coverage"]) == ("panel", 3, 2 / 3, 2 / 3)
    assert "1 ratings of items that are not in the study ('9')" in said
    assert "repeat a rater and an item" in said

    scale = ["--fake-verdict", "0,1,2", "--real-verdict", "3,4,5", "--names", "crowd"]
    (line,), _ = analyze("item_id,rater,rating,label\n0,a,5,real\n1,a,4,fake\n", *scale)
    assert (line["source"], line["accuracy"]) == ("crowd", 0.5)

    (line,), _ = analyze('{"id": 0.0, "label": null}\n{"id": 1, "label": "fake"}\n', name="detected.jsonl")
    assert (line["n"], line["accuracy"]) == (2, 0.5)


@pytest.mark.parametrize(
    ("content", "flags", "advice"),
    [
        ("item_id,rater,verdict\n0,a,0\n1,a,1\n", [], "--fake-verdict"),
        ("item_id,rater,opinion\n0,a,fake\n", [], "--verdict-column"),
        ("item_id,who,verdict\n0,a,fake\n0,b,fake\n", [], "--rater-column"),
        ("item_id,rater,verdict\nx,a,fake\n", [], "it rates 'x', but the items have the ids '0'"),
        ("item_id,rater,verdict\n0,,fake\n", [], "rating 1 has no rater"),
        ("item_id,rater,verdict\n", [], "no ratings"),
        (
            "item_id,their_view,label\n0,fake,real\n1,fake,fake\n",
            [],
            "may be the truth, and the verdicts in 'their_view'",
        ),
        ("item_id,rater,score,label\n0,a,4,real\n0,b,2,real\n", [], "may be the truth"),
        ("id,story,rater,verdict\n1,3,a,fake\n2,0,a,real\n3,3,b,real\n", [], "in 'id' or in 'story'"),
        ("item_id,verdict\n0,2\n", ["--fake-verdict", "1,2", "--real-verdict", "2,3"], "check --fake-verdict"),
        ("item_id,rater,verdict\n0,a,fake\n", ["--by", "style"], "no column 'style'"),
    ],
)
def test_unclear_ratings_are_refused_in_one_line(analyze, tmp_path, content, flags, advice):
    _, said = analyze(content, *flags, expect=2)
    assert advice in said
    assert said.count("\n") == 1
    assert not (tmp_path / "out").exists()


def test_the_run_is_in_mlflow_with_a_child_for_each_source(analyze, monkeypatch):
    from mlflow import MlflowClient

    monkeypatch.delenv("SALF_TRACKING")
    lines, _ = analyze("item_id,source,verdict\n0,people,real\n1,people,real\n1,model,fake\n")
    client = MlflowClient(lines[0]["tracking_uri"])
    runs = client.search_runs([experiment.experiment_id for experiment in client.search_experiments()])
    accuracies = {run.info.run_name: run.data.metrics["accuracy"] for run in runs}
    assert accuracies == {"study out": pytest.approx(2 / 3), "people": 0.5, "model": 1}


def test_verdicts_may_hold_commas_and_ids_may_end_as_pandas_writes_them(analyze):
    choices = ["--fake-verdict", "No, made up", "--real-verdict", "Yes, it happened"]
    (line,), _ = analyze('id,label,seconds\n0.0,"Yes, it happened",9\n1.0,"No, made up",12\n', *choices)
    assert (line["n"], line["accuracy"]) == (2, 1)


def test_strategies_that_have_no_bearing_on_misses_seldom_make_a_rule():
    fakes = {item.id: item for item in make_items(160) if item.is_fake}
    with_rules = 0
    for seed in range(20):
        rng = random.Random(seed)
        rows = [{"item_id": name, "label": "fake", "verdict": "given", "correct": rng.random() < 0.5} for name in fakes]
        strategies = {name: [rng.choice("abc")] for name in fakes}
        with_rules += bool(starting_rules(pandas.DataFrame(rows), fakes, strategies, [], 0))
    assert with_rules <= 4
