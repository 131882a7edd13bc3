"""Models as raters, over HTTP: what they are sent, and what is made of their replies."""

import re

import pytest

from support.commands import hosted
from support.detectors import save_cascade
from support.news import CUES, make_items, write_items
from support.server import ChatServer, Fault, article, question, reply
from support.study import rate, read_lines, study, with_columns, with_images, write_ratings

SMALL_PACKETS = ["--fakes", 2, "--reals", 2, "--reads", 1]


def knows(text):
    return "fake" if any(cue in text for cue in CUES["fake"]) else "real"


@pytest.fixture
def judge(tmp_path):
    def run(items, meddle, *flags, model="openai/gpt-4o-mini", expect=0):
        file = write_items(tmp_path / "items.jsonl", items)
        with ChatServer(meddle) as server:
            lines, said = study("judge", file, "--out", tmp_path / "out", *hosted(server, model), *flags, expect=expect)
        return lines if not expect else said, server.requests

    return run


def test_single_mode_takes_the_majority_of_three_temperatures(judge, tmp_path):
    items = with_columns(make_items(3), style=lambda *_: "secret")
    replies = {
        items[0].text: {0.1: "fake\nexplanation: outvoted", 0.3: "real\nexplanation: sober", 0.5: "Real."},
        items[1].text: {0.1: "Who knows?", 0.3: "Hmm.", 0.5: "fake"},
        items[2].text: {0.1: "fake", 0.3: "real", 0.5: "Who knows?"},
    }
    (line,), requests = judge(items, lambda body: reply(replies[article(body)][body["temperature"]]))
    stored = [(row["verdict"], row["explanation"]) for row in read_lines(tmp_path / "out/verdicts.jsonl")]
    assert stored == [("real", "sober"), ("fake", ""), (None, "")]
    assert (line["source"], line["n"], line["accuracy"], line["coverage"]) == ("gpt-4o-mini single", 3, 2 / 3, 2 / 3)
    assert len(requests) == 9
    assert "secret" not in str(requests)


def test_batch_mode_reads_the_peoples_packets_in_their_order(judge, tmp_path):
    items = make_items(12, signal=1)
    people = rate(items, "people", 3, lambda _: 0.6, size=5)

    twin = [rating._replace(rater="twin") for rating in people[:5]]

    def stories(body):
        return re.findall(r"^(\d+)\. (.*)", question(body), re.M)

    def backwards(body):
        return reply("\n".join(f"{number}. {knows(text)}: so it reads" for number, text in reversed(stories(body))))

    lines, requests = judge(
        items, backwards, "--modes", "batch", "--ratings", write_ratings(tmp_path / "r.jsonl", people + twin)
    )
    texts = {item.id: item.text for item in items}
    packets = [[texts[rating.item_id] for rating in people[start : start + 5]] for start in (0, 5, 10)]
    assert sorted([text for _, text in stories(body)] for body in requests) == sorted(3 * packets)
    assert [(line["source"], line["n"]) for line in lines] == [("people", 20), ("gpt-4o-mini batch", 15)]
    assert lines[1]["accuracy"] == 1


def shape(body):
    """Each message as its role and what it shows."""
    shown = []
    for message in body["messages"][1:]:
        content = message["content"]
        parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
        text = "".join(part.get("text", "") for part in parts)
        images = ["image" for part in parts if part["type"] == "image_url"]
        shown.append(text if message["role"] == "assistant" else "+".join(images + re.findall(r"<(title|text)>", text)))
    return shown


FIRST_ANSWER = "real\nexplanation: at first sight"


@pytest.mark.parametrize(
    ("mode", "calls", "verdict"),
    [
        ("together", [["image+text"]], "real"),
        ("text-first", [["text"], ["text", FIRST_ANSWER, "image"]], "fake"),
        ("image-first", [["image+title"], ["image+title", FIRST_ANSWER, "text"]], "fake"),
    ],
)
def test_each_image_order_sends_its_messages_and_the_last_answer_counts(judge, tmp_path, mode, calls, verdict):
    pictured, plain = make_items(2)
    items = [*with_columns(with_images([pictured], tmp_path), title=lambda *_: "A headline"), plain]

    def changes_its_mind(body):
        return reply(FIRST_ANSWER if len(body["messages"]) == 2 else "fake\nexplanation: on reflection")

    _, requests = judge(items, changes_its_mind, "--modes", mode, "--temperatures", 0.1)
    assert [shape(body) for body in requests] == calls
    assert "data:image/jpeg;base64," in str(requests)
    assert "secret" not in str(requests)
    assert [(row["item_id"], row["verdict"]) for row in read_lines(tmp_path / "out/verdicts.jsonl")] == [
        ("n0", verdict)
    ]


def test_a_model_that_cannot_see_is_refused_before_any_call(judge, tmp_path):
    items = with_images(make_items(2), tmp_path)
    said, requests = judge(items, None, "--modes", "single,together", model="openai/gpt-3.5-turbo", expect=2)
    assert "cannot see images" in said
    assert not requests
    assert not (tmp_path / "out").exists()


def test_an_outage_is_an_error_and_not_a_wrong_verdict(judge, tmp_path):
    def refuses(body):
        raise Fault(401)

    judge(make_items(2), refuses, expect=1)
    assert not (tmp_path / "out/result.json").exists()


def test_tagged_strategies_are_marked_as_a_models(judge, tmp_path):
    def tags(body):
        return reply("P3\npolishing: S2 and S4" if "known to be fake" in question(body) else "real")

    judge(make_items(6), tags, "--tag-strategies", "--temperatures", 0.1)
    assert "strategy (model-labelled),S4 injected true facts" in (tmp_path / "out/cells.csv").read_text()
    assert "Model-labelled" in (tmp_path / "out/report.html").read_text()


def test_a_budget_stop_keeps_its_verdicts_and_a_higher_cap_pays_only_for_the_rest(tmp_path):
    items = write_items(tmp_path / "items.jsonl", make_items(8))
    command = [
        "judge",
        items,
        "--model",
        "sim",
        "--modes",
        "single",
        "batch",
        *SMALL_PACKETS,
        "--out",
        tmp_path / "out",
    ]
    (stopped,), said = study(*command, "--max-tokens", 1500)
    assert (stopped["stopped"], stopped["coverage"]) == ("budget", 1)
    assert 0 < stopped["n"] < 8
    assert stopped["tokens_requested"] <= 1500
    assert "Simulated" in said
    single, batch = study(*command, "--max-tokens", 100_000)[0]
    assert (single["stopped"], single["n"], batch["n"], batch["coverage"]) == ("finished", 8, 8, 1)
    assert single["tokens_paid"] == single["tokens_requested"] - stopped["tokens_requested"]


def test_a_compiled_detector_rates_a_study_on_its_own_model_and_the_runs_budget(tmp_path):
    study("assign", write_items(tmp_path / "i.jsonl", make_items(20, seed=5)), "--out", tmp_path / "s", *SMALL_PACKETS)
    (line,), _ = study("judge", tmp_path / "s", "--detectors", save_cascade(tmp_path / "mine"), "--out", tmp_path / "o")
    assert (line["source"], line["n"], line["simulated"]) == ("mine", 20, True)
    assert line["accuracy"] > 0.7
    assert line["tokens_requested"] > 0


def test_the_cause_of_unusable_answers_is_named(judge, tmp_path):
    judge(make_items(4), lambda body: reply("Who knows?"))
    assert "count as wrong: 4 unparsable" in (tmp_path / "out/report.html").read_text()


def test_simulated_ratings_stay_marked_in_a_later_analysis(tmp_path):
    items = write_items(tmp_path / "items.jsonl", make_items(4))
    study("judge", items, "--model", "sim", "--out", tmp_path / "models")
    (line,), _ = study("analyze", items, tmp_path / "models", "--out", tmp_path / "out")
    assert line["simulated"]
