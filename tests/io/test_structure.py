"""Tests of layouts that are told by their structure, and of files as users save them."""

import unicodedata

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from subjlab import assess, plan, read_panel
from subjlab.io import build_rating_sheet
from subjlab.io.csv_export import format_csv
from tests.io.helpers import expect_input_error, list_ratings

RNG = np.random.default_rng(0)
WIDE = pd.DataFrame({"item": np.repeat(list("abcdefghijkl"), 2), "rater": ["ann", "bo"] * 12})
WIDE[["sour", "sweet"]] = RNG.integers(0, 4, (12, 2)).repeat(2, 0) + RNG.integers(0, 2, (24, 2))
EXPECTED = list_ratings(read_panel(WIDE))
BY_QUESTION = WIDE.pivot(index="item", columns="rater")
BY_RATER = BY_QUESTION.swaplevel(axis=1).sort_index(axis=1)


@pytest.mark.parametrize("names", [("variable", "value"), ("Merkmal", "Stärke")])
def test_long_layout_is_told_by_structure(names):
    long = WIDE.melt(["item", "rater"], var_name=names[0], value_name=names[1])
    assert list_ratings(read_panel(long)) == EXPECTED
    assert read_panel(long[1:]).rating_count == len(EXPECTED) - 1
    by_rater = long.pivot(index=["item", names[0]], columns="rater", values=names[1])
    assert list_ratings(read_panel(by_rater.reset_index(), rater_columns="q")) == EXPECTED


def test_occasions_are_retests_and_other_keys_are_ambiguous():
    table = pd.concat([WIDE.assign(Session=1), WIDE.assign(Session=2)])
    assert list_ratings(read_panel(table)) == sorted(EXPECTED * 2)
    table["glass"] = table.pop("Session").map({1: "left", 2: "right"})
    with expect_input_error("once for each value of 'glass'", "ignore='glass'"):
        read_panel(table)
    assert list_ratings(read_panel(table, ignore="glass")) == sorted(EXPECTED * 2)


@pytest.mark.parametrize(
    "header",
    [
        ",ann,,bo,\nitem,sour,sweet,sour,sweet\n",
        "wine,ann,ann,bo,bo\n,sour,sweet,sour,sweet\n",
        "rater,ann,ann,bo,bo\nquestion,sour,sweet,sour,sweet\nitem,,,,\n",
    ],
)
def test_header_of_raters_above_questions(header, write_file):
    assert list_ratings(read_panel(write_file(header + BY_RATER.to_csv(header=False)))) == EXPECTED


def test_header_of_questions_above_raters(write_file):
    assert list_ratings(read_panel(write_file(BY_QUESTION.to_csv()))) == EXPECTED
    text = ",sour,,sweet,\nitem,ann,bo,ann,bo\n" + BY_QUESTION.to_csv(header=False)
    assert list_ratings(read_panel(write_file(text))) == EXPECTED


def test_row_of_descriptions_is_excluded(write_file):
    text = "item,rater,sour,sweet\nWine,Taster,Sour?,0 to 4\n" + WIDE.to_csv(
        index=False, header=False
    )
    assert list_ratings(read_panel(write_file(text))) == EXPECTED


def test_sheets_of_rater_columns_are_questions_unless_their_items_differ(write_file):
    sheets = {name: BY_QUESTION[name].reset_index() for name in ("sour", "sweet")}
    assert list_ratings(read_panel(write_file(sheets, "a.xlsx"), rater_columns="q")) == EXPECTED
    batches = {"first": sheets["sour"][:6], "second": sheets["sour"][6:]}
    assert read_panel(write_file(batches, "b.xlsx"), rater_columns="q").states == ["q"]


def test_hidden_sheets_are_skipped_and_merged_cells_filled(write_file):
    path = write_file({"new": WIDE, "old": WIDE}, "ratings.xlsx")
    workbook = openpyxl.load_workbook(path)
    workbook["old"].sheet_state = "hidden"
    for row in range(2, 26, 2):
        workbook["new"].merge_cells(f"A{row}:A{row + 1}")
    workbook.save(path)
    panel = read_panel(path)
    assert list_ratings(panel) == EXPECTED
    assert "hidden sheets old" in str(panel)


def test_blank_among_ticks_in_rater_columns_is_absent():
    table = pd.DataFrame({"item": [1, 2, 3], "ann": ["x", None, None], "bo": ["x", "x", None]})
    assert read_panel(table, rater_columns="q").scores.ravel().tolist() == [1, 1, 0, 1, 0, 0]


def test_spellings_merge_unless_one_rater_uses_both():
    decomposed = unicodedata.normalize("NFD", "É")
    table = pd.DataFrame(
        {
            "item": ["é", decomposed, "1", "1.0", "007", "7", "x", "X"],
            "rater": ["ann", "bo", "ann", "Bo", "ann", "bo", "ann", "ann"],
            "q": ["big cat", "Big  Cat", "big cat", "dog", "dog", "DOG", "dog", "dog"],
        }
    )
    panel = read_panel(table)
    assert len(panel.items) == 6
    assert panel.raters.tolist() == ["ann", "bo"]
    assert panel.states == ["q=big cat", "q=dog"]
    assert "1.0 as 1" in str(panel)


def test_question_named_reason_survives_a_sheet(write_file):
    table = WIDE.assign(reason=["price", "taste", "taste"] * 8)
    panel = read_panel(table)
    sheet = build_rating_sheet(panel, plan(panel, 2, raters=["cy"])).assign(reason="price")
    extended = read_panel([table, write_file(format_csv(sheet))])
    assert extended.states == ["reason=price", "reason=taste", "sour", "sweet"]
    assert extended.rating_count == panel.rating_count + 2


def test_column_of_truths_does_not_raise_reliability():
    table = WIDE.assign(truth=np.repeat([0, 1] * 6, 2))
    panel = read_panel(table)
    assert "gold='truth'" in str(panel)
    expected = assess(read_panel(WIDE)).raters["reliability"]
    assert assess(panel).raters["reliability"].tolist() == pytest.approx(expected.tolist())


def test_questions_and_exclude_raters():
    panel = read_panel(WIDE, questions="SOUR", exclude_raters="ann")
    assert list_ratings(panel) == [row for row in EXPECTED if row[1:3] == ("bo", "sour")]
    assert panel.raters.tolist() == ["bo"]
    with expect_input_error("exclude_raters='cy'", "ann, bo"):
        read_panel(WIDE, exclude_raters=["cy"])


def test_encoding_applies_to_files_without_a_byte_order_mark(write_file):
    path = write_file("item,rater,q\na,张伟,0\n".encode("gbk"))
    marked = write_file("\ufeffitem,rater,q\nb,张伟,1\n", "more.csv")
    assert "as in 'ÕÅÎ°'; if that is garbled, say encoding" in str(read_panel(path))
    assert read_panel([path, marked], encoding="gbk").raters.tolist() == ["张伟"]
    with expect_input_error("not text in ascii"):
        read_panel(path, encoding="ascii")
    with expect_input_error("no text encoding 'gkb'"):
        read_panel(path, encoding="gkb")


@pytest.mark.parametrize("delimiter", ",\t|")
def test_stray_quote_is_refused_but_a_quoted_line_break_is_not(delimiter, write_file):
    text = 'item,rater,q,note\na,ann,1,"open\na,bo,2,x\nb,ann,0,close"\nb,bo,0,ok\n'
    with expect_input_error("row 2", "quote"):
        read_panel(write_file(text.replace(",", delimiter)))
    text = text.replace("a,bo,2,x\nb,ann,0,", "")
    assert read_panel(write_file(text.replace(",", delimiter))).rating_count == 2


def test_large_parquet_ids_beside_a_null_stay_distinct(tmp_path):
    columns = {"item": [1, 1, 2], "rater": [2**53, 2**53 + 1, None], "q": [0, 1, None]}
    parquet.write_table(pa.table(columns), tmp_path / "ratings.parquet")
    assert read_panel(tmp_path / "ratings.parquet").raters.tolist() == [2**53, 2**53 + 1]


def test_features_without_a_header_or_with_long_text(write_file):
    with expect_input_error("features.csv has no header"):
        read_panel(WIDE, write_file("a,0,0,1.5\nb,1,0,2\n", "features.csv"))
    texts = [f"{number % 60} " + "long text " * 200 for number in range(200)]
    panel = read_panel(WIDE, pd.DataFrame({"item": [*"ab", *range(198)], "review": texts}))
    assert "left out review (free text" in str(panel)
