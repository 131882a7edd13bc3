"""Word and character n-grams, hashed so that a fitted screen is plain arrays and holds none of its training text."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import regex
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.integer[Any]]

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"
TOKEN = regex.compile(rf"[^\W{_UNSPACED}]+|\S")

_BITS = 20
BLOCK = 1 << _BITS
"""Buckets for each kind of n-gram. Words come first, then pairs of words, then runs of characters."""
BUCKETS = 3 * BLOCK
_RUN_LENGTHS = (3, 4, 5)
_RUN_CHARACTERS = 600
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def occurrences(text: str) -> tuple[Integers, Integers]:
    """The bucket of every n-gram in `text`, and the offset of the character at its middle."""
    tokens = list(TOKEN.finditer(text))
    middles = np.array([sum(token.span()) // 2 for token in tokens], dtype=np.int64)
    characters = np.arange(min(len(text), _RUN_CHARACTERS))
    runs = [characters[: max(len(characters) - length + 1, 0)] + length // 2 for length in _RUN_LENGTHS]
    return _buckets(text), np.concatenate([middles, middles[1:], *runs])


def _buckets(text: str) -> Integers:
    words = np.array([zlib.crc32(token.lower().encode()) for token in TOKEN.findall(text)], dtype=np.uint64)
    hashes = [words, words[:-1] * _MIXER + words[1:]]
    characters = np.frombuffer(text[:_RUN_CHARACTERS].encode("utf-32-le"), dtype="<u4").astype(np.uint64)
    runs = characters
    for length in range(2, max(_RUN_LENGTHS) + 1):
        runs = runs[:-1] * _MIXER + characters[length - 1 :]
        if length in _RUN_LENGTHS:
            hashes.append(runs)
    return np.concatenate(
        [
            (part * _MIXER >> np.uint64(64 - _BITS)).astype(np.int32) + min(kind, 2) * BLOCK
            for kind, part in enumerate(hashes)
        ]
    )


@lru_cache(maxsize=20_000)
def distinct_buckets(text: str) -> Integers:
    """For training texts only, which a compile fits several times."""
    return np.unique(_buckets(text))


@dataclass(frozen=True)
class Ngrams:
    """The n-grams that the training items share, with their inverse document frequencies."""

    buckets: Integers
    rarity: Floats

    @classmethod
    def fit(cls, texts: Sequence[str], weights: Floats) -> "Ngrams":
        frequency = np.zeros(BUCKETS)
        for text, weight in zip(texts, weights, strict=True):
            frequency[distinct_buckets(text)] += weight
        buckets = np.flatnonzero(frequency > 1.001).astype(np.int32)
        return cls(buckets, (1 + np.log(weights.sum() / frequency[buckets])).astype(np.float32))

    def matrix(self, texts: Sequence[str]) -> Any:
        from scipy.sparse import csr_matrix

        column_of = np.full(BUCKETS, -1, dtype=np.int32)
        column_of[self.buckets] = np.arange(len(self.buckets))
        rows = [columns[columns >= 0] for columns in (column_of[distinct_buckets(text)] for text in texts)]
        values = np.concatenate([self.values(row) for row in rows])
        starts = np.cumsum([0, *map(len, rows)])
        return csr_matrix((values, np.concatenate(rows), starts), shape=(len(texts), max(len(self.buckets), 1)))

    def values(self, columns: Integers) -> Floats:
        rarity = self.rarity[columns].astype(np.float64)
        return rarity / max(float(np.linalg.norm(rarity)), 1e-9)
