"""The rule that turns the evidence for a claim into a verdict, and the tables of verdicts."""

from enum import StrEnum

import numpy as np
import pandas as pd

from subjlab.core.arrays import round_for_ties
from subjlab.experiments.claims import DEFAULT_INTERPRETATION


class ClaimVerdict(StrEnum):
    """The verdicts on a paper's claim. Tables hold their values as plain strings.

    Examples
    --------
    >>> ClaimVerdict.HOLDS_IN_PART == "holds in part"
    True
    """

    HOLDS = "holds"
    HOLDS_IN_PART = "holds in part"
    INCONCLUSIVE = "inconclusive"
    DOES_NOT_HOLD = "doesn't hold"
    UNTESTABLE = "can't be tested"


def decide_dataset_verdicts(evidence: pd.DataFrame) -> pd.Series:
    """Decide the verdict that each row of ``evidence`` supports on its own.

    A claim holds if the effect exceeds both 0 and its value on shuffled labels. This is an
    intersection-union test, so both lower bounds must be positive. It doesn't hold if either upper
    bound is at most 0. A row with no ``shuffled`` value and no ``excess`` has a control of 0.
    """
    columns = ["low", "high", "shuffled", "excess", "excess_low", "excess_high"]
    values = round_for_ties(evidence.reindex(columns=columns).astype(float))
    has_control = values[["shuffled", "excess"]].notna().any(axis=1)
    low = np.minimum(values["low"], values["excess_low"].where(has_control, np.inf))
    high = np.fmin(values["high"], values["excess_high"])
    return pd.Series(ClaimVerdict.INCONCLUSIVE.value, index=evidence.index).case_when(
        [
            (high <= 0, ClaimVerdict.DOES_NOT_HOLD.value),
            (low > 0, ClaimVerdict.HOLDS.value),
            (values["low"].isna(), ClaimVerdict.UNTESTABLE.value),
        ]
    )


def decide_claim_verdict(evidence: pd.DataFrame) -> ClaimVerdict:
    """Combine the verdicts of a claim's data sets, ignoring those that have no interval.

    >>> decide_claim_verdict(pd.DataFrame({"low": [-0.85], "high": [1.0]})).value
    'inconclusive'
    """
    verdicts = set(decide_dataset_verdicts(evidence)) - {ClaimVerdict.UNTESTABLE}
    if not verdicts:
        return ClaimVerdict.UNTESTABLE
    if ClaimVerdict.HOLDS in verdicts:
        return ClaimVerdict.HOLDS if len(verdicts) == 1 else ClaimVerdict.HOLDS_IN_PART
    if ClaimVerdict.DOES_NOT_HOLD in verdicts:
        return ClaimVerdict.DOES_NOT_HOLD
    return ClaimVerdict.INCONCLUSIVE


def tabulate_verdicts_by_interpretation(evidence: pd.DataFrame) -> pd.DataFrame:
    """Decide the verdict on each claim under each interpretation.

    Parameters
    ----------
    evidence : DataFrame
        Rows from ``compute_dai_evidence``, ``compute_ranking_evidence`` or ``compute_he_evidence``.

    Returns
    -------
    DataFrame
        ``claim``, ``reading`` and ``verdict``, a value of ``ClaimVerdict``.

    Examples
    --------
    >>> evidence = pd.DataFrame({"claim": "A", "reading": ["default", "P = 5"], "low": [0.1, -0.1]})
    >>> tabulate_verdicts_by_interpretation(evidence.assign(high=0.3))["verdict"].tolist()
    ['holds', 'inconclusive']
    """
    rows = [
        (claim, interpretation, decide_claim_verdict(group).value)
        for (claim, interpretation), group in evidence.groupby(["claim", "reading"], sort=False)
    ]
    return pd.DataFrame(rows, columns=["claim", "reading", "verdict"])


def format_interval(estimate: float, low: float, high: float) -> str:
    """Format an estimate and its bounds. A negative value that rounds to 0 keeps its sign."""
    return f"{estimate:.3f} ({low:.3f} to {high:.3f})"


def format_effects(evidence: pd.DataFrame) -> str | None:
    """Format each data set's effect and excess. Return None if no row has an interval."""
    descriptions = []
    for _, row in evidence.dropna(subset=["effect", "low", "high"]).iterrows():
        description = f"{row['data']}: {format_interval(*row[['effect', 'low', 'high']])}"
        excess = row.reindex(["excess", "excess_low", "excess_high"])
        if excess.notna().all():
            description += f", excess {format_interval(*excess)}"
        descriptions.append(description)
    return "; ".join(descriptions) or None


def summarize_claims(evidence: pd.DataFrame) -> pd.DataFrame:
    """Summarize each claim under the default interpretation.

    Parameters
    ----------
    evidence : DataFrame
        Rows from ``compute_dai_evidence``, ``compute_ranking_evidence`` or ``compute_he_evidence``.

    Returns
    -------
    DataFrame
        ``claim``, ``verdict``, ``evidence`` (the effects, excesses and intervals as text) and
        ``other_readings_agree``: how many of the other testable interpretations give the same
        verdict. The last two are missing where there is nothing to report.

    Examples
    --------
    >>> evidence = pd.DataFrame({"reading": ["default", "P = 5"], "low": [0.1, -0.1]})
    >>> evidence = evidence.assign(claim="A", data="lidc", effect=0.2, high=0.3)
    >>> summarize_claims(evidence).loc[0].tolist()
    ['A', 'holds', 'lidc: 0.200 (0.100 to 0.300)', '0 of 1']
    """
    verdicts = tabulate_verdicts_by_interpretation(evidence)
    is_alternative = verdicts["reading"] != DEFAULT_INTERPRETATION
    is_testable = verdicts["verdict"] != ClaimVerdict.UNTESTABLE.value
    alternatives = verdicts[is_alternative & is_testable]
    default_evidence = evidence[evidence["reading"] == DEFAULT_INTERPRETATION]
    rows = []
    for claim, claim_evidence in default_evidence.groupby("claim", sort=False):
        verdict = decide_claim_verdict(claim_evidence).value
        agrees = alternatives.loc[alternatives["claim"] == claim, "verdict"] == verdict
        agreement = f"{agrees.sum()} of {len(agrees)}" if len(agrees) else None
        rows.append((claim, verdict, format_effects(claim_evidence), agreement))
    return pd.DataFrame(rows, columns=["claim", "verdict", "evidence", "other_readings_agree"])
