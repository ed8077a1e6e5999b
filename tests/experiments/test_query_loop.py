"""Tests of the simulated active-learning loop in ``subjlab.experiments.query_loop``."""

import numpy as np
import pandas as pd
import pytest

from subjlab.experiments.query_loop import (
    find_required_label_count,
    make_random_split,
    run_query_loop,
)

pytestmark = pytest.mark.filterwarnings("error")


def test_query_loop_starts_with_one_label_per_class_and_respects_budget():
    split = make_random_split(np.arange(40)[:, None], np.array(list("abcd") * 10), 30, 10, seed=0)
    assert not set(split.X.ravel()) & set(split.X_test.ravel())
    assert split.y[split.initial_indices].tolist() == [0, 1, 2, 3]

    def run_step(y_partial):
        return split.y_test, np.flatnonzero(np.isnan(y_partial))[:5]

    assert run_query_loop(split, run_step, 17)["labels"].tolist() == [4, 9, 14]
    assert run_query_loop(split, run_step, 99)["labels"].iloc[-1] == 30


def test_required_label_count_is_first_to_reach_target_accuracy():
    curves = pd.DataFrame({"labels": [10, 20] * 2, "accuracy": [0.9, 0.8, 0.5, 0.9]})
    assert find_required_label_count(curves, 0.85) == 20
    assert np.isnan(find_required_label_count(curves, 0.9))
