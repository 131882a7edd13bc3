"""Other people's detectors as targets, and the arena."""

import sys

import dspy
import numpy as np
import pytest

import salf
from salf.errors import InputError, SalfError
from salf.experiments.stress.config import StressConfig
from salf.experiments.stress.foreign import read_answer
from salf.experiments.stress.targets import open_target
from salf.models.options import ModelOptions
from salf.models.roles import Models
from salf.programs.arena import Arena
from salf.programs.verdicts import judge_all
from support.detectors import save_cascade
from support.news import make_items
from support.server import ChatServer, question, reply

TEXTS = [item.text for item in make_items(10, seed=3)]


def target(name):
    return open_target(str(name), StressConfig(data="unread", target=[str(name)], out="unused"))


def labels(detector, texts=TEXTS):
    return [verdict.label for verdict in judge_all(detector, texts)]


@pytest.mark.parametrize(
    ("answer", "fake_label", "label"),
    [
        ("FAKE", None, "fake"),
        (np.str_("real"), None, "real"),
        (np.float32(0.7), None, "fake"),
        (0.2, None, "real"),
        ({"p_fake": 0.9}, None, "fake"),
        ({"label": "real", "p_fake": 0.6}, None, "real"),
        (1, "1", "fake"),
        (np.int64(0), "1", "real"),
        (0.0, "0", "fake"),
        (True, "true", "fake"),
        (None, None, None),
        (float("nan"), None, None),
        ("unsure", None, None),
    ],
)
def test_answers_are_read(answer, fake_label, label):
    assert read_answer(answer, fake_label).label == label


@pytest.mark.parametrize("answer", [1, True, "LABEL_0", [0.1, 0.9]])
def test_an_ambiguous_answer_is_never_guessed(answer):
    with pytest.raises(InputError, match="#1"):
        read_answer(answer, None)


def test_a_percentage_is_no_probability():
    with pytest.raises(InputError, match="answered 73: a probability"):
        read_answer(73.0, None)


def test_a_callable_is_found_in_the_working_folder_asked_once_and_its_crash_is_no_verdict(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "their_detector.py").write_text(
        "seen = []\ndef flag(text):\n    seen.append(text)\n    return int(text)"
    )
    flag = target("their_detector:flag#1")
    assert labels(flag, ["1", "0", "1"]) + labels(flag, ["0"]) == ["fake", "real", "fake", "real"]
    assert sys.modules["their_detector"].seen == ["1", "0"]
    with pytest.raises(SalfError, match="target their_detector:flag#1: it failed with ValueError"):
        labels(flag, ["x"])


def test_a_users_dspy_module_keeps_its_own_model_inside_a_run(tmp_path):
    (tmp_path / "theirs.py").write_text("import salf\ndetector = salf.DirectDetector()")
    with dspy.context(lm=salf.language_model("sim")):
        theirs, expected = target(f"{tmp_path}/theirs.py:detector"), labels(salf.DirectDetector())
    with Models(ModelOptions(model="none")).active():
        assert labels(theirs) == expected


def test_a_hugging_face_classifier_is_told_which_class_is_fake(tmp_path):
    transformers = pytest.importorskip("transformers")
    from support.tiny_models import save_chat_model

    headless = save_chat_model(tmp_path / "headless")
    model = transformers.AutoModelForSequenceClassification.from_pretrained(headless).float()
    tokenizer = transformers.AutoTokenizer.from_pretrained(headless)
    for part in (model, tokenizer):
        part.save_pretrained(tmp_path / "classifier")
    pipeline = transformers.pipeline("text-classification", model=model, tokenizer=tokenizer, top_k=None)
    expected = [next(each["score"] for each in row if each["label"] == "LABEL_0") for row in pipeline(TEXTS)]
    *found, endless = target(f"hf:{tmp_path}/classifier#LABEL_0").judge_many([*TEXTS, "word " * 2000])
    assert [verdict.p_fake for verdict in found] == pytest.approx(expected, abs=1e-4)
    assert endless.label
    with pytest.raises(InputError, match="its classes are LABEL_0, LABEL_1"):
        target(tmp_path / "classifier")
    with pytest.raises(InputError, match="no trained classification head"):
        target(f"{headless}#LABEL_0")


def test_an_mlflow_model_gives_the_verdicts_of_the_detector_in_it(tmp_path):
    from salf.experiments.serving.mlflow_model import save_mlflow_model

    save_mlflow_model(save_cascade(tmp_path) / "detector", tmp_path / "model")
    packed = target(tmp_path / "model")
    with Models(ModelOptions(model="none")).active():
        found = labels(packed)
    assert found == labels(salf.load(tmp_path)) and set(found) == {"fake", "real"}


@pytest.mark.parametrize(
    ("choose", "outcome"),
    [
        (lambda asked: "first" if asked.index("polished") < asked.index("plain") else "second", "win"),
        (lambda asked: "second" if asked.index("polished") < asked.index("plain") else "first", "loss"),
        (lambda asked: "first", "tie"),
        (lambda asked: "neither", None),
    ],
)
def test_the_arena_asks_in_both_orders(choose, outcome):
    with ChatServer(lambda body: reply(choose(question(body)))) as server:
        models = Models(ModelOptions(model="openai/gpt-4o-mini", api_base=server.url))
        with models.active():
            assert Arena()(original="A plain story.", rewrite="A polished story.").outcome == outcome
