"""Qualtrics exports."""

import json

import pandas as pd
import pytest

from subjlab import read_panel
from tests.io.helpers import expect_input_error, list_ratings

# Each column is its name, its text, its import id and four responses.
METADATA = [
    ("StartDate", "Start Date", "startDate", *["2024-01-02 10:00:00"] * 4),
    ("Status", "Response Type", "status", "0", "0", "1", "8"),
    ("IPAddress", "IP Address", "ipAddress", *["192.0.2.7"] * 4),
    ("ResponseId", "Response ID", "_recordId", "R_a", "R_b", "R_c", "R_d"),
    ("RecipientEmail", "Recipient Email", "recipientEmail", *["ann@example.org"] * 4),
    ("LocationLatitude", "Location Latitude", "locationLatitude", *["47.25"] * 4),
]
MATRIX = [
    ("Q1_1", "How sweet? - Wine - A", "QID7_1", "1", "2", "5", "5"),
    ("Q1_2", "How sweet? - Wine - B", "QID7_4", "4", "", "5", "5"),
]
EXPECTED = [
    ("Wine - A", "R_a", "Q1", 1),
    ("Wine - A", "R_b", "Q1", 2),
    ("Wine - B", "R_a", "Q1", 4),
]


def make_export(columns, header_count=3, metadata=METADATA):
    """Return an export whose first ``header_count`` - 1 rows continue the header."""
    rows = {
        name: [text, json.dumps({"ImportId": import_id})][: header_count - 1] + cells
        for name, text, import_id, *cells in [*metadata, *columns]
    }
    return pd.DataFrame(rows)


@pytest.mark.parametrize(("header_count", "suffix"), [(3, "csv"), (3, "xlsx"), (2, "xlsx")])
def test_matrix_rows_are_items(write_file, header_count, suffix):
    extra_columns = [
        ("Q2_4_TEXT", "Other - Text", "QID2_4_TEXT", "hello", "", "", ""),
        ("Q2 - Topics", "Q2 - Topics", "QID2_TEXT_ab12Topics", "x", "y", "", ""),
        ("Q3_1", "Contact - First name", "QID3_1", "Ann", "Bo", "", ""),
        ("Q3_2", "Contact - Town", "QID3_2", "Bern", "Bern", "", ""),
        ("Q4_1", "Which? - Red", "QID4", "1", "", "", ""),
        ("Q4_2", "Which? - White", "QID4", "", "1", "", ""),
    ]
    export = make_export(MATRIX + extra_columns, header_count)
    content = {"a": export} if suffix == "xlsx" else export.to_csv(index=False)
    panel = read_panel(write_file(content, f"survey.{suffix}"))
    assert list_ratings(panel) == EXPECTED
    notes = " ".join(panel.notes)
    assert "left out 2 preview, test or spam responses" in notes
    assert sum("Q2" in note or "IPAddress" in note for note in panel.notes) == 1
    assert not any(value in notes for value in ("192.0.2.7", "example.org", "47.25", "Ann"))


def test_status_text_and_duplicate_downloads():
    export = make_export(MATRIX)
    export.loc[2:, "Status"] = ["IP Address", "Imported", "Survey Preview", "Survey Test"]
    assert list_ratings(read_panel([export.head(3), export])) == EXPECTED


def test_export_without_extra_header_rows_keeps_first_response():
    panel = read_panel(make_export(MATRIX, header_count=1))
    assert list_ratings(panel) == [
        ("1", "R_a", "Q1", 1),
        ("1", "R_b", "Q1", 2),
        ("2", "R_a", "Q1", 4),
    ]


def test_legacy_export(write_file):
    text = (
        "V1,V2,V3,V4,V5,V6,V7,V8,V9,V10,Q1_1,Q1_2,\n"
        "ResponseID,ResponseSet,Name,ExternalDataReference,EmailAddress,IPAddress,Status,"
        "StartDate,EndDate,Finished,How sweet?-A-1,How sweet?-A-2,\n"
        "R_a,Default,Ann,,,192.0.2.7,0,2017-07-18,2017-07-18,1,2,3,\n"
        "R_b,Default,Bo,,,192.0.2.7,2,2017-07-18,2017-07-18,1,4,4,\n"
    )
    expected = [("A-1", "R_a", "Q1", 2), ("A-2", "R_a", "Q1", 3)]
    assert list_ratings(read_panel(write_file(text))) == expected


@pytest.mark.parametrize(
    ("texts", "items"), [(["ale - Sweet?", "rum - Sweet?"], ["ale", "rum"]), (["Sweet?"] * 2, "12")]
)
def test_loops_are_items(texts, items):
    columns = [
        ("1_Q5", texts[0], "1_QID5", "1", "", "", ""),
        ("1_Q6_1", "Sour?", "1_QID6_1", "2", "", "", ""),
        ("2_Q5", texts[1], "2_QID5", "", "3", "", ""),
        ("2_Q6_1", "Sour?", "2_QID6_1", "", "4", "", ""),
    ]
    assert list_ratings(read_panel(make_export(columns + MATRIX))) == [
        (items[0], "R_a", "Q5", 1),
        (items[0], "R_a", "Q6_1", 2),
        (items[1], "R_b", "Q5", 3),
        (items[1], "R_b", "Q6_1", 4),
    ]


def test_single_questions_require_item_columns():
    export = make_export(
        [
            ("ale", "Do you like it?", "QID1", "1", "2", "", ""),
            ("rum", "Do you like it?", "QID2_TEXT", "4", "", "", ""),
            ("Q3", "What is your age?", "QID3", "2", "3", "", ""),
            ("condition", "condition", "condition", "1", "2", "", ""),
        ]
    )
    with expect_input_error("Qualtrics", "item_columns='QUESTION'"):
        read_panel(export)
    assert list_ratings(read_panel(export, item_columns="liking")) == [
        ("ale", "R_a", "liking", 1),
        ("ale", "R_b", "liking", 2),
        ("rum", "R_a", "liking", 4),
    ]


def test_item_option_selects_embedded_data():
    columns = [("wine", "wine", "wine", *"abab"), ("Q1", "Sweet?", "QID1", *"1455")]
    panel = read_panel(make_export(columns), item="wine")
    assert list_ratings(panel) == [("a", "R_a", "Q1", 1), ("b", "R_b", "Q1", 4)]


@pytest.mark.parametrize("rater", ["RecipientEmail", "IPAddress", "LocationLatitude"])
def test_personal_rater_column_is_pseudonymized(rater):
    assert read_panel(make_export(MATRIX), rater=rater).raters.str.startswith("rater-").all()
