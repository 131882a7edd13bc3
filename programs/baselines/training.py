"""Train a baseline by name."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from salf.data.items import LABELS, Item
from salf.errors import InputError
from salf.programs.baselines import NAMES
from salf.programs.baselines.floors import Majority, Tfidf
from salf.programs.baselines.settings import BaselineSettings


class Baseline(Protocol):
    def p_fake(self, texts: Sequence[str]) -> NDArray[np.float64]:
        """The probability that each text is fake. The verdict is fake from .5 up."""


def train_baseline(
    name: str,
    train: Sequence[Item],
    val: Sequence[Item],
    *,
    encoder: str | None = None,
    seed: int = 0,
    settings: BaselineSettings | None = None,
) -> Baseline:
    """Train on `train`; the neural baselines keep the epoch that does best on `val`.

    "arg" and "arg-d" ask the active model for rationales while they train, and "arg" does so for every prediction.
    """
    if name not in NAMES:
        raise InputError(f'there is no baseline named "{name}": choose from {", ".join(NAMES)}')
    if {item.label for item in train} != set(LABELS):
        raise InputError(f"{name} needs labelled training items of both classes")
    if name == "majority":
        return Majority(train)
    if name == "tfidf":
        return Tfidf(train)
    raise InputError(f"{name} cannot be trained yet")
