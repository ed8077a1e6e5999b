"""Consensus, learners, calibration, ``PanelClassifier`` and its file format."""

lazy from subjlab.models.abstention import assign_answers, find_confidence_threshold
lazy from subjlab.models.evaluation import (
    build_calibration_table,
    predict_held_out_answers,
    tally_answers_by_state,
    tally_scores,
)
lazy from subjlab.models.feature_shift import FeatureShiftWarning

__all__ = [
    "FeatureShiftWarning",
    "assign_answers",
    "build_calibration_table",
    "find_confidence_threshold",
    "predict_held_out_answers",
    "tally_answers_by_state",
    "tally_scores",
]
