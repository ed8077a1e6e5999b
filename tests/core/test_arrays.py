"""Array utilities."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp

from subjlab.core.arrays import (
    compute_softmax,
    compute_softmax_and_logsumexp,
    number_rating_pairs,
    select_top_indices,
)

pytestmark = pytest.mark.filterwarnings("error")


def test_select_top_indices_breaks_near_ties_by_index():
    assert_array_equal(select_top_indices(np.array([1, 2, 2 + 1e-13, 0]), 3), [1, 2, 0])
    assert_array_equal(select_top_indices(np.array([1.0, 2.0]), 5), [1, 0])


def test_number_rating_pairs_gives_retests_one_number():
    item_indices, rater_indices = np.array([0, 0, 0, 2, 2]), np.array([0, 0, 1, 1, 1])
    assert_array_equal(number_rating_pairs(item_indices, rater_indices), [0, 0, 1, 2, 2])
    assert len(number_rating_pairs(item_indices[:0], rater_indices[:0])) == 0


def test_softmax_and_logsumexp_do_not_overflow():
    logits = np.array([[0.0, 1.0, 2.0], [1000.0, -1000.0, 999.0]])
    probabilities, log_totals = compute_softmax_and_logsumexp(logits)
    assert_allclose(log_totals, logsumexp(logits, axis=1))
    assert_allclose(probabilities, np.exp(logits - log_totals[:, None]))
    assert_array_equal(probabilities, compute_softmax(logits))
