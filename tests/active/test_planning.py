"""Tests of ``plan`` and ``build_plan``, including the round trip through a rating sheet."""

import csv
import io

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from subjlab import plan, read_panel
from subjlab.active import PlanKind, build_plan
from subjlab.active.rater_skills import SkillModel, fit_skill_model
from subjlab.core.errors import InputError
from subjlab.core.panel import make_panel
from subjlab.datasets.simulation import simulate_crowd
from subjlab.io.csv_export import build_rating_sheet, format_csv
from subjlab.models.analysis import get_analysis

pytestmark = pytest.mark.filterwarnings("error")

TRUE_CLASSES = np.arange(200) % 3
RATER_ACCURACIES = {"ann": 0.9, "bo": 0.9, "cy": 0.9, "random_1": 1 / 3, "random_2": 1 / 3}
VOTES = np.array(["a", "b", "c"])[simulate_crowd(TRUE_CLASSES, list(RATER_ACCURACIES.values()))]
ALL_RATINGS = pd.DataFrame(VOTES, columns=list(RATER_ACCURACIES)).stack().to_frame("genre")


def make_features_and_ratings():
    """Return features for 200 items, and about half of the ratings of the first 150."""
    rng = np.random.default_rng(0)
    points = np.eye(3)[TRUE_CLASSES] + rng.normal(0, 0.8, (200, 3))
    return pd.DataFrame(points, columns=["x", "y", "z"]), ALL_RATINGS[:750][rng.random(750) < 0.5]


FEATURES, RATINGS = make_features_and_ratings()
PANEL = make_panel(RATINGS, FEATURES)


def get_pairs(batch):
    return list(zip(batch["item"], batch["rater"], strict=True))


@pytest.fixture(scope="module")
def batch():
    return plan(PANEL, 60)


def test_plan_spends_budget_on_unrated_pairs_deterministically(batch):
    assert batch.columns.tolist() == ["item", "rater", "reason"]
    assert len(batch) == len(set(get_pairs(batch)) - set(RATINGS.index)) == 60
    assert_frame_equal(plan(PANEL, 60), batch)


def test_reason_distinguishes_new_items_from_second_opinions(batch):
    is_rated = batch["item"].isin(RATINGS.index.get_level_values(0))
    assert 0 < is_rated.sum() < 60
    assert batch["reason"][is_rated].str.startswith("second opinion").all()
    assert batch["reason"][~is_rated].str.startswith("new item").all()


def test_plan_prefers_reliable_raters_and_balances_load(batch):
    load = batch["rater"].value_counts().reindex(list(RATER_ACCURACIES), fill_value=0)
    assert load[["random_1", "random_2"]].sum() <= 6
    assert load[["ann", "bo", "cy"]].min() >= 8


def test_second_opinions_target_uncertain_items():
    scores = pd.DataFrame({"ann": np.arange(40) % 2, "bo": np.arange(40) % 2})
    scores["cy"] = scores["ann"].where(scores.index >= 20)
    scores.loc[[4, 7], "bo"] = [1, 0]
    assert set(get_pairs(plan(make_panel(scores.stack().to_frame("s")), 2))) == {
        (4, "cy"),
        (7, "cy"),
    }


def test_plan_respects_cap():
    assert plan(PANEL, 60, cap=4)["rater"].value_counts().tolist() == [4] * 5


def test_capped_plan_spends_budget_while_pairs_remain():
    scores = pd.DataFrame({"ann": np.arange(200) % 2, "bo": np.arange(200) % 2})
    scores["cy"] = scores["ann"].where(scores.index >= 100)
    scores.loc[:99:2, "bo"] = 1
    scores.loc[190:, "ann"] = np.nan
    batch = plan(make_panel(scores.stack().to_frame("s")), 6, cap=3)
    assert batch["rater"].value_counts().to_dict() == {"ann": 3, "cy": 3}


def test_capped_plan_spends_budget_in_large_crowd():
    rows = pd.MultiIndex.from_arrays([np.arange(400) // 2, np.arange(400)])
    panel = make_panel(pd.DataFrame({"s": np.arange(400) // 3 % 2}, rows))
    assert len(plan(panel, 380, cap=1)) == 380


def test_new_rater_receives_overlap_items():
    batch = plan(PANEL, 60, raters=[*RATER_ACCURACIES, "new"])
    overlap = batch[batch["reason"].str.startswith("overlap")]
    assert set(overlap["rater"]) == {"new"} and len(overlap) >= 10
    assert overlap["item"].isin(RATINGS.index.get_level_values(0)).all()


def test_build_plan_adds_kind_column_to_plan():
    raters = [*RATER_ACCURACIES, "new"]
    table = build_plan(PANEL, 100, cap=None, raters=raters, random_state=0)
    assert_frame_equal(table.drop(columns="kind"), plan(PANEL, 100, raters=raters))
    assert set(table["kind"]) == set(PlanKind)
    is_rated = table["item"].isin(RATINGS.index.get_level_values(0))
    assert (table["kind"] == PlanKind.NEW_ITEM).tolist() == (~is_rated).tolist()
    assert set(table["rater"][table["kind"] == PlanKind.OVERLAP]) == {"new"}


@pytest.mark.parametrize("container", [list, np.array, pd.Index, pd.Series])
def test_plan_uses_only_listed_raters(container):
    assert set(plan(make_panel(RATINGS), 20, raters=container(["ann", "bo"]))["rater"]) == {
        "ann",
        "bo",
    }


def test_plan_without_ratings_covers_pool_and_uses_all_raters():
    features = pd.DataFrame(20 * np.eye(3)[TRUE_CLASSES] + FEATURES)
    panel = make_panel(pd.DataFrame({"s": np.nan}, ALL_RATINGS.index), features)
    assert set(TRUE_CLASSES[plan(panel, 3)["item"]]) == {0, 1, 2}
    batch = plan(panel, 20)
    assert len(set(get_pairs(batch))) == 20 and set(batch["rater"]) == set(RATER_ACCURACIES)


def make_crowd_ratings(accuracies, item_count, class_count=2):
    """Return every rater's rating of every item, indexed by integer (item, rater)."""
    votes = simulate_crowd(np.arange(item_count) % class_count, accuracies)
    return pd.DataFrame(votes).stack().to_frame("s")


def test_first_batch_gives_every_rater_shared_items():
    ratings = make_crowd_ratings([0.8] * 10, 500) * np.nan
    batch = build_plan(make_panel(ratings), 300)
    shared = batch[batch["item"].isin(batch["item"][batch["kind"] == PlanKind.OVERLAP])]
    assert shared["rater"].value_counts().tolist() == [20] * 10
    assert len(set(get_pairs(batch))) == 300 and batch["item"].nunique() > 100
    assert build_plan(make_panel(ratings), 300, cap=7)["rater"].value_counts().tolist() == [7] * 10


def test_overlap_skips_raters_who_rank_in_lower_half():
    ratings = make_crowd_ratings([0.95] * 4 + [0.25] * 4, 200, class_count=4).astype(str)
    batch = build_plan(make_panel(ratings.mask(ratings.index.to_frame()[[0]].to_numpy() >= 12)), 40)
    assert set(batch["rater"]) == {0, 1, 2, 3}


def test_unshared_ratings_do_not_raise_skill():
    ratings = make_crowd_ratings([0.9, 0.9, 0.9, 0.5], 1000)
    items, raters = ratings.index.codes
    skills = []
    for is_kept in (items < 60, (items < 60) | (raters == 3)):
        consensus = get_analysis(make_panel(ratings[is_kept])).consensus
        skills.append(fit_skill_model(consensus.votes[0], consensus.models[0]).skills[:4])
    assert skills[1] == pytest.approx(skills[0], abs=0.03)
    assert skills[1] == pytest.approx([0.8, 0.8, 0.8, 0], abs=0.2)


def test_skill_model_gains_match_enumeration_of_answers():
    frequencies, posterior = np.array([0.5, 0.3, 0.2]), np.array([[0.1, 0.6, 0.3]])
    joint = posterior.T * (0.7 * np.eye(3) + 0.3 * frequencies)
    expected = np.sum(joint**2 / joint.sum(axis=0)) - np.sum(posterior**2)
    model = SkillModel(np.array([0.7]), frequencies, posterior)
    assert model.compute_expected_gains(np.array([0]), np.array([0])) == pytest.approx(expected)


def test_plan_avoids_rater_who_copies_existing_rater():
    votes = pd.DataFrame(simulate_crowd(np.arange(340) % 2, [0.85] + [0.75] * 5))
    votes["copy"] = votes[0]
    ratings = votes.rename(columns=str).stack().to_frame("s")
    items, raters = (ratings.index.get_level_values(level) for level in (0, 1))
    panel = make_panel(ratings[(items < 300) | (raters == "0")])
    assert get_analysis(panel).consensus.dependence.error_correlation.any()
    batch = plan(panel, 40)
    assert len(batch) == 40 and "copy" not in set(batch["rater"])


def test_some_new_items_are_sampled_away_from_the_boundary():
    features = pd.DataFrame(np.random.default_rng(0).normal(size=(1500, 2)), columns=["x", "y"])
    labels = (features[["x"]][:150] > 0).astype(int).set_axis(["s"], axis=1)
    batch = plan(make_panel(pd.concat({"ann": labels}).swaplevel(), features), 150)
    assert batch["item"].is_unique and batch["reason"].str.startswith("new item: ").all()
    is_sampled = batch["reason"].str.contains("sampled").to_numpy()
    distances = features["x"].abs()[batch["item"]]
    assert is_sampled.sum() == 112
    assert distances[~is_sampled].mean() < 0.6 * distances[is_sampled].mean()


def test_new_items_without_features_ignore_file_order():
    ratings = make_crowd_ratings([0.8, 0.8], 1000) * np.nan
    assert 350 < plan(make_panel(ratings), 100)["item"].unique().mean() < 650


def test_build_plan_assigns_only_allowed_pairs():
    allowed_pairs = ALL_RATINGS.index[::7].append(pd.MultiIndex.from_tuples([(999, "nobody")]))
    expected = set(ALL_RATINGS.index[::7]) - set(RATINGS.index)
    assert set(get_pairs(build_plan(PANEL, 500, allowed_pairs=allowed_pairs))) == expected
    pairs = set(get_pairs(build_plan(PANEL, 20, allowed_pairs=allowed_pairs)))
    assert len(pairs) == 20 and pairs <= expected
    with pytest.raises(InputError, match="allowed_pairs"):
        build_plan(PANEL, allowed_pairs=[(0, "ann")])


def test_plan_returns_remaining_pairs_when_budget_exceeds_them():
    remaining_pairs = [(0, "ann"), (3, "random_1"), (3, "cy")]
    assert sorted(
        get_pairs(plan(make_panel(ALL_RATINGS.drop(remaining_pairs), FEATURES), 50))
    ) == sorted(remaining_pairs)
    empty_plan = plan(make_panel(ALL_RATINGS, FEATURES), 50)
    assert empty_plan.empty and empty_plan.columns.tolist() == ["item", "rater", "reason"]


def test_anonymous_plan_has_no_rater_names():
    panel = make_panel(RATINGS, FEATURES, anonymous=True)
    batch = plan(panel, 20)
    assert len(batch) == 20 and batch["rater"].isna().all()
    with pytest.raises(InputError, match="anonymous"):
        plan(panel, 20, cap=3)


@pytest.mark.parametrize(
    "options",
    [
        {"budget": 0},
        {"budget": 2.5},
        {"cap": 0},
        {"raters": []},
        {"raters": 3},
        {"random_state": -1},
    ],
)
def test_invalid_parameter_raises_input_error(options):
    with pytest.raises(InputError, match=next(iter(options))):
        plan(PANEL, **options)


@pytest.mark.parametrize("anonymous", [False, True])
@pytest.mark.parametrize("id_format", ["{}", "{:04}", "=é, {}"])
def test_completed_sheet_round_trips_into_panel(tmp_path, id_format, anonymous):
    ratings = RATINGS[:80].rename_axis(["item", "rater"]).reset_index()
    ratings = ratings.assign(loud=ratings["item"] % 4, item=ratings["item"].map(id_format.format))
    features = FEATURES[:50].assign(item=[id_format.format(item) for item in range(50)])
    files = [tmp_path / "ratings.csv"]
    files[0].write_text(format_csv(ratings), "utf-8")
    (tmp_path / "features.csv").write_text(format_csv(features), "utf-8")
    panel = initial_panel = read_panel(files, tmp_path / "features.csv", anonymous=anonymous)
    for round_number in (1, 2):
        batch = plan(panel, 12)
        header, *rows = csv.reader(io.StringIO(format_csv(build_rating_sheet(panel, batch))))
        assert header == ["item", "rater", "reason", "genre", "loud"]
        assert {cell for row in rows for cell in row[3:]} == {""}
        files.append(tmp_path / f"sheet{round_number}.csv")
        with files[-1].open("w", newline="", encoding="utf-8") as file:
            # The last two rows are left blank.
            csv.writer(file).writerows(
                [header, *(row[:3] + ["b", 2] for row in rows[:10]), *rows[10:]]
            )
        panel = read_panel(files, tmp_path / "features.csv", anonymous=anonymous)
        assert panel.states == initial_panel.states and panel.items.equals(initial_panel.items)
        rated_pairs = set(
            zip(panel.items[panel.item_indices], panel.raters[panel.rater_indices], strict=True)
        )
        assert len(rated_pairs) == len(panel.item_indices) == 80 + 10 * round_number
        assert anonymous or set(get_pairs(batch[:10])) <= rated_pairs
