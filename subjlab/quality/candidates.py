"""The alternative annotator test (Calderon, Reichart and Dror 2025)."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr
from scipy.stats import false_discovery_control

from subjlab.core.arrays import Array, round_for_ties, sum_by_code
from subjlab.core.errors import InputError
from subjlab.core.group_means import compute_group_mean, compute_group_mean_interval
from subjlab.core.panel import Panel
from subjlab.core.questions import NominalQuestion, OrderedQuestion, OrdinalQuestion
from subjlab.core.validation import validate_number
from subjlab.core.votes import QuestionVotes
from subjlab.models.analysis import get_analysis
from subjlab.models.predicted_answers import decode_classes, predict_answers
from subjlab.quality.gold import MODEL_NAME
from subjlab.quality.verdicts import CandidateVerdict

# The paper's values: the items that a person needs, the false discovery rate, and the pass mark.
MIN_ITEM_COUNT, FALSE_DISCOVERY_RATE, MIN_WINNING_RATE = 30, 0.05, 0.5
# With fewer groups, a cluster-robust standard error is itself too uncertain.
MIN_GROUP_COUNT = 5
CANDIDATE_COLUMNS = ["candidate", "question", "winning_rate", "advantage_probability", "verdict"]
CANDIDATE_COLUMNS += ["chance_winning_rate", "chance_advantage"]
CANDIDATE_COLUMNS += ["people", "items", "bias", "bias_low", "bias_high", "bias_answer"]


def evaluate_candidates(
    panel: Panel, epsilon: float = 0.2, *, random_state: int = 0
) -> pd.DataFrame:
    """Test whether each candidate could replace one of the people.

    Each person is left out in turn, and competes with the candidate at matching the other people.
    If the panel has features, the held-out predictions of the default model are tested too, as the
    candidate ``model``.

    Parameters
    ----------
    panel : Panel
        Read with ``candidates``, or with features.
    epsilon : float, default=0.2
        The share of items that a candidate may lose by, because it is cheaper. The paper suggests
        0.2 against experts, 0.15 against skilled raters and 0.1 against a crowd.
    random_state : int, default=0
        Seeds the model's folds.

    Returns
    -------
    DataFrame
        One row per ``candidate`` and ``question``. ``winning_rate`` is the share of the ``people``
        whom it significantly matches, and passes at 0.5. ``advantage_probability`` is the share of
        items on which it is at least as good as a person. ``verdict`` is a ``CandidateVerdict``.
        The two ``chance_`` columns are for a candidate that always gives the usual answer.
        ``bias`` is its mean score less the people's, or for named answers its excess share of
        ``bias_answer``, with a 95% interval.

    Examples
    --------
    >>> import subjlab
    >>> table = pd.DataFrame({"item": range(40), "ann": [0, 1] * 20})
    >>> table = table.assign(bo=table["ann"], llm=table["ann"])
    >>> panel = subjlab.read_panel(table, rater_columns="spam", candidates="llm")
    >>> evaluate_candidates(panel)["verdict"][0]
    'passes'
    """
    validate_number(epsilon, "epsilon", minimum=0, maximum=1)
    validate_number(random_state, "random_state", minimum=0, integer=True)
    if not (panel.candidates or panel.is_testable):
        raise InputError(
            "The panel has nothing to evaluate. Read it with candidates (--candidates), or with "
            "features for a model."
        )
    sources = [(name, panel.candidate_scores[:, i]) for i, name in enumerate(panel.candidates)]
    if panel.is_testable:
        sources.append((MODEL_NAME, predict_rounded_answers(panel, random_state)))
    all_votes = [QuestionVotes.from_panel(panel, index) for index in range(len(panel.variables))]
    rows = [
        {"candidate": name, "question": votes.variable.name}
        | run_replacement_test(votes, scores[:, index], panel.groups, epsilon)
        | measure_chance(votes, scores[:, index], panel.groups, epsilon)
        | measure_bias(votes, scores[:, index], panel.groups)
        for name, scores in sources
        for index, votes in enumerate(all_votes)
    ]
    return pd.DataFrame(rows, columns=CANDIDATE_COLUMNS)


def predict_rounded_answers(panel: Panel, random_state: int) -> Array:
    """Return the model's held-out answers. Like the people, it must choose a level."""
    answers = predict_answers(get_analysis(panel), random_state)
    for column, variable in zip(answers.T, panel.variables, strict=True):
        if isinstance(variable, OrdinalQuestion):
            rows = np.isfinite(column)
            column[rows] = np.array(variable.levels)[variable.find_nearest_levels(column[rows])]
    return answers


def tabulate_predictions(panel: Panel, random_state: int = 0) -> pd.DataFrame:
    """Return the model's held-out answer for each item and question.

    Parameters
    ----------
    panel : Panel
        The ratings and features.
    random_state : int, default=0
        Seeds the folds.

    Returns
    -------
    DataFrame
        The columns ``item``, ``question`` and ``answer``, as ``evaluate_candidates`` tests them.

    Examples
    --------
    >>> import subjlab
    >>> tabulate_predictions(subjlab.load("clinic")).shape
    (1950, 3)
    """
    tables = []
    for scores, variable in zip(
        predict_rounded_answers(panel, random_state).T, panel.variables, strict=True
    ):
        rows = np.flatnonzero(np.isfinite(scores))
        answers = scores[rows]
        if isinstance(variable, NominalQuestion):
            answers = np.array(variable.answers, object)[answers.astype(int)]
        elif isinstance(variable, OrdinalQuestion):
            answers = variable.format_scores(answers)
        columns = {"item": panel.items[rows], "question": variable.name, "answer": answers}
        tables.append(pd.DataFrame(columns, rows))
    return pd.concat(tables).sort_index(kind="stable").reset_index(drop=True)


def compare_with_people(votes: QuestionVotes, scores: Array) -> Array:
    """Return, by how much the candidate beats each vote at matching the item's other votes."""
    if isinstance(votes.variable, OrderedQuestion):
        # Of two scores, the one nearer the others' mean has the lower RMSE against them.
        own, counts = votes.values[:, 0], votes.item_vote_counts[votes.item_indices] - 1
        means = votes.sum_other_votes(votes.values)[:, 0] / counts
        return round_for_ties(np.abs(own - means) - np.abs(scores - means))
    difference = votes.variable.encode_votes(scores)[0] - votes.vote_fractions
    return round_for_ties(np.sum(difference * votes.sum_other_votes(votes.vote_fractions), axis=1))


def compute_winning_rate(means: Array, errors: Array, counts: Array, epsilon: float) -> float:
    """Return the share of people whose lead is significantly below ``epsilon``."""
    # Identical outcomes on every item have no standard error, and decide the test by their sign.
    p_values = stdtr(counts - 1, (means - epsilon) / np.maximum(errors, 1e-12))
    return float(np.mean(false_discovery_control(p_values, method="by") <= FALSE_DISCOVERY_RATE))


def run_replacement_test(
    votes: QuestionVotes, scores: Array, groups: Array, epsilon: float
) -> dict[str, Any]:
    """Return the test's columns for a candidate's (items,) ``scores``."""
    is_shared = np.isfinite(scores) & (votes.item_vote_counts > 1)
    votes = votes.select_rows(is_shared[votes.item_indices])
    advantage = compare_with_people(votes, scores[votes.item_indices])
    leads, shares = [], []
    for rows in pd.Series(advantage).groupby(votes.panel_rater_indices).indices.values():
        lead = compute_group_mean(-np.sign(advantage[rows]), groups[votes.item_indices[rows]])
        if len(rows) >= MIN_ITEM_COUNT and lead[2] >= MIN_GROUP_COUNT:
            leads.append(lead)
            shares.append(np.mean(advantage[rows] >= 0))
    verdict = CandidateVerdict.TOO_FEW_RATINGS
    row = {"people": len(leads), "items": int(is_shared.sum()), "verdict": verdict.value}
    if not leads:
        return row
    means, errors, counts = np.array(leads).T
    winning_rate = compute_winning_rate(means, errors, counts, epsilon)
    # The test has power if a candidate exactly as good as each person would pass it.
    has_power = (
        compute_winning_rate(np.zeros(len(means)), errors, counts, epsilon) >= MIN_WINNING_RATE
    )
    is_clearly_worse = compute_winning_rate(-means, errors, counts, -epsilon) > MIN_WINNING_RATE
    if winning_rate >= MIN_WINNING_RATE:
        verdict = CandidateVerdict.PASSES
    elif has_power or is_clearly_worse:
        verdict = CandidateVerdict.FAILS
    return row | {
        "winning_rate": winning_rate,
        "advantage_probability": np.mean(shares),
        "verdict": verdict.value,
    }


def measure_chance(
    votes: QuestionVotes, scores: Array, groups: Array, epsilon: float
) -> dict[str, Any]:
    """Return the test's figures for one answer throughout, on the items that have ``scores``."""
    if not len(votes.values):
        return {}
    if isinstance(votes.variable, OrderedQuestion):
        constant = np.quantile(votes.values, 0.5, method="lower")
    else:
        constant = decode_classes(votes.variable, votes.vote_fractions.sum(axis=0, keepdims=True))[
            0
        ]
    row = run_replacement_test(votes, np.where(np.isnan(scores), np.nan, constant), groups, epsilon)
    return {
        "chance_winning_rate": row.get("winning_rate", np.nan),
        "chance_advantage": row.get("advantage_probability", np.nan),
    }


def measure_bias(votes: QuestionVotes, scores: Array, groups: Array) -> dict[str, Any]:
    """Return the candidate's mean excess over the people, on the state where that is largest."""
    items = np.flatnonzero(np.isfinite(scores) & (votes.item_vote_counts > 0))
    if not len(items):
        return {}
    totals = sum_by_code(votes.item_indices, votes.values, votes.item_count)[items]
    excess = (
        votes.variable.encode_votes(scores[items])[1] - totals / votes.item_vote_counts[items, None]
    )
    column = int(round_for_ties(excess.mean(axis=0)).argmax())
    bias, low, high = compute_group_mean_interval(excess[:, column], groups[items])
    answer = votes.variable.answers[column] if isinstance(votes.variable, NominalQuestion) else None
    return {"bias": bias, "bias_low": low, "bias_high": high, "bias_answer": answer}


def select_biases(results: pd.DataFrame, max_count: int = 30) -> pd.DataFrame:
    """Return the largest biases for a figure, each named by its candidate, question and answer.

    Parameters
    ----------
    results : DataFrame
        The result of ``evaluate_candidates``.
    max_count : int
        The number of rows.

    Returns
    -------
    DataFrame
        The columns ``candidate``, ``bias``, ``low`` and ``high``.

    Examples
    --------
    >>> import subjlab
    >>> select_biases(evaluate_candidates(subjlab.load("clinic")), 2).shape
    (2, 4)
    """
    rows = results.loc[results["bias"].dropna().abs().nlargest(max_count).index].sort_index()
    names = [
        f"{row.candidate}: {row.question}"
        + ("" if pd.isna(row.bias_answer) else f"={row.bias_answer}")
        for row in rows.itertuples()
    ]
    columns = {"bias": rows["bias"], "low": rows["bias_low"], "high": rows["bias_high"]}
    return pd.DataFrame({"candidate": names, **columns})
