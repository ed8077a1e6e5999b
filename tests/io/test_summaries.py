"""Tests of the detection of summary rows, columns and sheets."""

import numpy as np
import pandas as pd
import pytest

from subjlab import read_panel
from subjlab.io.summaries import find_summary_rows
from tests.io.helpers import list_ratings

SCORES = pd.DataFrame(
    np.random.default_rng(0).integers(0, 5, (31, 3)),
    pd.Index([f"w{number}" for number in range(31)], name="item"),
    ["ann", "bo", "cy"],
)
EXPECTED = list_ratings(read_panel(SCORES, rater_columns="q"))


@pytest.mark.parametrize(
    "summary",
    [
        SCORES.agg(["sum"]).set_axis(["合计"]),
        SCORES.agg(["sum"]).set_axis([""]),
        SCORES.agg(["mean", "std"]).round(2).set_axis(["Mittel", "Streuung"]),
        SCORES.agg(["median"]),
        SCORES.describe(),
    ],
)
@pytest.mark.parametrize("is_first", [False, True])
def test_summary_rows_are_excluded(summary, is_first, write_file):
    table = pd.concat([summary[::-1], SCORES] if is_first else [SCORES, summary])
    panel = read_panel(write_file(table.rename_axis("item").to_csv()), rater_columns="q")
    assert list_ratings(panel) == EXPECTED
    assert "a summary of the other rows" in str(panel)


def test_summary_raters_and_items_are_excluded_in_any_layout(write_file):
    table = SCORES.assign(moyenne=SCORES.mean(axis=1).round(2), somme=SCORES.sum(axis=1))
    assert list_ratings(read_panel(table, rater_columns="q")) == EXPECTED
    sheets = {name: column.rename("q").reset_index() for name, column in table.items()}
    assert list_ratings(read_panel(write_file(sheets, "ratings.xlsx"))) == EXPECTED
    table = pd.concat([SCORES, SCORES.agg(["sum"]).set_axis(["Summe"])]).rename_axis("item")
    long = table.reset_index().melt("item", var_name="rater", value_name="q")
    assert list_ratings(read_panel(long)) == EXPECTED


def test_ordinary_ratings_are_not_summaries():
    rng = np.random.default_rng(1)
    for _ in range(200):
        shape = rng.integers(4, 25), rng.integers(2, 7)
        scores = (3 + rng.normal(size=(shape[0], 1)) + rng.normal(0, 0.5, shape)).round().clip(1, 5)
        assert not len(find_summary_rows(scores, range(shape[0])))


@pytest.mark.parametrize("agreeing_count", [2, 3, 4])
@pytest.mark.parametrize("silent_count", [1, 4])
@pytest.mark.parametrize("score", [1, 3])
def test_raters_who_agree_on_a_rare_state_are_not_summaries(agreeing_count, silent_count, score):
    scores = np.zeros((300, agreeing_count + silent_count))
    scores[:10, :agreeing_count] = score
    table = pd.DataFrame(scores).add_prefix("r").reset_index(names="item")
    assert len(read_panel(table, rater_columns="q").raters) == scores.shape[1]
