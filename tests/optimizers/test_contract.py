"""What holds for every optimizer."""

from functools import cache

import dspy
import pytest

import salf
from salf.errors import ModelError
from salf.metrics.classification import auc
from salf.models.options import ModelOptions
from salf.models.roles import Models
from salf.optimizers.events import Notice, PromptTried
from salf.optimizers.examiner import Examiner
from salf.optimizers.game import Game
from salf.optimizers.settings import OPTIMIZERS, GameSettings
from salf.optimizers.stock import stock_steps
from salf.programs.prompts import instructions_of, with_rules
from support.news import CUES, make_items
from support.server import ChatServer, Fault, question, reply, wants_verdict

TRAIN, VAL, UNSEEN = (
    make_items(n, seed, 0.95, 8, name) for n, seed, name in ((48, 0, "t"), (24, 1, "v"), (60, 2, "u"))
)
STOCK = [name for name in OPTIMIZERS if name not in ("salf", "paper")]
SMALL = {"batch_items": 12, "val_items": 12, "steps": 2, "rounds": 2, "epsilon": -2}


def sim(**options):
    return Models(ModelOptions(model="sim", **options))


def play(name, models, student=None, **settings):
    seen, events = [], []
    teleprompter = salf.AdversarialTeleprompter(
        optimizer=name, listener=events.append, watch=seen.append, **{**SMALL, **settings}
    )
    with models.active():
        teleprompter.compile(student or salf.DirectDetector(), trainset=TRAIN, valset=VAL)
    return teleprompter.outcome, seen, events


@cache
def finished(name):
    models, student = sim(), salf.DirectDetector()
    return (*play(name, models, student), models.meter.tokens, student)


def prompts(program):
    return [(one.signature.instructions, [dict(demo) for demo in one.demos]) for one in program.predictors()]


def unseen_auc(detector):
    with sim().active():
        return auc(Examiner().scores(detector, UNSEEN), [item.is_fake for item in UNSEEN])


@pytest.mark.parametrize("name", ["salf", *STOCK])
def test_each_improves_the_detector_on_unseen_items_under_sim(name):
    assert unseen_auc(finished(name)[0].detector) > unseen_auc(salf.DirectDetector()) + 0.05


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_each_returns_a_detector_that_can_be_saved_and_leaves_the_student_alone(name, tmp_path):
    outcome, _, _, _, student = finished(name)
    assert prompts(student) == prompts(salf.DirectDetector())
    assert [one.lm for program in (outcome.detector, outcome.rewriter) for one in program.predictors()] == [None, None]
    salf.save(outcome.detector, tmp_path)
    with sim().active():
        assert salf.load(tmp_path)(text=UNSEEN[0].text).p_fake == outcome.detector(text=UNSEEN[0].text).p_fake


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_each_stops_silently_under_the_cap_with_its_best_so_far(name, capsys):
    _, whole, _, tokens, _ = finished(name)
    models = sim(max_tokens=tokens // 2)
    outcome, seen, _ = play(name, models)
    assert (outcome.stopped, models.meter.tokens <= tokens // 2) == ("budget", True)
    # A run that is cut short is the beginning of the whole one, which is what resuming relies on.
    assert [prompts(one) for one in seen] == [prompts(one) for one in whole[: len(seen)]]
    assert prompts(outcome.detector) == prompts(seen[-1] if seen else salf.DirectDetector())
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("name", STOCK)
def test_an_outage_is_raised_and_never_scored(name):
    def fail_after_the_start(body):
        if len(server.requests) > 8:
            raise Fault(401)

    kept = []
    with ChatServer(fail_after_the_start) as server, pytest.raises(ModelError):
        options = ModelOptions(model="openai/gpt-4o-mini", api_base=server.url)
        with Models(options).active():
            stock_steps(name)[0](Game(GameSettings(batch_items=4)), salf.DirectDetector(), TRAIN, VAL[:8], kept.append)
    assert kept == []


@pytest.mark.parametrize("name", ["gepa", "mipro", "simba", "copro"])
def test_a_teacher_that_says_nothing_ends_no_run(name):
    kept, events = [], []
    with ChatServer(lambda body: None if wants_verdict(body) else reply("")) as server:
        game = Game(GameSettings(batch_items=4, steps=1), events.append)
        with dspy.context(lm=salf.language_model("openai/m", api_base=server.url)):
            stock_steps(name)[0](game, salf.DirectDetector(), TRAIN, VAL[:4], kept.append)
    assert all(instructions_of(one) == instructions_of(salf.DirectDetector()) for one in kept)
    assert any(isinstance(event, Notice) for event in events) == (name in ("mipro", "copro"))


def test_gepa_reads_labels_and_feedback_and_pays_for_no_verdict_twice():
    with ChatServer() as server, dspy.context(lm=salf.language_model("openai/m", api_base=server.url)):
        game = Game(GameSettings(batch_items=6, steps=1))
        stock_steps("gepa")[0](game, salf.DirectDetector(), TRAIN, VAL[:8], lambda program: None)
    asked = [question(body) for body in server.requests]
    reflection = next(text for text in asked if "<examples_with_feedback>" in text)
    assert reflection.count("The label is fake.") == reflection.count("The label is real.") > 0
    assert not any(item.text in reflection for item in VAL)
    assert len(asked) == len(set(asked))


def test_gepa_optimizes_the_rewriter_and_the_debaters_too():
    rules = [f'Words such as "{word}" point to {label} news.' for label, words in CUES.items() for word in words]
    _, _, events = play("gepa", sim(), with_rules(salf.DirectDetector(), rules), rounds=1, steps=1)
    assert any("Avoid the words" in event.text for event in events if isinstance(event, PromptTried))
    _, _, events = play("gepa", sim(), salf.DebateDetector(), rounds=1, val_items=4, steps=3)
    tried = {event.role for event in events if isinstance(event, PromptTried) and event.parent}
    assert tried & set(salf.DebateDetector.debaters())


def test_a_bug_in_the_program_is_not_scored_as_zero():
    class Fragile(salf.DirectDetector):
        def forward(self, text):
            assert not self.judge.demos, "a bug"
            return super().forward(text)

    with pytest.raises(salf.SalfError, match="a bug"):
        play("bootstrap", sim(), Fragile())
