"""Dai's six steps: drop the unassigned items, refit, and keep the most consistent round."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from subjlab.core.arrays import Array, round_for_ties
from subjlab.core.errors import InputError
from subjlab.core.validation import validate_number
from subjlab.models.abstention import assign_answers
from subjlab.models.estimators import compute_signed_scores, make_estimator
from subjlab.quality.dai_likelihood import (
    MIN_ASSIGNED_COUNT,
    compute_consistency,
    compute_likelihood,
    select_slope,
)
from subjlab.quality.dai_qostd import (
    QOSTD_WEIGHTS,
    Eigenfeatures,
    compute_qostd,
    split_two_clusters,
    validate_qostd_parameters,
)

# Ranks a round with an undefined Con or too little Recall last, since Con is at least -1.
INELIGIBLE_CON = -1
# Always between t_min and t_max, so that it is assigned "unsure".
NEUTRAL_LIKELIHOOD = 0.5


@dataclass(frozen=True)
class RetrainingRound:
    """One round's model, its training item count, and the paper's in-sample measures.

    ``con`` and ``recall`` use QoSTD as the weight; ``con_ori`` and ``recall_ori`` use 1.
    """

    model: Any
    items: int
    con: float
    recall: float
    con_ori: float
    recall_ori: float


class QoSTDClassifier(ClassifierMixin, BaseEstimator):
    """Dai's classifier for one rater's graded scores on one state, as published.

    Parameters
    ----------
    estimator : {"svm", "discriminant", "tree"} or classifier, default="svm"
        One of the paper's models, or any scikit-learn classifier.
    n_components : int, default=20
        The maximum number of eigenfeatures (Eq. 1).
    scaling : {"range", "standard"}, default="range"
        Whether to map each feature to [0, 1], as published, or to standardize it.
    weights : pair of float, default=(0.5, 0.5)
        The weights of partition and clustering (Eq. 4).
    gate : float, default=0.0
        Training is abandoned if QoSTD is lower.
    slope : float, optional
        ``a`` in Eq. 5. By default it is selected in round 1 to satisfy ``assigned``.
    assigned : float, default=0.85
        The fraction of the training items that the default slope assigns at a weight of 1.
    t_min, t_max : float, default=0.01 and 0.99
        The bounds of the uncertain zone, with ``0 < t_min < 0.5 < t_max < 1``.
    max_rounds : int, default=20
        The maximum number of rounds.
    min_recall : float, default=0.1
        A round whose Recall does not exceed this is the last, and is not eligible as the best.
    min_con : float, default=0.7
        Training is abandoned unless the best round's Con exceeds this.
    random_state : int or None, default=0
        The seed of k-means, and of ``estimator`` unless it has its own.

    Attributes
    ----------
    qostd_, slope_ : float
        The weight and the slope, both fixed in round 1.
    history_ : DataFrame
        One row per round: ``round``, ``items``, ``con``, ``recall``, ``con_ori`` and
        ``recall_ori``, all in-sample.
    best_round_ : int
        The 1-based number of the round that predicts; 0 if no model could be fitted.
    stopped_ : str
        The reason that the rounds ended.
    gave_up_ : str
        The reason that training was abandoned, or "". If set, ``assign`` always returns "unsure".

    References
    ----------
    Dai (2017), Journal of Computer and Communications 5:152-168, doi:10.4236/jcc.2017.57014.

    Examples
    --------
    >>> X = np.arange(40.0).reshape(-1, 1)
    >>> model = QoSTDClassifier("discriminant").fit(X, np.where(X[:, 0] < 20, 0, 3))
    >>> model.assign([[2], [19.4], [38]]).tolist()
    ['absent', 'unsure', 'present']
    """

    def __init__(
        self,
        estimator: Any = "svm",
        *,
        n_components: int = 20,
        scaling: str = "range",
        weights: tuple[float, float] = QOSTD_WEIGHTS,
        gate: float = 0.0,
        slope: float | None = None,
        assigned: float = 0.85,
        t_min: float = 0.01,
        t_max: float = 0.99,
        max_rounds: int = 20,
        min_recall: float = 0.1,
        min_con: float = 0.7,
        random_state: int | None = 0,
    ) -> None:
        self.estimator = estimator
        self.n_components = n_components
        self.scaling = scaling
        self.weights = weights
        self.gate = gate
        self.slope = slope
        self.assigned = assigned
        self.t_min = t_min
        self.t_max = t_max
        self.max_rounds = max_rounds
        self.min_recall = min_recall
        self.min_con = min_con
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> QoSTDClassifier:
        """Compute the eigenfeatures and clusters of all items, and retrain on the rated ones.

        Parameters
        ----------
        X : array-like of shape (items, features)
            Finite numeric features.
        y : array-like of shape (items,)
            Scores: 0 is absent, and NaN is unrated.

        Returns
        -------
        QoSTDClassifier
            The fitted estimator.
        """
        X_checks = {"dtype": float}
        y_checks = {"dtype": float, "ensure_2d": False, "ensure_all_finite": "allow-nan"}
        with translate_validation_errors():
            X, y = validate_data(self, X, y, validate_separately=(X_checks, y_checks))
            y = column_or_1d(y, warn=True)
        if len(y) != len(X):
            raise InputError(
                f"y must have one score per row of X; got len(y)={len(y)} and len(X)={len(X)}."
            )
        is_rated = ~np.isnan(y)
        self.eigenfeatures_ = Eigenfeatures(self.n_components, self.scaling).fit(X)
        eigenfeatures = self.eigenfeatures_.transform(X)
        cluster_mask = split_two_clusters(eigenfeatures, self.random_state)
        return self.fit_rounds(eigenfeatures[is_rated], cluster_mask[is_rated], y[is_rated])

    def fit_rounds(
        self, eigenfeatures: Array, cluster_mask: Array, degrees: Array
    ) -> QoSTDClassifier:
        """Run steps 1-6 on precomputed eigenfeatures and clusters, which fits can then share."""
        self._validate_round_parameters()
        self.classes_ = np.array([0, 1])
        self.prevalence_ = float(np.mean(degrees > 0)) if len(degrees) else 0.0
        _, _, qostd = compute_qostd(cluster_mask, degrees > 0, self.weights)
        self.qostd_ = float(qostd)
        self.slope_ = np.nan if self.slope is None else self.slope
        self.rounds_: list[RetrainingRound] = []
        self.stopped_ = self._run_rounds(eigenfeatures, degrees)
        self.best_round_, self.gave_up_ = self._select_best_round()
        return self

    def _validate_round_parameters(self) -> None:
        validate_qostd_parameters(self.weights, self.gate)
        validate_number(self.t_min, "t_min", minimum=0, maximum=0.5, inclusive="neither")
        validate_number(self.t_max, "t_max", minimum=0.5, maximum=1, inclusive="neither")
        validate_number(self.assigned, "assigned", minimum=0, maximum=1, inclusive="right")
        if self.slope is not None:
            validate_number(self.slope, "slope", minimum=0, inclusive="neither")
        validate_number(self.max_rounds, "max_rounds", minimum=0, integer=True)
        validate_number(self.min_recall, "min_recall")
        validate_number(self.min_con, "min_con")

    def _run_rounds(self, eigenfeatures: Array, degrees: Array) -> str:
        """Append each round to ``rounds_``, and return the reason that the rounds stopped."""
        if self.qostd_ < self.gate:
            return "QoSTD is below the gate"
        initial_count = len(degrees)
        for _ in range(self.max_rounds):
            positive_mask = degrees > 0
            if positive_mask.all() or not positive_mask.any():
                return "one class is left"
            has_enough_items = len(degrees) >= MIN_ASSIGNED_COUNT
            if not (has_enough_items and has_within_class_variance(eigenfeatures, positive_mask)):
                return "too few distinct items are left"
            model = make_estimator(self.estimator, self.random_state)
            model.fit(eigenfeatures, positive_mask)
            scores = compute_signed_scores(model, eigenfeatures)
            if np.isnan(self.slope_):
                self.slope_ = select_slope(scores, self.assigned, self.t_max)
            con, is_assigned = self._evaluate_scores(scores, degrees, self.qostd_)
            con_ori, is_assigned_ori = self._evaluate_scores(scores, degrees, 1.0)
            recall = is_assigned.sum() / initial_count
            recall_ori = is_assigned_ori.sum() / initial_count
            self.rounds_.append(
                RetrainingRound(model, len(degrees), con, recall, con_ori, recall_ori)
            )
            if recall <= self.min_recall:
                return "Recall fell to its limit"
            if is_assigned.all():
                return "nothing was dropped"
            eigenfeatures, degrees = eigenfeatures[is_assigned], degrees[is_assigned]
        return "the round limit was reached"

    def _evaluate_scores(self, scores: Array, degrees: Array, weight: float) -> tuple[float, Array]:
        """Return Con for the signed ``scores`` at ``weight``, and the mask of assigned items."""
        likelihoods = compute_likelihood(scores, self.slope_, weight)
        is_assigned = (likelihoods > self.t_max) | (likelihoods < self.t_min)
        return compute_consistency(degrees[is_assigned], likelihoods[is_assigned]), is_assigned

    def _select_best_round(self) -> tuple[int, str]:
        """Return ``best_round_`` and ``gave_up_``. Ties in Con go to the earliest round."""
        if not self.rounds_:
            return 0, self.stopped_
        eligible_cons = [
            result.con if result.recall > self.min_recall else np.nan for result in self.rounds_
        ]
        con_values = round_for_ties(np.nan_to_num(eligible_cons, nan=INELIGIBLE_CON))
        best_round, best_con = int(con_values.argmax()) + 1, con_values.max()
        if best_con == INELIGIBLE_CON:
            return best_round, "no round has a Con at enough Recall"
        return best_round, "" if best_con > self.min_con else "Con is too low"

    @property
    def history_(self) -> pd.DataFrame:
        """The in-sample measures of each round."""
        measure_names = ["items", "con", "recall", "con_ori", "recall_ori"]
        rows = [
            [round_number, *(getattr(result, name) for name in measure_names)]
            for round_number, result in enumerate(self.rounds_, 1)
        ]
        return pd.DataFrame(rows, columns=["round", *measure_names])

    def predict_proba(self, X: Any) -> Array:
        """Compute the adjusted likelihoods, which are not calibrated probabilities.

        Parameters
        ----------
        X : array-like of shape (items, features)
            Finite numeric features.

        Returns
        -------
        ndarray of shape (items, 2)
            The likelihoods of absent and present; the training prevalence if no model was fitted.
        """
        check_is_fitted(self)
        with translate_validation_errors():
            X = validate_data(self, X, reset=False, dtype=float)
        likelihoods = np.full(len(X), self.prevalence_)
        if self.best_round_:
            model = self.rounds_[self.best_round_ - 1].model
            scores = compute_signed_scores(model, self.eigenfeatures_.transform(X))
            likelihoods = compute_likelihood(scores, self.slope_, self.qostd_)
        return np.c_[1 - likelihoods, likelihoods]

    def predict(self, X: Any) -> Array:
        """Return 0 (absent) or 1 (present) for each row of ``X``, with no uncertain zone."""
        return self.predict_proba(X).argmax(axis=1)

    def assign(self, X: Any) -> Array:
        """Return "present", "absent" or "unsure" for each row of ``X``."""
        likelihoods = self.predict_proba(X)[:, 1]
        if self.gave_up_:
            likelihoods = np.full_like(likelihoods, NEUTRAL_LIKELIHOOD)
        return assign_answers(likelihoods, self.t_min, self.t_max)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy of ``predict`` for ``y > 0``, over the items where ``y`` is rated.

        Raise ``InputError`` if neither ``y`` nor the training scores have an absent item although
        ``y`` varies, as with the class labels 1 and 2. The accuracy would be 1 for any features.
        """
        check_is_fitted(self)
        y = pd.array(np.ravel(y), "Float64").to_numpy(float, na_value=np.nan)
        values = np.unique(y[~np.isnan(y)])
        if self.prevalence_ == 1 and len(values) > 1 and values[0] > 0:
            raise InputError(
                f"y must use 0 for absent, but its values are from {values[0]:g} to "
                f"{values[-1]:g}, so every item counts as present and no model was fitted. "
                f"If {values[0]:g} means absent, fit and score on y - {values[0]:g}."
            )
        weights = np.where(np.isnan(y), 0, 1 if sample_weight is None else sample_weight)
        return float(super().score(X, y > 0, weights))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


@contextmanager
def translate_validation_errors() -> Iterator[None]:
    """Re-raise the ``ValueError`` of scikit-learn's array validation as ``InputError``."""
    try:
        yield
    except ValueError as error:
        raise InputError(str(error)) from error


def has_within_class_variance(X: Array, positive_mask: Array) -> bool:
    """Return whether ``X`` varies within either class, as a linear discriminant requires."""
    return bool(np.ptp(X[positive_mask], axis=0).any() or np.ptp(X[~positive_mask], axis=0).any())
