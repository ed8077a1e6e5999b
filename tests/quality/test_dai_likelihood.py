"""Adjusted likelihoods, the default slope, and Con."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from scipy.stats import pearsonr

from subjlab.models.abstention import assign_answers
from subjlab.quality.dai_likelihood import compute_consistency, compute_likelihood, select_slope


def test_likelihoods_and_answers_match_known_values():
    scores = np.array([-10, 0, 2, 10]) * np.log(3)
    likelihoods = compute_likelihood(scores, slope=1, weight=0.5)
    assert_allclose(likelihoods, [1 / 244, 0.5, 0.75, 243 / 244])
    assert assign_answers(likelihoods).tolist() == ["absent", "unsure", "unsure", "present"]
    assert assign_answers(np.array([0.01, 0.99])).tolist() == ["unsure", "unsure"]


def test_default_slope_assigns_85_percent_at_unit_weight():
    scores = np.random.default_rng(0).normal(size=1000)
    answers = assign_answers(compute_likelihood(scores, select_slope(scores)))
    assert 0.85 <= np.mean(answers != "unsure") <= 0.86


def test_consistency_is_pearson_r_and_nan_for_short_or_constant_input():
    latent = np.random.default_rng(0).normal(size=120) + np.repeat([-2, 2], 60)
    degrees, likelihoods = np.ceil(latent).clip(0, 3), expit(latent)
    expected = pearsonr(degrees, likelihoods).statistic
    assert compute_consistency(degrees, likelihoods) == pytest.approx(expected)
    assert np.isfinite(compute_consistency(degrees[55:65], likelihoods[55:65]))
    assert np.isnan(compute_consistency(degrees[56:65], likelihoods[56:65]))
    assert np.isnan(compute_consistency(np.zeros_like(degrees), likelihoods))
