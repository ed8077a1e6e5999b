"""Time and peak memory against release 0.1.0, and final labels against crowd-kit, in one run.

    python benchmarks/release.py RELEASE_CHECKOUT [DATA_DIRECTORY]

RELEASE_CHECKOUT is a checkout of commit e397be0. With DATA_DIRECTORY, senti is timed too.
"""

import os
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from crowds import read_crowd
from interfaces import PANEL_SHAPES, measure_process, write_panel
lazy from crowdkit.aggregation import DawidSkene

import subjlab
from subjlab.quality.audit import aggregate_labels

TRAINING_PROGRAM = """
import subjlab
subjlab.PanelClassifier().fit(subjlab.read_panel("ratings.csv", "features.csv"))
"""
SIMULATED_ITEM_COUNT, SIMULATED_RATINGS_PER_ITEM = 1_000_000, 5


def compare_with_release(checkout: Path) -> None:
    """Print the seconds and the gigabytes of each version's largest process."""
    roots = {"0.1.0": checkout.resolve(), "current": Path(subjlab.__file__).parent.parent}
    for shape_name in ("small", "large", "default"):
        with TemporaryDirectory() as name:
            directory, shape = Path(name), PANEL_SHAPES.get(shape_name)
            report = ["-m", "subjlab", "report", *(write_panel(directory, shape) if shape else [])]
            for version, root in roots.items():
                os.environ["PYTHONPATH"] = str(root)
                commands = {"report": [*report, "--out", version]}
                if shape:
                    commands["train"] = ["-c", TRAINING_PROGRAM]
                if shape and version == "current":
                    commands["new max_error"] = [*commands["report"], "-p", "max_error", "0.2"]
                    commands["new budget"] = [*commands["new max_error"], "-p", "budget", "80"]
                for work, arguments in commands.items():
                    seconds, gigabytes = measure_process(directory, *arguments)
                    print(
                        f"{shape_name} {work}, {version}: {seconds:.1f} s, {gigabytes:.2f} GB",
                        flush=True,
                    )


def simulate_ratings() -> pd.DataFrame:
    rng = np.random.default_rng(0)
    items = np.arange(SIMULATED_ITEM_COUNT).repeat(SIMULATED_RATINGS_PER_ITEM)
    first_raters = rng.integers(1000, size=SIMULATED_ITEM_COUNT)[items]
    raters = (first_raters + 7 * (np.arange(len(items)) % SIMULATED_RATINGS_PER_ITEM)) % 1000
    is_right = rng.random(len(items)) < rng.uniform(0.4, 0.9, 1000)[raters]
    labels = np.where(is_right, items % 3, rng.integers(3, size=len(items)))
    return pd.DataFrame({"item": items, "rater": raters, "label": labels})


def compare_final_labels(name: str, ratings: pd.DataFrame) -> None:
    """Time both from the same DataFrame, after their imports."""
    peer = DawidSkene()
    aggregate_labels(subjlab.read_panel(ratings[:100]))
    start = time.perf_counter()
    aggregate_labels(subjlab.read_panel(ratings))
    middle = time.perf_counter()
    peer.fit_predict(ratings.rename(columns={"item": "task", "rater": "worker"}))
    own, other = middle - start, time.perf_counter() - middle
    print(f"{name}: {own:.1f} s; crowd-kit {other:.1f} s; {other / own:.1f}x", flush=True)


if __name__ == "__main__":
    # First, since a child's peak memory is no less than its parent's when it starts.
    compare_with_release(Path(sys.argv[1]))
    if len(sys.argv) > 2:
        compare_final_labels("senti", read_crowd(Path(sys.argv[2]), "senti")[0])
    compare_final_labels("five million ratings", simulate_ratings())
