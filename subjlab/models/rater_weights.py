"""Weight each rater's graded scores by their signal-to-noise ratio."""

import numpy as np

from subjlab.core.arrays import Array, divide_or_nan, sum_by_code
from subjlab.core.votes import QuestionVotes

# The panel's correlation when no item has two raters. It has the weight of one vote.
PRIOR_CORRELATION = 0.5
# A rater's own correlation and the panel's have equal weight at this number of votes.
CORRELATION_PRIOR_COUNT = 10
# Keeps every weight positive and finite.
MIN_CORRELATION, MAX_CORRELATION = 0.05, 0.95


def compute_rater_weights(votes: QuestionVotes, vote_masks: Array) -> Array:
    """Return each rater's signal-to-noise ratio on a graded state, of shape (masks, raters).

    It derives from the rater's correlation with the other raters' mean, over the votes selected
    by one row of ``vote_masks``. That correlation is shrunk towards the panel's.
    """
    scores = votes.center_by_rater(votes.values)[:, 0]
    other_rater_counts = votes.item_vote_counts[votes.item_indices] - 1
    other_means = votes.sum_other_votes(scores[:, None])[:, 0] / np.maximum(other_rater_counts, 1)
    terms = np.c_[np.ones(len(scores)), scores * other_means, scores**2, other_means**2]
    terms[other_rater_counts == 0] = 0
    weights = []
    for mask in vote_masks:
        sums = sum_by_code(votes.rater_indices[mask], terms[mask], votes.rater_count)
        counts, products, own_squares, other_squares = sums.T
        correlations = np.nan_to_num(divide_or_nan(products, np.sqrt(own_squares * other_squares)))
        panel_correlation = (counts @ correlations + PRIOR_CORRELATION) / (counts.sum() + 1)
        weighted_sums = counts * correlations + CORRELATION_PRIOR_COUNT * panel_correlation
        shrunk = weighted_sums / (counts + CORRELATION_PRIOR_COUNT)
        shrunk = shrunk.clip(MIN_CORRELATION, MAX_CORRELATION)
        weights.append(shrunk**2 / (1 - shrunk**2))
    return np.array(weights)


def compute_weighted_means(votes: QuestionVotes, values: Array) -> Array:
    """Return (items, states) means of ``values``, weighted by rater if graded; NaN if unrated."""
    if votes.is_graded:
        all_votes_mask = np.ones((1, len(values)), bool)
        weights = compute_rater_weights(votes, all_votes_mask)[0, votes.rater_indices, None]
    else:
        weights = np.ones((len(values), 1))
    totals = sum_by_code(votes.item_indices, np.c_[weights, weights * values], votes.item_count)
    return divide_or_nan(totals[:, 1:], totals[:, :1])
