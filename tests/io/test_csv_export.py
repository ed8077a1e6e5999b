"""Tests of CSV formula escaping, quoting and round trips."""

import csv
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from subjlab.io.csv_export import format_csv, unescape_formulas
from subjlab.io.reader import read_panel

TEXT_STRATEGY = st.text("=+-@'\",;\t\r\n 07aé漢", max_size=6)


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\tx", "＝1", "'=1"])
def test_formulas_are_escaped_in_cells_and_headers(text):
    rows = list(csv.reader(io.StringIO(format_csv(pd.DataFrame({text: [text]})))))
    assert rows == [["'" + text]] * 2


def test_numbers_and_blanks_are_not_escaped():
    table = pd.DataFrame(
        {
            "text": ["-1", "007", None],
            "float": [-0.5, np.nan, 2.25],
            "int": pd.array([-1, None, 3], dtype="Int64"),
            "mixed": [-1, "=a", True],
            "kind": pd.Categorical(["@a", None, "x;=1"]),
        },
        index=[5, 5, 1],
    )
    assert format_csv(table) == (
        "text,float,int,mixed,kind\n-1,-0.5,-1,-1,'@a\n007,,,'=a,\n,2.25,3,True,\"x;=1\"\n"
    )
    assert format_csv(table.head(0)) == "text,float,int,mixed,kind\n"


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(st.lists(TEXT_STRATEGY, min_size=1, max_size=10))
def test_text_round_trips_through_csv_reader(texts):
    csv_text = format_csv(pd.DataFrame({"a": texts, "b": 1}))
    cells = [row[0] for row in csv.reader(io.StringIO(csv_text, newline=""))][1:]
    assert unescape_formulas(pd.Series(cells, dtype="str")).tolist() == texts


@settings(derandomize=True, max_examples=30, deadline=None, database=None)
@given(st.lists(TEXT_STRATEGY.map(str.strip).filter(bool), min_size=1, max_size=4, unique=True))
def test_names_round_trip_through_read_panel(tmp_path_factory, names):
    answers = [name + "z" for name in names]
    path = tmp_path_factory.getbasetemp() / "names.csv"
    table = pd.DataFrame({"item": names, "rater": names, names[0]: answers})
    path.write_text(format_csv(table), "utf-8", newline="")
    panel = read_panel(path, named=names[0])
    assert set(panel.items) == set(panel.raters) == set(names)
    assert set(panel.states) == {f"{names[0]}={answer}" for answer in answers}
