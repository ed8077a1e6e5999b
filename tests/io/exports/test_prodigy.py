"""Tests of the Prodigy importer."""

import json

import pytest

from subjlab.io.reader import read_panel
from tests.io.helpers import expect_input_error, list_ratings

OPTIONS = [{"id": "cat"}, {"id": "dog"}]


def make_decision(input_hash, rater, answer="accept", **fields):
    """Return one line of an export."""
    return {"_input_hash": input_hash, "_session_id": rater, "answer": answer, **fields}


def make_choice(input_hash, rater, accepted, answer="accept", **fields):
    """Return one line of a choice task."""
    return make_decision(input_hash, rater, answer, options=OPTIONS, accept=accepted, **fields)


@pytest.fixture
def write_lines(write_file):
    """Return a function that writes its arguments as JSON Lines."""
    return lambda *lines, name="out.jsonl": write_file("\n".join(map(json.dumps, lines)), name)


def test_reject_of_a_label_is_the_answer_no(write_lines):
    path = write_lines(
        make_decision(-5, "set-ann", label="SPAM"),
        make_decision(-5, "set-ann", "reject", label="RUDE", _view_id="choice"),
        make_decision(-5, "other", "reject", label="SPAM", _annotator_id="set-bo"),
        make_decision(6, "set-bo", "ignore", label="SPAM"),
    )
    panel = read_panel(path)
    assert list_ratings(panel) == [
        ("-5", "set-ann", "RUDE", 0),
        ("-5", "set-ann", "SPAM", 1),
        ("-5", "set-bo", "SPAM", 0),
    ]
    assert len(panel.items) == 2
    assert "1 ignored task left out" in repr(panel) and "retest" not in repr(panel)
    assert read_panel(path, questions="SPAM").states == ["SPAM"]


def test_single_choice_leaves_out_rejected_and_empty_tasks(write_lines):
    path = write_lines(
        make_choice(1, "a", ["cat"]),
        make_choice(1, "b", ["dog"], "reject"),
        make_choice(1, "c", []),
    )
    panel = read_panel(path)
    assert list_ratings(panel) == [("1", "a", "accept", "cat")]
    assert "1 rejected choice task, 1 empty choice left out" in repr(panel)


def test_empty_multiple_choice_means_none(write_lines):
    path = write_lines(make_choice(1, "a", ["dog", "cat"]), make_choice(1, "b", []))
    assert [row[3] for row in list_ratings(read_panel(path))] == [1, 1, 0, 0]


def test_spans_of_one_text_are_separate_items(write_lines):
    path = write_lines(
        make_choice(1, "a", ["cat"], spans=[{"start": 0, "score": 0.5}], _task_hash=7),
        make_choice(1, "b", ["cat"], spans=[{"start": 0, "score": 0.6}], _task_hash=7),
        make_choice(1, "a", ["dog"], spans=[{"start": 9}], _task_hash=8),
    )
    assert [row[:2] for row in list_ratings(read_panel(path))] == [
        ("1:7", "a"),
        ("1:7", "b"),
        ("1:8", "a"),
    ]


def test_files_name_the_raters_of_unnamed_sessions(write_lines):
    first = write_lines(
        make_decision(1, "2024-01-01_10-00-00", label="X"),
        make_decision(2, "2024-01-02_10-00-00", label="X"),
        name="ann.jsonl",
    )
    second = write_lines(make_decision(1, None, label="X"), name="bo.jsonl")
    expected = [("1", "ann"), ("1", "bo"), ("2", "ann")]
    assert [row[:2] for row in list_ratings(read_panel([first, second]))] == expected


def test_decision_in_two_exports_counts_once(write_lines):
    decision = make_decision(1, "a", label="X")
    later = write_lines(decision, make_decision(2, "a", "reject", label="X"), name="later.jsonl")
    assert len(list_ratings(read_panel([write_lines(decision), later]))) == 2


def test_options_select_keys_of_meta(write_lines):
    meta = {"key": "k1", "who": "ann", "site": "north"}
    path = write_lines(make_decision(1, "s", label="X", meta=meta))
    panel = read_panel(path, item="key", rater="who", group="site")
    assert list_ratings(panel) == [("k1", "ann", "X", 1)] and "site is the group" in repr(panel)


@pytest.mark.parametrize(
    ("fields", "fragment"),
    [
        ({"versions": [], "sessions": ["a", "b"]}, "output of a Prodigy review"),
        ({"_view_id": "ner_manual", "spans": []}, "only spans"),
        ({"tokens": [], "spans": []}, "only spans"),
        ({"answer": "maybe"}, "record 1: 'answer' must be"),
        ({"answer": "ignore"}, "was ignored"),
        ({"accept": "cat"}, "'accept' must be a list"),
    ],
)
def test_unreadable_export_names_the_cause(write_lines, fields, fragment):
    with expect_input_error("out.jsonl", fragment):
        read_panel(write_lines(make_decision(1, "a") | fields))
