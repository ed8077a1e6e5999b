"""Tests of ``read_panel`` and ``read_features`` across sources."""

import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from subjlab.io.reader import read_features, read_panel
from tests.io.helpers import (
    EXPECTED_RATINGS,
    LONG_TABLE,
    WIDE_CSV,
    WIDE_TABLE,
    expect_input_error,
    list_ratings,
    make_label_studio_export,
    make_worksheets,
)


def test_all_layouts_and_formats_produce_equal_ratings(write_file, tmp_path):
    WIDE_TABLE.to_parquet(tmp_path / "r.parquet")
    for source in (
        WIDE_TABLE,
        LONG_TABLE,
        WIDE_TABLE.set_index(["item", "rater"]),
        WIDE_TABLE.set_axis([3, 3, 9, 1, 0]),
        WIDE_TABLE.astype({"item": "category", "sour": "Int64", "sweet": object}),
        [WIDE_TABLE[:2], LONG_TABLE[LONG_TABLE.index % 5 >= 2]],
        tmp_path / "r.parquet",
        write_file(LONG_TABLE.to_csv(index=False), "long.csv"),
        write_file(WIDE_TABLE.to_csv(), "indexed.csv"),
        write_file(gzip.compress(WIDE_CSV.replace(",", "\t").encode()), "r.tsv.gz"),
        write_file({"Sheet1": WIDE_TABLE}, "one.xlsx"),
        write_file(make_worksheets(), "book.xlsx"),
        write_file(make_label_studio_export(), "export.json"),
    ):
        panel = read_panel(source)
        assert list_ratings(panel) == EXPECTED_RATINGS
        assert panel.states == ["sour", "sweet"]
        assert str(tmp_path) not in repr(panel)


def test_file_stem_is_rater_id_without_rater_column(write_file):
    paths = [write_file("item,x\na,0\n", "ann.csv"), write_file("item,x\na,2\n", "bo.csv")]
    assert list_ratings(read_panel(paths)) == [("a", "ann", "x", 0), ("a", "bo", "x", 2)]
    with expect_input_error("ann.csv is given twice"):
        read_panel(paths[:1] * 2)


def test_dataframes_keep_id_dtype_and_are_not_mutated(write_file):
    ratings = pd.DataFrame({"item": [10, 2], "rater": [1, 1], "x ": [0, 1]})
    features = pd.DataFrame({"f": [1, 2]}, pd.Index([2, 10], name="wine"))
    originals = ratings.copy(), features.copy()
    panel = read_panel(ratings, features)
    assert list_ratings(panel) == [(2, 1, "x", 1), (10, 1, "x", 0)]
    assert panel.features["f"].to_dict() == {2: 1, 10: 2}
    assert ratings.equals(originals[0]) and features.equals(originals[1])
    assert list(read_panel(ratings, write_file("item,f\n2,1\n")).items) == ["2", "10"]


@settings(derandomize=True, max_examples=15, deadline=None, database=None)
@given(st.permutations(range(len(LONG_TABLE))))
def test_panel_is_invariant_to_row_order(order):
    panel, expected = read_panel(LONG_TABLE.iloc[order]), read_panel(WIDE_TABLE)
    assert panel.questions == expected.questions
    np.testing.assert_array_equal(panel.scores, expected.scores)


def test_header_only_ratings_with_features_produce_unrated_panel(write_file):
    panel = read_panel(write_file("item,rater,x\n"), write_file("item,f\na,1\nb,2\n", "f.csv"))
    assert (list(panel.items), panel.states, panel.rated.sum()) == (["a", "b"], ["x"], 0)


def test_read_features_parses_ids_numbers_and_text(write_file):
    table = read_features(write_file("f;site;patient\n0,5;01;7\n;2;p8\n"), text=["site"])
    assert table.fillna(-1).to_numpy().tolist() == [[1, 0.5, "01", "7"], [2, -1, "2", "p8"]]
    table = read_features(write_file("f,wine\n1,007\n"), item="wine")
    assert table.to_dict("list") == {"item": ["007"], "f": [1]}
    with expect_input_error("row 3", "'big'"):
        read_features(write_file("item,f\na,1\nb,big\n"))


@pytest.mark.parametrize(
    ("name", "value"),
    [("ignore", 5), ("named", 5), ("present_above", "1"), ("present_above", np.inf)],
)
def test_invalid_option_raises_input_error(name, value):
    with expect_input_error(name):
        read_panel(WIDE_TABLE, **{name: value})
