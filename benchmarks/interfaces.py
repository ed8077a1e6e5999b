"""Time each feature through each interface, and with each dimension of a panel ten times larger.

    python benchmarks/interfaces.py [DATA_DIRECTORY]

Each figure is one run in a new process. The Python API's time excludes imports; the other times
include startup. If DATA_DIRECTORY is given (see panels.py), the olfaction report is timed too.
"""

import os
import subprocess
import sys
import time
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class PanelShape:
    """The dimensions of a simulated panel. If it has features, a fifth of its items are unrated."""

    item_count: int
    rater_count: int
    state_count: int
    ratings_per_item: int
    feature_count: int


class Invocations(NamedTuple):
    """How each interface runs a feature. None means that the interface does not offer it."""

    statement: str | None = None
    command: str | None = None
    notebook_prefix: str | None = None


class Measurement(NamedTuple):
    """The elapsed time of a run, and the peak memory of its largest process."""

    seconds: float
    peak_memory_gb: float


PANEL_SHAPES = {
    "small": PanelShape(188, 4, 13, 4, 71),
    "large": PanelShape(25_000, 100, 5, 5, 30),
    "sparse crowd": PanelShape(100_000, 5000, 1, 5, 0),
}
BASE_SHAPE = PanelShape(2500, 20, 3, 5, 20)
TENFOLD_SHAPES = {
    "items": replace(BASE_SHAPE, item_count=25_000),
    "raters": replace(BASE_SHAPE, rater_count=200),
    "states": replace(BASE_SHAPE, state_count=30),
    "features": replace(BASE_SHAPE, feature_count=200),
}
# A panel without features still needs hidden ones to generate its true scores.
LATENT_FEATURE_COUNT = 5
# Linux reports ru_maxrss in KB.
KB_PER_GB = 2**20
STDOUT_FILE_NAME = "output"

# `subjlab` imports lazily, so the implementing modules are imported before the timer starts.
PYTHON_TEMPLATE = """
import time
from pathlib import Path

import subjlab
import subjlab.active.planning
import subjlab.io.reader
import subjlab.models.classifier
import subjlab.quality.audit

def read_panel():
    return subjlab.read_panel("ratings.csv", next(Path().glob("features.csv"), None))

start_time = time.perf_counter()
{statement}
print(time.perf_counter() - start_time)
"""
NOTEBOOK_TEMPLATE = """
from pathlib import Path

from subjlab.reporting.execution import run_notebooks
from subjlab.reporting.kernels import KernelPool
from subjlab.reporting.notebook_files import load_notebooks

features_path = "features.csv" if Path("features.csv").exists() else None
notebooks = load_notebooks(["lesson"])
[name] = [name for name in notebooks if name.startswith("{prefix}")]
parameters = dict(ratings=["ratings.csv"], features=features_path)
with KernelPool() as kernels:
    run_notebooks({{name: notebooks[name]}}, parameters, Path(), kernels)
"""
# "predict" reads the model.npz that "train" writes, so the order matters.
FEATURES = {
    "assess": Invocations("subjlab.assess(read_panel())", "assess", "01"),
    "train": Invocations(
        "subjlab.PanelClassifier().fit(read_panel()).save('model.npz')", notebook_prefix="02"
    ),
    "predict": Invocations(
        "subjlab.load_model('model.npz').predict(subjlab.read_features('features.csv'))", "predict"
    ),
    "retraining study": Invocations(notebook_prefix="03"),
    "plan": Invocations("subjlab.plan(read_panel())", "suggest", "04"),
    "report": Invocations(command="report"),
}
RATINGS_ONLY_FEATURES = ("assess", "plan", "report")
SCALING_FEATURES = ("assess", "train", "plan")


def write_panel(directory: Path, shape: PanelShape) -> list[str]:
    """Write a simulated panel to ``directory``, and return its command-line arguments."""
    rng = np.random.default_rng(11)
    X = rng.normal(size=(shape.item_count, shape.feature_count or LATENT_FEATURE_COUNT))
    true_scores = X @ rng.normal(size=(X.shape[1], shape.state_count)) / X.shape[1] ** 0.5

    rated_count = shape.item_count * 4 // 5 if shape.feature_count else shape.item_count
    item_indices = np.arange(rated_count).repeat(shape.ratings_per_item)
    first_rater_indices = rng.integers(shape.rater_count, size=shape.item_count)
    rater_offsets = np.arange(len(item_indices)) % shape.ratings_per_item
    rater_indices = (first_rater_indices[item_indices] + rater_offsets) % shape.rater_count

    noise_scales = rng.uniform(0.5, 2, shape.rater_count)[rater_indices, None]
    noise = noise_scales * rng.normal(size=(len(item_indices), shape.state_count))
    scores = np.ceil(2 * (true_scores[item_indices] + noise)).clip(0, 5)
    ratings = pd.DataFrame(scores).add_prefix("state ")
    ratings = ratings.assign(item=item_indices, rater=rater_indices)
    ratings.to_csv(directory / "ratings.csv", index=False)
    if not shape.feature_count:
        return ["ratings.csv"]
    features = pd.DataFrame(X.round(4)).add_prefix("x")
    features.to_csv(directory / "features.csv", index_label="item")
    return ["ratings.csv", "--features", "features.csv"]


def measure_process(directory: Path, *arguments: str | Path, check: bool = True) -> Measurement:
    """Run Python with ``arguments`` in ``directory``. If ``check``, raise on a nonzero exit."""
    command = [sys.executable, *arguments]
    start_time = time.perf_counter()
    with (directory / STDOUT_FILE_NAME).open("w") as stdout:
        process = subprocess.Popen(command, cwd=directory, stdout=stdout, stderr=subprocess.DEVNULL)
    # Unlike Popen.wait, wait4 returns the resource usage of this one child.
    _, wait_status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(wait_status)
    if check and process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return Measurement(time.perf_counter() - start_time, usage.ru_maxrss / KB_PER_GB)


def measure_statement(directory: Path, statement: str) -> Measurement:
    """Measure one statement of the Python API, excluding the import time."""
    measurement = measure_process(directory, "-c", PYTHON_TEMPLATE.format(statement=statement))
    seconds = float((directory / STDOUT_FILE_NAME).read_text())
    return Measurement(seconds, measurement.peak_memory_gb)


def measure_command(directory: Path, *arguments: str | Path, check: bool = True) -> Measurement:
    """Measure the command line with ``arguments``."""
    return measure_process(directory, "-m", "subjlab", *arguments, check=check)


def measure_notebook(directory: Path, prefix: str) -> Measurement:
    """Measure the notebook whose name starts with ``prefix``, without its lesson cells."""
    return measure_process(directory, "-c", NOTEBOOK_TEMPLATE.format(prefix=prefix))


def format_measurement(measurement: Measurement | None) -> str:
    """Format a table cell, which is empty if ``measurement`` is None."""
    if measurement is None:
        return ""
    return f"{measurement.seconds:.1f} s, {measurement.peak_memory_gb:.2f} GB"


def benchmark_interfaces(panel_name: str, directory: Path) -> None:
    """Print a table row for each feature that the panel supports."""
    shape = PANEL_SHAPES[panel_name]
    panel_arguments = write_panel(directory, shape)
    for feature, (statement, command, notebook_prefix) in FEATURES.items():
        if not shape.feature_count and feature not in RATINGS_ONLY_FEATURES:
            continue
        arguments = ["model.npz", "features.csv"] if command == "predict" else panel_arguments
        measurements = [
            measure_statement(directory, statement) if statement else None,
            measure_command(directory, command, *arguments) if command else None,
            measure_notebook(directory, notebook_prefix) if notebook_prefix else None,
        ]
        cells = " | ".join(map(format_measurement, measurements))
        print(f"| {panel_name} | {feature} | {cells} |", flush=True)


def benchmark_scaling(directory: Path) -> None:
    """Print the time and memory of each tenfold shape as ratios to those of ``BASE_SHAPE``."""
    statements = [FEATURES[feature].statement for feature in SCALING_FEATURES]
    measurements = {}
    for name, shape in {"base": BASE_SHAPE, **TENFOLD_SHAPES}.items():
        write_panel(directory, shape)
        measurements[name] = np.array(
            [measure_statement(directory, statement) for statement in statements]
        )
    print("| Ten times the |", " | ".join(SCALING_FEATURES), "|")
    for name in TENFOLD_SHAPES:
        cells = (
            f"{time_ratio:.1f}x time, {memory_ratio:.1f}x memory"
            for time_ratio, memory_ratio in measurements[name] / measurements["base"]
        )
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


def benchmark_startup(directory: Path) -> None:
    """Print the times of ``--help`` and of the error for a missing file."""
    print(f"--help {measure_command(directory, '--help').seconds:.2f} s")
    measurement = measure_command(directory, "assess", "missing.csv", check=False)
    print(f"assess missing.csv {measurement.seconds:.2f} s")


def main() -> None:
    """Run the benchmark with the arguments in ``sys.argv``."""
    print("| Panel | Feature | Python | Command line | Notebook |")
    for panel_name in PANEL_SHAPES:
        with TemporaryDirectory() as temporary_directory:
            benchmark_interfaces(panel_name, Path(temporary_directory))
    with TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        benchmark_scaling(directory)
        benchmark_startup(directory)
        for data_directory in sys.argv[1:]:
            olfaction = Path(data_directory, "olfaction").absolute()
            arguments = olfaction / "ratings.csv", "--features", olfaction / "features.csv"
            measurement = measure_command(directory, "report", *arguments)
            print("report on olfaction", format_measurement(measurement))


if __name__ == "__main__":
    main()
