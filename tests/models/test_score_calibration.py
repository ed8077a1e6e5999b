"""Predicted scores and their conformal intervals."""

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

from subjlab import PanelClassifier
from subjlab.datasets import simulate_scores
from subjlab.models.analysis import get_analysis
from subjlab.models.score_calibration import compute_conformal_quantile

pytestmark = pytest.mark.filterwarnings("error")


def test_conformal_quantile_known_values():
    errors = np.arange(1.0, 20)
    # The rank is ceil(0.9 * (19 + 1)), and eight groups are too few for 90%.
    assert compute_conformal_quantile(errors, np.arange(19)) == 18
    assert compute_conformal_quantile(errors[:8], np.arange(8)) == np.inf


def test_large_group_counts_once():
    errors, groups = np.r_[np.zeros(500), np.arange(1.0, 19)], np.r_[np.zeros(500), 1:19]
    assert compute_conformal_quantile(errors, groups) == 17


@pytest.mark.parametrize("estimator", [None, LinearRegression(), LogisticRegression()])
@pytest.mark.parametrize("scale", [(1, 5), (0, 100)])
def test_intervals_cover_new_items_and_low_items_are_not_present(scale, estimator):
    panel = simulate_scores(1500, scale=scale).panel
    model = PanelClassifier(estimator, per_rater=False).fit(
        panel.select_rows(panel.item_indices < 400)
    )
    truth, features = get_analysis(panel).consensus.score[400:, 0], panel.features[400:]
    predicted = model.predict_scores(features)
    assert predicted["item"].tolist() == features.index.tolist()
    assert 0.86 < np.mean((predicted["low"] <= truth) & (truth <= predicted["high"])) < 0.95
    assert np.sqrt(np.mean((predicted["score"] - truth) ** 2)) < 0.85 * truth.std()
    assert scale[0] <= predicted["low"].min() and predicted["high"].max() <= scale[1]
    answers = model.predict(features)["score"].to_numpy()
    assert "present" in answers
    assert "present" not in answers[predicted["score"] < np.mean(scale)]


def test_item_without_features_gets_whole_scale():
    panel = simulate_scores(100).panel
    model = PanelClassifier(per_rater=False).fit(panel)
    predicted = model.predict_scores(panel.features[:1] * np.nan)
    assert predicted[["low", "high"]].to_numpy().tolist() == [[1, 5]]
