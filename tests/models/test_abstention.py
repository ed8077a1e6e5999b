"""Thresholds that bound the error rate."""

import numpy as np
import pytest
from scipy.special import expit

from subjlab.models.abstention import (
    find_class_threshold,
    find_confidence_threshold,
    find_unsure_zone,
)

pytestmark = pytest.mark.filterwarnings("error")


def test_threshold_requires_enough_correct_answers_and_excludes_errors():
    assert find_confidence_threshold(np.full(5, 0.99), np.ones(5), 0.1) == 1
    probability, label = np.repeat([0.98, 0.7], 50), np.r_[np.ones(50), np.arange(50) % 2]
    assert 0.7 <= find_confidence_threshold(probability, label, 0.1) < 0.98
    assert 0.5 <= find_confidence_threshold(probability, label, 0.4) < 0.7


def test_fifteen_correct_answers_are_the_fewest_for_a_limit_of_ten_percent():
    thresholds = [find_confidence_threshold(np.full(n, 0.99), np.ones(n), 0.1) for n in range(17)]
    assert [threshold < 1 for threshold in thresholds] == [False] * 15 + [True] * 2


def compute_error_rate(probabilities, true_probabilities, threshold):
    is_answered = probabilities > threshold
    return np.sum(1 - true_probabilities[is_answered]) / max(is_answered.sum(), 1)


@pytest.mark.parametrize(("floor", "slope"), [(0, 2), (0.05, 3), (0.12, 5)])
def test_bound_holds_whether_or_not_the_curve_is_logistic(floor, slope):
    rng = np.random.default_rng(0)
    population = rng.normal(size=20_000)
    truth = floor + (1 - 2 * floor) * expit(slope * population)
    violations = []
    for _ in range(150):
        rows = rng.integers(len(population), size=500)
        labels = (rng.random(500) < truth[rows]).astype(float)
        threshold = find_confidence_threshold(expit(slope * population[rows]), labels, 0.1)
        violations.append(compute_error_rate(expit(slope * population), truth, threshold) > 0.1)
    # A rate of 10% plus a little over one standard error of 150 runs.
    assert np.mean(violations) <= 0.13


def test_bound_holds_for_new_patients_only_if_groups_are_given():
    rng = np.random.default_rng(0)

    def simulate_visits(groups):
        x = 0.8 * rng.normal(size=groups.max() + 1)[groups] + 0.6 * rng.normal(size=len(groups))
        return expit(3 * x), expit(3 * x + 2 * rng.normal(size=groups.max() + 1)[groups])

    population, groups = simulate_visits(np.arange(20_000)), np.arange(30).repeat(10)
    errors = []
    for _ in range(200):
        probabilities, truth = simulate_visits(groups)
        labels = (rng.random(300) < truth).astype(float)
        thresholds = [
            find_confidence_threshold(probabilities, labels, 0.1, groups=codes)
            for codes in (groups, None)
        ]
        errors.append([compute_error_rate(*population, threshold) for threshold in thresholds])
    grouped_rate, ungrouped_rate = np.mean(np.array(errors) > 0.1, axis=0)
    assert 0 < grouped_rate <= 0.1
    assert ungrouped_rate > 0.15


@pytest.mark.parametrize("sign", [1, -1], ids=["rare present", "rare absent"])
def test_rare_class_seldom_gets_the_opposite_answer(sign):
    rng = np.random.default_rng(0)
    population = expit(sign * (1.5 * rng.normal(size=20_000) - 3.9))
    rare_masses, missed = population if sign == 1 else 1 - population, []
    for _ in range(100):
        probabilities = rng.choice(population, 500)
        labels = (rng.random(500) < probabilities).astype(float)
        lower, upper = find_unsure_zone(probabilities, labels, 0.1)
        is_opposite = population < lower if sign == 1 else population > upper
        missed.append(np.average(is_opposite, weights=rare_masses))
    assert 0.05 < np.mean(missed) <= 0.1


def test_class_threshold_is_the_conformal_quantile_over_groups():
    probabilities, labels = np.arange(1, 20) / 20, np.zeros(19)
    assert find_class_threshold(probabilities, labels, 0.1) == pytest.approx(0.9)
    assert find_class_threshold(probabilities, labels, 0.1, groups=np.arange(19) // 4) == 1
    assert find_class_threshold(probabilities, 1 - labels, 0.1) == 1
