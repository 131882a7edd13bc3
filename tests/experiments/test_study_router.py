import json
import shutil
from dataclasses import replace

import pytest

import salf
from salf.experiments.compiling import learnt
from salf.experiments.study.routing import choose_routes
from salf.programs.screen.model import Screen
from support.commands import run
from support.news import make_items, write_items
from support.study import study

SUBJECTS = {"sport": "striker league stadium coach", "health": "vaccine doctor clinic nurse"}


def news(topic, count, seed):
    """The words that mean fake in sport mean real in health, so no one detector suits both."""
    flipped = {"fake": "real", "real": "fake"}
    return [
        replace(
            item,
            text=f"{SUBJECTS[topic]} {item.text}",
            label=item.label if topic == "sport" else flipped[item.label],
            columns={"topic": topic},
        )
        for item in make_items(count, seed, signal=0.95, prefix=f"{topic}{seed}-")
    ]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("router")
    for topic in SUBJECTS:
        cascade = salf.Cascade(encoder="none")
        cascade.screen = Screen.fit(news(topic, 60, 0), encoder="none")
        salf.save(cascade, folder / topic)
    write_items(folder / "val.jsonl", news("sport", 60, 1) + news("health", 40, 2))
    write_items(folder / "test.jsonl", news("sport", 30, 3) + news("health", 30, 4))
    return folder


def route(folder, data, out, *flags):
    lines, said = study("route", data, "--detectors", *(folder / topic for topic in SUBJECTS), "--out", out, *flags)
    return {line["source"]: line for line in lines}, said


def test_the_router_beats_each_specialist_and_works_alone_in_detect_and_evaluate(folder, tmp_path):
    own = shutil.copytree(folder, tmp_path / "own")
    lines, _ = route(own, own / "val.jsonl", tmp_path / "out", "--test", own / "test.jsonl")
    router = lines["topic router"]
    assert router["best_single"] == "sport"
    assert router["gain"]["low"] > 0.2
    assert "The router beats" in (tmp_path / "out/report.html").read_text()
    assert not (tmp_path / "out/rules.txt").exists()

    shutil.rmtree(own)
    moved = (tmp_path / "out").rename(tmp_path / "moved")
    (scored,) = run("evaluate", moved, folder / "test.jsonl", "--json").rows
    assert scored["macro_f1"] == pytest.approx(router["macro_f1"])
    item = news("health", 1, 9)[0]
    assert run("detect", moved, "--text", item.text, "--json").rows[0]["label"] == item.label
    loaded = salf.load(moved)
    assert (loaded(text=item.text).routed_to, loaded(text="").status) == ("health", "empty")

    stored = json.loads((moved / "router.json").read_text())
    (moved / "router.json").write_text(json.dumps({**stored, "topics": ["sport"]}))
    assert "damaged" in run("detect", moved, "--text", "x", expect=2).err


def test_without_topics_or_a_test_file_both_are_drawn_from_the_data(folder, tmp_path):
    items = [replace(item, columns={}) for item in news("sport", 70, 5) + news("health", 70, 6)]
    data = write_items(tmp_path / "items.jsonl", items)
    lines, _ = route(folder, data, tmp_path / "out", "--topics", 2, "--min-topic-items", 10)
    assert lines["topic router"]["n"] == 56
    assert lines["topic router"]["accuracy"] > 0.85


def test_validation_items_that_repeat_a_test_item_are_left_out(folder, tmp_path):
    leaky = write_items(tmp_path / "test.jsonl", news("sport", 10, 1))
    assert "10 validation items" in route(folder, folder / "val.jsonl", tmp_path / "out", "--test", leaky)[1]


def test_a_topic_leaves_the_best_single_detector_only_on_clear_evidence():
    right = {
        "rare": ([False] * 5, [True] * 5),
        "close": ([True] * 5 + [False] * 7, [False] * 5 + [True] * 7),
        "clear": ([True] * 2 + [False] * 10, [True] * 12),
        "unseen": ([], []),
    }
    of_items = [topic for topic, (own, _) in right.items() for _ in own]
    correct = {name: [r for pair in right.values() for r in pair[n]] for n, name in enumerate(["best", "other"])}
    routes = choose_routes(list(right), of_items, correct, "best", fewest=10)
    assert {r.topic: r.detector for r in routes} == {
        "rare": "best",
        "close": "best",
        "clear": "other",
        "unseen": "best",
    }


def test_items_that_a_detector_learnt_from_are_left_out_or_refused(folder, tmp_path):
    own = shutil.copytree(folder, tmp_path / "own")
    learnt.write_items(own / "sport", news("sport", 60, 0))
    mixed = write_items(own / "mixed.jsonl", news("sport", 6, 0) + news("sport", 30, 3) + news("health", 30, 4))
    lines, said = route(own, own / "val.jsonl", tmp_path / "out", "--test", mixed)
    assert lines["topic router"]["n"] == 60 and "Left out 6 items that a detector was trained on" in said
    words = ["route", own / "sport/items.jsonl.gz", "--detectors", own / "sport", own / "health"]
    assert "trained on 60 of the 60" in study(*words, "--out", tmp_path / "other", expect=2)[1]
    assert "holds a router" in run("export", tmp_path / "out", expect=2).err
