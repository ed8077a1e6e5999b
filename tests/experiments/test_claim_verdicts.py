"""The verdict rule and the summary of claims, on known values."""

import numpy as np
import pandas as pd
import pytest

from subjlab.experiments import ClaimVerdict, summarize_claims, tabulate_verdicts_by_interpretation
from subjlab.experiments.claim_verdicts import decide_claim_verdict
from subjlab.experiments.claims import EVIDENCE_COLUMNS


@pytest.fixture
def evidence():
    rows = [
        ("B", "default", "lidc", 0.25, 0.1, 0.4),
        ("B", "default", "clinic", 0.12345, -0.0001, 0.2468),
        ("B", "same verdict", "lidc", 0.1, -0.1, 0.3),
        ("B", "same verdict", "clinic", 0.3, 0.2, 0.4),
        ("B", "other verdict", "lidc", 0.3, 0.2, 0.4),
        ("B", "no interval", "lidc", 0.3, np.nan, np.nan),
        ("A", "default", "lidc", -0.2, -0.3, -0.1),
        ("A", "default", "clinic", 0.5, np.nan, np.nan),
        ("C", "default", None, np.nan, np.nan, np.nan),
    ]
    return pd.DataFrame(rows, columns=EVIDENCE_COLUMNS)


@pytest.mark.parametrize(
    ("intervals", "expected"),
    [
        ([(0.1, 0.3), (0.2, 0.4)], "holds"),
        ([(0.1, 0.3), (np.nan, np.nan)], "holds"),
        ([(0.1, 0.3), (0.0, 0.2)], "holds in part"),
        ([(0.1, 0.3), (-0.3, -0.1)], "holds in part"),
        ([(-0.85, 1.0), (-0.42, 0.09)], "inconclusive"),
        ([(1e-12, 0.2)], "inconclusive"),
        ([(-0.3, -0.1), (-0.1, 0.1)], "doesn't hold"),
        ([(0.0, 1e-12)], "doesn't hold"),
        ([(np.nan, np.nan)], "can't be tested"),
    ],
)
def test_decide_claim_verdict(intervals, expected):
    evidence = pd.DataFrame(intervals, columns=["low", "high"])
    assert decide_claim_verdict(evidence) is ClaimVerdict(expected)


@pytest.mark.parametrize(
    ("effect_bounds", "excess_bounds", "expected"),
    [
        ((0.01, 0.06), (0.01, 0.03), "holds"),
        ((0.01, 0.06), (-0.03, 0.02), "inconclusive"),
        ((0.01, 0.06), (np.nan, np.nan), "inconclusive"),
        ((0.01, 0.06), (-0.03, -0.01), "doesn't hold"),
        ((-0.01, 0.06), (0.01, 0.03), "inconclusive"),
        ((-0.06, -0.01), (0.01, 0.03), "doesn't hold"),
    ],
)
def test_effect_must_exceed_both_zero_and_control(effect_bounds, excess_bounds, expected):
    columns = ["low", "high", "excess_low", "excess_high"]
    evidence = pd.DataFrame([(*effect_bounds, *excess_bounds)], columns=columns)
    assert decide_claim_verdict(evidence.assign(shuffled=0.04)) is ClaimVerdict(expected)


def test_summary_reports_excess_only_where_control_is_measured():
    row = {"reading": "default", "data": "lidc", "effect": 0.035, "low": 0.01, "high": 0.06}
    control = {"shuffled": 0.04, "excess": -0.005, "excess_low": -0.03, "excess_high": 0.02}
    evidence = pd.concat(
        [pd.DataFrame([{"claim": "A", **row, **control}]), pd.DataFrame([{"claim": "B", **row}])]
    )
    assert summarize_claims(evidence)[["verdict", "evidence"]].values.tolist() == [
        ["inconclusive", "lidc: 0.035 (0.010 to 0.060), excess -0.005 (-0.030 to 0.020)"],
        ["holds", "lidc: 0.035 (0.010 to 0.060)"],
    ]


def test_tabulate_verdicts_by_interpretation_known_values(evidence):
    assert tabulate_verdicts_by_interpretation(evidence).values.tolist() == [
        ["B", "default", "holds in part"],
        ["B", "same verdict", "holds in part"],
        ["B", "other verdict", "holds"],
        ["B", "no interval", "can't be tested"],
        ["A", "default", "doesn't hold"],
        ["C", "default", "can't be tested"],
    ]


def test_summarize_claims_known_values(evidence):
    # The lower bound -0.0001 keeps its sign, which the verdict depends on.
    effects = "lidc: 0.250 (0.100 to 0.400); clinic: 0.123 (-0.000 to 0.247)"
    assert summarize_claims(evidence).fillna("missing").values.tolist() == [
        ["B", "holds in part", effects, "1 of 2"],
        ["A", "doesn't hold", "lidc: -0.200 (-0.300 to -0.100)", "missing"],
        ["C", "can't be tested", "missing", "missing"],
    ]


@pytest.mark.parametrize("tabulate", [summarize_claims, tabulate_verdicts_by_interpretation])
def test_tables_hold_verdicts_as_plain_strings(tabulate, evidence):
    assert {type(verdict) for verdict in tabulate(evidence)["verdict"]} == {str}
