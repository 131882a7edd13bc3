"""Train a baseline by name."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from salf.data.items import LABELS, Item
from salf.errors import InputError, require_extra
from salf.programs.baselines import NAMES
from salf.programs.baselines.floors import Majority, Tfidf
from salf.programs.baselines.settings import CHINESE, ENGLISH, BaselineSettings
from salf.text import excerpt, is_unspaced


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
    if not val or any(item.label is None for item in val):
        raise InputError(f"{name} needs labelled validation items, to choose its best epoch")
    for module in ("torch", "transformers", "rjieba"):
        require_extra("baselines", module, f"the baseline {name}")
    return _train_network(name, train, val, encoder, seed, settings or BaselineSettings())


def _train_network(
    name: str, train: Sequence[Item], val: Sequence[Item], encoder: str | None, seed: int, settings: BaselineSettings
) -> Baseline:
    from salf.programs.baselines.arg import advised, train_arg
    from salf.programs.baselines.distilled import distil
    from salf.programs.baselines.encoder import FrozenLayers
    from salf.programs.baselines.endef import train_endef

    recipe = CHINESE if 2 * sum(is_unspaced(excerpt(item.text)) for item in train) > len(train) else ENGLISH
    frozen = FrozenLayers(encoder or recipe.encoder)
    if name == "endef":
        return train_endef(train, val, frozen, recipe, seed, settings)
    train_examples, val_examples = advised(train, val, settings)
    arg = train_arg(train_examples, val_examples, frozen, recipe, seed, settings)
    return arg if name == "arg" else distil(arg, train_examples, val_examples, seed, settings)
