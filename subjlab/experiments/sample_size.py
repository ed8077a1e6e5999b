"""Measure the benefit of more ratings from held-out performance on subsamples of a panel.

The curves are not extrapolated to a required number of ratings. That number depends on the error
rate among the most confident items, and a state lacks an answer exactly when the data cannot bound
that rate below ``max_error``, so a range that covers the number seldom has an upper bound.
"""

from collections.abc import Hashable, Iterator
from itertools import product
from math import ceil

import numpy as np
import pandas as pd

from subjlab.core.intervals import compute_auc_interval
from subjlab.core.panel import Panel
from subjlab.core.splits import FOLD_COUNT, choose_fold_count
from subjlab.core.validation import validate_number
from subjlab.core.votes import QuestionVotes
from subjlab.models.analysis import get_analysis
from subjlab.models.classifier import PanelClassifier
from subjlab.models.consensus import fit_consensus
from subjlab.models.cross_validation import compute_out_of_fold_scores

# The fractions of an item's other ratings that the consensus is fitted on.
RATING_FRACTIONS = (0.25, 0.5, 0.75, 1.0)
# The fractions of the groups that the learner is fitted on. The last two must be 0.5 and 1, which
# tabulate_item_gains reports as auc_at_half and auc_now.
GROUP_FRACTIONS = (0.25, 0.5, 1.0)
# A question with fewer multiply rated items is skipped, since its AUC would be mostly noise.
MIN_MULTIPLY_RATED_ITEMS = 20
# This many items measure an AUC to about 0.01.
MAX_SAMPLED_ITEMS = 2000
# The curve is a mean over questions, and its shape is much the same for each.
MAX_SAMPLED_VARIABLES = 3
# The values of the column "answers", by whether the model can answer ("absent", "present").
ANSWER_LABELS = {
    (True, True): "both",
    (True, False): "absent only",
    (False, True): "present only",
    (False, False): "neither",
}


def evaluate_rating_subsamples(
    panel: Panel, repeat_count: int = 3, random_state: int = 0
) -> pd.DataFrame:
    """Hold out one rating per item, and predict it from the consensus of a fraction of the rest.

    Parameters
    ----------
    panel : Panel
        Questions with fewer than 20 multiply rated items are skipped. Of many, three are used.
    repeat_count : int
        The number of random draws.
    random_state : int
        The first draw's seed.

    Returns
    -------
    DataFrame
        ``seed``, ``share`` (the fraction), ``ratings_per_item``, and the mean ``auc`` over states.

    Examples
    --------
    >>> import subjlab
    >>> evaluate_rating_subsamples(subjlab.load("clinic"), 1)["ratings_per_item"].tolist()
    [0.75, 1.5, 2.25, 3.0]
    """
    validate_number(repeat_count, "repeat_count", minimum=1, integer=True)
    rows = []
    variable_count = len(panel.variables)
    for variable_index in range(0, variable_count, ceil(variable_count / MAX_SAMPLED_VARIABLES)):
        votes = QuestionVotes.from_panel(panel, variable_index)
        votes = votes.select_rows(votes.item_vote_counts[votes.item_indices] > 1)
        items = np.flatnonzero(votes.item_vote_counts)
        if len(items) < MIN_MULTIPLY_RATED_ITEMS:
            continue
        sample = np.random.default_rng(random_state).permutation(items)[:MAX_SAMPLED_ITEMS]
        votes = votes.select_rows(np.isin(votes.item_indices, sample))
        for seed in range(random_state, random_state + repeat_count):
            rows += [(seed, *result) for result in iterate_held_out_vote_aucs(votes, seed)]
    table = pd.DataFrame(rows, columns=["seed", "share", "ratings_per_item", "auc"])
    return table.groupby(["seed", "share"], as_index=False).mean()


def iterate_held_out_vote_aucs(
    votes: QuestionVotes, seed: int
) -> Iterator[tuple[float, float, float]]:
    """Yield (fraction, ratings per item, AUC) for each of ``RATING_FRACTIONS`` and each state."""
    rng = np.random.default_rng(seed)
    holdout_draws, subsample_draws = rng.random((2, len(votes.item_indices)))
    ranks_within_item = pd.Series(holdout_draws).groupby(votes.item_indices).rank(method="first")
    is_held_out = ranks_within_item.to_numpy() == 1
    item_indices = votes.item_indices[is_held_out]
    item_count = np.count_nonzero(votes.item_vote_counts)
    labels = votes.select_state_columns(votes.vote_fractions)[is_held_out] > 0.5
    for fraction in RATING_FRACTIONS:
        model = fit_consensus(votes.select_rows(~is_held_out & (subsample_draws < fraction)))
        posterior = votes.select_state_columns(model.posterior)[item_indices]
        ratings_per_item = float(fraction * np.count_nonzero(~is_held_out) / item_count)
        for state_labels, probabilities in zip(labels.T, posterior.T, strict=True):
            auc = compute_auc_interval(state_labels, probabilities, item_indices)[0]
            yield fraction, ratings_per_item, auc


def evaluate_item_subsamples(
    panel: Panel, repeat_count: int = 3, random_state: int = 0
) -> pd.DataFrame:
    """Compute each state's held-out AUC with the learner fitted on a fraction of the groups.

    An item with a tied consensus counts half in each class, as it does for ``max_error``.

    Parameters
    ----------
    panel : Panel
        The ratings and features.
    repeat_count : int
        The number of cross-validation splits for each fraction. A large panel needs only one.
    random_state : int
        The first split's seed.

    Returns
    -------
    DataFrame
        ``state``, ``seed``, ``items`` (the training set's size), ``auc`` and ``prevalence``.
        The table is empty if the panel is too small to test.

    Examples
    --------
    >>> import subjlab
    >>> evaluate_item_subsamples(subjlab.load("clinic"), 1)["items"].unique().tolist()
    [30, 60, 120]
    """
    validate_number(repeat_count, "repeat_count", minimum=1, integer=True)
    columns = ["state", "seed", "items", "auc", "prevalence"]
    if not panel.is_testable:
        return pd.DataFrame([], columns=columns)
    analysis = get_analysis(panel)
    training = analysis.training
    labels = analysis.consensus.label[training.indices]
    fold_count = choose_fold_count(len(labels))
    seeds = range(random_state, random_state + (repeat_count if fold_count == FOLD_COUNT else 1))
    rows = []
    for fraction, seed in product(GROUP_FRACTIONS, seeds):
        scores = compute_out_of_fold_scores(
            None,
            training.features,
            training.targets,
            training.groups,
            seed,
            training_fraction=fraction,
        )
        item_count = round(fraction * len(training.groups) * (fold_count - 1) / fold_count)
        for state, state_labels, state_scores in zip(panel.states, labels.T, scores.T, strict=True):
            labelled_indices = np.flatnonzero(np.isfinite(state_labels))
            finite_labels = state_labels[labelled_indices]
            # Each item appears twice, so that a tie (0.5) is once absent and once present.
            indices = np.tile(labelled_indices, 2)
            is_present = np.r_[finite_labels > 0.5, finite_labels >= 0.5]
            groups = training.groups[indices]
            auc = compute_auc_interval(is_present, state_scores[indices], groups)[0]
            prevalence = is_present.sum() / max(len(is_present), 1)
            rows.append((state, seed, item_count, auc, prevalence))
    return pd.DataFrame(rows, columns=columns)


def tabulate_item_gains(panel: Panel, curves: pd.DataFrame, max_error: float) -> pd.DataFrame:
    """Tabulate each state's AUC with half and all of the items, and the model's possible answers.

    Parameters
    ----------
    panel : Panel
        The ratings and features.
    curves : DataFrame
        From ``evaluate_item_subsamples(panel)``.
    max_error : float
        As for ``PanelClassifier``.

    Returns
    -------
    DataFrame
        ``state``, ``auc_at_half``, ``auc_now`` and ``answers``: which of "present" and "absent" a
        model of the whole panel can give within ``max_error``. Its values are ``"both"``,
        ``"present only"``, ``"absent only"`` and ``"neither"``.

    Examples
    --------
    >>> import subjlab
    >>> panel = subjlab.load("clinic")
    >>> tabulate_item_gains(panel, evaluate_item_subsamples(panel, 1), 0.2).columns.tolist()
    ['state', 'auc_at_half', 'auc_now', 'answers']
    """
    # With no curves, the panel may be too small to fit a model on.
    answers_by_state = find_possible_answers(panel, max_error) if len(curves) else {}
    rows = []
    for state, curve in curves.dropna().groupby("state", sort=False):
        aucs = curve.groupby("items")["auc"].mean()
        rows.append((state, aucs.iloc[-2], aucs.iloc[-1], answers_by_state[state]))
    return pd.DataFrame(rows, columns=["state", "auc_at_half", "auc_now", "answers"])


def find_possible_answers(panel: Panel, max_error: float) -> dict[Hashable, str]:
    """Return each state's value of ``ANSWER_LABELS`` for a model fitted on ``panel``."""
    model = PanelClassifier(max_error=max_error, per_rater=False).fit(panel)
    # An absent threshold of 0, or a present threshold of 1, means that answer is never given.
    return {
        state: ANSWER_LABELS[absent_below != 0, present_above != 1]
        for state, absent_below, present_above in zip(panel.states, *model.thresholds_, strict=True)
    }
