"""Scores of verdicts against labels. Fake is the positive class, and a missing verdict (None) is wrong."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import BaseModel

from salf.data.items import Label

Floats = NDArray[np.float64]


class Scores(BaseModel):
    n: int
    macro_f1: float
    accuracy: float
    f1_fake: float
    f1_real: float
    recall_fake: float
    false_alarm_rate: float
    """The share of real items that were not cleared as real."""
    called_fake: float
    coverage: float


def tallies(truth: Sequence[Label | None], verdicts: Sequence[Label | None]) -> Floats:
    """One row per item, with four columns: a fake judged right, a fake not, a real item judged right, one not."""
    if len(truth) != len(verdicts):
        raise ValueError(f"{len(truth)} labels but {len(verdicts)} verdicts")
    cells = [2 * (label != "fake") + (verdict != label) for label, verdict in zip(truth, verdicts, strict=True)]
    return np.eye(4)[cells].reshape(-1, 4)


def class_f1(totals: Floats) -> tuple[Floats, Floats]:
    """F1 on fakes and on real items from summed `tallies`, along the last axis."""
    caught, missed, cleared, accused = np.moveaxis(totals, -1, 0)
    return _ratio(2 * caught, 2 * caught + missed + accused), _ratio(2 * cleared, 2 * cleared + missed + accused)


def macro_f1(totals: Floats) -> Floats:
    fake, real = class_f1(totals)
    return (fake + real) / 2


def scores(truth: Sequence[Label | None], verdicts: Sequence[Label | None]) -> Scores:
    totals = tallies(truth, verdicts).sum(axis=0)
    caught, missed, cleared, accused = totals
    f1_fake, f1_real = class_f1(totals)
    n = len(truth)
    return Scores(
        n=n,
        macro_f1=float(macro_f1(totals)),
        accuracy=float(_ratio(caught + cleared, n)),
        f1_fake=float(f1_fake),
        f1_real=float(f1_real),
        recall_fake=float(_ratio(caught, caught + missed)),
        false_alarm_rate=float(_ratio(accused, cleared + accused)),
        called_fake=float(_ratio(sum(verdict == "fake" for verdict in verdicts), n)),
        coverage=float(_ratio(sum(verdict is not None for verdict in verdicts), n)),
    )


def auc(values: ArrayLike, is_fake: ArrayLike) -> float:
    """The chance that a fake has a higher value than a real item; .5 if a class is absent."""
    values, is_fake = np.asarray(values, dtype=float), np.asarray(is_fake, dtype=bool)
    if is_fake.all() or not is_fake.any():
        return 0.5
    return float(rank_shares(values, is_fake)[is_fake].mean())


def rank_shares(values: Floats, is_fake: NDArray[np.bool_]) -> Floats:
    """For each item, the share of the other class that it is ranked correctly against (DeLong's placements)."""
    shares = np.empty(len(values))
    for own, sign in ((is_fake, 1), (~is_fake, -1)):
        mine, others = sign * values[own], np.sort(sign * values[~own])
        shares[own] = (np.searchsorted(others, mine) + np.searchsorted(others, mine, "right")) / (2 * len(others))
    return shares


def recall_at_false_alarms(p_fake: ArrayLike, is_fake: ArrayLike, rate: float) -> float:
    """The best recall on fakes of any threshold that accuses at most `rate` of the real items."""
    p_fake, is_fake = np.asarray(p_fake, dtype=float), np.asarray(is_fake, dtype=bool)
    real = np.sort(p_fake[~is_fake])[::-1]
    allowed = int(rate * len(real) + 1e-9)
    return 1.0 if allowed >= len(real) else float((p_fake[is_fake] > real[allowed]).mean())


def precision_at_prevalence(recall: float, false_alarm_rate: float, prevalence: float) -> float:
    """The share of alarms that would be right in a stream where `prevalence` of the items are fake."""
    return float(_ratio(recall * prevalence, recall * prevalence + false_alarm_rate * (1 - prevalence)))


def _ratio(part: Any, whole: Any) -> Floats:
    return np.asarray(part / np.where(whole > 0, whole, 1), dtype=float)
