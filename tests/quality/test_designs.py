"""Designs in which a plain correlation or alpha would give a wrong verdict."""

import numpy as np
import pandas as pd
import pytest

import subjlab
from subjlab.reporting import list_rater_actions, summarize_raters


@pytest.mark.parametrize("top_score", [1, 4])
def test_random_teams_with_different_habits_do_not_agree(top_score):
    items = np.arange(400).repeat(3)
    scores = np.random.default_rng(0).binomial(top_score, np.where(items % 2, 0.8, 0.15))
    table = pd.DataFrame({"item": items, "rater": items % 2 * 3 + np.arange(1200) % 3, "q": scores})
    state = subjlab.assess(subjlab.read_panel(table)).states.iloc[0]
    assert state["alpha"] > 0.3
    assert state["verdict"] == "raters disagree"


def test_rater_who_reverses_half_of_the_scales_is_reversed():
    rng = np.random.default_rng(1)
    scores = (3 + rng.normal(size=(150, 1, 4)) + rng.normal(0, 0.5, (150, 5, 4))).round().clip(1, 5)
    scores[:, 0, :2] = 6 - scores[:, 0, :2]
    index = pd.MultiIndex.from_product([range(150), list("abcde")], names=["item", "rater"])
    table = pd.DataFrame(scores.reshape(-1, 4), index).add_prefix("q").reset_index()
    (action,) = list_rater_actions(subjlab.assess(subjlab.read_panel(table)))
    assert action.text == "Ask a which way round they read q0, q1: it looks reversed."


def read_lead_design(lead_accuracy, accuracies):
    rng = np.random.default_rng(0)
    truth, raters = rng.integers(2, size=500), np.arange(500) % 5
    tables = [
        pd.DataFrame(
            {"item": range(500), "rater": names, "q": truth ^ (rng.random(500) > accuracy)}
        )
        for names, accuracy in (
            ("lead", lead_accuracy),
            (np.array(list("abcde"))[raters], np.array(accuracies)[raters]),
        )
    ]
    return subjlab.read_panel(tables)


@pytest.mark.parametrize("lead_accuracy", [0.1, 0.5])
def test_second_readers_are_not_blamed_for_the_lead(lead_accuracy):
    panel = read_lead_design(lead_accuracy, [0.9] * 5)
    audit = subjlab.assess(panel)
    assert set(audit.raters["verdict"]) == set(audit.rater_states["verdict"]) == {"too few ratings"}
    assert "compared only with lead" in summarize_raters(panel, audit)


def test_lead_whom_others_support_shows_a_random_reader():
    raters = subjlab.assess(read_lead_design(0.9, [0.5, 0.9, 0.9, 0.9, 0.9])).raters
    assert raters["verdict"].tolist() == ["no better than chance", *["reliable"] * 5]
    assert raters["rater"][0] == "a"
