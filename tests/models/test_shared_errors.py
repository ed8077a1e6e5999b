"""Independent raters whose design or direction could pass for shared errors."""

import numpy as np
import pandas as pd
import pytest

import subjlab
from subjlab.models.analysis import get_analysis


def find_rota_pairs(rater_count, seed, copying_raters=()):
    rng = np.random.default_rng(seed)
    raters = (rng.integers(rater_count, size=(5000, 1)) + np.arange(4)) % rater_count
    is_wrong = rng.random(raters.shape) < rng.uniform(0.05, 0.3, rater_count)[raters]
    is_wrong = np.where(np.isin(raters, copying_raters), rng.random((5000, 1)) < 0.25, is_wrong)
    labels = (rng.random((5000, 1)) < 0.5) ^ is_wrong
    columns = {"item": np.arange(5000).repeat(4), "rater": raters.ravel(), "label": labels.ravel()}
    dependence = get_analysis(subjlab.read_panel(pd.DataFrame(columns))).consensus.dependence
    return dependence.rater_indices[np.argwhere(np.triu(dependence.error_correlation))].tolist()


@pytest.mark.parametrize("rater_count", [50, 100, 200])
@pytest.mark.parametrize("seed", range(2))
def test_independent_raters_in_a_rota_share_no_errors(rater_count, seed):
    assert find_rota_pairs(rater_count, seed) == []


def test_copying_raters_in_a_rota_are_found():
    assert find_rota_pairs(20, 0, copying_raters=(7, 8)) == [[7, 8]]


@pytest.mark.parametrize(("good_count", "reversed_count"), [(6, 2), (4, 2), (5, 3), (8, 4), (3, 2)])
def test_reversed_raters_do_not_make_the_others_a_block(good_count, reversed_count):
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=600)
    accuracies = [0.9] * good_count + [0.1] * reversed_count
    answers = np.where(
        rng.random((600, len(accuracies))) < accuracies, truth[:, None], 1 - truth[:, None]
    )
    table = pd.DataFrame(answers).add_prefix("r").reset_index(names="item")
    audit = subjlab.assess(subjlab.read_panel(table, rater_columns="q"))
    assert np.mean(audit.labels["label"] == truth) > 0.95
    assert (audit.raters["verdict"] == "reversed").sum() == reversed_count


@pytest.mark.parametrize(("good_count", "shifted_count"), [(6, 2), (17, 8)])
def test_minority_with_other_class_codes_does_not_win(good_count, shifted_count):
    rng = np.random.default_rng(0)
    truth = rng.integers(5, size=(300, 1))
    shape = 300, good_count + shifted_count
    answers = np.where(rng.random(shape) < 0.85, truth, rng.integers(5, size=shape))
    answers[:, good_count:] = (answers[:, good_count:] + 1) % 5
    table = pd.DataFrame(answers).add_prefix("r").reset_index(names="item")
    labels = subjlab.assess(subjlab.read_panel(table, rater_columns="label")).labels
    assert np.mean(labels["label"] == truth[:, 0]) > 0.98
