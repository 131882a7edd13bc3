"""Which items are the same story: near-duplicates, and an item with its rewrites.

Texts are compared by the Jaccard similarity of their word triples, estimated by MinHash (Broder, 1997). Only texts
that agree on a band of their signatures are compared at all, which keeps the work linear.
"""

import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from salf.data.hygiene import text_key
from salf.data.items import Item
from salf.text import terms

NEAR_DUPLICATE = 0.5
# A copy that was cut short still matches, and a very long text costs no more than others.
_COMPARED_CHARACTERS = 3000
# A pair at similarity 0.5 shares one of these bands with probability 1 - (1 - 0.5 ** 3) ** 42 = 0.996.
_BANDS, _BAND_WIDTH = 42, 3
_MIX = 0x9E3779B1
# Shorteners give every repost a new link.
_LINK = re.compile(r"https?://[!-~]+")

Indices = NDArray[np.intp]


def near_duplicate_groups(items: Sequence[Item], similarity: float = NEAR_DUPLICATE) -> list[int]:
    """A group number for each item, counted from 0 in order of appearance. At `similarity` 1, only copies match."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    if not items:
        return []
    everyone = np.arange(len(items))
    links = [(everyone, _first_with(text_key(item.text) for item in items)), (everyone, _sources(items))]
    if similarity < 1:
        links += _similar_pairs(_signatures(items), similarity)
    starts, ends = (np.concatenate(side) for side in zip(*links, strict=True))
    graph = coo_array((np.ones(len(starts), dtype=bool), (starts, ends)), shape=(len(items), len(items)))
    return list(connected_components(graph, directed=False)[1].tolist())


def _first_with(keys: Iterable[Hashable]) -> Indices:
    first: dict[Hashable, int] = {}
    return np.array([first.setdefault(key, index) for index, key in enumerate(keys)])


def _sources(items: Sequence[Item]) -> Indices:
    """For each item, the index of its original, or else of the first rewrite of that original, or else its own."""
    first: dict[str, int] = {}
    for index in sorted(range(len(items)), key=lambda index: items[index].source_id is not None):
        first.setdefault(items[index].id, index)
    return np.array([first.setdefault(i.source_id, index) if i.source_id else index for index, i in enumerate(items)])


def _signatures(items: Sequence[Item]) -> NDArray[np.uint32]:
    # Multiplying by an odd number permutes the 32-bit hashes. RandomState's stream is frozen across NumPy versions.
    multipliers = np.random.RandomState(0).randint(2**32, size=(_BANDS * _BAND_WIDTH, 1), dtype=np.uint32) | 1
    signatures = np.empty((len(items), len(multipliers)), dtype=np.uint32)
    for index, item in enumerate(items):
        signatures[index] = (multipliers * _shingles(item.text)).min(axis=1)
    return signatures


def _shingles(text: str) -> NDArray[np.uint32]:
    """Hashes of each run of three terms, which in Chinese is four characters."""
    words = terms(_LINK.sub(" ", text[:_COMPARED_CHARACTERS]))
    if len(words) < 3:
        return np.array([crc32(text_key(text))], dtype=np.uint32)
    hashes = np.fromiter(map(crc32, map(str.encode, words)), dtype=np.uint32, count=len(words))
    return (hashes[:-2] * _MIX + hashes[1:-1]) * _MIX + hashes[2:]


def _similar_pairs(signatures: NDArray[np.uint32], similarity: float) -> Iterator[tuple[Indices, Indices]]:
    """Pairs that reach `similarity`. Within a bucket only neighbours are compared, so a huge one stays linear."""
    for number, band in enumerate(np.split(signatures, _BANDS, axis=1)):
        buckets = (band[:, 0].astype(np.uint64) << 32 | band[:, 1]) * _MIX + band[:, 2]
        # Ordering a bucket by another band brings its most similar members together.
        order = np.lexsort((signatures[:, number * _BAND_WIDTH - 1], buckets))
        shared = buckets[order[1:]] == buckets[order[:-1]]
        first, second = order[:-1][shared], order[1:][shared]
        similar = (signatures[first] == signatures[second]).mean(axis=1) >= similarity
        yield first[similar], second[similar]
