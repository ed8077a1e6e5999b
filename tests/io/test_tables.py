"""Tests of header detection and size limits."""

import gzip

import pandas as pd
import pytest

from subjlab.io.reader import read_panel
from subjlab.io.tables import SIZE_LIMITS, find_header_row
from tests.io.helpers import (
    WIDE_CSV,
    expect_input_error,
)


@pytest.mark.parametrize("unit", list(SIZE_LIMITS))
def test_exceeding_size_limit_raises_input_error(write_file, monkeypatch, unit):
    path = write_file(gzip.compress((WIDE_CSV + "\n" * 900).encode()), "r.csv.gz")
    monkeypatch.setitem(SIZE_LIMITS, unit, 500 if unit == "bytes" else 1)
    with expect_input_error("over the limit", unit):
        read_panel(path, pd.DataFrame({"item": ["7"], "f": 1, "g": 2}))


@pytest.mark.parametrize(
    ("rows", "expected_index"),
    [
        ([["Item", ""], ["item", "x"], ["a", "1"]], 1),
        ([["Title", ""], ["wine", "x"], ["a", "1"]], 1),
        ([["item"], ["a"]], 0),
        ([[""]], 0),
    ],
)
def test_find_header_row_skips_titles(rows, expected_index):
    assert find_header_row(rows, {"item"}) == expected_index


def test_each_named_answer_counts_towards_the_score_limit(monkeypatch):
    monkeypatch.setitem(SIZE_LIMITS, "scores, counting each named answer", 50)
    table = pd.DataFrame({"item": range(10), "label": list("abcde") * 2})
    assert len(read_panel(table).states) == 5
    with expect_input_error("over the limit of 50"):
        read_panel(table.assign(label=list("abcdefabcd")))
