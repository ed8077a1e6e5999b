"""Tests of column roles and header validation."""

import pytest

from subjlab.io.reader import read_panel
from tests.io.helpers import (
    EXPECTED_SOUR_RATINGS,
    TWO_ROW_CSV,
    WIDE_TABLE,
    expect_input_error,
    list_ratings,
)


def test_options_select_unrecognized_columns(write_file):
    path = write_file(WIDE_TABLE.rename(columns={"item": "wine", "rater": "who"}).to_csv())
    assert (
        list_ratings(read_panel(path, item="wine", rater="who", ignore="sweet"))
        == EXPECTED_SOUR_RATINGS
    )
    with expect_input_error("ratings.csv", "no rater column", "rater=", "--rater"):
        read_panel(path, item="wine")
    with expect_input_error("no item column", "item=", "--item"):
        read_panel(path, rater="who")
    with expect_input_error("ignore='swet'", "sweet"):
        read_panel(WIDE_TABLE, ignore="swet")


def test_misassigned_columns_are_reported(write_file):
    with expect_input_error("group='rater'", "which person"):
        read_panel(WIDE_TABLE, group="rater")
    with expect_input_error("no rater column", "--rater"):
        read_panel(write_file("item,who,label\na,r,cat\na,s,dog\n"))
    assert "--item" in repr(read_panel(write_file("id,wine,rater,x\n1,a,r,0\n2,a,s,1\n")))
    with expect_input_error("line 64", "quotes"):
        read_panel(write_file(TWO_ROW_CSV + "a,r,0\n" * 60 + "b,r,1,5\n"))


@pytest.mark.parametrize(
    ("content", "fragments"),
    [
        (TWO_ROW_CSV + "c,r,1,5\n", ["row 4", "without a name"]),
        (TWO_ROW_CSV + ",r,1\n", ["row 4", "item is blank"]),
        (TWO_ROW_CSV + TWO_ROW_CSV, ["row 4", "repeats the header"]),
        ("item,x\na,0\nb,1\nTotal,7\n", ["row 4", "summary"]),
        ("item,rater,x,x\na,r,0,1\n", ["two columns called 'x'"]),
        ("task,sample,rater,x\na,b,r,0\n", ["task, sample", "--item"]),
        ("", ["empty"]),
    ],
)
def test_invalid_column_error_names_file_and_location(write_file, content, fragments):
    with expect_input_error("ratings.csv", *fragments):
        read_panel(write_file(content))
