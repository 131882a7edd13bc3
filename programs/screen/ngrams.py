"""Word and character n-grams, hashed so that a fitted screen is plain arrays and holds none of its training text."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from zlib import crc32

import numpy as np
import regex
from numpy.typing import NDArray

from salf.text import UNSPACED

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.integer[Any]]

TOKEN = regex.compile(rf"[^\W{UNSPACED}]+|\S")
"""A word, a punctuation mark, or one character of a script that is written without spaces."""

_BITS = 20
_KINDS = 4
BUCKETS = _KINDS << _BITS
"""Each kind has its own range: lower-case tokens, pairs as written, lower-case triples, runs of characters."""
_RUN_LENGTHS = (3, 4, 5)
_RUN_CHARACTERS = 600
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def occurrences(text: str) -> tuple[Integers, Integers, Integers]:
    """The bucket of every n-gram in `text`, and the offsets at which it starts and ends."""
    opens, closes = np.array([token.span() for token in TOKEN.finditer(text)], dtype=np.int64).reshape(-1, 2).T
    runs = [np.arange(min(len(text), _RUN_CHARACTERS) - length + 1) for length in _RUN_LENGTHS]
    run_ends = [run + length for run, length in zip(runs, _RUN_LENGTHS, strict=True)]
    starts = np.concatenate([opens, opens[:-1], opens[:-2], *runs])
    return _buckets(text), starts, np.concatenate([closes, closes[1:], closes[2:], *run_ends])


def hashes(words: Iterable[str]) -> NDArray[np.uint64]:
    return np.fromiter(map(crc32, map(str.encode, words)), dtype=np.uint64)


def _buckets(text: str) -> Integers:
    tokens = TOKEN.findall(text)
    written, lower = hashes(tokens), hashes(map(str.lower, tokens))
    characters = np.frombuffer(text[:_RUN_CHARACTERS].encode("utf-32-le"), dtype="<u4").astype(np.uint64)
    runs = np.concatenate([_joined(characters, length) for length in _RUN_LENGTHS])
    kinds = (lower, _joined(written, 2), _joined(lower, 3), runs)
    return np.concatenate(
        [(part * _MIXER >> np.uint64(64 - _BITS)).astype(np.int32) + (kind << _BITS) for kind, part in enumerate(kinds)]
    )


def _joined(units: NDArray[np.uint64], length: int) -> NDArray[np.uint64]:
    """A hash of each run of `length` units."""
    runs = units
    for offset in range(1, length):
        runs = runs[:-1] * _MIXER + units[offset:]
    return runs


@lru_cache(maxsize=20_000)
def _distinct_buckets(text: str) -> Integers:
    """For training texts only, which a compile fits several times."""
    ordered = np.sort(_buckets(text))
    return ordered[np.diff(ordered, prepend=-1) > 0]


def rarity_of(frequency: Floats, total: float | np.floating) -> Floats:
    """Inverse document frequency, or zero for an n-gram that no two articles share. An article weighs 1."""
    return np.where(frequency > 1.001, 1 + np.log(total / np.maximum(frequency, 1)), 0).astype(np.float32)


@dataclass(frozen=True)
class Ngrams:
    """The n-grams that training items share, in ascending order, and the value that each has where it is present.

    Presence counts, not repetition, and each kind of n-gram is scaled to the same norm in every text. So neither
    a text's length nor a phrase said ten times is a signal.
    """

    buckets: Integers
    rarity: Floats

    @classmethod
    def fit(cls, texts: Sequence[str], weights: Floats) -> Ngrams:
        frequency = np.zeros(BUCKETS)
        for text, weight in zip(texts, weights, strict=True):
            frequency[_distinct_buckets(text)] += weight
        seen = np.flatnonzero(frequency).astype(np.int32)
        rarity = rarity_of(frequency[seen], weights.sum())
        return cls(seen[rarity > 0], rarity[rarity > 0])

    def presence(self, texts: Sequence[str]) -> Any:
        """A sparse matrix of ones, with a row for each training text."""
        from scipy.sparse import csr_matrix

        column_of = np.full(BUCKETS, -1, dtype=np.int32)
        column_of[self.buckets] = np.arange(len(self.buckets))
        rows = [columns[columns >= 0] for columns in (column_of[_distinct_buckets(text)] for text in texts)]
        starts = np.cumsum([0, *map(len, rows)])
        shape = (len(texts), max(len(self.buckets), 1))
        return csr_matrix((np.ones(starts[-1], dtype=np.float32), np.concatenate(rows), starts), shape=shape)

    def weigh(self, presence: Any) -> Any:
        """`presence` with values in place of its ones."""
        rows = np.repeat(np.arange(presence.shape[0], dtype=np.int32), np.diff(presence.indptr))
        return type(presence)((self.values(presence.indices, rows), presence.indices, presence.indptr), presence.shape)

    def matrix(self, texts: Sequence[str]) -> Any:
        return self.weigh(self.presence(texts))

    def values(self, columns: Integers, rows: Integers | int = 0) -> Floats:
        """The values of the n-grams at `columns`, which are all those of one text, or of the texts in `rows`."""
        rarity = self.rarity[columns].astype(np.float64)
        parts = rows * _KINDS + (self.buckets[columns] >> _BITS)
        rarity /= np.sqrt(_KINDS * np.bincount(parts, rarity**2) + 1e-12)[parts]
        return rarity

    def find(self, buckets: Integers) -> tuple[Integers, Integers]:
        """Which of `buckets` are known, and their columns."""
        columns = np.searchsorted(self.buckets, buckets)
        inside = np.flatnonzero(columns < len(self.buckets))
        known = inside[self.buckets[columns[inside]] == buckets[inside]]
        return known, columns[known]
