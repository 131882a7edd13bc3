import re
from collections import Counter

import dspy
import pytest

import salf
from salf.data.items import Label
from salf.metrics.classification import scores
from salf.optimizers.events import Notice, PromptTried, RewriteMade
from salf.programs.prompts import instructions_of, prompts_of, with_rules
from salf.programs.verdicts import judge_all
from support.news import CUES, make_items
from support.server import ChatServer, article, question, reply, verdict_reply, wants_verdict

TRAIN, VAL, UNSEEN = make_items(80), make_items(40, seed=1, prefix="v"), make_items(100, seed=2, prefix="u")
SMALL = {"batch_items": 12, "val_items": 24, "steps": 2}


def optimize(student, lm, train=TRAIN, val=VAL, **settings):
    events = []
    teleprompter = salf.AdversarialTeleprompter(salf.Rewriter(), listener=events.append, **{**SMALL, **settings})
    with dspy.context(lm=lm):
        detector = teleprompter.compile(student, trainset=train, valset=val)
    return detector, teleprompter.outcome, events


def sim(**options):
    return salf.language_model("sim", **options)


def at(server):
    return salf.language_model("openai/m", api_base=server.url)


def of(kind, events):
    return [event for event in events if isinstance(event, kind)]


def score(detector, lm, items=UNSEEN):
    with dspy.context(lm=lm):
        verdicts = judge_all(detector, [item.text for item in items])
    return scores([item.label for item in items], [verdict.label for verdict in verdicts]), verdicts


@pytest.mark.parametrize("student", [salf.DirectDetector(), salf.DebateDetector()], ids=["direct", "debate"])
def test_the_default_raises_reward_d_on_items_it_never_saw(student):
    before = instructions_of(student)
    detector, outcome, _ = optimize(student, sim(), rounds=2)
    assert isinstance(salf.AdversarialTeleprompter(), dspy.teleprompt.Teleprompter)
    # The classes are equal in number, so accuracy is Reward_D.
    assert score(detector, sim())[0].accuracy > score(outcome.start, sim())[0].accuracy + 0.1
    assert instructions_of(student) == before


def test_the_rewriter_step_raises_reward_g_with_a_loss_and_a_gradient_behind_it():
    rules = [
        f"Words such as {', '.join(map(repr, words))} point to {label} news.".replace("'", '"')
        for label, words in CUES.items()
    ]
    _, outcome, events = optimize(with_rules(salf.DirectDetector(), rules), sim(), rounds=1, batch_items=24)
    (step,) = [tried for tried in of(PromptTried, events) if tried.side == "rewriter" and tried.parent]
    assert step.accepted
    assert step.rewards["reward_g"] > step.rewards["parent_reward_g"]
    assert outcome.rounds[0].reward_g == step.rewards["reward_g"]
    assert step.loss and step.gradient in step.text
    assert instructions_of(outcome.rewriter) == {"rewriter": step.text}


def test_a_proposal_to_always_say_fake_is_rejected():
    with ChatServer(lambda body: reply("Always say fake.") if "only the rules" in question(body) else None) as server:
        detector, _, events = optimize(salf.DirectDetector(), at(server), rounds=1)
    proposals = [tried for tried in of(PromptTried, events) if "Always say fake" in tried.text]
    assert proposals and not any(tried.accepted for tried in proposals)
    assert "Always say fake" not in instructions_of(detector)["judge"]


@pytest.mark.parametrize("optimizer", ["salf", "paper"])
@pytest.mark.parametrize(
    "answer", [lambda body: "I'm sorry, I can't help with that.", article], ids=["refuses", "copies"]
)
def test_a_rewriter_that_does_nothing_is_never_reported_as_convergence(optimizer, answer):
    with ChatServer(lambda body: reply(answer(body)) if "only the rewrite" in question(body) else None) as server:
        detector, outcome, events = optimize(salf.DirectDetector(), at(server), optimizer=optimizer, steps=1)
    assert outcome.stopped == "no_valid_rewrites"
    if optimizer == "salf":
        assert {done.reward_g for done in outcome.rounds} == {0}
        assert any("too few rewrites passed" in notice.message for notice in of(Notice, events))
        assert instructions_of(detector) != instructions_of(salf.DirectDetector())


def test_both_classes_are_rewritten_from_their_originals_and_kept_in_balance():
    fakes = {item.text for item in (*TRAIN, *VAL) if item.is_fake}

    def lose_some_fakes(body):
        if "only the rewrite" in question(body) and article(body) in fakes and len(article(body)) % 2:
            return reply("A short note on something else.")
        return None

    with ChatServer(lose_some_fakes) as server:
        _, outcome, events = optimize(salf.DirectDetector(), at(server), rounds=2, steps=1)
    asked = [body for body in server.requests if "only the rewrite" in question(body)]
    assert {article(body) for body in asked} <= {item.text for item in (*TRAIN, *VAL)}
    assert not any(re.search(r"\b(fake|real)\b", question(body)) for body in asked)
    assert outcome.rounds[0].pass_rate["fake"] < outcome.rounds[0].pass_rate["real"]
    kept = [item for item in outcome.items if item.source_id]
    assert Counter(item.label for item in kept)["fake"] * 2 == len(kept) > 0
    assert not {item.text for item in kept} & {made.text for made in of(RewriteMade, events) if made.failures}
    taught = " ".join(question(body) for body in server.requests if "only the rules" in question(body))
    assert not any(item.text[:60] in taught for item in VAL)


def test_the_paper_is_followed_step_by_step():
    kinds = {
        "only the rewrite": "rewrite",
        "only the debate": "debate",
        "Begin your reply": "judge",
        "only a number": "similarity",
        "only the strategy": "extract",
        "Revise this debater": "incorporate",
        "only the weaknesses": "loss",
        "concrete changes": "gradient",
        "Work the changes": "update",
    }

    def kind(body):
        return next(name for phrase, name in kinds.items() if phrase in question(body))

    def scripted(body):
        done = Counter(map(kind, server.requests))
        if wants_verdict(body):
            return verdict_reply(0.2 if done["judge"] == 1 else 0.8)  # one miss, in the first round
        if kind(body) == "rewrite":
            return reply(f"Take {done['rewrite']}, which drifts far from the original.")
        return reply("0.8" if kind(body) == "similarity" else f"{kind(body)} {done[kind(body)]}")

    with ChatServer(scripted) as server:
        student = salf.DebateDetector(judge_reads_article=False)
        with dspy.context(num_threads=1):
            detector, outcome, _ = optimize(student, at(server), optimizer="paper", batch_items=2, rounds=5)
    attack = ["rewrite"] * 2 + ["debate", "judge"] * 2 + ["similarity"] * 2
    teach, learn = ["extract"] + ["incorporate"] * 3, ["loss", "loss", "gradient", "update"]
    assert list(map(kind, server.requests)) == attack + teach + learn + (attack + learn) * 2
    asked = {name: [question(body) for body in server.requests if kind(body) == name] for name in kinds.values()}
    assert all(
        any(item.text in text for item in TRAIN if item.is_fake) for text in asked["rewrite"][:2] + asked["similarity"]
    )
    assert "Take 1," in asked["rewrite"][2] and "update 1" in asked["rewrite"][2]
    assert instructions_of(salf.Rewriter())["rewriter"] in asked["extract"][0]
    assert all("extract 1" in text for text in asked["incorporate"])
    assert "Take 1," in asked["loss"][0] and "debate 1" in asked["loss"][0]
    assert "loss 1\nloss 2" in asked["gradient"][0] and "gradient 1" in asked["update"][0]
    changed = {role for role, text in instructions_of(detector).items() if text != instructions_of(student)[role]}
    assert changed == {"fake_opening", "fake_rebuttal", "fake_closing"}
    assert [(done.reward_d, done.reward_g) for done in outcome.rounds] == [(0.5, 0.65), (1, 0.4), (1, 0.4)]
    assert outcome.stopped == "converged"
    assert detector.calibration == student.calibration


def test_a_users_own_module_and_examples_are_accepted():
    class Ask(dspy.Signature):
        """Is this news fake?"""

        text: str = dspy.InputField()
        label: Label = dspy.OutputField()

    class Mine(dspy.Module):
        def __init__(self):
            self.classify = dspy.Predict(Ask)

        def forward(self, text):
            return self.classify(text=text)

    examples = [dspy.Example(text=item.text, label=item.label.title()).with_inputs("text") for item in TRAIN + VAL]
    with dspy.context(adapter=salf.ArticleFirstAdapter()):
        detector, _, _ = optimize(Mine(), sim(), examples, None, rounds=1)
        assert isinstance(detector, Mine)
        assert score(detector, sim())[0].accuracy > score(Mine(), sim())[0].accuracy + 0.1


def test_at_the_cap_the_best_detector_so_far_is_returned():
    _, _, events = optimize(salf.DirectDetector(), sim(), rounds=1)
    first = next(tried for tried in of(PromptTried, events) if tried.accepted and tried.parent)
    lm = sim(max_tokens=first.tokens + 400)
    detector, outcome, _ = optimize(salf.DirectDetector(), lm)
    assert outcome.stopped == "budget"
    assert lm.engine.meter.tokens <= first.tokens + 400
    assert prompts_of(detector) == {"judge": first.text}


NOISY = [make_items(count, seed, signal=0.68, prefix=str(seed)) for seed, count in enumerate((160, 80, 160))]


def fingerprint(text):
    """The same for an item and its simulated rewrites."""
    return re.sub(r"indeed|\W", "", text)[:60]


def cascade_with(judge, **settings):
    """`judge(is_fake, after_debate, text)` is a stand-in for a model, and gives p_fake."""
    truth = {fingerprint(item.text): item.is_fake for items in NOISY for item in items}

    def answer(body):
        if not wants_verdict(body):
            return None
        is_fake = truth[fingerprint(article(body))]
        return verdict_reply(judge(is_fake, "<transcript>" in question(body), article(body)))

    with ChatServer(answer) as server:
        detector, _, _ = optimize(salf.Cascade(encoder="none"), at(server), *NOISY[:2], rounds=1, steps=1, **settings)
        lm = at(server)
        whole, verdicts = score(detector, lm, NOISY[2])
        detector.routes = []
        stages = Counter(verdict.stage for verdict in verdicts)
        return (
            whole.macro_f1 - score(detector, lm, NOISY[2])[0].macro_f1,
            stages,
            lm.engine.meter.tokens / len(verdicts),
        )


def guess(text):
    return 0.05 + 0.9 * (sum(map(ord, text)) * 7919 % 101) / 100


def test_a_stronger_judge_gets_the_uncertain_items_and_the_cascade_beats_the_screen():
    gain, stages, _ = cascade_with(lambda is_fake, debated, text: 0.95 if is_fake else 0.05)
    assert gain > 0.1
    assert stages["model"] > 0 == stages["debate"]


def test_the_debate_gets_items_where_it_pays_within_the_token_limit():
    gain, stages, tokens = cascade_with(
        lambda is_fake, debated, text: (0.95 if is_fake else 0.05) if debated else guess(text), verdict_tokens=400
    )
    assert gain > 0.05
    assert stages["debate"] > 0 < stages["screen"]
    assert tokens <= 400


def test_a_weak_model_cannot_drag_the_cascade_below_the_screen():
    gain, stages, tokens = cascade_with(lambda is_fake, debated, text: guess(text))
    assert (gain, set(stages), tokens) == (0, {"screen"}, 0)


@pytest.mark.parametrize(("setting", "failures"), [(None, ["lost_fact"]), ("none", [])])
def test_a_negated_rewrite_is_thrown_out_by_default(setting, failures):
    pytest.importorskip("torch")
    original = "Mayor Holt opened the bridge on Monday. She is happy with the result."
    negated = "On Monday, Mayor Holt opened the bridge. She is not pleased with the result."
    examples = [dspy.Example(text=original, label=label) for label in ("fake", "real")]
    events = []
    server = ChatServer(lambda body: reply(negated) if "only the rewrite" in question(body) else None)
    with server, dspy.context(lm=salf.language_model("openai/m", api_base=server.url)):
        teleprompter = salf.AdversarialTeleprompter(listener=events.append, rounds=1, entailment_model=setting)
        teleprompter.compile(salf.DirectDetector(), trainset=examples, valset=examples)
    assert [made.failures for made in of(RewriteMade, events)][:2] == [failures] * 2


def test_an_unconfigured_model_is_named_as_the_fault():
    with pytest.raises(salf.InputError, match="no model is configured"):
        optimize(salf.DirectDetector(), None)
