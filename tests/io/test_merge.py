"""Tests of merging ratings across rows and tables."""

import pandas as pd
import pytest

from subjlab.io.reader import read_panel
from tests.io.helpers import (
    EXPECTED_RATINGS,
    EXPECTED_SOUR_RATINGS,
    LONG_TABLE,
    TWO_ROW_CSV,
    WIDE_TABLE,
    expect_input_error,
    list_ratings,
    make_label_studio_export,
    make_suggested_sheet,
    make_worksheets,
)


@pytest.mark.parametrize("row", ["a,r,x,2\n", "a,r,x,0\n"])
def test_retests_are_kept(write_file, row):
    panel = read_panel(write_file("item,rater,state,score\na,r,x,0\n" + row))
    assert panel.scores.ravel().tolist() == [0, int(row[-2])] and "1 retest" in repr(panel)


@pytest.mark.parametrize("score", [None, 4])
def test_suggested_sheet_merges_with_every_layout(write_file, score):
    sheet_path = write_file(
        make_suggested_sheet(["NA", "7"], ["bo", "cy"], sour=[score, None]), "next.csv"
    )
    rater_columns_table = WIDE_TABLE.pivot(index="item", columns="rater", values="sour")
    for source, options in (
        (LONG_TABLE, {}),
        (WIDE_TABLE.rename(columns={"item": "wine"}), {"item": "wine"}),
        (rater_columns_table, {"rater_columns": "sour"}),
        (write_file(make_worksheets(), "book.xlsx"), {}),
        (write_file(make_label_studio_export(), "export.json"), {}),
    ):
        panel = read_panel([source, sheet_path], **options)
        new_ratings = [] if score is None else [("NA", "bo", "sour", 4)]
        assert [row for row in list_ratings(panel) if row[2] == "sour"] == sorted(
            EXPECTED_SOUR_RATINGS + new_ratings
        )
        assert set(panel.raters) == {"Zoë", "bo"}


def test_suggested_sheet_merges_with_labelled_table(write_file):
    sheet_path = write_file(make_suggested_sheet([2], ["rater"], label=["dog"]), "next.csv")
    panel = read_panel([write_file("f,label\n1,cat\n2,\n"), sheet_path])
    assert panel.xy("label")[1].to_dict() == {"1": "cat", "2": "dog"}


def test_anonymous_blank_raters_get_first_unused_id(write_file):
    sheet_path = write_file(
        make_suggested_sheet(["NA", "NA", "7"], None, sour=[1, 2, 3]), "next.csv"
    )
    added_ratings = set(list_ratings(read_panel([WIDE_TABLE, sheet_path], anonymous=True))) - set(
        EXPECTED_RATINGS
    )
    assert added_ratings == {
        ("NA", "bo", "sour", 1),
        ("NA", "reading 3", "sour", 2),
        ("7", "reading 3", "sour", 3),
    }


def test_questions_match_case_insensitively_and_similar_names_are_reported(write_file):
    panel = read_panel([write_file(TWO_ROW_CSV), write_file("item,rater,X\na,R,2\n", "more.csv")])
    assert panel.states == ["x"] and "look alike but are kept apart: R, r" in repr(panel)
    assert read_panel(write_file("item,rater,x,X\na,r,0,1\n")).states == ["X", "x"]


@pytest.mark.parametrize(
    ("content", "fragments"),
    [
        (TWO_ROW_CSV + "c,,1\n", ["row 4", "--anonymous"]),
    ],
)
def test_blank_rater_raises_input_error(write_file, content, fragments):
    with expect_input_error("ratings.csv", *fragments):
        read_panel(write_file(content))


@pytest.mark.parametrize("score", [5, 44, -1])
def test_suggested_score_outside_scale_is_refused_at_its_cell(write_file, score):
    path = write_file(make_suggested_sheet(["NA"], ["bo"], sour=[score]), "next.csv")
    with expect_input_error("next.csv, row 2, column 'sour'", f"'{score}'", "0 to 3", "--codebook"):
        read_panel([WIDE_TABLE, path])
    panel = read_panel([WIDE_TABLE, path], codebook={"sour": {"range": [-1, 50]}})
    assert ("NA", "bo", "sour", score) in list_ratings(panel)


def test_suggested_score_may_extend_rarely_reached_ceiling_without_moving_threshold(write_file):
    path = write_file(make_suggested_sheet(["NA"], ["bo"], sour=[4]), "next.csv")
    before, after = (
        read_panel(sources).questions[0] for sources in (WIDE_TABLE, [WIDE_TABLE, path])
    )
    assert (before.high, after.high) == (3, 4)
    assert after.present_above == before.present_above
    with expect_input_error("next.csv", "'4'"):
        read_panel([pd.concat([WIDE_TABLE] * 5), path])
