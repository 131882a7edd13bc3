import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from statsmodels.stats.proportion import proportion_confint

from salf.metrics import anova
from salf.metrics.clustered import cell_rates, rate_intervals
from salf.metrics.raters import RaterCounts, agreement, majority

# Correct fakes and correct reals, of nine each.
RATES = {
    name: np.array(rows) / 9
    for name, rows in {
        "people": [[5, 6], [7, 4], [6, 6], [3, 7], [8, 5], [5, 5], [6, 3]],
        "batch": [[4, 8], [6, 7], [5, 9], [2, 8], [5, 6]],
        "single": [[6, 9], [5, 8], [7, 9], [6, 7]],
    }.items()
}


def test_error_rates_follow_the_positive_class():
    counts = RaterCounts(fakes=9, reals=9, correct_fakes=6, correct_reals=8)
    assert (counts.precision("fake"), counts.recall("fake")) == (6 / 7, 6 / 9)
    assert (counts.false_positive_rate("fake"), counts.false_negative_rate("fake")) == (1 / 9, 3 / 9)
    assert (counts.precision("real"), counts.false_positive_rate("real")) == (8 / 11, 3 / 9)


def test_a_rater_of_fakes_alone_has_no_precision_or_false_alarm_rate():
    counts = RaterCounts(fakes=9, reals=0, correct_fakes=6, correct_reals=0)
    assert (counts.precision("fake"), counts.false_positive_rate("fake")) == (None, None)


def test_a_majority_ignores_missing_votes_and_a_tie_has_none():
    assert majority(["fake", None, None]) == "fake"
    assert majority(["real", "fake", "real"]) == "real"
    assert majority(["real", "fake", None]) is None


def test_alpha_of_two_raters_is_scotts_pi_with_the_small_sample_correction():
    from statsmodels.stats.inter_rater import fleiss_kappa

    yes = np.array([1, 2, 1, 0, 0, 1, 0, 0, 1, 0])
    found = agreement([*yes, 1], [*(2 - yes), 0])
    assert (found.items, found.observed) == (10, pytest.approx(0.6))
    assert 1 - found.alpha == pytest.approx((1 - fleiss_kappa(np.c_[yes, 2 - yes])) * 19 / 20)
    assert agreement([1, 0], [0, 1]) is None
    assert agreement([3, 2], [0, 0]).alpha is None


def test_the_mixed_anova_matches_pingouin():
    """The expected values are what pingouin 0.7.0 prints for `mixed_anova` on RATES."""
    found = [(e.df, e.df_error, e.f, e.p, e.partial_eta_squared) for e in anova.mixed_anova(list(RATES.values()))]
    expected = [
        (2, 13, 6.905724450, 0.009047945, 0.515132507),
        (1, 13, 5.663740544, 0.033316544, 0.303462242),
        (2, 13, 4.744001919, 0.028375982, 0.421914008),
    ]
    assert np.array(found) == pytest.approx(np.array(expected))


def test_pairwise_tests_match_pingouin_after_bonferronis_correction():
    pairs = {(pair.within, pair.first, pair.second): pair for pair in anova.pairs_of_sources(RATES)}
    assert len(pairs) == 6
    pair = pairs["real", "people", "single"]
    assert (pair.t, pair.p) == pytest.approx((-4.449366402, 6 * 0.001953645))
    assert pair.rank_statistic == 0.5  # people are below in all 28 pairings but one, a tie
    assert pairs["fake", "people", "single"].p == 1


def test_differences_that_are_equal_as_fractions_tie_in_the_signed_ranks():
    (pair,) = anova.pairs_of_classes({"people": np.array([[7, 5], [2, 4], [9, 6], [8, 4]]) / 9})
    assert pair.rank_statistic == 1.5


def test_rates_that_never_vary_give_no_test_rather_than_an_infinite_one():
    always_fake, always_real = np.array([[1.0, 0.0]] * 3), np.array([[0.0, 1.0]] * 3)
    assert [effect.p for effect in anova.mixed_anova([always_fake, always_real])] == [None] * 3
    assert {pair.p for pair in anova.pairs_of_sources({"a": always_fake, "b": always_real})} == {None}


def crossed_study(rng, items=60, raters=30, size=18):
    """Items and raters both vary a lot, around an accuracy of exactly one half."""
    rater = np.repeat(np.arange(raters), size)
    item = np.concatenate([rng.choice(items, size, replace=False) for _ in range(raters)])
    ease = rng.normal(0, 1.5, items)[item] + rng.normal(0, 1, raters)[rater]
    return (ease + rng.logistic(size=len(item)) > 0).astype(float), item, rater


def test_the_clustered_covariance_matches_statsmodels():
    correct, item, rater = crossed_study(np.random.default_rng(0))
    cells = 2 * (rater % 2) + item % 2
    theirs = sm.OLS(correct, pd.get_dummies(cells, dtype=float)).fit(
        cov_type="cluster", cov_kwds={"groups": np.c_[item, rater]}
    )
    ours = cell_rates(correct, cells, item, rater)
    assert ours.rates == pytest.approx(theirs.params.to_numpy())
    # statsmodels also corrects for the four parameters.
    assert ours.covariance * (540 - 1) / (540 - 4) == pytest.approx(theirs.cov_params().to_numpy())
    rows = np.array([[1.0, -1, 0, 0], [0, 0, 1, -1]])
    assert ours.joint_test(rows)[0] == pytest.approx(theirs.f_test(rows).fvalue, rel=0.01)


def test_intervals_cover_the_truth_where_independent_ones_do_not():
    rng = np.random.default_rng(1)
    clustered = independent = 0
    for _ in range(300):
        correct, item, rater = crossed_study(rng)
        (interval,) = rate_intervals(correct, np.zeros(len(item), int), item, rater)
        clustered += interval.low <= 0.5 <= interval.high
        low, high = proportion_confint(correct.sum(), len(correct), method="wilson")
        independent += low <= 0.5 <= high
    assert 0.91 <= clustered / 300 <= 0.99
    assert independent / 300 < 0.8


def test_a_cell_without_errors_still_has_a_wide_interval():
    item, rater = np.repeat(np.arange(5), 20), np.tile(np.arange(20), 5)
    (interval,) = rate_intervals(np.ones(100), np.zeros(100, int), item, rater)
    assert (interval.low, interval.high) == pytest.approx(proportion_confint(5, 5, method="wilson"))
