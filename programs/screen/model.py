"""The screen: a small trained model that gives every text calibrated log-odds of being fake."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from salf.data.duplicates import near_duplicate_groups
from salf.data.items import Item
from salf.programs.screen.ngrams import TOKEN, Floats, Ngrams, occurrences
from salf.programs.screen.passage import passage
from salf.text import count_words


class Phrase(NamedTuple):
    text: str
    weight: float
    """In log-odds: above zero points to fake."""


@dataclass(frozen=True)
class Reading:
    logit: float
    phrases: list[Phrase]
    unfamiliar: str | None
    words_read: int


@dataclass
class Screen:
    ngrams: Ngrams
    weights: Floats
    bias: float
    threshold: float = 0.5
    held_out: dict[str, float] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)

    @classmethod
    def fit(cls, items: Sequence[Item], *, encoder: str = "auto", seed: int = 0) -> "Screen":
        from sklearn.linear_model import LogisticRegression
        from sklearn.model_selection import StratifiedGroupKFold
        from sklearn.svm import LinearSVC

        texts = [passage(item.text) for item in items]
        is_fake = np.array([item.is_fake for item in items])
        versions = Counter(item.source for item in items)
        weights = np.array([1 / versions[item.source] for item in items])
        ngrams = Ngrams.fit(texts, weights)
        matrix = ngrams.matrix(texts)
        scores = np.zeros(len(items))
        folds = StratifiedGroupKFold(5, shuffle=True, random_state=seed)
        for rest, held in folds.split(scores, is_fake, near_duplicate_groups(items)):
            model = LinearSVC(tol=0.05, random_state=0).fit(matrix[rest], is_fake[rest], weights[rest])
            scores[held] = model.decision_function(matrix[held])
        model = LinearSVC(tol=0.05, random_state=0).fit(matrix, is_fake, weights)
        platt = LogisticRegression(C=10).fit(scores[:, None], is_fake, weights)
        slope, intercept = max(platt.coef_.item(), 0.0), platt.intercept_.item()
        held_out = {item.id: float(slope * score + intercept) for item, score in zip(items, scores, strict=True)}
        return cls(ngrams, slope * model.coef_[0], slope * model.intercept_.item() + intercept, 0.5, held_out)

    def read(self, texts: Iterable[str]) -> list[Reading]:
        return [self._read(passage(text)) for text in texts]

    def _read(self, text: str) -> Reading:
        buckets, places = occurrences(text)
        distinct, first = np.unique(buckets, return_index=True)
        _, found, columns = np.intersect1d(distinct, self.ngrams.buckets, assume_unique=True, return_indices=True)
        pulls = self.ngrams.values(columns) * self.weights[columns]
        heat = np.bincount(places[first[found]], pulls, len(text))
        words = [Phrase(token[0], float(heat[token.start() : token.end()].sum())) for token in TOKEN.finditer(text)]
        phrases = sorted(words, key=lambda phrase: -abs(phrase.weight))[:5]
        return Reading(float(pulls.sum() + self.bias), phrases, None, count_words(text))

    def to_arrays(self) -> tuple[dict[str, Any], dict[str, Any]]:
        arrays = {"buckets": self.ngrams.buckets, "rarity": self.ngrams.rarity, "weights": self.weights}
        return {"format": 1, "bias": self.bias, "threshold": self.threshold}, arrays

    @classmethod
    def from_arrays(cls, meta: Mapping[str, Any], arrays: Mapping[str, Any]) -> "Screen":
        return cls(Ngrams(arrays["buckets"], arrays["rarity"]), arrays["weights"], meta["bias"], meta["threshold"])

    def __deepcopy__(self, memo: dict[int, Any]) -> "Screen":
        return self
