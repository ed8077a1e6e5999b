"""Decode delimited text, workbooks, Parquet files and DataFrames into tables."""

import codecs
import csv
import gzip
import io
import json
import os
import re
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import date, datetime
from itertools import islice
from pathlib import Path
from typing import Any

import charset_normalizer
import pandas as pd
import pyarrow as pa
from pyarrow import parquet
from python_calamine import CalamineError, SheetTypeEnum, SheetVisibleEnum, load_workbook

from subjlab.core.errors import InputError
from subjlab.core.text import format_name_list
from subjlab.io.options import format_option
from subjlab.io.tables import (
    HEADER_SEARCH_ROW_COUNT,
    SIZE_LIMITS,
    Table,
    build_table,
    check_size,
    convert_frame,
    convert_grid,
    find_header_row,
)

type Source = str | os.PathLike[str] | pd.DataFrame

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
PARQUET_SUFFIXES = (".parquet", ".pq")
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
DELIMITERS = ",;\t|"
NON_ASCII_WORD_PATTERN = re.compile(r"[A-Za-z]{0,12}[^\x00-\x7f]{1,12}[A-Za-z]{0,12}")
DELIMITED_QUOTED_CELL_PATTERN = re.compile(
    rf'"[^"{DELIMITERS}]+[{DELIMITERS}][^"]*"(?=[{DELIMITERS}]|$)'
)
NON_SPACE_PATTERN = re.compile(r"\S")
# With all code pages as candidates, charset_normalizer misreads short files with few accents.
CANDIDATE_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
# Disables charset_normalizer's rejection of text that decodes but has unusual characters.
MAX_ENCODING_CHAOS = 100
# These bound the time spent on detecting the header and the delimiter in very long lines.
HEADER_SEARCH_CHARACTER_COUNT = 2_000_000
SNIFFER_CHARACTER_COUNT = 2000
# What the file system and the parsing libraries raise for a missing or corrupt file.
READ_ERRORS = (
    ValueError,
    OSError,
    EOFError,
    RecursionError,
    csv.Error,
    zlib.error,
    zipfile.BadZipFile,
    CalamineError,
)


def get_format_suffix(path: Path) -> str:
    """Return the lowercase suffix of ``path``, ignoring a final ``.gz``."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_tables(
    source: Source, frame_name: str, header_names: Collection[str], encoding: str | None = None
) -> list[Table]:
    """Return one table, or one per worksheet.

    ``frame_name`` names a DataFrame source. ``header_names`` identify the header row of a file.
    """
    if isinstance(source, pd.DataFrame):
        return [convert_frame(source, frame_name)]
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"{frame_name} must be a path or a DataFrame; got {type(source).__name__}."
        )
    path = Path(source)
    suffix = get_format_suffix(path)
    if suffix in PARQUET_SUFFIXES:
        return [read_parquet(path)]
    if suffix in WORKBOOK_SUFFIXES:
        return read_workbook(path, header_names)
    if suffix in JSON_SUFFIXES:
        return [convert_records(parse_json_records(read_text(path, encoding)[0], path), path.name)]
    return [read_delimited(path, header_names, encoding)]


def check_file(path: Path) -> None:
    """Raise ``InputError`` unless ``path`` is a file within the size limit."""
    if path.is_dir():
        raise InputError("the path is a directory")
    byte_count = path.stat().st_size
    if get_format_suffix(path) in WORKBOOK_SUFFIXES and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            byte_count = sum(member.file_size for member in archive.infolist())
    if byte_count > SIZE_LIMITS["bytes"]:
        raise InputError(f"the size is over the limit of {SIZE_LIMITS['bytes']:,} bytes")


@contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    """Check ``path``, and convert ``READ_ERRORS`` to an ``InputError`` that names the file."""
    if not path.exists():
        raise InputError(f"{path} cannot be read: no such file. Check the path.")
    try:
        check_file(path)
        yield
    except UnicodeError as error:
        expected = getattr(
            error, "encoding", "UTF-8, Windows-1252 or UTF-16 with a byte-order mark"
        )
        raise InputError(
            f"{path.name} cannot be read: the content is not text in {expected}. Save it as "
            f"UTF-8, or name its encoding with {format_option('encoding', 'NAME')}."
        ) from error
    except READ_ERRORS as error:
        cause = getattr(error, "strerror", None) or str(error).replace(str(path), path.name)
        remedy = "Pass the path of a complete CSV, TSV, xlsx, Parquet, JSON or JSON Lines file."
        if isinstance(error, pd.errors.ParserError):
            cause = cause.rpartition("error: ")[2]  # Drops pandas' "C error: " prefix, if any.
            remedy = "Enclose cells that contain the delimiter in quotes, and close every quote."
        cause = cause.strip().rstrip(".")
        raise InputError(f"{path.name or path} cannot be read: {cause}. {remedy}") from error


def read_text(path: Path, encoding: str | None = None) -> tuple[str, tuple[str, ...]]:
    """Return the decoded text of ``path``, and a remark if the encoding is not Unicode."""
    max_byte_count = SIZE_LIMITS["bytes"]
    with translate_read_errors(path):
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            data = file.read(max_byte_count + 1)
        if len(data) > max_byte_count:
            raise InputError(f"the decompressed size is over the limit of {max_byte_count:,} bytes")
        # A rating sheet has a byte-order mark, whatever the encoding of the other files.
        if encoding is not None and not data.startswith(codecs.BOM_UTF8):
            text = data.decode(encoding).removeprefix("\ufeff")
            return text, (f"read as {encoding}{quote_decoded_word(text)}",)
        matches = charset_normalizer.from_bytes(
            data, cp_isolation=CANDIDATE_ENCODINGS, threshold=MAX_ENCODING_CHAOS
        )
        # Windows-1252 decodes almost any bytes, so it is the last choice.
        match = min(matches, key=lambda candidate: candidate.encoding == "cp1252", default=None)
        if match is None or "\0" in str(match):
            raise UnicodeError
    if match.encoding != "cp1252":
        return str(match), ()
    remedy = f"if that is garbled, say {format_option('encoding', 'NAME')}"
    return str(match), (f"read as Windows-1252{quote_decoded_word(str(match))}; {remedy}",)


def quote_decoded_word(text: str) -> str:
    """Return a clause that shows the first word of ``text`` that is not ASCII, if there is one."""
    word = NON_ASCII_WORD_PATTERN.search(text)
    return f", as in {word[0]!r}" if word else ""


def find_header_line(text: str, header_names: Collection[str]) -> str:
    """Return the header line of delimited ``text`` whose delimiter is not yet known."""
    lines = re.split(r"\r\n?|\n", text, maxsplit=HEADER_SEARCH_ROW_COUNT)[:HEADER_SEARCH_ROW_COUNT]
    # Quoted text can hold any delimiter and any word, so such a cell counts as one name.
    lines = [DELIMITED_QUOTED_CELL_PATTERN.sub("text", line) for line in lines]
    rows = [re.split(f'[{DELIMITERS}"]', line) for line in lines]
    return lines[find_header_row(rows, header_names)]


def detect_delimiter(header_line: str) -> str:
    """Return the one of ``DELIMITERS`` that separates the names in ``header_line``."""
    sniffer = csv.Sniffer()
    sniffer.preferred = ["\t", ";", ",", "|"]
    # Quoted names may contain any delimiter.
    unquoted = re.sub('"[^"]*"?', "", header_line)[:SNIFFER_CHARACTER_COUNT]
    if not set(unquoted) & set(DELIMITERS):
        return ","
    return sniffer.sniff(unquoted, DELIMITERS).delimiter


def read_delimited(path: Path, header_names: Collection[str], encoding: str | None) -> Table:
    """Read a CSV or TSV file, detecting its encoding, header row and delimiter."""
    text, remarks = read_text(path, encoding)
    prefix = text[:HEADER_SEARCH_CHARACTER_COUNT]
    header_line = find_header_line(prefix, header_names)
    check_size(path.name, max(map(header_line.count, DELIMITERS)), "columns")
    with translate_read_errors(path):
        delimiter = detect_delimiter(header_line)
        rows = csv.reader(io.StringIO(prefix, newline=""), delimiter=delimiter)
        column_count = max([1, *map(len, islice(rows, HEADER_SEARCH_ROW_COUNT))])
        grid = pd.read_csv(
            io.BytesIO(text.encode()),
            sep=delimiter,
            names=range(column_count),
            dtype="str",
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    if '"' in text:
        check_no_swallowed_rows(grid, delimiter, path.name)
    table = convert_grid(grid, path.name, header_names)
    table.is_semicolon_delimited = delimiter == ";"
    table.remarks += remarks
    return table


def check_no_swallowed_rows(grid: pd.DataFrame, delimiter: str, name: str) -> None:
    """Raise ``InputError`` if a stray quote has joined several rows into one cell.

    The cell's second line then has a row's delimiters, and starts like another row.
    """
    for column_index, (_, column) in enumerate(grid.items()):
        for row, cell in column[column.str.contains("\n", regex=False)].items():
            _, line, *later_lines = cell.split("\n", 2)
            fields = line.split(delimiter)
            expected_count = grid.shape[1] if later_lines else column_index + 1
            if len(fields) == expected_count > 1 and (
                delimiter == "\t" or any((grid[index] == fields[index]).any() for index in (0, 1))
            ):
                raise InputError(
                    f"{name}, row {grid.index.get_indexer([row])[0] + 1}: a cell starts with a "
                    "quote that is closed only in a later row. Delete the quote, or double it and "
                    "enclose the cell in quotes."
                )


def read_parquet(path: Path) -> Table:
    """Read a Parquet file, with its rows numbered from 1."""
    with translate_read_errors(path):
        # As floats, the large integers of a column with a null would lose their last digits.
        dtypes = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
        frame = parquet.read_table(path).to_pandas(types_mapper=dtypes.get)
    table = convert_frame(frame, path.name)
    table.row_labels = pd.RangeIndex(1, len(frame) + 1)
    return table


def read_workbook(path: Path, header_names: Collection[str]) -> list[Table]:
    """Read one table per visible worksheet.

    This calls python_calamine directly because ``pandas.read_excel`` cannot pass
    ``load_merged_cells``, and omitting that argument is deprecated.
    """
    grids, hidden_names = {}, []
    # Given a file object, calamine detects the format from the content instead of the suffix.
    with translate_read_errors(path), path.open("rb") as file, load_workbook(file) as workbook:
        for metadata in workbook.sheets_metadata:
            if metadata.typ != SheetTypeEnum.WorkSheet:
                continue
            if metadata.visible != SheetVisibleEnum.Visible:
                hidden_names.append(metadata.name)
                continue
            has_merges = get_format_suffix(path) != ".ods"  # calamine cannot list those of ODS.
            sheet = workbook.get_sheet_by_name(metadata.name, load_merged_cells=has_merges)
            rows = sheet.to_python(skip_empty_area=False)  # Preserves the row numbers.
            text_rows = [[format_workbook_cell(value) for value in row] for row in rows]
            grid = grids[metadata.name] = pd.DataFrame(text_rows, dtype="str")
            # A merged cell applies to each of its rows. Across columns it is a title.
            for (top, left), (bottom, _) in (has_merges and sheet.merged_cell_ranges) or ():
                if top < min(bottom, len(grid)) and left < grid.shape[1]:
                    grid.iloc[top : bottom + 1, left] = text_rows[top][left]
        if not grids:
            raise InputError("the workbook has no visible worksheet")
    tables = []
    for sheet_name, grid in grids.items():
        table = convert_grid(grid, f"{path.name}, sheet {sheet_name}", header_names)
        table.workbook_name = path.name
        table.sheet_name = sheet_name.strip()
        if hidden_names:
            table.remarks += (f"skipped the hidden sheets {format_name_list(hidden_names)}",)
        tables.append(table)
    return tables


def format_workbook_cell(value: object) -> str:
    """Return a cell as text, with whole numbers as integers and dates as datetimes."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, date) and not isinstance(value, datetime):
        return str(datetime(value.year, value.month, value.day))
    return str(value)


def parse_json_records(text: str, path: Path) -> list[dict[str, Any]]:
    """Return the objects of a JSON list, or of JSON Lines. ``path`` names the file in errors."""
    is_list = text.lstrip().startswith("[")
    decoder, records, end = json.JSONDecoder(), [], 0
    with translate_read_errors(path):
        while token := NON_SPACE_PATTERN.search(text, end):
            value, end = decoder.raw_decode(text, token.start())
            records.extend(value if is_list and isinstance(value, list) else [value])
        if not all(isinstance(record, dict) for record in records):
            raise InputError("expected a list of objects, or one object on each line")
    return records


def convert_records(records: list[dict[str, Any]], name: str) -> Table:
    """Convert JSON objects to a table with one column per key, and rows numbered from 1."""
    cells = pd.DataFrame(records, dtype=object)
    check_size(name, cells.shape[1], "columns")
    cells = cells.map(
        lambda cell: cell if isinstance(cell, list) else str(cell), na_action="ignore"
    )
    table = build_table(name, cells, pd.RangeIndex(1, len(cells) + 1), is_escaped=False)
    table.row_noun = "record"
    return table
