"""Find the questions on which one more rating would add nothing, as the raters do not agree."""

from collections.abc import Sequence

import numpy as np

from subjlab.core.arrays import Array, divide_or_nan
from subjlab.core.intervals import NORMAL_QUANTILE
from subjlab.core.votes import QuestionVotes

# Raters whose correlation is under this would need over eight ratings for a reliable label.
MAX_NOISE_CORRELATION = 0.2
# A correlation within this many standard errors of 0 could be chance.
MAX_NOISE_Z_SCORE = 3


def is_noise_question(votes: QuestionVotes) -> bool:
    """Return whether the raters' pairwise correlation could be 0, and is clearly small."""
    centered = votes.center_by_rater(votes.values)
    other_counts = votes.item_vote_counts[votes.item_indices] - 1
    if not other_counts.any():
        return False
    correlation = divide_or_nan(
        np.vdot(centered, votes.sum_other_votes(centered)),
        other_counts @ np.vecdot(centered, centered),
    )
    error = 1 / np.sqrt(other_counts.sum() / 2)
    limit = min(MAX_NOISE_Z_SCORE * error, MAX_NOISE_CORRELATION - NORMAL_QUANTILE * error)
    return bool(abs(correlation) < limit)


def compute_question_weights(all_votes: Sequence[QuestionVotes]) -> Array:
    """Return 0 for each noise question and 1 for the others, unless all are noise."""
    if len(all_votes) == 1:
        return np.ones(1)
    is_noise = np.array(list(map(is_noise_question, all_votes)))
    return np.where(is_noise & ~is_noise.all(), 0.0, 1.0)
