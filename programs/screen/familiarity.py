"""Whether a text is like the training items at all. If it is not, its score means little."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from salf.programs.screen.material import Material
from salf.programs.screen.ngrams import Integers, hashes
from salf.text import terms

_OPENING_CHARACTERS = 800
_RARE = 0.01
"""The share of training items that lies beyond each limit."""
_FEWEST_WORDS, _ALWAYS_ENOUGH_WORDS = 3, 20


@dataclass(frozen=True)
class Familiarity:
    vocabulary: Integers
    """Ascending hashes of the words that occur in the opening of some training item."""
    fewest_words: int
    least_known: float
    """The lowest share of known words that is still usual."""

    @classmethod
    def fit(cls, material: Material) -> Familiarity:
        openings = [_training_words(text) for text in material.texts]
        sizes = np.array([len(words) for words in openings])
        words, stories = np.concatenate(openings), np.repeat(material.stories, sizes).astype(np.uint64)
        vocabulary, index = np.unique(words, return_inverse=True)
        uses = np.unique(words.astype(np.uint64) << np.uint64(32) | stories)
        story_counts = np.unique(uses >> np.uint64(32), return_counts=True)[1]
        # An item is measured as a new one would be: a word is known if another story has it.
        known = np.bincount(np.repeat(np.arange(len(sizes)), sizes), story_counts[index] > 1, len(sizes))
        fewest = int(np.clip(np.quantile(sizes, _RARE) / 2, _FEWEST_WORDS, _ALWAYS_ENOUGH_WORDS))
        shares = (known / np.maximum(sizes, 1))[sizes >= fewest]
        return cls(vocabulary, fewest, float(np.quantile(shares, _RARE, method="lower")) if len(shares) else 0.0)

    def doubt(self, text: str) -> str | None:
        words = _words(text)
        if len(words) < self.fewest_words:
            return "the text is much shorter than the training items"
        known = np.searchsorted(self.vocabulary, words) < np.searchsorted(self.vocabulary, words, "right")
        if known.mean() < self.least_known:
            return (
                f"the text is unlike the training items, perhaps in another language or not news: "
                f"{1 - known.mean():.0%} of its words are new to the detector"
            )
        return None


def _words(text: str) -> Integers:
    """The distinct words of the opening. Numbers are left out: most are new in any text."""
    return hashes({term: None for term in terms(text[:_OPENING_CHARACTERS]) if not term.isdigit()}).astype(np.uint32)


_training_words = lru_cache(maxsize=20_000)(_words)
