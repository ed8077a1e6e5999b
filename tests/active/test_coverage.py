"""Tests of greedy coverage maximization."""

import numpy as np
import pytest

from subjlab.active.coverage import maximize_coverage_greedily

pytestmark = pytest.mark.filterwarnings("error")


def test_lazy_greedy_selection_matches_naive_greedy():
    rng = np.random.default_rng(0)
    similarity, uncertainty = rng.random((60, 80)) ** 6, rng.random(80)
    coverage, expected = np.zeros(80), []
    for _ in range(12):
        expected.append((np.maximum(similarity - coverage, 0) @ uncertainty).argmax())
        coverage = np.maximum(coverage, similarity[expected[-1]])
    assert (
        maximize_coverage_greedily(similarity, np.zeros(80), uncertainty, 12).tolist() == expected
    )
