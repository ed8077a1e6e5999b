"""Evaluate ``PanelClassifier`` on held-out items, against the panel's label."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import binomtest
from sklearn.base import clone

from subjlab.core.arrays import Array, round_for_ties
from subjlab.core.panel import Panel
from subjlab.core.parallel import run_jobs
from subjlab.core.splits import assign_group_folds, choose_fold_count
from subjlab.core.validation import validate_number
from subjlab.models.abstention import ABSENT, PRESENT, UNSURE
from subjlab.models.analysis import get_analysis
from subjlab.models.classifier import PanelClassifier
from subjlab.models.pool_weights import compute_pool_weights

ANSWER_COLUMNS = ["item", "state", "label", "probability", "answer", "base_rate"]
ANSWER_COLUMNS += ["panel_score", "score", "low", "high", "wrong", "weight"]
# Logits that agree to this many decimals are tied, so that rounding errors do not order them.
LOGIT_TIE_DECIMALS = 6


def predict_held_out_answers(
    panel: Panel, model: PanelClassifier, random_state: int = 0
) -> pd.DataFrame:
    """Return each rated item's answers from a clone of ``model`` fitted without its group.

    Parameters
    ----------
    panel : Panel
        The ratings and features.
    model : PanelClassifier
        Supplies the parameters. It is not modified, and need not be fitted.
    random_state : int
        Seeds the folds.

    Returns
    -------
    DataFrame
        One row per item and state, with ``item``, ``state``, ``label`` (the panel's: 1, 0, or 0.5
        on a tie), ``probability``, ``answer``, ``base_rate`` (the state's prevalence in the
        training folds) and ``wrong`` (NaN if unsure). An ordered question also has the consensus
        ``panel_score``, and the predicted ``score``, ``low`` and ``high``. ``weight`` makes
        actively selected items represent the whole panel, and is otherwise 1. Empty unless
        ``panel.is_testable``.

    Examples
    --------
    >>> import subjlab
    >>> answers = predict_held_out_answers(subjlab.load("clinic"), subjlab.PanelClassifier())
    >>> answers.shape
    (1950, 12)
    """
    if not panel.is_testable:
        return pd.DataFrame(columns=ANSWER_COLUMNS)
    analysis = get_analysis(panel)
    model = clone(model).set_params(per_rater=False)
    groups = analysis.training.groups
    folds = assign_group_folds(groups, choose_fold_count(len(groups)), random_state)
    jobs = [
        (panel, model, analysis.consensus.label, analysis.training.indices[folds == fold])
        for fold in np.unique(folds)
    ]
    table = pd.concat(run_jobs(predict_fold_answers, jobs, "folds"), ignore_index=True)
    item_indices = panel.items.get_indexer(table["item"])
    state_indices = pd.Index(panel.states).get_indexer(table["state"])
    panel_scores = analysis.consensus.score[item_indices, state_indices]
    table.insert(ANSWER_COLUMNS.index("panel_score"), "panel_score", panel_scores)
    errors = np.where(table["answer"] == PRESENT, 1 - table["label"], table["label"])
    table["wrong"] = np.where(table["answer"] == UNSURE, np.nan, errors)
    weights = compute_pool_weights(analysis, model.random_state)
    table["weight"] = weights[item_indices, state_indices]
    return table.dropna(subset="label")


def average_cases(values: pd.Series, answers: pd.DataFrame) -> float:
    """Return the mean of ``values`` by the ``weight`` of ``answers``, if any, ignoring NaN."""
    is_known = values.notna().to_numpy()
    if not is_known.any():
        return np.nan
    weights = answers["weight"].to_numpy(float)[is_known] if "weight" in answers else None
    return float(np.average(values[is_known].to_numpy(float), weights=weights))


def predict_fold_answers(
    panel: Panel, model: PanelClassifier, labels: Array, test_indices: Array
) -> pd.DataFrame:
    """Fit a clone of ``model`` without the test items' ratings, and tabulate its answers."""
    model = clone(model).fit(
        panel.select_rows(~np.isin(panel.item_indices, test_indices)).hide_gold(test_indices)
    )
    features, states = panel.features.iloc[test_indices], pd.Index(panel.states)
    training_labels = pd.DataFrame(np.delete(labels, test_indices, axis=0))
    base_rates = training_labels.mean().fillna(0).to_numpy()
    table = pd.DataFrame(
        {
            "item": panel.items[test_indices].repeat(len(states)),
            "state": states[np.tile(np.arange(len(states)), len(test_indices))],
            "label": labels[test_indices].ravel(),
            "probability": model.predict_proba(features, warn=False).to_numpy().ravel(),
            "answer": model.predict(features, warn=False).to_numpy().ravel(),
            "base_rate": np.tile(base_rates, len(test_indices)),
        }
    )
    return join_scores(table, model.predict_scores(features, warn=False))


def join_scores(table: pd.DataFrame, scores: pd.DataFrame) -> pd.DataFrame:
    """Add the columns of ``predict_scores`` to a table with a row for each item and state."""
    columns = ["score", "low", "high"]
    values = np.full((len(table), len(columns)), np.nan)
    # Both tables are in the order of the items, and then of the states.
    values[table["state"].isin(scores["question"].unique()).to_numpy()] = scores[columns].to_numpy()
    return table.join(pd.DataFrame(values, table.index, columns))


def tally_scores(answers: pd.DataFrame) -> pd.DataFrame:
    """Return the error of the predicted scores, and how their intervals fare, by question.

    Parameters
    ----------
    answers : DataFrame
        The output of ``predict_held_out_answers``.

    Returns
    -------
    DataFrame
        One row per ordered ``question``, with ``rmse``, ``chance_rmse`` (that of a constant),
        and the intervals' ``coverage`` and mean ``width``.

    Examples
    --------
    >>> answers = pd.DataFrame(
    ...     {"state": "stars", "panel_score": [1.0, 5.0], "score": [2.0, 4.0], "low": 1, "high": 4}
    ... )
    >>> tally_scores(answers).to_numpy().tolist()
    [['stars', 1.0, 2.0, 0.5, 3.0]]
    """
    rows = []
    for name, cases in answers.dropna(subset="panel_score").groupby("state", sort=False):
        truth = cases["panel_score"]
        rmse, chance_rmse = (
            np.sqrt(average_cases((predicted - truth) ** 2, cases))
            for predicted in (cases["score"], average_cases(truth, cases))
        )
        coverage = average_cases(truth.between(cases["low"], cases["high"]), cases)
        width = average_cases(cases["high"] - cases["low"], cases)
        rows.append((name, rmse, chance_rmse, coverage, width))
    return pd.DataFrame(rows, columns=["question", "rmse", "chance_rmse", "coverage", "width"])


def tally_answers(answers: pd.DataFrame) -> pd.Series:
    """Return the fraction of cases answered, and the count and error rate of each answer.

    ``prevalence`` gives the chance level: it is the error rate of always answering "absent", and
    its complement is the error rate of always answering "present". Rates are weighted; counts are
    not.
    """
    tally = {"answered": average_cases(answers["answer"] != UNSURE, answers)}
    for answer in (PRESENT, ABSENT):
        cases = answers[answers["answer"] == answer]
        tally[f"said_{answer}"] = len(cases)
        tally[f"{answer}_error"] = average_cases(cases["wrong"], cases)
    tally["prevalence"] = average_cases(answers["label"], answers)
    return pd.Series(tally)


def tally_answers_by_state(answers: pd.DataFrame) -> pd.DataFrame:
    """Return each state's coverage and error rates.

    Parameters
    ----------
    answers : DataFrame
        The output of ``predict_held_out_answers``.

    Returns
    -------
    DataFrame
        One row per ``state``, with ``answered`` (the fraction that is not "unsure"), the counts
        ``said_present`` and ``said_absent``, the error rates ``present_error`` and
        ``absent_error``, and ``prevalence``.

    Examples
    --------
    >>> import pandas as pd
    >>> answers = pd.DataFrame(
    ...     {
    ...         "state": "sweet",
    ...         "label": [1, 0, 0, 1],
    ...         "answer": ["present", "present", "absent", "unsure"],
    ...         "wrong": [0, 1, 0, None],
    ...     }
    ... )
    >>> tally_answers_by_state(answers)[["state", "answered", "said_present", "present_error"]]
       state  answered  said_present  present_error
    0  sweet      0.75             2            0.5
    """
    rows = [
        {"state": state, **tally_answers(state_answers)}
        for state, state_answers in answers.groupby("state", sort=False)
    ]
    count_dtypes = {"said_present": int, "said_absent": int}
    return pd.DataFrame(rows).astype(count_dtypes if rows else {})


def build_calibration_table(probabilities: Any, labels: Any, bins: int = 10) -> pd.DataFrame:
    """Compare predicted probabilities with observed frequencies, in equal-width bins.

    Parameters
    ----------
    probabilities : array-like of shape (cases,)
        Held-out probabilities.
    labels : array-like of shape (cases,)
        1, 0, or 0.5 for a tie.
    bins : int
        The number of bins.

    Returns
    -------
    DataFrame
        One row per non-empty bin, with the means ``predicted`` and ``observed``, the count
        ``items``, and the 95% Wilson interval of ``observed`` in ``low`` and ``high``.

    Examples
    --------
    >>> build_calibration_table([0.1, 0.3, 0.8, 1.0], [0, 1, 1, 1], bins=2).round(2)
       predicted  observed  items   low  high
    0        0.2       0.5      2  0.09  0.91
    1        0.9       1.0      2  0.34  1.00
    """
    validate_number(bins, "bins", minimum=1, integer=True)
    cases = pd.DataFrame(
        {"predicted": np.asarray(probabilities), "observed": np.asarray(labels, float)}
    )
    bin_indices = np.minimum(round_for_ties(cases["predicted"]) * bins // 1, bins - 1)
    by_bin = cases.groupby(bin_indices)
    table = by_bin.mean().assign(items=by_bin.size()).reset_index(drop=True)
    intervals = [
        binomtest(round(frequency * count), count).proportion_ci(method="wilson")
        for frequency, count in zip(table["observed"], table["items"], strict=True)
    ]
    return table.assign(
        low=[interval.low for interval in intervals],
        high=[interval.high for interval in intervals],
    )


def compute_error_by_coverage(logits: Any, labels: Any, steps: int = 20) -> pd.DataFrame:
    """Return the error rate when only the most confident fraction of the cases is answered.

    Errors are averaged over equally confident cases, so their order does not matter.
    """
    logits = np.asarray(logits, float).round(LOGIT_TIE_DECIMALS)
    labels = np.asarray(labels, float)
    errors = pd.Series(np.where(logits > 0, 1 - labels, labels))
    cumulative = errors.groupby(-np.abs(logits)).agg(["size", "sum"]).cumsum()
    coverage = np.arange(1, steps + 1) / steps
    answer_counts = coverage * len(errors)
    error_counts = np.interp(
        answer_counts, np.r_[0, cumulative["size"]], np.r_[0, cumulative["sum"]]
    )
    return pd.DataFrame({"coverage": coverage, "error": error_counts / answer_counts})
