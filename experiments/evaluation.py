"""Scores a detector on a file of labelled items."""

from collections import Counter
from collections.abc import Sequence
from itertools import batched

import dspy
import numpy as np

from salf.data.items import Item
from salf.metrics.calibration import calibration_error
from salf.metrics.classification import Scores, precision_at_prevalence, recall_at_false_alarms, scores
from salf.metrics.intervals import macro_f1_interval
from salf.models.metered import tallying
from salf.programs.verdicts import judge_all

_CHUNK = 2048


class Evaluation(Scores):
    file: str
    macro_f1_low: float
    macro_f1_high: float
    tokens_per_item: float
    pr_auc: float | None
    """None, as are the next three, unless both classes are present."""
    recall_at_false_alarms: float | None
    calibration_error: float | None
    precision_at_prevalence: float | None
    uncertain: float
    stages: dict[str, int]
    statuses: dict[str, int]
    trained_on: int | None = None
    """How many of the items the detector learnt from, if its run's folder tells."""


def evaluate(
    detector: dspy.Module, items: Sequence[Item], name: str, false_alarms: float = 0.05, prevalence: float | None = None
) -> Evaluation:
    """An item with no usable answer scores as wrong. An outage or a budget stop raises: it is never a score."""
    from sklearn.metrics import average_precision_score

    rows = []
    with tallying() as calls:
        for chunk in batched(items, _CHUNK, strict=False):
            verdicts = judge_all(detector, [item.text for item in chunk])
            rows += [(v.label, v.p_fake, v.stage, v.model_status or v.status, bool(v.uncertain)) for v in verdicts]
    labels, chances, stages, statuses, doubts = zip(*rows, strict=True)
    truth, is_fake = [item.label for item in items], np.array([item.is_fake for item in items])
    found, interval = scores(truth, labels), macro_f1_interval(truth, labels, [item.source for item in items])
    p_fake = np.array([float(not item.is_fake) if p is None else p for item, p in zip(items, chances, strict=True)])
    both = bool(is_fake.any() and not is_fake.all())
    precision = precision_at_prevalence(found.recall_fake, found.false_alarm_rate, prevalence or 0)
    return Evaluation(
        **found.model_dump(),
        file=name,
        macro_f1_low=interval.low,
        macro_f1_high=interval.high,
        tokens_per_item=sum(calls) / len(items),
        pr_auc=float(average_precision_score(is_fake, p_fake)) if both else None,
        recall_at_false_alarms=recall_at_false_alarms(p_fake, is_fake, false_alarms) if both else None,
        calibration_error=calibration_error(p_fake, is_fake) if both else None,
        precision_at_prevalence=precision if both and prevalence else None,
        uncertain=float(np.mean(doubts)),
        stages=Counter(filter(None, stages)),
        statuses=Counter(statuses),
    )
