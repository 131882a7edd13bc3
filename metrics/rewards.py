"""The rewards and stopping rule of SALF (Tian, Ho and Chen)."""

from collections.abc import Sequence
from statistics import fmean

from salf.data.items import LABELS, Label

ALPHA = 0.5
EPSILON = 0.05


def reward_d(evasion: float) -> float:
    return 1 - evasion


def reward_g(evasion: float, similarity: float, alpha: float = ALPHA) -> float:
    return alpha * evasion + (1 - alpha) * similarity


def class_mean(values: Sequence[float], labels: Sequence[Label | None], classes: Sequence[Label] = LABELS) -> float:
    """The mean of each class's mean, so that the classes weigh the same. With `classes=["fake"]`, the paper's mean."""
    by_class = [[value for value, label in zip(values, labels, strict=True) if label == one] for one in classes]
    means = [fmean(members) for members in by_class if members]
    return fmean(means) if means else 0.0


def has_converged(history: Sequence[tuple[float, float]], epsilon: float = EPSILON) -> bool:
    """Whether neither reward rose by more than `epsilon` in the last round. Takes (Reward_D, Reward_G) by round."""
    if len(history) < 2:
        return False
    return all(now - before <= epsilon + 1e-12 for before, now in zip(history[-2], history[-1], strict=True))
