"""Panels on which expectation-maximization could fall behind the majority."""

import numpy as np
import pandas as pd
import pytest

import subjlab
from subjlab.quality.audit import aggregate_labels


def aggregate_answers(answers):
    table = pd.DataFrame(answers).stack().dropna().astype(int).rename("label")
    panel = subjlab.read_panel(table.rename_axis(["item", "rater"]).reset_index())
    return aggregate_labels(panel)["label"].to_numpy()


def keep_random_ratings(answers, count, rng):
    return np.where(rng.random(answers.shape).argsort(axis=1) < count, answers, np.nan)


def test_many_constant_raters_do_not_take_over():
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=2000)
    answers = truth[:, None] ^ (rng.random((2000, 60)) < 0.3)
    answers[:, :20] = 1
    answers = keep_random_ratings(answers, 3, rng)
    majority = np.nanmean(answers, axis=1) > 0.5
    assert np.mean(aggregate_answers(answers) == truth) > np.mean(majority == truth)


def test_one_noisy_rater_does_not_create_a_state_that_never_occurs():
    answers = np.zeros((400, 3))
    answers[:30, 0] = 1
    assert not aggregate_answers(answers).any()


@pytest.mark.parametrize("seed", range(4))
def test_rare_classes_do_not_absorb_a_common_one(seed):
    rng = np.random.default_rng(seed)
    frequencies = 0.45 ** np.arange(12)
    truth = rng.choice(12, 600, p=frequencies / frequencies.sum())
    is_right = rng.random((600, 12)) < [0] * 3 + [0.65] * 9
    answers = np.where(is_right, truth[:, None], rng.integers(12, size=(600, 12)))
    labels = aggregate_answers(keep_random_ratings(answers, 8, rng))
    assert np.mean(labels[truth == 0] == 0) > 0.9
