"""From a text's encoding to a score: ridge regression, plain or with a kernel."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from salf.programs.screen.material import Material
from salf.programs.screen.ngrams import Floats, Integers

MOST_LANDMARKS = 8000
"""Fitting takes the cube of this in time, and each landmark takes 3 kB in the saved detector."""
_GAMMA = 0.5
_KERNEL_PENALTY = 0.05


@dataclass(frozen=True)
class LinearHead:
    weights: Floats
    bias: float

    @classmethod
    def fit(cls, vectors: Floats, material: Material) -> tuple[LinearHead, Floats]:
        """The head, and each text's score from one that was fitted without its story."""
        held_out = np.zeros(len(vectors))
        for rest, held in material.splits():
            part = cls._fit_rows(vectors, material, rest)
            held_out[held] = vectors[held] @ part.weights + part.bias
        return cls._fit_rows(vectors, material, np.arange(len(vectors))), held_out

    @classmethod
    def _fit_rows(cls, vectors: Floats, material: Material, rows: Integers) -> LinearHead:
        """Fitted on standardized encodings, and returned as weights for raw ones."""
        from sklearn.linear_model import Ridge

        features = vectors[rows]
        mean, spread = _mean_and_spread(features)
        features -= mean
        features /= spread
        ridge = Ridge(alpha=features.shape[1], copy_X=False)
        ridge.fit(features, _targets(material)[rows], material.weights[rows])
        weights = ridge.coef_.astype(np.float64) / spread
        return cls(weights, float(ridge.intercept_ - mean @ weights))

    @property
    def width(self) -> int:
        return len(self.weights)

    def score(self, vector: Floats) -> float:
        return float(vector @ self.weights) + self.bias


@dataclass(frozen=True)
class KernelHead:
    """A text is scored by its nearness to training texts, the landmarks. It pays where the items are many."""

    weights: Floats
    bias: float
    mean: Floats
    spread: Floats
    landmarks: Floats
    """Standardized encodings, in half precision."""

    @classmethod
    def fit(cls, vectors: Floats, material: Material) -> tuple[KernelHead, Floats]:
        """The head, and each text's score from one that was fitted without its story."""
        from sklearn.kernel_ridge import KernelRidge
        from sklearn.metrics.pairwise import rbf_kernel

        rows = np.sort(np.random.default_rng(0).permutation(len(vectors))[:MOST_LANDMARKS])
        mean, spread = _mean_and_spread(vectors[rows])
        landmarks = ((vectors[rows] - mean) / spread).astype(np.float16)
        targets, item_weights = _targets(material)[rows], material.weights[rows].astype(np.float32)
        gamma = _GAMMA / len(mean)
        points = landmarks.astype(np.float32)
        kernel = rbf_kernel(points, gamma=gamma)

        def solve(places: Integers) -> tuple[Floats, float]:
            bias = float(np.average(targets[places], weights=item_weights[places]))
            ridge = KernelRidge(alpha=_KERNEL_PENALTY, kernel="precomputed")
            return ridge.fit(
                kernel[np.ix_(places, places)], targets[places] - bias, item_weights[places]
            ).dual_coef_, bias

        held_out = np.zeros(len(vectors))
        for rest, held in material.splits():
            places = np.flatnonzero(np.isin(rows, rest))
            weights, bias = solve(places)
            for chunk in np.array_split(held, len(held) // 2000 + 1):
                nearness = rbf_kernel((vectors[chunk] - mean) / spread, points[places], gamma)
                held_out[chunk] = nearness @ weights + bias
        weights, bias = solve(np.arange(len(rows)))
        return cls(weights.astype(np.float64), bias, mean, spread, landmarks), held_out

    @property
    def width(self) -> int:
        return len(self.mean)

    def score(self, vector: Floats) -> float:
        point = (vector - self.mean) / self.spread
        points, squared_norms = self._points
        distances = np.maximum(squared_norms - 2 * (points @ point) + point @ point, 0)
        return float(np.exp(-_GAMMA / self.width * distances) @ self.weights) + self.bias

    @cached_property
    def _points(self) -> tuple[Floats, Floats]:
        points = self.landmarks.astype(np.float32)
        return points, np.einsum("ij,ij->i", points, points)


Head = LinearHead | KernelHead


def _mean_and_spread(vectors: Floats) -> tuple[Floats, Floats]:
    return vectors.mean(axis=0), vectors.std(axis=0) + 1e-4


def _targets(material: Material) -> Floats:
    return np.where(material.is_fake, 1, -1).astype(np.float32)
