"""Property-based tests on small and degenerate panels and pools."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from subjlab import (
    InputError,
    PanelClassifier,
    PoolClassifier,
    QoSTDClassifier,
    assess,
    plan,
    qostd,
    suggest,
)
from subjlab.active.strategies import STRATEGIES
from subjlab.core.panel import make_panel

pytestmark = pytest.mark.filterwarnings("error")


def configure_examples(count):
    return settings(max_examples=count, derandomize=True, database=None, deadline=None)


@st.composite
def generate_tables(draw):
    """Draw ratings, features and groups, with NaN, retests, duplicates and constant columns."""
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    item_count, rater_count = draw(st.sampled_from([3, 1, 2, 6, 25])), draw(st.integers(1, 4))
    row_count = draw(st.sampled_from([8, 1, 2, 4, 30, 120]))
    ratings = pd.DataFrame(
        {
            "score": rng.choice(draw(st.sampled_from([[0, 1, 5], [0], [2], [-1, 0.5]])), row_count),
            "kind": rng.choice(draw(st.sampled_from([["a", "b", "c"], ["a"]])), row_count),
        },
        pd.MultiIndex.from_arrays(
            [rng.integers(item_count, size=row_count), rng.integers(rater_count, size=row_count)]
        ),
    )
    ratings = ratings.mask(rng.random(ratings.shape) < draw(st.sampled_from([0, 0.3, 0.9])))
    pool_size = max(item_count + draw(st.sampled_from([0, -1, 8])), 1)
    features = pd.DataFrame(
        {
            "real": rng.normal(size=pool_size) * 1e6,
            "flag": rng.choice([0, 1, np.nan], pool_size),
            "constant": rng.choice([1, np.nan], pool_size),
            "text": rng.choice(np.array(["u", "v", None]), pool_size),
        }
    )
    question_names = draw(st.sampled_from([["score", "kind"], ["score"], ["kind"]]))
    feature_names = draw(st.sampled_from([list(features), [], *([name] for name in features)]))
    groups = pd.Series(rng.integers(draw(st.sampled_from([1000, 3, 1])), size=item_count))
    return ratings[question_names], features[feature_names], groups


@st.composite
def generate_pools(draw):
    """Draw rows with duplicates and NaN, and labels of up to three classes."""
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    row_count = draw(st.sampled_from([5, 1, 2, 3, 12, 40]))
    column_count = draw(st.sampled_from([2, 1, 30]))
    values = draw(st.sampled_from([np.arange(99), [0, 1], [7], [0, 1e9, np.nan]]))
    y = rng.integers(draw(st.sampled_from([3, 2, 1])), size=row_count)
    is_unlabelled = rng.random(row_count) < draw(st.sampled_from([0.5, 0.1, 1]))
    return rng.choice(values, (row_count, column_count)), np.where(is_unlabelled, np.nan, y)


def are_probabilities(values):
    return bool(np.all((values >= 0) & (values <= 1)))


@configure_examples(12)
@given(generate_tables(), st.integers(0, 999))
def test_results_are_invariant_to_row_order(tables, seed):
    original = make_panel(*tables)
    shuffled = make_panel(*(table.sample(frac=1, random_state=seed) for table in tables))
    assert_frame_equal(plan(original, 5), plan(shuffled, 5))
    if len(original.item_indices):
        audit_tables = [vars(assess(panel)).values() for panel in (original, shuffled)]
        for expected, actual in zip(*audit_tables, strict=True):
            assert_frame_equal(expected, actual, check_exact=True)
    if original.is_learnable:
        probabilities = (
            PanelClassifier().fit(panel).predict_proba(original.features)
            for panel in (original, shuffled)
        )
        assert_frame_equal(*probabilities, check_exact=True)


@configure_examples(40)
@given(generate_tables(), st.booleans())
def test_assess_returns_valid_audit_or_raises_input_error(tables, anonymous):
    panel = make_panel(*tables, anonymous=anonymous)
    if not len(panel.item_indices):
        with pytest.raises(InputError, match="no ratings"):
            assess(panel)
        return
    audit = assess(panel)
    assert audit.states["state"].tolist() == panel.states
    assert len(audit.raters) == (0 if anonymous else len(panel.raters))
    assert not audit.states["reason"].str.contains(r"\bnan\b").any()
    assert are_probabilities(audit.consensus[["probability", "panel_probability"]].to_numpy())
    assert are_probabilities(audit.recheck["doubt"])
    assert audit.consensus["score"].notna().all()


@configure_examples(40)
@given(generate_tables())
def test_qostd_is_in_unit_interval_if_there_are_positives(tables):
    table = qostd(make_panel(*tables))
    measures = table[["partition", "clustering", "qostd", "chance"]].astype(float).round(9)
    assert are_probabilities(measures[table["prevalence"] > 0].to_numpy())
    assert measures[table["prevalence"] == 0].isna().all(axis=None)


@configure_examples(40)
@given(generate_tables())
def test_panel_classifier_returns_valid_probabilities_or_raises_input_error(tables):
    panel = make_panel(*tables)
    if not panel.is_learnable:
        with pytest.raises(InputError, match="needs features"):
            PanelClassifier().fit(panel)
        return
    model = PanelClassifier().fit(panel)
    for rater in (None, panel.raters[0]):
        probabilities = model.predict_proba(panel.features, rater)
        assert are_probabilities(probabilities.to_numpy())
        if (named := probabilities.filter(like="kind=")).shape[1]:
            assert_allclose(named.sum(axis=1), 1)
    assert model.predict(panel.features).isin(["present", "absent", "unsure"]).all(axis=None)


@configure_examples(40)
@given(generate_tables(), st.integers(1, 12))
def test_plan_fills_budget_with_unrated_pairs(tables, budget):
    panel = make_panel(*tables)
    batch = plan(panel, budget)
    rated_pairs = set(
        zip(panel.items[panel.item_indices], panel.raters[panel.rater_indices], strict=True)
    )
    new_pairs = set(zip(batch["item"], batch["rater"], strict=True)) - rated_pairs
    unrated_pair_count = len(panel.items) * len(panel.raters) - len(rated_pairs)
    assert len(batch) == len(new_pairs) == min(budget, unrated_pair_count)


@configure_examples(100)
@given(generate_pools(), st.sampled_from(STRATEGIES), st.integers(1, 12))
def test_suggest_returns_distinct_unlabelled_indices(pool, strategy, batch_size):
    X, y = pool
    if not np.isnan(y).any():
        with pytest.raises(InputError, match="at least one unlabelled row"):
            suggest(X, y, batch_size, strategy=strategy)
        return
    batch = suggest(X, y, batch_size, strategy=strategy)
    assert len(set(batch)) == len(batch) == min(batch_size, np.isnan(y).sum())
    assert np.isnan(y[batch]).all()


@configure_examples(40)
@given(generate_pools().filter(lambda pool: len(pool[1]) > 1 and np.isfinite(pool[1]).any()))
def test_pool_classifier_returns_valid_probabilities(pool):
    probabilities = PoolClassifier().fit(*pool).predict_proba(pool[0])
    assert are_probabilities(probabilities)
    assert_allclose(probabilities.sum(axis=1), 1)


@configure_examples(60)
@given(generate_pools(), st.sampled_from(["svm", "discriminant", "tree"]))
def test_qostd_classifier_sets_gave_up_instead_of_raising(pool, estimator):
    X = np.nan_to_num(pool[0])
    model = QoSTDClassifier(estimator).fit(X, pool[1])
    assert are_probabilities(model.predict_proba(X))
    assert not model.gave_up_ or set(model.assign(X)) == {"unsure"}
