"""The consensus of classes, against dense reference computations and known parameters."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

from subjlab.core.panel import make_panel
from subjlab.core.votes import QuestionVotes
from subjlab.datasets.simulation import simulate_crowd
from subjlab.models import class_consensus
from subjlab.models.cell_votes import CellVotes
from subjlab.models.class_consensus import fit_class_consensus

pytestmark = pytest.mark.filterwarnings("error")
ACCURACIES = np.array([0.9, 0.8, 0.7, 0.6, 0.5])
TRUTH = np.arange(3000) % 3
ANSWERS = simulate_crowd(TRUTH, ACCURACIES)


def make_votes(answers):
    ratings = pd.DataFrame(answers).stack().astype(str).to_frame("kind")
    return QuestionVotes.from_panel(make_panel(ratings), 0)


def expand_confusions(model, rater_count, class_count):
    raters, answers = np.divmod(np.arange(rater_count * class_count), class_count)
    probabilities = model.parameters.confusions.compute_probabilities(raters, answers)
    return probabilities.reshape(rater_count, class_count, class_count, -1)


def test_independent_raters_match_the_bayes_rule_of_their_true_accuracies():
    model = fit_class_consensus(make_votes(ANSWERS))
    assert model.has_converged
    assert not model.has_subtypes
    assert_allclose(model.compute_rater_skills(np.arange(5)), ACCURACIES, atol=0.03)
    weights = np.log(2 * ACCURACIES / (1 - ACCURACIES))
    expected = np.einsum("irk,r->ik", np.eye(3)[ANSWERS], weights).argmax(axis=1)
    assert np.mean(model.posterior.argmax(axis=1) == expected) > 0.98


@pytest.mark.parametrize("has_subtypes", [False, True])
def test_sparse_confusions_match_a_dense_computation(has_subtypes):
    answers = ANSWERS[:60].copy()
    answers[:, 4] = 0  # Two of this rater's answers never occur.
    votes = make_votes(answers)
    model = fit_class_consensus(votes, has_subtypes=has_subtypes)
    dense = expand_confusions(model, 5, 3)
    assert_allclose(dense.sum(axis=1), 1)
    expected = (dense[np.arange(5), answers].prod(axis=1) * model.parameters.frequencies).sum(
        (1, 2)
    )
    cell_votes = CellVotes.from_votes(votes, votes.item_indices, 60)
    log_likelihoods = model.parameters.compute_log_likelihoods(cell_votes)
    assert_allclose(model.parameters.compute_joint(log_likelihoods, None)[1], np.log(expected))


def test_hard_items_are_detected():
    rng = np.random.default_rng(0)
    answers = simulate_crowd(TRUTH[:900], [0.95] * 8)
    answers[:300] = rng.integers(0, 3, (300, 8))
    model = fit_class_consensus(make_votes(answers))
    assert model.has_subtypes
    assert model.posterior[:300].max(axis=1).mean() < 0.7 < model.posterior[300:].max(axis=1).mean()


def test_failure_to_converge_is_reported(monkeypatch):
    monkeypatch.setattr(class_consensus, "MAX_ITERATION_COUNT", 1)
    with pytest.warns(ConvergenceWarning, match="kind"):
        assert not fit_class_consensus(make_votes(ANSWERS[:100])).has_converged


def test_memory_follows_the_ratings():
    ids = np.arange(900)
    ratings = pd.DataFrame({"kind": (ids // 3).astype(str)}, [ids // 3, ids % 400])
    model = fit_class_consensus(QuestionVotes.from_panel(make_panel(ratings), 0))
    assert model.parameters.confusions.counts.shape == (900, 300, 1)
    assert model.posterior.argmax(axis=1).tolist() == list(range(300))
