"""Tests of ``ReadOptions`` and ``ReadLog``."""

from dataclasses import FrozenInstanceError

import pytest

from subjlab.io.options import ReadLog, ReadOptions


def test_options_are_frozen_and_have_independent_logs():
    options = ReadOptions(ignore=("x",))
    with pytest.raises(FrozenInstanceError):
        options.item = "wine"
    options.log.add_note("text")
    assert ReadOptions().log.notes == []
    assert hash(options) == hash(ReadOptions(ignore=("x",)))


def test_format_notes_merges_sources_with_equal_text():
    log = ReadLog()
    for source in ("a: 1.csv", "b: 2.csv", "c.csv"):
        log.add_note("one rater.", source=source)
    log.add_note("No source: unchanged.")
    log.add_exclusion("c.csv", ["x"], "free text")
    log.add_exclusion("c.csv", [], "dates")
    assert log.format_notes() == [
        "a: 1.csv and 2 others: one rater.",
        "No source: unchanged.",
        "c.csv: left out x (free text).",
    ]
