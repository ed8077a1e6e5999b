"""Tests of missing-value codes, outliers and the options that settle them."""

import numpy as np
import pandas as pd
import pytest

from subjlab import read_panel
from tests.io.helpers import expect_input_error, make_suggested_sheet

WORDS = ["Never", "Sometimes", "Often", "Always"]


def make_table(answers):
    rows = np.arange(len(answers))
    return pd.DataFrame({"item": rows // 4, "rater": rows % 4, "q": answers})


@pytest.mark.parametrize("codes", [[999], [-99] * 9, [33], [9, 9], [99, -99], [97, 98, 99], [-9]])
def test_value_far_off_the_scale_is_refused_until_declared(codes):
    table = make_table([0, 1, 2, 3, 4] * 8 + codes)
    with expect_input_error("row 40, column 'q'", "0 to 4", f"missing_values={codes[0]}"):
        read_panel(table)
    assert read_panel(table, missing_values=codes).rating_count == 40
    assert read_panel(table, missing_values=list(map(str, codes))).rating_count == 40
    assert read_panel(table, codebook={"q": {"range": [-99, 999]}}).rating_count == len(table)


def test_typing_error_in_a_measurement_is_refused_if_other_raters_contradict_it():
    scores = np.repeat(np.linspace(10, 20, 20), 4).round(2)
    scores[40] *= 10
    with expect_input_error("row 40", "far from"):
        read_panel(make_table(scores))


@pytest.mark.parametrize("seed", range(20))
def test_skewed_measurements_and_sparse_sliders_are_accepted(seed):
    rng = np.random.default_rng(seed)
    skewed = np.exp(1.5 * np.repeat(rng.normal(size=30), 4) + 0.4 * rng.normal(size=120))
    slider = rng.integers(1, 101, 120) * (rng.random(120) < 0.04)
    assert read_panel(make_table(skewed).assign(slider=slider)).rating_count == 240


def test_minus_one_in_a_labelled_table_is_refused_until_declared():
    table = pd.DataFrame({"size": [0.1, 0.7, 0.3, 0.9], "label": [0, 1, -1, -1]})
    with expect_input_error("row 2", "missing_values=-1", "named"):
        read_panel(table)
    assert read_panel(table, missing_values=-1).rated.tolist() == [True, True, False, False]
    assert len(read_panel(table, named="label").states) == 3


@pytest.mark.parametrize(
    "answers",
    [[*WORDS, "Don't know"], ["1 - Poor", "2 - Fair", "3 - Good", "4 - Top", "9 - Don’t know"]],
)
def test_non_answer_does_not_break_a_scale(answers):
    panel = read_panel(make_table(answers * 4))
    assert panel.questions[0].levels == (1, 2, 3, 4)
    assert panel.rating_count == 16
    assert f"{answers[-1]} means not rated" in str(panel)


@pytest.mark.parametrize(
    ("answers", "invalid"), [(WORDS, "Oftn"), (WORDS, 4), ([1, 2, 3, 5], 3.7), ([0, 1], 0.5)]
)
def test_sheet_cannot_change_a_question_type(answers, invalid, write_file):
    sheet = write_file(make_suggested_sheet([0], ["new"], q=[invalid]), "sheet.csv")
    with expect_input_error("sheet.csv, row 2", str(invalid)):
        read_panel([make_table(answers * 12), sheet])


@pytest.mark.parametrize("separator", ",;")
def test_option_numbers_are_label_sets(separator):
    answers = [answer.replace(" ", separator) for answer in ["1 2", "2", "1", "2 3", "3"]]
    assert read_panel(make_table(answers)).states == ["q=1", "q=2", "q=3"]


def test_signs_and_percentages():
    assert read_panel(make_table([-1, 1, 1, -1])).questions[0].type == "binary"
    assert read_panel(make_table(["0%", "45 %", "100%"])).scores.ravel().tolist() == [0, 45, 100]


def test_answer_that_looks_missing_is_counted_and_can_be_kept():
    table = make_table(["EU", "NA", "NA", "SA"])
    assert "NA in 2 cells means not rated" in str(read_panel(table))
    assert read_panel(table, codebook={"q": {"levels": ["EU", "NA", "SA"]}}).rating_count == 4
