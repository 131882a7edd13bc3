"""The algorithm of SALF (Tian, Ho and Chen) to the letter, flaws included, for comparison.

Only fakes are rewritten, each round from the last round's text. Every update is kept. The fidelity gate, at the
paper's 10%, is reported but decides nothing. All items share the two prompts, so a round makes one step for each.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import dspy

from salf.data.splits import balanced_sample
from salf.errors import Unanswered
from salf.metrics.rewards import reward_d
from salf.models.asking import ask, tokens_requested
from salf.models.parallel import parallel_map
from salf.optimizers.attack import (
    Attack,
    announce,
    judge_attacks,
    pass_rates,
    rate_similarity,
    rewrite_items,
    score_attacks,
)
from salf.optimizers.contest import Contest
from salf.optimizers.events import RoundFinished
from salf.optimizers.rewriter_step import propose_rewriter
from salf.programs.cascade import prompted_part
from salf.programs.debate import DebateDetector
from salf.programs.detector import steady
from salf.programs.prompts import deciding_role, instructions_of, with_instructions
from salf.text import count_words


class Extract(dspy.Signature):
    """These instructions guide a rewriter of fake news. Pick out the parts that describe its strategy."""

    prompt: str = dspy.InputField()
    strategy: str = dspy.OutputField(desc="the strategy, in two sentences")


class Incorporate(dspy.Signature):
    """Revise this debater's instructions so that it watches for the rewriter's strategy. Keep its side and its task."""

    prompt: str = dspy.InputField()
    strategy: str = dspy.InputField()
    new_instructions: str = dspy.OutputField(desc="the new instructions")


_extract, _incorporate = dspy.Predict(Extract), dspy.Predict(Incorporate)


class PaperContest(Contest):
    def prepare(self) -> None:
        fakes = [item for item in self.train.originals if item.is_fake]
        self._batch = balanced_sample(fakes, self.game.settings.batch_items, self.game.seed("train"))
        self._latest: dict[str, str] = {}

    def play_round(self) -> RoundFinished:
        attacks = self._attack()
        score = score_attacks(attacks, ["fake"])
        rewards = {"reward_d": reward_d(score.evasion), "reward_g": score.reward_g}
        if any(one.evaded for one in attacks):
            self._teach_debaters(rewards)
        if proposal := propose_rewriter(self.rewriter, attacks):
            details = {"loss": proposal.loss, "gradient": proposal.gradient, "rewards": _of_parent(rewards)}
            self.game.tried("rewriter", self.rewriter, proposal.rewriter, accepted=True, why=_KEPT, **details)
            self.keep_rewriter(proposal.rewriter)
        return RoundFinished(
            round=self.game.round,
            reward_d=rewards["reward_d"],
            reward_g=score.reward_g,
            reward_d_fakes_only=rewards["reward_d"],
            reward_g_fakes_only=score.reward_g,
            evasion=score.evasion,
            similarity=score.similarity,
            macro_f1=None,
            pass_rate=pass_rates(attacks),
            tokens=tokens_requested(),
        )

    def _attack(self) -> Sequence[Attack]:
        made = rewrite_items(self.game, self.rewriter, self._batch, start_from=self._latest)
        announce(self.game, made)
        self.has_valid_rewrites = self.has_valid_rewrites or any(map(_is_a_rewrite, made))
        # Where the rewriter gave nothing, the item stays as it was.
        attacks = [replace(one, text=one.text or self._latest.get(one.item.id, one.original)) for one in made]
        self._latest = {one.item.id: one.text for one in attacks}
        judged = judge_attacks(self.game, prompted_part(self.detector), attacks, gated=False, explain=True)
        return rate_similarity(self.game, judged)

    def _teach_debaters(self, rewards: dict[str, float]) -> None:
        program = prompted_part(self.detector)
        current = instructions_of(program)
        roles = program.debaters("fake") if isinstance(program, DebateDetector) else [deciding_role(program)]
        try:
            prompt = "\n".join(instructions_of(self.rewriter).values())
            strategy = ask(_extract, "teacher", prompt=prompt, config=steady(96)).strategy
        except Unanswered:
            self.game.notice(f"In round {self.game.round} the teacher could not describe the rewriter's strategy.")
            return

        def incorporate(role: str) -> str:
            config = steady(128 + 2 * count_words(current[role]))
            with suppress(Unanswered):
                answer = ask(_incorporate, "teacher", prompt=current[role], strategy=strategy, config=config)
                return str(answer.new_instructions)
            return current[role]

        taught = with_instructions(program, dict(zip(roles, parallel_map(incorporate, roles), strict=True)))
        details = {"loss": "The judge missed a fake.", "gradient": strategy, "rewards": _of_parent(rewards)}
        self.game.tried("detector", program, taught, accepted=True, why=_KEPT, **details)
        self.keep_prompts(taught)


_KEPT = "the paper keeps every update"


def _is_a_rewrite(one: Attack) -> bool:
    return bool(one.text) and not {"refusal", "copy"} & set(one.failures)


def _of_parent(rewards: dict[str, float]) -> dict[str, float]:
    return {f"parent_{name}": value for name, value in rewards.items()}
