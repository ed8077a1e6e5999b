"""Tests of the doccano importer."""

import io
import json
import zipfile

import pytest

from subjlab.io.reader import read_panel
from tests.io.helpers import expect_input_error, list_ratings


def format_examples(*labels, **fields):
    """Return a member's file with one example per list of labels, numbered from 1."""
    return "".join(
        json.dumps({"id": n, "text": f"t{n}", "label": entry, "Comments": []} | fields) + "\n"
        for n, entry in enumerate(labels, 1)
    )


def make_archive(**members):
    """Return a zip with one JSON Lines file per keyword."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, text in members.items():
            archive.writestr(f"{name}.jsonl", text)
    return content.getvalue()


def test_zip_and_its_files_give_the_same_ratings(write_file):
    members = {
        "ann": format_examples(["pos"], ["neg"], []),
        "bo": format_examples(["neg"], [], []),
        "admin": format_examples([], [], []),
    }
    paths = [write_file(text, f"{name}.jsonl") for name, text in members.items()]
    for source in (paths, write_file(make_archive(**members), "export.zip")):
        panel = read_panel(source)
        assert list_ratings(panel) == [
            ("1", "ann", "label", "pos"),
            ("1", "bo", "label", "neg"),
            ("2", "ann", "label", "neg"),
        ]
        assert (len(panel.items), list(panel.raters)) == (3, ["ann", "bo"])
        assert "left out admin" in repr(panel)


@pytest.mark.parametrize(("bo_labels", "expected"), [([["a"], []], []), ([["a"]], [0, 0])])
def test_empty_list_means_none_only_among_confirmed_examples(write_file, bo_labels, expected):
    archive = make_archive(ann=format_examples(["a", "b"], []), bo=format_examples(*bo_labels))
    ratings = list_ratings(read_panel(write_file(archive, "export.zip")))
    assert [score for item, _, _, score in ratings if item == "2"] == expected


def test_member_without_confirmed_examples_has_an_empty_file(write_file):
    paths = [write_file(format_examples(["a"]), "ann.jsonl"), write_file("", "bo.jsonl")]
    assert list(read_panel(paths).raters) == ["ann"]


def test_repeated_metadata_id_does_not_merge_texts(write_file):
    paths = [write_file(format_examples(["a"], ["b"], id=7), f"{name}.jsonl") for name in "xy"]
    assert [row[0] for row in list_ratings(read_panel(paths))] == ["7", "7", "x:7", "x:7"]


def test_csv_labels_are_split(write_file):
    path = write_file("id,text,label,Comments\n1,t1,a#b,\n2,t2,b,ok\n", "ann.csv")
    assert [row[3] for row in list_ratings(read_panel(path))] == [1, 1, 0, 1]


def test_intents_are_read_and_spans_are_named(write_file):
    text = format_examples([], cats=["book"], entities=[[0, 2, "CITY"]])
    panel = read_panel(write_file(text, "ann.jsonl"))
    assert list_ratings(panel) == [("1", "ann", "cats", "book")]
    assert "left out entities" in repr(panel)


def test_options_select_metadata(write_file):
    path = write_file(format_examples(["a"], key="k1", who="cy", site="north"), "ann.jsonl")
    panel = read_panel(path, item="key", rater="who", group="site")
    assert list_ratings(panel) == [("k1", "cy", "label", "a")] and "site is the group" in repr(
        panel
    )


def test_shared_annotations_have_one_rater(write_file):
    path = write_file(format_examples(["a"]), "all.jsonl")
    assert list(read_panel(path).raters) == ["rater"]
    with expect_input_error("shared annotations have no rater"):
        read_panel([path, write_file(format_examples(["a"]), "ann.jsonl")])


def test_member_in_two_exports_counts_once_or_is_refused(write_file):
    first = write_file(make_archive(ann=format_examples(["a"], [])), "first.zip")
    later = write_file(make_archive(ann=format_examples(["a"], ["b"])), "later.zip")
    assert len(list_ratings(read_panel([first, later]))) == 2
    edited = write_file(make_archive(ann=format_examples(["b"], [])), "edited.zip")
    with expect_input_error("different labels by ann for item 1"):
        read_panel([first, edited])


@pytest.mark.parametrize(
    ("text", "fragment"),
    [
        (format_examples([[0, 2, "CITY"]]), "only spans"),
        (format_examples([]), "has no labels"),
        (format_examples(["this is a long translation"]), "free text"),
        (format_examples(["a"], "b"), "record 2"),
        ("", "is empty"),
    ],
)
def test_unreadable_export_names_the_cause(write_file, text, fragment):
    with expect_input_error("ann.jsonl", fragment):
        read_panel(write_file(text, "ann.jsonl"))
