"""The screen's first opinion, from n-grams."""

import threading
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from salf.programs.screen.material import Material
from salf.programs.screen.ngrams import Floats, Integers, Ngrams, occurrences, rarity_of

# liblinear draws from one generator for the whole process, so fits at the same time would not be repeatable.
_LIBLINEAR = threading.Lock()


@dataclass(frozen=True)
class Wording:
    """A linear SVM over n-grams that are scaled by how far they lean to one label.

    After NBSVM (Wang and Manning, 2012), but with the square root of the log-count ratio, times the rarity.
    An n-gram that is commoner in rewrites than in their originals is scaled down by that ratio.
    """

    ngrams: Ngrams
    weights: Floats
    bias: float

    @classmethod
    def fit(cls, material: Material) -> tuple[Wording, Floats]:
        """The model, and each text's score from a model that was fitted without its story."""
        shared = Ngrams.fit(material.texts, material.weights)
        if not len(shared.buckets):
            return cls(shared, np.zeros(0, dtype=np.float32), 0.0), np.zeros(len(material.texts))
        presence = shared.presence(material.texts)
        held_out = np.zeros(len(material.texts))
        for rest, held in material.splits():
            part = cls._fit_rows(shared, presence[rest], material, rest)
            held_out[held] = part.ngrams.weigh(presence[held]) @ part.weights + part.bias
        return cls._fit_rows(shared, presence, material, np.arange(len(held_out))), held_out

    @classmethod
    def _fit_rows(cls, shared: Ngrams, presence: Any, material: Material, rows: Integers) -> Wording:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.svm import LinearSVC

        is_fake, weights = material.is_fake[rows], material.weights[rows]
        sides = np.column_stack([is_fake, ~is_fake, material.is_rewritten[rows], material.is_rewrite[rows]])
        in_fakes, in_reals, in_originals, in_rewrites = (presence.T @ (sides * weights[:, None]).astype(np.float32)).T
        rarity = rarity_of(in_fakes + in_reals, weights.sum())
        fake_share, real_share = (
            (counts + 0.5) / max((counts + 0.5)[rarity > 0].sum(), 1) for counts in (in_fakes, in_reals)
        )
        leaning = np.sqrt(np.abs(np.log(fake_share / real_share)))
        # What rewriting adds is style, so it must not move a score much.
        substance = np.minimum(1, (in_originals + 0.25) / (in_rewrites + 0.25))
        ngrams = Ngrams(shared.buckets, rarity * leaning * substance)
        with _LIBLINEAR, warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            svm = LinearSVC(dual=True, tol=0.2, max_iter=50, random_state=0)
            svm.fit(ngrams.weigh(presence), is_fake, weights)
        return cls(ngrams, svm.coef_[0].astype(np.float32), svm.intercept_.item())

    def score(self, text: str) -> tuple[float, Floats]:
        """The score of `text`, and what each of its characters adds to it."""
        buckets, starts, ends = occurrences(text)
        distinct, first = np.unique(buckets, return_index=True)
        known, columns = self.ngrams.find(distinct)
        pulls = self.ngrams.values(columns) * self.weights[columns]
        starts, ends = starts[first[known]], ends[first[known]]
        spread = pulls / (ends - starts)
        steps = np.bincount(starts, spread, len(text) + 1) - np.bincount(ends, spread, len(text) + 1)
        return float(pulls.sum()) + self.bias, np.cumsum(steps[:-1], dtype=float)
