"""From raw log-odds to honest probabilities, and from those to a decision."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, ConfigDict, Field

from salf.data.items import Label
from salf.metrics.classification import Floats, macro_f1

FALSE_ALARM_CONFIDENCE = 0.9


def sigmoid(logits: ArrayLike) -> Floats:
    return np.asarray(1 / (1 + np.exp(-np.clip(np.asarray(logits, dtype=float), -30, 30))))


def logit(p: ArrayLike) -> Floats:
    clipped = np.clip(np.asarray(p, dtype=float), 1e-12, 1 - 1e-12)
    return np.asarray(np.log(clipped / (1 - clipped)))


class Calibration(BaseModel):
    """`p_fake` is sigmoid(slope * logit + intercept), and an item is called fake when that exceeds the threshold."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    slope: float = 1.0
    intercept: float = 0.0
    threshold: float = Field(default=0.5, ge=0, le=1)

    def logits(self, raw: ArrayLike) -> Floats:
        return np.asarray(self.slope * np.asarray(raw, dtype=float) + self.intercept)

    def p_fake(self, raw: ArrayLike) -> Floats:
        return sigmoid(self.logits(raw))

    def label(self, p_fake: float) -> Label:
        return "fake" if p_fake > self.threshold else "real"


def fit_logistic(features: Floats, targets: Floats, offset: Floats | float = 0.0, ridge: float = 1e-3) -> Floats:
    """Logistic regression with soft targets and an offset, which scikit-learn lacks. The intercept comes last."""
    design = np.column_stack([features, np.ones(len(targets))])
    weights = np.zeros(design.shape[1])
    for _ in range(100):
        p = sigmoid(design @ weights + offset)
        curvature = (design.T * (p * (1 - p))) @ design + ridge * np.eye(len(weights))
        step = np.linalg.solve(curvature, design.T @ (targets - p) - ridge * weights)
        weights += step / max(1.0, float(np.abs(step).max()))  # a full Newton step can overshoot
        if np.abs(step).max() < 1e-8:
            break
    return weights


def fit_platt(logits: ArrayLike, is_fake: ArrayLike) -> Calibration:
    """Platt scaling, with the threshold that maximizes the macro-F1 that those probabilities foretell.

    The slope stays positive: a model that is wrong more often than not is weak, and is never read in reverse.
    """
    logits, is_fake = np.asarray(logits, dtype=float), np.asarray(is_fake, dtype=bool)
    if is_fake.all() or not is_fake.any():
        return Calibration()
    fakes, reals = is_fake.sum(), (~is_fake).sum()
    targets = np.where(is_fake, (fakes + 1) / (fakes + 2), 1 / (reals + 2))
    mean, spread = logits.mean(), max(float(logits.std()), 1e-3)
    slope, intercept = fit_logistic((logits - mean) / spread, targets)
    if slope < 0.01:
        slope, intercept = 0.01, float(logit(targets.mean()))
    fitted = Calibration(slope=slope / spread, intercept=intercept - slope * mean / spread)
    # On a few dozen items, the best cut for the labels themselves follows their luck.
    p_fake = fitted.p_fake(logits)
    return fitted.model_copy(update={"threshold": best_threshold(p_fake, p_fake)})


def best_threshold(p_fake: ArrayLike, is_fake: ArrayLike) -> float:
    """The cut between two scores that maximizes macro-F1; of equally good cuts, the nearest to .5.

    `is_fake` holds labels, or each item's chance of being fake.
    """
    values, index = np.unique(np.asarray(p_fake, dtype=float), return_inverse=True)
    if len(values) < 2:
        return 0.5
    fake = np.asarray(is_fake, dtype=float)
    missed = np.cumsum(np.bincount(index, fake))[:-1]
    cleared = np.cumsum(np.bincount(index, 1 - fake))[:-1]
    quality = macro_f1(np.column_stack([fake.sum() - missed, missed, cleared, (1 - fake).sum() - cleared]))
    cuts = ((values[:-1] + values[1:]) / 2)[quality >= quality.max() - 1e-12]
    return float(cuts[np.argmin(np.abs(cuts - 0.5))])


def reals_needed(rate: float, confidence: float = FALSE_ALARM_CONFIDENCE) -> int:
    """The fewest real articles that can back a promise of at most `rate` false alarms."""
    return int(np.ceil(np.log(1 - confidence) / np.log(1 - rate)))


def false_alarm_threshold(
    p_real_items: ArrayLike,
    rate: float,
    groups: Sequence[Hashable] | None = None,
    confidence: float = FALSE_ALARM_CONFIDENCE,
) -> tuple[float, bool]:
    """The lowest threshold that accuses at most `rate` of new real items, with the given confidence.

    Takes held-out scores of real items. A group (an article and its rewrites) counts once, by its highest score.
    The second value is False if there are too few groups to promise it; the threshold then clears them all.
    """
    from scipy.stats import binom

    p = np.asarray(p_real_items, dtype=float)
    highest: dict[Any, float] = {}
    for group, value in zip(range(len(p)) if groups is None else groups, p, strict=True):
        highest[group] = max(value, highest.get(group, 0.0))
    ranked = np.sort(list(highest.values()))[::-1]
    tolerable = np.flatnonzero(binom.cdf(np.arange(len(ranked)), len(ranked), rate) <= 1 - confidence)
    return (float(ranked[tolerable[-1]]), True) if len(tolerable) else (float(ranked[0]), False)


def calibration_error(p_fake: ArrayLike, is_fake: ArrayLike, bins: int = 10) -> float:
    """Root mean square gap between probability and frequency over equal-mass bins, less its sampling noise."""
    p_fake, is_fake = np.asarray(p_fake, dtype=float), np.asarray(is_fake, dtype=float)
    total = 0.0
    for members in np.array_split(np.argsort(p_fake, kind="stable"), bins):
        if len(members) > 1:
            frequency = is_fake[members].mean()
            noise = frequency * (1 - frequency) / (len(members) - 1)
            total += len(members) * ((p_fake[members].mean() - frequency) ** 2 - noise)
    return float(np.sqrt(max(total, 0.0) / max(len(p_fake), 1)))
