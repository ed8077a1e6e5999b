"""Write a batch of planned ratings as one workbook for each rater."""

import hashlib
import io
import os
import re
import textwrap
import unicodedata
from collections import Counter
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from xlsxwriter import Workbook
from xlsxwriter.utility import xl_range_abs

from subjlab.core.arrays import Array
from subjlab.core.errors import InputError
from subjlab.core.panel import Panel
from subjlab.core.questions import MultilabelQuestion, Question
from subjlab.core.text import format_name_list
from subjlab.io.cells import convert_to_text
from subjlab.io.csv_export import FORMULA_PATTERN
from subjlab.io.sheet_layout import (
    ANSWERS_SHEET_NAME,
    IMAGE_SUFFIX,
    ITEM_COLUMN,
    RATER_COLUMN,
    TEXT_SUFFIX,
    build_layout,
    describe_answer_format,
    get_bounds,
    list_choices,
    make_unique_header,
)

RATINGS_SHEET_NAME = "ratings"
ANONYMOUS_FILE_STEM = "anonymous"
# Linked files are copied here, so that the links work wherever the output directory is sent.
ATTACHMENT_DIRECTORY = "items"
# A drop-down holds one label. Few answers have more labels than this, and they can be typed.
MAX_LABEL_COLUMNS = 6
# Excel's limits on the characters in a cell, and in a validation's message.
MAX_CELL_LENGTH, MAX_MESSAGE_LENGTH = 32_767, 224
# In points, for the default font. LibreOffice does not fit rows to wrapped text when it loads them.
LINE_HEIGHT = 15
# Excel's tallest row, 409 points, displays this many lines. A longer text is linked.
MAX_LINE_COUNT = 27
# Allows for wide letters and for fallback fonts, so that the last line of a text is not hidden.
LINE_FILL_FRACTION = 0.85
# A validation requires finite bounds. This one is near the largest number that Excel accepts.
MAX_NUMBER = 1e307
# At 4 bytes per character, a file name stays under the usual limit of 255 bytes.
MAX_STEM_LENGTH = 50
# 64 bits, so that a collision between two raters or two attachments is negligible.
DIGEST_LENGTH = 16
WINDOWS_DEVICE_PATTERN = re.compile(r"con|prn|aux|nul|(?:com|lpt)[0-9¹²³]", re.IGNORECASE)
# Column widths in characters: a readable line of prose, and the bounds for every other column.
TEXT_WIDTH, MIN_COLUMN_WIDTH, MAX_COLUMN_WIDTH = 70, 10, 40
# Leaves room for the drop-down's button.
COLUMN_PADDING = 3
# On the sheet of allowed answers, the question's name and its instruction precede the list.
FIRST_CHOICE_ROW = 2
# The longest instruction wraps to this many lines at MAX_COLUMN_WIDTH.
INSTRUCTION_LINE_COUNT = 3

type Attachments = dict[str, bytes | Path]


def write_rating_workbooks(
    panel: Panel,
    batch: pd.DataFrame,
    output_directory: str | os.PathLike[str],
    *,
    random_state: int = 0,
) -> list[Path]:
    """Write one workbook for each rater in ``batch``, with their items in shuffled order.

    Once filled in, the workbooks can be passed to ``read_panel`` with the other ratings.

    Parameters
    ----------
    panel : Panel
        Supplies the questions, and the items' texts and images.
    batch : DataFrame
        One row per planned rating, as returned by ``plan``. Only ``item`` and ``rater`` are used.
    output_directory : path
        Created if necessary. Images and long texts are copied to its subdirectory ``items``.
    random_state : int, default=0
        Seeds the order of the rows.

    Returns
    -------
    list of Path
        The workbooks. Rows without a rater are in ``anonymous.xlsx``.

    Raises
    ------
    InputError
        If a workbook exists already or an image is unreadable. Nothing is written.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from subjlab import read_panel
    >>> panel = read_panel(pd.DataFrame({"item": [7], "rater": ["ann"], "sweet": [0]}))
    >>> batch = pd.DataFrame({"item": [7], "rater": ["bo"]})
    >>> with TemporaryDirectory() as directory:
    ...     [path.name for path in write_rating_workbooks(panel, batch, directory)]
    ['bo.xlsx']
    """
    output_directory = Path(output_directory)
    if not {ITEM_COLUMN, RATER_COLUMN} <= set(batch.columns):
        raise InputError(
            f"batch must have the columns item and rater; got {format_name_list(batch.columns)}."
        )
    item_indices = panel.items.get_indexer(batch[ITEM_COLUMN])
    if (item_indices < 0).any():
        unknown_items = format_name_list(batch[ITEM_COLUMN][item_indices < 0])
        raise InputError(f"batch has items that are not in panel: {unknown_items}.")
    row_raters = convert_to_text(batch[RATER_COLUMN]).fillna("").to_numpy()
    raters = sorted(set(row_raters))
    paths = [output_directory / name for name in build_file_names(raters)]
    if existing_names := [path.name for path in paths if os.path.lexists(path)]:
        raise InputError(
            f"{output_directory} already has {format_name_list(existing_names)}, which may hold "
            "answers. Give a new directory for each batch."
        )

    rng = np.random.default_rng(random_state)
    attachments: Attachments = {}
    workbooks = {}
    for rater, path in zip(raters, paths, strict=True):
        # Sorting first makes the order independent of the plan's ranking, even for a known seed.
        shuffled_indices = rng.permutation(np.sort(item_indices[row_raters == rater]))
        workbooks[path] = build_workbook(panel, rater, shuffled_indices, attachments)
    new_attachments = {
        path: content
        for name, content in attachments.items()
        if not (path := output_directory / name).exists()
    }
    write_new_files({**new_attachments, **workbooks})
    return paths


def write_new_files(contents: dict[Path, bytes | Path]) -> None:
    """Create every file from its bytes or its source path, or create none."""
    created_paths = []
    try:
        for path, content in contents.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as file:
                created_paths.append(path)
                file.write(content.read_bytes() if isinstance(content, Path) else content)
    except BaseException as error:
        for created_path in created_paths:
            created_path.unlink()
        if isinstance(error, OSError):
            raise InputError(
                f"{path} cannot be written: {error.strerror}. Give a writable directory."
            ) from error
        raise


def compute_digest(content: bytes) -> str:
    """Return a short hexadecimal hash of ``content``."""
    return hashlib.sha256(content).hexdigest()[:DIGEST_LENGTH]


def build_file_names(raters: Sequence[str]) -> list[str]:
    """Return file names that are valid and distinct on every system. The empty id is anonymous."""
    stems = [
        re.sub(r"[^\w-]+", "_", rater).strip("_-")[:MAX_STEM_LENGTH]
        if rater
        else ANONYMOUS_FILE_STEM
        for rater in raters
    ]
    keys = [unicodedata.normalize("NFKC", stem).casefold() for stem in stems]
    key_counts = Counter(keys)
    names = []
    for rater, stem, key in zip(raters, stems, keys, strict=True):
        if not stem or key_counts[key] > 1 or WINDOWS_DEVICE_PATTERN.fullmatch(stem):
            # No stem contains a plus sign, so the result cannot equal another rater's stem.
            stem = f"{stem or RATER_COLUMN}+{compute_digest(rater.encode())}"
        names.append(f"{stem}.xlsx")
    return names


def build_workbook(
    panel: Panel, rater: str, item_indices: Array, attachments: Attachments
) -> bytes:
    """Return one rater's workbook, and add the files that it links to ``attachments``."""
    layout = build_layout(panel.questions, MAX_LABEL_COLUMNS)
    if len(layout.format_header()) > MAX_CELL_LENGTH:
        raise InputError(
            f"A workbook cannot hold the names of {len(panel.questions):,} questions. "
            "Select fewer with questions (--questions)."
        )
    buffer = io.BytesIO()
    with Workbook(buffer, {"in_memory": True}) as workbook:
        writer = SheetWriter(workbook, len(item_indices), attachments)
        item_ids = convert_to_text(pd.Series(panel.items[item_indices])).tolist()
        writer.add_id_column(ITEM_COLUMN, item_ids)
        writer.add_id_column(RATER_COLUMN, [rater] * len(item_ids))
        used_headers = set(layout.answer_headers)
        for table, suffix, add_column in (
            (panel.texts, TEXT_SUFFIX, writer.add_text_column),
            (panel.images, IMAGE_SUFFIX, writer.add_image_column),
        ):
            for name, column in table.items():
                header = make_unique_header(f"{name}{suffix}", used_headers)
                add_column(header, column.iloc[item_indices].astype("str").fillna("").tolist())
        for index, question in enumerate(panel.questions):
            writer.add_question(question, index, layout.questions[str(question.name)])
        writer.add_hidden_column(layout.format_header())
    return buffer.getvalue()


def write_cell(sheet: Any, row: int, column: int, value: Hashable, cell_format: Any) -> None:
    """Write a number, or a string that is never interpreted and that ``read_panel`` restores."""
    if not isinstance(value, str):
        sheet.write_number(row, column, value, cell_format)
    elif value:
        if re.match(f"'{FORMULA_PATTERN}", value):  # The reader removes one such apostrophe.
            value = f"'{value}"
        if value.startswith("<r>") and value.endswith("</r>"):
            value += " "  # XlsxWriter would write the string as rich-text XML, unescaped.
        sheet.write_string(row, column, value, cell_format)


def compute_width(values: Sequence[Hashable]) -> int:
    """Return the width of a column that displays ``values``."""
    width = max(len(str(value)) for value in values) + COLUMN_PADDING
    return min(max(width, MIN_COLUMN_WIDTH), MAX_COLUMN_WIDTH)


def count_lines(text: str, column_width: int) -> int:
    """Estimate the number of lines of wrapped ``text``. An East Asian character counts twice."""
    text = "".join(
        "xx" if unicodedata.east_asian_width(character) in "WF" else character for character in text
    )
    line_width = int(LINE_FILL_FRACTION * column_width)
    return sum(len(textwrap.wrap(line, line_width)) or 1 for line in text.splitlines())


class SheetWriter:
    """Append columns to a workbook's sheet of ratings, and lists to its sheet of answers."""

    def __init__(self, workbook: Any, row_count: int, attachments: Attachments) -> None:
        self.sheet = workbook.add_worksheet(RATINGS_SHEET_NAME)
        self.answers_sheet = workbook.add_worksheet(ANSWERS_SHEET_NAME)
        self.rows = range(1, row_count + 1)
        self.attachments = attachments
        self.column = -1
        self.line_counts = dict.fromkeys(self.rows, 1)
        # The number format "@" keeps input such as 007, 1-2 or =x as text.
        text = {"num_format": "@", "text_wrap": True, "valign": "top"}
        answer = {"bg_color": "#FFF9E5", "border": 1, "border_color": "#BFBFBF", "valign": "top"}
        self.text_format = workbook.add_format(text)
        self.header_format = workbook.add_format(text | {"bold": True, "bottom": 1})
        self.link_format = workbook.add_format(text | {"font_color": "blue", "underline": 1})
        self.number_format = workbook.add_format({"align": "left"})
        self.text_answer_format = workbook.add_format(text | answer)
        self.number_answer_format = workbook.add_format(answer)
        self.sheet.freeze_panes(1, 1)
        self.answers_sheet.set_row(1, LINE_HEIGHT * INSTRUCTION_LINE_COUNT)
        for sheet in (self.sheet, self.answers_sheet):
            sheet.ignore_errors({"number_stored_as_text": "A1:XFD1048576"})

    def start_column(self, header: str, width: int) -> None:
        """Move to the next column, and write its header."""
        self.column += 1
        self.sheet.set_column(self.column, self.column, width)
        write_cell(self.sheet, 0, self.column, header, self.header_format)

    def write_text(self, row: int, text: str, line_count: int) -> None:
        """Write ``text`` in the current column, and make its row at least ``line_count`` high."""
        write_cell(self.sheet, row, self.column, text, self.text_format)
        if line_count > self.line_counts[row]:
            self.line_counts[row] = line_count
            self.sheet.set_row(row, LINE_HEIGHT * min(line_count, MAX_LINE_COUNT))

    def add_id_column(self, header: str, ids: list[str]) -> None:
        """Append a column of ids, stored as text."""
        width = compute_width(ids)
        self.start_column(header, width)
        for row, value in zip(self.rows, ids, strict=True):
            self.write_text(row, value, count_lines(value, width))

    def add_text_column(self, header: str, texts: list[str]) -> None:
        """Append a column of texts. One that is too long to display links to a file."""
        self.start_column(header, TEXT_WIDTH)
        for row, text in zip(self.rows, texts, strict=True):
            line_count = count_lines(text[:MAX_CELL_LENGTH], TEXT_WIDTH)
            if line_count > MAX_LINE_COUNT or len(text) >= MAX_CELL_LENGTH:
                content = text.encode("utf-8-sig")
                self.write_link(row, f"{compute_digest(content)}.txt", content, "Open the text")
            else:
                self.write_text(row, text, line_count)

    def add_image_column(self, header: str, paths: list[str]) -> None:
        """Append links to copies named by content, since an image's path can reveal its class."""
        label = "Open the image"
        self.start_column(header, compute_width([header, label]))
        for row, path in zip(self.rows, paths, strict=True):
            if not path:
                continue
            source = Path(path)
            try:
                digest = compute_digest(source.read_bytes())
            except OSError as error:
                raise InputError(
                    f"The image {source} cannot be read: {error.strerror}. Correct its path."
                ) from error
            suffix = re.sub(r"[^.a-z0-9]", "", source.suffix.lower())
            self.write_link(row, digest + suffix, source, label)

    def write_link(self, row: int, file_name: str, content: bytes | Path, label: str) -> None:
        """Register an attachment, and write a relative link to it."""
        relative_path = f"{ATTACHMENT_DIRECTORY}/{file_name}"
        self.attachments[relative_path] = content
        self.sheet.write_url(row, self.column, f"external:{relative_path}", self.link_format, label)

    def add_question(self, question: Question, question_index: int, headers: list[str]) -> None:
        """Append the blank, validated answer columns of ``question``."""
        choices = list_choices(question)
        instruction = describe_answer_format(question)
        if isinstance(question, MultilabelQuestion):
            instruction += " Use one column for each label."
        validation = self.add_choices(question, question_index, instruction)
        is_text = any(isinstance(choice, str) for choice in choices)
        cell_format = self.text_answer_format if is_text else self.number_answer_format
        for header in headers:
            self.start_column(header, compute_width([header, *choices]))
            for row in self.rows:
                self.sheet.write_blank(row, self.column, None, cell_format)
            is_overflow_column = header == headers[-1] and len(headers) < len(question.variables)
            if isinstance(question, MultilabelQuestion) and is_overflow_column:
                instruction = f"Type any further labels here, joined by {question.separator}"
                validation["error_type"] = "warning"
            messages = dict.fromkeys(
                ("input_message", "error_message"), instruction[:MAX_MESSAGE_LENGTH]
            )
            self.sheet.data_validation(
                self.rows[0], self.column, self.rows[-1], self.column, validation | messages
            )

    def add_choices(self, question: Question, column: int, instruction: str) -> dict[str, Any]:
        """List the allowed answers in ``column`` of their sheet, and return their validation.

        A list inside the validation could hold neither commas nor more than 255 characters.
        """
        choices = list_choices(question)
        self.answers_sheet.set_column(column, column, MAX_COLUMN_WIDTH)
        write_cell(self.answers_sheet, 0, column, str(question.name), self.header_format)
        write_cell(self.answers_sheet, 1, column, instruction, self.text_format)
        for row, choice in enumerate(choices, FIRST_CHOICE_ROW):
            cell_format = self.text_format if isinstance(choice, str) else self.number_format
            write_cell(self.answers_sheet, row, column, choice, cell_format)
        if choices:
            last_row = FIRST_CHOICE_ROW + len(choices) - 1
            cells = xl_range_abs(FIRST_CHOICE_ROW, column, last_row, column)
            return {"validate": "list", "source": f"='{ANSWERS_SHEET_NAME}'!{cells}"}
        low, high = np.clip(get_bounds(question), -MAX_NUMBER, MAX_NUMBER).tolist()
        return {"validate": "decimal", "criteria": "between", "minimum": low, "maximum": high}

    def add_hidden_column(self, header: str) -> None:
        """Append a hidden column that has only a header, which must not wrap and raise its row."""
        self.column += 1
        self.sheet.set_column(self.column, self.column, None, None, {"hidden": True})
        self.sheet.write_string(0, self.column, header)
