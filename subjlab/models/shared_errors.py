"""Find the raters who agree with each other more than their agreement with the rest explains.

If errors are independent, two raters' correlation is the product of their correlations with the
truth, so the matrix has rank one (Jaffe et al. 2016). A block of raters shares errors if it exceeds
the rank-one fit to all the other pairs.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import squareform
from scipy.special import ndtri, stdtrit

from subjlab.core.arrays import (
    Array,
    divide_or_nan,
    round_for_ties,
    select_top_indices,
    sum_by_code,
)
from subjlab.core.votes import COPYING_ERROR_CORRELATION, QuestionVotes, RaterDependence

# The most active raters are compared, on at most this many (item, state, rater) cells.
MAX_COMPARED_RATER_COUNT, MAX_CELL_COUNT = 100, 4_000_000
# With fewer shared items, a pair is not named.
MIN_PAIR_ITEM_COUNT = 20
# Hard items correlate everyone's errors a little, and the consensus models allow for that.
MIN_ERROR_CORRELATION = 0.3
# A smaller camp cannot outvote the rest, so it is not named beside its rival.
MIN_RIVAL_SIZE = 4
# A few outsiders are too little evidence against a block of over this multiple of their number.
MAX_BLOCK_RATIO = 3
# Outsiders who agree less than this fraction as well as a block may be the ones who err together.
MIN_OUTSIDE_RATIO = 0.5
# Two camps whose correlation is under this fraction of that inside answer different questions, as
# when one has the codes in another order. The larger camp then stands, unless it is far tighter:
# its disagreement is under the second fraction of the other's.
MAX_UNRELATED_RATIO, MAX_COPYING_DISAGREEMENT_RATIO = 0.2, 1 / 3
# The probability of naming any block in a panel of independent raters.
FALSE_ALARM_RATE = 0.02
JACKKNIFE_BLOCK_COUNT = 20
# The damped iteration of the rank-one fit is then accurate to three decimals.
ITERATION_COUNT = 25
# Keeps the correlation of the errors finite for raters who make almost none.
MIN_ERROR_VARIANCE = 0.02


class BlockTest(NamedTuple):
    """A block's (raters, raters) untested pairs, and the correlation of each pair's errors."""

    members: Array
    pairs: Array
    error_correlation: Array
    mean_error_correlation: float


def compute_pair_sums(all_votes: Sequence[QuestionVotes], raters: Array, groups: Array) -> Array:
    """Return each pair's item count, product and first sum of squares: (3, blocks, raters, raters).

    Scores are centered by rater and scaled by question. The count is that of the fullest question.
    """
    sums = np.zeros((3, JACKKNIFE_BLOCK_COUNT, len(raters), len(raters)))
    for votes in all_votes:
        votes = votes.select_rows(np.isin(votes.rater_indices, raters))
        if not len(votes.values) or not votes.has_disagreement:
            continue
        state_count = votes.values.shape[1]
        item_count = min(
            max(MAX_CELL_COUNT // (state_count * len(raters)), 1),
            int(np.sum(votes.item_vote_counts > 1)),
        )
        items = np.sort(select_top_indices(votes.item_vote_counts, item_count))
        votes = votes.select_rows(np.isin(votes.item_indices, items))
        columns = np.searchsorted(raters, votes.rater_indices)
        counts = np.maximum(np.bincount(columns, minlength=len(raters)), 1)[:, None]
        means = sum_by_code(columns, votes.values, len(raters)) / counts
        values = (votes.values - means[columns]) / (np.sqrt(votes.values.var(axis=0).sum()) or 1)
        blocks = groups[votes.item_indices] % JACKKNIFE_BLOCK_COUNT
        for block, rows in pd.Series(blocks).groupby(blocks).indices.items():
            item_codes, block_items = pd.factorize(votes.item_indices[rows])
            mask, squares = np.zeros((2, len(block_items), len(raters)))
            by_state = np.zeros((state_count, *mask.shape))
            cells = item_codes, columns[rows]
            mask[cells], squares[cells] = 1, np.vecdot(values[rows], values[rows])
            by_state[:, *cells] = values[rows].T
            x = by_state.reshape(-1, len(raters))
            sums[0, block] = np.maximum(sums[0, block], mask.T @ mask)
            sums[1, block] += x.T @ x
            sums[2, block] += squares.T @ mask
    return sums


def convert_to_correlation(sums: Array) -> Array:
    """Return the correlations from (3, ..., raters, raters) sums, with 0 where undefined."""
    norms = np.sqrt(np.maximum(sums[2] * sums[2].swapaxes(-1, -2), 0))
    return np.nan_to_num(divide_or_nan(sums[1], norms))


def orient_raters(agreement: Array) -> Array:
    """Return -1 for each reversed rater and 1 for the rest, given (raters, raters) ``agreement``.

    Raters are flipped one at a time, for as long as that raises the total agreement.
    """
    signs = np.ones(len(agreement))
    while (support := round_for_ties(signs * (agreement @ signs))).min() < 0:
        signs[support.argmin()] *= -1
    return signs


def fit_loadings(correlation: Array, weights: Array) -> Array:
    """Return the (..., raters) ``a`` that minimizes the weighted error of ``a[i] * a[j]``."""
    weighted = weights * correlation
    # From the wrong signs, the iteration would collapse to 0.
    signs = orient_raters(weighted.reshape(-1, *weights.shape)[0])
    loadings = np.broadcast_to(signs / 2, correlation.shape[:-1])
    for _ in range(ITERATION_COUNT):
        target = np.matvec(weighted, loadings) / (np.matvec(weights, loadings**2) + 1e-9)
        loadings = (loadings + target.clip(-1, 1)) / 2
    return loadings


def find_identified_raters(counts: Array) -> Array:
    """Return whether the (raters, raters) shared item ``counts`` determine each rater's loading.

    Three raters who all overlap determine each other's, and that of anyone who overlaps with them.
    In a rota, a rater may meet nobody outside the block.
    """
    overlaps = (counts > 0).astype(float)
    is_in_triangle = np.vecdot(overlaps @ overlaps, overlaps) > 0
    return counts @ is_in_triangle >= MIN_PAIR_ITEM_COUNT


def list_clusters(correlation: Array, counts: Array) -> list[Array]:
    """Return a mask of the members of each cluster in an average-linkage tree of the raters."""
    has_overlap = counts >= MIN_PAIR_ITEM_COUNT
    filled = np.where(has_overlap, correlation, np.median(correlation[has_overlap]))
    clusters = list(np.eye(len(correlation), dtype=bool))
    distances = squareform(round_for_ties(1 - filled).clip(0), checks=False)
    for left, right, *_ in linkage(distances, "average"):
        clusters.append(clusters[int(left)] | clusters[int(right)])
    return clusters[len(correlation) :]


def evaluate_block(
    members: Array, correlations: Array, counts: Array, is_named: Array, min_t: float
) -> BlockTest | None:
    """Return the block's test if its pairs significantly exceed the fit to the other pairs.

    ``correlations`` holds the matrix of all items, and then one without each jackknife block.
    """
    is_inside = np.outer(members, members)
    is_outside = ~members & ~is_named.any(axis=1)
    pairs = is_inside & ~is_named & (counts >= MIN_PAIR_ITEM_COUNT)
    if not pairs.any() or counts[np.ix_(is_outside, is_outside)].sum() < 2 * MIN_PAIR_ITEM_COUNT:
        return None
    # A chain of raters, most of whom never met, is not a block.
    is_chain = (
        2 * np.sum(counts[is_inside] >= MIN_PAIR_ITEM_COUNT) < is_inside.sum() - members.sum()
    )
    if is_chain or members.sum() > MAX_BLOCK_RATIO * is_outside.sum():
        return None
    weights = np.where(is_inside | is_named, 0, counts)
    is_identified = find_identified_raters(weights)
    pairs &= np.outer(is_identified, is_identified)
    if not pairs.any():
        return None
    # Outsiders who do not agree among themselves say nothing about the truth.
    outside_weights = counts * np.outer(is_outside, is_outside)
    outside = np.tensordot(correlations, outside_weights) / outside_weights.sum()
    if not is_significant(outside, min_t):
        return None
    loadings = fit_loadings(correlations[0], weights)
    deviations = np.sqrt(np.maximum(1 - loadings**2, MIN_ERROR_VARIANCE))
    excess = correlations[0] - np.outer(loadings, loadings)
    error_correlation = (excess / np.outer(deviations, deviations)).clip(0, 1)
    mean = float(np.average(error_correlation[pairs], weights=counts[pairs]))
    inside = np.average(correlations[0][pairs], weights=counts[pairs])
    is_expert_block = mean < COPYING_ERROR_CORRELATION and outside[0] < MIN_OUTSIDE_RATIO * inside
    between = np.outer(members, is_outside) * counts
    is_unrelated = np.vdot(correlations[0], between) < MAX_UNRELATED_RATIO * inside * between.sum()
    is_copying = 1 - inside < MAX_COPYING_DISAGREEMENT_RATIO * (1 - outside[0])
    if is_unrelated and members.sum() > is_outside.sum() and not is_copying:
        return None
    # A few identical answers have no jackknife variance, so the usual standard error applies too.
    variances = np.maximum(1 - np.outer(loadings, loadings) ** 2, MIN_ERROR_VARIANCE) ** 2
    # By the delta method, it includes the error of the loadings, which few outside items may fix.
    loading_variances = 1 / ((weights / variances) @ loadings**2 + 1e-9)
    variance = variances[pairs] @ counts[pairs] / 2
    variance += ((counts * pairs) @ loadings) ** 2 @ loading_variances
    z_score = excess[pairs] @ counts[pairs] / 2 / np.sqrt(variance)
    min_z_score = -ndtri(FALSE_ALARM_RATE / np.sum(counts >= MIN_PAIR_ITEM_COUNT))
    if mean < MIN_ERROR_CORRELATION or is_expert_block or z_score < min_z_score:
        return None
    loadings = fit_loadings(correlations, weights)
    excess = correlations - loadings[:, :, None] * loadings[:, None]
    if not is_significant(excess[:, pairs] @ counts[pairs], min_t):
        return None
    return BlockTest(members, pairs, error_correlation, mean)


def is_significant(estimates: Array, min_t: float) -> bool:
    """Return whether the first of ``estimates`` is positive, given the jackknife's other ones."""
    return bool(estimates[0] > min_t * estimates[1:].std() * np.sqrt(JACKKNIFE_BLOCK_COUNT - 1))


def select_blocks(tests: list[BlockTest]) -> list[BlockTest]:
    """Return the blocks to name first, which are then no evidence against the others.

    Two camps that disagree both pass the test, and the data cannot say which is right. The larger
    and tighter one is named. So is a rival that is as tight, if it could outvote a small panel.
    """
    tests = [
        test
        for test in tests
        if test.mean_error_correlation >= COPYING_ERROR_CORRELATION
        or not any(other is not test and (other.members >= test.members).all() for other in tests)
    ]
    best = max(tests, key=lambda test: test.mean_error_correlation * np.sqrt(test.members.sum()))
    rivals = [
        test
        for test in tests
        if test.mean_error_correlation > best.mean_error_correlation
        and test.members.sum() >= MIN_RIVAL_SIZE
    ]
    return [best, *rivals]


def find_shared_errors(all_votes: Sequence[QuestionVotes], groups: Array) -> RaterDependence:
    """Test the clusters of raters over all questions. ``groups`` holds each item's group code."""
    rater_count = all_votes[0].rater_count
    activity = np.max([np.bincount(v.rater_indices, minlength=rater_count) for v in all_votes], 0)
    count = min(MAX_COMPARED_RATER_COUNT, int(np.sum(activity >= MIN_PAIR_ITEM_COUNT)))
    raters = np.sort(select_top_indices(activity, count))
    result = np.zeros((count, count))
    if count < 4:  # A pair, and two outsiders.
        return RaterDependence(raters, result)
    sums = compute_pair_sums(all_votes, raters, groups)
    totals = sums.sum(axis=1, keepdims=True)
    correlations = convert_to_correlation(np.concatenate([totals, totals - sums], axis=1))
    counts = totals[0, 0] * (1 - np.eye(count))
    clusters = list_clusters(correlations[0], counts) if counts.max() >= MIN_PAIR_ITEM_COUNT else []
    min_t = -stdtrit(JACKKNIFE_BLOCK_COUNT - 1, FALSE_ALARM_RATE / count)
    is_named = np.zeros((count, count), bool)
    while True:
        tests = [
            evaluate_block(members, correlations, counts, is_named, min_t) for members in clusters
        ]
        passed = [test for test in tests if test]
        if not passed:
            return RaterDependence(raters, result)
        named = select_blocks(passed)
        for test in named:
            is_named |= test.pairs
            result[test.pairs] = test.error_correlation[test.pairs]
        # A larger block can pass once its core is out of the fit.
        clusters = [
            members
            for members, test in zip(clusters, tests, strict=True)
            if test or (members >= named[0].members).all()
        ]
