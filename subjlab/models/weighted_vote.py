"""A vote in which each rater has one weight (Li, Rubinstein and Cohn 2019, "BWA")."""

import numpy as np

from subjlab.core.arrays import Array, round_for_ties, sum_by_code
from subjlab.models.cell_votes import MIN_PROBABILITY, CellVotes, impose_gold

# The weight, in squared errors, of the prior on a rater's precision. It is the paper's value.
PRECISION_PRIOR_COUNT = 15
# The class frequencies count as a vote of this precision.
FREQUENCY_PRECISION = 1
# The weights change by under a percent after this many iterations.
ITERATION_COUNT = 15
# Keeps the precision finite if the raters never differ.
MIN_PRIOR_ERROR = 1e-3
# A rater loses weight if they leave their usual answer less than this fraction as often as the
# majorities of their items do.
MIN_VARIATION_RATIO = 0.6


def compute_relevance(votes: CellVotes, tallies: Array) -> Array:
    """Return each rater's weight of up to 1, given the (rows, classes) ``tallies`` of the votes.

    Raters who nearly always give one answer agree with each other, and would pass for precise ones.
    One who is never outvoted, as on a state that is never present, keeps their weight.
    """
    (raters, answers), cell_counts = votes.cells, votes.matrix.sum(axis=0)
    usual_cells = np.lexsort((round_for_ties(cell_counts), raters))[np.diff(raters, append=-1) != 0]
    active, totals = raters[usual_cells], np.bincount(raters, cell_counts)
    is_outvoted = round_for_ties(tallies.max(axis=1, keepdims=True) - tallies) > 0
    outvoted_counts = sum_by_code(raters, votes.matrix.T @ is_outvoted, len(totals))
    expected = MIN_VARIATION_RATIO * outvoted_counts[active, answers[usual_cells]]
    relevance = np.ones(len(totals))
    relevance[active] = (totals[active] - cell_counts[usual_cells] + 1) / (expected + 1)
    return np.minimum(relevance, 1) ** 2


def compute_weighted_shares(votes: CellVotes, *, has_subtypes: bool) -> Array:
    """Return each row's (rows, classes) shares of the vote, weighted by the raters' precision.

    As published, the weight concentrates on the rater nearest the consensus, which helps where the
    others err together. Without ``has_subtypes`` it would pick one of several equal raters by luck,
    so the shares' own variance then counts as error, as in exact EM.
    """
    cell_votes, (cell_raters, cell_answers), class_count = (
        votes.matrix,
        votes.cells,
        votes.class_count,
    )
    if not cell_votes.shape[0]:
        return np.empty((0, class_count))
    cell_indices, cell_counts = np.arange(len(cell_raters)), cell_votes.sum(axis=0)

    def tally_votes(weights: Array) -> Array:
        by_answer = np.zeros((len(weights), class_count))
        by_answer[cell_indices, cell_answers] = weights
        return np.asarray(cell_votes @ by_answer)

    tallies = tally_votes(np.ones(len(cell_raters)))
    shares = tallies / tallies.sum(axis=1, keepdims=True)
    error_rate = np.sum(tallies * (1 - shares)) / tallies.sum() / class_count
    prior_error = max(4 * (1 - 1 / class_count) * error_rate, MIN_PRIOR_ERROR)
    counts = PRECISION_PRIOR_COUNT + class_count * np.bincount(cell_raters, cell_counts)
    counts *= compute_relevance(votes, tallies)
    ones = np.ones(class_count)
    variances, transposed = np.zeros(len(shares)), cell_votes.T
    for _ in range(ITERATION_COUNT):
        own_shares = (transposed @ shares)[cell_indices, cell_answers]
        squares = shares**2 @ ones + (0 if has_subtypes else class_count * variances)
        errors = np.bincount(cell_raters, transposed @ squares - 2 * own_shares + cell_counts)
        precision = counts / (PRECISION_PRIOR_COUNT * prior_error + errors)
        frequencies = np.ones(len(shares)) @ shares / len(shares)
        tallies = tally_votes(precision[cell_raters]) + FREQUENCY_PRECISION * frequencies
        variances = 1 / (tallies @ ones)
        shares = impose_gold(tallies * variances[:, None], votes.gold_classes)
    return shares + MIN_PROBABILITY
