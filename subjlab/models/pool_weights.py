"""Weights that make actively selected items represent the whole panel, by post-stratification."""

import numpy as np
from scipy.special import chdtrc

from subjlab.core.arrays import Array, round_for_ties, sum_by_code
from subjlab.models.analysis import PanelAnalysis

# A stratum's weight is noisy unless it has about this many rated items, and as many pool items.
ITEMS_PER_STRATUM = 30
# Finer strata remove little more bias.
MAX_STRATA = 10
# Bounds the variance that a nearly unrated stratum adds. The mean weight is 1.
MAX_WEIGHT = 8
# The chance that a panel whose items were rated at random gets weights for any state.
SELECTION_SIGNIFICANCE_LEVEL = 0.02


def compute_pool_weights(analysis: PanelAnalysis, random_state: int = 0) -> Array:
    """Return (items, states) weights that give the rated items the whole panel's range of scores.

    All the weights of a state are 1 if there is no unrated pool, or if its rated items could be a
    random sample of the panel. Their mean over the rated items is 1.
    """
    panel = analysis.panel
    pool_size = int(panel.has_features.sum()) - len(panel.training_indices)
    if pool_size < 2 * ITEMS_PER_STRATUM or not panel.is_testable:
        return np.ones((len(panel.items), len(panel.states)))
    scores = analysis.predict_with_pool(random_state)
    return stratify_states(analysis, scores, analysis.pool_sample, pool_size)


def stratify_states(analysis: PanelAnalysis, scores: Array, sample: Array, pool_size: int) -> Array:
    """Return (items, states) weights, given scores of the rated items and of a pool ``sample``."""
    weights, groups = np.ones(scores.shape), analysis.panel.split_groups
    is_known = np.isfinite(scores) & np.isfinite(analysis.consensus.label)
    for index, state_scores in enumerate(round_for_ties(scores).T):
        rated = np.flatnonzero(is_known[:, index] & analysis.panel.rated)
        stratum_count = min(min(len(rated), len(sample)) // ITEMS_PER_STRATUM, MAX_STRATA)
        if stratum_count < 2:
            continue
        # Selection by uncertainty thins both tails, which takes at least three strata to show.
        quantiles = np.linspace(0, 1, max(stratum_count, 3) + 1)[1:-1]
        edges = np.quantile(state_scores[np.r_[rated, sample]], quantiles, method="lower")
        strata = np.searchsorted(edges, state_scores)
        p_value = compute_selection_p_value(strata, groups, rated, sample)
        if p_value < SELECTION_SIGNIFICANCE_LEVEL / scores.shape[1]:
            rated_counts, sample_counts = (
                np.bincount(strata[rows], minlength=len(edges) + 1) for rows in (rated, sample)
            )
            panel_counts = rated_counts + sample_counts * pool_size / len(sample)
            ratios = panel_counts[strata[rated]] / rated_counts[strata[rated]]
            ratios = np.minimum(ratios / ratios.mean(), MAX_WEIGHT)
            weights[rated, index] = ratios / ratios.mean()
    return weights


def compute_selection_p_value(strata: Array, groups: Array, rated: Array, sample: Array) -> float:
    """Test that two sets of items share one distribution of ``strata``.

    This is Pearson's test, with Rao and Scott's correction for correlation within groups.
    """
    rows = np.r_[rated, sample]
    indicators = strata[rows, None] == np.unique(strata[rows])
    shares = indicators.mean(axis=0)
    if len(shares) < 2:
        return 1.0
    contrast = np.repeat([1 / len(rated), -1 / len(sample)], [len(rated), len(sample)])
    terms = contrast[:, None] * (indicators - shares) / np.sqrt(shares)
    by_group = sum_by_code(groups[rows], terms, groups.max() + 1)
    variance = max(np.sum(by_group**2), np.sum(terms**2)) / (len(shares) - 1)
    return float(chdtrc(len(shares) - 1, np.sum(terms.sum(axis=0) ** 2) / variance))
