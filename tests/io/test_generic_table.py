"""Tests of worksheet selection."""

from subjlab.io.reader import read_panel
from tests.io.helpers import make_worksheets


def test_workbook_reports_skipped_sheets_and_keeps_raters_without_ratings(write_file):
    sheets = make_worksheets()
    panel = read_panel(write_file({**sheets, "cy": sheets["bo"].head(0)}, "book.xlsx"))
    assert set(panel.raters) == {"Zoë", "bo", "cy"}
    assert "skipped the sheets How to" in repr(panel)


def test_skipped_sheet_note_has_complete_workbook_name(write_file):
    panel = read_panel(write_file(make_worksheets(), "tasting, sheet 2.xlsx"))
    assert panel.notes[0].startswith("tasting, sheet 2.xlsx: skipped the sheets How to")
