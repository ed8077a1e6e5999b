"""Margin uncertainty, and class probabilities from any scikit-learn classifier."""

import warnings
from itertools import combinations
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC

from subjlab.active.tables import select_rows
from subjlab.core.arrays import Array, compute_softmax, make_row_slices
from subjlab.core.errors import InputError
from subjlab.core.kernels import compute_gaussian_kernel
from subjlab.models.estimators import make_estimator

# Rows per prediction call, which bounds the memory that a user's estimator needs.
ESTIMATOR_BLOCK_SIZE = 50_000
# A pairwise margin of 1 corresponds to odds of e**3, about 20 to 1.
MARGIN_SLOPE = 3
# Log-odds are clipped so that the odds and their reciprocals stay finite.
MAX_LOG_ODDS = 30


def is_frozen(estimator: Any) -> bool:
    """Return whether ``estimator`` predicts without being fitted again, and so needs no labels."""
    if isinstance(estimator, Pipeline):
        return all(step in (None, "passthrough") or is_frozen(step) for _, step in estimator.steps)
    return isinstance(estimator, FrozenEstimator)


def fit_clone(estimator: Any, X: Any, y: Array, random_state: int | None = None) -> Any:
    """Fit a clone of ``estimator``, without scikit-learn's warning about many distinct classes.

    Active learning starts with about one label per class, which triggers that warning.
    """
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes")
        return make_estimator(estimator, random_state).fit(X, y)


def compute_estimator_uncertainty(
    estimator: Any,
    X: Any,
    labelled_indices: Array,
    y: Array,
    unlabelled_indices: Array,
    random_state: int | None = None,
) -> Array:
    """Fit a clone of ``estimator``, and return its margin uncertainty on the unlabelled rows.

    ``X`` is a result of ``standardize_table``. ``y`` labels its rows ``labelled_indices``.
    """
    model = estimator
    if not is_frozen(estimator):
        model = fit_clone(estimator, select_rows(X, labelled_indices), y, random_state)
    offsets = range(ESTIMATOR_BLOCK_SIZE, len(unlabelled_indices), ESTIMATOR_BLOCK_SIZE)
    uncertainties = [
        compute_margin_uncertainty(predict_class_probabilities(model, select_rows(X, block)))
        for block in np.split(unlabelled_indices, offsets)
    ]
    return np.concatenate(uncertainties)


def compute_margin_uncertainty(probabilities: Array) -> Array:
    """Return 1 minus the difference between each row's two highest probabilities."""
    if probabilities.shape[1] < 2:
        return np.ones(len(probabilities))
    partitioned = np.partition(probabilities, -2, axis=1)
    return 1 - (partitioned[:, -1] - partitioned[:, -2])


def is_rbf_svm(model: Any) -> bool:
    """Return whether ``model`` is an ``SVC`` with an RBF kernel and a numeric ``gamma``."""
    return isinstance(model, SVC) and model.kernel == "rbf" and not isinstance(model.gamma, str)


def predict_class_probabilities(model: Any, X: Any) -> Array:
    """Return (rows, classes) probabilities, from margins if ``model`` has no ``predict_proba``."""
    if hasattr(model, "predict_proba"):
        return model.predict_proba(X)
    if is_rbf_svm(model) and not sparse.issparse(X):
        return predict_svm_probabilities(model, np.asarray(X))
    if not hasattr(model, "decision_function"):
        raise InputError(f"estimator must have predict_proba or decision_function; got {model!r}.")
    margins = model.decision_function(X)
    if margins.ndim == 1:
        # A binary margin is the second class's logit relative to the first.
        return compute_softmax(np.c_[np.zeros_like(margins), MARGIN_SLOPE * margins])
    if margins.shape[1] != len(model.classes_):
        raise InputError(
            f"estimator must return one margin per class; got {margins.shape[1]} margins for "
            f"{len(model.classes_)} classes. Set decision_function_shape='ovr'."
        )
    return compute_softmax(margins)


def predict_svm_probabilities(svm: SVC, X: Array) -> Array:
    """Couple an RBF SVM's one-versus-one margins into probabilities (Price et al. 1995).

    Unlike Platt scaling, which cross-validates, this works with one label per class.
    """
    class_count = len(svm.classes_)
    class_pairs = np.array(list(combinations(range(class_count), 2)))
    first, second = class_pairs.T
    support_classes = np.repeat(np.arange(class_count), svm.n_support_)[:, None]
    # dual_coef_ has a support vector's weight against class j in row j if j is below the vector's
    # own class, and in row j - 1 otherwise.
    first_weights = np.where(support_classes == first, svm.dual_coef_[second - 1].T, 0)
    second_weights = np.where(support_classes == second, svm.dual_coef_[first].T, 0)
    # scikit-learn reverses the sign of a binary SVM, so that it favours the second class.
    slope = -MARGIN_SLOPE if class_count == 2 else MARGIN_SLOPE
    weights = slope * (first_weights + second_weights)
    intercepts = slope * svm.intercept_
    first_one_hot, second_one_hot = np.eye(class_count)[first], np.eye(class_count)[second]
    probabilities = np.empty((len(X), class_count))
    for rows in make_row_slices(len(X), len(class_pairs)):
        kernel = compute_gaussian_kernel(X[rows], svm.support_vectors_, svm.gamma)
        log_odds = kernel @ weights + intercepts
        log_odds.clip(-MAX_LOG_ODDS, MAX_LOG_ODDS, out=log_odds)
        odds = np.exp(log_odds, out=log_odds)
        probabilities[rows] = 1 / (1 + odds @ second_one_hot + (1 / odds) @ first_one_hot)
    return probabilities / probabilities.sum(axis=1, keepdims=True)
