"""Tests of the importer registry."""

from unittest.mock import Mock

from subjlab.io import importers, sources
from subjlab.io.columns import read_item_ids
from subjlab.io.ratings import build_wide_ratings
from subjlab.io.reader import read_panel
from tests.io.helpers import TWO_ROW_CSV, list_ratings


def test_registered_importer_matches_by_columns_and_file_is_decoded_once(write_file, monkeypatch):
    class VendorImporter:
        def matches(self, source, options):
            return source.suffix == ".csv" and "vendor_unit" in source.tables[0].cells

        def read(self, matched, options):
            (table,) = matched[0].tables
            return [build_wide_ratings(table, read_item_ids(table, "vendor_unit"), "by", ["x"])]

    read_tables_spy = Mock(wraps=sources.read_tables)
    monkeypatch.setattr(sources, "read_tables", read_tables_spy)
    monkeypatch.setattr(importers, "IMPORTERS", (VendorImporter(), *importers.IMPORTERS))
    paths = [write_file("vendor_unit,by,x\nc,s,1\n", "vendor.csv"), write_file(TWO_ROW_CSV)]
    expected = [("a", "r", "x", 0), ("b", "r", "x", 1), ("c", "s", "x", 1)]
    assert list_ratings(read_panel(paths)) == expected
    assert read_tables_spy.call_count == len(paths)
