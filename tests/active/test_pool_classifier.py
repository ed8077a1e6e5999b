"""Tests of ``PoolClassifier`` and its label encoding."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_blobs, make_moons
from sklearn.utils.estimator_checks import parametrize_with_checks

from subjlab import PoolClassifier
from subjlab.active import kernel_ridge, pool_classifier, pool_model
from subjlab.active.pool_classifier import encode_labels
from subjlab.core.errors import InputError

warnings_as_errors = pytest.mark.filterwarnings("error")

X, Y = make_blobs(150, centers=[[0, 0], [8, 0], [0, 8]], random_state=0)
Y_PARTIAL = np.where(np.arange(150) < 12, Y, np.nan)


@parametrize_with_checks([PoolClassifier()])
def test_sklearn_estimator_checks(estimator, check):
    check(estimator)


@warnings_as_errors
@pytest.mark.parametrize(
    ("y", "missing_label", "expected_classes"),
    [
        (["b", None, "a"], None, ["a", "b"]),
        (["b", np.nan, "a"], None, ["a", "b"]),
        (np.array([5, np.nan, 2]), None, [2.0, 5.0]),
        ([5, None, 2], None, [2, 5]),
        (np.array([5, -1, 2]), -1, [2, 5]),
        (["b", "?", "a"], "?", ["a", "b"]),
        ([True, None, False], None, [False, True]),
        (pd.Series([5, None, 2], [9, 9, 0], "Int64"), -1, [2, 5]),
        (pd.array([5, None, 2], "Int64"), None, [2, 5]),
        (pd.Series(["b", None, "a"], dtype="category"), None, ["a", "b"]),
    ],
)
def test_encode_labels_preserves_dtype_with_missing_values(y, missing_label, expected_classes):
    classes, codes = encode_labels(y, missing_label)
    assert repr(classes.tolist()) == repr(expected_classes)
    assert codes.tolist() == [1, -1, 0]


def test_encode_labels_treats_minus_one_as_class_by_default():
    assert encode_labels([-1, 1])[0].tolist() == [-1, 1]


@warnings_as_errors
def test_fit_with_one_label_per_class_emits_no_warning():
    points = np.random.default_rng(0).normal(size=(60, 4))
    model = PoolClassifier().fit(points, [*range(26), *[None] * 34])
    assert model.classes_.tolist() == list(range(26))


@warnings_as_errors
def test_unlabelled_rows_improve_accuracy_on_moons():
    points, y = make_moons(700, noise=0.05, random_state=0)
    y_partial = np.where(np.arange(400) < 10, y[:400], np.nan)
    pool_accuracy = PoolClassifier().fit(points[:400], y_partial).score(points[400:], y[400:])
    supervised_accuracy = PoolClassifier().fit(points[:10], y[:10]).score(points[400:], y[400:])
    assert pool_accuracy > max(supervised_accuracy, 0.9)


@warnings_as_errors
def test_predict_proba_is_invariant_to_feature_units():
    X_rescaled = X * [1e6, 1e-4] + [5, -300]
    expected = PoolClassifier().fit(X, Y_PARTIAL).predict_proba(X)
    assert_allclose(
        PoolClassifier().fit(X_rescaled, Y_PARTIAL).predict_proba(X_rescaled), expected, atol=1e-3
    )


@warnings_as_errors
def test_fit_accepts_nan_duplicate_rows_and_constant_columns():
    points = np.c_[X, np.ones(150), np.full(150, np.nan)]
    points[20, 0], points[100:] = np.nan, points[99]
    assert PoolClassifier().fit(points, Y_PARTIAL).score(points[:100], Y[:100]) > 0.95


@warnings_as_errors
def test_confidence_matches_accuracy_on_overlapping_classes():
    points, y = make_blobs(2500, centers=[[0, 0], [1.5, 0], [0, 1.5]], random_state=0)
    model = PoolClassifier().fit(points[:500], np.where(np.arange(500) < 200, y[:500], np.nan))
    confidence = model.predict_proba(points[500:]).max(axis=1).mean()
    assert confidence == pytest.approx(model.score(points[500:], y[500:]), abs=0.08)


@warnings_as_errors
def test_single_class_is_always_predicted():
    model = PoolClassifier().fit(X, ["a"] + [None] * 149)
    assert set(model.predict(X)) == {"a"}
    assert_allclose(model.predict_proba(X), 1)


@warnings_as_errors
def test_fit_subsamples_rows_above_limit(monkeypatch):
    monkeypatch.setattr(pool_classifier, "MAX_UNLABELLED_ROWS", 30)
    monkeypatch.setattr(pool_model, "MAX_LANDMARKS", 20)
    monkeypatch.setattr(kernel_ridge, "MAX_LANDMARKS", 20)
    model = PoolClassifier().fit(X, np.where(np.arange(150) < 60, Y, np.nan))
    assert len(model.model_.propagator.nodes) == 90
    assert model.score(X, Y) > 0.95


@warnings_as_errors
def test_score_ignores_unlabelled_rows():
    model = PoolClassifier().fit(X, Y_PARTIAL)
    assert model.score(X, Y_PARTIAL) == model.score(X[:12], Y[:12])
    y_marked = np.nan_to_num(Y_PARTIAL, nan=-1)
    assert PoolClassifier(missing_label=-1).fit(X, y_marked).score(X, y_marked) == model.score(
        X, Y_PARTIAL
    )


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([None] * 150, "at least one"),
        (Y[:10], "X has 150 rows, but y has 10"),
        (X[:, 0], "continuous"),
    ],
    ids=["no labels", "too few rows", "scores"],
)
def test_invalid_labels_raise_input_error(y, message):
    with pytest.raises(InputError, match=message):
        PoolClassifier().fit(X, y)


def test_invalid_features_raise_input_error():
    with pytest.raises(InputError, match="2D array"):
        PoolClassifier().fit(X[:, 0], Y)
    with pytest.raises(InputError, match="expecting 2 features"):
        PoolClassifier().fit(X, Y_PARTIAL).predict(X[:, :1])
