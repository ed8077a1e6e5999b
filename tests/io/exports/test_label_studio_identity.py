"""Tests of the identity of tasks, annotations and people across Label Studio exports."""

import pytest

from subjlab.io.reader import read_panel
from tests.io.exports.label_studio_helpers import make_choice, make_task, write_export
from tests.io.helpers import list_ratings


@pytest.fixture
def read_exports(write_file):
    """Return a function that reads two lists of tasks as the exports ``ann`` and ``bo``."""

    def read_tasks(first, second, formats=("json", "json"), **options):
        paths = [
            write_export(write_file, tasks, export_format, stem)
            for tasks, export_format, stem in zip(
                (first, second), formats, ("ann", "bo"), strict=True
            )
        ]
        return read_panel(paths, **options)

    return read_tasks


def list_answers(panel):
    """Return each rating as ``item rater answer``."""
    return [f"{item} {rater} {answer}" for item, rater, _, answer in list_ratings(panel)]


@pytest.mark.parametrize("formats", [("json", "json"), ("csv", "csv"), ("json-min", "csv")])
def test_uploads_to_separate_servers_join_and_raters_are_named_after_files(read_exports, formats):
    def make_tasks(first_id, prefix, answers):
        return [
            make_task(first_id + n, {"image": f"{prefix}{n}-{n}.jpg"}, make_choice(1, answer))
            for n, answer in enumerate(answers)
        ]

    first = make_tasks(1, "/data/upload/1/0a1b2c3", "xxy")
    second = make_tasks(41, "http://localhost:8080/data/upload/9/ffeedd0", "xyy")
    expected = ["1 ann x", "1 bo x", "2 ann x", "2 bo y", "3 ann y", "3 bo y"]
    assert list_answers(read_exports(first, second, formats)) == expected


def test_tasks_join_by_data_and_never_by_id_alone(read_exports):
    first = [make_task(1, "A", make_choice(1, "x")), make_task(2, "B", make_choice(1, "y"))]
    second = [make_task(1, "B", make_choice(2, "y")), make_task(2, "C", make_choice(2, "x"))]
    assert list_answers(read_exports(first, second)) == ["1 1 x", "2 1 y", "2 2 y", "bo:2 2 x"]


def test_shared_category_field_does_not_join_different_tasks(read_exports):
    first = [make_task(n, {"text": f"t{n}", "lang": "en"}, make_choice(1, "x")) for n in (1, 2)]
    second = [make_task(n, {"title": f"u{n}", "lang": "en"}, make_choice(2, "y")) for n in (3, 4)]
    assert len(read_exports(first, second).items) == 4


@pytest.mark.parametrize("formats", [("json", "json"), ("json", "csv"), ("json-min", "json")])
def test_overlapping_exports_count_the_latest_version_once(read_exports, formats):
    def annotate(number, answer, updated_at="2025-01"):
        return make_choice(
            1, answer, id=number, created_at=f"2024-0{number}", updated_at=updated_at
        )

    first = [make_task(n, f"t{n}", annotate(n, "x")) for n in (1, 2, 3)]
    second = [
        first[0],
        make_task(2, "t2", annotate(2, "y", "2025-02")),
        make_task(4, "t4", annotate(4, "y")),
    ]
    panel = read_exports(first, second, formats)
    assert list_answers(panel) == ["1 1 x", "2 1 y", "3 1 x", "4 1 y"]
    assert "counts once" in repr(panel)


def test_rejection_in_json_applies_to_the_copy_in_csv(read_exports):
    rejected = make_choice(1, "x", id=1, reviews=[{"accepted": False}])
    tasks = [make_task(1, "A", rejected, make_choice(2, "y", id=2))]
    assert list_answers(read_exports(tasks, tasks, ("csv", "json"))) == ["1 2 y"]


@pytest.mark.parametrize(
    ("attributes", "answer"), [({"created_at": "2025-02"}, "x"), ({"created_at": "2025-01"}, "y")]
)
def test_equal_ids_on_separate_servers_are_not_copies(read_exports, attributes, answer):
    first = [make_task(1, "A", make_choice(1, "x", id=1, created_at="2025-01"))]
    second = [make_task(1, "A", make_choice(1, answer, id=1, **attributes))]
    assert list_answers(read_exports(first, second)) == ["1 ann x", f"1 bo {answer}"]


def test_batches_from_one_server_keep_user_numbers(read_exports):
    first = [make_task(1, "A", make_choice(1, "x", id=1))]
    second = [make_task(2, "B", make_choice(1, "y", id=2))]
    assert list_answers(read_exports(first, second)) == ["1 1 x", "2 1 y"]


def test_emails_identify_people_across_servers(read_exports):
    first = [make_task(1, "A", make_choice({"id": 1, "email": "cy@example.com"}, "x"))]
    second = [make_task(1, "B", make_choice({"id": 7, "email": "cy@example.com"}, "y"))]
    assert list(read_exports(first, second).raters) == ["cy@example.com"]


def test_note_names_the_field_that_joins_tasks(read_exports):
    first = [make_task(1, {"text": "A", "row": 5}, make_choice(1, "x"))]
    second = [make_task(2, {"text": "A", "row": 6}, make_choice(2, "y"))]
    assert "item='text'" in repr(read_exports(first, second))
    assert list_answers(read_exports(first, second, item="text")) == ["A 1 x", "A 2 y"]
