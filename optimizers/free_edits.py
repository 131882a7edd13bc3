"""Edits that need no teacher, so that only their races cost tokens: examples, and counted words."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

import dspy

from salf.data.items import Item, Label
from salf.optimizers.game import Game, Keep
from salf.optimizers.racing import FIRST_HEAT, placements, race
from salf.optimizers.telling_words import counted_rules, has_counted_rules, telling_words
from salf.optimizers.typical_items import most_typical
from salf.programs.prompts import deciding_role, split_rules, with_examples, with_rules
from salf.text import DEFAULT_READ_WORDS, excerpt

EXAMPLE_WORDS = 20
STRONG_AUC = 0.9
"""Examples make every verdict dearer, so a judge this good is not offered them."""
WEAK_AUC = 0.6
"""Only a judge below this is offered examples that leave a verdict above `verdict_tokens`."""


@dataclass
class FreeEdits:
    """`program` is the best so far. Leads and lags are in standard errors."""

    game: Game
    program: dspy.Module
    train: Sequence[Item]
    val: Sequence[Item]
    keep: Keep
    clear_lead: float = 1.5

    def search(self, lengths: Sequence[int], most_rules: int) -> None:
        """Race examples, then words with them, then words alone: what helps one judge confuses another."""
        start = self.program
        worded, examples = self._with_word_lists(lengths, most_rules), self._examples()
        # Of a prompt that has learnt nothing yet, little can be lost.
        learnt = _judge(start).demos or split_rules(_judge(start).signature.instructions)[1]
        lead, clear_lead = (1, self.clear_lead) if learnt else (0, 0)
        shown = self._try_examples(start, examples, "Show typical training items of each class.", lead, clear_lead)
        if worded:
            shortest, *longer = worded
            # Together they are seldom much worse than the better one, which a few dozen items cannot pick.
            joined = shown and self._try_examples(shortest, examples, "Use the words and the examples together.", -1, 0)
            displaced = self._try_words(shortest, start, lead=1 if joined else 0)
            # Examples that stay hold the longest list already.
            if displaced or not shown:
                for edit in longer:
                    self._try_words(edit, start, lead=0)
        if self.program is not start:
            self._try(start, "Undo these edits.", lead=0, clear_lead=self.clear_lead, lag=self.clear_lead)

    def _try_examples(
        self, base: dspy.Module, examples: Sequence[dspy.Example], change: str, lead: float, clear_lead: float
    ) -> bool:
        if not examples:
            return False
        edit = with_examples(base, deciding_role(base), examples)
        return self._is_worth_its_tokens(edit) and self._try(edit, change, lead, clear_lead)

    def _try_words(self, edit: dspy.Module, start: dspy.Module, lead: float) -> bool:
        # The training items speak for the first edit, so any lead will do until more items have been judged.
        clear_lead = 0 if self.program is start else self.clear_lead
        return self._try(edit, "Name the words that tell the training items apart.", lead, clear_lead)

    def _try(self, edit: dspy.Module, change: str, lead: float, clear_lead: float, lag: float = 1) -> bool:
        entry = race(self.game.examiner, self.program, edit, self.val, lead, clear_lead, lag)
        details = {"accepted": entry.won, "why": entry.why, "rewards": entry.rewards()}
        self.game.tried("detector", self.program, edit, gradient=change, **details)
        if entry.won:
            self.game.studied.update(item.source for item in self._source)
            self.program = edit
            self.keep(edit)
        return entry.won

    def _with_word_lists(self, lengths: Sequence[int], most_rules: int) -> list[dspy.Module]:
        instructions = _judge(self.program).signature.instructions
        # Once only: further words are weaker, and crowd out the teacher's rules.
        if has_counted_rules(instructions) or len(split_rules(instructions)[1]) + 2 > most_rules:
            return []
        lists = dict.fromkeys(tuple(counted_rules(self._words, length)) for length in lengths)
        return [with_rules(self.program, rules) for rules in lists if rules]

    def _examples(self) -> list[dspy.Example]:
        """Each round takes the next most typical items. The first of each class ends with that class's words."""
        count, signature = self.game.settings.examples, _judge(self.program).signature
        takes_examples = "text" in signature.input_fields and "label" in signature.output_fields
        if not count or not takes_examples or self._is_strong():
            return []
        words, passed = min(self._read_words, EXAMPLE_WORDS), count * max(0, self.game.round - 1)
        picked = most_typical(self._source, words, self.game.settings.seed)[passed : passed + count]
        # A long list confuses a small judge as a rule, but helps it as part of an example.
        lists: dict[str | None, str] = {label: ", ".join(found) for label, found in self._words.items()}
        return [
            dspy.Example(text=f"{excerpt(item.text, words)}\n{lists.pop(item.label, '')}".strip(), label=item.label)
            for item in picked
        ]

    def _is_strong(self) -> bool:
        return all(self._auc(heats) >= STRONG_AUC for heats in (1, 2))

    def _auc(self, heats: int) -> float:
        """A weak judge can do well on the first heat by luck, so that alone withholds nothing from it."""
        return float(placements(self.game.examiner, self.program, self.val[: heats * FIRST_HEAT]).mean())

    def _is_worth_its_tokens(self, edit: dspy.Module) -> bool:
        if self._is_strong():
            return False
        examiner, heat = self.game.examiner, self.val[:FIRST_HEAT]
        # Examples add as much to every item, so one shows their price.
        now = [verdict.tokens for verdict in examiner.verdicts(self.program, [item.text for item in heat])]
        added = examiner.verdicts(edit, [heat[0].text])[0].tokens - now[0]
        return fmean(now) + added <= self.game.settings.verdict_tokens or self._auc(2) < WEAK_AUC

    @cached_property
    def _source(self) -> Sequence[Item]:
        return self.game.open_to_counting(self.train)

    @cached_property
    def _words(self) -> dict[Label, list[str]]:
        return telling_words(self._source, self._read_words)

    @property
    def _read_words(self) -> int:
        return getattr(self.program, "read_words", DEFAULT_READ_WORDS)


def _judge(program: dspy.Module) -> dspy.Predict:
    return dict(program.named_predictors())[deciding_role(program)]
