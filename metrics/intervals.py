"""95% bootstrap intervals. Items of one cluster (an article and its rewrites) are resampled together."""

from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel

from salf.data.items import Label
from salf.metrics.classification import Floats, macro_f1, tallies

RESAMPLES = 2000
_DRAWS_AT_ONCE = 2**15


class Interval(BaseModel):
    value: float
    low: float
    high: float

    @classmethod
    def around(cls, value: ArrayLike, resampled: ArrayLike) -> Interval:
        low, high = np.quantile(np.asarray(resampled), [0.025, 0.975])
        return cls(value=float(np.asarray(value)), low=float(low), high=float(high))

    def allowing_for_luck(self, observations: int) -> Interval:
        """For a rate. A sample that is all right or all wrong resamples to itself, so take Clopper-Pearson's bound."""
        if self.low != self.high or self.value not in (0, 1) or not observations:
            return self
        bound = 0.025 ** (1 / observations)
        return self.model_copy(update={"low": bound} if self.value else {"high": 1 - bound})

    @property
    def excludes_zero(self) -> bool:
        return self.low > 0 or self.high < 0


def resampled_totals(rows: Floats, clusters: Sequence[Hashable] | None = None, seed: int = 0) -> Floats:
    """Column sums of `rows` (one per item) in each resample. Equal clusters and seed give paired resamples."""
    if clusters is not None:
        numbers: dict[Hashable, int] = {}
        index = [numbers.setdefault(cluster, len(numbers)) for cluster in clusters]
        summed = np.zeros((len(numbers), rows.shape[1]))
        np.add.at(summed, index, rows)
        rows = summed
    if not len(rows):
        return np.zeros((RESAMPLES, rows.shape[1]))
    rng = np.random.default_rng(seed)
    at_once = max(1, _DRAWS_AT_ONCE // len(rows))
    batches = [min(at_once, RESAMPLES - done) for done in range(0, RESAMPLES, at_once)]
    return np.vstack([_times_drawn(len(rows), resamples, rng) @ rows for resamples in batches])


def _times_drawn(items: int, resamples: int, rng: np.random.Generator) -> Floats:
    drawn = rng.integers(items, size=(resamples, items))
    drawn += items * np.arange(resamples)[:, None]
    return np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape).astype(float)


def macro_f1_interval(
    truth: Sequence[Label | None], verdicts: Sequence[Label | None], clusters: Sequence[Hashable] | None = None
) -> Interval:
    rows = tallies(truth, verdicts)
    interval = Interval.around(macro_f1(rows.sum(axis=0)), macro_f1(resampled_totals(rows, clusters)))
    return interval.allowing_for_luck(len(rows) if clusters is None else len(set(clusters)))


def paired_gain(
    truth: Sequence[Label | None],
    before: Sequence[Label | None],
    after: Sequence[Label | None],
    clusters: Sequence[Hashable] | None = None,
) -> Interval:
    """Macro-F1 of `after` minus that of `before`, on the same items."""
    rows = np.hstack([tallies(truth, before), tallies(truth, after)])

    def gain(totals: Floats) -> Floats:
        return macro_f1(totals[..., 4:]) - macro_f1(totals[..., :4])

    return Interval.around(gain(rows.sum(axis=0)), gain(resampled_totals(rows, clusters)))
