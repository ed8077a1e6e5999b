"""Per-rater predictions: a linear mix of the panel's scores plus a learned residual."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from subjlab.core.arrays import Array
from subjlab.models.analysis import PanelAnalysis
from subjlab.models.calibration import fit_state_calibration
from subjlab.models.cross_validation import compute_out_of_fold_scores
from subjlab.models.learners import KernelLearner, center_columns
from subjlab.models.training import RaterTargets

# A rater's own mixing matrix outweighs the scaled identity after about this many items.
MIXING_PENALTY = 200
# Added to the standard deviation of a rater's votes, so that near-constant votes are not magnified.
VOTE_SCALE_OFFSET = 0.02
# Keeps the mixing matrices' sign if the panel's scores are anticorrelated with its targets.
MIN_SCORE_SLOPE = 1e-3
# A ridge penalty that draws a rater's residual weight to 0 if the predicted residuals are tiny.
RESIDUAL_WEIGHT_PENALTY = 1
# One rater's residuals are mostly noise, so they support less detail than the panel's targets.
MAX_RESIDUAL_LANDMARKS = 300


@dataclass(frozen=True)
class RaterHeads:
    """One head per rater with enough ratings, and a last head for the typical rater.

    Attributes
    ----------
    raters : list of str
        The ids of the raters who have a head.
    mixing : ndarray of shape (heads, states, states)
        Maps the panel's scores to the rater's.
    residual_learner : KernelLearner
        Predicts the residuals of the mix, with (raters * states) outputs.
    residual_weights : ndarray of shape (raters,)
        The weight of the predicted residual.
    calibration : ndarray of shape (heads, 2, states)
        Slopes and biases.
    """

    raters: list[str]
    mixing: Array
    residual_learner: KernelLearner
    residual_weights: Array
    calibration: Array

    @classmethod
    def fit(cls, analysis: PanelAnalysis, panel_scores: Array, random_state: int) -> RaterHeads:
        """Fit the heads, given out-of-fold ``panel_scores`` of shape (items, states)."""
        panel, training = analysis.panel, analysis.training
        is_eligible = np.full(len(panel.raters), not panel.anonymous)
        rater_indices = training.select_most_active_raters(is_eligible)

        # Arrays over pairs of item and rater have shape (pairs, states).
        pairs = training.collect_rater_targets(rater_indices, binary=True)
        rater_slices, panel_targets = pairs.list_rater_slices(), np.nan_to_num(training.targets)
        pair_panel_targets, targets = panel_targets[pairs.rows], pairs.values.copy()
        mixing = np.tile(np.eye(panel_targets.shape[1]), (len(rater_slices) + 1, 1, 1))
        for index, rows in enumerate(rater_slices):
            centered = center_columns(targets[rows])
            scale = np.sqrt(np.sum(centered**2, axis=0) / len(panel_targets)) + VOTE_SCALE_OFFSET
            targets[rows] = np.where(np.isnan(targets[rows]), np.nan, centered / scale)
            mixing[index] = fit_mixing_matrix(pair_panel_targets[rows], targets[rows])

        def apply_mixing(scores: Array) -> Array:
            mixed = scores[pairs.rows]
            for index, rows in enumerate(rater_slices):
                mixed[rows] @= mixing[index]
            return mixed

        # This array and its copies set the peak memory of training.
        residuals = pairs.build_dense_table(targets - apply_mixing(panel_targets), np.float32)
        data = training.features, residuals, training.groups
        residual_learner = KernelLearner.fit(*data, MAX_RESIDUAL_LANDMARKS)
        residual_scores = pairs.select_pairs(
            compute_out_of_fold_scores(
                None, *data, random_state, max_landmarks=MAX_RESIDUAL_LANDMARKS
            )
        )

        # Rescale the panel's scores from the estimator's units to those of the targets.
        centered_scores = center_columns(panel_scores[training.indices])
        slope = np.sum(centered_scores * panel_targets) / (np.sum(centered_scores**2) + 1e-9)
        mixing *= max(slope, MIN_SCORE_SLOPE)

        # Regress the out-of-fold residuals on their predictions, with a non-negative weight.
        held_out_residuals = targets - apply_mixing(centered_scores)
        products, squares = (
            np.bincount(pairs.columns, np.sum(terms, axis=1, where=~np.isnan(targets)))
            for terms in (residual_scores * held_out_residuals, residual_scores**2)
        )
        residual_weights = np.maximum(products, 0) / (squares + RESIDUAL_WEIGHT_PENALTY)
        rater_scores = apply_mixing(panel_scores[training.indices])
        rater_scores += residual_weights[pairs.columns, None] * residual_scores

        typical_scores = panel_scores @ mixing[-1]
        return cls(
            raters=[str(rater) for rater in panel.raters[rater_indices]],
            mixing=mixing,
            residual_learner=residual_learner,
            residual_weights=residual_weights,
            calibration=fit_head_calibration(analysis, pairs, rater_scores, typical_scores),
        )

    def predict_logits(self, rater: str, panel_scores: Array, table: pd.DataFrame) -> Array:
        """Return one rater's (items, states) logits, given the panel's scores for ``table``."""
        has_own_head = rater in self.raters
        head_index = self.raters.index(rater) if has_own_head else -1
        scores = panel_scores @ self.mixing[head_index]
        if has_own_head:
            state_count = panel_scores.shape[1]
            outputs = slice(head_index * state_count, (head_index + 1) * state_count)
            coefficients = self.residual_learner.coefficients[:, outputs]
            learner = replace(self.residual_learner, coefficients=coefficients)
            scores += self.residual_weights[head_index] * learner.predict(table)
        slopes, biases = self.calibration[head_index]
        return slopes * scores + biases


def fit_head_calibration(
    analysis: PanelAnalysis, pairs: RaterTargets, rater_scores: Array, typical_scores: Array
) -> Array:
    """Return (raters + 1, 2, states) slopes and biases. The last head is fitted to all votes.

    ``rater_scores`` has shape (pairs, states), and ``typical_scores`` has shape (items, states).
    """
    calibration = np.empty((pairs.shape[1] + 1, 2, typical_scores.shape[1]))
    for _, all_votes, _, state_slice in analysis.consensus.iterate_variables():
        votes = all_votes.select_rows(analysis.panel.has_features[all_votes.item_indices])
        calibration[-1, :, state_slice] = fit_state_calibration(
            votes, typical_scores[votes.item_indices, state_slice], votes.vote_fractions
        )
        for index, rows in enumerate(pairs.list_rater_slices()):
            is_rated = ~np.isnan(pairs.values[rows, state_slice.start])
            fractions = pairs.values[rows, state_slice][is_rated]
            calibration[index, :, state_slice] = fit_state_calibration(
                votes,
                rater_scores[rows, state_slice][is_rated],
                np.c_[1 - fractions, fractions] if votes.is_graded else fractions,
            )
    return calibration


def fit_mixing_matrix(panel_targets: Array, rater_targets: Array) -> Array:
    """Return the (states, states) ridge regression of one rater's targets on the panel's.

    The coefficients are shrunk towards the best-fitting multiple of the identity.
    """
    is_rated = np.isfinite(rater_targets).any(axis=1)
    X, Y = panel_targets[is_rated], np.nan_to_num(rater_targets[is_rated])
    identity = np.eye(X.shape[1])
    scaled_identity = identity * np.sum(X * Y) / (np.sum(X**2) + 1e-9)
    gram = X.T @ X + MIXING_PENALTY * identity
    return scaled_identity + np.linalg.solve(gram, X.T @ (Y - X @ scaled_identity))
