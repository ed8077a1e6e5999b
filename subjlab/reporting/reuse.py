"""Reuse the previous report's notebooks whose inputs, parameters and code have not changed."""

import json
from collections.abc import Mapping, Sequence
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import joblib
lazy import nbformat
lazy from nbformat import NotebookNode

from subjlab.core.array_cache import compute_code_digest
from subjlab.reporting.execution import get_default_parameters
from subjlab.reporting.html_report import iterate_outputs
from subjlab.reporting.output_directory import (
    METADATA_DIRECTORY_NAME,
    OutputDirectory,
    compute_checksum,
)
from subjlab.reporting.outputs import get_output_metadata

# For each notebook of the last report, its key and the names of its files.
RECORD_PATH = Path(METADATA_DIRECTORY_NAME, "notebooks.json")


def compute_keys(
    notebooks: Mapping[str, NotebookNode],
    parameters: Mapping[str, Any],
    input_paths: Sequence[Path],
) -> dict[str, str]:
    """Return a digest of all that each notebook's outputs depend on.

    There are none if images or an encoder are read, since their files are not among the inputs.
    """
    reading = parameters.get("reading") or {}
    if reading.get("text") or reading.get("image"):
        return {}
    packages = sorted((str(package.name), package.version) for package in distributions())
    shared = [compute_code_digest(), packages, list(map(compute_checksum, input_paths))]
    return {
        name: joblib.hash(
            [
                shared,
                [(cell.source, json.dumps(cell.metadata)) for cell in notebook.cells],
                [repr(parameters.get(key, ...)) for key in get_default_parameters(notebook)],
            ],
            "sha1",
        )
        for name, notebook in notebooks.items()
    }


def restore_notebooks(
    keys: Mapping[str, str], previous: OutputDirectory, staged: OutputDirectory
) -> dict[str, NotebookNode]:
    """Return notebooks whose key and files are unchanged, and copy their files to ``staged``."""
    try:
        record = json.loads((previous.root / RECORD_PATH).read_text(encoding="utf-8"))
    except OSError, ValueError:
        return {}
    restored = {}
    for name, key in keys.items():
        recorded_key, checksums = record.get(name, (None, {}))
        if key == recorded_key and all(
            previous.is_replaceable(file_name)
            and compute_checksum(previous.root / file_name) == checksum
            for file_name, checksum in checksums.items()
        ):
            for file_name in checksums:
                staged.write_file(file_name, (previous.root / file_name).read_bytes())
            restored[name] = nbformat.read(previous.root / "notebooks" / name, as_version=4)
    return restored


def record_notebooks(
    keys: Mapping[str, str],
    notebooks: Mapping[str, NotebookNode],
    final_names: Mapping[str, str],
    root: Path,
) -> None:
    """Record the key and the files of each notebook whose files all kept their usual names."""
    record = {}
    for name, key in keys.items():
        names = {f"notebooks/{name}"}
        names.update(other for other in final_names if other.startswith(f"figures/{name[:3]}"))
        for output in iterate_outputs(notebooks[name]):
            names.update(get_output_metadata(output).get("files", []))
        if all(final_names[file_name] == file_name for file_name in names):
            record[name] = key, {other: compute_checksum(root / other) for other in sorted(names)}
    (root / RECORD_PATH).write_text(json.dumps(record), encoding="utf-8")
