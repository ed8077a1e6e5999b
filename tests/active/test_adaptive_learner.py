"""The default learner's choice of models, and the diversity and screening of its batches."""

import numpy as np
import pytest
from sklearn.datasets import make_moons
from sklearn.linear_model import LogisticRegression

from subjlab import PoolClassifier, suggest
from subjlab.active import experts, screening
from subjlab.active.pool_model import is_embedding
from subjlab.core.features import RangeScaler

pytestmark = pytest.mark.filterwarnings("error")


def fit_on_first_labels(X, y, label_count=100):
    return PoolClassifier().fit(X, np.where(np.arange(len(y)) < label_count, y, np.nan))


def test_trees_lead_on_threshold_rule_among_skewed_counts(monkeypatch):
    X = np.floor(np.random.default_rng(0).lognormal(0, 2, (600, 30)))
    y = (X[:, 0] > 0) & (X[:, 1] < 5)
    model = fit_on_first_labels(X, y)
    assert max(model.weights_, key=model.weights_.get) == "trees"
    monkeypatch.setattr(experts, "MIN_WEIGHT", np.inf)
    graph_model_accuracy = fit_on_first_labels(X, y).score(X[100:], y[100:])
    assert model.score(X[100:], y[100:]) > graph_model_accuracy + 0.1


def test_linear_model_has_weight_only_on_linear_rule():
    X = np.random.default_rng(0).normal(size=(600, 10))
    assert fit_on_first_labels(X, X.sum(axis=1) > 0).weights_["linear"] > 0
    weights = fit_on_first_labels(*make_moons(600, noise=0.05, random_state=0)).weights_
    assert weights["linear"] == 0
    assert sum(weights.values()) == pytest.approx(1)


@pytest.mark.parametrize("estimator", [None, LogisticRegression()], ids=["default", "custom"])
@pytest.mark.parametrize("label_count", [0, 2])
def test_batch_has_one_row_per_cluster_of_near_copies(estimator, label_count):
    rng = np.random.default_rng(0)
    clusters = np.r_[np.arange(14).repeat(5), np.full(1000, 2)]
    X = rng.normal(size=(14, 6))[clusters] + rng.normal(0, 0.01, (len(clusters), 6))
    y = np.full(len(X), np.nan)
    y[[0, 5][:label_count]] = range(label_count)
    assert len(set(clusters[suggest(X, y, 10, estimator=estimator)])) == 10


def test_near_copies_fill_batch_when_no_cluster_is_left():
    X = np.repeat([[0.0], [1.0]], 20, axis=0) + np.linspace(0, 1e-3, 40)[:, None]
    assert len(set(suggest(X, [None] * 40, 10))) == 10


def test_coarse_screening_keeps_rare_cluster(monkeypatch):
    monkeypatch.setattr(screening, "SHORTLIST_ROW_COUNT", 500)
    rng = np.random.default_rng(0)
    y = np.arange(6000) % 2
    X = rng.normal(size=(6000, 4)) + 8 * np.eye(4)[y]
    X[-3:] = rng.normal(size=(3, 4)) + 12 * np.eye(4)[3]
    indices = np.arange(6000)
    screened = screening.screen_rows(X, RangeScaler.fit(X), indices[:100], y[:100], indices[100:])
    assert set(screened) >= set(indices[-3:])


def test_only_signed_rows_of_equal_length_are_embeddings():
    X = np.random.default_rng(0).normal(size=(50, 40))
    assert is_embedding(X / np.linalg.norm(X, axis=1, keepdims=True))
    assert not is_embedding(X)
    assert not is_embedding(np.eye(40))
