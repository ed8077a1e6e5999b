"""Estimate true scores and rater effects together, by expectation-maximization.

Continuous scores have a normal likelihood. Ordinal scores have an ordered-probit likelihood on a
grid, mixed with guesses from the rater's own habits, as in MACE (Hovy et al. 2013). All scores
here are standardized.
"""

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.special import ndtr

from subjlab.core.arrays import Array, average_by_code
from subjlab.models.item_batches import schedule_batches
from subjlab.models.rater_effects import NOISE_PRIOR_COUNT, RaterEffects, RaterMoments

# A fixed count bounds the cost, and does not depend on rounding errors.
ITERATION_COUNT = 40
# The variance of true scores starts at no less than this fraction of the ratings' variance.
MIN_INITIAL_SIGNAL = 0.05
# A rater whose scores vary by less than this fraction of the usual variance loses relevance.
MIN_RELEVANT_VARIANCE = 0.25
# The approximate number of grid points on the scale. There are at least two per step.
GRID_SIZE = 22
# Where most scores are at the floor, the grid extends below it by this fraction of the scale, so
# that a clear absence differs from a borderline one.
FLOOR_EXTENSION = 0.25
# The prior is raised to this power. An item's score then rests mostly on its own ratings.
PRIOR_EXPONENT = 0.5
# The prior is a kernel density estimate, with this multiple of Scott's bandwidth.
BANDWIDTH_FACTOR = 0.5
# The initial guess rate; the panel's prior rate and its weight in ratings; and the weight of the
# panel's rate and answer frequencies in each rater's own.
INITIAL_GUESS_RATE = 0.05
PRIOR_GUESS_RATE, GUESS_PRIOR_COUNT = 0.02, 100
RATER_GUESS_PRIOR_COUNT = 10
# If every rater could guess, any common answer could be explained as a guess. So the raters of
# this fraction of the ratings are taken to guess at no more than this rate.
ATTENTIVE_FRACTION, MAX_ATTENTIVE_GUESS_RATE = 0.25, 0.1
# Keeps the log-likelihood finite far in the tails.
MIN_PROBABILITY = 1e-12


class ScoreEstimate(NamedTuple):
    """The (items,) posterior means and variances, with the rater effects and guess rates."""

    mean: Array
    variance: Array
    effects: RaterEffects
    guess_rate: Array


def initialize_effects(
    items: Array, raters: Array, scores: Array, rater_count: int
) -> RaterEffects:
    """Return identical raters whose noise is the variance within items.

    A rater who gives nearly the same score throughout is neither severe nor lenient, so they have
    little relevance to the scale.
    """
    counts = np.bincount(items)
    residuals = scores - (np.bincount(items, scores) / counts)[items]
    noise = residuals @ residuals / (len(scores) - len(counts))
    rating_counts = np.bincount(raters, minlength=rater_count)
    deviations = scores - average_by_code(raters, scores, rater_count)[raters]
    variances = (np.bincount(raters, deviations**2, rater_count) + 1) / np.maximum(rating_counts, 1)
    typical_variance = np.median(variances[raters])
    relevance = np.minimum(variances / (MIN_RELEVANT_VARIANCE * typical_variance), 1)
    node_count = rater_count + len(counts)
    graph = sparse.coo_array((np.ones(len(items)), (raters, rater_count + items)), [node_count] * 2)
    component = connected_components(graph, directed=False)[1][:rater_count]
    effects = RaterEffects.make_identical(rater_count, max(noise, 1e-3))
    return replace(effects, relevance=relevance, component=component)


def estimate_continuous_scores(
    items: Array, raters: Array, scores: Array, rater_count: int, vote_weights: Array
) -> ScoreEstimate:
    """Fit the linear normal model. ``items`` holds consecutive codes, each with a rating."""
    effects = initialize_effects(items, raters, scores, rater_count)
    prior_mean, prior_variance = 0.0, max(1 - effects.panel_noise_variance, MIN_INITIAL_SIGNAL)
    for _ in range(ITERATION_COUNT):
        weights = vote_weights * (effects.slope / effects.error_variance)[raters]
        corrected = scores - effects.offset[raters]
        variance = 1 / (1 / prior_variance + np.bincount(items, weights * effects.slope[raters]))
        mean = variance * (prior_mean / prior_variance + np.bincount(items, weights * corrected))

        x = mean[items]
        terms = (np.ones(len(x)), x, x**2 + variance[items], scores, scores * x, scores**2)
        moments = RaterMoments(*(np.bincount(raters, term, rater_count) for term in terms))
        # The sampling variance of a variance is proportional to kurtosis - 1, so heavy tails call
        # for more pooling. The kurtosis of normal noise is 3.
        squares = (corrected - effects.slope[raters] * x) ** 2 / effects.noise_variance[raters]
        kurtosis = max(np.mean(squares**2) / (np.mean(squares) ** 2 + MIN_PROBABILITY), 3)
        effects = effects.update(moments, prior_count=NOISE_PRIOR_COUNT * (kurtosis - 1) / 2)
        prior_mean = mean.mean()
        prior_variance = (np.sum((mean - prior_mean) ** 2 + variance) + 1) / (len(mean) + 1)
    return ScoreEstimate(mean, variance, effects, np.zeros(rater_count))


def build_grid(low: float, high: float, step: float, is_censored: bool) -> Array:
    """Return evenly spaced true scores that include every level, and half a step beyond."""
    step_count = round((high - low) / step)
    half_step_points = max(round(GRID_SIZE / step_count / 2), 1)
    points_per_step = 2 * half_step_points
    below = round(FLOOR_EXTENSION * step_count * points_per_step) if is_censored else 0
    indices = np.arange(
        -below - half_step_points, step_count * points_per_step + half_step_points + 1
    )
    return low + indices * step / points_per_step


def estimate_ordinal_scores(
    items: Array,
    raters: Array,
    scores: Array,
    rater_count: int,
    vote_weights: Array,
    *,
    low: float,
    high: float,
    step: float,
    censored_end: Literal["low", "high"] | None,
) -> ScoreEstimate:
    """Fit the ordered-probit model on a scale from ``low`` to ``high``.

    A score at ``censored_end`` stands for any value at or beyond that end. The likelihood is
    tabulated for each *cell*, a distinct pair of rater and score.
    """
    if censored_end == "high":
        mirrored = estimate_ordinal_scores(
            items,
            raters,
            -scores,
            rater_count,
            vote_weights,
            low=-high,
            high=-low,
            step=step,
            censored_end="low",
        )
        effects = replace(mirrored.effects, offset=-mirrored.effects.offset)
        return mirrored._replace(mean=-mirrored.mean, effects=effects)
    is_censored = censored_end is not None
    effects = initialize_effects(items, raters, scores, rater_count)
    grid = build_grid(low, high, step, is_censored)
    score_codes, distinct_scores = pd.factorize(scores)
    cells, cell_keys = pd.factorize(raters * len(distinct_scores) + score_codes)
    cell_raters, cell_score_codes = np.divmod(cell_keys, len(distinct_scores))
    cell_scores = distinct_scores[cell_score_codes, None]
    is_floor = cell_scores < low + step / 4
    lower = np.where(is_floor, -np.inf, cell_scores - step / 2)
    upper = np.where(cell_scores > high - step / 4, np.inf, cell_scores + step / 2)
    cell_counts, item_count = np.bincount(cells), items.max() + 1

    # A guess follows the frequencies of the rater's other answers.
    rating_counts = np.bincount(raters, minlength=rater_count)
    panel_counts = RATER_GUESS_PRIOR_COUNT * np.bincount(score_codes) / len(scores)
    habits = cell_counts - 1 + panel_counts[cell_score_codes]
    habits /= rating_counts[cell_raters] - 1 + RATER_GUESS_PRIOR_COUNT
    guess_rate = np.full(rater_count, INITIAL_GUESS_RATE)
    log_prior, powers = -(grid**2) / 2, np.vander(grid, 3, increasing=True)
    cell_posterior = np.zeros((len(cell_keys), len(grid)))
    floors = np.flatnonzero(is_floor[:, 0] & is_censored)
    rater_sums = sparse.csr_array(
        (cell_counts, (cell_raters, np.arange(len(cell_keys)))),
        (rater_count, len(cell_keys)),
        float,
    )
    for batch in schedule_batches(items, cells, vote_weights, ITERATION_COUNT):
        # E-step. Arrays over cells have shape (cells, grid points).
        expected = effects.offset[cell_raters, None] + effects.slope[cell_raters, None] * grid
        deviation = np.sqrt(effects.error_variance)[cell_raters, None]
        upper_z = (upper - expected) / deviation
        probit = np.maximum(ndtr(upper_z) - ndtr((lower - expected) / deviation), MIN_PROBABILITY)
        attentive = (1 - guess_rate)[cell_raters, None] * probit
        likelihood = attentive + (guess_rate[cell_raters] * habits)[:, None]
        posterior = batch.compute_posterior(np.log(likelihood), PRIOR_EXPONENT * log_prior)
        np.copyto(cell_posterior, batch.averaging @ posterior, where=batch.is_observed)
        weights = cell_posterior * attentive / likelihood

        # M-step. The columns of ``sums`` are the fields of RaterMoments.
        sums = weights @ powers
        sums = np.hstack([sums, sums[:, :2] * cell_scores, sums[:, :1] * cell_scores**2])
        if is_censored:
            z, floor_deviation = upper_z[floors], deviation[floors]
            mills = np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi) / probit[floors]
            y = expected[floors] - floor_deviation * mills
            yy = y**2 + floor_deviation**2 * (1 - z * mills - mills**2)
            sums[floors, 3:5] = (weights[floors] * y) @ powers[:, :2]
            sums[floors, 5] = np.vecdot(weights[floors], yy)
        moments = RaterMoments(*(rater_sums @ sums).T)
        effects = effects.update(moments)
        guess_rate = estimate_guess_rates(rating_counts - moments.weight, rating_counts)
        log_prior = np.log(smooth_prior(posterior.mean(axis=0), grid, item_count))
    mean = posterior @ grid
    # Each grid point stands for a uniform interval of true scores.
    variance = posterior @ grid**2 - mean**2 + (grid[1] - grid[0]) ** 2 / 12
    return ScoreEstimate(mean, variance, effects, guess_rate)


def estimate_guess_rates(guess_counts: Array, rating_counts: Array) -> Array:
    """Return each rater's guess rate, shrunk towards the panel's and anchored at the best."""
    panel_guesses = guess_counts.sum() + GUESS_PRIOR_COUNT * PRIOR_GUESS_RATE
    panel_rate = panel_guesses / (rating_counts.sum() + GUESS_PRIOR_COUNT)
    prior_guesses = RATER_GUESS_PRIOR_COUNT * panel_rate
    rates = (guess_counts + prior_guesses) / (rating_counts + RATER_GUESS_PRIOR_COUNT)
    order = np.argsort(rates)
    cumulative_counts = np.cumsum(rating_counts[order])
    base_rate = rates[
        order[cumulative_counts.searchsorted(ATTENTIVE_FRACTION * rating_counts.sum())]
    ]
    if base_rate <= MAX_ATTENTIVE_GUESS_RATE:
        return rates
    attention = (1 - rates) * (1 - MAX_ATTENTIVE_GUESS_RATE) / (1 - base_rate)
    return np.maximum(1 - attention, PRIOR_GUESS_RATE)


def smooth_prior(frequencies: Array, grid: Array, item_count: int) -> Array:
    """Return a kernel density estimate on ``grid``, plus two items spread evenly over it."""
    deviation = np.sqrt(max(frequencies @ grid**2 - (frequencies @ grid) ** 2, 0))
    bandwidth = max(BANDWIDTH_FACTOR * deviation * item_count**-0.2, (grid[1] - grid[0]) / 3)
    kernel = np.exp(-(((grid[:, None] - grid) / bandwidth) ** 2) / 2)
    return item_count * (kernel / kernel.sum(axis=0)) @ frequencies + 2 / len(grid)
