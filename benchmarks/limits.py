"""Run the largest documented sizes under a memory cap, each in a new process. It needs Linux.

python benchmarks/limits.py [CASE ...]
"""

import resource
import sys
import time
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from speed import KB_PER_GB, call_in_subprocess

import subjlab

MEMORY_CAP_GB = 16
RATINGS_PER_ITEM = 4


class Case(NamedTuple):
    """The dimensions of a simulated panel."""

    item_count: int
    rater_count: int = 20
    question_count: int = 1
    class_count: int = 2
    feature_count: int = 0


CASES = {
    "features": Case(2500, feature_count=10_000),
    "raters": Case(50_000, rater_count=50_000),
    "questions": Case(100, question_count=2000),
    "classes": Case(12_500, class_count=2000),
    "raters times states": Case(12_500, rater_count=50_000, question_count=200),
    "ratings": Case(2_500_000, rater_count=1000, class_count=10),
    "ratings times questions": Case(125_000, rater_count=100, question_count=100),
}


def simulate_tables(case: Case) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """Return ratings that are right four times in five, and any features."""
    rng = np.random.default_rng(0)
    rows = np.arange(case.item_count * RATINGS_PER_ITEM)
    items = rows // RATINGS_PER_ITEM
    truth = rng.integers(case.class_count, size=(case.item_count, case.question_count), dtype="i2")
    guesses = rng.integers(case.class_count, size=(len(rows), case.question_count), dtype="i2")
    ratings = pd.DataFrame(np.where(rng.random(guesses.shape) < 0.8, truth[items], guesses))
    ratings = (
        ratings.add_prefix("q") if case.question_count > 1 else ratings.set_axis(["label"], axis=1)
    )
    raters = (rng.integers(case.rater_count, size=case.item_count)[items] + rows) % case.rater_count
    ratings = pd.concat([pd.DataFrame({"item": items, "rater": raters}), ratings], axis=1)
    if not case.feature_count:
        return ratings, None
    X = rng.normal(size=(case.item_count, case.feature_count))
    X[:, :5] += truth[:, :1]
    return ratings, pd.DataFrame(X).add_prefix("x").rename_axis("item")


def measure_case(name: str) -> str:
    """Read, assess and plan, and train if there are features. Return the time and peak memory."""
    warnings.simplefilter("ignore")
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP_GB * 2**30,) * 2)
    ratings, features = simulate_tables(CASES[name])
    start_time = time.perf_counter()
    panel = subjlab.read_panel(ratings, features)
    subjlab.assess(panel)
    subjlab.plan(panel)
    if features is not None:
        subjlab.PanelClassifier().fit(panel)
    peak_memory_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / KB_PER_GB
    return f"{time.perf_counter() - start_time:.0f} s, {peak_memory_gb:.1f} GB"


if __name__ == "__main__":
    for case_name in sys.argv[1:] or CASES:
        print(f"{case_name}: {call_in_subprocess(measure_case, case_name)}", flush=True)
