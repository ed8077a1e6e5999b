"""Gold: how it is read, what it informs, and the comparison with it."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from sklearn.metrics import confusion_matrix

import subjlab
from subjlab.core.group_means import compute_proportion_interval
from subjlab.datasets import simulate_judges, simulate_scores
from subjlab.models import predict_held_out_answers
from subjlab.reporting import summarize_gold
from tests.io.helpers import expect_input_error

WIDE = simulate_judges(90).iloc[:, :5]
LONG = WIDE.melt(["item", "truth"], var_name="rater", value_name="spam")
RATINGS, TRUTHS = LONG.drop(columns="truth"), WIDE[["item", "truth"]]


def test_every_source_of_gold_gives_the_same_panel(tmp_path):
    TRUTHS.to_csv(tmp_path / "truth.csv", index=False)
    panels = [
        subjlab.read_panel(LONG, gold="truth"),
        subjlab.read_panel(RATINGS, gold=TRUTHS),
        subjlab.read_panel(RATINGS, gold=TRUTHS.replace({"truth": {0: "no", 1: "yes"}})),
        subjlab.read_panel(RATINGS, gold=str(tmp_path / "truth.csv")),
        subjlab.read_panel(RATINGS, TRUTHS, gold="truth"),
        subjlab.read_panel(WIDE, rater_columns="spam", gold="truth"),
    ]
    for panel in panels:
        assert (panel.states, len(panel.raters), panel.features.shape[1]) == (["spam"], 3, 0)
        assert panel.gold[:, 0].tolist() == WIDE["truth"].tolist()


def test_invalid_gold_is_refused():
    with expect_input_error("truth.cvs", "not a file, a column or a rater"):
        subjlab.read_panel(RATINGS, gold="truth.cvs")
    with expect_input_error("no item in common"):
        subjlab.read_panel(RATINGS, gold=TRUTHS.assign(item=TRUTHS["item"] + 100))
    with expect_input_error("row 0", "the gold '7'"):
        subjlab.read_panel(RATINGS, gold=TRUTHS.assign(truth=7))
    with expect_input_error("names no question"):
        subjlab.read_panel(RATINGS.assign(rude=RATINGS["spam"]), gold=TRUTHS)


def test_rater_rows_match_scikit_learn_and_scipy():
    audit = subjlab.assess(subjlab.read_panel(LONG, gold="truth"))
    expected = confusion_matrix(WIDE["truth"], WIDE["person 1"])
    row = audit.gold.set_index("rater").loc["person 1"]
    assert [row.specificity, row.sensitivity] == pytest.approx(
        expected.diagonal() / expected.sum(1)
    )
    interval = binomtest(int(expected.trace()), 90).proportion_ci(method="wilson")
    assert (row.accuracy_low, row.accuracy_high) == pytest.approx(tuple(interval), abs=1e-4)
    counts = audit.gold_confusion.query("rater == 'person 1'")["count"]
    assert counts.tolist() == expected.ravel().tolist()
    assert audit.labels["label"].tolist() == WIDE["truth"].tolist()
    assert len(audit.recheck) == (LONG["spam"] != LONG["truth"]).sum()
    assert "against the truth of 90 items" in summarize_gold(audit)


def test_copies_in_a_group_do_not_narrow_an_interval():
    hits = np.arange(40) % 4 > 0
    expected = compute_proportion_interval(hits, np.arange(40))
    assert compute_proportion_interval(hits.repeat(5), np.arange(40).repeat(5)) == pytest.approx(
        expected
    )


def test_nothing_is_measured_on_gold_that_it_learnt_from():
    rng = np.random.default_rng(0)
    features = pd.DataFrame(rng.normal(size=(90, 30))).add_prefix("x").reset_index(names="item")
    panel = subjlab.read_panel(
        RATINGS, features, gold=TRUTHS.assign(truth=rng.integers(2, size=90))
    )
    gold = subjlab.assess(panel).gold.set_index("rater")
    assert gold.loc[["consensus", "model"], "accuracy"].max() < 0.68
    answers = predict_held_out_answers(panel, subjlab.PanelClassifier())
    assert np.mean((answers["probability"] > 0.5) == answers["label"]) < 0.68


def test_gold_overrules_a_majority_that_is_wrong():
    table = simulate_judges().assign(expert=lambda table: table["truth"])
    table[["a", "b", "c"]] = np.random.default_rng(1).integers(2, size=(300, 1)).repeat(3, axis=1)
    table = table[["item", "expert", "a", "b", "c"]]
    gold = table[["item", "expert"]][:100]
    audit = subjlab.assess(subjlab.read_panel(table, rater_columns="spam", gold=gold))
    assert audit.raters["rater"].iloc[-1] == "expert"
    assert np.mean(audit.labels["label"][100:] == table["expert"][100:]) > 0.9


def test_true_scores_remove_the_panel_bias_and_train_without_ratings():
    simulation = simulate_scores(120, mean_fraction=0.4)
    source = simulation.panel
    ratings = pd.DataFrame(
        {"item": source.item_indices, "rater": source.rater_indices, "q": source.scores[:, 0]}
    )
    truths = simulation.truth["score"] + 1
    gold = pd.DataFrame({"item": range(40), "q": truths[:40].to_numpy()})
    panel = subjlab.read_panel(ratings[ratings["item"] > 4], source.features, gold=gold)
    assert len(panel.training_indices) == 120
    audit = subjlab.assess(panel)
    assert audit.labels["score"][:40].tolist() == pytest.approx(gold["q"].tolist())
    assert np.mean(audit.labels["score"][40:] - truths[40:]) == pytest.approx(0, abs=0.2)
    assert audit.gold.query("kind == 'rater'")["bias"].mean() == pytest.approx(-1, abs=0.2)


def test_yes_or_no_truth_of_a_scale_gives_sensitivity_at_the_cut():
    table = pd.DataFrame({"item": range(6), "rater": "ann", "suspicion": [1, 2, 4, 5, 4, 3]})
    table["histology"] = ["benign"] * 3 + ["malignant"] * 3
    row = subjlab.assess(subjlab.read_panel(table, gold="histology")).gold.iloc[-1]
    assert [row.sensitivity, row.specificity] == pytest.approx([2 / 3, 2 / 3])
    assert np.isnan(row.rmse)
