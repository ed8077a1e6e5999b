"""Tests of id validation across tables."""

import pytest

from subjlab.io.reader import read_panel
from tests.io.helpers import expect_input_error, make_suggested_sheet


def test_ids_without_leading_zeros_raise_input_error(write_file):
    ratings = write_file("item,rater,x\n007,01,0\n008,02,1\n")
    with expect_input_error("next.csv, row 2", "'7'", "Excel turns 007 into 7"):
        read_panel([ratings, write_file(make_suggested_sheet([7], ["02"], x=[1]), "next.csv")])
    with expect_input_error("next.csv, row 2", "rater '2'", "leading zeros"):
        read_panel([ratings, write_file(make_suggested_sheet(["007"], [2], x=[1]), "next.csv")])


@pytest.mark.parametrize(
    ("content", "fragments"),
    [
        ("item,rater,x\n", ["no rows"]),
    ],
)
def test_header_only_ratings_raise_input_error(write_file, content, fragments):
    with expect_input_error("ratings.csv", *fragments):
        read_panel(write_file(content))
