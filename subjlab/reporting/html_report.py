"""Render executed notebooks as one offline HTML page without code, and as an index of figures."""

import base64
import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from html import escape
from pathlib import Path, PurePosixPath
from typing import Any

import mistune
from jinja2 import Environment, PackageLoader, StrictUndefined
from latex2mathml.converter import convert
lazy from nbformat import NotebookNode

from subjlab.reporting.attachments import (
    MAIN_FILE_LABELS,
    MAX_MAIN_FILE_BYTES,
    MAX_TABLE_ROW_COUNT,
    Attachments,
)
from subjlab.reporting.notebook_files import is_code_cell
from subjlab.reporting.outputs import ACTION_ROLE, DATA_ROLE, OVERVIEW_ROLE, get_output_metadata
from subjlab.reporting.page_structure import (
    arrange_chapters,
    format_anchor,
    get_heading,
    iterate_sections,
)

# The (name, value) entries under each heading of the report's last section.
type Provenance = Mapping[str, Sequence[tuple[str, str]]]

# More would not fit on a phone's first screen.
MAX_ACTION_COUNT = 5
SCRIPT_PATH = Path(__file__).parent / "templates" / "report.js"
TEMPLATE_ENVIRONMENT = Environment(
    loader=PackageLoader("subjlab.reporting"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)


class ChapterRenderer(mistune.HTMLRenderer):
    """Demotes headings by one level, links notebooks to page anchors, and renders MathML."""

    def heading(self, text: str, level: int, **attrs: Any) -> str:
        return super().heading(text, level + 1, **attrs)

    def link(self, text: str, url: str, title: str | None = None) -> str:
        if url.endswith(".ipynb"):
            url = f"#{format_anchor(url)}"
        return super().link(text, url, title)

    def inline_math(self, text: str) -> str:
        return convert(text)

    def block_math(self, text: str) -> str:
        return f'<div class="formula">{convert(text, display="block")}</div>'


render_markdown = mistune.create_markdown(
    renderer=ChapterRenderer(escape=True), plugins=["table", "math"]
)


def render_report(
    subject: str,
    notebooks: Mapping[str, NotebookNode],
    provenance: Provenance,
    attachments: Attachments | None = None,
    *,
    has_appendix: bool = False,
) -> str:
    """Return the HTML page: things to do, summary, chapters, appendix and provenance."""
    attachments = attachments or Attachments()
    chapters, appendix = arrange_chapters(notebooks, has_appendix=has_appendix)
    findings: dict[str, list[NotebookNode]] = {}
    outputs_by_role: dict[str, list[NotebookNode]] = {}
    for notebook in notebooks.values():
        for output in iterate_outputs(notebook):
            metadata = get_output_metadata(output)
            outputs_by_role.setdefault(metadata.get("role", ""), []).append(output)
            if "finding" in metadata:
                findings.setdefault(metadata["finding"], []).append(output)
    actions = sorted(
        (metadata["priority"], output.data["text/plain"], section.anchor)
        for section in iterate_sections(chapters)
        for output in section.outputs
        if (metadata := get_output_metadata(output)).get("role") == ACTION_ROLE
    )
    panel_description = outputs_by_role[DATA_ROLE][0]
    script = SCRIPT_PATH.read_text(encoding="utf-8")
    downloads = [attachments.format_download(*entry) for entry in MAIN_FILE_LABELS.items()]
    return TEMPLATE_ENVIRONMENT.get_template("report.html.jinja").render(
        subject=subject,
        size=get_output_metadata(panel_description).get("size", ""),
        actions=[(text, anchor) for _, text, anchor in actions[:MAX_ACTION_COUNT]],
        overviews=outputs_by_role.get(OVERVIEW_ROLE, []),
        downloads=list(filter(None, downloads)),
        findings=findings,
        panel_description=panel_description,
        chapters=chapters,
        appendix=appendix,
        provenance=provenance,
        attachments=attachments,
        max_megabytes=f"{MAX_MAIN_FILE_BYTES / 1e6:g}",
        max_rows=f"{MAX_TABLE_ROW_COUNT:,}",
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        get_output_metadata=get_output_metadata,
        is_code_cell=is_code_cell,
        render_markdown=render_markdown,
    )


def render_figure_index(notebooks: Iterable[NotebookNode], final_names: Mapping[str, str]) -> str:
    """Return the Markdown page that lists each figure and table of ``figures/`` with a caption."""
    blocks = ["# Figures and tables", "The notebooks write this directory, this page included."]
    for notebook in notebooks:
        blocks.append(f"## {get_heading(notebook.cells[0])}")
        for metadata in map(get_output_metadata, iterate_outputs(notebook)):
            if "caption" not in metadata:
                continue
            *image_names, table_name = (
                PurePosixPath(final_names[name]).name for name in metadata["files"]
            )
            for image_name in image_names:
                blocks.append(f'<img src="{image_name}" alt="{escape(metadata["alt"])}">')
            caption = escape(" ".join(metadata["caption"].split()), quote=False)
            blocks.append(f'<p>{caption} <a href="{table_name}">{table_name}</a></p>')
    return "\n\n".join(blocks) + "\n"


def iterate_outputs(notebook: NotebookNode) -> Iterator[NotebookNode]:
    for cell in filter(is_code_cell, notebook.cells):
        yield from cell.outputs
