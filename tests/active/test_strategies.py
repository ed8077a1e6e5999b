"""Tests of ``suggest`` with each query strategy."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_blobs
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

from subjlab import suggest
from subjlab.active import coverage, pool_classifier, strategies
from subjlab.active.strategies import STRATEGIES
from subjlab.core.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")
parametrize_strategy = pytest.mark.parametrize("strategy", STRATEGIES)

X, TRUE_CLASSES = make_blobs([40] * 4, centers=[[0, 0], [12, 0], [0, 12], [12, 12]], random_state=0)
Y = np.where(np.arange(160) < 16, TRUE_CLASSES, np.nan)


@parametrize_strategy
def test_batch_is_distinct_unlabelled_and_deterministic(strategy):
    batch = suggest(X, Y, 7, strategy=strategy)
    assert len(set(batch)) == len(batch) == 7
    assert batch.dtype.kind == "i" and np.isnan(Y[batch]).all()
    assert_array_equal(suggest(X, Y, 7, strategy=strategy), batch)


@parametrize_strategy
def test_duplicates_rank_after_distinct_rows(strategy):
    points, y = np.tile(X[:24], (3, 1)), np.r_[Y[:24], np.full(48, np.nan)]
    batch = suggest(points, y, 12, strategy=strategy)
    assert sorted(batch[:8] % 24) == list(range(16, 24))
    assert len(set(batch)) == 12


@parametrize_strategy
def test_pool_of_only_duplicates_returns_duplicates(strategy):
    points, y = np.tile(X[:16], (2, 1)), Y[:32]
    assert suggest(points, y, 3, strategy=strategy).tolist() == [16, 17, 18]


def test_random_rows_complete_batch_above_coverage_limit(monkeypatch):
    expected_prefix = suggest(X, Y, 3)
    monkeypatch.setattr(strategies, "MAX_COVERAGE_BATCH_SIZE", 3)
    batch = suggest(X, Y, 10)
    assert_array_equal(batch[:3], expected_prefix)
    assert len(set(batch)) == len(batch) == 10 and batch.min() >= 16


def test_negative_zero_is_duplicate_of_zero():
    points = np.round([[0.2], [-0.2], [1], [2]])
    for seed in range(8):
        batch = suggest(points, ["a", None, "b", None], 1, strategy="random", random_state=seed)
        assert batch.tolist() == [3]


@parametrize_strategy
def test_oversized_batch_returns_entire_pool(strategy):
    assert sorted(suggest(X[:19], Y[:19], 10, strategy=strategy)) == [16, 17, 18]
    assert suggest(X[:17], Y[:17], 10, strategy=strategy).tolist() == [16]


@pytest.mark.parametrize("strategy", ["coverage", "urd", "margin", "density"])
def test_batch_covers_pool_with_fewer_than_two_classes(strategy):
    assert set(TRUE_CLASSES[suggest(X, [None] * 160, 4, strategy=strategy)]) == {0, 1, 2, 3}
    one_class = np.where(Y == 0, 0, np.nan)
    assert set(TRUE_CLASSES[suggest(X, one_class, 4, strategy=strategy)]) >= {1, 2, 3}


@pytest.mark.parametrize("estimator", [None, LogisticRegression()], ids=["default", "custom"])
def test_batch_includes_unlabelled_classes(estimator):
    assert set(TRUE_CLASSES[suggest(X, np.where(Y < 2, Y, np.nan), 6, estimator=estimator)]) >= {
        2,
        3,
    }


def test_screening_finds_rare_class_outside_sample(monkeypatch):
    for module in (pool_classifier, coverage):
        monkeypatch.setattr(module, "MAX_UNLABELLED_ROWS", 200)
    monkeypatch.setattr(coverage, "SCREENED_ROW_COUNT", 30)
    points, true_classes = make_blobs(
        [2000, 2000, 10], centers=[[0, 0], [9, 0], [4, 20]], random_state=0
    )
    assert 2 in true_classes[suggest(points, np.where(np.arange(4010) < 20, true_classes, np.nan))]


def test_margin_selects_smallest_probability_margins():
    estimator = LogisticRegression()
    batch = suggest(X, Y, 5, strategy="margin", estimator=estimator)
    assert not hasattr(estimator, "classes_")
    probabilities = np.sort(estimator.fit(X[:16], Y[:16]).predict_proba(X[16:]))
    assert_array_equal(batch, 16 + np.argsort(probabilities[:, -1] - probabilities[:, -2])[:5])


@parametrize_strategy
def test_indices_are_positional_for_any_dataframe_index(strategy):
    expected = suggest(X, Y, strategy=strategy)
    for index in (np.arange(160)[::-1], ["same"] * 160):
        labels = pd.Series(Y, index).map(dict(enumerate("abcd")))
        assert_array_equal(suggest(pd.DataFrame(X, index), labels, strategy=strategy), expected)


@parametrize_strategy
def test_pipeline_receives_original_dataframe(strategy):
    table = pd.DataFrame(X, np.arange(160)[::-1] // 2, ["x", "y"]).assign(site=["a", "b"] * 80)
    columns = make_column_transformer((StandardScaler(), ["x", "y"]), (OneHotEncoder(), ["site"]))
    options = {"strategy": strategy, "estimator": make_pipeline(columns, SVC())}
    batch = suggest(table, Y, **options)
    assert len(set(batch)) == 10 and batch.min() >= 16
    assert_array_equal(suggest(table.reset_index(drop=True), Y, **options), batch)


def test_missing_label_marks_unlabelled_rows():
    assert_array_equal(suggest(X, np.nan_to_num(Y, nan=-1), missing_label=-1), suggest(X, Y))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y": TRUE_CLASSES}, "at least one unlabelled row"),
        ({"y": Y[:20]}, "160 rows, but y has 20"),
        ({"strategy": "best"}, "got strategy='best'"),
        ({"batch_size": 0}, "batch_size"),
        ({"batch_size": 2.5}, "batch_size"),
        ({"beta": 2}, "beta"),
        ({"beta": "high"}, "beta"),
        ({"random_state": -1}, "random_state"),
        ({"estimator": "svm"}, "estimator"),
        ({"X": X[:, 0]}, "2D array"),
        ({"y": None}, "1d array"),
        ({"strategy": "urd", "shortlist": 2.5}, "shortlist"),
        ({"strategy": "urd", "shortlist": 0}, "shortlist"),
        ({"strategy": "urd", "noise": 0}, "noise"),
    ],
)
def test_invalid_argument_raises_input_error(options, message):
    with pytest.raises(InputError, match=message):
        suggest(**{"X": X, "y": Y} | options)
