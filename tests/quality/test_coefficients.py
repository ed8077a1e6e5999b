"""Agreement coefficients against published examples, other libraries and their definitions."""

import itertools
import tracemalloc

import krippendorff
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import cohen_kappa_score

from subjlab.core.panel import make_panel
from subjlab.core.questions import (
    BinaryQuestion,
    ContinuousQuestion,
    MultilabelQuestion,
    NominalQuestion,
    OrdinalQuestion,
)
from subjlab.core.splits import BLOCK_COUNT, assign_group_folds
from subjlab.core.votes import QuestionVotes
from subjlab.quality.agreement import compute_agreement
from subjlab.quality.coefficients import build_agreement_table

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

LEVELS = (1, 2, 3, 4, 5)
BINARY = BinaryQuestion(name="q", low=1, high=2, present_above=1)
NOMINAL = NominalQuestion(name="q", answers=LEVELS)
ORDINAL = OrdinalQuestion(name="q", low=1, high=5, present_above=3, levels=LEVELS)
CONTINUOUS = ContinuousQuestion(name="q", low=-np.inf, high=np.inf, present_above=0)
ICCS = ["icc_1_1", "icc_2_1", "icc_3_1", "icc_1_k", "icc_2_k", "icc_3_k"]
BOUNDS = ["value", "low", "high"]


def parse_matrix(text):
    """Return (items, raters) scores from one word per item, in which a dot is a missing rating."""
    return np.array([[np.nan if c == "." else int(c) for c in word] for word in text.split()])


KRIPPENDORFF_EXAMPLE = parse_matrix("11.1 2232 3333 3333 2222 1234 4444 1121 2222 .555 ..11 ..3.")
FLEISS_DIAGNOSES = parse_matrix(
    "444444 222555 233335 555555 222444 113333 333355 113334 114444 555555 144444 124444 222333 "
    "144444 224445 333335 111455 111112 224444 133555 555555 244444 224555 114444 144445 222224 "
    "111155 224444 133333 555555"
)


def stack_matrix(matrix, question):
    ratings = pd.DataFrame(matrix).stack().dropna().to_frame("q")
    return ratings if question is CONTINUOUS else ratings.astype(int)


def build_table(matrix, question, **options):
    panel = make_panel(stack_matrix(matrix, question), questions=[question], **options)
    return build_agreement_table(panel).set_index("coefficient")


def simulate_matrix(seed, item_count=40, rater_count=4, missing_fraction=0.0):
    rng = np.random.default_rng(seed)
    latent = rng.normal(3, 1, (item_count, 1)) + rng.normal(0, 0.3, rater_count)
    matrix = np.rint(rng.normal(latent, 0.7)).clip(1, 5)
    return np.where(rng.random(matrix.shape) < missing_fraction, np.nan, matrix)


def test_shrout_and_fleiss_example():
    matrix = [[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]]
    table = build_table(matrix, CONTINUOUS).loc[ICCS]
    assert_allclose(table["value"], [0.166, 0.290, 0.715, 0.443, 0.620, 0.909], atol=5e-4)
    # The bounds are those of R's psych::ICC.
    assert_allclose(table["low"], [-0.133, 0.019, 0.342, -0.884, 0.071, 0.676], atol=5e-4)
    assert_allclose(table["high"][:4], [0.72, 0.76, 0.95, 0.91], atol=5e-3)


def test_fleiss_diagnoses_example():
    table = build_table(FLEISS_DIAGNOSES, NOMINAL)
    assert table.loc["fleiss_kappa", "value"] == pytest.approx(0.4302445, abs=1e-7)


def test_krippendorff_example_with_missing_ratings_matches_irrcac():
    table = build_table(KRIPPENDORFF_EXAMPLE, NOMINAL)
    expected = {
        "percent_agreement": 0.81818,
        "krippendorff_alpha": 0.74342,
        "fleiss_kappa": 0.76117,
        "gwet_ac": 0.77544,
    }
    assert table["value"].to_dict() == pytest.approx(expected, abs=1e-5)
    assert set(table["items"]) == {11}


def test_gwet_abstractors_example():
    matrix = np.repeat([[1, 1], [2, 2], [2, 3], [3, 2], [3, 3]], [13, 20, 7, 4, 56], axis=0)
    table = build_table(matrix, NominalQuestion(name="q", answers=(1, 2, 3)))
    assert_allclose(table["value"], [0.89, 0.7972585, 0.7962397, 0.7964094, 0.8493305], atol=1e-7)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("question", "weights"), [(NOMINAL, None), (ORDINAL, "quadratic")])
def test_cohen_kappa_matches_scikit_learn(seed, question, weights):
    matrix = simulate_matrix(seed, rater_count=2, missing_fraction=0.1)
    shared = matrix[~np.isnan(matrix).any(axis=1)].astype(int)
    expected = cohen_kappa_score(*shared.T, labels=LEVELS, weights=weights)
    assert build_table(matrix, question).loc["cohen_kappa", "value"] == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("question", "metric"), [(NOMINAL, "nominal"), (ORDINAL, "ordinal"), (CONTINUOUS, "interval")]
)
def test_alpha_matches_krippendorff_package(seed, question, metric):
    matrix = simulate_matrix(seed, missing_fraction=0.4)
    expected = krippendorff.alpha(matrix.T, level_of_measurement=metric)
    actual = build_table(matrix, question).loc["krippendorff_alpha", "value"]
    assert actual == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(3))
def test_fleiss_kappa_matches_statsmodels(seed):
    inter_rater = pytest.importorskip("statsmodels.stats.inter_rater")
    matrix = simulate_matrix(seed)
    expected = inter_rater.fleiss_kappa(inter_rater.aggregate_raters(matrix)[0])
    assert build_table(matrix, NOMINAL).loc["fleiss_kappa", "value"] == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore:The inplace keyword")  # Raised inside pingouin.
@pytest.mark.parametrize("missing_fraction", [0, 0.05])
def test_iccs_and_intervals_match_pingouin(missing_fraction):
    pingouin = pytest.importorskip("pingouin")
    matrix = simulate_matrix(0, missing_fraction=missing_fraction)
    ratings = stack_matrix(matrix, CONTINUOUS).reset_index(names=["item", "rater"])
    expected = pingouin.intraclass_corr(ratings, "item", "rater", "q", nan_policy="omit")
    # pingouin drops incomplete items from the one-way ICCs too, and rounds bounds to 2 decimals.
    rows = [1, 2, 4, 5] if missing_fraction else list(range(6))
    actual = build_table(matrix, ORDINAL).loc[ICCS].iloc[rows]
    assert_allclose(actual["value"], expected["ICC"][rows])
    assert_allclose(actual[["low", "high"]], np.stack(expected["CI95"][rows]), atol=5e-3)


@pytest.mark.parametrize("seed", range(3))
def test_weighted_coefficients_match_weight_matrix_definition(seed):
    matrix = simulate_matrix(seed, missing_fraction=0.4)
    counts = (matrix[:, :, None] == LEVELS).sum(axis=1)
    counts = counts[counts.any(axis=1)]
    weights = 1 - np.subtract.outer(LEVELS, LEVELS) ** 2 / 16
    shared = counts[counts.sum(axis=1) > 1]
    sizes = shared.sum(axis=1)
    observed = np.mean(np.sum(shared * (shared @ weights - 1), axis=1) / (sizes * (sizes - 1)))
    prevalence = np.mean(counts / counts.sum(axis=1, keepdims=True), axis=0)
    chance = np.array(
        [prevalence @ weights @ prevalence, weights.sum() / 20 * prevalence @ (1 - prevalence)]
    )
    values = build_table(matrix, ORDINAL)["value"]
    assert_allclose(values[["fleiss_kappa", "gwet_ac"]], (observed - chance) / (1 - chance))
    assert values["percent_agreement"] == build_table(matrix, NOMINAL)["value"].iloc[0]


def test_one_way_icc_recovers_true_value_with_unequal_raters():
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(4000, 1)) + rng.normal(size=(4000, 8))
    matrix[rng.random(matrix.shape) < 0.6] = np.nan
    table = build_table(matrix, CONTINUOUS)
    assert list(table.index) == ["krippendorff_alpha", "icc_1_1", "icc_1_k"]
    assert table.loc["icc_1_1", "value"] == pytest.approx(0.5, abs=0.03)


def test_grouped_intervals_cover_true_values():
    rng = np.random.default_rng(0)
    groups, covered = pd.Series(np.arange(300) // 10), []
    for _ in range(100):
        effects = rng.normal(size=(30, 1)) + 0.9 * rng.normal(size=(30, 3))
        matrix = effects[groups] + np.sqrt(0.19) * rng.normal(size=(300, 3))
        table = build_table(matrix, CONTINUOUS, groups=groups).iloc[:4]
        covered.append((table["low"] < 0.5) & (table["high"] > 0.5))
    assert np.mean(covered, axis=0).min() > 0.87


@pytest.mark.parametrize("question", [NOMINAL, ORDINAL])
def test_groups_widen_intervals_of_duplicated_items(question):
    matrix = np.repeat(simulate_matrix(0, 30, 2), 16, axis=0)
    grouped = build_table(matrix, question, groups=pd.Series(np.arange(len(matrix)) // 16))
    ungrouped = build_table(matrix, question)
    assert_allclose(grouped["value"], ungrouped["value"])
    assert (grouped["high"] - grouped["low"] > ungrouped["high"] - ungrouped["low"]).all()


@pytest.mark.parametrize("question", [NOMINAL, ORDINAL, CONTINUOUS])
def test_identical_retests_change_nothing(question):
    matrix = simulate_matrix(1, rater_count=2)
    ratings = stack_matrix(matrix, question)
    panel = make_panel(pd.concat([ratings, ratings[::3], ratings[::6]]), questions=[question])
    assert_allclose(build_agreement_table(panel)[BOUNDS], build_table(matrix, question)[BOUNDS])


@pytest.mark.parametrize("question", [BINARY, NOMINAL, ORDINAL, CONTINUOUS])
def test_alpha_matches_state_table_with_conflicting_retests(question):
    matrices = [simulate_matrix(0).clip(1, question.high if question is BINARY else 5)]
    matrices.append(matrices[0][::-1][:10])
    panel = make_panel(pd.concat(stack_matrix(m, question) for m in matrices), questions=[question])
    blocks = assign_group_folds(panel.groups, BLOCK_COUNT)
    expected = compute_agreement(QuestionVotes.from_panel(panel, 0), blocks).iloc[0]
    actual = build_agreement_table(panel).set_index("coefficient").loc["krippendorff_alpha"]
    assert actual["value"] == pytest.approx(expected["question_alpha"])
    if question is not NOMINAL:
        assert actual["low"] == pytest.approx(expected["alpha_low"])


def test_conflicting_retests_split_one_vote():
    index = pd.MultiIndex.from_arrays([[0, 0, 0, 1, 1], [0, 0, 1, 0, 1]])
    panel = make_panel(pd.DataFrame({"q": [1, 2, 1, 3, 3]}, index), questions=[NOMINAL])
    assert build_agreement_table(panel)["value"][0] == pytest.approx(0.75)


@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1, 1e8)])
def test_score_units_do_not_matter(scale, offset):
    matrix = simulate_matrix(0)
    actual = build_table(matrix * scale + offset, CONTINUOUS)
    assert_allclose(actual[BOUNDS], build_table(matrix, CONTINUOUS)[BOUNDS], atol=1e-6)


@pytest.mark.parametrize(
    ("question", "rater_count", "missing_fraction", "anonymous", "expected"),
    [
        (NOMINAL, 2, 0, False, "cohen_kappa"),
        (NOMINAL, 2, 0, True, "fleiss_kappa"),
        (NOMINAL, 4, 0, False, "fleiss_kappa"),
        (NOMINAL, 4, 0.3, False, "krippendorff_alpha"),
        (ORDINAL, 2, 0, False, "cohen_kappa"),
        (ORDINAL, 4, 0, False, "krippendorff_alpha"),
        (CONTINUOUS, 4, 0, False, "icc_2_1"),
        (CONTINUOUS, 4, 0.1, False, "icc_1_1"),
        (CONTINUOUS, 4, 0, True, "icc_1_1"),
    ],
)
def test_recommendation_follows_design(
    question, rater_count, missing_fraction, anonymous, expected
):
    matrix = simulate_matrix(0, 40, rater_count, missing_fraction)
    table = build_table(matrix, question, anonymous=anonymous)
    assert list(table.index[table["recommended"]]) == [expected]


def test_anonymous_readings_omit_coefficients_that_identify_raters():
    matrix = simulate_matrix(0, rater_count=2)
    named, anonymous = (build_table(matrix, ORDINAL, anonymous=flag) for flag in (False, True))
    omitted = set(named.index) - set(anonymous.index)
    assert omitted == {"cohen_kappa", "icc_2_1", "icc_3_1", "icc_2_k", "icc_3_k"}


def test_multilabel_question_has_rows_for_each_label():
    ratings = pd.DataFrame([["a;b", "a"], ["b", "b"], ["a", "a"]]).stack().to_frame("q")
    question = MultilabelQuestion(name="q", labels=("a", "b"), separator=";")
    table = build_agreement_table(make_panel(ratings, questions=[question]))
    recommended = table[table["recommended"]].set_index("question")["value"]
    assert recommended.to_dict() == pytest.approx({"q=a": 1, "q=b": 0.4})


@pytest.mark.parametrize("question", [BINARY, NOMINAL, ORDINAL, CONTINUOUS])
class TestDegenerateInput:
    @pytest.mark.parametrize("text", ["1 2 1", "1. .2 2."])
    def test_no_overlap_gives_no_rows(self, question, text):
        table = build_table(parse_matrix(text), question)
        assert table.empty
        assert table["recommended"].dtype == bool

    def test_constant_ratings_give_nan(self, question):
        table = build_table(np.ones((5, 3)), question)
        assert table.drop(["percent_agreement", "gwet_ac"], errors="ignore")["value"].isna().all()
        assert table["low"].isna().all()

    @pytest.mark.parametrize("groups", [None, pd.Series([0, 0, 1])])
    def test_tiny_panels_give_ordered_bounds(self, question, groups):
        for first, second, third in itertools.product(["11", "12"], ["21", "22", "1."], ["", "12"]):
            table = build_table(parse_matrix(f"{first} {second} {third}"), question, groups=groups)
            assert table["recommended"].sum() == 1
            assert not np.isinf(table[BOUNDS]).any(axis=None)
            assert not (table["low"] > table["value"]).any()
            assert not (table["high"] < table["value"]).any()


@pytest.mark.parametrize(
    "question", [NominalQuestion(name="q", answers=tuple(range(2000))), CONTINUOUS]
)
def test_memory_is_linear_in_ratings(question):
    rng, rating_count = np.random.default_rng(0), 30_000
    keys = [np.arange(rating_count) // 3, rng.integers(5000, size=rating_count)]
    ratings = pd.DataFrame({"q": rng.integers(2000, size=rating_count)})
    panel = make_panel(ratings.set_index(keys), questions=[question])
    tracemalloc.start()
    try:
        build_agreement_table(panel)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 500 * rating_count
