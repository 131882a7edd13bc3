"""Edits that need no teacher, so that only their races cost tokens: examples, and counted words."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import dspy

from salf.data.items import Item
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
        start, role = self.program, deciding_role(self.program)
        source = self.game.open_to_counting(self.train)
        examples = self._examples(source)
        if examples and self._is_worth_its_tokens(edit := with_examples(start, role, examples)):
            # Of a prompt that has learnt nothing yet, little can be lost.
            learnt = _judge(start).demos or split_rules(_judge(start).signature.instructions)[1]
            lead, clear_lead = (1, self.clear_lead) if learnt else (0, 0)
            self._try(edit, "Show typical training items of each class.", source, lead=lead, clear_lead=clear_lead)
        worded, shown = _with_word_lists(start, source, self._read_words, lengths, most_rules), self.program
        if (
            worded
            and shown is not start
            and self._is_worth_its_tokens(both := with_examples(worded[0], role, examples))
        ):
            # Together they are seldom much worse than the better one, which a few dozen items cannot pick.
            self._try(both, "Use the words and the examples together.", source, lead=-1, clear_lead=0)
        self._try_words_alone(start, worded, source, lead=0 if self.program is shown else 1)
        if self.program is not start:
            self._try(start, "Undo these edits.", [], lead=0, clear_lead=self.clear_lead, lag=self.clear_lead)

    def _try_words_alone(
        self, start: dspy.Module, worded: Sequence[dspy.Module], source: Sequence[Item], lead: float
    ) -> None:
        """Ever longer lists. `lead` is what the first needs."""
        change = "Name the words that tell the training items apart."
        for edit in worded:
            # The training items speak for the first edit, so any lead will do until more items have been judged.
            self._try(edit, change, source, lead=lead, clear_lead=0 if self.program is start else self.clear_lead)
            if self.program is not start and self.program not in worded:
                return  # the examples stay, and they hold the longer list
            lead = 0

    def _examples(self, source: Sequence[Item]) -> list[dspy.Example]:
        """Each round takes the next most typical items. The first of each class ends with that class's words."""
        count, signature = self.game.settings.examples, _judge(self.program).signature
        if not count or "text" not in signature.input_fields or "label" not in signature.output_fields:
            return []
        words, passed = min(self._read_words, EXAMPLE_WORDS), count * max(0, self.game.round - 1)
        picked = most_typical(source, words, self.game.settings.seed)[passed : passed + count]
        # A long list confuses a small judge as a rule, but helps it as part of an example.
        lists: dict[str | None, str] = {
            label: ", ".join(found) for label, found in telling_words(source, self._read_words).items()
        }
        return [
            dspy.Example(text=f"{excerpt(item.text, words)}\n{lists.pop(item.label, '')}".strip(), label=item.label)
            for item in picked
        ]

    def _is_worth_its_tokens(self, edit: dspy.Module) -> bool:
        examiner, heat = self.game.examiner, self.val[:FIRST_HEAT]
        if placements(examiner, self.program, heat).mean() >= STRONG_AUC:
            return False
        # Examples add as much to every item, so one shows their price.
        now = [verdict.tokens for verdict in examiner.verdicts(self.program, [item.text for item in heat])]
        added = examiner.verdicts(edit, [heat[0].text])[0].tokens - now[0]
        if fmean(now) + added <= self.game.settings.verdict_tokens:
            return True
        # Two heats, since a weak judge can do well on the first by luck.
        return bool(placements(examiner, self.program, self.val[: 2 * FIRST_HEAT]).mean() < WEAK_AUC)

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


def _with_word_lists(
    program: dspy.Module, source: Sequence[Item], words_read: int, lengths: Sequence[int], most_rules: int
) -> list[dspy.Module]:
    instructions = _judge(program).signature.instructions
    # Once only: further words are weaker, and crowd out the teacher's rules.
    if has_counted_rules(instructions) or len(split_rules(instructions)[1]) + 2 > most_rules:
        return []
    lists = dict.fromkeys(tuple(counted_rules(source, words_read, length)) for length in lengths)
    return [with_rules(program, rules) for rules in lists if rules]


def _judge(program: dspy.Module) -> dspy.Predict:
    return dict(program.named_predictors())[deciding_role(program)]
