"""The evidence for the papers' claims, on tables whose statistics are derived in comments."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr

import subjlab
from subjlab.core.intervals import compute_mean_interval
from subjlab.experiments import claims, summarize_claims

# The 0.975 quantiles of Student's t distribution, by degrees of freedom.
T_QUANTILES = {1: 12.7062047, 2: 4.3026527}

# In the fixture `outcomes`, QoSTD has the centred ranks -2, 0 and 2 for states a, b and c, twice
# each: a sum of squares of 16. Six distinct ranks have 17.5. Spearman's correlation with a column
# is therefore 2 * (its rank sum in c - its rank sum in a) / sqrt(16 * 17.5).
RANK_NORM = np.sqrt(16 * 17.5)
EXPECTED_DAI_EFFECTS = {
    "QoSTD tracks Con": 2 * ((6 + 3) - (2 + 1)) / RANK_NORM,
    "The weight raises Con": (0.10 + 0.04 - 0.02 + 0.30 + 0.06 + 0.12) / 6,
    "The weight helps most at low QoSTD": -2 * ((1 + 5) - (4 + 6)) / RANK_NORM,
    "The SVM has the higher Con": (0.10 - 0.10 + 0.33) / 3,
    "The discriminant is more sensitive": (0.20 + 0.02 + 0.14) / 3,
    "Retraining raises Con": 0.51 / 6,
    "Retraining helps most at low QoSTD": -2 * ((1 + 2) - (6 + 5)) / RANK_NORM,
}

# By data set and method: the curve means of accuracy and of classes per batch, for seeds 0 and 1.
CURVE_MEANS = {
    ("letter", "margin"): [(0.50, 4), (0.52, 5)],
    ("letter", "density"): [(0.46, 2), (0.50, 3)],
    ("letter", "urd"): [(0.60, 7), (0.60, 6)],
    ("usps", "margin"): [(0.80, 4), (0.80, 5)],
    ("usps", "density"): [(0.82, 2), (0.86, 3)],
    ("usps", "urd"): [(0.84, 5), (0.82, 5)],
    ("pendigits", "margin"): [(0.90, 4), (0.88, 5)],
    ("pendigits", "density"): [(0.90, 2), (0.86, 3)],
    ("pendigits", "urd"): [(0.91, 3), (0.92, 4)],
}
# By claim and data set: the paired differences for seeds 0 and 1.
EXPECTED_HE_DIFFERENCES = {
    ("URD beats margin", "letter"): (0.10, 0.08),
    ("URD beats margin", "usps"): (0.04, 0.02),
    ("URD beats margin", "pendigits"): (0.01, 0.04),
    ("URD beats density", "letter"): (0.14, 0.10),
    ("URD beats density", "usps"): (0.02, -0.04),
    ("URD beats density", "pendigits"): (0.01, 0.06),
    ("Density beats margin", "letter"): (-0.04, -0.02),
    ("Density beats margin", "usps"): (0.02, 0.06),
    ("Density beats margin", "pendigits"): (0.00, -0.02),
    # URD's gain over the baselines' mean is (0.12, 0.09) on letter, (0.03, -0.01) on usps and
    # (0.01, 0.05) on pendigits.
    ("URD gains most with many classes", "letter less digits"): (0.12 - 0.02, 0.09 - 0.02),
    # The baselines' mean class counts are (3, 4).
    ("URD's batches cover more classes", "letter"): (4, 2),
    ("URD's batches cover more classes", "usps"): (2, 1),
    ("URD's batches cover more classes", "pendigits"): (0, 0),
}


@pytest.fixture
def outcomes():
    rows = [
        ("a", "svm", 0.2, 0.50, 0.40, 0.20, 0.02),
        ("b", "svm", 0.5, 0.70, 0.66, 0.05, 0.04),
        ("c", "svm", 0.8, 0.93, 0.95, 0.00, 0.00),
        ("a", "discriminant", 0.2, 0.40, 0.10, 0.15, 0.03),
        ("b", "discriminant", 0.5, 0.80, 0.74, 0.10, 0.00),
        ("c", "discriminant", 0.8, 0.60, 0.48, 0.01, 0.00),
    ]
    columns = ["state", "model", "qostd", "con", "con_ori", "gain", "shuffled_gain"]
    return pd.DataFrame(rows, columns=columns).assign(rater="rater")


@pytest.fixture
def curves():
    rows = [
        (dataset_name, method, seed, accuracy + offset / 100, class_count + offset)
        for (dataset_name, method), means in CURVE_MEANS.items()
        for seed, (accuracy, class_count) in enumerate(means)
        for offset in (-1, 1)
    ]
    return pd.DataFrame(rows, columns=["data", "method", "seed", "accuracy", "classes"])


def compute_two_sample_interval(first, second):
    mean = (first + second) / 2
    half_width = T_QUANTILES[1] * abs(first - second) / 2
    return mean, mean - half_width, mean + half_width


def test_rank_correlation_matches_scipy():
    first, second = pd.Series([1, 2, 2, 5, np.nan, 3]), pd.Series([2, 1, 4, 9, 0, 4])
    expected = spearmanr(first, second, nan_policy="omit")[0]
    assert claims.compute_rank_correlation(first, second) == pytest.approx(expected)


def test_rank_correlation_treats_rounding_error_as_tie():
    assert np.isnan(claims.compute_rank_correlation(pd.Series([0.3, 0.1 + 0.2]), pd.Series([1, 2])))


@pytest.mark.parametrize("claim", claims.DAI_CLAIM_STATISTICS)
def test_dai_statistic_known_values(claim, outcomes):
    effect = claims.DAI_CLAIM_STATISTICS[claim](outcomes)
    assert effect == pytest.approx(EXPECTED_DAI_EFFECTS[claim])


def test_jackknife_of_mean_equals_t_interval():
    table = pd.DataFrame({"state": list("abcde"), "value": [0.1, 0.4, 0.2, 0.0, 0.3]})
    interval = claims.jackknife_over_states(table, lambda subset: subset["value"].mean())
    assert interval == pytest.approx(compute_mean_interval(table["value"]))


def test_jackknife_omits_whole_states_and_centres_on_full_estimate():
    # Without a, b and c in turn, the maximum is 0.4, 0.4 and 0.2. The deviations from their mean
    # are 1/15, 1/15 and -2/15, so the standard error is sqrt(2/3 * 6/225) = 2/15.
    table = pd.DataFrame({"state": list("abcc"), "value": [0.1, 0.2, 0.4, 0.3]})
    half_width = T_QUANTILES[2] * 2 / 15
    interval = claims.jackknife_over_states(table, lambda subset: subset["value"].max())
    assert interval == pytest.approx((0.4, 0.4 - half_width, 0.4 + half_width))


def test_jackknife_clips_interval_to_unit_range():
    table = pd.DataFrame({"state": ["a", "b"], "value": [-0.25, 0.75]})
    interval = claims.jackknife_over_states(table, lambda subset: subset["value"].mean())
    assert interval == (0.25, -1, 1)


def test_jackknife_of_single_state_has_no_interval():
    table = pd.DataFrame({"state": ["a", "a"], "value": [0.25, 0.75]})
    interval = claims.jackknife_over_states(table, lambda subset: subset["value"].mean())
    assert interval == pytest.approx((0.5, np.nan, np.nan), nan_ok=True)


def test_dai_evidence_known_values(outcomes, monkeypatch):
    panel = subjlab.load("clinic")
    calls = []

    def evaluate_stub(source_panel, pairs, models, **options):
        calls.append((models, options))
        table = outcomes[outcomes["model"].isin(models)]
        if source_panel is not panel:
            table = table.assign(gain=table["shuffled_gain"], con_ori=table["con"] - 0.01)
        return table.drop(columns="shuffled_gain"), None

    monkeypatch.setattr(claims, "evaluate_in_sample", evaluate_stub)
    interpretations = {"slopes": {"slope": {"svm": 2, "discriminant": 50}}}
    evidence = claims.compute_dai_evidence({"clinic": panel}, interpretations, 3, 60, 7)
    evidence = evidence.set_index("claim")

    assert calls == 2 * [
        (["svm"], {"slope": 2, "random_state": 7}),
        (["discriminant"], {"slope": 50, "random_state": 7}),
    ]
    assert evidence[["reading", "data"]].drop_duplicates().values.tolist() == [["slopes", "clinic"]]
    assert evidence["effect"].to_dict() == pytest.approx(EXPECTED_DAI_EFFECTS)
    # The states' mean weight gains are 0.2, 0.05 and 0.05, whose standard error is 0.05.
    half_width = T_QUANTILES[2] * 0.05
    row = evidence.loc["The weight raises Con", ["low", "high", "shuffled"]]
    assert row.tolist() == pytest.approx([0.1 - half_width, 0.1 + half_width, 0.01])
    excess_columns = ["excess", "excess_low", "excess_high"]
    row = evidence.loc["The weight raises Con", excess_columns]
    assert row.tolist() == pytest.approx([0.09, 0.09 - half_width, 0.09 + half_width])
    row = evidence.loc["Retraining raises Con", ["shuffled", "excess"]]
    assert row.tolist() == pytest.approx([0.09 / 6, (0.51 - 0.09) / 6])


def test_excess_omits_outcomes_missing_from_either_table(outcomes):
    shuffled = outcomes.assign(gain=(outcomes["gain"] - 0.01).mask(outcomes.index == 0))
    statistic = claims.DAI_CLAIM_STATISTICS["Retraining raises Con"]
    interval = claims.compute_excess_interval(outcomes, shuffled, statistic)
    assert interval == pytest.approx((0.01, 0.01, 0.01))


def test_no_claim_holds_if_shuffled_labels_give_same_effect(monkeypatch):
    rng = np.random.default_rng(0)

    def evaluate_stub(source_panel, pairs, models, **options):
        # Every claim's effect is positive, and none depends on source_panel.
        qostd = np.linspace(0.1, 0.9, 40)
        is_svm = models == ["svm"]
        noise = rng.normal(0, 0.02, (3, len(qostd)))
        con = 0.4 + 0.1 * is_svm + 0.3 * qostd + noise[0]
        table = pd.DataFrame({"state": range(len(qostd)), "qostd": qostd, "con": con})
        table["con_ori"] = con - (1 - qostd) * (0.1 if is_svm else 0.2) + noise[1]
        table["gain"] = 0.1 * (1 - qostd) + noise[2]
        return table.assign(rater="rater", model=models[0]), None

    monkeypatch.setattr(claims, "evaluate_in_sample", evaluate_stub)
    panels = {"clinic": subjlab.load("clinic")}
    evidence = claims.compute_dai_evidence(panels, {"default": {}}, 3, 60, 0)
    assert (evidence["low"] > 0).all()
    assert evidence[claims.CONTROL_COLUMNS].notna().all(axis=None)
    # Each excess has a 2.5% chance of an interval below 0, so not all need be inconclusive.
    assert set(summarize_claims(evidence)["verdict"]) <= {"inconclusive", "doesn't hold"}


def test_ranking_evidence_known_values(monkeypatch):
    # Each stub panel is its raters' QoSTD. Its rank correlation with skill is 1 for seed 3 and 0.5
    # for seed 4; reversal, the stub for shuffling, negates both.
    raters = pd.DataFrame({"rater": list("abc"), "skill": [0.1, 0.5, 0.9]})
    qostd_by_seed = {3: [0.2, 0.4, 0.6], 4: [0.2, 0.6, 0.4]}

    def simulate_stub(seed):
        return SimpleNamespace(panel=qostd_by_seed[seed], raters=raters)

    monkeypatch.setattr(claims, "simulate_varied_raters", simulate_stub)
    monkeypatch.setattr(claims, "qostd", lambda panel, **options: raters.assign(qostd=panel))
    monkeypatch.setattr(claims, "shuffle_features", lambda panel, seed: panel[::-1])
    interpretations = {"default": {}, "P = 5": {"n_components": 5}, "skipped": {"assigned": 0.7}}
    evidence = claims.compute_ranking_evidence(interpretations, 2, 3)

    assert evidence["reading"].tolist() == ["default", "P = 5"]
    interval = evidence.loc[0, ["effect", "low", "high"]].tolist()
    assert interval == pytest.approx(compute_two_sample_interval(1, 0.5))
    assert evidence["shuffled"].tolist() == pytest.approx([-0.75, -0.75])
    excess = evidence.loc[1, ["excess", "excess_low", "excess_high"]].tolist()
    assert excess == pytest.approx(compute_two_sample_interval(2, 1))


def test_he_evidence_known_values(curves):
    evidence = claims.compute_he_evidence(curves, {"default": ("urd", "density")})
    intervals = evidence.set_index(["claim", "data"])[["effect", "low", "high"]]
    assert intervals.index.tolist() == list(EXPECTED_HE_DIFFERENCES)
    expected = [compute_two_sample_interval(*pair) for pair in EXPECTED_HE_DIFFERENCES.values()]
    assert intervals.to_numpy() == pytest.approx(np.array(expected))


def test_he_evidence_omits_claims_that_interpretation_does_not_change(curves):
    variant = curves[curves["method"] == "urd"].assign(method="low beta")
    variant["accuracy"] -= np.where(variant["data"] == "letter", 0.05, 0)
    interpretations = {"default": ("urd", "density"), "beta = 0.5": ("low beta", "density")}
    evidence = claims.compute_he_evidence(pd.concat([curves, variant]), interpretations)
    first_effects = evidence[evidence["reading"] == "beta = 0.5"].groupby("claim")["effect"].first()
    expected = {
        "URD beats margin": 0.09 - 0.05,
        "URD beats density": 0.12 - 0.05,
        "URD gains most with many classes": 0.085 - 0.05,
    }
    assert first_effects.to_dict() == pytest.approx(expected)


def test_he_evidence_requires_default_interpretation_first(curves):
    with pytest.raises(subjlab.InputError, match="first key of interpretations"):
        claims.compute_he_evidence(curves, {"other": ("urd", "density")})
