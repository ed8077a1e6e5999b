"""The final labels, and verdicts on ordered questions."""

import krippendorff
import numpy as np
import pandas as pd
import pytest
from scipy.stats import f_oneway
from sklearn.metrics import roc_auc_score

from subjlab import assess, read_panel
from subjlab.core.intervals import compute_concordance_interval
from subjlab.datasets import simulate_scores

pytestmark = pytest.mark.filterwarnings("error")


def read_columns(**questions):
    """Read (items, raters) arrays, one for each question."""
    columns = {name: pd.DataFrame(rows).stack() for name, rows in questions.items()}
    return read_panel(pd.DataFrame(columns).rename_axis(["item", "rater"]))


def test_labels_have_one_row_per_item_and_question_in_the_users_terms():
    panel = read_columns(
        mood=[["Agree"] * 3, ["Strongly disagree", "Disagree", "Neutral"]],
        ok=[[1, 1, 0], [None] * 3],
        size=[[10.5, 11.5, 12.5], [40.25] * 3],
        tags=[["a;b", "b;a", "a"], ["(none)", "(none)", "b"]],
    )
    labels = assess(panel).labels
    assert labels["question"].tolist() == ["mood", "ok", "size", "tags"] * 2
    expected = ["Agree", 1, 11.5, "a;b", "Disagree", "-", 40.25, "(none)"]
    assert labels["label"].fillna("-").tolist() == expected
    assert labels["score"].fillna(-1).tolist() == pytest.approx([4, -1, 11.5, -1, 2, -1, 40.25, -1])
    assert labels["ratings"].tolist() == [3, 3, 3, 3, 3, 0, 3, 3]


def test_likert_question_is_usable_even_if_threshold_leaves_one_class():
    panel = simulate_scores(300, mean_fraction=0.9, severity=0.2).panel
    (state,) = assess(panel).states.itertuples()
    assert state.verdict == "usable" and "concordance" in state.reason


def test_consistent_raters_with_different_severities_agree():
    truth = np.random.default_rng(0).integers(4, 8, 60)
    (state,) = assess(read_columns(s=np.c_[truth - 3, truth, truth + 3])).states.itertuples()
    assert state.alpha < 0 and state.corrected_alpha > 0.9
    assert state.verdict == "raters agree" and "severity" in state.reason


def test_few_items_with_many_raters_get_verdicts():
    rng = np.random.default_rng(0)

    def rate(spread):
        scores = (
            5 + spread * rng.normal(size=(6, 1)) + rng.normal(size=29) + rng.normal(size=(6, 29))
        )
        return scores.round().clip(0, 10)

    audit = assess(read_columns(**{f"q{n}": rate(2) for n in range(6)}, same=rate(0)))
    assert audit.states["verdict"].tolist() == ["raters agree"] * 6 + ["raters disagree"]
    assert set(audit.raters["verdict"]) == {"reliable"}


def test_f_ratio_and_continuous_alpha_match_libraries():
    rng = np.random.default_rng(0)
    sizes = np.exp(rng.normal(size=(20, 1)) + rng.normal(0, 0.3, (20, 4)))
    marks = (sizes > 1).astype(int)
    states = assess(read_columns(mark=marks, size=sizes)).states.set_index("state")
    assert states["f_ratio"]["mark"] == pytest.approx(f_oneway(*marks).statistic)
    expected = krippendorff.alpha(sizes.T, level_of_measurement="interval")
    assert states["alpha"]["size"] == pytest.approx(expected)


def test_concordance_weights_pairs_by_their_gap_and_is_auc_for_binary_targets():
    # The pairs' gaps are 1, 4 and 3, and only the first is in the wrong order.
    concordance, _, _ = compute_concordance_interval(*np.array([[1, 2, 5], [2, 1, 3], [0, 1, 2]]))
    assert concordance == pytest.approx(7 / 8)
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=100)
    scores = (labels + rng.normal(size=100)).round(1)
    concordance, low, high = compute_concordance_interval(labels, scores, np.arange(100))
    assert low < concordance == pytest.approx(roc_auc_score(labels, scores)) and concordance < high
