"""The named scikit-learn estimators, and signed scores from any binary classifier."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn.base import clone, is_classifier
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.dummy import DummyRegressor
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from subjlab.core.arrays import Array
from subjlab.core.errors import InputError
from subjlab.core.features import FeatureEncoder
from subjlab.core.text import format_name_list

# The three classifiers of Dai (2017). docs/methods.md lists the settings.
NAMED_ESTIMATORS = {
    "svm": SVC(kernel="poly", degree=3, gamma=1, coef0=1),
    "discriminant": LinearDiscriminantAnalysis(),
    "tree": DecisionTreeClassifier(min_samples_leaf=5, random_state=0),
}
# Keeps the log-odds finite for probabilities of exactly 0 or 1.
LOG_ODDS_SMOOTHING = 0.01
# scikit-learn accepts only seeds below this.
SEED_COUNT = 2**32


def make_estimator(estimator: Any, random_state: int | None = None) -> Any:
    """Return an unfitted clone of a scikit-learn estimator, or of a ``NAMED_ESTIMATORS`` entry.

    ``random_state`` seeds the clone and its nested estimators, except those that have a seed.
    """
    if isinstance(estimator, str):
        if estimator not in NAMED_ESTIMATORS:
            names = ", ".join(NAMED_ESTIMATORS)
            raise InputError(f"There is no model {estimator!r}. Choose from {names}.")
        return clone(NAMED_ESTIMATORS[estimator])
    try:
        model = clone(estimator)
    except TypeError as error:
        raise InputError(
            f"estimator must be a scikit-learn estimator instance; got estimator={estimator!r}."
        ) from error
    if isinstance(random_state, Integral):
        parameters = model.get_params()
        names = [name for name in parameters if name.split("__")[-1] == "random_state"]
        unseeded_names = [name for name in names if parameters[name] is None]
        model.set_params(**dict.fromkeys(unseeded_names, int(random_state) % SEED_COUNT))
    return model


def compute_signed_scores(model: Any, X: Any) -> Array:
    """Return a fitted binary classifier's margins, or its smoothed log-odds; above 0 is present."""
    if isinstance(model, SVC) and model.kernel == "poly" and not isinstance(model.gamma, str):
        # The same sum as decision_function, as one matrix product.
        kernel = (
            model.gamma * np.asarray(X, float) @ model.support_vectors_.T + model.coef0
        ) ** model.degree
        return kernel @ model.dual_coef_[0] + model.intercept_[0]
    if hasattr(model, "decision_function"):
        return model.decision_function(X)
    if hasattr(model, "predict_proba"):
        probabilities = model.predict_proba(X)[:, 1]
    else:
        probabilities = model.predict(X)
    return logit(LOG_ODDS_SMOOTHING + (1 - 2 * LOG_ODDS_SMOOTHING) * probabilities)


@dataclass(frozen=True)
class EstimatorLearner:
    """One clone of a scikit-learn estimator per target.

    Attributes
    ----------
    encoder : FeatureEncoder
    models : list of estimators
    columns : Index or None
        The columns of the table that the models get. If None, they get encoded and scaled features.
    """

    encoder: FeatureEncoder
    models: list[Any]
    columns: pd.Index | None

    @classmethod
    def fit(cls, estimator: Any, table: pd.DataFrame, targets: Array) -> EstimatorLearner:
        """Fit to ``table`` as given, or encoded if ``estimator`` is a name or rejects it."""
        encoder = FeatureEncoder.fit(table)
        table_error = None
        if not isinstance(estimator, str) and encoder.columns:
            try:
                return cls(encoder, fit_target_models(estimator, table, targets), table.columns)
            except (TypeError, ValueError) as error:
                table_error = error
        try:
            return cls(
                encoder, fit_target_models(estimator, encoder.transform(table), targets), None
            )
        except Exception as error:
            # The error on the caller's own table is the one that they can act on.
            raise table_error or error from None

    def predict(self, table: pd.DataFrame) -> Array:
        """Return scores of shape (items, outputs)."""
        if self.columns is None:
            return self._predict_targets(self.encoder.transform(table))
        table = table.rename(columns=str)
        names = [str(name) for name in self.columns]
        if missing := [name for name in names if name not in table]:
            raise InputError(
                f"The features lack columns that the model needs: {format_name_list(missing)}."
            )
        table = table[names]
        try:
            return self._predict_targets(table.set_axis(self.columns, axis=1))
        except ValueError:
            # An estimator that was fitted on complete rows may reject missing values.
            numeric_names = self.encoder.numeric_columns
            imputed = self.encoder.impute(table)[:, : len(numeric_names)]
            table = table.assign(**dict(zip(numeric_names, imputed.T, strict=True)))
            table = table.fillna(dict.fromkeys(table.select_dtypes("number"), 0))
            return self._predict_targets(table.set_axis(self.columns, axis=1))

    def _predict_targets(self, X: Any) -> Array:
        columns = [
            compute_signed_scores(model, X) if is_classifier(model) else model.predict(X)
            for model in self.models
        ]
        return np.column_stack(columns)


def fit_target_models(estimator: Any, X: Any, targets: Array) -> list[Any]:
    """Fit a classifier to each ``target > 0.5``, or a regressor to the target itself.

    A constant target, or an ``X`` without columns, gets a model that predicts 0.
    """
    models = []
    for target in targets.T:
        is_known = ~np.isnan(target)
        model = make_estimator(estimator, random_state=0)
        y = target[is_known] > 0.5 if is_classifier(model) else target[is_known]
        if len(np.unique(y)) > 1 and X.shape[1] > 0:
            models.append(model.fit(X[is_known], y))
        else:
            models.append(DummyRegressor().fit([[0]], [0]))
    return models
