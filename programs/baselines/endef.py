"""ENDEF (Zhu et al. 2022): a branch that sees only the entities absorbs their bias in training, and is then unused.

Departures: the entities come from a tagger, and from the part of the text that is read; each epoch draws from the item
and a few fixed augmentations of it, not a new one, so that the frozen layers' output can be cached.
"""

import random
from collections.abc import Sequence

import torch
from torch import nn

from salf.data.items import Item
from salf.programs.baselines.encoder import Encoder, FrozenLayers
from salf.programs.baselines.entities import augment, find_entities
from salf.programs.baselines.loop import Example, Network, Trained, fit
from salf.programs.baselines.parts import Pool, cross_entropy, head
from salf.programs.baselines.settings import BaselineSettings, Recipe
from salf.text import excerpt

_KERNELS, _FILTERS = (1, 2, 3, 5, 10), 64
_ENTITY_SHARE, _ENTITY_LOSS = 0.1, 0.2


class EntityBranch(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList(nn.Conv1d(width, _FILTERS, kernel) for kernel in _KERNELS)
        self.head = head(len(_KERNELS) * _FILTERS)

    def forward(self, vectors: torch.Tensor) -> torch.Tensor:
        channels = vectors.transpose(1, 2)
        return self.head(torch.cat([convolve(channels).amax(dim=2) for convolve in self.convolutions], dim=1))


class Endef(Network):
    def __init__(self, frozen: FrozenLayers, settings: BaselineSettings) -> None:
        super().__init__()
        self.identity = ("ENDEF", frozen.fingerprint, settings.text_tokens, settings.entity_tokens)
        self.settings = settings
        self.encoder = Encoder(frozen)
        self.pool = Pool(frozen.width)
        self.head = head(frozen.width)
        self.entity_branch = EntityBranch(frozen.width)
        self.to(frozen.device)

    def forward(self, batch: Sequence[Example]) -> torch.Tensor:
        return self.head(self.pool(*self.encoder([example.text for example in batch], self.settings.text_tokens)))

    def loss(self, batch: Sequence[Example]) -> torch.Tensor:
        separator = f" {self.encoder.frozen.tokenizer.sep_token} "
        names = self.encoder([separator.join(example.entities) for example in batch], self.settings.entity_tokens)
        from_entities, truth = self.entity_branch(names.vectors), [example.is_fake for example in batch]
        fused = (1 - _ENTITY_SHARE) * self(batch) + _ENTITY_SHARE * from_entities
        return cross_entropy(fused, truth) + _ENTITY_LOSS * cross_entropy(from_entities, truth)


def train_endef(
    train: Sequence[Item],
    val: Sequence[Item],
    frozen: FrozenLayers,
    recipe: Recipe,
    seed: int,
    settings: BaselineSettings,
) -> Trained[Endef]:
    openings = [frozen.opening(item.text, settings.text_tokens) for item in train]
    entities = find_entities(openings, settings.tagger or recipe.tagger)
    versions = []
    for item, names in zip(train, entities, strict=True):
        # More than is read, since what an augmentation deletes makes room.
        example = Example(excerpt(item.text, 2 * settings.text_tokens), item.is_fake, names)
        rng = random.Random(f"{seed} {example.text}")  # by item, so that another split finds its copies cached
        copies = [augment(example, frozen.tokenizer.mask_token, rng) for _ in range(settings.augmentations)]
        versions.append([example, *copies])
    return fit(
        lambda: Endef(frozen, settings),
        versions,
        [Example(item.text, item.is_fake) for item in val],
        rate=recipe.endef_rate,
        seed=seed,
        settings=settings,
    )
