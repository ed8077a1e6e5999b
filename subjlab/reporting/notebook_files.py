"""Locate, load, filter and copy the notebook files."""

from collections.abc import Collection
from os import PathLike
from pathlib import Path

lazy import nbformat
lazy from nbformat import NotebookNode

from subjlab.core.errors import InputError
from subjlab.reporting.output_directory import is_path_occupied

PACKAGE_DIRECTORY = Path(__file__).parent.parent
# The notebooks are inside the package in a wheel, and beside the package in a clone.
NOTEBOOK_DIRECTORY = (
    PACKAGE_DIRECTORY / "notebooks"
    if (PACKAGE_DIRECTORY / "notebooks").is_dir()
    else PACKAGE_DIRECTORY.parent / "notebooks"
)


def load_notebooks(excluded_tags: Collection[str] = ()) -> dict[str, NotebookNode]:
    """Return the notebooks by file name, without the cells that have any of ``excluded_tags``.

    A notebook with no remaining code cell is omitted.
    """
    notebooks = {}
    for path in sorted(NOTEBOOK_DIRECTORY.glob("*.ipynb")):
        notebook = nbformat.read(path, as_version=4)
        notebook.cells = [
            cell for cell in notebook.cells if get_cell_tags(cell).isdisjoint(excluded_tags)
        ]
        if any(map(is_code_cell, notebook.cells)):
            notebooks[path.name] = notebook
    return notebooks


def get_cell_tags(cell: NotebookNode) -> set[str]:
    return set(cell.metadata.get("tags", []))


def is_code_cell(cell: NotebookNode) -> bool:
    return bool(cell.cell_type == "code")


def copy_notebooks(directory: str | PathLike[str], *, solutions: bool = True) -> list[Path]:
    """Copy the notebooks to ``directory`` without outputs, and return the paths of the copies.

    Raises ``InputError``, before writing anything, if any of these paths exists.
    """
    directory = Path(directory)
    if is_path_occupied(directory) and not directory.is_dir():
        raise InputError(f"{directory} is a file; expected a directory.")
    notebooks = load_notebooks(() if solutions else ["solution"])
    paths = [directory / name for name in notebooks]
    if existing_paths := [path for path in paths if is_path_occupied(path)]:
        raise InputError(
            f"{existing_paths[0]} exists and is not overwritten. Use another directory."
        )
    directory.mkdir(parents=True, exist_ok=True)
    for path, notebook in zip(paths, notebooks.values(), strict=True):
        for cell in filter(is_code_cell, notebook.cells):
            cell.outputs = []
            cell.execution_count = None
        nbformat.write(notebook, path)
    return paths
