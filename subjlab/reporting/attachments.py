"""Put a report's files into its page, as downloads and as whole tables, within a size limit."""

import base64
from collections.abc import Mapping
from dataclasses import dataclass, field
from html import escape
from io import BytesIO
from pathlib import PurePosixPath
from typing import Any

import pandas as pd
lazy from nbformat import NotebookNode

from subjlab.io.csv_export import unescape_formulas
from subjlab.reporting.outputs import format_file_reference, format_table, get_output_metadata

MAIN_FILE_LABELS = {
    "labels.csv": "Final labels",
    "codebook.toml": "Codebook",
    "next_batch.csv": "Next batch",
}
# With the figures, these keep an ordinary page under the 5 MB that any mail server accepts.
MAX_MAIN_FILE_BYTES, MAX_OTHER_FILE_BYTES, MAX_TOTAL_OTHER_BYTES = 2_000_000, 100_000, 400_000
MAX_TABLE_ROW_COUNT = 10_000
# A shorter table is read at a glance.
MIN_SEARCHABLE_ROW_COUNT = 12


@dataclass
class Attachments:
    """The content and the final name of each saved file, and what the page had to leave out."""

    contents: Mapping[str, bytes] = field(default_factory=dict)
    final_names: Mapping[str, str] = field(default_factory=dict)
    omissions: list[str] = field(default_factory=list)
    other_byte_count: int = 0

    def format_download(self, name: str, label: str) -> str:
        """Return a link that holds the file, or ``""`` if it is absent or over the limits."""
        if name not in self.contents:
            return ""
        size, file_name = len(self.contents[name]), PurePosixPath(self.final_names[name]).name
        if name in MAIN_FILE_LABELS:
            is_included = size <= MAX_MAIN_FILE_BYTES
        else:
            remaining = MAX_TOTAL_OTHER_BYTES - self.other_byte_count
            is_included = size <= min(MAX_OTHER_FILE_BYTES, remaining)
            self.other_byte_count += size if is_included else 0
        if not is_included:
            self.omissions.append(f"{self.final_names[name]} ({size / 1e6:.2g} MB)")
            return ""
        data = base64.b64encode(self.contents[name]).decode()
        return (
            f'<a download="{escape(file_name)}" href="data:application/octet-stream;base64,{data}">'
            f"{escape(label)}</a>"
        )

    def format_output(self, output: NotebookNode) -> str:
        """Return an output's HTML, with its files linked or its table in full."""
        html, metadata = output.data["text/html"], get_output_metadata(output)
        for name in metadata.get("files", []):
            reference = format_file_reference(self.final_names.get(name, name))
            if reference not in html or name not in self.contents:
                continue
            if name in MAIN_FILE_LABELS:
                html = html.replace(reference, f'<a href="#downloads">{reference}</a>')
            elif "whole_table" in metadata:
                html = self.format_whole_table(name, metadata)
            else:
                link = self.format_download(name, "download")
                html = html.replace(reference, link or f"{reference}, which is not on this page")
        return str(html)

    def format_whole_table(self, name: str, metadata: Mapping[str, Any]) -> str:
        """Return the caption and the rows of a saved table, to be searched."""
        columns, dtypes, digits = metadata["whole_table"]
        table = pd.read_csv(
            BytesIO(self.contents[name]), dtype="str", na_values=[""], keep_default_na=False
        )
        extent = ""
        if len(table) > MAX_TABLE_ROW_COUNT:
            extent = f" The first {MAX_TABLE_ROW_COUNT:,} of {len(table):,} rows."
            self.omissions.append(
                f"{len(table) - MAX_TABLE_ROW_COUNT:,} rows of {self.final_names[name]}"
            )
        table = table[columns].head(MAX_TABLE_ROW_COUNT).apply(unescape_formulas)
        html, _ = format_table(table.astype(dtypes), digits)
        if len(table) >= MIN_SEARCHABLE_ROW_COUNT:
            html = f'<div class="searchable" data-rows="{len(table):,}">{html}</div>'
        link = self.format_download(name, "Download")
        return f'<p class="caption">{escape(metadata["caption"])}{extent} {link}</p>{html}'
