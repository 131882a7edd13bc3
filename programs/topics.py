"""Predicts a text's topic, with a linear model that is stored as plain arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from salf.programs.screen.ngrams import Floats, Ngrams, occurrences
from salf.text import clean, excerpt

_MOST_NGRAMS = 60_000
_FOLDS = 5


@dataclass(frozen=True)
class TopicModel:
    topics: list[str]
    ngrams: Ngrams
    weights: Floats
    """A column per topic: a row per n-gram, and the intercepts last."""

    def __deepcopy__(self, memo: object) -> TopicModel:
        return self

    @classmethod
    def fit(cls, texts: Sequence[str], topics: Sequence[str], seed: int = 0) -> tuple[TopicModel, list[str]]:
        """The model, and the topic that each text gets from a model that was fitted without it."""
        from sklearn.linear_model import Ridge
        from sklearn.model_selection import KFold, cross_val_predict

        openings = [_opening(text) for text in texts]
        shared = Ngrams.fit(openings, np.ones(len(texts)))
        commonest = np.sort(np.argsort(shared.rarity, kind="stable")[:_MOST_NGRAMS])
        ngrams = Ngrams(shared.buckets[commonest], shared.rarity[commonest])
        names = sorted(set(topics))
        features, targets = ngrams.matrix(openings), np.array(topics)[:, None] == np.array(names)
        # Least squares on indicator columns: unlike a classifier, it copes with a fold that lacks a rare topic.
        learner = Ridge(alpha=0.5, solver="lsqr", tol=1e-3)
        held_out = cross_val_predict(
            learner, features, targets * 1.0, cv=KFold(_FOLDS, shuffle=True, random_state=seed)
        )
        learner.fit(features, targets * 1.0)
        weights = np.vstack([learner.coef_.T[: len(ngrams.buckets)], learner.intercept_]).astype(np.float32)
        return cls(names, ngrams, weights), [names[index] for index in held_out.argmax(axis=1)]

    def predict(self, text: str) -> str:
        present = np.unique(occurrences(_opening(text))[0])
        places = np.searchsorted(self.ngrams.buckets, present)
        inside = places < len(self.ngrams.buckets)
        columns = places[inside][self.ngrams.buckets[places[inside]] == present[inside]]
        return self.topics[int(np.argmax(self.ngrams.values(columns) @ self.weights[columns] + self.weights[-1]))]

    def to_arrays(self) -> dict[str, Any]:
        return {"buckets": self.ngrams.buckets, "rarity": self.ngrams.rarity, "weights": self.weights}

    @classmethod
    def from_arrays(cls, topics: list[str], arrays: Any) -> TopicModel:
        buckets, rarity, weights = arrays["buckets"], arrays["rarity"], arrays["weights"]
        if rarity.shape != buckets.shape or weights.shape != (len(buckets) + 1, len(topics)):
            raise ValueError("the topic model's arrays do not fit each other")
        return cls(topics, Ngrams(buckets, rarity), weights)


def _opening(text: str) -> str:
    return excerpt(clean(text))
