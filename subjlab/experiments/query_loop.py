"""Simulated active learning: mask a data set's labels, then query them in batches."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from subjlab.core.arrays import Array, round_for_ties

# Maps the pool's labels (NaN where masked) to the test predictions and the next batch's indices.
type QueryStep = Callable[[Array], tuple[Array, Array]]


@dataclass(frozen=True)
class Split:
    """A pool and a test set with class codes. ``initial_indices`` start with labels."""

    X: Array
    y: Array
    X_test: Array
    y_test: Array
    initial_indices: Array


def make_random_split(X: Array, y: Array, pool_size: int, test_size: int, seed: int) -> Split:
    """Sample a disjoint pool and test set, with one initially labelled pool row per class."""
    order = np.random.default_rng(seed).permutation(len(X))
    pool_indices = order[:pool_size]
    test_indices = order[pool_size : pool_size + test_size]
    codes = np.unique(y, return_inverse=True)[1]
    initial_indices = np.unique(codes[pool_indices], return_index=True)[1]
    return Split(
        X=X[pool_indices],
        y=codes[pool_indices],
        X_test=X[test_indices],
        y_test=codes[test_indices],
        initial_indices=initial_indices,
    )


def run_query_loop(split: Split, step: QueryStep, budget: int) -> pd.DataFrame:
    """Fit, test and query until the pool is exhausted or the next batch would exceed ``budget``.

    Return one row per round: the count of ``labels``, the test ``accuracy``, and the class codes
    of the next ``batch``.
    """
    labels = np.full(len(split.y), np.nan)
    batch = split.initial_indices
    rows = []
    while len(batch):
        label_count = int(np.isfinite(labels).sum()) + len(batch)
        if label_count > budget:
            break
        labels[batch] = split.y[batch]
        predictions, batch = step(labels)
        rows.append((label_count, np.mean(predictions == split.y_test), split.y[batch].tolist()))
    return pd.DataFrame(rows, columns=["labels", "accuracy", "batch"])


def find_required_label_count(curves: pd.DataFrame, target: float) -> float:
    """Return the first label count at which the mean accuracy reaches ``target``, or NaN."""
    mean_accuracy = curves.groupby("labels")["accuracy"].mean()
    return float(mean_accuracy.index[round_for_ties(mean_accuracy) >= target].min())
