import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.metrics import f1_score, roc_auc_score

from salf.metrics.calibration import (
    best_threshold,
    calibration_error,
    false_alarm_threshold,
    fit_platt,
    logit,
    reals_needed,
    sigmoid,
)
from salf.metrics.classification import auc, precision_at_prevalence, recall_at_false_alarms, scores
from salf.metrics.intervals import macro_f1_interval, paired_gain
from salf.metrics.rewards import class_mean, has_converged, reward_d, reward_g


def labels(is_fake):
    return ["fake" if one else "real" for one in is_fake]


def test_the_papers_worked_rewards_and_stop():
    first, second = reward_g(0.5513, 0.8963), reward_g(0.5938, 0.8845)
    assert (first, second, second - first) == pytest.approx((0.7238, 0.7392, 0.0154), abs=6e-5)
    history = [(reward_d(0.5513), first), (reward_d(0.5938), second)]
    assert not has_converged(history[:1])
    assert has_converged(history)
    assert not has_converged([history[0], (history[0][0] + 0.06, second)])
    assert not has_converged([history[0], (history[1][0], first + 0.06)])


def test_classes_weigh_the_same():
    assert class_mean([1, 1, 1, 0], ["fake", "fake", "fake", "real"]) == 0.5
    assert class_mean([1, 1, 1, 0], ["fake", "fake", "fake", "real"], ["fake"]) == 1


@pytest.mark.parametrize("seed", range(5))
def test_scores_and_threshold_agree_with_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    is_fake = rng.random(40) < 0.4
    p = np.round(sigmoid(is_fake + rng.normal(size=40)), 1)
    f1 = {cut: f1_score(is_fake, p > cut, average="macro") for cut in [*np.unique(p), best_threshold(p, is_fake)]}
    assert scores(labels(is_fake), labels(p > p.min())).macro_f1 == pytest.approx(f1[p.min()])
    assert f1[best_threshold(p, is_fake)] == max(f1.values())
    assert auc(p, is_fake) == pytest.approx(roc_auc_score(is_fake, p))


def test_a_missing_verdict_is_wrong_for_either_class():
    found = scores(["fake", "real", "real", "fake"], [None, None, "real", "fake"])
    assert (found.accuracy, found.coverage, found.false_alarm_rate, found.macro_f1) == (0.5, 0.5, 0.5, 0.5)


def test_copies_of_one_article_do_not_narrow_an_interval():
    truth, verdicts = ["fake", "real"] * 10, ["fake", "real", "fake", "fake"] * 5
    once = macro_f1_interval(truth, verdicts)
    assert macro_f1_interval(truth * 9, verdicts * 9, list(range(20)) * 9) == once
    assert macro_f1_interval(truth * 9, verdicts * 9).low > once.low
    assert paired_gain(truth, verdicts, truth).excludes_zero
    assert not paired_gain(truth, verdicts, verdicts).excludes_zero


def test_calibration_recovers_true_probabilities_and_never_reverses_a_model():
    rng = np.random.default_rng(0)
    true = rng.normal(size=4000) * 2
    is_fake, raw = rng.random(4000) < sigmoid(true), 5 * true + 20
    assert calibration_error(sigmoid(raw), is_fake) > 0.3
    assert calibration_error(fit_platt(raw, is_fake).p_fake(raw), is_fake) < 0.02
    assert fit_platt(-raw, is_fake).slope > 0


def test_a_threshold_fitted_on_few_items_stays_near_the_best_one():
    rng, is_fake = np.random.default_rng(0), np.arange(32) % 2 == 0
    cuts = []
    for _ in range(40):
        fitted = fit_platt(rng.normal(size=32) + np.where(is_fake, 0.6, -0.6), is_fake)
        cuts.append((logit(fitted.threshold) - fitted.intercept) / fitted.slope)
    assert np.sqrt(np.mean(np.square(cuts))) < 0.25  # the best cut for the labels strays by 0.4


def test_the_false_alarm_cap_holds_at_its_confidence():
    rng = np.random.default_rng(0)
    true_rates = [1 - false_alarm_threshold(rng.random(200), 0.05)[0] for _ in range(300)]
    assert 0.88 <= np.mean(np.array(true_rates) <= 0.05) <= 0.98
    assert reals_needed(0.05) == 45
    assert [false_alarm_threshold(rng.random(n), 0.05)[1] for n in (44, 45)] == [False, True]
    assert not false_alarm_threshold(rng.random(200), 0.05, [n % 20 for n in range(200)])[1]


def test_operating_points():
    assert recall_at_false_alarms([0.9, 0.6, 0.7, 0.1], [True, True, False, False], 0.0) == 0.5
    assert recall_at_false_alarms([0.9, 0.6, 0.7, 0.1], [True, True, False, False], 0.5) == 1
    assert precision_at_prevalence(0.9, 0.1, 0.1) == pytest.approx(0.5)


def test_a_small_sample_that_is_all_right_or_all_wrong_is_not_certain():
    truth = ["fake", "real"] * 20
    right, wrong = macro_f1_interval(truth, truth), macro_f1_interval(truth, truth[::-1])
    exact = binomtest(40, 40).proportion_ci().low
    assert (right.low, right.high, wrong.low, wrong.high) == pytest.approx((exact, 1, 0, 1 - exact))
    assert macro_f1_interval(truth, truth, [index // 2 for index in range(40)]).low < right.low
