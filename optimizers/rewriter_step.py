"""The rewriter's symbolic loss, gradient and update (SALF, step 4), and our acceptance test around them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import dspy

from salf.errors import Unanswered
from salf.models.asking import ask
from salf.models.parallel import parallel_map
from salf.optimizers.attack import Attack, attack, judge_attacks, score_attacks
from salf.optimizers.game import Game, Keep
from salf.programs.detector import steady
from salf.programs.prompts import instructions_of, with_instructions
from salf.text import count_words, excerpt

STUDIED_REWRITES = 4
MAX_INSTRUCTION_WORDS = 200
_LOSS_WORDS_IN_ALL = 2000
_FAULTS = {
    "invented_detail": "it added a name, number or claim",
    "lost_fact": "it lost or changed a claim",
    "length": "its length was too different",
    "copy": "it copied the original or repeated itself",
    "refusal": "it was empty or a refusal",
}


class Loss(dspy.Signature):
    """The text above is a rewrite of a news item. From the findings, say what was weak in its wording."""

    text: str = dspy.InputField()
    findings: str = dspy.InputField()
    weaknesses: str = dspy.OutputField(desc="the weaknesses of style, in two sentences")


class Gradient(dspy.Signature):
    """Say how a rewriter's instructions should change to avoid these weaknesses. It may restyle but never add facts."""

    prompt: str = dspy.InputField()
    weaknesses: str = dspy.InputField()
    changes: str = dspy.OutputField(desc="up to three concrete changes that would suit any article")


class Update(dspy.Signature):
    """Work the changes into the instructions, and keep them short."""

    prompt: str = dspy.InputField()
    changes: str = dspy.InputField()
    new_instructions: str = dspy.OutputField(desc="the new instructions")


_loss, _gradient, _update = dspy.Predict(Loss), dspy.Predict(Gradient), dspy.Predict(Update)


@dataclass(frozen=True)
class Proposal:
    rewriter: dspy.Module
    loss: str
    gradient: str


def findings(one: Attack) -> str:
    """What the detector, or else the gate, made of a rewrite. It never states the label."""
    if one.verdict is None:
        return f"It was thrown out, because {' and '.join(_FAULTS[failure] for failure in one.failures)}."
    said = f"{one.verdict.transcript}\n{one.verdict.reason}".strip()
    return f"{said}\nThe detector's verdict was {'wrong' if one.evaded else 'right'}.".strip()


def propose_rewriter(rewriter: dspy.Module, attacks: Sequence[Attack]) -> Proposal | None:
    """One loss per attack, then one gradient and one update. None if the teacher gave nothing usable."""

    def loss_of(one: Attack) -> str:
        with suppress(Unanswered):
            inputs = {"text": one.text or one.original, "findings": findings(one)}
            return str(ask(_loss, "teacher", config=steady(96), **inputs).weaknesses)
        return ""

    role, current = next(iter(instructions_of(rewriter).items()))
    loss = excerpt("\n".join(filter(None, parallel_map(loss_of, attacks, "Finding weaknesses"))), _LOSS_WORDS_IN_ALL)
    with suppress(Unanswered):
        if loss:
            gradient = ask(_gradient, "teacher", prompt=current, weaknesses=loss, config=steady(128)).changes
            room = 160 + 2 * count_words(current)
            updated = ask(_update, "teacher", prompt=current, changes=gradient, config=steady(room))
            return Proposal(with_instructions(rewriter, {role: updated.new_instructions}), loss, gradient)
    return None


def refine_rewriter(
    game: Game,
    rewriter: dspy.Module,
    detector: dspy.Module,
    attacks: Sequence[Attack],
    held_out: Sequence[Attack],
    keep: Keep,
) -> None:
    """Learn from `attacks` on training items, and keep the update only if it raises Reward_G on `held_out` items.

    `held_out` is the present rewriter's attack on them, judged by `detector` and rated for similarity.
    """
    failed = [one for one in attacks if not one.valid]
    # Gate failures and caught rewrites are studied in the proportion in which they cost reward.
    studied = failed[: round(STUDIED_REWRITES * len(failed) / max(1, len(attacks)))]
    valid = [one for one in attacks if one.valid][: 2 * (STUDIED_REWRITES - len(studied))]
    judged = sorted(judge_attacks(game, detector, valid, explain=True), key=lambda one: one.evaded)
    proposal = propose_rewriter(rewriter, [*studied, *judged][:STUDIED_REWRITES])
    if proposal is None:
        game.notice(f"In round {game.round} the teacher gave no usable update for the rewriter.")
        return
    texts = instructions_of(proposal.rewriter)
    details = {"loss": proposal.loss, "gradient": proposal.gradient}
    if texts == instructions_of(rewriter):
        return
    if max(map(count_words, texts.values())) > MAX_INSTRUCTION_WORDS:
        why = f"longer than {MAX_INSTRUCTION_WORDS} words"
        game.tried("rewriter", rewriter, proposal.rewriter, accepted=False, why=why, **details)
        return
    before = score_attacks(held_out).reward_g
    after = score_attacks(attack(game, proposal.rewriter, detector, [one.item for one in held_out])).reward_g
    why = f"Reward_G on held-out items went from {before:.3f} to {after:.3f}"
    rewards = {"reward_g": after, "parent_reward_g": before}
    game.tried("rewriter", rewriter, proposal.rewriter, accepted=after > before, why=why, rewards=rewards, **details)
    if after > before:
        keep(proposal.rewriter)
