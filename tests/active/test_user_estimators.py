"""Users' estimators, tables and scikit-learn settings, through the public entry points."""

import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

from subjlab import InputError, PanelClassifier, PoolClassifier, QoSTDClassifier, suggest
from subjlab.active.strategies import STRATEGIES
from subjlab.core.panel import make_panel
from subjlab.core.parallel import run_jobs

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 3))
TRUTH = (X[:, 0] > 0).astype(int)
Y = np.where(np.arange(200) < 40, TRUTH, np.nan)
TEXTS = [" ".join(f"word{n}" for n in RNG.integers(20, size=8) + 14 * label) for label in TRUTH]
TABLE = pd.DataFrame({"size": 100 * X[:, 0], "site": RNG.choice(["a", "b"], 200), "text": TEXTS})
WIDE_MATRIX = sparse.hstack([TfidfVectorizer().fit_transform(TEXTS), sparse.csr_array((200, 2000))])


def make_rated_panel(features):
    index = pd.MultiIndex.from_product([range(200), ["a", "b"]], names=["item", "rater"])
    return make_panel(pd.DataFrame({"state": TRUTH.repeat(2)}, index), features)


@pytest.mark.parametrize("convert", [list, np.array, pd.Series, lambda _: TABLE[["text"]]])
def test_margin_returns_smallest_margins_of_text_pipeline(convert):
    texts, vectorizer = convert(TEXTS), TfidfVectorizer()
    if isinstance(texts, pd.DataFrame):
        vectorizer = make_column_transformer((vectorizer, "text"))
    pipeline = make_pipeline(vectorizer, LogisticRegression())
    batch = suggest(texts, Y, strategy="margin", estimator=pipeline)
    margins = abs(pipeline.fit(texts[:40], Y[:40]).decision_function(texts[40:]))
    assert_array_equal(batch, 40 + np.argsort(margins)[:10])


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("estimator", [None, LogisticRegression()])
def test_sparse_matrix_gives_same_batch_as_dense(strategy, estimator):
    options = {"strategy": strategy, "estimator": estimator}
    assert_array_equal(suggest(sparse.coo_array(X), Y, **options), suggest(X, Y, **options))


@pytest.mark.parametrize(
    "table",
    [TABLE, TABLE.to_numpy(), TEXTS, WIDE_MATRIX, sparse.csr_matrix(X)],
    ids=["frame", "objects", "texts", "wide sparse", "narrow sparse"],
)
def test_suggest_and_pool_classifier_accept_same_tables(table):
    assert len(set(suggest(table, Y)) - set(range(40))) == 10
    assert PoolClassifier().fit(table, Y).score(table, TRUTH) > 0.85


def test_sparse_duplicates_come_last():
    matrix = WIDE_MATRIX.tocsr()[np.r_[0:50, 0:10]]
    assert set(suggest(matrix, Y[:60], estimator=SVC(gamma=1.0))) == set(range(40, 50))


def test_panel_classifier_passes_named_columns_to_pipeline():
    columns = make_column_transformer(
        (StandardScaler(), ["size"]), (OneHotEncoder(), ["site"]), (TfidfVectorizer(), "text")
    )
    model = PanelClassifier(make_pipeline(columns, LogisticRegression()))
    model.fit(make_rated_panel(TABLE))
    assert model.learner_.models[0][0].named_transformers_["standardscaler"].scale_ > 50
    probabilities = model.predict_proba(TABLE.iloc[:, ::-1])["state"]
    assert np.mean((probabilities > 0.5) == TRUTH) > 0.95


@pytest.mark.parametrize("names", [["size"], ["size", "site"]])
def test_panel_classifier_encodes_what_estimator_rejects(names):
    model = PanelClassifier(LogisticRegression()).fit(make_rated_panel(TABLE[names]))
    new_items = pd.DataFrame({"size": [-200, np.nan, 200], "site": "a"})
    low, middle, high = model.predict_proba(new_items, warn=False)["state"]
    assert low < middle < high


def test_panel_classifier_reports_pipeline_error_on_given_table():
    pipeline = make_pipeline(make_column_transformer(("passthrough", ["age"])), SVC())
    with pytest.raises(ValueError, match="column of the dataframe|age"):
        PanelClassifier(pipeline).fit(make_rated_panel(TABLE))


@pytest.mark.parametrize("strategy", ["coverage", "urd", "margin"])
def test_frozen_estimator_selects_boundary_rows_without_labels(strategy):
    frozen = FrozenEstimator(LogisticRegression().fit(X, TRUTH))
    batch = suggest(X, [None] * 200, 5, strategy=strategy, estimator=frozen)
    assert abs(X[batch, 0]).max() < 0.4


def test_pandas_output_setting_changes_no_result():
    def compute_results():
        return np.r_[
            QoSTDClassifier().fit(X, TRUTH).predict_proba(X)[:, 1],
            PoolClassifier().fit(TABLE, Y).predict_proba(TABLE)[:, 1],
            PanelClassifier().fit(make_rated_panel(TABLE[["size"]])).predict_proba(TABLE)["state"],
            suggest(X, Y),
        ]

    expected = compute_results()
    with config_context(transform_output="pandas"):
        assert_allclose(compute_results(), expected)


@pytest.mark.parametrize("threads", [False, True])
def test_multiprocessing_backend_gives_same_results(threads):
    with parallel_config("multiprocessing", n_jobs=2):
        assert run_jobs(pow, [(2, 1), (2, 3)], "powers", threads=threads) == [2, 8]


def test_cross_validation_recipe_accepts_unlabelled_rows():
    folds = KFold(3, shuffle=True, random_state=0)
    assert cross_val_score(PoolClassifier(), X, Y, cv=folds).mean() > 0.8


def test_qostd_classifier_refuses_to_score_labels_without_zero():
    with pytest.raises(InputError, match="y - 1"):
        QoSTDClassifier().fit(X, TRUTH + 1).score(X, TRUTH + 1)


def test_unseeded_forest_gives_repeatable_results():
    forest = make_pipeline(RandomForestClassifier(5))
    panel = make_rated_panel(pd.DataFrame(X, columns=list("abc")))

    def compute_results():
        return np.r_[
            QoSTDClassifier(forest, random_state=0).fit(X, TRUTH).predict_proba(X + 0.3)[:, 1],
            PanelClassifier(forest).fit(panel).predict_proba(panel.features)["state"],
            suggest(X, Y, estimator=forest),
        ]

    assert_array_equal(compute_results(), compute_results())
    assert forest[0].random_state is None
