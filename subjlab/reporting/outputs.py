"""The format of notebook outputs: the HTML that ``Chapter`` displays and its metadata.

The metadata is stored in the notebooks under ``METADATA_KEY``, with these optional entries:

- ``finding``: the heading under which the output also appears in the report's summary.
- ``role``: marks an output that the report shows only in its opening. The panel's description also
  has its ``size``, and an action its ``priority``.
- ``whole_table``: the columns, numeric dtypes and digits of a table that the report shows in full.
- ``files``: the names of the files saved with the output, the image before its table.
- ``caption``, ``alt``: the caption of a table or figure, and the figure's alternative text.
"""

from collections.abc import Mapping
from html import escape
from typing import Any

import pandas as pd
lazy from nbformat import NotebookNode

METADATA_KEY = "subjlab"
DATA_ROLE, ACTION_ROLE, OVERVIEW_ROLE = "data", "action", "overview"
# These columns hold identifiers, which are never rounded, even if they are floats.
ID_COLUMNS = ("item", "rater", "other_rater", "state", "question")


def get_output_metadata(output: NotebookNode) -> dict[str, Any]:
    return output.get("metadata", {}).get(METADATA_KEY, {})


def format_file_reference(name: str) -> str:
    """Return the HTML element that refers to the saved file ``name``."""
    return f"<code>{name}</code>"


def rename_file_references(output: NotebookNode, final_names: Mapping[str, str]) -> None:
    """Replace the reference to each file in the output's metadata with one to its final name.

    All other text in the HTML is escaped, so it cannot contain a reference's element.
    """
    for name in get_output_metadata(output).get("files", []):
        output.data["text/html"] = output.data["text/html"].replace(
            format_file_reference(name), format_file_reference(final_names[name])
        )


def format_caption(caption: str, label: str, file_name: str) -> str:
    """Return a caption's HTML, which ends with ``label`` and a reference to ``file_name``."""
    return f'<p class="caption">{escape(caption)} {label}: {format_file_reference(file_name)}</p>'


def format_table(table: pd.DataFrame, digits: int) -> tuple[str, str]:
    """Return ``table`` as HTML and as plain text, with floats rounded to ``digits`` decimals."""
    column_names = [str(name) for name in table.columns]
    rows = [
        [format_cell(value, name, digits) for value, name in zip(row, column_names, strict=True)]
        for row in table.itertuples(index=False)
    ]
    alignments = [
        ' style="text-align:right"' if pd.api.types.is_numeric_dtype(column) else ""
        for _, column in table.items()
    ]
    header = format_row("th", [name.replace("_", " ") for name in column_names], alignments)
    body = "\n".join(format_row("td", row, alignments) for row in rows)
    html = f'<div class="table"><table><thead>{header}</thead><tbody>\n{body}</tbody></table></div>'
    text = "\n".join(" | ".join(row) for row in [column_names, *rows])
    return html, text


def format_row(tag: str, cells: list[str], alignments: list[str]) -> str:
    elements = (
        f"<{tag}{alignment}>{escape(cell)}</{tag}>"
        for cell, alignment in zip(cells, alignments, strict=True)
    )
    return f"<tr>{''.join(elements)}</tr>"


def format_cell(value: Any, column_name: str, digits: int) -> str:
    if pd.isna(value):
        return "–"
    if isinstance(value, float) and column_name not in ID_COLUMNS:
        # The "z" option formats negative zero as zero.
        return f"{round(value, digits):z.{digits}f}"
    return str(value)
