"""The data sets of labels.py, and the grid search for each one's SVM."""

import io
import zipfile
from dataclasses import replace
from functools import cache
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.svm import SVC

from subjlab.datasets.loaders import LABELLED_DATASET_NAMES, load_labelled_dataset
from subjlab.experiments.query_loop import Split, make_random_split


class DatasetSettings(NamedTuple):
    """The maximum label count of a run, and the accuracy to reach, if there is one."""

    budget: int
    target_accuracy: float | None = None


MAIN_DATASETS = {
    "letter": DatasetSettings(1000, 0.85),
    "pendigits": DatasetSettings(300, 0.98),
    "usps": DatasetSettings(400, 0.95),
}
# In these variants the pool and the test set share no duplicate row and no writer, respectively.
LEAK_FREE_DATASETS = {
    "letter-distinct": DatasetSettings(1000, 0.85),
    "pendigits-writers": DatasetSettings(300, 0.96),
}
# These are for reporting only: no parameter of subjlab is tuned on them.
HELD_OUT_DATASETS = dict.fromkeys(
    ["satimage", "phoneme", "page-blocks0", "segment+useless", "optdigits+wrong"],
    DatasetSettings(300),
)
# The sets of label_savings.py. They too are for reporting only.
UNSEEN_DATASETS = (
    "german",
    "magic",
    "page-blocks0",
    "phoneme",
    "ring",
    "satimage",
    "segment",
    "splice",
    "texture",
    "vehicle",
)
# The default learner was developed on these, on MAIN_DATASETS and on simulations.
DEVELOPMENT_DATASETS = (
    "australian",
    "banana",
    "chess",
    "contraceptive",
    "pima",
    "spambase",
    "twonorm",
    "vowel",
    "wdbc",
    "yeast3",
)
MAX_POOL_SIZE = 5000
MAX_TEST_SIZE = 3000
# The rows that the pool of "pendigits-writers" is drawn from. The other rows have other writers.
PENDIGITS_TRAINING_INDICES = np.r_[0:6728, 9892:10658]
LABEL_NOISE_RATE = 0.1

# The grid search uses a seed that labels.py does not report.
TUNING_SEED = 0
TUNING_TEST_SIZE = 1500
# In units of 1 / feature count, which is scikit-learn's default gamma at unit variance.
RELATIVE_GAMMA_GRID = (0.1, 0.25, 0.5, 1, 2, 4)
C_GRID = (1, 10, 100)


@cache
def load_dataset(name: str, keel_wheel: Path | None) -> tuple[np.ndarray, np.ndarray]:
    """Return the features and labels of a built-in data set, or of one in ``keel_wheel``."""
    if name in LABELLED_DATASET_NAMES:
        return load_labelled_dataset(name)
    with zipfile.ZipFile(keel_wheel) as wheel:
        member = next(path for path in wheel.namelist() if path.endswith(f"/raw/{name}.dat"))
        buffer = io.BytesIO(wheel.read(member))
    table = pd.read_csv(buffer, header=None, comment="@", skipinitialspace=True)
    return pd.get_dummies(table.iloc[:, :-1]).to_numpy(float), table.iloc[:, -1].to_numpy(str)


def make_split(name: str, seed: int, keel_wheel: Path | None) -> Split:
    """Draw a pool and a test set from the data set ``name``.

    The suffix ``+useless`` adds two noise features per feature, and ``+wrong`` adds label noise.
    """
    rng = np.random.default_rng(seed)
    base_name, _, corruption = name.partition("+")
    if name in LEAK_FREE_DATASETS:
        base_name = base_name.split("-")[0]
    X, y = load_dataset(base_name, keel_wheel)
    if name == "letter-distinct":
        distinct_indices = np.sort(np.unique(X, axis=0, return_index=True)[1])
        X, y = X[distinct_indices], y[distinct_indices]
    if name == "pendigits-writers":
        is_training = np.isin(np.arange(len(X)), PENDIGITS_TRAINING_INDICES)
        split = make_random_split(X[is_training], y[is_training], MAX_POOL_SIZE, 0, seed)
        return replace(split, X_test=X[~is_training], y_test=y[~is_training].astype(int))
    if corruption == "useless":
        noise = rng.normal(size=(len(X), 2 * X.shape[1]))
        X = np.c_[X, noise * np.median(X.std(axis=0))]
    # A smaller data set is divided in the same proportion.
    pool_size = min(MAX_POOL_SIZE, len(X) * MAX_POOL_SIZE // (MAX_POOL_SIZE + MAX_TEST_SIZE))
    split = make_random_split(X, y, pool_size, MAX_TEST_SIZE, seed)
    return add_label_noise(split, rng) if corruption == "wrong" else split


def add_label_noise(split: Split, rng: np.random.Generator) -> Split:
    """Change each pool label with probability ``LABEL_NOISE_RATE``, except the initial labels."""
    class_count = split.y.max() + 1
    is_corrupted = rng.random(len(split.y)) < LABEL_NOISE_RATE
    is_corrupted[split.initial_indices] = False
    other_labels = (split.y + rng.integers(1, class_count, len(split.y))) % class_count
    return replace(split, y=np.where(is_corrupted, other_labels, split.y))


def rescale_split(split: Split, standardize: bool) -> Split:
    """Center the features, and scale each to unit variance or all to unit mean variance."""
    mean, std = split.X.mean(axis=0), split.X.std(axis=0)
    scale = np.where(std > 0, std, 1) if standardize else np.sqrt((std**2).mean())
    return replace(split, X=(split.X - mean) / scale, X_test=(split.X_test - mean) / scale)


@cache
def tune_svm(name: str, budget: int, keel_wheel: Path | None) -> tuple[bool, float, float]:
    """Return the ``(standardize, gamma, C)`` with the highest accuracy on the tuning split.

    The search uses labels that subjlab's learner never gets, which favours the peers.
    """
    split = make_split(name, TUNING_SEED, keel_wheel)

    def score_parameters(parameters: tuple[bool, float, float]) -> float:
        standardize, gamma, C = parameters
        scaled = rescale_split(split, standardize)
        X_test, y_test = scaled.X_test[:TUNING_TEST_SIZE], scaled.y_test[:TUNING_TEST_SIZE]
        models = (
            SVC(gamma=gamma, C=C).fit(scaled.X[rows], scaled.y[rows])
            for rows in (slice(budget), slice(-budget, None))
        )
        return sum(model.score(X_test, y_test) for model in models)

    gammas = [relative_gamma / split.X.shape[1] for relative_gamma in RELATIVE_GAMMA_GRID]
    return max(product([False, True], gammas, C_GRID), key=score_parameters)
