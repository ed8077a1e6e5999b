"""The unrated items of a plan: some that the model doubts, and some that test its confidence."""

import numpy as np
import pandas as pd

from subjlab.active.coverage import (
    MAX_COVERAGE_BATCH_SIZE,
    select_coverage_batch,
    split_duplicate_rows,
)
from subjlab.core.arrays import Array, round_for_ties, select_top_indices
from subjlab.core.features import FeatureEncoder
from subjlab.core.panel import Panel
from subjlab.core.questions import OrderedQuestion
from subjlab.models.analysis import PanelAnalysis
from subjlab.models.consensus_model import ConsensusModel

# Bounds the cost of fitting the feature encoder on a large pool.
MAX_ENCODER_ROWS = 20_000
# The shares of new items that are sampled. With two classes, doubtful items are mostly noise and
# say nothing about the error rate of sure answers. With more, they teach more.
BINARY_SAMPLED_SHARE, SAMPLED_SHARE = 0.75, 0.33
# People are there to correct the candidates, so few of their ratings only check the sure items.
CANDIDATE_SAMPLED_SHARE = 0.1
# Sampling favours these log-odds, near which a usual max_error sets the edge of the unsure zone.
SAMPLED_LOG_ODDS = 2.5
# Every item keeps this weight, relative to the most favoured.
MIN_SAMPLING_WEIGHT = 0.02


def shortlist_new_items(
    analysis: PanelAnalysis,
    uncertainty: Array,
    is_assignable: Array,
    budget: int,
    random_state: int,
) -> Array:
    """Return the indices of up to ``budget`` unrated items that cover the pool."""
    panel = analysis.panel
    unrated = np.flatnonzero(~panel.rated & is_assignable)
    if len(unrated) > budget:
        # The file's order can follow the class or the date.
        unrated = np.random.default_rng(random_state).permutation(unrated)
    if panel.candidates and panel.is_testable:
        # Items with equal ratings by the candidates are not copies, and need no covering.
        return unrated[select_top_indices(uncertainty[unrated], budget)]
    if np.count_nonzero(panel.has_features[unrated]) > budget:
        new_items = select_new_items(analysis, uncertainty, budget, random_state)
        unrated = pd.unique(np.r_[new_items[is_assignable[new_items]], unrated[:budget]])
    return unrated[:budget]


def select_new_items(
    analysis: PanelAnalysis, uncertainty: Array, budget: int, random_state: int
) -> Array:
    """Return unrated item indices: a coverage batch as in ``suggest``, then the most uncertain.

    ``uncertainty`` has shape (items,) and is summed over the questions. Indices can repeat.
    """
    panel, training_indices = analysis.panel, analysis.training.indices
    stride = len(uncertainty) // MAX_ENCODER_ROWS + 1
    X = FeatureEncoder.fit(panel.features.iloc[::stride]).impute(panel.features)
    pool_indices = np.flatnonzero(~panel.rated & panel.has_features)
    pool_indices, _ = split_duplicate_rows(X, training_indices, pool_indices)
    if not X.shape[1] or not len(pool_indices):
        return pool_indices
    labels = analysis.consensus.models[0].posterior[training_indices].argmax(axis=1)
    codes = np.full(len(X), -1)
    codes[training_indices] = np.unique(labels, return_inverse=True)[1]
    # A single unordered question is plain classification, where PoolModel's uncertainty is better.
    is_classification = len(panel.variables) == 1 and not isinstance(
        panel.variables[0], OrderedQuestion
    )
    pool_uncertainty = None if is_classification else uncertainty[pool_indices]
    batch_size = min(budget, len(pool_indices), MAX_COVERAGE_BATCH_SIZE)
    batch = select_coverage_batch(
        X, codes, pool_indices, batch_size, pool_uncertainty, random_state
    )
    return np.r_[batch, pool_indices[select_top_indices(uncertainty[pool_indices], budget)]]


def compute_sampling_weights(models: list[ConsensusModel]) -> Array:
    """Return each item's weight: a bell curve in the log-odds of its leading classes."""
    confidence = np.array([model.posterior.max(axis=1) for model in models]).clip(1e-9, 1 - 1e-9)
    distances = np.log(confidence / (1 - confidence)) - SAMPLED_LOG_ODDS
    return np.exp(-(distances**2) / 2).mean(axis=0) + MIN_SAMPLING_WEIGHT


def mix_sampled_items(
    panel: Panel,
    models: list[ConsensusModel],
    item_indices: Array,
    is_in_pool: Array,
    random_state: int,
) -> tuple[Array, Array]:
    """Return ``item_indices`` with some replaced by a sample of the pool, and that sample.

    The replacements are evenly spaced in order of uncertainty, so their share does not depend on
    how many of the items are assigned.
    """
    if np.count_nonzero(is_in_pool) <= len(item_indices):
        return item_indices, item_indices[:0]
    is_binary = all(model.posterior.shape[1] == 2 for model in models)
    share = BINARY_SAMPLED_SHARE if is_binary else SAMPLED_SHARE
    share = CANDIDATE_SAMPLED_SHARE if panel.candidates else share
    uncertainty = sum(model.compute_uncertainty()[item_indices] for model in models)
    order = select_top_indices(np.asarray(uncertainty), len(item_indices))
    replaced = order[np.diff(np.floor(share * np.arange(len(order) + 1))) > 0]
    pool_indices = np.setdiff1d(np.flatnonzero(is_in_pool), np.delete(item_indices, replaced))
    weights = round_for_ties(compute_sampling_weights(models)[pool_indices])
    mixed = item_indices.copy()
    rng = np.random.default_rng(random_state)
    mixed[replaced] = rng.choice(
        pool_indices, len(replaced), replace=False, p=weights / weights.sum()
    )
    return mixed, mixed[replaced]
