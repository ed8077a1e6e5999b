"""Known values of the metrics in ``subjlab.models.evaluation`` that the experiments report."""

import pandas as pd
import pytest

from subjlab.models import evaluation


def test_compute_error_by_coverage_known_values():
    # By descending confidence: correct, incorrect, then a tie between a correct and an incorrect.
    curve = evaluation.compute_error_by_coverage([4, -3, 1, -1], [1, 1, 1, 1], 4)
    assert curve["error"].tolist() == pytest.approx([0, 1 / 2, 1.5 / 3, 2 / 4])


def test_build_calibration_table_known_values():
    table = evaluation.build_calibration_table([0.1, 0.1, 0.9, 1.0], [0, 1, 1, 1], 2)
    expected = [[0.1, 0.5, 2], [0.95, 1, 2]]
    assert table[["predicted", "observed", "items"]].values.tolist() == expected
    assert table["low"][1] == pytest.approx(2 / (2 + 1.96**2), abs=1e-3)


def test_tally_answers_weights_rates_but_not_counts():
    answers = pd.DataFrame(
        {
            "label": [1, 0, 0],
            "answer": ["present", "present", "unsure"],
            "wrong": [0, 1, None],
            "weight": [3, 1, 1],
        }
    )
    tally = evaluation.tally_answers(answers)
    names = ["answered", "said_present", "present_error", "prevalence"]
    assert tally[names].tolist() == pytest.approx([0.8, 2, 0.25, 0.6])
