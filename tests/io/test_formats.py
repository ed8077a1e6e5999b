"""Tests of file decoding."""

from datetime import date, time

import openpyxl
import pandas as pd
import pytest

from subjlab.io.formats import read_tables
from subjlab.io.reader import read_panel
from tests.io.helpers import (
    EXPECTED_RATINGS,
    LONG_TABLE,
    WIDE_CSV,
    WIDE_TABLE,
    expect_input_error,
    list_ratings,
)


@pytest.mark.parametrize(
    "content",
    [
        WIDE_CSV.replace(",", ";").replace(".", ","),
        WIDE_CSV.replace("2.5", '"2,5"'),
        *(WIDE_CSV.encode(encoding) for encoding in ("utf-8-sig", "cp1252", "utf-16")),
        WIDE_CSV.replace("\n", "\r"),
        WIDE_CSV.replace("\n", "\r\n"),
        "Tasting; March, 2024\n\n" + WIDE_CSV,
        "Tasting,,,\n,,,\n" + WIDE_CSV + ",,,\n\n",
        "".join(f",{line},,\n" for line in WIDE_CSV.splitlines()),
        WIDE_CSV.replace(",", " , "),
        WIDE_CSV.replace("1,\n", "1,n/a\n"),
        WIDE_CSV.replace("1,\n", "1\n"),
        WIDE_CSV.replace("item,rater", "Task,WORKER_ID"),
        LONG_TABLE.to_csv(index=False, header=["Sample", "Judge", "State", "Rating"]),
        WIDE_TABLE.assign(id=range(5), Comment="fine", when="2024-03-01 10:00").to_csv(index=False),
    ],
)
def test_csv_variants_produce_equal_ratings(write_file, content):
    assert list_ratings(read_panel(write_file(content))) == EXPECTED_RATINGS


def test_numeric_workbook_ids_match_csv_ids(write_file):
    workbook_path = write_file(
        {"Sheet1": pd.DataFrame({"item": [1.0, 2.0], "x": [0, 1]})}, "book.xlsx"
    )
    panel = read_panel(workbook_path, write_file("item,f\n2,20\n1,10\n", "f.csv"))
    assert panel.features["f"].to_dict() == {"1": 10, "2": 20}


@pytest.mark.parametrize("name", ["r.xlsx", "r.parquet", "r.csv.gz", "r.json"])
def test_corrupt_file_raises_input_error(write_file, name):
    with expect_input_error(name, "cannot be read"):
        read_panel(write_file("[oops", name))


def test_missing_file_directory_and_unsupported_json_raise_input_error(write_file, tmp_path):
    with expect_input_error("no.csv", "no such file"):
        read_panel(tmp_path / "no.csv")
    with expect_input_error("directory"):
        read_panel(tmp_path)
    with expect_input_error("r.json", "list of objects"):
        read_panel(write_file("[1, 2]", "r.json"))


@pytest.mark.parametrize(
    ("content", "fragments"),
    [
        (b"PK\x03\x04\0\0\x81", ["not text"]),
    ],
)
def test_binary_content_raises_input_error(write_file, content, fragments):
    with expect_input_error("ratings.csv", *fragments):
        read_panel(write_file(content))


@pytest.mark.filterwarnings("error::DeprecationWarning")
def test_workbook_cells_are_read_as_text_with_original_row_numbers(tmp_path):
    workbook = openpyxl.Workbook()
    sheet = workbook.active
    sheet.append([])
    sheet.append(["item", "whole", "fraction", "flag", "day", "clock", "merged", "blank"])
    sheet.append(["007", 3.0, 2.5, True, date(2024, 3, 1), time(10, 30), "x"])
    sheet.merge_cells("G3:H3")
    workbook.save(tmp_path / "cells.xlsx")
    (table,) = read_tables(tmp_path / "cells.xlsx", "ratings", {"item"})
    expected = ["007", "3", "2.5", "True", "2024-03-01 00:00:00", "10:30:00", "x", ""]
    assert table.cells.fillna("").to_numpy().tolist() == [expected]
    assert table.row_labels[table.cells.index[0]] == 3
