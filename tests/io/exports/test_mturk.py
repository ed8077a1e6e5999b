"""MTurk batch results."""

import csv
import io
import json

import pandas as pd
import pytest

from subjlab import read_panel
from tests.io.helpers import expect_input_error, list_ratings


def format_batch(names, *rows):
    """Return a batch CSV. A row is (HIT, assignment, worker, status, *cells under ``names``)."""
    file = io.StringIO()
    writer = csv.writer(file, quoting=csv.QUOTE_ALL)
    header = ["HITId", "AssignmentId", "WorkerId", "AssignmentStatus", *names.split()]
    writer.writerows([[*header, "Approve", "Reject"], *rows])
    return file.getvalue()


def format_approved(names, *rows, prefix=""):
    """Return a batch CSV of approved rows, each (HIT, worker, *cells under ``names``)."""
    full_rows = [
        (prefix + hit, f"{prefix}A{index}", worker, "Approved", *cells)
        for index, (hit, worker, *cells) in enumerate(rows)
    ]
    return format_batch(names, *full_rows)


BATCH = format_batch(
    "Input.label Input.image_url Answer.sweet Answer.comments",
    ("H1", "A1", "W1", "Approved", "cat", "a.png", "3", "{}"),
    ("H1", "A2", "W2", "Submitted", "cat", "a.png", "1", "nice"),
    ("H2", "A3", "W1", "Rejected", "dog", "b.png", "5", "{}"),
    ("H2", "A4", "W2", "Approved", "dog", "b.png", "2", "{}"),
    ("H2", "A5", "W3", "Approved", "dog", "b.png", "{}", "{}"),
)
EXPECTED = [("a.png", "W1", "sweet", 3), ("a.png", "W2", "sweet", 1), ("b.png", "W2", "sweet", 2)]


@pytest.mark.parametrize("container", ["csv", "xlsx", "frame"])
def test_reads_answers_without_rejected_work(write_file, container):
    frame = pd.read_csv(io.StringIO(BATCH))
    sources = {"csv": write_file(BATCH), "xlsx": write_file({"a": frame}, "a.xlsx"), "frame": frame}
    panel = read_panel(sources[container])
    assert list_ratings(panel) == EXPECTED
    assert "left out 1 rejected row." in " ".join(panel.notes)
    assert "comments (free text)" in " ".join(panel.notes)


@pytest.mark.parametrize(
    ("item", "expected"),
    [("HITId", ["H1", "H2"]), ("label", ["cat", "dog"]), ("Input.label", ["cat", "dog"])],
)
def test_item_option_overrides_key(write_file, item, expected):
    assert read_panel(write_file(BATCH), item=item).items.tolist() == expected


def test_group_and_question_options_accept_both_spellings(write_file):
    panel = read_panel(write_file(BATCH), group="label", questions="sweet")
    assert list_ratings(panel) == EXPECTED
    assert len(set(panel.groups)) == 2
    assert read_panel(write_file(BATCH), questions="Answer.sweet").states == ["Answer.sweet"]
    assert read_panel(write_file(BATCH), named="Answer.sweet").questions[0].type == "nominal"


@pytest.mark.parametrize("step", [1, -1])
def test_later_status_of_duplicate_assignment_wins(write_file, step):
    earlier = write_file(BATCH.replace("Rejected", "Submitted"), "earlier.csv")
    assert list_ratings(read_panel([earlier, write_file(BATCH)][::step])) == EXPECTED


def test_batches_join_on_content_if_row_numbers_collide(write_file):
    names = "Input.id Input.text Answer.x"
    first = format_approved(names, ("H1", "W1", 1, "p", 1), ("H2", "W1", 2, "q", 2))
    second = format_approved(names, ("H1", "W2", 1, "q", 3), ("H2", "W2", 2, "r", 4), prefix="n")
    assert list_ratings(read_panel([write_file(first), write_file(second, "b.csv")])) == [
        ("p", "W1", "x", 1),
        ("q", "W1", "x", 2),
        ("q", "W2", "x", 3),
        ("r", "W2", "x", 4),
    ]


def test_conflicting_text_key_requires_item_option(write_file):
    names = "Input.clip_id Input.url Answer.x"
    first = format_approved(names, ("H1", "W1", "c1", "p", 1), ("H2", "W1", "c2", "q", 2))
    second = format_approved(names, ("H1", "W2", "c1", "r", 3), prefix="n")
    paths = [write_file(first), write_file(second, "b.csv")]
    with expect_input_error("different inputs", "item='clip_id'"):
        read_panel(paths)
    assert read_panel(paths, item="clip_id").items.tolist() == ["c1", "c2"]


def test_numbered_inputs_with_one_answer_are_one_item(write_file):
    rows = [("H1", "W1", "a", "b", 1), ("H2", "W1", "a", "c", 2), ("H3", "W1", "b", "c", 3)]
    panel = read_panel(write_file(format_approved("Input.s1 Input.s2 Answer.same", *rows)))
    assert panel.items.tolist() == ["a | b", "a | c", "b | c"]


def test_numbered_columns_are_several_items(write_file):
    names = "Input.hit_no Input.text_1 Input.text_2 Answer.x_1 Answer.x_2 Answer.age"
    rows = [("H1", "W1", 1, "p", "q", 1, 2, 30), ("H2", "W2", 2, "q", "", 3, "", 40)]
    path = write_file(format_approved(names, *rows))
    expected = [("p", "W1", "x", 1), ("q", "W1", "x", 2), ("q", "W2", "x", 3)]
    assert list_ratings(read_panel(path)) == expected
    assert list_ratings(read_panel(path, item="Input.text_1")) == expected
    assert read_panel(path, item="HITId", ignore="age").states == ["x_1", "x_2"]


def test_invalid_cell_is_reported_in_its_source_column(write_file):
    names = "Input.t1 Input.t2 Answer.x1 Answer.x2"
    rows = [("H1", "W1", "p", "q", 1, 2), ("H1", "W2", "p", "q", 3, "4x")]
    with expect_input_error("row 3, column 'Answer.x2'", "'4x'"):
        read_panel(write_file(format_approved(names, *rows)))


FORMS = [
    {"tone": {"warm": True, "cold": False}, "tag": {"a": True, "b": True}, "ok": {"on": True}},
    {"tone": {"warm": False, "cold": True}, "tag": {"a": False, "b": False}, "ok": {"on": False}},
    {"tone": {"warm": False, "cold": False}, "tag": {"a": False, "b": True}, "ok": {"on": False}},
]


@pytest.mark.parametrize("is_json", [False, True])
def test_flags_become_radio_and_checkbox_questions(write_file, is_json):
    if is_json:
        names, cells = "Answer.taskAnswers", [[json.dumps([form])] for form in FORMS]
    else:
        flags = pd.json_normalize(FORMS).add_prefix("Answer.")
        names, cells = " ".join(flags), flags.map(json.dumps).to_numpy().tolist()
    rows = [("H1", f"W{index}", "p", *row) for index, row in enumerate(cells)]
    panel = read_panel(write_file(format_approved(f"Input.text {names}", *rows)))
    assert [question.name for question in panel.questions] == ["ok", "tag", "tone"]
    assert panel.questions[2].answers == ("cold", "warm")
    scores = pd.DataFrame(panel.scores).fillna(-1).to_numpy().tolist()
    assert scores == [[1, 1, 1, 1], [0, 0, 0, 0], [0, 0, 1, -1]]


def test_classifier_answer_is_read_and_regions_and_addresses_are_not(write_file):
    names = "Input.text Answer.tone.label Answer.result.boxes Answer.contact"
    rows = [
        ("H1", "W1", "p", "warm", '[{"top": 1}]', "ann@example.org"),
        ("H1", "W2", "p", "cold", "[]", "bo@example.org"),
    ]
    panel = read_panel(write_file(format_approved(names, *rows)))
    assert list_ratings(panel) == [("p", "W1", "tone", "warm"), ("p", "W2", "tone", "cold")]
    assert "result.boxes (regions or other nested lists); contact (personal" in str(panel.notes)


def test_item_columns_reads_answer_columns_as_items(write_file):
    path = write_file(format_approved("Answer.a Answer.b", ("H1", "W1", 1, 4)))
    expected = [("a", "W1", "liking", 1), ("b", "W1", "liking", 4)]
    assert list_ratings(read_panel(path, item_columns="liking")) == expected


@pytest.mark.parametrize(
    ("names", "row", "fragment"),
    [
        ("Answer.taskAnswers", ("Approved", '[{"x": '), "expected a JSON list with one object"),
        ("Answer.x", ("Pending", "1"), "'Pending' is not a status"),
        ("Answer.x", ("Rejected", "1"), "no submitted or approved work"),
        ("Answer.x", ("Submitted", "1", "", "too fast"), "no submitted or approved work"),
        ("Answer.surveycode", ("Approved", "123"), "no answer that is a rating"),
    ],
)
def test_invalid_batch_raises_input_error(write_file, names, row, fragment):
    with expect_input_error(fragment):
        read_panel(write_file(format_batch(names, ("H1", "A1", "W1", *row))))
