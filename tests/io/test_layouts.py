"""Tests of layout detection and parsing."""

import pytest

from subjlab.io.layouts import ColumnRoles, Layout, detect_layout
from subjlab.io.options import ReadOptions
from subjlab.io.reader import read_panel
from tests.io.helpers import (
    EXPECTED_SOUR_RATINGS,
    expect_input_error,
    list_ratings,
    make_suggested_sheet,
)


@pytest.mark.parametrize(
    ("roles", "rater_columns", "expected_layout"),
    [
        (ColumnRoles(value_columns=("f", "label"), is_labelled=True), None, Layout.LABELLED),
        (ColumnRoles(value_columns=("ann", "bo")), "sour", Layout.RATER_COLUMNS),
        (ColumnRoles(rater_column="rater", value_columns=("sour",)), "sour", Layout.WIDE),
        (ColumnRoles(state_column="Question", value_columns=("Rating",)), None, Layout.LONG),
        (ColumnRoles(value_columns=("score", "sour")), None, Layout.WIDE),
    ],
)
def test_detect_layout(roles, rater_columns, expected_layout):
    assert detect_layout(roles, ReadOptions(rater_columns=rater_columns)) is expected_layout


def test_rater_columns_layout(write_file):
    path = write_file("item,Zoë,bo,idle\n007,0,0,\n7,1,2,\nNA,3,,\npool,,,\n")
    panel = read_panel(path, rater_columns="sour")
    assert list_ratings(panel) == EXPECTED_SOUR_RATINGS
    assert "idle" in panel.raters and "pool" in panel.items
    panel = read_panel(path)
    assert list(panel.raters) == ["rater"] and "--rater-columns" in repr(panel)
    with expect_input_error("row 3", "'bo'", "'x'"):
        read_panel(write_file("item,al,bo\na,0,1\nb,1,x\n"), rater_columns="sour")


def test_labelled_layout(write_file):
    panel = read_panel(write_file("f,g,label\n0.5,1,7\n1.5,2,\n2.5,3,2.0\n"))
    assert list_ratings(panel) == [(1, "rater", "label", 7), (3, "rater", "label", 2)]
    assert panel.features.to_numpy().tolist() == [[0.5, 1], [1.5, 2], [2.5, 3]]
    assert panel.states == ["label=2", "label=7"]
    panel = read_panel(write_file("id,f,label\na,1,\nb,2,\n"))
    assert list(panel.items) == ["a", "b"] and not panel.rated.any()


def test_known_question_overrides_metadata_name(write_file):
    ratings = write_file("item,rater,state,score\na,r,time,0\na,r,spare,1\n")
    sheet_path = write_file(
        make_suggested_sheet(["a"], ["s"], time=[2], comment=["hard"]), "next.csv"
    )
    panel = read_panel([ratings, sheet_path], ignore="spare")
    assert list_ratings(panel) == [("a", "r", "time", 0), ("a", "s", "time", 2)]


@pytest.mark.parametrize(
    ("content", "fragments"),
    [
        ("item,rater\na,r\n", ["no column of ratings"]),
    ],
)
def test_table_without_value_columns_raises_input_error(write_file, content, fragments):
    with expect_input_error("ratings.csv", *fragments):
        read_panel(write_file(content))


@pytest.mark.parametrize("option_name", ["item", "group"])
def test_label_column_cannot_be_an_id_column(write_file, option_name):
    with expect_input_error("ratings.csv", "'label'", "item or group"):
        read_panel(write_file("f,label\n1,a\n2,b\n"), **{option_name: "label"})
