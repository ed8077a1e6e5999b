"""Rater reliability: each rater's correlation with a consensus that excludes their own vote."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from subjlab.core.arrays import (
    Array,
    divide_or_nan,
    number_rating_pairs,
    round_for_ties,
    sum_by_code,
)
from subjlab.core.intervals import NORMAL_QUANTILE
from subjlab.core.panel import Panel
from subjlab.core.splits import BLOCK_COUNT, FOLD_COUNT
from subjlab.core.votes import QuestionVotes
from subjlab.models.analysis import PanelAnalysis
from subjlab.models.class_consensus import MIN_RATERS_FOR_WEIGHTING
from subjlab.models.consensus import PanelConsensus
from subjlab.models.consensus_model import ClassModel, ConsensusModel
from subjlab.models.cross_validation import compute_out_of_fold_scores
from subjlab.models.score_consensus import ScoreConsensus
from subjlab.quality.rater_references import compute_reference_scores, encode_gold_references
from subjlab.quality.rater_verdicts import (
    CorrelationSums,
    RaterMeasures,
    build_verdict_table,
    measure_raters,
)
from subjlab.quality.verdict_revisions import revise_verdicts
from subjlab.quality.verdicts import MIN_SHARED_ITEMS, RaterVerdict

# Keeps the scale positive when all scores are equal.
SCALE_EPSILON = 1e-9
# A rater with few items is still judged if several questions bring this many shared ratings.
MIN_SHARED_RATINGS = 30
# Bounds the (terms, blocks, raters, states) sums that are held at once to about 20 MB.
MAX_RATER_STATE_COUNT = 20_000
# The count and the five products of ``compute_correlation_terms``.
CORRELATION_TERM_COUNT = 6
EFFECT_COLUMNS = ["severity", "severity_low", "severity_high", "scale_use", "noise"]
ANONYMOUS_TABLE_COLUMNS = ["ratings", "reliability", "low", "high", "verdict"]


def assess_raters(
    analysis: PanelAnalysis, scores: Array, item_blocks: Array, random_state: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return ``Audit.raters`` and ``Audit.rater_states``.

    ``scores`` holds the (items, states) out-of-fold feature scores, and ``item_blocks`` each
    item's jackknife block.
    """
    panel = analysis.panel
    if panel.anonymous:
        return (
            pd.DataFrame(columns=["rater", *ANONYMOUS_TABLE_COLUMNS]),
            pd.DataFrame(columns=["rater", "state", *ANONYMOUS_TABLE_COLUMNS, *EFFECT_COLUMNS]),
        )
    consensus, rater_count = analysis.consensus, len(panel.raters)
    # A column that never differs between raters, such as the truth, says nothing about them.
    is_informative = [v.has_disagreement or v.gold_classes.max() >= 0 for v in consensus.votes]
    pooled_sums = np.zeros((CORRELATION_TERM_COUNT, BLOCK_COUNT, rater_count))
    pooled_leniency = np.zeros((2, BLOCK_COUNT, rater_count))
    pooled_counts, max_counts = np.zeros((2, rater_count))
    blocks = []
    for index, (_, votes, model, states) in enumerate(consensus.iterate_variables()):
        is_pooled = is_informative[index] or not any(is_informative)
        for sums, leniency_sums in iterate_state_sums(votes, model, scores[:, states], item_blocks):
            shared_counts = sums[0].sum(axis=0)
            blocks.append(measure_raters(CorrelationSums(sums, shared_counts), leniency_sums))
            if is_pooled:
                pooled_sums += sums.sum(axis=-1)
            if votes.is_graded:
                pooled_leniency += leniency_sums.sum(axis=-1)
        if is_pooled:
            pooled_counts += shared_counts[:, 0]
        max_counts = np.maximum(max_counts, shared_counts[:, 0])
    measures = RaterMeasures(*map(np.hstack, zip(*blocks, strict=True)))

    # A vote on a named question appears under each answer, but counts as one rating.
    state_counts = np.array([len(variable.states) for variable in panel.variables])
    state_weights = np.repeat(1 / state_counts, state_counts)
    is_suspect = np.nan_to_num(measures.low).min(axis=1) <= 0
    state_predictability, predictability = measure_predictability(
        analysis, is_suspect, state_weights, item_blocks, random_state
    )
    retest_sums = compute_retest_sums(panel)
    shares_errors = np.zeros(rater_count, bool)
    dependence = consensus.dependence
    shares_errors[dependence.rater_indices] = dependence.error_correlation.any(axis=1)

    by_state = build_verdict_table(
        measures,
        predictability=state_predictability,
        retest_sums=retest_sums,
        has_enough_ratings=measures.rating_counts >= MIN_SHARED_ITEMS,
        shares_errors=shares_errors[:, None],
    )
    vote_counts = [np.bincount(v.rater_indices, minlength=rater_count) for v in consensus.votes]
    by_state.insert(0, "ratings", np.repeat(vote_counts, state_counts, axis=0).T.ravel())
    pairs = pd.MultiIndex.from_product([panel.raters, panel.states], names=["rater", "state"])
    by_state[EFFECT_COLUMNS] = tabulate_rater_effects(analysis)
    by_state = by_state.set_axis(pairs).reset_index()

    has_fixed_items = panel.rated.sum() < MIN_SHARED_ITEMS
    by_rater = build_verdict_table(
        measure_raters(
            CorrelationSums(pooled_sums, pooled_counts, has_fixed_items), pooled_leniency
        ),
        predictability=predictability,
        retest_sums=retest_sums @ state_weights,
        has_enough_ratings=(max_counts >= MIN_SHARED_ITEMS) | (pooled_counts >= MIN_SHARED_RATINGS),
        shares_errors=shares_errors,
    )
    by_rater.insert(0, "ratings", np.sum(vote_counts, axis=0))
    by_rater = by_rater.set_axis(panel.raters).reset_index()
    revise_verdicts(panel, by_rater, by_state)
    has_too_few = by_rater["verdict"] == RaterVerdict.TOO_FEW_RATINGS
    order = np.lexsort((round_for_ties(by_rater["reliability"]), has_too_few))
    return by_rater.loc[order].reset_index(drop=True), by_state


def estimate_accuracies(consensus: PanelConsensus) -> pd.Series:
    """Return the expected fraction of each rater's unordered answers that are right."""
    sums = np.zeros((len(consensus.panel.raters), 2))
    for _, votes, model, _ in consensus.iterate_variables():
        if isinstance(model, ClassModel):
            votes = votes.select_rows(votes.item_vote_counts[votes.item_indices] > 1)
            hits = np.sum(model.posterior[votes.item_indices] * votes.vote_fractions, axis=1)
            sums += sum_by_code(votes.rater_indices, np.c_[hits, np.ones(len(hits))], len(sums))
    return pd.Series(divide_or_nan(*sums.T), consensus.panel.raters)


def tabulate_rater_effects(analysis: PanelAnalysis) -> Array:
    """Return ``EFFECT_COLUMNS`` in scale points, for each rater and state. NaN if unmeasured."""
    panel = analysis.panel
    table = np.full((len(panel.raters), len(panel.states), len(EFFECT_COLUMNS)), np.nan)
    for _, votes, model, state_slice in analysis.consensus.iterate_variables():
        if isinstance(model, ScoreConsensus) and model.is_noise_measured:
            effects, raters = model.effects, np.unique(votes.rater_indices)
            severity = -model.scale * effects.offset
            half_width = NORMAL_QUANTILE * model.scale * np.sqrt(effects.offset_variance)
            noise = model.scale * np.sqrt(effects.noise_variance)
            columns = severity, severity - half_width, severity + half_width, effects.slope, noise
            table[raters, state_slice.start] = np.column_stack(columns)[raters]
    return table.reshape(-1, len(EFFECT_COLUMNS))


def iterate_state_sums(
    votes: QuestionVotes, ratings_model: ConsensusModel, scores: Array, item_blocks: Array
) -> Iterator[tuple[Array, Array]]:
    """Yield one variable's reliability sums and leniency sums, for a few states at a time.

    The sums cover only the items that have at least two votes, or a truth to compare with.
    """
    other_rater_counts = votes.item_vote_counts[votes.item_indices, None] - 1
    is_shared = other_rater_counts[:, 0] > 0
    shared_votes = votes.select_rows(is_shared)
    item_folds = item_blocks % FOLD_COUNT
    reference_scores = compute_reference_scores(votes, ratings_model, scores, item_folds)
    has_gold = ~np.isnan(votes.gold[votes.item_indices])
    if has_gold.any():
        reference_scores[has_gold] = encode_gold_references(votes, has_gold, ratings_model)
    is_judged = is_shared | has_gold
    other_means = shared_votes.sum_other_votes(shared_votes.values) / other_rater_counts[is_shared]
    judged_votes = votes.select_rows(is_judged)
    terms = compute_correlation_terms(judged_votes, reference_scores[is_judged])
    differences = shared_votes.values - other_means
    step = max(MAX_RATER_STATE_COUNT // votes.rater_count, 1)
    for start in range(0, differences.shape[1], step):
        states = slice(start, start + step)
        yield (
            compute_block_sums(judged_votes, item_blocks, *(term[:, states] for term in terms)),
            compute_block_sums(shared_votes, item_blocks, differences[:, states]),
        )


def compute_block_sums(votes: QuestionVotes, item_blocks: Array, *terms: Array) -> Array:
    """Return the vote count and the sum of each term: (1 + terms, blocks, raters, states)."""
    cell_indices = item_blocks[votes.item_indices] * votes.rater_count + votes.rater_indices
    cell_count = BLOCK_COUNT * votes.rater_count
    vote_counts = np.bincount(cell_indices, minlength=cell_count)
    counts_by_state = np.repeat(vote_counts[:, None], terms[0].shape[1], axis=1)
    term_sums = [sum_by_code(cell_indices, term, cell_count) for term in terms]
    sums = np.array([counts_by_state, *term_sums], float)
    return sums.reshape(len(sums), BLOCK_COUNT, votes.rater_count, -1)


def compute_correlation_terms(votes: QuestionVotes, reference_scores: Array) -> list[Array]:
    """Return the (votes, states) terms of each rater's correlation with ``reference_scores``.

    The scores are divided by the question's standard deviation, so that the sums of different
    questions can be added.
    """
    scale = 1.0
    if len(reference_scores):
        scale = np.sqrt(np.sum(votes.values.var(axis=0))) + SCALE_EPSILON
    rater = votes.center_by_rater(votes.values) / scale
    reference = votes.center_by_rater(reference_scores) / scale
    usual_squares = reference**2
    if len(reference) and votes.rater_count >= MIN_RATERS_FOR_WEIGHTING:
        usual_squares[:] = usual_squares.mean(axis=0)
    terms = rater * reference, rater**2, reference**2, usual_squares
    fourth_powers = reference**2 * np.sum(reference**2, axis=1, keepdims=True)
    return [*terms, fourth_powers]


def measure_predictability(
    analysis: PanelAnalysis,
    is_suspect: Array,
    state_weights: Array,
    item_blocks: Array,
    random_state: int,
) -> tuple[Array, Array]:
    """Return how well a model of each suspect rater predicts their own scores out of fold.

    The results have shapes (2, raters, states) and (2, raters): the correlation and its lower
    bound. They are NaN for the raters outside the mask ``is_suspect``.
    """
    panel, training = analysis.panel, analysis.training
    rater_indices = training.select_most_active_raters(is_suspect)
    by_state = np.full((2, len(panel.raters), len(panel.states)), np.nan)
    by_rater = np.full((2, len(panel.raters)), np.nan)
    if not len(rater_indices) or len(panel.raters) < 2:
        return by_state, by_rater
    sums = np.zeros((CORRELATION_TERM_COUNT, BLOCK_COUNT, len(rater_indices), len(panel.states)))
    targets = training.collect_rater_targets(rater_indices, binary=False)
    scores = compute_out_of_fold_scores(
        None,
        training.features,
        targets.build_dense_table(targets.values),
        training.groups,
        random_state,
    ).reshape(*targets.shape, -1)
    for _, votes, _, state_slice in analysis.consensus.iterate_variables():
        is_selected = np.isin(votes.rater_indices, rater_indices)
        selected_votes = votes.select_rows(is_selected & panel.has_features[votes.item_indices])
        row_indices, column_indices = training.locate_votes(selected_votes, rater_indices)
        predicted = np.nan_to_num(scores[row_indices, column_indices, state_slice])
        terms = compute_correlation_terms(selected_votes, predicted)
        compact = replace(
            selected_votes, rater_indices=column_indices, rater_count=len(rater_indices)
        )
        sums[..., state_slice] = compute_block_sums(compact, item_blocks, *terms)
    counts = sums[0].sum(axis=0)
    by_state[:, rater_indices] = CorrelationSums(sums, counts).compute_interval()[:2]
    pooled = CorrelationSums(sums.sum(axis=-1), counts @ state_weights)
    by_rater[:, rater_indices] = pooled.compute_interval()[:2]
    return by_state, by_rater


def compute_retest_sums(panel: Panel) -> Array:
    """Return the count of retested items and the sum of their agreement: (2, raters, states).

    A retested item's agreement is the fraction of pairs of the rater's ratings of that item that
    have the same class.
    """
    sums = np.zeros((2, len(panel.raters), len(panel.states)))
    for variable_index, state_slice in enumerate(panel.state_slices):
        item_indices, rater_indices, scores = panel.get_variable_ratings(variable_index)
        one_hot_votes, _ = panel.variables[variable_index].encode_votes(scores)
        classes, class_count = one_hot_votes.argmax(axis=1), one_hot_votes.shape[1]
        pair_numbers = number_rating_pairs(item_indices, rater_indices)
        pair_sizes = np.bincount(pair_numbers)[pair_numbers]
        is_retest = pair_sizes > 1
        retest_sizes = pair_sizes[is_retest]

        pair_class_codes = pair_numbers[is_retest] * class_count + classes[is_retest]
        _, code_indices, code_counts = np.unique(
            pair_class_codes, return_inverse=True, return_counts=True
        )
        agreement = (code_counts[code_indices] - 1) / (retest_sizes - 1)
        # Each rating is weighted by 1 / retest_sizes, so that an (item, rater) pair counts once.
        terms = np.c_[np.ones(len(agreement)), agreement] / retest_sizes[:, None]
        rater_sums = sum_by_code(rater_indices[is_retest], terms, len(panel.raters))
        sums[..., state_slice] = rater_sums.T[..., None]
    return sums
