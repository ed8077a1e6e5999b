"""A model of the whole panel that gives calibrated probabilities and may answer "unsure"."""

from collections.abc import Hashable
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from subjlab.core.arrays import Array
from subjlab.core.embeddings import EmbeddedColumn
from subjlab.core.errors import InputError
from subjlab.core.panel import Panel
from subjlab.core.questions import (
    NominalQuestion,
    OrderedQuestion,
    Question,
    Variable,
    get_state_slices,
    list_states,
    list_variables,
)
from subjlab.core.text import format_name_list
from subjlab.core.validation import validate_number
from subjlab.encoders.columns import add_embedding_features
from subjlab.models.abstention import ABSENT, UNSURE, assign_answers
from subjlab.models.analysis import get_analysis
from subjlab.models.estimators import EstimatorLearner
from subjlab.models.feature_shift import FeatureProfile, find_unfamiliar_items
from subjlab.models.learners import DEFAULT_KERNEL, KernelLearner, Learner
from subjlab.models.panel_calibration import (
    find_state_thresholds,
    fit_panel_calibration,
    fit_panel_score_calibration,
    format_zone_note,
)
from subjlab.models.pool_weights import compute_pool_weights
from subjlab.models.rater_heads import RaterHeads
from subjlab.models.score_calibration import apply_score_calibration
from subjlab.models.serialization import FittedState, write_model_file


class PanelClassifier(BaseEstimator):
    """Learns every state from all the raters at once.

    Its probabilities are those of the *panel's label*: the consensus of the ratings alone.

    Parameters
    ----------
    estimator : scikit-learn classifier or regressor, optional
        Fitted once per state. The default is kernel ridge regression, the only estimator that can
        be saved.
    max_error : float in (0, 0.5]
        The maximum error rate among the "present" answers, and among the "absent" answers, with
        90% confidence. On average, it also bounds the share of each class that gets the opposite
        answer.
    per_rater : bool
        Whether to also learn each rater's own answers.
    random_state : int
        Seeds the folds that calibrate the probabilities.

    Attributes
    ----------
    states_ : list
        The states, in the order of the predicted columns.
    zones_ : DataFrame
        Per state, the probabilities ``absent_below`` and ``present_above`` between which the
        answer is "unsure", and a ``note`` where the data support no answer on a side.
    present_above_ : float or dict
        The score above which a rating counted as present. As for ``read_panel``, it is one number
        if the ordered questions share it, and otherwise a dictionary by question.
    embedded_columns_ : tuple of EmbeddedColumn
        The text and image columns, each with its encoder's name and revision.

    Examples
    --------
    >>> import subjlab
    >>> panel = subjlab.load("clinic")
    >>> model = subjlab.PanelClassifier(max_error=0.2).fit(panel)
    >>> model.predict_proba(panel.features).shape
    (150, 13)
    >>> sorted(set(model.predict(panel.features).to_numpy().ravel()))
    ['absent', 'present', 'unsure']
    """

    questions_: tuple[Question, ...]
    score_calibration_: Array
    raters_: list[str]
    learner_: Learner
    calibration_: Array
    thresholds_: Array
    heads_: RaterHeads | None
    profile_: FeatureProfile | None
    embedded_columns_: tuple[EmbeddedColumn, ...]

    def __init__(
        self,
        estimator: Any = None,
        *,
        max_error: float = 0.1,
        per_rater: bool = True,
        random_state: int = 0,
    ) -> None:
        self.estimator = estimator
        self.max_error = max_error
        self.per_rater = per_rater
        self.random_state = random_state

    def fit(self, panel: Panel) -> PanelClassifier:
        """Fit the learner, then calibrate it and set its thresholds on out-of-fold scores.

        Parameters
        ----------
        panel : Panel
            At least two groups of its rated items must have distinct features.

        Returns
        -------
        PanelClassifier
            This estimator.
        """
        self._validate_fit_arguments(panel)
        analysis = get_analysis(panel)
        training = analysis.training
        self.questions_ = panel.questions
        self.embedded_columns_ = panel.embedded_columns
        self.raters_ = [] if panel.anonymous else [str(rater) for rater in panel.raters]
        if self.estimator is None:
            self.learner_ = analysis.learner
        else:
            targets = training.get_targets(self.estimator)
            self.learner_ = EstimatorLearner.fit(self.estimator, training.features, targets)

        scores = analysis.predict_out_of_fold(self.estimator, self.random_state)
        weights = compute_pool_weights(analysis, self.random_state)
        self.calibration_ = fit_panel_calibration(analysis.consensus, scores, weights)
        probabilities = self._convert_to_probabilities(self._compute_panel_logits(scores))
        self.thresholds_ = find_state_thresholds(
            analysis.consensus, probabilities, weights, self.max_error
        )
        self.profile_ = FeatureProfile.fit(
            self.learner_.encoder, training.features, training.groups
        )
        self.score_calibration_ = fit_panel_score_calibration(analysis.consensus, scores)
        self.heads_ = None
        if self.per_rater and self.raters_:
            self.heads_ = RaterHeads.fit(analysis, scores, self.random_state)
        return self

    def _validate_fit_arguments(self, panel: Panel) -> None:
        validate_number(self.max_error, "max_error", minimum=0, maximum=0.5, inclusive="right")
        try:
            np.random.default_rng(self.random_state)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"random_state must be an integer >= 0; got random_state={self.random_state!r}."
            ) from error
        if not isinstance(panel, Panel):
            raise InputError(f"panel must be a Panel; got {type(panel).__name__}.")
        if not panel.is_learnable:
            raise InputError(
                "A model needs features that differ between at least 2 groups of rated items; "
                f"got {panel.distinct_group_count}."
            )

    @property
    def states_(self) -> list[Hashable]:
        """The states, in the order of the predicted columns."""
        return list_states(self.questions_)

    @property
    def present_above_(self) -> float | dict[Hashable, float]:
        """The ordered questions' shared threshold, or each one's if they differ."""
        thresholds = {
            question.name: question.present_above
            for question in self.questions_
            if isinstance(question, OrderedQuestion)
        }
        distinct = set(thresholds.values())
        return thresholds if len(distinct) > 1 else next(iter(distinct), 0.0)

    @property
    def zones_(self) -> pd.DataFrame:
        """Each state's ``absent_below`` and ``present_above`` thresholds, with a ``note``."""
        lower, upper = self.thresholds_
        notes = [format_zone_note(*thresholds) for thresholds in self.thresholds_.T]
        return pd.DataFrame(
            {"state": self.states_, "absent_below": lower, "present_above": upper, "note": notes}
        )

    def predict_proba(
        self, features: pd.DataFrame, rater: Hashable = None, *, warn: bool = True
    ) -> pd.DataFrame:
        """Return the probability of each state, for the panel or for one rater.

        Parameters
        ----------
        features : DataFrame
            Has an ``item`` column or index. Its other columns are matched by name. A text or
            image column may be raw, or embedded as in ``Panel.features``.
        rater : hashable, optional
            Predict this rater's answers. A rater with too few ratings for a model of their own
            is treated as a typical rater.
        warn : bool
            Whether to name blank and shifted columns in a ``FeatureShiftWarning``.

        Returns
        -------
        DataFrame
            Indexed by item, with one column per state.
        """
        table = self._index_features(features)
        scores = self.learner_.predict(table)
        if rater is None:
            logits = self._compute_panel_logits(scores)
        elif self.heads_ is None:
            raise InputError(
                f"Cannot predict for rater={rater!r}: the panel was anonymous, or per_rater=False."
            )
        elif str(rater) not in self.raters_:
            raise InputError(
                f"There is no rater {rater!r}. The raters are {format_name_list(self.raters_)}."
            )
        else:
            logits = self.heads_.predict_logits(str(rater), scores, table)
        if warn:
            find_unfamiliar_items(self.learner_.encoder, self.profile_, table, warn)
        return pd.DataFrame(self._convert_to_probabilities(logits), table.index, self.states_)

    def predict(self, features: pd.DataFrame, *, warn: bool = True) -> pd.DataFrame:
        """Return "present", "absent" or "unsure" for each item and state.

        An item is always "unsure" if its features are all missing, or if it has a category unseen
        in training, a value far outside the training range, or a blank or shifted column.

        Parameters
        ----------
        features : DataFrame
        warn : bool
            Both as for ``predict_proba``.

        Returns
        -------
        DataFrame
            Indexed by item, with one column per state.
        """
        features = self._index_features(features)
        table = self.predict_proba(features, warn=False)
        probabilities = table.to_numpy()
        answers = assign_answers(probabilities, *self.thresholds_)
        for variable, state_slice in self._pair_variables_with_slices():
            # One named answer must be true, so if all are absent, the most probable is unsure.
            if isinstance(variable, NominalQuestion):
                rows = np.flatnonzero((answers[:, state_slice] == ABSENT).all(axis=1))
                most_probable = probabilities[rows, state_slice].argmax(axis=1)
                answers[rows, state_slice.start + most_probable] = UNSURE
        answers[find_unfamiliar_items(self.learner_.encoder, self.profile_, features, warn)] = (
            UNSURE
        )
        return pd.DataFrame(answers, table.index, table.columns)

    def predict_scores(self, features: pd.DataFrame, *, warn: bool = True) -> pd.DataFrame:
        """Return the predicted consensus score of each item on each ordered question.

        Parameters
        ----------
        features : DataFrame
        warn : bool
            Both as for ``predict_proba``.

        Returns
        -------
        DataFrame
            The columns ``item``, ``question``, ``score``, and the 90% prediction interval from
            ``low`` to ``high``. The interval is the whole scale for an item whose features make
            ``predict`` always "unsure". A model of format 1 has no scores, so they are NaN.

        Examples
        --------
        >>> import subjlab
        >>> panel = subjlab.load("clinic")
        >>> model = subjlab.PanelClassifier(per_rater=False).fit(panel)
        >>> model.predict_scores(panel.features).columns.tolist()
        ['item', 'question', 'score', 'low', 'high']
        """
        table = self._index_features(features)
        outputs = self.learner_.predict(table)
        is_unfamiliar = find_unfamiliar_items(self.learner_.encoder, self.profile_, table, warn)
        names, blocks = [], []
        for variable, state_slice in self._pair_variables_with_slices():
            if isinstance(variable, OrderedQuestion):
                index = state_slice.start
                block = apply_score_calibration(
                    outputs[:, index], self.score_calibration_[index], variable
                )
                block[is_unfamiliar & np.isfinite(block[:, 0]), 1:] = variable.low, variable.high
                names.append(variable.name)
                blocks.append(block)
        values = np.array(blocks).reshape(len(names), len(table), 3).swapaxes(0, 1).reshape(-1, 3)
        rows = pd.MultiIndex.from_product([table.index, names], names=["item", "question"])
        return pd.DataFrame(values, rows, ["score", "low", "high"]).reset_index()

    def _index_features(self, features: pd.DataFrame) -> pd.DataFrame:
        check_is_fitted(self)
        if not isinstance(features, pd.DataFrame):
            raise InputError(f"features must be a DataFrame; got {type(features).__name__}.")
        table = features.set_index("item") if "item" in features else features.rename_axis("item")
        return add_embedding_features(table, self.embedded_columns_)

    def _pair_variables_with_slices(self) -> list[tuple[Variable, slice]]:
        variables = list_variables(self.questions_)
        return list(zip(variables, get_state_slices(variables), strict=True))

    def _compute_panel_logits(self, scores: Array) -> Array:
        slopes, biases = self.calibration_
        return slopes * scores + biases

    def _convert_to_probabilities(self, logits: Array) -> Array:
        pairs = self._pair_variables_with_slices()
        return np.hstack(
            [variable.to_probabilities(logits[:, states]) for variable, states in pairs]
        )

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model as plain arrays and JSON, to be read by ``load_model``.

        Parameters
        ----------
        path : str or path-like
            The exact file name; no suffix is added. An existing file is replaced atomically.
        """
        check_is_fitted(self)
        if not isinstance(self.learner_, KernelLearner):
            raise InputError(
                f"Only the default estimator can be saved; got estimator={self.estimator!r}, which "
                "would need pickle and the same scikit-learn version. Fit with estimator=None."
            )
        if self.learner_.kernel != DEFAULT_KERNEL:
            raise InputError(
                "This model was loaded from format 1, so it holds training items' features. "
                "Fit it again to save it without them, or keep the original file."
            )
        state = FittedState(
            max_error=self.max_error,
            per_rater=self.per_rater,
            random_state=self.random_state,
            questions=self.questions_,
            score_calibration=self.score_calibration_,
            raters=self.raters_,
            learner=self.learner_,
            calibration=self.calibration_,
            thresholds=self.thresholds_,
            heads=self.heads_,
            profile=self.profile_,
            embedded_columns=self.embedded_columns_,
        )
        write_model_file(path, state)
