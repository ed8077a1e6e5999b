"""Dai's procedure on a panel, compared with single fits and chance-level controls."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import subjlab
from subjlab.datasets.simulation import simulate_clinic
from subjlab.experiments import dai_study, dai_tables


def test_evaluate_in_sample_matches_classifier_fitted_per_pair():
    panel = subjlab.load("clinic")
    pairs = dai_study.sample_pairs(dai_study.list_rater_state_pairs(panel), 5, 500)
    outcomes, _ = dai_study.evaluate_in_sample(panel, pairs, ["svm", "discriminant"])
    assert len(outcomes) == 10
    for row in outcomes.itertuples():
        reference = subjlab.QoSTDClassifier(row.model).fit(*panel.xy(row.state, row.rater))
        expected = (reference.qostd_, reference.rounds_[0].con)
        assert (row.qostd, row.con) == pytest.approx(expected, nan_ok=True)
        assert row.gave_up == reference.gave_up_


def test_held_out_logits_do_not_leak_group_effects():
    states = {f"unrelated {index}": (0.5, 0.0) for index in range(8)}
    panel = simulate_clinic(200, 25, raters={"a": (0.99, 0)}, states=states).panel
    pairs = dai_study.list_rater_state_pairs(panel)
    logits = dai_study.predict_held_out_logits(panel, pairs, ["svm"], max_rounds=1)
    aucs = dai_tables.compute_round_aucs(panel, logits)
    assert aucs[["round 1", "recommended"]].mean().max() < 0.56
    first_run = logits[logits["state"] == aucs["state"][0]]
    expected_auc = roc_auc_score(first_run["degree"] > 0, first_run["round 1"])
    assert aucs["round 1"][0] == pytest.approx(expected_auc)
    groups = panel.groups[panel.items.get_indexer(logits["item"])]
    assert logits.groupby(groups)["fold"].nunique().max() == 1


def test_shuffle_features_permutes_features_and_preserves_ratings():
    panel = subjlab.load("clinic")
    control = dai_study.shuffle_features(panel)
    assert np.array_equal(control.scores, panel.scores)
    original, shuffled = panel.features.iloc[:, 0], control.features.iloc[:, 0]
    assert sorted(original) == sorted(shuffled)
    assert (original == shuffled).mean() < 0.2


@pytest.mark.parametrize(
    ("max_pairs", "max_items", "parameter"), [(-1, 50, "max_pairs"), (5, 2.5, "max_items")]
)
def test_sample_pairs_rejects_invalid_limits(max_pairs, max_items, parameter):
    with pytest.raises(subjlab.InputError, match=parameter):
        dai_study.sample_pairs([], max_pairs, max_items)
