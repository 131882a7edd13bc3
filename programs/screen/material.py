"""Training items as the screen learns from them: passages, labels, weights and folds."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from salf.data.duplicates import near_duplicate_groups
from salf.data.items import Item
from salf.errors import InputError
from salf.programs.screen.ngrams import Floats, Integers
from salf.programs.screen.passage import passage

FOLDS = 5

# A compile fits several times, on the same articles and ever more rewrites.
_training_passage = lru_cache(maxsize=20_000)(passage)
_near_duplicate_groups = lru_cache(maxsize=1)(near_duplicate_groups)


@dataclass(frozen=True)
class Material:
    texts: list[str]
    is_fake: NDArray[np.bool_]
    weights: Floats
    """An article weighs 1: half for the original, and half shared by its rewrites if it has any."""
    is_rewritten: NDArray[np.bool_]
    """Originals that have a rewrite here."""
    is_rewrite: NDArray[np.bool_]
    """Rewrites that have their original here."""
    stories: Integers
    """Shared by an article, its rewrites and its near-duplicates."""
    folds: Integers
    notices: list[str]

    @classmethod
    def of(cls, items: Sequence[Item], seed: int) -> Material:
        if unlabelled := [item.id for item in items if item.label is None]:
            raise InputError(f"the screen learns from labelled items, and {unlabelled[0]!r} has no label")
        if min(len({item.source for item in items if item.is_fake == side}) for side in (True, False)) < 2:
            raise InputError("the screen needs at least 2 fake and 2 real articles to learn from")
        is_fake = np.array([item.is_fake for item in items])
        stories, notices = _stories(items), []
        folds = _deal(stories, is_fake, seed)
        if min(len(set(folds[is_fake])), len(set(folds[~is_fake]))) < 2:
            notices.append(
                "Nearly all training items of one label are copies of one story, so p_fake is too confident."
            )
            stories = np.unique([f"{item.label} {item.source}" for item in items], return_inverse=True)[1]
            folds = _deal(stories, is_fake, seed)
        texts = [_training_passage(item.text) for item in items]
        paired = {item.source for item in items if item.id != item.source} & {item.id for item in items}
        is_rewritten = np.array([item.id == item.source and item.source in paired for item in items])
        is_rewrite = np.array([item.id != item.source and item.source in paired for item in items])
        return cls(texts, is_fake, _weights(items), is_rewritten, is_rewrite, stories, folds, notices)

    def splits(self) -> Iterator[tuple[Integers, Integers]]:
        """The rows to fit on and the rows held out, for each fold."""
        for fold in np.unique(self.folds):
            yield np.flatnonzero(self.folds != fold), np.flatnonzero(self.folds == fold)


def _weights(items: Sequence[Item]) -> Floats:
    sides = [(item.source, item.id == item.source) for item in items]
    size = Counter(sides)
    sides_of = Counter(source for source, _ in size)
    return np.array([1 / (size[side] * sides_of[side[0]]) for side in sides])


def _stories(items: Sequence[Item]) -> Integers:
    """Only one text of each article is compared with the others: the original, or else its first rewrite."""
    articles: dict[str, Item] = {}
    for item in sorted(items, key=lambda item: item.id != item.source):
        articles.setdefault(item.source, item)
    story_of = dict(zip(articles, _near_duplicate_groups(tuple(articles.values())), strict=True))
    return np.array([story_of[item.source] for item in items])


def _deal(stories: Integers, is_fake: NDArray[np.bool_], seed: int) -> Integers:
    """Deal shuffled stories to the folds, one label after the other. Adding rewrites moves no story."""
    mostly_fake = 2 * np.bincount(stories, is_fake) > np.bincount(stories)
    order = np.lexsort((np.random.default_rng(seed % 2**32).random(len(mostly_fake)), mostly_fake))
    return np.asarray(np.argsort(order)[stories] % FOLDS)
