"""The table of agreement coefficients: which ones suit each question, and which to report."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from subjlab.core.arrays import Array, compute_midrank_fractions
from subjlab.core.panel import Panel
from subjlab.core.questions import (
    ContinuousQuestion,
    GradedQuestion,
    NominalQuestion,
    OrderedQuestion,
    OrdinalQuestion,
    Variable,
)
from subjlab.core.splits import BLOCK_COUNT, assign_group_folds
from subjlab.quality.agreement import compute_alpha
from subjlab.quality.coefficient_intervals import Estimate, compute_jackknife_bounds, make_estimate
from subjlab.quality.intraclass import (
    estimate_one_way_iccs,
    estimate_two_way_iccs,
    standardize_scores,
)
from subjlab.quality.kappas import CategoricalRatings, estimate_kappas, estimate_nominal_alpha

COEFFICIENTS = (
    "percent_agreement",
    "krippendorff_alpha",
    "fleiss_kappa",
    "cohen_kappa",
    "gwet_ac",
    "icc_1_1",
    "icc_2_1",
    "icc_3_1",
    "icc_1_k",
    "icc_2_k",
    "icc_3_k",
)
COLUMN_TYPES = {
    "question": object,
    "coefficient": "str",
    "value": float,
    "low": float,
    "high": float,
    "items": int,
    "raters": int,
    "recommended": bool,
}
# The two-way ICCs use only the items that every rater scored. Below this fraction of the shared
# items, they would describe a minority of the study, and are omitted.
MIN_COMPLETE_FRACTION = 0.5
# ICC(2,1) is recommended from this fraction, at which omitting the other items widens the interval
# by about 5%.
MIN_RECOMMENDED_COMPLETE_FRACTION = 0.9


def build_agreement_table(panel: Panel, random_state: int = 0) -> pd.DataFrame:
    """Return the agreement coefficients that suit each question's type and design.

    Parameters
    ----------
    panel : Panel
        The ratings. A rater's retests of an item count as one vote.
    random_state : int
        Seeds the assignment of groups to jackknife blocks. It affects only the intervals.

    Returns
    -------
    DataFrame
        One row per ``question`` (or label of a multilabel question) and ``coefficient``, with its
        ``value``, its 95% bounds ``low`` and ``high``, the numbers of ``items`` and ``raters``
        compared, and ``recommended``, which is true on one row per question. A question has no
        rows if no item has two raters. An undefined value or bound is NaN.

    Examples
    --------
    >>> import subjlab
    >>> ratings = {"item": [*"aabbccdd"], "rater": [*"ABABABAB"], "pain": [1, 1, 0, 0, 1, 0, 0, 0]}
    >>> table = build_agreement_table(subjlab.read_panel(pd.DataFrame(ratings)))
    >>> table.loc[table["recommended"], ["coefficient", "value"]].to_numpy().tolist()
    [['cohen_kappa', 0.5]]
    """
    item_blocks = np.zeros(len(panel.items), int)
    rated_groups = panel.groups[panel.rated]
    item_blocks[panel.rated] = assign_group_folds(rated_groups, BLOCK_COUNT, random_state)
    rows = [
        row
        for variable_index in range(len(panel.variables))
        for row in iterate_variable_rows(panel, variable_index, item_blocks)
    ]
    return pd.DataFrame(
        {
            name: pd.Series([row[index] for row in rows], dtype=dtype)
            for index, (name, dtype) in enumerate(COLUMN_TYPES.items())
        }
    )


def iterate_variable_rows(
    panel: Panel, variable_index: int, item_blocks: Array
) -> Iterator[tuple[Any, ...]]:
    """Yield the rows of the agreement table for one variable."""
    variable = panel.variables[variable_index]
    item_indices, rater_indices, scores = panel.get_variable_ratings(variable_index)
    is_first = np.ones(len(scores), bool)
    is_first[1:] = (item_indices[1:] != item_indices[:-1]) | (
        rater_indices[1:] != rater_indices[:-1]
    )
    vote_items = item_indices[is_first]
    vote_counts = np.bincount(vote_items, minlength=len(item_blocks))
    is_shared = (vote_counts > 1)[item_indices]
    rater_count = int(np.count_nonzero(np.bincount(rater_indices[is_shared])))
    if not rater_count:
        return

    estimates: dict[str, Estimate] = {}
    if isinstance(variable, GradedQuestion):
        vote_scores = scores
        if not is_first.all():
            vote_indices = np.cumsum(is_first) - 1
            vote_scores = np.bincount(vote_indices, scores) / np.bincount(vote_indices)
        rows = is_shared[is_first]
        shared_votes = vote_items[rows], vote_scores[rows]
        estimates["krippendorff_alpha"] = estimate_graded_alpha(
            variable, *shared_votes, item_blocks
        )
        if isinstance(variable, OrderedQuestion):
            estimates |= estimate_iccs(panel, *shared_votes, item_blocks, rater_count)
    if not isinstance(variable, ContinuousQuestion):
        class_indices, class_count, levels = encode_classes(variable, scores)
        ratings = CategoricalRatings(
            item_indices,
            rater_indices,
            class_indices,
            is_first,
            vote_counts,
            item_blocks,
            class_count,
            levels,
        )
        has_two_raters = rater_count == 2 and not panel.anonymous
        estimates |= estimate_kappas(ratings, has_two_raters=has_two_raters)
        if isinstance(variable, NominalQuestion):
            estimates["krippendorff_alpha"] = estimate_nominal_alpha(ratings)

    recommended = select_recommended_coefficient(variable, estimates, vote_counts)
    for name in COEFFICIENTS:
        if name in estimates:
            yield variable.name, name, *estimates[name], rater_count, name == recommended


def encode_classes(variable: Variable, scores: Array) -> tuple[Array, int, Array | None]:
    """Return the ratings' class indices, the number of classes, and any levels scaled to 0-1."""
    if isinstance(variable, OrdinalQuestion):
        levels = np.array(variable.levels, float)
        scaled_levels = (levels - levels[0]) / (np.ptp(levels) or 1)
        codes, distinct = pd.factorize(scores)
        return variable.find_nearest_levels(distinct)[codes], len(levels), scaled_levels
    if isinstance(variable, NominalQuestion):
        return scores.astype(int), len(variable.answers), None
    assert isinstance(variable, GradedQuestion)
    return (scores > variable.present_above).astype(int), 2, None


def estimate_graded_alpha(
    variable: Variable, item_indices: Array, scores: Array, item_blocks: Array
) -> Estimate:
    """Return ordinal or interval alpha from the votes on the items that have two or more."""
    if not isinstance(variable, ContinuousQuestion):
        # For two distinct scores, the ordinal metric equals the nominal one.
        codes, distinct = pd.factorize(scores)
        values = compute_midrank_fractions(scores, distinct)[codes]
    else:
        values = standardize_scores(scores)
    counts, totals, squares = (
        np.bincount(item_indices, term, len(item_blocks)) for term in (None, values, values**2)
    )
    within_item = (counts * squares - totals**2) / np.maximum(counts - 1, 1)
    sums = (
        np.bincount(item_blocks, term, BLOCK_COUNT)
        for term in (counts, totals, squares, within_item)
    )
    value, low, high = compute_jackknife_bounds(lambda *terms: compute_alpha(*terms)[None], *sums)[
        0
    ]
    return make_estimate(value, low, high, int(np.count_nonzero(counts)))


def estimate_iccs(
    panel: Panel, item_indices: Array, scores: Array, item_blocks: Array, rater_count: int
) -> dict[str, Estimate]:
    """Return the ICCs that the design allows, from the votes on items that have two or more."""
    counts = np.bincount(item_indices, minlength=len(item_blocks))
    shared_count = int(np.count_nonzero(counts))
    if shared_count < 2:
        return {}
    estimates = estimate_one_way_iccs(item_indices, scores, item_blocks, panel.groups)
    is_complete = counts == rater_count
    if not panel.anonymous and is_complete.sum() >= max(2, MIN_COMPLETE_FRACTION * shared_count):
        # Votes are sorted by item and then by rater, so each column is one rater.
        matrix = scores[is_complete[item_indices]].reshape(-1, rater_count)
        estimates |= estimate_two_way_iccs(
            matrix, item_blocks[is_complete], panel.groups[is_complete]
        )
    return estimates


def select_recommended_coefficient(
    variable: Variable, estimates: dict[str, Estimate], vote_counts: Array
) -> str:
    """Return the first coefficient that suits the design and has a value, else alpha."""
    shared_counts = vote_counts[vote_counts > 1]
    if isinstance(variable, ContinuousQuestion):
        complete_count = estimates["icc_2_1"].item_count if "icc_2_1" in estimates else 0
        is_crossed = complete_count >= MIN_RECOMMENDED_COMPLETE_FRACTION * len(shared_counts)
        preferences = ["icc_2_1", "icc_1_1"] if is_crossed else ["icc_1_1"]
    else:
        preferences = ["cohen_kappa", "krippendorff_alpha", "percent_agreement"]
        is_balanced = np.ptp(vote_counts[vote_counts > 0]) == 0
        if is_balanced and not isinstance(variable, OrdinalQuestion):
            preferences.insert(1, "fleiss_kappa")
    defined = {name for name, estimate in estimates.items() if not np.isnan(estimate.value)}
    return next((name for name in preferences if name in defined), "krippendorff_alpha")
