"""Build the report: validate the inputs, run the notebooks in a staging directory, move files."""

import platform
import signal
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
lazy import nbformat
lazy from nbformat import NotebookNode

from subjlab.core.array_cache import CACHE_VARIABLE, remove_unused_entries
from subjlab.core.errors import InputError
from subjlab.core.panel import Panel
from subjlab.core.text import format_count
from subjlab.reporting.attachments import Attachments
from subjlab.reporting.execution import INJECTED_CELL_TAG, get_default_parameters, run_notebooks
from subjlab.reporting.html_report import Provenance, render_figure_index, render_report
from subjlab.reporting.inputs import add_default_cache, convert_reading_paths, load_input_panel
from subjlab.reporting.kernels import KernelPool
from subjlab.reporting.notebook_files import get_cell_tags, is_code_cell, load_notebooks
from subjlab.reporting.output_directory import (
    METADATA_DIRECTORY_NAME,
    OutputDirectory,
    compute_checksum,
)
from subjlab.reporting.outputs import rename_file_references
from subjlab.reporting.parameters import (
    DEFAULT_DATASET,
    INJECTED_CELL_HEADER,
    list_input_paths,
    list_path_parameters,
    validate_parameters,
)
from subjlab.reporting.reuse import compute_keys, record_notebooks, restore_notebooks
from subjlab.work import cluster

RECORDED_PACKAGES = ("subjlab", "numpy", "scipy", "pandas", "scikit-learn", "seaborn", "papermill")
WIDGET_VIEW_TYPE = "application/vnd.jupyter.widget-view+json"
ARRAY_CACHE_PATH = Path(METADATA_DIRECTORY_NAME, "arrays")
PAGE_NAME = "report.html"
FIGURE_INDEX_NAME = "figures/README.md"
# Without lessons, the published method is only an appendix, and this many pairs show how it fares.
APPENDIX_PAIR_COUNT = 10
# Keeps the page's title short when a panel has many ratings files.
MAX_TITLE_FILE_COUNT = 3


def build_report(root: Path, parameters: Mapping[str, Any], lessons: bool | None = None) -> Path:
    """Write the report for these notebook ``parameters`` under ``root``; return the page's path.

    If ``lessons`` is None, the lesson cells are included only for the default data set.
    """
    validate_parameters(parameters)
    validate_output_directory(root)
    if lessons is None:
        dataset = parameters.get("dataset", DEFAULT_DATASET)
        lessons = not parameters.get("ratings") and dataset == DEFAULT_DATASET
    if not lessons:
        parameters = {"most_pairs": APPENDIX_PAIR_COUNT, **parameters}
    with KernelPool({CACHE_VARIABLE: str((root / ARRAY_CACHE_PATH).absolute())}) as kernels:
        return write_report(root, parameters, kernels, lessons=lessons)


def write_report(
    root: Path, parameters: Mapping[str, Any], kernels: KernelPool, *, lessons: bool
) -> Path:
    """Do the work of ``build_report`` with ``kernels``, which start while the inputs are read."""
    start_time = time.time() - 1
    cached_parameters = add_default_cache(parameters, root)
    panel = validate_inputs(cached_parameters)
    ratings = parameters.get("ratings") or []
    dataset = parameters.get("dataset", DEFAULT_DATASET)
    input_paths = list_input_paths(parameters)
    output_directory = OutputDirectory(root, input_paths)

    notebooks = load_notebooks(() if lessons else ["lesson"])
    if not lessons:
        notebooks = {
            name: notebook for name, notebook in notebooks.items() if is_applicable(name, panel)
        }
    recorded_parameters = convert_input_paths(parameters, lambda path: path.name)
    defaults = {name: get_default_parameters(notebook) for name, notebook in notebooks.items()}
    provenance = collect_provenance(defaults, recorded_parameters, input_paths)
    subject = ", ".join(Path(path).name for path in ratings[:MAX_TITLE_FILE_COUNT]) or dataset

    with output_directory.create_staging_directory() as staging_directory:
        # The notebooks write to their default ``out``, relative to their working directory.
        staged = OutputDirectory(staging_directory / next(iter(defaults.values()))["out"])
        keys = compute_keys(notebooks, recorded_parameters, input_paths)
        restored = restore_notebooks(keys, output_directory, staged)
        pending = {name: notebook for name, notebook in notebooks.items() if name not in restored}
        unchanged = f"; {len(restored)} are unchanged" if restored else ""
        print(f"Running {format_count(len(pending), 'notebook')}{unchanged}.", file=sys.stderr)
        absolute_parameters = convert_input_paths(cached_parameters, Path.absolute)
        # The kernels must be dead before the staging directory is removed.
        with closing(kernels):
            executed = run_notebooks(pending, absolute_parameters, staging_directory, kernels)
        executed = dict(sorted((executed | restored).items()))
        notebook_names = [f"notebooks/{name}" for name in executed]
        final_names = {
            name: output_directory.find_available_name(name)
            for name in [*staged.list_files(), *notebook_names, FIGURE_INDEX_NAME, PAGE_NAME]
        }
        for name in pending:
            normalize_notebook(executed[name], recorded_parameters, final_names)
            staged.write_file(f"notebooks/{name}", nbformat.writes(executed[name]) + "\n")
        staged.write_file(FIGURE_INDEX_NAME, render_figure_index(executed.values(), final_names))
        attached_names = [name for name in staged.list_files() if name.endswith((".csv", ".toml"))]
        attachments = Attachments(
            {name: (staged.root / name).read_bytes() for name in attached_names}, final_names
        )
        page = render_report(subject, executed, provenance, attachments, has_appendix=not lessons)
        staged.write_file(PAGE_NAME, page)
        with ignore_termination_signals():
            output_directory.replace_files(staged, final_names)
            record_notebooks(keys, executed, final_names, root)
    if not restored:
        remove_unused_entries(root / ARRAY_CACHE_PATH, start_time)

    for name, final_name in final_names.items():
        if name != final_name:
            print(f"{name} is yours, so it was kept. The new one is {final_name}.", file=sys.stderr)
    return root / final_names[PAGE_NAME]


def validate_inputs(parameters: Mapping[str, Any]) -> Panel:
    """Load and print the panel and connect to the scheduler, to fail before any notebook runs."""
    panel = load_input_panel(parameters)
    print(panel, file=sys.stderr)
    if len(panel.item_indices) == 0:
        raise InputError("There are no ratings yet. `subjlab suggest` gives a first batch.")
    if panel.anonymous and (parameters.get("cap") or parameters.get("raters")):
        raise InputError("cap and raters require identified raters; the panel is anonymous.")
    with cluster(parameters.get("scheduler")):
        return panel


def is_applicable(notebook_name: str, panel: Panel) -> bool:
    """Return whether a notebook without its lessons can have anything to say about ``panel``."""
    has_overlap = np.bincount(panel.item_indices).max() > 1
    has_gold = not np.isnan(panel.gold).all()
    conditions = {
        "03": panel.is_testable,
        "06": has_gold or bool(panel.candidates) or (panel.is_testable and has_overlap),
    }
    return bool(conditions.get(notebook_name[:2], True))


def validate_output_directory(root: Path) -> None:
    for path in (root, root / "figures", root / "notebooks"):
        if path.exists() and not path.is_dir():
            raise InputError(f"{path} is a file; expected a directory. Change --out.")


def collect_provenance(
    defaults: Mapping[str, Mapping[str, Any]],
    parameters: Mapping[str, Any],
    input_paths: Sequence[Path],
) -> Provenance:
    """Return the input checksums, each chapter's parameters, and the package versions.

    ``defaults`` holds each notebook's own, which can differ for the same name.
    """
    omitted_names = {"out", "scheduler"}
    if parameters.get("ratings"):
        omitted_names.add("dataset")
    entries = {
        f"Parameters of chapter {int(notebook_name[:2])}": [
            (name, repr(parameters.get(name, value)))
            for name, value in values.items()
            if name not in omitted_names
        ]
        for notebook_name, values in defaults.items()
    }
    first, *others = entries.values()
    shared = [entry for entry in first if all(entry in other for other in others)]
    package_versions = [(name, version(name)) for name in RECORDED_PACKAGES]
    return {
        "Input files (SHA-256)": [(path.name, compute_checksum(path)) for path in input_paths],
        "Parameters of all chapters": shared,
        **{key: [entry for entry in own if entry not in shared] for key, own in entries.items()},
        "Versions": [("Python", platform.python_version()), *package_versions],
    }


def convert_input_paths(
    parameters: Mapping[str, Any], convert_path: Callable[[Path], Path | str]
) -> dict[str, Any]:
    """Return ``parameters`` with ``convert_path`` applied to the path of each input file."""
    converted = convert_reading_paths(parameters, convert_path)
    if parameters.get("ratings"):
        converted["ratings"] = [str(convert_path(Path(path))) for path in parameters["ratings"]]
    for name in list_path_parameters(parameters):
        converted[name] = str(convert_path(Path(parameters[name])))
    return converted


def normalize_notebook(
    notebook: NotebookNode, recorded_parameters: Mapping[str, Any], final_names: Mapping[str, str]
) -> None:
    """Remove timestamps and absolute paths in place, and refer to files by ``final_names``."""
    injected_names = list(notebook.metadata.papermill.parameters)
    notebook.metadata = {
        "kernelspec": notebook.metadata.kernelspec,
        "language_info": {"name": "python"},
    }
    for cell in notebook.cells:
        tags = get_cell_tags(cell)
        cell.metadata = {"tags": cell.metadata["tags"]} if tags else {}
        if INJECTED_CELL_TAG in tags:
            assignments = [f"{name} = {recorded_parameters[name]!r}" for name in injected_names]
            cell.source = "\n".join([INJECTED_CELL_HEADER, *assignments])
        if is_code_cell(cell):
            for output in cell.outputs:  # A widget's id is random, and dies with its kernel.
                output.get("data", {}).pop(WIDGET_VIEW_TYPE, None)
            # A library's warning on stderr contains the absolute path of its source file.
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
            for output in cell.outputs:
                rename_file_references(output, final_names)


@contextmanager
def ignore_termination_signals() -> Iterator[None]:
    """Ignore SIGINT and SIGTERM inside the block, so that no report is partially replaced."""
    previous_handlers = {
        signal_number: signal.signal(signal_number, signal.SIG_IGN)
        for signal_number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)
