"""The experiment of He et al.: learners and query strategies compared on shared splits."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pandas as pd
from sklearn.svm import SVC

from subjlab.active.pool_classifier import PoolClassifier
from subjlab.active.strategies import suggest
from subjlab.active.uncertainty import (
    compute_margin_uncertainty,
    fit_clone,
    predict_class_probabilities,
)
from subjlab.active.urd import GaussianProcessInformation, select_urd_batch
from subjlab.core.arrays import Array
from subjlab.core.errors import InputError
from subjlab.core.intervals import compute_mean_interval
from subjlab.core.parallel import run_jobs
from subjlab.core.validation import validate_number
from subjlab.experiments.query_loop import (
    QueryStep,
    Split,
    find_required_label_count,
    make_random_split,
    run_query_loop,
)

# The paper states neither the SVM's C nor URD's shortlist size, here in batches. docs/methods.md
# lists both choices.
SVM_C = 10
URD_SHORTLIST_BATCH_COUNT = 5

# The features and labels of each data set, by name.
type LabelledDatasets = Mapping[str, tuple[Array, Array]]


@dataclass(frozen=True)
class QueryMethod:
    """A query strategy combined with a learner.

    Parameters
    ----------
    strategy : str
        A strategy of ``subjlab.suggest``.
    learner : {"svm", "pool"}
        The paper's SVM, or ``PoolClassifier``.
    beta : float
        URD's exponent on uncertainty; representativeness has the exponent ``1 - beta``.
    batch_size : int or None
        The number of items queried per round. None means the number of classes.
    centred : bool
        Whether the origin for the density strategy's cosines is the pool's mean. Otherwise it is
        each feature's minimum.

    Examples
    --------
    >>> QueryMethod("urd", beta=0.5)
    QueryMethod(strategy='urd', learner='svm', beta=0.5, batch_size=10, centred=True)
    """

    strategy: str
    learner: str = "svm"
    beta: float = 0.9
    batch_size: int | None = 10
    centred: bool = True

    def __post_init__(self) -> None:
        if self.learner not in ("svm", "pool"):
            raise InputError(f"learner must be 'svm' or 'pool'; got learner={self.learner!r}.")
        validate_number(self.beta, "beta", minimum=0, maximum=1)
        if self.batch_size is not None:
            validate_number(self.batch_size, "batch_size", minimum=1, integer=True)

    def make_step(self, split: Split, svm: SVC, seed: int) -> QueryStep:
        """Return a function that fits the learner, predicts the test set and selects a batch."""
        batch_size = self.batch_size or len(split.initial_indices)
        X_query = split.X if self.centred else split.X - split.X.min(axis=0)
        # URD bypasses suggest, so that all rounds share one exact kernel factorization.
        information = None
        if self.strategy == "urd":
            information = GaussianProcessInformation(split.X, svm.gamma)

        def run_step(labels: Array) -> tuple[Array, Array]:
            labelled_indices = np.flatnonzero(np.isfinite(labels))
            if self.learner == "pool":
                model = PoolClassifier().fit(split.X, labels)
            else:
                model = fit_clone(svm, split.X[labelled_indices], labels[labelled_indices])
            if information is None:
                batch = suggest(
                    X_query,
                    labels,
                    batch_size,
                    strategy=self.strategy,
                    estimator=None if self.learner == "pool" else svm,
                    random_state=seed,
                )
            else:
                unlabelled_indices = np.flatnonzero(np.isnan(labels))
                X_unlabelled = split.X[unlabelled_indices]
                probabilities = predict_class_probabilities(model, X_unlabelled)
                selection = select_urd_batch(
                    X_unlabelled,
                    compute_margin_uncertainty(probabilities),
                    information.compute_information(labelled_indices),
                    svm.gamma,
                    batch_size,
                    self.beta,
                    URD_SHORTLIST_BATCH_COUNT,
                )
                batch = unlabelled_indices[selection]
            return model.predict(split.X_test), batch

        return run_step


@dataclass(frozen=True)
class ExperimentSizes:
    """The ``pool`` and ``test`` row counts, and each data set's budget and target accuracy."""

    pool: int
    test: int
    labels: Mapping[str, int]
    targets: Mapping[str, float]


# The notebooks' default, reduced to limit their run time.
QUICK_SIZES = ExperimentSizes(
    pool=1000,
    test=1000,
    labels={"usps": 110, "pendigits": 110, "letter": 186},
    targets={"usps": 0.85, "pendigits": 0.92, "letter": 0.58},
)

# The benchmark's pools and budgets.
FULL_SIZES = ExperimentSizes(
    pool=5000,
    test=3000,
    labels={"usps": 400, "pendigits": 300, "letter": 1000},
    targets={"usps": 0.95, "pendigits": 0.98, "letter": 0.85},
)


def validate_dataset_names(datasets: LabelledDatasets, sizes: ExperimentSizes) -> None:
    """Raise ``InputError`` unless ``datasets`` has every key of ``sizes.labels``."""
    if missing_names := [name for name in sizes.labels if name not in datasets]:
        raise InputError(f"datasets must have every key of sizes.labels; missing {missing_names}.")


def describe_datasets(datasets: LabelledDatasets, sizes: ExperimentSizes) -> pd.DataFrame:
    """Tabulate the dimensions of each data set and the sizes that the experiment uses.

    Parameters
    ----------
    datasets : mapping of str to (X, y)
        The features and labels of each data set in ``sizes.labels``.
    sizes : ExperimentSizes
        For example ``QUICK_SIZES`` or ``FULL_SIZES``.

    Returns
    -------
    DataFrame
        ``data``, ``rows``, ``features``, ``classes``, ``pool``, ``test`` and ``most_labels``.

    Examples
    --------
    >>> datasets = {"toy": (np.zeros((60, 4)), np.arange(60) % 3)}
    >>> describe_datasets(datasets, ExperimentSizes(40, 20, {"toy": 13}, {"toy": 0.9}))
      data  rows  features  classes  pool  test  most_labels
    0  toy    60         4        3    40    20           13
    """
    validate_dataset_names(datasets, sizes)
    rows = []
    for name, budget in sizes.labels.items():
        X, y = datasets[name]
        rows.append((name, *X.shape, len(set(y)), sizes.pool, sizes.test, budget))
    columns = ["data", "rows", "features", "classes", "pool", "test", "most_labels"]
    return pd.DataFrame(rows, columns=columns)


def compute_learning_curves(
    datasets: LabelledDatasets,
    methods: Mapping[str, QueryMethod],
    sizes: ExperimentSizes,
    seed_count: int,
    random_state: int = 0,
) -> pd.DataFrame:
    """Run every method on the same random splits of each data set, up to its label budget.

    Parameters
    ----------
    datasets : mapping of str to (X, y)
        The features and labels of each data set in ``sizes.labels``.
    methods : mapping of str to QueryMethod
        The methods, by name.
    sizes : ExperimentSizes
        For example ``QUICK_SIZES`` or ``FULL_SIZES``.
    seed_count : int
        The number of splits of each data set.
    random_state : int
        The first split's seed.

    Returns
    -------
    DataFrame
        One row per round: ``data``, ``method``, ``seed``, ``labels``, ``accuracy``, the class codes
        of the next ``batch``, the number of distinct ``classes`` in it, and ``chance``: the
        fraction of the test set in its largest class.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> sizes = ExperimentSizes(60, 30, {"iris": 23}, {"iris": 0.9})
    >>> datasets = {"iris": load_iris(return_X_y=True)}
    >>> compute_learning_curves(datasets, {"URD": QueryMethod("urd")}, sizes, 1)["labels"].tolist()
    [3, 13, 23]
    """
    validate_dataset_names(datasets, sizes)
    validate_number(seed_count, "seed_count", minimum=1, integer=True)
    jobs = [
        (methods, name, datasets[name], budget, sizes.pool, sizes.test, random_state + offset)
        for name, budget in sizes.labels.items()
        for offset in range(seed_count)
    ]
    return pd.concat(run_jobs(evaluate_split, jobs, "learning curves"), ignore_index=True)


def evaluate_split(
    methods: Mapping[str, QueryMethod],
    dataset_name: str,
    dataset: tuple[Array, Array],
    budget: int,
    pool_size: int,
    test_size: int,
    seed: int,
) -> pd.DataFrame:
    """Run every method on one split, with features centred and scaled to unit mean variance."""
    split = make_random_split(*dataset, pool_size, test_size, seed)
    mean = split.X.mean(axis=0)
    scale = np.sqrt(split.X.var(axis=0).mean())
    split = replace(split, X=(split.X - mean) / scale, X_test=(split.X_test - mean) / scale)
    svm = SVC(C=SVM_C, gamma=1 / split.X.shape[1])
    curves = {
        (dataset_name, name, seed): run_query_loop(
            split, method.make_step(split, svm, seed), budget
        )
        for name, method in methods.items()
    }
    table = pd.concat(curves, names=["data", "method", "seed", None]).droplevel(-1).reset_index()
    table["classes"] = [len(set(batch)) for batch in table["batch"]]
    return table.assign(chance=np.bincount(split.y_test).max() / len(split.y_test))


def summarize_learning_curves(curves: pd.DataFrame, targets: Mapping[str, float]) -> pd.DataFrame:
    """Summarize each method's learning curves on each data set.

    Parameters
    ----------
    curves : DataFrame
        From ``compute_learning_curves`` or ``select_accuracies``.
    targets : mapping of str to float
        The target accuracy for each data set.

    Returns
    -------
    DataFrame
        ``data``, ``method``, ``mean_accuracy`` over the curve, its 95% interval over seeds ``low``
        to ``high``, ``chance``, ``target``, and ``labels_needed`` for the mean curve to reach the
        target, which is missing if it never does.

    Examples
    --------
    >>> curves = pd.DataFrame({"labels": [10, 20], "accuracy": [0.5, 1.0], "chance": 0.1})
    >>> curves = curves.assign(data="usps", method="URD", seed=0)
    >>> summarize_learning_curves(curves, {"usps": 0.9})[["mean_accuracy", "labels_needed"]]
       mean_accuracy  labels_needed
    0           0.75             20
    """
    rows = []
    for (dataset_name, method), runs in curves.groupby(["data", "method"], sort=False):
        if dataset_name not in targets:
            raise InputError(f"targets must have the key {dataset_name!r}; got {list(targets)}.")
        target = targets[dataset_name]
        interval = compute_mean_interval(runs.groupby("seed")["accuracy"].mean())
        label_count = find_required_label_count(runs, target)
        rows.append((dataset_name, method, *interval, runs["chance"].mean(), target, label_count))
    accuracy_columns = ["mean_accuracy", "low", "high", "chance", "target"]
    table = pd.DataFrame(rows, columns=["data", "method", *accuracy_columns, "labels_needed"])
    return table.astype({"labels_needed": "Int64"})


def select_accuracies(curves: pd.DataFrame, methods: Iterable[str]) -> pd.DataFrame:
    """Select the curves of some methods.

    Parameters
    ----------
    curves : DataFrame
        From ``compute_learning_curves``.
    methods : iterable of str
        The method names, in the order to return them within each data set.

    Returns
    -------
    DataFrame
        The rows of those methods, without the columns ``batch`` and ``classes``.

    Examples
    --------
    >>> curves = pd.DataFrame({"data": "usps", "method": list("abc"), "batch": None, "classes": 1})
    >>> select_accuracies(curves, ["c", "a"])["method"].tolist()
    ['c', 'a']
    """
    keys = list(product(curves["data"].unique(), methods))
    runs_by_key = dict(list(curves.groupby(["data", "method"])))
    if missing_keys := [key for key in keys if key not in runs_by_key]:
        raise InputError(f"curves has no rows for these (data, method) pairs: {missing_keys}.")
    return pd.concat(runs_by_key[key] for key in keys).drop(columns=["batch", "classes"])


def average_curves_by_seed(curves: pd.DataFrame, metric: str = "accuracy") -> pd.DataFrame:
    """Average a metric over the rounds of each run.

    Parameters
    ----------
    curves : DataFrame
        From ``compute_learning_curves``.
    metric : str
        The column to average, such as ``"accuracy"`` or ``"classes"``.

    Returns
    -------
    DataFrame
        One row per data set and seed, and one column per method.

    Examples
    --------
    >>> curves = pd.DataFrame({"data": "usps", "method": "URD", "seed": 0, "accuracy": [0.5, 1.0]})
    >>> average_curves_by_seed(curves).to_dict()
    {'URD': {('usps', 0): 0.75}}
    """
    return curves.pivot_table(metric, index=["data", "seed"], columns="method", sort=False)


def compute_queried_class_fractions(curves: pd.DataFrame) -> pd.DataFrame:
    """Compute the class distribution of the items that each run queried.

    Parameters
    ----------
    curves : DataFrame
        From ``compute_learning_curves``.

    Returns
    -------
    DataFrame
        ``data``, ``method``, ``seed``, ``class`` and ``share``, which sums to 1 in each run.

    Examples
    --------
    >>> curves = pd.DataFrame({"batch": [[0, 1], [1, 1]]}).assign(data="usps", method="URD", seed=0)
    >>> compute_queried_class_fractions(curves)["share"].tolist()
    [0.25, 0.75]
    """
    queries = curves.explode("batch", ignore_index=True)
    run_keys = [queries[name] for name in ("data", "method", "seed")]
    fractions = pd.crosstab(run_keys, queries["batch"], normalize="index")
    return fractions.rename_axis(columns="class").stack().rename("share").reset_index()
