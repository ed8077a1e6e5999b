"""Suspect ratings: those that the other raters, the features or a retest contradict."""

import numpy as np
import pandas as pd

from subjlab.core.arrays import Array, sum_by_code
from subjlab.core.panel import Panel
from subjlab.core.questions import NominalQuestion, simplify_number
from subjlab.core.votes import QuestionVotes
from subjlab.models.consensus_model import ClassModel

# Above this probability an outcome is more probable than all the alternatives together.
MAJORITY_PROBABILITY = 0.5
# A rating is worth a second look if it is at least three times as likely to be wrong as right.
MIN_DOUBT = 0.75
# Rounding keeps floating-point noise from deciding the order of ``Audit.recheck``.
ERROR_PROBABILITY_DECIMALS = 6

GOLD_REASON = "the gold standard disagrees"
TIE_REASON = "the raters are tied, so the item needs adjudicating"
RETEST_REASON = "the same rater answered differently another time"
SINGLE_RATER_REASON = "the only other rater disagrees"
MAJORITY_REASON = "most other raters disagree"
FEATURES_REASON = "the features, with any other ratings, point the other way"
RELIABLE_RATERS_REASON = "the more reliable raters disagree"


def find_suspect_ratings(
    panel: Panel, variable_index: int, votes: QuestionVotes, model: ClassModel
) -> pd.DataFrame:
    """Return one unordered variable's rows of ``Audit.recheck``, unsorted.

    A vote is suspect if it is probably wrong given all the evidence, or if the rater changed their
    answer in a retest. A tie is one row, without a rater.
    """
    question = panel.variables[variable_index]
    other_rater_counts = votes.item_vote_counts[votes.item_indices] - 1
    uses_features = panel.has_features[votes.item_indices] & (model.prior.ndim == 2)
    posterior = model.posterior[votes.item_indices]
    # A lone vote's skill is only assumed, so the features judge it by themselves.
    has_gold = votes.gold_classes[votes.item_indices] >= 0
    is_lone = uses_features & (other_rater_counts == 0) & ~has_gold
    if is_lone.any():
        posterior[is_lone] = model.prior[votes.item_indices[is_lone]]

    # A retest can give several classes. Test the least probable one.
    given_classes = np.where(votes.vote_fractions > 0, posterior, np.inf).argmin(axis=1)
    error_probabilities = 1 - posterior[np.arange(len(given_classes)), given_classes]
    is_inconsistent = votes.vote_fractions.max(axis=1) < 1
    is_contradicted = np.where(
        has_gold | (other_rater_counts > 0),
        (error_probabilities >= MIN_DOUBT) & (posterior.max(axis=1) > MAJORITY_PROBABILITY),
        is_lone & (posterior.max(axis=1) >= MIN_DOUBT) & (error_probabilities >= MIN_DOUBT),
    )
    error_probabilities = np.where(
        is_inconsistent, np.maximum(error_probabilities, MAJORITY_PROBABILITY), error_probabilities
    )
    rows = np.flatnonzero(is_inconsistent | is_contradicted)
    ties = find_ties(panel, votes, model, votes.item_indices[rows])

    given_classes, error_probabilities = given_classes[rows], error_probabilities[rows]
    other_rater_counts = other_rater_counts[rows]
    expected_classes = posterior[rows].argmax(axis=1)
    if isinstance(question, NominalQuestion):
        answers = pd.Index(question.answers)
        states = pd.Index(question.states)[given_classes]
        given, expected = answers[given_classes], answers[expected_classes]
    else:
        states = pd.Index(question.states).repeat(len(rows))
        given = pd.Index(list(map(simplify_number, votes.values[rows, 0])), dtype=object)
        expected = pd.Index(["absent", "present"])[expected_classes]

    supporting_votes = votes.sum_other_votes(votes.vote_fractions)[rows, given_classes]
    is_outvoted = supporting_votes < other_rater_counts / 2
    # The first condition that holds decides the reason.
    conditions = {
        GOLD_REASON: has_gold[rows],
        RETEST_REASON: is_inconsistent[rows],
        SINGLE_RATER_REASON: is_outvoted & (other_rater_counts == 1),
        MAJORITY_REASON: is_outvoted,
        FEATURES_REASON: uses_features[rows],
    }
    reasons = np.select(list(conditions.values()), list(conditions), default=RELIABLE_RATERS_REASON)
    table = pd.DataFrame(
        {
            "item": panel.items[votes.item_indices[rows]],
            "rater": panel.raters[votes.panel_rater_indices[rows]],
            "state": states,
            "given": given,
            "expected": expected,
            "doubt": error_probabilities.round(ERROR_PROBABILITY_DECIMALS),
            "reason": pd.Index(reasons, dtype="str"),
        }
    )
    return pd.concat([table.astype({"rater": object}), ties]) if len(ties) else table


def find_ties(
    panel: Panel, votes: QuestionVotes, model: ClassModel, listed_items: Array
) -> pd.DataFrame:
    """Return one row for each other item whose leading answers have equally many votes."""
    tallies = sum_by_code(votes.item_indices, votes.vote_fractions, votes.item_count)
    is_leading = (tallies == tallies.max(axis=1, keepdims=True)) & (tallies >= 1)
    is_tied = (is_leading.sum(axis=1) > 1) & (model.posterior.max(axis=1) < MIN_DOUBT)
    items = np.setdiff1d(np.flatnonzero(is_tied), listed_items)
    variable = votes.variable
    is_named = isinstance(variable, NominalQuestion)
    answers = np.array(
        variable.answers if isinstance(variable, NominalQuestion) else ("absent", "present"), str
    )
    classes = model.posterior[items].argmax(axis=1)
    return pd.DataFrame(
        {
            "item": panel.items[items],
            "rater": None,
            "state": pd.Index(variable.states)[classes if is_named else np.zeros_like(classes)],
            "given": [" / ".join(answers[mask]) for mask in is_leading[items]],
            "expected": None,
            "doubt": (1 - model.posterior[items].max(axis=1))
            .clip(max=MAJORITY_PROBABILITY)
            .round(ERROR_PROBABILITY_DECIMALS),
            "reason": TIE_REASON,
        }
    )
