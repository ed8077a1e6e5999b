"""Tests of rating sheets that have one yes/no column per label."""

import pytest

from subjlab.io.reader import read_panel
from tests.io.exports.label_studio_helpers import make_choice, make_task, write_export
from tests.io.helpers import expect_input_error, list_ratings


@pytest.fixture
def read_with_sheet(write_file):
    """Return a function that reads an export beside the given rows of a sheet."""
    tasks = [make_task(1, "a", make_choice(1, "cat", "dog")), make_task(2, "b"), make_task(3, "c")]

    def read_rows(rows, **options):
        sheet_path = write_file(f"item,rater,reason,q: cat,q: dog\n{rows}", "next.csv")
        return read_panel([write_export(write_file, tasks), sheet_path], **options)

    return read_rows


def test_yes_no_columns_become_one_multilabel_answer(read_with_sheet):
    panel = read_with_sheet("1,2,unsure,Yes,no\n2,2,unsure,no,no\n3,2,unsure,,\n", questions="q")
    assert [question.type for question in panel.questions] == ["multilabel"]
    assert list_ratings(panel) == [
        ("1", "1", "q=cat", 1),
        ("1", "1", "q=dog", 1),
        ("1", "2", "q=cat", 1),
        ("1", "2", "q=dog", 0),
        ("2", "2", "q=cat", 0),
        ("2", "2", "q=dog", 0),
    ]


def test_blank_label_stays_unanswered(read_with_sheet):
    expected = [("1", "1", "q=cat", 1), ("1", "1", "q=dog", 1), ("2", "2", "q=cat", 1)]
    assert list_ratings(read_with_sheet("2,2,unsure,yes,\n")) == expected
    with expect_input_error("next.csv", "only some labels of q"):
        read_with_sheet("2,2,unsure,yes,\n", questions="q")


def test_other_answer_is_reported_with_its_cell(read_with_sheet):
    with expect_input_error("next.csv, row 2, column 'q: dog'", "'maybe' is neither yes nor no"):
        read_with_sheet("2,2,unsure,yes,maybe\n")
