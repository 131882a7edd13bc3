"""What each side's programs are marked on. Stock metrics see one example, so a mark is made for its whole batch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import dspy

from salf.data.items import Item, Label
from salf.metrics.rewards import reward_g
from salf.models.options import Role
from salf.optimizers.attack import attack, judge_attacks, rewrite_items
from salf.optimizers.events import Side
from salf.optimizers.game import Game
from salf.optimizers.racing import placements
from salf.optimizers.rewriter_step import findings


class Mark(NamedTuple):
    score: float
    feedback: str
    is_demo: bool
    """Whether the program's answer is fit to be shown as an example."""


class Task(Protocol):
    @property
    def side(self) -> Side: ...

    @property
    def role(self) -> Role: ...

    @property
    def chance(self) -> float:
        """The mean score that a program must beat, whatever the start's is."""

    def run(self, program: dspy.Module, item: Item) -> None:
        """Have the examiner run `program` on `item`."""

    def scores(self, program: dspy.Module, items: Sequence[Item]) -> list[float]: ...

    def marks(self, program: dspy.Module, items: Sequence[Item]) -> list[Mark]: ...

    def example(self, item: Item, text: str) -> dspy.Example: ...


@dataclass(frozen=True)
class Detecting:
    """An item scores the share of the other class that it is ranked rightly against, so a batch's mean is its AUC.

    Our own races use the same figure. It needs no threshold, which a new prompt would have moved.
    """

    game: Game
    hints: Mapping[Label, str] = field(default_factory=dict)
    """What is added to the feedback on every item of a class."""
    side: Side = "detector"
    role: Role = "detector"
    chance: float = 0.5

    def run(self, program: dspy.Module, item: Item) -> None:
        self.game.examiner.verdicts(program, [item.text])

    def scores(self, program: dspy.Module, items: Sequence[Item]) -> list[float]:
        return [float(share) for share in placements(self.game.examiner, program, items)]

    def marks(self, program: dspy.Module, items: Sequence[Item]) -> list[Mark]:
        verdicts = self.game.examiner.verdicts(program, [item.text for item in items])
        return [
            Mark(
                score=share,
                feedback=f"{_feedback(item, verdict, share)} {self._hint(item)}".rstrip(),
                is_demo=verdict.status == "ok" and (verdict.score > 0) == item.is_fake,
            )
            for item, verdict, share in zip(items, verdicts, self.scores(program, items), strict=True)
        ]

    def example(self, item: Item, text: str) -> dspy.Example:
        return dspy.Example(text=text, label=item.label).with_inputs("text")

    def _hint(self, item: Item) -> str:
        return self.hints.get(item.label, "") if item.label else ""


@dataclass(frozen=True)
class Rewriting:
    """An item scores its Reward_G against `detector`. A rewrite that fails the gate scores nothing."""

    game: Game
    detector: dspy.Module
    side: Side = "rewriter"
    role: Role = "rewriter"
    chance: float = 0.0

    def run(self, program: dspy.Module, item: Item) -> None:
        rewrite_items(self.game, program, [item])

    def scores(self, program: dspy.Module, items: Sequence[Item]) -> list[float]:
        return [reward_g(one.evaded, one.similarity or 0.0) for one in attack(self.game, program, self.detector, items)]

    def marks(self, program: dspy.Module, items: Sequence[Item]) -> list[Mark]:
        attacks = judge_attacks(self.game, self.detector, rewrite_items(self.game, program, items), explain=True)
        scores = self.scores(program, items)
        return [Mark(score, findings(one), one.valid) for one, score in zip(attacks, scores, strict=True)]

    def example(self, item: Item, text: str) -> dspy.Example:
        return dspy.Example(text=text).with_inputs("text")


def _feedback(item: Item, verdict: dspy.Prediction, share: float) -> str:
    stated = f"The label is {item.label}."
    if verdict.status != "ok":
        return f"{stated} The reply was unusable ({verdict.status}): it must begin with fake or real."
    other = "real" if item.is_fake else "fake"
    if share == 1:
        return f"{stated} It was told apart from every {other} item."
    return (
        f"{stated} It was rated as {other} as {1 - share:.0%} of the {other} items. "
        f"Name what marks it as {item.label} and would hold for other news too."
    )
