"""Toloka assignment results."""

import io

import numpy as np
import pandas as pd
import pytest

from subjlab import read_panel
from tests.io.helpers import expect_input_error, list_ratings

RESULTS = """\
INPUT:text~OUTPUT:pet~GOLDEN:pet~HINT:text~ASSIGNMENT:task_id~ASSIGNMENT:assignment_id~\
ASSIGNMENT:worker_id~ASSIGNMENT:status
a~cat~~~t1~s1~w1~APPROVED
"b
c"~cat~dog~~t2~s1~w1~APPROVED
~~~~~~~
a~dog~~~t3~s2~w2~SUBMITTED

a~fox~~~t1~s3~w3~REJECTED
a~~~~t1~s4~w4~EXPIRED
""".replace("~", "\t")
EXPECTED = [("a", "w1", "pet", "cat"), ("a", "w2", "pet", "dog"), ("b\nc", "w1", "pet", "cat")]


@pytest.mark.parametrize("is_workbook", [False, True])
def test_reads_counted_answers_and_gold(write_file, is_workbook):
    path = write_file(RESULTS, "results.tsv")
    if is_workbook:
        path = write_file({"a": pd.read_csv(io.StringIO(RESULTS), sep="\t")}, "results.xlsx")
    panel = read_panel(path)
    assert list_ratings(panel) == EXPECTED
    assert panel.raters.tolist() == ["w1", "w2"]
    np.testing.assert_array_equal(panel.gold, [[np.nan], [1]])
    assert "left out 1 expired row, 1 rejected row." in " ".join(panel.notes)


def test_assignment_in_two_downloads_counts_once(write_file):
    earlier = write_file(RESULTS.replace("REJECTED", "SUBMITTED"), "earlier.tsv")
    assert list_ratings(read_panel([earlier, write_file(RESULTS, "later.tsv")])) == EXPECTED


def test_item_option_selects_task_ids(write_file):
    panel = read_panel(write_file(RESULTS, "results.tsv"), item="ASSIGNMENT:task_id")
    assert panel.items.tolist() == ["t1", "t2", "t3"]


@pytest.mark.parametrize(
    "cell", ['"{""id"": 1, ""label"": 2, ""item"": 3}"', '"a\nitem, label, b, c, d\ne"']
)
def test_input_text_does_not_displace_header(write_file, cell):
    text = f"INPUT:data\tOUTPUT:x\tASSIGNMENT:worker_id\n{cell}\t1\tw1\n{cell}\t4\tw2\n"
    assert read_panel(write_file(text, "results.tsv")).scores.tolist() == [[1], [4]]


def test_missing_worker_column_requires_anonymous(write_file):
    path = write_file("INPUT:text\tOUTPUT:x\na\t1\na\t3\n", "results.tsv")
    with expect_input_error("no column ASSIGNMENT:worker_id", "anonymous=True"):
        read_panel(path)
    assert len(read_panel(path, anonymous=True).raters) == 2
