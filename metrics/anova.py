"""The detection study's tests, on each rater's rate of correct verdicts for fake and for real items.

They take raters to be independent and items to be fixed; `clustered.py` assumes neither.
"""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

Rates = NDArray[np.float64]
"""A row per rater: the rate on fakes, then on reals. NaN where the rater read none of the class."""

# Rates are ratios of small counts: sums of squares below this, and digits beyond it, are rounding noise.
_DECIMALS = 12


@dataclass(frozen=True)
class Effect:
    name: str
    df: int
    df_error: int
    f: float | None
    """None, like `p`, if the rates do not vary within the groups."""
    p: float | None
    partial_eta_squared: float | None


@dataclass(frozen=True)
class Pair:
    """A t-test and its rank-based check. Both p-values are Bonferroni-corrected, and None if undefined."""

    within: str
    first: str
    second: str
    paired: bool
    """Paired t and Wilcoxon's signed ranks if so; otherwise Welch's t and Mann-Whitney."""
    difference: float
    t: float | None
    p: float | None
    rank_statistic: float | None
    rank_p: float | None


def mixed_anova(groups: Sequence[Rates]) -> list[Effect]:
    """Source between raters, authenticity within them; Type II sums of squares.

    With two levels within, the analysis is exactly two one-way ones: of each rater's mean, and of their difference.
    """
    differences = [rates[:, 0] - rates[:, 1] for rates in groups]
    pooled = np.concatenate(differences)
    return [
        one_way_anova("source", [rates.mean(axis=1) for rates in groups]),
        _effect("authenticity", len(pooled) * float(pooled.mean()) ** 2, 1, differences),
        one_way_anova("source × authenticity", differences),
    ]


def one_way_anova(name: str, groups: Sequence[NDArray[np.float64]]) -> Effect:
    grand_mean = np.concatenate(groups).mean()
    between = sum(len(group) * (group.mean() - grand_mean) ** 2 for group in groups)
    return _effect(name, float(between), len(groups) - 1, groups)


def _effect(name: str, squares: float, df: int, groups: Sequence[NDArray[np.float64]]) -> Effect:
    from scipy import stats

    error = float(sum(((group - group.mean()) ** 2).sum() for group in groups))
    df_error = sum(map(len, groups)) - len(groups)
    if not round(error, _DECIMALS):
        return Effect(name, df, df_error, None, None, None)
    f = (squares / df) / (error / df_error)
    return Effect(name, df, df_error, f, float(stats.f.sf(f, df, df_error)), squares / (squares + error))


def pairs_of_sources(rates: Mapping[str, Rates]) -> list[Pair]:
    """Every two sources, on each class that at least two raters of both have read. One family for Bonferroni."""
    from scipy import stats

    pairs = []
    for column, label in enumerate(("fake", "real")):
        samples = {name: table[~np.isnan(table[:, column]), column] for name, table in rates.items()}
        for first, second in combinations([name for name in samples if len(samples[name]) >= 2], 2):
            a, b = samples[first], samples[second]
            t = _outcome(stats.ttest_ind, a, b, equal_var=False) if np.ptp(a) or np.ptp(b) else (None, None)
            ranks = _outcome(stats.mannwhitneyu, a, b)
            pairs.append(Pair(label, first, second, False, float(a.mean() - b.mean()), *t, *ranks))
    return _corrected(pairs)


def pairs_of_classes(rates: Mapping[str, Rates]) -> list[Pair]:
    """Fake against real within each source that has two raters who read both. One family for Bonferroni."""
    from scipy import stats

    pairs = []
    for name, table in rates.items():
        both = complete(table)
        if len(both) >= 2:
            # Unrounded, 7/9 - 5/9 and 4/9 - 2/9 would not tie in the ranks.
            differences = (both[:, 0] - both[:, 1]).round(_DECIMALS)
            t = _outcome(stats.ttest_1samp, differences, 0) if np.ptp(differences) else (None, None)
            ranks = _outcome(stats.wilcoxon, differences) if differences.any() else (None, None)
            pairs.append(Pair(name, "fake", "real", True, float(differences.mean()), *t, *ranks))
    return _corrected(pairs)


def complete(rates: Rates) -> Rates:
    """The raters who read both classes."""
    return rates[~np.isnan(rates).any(axis=1)]


def bonferroni(p: float | None, tests: int) -> float | None:
    return None if p is None else min(1.0, p * tests)


def _corrected(pairs: list[Pair]) -> list[Pair]:
    return [replace(x, p=bonferroni(x.p, len(pairs)), rank_p=bonferroni(x.rank_p, len(pairs))) for x in pairs]


def _outcome(test: Any, *samples: Any, **options: Any) -> tuple[float | None, float | None]:
    with warnings.catch_warnings():
        # SciPy warns of lost precision when one sample is constant, as a model that always says "fake" is.
        warnings.simplefilter("ignore", RuntimeWarning)
        result = test(*samples, **options)
    return (float(result.statistic), float(result.pvalue)) if np.isfinite(result.pvalue) else (None, None)
