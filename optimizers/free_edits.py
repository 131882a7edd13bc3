"""Edits that need no teacher, so that only their races cost tokens: counted words, and examples."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import dspy

from salf.data.items import Item
from salf.data.splits import balanced_sample
from salf.optimizers.game import Game, Keep
from salf.optimizers.racing import FIRST_HEAT, placements, race
from salf.optimizers.telling_words import counted_rules, has_counted_rules
from salf.programs.prompts import deciding_role, instructions_of, split_rules, with_examples, with_rules
from salf.text import DEFAULT_READ_WORDS, excerpt

EXAMPLE_WORDS = 20
WEAK_AUC = 0.6
"""Examples make every verdict dearer, so only a judge below this is offered them."""


@dataclass
class FreeEdits:
    """`program` is the best so far. Leads and lags are in standard errors."""

    game: Game
    program: dspy.Module
    train: Sequence[Item]
    val: Sequence[Item]
    keep: Keep
    clear_lead: float = 1.5

    def count_words(self, lengths: Sequence[int], most_rules: int) -> None:
        """Try rules that name ever more words: a small model is confused by a list that helps a large one."""
        start, game = self.program, self.game
        instructions = instructions_of(start)[deciding_role(start)]
        # Once only: further words are weaker, and crowd out the teacher's rules.
        if has_counted_rules(instructions) or len(split_rules(instructions)[1]) + 2 > most_rules:
            return
        counted = _half(self.train, game.settings.seed) if game.spares_items else self.train
        lists = dict.fromkeys(tuple(counted_rules(counted, self._read_words, length)) for length in lengths)
        for rules in filter(None, lists):
            # The training items speak for the first list, so any lead will do until more items have been judged.
            clear_lead = 0 if self.program is start else self.clear_lead
            change = "Name the words that tell the training items apart."
            self._try(with_rules(start, rules), change, counted, lead=0, clear_lead=clear_lead)
        if self.program is not start:
            self._try(start, "Drop the counted words.", [], lead=0, clear_lead=self.clear_lead, lag=self.clear_lead)

    def show_examples(self) -> None:
        role, game = deciding_role(self.program), self.game
        if not game.settings.examples or not _takes_examples(self.program, role):
            return
        # Two heats, since a weak judge can do well on the first by luck.
        heat = 2 * FIRST_HEAT
        if placements(game.examiner, self.program, self.val[:heat]).mean() >= WEAK_AUC:
            return
        picked = balanced_sample(self.train, game.settings.examples, game.seed("examples"))
        words = min(self._read_words, EXAMPLE_WORDS)
        shown = [dspy.Example(text=excerpt(item.text, words), label=item.label) for item in picked]
        # A judge near chance has little to lose, so an early lead need not be so clear.
        edit = with_examples(self.program, role, shown)
        self._try(edit, "Show training items of each class.", picked, lead=1, clear_lead=1, first_heat=heat)

    @property
    def _read_words(self) -> int:
        return getattr(self.program, "read_words", DEFAULT_READ_WORDS)

    def _try(self, edit: dspy.Module, change: str, source: Sequence[Item], lag: float = 1, **terms: Any) -> None:
        entry = race(self.game.examiner, self.program, edit, self.val, lag=lag, **terms)
        details = {"accepted": entry.won, "why": entry.why, "rewards": entry.rewards()}
        self.game.tried("detector", self.program, edit, gradient=change, **details)
        if entry.won:
            self.game.studied.update(item.source for item in source)
            self.program = edit
            self.keep(edit)


def _half(items: Sequence[Item], seed: int) -> list[Item]:
    """The same articles in every round, each with its rewrites."""
    return [item for item in items if zlib.crc32(f"{seed} {item.source}".encode()) & 16]


def _takes_examples(program: dspy.Module, role: str) -> bool:
    signature = dict(program.named_predictors())[role].signature
    return "text" in signature.input_fields and "label" in signature.output_fields
