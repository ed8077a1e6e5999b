"""The things to do that open a report. Each is one sentence, computed from a result table."""

from collections.abc import Hashable, Iterable
from enum import IntEnum, auto
from typing import NamedTuple

import pandas as pd

from subjlab.core.panel import Panel
from subjlab.core.text import format_count, format_name_list
from subjlab.quality.audit import Audit
from subjlab.quality.gold import MODEL_NAME
from subjlab.quality.verdicts import CandidateVerdict, RaterVerdict, StateVerdict
from subjlab.reporting.gold_summaries import is_trivial_pass
from subjlab.reporting.summaries import format_state_list, list_shared_error_blocks

# Keeps each sentence within three lines on a phone.
MAX_NAME_COUNT = 2


class Priority(IntEnum):
    """The kinds of action, most important first. The next batch is always among the first five."""

    REVERSED_RATERS = auto()
    DISAGREEMENT = auto()
    POOR_RATERS = auto()
    CANDIDATES = auto()
    NEXT_BATCH = auto()
    SHARED_ERRORS = auto()
    MORE_RATERS = auto()
    RECHECK = auto()
    FEATURES = auto()
    LABELS = auto()


class Action(NamedTuple):
    """A sentence, and its rank among the things to do."""

    priority: Priority
    text: str


def format_raters(names: Iterable[Hashable]) -> str:
    """List raters. A bare number would not read as a person."""
    names = (f"rater {name}" if str(name).isdigit() else name for name in names)
    return format_name_list(names, MAX_NAME_COUNT)


def list_question_actions(panel: Panel, audit: Audit) -> list[Action]:
    """Return what to do about the questions.

    Parameters
    ----------
    panel : Panel
        The audited panel.
    audit : Audit
        The result of ``assess(panel)``.

    Returns
    -------
    list of Action

    Examples
    --------
    >>> import subjlab
    >>> panel = subjlab.load("lidc")
    >>> list_question_actions(panel, subjlab.assess(panel))[0].text
    'Have 7 raters score each item on sphericity: the label is not yet reliable.'
    """
    templates = {
        Priority.DISAGREEMENT: (
            [StateVerdict.RATERS_DISAGREE],
            "Define {names} more clearly: the raters disagree.",
        ),
        Priority.MORE_RATERS: (
            [StateVerdict.NEEDS_MORE_RATERS],
            "Have {count:.0f} raters score each item on {names}: the label is not yet reliable.",
        ),
        Priority.FEATURES: (
            [StateVerdict.NOT_PREDICTED],
            "Find better features for {names}: these do not predict it.",
        ),
        Priority.LABELS: (
            [StateVerdict.USABLE, StateVerdict.RATERS_AGREE],
            "Use the final labels for {names}.",
        ),
    }
    actions = []
    for priority, (verdicts, template) in templates.items():
        rows = audit.states[audit.states["verdict"].isin(verdicts)]
        if len(rows):
            names = format_state_list(panel, rows["state"], MAX_NAME_COUNT)
            text = template.format(names=names, count=rows["raters_needed"].max())
            actions.append(Action(priority, text))
    return actions


def list_rater_actions(audit: Audit) -> list[Action]:
    """Return what to do about the raters.

    Parameters
    ----------
    audit : Audit
        The result of ``assess``.

    Returns
    -------
    list of Action

    Examples
    --------
    >>> import subjlab
    >>> list_rater_actions(subjlab.assess(subjlab.load("lidc")))
    []
    """
    raters, actions = audit.raters.set_index("rater")["verdict"], []
    if len(names := raters.index[raters == RaterVerdict.REVERSED]):
        rows = audit.rater_states[audit.rater_states["rater"].isin(names)]
        states = rows["state"][rows["verdict"] == RaterVerdict.REVERSED].unique()
        is_partial = 0 < len(states) < rows["state"].nunique()
        scale = format_name_list(states, MAX_NAME_COUNT) if is_partial else "the scale"
        text = f"Ask {format_raters(names)} which way round they read {scale}: it looks reversed."
        actions.append(Action(Priority.REVERSED_RATERS, text))
    poor = raters[raters.isin([RaterVerdict.CHANCE_LEVEL, RaterVerdict.WEAK])]
    if len(poor):
        verdicts = " or ".join(sorted(set(poor), reverse=True))
        text = f"Retrain or replace {format_raters(poor.index)}: {verdicts}."
        actions.append(Action(Priority.POOR_RATERS, text))
    if blocks := list_shared_error_blocks(audit):
        text = f"Find out why {format_raters(blocks[0])} make the same errors. Are they models?"
        actions.append(Action(Priority.SHARED_ERRORS, text))
    return actions


def list_recheck_actions(audit: Audit) -> list[Action]:
    """Return the action on doubtful ratings and ties, if there are any.

    Parameters
    ----------
    audit : Audit
        The result of ``assess``.

    Returns
    -------
    list of Action

    Examples
    --------
    >>> import subjlab
    >>> len(list_recheck_actions(subjlab.assess(subjlab.load("lidc"))))
    1
    """
    rating_count = audit.urgent["rater"].count()
    tie_count, tasks = len(audit.urgent) - rating_count, []
    if rating_count:
        tasks.append(f"re-check {format_count(rating_count, 'doubtful rating')}")
    if tie_count:
        tasks.append(f"adjudicate {format_count(tie_count, 'tie')}")
    return [Action(Priority.RECHECK, f"{' and '.join(tasks).capitalize()}.")] if tasks else []


def list_batch_actions(batch: pd.DataFrame) -> list[Action]:
    """Return the action on the next batch, unless it is empty.

    Parameters
    ----------
    batch : DataFrame
        The result of ``plan``.

    Returns
    -------
    list of Action

    Examples
    --------
    >>> list_batch_actions(pd.DataFrame({"item": [7, 7]}))[0].text
    'Rate next: a batch of 2 ratings on 1 item.'
    """
    if batch.empty:
        return []
    items = format_count(batch["item"].nunique(), "item")
    text = f"Rate next: a batch of {format_count(len(batch), 'rating')} on {items}."
    return [Action(Priority.NEXT_BATCH, text)]


def list_candidate_actions(results: pd.DataFrame) -> list[Action]:
    """Return whether to let a candidate rate. It must pass on every question.

    Parameters
    ----------
    results : DataFrame
        The result of ``evaluate_candidates``.

    Returns
    -------
    list of Action

    Examples
    --------
    >>> row = {"candidate": "llm", "verdict": "passes", "advantage_probability": 0.9}
    >>> list_candidate_actions(pd.DataFrame([row]))[0].text
    'Let llm stand in for a rater: it passes the test.'
    """
    results = results[results["candidate"] != MODEL_NAME]
    if results.empty:
        return []
    candidates = results["candidate"]
    is_trivial = is_trivial_pass(results)
    has_passed = (
        ((results["verdict"] == CandidateVerdict.PASSES) & ~is_trivial).groupby(candidates).all()
    )
    if has_passed.any():
        best = results["advantage_probability"].groupby(candidates).mean()[has_passed].idxmax()
        suffix = f", as the best of {has_passed.sum()} that do" if has_passed.sum() > 1 else ""
        text = f"Let {best} stand in for a rater: it passes the test{suffix}."
    elif (results["verdict"] == CandidateVerdict.FAILS).any():
        text = "Keep people rating: no candidate passes the test on every question."
        passed = results[(results["verdict"] == CandidateVerdict.PASSES) & ~is_trivial]
        if len(passed):
            best = passed["candidate"].value_counts().index[0]
            questions = passed["question"][passed["candidate"] == best]
            text += f" {best} passes on {format_name_list(questions, MAX_NAME_COUNT)}."
    elif is_trivial.any():
        text = "Test the candidates with a smaller epsilon: a constant answer passes too."
    else:
        text = "Have two people rate more items: there are too few to test the candidates."
    return [Action(Priority.CANDIDATES, text)]
