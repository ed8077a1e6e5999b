"""Simulated panels on which naive consensus and verdicts go wrong."""

import numpy as np
import pandas as pd
import pytest

import subjlab
from subjlab.reporting import summarize_raters


def simulate_answers(accuracies, seed=0, item_count=300, prevalence=0.5):
    rng = np.random.default_rng(seed)
    truth = (rng.random(item_count) < prevalence).astype(int)
    is_right = rng.random((item_count, len(accuracies))) < accuracies
    return truth, np.where(is_right, truth[:, None], 1 - truth[:, None]).astype(float)


def make_panel(answers, features=None):
    table = pd.DataFrame(answers).add_prefix("r").reset_index(names="item")
    return subjlab.read_panel(
        table.melt("item", var_name="rater", value_name="q").dropna(), features
    )


def get_verdicts(answers):
    raters = subjlab.assess(make_panel(answers)).raters
    return raters.sort_values("rater")["verdict"].tolist()


def test_copying_raters_are_named_and_share_a_vote():
    gains = []
    for seed in range(5):
        truth, answers = simulate_answers([0.7, 0.7, 0.8, 0.8, 0.8], seed)
        answers[:240, 1] = answers[:240, 0]
        panel = make_panel(answers)
        audit = subjlab.assess(panel)
        pairs = audit.rater_pairs
        assert pairs[pairs["shares_errors"]].iloc[:, :3].to_numpy().tolist() == [["r0", "r1", 300]]
        assert pairs["agreement"][0] == pytest.approx(np.mean(answers[:, 0] == answers[:, 1]))
        assert audit.raters["rater"].iloc[-1] not in ("r0", "r1")
        assert "r0, r1 share errors" in summarize_raters(panel, audit)
        majority = answers.mean(axis=1) > 0.5
        gains.append(np.mean(audit.labels["label"] == truth) - np.mean(majority == truth))
    assert np.mean(gains) > 0


@pytest.mark.parametrize("seed", range(5))
def test_identical_random_raters_do_not_condemn_experts(seed):
    _, answers = simulate_answers([0.9, 0.9, 0.5], seed, 100)
    assert get_verdicts(answers[:, [0, 1, 2, 2]])[:2] == ["reliable"] * 2


def test_independent_raters_share_no_errors():
    for seed in range(10):
        _, answers = simulate_answers([0.95, 0.95, 0.8, 0.7, 0.6, 0.6], seed, 100)
        assert not subjlab.assess(make_panel(answers)).rater_pairs["shares_errors"].any()


def test_unopposed_votes_of_one_sided_raters_stand():
    answers = np.full((50, 6), np.nan)
    answers[:32, :3], answers[28:, 3:] = 0, 1
    labels = subjlab.assess(make_panel(answers)).labels["label"]
    assert labels[:28].eq(0).all()
    assert labels[32:].eq(1).all()


def test_confidence_is_calibrated_with_features_and_blank_for_one_rater():
    truth, answers = simulate_answers([0.65] * 5, item_count=600)
    noise = np.random.default_rng(1).normal(size=600)
    features = pd.DataFrame({"item": range(600), "x": 2 * truth + noise})
    labels = subjlab.assess(make_panel(answers, features)).labels
    assert labels["confidence"].mean() == pytest.approx(np.mean(labels["label"] == truth), abs=0.05)
    assert subjlab.assess(make_panel(answers[:, :1], features)).labels["confidence"].isna().all()


def test_few_items_do_not_overturn_a_majority():
    for seed in range(10):
        truth, answers = simulate_answers([0.85] * 3, seed, 14)
        features = pd.DataFrame({"item": range(14), "x": np.random.default_rng(seed).normal(truth)})
        probability = subjlab.assess(make_panel(answers, features)).consensus["panel_probability"]
        assert ((probability > 0.5) == (answers.mean(axis=1) > 0.5)).all()


@pytest.mark.parametrize("seed", range(10))
def test_adjudicator_of_split_items_is_not_condemned(seed):
    _, answers = simulate_answers([0.8, 0.8, 0.98], seed, 400)
    answers[answers[:, 0] == answers[:, 1], 2] = np.nan
    assert set(get_verdicts(answers)) <= {"reliable", "too few ratings"}


def test_newcomers_who_get_their_items_from_plan_are_not_condemned():
    verdicts = []
    for seed in range(20):
        _, complete = simulate_answers([0.8] * 3 + [0.85] * 2, seed, 200)
        answers = np.where(np.arange(5) < 3, complete, np.nan)
        batch = subjlab.plan(make_panel(answers), 60, raters=["r3", "r4"])
        cells = batch["item"].to_numpy(), batch["rater"].str[1].astype(int).to_numpy()
        answers[cells] = complete[cells]
        verdicts += get_verdicts(answers)[3:]
    assert verdicts.count("no better than chance") <= 0.03 * len(verdicts)


def test_weak_and_random_raters():
    _, answers = simulate_answers([0.9, 0.9, 0.9, 0.58, 0.5], item_count=1000)
    assert get_verdicts(answers) == ["reliable"] * 3 + ["weak", "no better than chance"]


@pytest.mark.parametrize("rater_count", [3, 6])
def test_reversed_rater_is_named_and_the_state_stands(rater_count):
    rng = np.random.default_rng(0)
    scores = (
        (rng.normal(3, 1, (100, 1)) + rng.normal(0, 0.5, (100, rater_count))).round().clip(1, 5)
    )
    scores[:, 0] = 6 - scores[:, 0]
    assert get_verdicts(scores) == ["reversed"] + ["reliable"] * (rater_count - 1)
    assert subjlab.assess(make_panel(scores)).states["verdict"][0] == "raters agree"


def test_low_agreement_needs_more_raters():
    # 65 of 100 balanced items agree, so alpha is about 0.3, and k = 2 * 0.7 / 0.3 rounds up to 5.
    answers = np.repeat([[0, 0], [1, 1], [0, 1], [1, 0]], [65, 65, 35, 35], axis=0)
    state = subjlab.assess(make_panel(answers)).states.iloc[0]
    assert (state["verdict"], state["raters_needed"]) == ("needs more raters", 5)
    assert "needs 5 raters" in state["reason"]


def test_two_raters_have_equal_reliability():
    first = np.random.default_rng(0).integers(0, 3, 90)
    words = np.array(["green", "turning", "ripe"])
    raters = subjlab.assess(make_panel(np.c_[words[first], words[(first + 1).clip(0, 2)]])).raters
    assert raters["reliability"][0] == pytest.approx(raters["reliability"][1])


def test_tie_is_one_item_to_adjudicate():
    answers = np.array([[0, 0], [1, 1]] * 15 + [[0, 1]])
    (row,) = subjlab.assess(make_panel(answers)).recheck.itertuples()
    assert (row.item, row.rater, row.doubt) == (30, None, 0.5)


def test_most_listed_ratings_are_wrong():
    truth, answers = simulate_answers([0.85] * 4)
    listed = subjlab.assess(make_panel(answers)).recheck.dropna(subset="rater")
    assert len(listed) > 50
    assert np.mean(listed["given"] != truth[listed["item"]]) > 0.85


def test_features_never_overrule_unanimous_raters_on_a_rare_state():
    rng = np.random.default_rng(0)
    truth = np.arange(600) < 30
    answers = (truth[:, None] & (rng.random((600, 3)) < 0.8)).astype(float)
    looks_present = truth | (np.arange(600) == 599)
    features = pd.DataFrame({"item": range(600), "x": rng.normal(8 * looks_present)})
    audit = subjlab.assess(make_panel(answers, features))
    assert audit.labels["label"].iloc[-1] == 0
    assert 599 not in set(audit.recheck["item"])


def test_unanimous_reversed_raters_stand_with_low_confidence():
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=600)
    is_right = rng.random((600, 8)) < [0.9] * 6 + [0.1] * 2
    table = pd.DataFrame(np.where(is_right, truth[:, None], 1 - truth[:, None]), dtype=float)
    table.iloc[:30, :6] = np.nan
    panel = subjlab.read_panel(table.add_prefix("r").reset_index(names="item"), rater_columns="q")
    labels = subjlab.assess(panel).labels[:30][(table[6] == table[7])[:30]]
    assert (labels["label"] == table[6][labels.index]).all()
    assert labels["confidence"].between(0.5, 0.75).all()
