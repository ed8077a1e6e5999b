"""Parse cell values as ids, numbers, category names or missing values."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from subjlab.core.arrays import Array
from subjlab.core.codebook import QuestionSpec
from subjlab.io.csv_export import NUMBER_PATTERN
from subjlab.io.tables import Table

MISSING_MARKERS = [
    "n/a",
    "N/A",
    "N/a",
    "NA",
    "na",
    "n.a.",
    "nan",
    "NaN",
    "NAN",
    "NULL",
    "null",
    "#N/A",
    "<NA>",
]
# Missing values in a numeric column, but valid answers in a categorical one.
NUMERIC_MISSING_MARKERS = ["-", "--", "–", "—", "?", "."]

DATE_PATTERN = (
    r"[0-9]{4}-[0-9]{2}-[0-9]{2}|[0-9]{1,4}[/.\-][0-9]{1,2}[/.\-][0-9]{2,4}\b|[0-9]+:[0-9]{2}"
)
# A number with a currency sign, a percent sign, parentheses or digit grouping.
FORMATTED_NUMBER_PATTERN = r"[-+($€£]*[0-9][0-9.,'’ \xa0 ]*[%$€£)]?"
# A number such as 1,234, whose separator could be either kind. %s takes the separator characters.
AMBIGUOUS_NUMBER_PATTERN = r"[-+]?[1-9][0-9]{0,2}[%s][0-9]{3}"
# A long numeric id after a spreadsheet has converted it to scientific notation.
ROUNDED_ID_PATTERN = r"[0-9](?:[.,][0-9]+)?[Ee]\+[0-9]{2}"

# float64 represents every integer below this magnitude exactly.
MAX_EXACT_FLOAT_INTEGER = 2**53
# Bounds the time spent on detecting the decimal mark of a large table.
SEPARATOR_SAMPLE_CELL_COUNT = 100_000
# A formatted number also counts as a non-numeric cell; a weight of 2 makes it a net numeric one.
FORMATTED_NUMBER_WEIGHT = 2


def convert_to_text(column: pd.Series) -> pd.Series:
    """Return ``column`` as strings, with the float 7.0 as ``7``."""
    if column.dtype.kind not in "iuf":
        return column.astype("str")
    # Formatting is slow, and ratings have few distinct values.
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    text = pd.Series(distinct).astype("str").str.removesuffix(".0")
    return pd.Series(text.array.take(codes), column.index, name=column.name)


def parse_ids(table: Table, column: pd.Series) -> pd.Series:
    """Return ``column`` as ids. Whole numbers become integers, and strings are unchanged."""
    if column.dtype == "str":
        is_rounded = column.str.fullmatch(ROUNDED_ID_PATTERN)
        if is_rounded.any():
            template = "a spreadsheet has rounded the id {}. Format the ids as text and restore it."
            raise table.make_cell_error(column, is_rounded, template)
    elif column.dtype.kind == "f":
        if ((column % 1 == 0) & (column.abs() < MAX_EXACT_FLOAT_INTEGER)).all():
            return column.astype("int64")
    elif column.dtype.kind in "iu" and not column.hasnans:
        return column.astype("int64" if column.dtype.kind == "i" else "uint64")
    return column


def unify_id_dtypes(id_columns: Sequence[pd.Series]) -> list[pd.Series]:
    """Cast ``id_columns`` to the dtype that the non-empty ones share, or else to strings."""
    dtypes = [column.dtype for column in id_columns if len(column)] or ["str"]
    if all(dtype == dtypes[0] for dtype in dtypes):
        return [column.astype(dtypes[0]) for column in id_columns]
    return [convert_to_text(column) for column in id_columns]


@dataclass(eq=False)
class Cells:
    """The cells of one question or feature in one table."""

    table: Table
    raw: pd.Series
    missing_markers: Sequence[str] = tuple(MISSING_MARKERS)

    def select(self, mask: Array) -> Cells:
        """Return the cells that ``mask`` selects."""
        return Cells(self.table, self.raw[mask], self.missing_markers)

    def apply_spec(self, spec: QuestionSpec) -> Cells:
        """Return the cells with ``spec.missing_values`` blank, and with its levels never blank."""
        markers = [marker for marker in self.missing_markers if marker not in spec.levels]
        raw = self.raw
        if spec.missing_values:
            names = pd.Series(spec.missing_values, dtype="str")
            numbers = pd.to_numeric(names, errors="coerce")
            raw = raw.mask(self.text.isin(names) | np.isin(self.numbers, numbers.dropna()))
        return Cells(self.table, raw, markers)

    @cached_property
    def text(self) -> pd.Series:
        """The cells as strings, with NaN for ``missing_markers``."""
        text = convert_to_text(self.raw)
        is_numeric = self.raw.dtype.kind in "biuf"
        return text if is_numeric else text.mask(text.isin(self.missing_markers))

    @cached_property
    def numbers(self) -> Array:
        """The cells as floats, with NaN for blank and non-numeric cells."""
        if self.raw.dtype.kind in "biuf":
            return self.raw.to_numpy(float, na_value=np.nan)
        with suppress(pa.ArrowInvalid):  # Fast path: every cell is a plain number.
            return np.asarray(pa.array(self.text).cast(pa.float64()))
        text = self.text.str.lower().str.replace("−", "-").str.replace(",", ".")
        if text.dropna().str.endswith("%").all():  # Among plain numbers, 5% could mean 0.05.
            text = text.str.removesuffix("%").str.rstrip()
        text = text.mask(text == "true", "1").mask(text == "false", "0")
        text = text.where(text.str.fullmatch(NUMBER_PATTERN + "|[-+]?inf(?:inity)?"))
        return np.asarray(pa.array(text).cast(pa.float64()))

    @cached_property
    def non_numeric_text(self) -> pd.Series:
        """The cells that are neither numeric nor missing."""
        if self.raw.dtype.kind in "biuf" or not np.isnan(self.numbers).any():
            return pd.Series([], dtype="str")
        text = self.text[np.isnan(self.numbers)].dropna()
        return text[~text.isin(NUMERIC_MISSING_MARKERS)]

    def parse_numbers(self, item_ids: pd.Series, ambiguous_separators: str) -> Array:
        """Return ``numbers``, rejecting infinite values and those with an ambiguous separator."""
        is_infinite = np.isinf(self.numbers)
        if is_infinite.any():
            item_id = item_ids.iloc[is_infinite.argmax()]
            template = f"{{}} is infinite (item {item_id}). Enter a finite number or a blank."
            raise self.table.make_cell_error(self.raw, is_infinite, template)
        if self.raw.dtype == "str" and ambiguous_separators:
            is_ambiguous = self.raw.str.fullmatch(AMBIGUOUS_NUMBER_PATTERN % ambiguous_separators)
            if is_ambiguous.any():
                template = (
                    "{} may have a thousands separator or a decimal mark. Save the numbers "
                    "with decimal points and no thousands separators."
                )
                raise self.table.make_cell_error(self.raw, is_ambiguous, template)
        return self.numbers


def detect_ambiguous_separators(table: Table) -> str:
    """Return the characters that may be thousands separators, given the table's other numbers."""
    column_count = max(table.cells.shape[1], 1)
    sample = table.cells.head(1 + SEPARATOR_SAMPLE_CELL_COUNT // column_count)
    text = pd.Series(sample.loc[:, sample.dtypes == "str"].to_numpy(object).ravel(), dtype="str")
    text = text[~text.str.fullmatch(AMBIGUOUS_NUMBER_PATTERN % ".,")]
    has_decimal_comma = text.str.fullmatch("[-+]?[0-9]+[,][0-9]+").any()
    has_decimal_point = text.str.fullmatch("[-+]?[0-9]+[.][0-9]+").any()
    if has_decimal_point:
        return ","
    if has_decimal_comma:
        return "."
    return "" if table.is_semicolon_delimited else ","


def is_numeric_column(chunks: Sequence[Cells], remedy: str) -> bool:
    """Return whether the column made of ``chunks`` is numeric.

    Raise ``InputError``, ending in ``remedy``, if it is mostly numeric but has other text.
    """
    if not any(
        chunk.raw.dtype.kind not in "biuf" and len(chunk.non_numeric_text) for chunk in chunks
    ):
        return True
    text = pd.concat([chunk.non_numeric_text for chunk in chunks], ignore_index=True)
    numbers = pd.Series(np.concatenate([chunk.numbers for chunk in chunks])).dropna()
    is_formatted = text.str.fullmatch(FORMATTED_NUMBER_PATTERN) & ~text.str.match(DATE_PATTERN)
    numeric_weight = len(numbers) + FORMATTED_NUMBER_WEIGHT * is_formatted.sum()
    if numeric_weight >= len(text) or numbers.nunique() > text.nunique():
        invalid_chunk = next(chunk for chunk in chunks if len(chunk.non_numeric_text))
        template = f"{{}} is not a plain number. Correct or clear the cell. {remedy}"
        raise invalid_chunk.table.make_cell_error(
            invalid_chunk.non_numeric_text, slice(None), template
        )
    return False


def normalize_category_names(text: pd.Series) -> pd.Series:
    """Replace ``3.0``, which pandas writes for an integer column with blanks, by ``3``."""
    return text.str.replace(r"^(-?[0-9]+)\.0$", r"\1", regex=True)


def is_date_column(text: pd.Series) -> bool:
    """Return whether ``text`` has values and each starts with a date or a time."""
    return bool(text.notna().any() and text.dropna().str.match(DATE_PATTERN).all())
