"""The analysis that is cached on a panel, and substitution of the consensus model."""

import pickle
from dataclasses import dataclass
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from subjlab import PanelClassifier, assess, plan
from subjlab.core.arrays import sum_by_code
from subjlab.core.panel import make_panel
from subjlab.models import analysis
from subjlab.models.analysis import get_analysis
from subjlab.models.consensus import PanelConsensus

pytestmark = pytest.mark.filterwarnings("error")


def make_graded_panel():
    """Return 60 items, of which 3 raters scored 50.

    There are no named answers, since refining those computes further out-of-fold scores.
    """
    rng = np.random.default_rng(0)
    features = pd.DataFrame(rng.normal(size=(60, 2)), columns=["x", "y"])
    ratings = {
        rater: np.ceil(features["x"][:50] + rng.normal(0, 0.5, 50)).clip(0).to_frame("sweet")
        for rater in ("ann", "bo", "cy")
    }
    return make_panel(pd.concat(ratings).swaplevel(), features)


@pytest.fixture
def panel():
    return make_graded_panel()


@pytest.fixture
def consensus_spy(monkeypatch):
    spy = Mock(wraps=PanelConsensus.fit)
    monkeypatch.setattr(PanelConsensus, "fit", spy)
    return spy


@pytest.fixture
def scores_spy(monkeypatch):
    spy = Mock(wraps=analysis.compute_out_of_fold_scores)
    monkeypatch.setattr(analysis, "compute_out_of_fold_scores", spy)
    return spy


def test_assess_fit_and_plan_share_consensus_and_scores(panel, consensus_spy, scores_spy):
    assess(panel)
    PanelClassifier().fit(panel)
    plan(panel, 10)
    assert consensus_spy.call_count == 1
    assert scores_spy.call_count == 1


def test_scores_are_cached_per_random_state(panel, scores_spy):
    for random_state in (0, 1, 0, 1):
        get_analysis(panel).predict_out_of_fold(random_state=random_state)
    assert scores_spy.call_count == 2


def test_modifying_returned_scores_does_not_change_cache(panel):
    scores = get_analysis(panel).predict_out_of_fold()
    expected = scores.copy()
    scores[:] = 0
    assert_array_equal(get_analysis(panel).predict_out_of_fold(), expected)


def test_modifying_features_in_place_invalidates_cache(panel):
    stale_scores = get_analysis(panel).predict_out_of_fold()
    uncached_panel = make_graded_panel()
    for modified_panel in (panel, uncached_panel):
        modified_panel.features.iloc[:20] = 0.0
    scores = get_analysis(panel).predict_out_of_fold()
    assert not np.allclose(scores, stale_scores, equal_nan=True)
    assert_array_equal(scores, get_analysis(uncached_panel).predict_out_of_fold())
    assert panel.distinct_group_count == 31


def test_pickled_panel_has_no_cache(panel):
    expected = get_analysis(panel).predict_out_of_fold()
    restored = pickle.loads(pickle.dumps(panel))
    assert "analysis" in panel.cache
    assert restored.cache == {}
    assert_allclose(get_analysis(restored).predict_out_of_fold(), expected)


@dataclass(frozen=True)
class MajorityVote:
    """A minimal ``ClassModel``, whose posterior is the smoothed vote fraction."""

    prior: np.ndarray
    posterior: np.ndarray

    @classmethod
    def fit(cls, votes, prior=None):
        class_count = votes.vote_fractions.shape[1]
        prior = np.full(class_count, 1 / class_count) if prior is None else prior
        counts = sum_by_code(votes.item_indices, votes.vote_fractions, votes.item_count) + prior
        return cls(prior, counts / counts.sum(axis=1, keepdims=True))

    @property
    def evidence(self):
        return np.zeros(self.posterior.shape)

    def refit(self, votes, prior=None, *, max_iter=1):
        return self.fit(votes, prior)

    def predict_leave_one_out(self, votes):
        prior = np.broadcast_to(self.prior, self.posterior.shape)[votes.item_indices]
        counts = votes.sum_other_votes(votes.vote_fractions) + prior
        return counts / counts.sum(axis=1, keepdims=True)

    def add_features(self, votes, scores):
        return self

    def compute_uncertainty(self):
        return 1 - self.posterior.max(axis=1)

    def compute_expected_gains(self, item_indices, rater_indices):
        return np.outer(self.compute_uncertainty()[item_indices], np.full(len(rater_indices), 0.5))

    def compute_rater_skills(self, rater_indices):
        return np.ones(len(rater_indices))


def count_present_votes(panel):
    return np.bincount(panel.item_indices, panel.scores[:, 0] > 0)


def test_panel_consensus_accepts_substitute_model(panel):
    consensus = PanelConsensus.fit(panel, MajorityVote.fit)
    present_counts = count_present_votes(panel)
    assert_allclose(consensus.probability[:50, 0], (present_counts + 0.5) / 4)
    assert_array_equal(consensus.label[:50, 0], present_counts >= 2)
    assert np.isnan(consensus.label[50:]).all()


def test_assess_fit_and_plan_need_only_consensus_model_protocol(panel, monkeypatch):
    consensus = PanelConsensus.fit(panel, MajorityVote.fit)
    monkeypatch.setattr(PanelConsensus, "fit", Mock(return_value=consensus))
    probabilities = assess(panel).consensus["panel_probability"]
    assert_allclose(probabilities, (count_present_votes(panel) + 0.5) / 4)
    assert PanelClassifier().fit(panel).predict(panel.features).shape == (60, 1)
    assert len(plan(panel, 10)) == 10
