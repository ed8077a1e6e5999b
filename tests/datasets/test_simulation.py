"""Simulated panels match their requested parameters."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from subjlab.datasets.simulation import simulate_clinic, simulate_crowd

pytestmark = pytest.mark.filterwarnings("error")


def test_simulate_clinic_matches_requested_prevalence_and_skill():
    raters = {"good": (0.95, 0), "lenient": (0.95, 1), "random": (0, 0)}
    clinic = simulate_clinic(2000, 1000, raters=raters, states={"s": (0.3, 0.8)})
    truth = clinic.truth["s"]
    degrees = {rater: clinic.panel.xy("s", rater)[1] for rater in raters}
    assert (truth > 0).mean() == pytest.approx(0.3, abs=0.04)
    assert degrees["good"].corr(truth) > 0.65
    assert abs(degrees["random"].corr(truth)) < 0.08
    assert degrees["lenient"].mean() > degrees["good"].mean() + 1


def test_simulate_crowd_matches_requested_accuracy():
    truth = np.arange(4000) % 4
    is_correct = simulate_crowd(truth, [0, 0.25, 0.8, 1]) == truth[:, None]
    assert_allclose(is_correct.mean(axis=0), [0, 0.25, 0.8, 1], atol=0.03)
