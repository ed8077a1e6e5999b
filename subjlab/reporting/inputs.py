"""Load the panel that the notebook parameters specify."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import joblib
import pandas as pd

from subjlab.core.array_cache import CACHE_VARIABLE
from subjlab.core.errors import InputError
from subjlab.core.panel import Panel
from subjlab.core.question_inference import apply_thresholds
from subjlab.datasets.loaders import load
from subjlab.io.reader import read_panel
from subjlab.reporting.output_directory import METADATA_DIRECTORY_NAME
from subjlab.reporting.parameters import DEFAULT_DATASET, PANEL_PARAMETER_NAMES

# The default cache, relative to the output directory.
CACHE_DIRECTORY = Path(METADATA_DIRECTORY_NAME, "cache")
_PANELS_BY_KEY: dict[str, Panel] = {}


def load_input_panel(parameters: Mapping[str, Any]) -> Panel:
    """Read the panel from ``parameters["ratings"]`` if set, else load a built-in data set."""
    ratings = parameters.get("ratings")
    features = parameters.get("features")
    group = parameters.get("group")
    present_above = parameters.get("present_above")
    read_options = dict(parameters.get("reading", {}))
    for name in PANEL_PARAMETER_NAMES:
        if parameters.get(name) is not None:
            read_options[name] = parameters[name]
    if isinstance(ratings, pd.DataFrame) or ratings:
        return read_panel(ratings, features, group, present_above=present_above, **read_options)
    if features is not None or group or read_options:
        raise InputError(
            "features, group, codebook and the read options require ratings files; got none."
        )
    panel = load(parameters.get("dataset", DEFAULT_DATASET))
    return replace(panel, questions=apply_thresholds(panel.questions, present_above))


def load_shared_panel(parameters: Mapping[str, Any]) -> Panel:
    """Return ``load_input_panel(parameters)``, read once for all of a report's kernel's notebooks.

    They then share its fitted analysis. Outside a report the files may change, so they are reread.
    """
    if CACHE_VARIABLE not in os.environ:
        return load_input_panel(parameters)
    key = joblib.hash(parameters)
    if key not in _PANELS_BY_KEY:
        _PANELS_BY_KEY[key] = load_input_panel(parameters)
    return _PANELS_BY_KEY[key]


def add_default_cache(
    parameters: Mapping[str, Any], output_directory: str | PathLike[str]
) -> dict[str, Any]:
    """Return ``parameters`` with a cache under ``output_directory``, if they need one."""
    reading = parameters.get("reading") or {}
    if not (reading.get("text") or reading.get("image")) or reading.get("cache_directory"):
        return dict(parameters)
    cache_directory = str(Path(output_directory) / CACHE_DIRECTORY)
    return {**parameters, "reading": {**reading, "cache_directory": cache_directory}}


def convert_reading_paths(
    parameters: Mapping[str, Any], convert_path: Callable[[Path], Path | str]
) -> dict[str, Any]:
    """Return ``parameters`` with ``convert_path`` applied to the cache and each local encoder."""
    if not (reading := dict(parameters.get("reading") or {})):
        return dict(parameters)

    def convert_directory(directory: str | PathLike[str]) -> str:
        return str(convert_path(Path(directory).expanduser()))

    def convert_encoder(source: Any) -> Any:
        if isinstance(source, Mapping):
            return {column: convert_encoder(value) for column, value in source.items()}
        is_local = isinstance(source, str | PathLike) and Path(source).expanduser().is_dir()
        return convert_directory(source) if is_local else source

    if reading.get("encoder"):
        reading["encoder"] = convert_encoder(reading["encoder"])
    if reading.get("cache_directory"):
        reading["cache_directory"] = convert_directory(reading["cache_directory"])
    return {**parameters, "reading": reading}
