"""Fit every state's calibration and thresholds to a panel's out-of-fold scores."""

import numpy as np

from subjlab.core.arrays import Array
from subjlab.models.abstention import find_unsure_zone
from subjlab.models.calibration import fit_state_calibration
from subjlab.models.consensus import PanelConsensus
from subjlab.models.score_calibration import fit_score_calibration


def fit_panel_calibration(consensus: PanelConsensus, scores: Array, weights: Array) -> Array:
    """Return (2, states) slopes and biases that map ``scores`` to logits of the panel's label."""
    is_known = np.isfinite(scores) & np.isfinite(consensus.label)
    calibration = np.empty((2, scores.shape[1]))
    for _, votes, _, state_slice in consensus.iterate_variables():
        rows = is_known[:, state_slice.start]
        labels = consensus.label[rows, state_slice]
        targets = np.c_[1 - labels, labels] if votes.is_graded else labels
        calibration[:, state_slice] = fit_state_calibration(
            votes, scores[rows, state_slice], targets, weights[rows, state_slice].mean(axis=1)
        )
    return calibration


def fit_panel_score_calibration(consensus: PanelConsensus, scores: Array) -> Array:
    """Return each state's ``fit_score_calibration``, NaN unless its question is ordered."""
    calibrations = []
    for outputs, targets in zip(scores.T, consensus.score.T, strict=True):
        rows = np.isfinite(outputs) & np.isfinite(targets)
        groups = consensus.panel.split_groups[rows]
        calibrations.append(fit_score_calibration(outputs[rows], targets[rows], groups))
    return np.array(calibrations)


def find_state_thresholds(
    consensus: PanelConsensus, probabilities: Array, weights: Array, max_error: float
) -> Array:
    """Return the lower and upper thresholds of each unsure zone, of shape (2, states)."""
    thresholds = np.empty((2, probabilities.shape[1]))
    is_known = np.isfinite(probabilities) & np.isfinite(consensus.label)
    for index, rows in enumerate(is_known.T):
        thresholds[:, index] = find_unsure_zone(
            probabilities[rows, index],
            consensus.label[rows, index],
            max_error,
            weights[rows, index],
            consensus.panel.split_groups[rows],
        )
    return thresholds


def format_zone_note(absent_below: float, present_above: float) -> str:
    """Return a sentence naming the answers that the thresholds never allow, or ``""``."""
    if absent_below == 0 and present_above == 1:
        unsupported = "answer"
    elif present_above == 1:
        unsupported = '"present"'
    elif absent_below == 0:
        unsupported = '"absent"'
    else:
        return ""
    return f"The data support no {unsupported} within max_error."
