"""Format result tables as plain-English paragraphs for the report and the command line."""

from collections.abc import Hashable, Iterable

import pandas as pd
from scipy.cluster.hierarchy import DisjointSet

from subjlab.active.planning import PlanKind
from subjlab.core.panel import Panel
from subjlab.core.text import format_count, format_name_list
from subjlab.quality.audit import Audit
from subjlab.quality.states import MIN_CLASS_COUNT
from subjlab.quality.verdict_revisions import find_lead_rater
from subjlab.quality.verdicts import EXCLUDED_RATER_VERDICTS, RaterVerdict, StateVerdict

# A smaller value is 0 but for rounding errors.
MAX_DECIMALS = 6
# The interval must end this far below the state's median reliability, so that a state that is
# difficult for all raters is not attributed to one.
MIN_RELIABILITY_DEFICIT = 0.1
# A rater with this multiple of an even share of the doubtful ratings is named.
LOPSIDED_MULTIPLE = 2
# Keeps the summary of a large crowd short.
MAX_LISTED_BLOCKS = 3
# State names can be whole survey questions. Above this total length, only one is listed.
MAX_STATE_LIST_CHARACTERS = 150

STATE_VERDICT_LABELS = {
    StateVerdict.USABLE: "Usable",
    StateVerdict.RATERS_AGREE: "The raters agree",
    StateVerdict.NEEDS_MORE_RATERS: "Each item needs more raters",
    StateVerdict.NOT_PREDICTED: "Not predicted by the features",
    StateVerdict.RATERS_DISAGREE: "The raters disagree",
    StateVerdict.TOO_FEW_RATINGS: "Too few ratings to judge",
}
RATER_VERDICT_LABELS = {
    RaterVerdict.REVERSED: "Reversed, so check which way round they read the scale",
    RaterVerdict.CHANCE_LEVEL: "No better than chance",
    RaterVerdict.WEAK: "Weak, with under half the usual reliability",
    RaterVerdict.DIFFERENT: "Consistent, but unlike the others",
    RaterVerdict.TOO_FEW_RATINGS: "Too few shared ratings to judge",
}
PLAN_KIND_LABELS = {
    PlanKind.NEW_ITEM: "on new items",
    PlanKind.SECOND_OPINION: "as second opinions",
    PlanKind.OVERLAP: "to judge little-known raters",
}


def format_signed(value: float) -> str:
    """Format three decimals, or as many more as show the sign of a small ``value``."""
    decimals = next((count for count in range(3, MAX_DECIMALS + 1) if round(value, count)), 3)
    # The "z" option formats a value that rounds to negative zero as +0.000.
    return f"{value:+z.{decimals}f}"


def format_estimate(mean: float, low: float, high: float) -> str:
    """Format a signed estimate and its 95% interval to at least three decimals.

    Parameters
    ----------
    mean : float
        The point estimate.
    low, high : float
        The interval's bounds. If ``low`` is NaN, the interval is omitted.

    Returns
    -------
    str

    Examples
    --------
    >>> format_estimate(0.012, -0.003, 0.027)
    '+0.012 (95% interval -0.003 to +0.027)'
    """
    mean_text, low_text, high_text = map(format_signed, (mean, low, high))
    return mean_text if pd.isna(low) else f"{mean_text} (95% interval {low_text} to {high_text})"


def format_state_list(panel: Panel, states: Iterable[Hashable], max_count: int = 5) -> str:
    """List up to ``max_count`` of ``states``, using a question's name if all its states occur."""
    selected_states, names = set(states), []
    for question in panel.questions:
        matches = [state for state in question.states if state in selected_states]
        names += [question.name] if matches == question.states else matches
    character_count = sum(len(str(name)) for name in names[:max_count])
    return format_name_list(names, 1 if character_count > MAX_STATE_LIST_CHARACTERS else max_count)


def summarize_states(panel: Panel, audit: Audit) -> str:
    """List the states under each verdict.

    Parameters
    ----------
    panel : Panel
        The audited panel.
    audit : Audit
        The result of ``assess(panel)``.

    Returns
    -------
    str
        One sentence for each verdict that occurs, after a warning if no state is usable.

    Examples
    --------
    >>> import subjlab
    >>> panel = subjlab.read_panel(pd.DataFrame({"item": [1, 2], "rater": "A", "pain": [0, 1]}))
    >>> summarize_states(panel, subjlab.assess(panel))
    'No state is usable yet. Too few ratings to judge (1 of 1): pain.'
    """
    table, sentences = audit.states, []
    if not table["verdict"].isin([StateVerdict.USABLE, StateVerdict.RATERS_AGREE]).any():
        sentences.append("No state is usable yet.")
    for verdict, label in STATE_VERDICT_LABELS.items():
        if len(states := table["state"][table["verdict"] == verdict]):
            names = format_state_list(panel, states, 8)
            sentences.append(f"{label} ({len(states)} of {len(table)}): {names}.")
    return " ".join(sentences)


def summarize_raters(panel: Panel, audit: Audit) -> str:
    """List the raters under each verdict, with warnings on reversed scales and single states.

    Parameters
    ----------
    panel : Panel
        The audited panel.
    audit : Audit
        The result of ``assess(panel)``.

    Returns
    -------
    str
        The verdicts, or the reason that there are none.

    Examples
    --------
    >>> import subjlab
    >>> panel = subjlab.read_panel(pd.DataFrame({"item": [1, 2], "rater": "A", "pain": [0, 1]}))
    >>> summarize_raters(panel, subjlab.assess(panel))
    'There is one rater. Judging a rater needs a second one on some of the same items.'
    """
    table = audit.raters
    if panel.anonymous:
        return "The readings are anonymous, so no person is judged."
    if len(table) < 2:
        return "There is one rater. Judging a rater needs a second one on some of the same items."
    sentences = []
    for verdict, label in RATER_VERDICT_LABELS.items():
        if len(raters := table["rater"][table["verdict"] == verdict]):
            names = format_name_list(raters, 3)
            sentences.append(f"{label} ({len(raters):,} of {len(table):,}): {names}.")
    reliable_count = (table["verdict"] == RaterVerdict.RELIABLE).sum()
    if reliable_count == len(table):
        sentences.append(f"All {len(table):,} raters are reliable.")
    elif reliable_count:
        sentences.append(f"Reliable: the other {reliable_count:,}.")
    for block in list_shared_error_blocks(audit)[:MAX_LISTED_BLOCKS]:
        sentences.append(
            f"The raters {format_name_list(block, 8)} share errors, so they share a vote. If they "
            "are models, name them in candidates (--candidates), and they will have none."
        )
    if rater_states := find_unreliable_rater_states(audit):
        names = format_name_list(rater_states, 3)
        sentences.append(
            f"Reliable overall, but reversed or no better than chance on some states: {names}."
        )
    lead_index = find_lead_rater(panel)
    if lead_index is not None and (table["verdict"] == RaterVerdict.TOO_FEW_RATINGS).all():
        sentences.append(
            f"Everyone is compared only with {panel.raters[lead_index]}, and nobody clearly "
            "agrees. To see who is at fault, have the others rate some of the same items."
        )
    if len(table) == 2:
        sentences.append("With two raters, a disagreement cannot show which of them is at fault.")
    return " ".join(sentences)


def list_shared_error_blocks(audit: Audit) -> list[list[Hashable]]:
    """Return the sets of raters whom shared errors connect, largest first."""
    pairs = audit.rater_pairs[audit.rater_pairs["shares_errors"]]
    blocks = DisjointSet(pd.unique(pairs[["rater", "other_rater"]].to_numpy().ravel()).tolist())
    for rater, other_rater in zip(pairs["rater"], pairs["other_rater"], strict=True):
        blocks.merge(rater, other_rater)
    return sorted((sorted(block, key=str) for block in blocks.subsets()), key=len, reverse=True)


def find_unreliable_rater_states(audit: Audit) -> list[str]:
    """Return "rater (states)" for reliable raters at chance level and below a state's median."""
    table = audit.rater_states[audit.rater_states["verdict"] != RaterVerdict.TOO_FEW_RATINGS]
    median_reliability = table.groupby("state")["reliability"].transform("median")
    reliable_raters = audit.raters["rater"][audit.raters["verdict"] == RaterVerdict.RELIABLE]
    unreliable = table[
        table["rater"].isin(reliable_raters)
        & table["verdict"].isin(EXCLUDED_RATER_VERDICTS)
        & (table["high"] < median_reliability - MIN_RELIABILITY_DEFICIT)
    ]
    return [
        f"{rater} ({format_name_list(rows['state'], 1)})"
        for rater, rows in unreliable.groupby("rater")
    ]


def summarize_recheck(panel: Panel, audit: Audit) -> str:
    """Count the ratings in ``audit.urgent``, and describe the first.

    Parameters
    ----------
    panel : Panel
        The audited panel.
    audit : Audit
        The result of ``assess(panel)``.

    Returns
    -------
    str

    Examples
    --------
    >>> import subjlab
    >>> panel = subjlab.read_panel(pd.DataFrame({"item": [1, 2], "rater": "A", "pain": [0, 1]}))
    >>> summarize_recheck(panel, subjlab.assess(panel))
    'No rating stands out as doubtful.'
    """
    table = audit.urgent
    ratings = table.dropna(subset="rater")
    sentences = []
    if len(ratings):
        first, counts = ratings.iloc[0], ratings["rater"].value_counts()
        attribution = "" if len(panel.raters) < 2 else f" by {first['rater']}"
        sentences.append(
            f"Probably wrong: {len(ratings):,} of {format_count(panel.rating_count, 'rating')}. "
            f"Start with {first['state']} on item {first['item']}{attribution}: {first['reason']}."
        )
        is_lopsided = counts.iloc[0] >= max(
            LOPSIDED_MULTIPLE * len(ratings) / len(panel.raters), MIN_CLASS_COUNT
        )
        if is_lopsided and not panel.anonymous:
            sentences.append(f"{counts.index[0]} gave {counts.iloc[0]:,} of them.")
    else:
        sentences.append("No rating stands out as doubtful.")
    if tie_count := len(table) - len(ratings):
        sentences.append(f"To adjudicate: {format_count(tie_count, 'tie')}.")
    if len(table) < len(audit.recheck):
        sentences.append("Raters who are reversed or no better than chance are not counted.")
    return " ".join(sentences)


def summarize_next_batch(batch: pd.DataFrame, budget: int) -> str:
    """Count a plan's rows by kind.

    Parameters
    ----------
    batch : DataFrame
        The result of ``active.build_plan``, whose column ``kind`` holds ``PlanKind`` values.
    budget : int
        The requested row count. If ``batch`` is shorter, a further sentence says why.

    Returns
    -------
    str

    Examples
    --------
    >>> summarize_next_batch(pd.DataFrame({"kind": [PlanKind.NEW_ITEM, PlanKind.OVERLAP]}), 2)
    'The next batch has 2 rows: 1 on new items, 1 to judge little-known raters.'
    """
    if batch.empty:
        return "Nothing is left to rate: every rater has rated every item. Add items or raters."
    counts_text = ", ".join(
        f"{row_count:,} {label}"
        for kind, label in PLAN_KIND_LABELS.items()
        if (row_count := (batch["kind"] == kind).sum())
    )
    suffix = " No more pairs of item and rater are free." if len(batch) < budget else ""
    return f"The next batch has {format_count(len(batch), 'row')}: {counts_text}.{suffix}"
