"""Divide executed notebooks into the chapters and sections that a report shows."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

# A dataclass evaluates its annotations, which would import nbformat before the kernels start.
if TYPE_CHECKING:
    from nbformat import NotebookNode

from subjlab.reporting.notebook_files import get_cell_tags, is_code_cell
from subjlab.reporting.outputs import get_output_metadata

HIDDEN_CELL_TAGS = {"exercise", "solution", "notebook-only"}
# On a heading's cell, this marks a section or a whole notebook as being about a paper's method.
APPENDIX_TAG = "appendix"


@dataclass
class Section:
    """A heading and the visible cells up to the next one. A chapter also has ``sections``."""

    anchor: str
    title: str
    cells: list[NotebookNode] = field(default_factory=list)
    sections: list[Section] = field(default_factory=list)
    is_appendix: bool = False

    @property
    def outputs(self) -> list[NotebookNode]:
        """The outputs of the section's own cells."""
        return [output for cell in filter(is_code_cell, self.cells) for output in cell.outputs]

    @property
    def has_results(self) -> bool:
        """Whether it or one of its sections shows a table or a figure."""
        has_caption = any("caption" in get_output_metadata(output) for output in self.outputs)
        return has_caption or any(section.has_results for section in self.sections)


def format_anchor(notebook_name: str) -> str:
    """Return a chapter's element id, from the two-digit prefix of its file name."""
    return f"chapter-{notebook_name[:2]}"


def get_heading(cell: NotebookNode) -> str:
    """Return the text of the Markdown heading on the cell's first line."""
    return str(cell.source.splitlines()[0].lstrip("# "))


def split_notebook(name: str, notebook: NotebookNode) -> Section:
    """Return a notebook as a chapter, without the sections whose code has no output."""
    first_cell = notebook.cells[0]
    is_appendix = APPENDIX_TAG in get_cell_tags(first_cell)
    current = chapter = Section(
        format_anchor(name), get_heading(first_cell), is_appendix=is_appendix
    )
    for cell in notebook.cells:
        tags = get_cell_tags(cell)
        if not is_code_cell(cell) and cell.source.startswith("## "):
            anchor = f"{chapter.anchor}-{len(chapter.sections) + 1}"
            current = Section(anchor, get_heading(cell), is_appendix=APPENDIX_TAG in tags)
            chapter.sections.append(current)
        if tags.isdisjoint(HIDDEN_CELL_TAGS):
            current.cells.append(cell)
    chapter.sections = [
        section
        for section in chapter.sections
        if section.outputs or (section.cells and not any(map(is_code_cell, section.cells)))
    ]
    return chapter


def iterate_sections(chapters: list[Section]) -> Iterator[Section]:
    """Yield each chapter, followed by its sections."""
    for chapter in chapters:
        yield chapter
        yield from chapter.sections


def arrange_chapters(
    notebooks: Mapping[str, NotebookNode], *, has_appendix: bool
) -> tuple[list[Section], list[Section]]:
    """Return the chapters that have results, and the sections that move to the appendix."""
    chapters, appendix = [], []
    for name, notebook in notebooks.items():
        chapter = split_notebook(name, notebook)
        if has_appendix and chapter.is_appendix:
            if chapter.has_results:
                title = chapter.title.partition(". ")[2]
                appendix += [replace(chapter, title=title, sections=[]), *chapter.sections]
            continue
        if has_appendix:
            appendix += [section for section in chapter.sections if section.is_appendix]
            chapter.sections = [section for section in chapter.sections if not section.is_appendix]
        if chapter.has_results:
            chapters.append(chapter)
    return chapters, appendix
