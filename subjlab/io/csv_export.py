"""Write CSV with spreadsheet formulas escaped, and build rating sheets."""

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from subjlab.core.panel import Panel

# Matches the start of a formula. Leading apostrophes are part of the match, so that escaping is
# reversible for text that already starts with one.
FORMULA_PATTERN = r"['\s]*[=+\-@＝＋－＠\t\r]"
NUMBER_PATTERN = r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
# Includes semicolons and tabs, which spreadsheets treat as delimiters in many locales.
REQUIRES_QUOTES_PATTERN = r'[",;\t\r\n]'
# A sheet explains each row in the first of these columns that is not the name of a question.
REASON_COLUMN, ALTERNATIVE_REASON_COLUMN = "reason", "plan_reason"
# In the format of a rating sheet, each explanation starts with the kind of its row.
REASON_PATTERN = "[a-z]+ item: |second opinion: |overlap: "
# Without it, Excel does not detect UTF-8 and misreads non-ASCII names.
BYTE_ORDER_MARK = "\ufeff"
PROBABILITY_COLUMNS, PROBABILITY_DECIMALS = ("probability", "confidence"), 4
SCORE_COLUMNS, SCORE_DIGITS = ("score", "low", "high"), 6


def build_rating_sheet(panel: Panel, batch: pd.DataFrame) -> pd.DataFrame:
    """Append one blank column per question to a batch of planned ratings.

    Parameters
    ----------
    panel : Panel
        The panel whose questions name the new columns.
    batch : DataFrame
        One row per planned rating, as returned by ``plan``.

    Returns
    -------
    DataFrame
        The rating sheet. Once filled in, it can be passed to ``read_panel`` with the other ratings.

    Examples
    --------
    >>> from subjlab import read_panel
    >>> panel = read_panel(pd.DataFrame({"item": [7], "rater": ["ann"], "sweet": [0]}))
    >>> batch = pd.DataFrame({"item": [7], "rater": ["bo"], "reason": ["rated once"]})
    >>> list(build_rating_sheet(panel, batch).columns)
    ['item', 'rater', 'reason', 'sweet']
    """
    question_names = [question.name for question in panel.questions]
    if REASON_COLUMN in (str(name).lower() for name in question_names):
        batch = batch.rename(columns={REASON_COLUMN: ALTERNATIVE_REASON_COLUMN})
    return batch.reindex(columns=[*batch.columns, *question_names])


def format_csv(table: pd.DataFrame) -> str:
    """Return ``table`` as CSV text, without its index.

    A cell or header that a spreadsheet would evaluate as a formula gets a leading apostrophe, which
    ``read_panel`` removes. Plain numbers such as ``-1`` are not escaped.

    The fields are joined here because no library writer has this quoting rule. ``csv.writer`` and
    ``DataFrame.to_csv`` with minimal quoting leave semicolons and tabs unquoted, so a spreadsheet
    could split ``x;=1`` into a text cell and a formula. They also write ``1.0`` for ``1``, and
    ``to_csv`` is slower on floats. ``pyarrow.csv.write_csv`` either quotes every string or rejects
    those that need quotes.
    """
    header = ",".join(format_fields(pd.Series(list(table.columns), dtype=object)).to_pylist())
    columns = [format_fields(column) for _, column in table.items()]
    delimiter = pa.scalar(",", pa.large_string())
    lines = pc.binary_join_element_wise(*columns, delimiter).to_pylist() if columns else []
    return "\n".join([header, *lines, ""])


def format_results(table: pd.DataFrame) -> str:
    """Return labels or predictions as CSV, without the digits that vary with the processor.

    Scores can be in any unit, so they are rounded to significant digits.
    """
    rounded = {
        name: table[name].round(PROBABILITY_DECIMALS)
        for name in PROBABILITY_COLUMNS
        if name in table
    }
    for name in SCORE_COLUMNS:
        if name in table:
            rounded[name] = (
                table[name].map(f"{{:z.{SCORE_DIGITS}g}}".format, "ignore").astype(float)
            )
    return format_csv(table.assign(**rounded))


def format_fields(column: pd.Series) -> pa.Array:
    """Return the escaped and quoted CSV fields of ``column``. Missing values are empty."""
    if column.dtype.kind in "iuf":
        return pa.array(column).cast(pa.large_string()).fill_null("")
    text = column.astype("str").fillna("")
    is_formula = text.str.match(FORMULA_PATTERN) & ~text.str.fullmatch(NUMBER_PATTERN)
    text = text.mask(is_formula, "'" + text)
    quoted = '"' + text.str.replace('"', '""') + '"'
    text = text.mask(text.str.contains(REQUIRES_QUOTES_PATTERN), quoted)
    return pa.array(text, pa.large_string())


def unescape_formulas(text: pd.Series) -> pd.Series:
    """Remove the leading apostrophes that ``format_csv`` adds."""
    if not text.str.startswith("'").any():
        return text
    return text.str.replace(f"^'({FORMULA_PATTERN})", r"\1", regex=True)
