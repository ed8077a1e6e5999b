"""Alpha and raw agreement, against the krippendorff package and known values."""

import krippendorff
import numpy as np
import pandas as pd
import pytest

from subjlab.core.panel import make_panel
from subjlab.core.splits import BLOCK_COUNT
from subjlab.core.votes import QuestionVotes
from subjlab.quality.agreement import compute_agreement

pytestmark = pytest.mark.filterwarnings("error")


def compute_matrix_agreement(scores, named=False):
    """Return the agreement table of a (raters, items) matrix, as scores or as named answers."""
    column = pd.DataFrame(np.transpose(scores)).stack()
    if named:
        column = column.map("c{}".format, na_action="ignore")
    panel = make_panel(column.to_frame("s"))
    item_blocks = np.arange(len(panel.items)) % BLOCK_COUNT
    return compute_agreement(QuestionVotes.from_panel(panel, 0), item_blocks)


def simulate_scores(seed, missing_fraction):
    """Return a (4, 60) matrix of the unevenly spaced scores 0, 1, 4 and 9."""
    rng = np.random.default_rng(seed)
    scores = np.round(rng.normal(1, 1, 60) + rng.normal(0, 0.7, (4, 60))).clip(0, 3) ** 2
    return np.where(rng.random(scores.shape) < missing_fraction, np.nan, scores)


def compute_reference_alpha(scores, level):
    return krippendorff.alpha(scores, level_of_measurement=level)


@pytest.mark.parametrize("missing_fraction", [0, 0.3, 0.6])
def test_graded_alpha_matches_ordinal_reference(missing_fraction):
    scores = simulate_scores(0, missing_fraction)
    row = compute_matrix_agreement(scores).iloc[0]
    assert row["alpha"] == pytest.approx(compute_reference_alpha(scores, "ordinal"))
    assert row["alpha_low"] < row["alpha"] < row["alpha_high"]
    assert row["shared_items"] == np.sum(np.isfinite(scores).sum(axis=0) > 1)


@pytest.mark.parametrize("missing_fraction", [0, 0.3, 0.6])
def test_named_alpha_matches_nominal_reference(missing_fraction):
    scores = simulate_scores(1, missing_fraction)
    table = compute_matrix_agreement(scores, named=True)
    expected_alphas = [
        compute_reference_alpha(np.where(np.isnan(scores), np.nan, scores == answer), "nominal")
        for answer in (0, 1, 4, 9)
    ]
    assert table["alpha"].tolist() == pytest.approx(expected_alphas)
    expected_question_alpha = compute_reference_alpha(scores, "nominal")
    assert table["question_alpha"].tolist() == pytest.approx([expected_question_alpha] * 4)


def test_raw_agreement_uses_binarized_scores():
    assert compute_matrix_agreement([[0, 1, 2, 0], [0, 3, 0, 0]])["raw_agreement"][0] == 0.75


def test_alpha_is_one_for_perfect_agreement():
    assert compute_matrix_agreement([[0, 1, 2, 0]] * 3)["alpha"][0] == pytest.approx(1)


@pytest.mark.parametrize("scores", [[[2, 2, 2]] * 2, [[0, 1, 2]], [[0, np.nan], [np.nan, 1]]])
def test_alpha_is_nan_for_constant_ratings_or_no_shared_items(scores):
    assert np.isnan(compute_matrix_agreement(scores)["alpha"][0])


def test_alpha_interval_covers_population_value():
    samples = [simulate_scores(seed, 0.3) for seed in range(100)]
    population_alpha = compute_reference_alpha(np.hstack(samples), "ordinal")
    table = pd.concat(map(compute_matrix_agreement, samples))
    is_covered = (table["alpha_low"] < population_alpha) & (population_alpha < table["alpha_high"])
    assert is_covered.mean() >= 0.88
