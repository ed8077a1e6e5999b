"""Calibration of scores to probabilities."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from subjlab.models.calibration import apply_calibration, fit_calibration

pytestmark = pytest.mark.filterwarnings("error")


def test_calibration_recovers_probabilities_and_ignores_anticorrelated_scores():
    x = np.linspace(-3, 3, 2000)
    probability = expit(2 * x - 1)
    scores, targets = np.c_[np.zeros_like(x), x], np.c_[1 - probability, probability]
    assert_allclose(apply_calibration(scores, fit_calibration(scores, targets)), targets, atol=0.01)
    anticorrelated = apply_calibration(-scores, fit_calibration(-scores, targets))
    assert_allclose(anticorrelated[:, 1], probability.mean(), atol=0.01)
