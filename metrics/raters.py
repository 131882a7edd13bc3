"""What raters got right, what their majority says, and how far they agree."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from salf.data.items import Label


@dataclass(frozen=True)
class RaterCounts:
    """One rater's record. A missing verdict is a wrong one."""

    fakes: int
    reals: int
    correct_fakes: int
    correct_reals: int

    @property
    def accuracy(self) -> float:
        return (self.correct_fakes + self.correct_reals) / (self.fakes + self.reals)

    def recall(self, label: Label) -> float | None:
        """The share of the class that was judged rightly; None if the rater read none of it."""
        correct, read = self._of(label)
        return correct / read if read else None

    def false_negative_rate(self, positive: Label) -> float | None:
        correct, read = self._of(positive)
        return (read - correct) / read if read else None

    def false_positive_rate(self, positive: Label) -> float | None:
        return self.false_negative_rate(_other(positive))

    def precision(self, positive: Label) -> float | None:
        """None if nothing was called positive, or if one class was never read, which fixes precision at 0 or 1."""
        true_positives, _ = self._of(positive)
        true_negatives, negatives = self._of(_other(positive))
        called = true_positives + negatives - true_negatives
        return true_positives / called if called and self.fakes and self.reals else None

    def _of(self, label: Label) -> tuple[int, int]:
        return (self.correct_fakes, self.fakes) if label == "fake" else (self.correct_reals, self.reals)


def _other(label: Label) -> Label:
    return "real" if label == "fake" else "fake"


def majority(votes: list[Label | None]) -> Label | None:
    """The label with more votes; None on a tie, which includes no vote at all."""
    lead = votes.count("fake") - votes.count("real")
    return None if lead == 0 else "fake" if lead > 0 else "real"


@dataclass(frozen=True)
class Agreement:
    items: int
    """Those with two verdicts or more."""
    observed: float
    """The chance that two raters of one item gave the same verdict."""
    alpha: float | None
    """Krippendorff's: 0 is chance and 1 is perfect. None if only one verdict was ever given."""


def agreement(yes_votes: ArrayLike, no_votes: ArrayLike) -> Agreement | None:
    """From the votes on each item for either of two verdicts; None if no item was judged twice.

    Krippendorff's alpha, unlike Fleiss' kappa, allows each item its own number of raters.
    """
    yes, no = np.asarray(yes_votes, float), np.asarray(no_votes, float)
    paired = yes + no >= 2
    if not paired.any():
        return None
    yes, no = yes[paired], no[paired]
    total = (yes + no).sum()
    disagreement = (2 * yes * no / (yes + no - 1)).sum() / total
    by_chance = 2 * yes.sum() * no.sum() / (total * (total - 1))
    return Agreement(len(yes), float(1 - disagreement), float(1 - disagreement / by_chance) if by_chance else None)
