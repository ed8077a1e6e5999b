"""Paragraphs on the comparison with gold, and on the candidates."""

from typing import Any

import pandas as pd

from subjlab.core.text import format_count, format_name_list
from subjlab.quality.audit import Audit
from subjlab.quality.candidates import MIN_WINNING_RATE
from subjlab.quality.gold import CONSENSUS_NAME, MODEL_NAME
from subjlab.quality.verdicts import CandidateVerdict

# The tables have every question. A paragraph has only this many.
MAX_SUMMARIZED_QUESTIONS = 3
TRIVIAL_PASS = "trivial pass"
CANDIDATE_VERDICT_PHRASES = {
    CandidateVerdict.PASSES: "can stand in for a rater",
    TRIVIAL_PASS: "passed only a test that one constant answer passes too",
    CandidateVerdict.FAILS: "cannot stand in for a rater",
    CandidateVerdict.TOO_FEW_RATINGS: "cannot be judged without more items that two people rated",
}


def is_trivial_pass(results: pd.DataFrame) -> pd.Series:
    """Return which rows of ``evaluate_candidates`` pass where a constant answer does too."""
    chance = results.reindex(columns=["chance_winning_rate"])["chance_winning_rate"]
    return (results["verdict"] == CandidateVerdict.PASSES) & (chance >= MIN_WINNING_RATE)


def format_performance(row: Any) -> str:
    """Return the error on a scale, or else the accuracy, with its interval."""
    if pd.notna(row["rmse"]):
        return f"an error of {row['rmse']:.2f} ({row['rmse_low']:.2f} to {row['rmse_high']:.2f})"
    return f"{row['accuracy']:.0%} right ({row['accuracy_low']:.0%} to {row['accuracy_high']:.0%})"


def summarize_gold(audit: Audit) -> str:
    """Compare the consensus, the model and the median rater with the truth.

    Parameters
    ----------
    audit : Audit
        The result of ``assess``.

    Returns
    -------
    str
        A sentence for each of the first questions. Empty without gold.

    Examples
    --------
    >>> import subjlab
    >>> summarize_gold(subjlab.assess(subjlab.load("clinic")))
    ''
    """
    sentences = []
    for question, rows in list(audit.gold.groupby("question", sort=False))[
        :MAX_SUMMARIZED_QUESTIONS
    ]:
        clauses = [
            f"the {kind} has {format_performance(row)}"
            for kind in (CONSENSUS_NAME, MODEL_NAME)
            for _, row in rows[rows["kind"] == kind].iterrows()
        ]
        first, medians = rows.iloc[0], rows[rows["kind"] == "rater"][["rmse", "accuracy"]].median()
        if pd.notna(first["rmse"]):
            baseline = (
                f"the median rater has {medians['rmse']:.2f}, and a constant "
                f"{first['chance_rmse']:.2f}"
            )
        else:
            baseline = (
                f"the median rater has {medians['accuracy']:.0%}, and the commonest answer "
                f"{first['chance_accuracy']:.0%}"
            )
        items = format_count(first["items"], "item")
        sentences.append(
            f"On {question}, against the truth of {items}, {'; '.join([*clauses, baseline])}."
        )
    return " ".join(sentences)


def summarize_candidates(results: pd.DataFrame) -> str:
    """List the candidates under each verdict, with the questions where they differ.

    Parameters
    ----------
    results : DataFrame
        The result of ``evaluate_candidates``.

    Returns
    -------
    str

    Examples
    --------
    >>> row = {"candidate": "judge", "question": "stars", "verdict": "passes"}
    >>> summarize_candidates(pd.DataFrame([row]))
    'judge can stand in for a rater.'
    """
    sentences = []
    question_count = results["question"].nunique()
    verdicts = results["verdict"].mask(is_trivial_pass(results), TRIVIAL_PASS)
    for verdict, phrase in CANDIDATE_VERDICT_PHRASES.items():
        rows = results[verdicts == verdict]
        questions = rows.groupby("candidate", sort=False)["question"].agg(tuple)
        for names, candidates in questions.groupby(questions, sort=False).groups.items():
            subject = format_name_list(
                (
                    "The trained model" if name == MODEL_NAME else name
                    for name in sorted(candidates, key=lambda name: name != MODEL_NAME)
                ),
                8,
            )
            scope = f" on {format_name_list(names, 3)}" if len(names) < question_count else ""
            sentences.append(f"{subject} {phrase}{scope}.")
    return " ".join(sentences)
