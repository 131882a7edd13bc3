"""Our round of SALF. Where it departs from the paper, and why, is in docs/optimizer.md."""

from collections.abc import Callable, Sequence

import dspy

from salf.data.items import Item
from salf.data.splits import balanced_sample, classes_in_turn
from salf.models.asking import tokens_requested
from salf.optimizers.attack import (
    Attack,
    announce,
    attack,
    balanced_valid,
    judge_attacks,
    note_rewrites,
    pass_rates,
    rate_similarity,
    rewrite_items,
    score_attacks,
)
from salf.optimizers.contest import Contest, DetectorStep
from salf.optimizers.events import RoundFinished
from salf.optimizers.fitting import hardest_first, with_routes, with_screen
from salf.optimizers.game import Game, Keep
from salf.optimizers.racing import held_out_rewards
from salf.optimizers.rewriter_step import refine_rewriter
from salf.optimizers.rule_search import search_rules
from salf.programs.cascade import Cascade, prompted_part

RewriterStep = Callable[[Game, dspy.Module, dspy.Module, Sequence[Attack], Sequence[Attack], Keep], None]
"""Takes the rewriter, the whole detector, its attack on training items, and its scored attack on held-out ones."""

_STUDY_POOL_BATCHES = 8


class Hardening(Contest):
    detector_step: DetectorStep = staticmethod(search_rules)
    rewriter_step: RewriterStep = staticmethod(refine_rewriter)

    def prepare(self) -> None:
        settings = self.game.settings
        self.game.spares_items = isinstance(self.detector, Cascade) or settings.max_false_alarms is not None
        self._pool = balanced_sample(self.train.originals, None, self.game.seed("train"))
        held = balanced_sample(self.val.originals, None, self.game.seed("val"))
        if isinstance(self.detector, Cascade):
            # The validation items stay unseen until the end, so that attacks on them meet an honest screen.
            self.detector = with_screen(self.game, self.detector, self.train.items)
            hardest = classes_in_turn(hardest_first(self.detector, self._pool))
            self._pool = hardest[: max(_STUDY_POOL_BATCHES * settings.batch_items, len(hardest) // 4)]
            held = classes_in_turn(hardest_first(self.detector, held))
        self._held = held[: settings.val_items]
        self.start = self.game.examiner.calibrated(self.start, self._held_out())
        self.keep_prompts(self.start)

    def play_round(self) -> RoundFinished:
        game, size = self.game, self.game.settings.batch_items
        batch = [
            self._pool[(index + (game.round - 1) * size) % len(self._pool)]
            for index in range(min(size, len(self._pool)))
        ]
        learnt = self._rewrite(batch, held_out=False)
        held = self._rewrite(self._held[:size], held_out=True)
        self._defend(retrain=bool(balanced_valid(learnt)))
        held = rate_similarity(game, judge_attacks(game, self.detector, held))
        reward_d, reward_d_fakes, macro_f1 = held_out_rewards(game.examiner, self.detector, self._held_out())
        self.rewriter_step(game, self.rewriter, self.detector, learnt, held, self.keep_rewriter)
        # Reward_G is the refined rewriter's, or its gain would come a round too late for the stopping rule.
        refined = attack(game, self.rewriter, self.detector, self._held[:size])
        score = score_attacks(refined)
        return RoundFinished(
            round=game.round,
            reward_d=reward_d,
            reward_g=score.reward_g,
            reward_d_fakes_only=reward_d_fakes,
            reward_g_fakes_only=score_attacks(refined, ["fake"]).reward_g,
            evasion=score.evasion,
            similarity=score.similarity,
            macro_f1=macro_f1,
            pass_rate=pass_rates([*learnt, *held]),
            tokens=tokens_requested(),
        )

    def _rewrite(self, items: Sequence[Item], *, held_out: bool) -> list[Attack]:
        attacks = rewrite_items(self.game, self.rewriter, items)
        announce(self.game, attacks, held_out=held_out)
        note_rewrites(self.detector, attacks)
        valid, material = balanced_valid(attacks), self.val if held_out else self.train
        known = {item.id for item in material.rewrites}
        material.rewrites.extend(balanced_valid([one for one in attacks if one.as_item().id not in known]))
        if not held_out:
            self.has_valid_rewrites = self.has_valid_rewrites or bool(valid)
            if not valid:
                self.game.notice(
                    f"In round {self.game.round} too few rewrites passed the fidelity gate "
                    f"({sum(one.valid for one in attacks)} of {len(attacks)}, and each class needs some), so the "
                    "detector was optimized without them. A stronger --rewriter-model would help."
                )
        return attacks

    def _defend(self, *, retrain: bool) -> None:
        held_out = self._held_out()
        sources = {item.id for item in self._pool}
        train = [*self._pool, *(item for item in self.train.rewrites if item.source in sources)]
        self.detector_step(self.game, prompted_part(self.detector), train, held_out, self.keep_prompts)
        self.keep_prompts(self.game.examiner.calibrated(prompted_part(self.detector), held_out))
        if isinstance(self.detector, Cascade):
            if retrain:
                self.detector = with_screen(self.game, self.detector, self.train.items)
            self.detector, _ = with_routes(self.game, self.detector, held_out)

    def _held_out(self) -> list[Item]:
        """The held-out originals, mixed with a sample of every round's rewrites of them and any given ones."""
        sources = {item.id for item in self._held}
        archive = [item for item in self.val.rewrites if item.source in sources]
        replayed = balanced_sample(archive, len(self._held), self.game.settings.seed)
        return balanced_sample([*self._held, *replayed], None, self.game.settings.seed)
