"""The training loop of every neural baseline."""

import copy
import logging
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import batched
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from salf.data.items import Label
from salf.metrics.classification import scores
from salf.programs.baselines import cache
from salf.programs.baselines.parts import cross_entropy
from salf.programs.baselines.settings import BaselineSettings

logger = logging.getLogger(__name__)

_WEIGHT_DECAY = 5e-5
_LARGEST_BATCH, _SMALLEST_BATCH, _STEPS_PER_EPOCH = 64, 8, 32


class Example(NamedTuple):
    """An item as a network sees it. Only a network's `loss` reads the label, the entities and the verdicts."""

    text: str
    is_fake: bool = False
    entities: tuple[str, ...] = ()
    rationales: tuple[str, ...] = ()
    verdicts: tuple[str, ...] = ()
    """What each rationale concludes."""


class Network(nn.Module):
    """Called with a list of examples, it gives their logits."""

    identity: tuple[object, ...]
    """All that its training depends on besides what `fit` is given; it keys the cached weights."""

    def loss(self, batch: Sequence[Example]) -> torch.Tensor:
        raise NotImplementedError


@dataclass(frozen=True)
class Trained[N: Network]:
    network: N
    history: list[float]
    """Validation macro-F1 after each epoch."""
    key: str
    prepare: Callable[[Sequence[str]], Sequence[Example]] = lambda texts: [Example(text) for text in texts]

    def p_fake(self, texts: Sequence[str]) -> NDArray[np.float64]:
        if not texts:
            return np.empty(0)
        return np.asarray(in_batches(self.network, self.prepare(texts)).double().sigmoid().cpu())


def in_batches(compute: Callable[[Sequence[Example]], torch.Tensor], examples: Sequence[Example]) -> torch.Tensor:
    with torch.no_grad():
        return torch.cat([compute(batch) for batch in batched(examples, _LARGEST_BATCH, strict=False)])


def fit[N: Network](
    build: Callable[[], N],
    train: Sequence[Sequence[Example]],
    val: Sequence[Example],
    *,
    rate: float,
    seed: int,
    settings: BaselineSettings,
) -> Trained[N]:
    """Build a network and give it the weights of its best epoch, from the cache if it was trained before.

    `train` holds the versions of each item, of which every epoch draws one.
    """
    rate = settings.learning_rate or rate
    # The authors' 64 suits thousands of items. On hundreds, patience runs out within a few dozen steps.
    batch_size = settings.batch_size or min(_LARGEST_BATCH, max(_SMALLEST_BATCH, len(train) // _STEPS_PER_EPOCH))
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        network = build()
        key = cache.digest(network.identity, train, val, rate, batch_size, seed, settings.epochs, settings.patience)
        stored = cache.recall("weights", key)
        if stored is None:
            stored = _train(network, train, val, rate, batch_size, random.Random(seed), settings)
            cache.store("weights", key, stored)
    history = stored.pop("history").tolist()
    network.load_state_dict(stored)
    network.eval()
    return Trained(network, history, key)


def _train(
    network: Network,
    train: Sequence[Sequence[Example]],
    val: Sequence[Example],
    rate: float,
    batch_size: int,
    rng: random.Random,
    settings: BaselineSettings,
) -> dict[str, torch.Tensor]:
    trainable = [weights for weights in network.parameters() if weights.requires_grad]
    optimizer = torch.optim.Adam(trainable, lr=rate, weight_decay=_WEIGHT_DECAY, fused=True)
    results: list[tuple[float, float]] = []
    for epoch in range(settings.epochs):
        examples = [rng.choice(versions) for versions in train]
        rng.shuffle(examples)
        network.train()
        for batch in batched(examples, batch_size, strict=False):
            if len(batch) > 1:  # batch norm cannot train on one example
                optimizer.zero_grad()
                network.loss(batch).backward()
                optimizer.step()
        network.eval()
        results.append(_validate(network, val))
        logger.info("%s, epoch %d: validation macro-F1 %.3f", network.identity[0], epoch + 1, results[-1][0])
        best_epoch = results.index(max(results))
        if best_epoch == epoch:
            best = copy.deepcopy(network.state_dict())
        elif epoch - best_epoch >= settings.patience:
            break
    return {**best, "history": torch.tensor([macro_f1 for macro_f1, _ in results], dtype=torch.float64)}


def _validate(network: Network, val: Sequence[Example]) -> tuple[float, float]:
    """Higher is better. The loss breaks ties, as macro-F1 stays flat while a network still gives one verdict to all."""
    logits, truth = in_batches(network, val), [example.is_fake for example in val]
    macro_f1 = scores(_labels(truth), _labels((logits >= 0).tolist())).macro_f1
    return macro_f1, -float(cross_entropy(logits, truth))


def _labels(is_fake: Sequence[bool]) -> list[Label]:
    return ["fake" if flag else "real" for flag in is_fake]
