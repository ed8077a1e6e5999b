"""Subsampling curves and the table of gains from more items."""

import re

import numpy as np
import pandas as pd
import pytest

import subjlab
from subjlab.datasets.simulation import simulate_clinic
from subjlab.experiments import sample_size
from subjlab.reporting import summarize_required_ratings


def test_item_gains_report_measured_aucs_and_possible_answers():
    states = {"clear": (0.5, 0.99), "fair": (0.5, 0.85), "unrelated": (0.5, 0.0)}
    panel = simulate_clinic(200, 200, raters={"a": (0.99, 0)}, states=states).panel
    curves = sample_size.evaluate_item_subsamples(panel)
    gains = sample_size.tabulate_item_gains(panel, curves, 0.1).set_index("state")
    assert gains["answers"][["clear", "unrelated"]].tolist() == ["both", "neither"]
    aucs = curves[curves["state"] == "fair"].groupby("items")["auc"].mean()
    assert gains.loc["fair"].drop("answers").to_dict() == pytest.approx(
        {"auc_at_half": aucs[80], "auc_now": aucs[160]}
    )


def test_summary_names_states_lacking_an_answer_and_gives_no_rating_count():
    table = pd.DataFrame({"state": ["pain", "fever"], "answers": ["both", "absent only"]})
    summary = summarize_required_ratings(table.assign(auc_at_half=0.7, auc_now=0.8))
    assert "fever" in summary
    assert "pain" not in summary
    assert "cannot say how many" in summary
    assert re.findall(r"\d+(?:\.\d+)?", summary) == ["0.70", "0.80"]


def test_state_has_both_answers_only_if_neither_threshold_is_at_its_limit(monkeypatch):
    def fit_with_fixed_thresholds(model, panel):
        model.thresholds_ = np.array([[0.2, 0.0, 0.2, 0.0], [0.8, 0.8, 1.0, 1.0]])
        return model

    monkeypatch.setattr(subjlab.PanelClassifier, "fit", fit_with_fixed_thresholds)
    states = dict.fromkeys(["both", "present only", "absent only", "neither"], (0.5, 0.9))
    panel = simulate_clinic(states=states).panel
    assert sample_size.find_possible_answers(panel, 0.1) == {state: state for state in states}


def test_held_out_auc_increases_with_ratings_per_item():
    table = sample_size.evaluate_rating_subsamples(subjlab.load("clinic"))
    curve = table.groupby("ratings_per_item")["auc"].mean()
    assert curve.index.tolist() == [0.75, 1.5, 2.25, 3]
    assert curve.is_monotonic_increasing
    assert curve.iloc[0] > 0.5
