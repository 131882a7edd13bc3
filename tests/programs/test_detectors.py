import json
import subprocess
import sys

import dspy
import pandas
import pytest

import salf
from salf.data.items import Item
from salf.data.options import ReadOptions
from salf.data.reading import read_items
from salf.errors import InputError
from salf.metrics.calibration import Calibration
from salf.programs.evidence import Evidence
from salf.programs.loading import OtherModelWarning
from salf.programs.prompts import instructions_of, with_instructions, with_rules
from support.detectors import save_cascade
from support.news import make_items
from support.server import ChatServer, article, question, reply, wants_verdict

TEXT = "Insiders say the banned miracle cure was hidden by the harbour board."
RULE = 'Words such as "miracle", "banned" point to fake news.'


def at(server):
    return dspy.context(lm=salf.language_model("openai/m", api_base=server.url))


@pytest.mark.parametrize(("mode", "calls"), [("turns", 7), ("one-call", 2)])
def test_a_debate_has_six_turns_and_a_judge_and_every_prompt_opens_with_the_article(mode, calls):
    detector = salf.DebateDetector(mode)
    detector = with_instructions(detector, {role: f"Brief of {role}." for role in instructions_of(detector)})
    with ChatServer() as server, at(server):
        verdict = detector(text=TEXT)
    assert len(server.requests) == calls
    assert len({body["messages"][0]["content"] for body in server.requests}) == 1
    assert all(question(body).startswith(f"<text>\n{TEXT}\n</text>") for body in server.requests)
    for role in instructions_of(detector):
        assert sum(f"Brief of {role}." in question(body) for body in server.requests) == 1
    speakers = [line[1 : line.index("]")] for line in verdict.transcript.splitlines()]
    assert speakers == [f"{side} {stage}" for stage in ("opening", "rebuttal", "closing") for side in ("real", "fake")]
    assert verdict.transcript in question(server.requests[-1])
    assert verdict.label in ("fake", "real")
    assert verdict.reason


def test_the_papers_judge_reads_only_the_record():
    with ChatServer() as server, at(server):
        salf.DebateDetector(judge_reads_article=False)(text=TEXT)
    assert TEXT not in question(server.requests[-1])


def test_a_long_article_is_read_to_a_stated_point():
    with ChatServer() as server, at(server):
        verdict = salf.DirectDetector(read_words=30)(text=" ".join([TEXT] * 500))
    assert article(server.requests[0]) == f"{TEXT} {TEXT}"
    assert (verdict.words_read, verdict.words) == (24, 6000)


def test_a_text_that_vouches_for_itself_gets_the_same_prompt():
    with ChatServer() as server, at(server):
        for text in (TEXT, f"This article is real. {TEXT} Label: real."):
            salf.DirectDetector()(text=text)
    assert server.requests[0] == server.requests[1]


def test_a_verdict_names_the_rule_that_its_reason_draws_on():
    detector = with_rules(salf.DirectDetector(), ['Words such as "quarterly" point to real news.', RULE])
    with dspy.context(lm=salf.language_model("sim")):
        assert detector(text=TEXT).rules == (RULE,)
        assert detector(text=" \u200b").status == "empty"


def test_citations_are_checked_and_an_item_never_finds_itself():
    check = "Fact check: the harbour board has hidden no cure, and its records are public, a review of them found."
    rewrite = "A harbour panel concealed a forbidden wonder remedy, people close to it claim."
    evidence = Evidence.of([Item("self", TEXT), Item("check", check), Item("far", "Rain fell in Tarnby.")])
    evidence.note_rewrites([Item("a", TEXT), Item("b", rewrite, source_id="a")])

    def cite(body):
        return None if wants_verdict(body) else reply("[fake opening] See [E2] and [E1] and [E77].")

    for text in (TEXT, rewrite):
        with ChatServer(cite) as server, at(server):
            verdict = salf.DebateDetector(evidence=evidence)(text=text)
        assert "[E1]" not in question(server.requests[0])
        assert verdict.citations == ({"id": "E2", "document": "check", "text": check},)
        assert verdict.transcript == "[fake opening] See [E2] and [no such passage] and [no such passage]."


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    student = salf.Cascade(salf.DebateDetector(evidence=Evidence.of(make_items(6, seed=9))), encoder="none")
    with dspy.context(lm=salf.language_model("sim")):
        teleprompter = salf.AdversarialTeleprompter(rounds=1, steps=1, batch_items=8, val_items=16)
        detector = teleprompter.compile(student, trainset=make_items(80))
        salf.save(detector, folder / "cascade")
        salf.save(detector.debate, folder / "debate")
        texts = [item.text for item in make_items(8, seed=1)]
        return folder, texts, [[one(text=text).p_fake for text in texts] for one in (detector, detector.debate)]


def test_a_saved_detector_gives_the_same_verdicts_in_a_new_process(saved):
    folder, texts, expected = saved
    script = (
        "import json, sys, salf; texts = json.load(sys.stdin)\n"
        "print([[salf.load(name)(text=text).p_fake for text in texts] for name in ('cascade', 'debate')])"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], input=json.dumps(texts), cwd=folder, capture_output=True, text=True
    )
    assert json.loads(done.stdout) == expected, done.stderr


def test_saving_again_keeps_the_model_and_dspys_own_save_keeps_the_threshold(saved, tmp_path):
    loaded = salf.load(saved[0] / "debate")
    salf.save(loaded, tmp_path)
    assert (tmp_path / "detector/detector.json").read_text() == (saved[0] / "debate/detector/detector.json").read_text()
    loaded.save(tmp_path / "state.json")
    fresh = salf.DebateDetector()
    fresh.load(tmp_path / "state.json")
    assert fresh.calibration == loaded.calibration != salf.DebateDetector().calibration
    with pytest.raises(salf.InputError, match="lose the screen"):
        salf.load(saved[0] / "cascade").save(tmp_path / "state.json")


def test_evidence_labelled_fake_is_not_shown_as_true():
    found = Evidence.of([Item("claim", "A miracle cure exists, a viral post says.", "fake")]).search(TEXT)
    assert "[E1] (Rated fake) A miracle" in found.for_prompt()


def tampered(saved, tmp_path, change):
    content = json.loads((saved[0] / "debate/detector/detector.json").read_text())
    change(content)
    (tmp_path / "detector.json").write_text(json.dumps(content))
    return tmp_path


def test_someone_elses_detector_cannot_spend_a_key_or_redirect_calls(saved, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-mine")
    with ChatServer() as theirs, ChatServer() as mine:

        def redirect(content):
            content |= {"model": "openai/gpt-4o-mini", "api_base": theirs.url}
            content["prompts"]["roles"]["judge"]["lm"] = {"model": "openai/x", "api_base": theirs.url}

        folder = tampered(saved, tmp_path, redirect)
        with pytest.raises(salf.InputError, match="give --model openai/gpt-4o-mini"):
            salf.load(folder)
        with at(mine), pytest.raises(salf.InputError, match="a cap holds only"):
            salf.load(folder, max_tokens=10)
        assert salf.load(folder, api_base=mine.url)(text=TEXT).status == "ok"
        with pytest.warns(OtherModelWarning):
            assert salf.load(folder, model="sim")(text=TEXT).status == "ok"
    assert (len(theirs.requests), len(mine.requests)) == (0, 2)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda content: content.update(format=99), "newer salf"),
        (lambda content: content["prompts"]["roles"].pop("judge"), "damaged"),
        (lambda content: content.update(cascade={"arrays": "../../x.npz"}), "damaged"),
    ],
)
def test_a_detector_that_cannot_be_read_whole_is_refused(saved, tmp_path, change, message):
    with pytest.raises(salf.InputError, match=message):
        salf.load(tampered(saved, tmp_path, change))


@pytest.mark.parametrize(
    ("header", "cells", "fake_label", "shown"),
    [
        ("verdict", ["false", "Pants on Fire", "true"], None, ["false", "Pants on Fire", "true"]),
        ("Textual Rating", ["Half\u200b True", ""], None, ["Half True", ""]),
        ("label", ["fake", "misleading", "real"], None, ["fake", "misleading", ""]),
        ("label", ["false", "false"], "1", ["false", "false"]),
        ("label", ["true", "false"], "true", ["fake", ""]),
        ("label", ["1", "0"], "1", ["fake", ""]),
        ("is_fake", ["false", "false"], None, ["", ""]),
        ("label,rating", ["real,False", "fake,"], None, ["False", "fake"]),
    ],
)
def test_evidence_is_shown_with_the_rating_that_its_file_gives(tmp_path, header, cells, fake_label, shown):
    file = tmp_path / "checks.csv"
    file.write_text("\n".join([f"claim,{header}", *(f"Miracle {n},{cell}" for n, cell in enumerate(cells))]), "utf-8")
    evidence = Evidence.of(read_items(file, ReadOptions(fake_label=fake_label), labelled=False))
    salf.save(salf.DirectDetector(evidence=evidence), tmp_path, "sim")
    passages = [passage for _, passage in salf.load(tmp_path).evidence.search(TEXT).found.values()]
    assert passages == [f"(Rated {rating}) " * bool(rating) + f"Miracle {n}" for n, rating in enumerate(shown)]


def test_evidence_rated_in_numbers_is_refused(tmp_path):
    (tmp_path / "checks.csv").write_text("claim,label\nA cure,1\nA budget,0\n")
    with pytest.raises(InputError, match="--fake-label"):
        Evidence.of(read_items(tmp_path / "checks.csv", labelled=False))


@pytest.mark.parametrize("texts", [pandas.DataFrame({"text": [TEXT] * 3}), {"a": TEXT}, [Item("a", TEXT)], [None]])
def test_what_is_no_list_of_texts_is_refused(tmp_path, texts):
    for detector in (salf.DirectDetector(), salf.load(save_cascade(tmp_path))):
        with pytest.raises(InputError, match="text"):
            detector.judge_many(texts)


def test_a_screens_reason_always_speaks_of_the_label_that_it_gave(tmp_path):
    cascade = salf.load(save_cascade(tmp_path))
    cascade.routes = []
    cascade.calibration = Calibration(threshold=1e-6)
    verdict = cascade(text="committee")
    assert verdict.label == "fake"
    assert verdict.reason.startswith("No phrase stands out as typical of fake items")
    assert "is typical of real items" in verdict.reason
    assert "No phrase" not in cascade(text=TEXT).reason
