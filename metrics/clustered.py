"""Rates and tests for verdicts that share items and raters, and so are not independent.

Variances are clustered two ways (Cameron, Gelbach and Miller): by item, plus by rater, minus by their crossing.
Every argument has one entry per verdict, and clusters and cells are whole numbers from 0.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from salf.metrics.intervals import Interval

Codes = NDArray[np.int64]
Floats = NDArray[np.float64]


@dataclass(frozen=True)
class CellRates:
    """The rate of correct verdicts in each cell, and the covariance of those rates."""

    rates: Floats
    covariance: Floats
    clusters: int
    """The number of items or of raters, whichever is smaller. It sets the tests' degrees of freedom."""

    def contrast(self, weights: Floats) -> tuple[Interval, float | None]:
        """A difference of rates with its 95% interval, and its p-value against 0 (None if nothing varies)."""
        from scipy import stats

        value, error = float(weights @ self.rates), math.sqrt(max(float(weights @ self.covariance @ weights), 0))
        if error < 1e-9:
            return Interval(value=value, low=value, high=value), None
        margin = error * float(stats.t.isf(0.025, self.clusters - 1))
        p = 2 * float(stats.t.sf(abs(value) / error, self.clusters - 1))
        return Interval(value=value, low=max(value - margin, -1), high=min(value + margin, 1)), p

    def joint_test(self, weights: Floats) -> tuple[float, float] | None:
        """Wald's F and p-value for "every row of `weights` sums the rates to 0"; None if that cannot be tested."""
        from scipy import stats

        values, covariance = weights @ self.rates, weights @ self.covariance @ weights.T
        if np.linalg.eigvalsh(covariance).min() < 1e-14:
            return None
        f = float(values @ np.linalg.solve(covariance, values)) / len(weights)
        return f, float(stats.f.sf(f, len(weights), self.clusters - 1))


def cell_rates(correct: Floats, cells: Codes, items: Codes, raters: Codes) -> CellRates:
    """A linear probability model with one term per cell. Needs two items and two raters at least."""
    from scipy.sparse import coo_array

    counts = np.bincount(cells)
    rates = np.bincount(cells, correct) / counts
    influence = (correct - rates[cells]) / counts[cells]

    def covariance_by(clusters: Codes) -> Floats:
        clusters = _renumbered(clusters)
        sums = coo_array((influence, (clusters, cells))).tocsr()
        count = sums.shape[0]
        return np.asarray((sums.T @ sums).toarray() * count / (count - 1))

    covariance = covariance_by(items) + covariance_by(raters) - covariance_by(_crossed(items, raters))
    # The subtraction can leave a negative variance; the authors' remedy is to drop negative eigenvalues.
    values, vectors = np.linalg.eigh(covariance)
    clusters = min(len(np.unique(items)), len(np.unique(raters)))
    return CellRates(rates, (vectors * values.clip(min=0)) @ vectors.T, clusters)


def rate_intervals(correct: Floats, cells: Codes, items: Codes, raters: Codes) -> list[Interval]:
    """Each cell's rate with a 95% Wilson interval, at the number of independent verdicts that the cell is worth."""
    from statsmodels.stats.proportion import proportion_confint

    counts = np.bincount(cells)
    rates = np.bincount(cells, correct) / counts
    residuals = correct - rates[cells]

    def variance_by(clusters: Codes) -> tuple[Floats, Codes]:
        _, first, groups = np.unique(_crossed(cells, clusters), return_index=True, return_inverse=True)
        sizes = np.bincount(cells[first])
        squares = np.bincount(cells[first], np.bincount(groups, residuals) ** 2)
        return squares / counts**2 * sizes / np.maximum(sizes - 1, 1), sizes

    (by_item, item_counts), (by_rater, rater_counts) = variance_by(items), variance_by(raters)
    by_both, _ = variance_by(_crossed(items, raters))
    variance = np.max([by_item + by_rater - by_both, by_item, by_rater], axis=0)
    # A cell with no errors, or only errors, shows no variance: count each cluster once.
    fewest = np.minimum(item_counts, rater_counts)
    measured = (variance > 1e-15) & (fewest > 1)
    worth = np.where(measured, rates * (1 - rates) / np.where(measured, variance, 1), fewest).clip(fewest, counts)
    lows, highs = proportion_confint(rates * worth, worth, method="wilson")
    return [
        Interval(value=rate, low=min(low, rate), high=max(high, rate))
        for rate, low, high in zip(rates, lows, highs, strict=True)
    ]


def _crossed(first: Codes, second: Codes) -> Codes:
    return _renumbered(first.astype(np.int64) * (second.max() + 1) + second)


def _renumbered(codes: Codes) -> Codes:
    return np.unique(codes, return_inverse=True)[1]
