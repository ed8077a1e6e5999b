"""Tests of the Label Studio importer on one export."""

import json

import pandas as pd
import pytest

from subjlab.io.reader import read_panel
from tests.io.exports.label_studio_helpers import make_choice, make_task, write_export
from tests.io.helpers import expect_input_error, list_ratings, make_annotation

every_format = pytest.mark.parametrize("export_format", ["json", "json-min", "csv"])
flat_formats = pytest.mark.parametrize("export_format", ["json-min", "csv"])


@every_format
def test_every_control_type_gives_the_same_ratings(write_file, export_format):
    def annotate(user, sign, stars, size, species, side, topic):
        return make_annotation(
            user,
            sign={"choices": [sign]},
            stars={"rating": stars},
            size={"number": size},
            species={"taxonomy": [["animal", species]]},
            side={"selected": side},
            topic={"choices": [topic]},
            box={"x": 1, "rectanglelabels": ["c"]},
        )

    tasks = [
        make_task(
            11,
            {"text": "first", "image": "https://example.com/a.jpg"},
            annotate(4, "-1", 1, 0.5, "cat", "left", ["law", "tax"]),
            annotate(5, "1", 2, 7.25, "dog", "right", ["sport"]),
        ),
        make_task(13, {"text": "second", "image": "https://example.com/b.jpg"}),
    ]
    panel = read_panel(write_export(write_file, tasks, export_format))
    assert [row[1:] for row in list_ratings(panel)] == [
        ("4", "side", "left"),
        ("4", "sign", -1),
        ("4", "size", 0.5),
        ("4", "species", "animal > cat"),
        ("4", "stars", 1),
        ("4", "topic", "law > tax"),
        ("5", "side", "right"),
        ("5", "sign", 1),
        ("5", "size", 7.25),
        ("5", "species", "animal > dog"),
        ("5", "stars", 2),
        ("5", "topic", "sport"),
    ]
    assert list(panel.items) == ["11", "13"]
    assert panel.questions[4].type == "ordinal"
    assert "left out box" in repr(panel)


@every_format
def test_omitted_multiple_choice_control_means_none_ticked(write_file, export_format):
    tasks = [make_task(1, "a", make_choice(1, "cat", "dog|pup"), make_choice(2)), make_task(2, "b")]
    panel = read_panel(write_export(write_file, tasks, export_format))
    assert list_ratings(panel) == [
        ("1", "1", "q=cat", 1),
        ("1", "1", "q=dog|pup", 1),
        ("1", "2", "q=cat", 0),
        ("1", "2", "q=dog|pup", 0),
    ]


def test_omitted_single_choice_is_missing_unless_declared_multilabel(write_file):
    tasks = [make_task(1, "a", make_choice(1, "cat"), make_choice(2, "dog"), make_choice(3))]
    path = write_export(write_file, tasks)
    assert len(list_ratings(read_panel(path))) == 2
    panel = read_panel(path, codebook={"q": {"type": "multilabel"}})
    assert [row[3] for row in list_ratings(panel)] == [1, 0, 0, 1, 0, 0]


def test_control_with_one_choice_is_a_checkbox(write_file):
    annotations = [make_choice(user, "spam") for user in (1, 2, 3)] + [make_choice(4)]
    panel = read_panel(write_export(write_file, [make_task(1, "a", *annotations)]))
    assert [row[2:] for row in list_ratings(panel)] == [("q=spam", 1)] * 3 + [("q=spam", 0)]


def test_choice_that_contains_a_separator_is_not_split(write_file):
    tasks = [make_task(1, "a", make_choice(1, "tax;law"), make_choice(2, "law"))]
    assert read_panel(write_export(write_file, tasks)).states == ["q=law", "q=tax;law"]


def test_cancelled_rejected_and_ground_truth_annotations_are_not_ratings(write_file):
    reviews = [
        {"accepted": True, "created_at": "2025-02"},
        {"accepted": False, "created_at": "2025-01"},
    ]
    annotations = [
        make_choice(1, "pos", ground_truth=True),
        make_choice(2, "neg", reviews=[{"accepted": False}]),
        make_choice(3, "neg", was_cancelled=True),
        make_choice(4, "neg", reviews=reviews),
        make_choice(5, "neg", last_action="rejected"),
    ]
    task = make_task(1, "a", *annotations) | {"predictions": [make_choice(6, "pos")]}
    panel = read_panel(write_export(write_file, [task]))
    assert list_ratings(panel) == [("1", "4", "q", "neg")]
    assert list(panel.raters) == ["4"]
    assert panel.gold.tolist() == [[1]]
    assert "1 cancelled annotation, 2 rejected annotations left out" in repr(panel)


@pytest.mark.parametrize(
    "location", [{"sequence": [{"frame": 1}]}, {"ranges": [{"start": 1}]}, {"start": 0}]
)
def test_export_with_only_regions_names_the_control(write_file, location):
    tasks = [make_task(1, "a", make_annotation(1, kind={"choices": ["car"]} | location))]
    with expect_input_error("only kind", "regions"):
        read_panel(write_export(write_file, tasks))


@every_format
def test_choices_per_region_are_not_read(write_file, export_format):
    annotation = make_annotation(1, stars={"rating": 3})
    for x, kind in enumerate(["car", "bus"]):
        annotation["result"] += [
            {"from_name": "box", "value": {"x": x}},
            {"from_name": "kind", "value": {"x": x, "choices": [kind]}},
        ]
    panel = read_panel(write_export(write_file, [make_task(1, "a", annotation)], export_format))
    assert panel.states == ["stars"] and "box, kind" in repr(panel)


@pytest.mark.parametrize(
    ("data", "options", "expected"),
    [
        ([{"item": "x"}, {"item": "y"}], {}, ["x", "y"]),
        ([{"id": 8, "task": "sum"}, {"id": 9, "task": "sum"}], {}, ["8", "9"]),
        ([{"text": "a", "task": "sum"}, {"text": "b", "task": "sum"}], {}, ["1", "2"]),
        ([{"text": "a"}, {"text": "a"}], {}, ["1", "2"]),
        ([{"text": "a", "key": "k"}, {"text": "b", "key": "k"}], {"item": "KEY"}, ["k"]),
    ],
)
def test_item_ids(write_file, data, options, expected):
    tasks = [make_task(n, fields, make_choice(n, "pos")) for n, fields in enumerate(data, 1)]
    assert list(read_panel(write_export(write_file, tasks), **options).items) == expected


@every_format
def test_rater_group_and_ignore_options(write_file, export_format):
    tasks = [
        make_task(
            task_id,
            {"text": text, "who": who, "site": "north"},
            make_annotation(1, stars={"rating": task_id}, size={"number": 1}),
        )
        for task_id, text, who in [(1, "a", "ann"), (2, "a", "bo"), (3, "b", "bo")]
    ]
    path = write_export(write_file, tasks, export_format)
    options = {"rater": "who", "group": "site"}
    expected = [("1", "ann", "stars", 1), ("1", "bo", "stars", 2), ("3", "bo", "stars", 3)]
    panel = read_panel(path, questions="stars", **options)
    assert list_ratings(panel) == expected and "site is the group" in repr(panel)
    assert (
        list_ratings(read_panel(path, ignore=["size", "text"], item="text", **options))[0][0] == "a"
    )


@flat_formats
def test_data_that_looks_like_a_choice_is_not_a_question(write_file, export_format):
    tasks = [
        make_task(
            n, {"text": f"t{n}", "source": "web"}, make_choice(1, "a"), make_choice(2, answer)
        )
        for n, answer in enumerate("aab")
    ]
    panel = read_panel(write_export(write_file, tasks, export_format))
    assert [question.name for question in panel.questions] == ["q"]


def test_ambiguous_csv_columns_require_questions(write_file):
    tasks = [
        make_task(n, {"text": f"t{n}", "source": "web"}, make_choice(1, answer))
        for n, answer in enumerate("aab")
    ]
    expected = [("0", "1", "q", "a"), ("1", "1", "q", "a"), ("2", "1", "q", "b")]
    path = write_export(write_file, tasks, "csv")
    with expect_input_error("which of q, source", "questions="):
        read_panel(path)
    assert list_ratings(read_panel(path, questions="q")) == expected
    assert list_ratings(read_panel(path, ignore="source")) == expected
    assert list_ratings(read_panel(write_export(write_file, tasks, "json-min"))) == expected
    unannotated = make_task(3, {"text": "t3", "source": "web"})
    path = write_export(write_file, [*tasks, unannotated], "csv")
    assert list_ratings(read_panel(path)) == expected


def test_csv_with_repeated_data_id_keeps_tasks_apart(write_file):
    path = write_file(
        "_data_q,annotation_id,annotator,id,image,lead_time,q\n"
        "x,1,1,7,/data/a.jpg,2,pos\nx,2,2,7,/data/a.jpg,2,neg\ny,3,1,7,/data/b.jpg,2,pos\n",
        "flat.csv",
    )
    expected = [("7", "1", "q", "pos"), ("7", "2", "q", "neg"), ("flat:7", "1", "q", "pos")]
    assert list_ratings(read_panel(path)) == expected


def test_flat_export_in_a_dataframe(write_file):
    tasks = [make_task(1, "a", make_annotation(3, stars={"rating": 4})), make_task(2, "b")]
    for frame in (
        pd.read_csv(write_export(write_file, tasks, "csv")),
        pd.read_json(write_export(write_file, tasks, "json-min")),
    ):
        assert list_ratings(read_panel(frame)) == [("1", "3", "stars", 4)]


def test_other_json_falls_to_the_table_importer(write_file):
    records = [{"id": "a", "annotator": "r", "x": 0}, {"id": "b", "annotator": "r", "x": 1}]
    assert "Label Studio" not in repr(read_panel(write_file(json.dumps(records), "table.json")))


@pytest.mark.parametrize(
    ("task", "fragment"),
    [
        (make_task(1, "a"), "Annotate a task first"),
        (make_task(1, "a", make_choice(1, "x", was_cancelled=True)), "cancelled or rejected"),
        (make_task(1, "a", 5), "task 1: 'annotations' is not a list of objects"),
        (make_task(1, "a", {"result": "x"}), "task 1: 'result' is not a list of objects"),
        (make_task(1, [1], make_choice(1, "x")), "'data' is not an object"),
    ],
)
def test_invalid_export_names_the_cause(write_file, task, fragment):
    with expect_input_error("export.json", fragment):
        read_panel(write_export(write_file, [task]))
