"""``PoolClassifier``: a semi-supervised scikit-learn classifier."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import check_consistent_length
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from subjlab.active.kernel_ridge import SCORE_DECIMALS
from subjlab.active.pool_model import PoolModel, blend_scores, is_embedding
from subjlab.active.tables import TableEncoder, standardize_table
from subjlab.active.validation import translate_validation_errors, validate_random_state
from subjlab.core.arrays import Array, compute_softmax
from subjlab.core.errors import InputError
from subjlab.core.features import RangeScaler
from subjlab.core.parallel import limit_blas_threads

# These bound the graph, whose brute-force neighbour search is quadratic in the number of nodes.
MAX_UNLABELLED_ROWS = 5000
MAX_LABELLED_ROWS = 20_000
# Added before the logarithm, because propagated probabilities can be 0.
PROBABILITY_SMOOTHING = 1e-3
# The weight of log(sharpness)**2 in the loss. It keeps sharpness near 1 when labels are few.
SHARPNESS_PRIOR_WEIGHT = 3
# The search interval. It is positive, so calibration never changes the order of the classes.
SHARPNESS_BOUNDS = (0.05, 6)


def sample_working_rows(
    labelled_indices: Array, unlabelled_indices: Array, random_state: int | None
) -> tuple[Array, Array]:
    """Sample the labelled and unlabelled graph nodes, shuffled so that any prefix is a sample."""
    rng = np.random.default_rng(random_state)
    labelled_sample = rng.permutation(labelled_indices)[:MAX_LABELLED_ROWS]
    unlabelled_sample = rng.permutation(unlabelled_indices)[:MAX_UNLABELLED_ROWS]
    return labelled_sample, unlabelled_sample


def encode_labels(y: Any, missing_label: Any = None) -> tuple[Array, Array]:
    """Return the sorted classes, and each row's index into them (-1 if it is unlabelled)."""
    with translate_validation_errors():
        # The object dtype keeps integers from becoming floats, and NaN from becoming a string.
        cells = np.asarray(y, None if isinstance(y, np.ndarray) else object)
        labels = pd.Series(column_or_1d(cells, warn=True) if cells.ndim != 1 else cells)
    is_labelled = labels.notna()
    if missing_label is not None:
        is_labelled &= labels != missing_label
    values = np.array(labels[is_labelled].tolist())
    if values.dtype.kind == "f" and not (np.isfinite(values) & (values == values.round())).all():
        # scikit-learn's estimator checks match "Unknown label type".
        raise InputError(
            "Unknown label type: y is continuous or infinite, but must hold classes. For graded "
            "scores, (y > 0).where(y.notna()) gives present and absent."
        )
    classes, labelled_codes = np.unique(values, return_inverse=True)
    codes = np.full(len(labels), -1)
    codes[is_labelled] = labelled_codes
    return classes, codes


def add_column_axis(table: Any) -> Any:
    """Return a Series of texts as a table of one column, and any other ``table`` unchanged."""
    return table.to_frame() if isinstance(table, pd.Series) else table


def fit_sharpness(model: PoolModel) -> float:
    """Return the exponent of the probabilities that minimizes the penalized held-out log loss.

    Only the graph model is held out, which avoids refitting the experts.
    """
    y, ridge_scores, graph_scores = model.propagator.predict_held_out()
    logits = np.log(blend_scores(model.blend, ridge_scores, graph_scores) + PROBABILITY_SMOOTHING)

    def compute_loss(sharpness: float) -> float:
        penalty = SHARPNESS_PRIOR_WEIGHT * np.log(sharpness) ** 2
        if not len(y):
            return float(penalty)
        likelihoods = compute_softmax(sharpness * logits)[np.arange(len(y)), y]
        return float(penalty - np.sum(np.log(likelihoods)))

    return float(minimize_scalar(compute_loss, bounds=SHARPNESS_BOUNDS).x)


class PoolClassifier(ClassifierMixin, BaseEstimator):
    """A blend of kernel, graph, linear and tree models, fitted to labelled and unlabelled rows.

    Features can have any units. The scaling, metric and blend are estimated from the data.
    To cross-validate with unlabelled rows, pass ``cv=KFold(shuffle=True)``: scikit-learn's default
    stratified folds reject NaN.

    Parameters
    ----------
    missing_label : object, optional
        A marker of unlabelled rows in addition to NaN and None, such as scikit-learn's -1.
    random_state : int or None, default=0
        Seeds the order and the sampling of the rows.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
        The sorted labels seen in ``fit``.
    weights_ : dict
        The share of each prediction from "kernel", "graph", "linear", "trees" and "weighted
        kernel".
    blend_ : float
        The graph's weight against the kernel's. It is near 0 if the graph is less accurate on
        held-out labels.
    sharpness_ : float
        The exponent that calibrates the probabilities.

    Examples
    --------
    >>> X = [[0.0], [0.1], [0.2], [5.0], [5.1], [5.2]]
    >>> PoolClassifier().fit(X, ["a", None, None, "b", None, None]).predict([[4.8]]).tolist()
    ['b']
    """

    def __init__(self, *, missing_label: Any = None, random_state: int | None = 0) -> None:
        self.missing_label = missing_label
        self.random_state = random_state

    @limit_blas_threads()
    def fit(self, X: Any, y: Any) -> PoolClassifier:
        """Fit on labelled and unlabelled rows.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (rows, features), or a list of texts
            Numbers, categories or text, which can be missing.
        y : array-like of shape (rows,)
            Class labels; NaN, None or ``missing_label`` for unlabelled rows.

        Returns
        -------
        PoolClassifier
            The fitted estimator.
        """
        validate_random_state(self.random_state)
        table = standardize_table(X)
        self.encoder_ = TableEncoder.fit(table)
        X = self.encoder_.transform(table)
        validate_data(self, add_column_axis(table), skip_check_array=True)
        if len(X) < 2:
            # scikit-learn's estimator checks match "1 sample".
            raise InputError("X must have at least 2 rows; got 1 sample.")
        if y is None:
            # scikit-learn's estimator checks match this wording.
            raise InputError("PoolClassifier requires y to be passed, but the target y is None.")
        self.classes_, codes = encode_labels(y, self.missing_label)
        if len(codes) != len(X):
            raise InputError(f"X has {len(X)} rows, but y has {len(codes)}.")
        if not len(self.classes_):
            raise InputError(f"y must have at least one label; all {len(codes)} are missing.")
        labelled_indices, unlabelled_indices = sample_working_rows(
            np.flatnonzero(codes >= 0), np.flatnonzero(codes < 0), self.random_state
        )
        X_sample = X[np.r_[labelled_indices, unlabelled_indices]]
        self.scaler_ = RangeScaler.fit(X_sample)
        nodes = self.scaler_.transform(X_sample)
        self.model_ = PoolModel.fit(
            nodes, codes[labelled_indices], len(self.classes_), is_embedding(X_sample)
        )
        self.weights_ = self.model_.weights
        self.blend_ = self.model_.blend
        self.sharpness_ = fit_sharpness(self.model_)
        return self

    def predict_proba(self, X: Any) -> Array:
        """Predict calibrated class probabilities.

        Parameters
        ----------
        X : array-like of shape (rows, features)
            Features in the units used in ``fit``.

        Returns
        -------
        ndarray of shape (rows, classes)
            The probabilities, in the order of ``classes_``.
        """
        check_is_fitted(self)
        table = standardize_table(X)
        if add_column_axis(table).ndim == 2:
            with translate_validation_errors():
                validate_data(self, add_column_axis(table), reset=False, skip_check_array=True)
        X = self.encoder_.transform(table)
        probabilities = self.model_.predict_proba(self.scaler_.transform(X))
        return compute_softmax(self.sharpness_ * np.log(probabilities + PROBABILITY_SMOOTHING))

    def predict(self, X: Any) -> Array:
        """Predict the most probable class.

        Parameters
        ----------
        X : array-like of shape (rows, features)
            Features in the units used in ``fit``.

        Returns
        -------
        ndarray of shape (rows,)
            Elements of ``classes_``. A tie resolves to the first class.
        """
        codes = self.predict_proba(X).round(SCORE_DECIMALS).argmax(axis=1)
        return self.classes_[codes]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Compute the accuracy on the labelled rows.

        Parameters
        ----------
        X, y
            As in ``fit``. Unlabelled rows are ignored.
        sample_weight : array-like of shape (rows,), optional
            The weight of each row.

        Returns
        -------
        float
            The weighted fraction of labelled rows that are predicted correctly.
        """
        classes, codes = encode_labels(y, self.missing_label)
        is_labelled = codes >= 0
        predicted = self.predict(X)
        with translate_validation_errors():
            check_consistent_length(predicted, codes, sample_weight)
            weights = None if sample_weight is None else np.asarray(sample_weight)[is_labelled]
            expected = classes[codes[is_labelled]]
            return float(accuracy_score(expected, predicted[is_labelled], sample_weight=weights))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        return tags
