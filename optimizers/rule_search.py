"""Our detector step: reflect on many labelled items, add a few rules, and race the result on held-out items.

Showing the teacher an item costs no more than judging it, and a few dozen held-out items cannot measure one good rule.
So the search reads a lot, and races several rules at once.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import dspy

from salf.data.items import Item
from salf.data.splits import balanced_sample
from salf.optimizers.free_edits import FreeEdits
from salf.optimizers.game import Game, Keep
from salf.optimizers.racing import race
from salf.optimizers.reflection import copied_from, propose_rules
from salf.programs.prompts import deciding_role, instructions_of, join_rules, split_rules, with_instructions
from salf.text import DEFAULT_READ_WORDS

MAX_RULES = 10
PATIENCE = 3


@dataclass(frozen=True)
class Tactics:
    """What the ablation in docs/search.md varies. Leads are in standard errors."""

    counted_words: tuple[int, ...] = (4, 16)
    """The lengths of the lists that are tried, for each class."""
    first_batches: float = 2
    """Examples in the first reflection, in units of `batch_items`. They double at each step."""
    most_batches: float = 4
    reflections: int = 2
    """Before each race."""
    first_lead: float = 1.0
    """What the teacher's first edit needs."""
    later_lead: float = 0.0
    clear_lead: float = 1.5
    """What ends a race early."""
    tolerated_lag: float = 1.0


TACTICS = Tactics()


def search_rules(
    game: Game, program: dspy.Module, train: Sequence[Item], val: Sequence[Item], keep: Keep, tactics: Tactics = TACTICS
) -> None:
    """Free edits and up to `steps` reflections for the deciding role; then one for another, a new one each round."""
    deciding = deciding_role(program)
    search = _Search(game, train, val, tactics)
    free = FreeEdits(game, program, train, val, keep, tactics.clear_lead)
    free.search(tactics.counted_words, MAX_RULES)
    program, lead, stalls = free.program, tactics.first_lead, 0
    for step, done in enumerate(range(0, game.settings.steps, tactics.reflections)):
        turns = min(tactics.reflections, game.settings.steps - done)
        if better := search.edit(program, deciding, step, turns, lead, tactics.tolerated_lag):
            keep(program := better)
            lead, stalls = tactics.later_lead, 0
        else:
            stalls += 1
        if stalls == PATIENCE:
            break
    others = [role for role in instructions_of(program) if role != deciding]
    # Each item costs a whole new debate, so this race ends as soon as the edit is not ahead.
    if others and (better := search.edit(program, others[game.round % len(others)], -1, 1, tactics.first_lead, 0.0)):
        keep(better)


@dataclass(frozen=True)
class _Search:
    game: Game
    train: Sequence[Item]
    val: Sequence[Item]
    tactics: Tactics

    def edit(
        self, incumbent: dspy.Module, role: str, step: int, turns: int, lead: float, lag: float
    ) -> dspy.Module | None:
        """`incumbent` with more rules for `role`, if they win their race."""
        base, rules = split_rules(instructions_of(incumbent)[role])
        room = max(MAX_RULES, len(rules))

        def edited(added: list[str]) -> dspy.Module:
            # At the cap, the oldest rules make way; the race shows whether they were still needed.
            return with_instructions(incumbent, {role: join_rules(base, [*rules, *added][-room:])})

        def announce(added: list[str], **details: Any) -> None:
            loss = "The teacher compared fake and real training items."
            self.game.tried("detector", incumbent, edited(added), loss=loss, gradient="\n".join(added), **details)

        proposed: list[str] = []
        words = getattr(incumbent, "read_words", DEFAULT_READ_WORDS)
        for turn in range(turns):
            examples = self._examples(step, turn)
            self.game.studied.update(item.source for item in examples)
            # The teacher is not shown the rules that are about to go, so that it can propose them again.
            staying = join_rules(base, [*rules, *proposed][2 - room :])
            for rule in propose_rules(staying, examples, words, self.game.seed("reflect", step, turn)):
                if copied := copied_from(rule, examples, words):
                    announce([rule], accepted=False, why=f"it copies {copied!r} from a training item")
                else:
                    proposed.append(rule)
        if not proposed:
            return None
        entry = race(self.game.examiner, incumbent, edited(proposed), self.val, lead, self.tactics.clear_lead, lag)
        announce(proposed, accepted=entry.won, why=entry.why, rewards=entry.rewards())
        return entry.program if entry.won else None

    def _examples(self, step: int, turn: int) -> list[Item]:
        tactics, game = self.tactics, self.game
        batches = min(tactics.first_batches * 2 ** min(max(step, 0) + game.round - 1, 10), tactics.most_batches)
        count = max(2, round(batches * game.settings.batch_items))
        return balanced_sample(self.train, count, game.seed("batch", step, turn))
