"""One answer for each item and variable, from the consensus or from the features alone."""

from collections.abc import Sequence

import numpy as np

from subjlab.core.arrays import Array, round_for_ties
from subjlab.core.questions import GradedQuestion, Variable
from subjlab.models.analysis import PanelAnalysis
from subjlab.models.calibration import apply_calibration, fit_calibration
from subjlab.models.consensus_model import ConsensusModel
from subjlab.models.score_consensus import ScoreConsensus


def decode_classes(variable: Variable, probabilities: Array) -> Array:
    """Return the most probable of the (items, classes), encoded as in ``Panel.scores``."""
    classes = round_for_ties(probabilities).argmax(axis=1)
    if isinstance(variable, GradedQuestion):
        return np.where(classes, variable.high, variable.low)
    return classes


def get_consensus_answers(analysis: PanelAnalysis, models: Sequence[ConsensusModel]) -> Array:
    """Return the (items, variables) scores that ``models`` give, NaN where nobody rated."""
    columns = []
    for votes, model in zip(analysis.consensus.votes, models, strict=True):
        answers = (
            model.score
            if isinstance(model, ScoreConsensus)
            else decode_classes(votes.variable, model.posterior)
        )
        columns.append(np.where(votes.item_vote_counts > 0, answers, np.nan))
    return np.column_stack(columns)


def predict_answers(analysis: PanelAnalysis, random_state: int = 0) -> Array:
    """Return (items, variables) scores from a learner that did not see the item's group.

    The pool's come from the learner of all rated items, except in a group that has one of those.
    They are NaN without features.
    """
    panel = analysis.panel
    answers = np.full(panel.gold.shape, np.nan)
    if not panel.is_testable:
        return answers
    outputs = analysis.predict_out_of_fold(None, random_state)
    is_new = panel.has_features & ~np.isin(panel.split_groups, analysis.training.groups)
    if is_new.any():
        outputs[is_new] = analysis.learner.predict(panel.features[is_new])
    rows = np.isfinite(outputs[:, 0])
    for index, (variable, votes, model, states) in enumerate(
        analysis.consensus.iterate_variables()
    ):
        is_known = rows & votes.is_known
        if is_known.sum() < 2:
            continue
        if isinstance(model, ScoreConsensus):
            design = np.c_[np.ones(len(rows)), outputs[:, states]]
            line = np.linalg.lstsq(design[is_known], model.score[is_known])[0]
            answers[:, index] = (design @ line).clip(model.question.low, model.question.high)
        else:
            scores = votes.expand_to_classes(outputs[:, states])
            parameters = fit_calibration(scores[is_known], model.posterior[is_known])
            answers[rows, index] = decode_classes(
                variable, apply_calibration(scores[rows], parameters)
            )
    return answers
