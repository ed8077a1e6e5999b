"""Parse a Qualtrics export: its header rows, response types, matrices and loops."""

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

import pandas as pd

from subjlab.core.text import format_count
from subjlab.io.exports.personal_data import has_scale_values
from subjlab.io.exports.stacking import copy_as_text
from subjlab.io.exports.survey_table import Survey, SurveyColumn
from subjlab.io.options import ReadOptions
from subjlab.io.tables import Table, normalize_column_name

# The meaning of the columns V1 to V10 of a legacy export.
LEGACY_NAMES = (
    *("responseid", "responseset", "name", "externalreference", "recipientemail"),
    *("ipaddress", "status", "startdate", "enddate", "finished"),
)
PERSONAL_NAMES = {
    *("ipaddress", "name", "recipientlastname", "recipientfirstname", "recipientemail"),
    *("locationlatitude", "locationlongitude", "locationaccuracy"),
}
METADATA_NAMES = {
    *("startdate", "enddate", "status", "progress", "duration(inseconds)", "finished"),
    *("recordeddate", "responseid", "responseset", "externalreference", "externaldatareference"),
    *("distributionchannel", "userlanguage"),
}
# A table can have one of these beside a response id by chance, but hardly two.
MIN_METADATA_COLUMN_COUNT = 2
# Status is a bit field: 1 is a preview, 2 a test and 8 spam. 4, 16 and 32 are real responses.
EXCLUDED_STATUS_BITS = 1 | 2 | 8
EXCLUDED_STATUS_PATTERN = "(?i)preview|test|spam"

IMPORT_ID_PATTERN = re.compile(r"""\{.*["']ImportId["']\s*:\s*["']([^"']*)["'].*""", re.DOTALL)
QUESTION_ID_PATTERN = re.compile(r"(?:[0-9]+_)?QID[0-9]+(?:#[0-9]+)?(?:_x?[0-9]+)*(?:_TEXT)?")
# 2_Q1_3 is row 3 of Q1 in loop 2. A legacy export writes it as Q1_3(2).
STRUCTURE_PATTERN = re.compile(
    r"(?:(?P<loop>[0-9]+)_)?(?P<tag>.+?)(?P<rows>(?:_x?[0-9]+)*)(?:_TEXT)?"
    r"(?: ?\((?P<legacy_loop>[0-9]+)\))?",
    re.DOTALL,
)
# Topics, display order, scores, timers and browser data, for exports without import ids.
DERIVED_NAME_PATTERN = re.compile(
    r" - |_DO(?:_|$)|^DO-|^Q_|^SC[0-9]|_NPS_GROUP$"
    r"|_(?:First Click|Last Click|Page Submit|Click Count|Browser|Version|Resolution)$"
    r"|_Operating System$"
)
DERIVED_TEXT_PATTERN = re.compile(r"Timing ?-|Browser Meta Info")
# Between a matrix's question and its row, from the most to the least certain.
ROW_SEPARATOR_PATTERNS = (r"[?.:!] - ", " - ", r"[?.:!]-", "-")


class Structure(NamedTuple):
    """The parts of a column's name or import id. Absent parts are empty."""

    loop: str
    tag: str
    rows: str


def get_canonical_names(table: Table) -> list[str]:
    """Return the normalized column names, with those of a legacy export translated."""
    names = list(map(normalize_column_name, table.cells.columns))
    legacy_count = len(LEGACY_NAMES)
    is_legacy = names[:legacy_count] == [f"v{index + 1}" for index in range(legacy_count)]
    if is_legacy and table.cells.iloc[:2, 0].astype("str").str.match("(?i)response ?id|R_").any():
        return [*LEGACY_NAMES, *names[legacy_count:]]
    return names


def has_import_ids(table: Table) -> bool:
    """Return whether one of the first two rows holds import ids."""
    cells = table.cells.iloc[:2, :2].to_numpy(object).ravel()
    return any(IMPORT_ID_PATTERN.fullmatch(str(cell)) for cell in cells)


def is_qualtrics_table(table: Table) -> bool:
    """Return whether ``table`` has import ids, or a response id among the platform's columns."""
    names = set(get_canonical_names(table))
    metadata_count = len(names & METADATA_NAMES - {"responseid"})
    has_metadata = "responseid" in names and metadata_count >= MIN_METADATA_COLUMN_COUNT
    return has_metadata or has_import_ids(table)


def count_header_rows(table: Table) -> int:
    """Return the number of rows below the column names that are not responses: 0, 1 or 2."""
    top_rows = table.cells.head(2).astype("str").fillna("").to_numpy(object).tolist()
    for index, row in enumerate(top_rows):
        if any(map(IMPORT_ID_PATTERN.fullmatch, row)):
            return index + 1
    if not top_rows:
        return 0
    # A response has digits in its dates, progress or id. The wording of those columns has none.
    cells = zip(get_canonical_names(table), top_rows[0], strict=True)
    metadata = [cell for name, cell in cells if name in METADATA_NAMES]
    return int(all(metadata) and not re.search("[0-9]|R_", "".join(metadata)))


def parse_qualtrics_table(table: Table, options: ReadOptions) -> Survey:
    """Return the real responses of ``table``, with each column's question and item."""
    header_count = count_header_rows(table)
    table = copy_as_text(table, options)
    header_rows = table.cells.head(header_count).fillna("").to_numpy(object).tolist()
    blank_row = [""] * table.cells.shape[1]
    id_row = header_rows.pop() if has_import_ids(table) else blank_row
    text_row = header_rows[0] if header_rows else blank_row
    names = get_canonical_names(table)
    table.cells = table.cells.iloc[header_count:]
    table.cells = table.cells[~find_excluded_responses(table, names, options)]

    survey = Survey(table, "a Qualtrics survey", [])
    structures = {}
    headers = zip(table.cells.items(), names, text_row, id_row, strict=True)
    for (_, cells), name, text, id_cell in headers:
        match = IMPORT_ID_PATTERN.fullmatch(id_cell)
        import_id = match[1].replace("-", "_") if match else ""
        if name == "responseid" or import_id == "_recordId":
            survey.response_ids = survey.row_keys = cells
        elif name in PERSONAL_NAMES and "QID" not in import_id:
            if cells.count():
                survey.exclusions.add_column(cells.name, "personal data")
        elif name not in METADATA_NAMES or "QID" in import_id:
            column = SurveyColumn(cells, text or str(cells.name))
            column.exclusion_reason = find_exclusion_reason(column, import_id, id_cell)
            survey.columns.append(column)
            if column.exclusion_reason is None:
                structures[column] = parse_structure(import_id or column.name)
    assign_loops({column: parts for column, parts in structures.items() if parts.loop})
    has_loops = any(column.item for column in structures)
    assign_matrices({column: parts for column, parts in structures.items() if not parts.loop})
    for column, parts in structures.items():
        if has_loops and column.item and not parts.loop and options.item_columns is None:
            column.exclusion_reason = "outside the loop"
    return survey


def find_excluded_responses(table: Table, names: list[str], options: ReadOptions) -> pd.Series:
    """Return which rows are previews, tests or spam, and log their number."""
    is_excluded = pd.Series(False, table.cells.index)
    # DistributionChannel marks previews and tests in English, whatever the language of Status.
    for name in ("status", "distributionchannel"):
        if name in names:
            column = table.cells.iloc[:, names.index(name)]
            codes = pd.to_numeric(column, errors="coerce").fillna(0).astype("int64")
            is_excluded |= (codes & EXCLUDED_STATUS_BITS) != 0
            is_excluded |= column.str.contains(EXCLUDED_STATUS_PATTERN)
    if is_excluded.any():
        count_text = format_count(is_excluded.sum(), "preview, test or spam response")
        options.log.add_note(f"left out {count_text}.", source=table.name)
    return is_excluded


def find_exclusion_reason(column: SurveyColumn, import_id: str, id_cell: str) -> str | None:
    """Return why the header rows say that ``column`` holds no ratings, or None."""
    if import_id and not QUESTION_ID_PATTERN.fullmatch(import_id):
        return "derived or embedded data"
    if not import_id and DERIVED_NAME_PATTERN.search(column.name):
        return "derived or embedded data"
    if DERIVED_TEXT_PATTERN.match(column.text):
        return "derived or embedded data"
    if "choiceId" in id_cell:
        return "one column per choice"
    is_text_entry = import_id.endswith("_TEXT") and not has_scale_values(column.cells)
    return "free text" if is_text_entry or "_TEXT" in column.name else None


def parse_structure(name: str) -> Structure:
    """Split a column's name or import id into its loop number, tag and row suffixes."""
    match = STRUCTURE_PATTERN.fullmatch(name)
    if match is None:
        return Structure("", name, "")
    return Structure(match["loop"] or match["legacy_loop"] or "", match["tag"], match["rows"])


def assign_matrices(structures: dict[SurveyColumn, Structure]) -> None:
    """Set the question and the item of each column that is one of several rows of a matrix."""
    matrices: dict[str, list[SurveyColumn]] = {}
    for column, parts in structures.items():
        if parts.rows.count("_") == 1:
            matrices.setdefault(parts.tag, []).append(column)
    for tag, columns in matrices.items():
        if len(columns) == 1:
            continue
        labels = extract_row_labels(columns) or [structures[c].rows[1:] for c in columns]
        export_tags = {parse_structure(column.name).tag for column in columns}
        question = export_tags.pop() if len(export_tags) == 1 else tag
        # Without import ids, a split multi-select shows by each column having its own one value.
        is_multi_select = any(column.cells.hasnans for column in columns) and all(
            column.cells.dropna().isin(["1", label]).all()
            for column, label in zip(columns, labels, strict=True)
        )
        for column, label in zip(columns, labels, strict=True):
            column.question, column.item = question, label
            if is_multi_select and column.cells.count():
                column.exclusion_reason = "one column per choice"


def extract_row_labels(columns: Sequence[SurveyColumn]) -> list[str]:
    """Return each column's text after the question that they share, or nothing if ambiguous."""
    texts = [column.text for column in columns]
    if all(column.text == column.name for column in columns):
        return []
    shared = takewhile(lambda characters: len(set(characters)) == 1, zip(*texts, strict=False))
    prefix = "".join(characters[0] for characters in shared)
    ends = ([match.end() for match in re.finditer(p, prefix)] for p in ROW_SEPARATOR_PATTERNS)
    start = next(filter(None, ends), [0])[-1]
    labels = [text[start:].strip() for text in texts]
    return labels if all(labels) and len(set(labels)) == len(labels) else []


def assign_loops(structures: dict[SurveyColumn, Structure]) -> None:
    """Set the question of each looped column, and its item: the loop's label or number."""
    loops: dict[tuple[str, str], dict[str, SurveyColumn]] = {}
    for column, parts in structures.items():
        loops.setdefault((parts.tag, parts.rows), {})[parts.loop] = column
    labels = {key: extract_loop_labels(list(columns.values())) for key, columns in loops.items()}
    # A question whose text has no label takes those of a question with the same loop numbers.
    known_labels = {tuple(loops[key]): names for key, names in labels.items() if names}
    for key, columns in loops.items():
        items = labels[key] or known_labels.get(tuple(columns)) or list(columns)
        for column, item in zip(columns.values(), items, strict=True):
            parts = parse_structure(column.name)
            column.question, column.item = parts.tag + parts.rows, item


def extract_loop_labels(columns: Sequence[SurveyColumn]) -> list[str]:
    """Return the first segment of the texts that differs in every loop, or nothing.

    The last segment is the question's own text, which piped text can also make differ.
    """
    segment_lists = [column.text.split(" - ")[:-1] for column in columns]
    for segments in zip(*segment_lists, strict=False):
        is_tag = columns[0].name.startswith(segments[0]) and "_" in segments[0]
        if len(set(segments)) == len(columns) > 1 and not is_tag:
            return [segment.strip() for segment in segments]
    return []
