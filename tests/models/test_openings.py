"""A local model goes on from the first words of its reply; a hosted one is told the reply's form."""

import json
import re
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import dspy
import pytest
from dspy import lm15

pytest.importorskip("torch")

import salf
from salf.experiments.serving.export import export_detector
from salf.metrics.calibration import logit
from salf.models.local.engine import local_engine
from salf.models.local.half import cpu_multiplies_bfloat16
from salf.optimizers.game import Game
from salf.optimizers.reflection import propose_rules
from salf.optimizers.settings import GameSettings
from salf.optimizers.small_teacher import OPENING
from salf.optimizers.stock import stock_steps
from salf.programs.raters import SingleRater
from salf.programs.verdicts import judge_all, terse
from support.news import CUES, make_items
from support.server import ChatServer, question
from support.tiny_models import save_chat_model

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
RELEASED = Path(__file__).parent.parent / "released"
ITEMS = make_items(8)


@contextmanager
def recording(name):
    """What a local model is asked while it is DSPy's configured one."""
    engine, seen = local_engine(name), []
    complete = engine.complete
    with (
        patch.object(engine, "complete", lambda request: seen.append(request) or complete(request)),
        dspy.context(lm=salf.language_model(f"local/{name}")),
        terse(),
    ):
        yield seen


@pytest.fixture
def requests():
    with recording(NAME) as seen:
        yield seen


@pytest.fixture
def long_requests(tmp_path):
    """For tests of what is asked alone, where the real model would take long to read it."""
    with recording(save_chat_model(tmp_path, max_position_embeddings=8000)) as seen:
        yield seen


def test_a_local_debate_has_arguments_and_a_verdict_that_depends_on_the_text(requests):
    detector = salf.DebateDetector("turns", read_words=20, turn_tokens=4)
    one, other = judge_all(detector, ["Aliens ate the mayor.", "The library opens at nine."])
    assert one.transcript and other.transcript
    assert one.p_fake != other.p_fake


@pytest.mark.parametrize("judge", [salf.DirectDetector(), SingleRater(temperatures=[0], explanation_tokens=4)])
def test_a_local_judge_completes_a_sentence_and_is_offered_no_first_choice(requests, judge):
    assert judge(text=ITEMS[0].text)
    *_, asked, begun = requests[-1].messages
    assert (begun.role, begun.text) == ("assistant", "The text is")
    assert "Begin your reply" not in asked.text


def test_a_hosted_judge_is_told_the_form_and_its_teacher_gets_no_opening():
    with ChatServer() as server, dspy.context(lm=salf.language_model("openai/m", api_base=server.url)):
        salf.DirectDetector()(text=ITEMS[0].text)
        propose_rules("Decide.", ITEMS, 20, 0)
    assert "Begin your reply with one word: fake or real." in question(server.requests[0])
    assert [body["messages"][-1]["role"] for body in server.requests] == ["user", "user"]
    assert not any(body.get("stop") or "opening" in body for body in server.requests)


def test_a_local_teacher_gives_one_rule_that_starts_with_the_opening(requests):
    (rule,) = propose_rules("Decide.", ITEMS[:4], 20, 0)
    assert rule.startswith(f"{OPENING} ")


def test_gepa_gets_the_same_opening_after_the_instruction_that_it_started_from(requests):
    start = salf.DirectDetector(read_words=10)
    start.judge.signature = start.judge.signature.with_instructions(f"Decide. {OPENING} nothing.")
    game = Game(GameSettings(batch_items=3, steps=1))
    stock_steps("gepa")[0](game, start, make_items(8, signal=0, prefix="t"), ITEMS[:4], lambda program: None)
    assert f"Decide. {OPENING}" in [request.messages[-1].text for request in requests]


def hints_after_one_gepa_step(game, read_prompts):
    train = make_items(200, signal=1, prefix="t")
    stock_steps("gepa")[0](game, salf.DirectDetector(read_words=20), train, ITEMS[:4], lambda program: None)
    (reflection,) = [prompt for prompt in read_prompts() if "The label is" in prompt]
    return re.findall(r"The label is (\w+)\..*? (\w+) news is about ([\w, ]+)\.", reflection)


def test_gepa_tells_a_small_teacher_the_counted_words_of_each_class_and_spares_half_the_items(long_requests):
    game = Game(GameSettings(batch_items=3, steps=1), spares_items=True)
    hints = hints_after_one_gepa_step(game, lambda: [one.text for asked in long_requests for one in asked.messages])
    assert sorted(label for label, *_ in hints) == ["fake", "fake", "real", "real"]
    for label, named, words in hints:
        assert named.lower() == label
        assert set(words.split(", ")) <= set(CUES[label])
    assert 60 < len(game.studied) < 140


def test_a_hosted_teacher_is_left_to_find_them():
    game = Game(GameSettings(batch_items=3, steps=1))
    with ChatServer() as server, dspy.context(lm=salf.language_model("openai/m", api_base=server.url)):
        assert hints_after_one_gepa_step(game, lambda: map(question, server.requests)) == []
    assert len(game.studied) == 4


@pytest.mark.parametrize("stored", ["format-1-local", "format-2-local"])
def test_a_released_local_detector_keeps_its_verdicts_however_it_is_saved_again(tmp_path, stored):
    folder = RELEASED / stored
    salf.save(salf.load(folder), tmp_path)
    salf.load(folder).save(str(tmp_path / "state.json"))
    from_state = salf.DirectDetector()
    from_state.load(str(tmp_path / "state.json"))
    with dspy.context(lm=salf.language_model(f"local/{NAME}")), terse():
        for detector in (salf.load(folder), salf.load(tmp_path), from_state):
            for text, p_fake in json.loads((folder / "p_fake.json").read_text()).items():
                found = detector(text=text).p_fake
                assert logit(found) == pytest.approx(logit(p_fake), abs=0.4)
                # The stored values come from float32, which bfloat16 cannot match so closely.
                assert cpu_multiplies_bfloat16() or found == pytest.approx(p_fake, abs=2e-3)


@pytest.mark.filterwarnings("error:the server used more tokens")
def test_the_export_of_a_local_detector_has_the_messages_that_its_threshold_was_fitted_on(requests, tmp_path):
    salf.save(salf.DirectDetector(), tmp_path)
    salf.load(tmp_path)(text="{{text}}")
    (call,) = export_detector(tmp_path)["calls"]
    assert call["body"]["continue_final_message"]
    exported = [getattr(lm15.Message, one["role"])(one["content"]) for one in call["body"]["messages"][1:]]
    assert exported == list(requests[-1].messages)
    assert len(exported) == 2
