"""What a detector has to beat: the commoner class, and a bag of words."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from salf.data.items import Item
from salf.errors import InputError
from salf.text import terms


class Majority:
    def __init__(self, train: Sequence[Item]) -> None:
        self._share_fake = sum(item.is_fake for item in train) / len(train)

    def p_fake(self, texts: Sequence[str]) -> NDArray[np.float64]:
        return np.full(len(texts), self._share_fake)


class Tfidf:
    """Logistic regression on the TF-IDF weights of the words and word pairs of the whole text."""

    def __init__(self, train: Sequence[Item]) -> None:
        from sklearn.feature_extraction.text import TfidfVectorizer
        from sklearn.linear_model import LogisticRegression
        from sklearn.pipeline import make_pipeline

        if not any(terms(item.text) for item in train):
            raise InputError("tfidf cannot be trained: the training items hold no words")
        self._model = make_pipeline(
            TfidfVectorizer(analyzer=_words_and_pairs, sublinear_tf=True, max_features=200_000),
            LogisticRegression(alpha=0.1, class_weight="balanced", max_iter=1000),
        ).fit([item.text for item in train], [item.is_fake for item in train])

    def p_fake(self, texts: Sequence[str]) -> NDArray[np.float64]:
        return np.asarray(self._model.predict_proba(texts)[:, 1]) if texts else np.empty(0)


def _words_and_pairs(text: str) -> list[str]:
    words = terms(text)
    return words + [f"{first} {second}" for first, second in pairwise(words)]
