"""Inter-rater agreement on each state: Krippendorff's alpha and raw agreement."""

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from subjlab.core.arrays import (
    ZERO_TOLERANCE,
    Array,
    compute_midrank_fractions,
    divide_or_nan,
    sum_by_code,
)
from subjlab.core.intervals import compute_jackknife_interval
from subjlab.core.questions import ContinuousQuestion
from subjlab.core.splits import BLOCK_COUNT
from subjlab.core.votes import QuestionVotes


def compute_agreement(
    votes: QuestionVotes, item_blocks: Array, *, use_ranks: bool = True
) -> pd.DataFrame:
    """Return one row per state, computed over the items with at least two votes.

    ``alpha`` is ordinal for an ordinal question, unless ``use_ranks`` is false, interval for a
    continuous one, and nominal (one answer against the rest) for a named answer.
    ``question_alpha`` is nominal over all answers at once. ``raw_agreement`` is the fraction of
    rater pairs that agree on present or absent. ``item_blocks`` holds each item's jackknife block.
    """
    votes = votes.select_rows(votes.item_vote_counts[votes.item_indices] > 1)
    values = votes.values
    is_continuous = isinstance(votes.variable, ContinuousQuestion)
    if votes.is_graded and len(values) and (is_continuous or not use_ranks):
        values = (values - values.mean()) / (values.std() or 1)
    elif votes.is_graded and len(values):
        # The ordinal distance between two scores is the difference of their mid-ranks.
        values = compute_midrank_fractions(values[:, 0], values[:, 0])[:, None]
    sums = compute_disagreement_sums(votes, values, item_blocks)
    alpha, half_width = compute_jackknife_interval(sums, compute_alpha)
    observed, expected = compute_disagreements(*sums.sum(axis=1))

    binary_sums = sums
    if votes.is_graded:
        present_fractions = votes.select_state_columns(votes.vote_fractions)
        binary_sums = compute_disagreement_sums(votes, present_fractions, item_blocks)
    binary_disagreement, _ = compute_disagreements(*binary_sums.sum(axis=1))
    return pd.DataFrame(
        {
            "alpha": alpha,
            "alpha_low": np.maximum(alpha - half_width, -1),
            "alpha_high": np.minimum(alpha + half_width, 1),
            "question_alpha": 1 - divide_or_nan(observed.sum(), expected.sum()),
            "raw_agreement": 1 - 2 * binary_disagreement,
            "shared_items": np.count_nonzero(votes.item_vote_counts),
        }
    )


def compute_disagreement_sums(votes: QuestionVotes, values: Array, item_blocks: Array) -> Array:
    """Return the sufficient statistics of alpha, of shape (4, blocks, states).

    The terms are the count, sum and sum of squares of ``values``, and the within-item
    disagreement.
    """
    counts = np.broadcast_to(votes.item_vote_counts[:, None], (votes.item_count, values.shape[1]))
    totals = sum_by_code(votes.item_indices, values, votes.item_count)
    squares = sum_by_code(votes.item_indices, values**2, votes.item_count)
    within_item = (counts * squares - totals**2) / np.maximum(counts - 1, 1)
    terms = (counts, totals, squares, within_item)
    return np.array([sum_by_code(item_blocks, term, BLOCK_COUNT) for term in terms])


def compute_disagreements(
    count: Array, total: Array, squares: Array, within_item: Array
) -> tuple[Array, Array]:
    """Return the observed and the expected disagreement.

    Each is half the mean squared difference between two votes: on the same item for the observed
    disagreement, and on any items for the expected one.
    """
    observed = divide_or_nan(within_item, count)
    expected = divide_or_nan(squares - divide_or_nan(total**2, count), count - 1)
    return observed, expected


def compute_alpha(*sums: Array) -> Array:
    """Return Krippendorff's alpha from the four terms of ``compute_disagreement_sums``."""
    observed, expected = compute_disagreements(*sums)
    return 1 - divide_or_nan(observed, expected)


def compute_f_test(votes: QuestionVotes, rater_parameter_count: float) -> pd.DataFrame:
    """Test whether the items differ, by analysis of variance. There is one row per state.

    ``rater_parameter_count`` is the number of rater effects already removed from the values.
    """
    counts = votes.item_vote_counts
    item_df = np.count_nonzero(counts) - 1
    residual_df = max(len(votes.values) - item_df - 1 - rater_parameter_count, 0)
    totals = sum_by_code(votes.item_indices, votes.values, votes.item_count)
    item_means = (totals / np.maximum(counts, 1)[:, None])[votes.item_indices]
    grand_mean = totals.sum(axis=0) / max(counts.sum(), 1)
    between = divide_or_nan(np.sum((item_means - grand_mean) ** 2, axis=0), item_df)
    within = divide_or_nan(np.sum((votes.values - item_means) ** 2, axis=0), residual_df)
    # The floor gives raters who agree exactly a large F in place of an undefined one.
    f_ratio = between / np.maximum(within, ZERO_TOLERANCE * between + ZERO_TOLERANCE**2)
    return pd.DataFrame({"f_ratio": f_ratio, "f_p_value": fdtrc(item_df, residual_df, f_ratio)})
