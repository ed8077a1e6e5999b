"""Eigenfeatures, QoSTD and its chance level, against independently computed values."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA
from sklearn.preprocessing import minmax_scale, scale

from subjlab import InputError, qostd
from subjlab.core.panel import make_panel
from subjlab.core.splits import shuffle_groups
from subjlab.quality.dai_qostd import (
    Eigenfeatures,
    cluster_panel_items,
    compute_chance_qostd,
    compute_qostd,
    split_two_clusters,
)

pytestmark = pytest.mark.filterwarnings("error")

IS_FIRST_HALF = np.arange(10) < 5
TWO_CLUSTER_FEATURE = np.where(IS_FIRST_HALF, 10, 0) + np.arange(10) / 10
SCORES = np.array([3, 2, 1, 0, 0, 1, 0, 0, 0, 0])


def make_single_rater_panel(scores, feature=TWO_CLUSTER_FEATURE):
    index = pd.MultiIndex.from_product([range(len(scores)), ["ann"]])
    return make_panel(pd.DataFrame({"s": scores}, index), pd.DataFrame({"x": feature}))


@pytest.mark.parametrize("swap_clusters", [False, True])
@pytest.mark.parametrize(
    ("cluster_size", "scores", "expected"),
    [
        (5, SCORES, [0.6, 0.75, 0.675]),
        (6, np.ones(10), [1, 0.6, 0.8]),
        (8, np.array([1, 0, 0, 0, 0, 0, 0, 0, 0, 1]), [0.5, 0.5, 0.5]),
        (5, np.zeros(10), [np.nan] * 3),
    ],
    ids=["worked example", "all present", "tie selects smaller cluster", "no positives"],
)
def test_compute_qostd_matches_known_values(cluster_size, scores, expected, swap_clusters):
    cluster_mask = np.arange(10) < cluster_size
    if swap_clusters:
        cluster_mask = ~cluster_mask
    assert_allclose(compute_qostd(cluster_mask, scores > 0), expected)


def test_qostd_table_matches_known_values_and_applies_weights_and_gate():
    panel = make_single_rater_panel(SCORES)
    row = qostd(panel).iloc[0]
    assert (row["rater"], row["state"], row["items"], row["passes"]) == ("ann", "s", 10, True)
    assert_allclose(list(row[["partition", "clustering", "qostd"]]), [0.6, 0.75, 0.675])
    row = qostd(panel, weights=(0.8, 0.2), gate=0.65).iloc[0]
    assert row["qostd"] == pytest.approx(0.63)
    assert not row["passes"]


def test_qostd_counts_only_rated_items():
    row = qostd(make_single_rater_panel(np.where(np.arange(10) == 4, np.nan, SCORES))).iloc[0]
    assert (row["items"], row["partition"]) == (9, 0.75)


def test_qostd_is_empty_for_constant_features():
    table = qostd(make_single_rater_panel(SCORES, np.ones(10)))
    assert table.empty and "qostd" in table


def test_features_that_differ_only_in_missing_values_score_chance_level():
    row = qostd(make_single_rater_panel(SCORES, np.where(IS_FIRST_HALF, 1, np.nan))).iloc[0]
    assert row["qostd"] == pytest.approx(row["chance"])


@pytest.mark.parametrize(
    ("cluster_size", "positive_count"), [(5, 4), (3, 2), (7, 5), (1, 1), (10, 3), (4, 10)]
)
def test_chance_level_is_mean_over_all_labellings(cluster_size, positive_count):
    items = np.arange(10)
    cluster_mask = items < cluster_size
    labellings = [np.isin(items, positives) for positives in combinations(items, positive_count)]
    expected = np.mean([compute_qostd(cluster_mask, labelling)[2] for labelling in labellings])
    assert compute_chance_qostd(cluster_mask, labellings[0], items) == pytest.approx(expected)


def test_chance_level_reselects_positive_cluster_for_each_labelling():
    items = np.arange(150)
    assert compute_chance_qostd(items < 75, items < 15, items) == pytest.approx(0.36, abs=0.005)


def test_grouped_labels_have_higher_chance_level():
    items = np.arange(120)
    ungrouped = compute_chance_qostd(items < 60, items < 30, items)
    grouped = compute_chance_qostd(items < 60, items < 30, items // 10)
    # The 3 positive groups of 12 split 3-0 between the clusters with probability 2/11, else 2-1.
    assert grouped == pytest.approx(2 / 11 * 0.75 + 9 / 11 * 0.5, abs=0.025)
    assert grouped > ungrouped + 0.08


def test_shuffle_groups_permutes_whole_groups():
    groups = np.arange(12) % 4
    for permutation in shuffle_groups(groups, 10, 0):
        assert sorted(permutation) == list(range(12))
        assert len(set(zip(groups, groups[permutation], strict=True))) == 4


def test_eigenfeatures_match_uncentred_svd_and_pca():
    X = np.random.default_rng(0).normal(size=(30, 6)) * np.arange(1, 7)
    left_vectors, singular_values, _ = np.linalg.svd(minmax_scale(X), full_matrices=False)
    expected = (left_vectors * singular_values)[:, :3]
    assert_allclose(abs(Eigenfeatures(3).fit_transform(X)), abs(expected), atol=1e-6)
    components = PCA(3).fit_transform(scale(X))
    assert_allclose(abs(Eigenfeatures(3, "standard").fit_transform(X)), abs(components), atol=1e-6)
    assert Eigenfeatures(20).fit_transform(X).shape == (30, 6)


def test_eigenfeatures_and_dot_products_are_independent_of_summation_order():
    X = np.random.default_rng(0).normal(size=(150, 70))
    eigenfeatures = Eigenfeatures().fit_transform(X)
    assert (eigenfeatures == Eigenfeatures().fit_transform(X[:, ::-1])).all()
    reversed_sum = sum(np.outer(column, column) for column in eigenfeatures.T[::-1])
    assert (eigenfeatures @ eigenfeatures.T == reversed_sum).all()


def test_identical_items_form_one_cluster():
    assert split_two_clusters(np.ones((4, 2))).all()


def test_cluster_panel_items_rejects_panel_without_features():
    ratings = pd.DataFrame({"s": SCORES}, pd.MultiIndex.from_product([range(10), ["ann"]]))
    with pytest.raises(InputError, match="rated item with features"):
        cluster_panel_items(make_panel(ratings))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("scaling", "none"),
        ("n_components", 0),
        ("n_components", 2.5),
        ("weights", (1,)),
        ("weights", ("a", "b")),
        ("gate", None),
        ("random_state", -1),
    ],
)
def test_invalid_parameter_raises_input_error(name, value):
    with pytest.raises(InputError, match=name):
        qostd(make_single_rater_panel(SCORES), **{name: value})
