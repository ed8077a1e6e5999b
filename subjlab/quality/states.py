"""Verdicts on states, from inter-rater agreement and how well the features predict them."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from subjlab.core.arrays import Array, divide_or_nan
from subjlab.core.intervals import (
    SIGNIFICANCE_LEVEL,
    compute_auc_interval,
    compute_concordance_interval,
)
from subjlab.core.text import format_count
from subjlab.core.votes import QuestionVotes
from subjlab.models.analysis import PanelAnalysis
from subjlab.models.consensus_model import ConsensusModel
from subjlab.models.pool_weights import compute_pool_weights
from subjlab.models.score_consensus import ScoreConsensus
from subjlab.quality.agreement import compute_agreement, compute_f_test
from subjlab.quality.verdicts import MIN_SHARED_ITEMS, StateVerdict

# With fewer items in either class, neither alpha nor the AUC is informative.
MIN_CLASS_COUNT = 5
# With many items a negligible alpha is significant, so it must also reach this value.
MIN_ALPHA = 0.2
# Krippendorff's floor for tentative conclusions, applied to the mean of an item's raters.
MIN_MEAN_RELIABILITY = 0.667
# Below MIN_ALPHA, more raters are advised only up to this multiple of their present number.
MAX_RATER_MULTIPLE = 2
# A reason quotes ``trusted_alpha`` only if it exceeds ``alpha`` by more than rounding could.
MIN_REPORTED_ALPHA_GAIN = 0.02
# A low alpha with this much raw agreement means nearly constant ratings, not disagreement.
NEARLY_CONSTANT_AGREEMENT = 0.9
# With this many items marked present, alpha is informative even for nearly constant ratings.
MIN_INFORMATIVE_MARKED_ITEMS = 100
# With many items a negligible AUC is significant, so it must also reach this value.
MIN_USABLE_AUC = 0.6
# An interval that includes both chance level and this AUC is too wide to support a verdict.
HIGH_AUC = 0.8
# Folds share training items, so an interval must exceed 0.5 by a margin to exclude chance level.
MIN_AUC_LOWER_BOUND = 0.54
# The F test needs this many ratings beyond each item's first to estimate their noise.
MIN_F_TEST_REPEATED_RATINGS = 15
# Exact agreement gives an F that is limited only by rounding errors.
MAX_PRINTED_F = 9999
# Measures that decide a verdict, but are not columns of ``Audit.states``.
INTERNAL_COLUMNS = [
    "is_ordered",
    "severity_gain",
    "informative_items",
    "constancy",
    "repeated_ratings",
]


def assess_states(
    analysis: PanelAnalysis, is_excluded: Array, item_blocks: Array, random_state: int
) -> pd.DataFrame:
    """Return ``Audit.states``.

    ``is_excluded`` is a (raters, states) mask, and ``item_blocks`` has each item's jackknife block.
    """
    panel, consensus = analysis.panel, analysis.consensus
    agreement_tables = [
        build_agreement_table(votes, model, is_excluded[:, states].any(axis=1), item_blocks)
        for _, votes, model, states in consensus.iterate_variables()
    ]
    measures = pd.concat(agreement_tables, ignore_index=True)
    # A tied item has the label 0.5, and counts in neither class.
    measures["present"] = (consensus.label > 0.5).sum(axis=0)
    measures["absent"] = (consensus.label < 0.5).sum(axis=0)
    scores = analysis.predict_out_of_fold(random_state=random_state)
    weights = compute_pool_weights(analysis, random_state)
    aucs = compute_label_aucs(analysis, scores, weights)
    measures[["auc", "auc_low", "auc_high"]] = aucs
    concordances = aucs.copy()
    for index in np.flatnonzero(measures["is_ordered"]):
        rows = np.isfinite(consensus.score[:, index]) & np.isfinite(scores[:, index])
        concordances[index] = compute_concordance_interval(
            consensus.score[rows, index],
            scores[rows, index],
            panel.split_groups[rows],
            weights[rows, index],
        )
    measures[["concordance", "concordance_low", "concordance_high"]] = concordances
    # By the Spearman-Brown formula, the mean of k raters has k times the odds of one.
    alpha = measures["corrected_alpha"].where(measures["corrected_alpha"] > 0)
    rater_count = measures["raters_per_item"]
    measures["label_reliability"] = rater_count * alpha / (1 + (rater_count - 1) * alpha)
    required_odds = MIN_MEAN_RELIABILITY / (1 - MIN_MEAN_RELIABILITY)
    measures["raters_needed"] = np.maximum(np.ceil(required_odds * (1 - alpha) / alpha), 1)
    measures["type"] = [
        question.type.value for question in panel.questions for _ in question.states
    ]

    verdict_rows = []
    for row in measures.itertuples():
        verdict, reason = decide_state_verdict(row, panel.is_learnable)
        verdict_rows.append((verdict.value, reason))
    table = pd.DataFrame(verdict_rows, columns=["verdict", "reason"])
    table.insert(0, "state", panel.states)
    return table.join(measures.drop(columns=INTERNAL_COLUMNS))


def build_agreement_table(
    votes: QuestionVotes, model: ConsensusModel, is_excluded: Array, item_blocks: Array
) -> pd.DataFrame:
    """Return one variable's agreement per state, among all raters and among the trusted ones.

    The trusted raters are those not ``is_excluded``, or all raters if those share too few items.
    """
    agreement = compute_agreement(votes, item_blocks)
    trusted_votes = votes.select_rows(~is_excluded[votes.panel_rater_indices])
    trusted_shared_count = np.count_nonzero(trusted_votes.item_vote_counts > 1)
    if is_excluded.any() and trusted_shared_count >= MIN_SHARED_ITEMS:
        trusted_agreement = compute_agreement(trusted_votes, item_blocks)
    else:
        trusted_votes, trusted_agreement = votes, agreement
    is_marked = votes.select_state_columns(votes.vote_fractions) > 0
    marked_item_counts = np.array(
        [len(np.unique(votes.item_indices[mask])) for mask in is_marked.T]
    )
    trusted_item_count = np.count_nonzero(trusted_votes.item_vote_counts)
    table = agreement.assign(
        items=np.count_nonzero(votes.item_vote_counts),
        marked_items=marked_item_counts,
        trusted_alpha=trusted_agreement["alpha"],
        trusted_low=trusted_agreement["alpha_low"],
        corrected_alpha=trusted_agreement["alpha"],
        corrected_low=trusted_agreement["alpha_low"],
        raters_per_item=divide_or_nan(len(trusted_votes.item_indices), trusted_item_count),
        is_ordered=isinstance(model, ScoreConsensus),
        severity_gain=0,
        informative_items=marked_item_counts,
        constancy=agreement["raw_agreement"],
        repeated_ratings=len(votes.item_indices) - np.count_nonzero(votes.item_vote_counts),
    )
    is_untrusted = trusted_votes is votes and is_excluded[votes.panel_rater_indices].any()
    if not isinstance(model, ScoreConsensus) or not len(votes.values):
        table = table.join(compute_f_test(trusted_votes, 0))
    else:
        table = add_score_agreement(table, votes, trusted_votes, model, item_blocks)
    if is_untrusted:
        # Teams that answer at random seem to agree if their habits differ.
        centered = replace(votes, values=votes.center_by_rater(votes.values))
        within = compute_agreement(centered, item_blocks, use_ranks=False)
        is_habit = (within["alpha_low"] <= 0) & (table["corrected_low"] > 0)
        table["severity_gain"] = (within["alpha"] - table["alpha"]).where(
            is_habit, table["severity_gain"]
        )
        table.loc[is_habit, ["corrected_alpha", "corrected_low"]] = within.loc[
            is_habit, ["alpha", "alpha_low"]
        ].to_numpy()
    return table


def add_score_agreement(
    table: pd.DataFrame,
    votes: QuestionVotes,
    trusted_votes: QuestionVotes,
    model: ScoreConsensus,
    item_blocks: Array,
) -> pd.DataFrame:
    """Return ``table`` with the agreement of an ordered question, corrected for severity."""
    effects = model.effects
    offsets = model.scale * effects.offset[trusted_votes.rater_indices, None]
    corrected_votes = replace(trusted_votes, values=trusted_votes.values - offsets)
    corrected = compute_agreement(corrected_votes, item_blocks, use_ranks=False)
    uncorrected = compute_agreement(trusted_votes, item_blocks, use_ranks=False)
    # A shrunk offset uses a fraction of a degree of freedom, and their mean is fixed.
    evidence = 1 - effects.offset_variance / effects.offset_spread
    offset_count = np.sum(evidence[np.unique(trusted_votes.rater_indices)]) - 1
    distinct, counts = np.unique_counts(votes.values)
    is_unusual = votes.values[:, 0] != distinct[counts.argmax()]
    return table.assign(
        corrected_alpha=corrected["alpha"],
        corrected_low=corrected["alpha_low"],
        severity_gain=corrected["alpha"] - uncorrected["alpha"],
        informative_items=len(np.unique(votes.item_indices[is_unusual])),
        constancy=1 - is_unusual.mean(),
    ).join(compute_f_test(corrected_votes, max(offset_count, 0) if model.is_noise_measured else 0))


def compute_label_aucs(analysis: PanelAnalysis, scores: Array, weights: Array) -> Array:
    """Return the AUC of ``scores`` for the panel's untied labels, and its bounds: (states, 3)."""
    intervals = []
    columns = zip(analysis.consensus.label.T, scores.T, weights.T, strict=True)
    for labels, state_scores, state_weights in columns:
        is_scored = ((labels == 0) | (labels == 1)) & np.isfinite(state_scores)
        groups = analysis.panel.split_groups[is_scored]
        intervals.append(
            compute_auc_interval(
                labels[is_scored] == 1, state_scores[is_scored], groups, state_weights[is_scored]
            )
        )
    return np.array(intervals)


def decide_state_verdict(row: Any, has_features: bool) -> tuple[StateVerdict, str]:
    """Return a state's verdict and reason. ``row`` is a named tuple of the state's measures."""
    if 1 < row.items < MIN_SHARED_ITEMS and row.repeated_ratings >= MIN_F_TEST_REPEATED_RATINGS:
        return decide_few_items_verdict(row)
    if row.informative_items < MIN_CLASS_COUNT:
        item_count = format_count(row.informative_items, "item")
        event = (
            "A score other than the usual one was given"
            if row.is_ordered
            else "It was marked present"
        )
        return StateVerdict.TOO_FEW_RATINGS, f"{event} on {item_count}."

    if row.shared_items >= MIN_SHARED_ITEMS:
        reason = describe_alpha(row)
        alpha, rater_count = row.corrected_alpha, row.raters_per_item
        is_attainable = row.raters_needed <= MAX_RATER_MULTIPLE * rater_count
        if not (row.corrected_low > 0 and (alpha >= MIN_ALPHA or is_attainable)):
            return decide_low_agreement_verdict(row, reason)
        if row.label_reliability < MIN_MEAN_RELIABILITY:
            return StateVerdict.NEEDS_MORE_RATERS, f"{reason}. {describe_rater_shortfall(row)}"
        if alpha < MIN_MEAN_RELIABILITY:
            reason += f", enough for the mean of {round(rater_count, 1):g} raters"
        reason += "."
    elif has_features:
        reason = "With one rater on nearly every item, this rests on predictability alone."
    else:
        shared_items = format_count(row.shared_items, "item")
        reason = (
            f"Two or more raters share {shared_items}. It needs {MIN_SHARED_ITEMS}, more raters on "
            "each, or features to predict it from."
        )
        return StateVerdict.TOO_FEW_RATINGS, reason

    if not row.is_ordered and min(row.present, row.absent) < MIN_CLASS_COUNT:
        counts = f"present on {format_count(row.present, 'item')} and absent on {row.absent:,}"
        return StateVerdict.TOO_FEW_RATINGS, f"The panel calls it {counts}."
    if not has_features:
        return StateVerdict.RATERS_AGREE, reason
    return decide_prediction_verdict(row, reason)


def describe_alpha(row: Any) -> str:
    """Return a clause with alpha, and with its value after any correction that changes it."""
    corrections = []
    if row.trusted_alpha > row.alpha + MIN_REPORTED_ALPHA_GAIN:
        corrections.append("without the raters who are no better than chance or reversed")
    if abs(row.severity_gain) > MIN_REPORTED_ALPHA_GAIN:
        corrections.append("after correcting for severity")
    if (
        not corrections
        and abs(row.corrected_alpha - row.alpha) > MIN_REPORTED_ALPHA_GAIN
        and row.is_ordered
    ):
        corrections.append("on an interval scale")
    # The "z" option prints a value that rounds to -0.00 as 0.00.
    clause = f"Alpha is {row.alpha:z.2f}"
    if corrections:
        clause += f" ({row.corrected_alpha:z.2f} {' and '.join(corrections)})"
    return clause


def decide_few_items_verdict(row: Any) -> tuple[StateVerdict, str]:
    """Judge a few items with many raters by whether the ratings separate them.

    The items are then fixed, as in a tasting, so no interval over items applies.
    """
    if np.isnan(row.f_p_value) or not row.informative_items:
        return StateVerdict.TOO_FEW_RATINGS, "The ratings do not vary."
    p_value = "p < 0.001" if row.f_p_value < 0.001 else f"p = {row.f_p_value:.3f}"
    evidence = (
        f"the {row.items} items (F = {min(row.f_ratio, MAX_PRINTED_F):.1f}, {p_value}; chance is 1)"
    )
    if row.f_p_value >= SIGNIFICANCE_LEVEL:
        return StateVerdict.RATERS_DISAGREE, f"The ratings do not separate {evidence}."
    reliability = 1 - 1 / row.f_ratio
    reason = f"The ratings separate {evidence}. Their mean has a reliability of {reliability:.2f}."
    if reliability < MIN_MEAN_RELIABILITY:
        return StateVerdict.NEEDS_MORE_RATERS, f"{reason} It needs {row.raters_needed:.0f} raters."
    return StateVerdict.RATERS_AGREE, reason


def describe_rater_shortfall(row: Any) -> str:
    """Return a sentence with the reliability of the panel's label, and the raters that it needs."""
    return (
        f"The label from {round(row.raters_per_item, 1):g} raters an item has a reliability of "
        f"{row.label_reliability:.2f}; {MIN_MEAN_RELIABILITY} needs {row.raters_needed:.0f} raters."
    )


def decide_low_agreement_verdict(row: Any, alpha_clause: str) -> tuple[StateVerdict, str]:
    """Return the verdict and reason of a state whose alpha is too low or not significant."""
    is_informative = row.informative_items >= MIN_INFORMATIVE_MARKED_ITEMS and row.corrected_low > 0
    if row.constancy >= NEARLY_CONSTANT_AGREEMENT and not is_informative:
        reason = (
            f"Raters agree on {row.raw_agreement:.0%} of pairs, but the ratings are nearly "
            "constant, so chance would agree as often and alpha says little."
        )
        return StateVerdict.TOO_FEW_RATINGS, reason
    if row.corrected_alpha >= MIN_ALPHA:
        return StateVerdict.TOO_FEW_RATINGS, f"{alpha_clause}, but its interval includes 0."
    reason = f"{alpha_clause}; 0 is chance, and under {MIN_ALPHA} more raters help little."
    return StateVerdict.RATERS_DISAGREE, reason


def decide_prediction_verdict(row: Any, agreement_sentence: str) -> tuple[StateVerdict, str]:
    """Return the verdict and reason of a state that has features and passed the other checks."""
    if np.isnan(row.concordance_low):
        reason = (
            f"{agreement_sentence} Too few groups with features have it, or lack it, for a test."
        )
        return StateVerdict.TOO_FEW_RATINGS, reason
    measure = "concordance" if row.is_ordered else "AUC"
    reason = (
        f"{agreement_sentence} Held-out {measure} is {row.concordance:.2f} "
        f"({row.concordance_low:.2f} to {row.concordance_high:.2f}; chance is 0.50)."
    )
    is_above_chance = row.concordance_low > MIN_AUC_LOWER_BOUND
    if not is_above_chance and row.concordance_high >= HIGH_AUC:
        reason += " That is too wide to tell whether the features predict it."
        return StateVerdict.TOO_FEW_RATINGS, reason
    if is_above_chance and row.concordance >= MIN_USABLE_AUC:
        return StateVerdict.USABLE, reason
    return StateVerdict.NOT_PREDICTED, reason
