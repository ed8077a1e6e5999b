"""``suggest`` and its query strategies: select the rows of a table to label next."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.svm import SVC

from subjlab.active.coverage import (
    MAX_COVERAGE_BATCH_SIZE,
    select_coverage_batch,
    split_duplicate_hashes,
)
from subjlab.active.pool_classifier import encode_labels
from subjlab.active.tables import TableEncoder, hash_table_rows, standardize_table
from subjlab.active.uncertainty import compute_estimator_uncertainty, is_frozen, is_rbf_svm
from subjlab.active.urd import DEFAULT_NOISE, compute_density, select_large_urd_batch
from subjlab.active.validation import validate_random_state
from subjlab.core.arrays import Array, select_top_indices
from subjlab.core.errors import InputError
from subjlab.core.features import RangeScaler
from subjlab.core.kernels import compute_unit_distance_scale
from subjlab.core.validation import validate_number

# The default SVM's regularization parameter. He et al. give no value.
DEFAULT_SVM_C = 10
# Its gamma times the mean squared distance between rows. This equals gamma = 1 / features on data
# of unit mean variance, as in the experiments.
DEFAULT_SVM_RELATIVE_GAMMA = 2
# With a frozen estimator, labels cannot move the boundary, so coverage is restricted to this many
# batches of the rows nearest to it.
FROZEN_SHORTLIST_MULTIPLE = 5


@dataclass(frozen=True, kw_only=True)
class Query:
    """The validated arguments of ``suggest``, as passed to a strategy.

    ``X_original`` is the caller's table, for ``estimator``, and ``X`` is its numeric form.
    ``codes`` indexes ``classes``, with -1 for unlabelled rows. ``pool_indices`` are the distinct
    unlabelled rows, and ``batch_size`` is between 1 and their number.
    """

    X_original: Any
    X: Array
    classes: Array
    codes: Array
    labelled_indices: Array
    pool_indices: Array
    batch_size: int
    estimator: Any
    beta: float
    shortlist: int
    noise: float
    random_state: int | None


def compute_query_uncertainty(query: Query) -> Array | None:
    """Return the pool's uncertainty under ``estimator``, or None if it cannot predict."""
    if query.estimator is None or not (len(query.classes) > 1 or is_frozen(query.estimator)):
        return None
    y = query.classes[query.codes[query.labelled_indices]]
    return compute_estimator_uncertainty(
        query.estimator,
        query.X_original,
        query.labelled_indices,
        y,
        query.pool_indices,
        query.random_state,
    )


def compute_svm_space(X: Array, estimator: Any) -> tuple[Array, float]:
    """Return the points and gamma for He's strategies: those of ``estimator`` if an RBF SVM."""
    if is_rbf_svm(estimator):
        return X.astype(float, copy=False), estimator.gamma
    points = RangeScaler.fit(X).transform(X)
    return points, DEFAULT_SVM_RELATIVE_GAMMA * compute_unit_distance_scale(points) ** 2


def compute_svm_inputs(query: Query) -> tuple[Array, float, Array]:
    """Return all points, gamma, and the pool's uncertainty under ``estimator`` or an SVM."""
    uncertainty = compute_query_uncertainty(query)
    points, gamma = compute_svm_space(query.X, query.estimator)
    if uncertainty is None:
        svm = SVC(C=DEFAULT_SVM_C, gamma=gamma)
        y = query.codes[query.labelled_indices]
        uncertainty = compute_estimator_uncertainty(
            svm, points, query.labelled_indices, y, query.pool_indices
        )
    return points, gamma, uncertainty


def select_by_coverage(query: Query) -> Array:
    """Select up to ``MAX_COVERAGE_BATCH_SIZE`` rows that jointly cover the pool's uncertainty."""
    batch_size = min(query.batch_size, MAX_COVERAGE_BATCH_SIZE)
    uncertainty = compute_query_uncertainty(query)
    pool_indices = query.pool_indices
    if uncertainty is not None and is_frozen(query.estimator):
        shortlist = np.sort(select_top_indices(uncertainty, FROZEN_SHORTLIST_MULTIPLE * batch_size))
        pool_indices, uncertainty = pool_indices[shortlist], uncertainty[shortlist]
    return select_coverage_batch(
        query.X, query.codes, pool_indices, batch_size, uncertainty, query.random_state
    )


def select_by_urd(query: Query) -> Array:
    """Select rows by uncertainty, representativeness and diversity."""
    points, gamma, uncertainty = compute_svm_inputs(query)
    batch = select_large_urd_batch(
        points[query.pool_indices],
        uncertainty,
        gamma,
        query.batch_size,
        query.beta,
        query.shortlist,
        query.noise,
    )
    return query.pool_indices[batch]


def select_by_margin(query: Query) -> Array:
    """Select the rows with the highest margin uncertainty."""
    _, _, uncertainty = compute_svm_inputs(query)
    return query.pool_indices[select_top_indices(uncertainty, query.batch_size)]


def select_by_density(query: Query) -> Array:
    """Select the rows with the highest product of margin uncertainty and density."""
    points, _, uncertainty = compute_svm_inputs(query)
    scores = uncertainty * compute_density(points[query.pool_indices])
    return query.pool_indices[select_top_indices(scores, query.batch_size)]


def select_at_random(query: Query) -> Array:
    """Select rows uniformly at random, without replacement."""
    rng = np.random.default_rng(query.random_state)
    return rng.permutation(query.pool_indices)[: query.batch_size]


# Each function returns row indices into X, best first.
STRATEGY_FUNCTIONS: dict[str, Callable[[Query], Array]] = {
    "coverage": select_by_coverage,
    "urd": select_by_urd,
    "margin": select_by_margin,
    "density": select_by_density,
    "random": select_at_random,
}
STRATEGIES = tuple(STRATEGY_FUNCTIONS)


def suggest(
    X: Any,
    y: Any,
    batch_size: int = 10,
    *,
    strategy: str = "coverage",
    estimator: Any = None,
    beta: float = 0.9,
    shortlist: int = 5,
    noise: float = DEFAULT_NOISE,
    missing_label: Any = None,
    random_state: int | None = 0,
) -> Array:
    """Select the rows to label next.

    Parameters
    ----------
    X : array-like, DataFrame or sparse matrix of shape (rows, features), or a list of texts
        Numbers in any units, categories or text.
    y : array-like of shape (rows,)
        Class labels; NaN, None or ``missing_label`` for unlabelled rows.
    batch_size : int, default=10
        The number of rows to select.
    strategy : {"coverage", "urd", "margin", "density", "random"}, default="coverage"
        "coverage" is recommended; the others are those of He et al. (2014). With fewer than two
        classes in ``y``, all except "random" fall back to "coverage", unless ``estimator``
        is a ``FrozenEstimator``.
    estimator : classifier or Pipeline, optional
        Supplies the uncertainty. It is cloned and fitted on ``X`` as given. The default is the
        model of ``PoolClassifier`` for "coverage", and an RBF SVM for the others.
    beta : float, default=0.9
        URD's exponent of uncertainty, in [0, 1].
    shortlist : int, default=5
        The length of URD's shortlist, as a multiple of ``batch_size``.
    noise : float, default=0.1
        The noise variance of URD's Gaussian process.
    missing_label : object, optional
        A marker of unlabelled rows in addition to NaN and None, such as scikit-learn's -1.
    random_state : int or None, default=0
        Seeds the order and the sampling of the rows.

    Returns
    -------
    ndarray of int
        Up to ``batch_size`` positional row indices, most useful first. Duplicates of a labelled or
        selected row come only after every distinct row.

    Examples
    --------
    >>> X = [[0.0], [0.1], [0.2], [5.0], [5.1], [5.2]]
    >>> sorted(suggest(X, [None] * 6, batch_size=2).tolist())
    [1, 4]
    """
    if strategy not in STRATEGIES:
        raise InputError(f"strategy must be one of {', '.join(STRATEGIES)}; got {strategy=}.")
    validate_number(batch_size, "batch_size", minimum=1, integer=True)
    validate_number(beta, "beta", minimum=0, maximum=1)
    validate_random_state(random_state)
    if estimator is not None and not hasattr(estimator, "fit"):
        raise InputError(f"estimator must be a scikit-learn classifier; got {estimator=}.")
    X = standardize_table(X)
    X_numeric = TableEncoder.fit(X).transform(X)
    classes, codes = encode_labels(y, missing_label)
    if len(codes) != len(X_numeric):
        raise InputError(f"X has {len(X_numeric)} rows, but y has {len(codes)}.")
    if (codes >= 0).all():
        raise InputError(f"y must have at least one unlabelled row; all {len(codes)} are labelled.")

    labelled_indices = np.flatnonzero(codes >= 0)
    pool_indices, duplicate_indices = split_duplicate_hashes(
        hash_table_rows(X, X_numeric), labelled_indices, np.flatnonzero(codes < 0)
    )
    if not len(pool_indices):
        return duplicate_indices[:batch_size]
    if len(classes) < 2 and strategy != "random" and not is_frozen(estimator):
        # Margin uncertainty is undefined with fewer than two classes.
        strategy = "coverage"
    query = Query(
        X_original=X,
        X=X_numeric,
        classes=classes,
        codes=codes,
        labelled_indices=labelled_indices,
        pool_indices=pool_indices,
        batch_size=min(batch_size, len(pool_indices)),
        estimator=estimator,
        beta=beta,
        shortlist=shortlist,
        noise=noise,
        random_state=random_state,
    )
    selected = STRATEGY_FUNCTIONS[strategy](query)
    if len(selected) < query.batch_size:
        # A strategy can limit its batch size; random rows complete the batch.
        remaining = pool_indices[~np.isin(pool_indices, selected)]
        selected = np.r_[selected, np.random.default_rng(random_state).permutation(remaining)]
    return np.r_[selected, duplicate_indices][:batch_size]
