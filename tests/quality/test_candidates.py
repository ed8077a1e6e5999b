"""Candidates have no vote, and the alternative annotator test matches its definition."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import subjlab
from subjlab.datasets import simulate_judges
from subjlab.reporting import summarize_candidates
from tests.io.helpers import expect_input_error

TABLE = simulate_judges().drop(columns="truth")
JUDGES = [name for name in TABLE if name.startswith("judge")]


def read_judges(table=TABLE, **options):
    return subjlab.read_panel(table, rater_columns="q", candidates=JUDGES, **options)


def test_candidates_change_no_other_result():
    audit = subjlab.assess(read_judges())
    expected = subjlab.assess(subjlab.read_panel(TABLE.drop(columns=JUDGES), rater_columns="q"))
    for name in ("labels", "raters", "agreement", "states"):
        pd.testing.assert_frame_equal(getattr(audit, name), getattr(expected, name))
    with expect_input_error("'gpt'", "judge 1"):
        subjlab.read_panel(TABLE, rater_columns="q", candidates="gpt")


@pytest.mark.parametrize("is_ordered", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_result_matches_the_definition(is_ordered, seed):
    rng = np.random.default_rng(seed)
    noise = rng.normal(size=(80, 6)) * [0.3, 0.5, 0.7, 0.9, 1.5, 0.8]
    scores = (rng.normal(3, 1, (80, 1)) + noise).round().clip(1, 5)
    p_values, shares = [], []
    for person in range(5):
        others = np.delete(scores[:, :5], person, axis=1)
        own, judge = (
            -np.mean((others - x) ** 2 if is_ordered else others != x, axis=1)
            for x in (scores[:, [person]], scores[:, [5]])
        )
        lead = (own >= judge).astype(int) - (judge >= own)
        p_values.append(stats.ttest_1samp(lead, 0.2, alternative="less").pvalue)
        shares.append(np.mean(judge >= own))
    table = pd.DataFrame(scores).add_prefix("r").reset_index(names="item")
    panel = subjlab.read_panel(
        table, rater_columns="q", candidates="r5", named=() if is_ordered else "q"
    )
    row = subjlab.evaluate_candidates(panel).iloc[0]
    assert row.winning_rate == np.mean(stats.false_discovery_control(p_values, method="by") <= 0.05)
    assert row.advantage_probability == pytest.approx(np.mean(shares))


def test_verdicts_depend_on_power_and_groups():
    assert set(subjlab.evaluate_candidates(read_judges(), 0.1)["verdict"]) == {"fails"}
    assert set(subjlab.evaluate_candidates(read_judges(TABLE[:20]))["verdict"]) == {
        "too few ratings"
    }
    equal = TABLE[:32].assign(
        **dict.fromkeys(JUDGES, simulate_judges()["truth"][:32] ^ (np.arange(32) % 6 == 0))
    )
    copies = read_judges(pd.concat([equal] * 20).assign(item=range(640)))
    assert subjlab.evaluate_candidates(copies, 0.05)["verdict"][0] == "passes"
    grouped = replace(copies, groups=np.arange(640) % 32)
    assert subjlab.evaluate_candidates(grouped, 0.05)["verdict"][0] == "too few ratings"


def test_bias_is_the_excess_over_the_people():
    row = subjlab.evaluate_candidates(read_judges(TABLE.assign(**{"judge 1": 1}))).iloc[0]
    assert row.bias == pytest.approx(1 - TABLE.filter(like="person").to_numpy().mean())
    assert row.bias_low > 0


def test_candidate_ratings_serve_as_features():
    panel = read_judges(candidate_features=True)
    assert panel.features.columns.tolist() == [f"{name}: q" for name in JUDGES]
    assert panel.distinct_group_count == 300
    assert subjlab.evaluate_candidates(panel)["candidate"].tolist() == [*JUDGES, "model"]


def test_plan_sends_people_the_items_on_which_the_candidates_are_likely_wrong():
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=400)
    # The judge's "c" is a guess, and its other answers are right.
    judge = np.where(rng.random(400) < 0.25, 2, truth)
    names = np.array(list("abc"), object)
    table = pd.DataFrame({"item": range(400), "llm": names[judge]})
    table["ann"] = table["bo"] = np.where(np.arange(400) < 120, names[truth], None)
    batch = subjlab.plan(subjlab.read_panel(table, rater_columns="q", candidates="llm"), 40)
    assert np.mean(judge[batch["item"]] == 2) > 0.75 > 0.55 > np.mean(judge == 2)


def test_pass_on_a_rare_state_is_shown_to_be_no_better_than_a_constant():
    table = TABLE.assign(**dict.fromkeys(TABLE.columns[1:], 0))
    table.loc[:9, ["person 1", "person 2", "person 3"]] = 1
    results = subjlab.evaluate_candidates(read_judges(table))
    assert results["chance_advantage"].tolist() == pytest.approx([290 / 300] * 4)
    assert "constant answer passes too" in summarize_candidates(results)
