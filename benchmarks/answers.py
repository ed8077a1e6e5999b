"""How often ``PanelClassifier`` answers, and how often it exceeds ``max_error``, on simulations.

python benchmarks/answers.py [FIT_COUNT]
"""

import sys

import numpy as np
import pandas as pd
from scipy.special import expit

import subjlab
from subjlab.core.panel import make_panel

MAX_ERROR = 0.1
FEATURE_COUNT = 6
# Each state follows one feature. The slopes give true AUCs of about 0.84 to 0.92.
SLOPES = np.array([1.8, 2.0, 2.2, 2.4, 2.7, 3.0])
STATES = [f"state_{index}" for index in range(FEATURE_COUNT)]
TEST_ITEM_COUNT = 5000
POOL_SIZE = 3000
TARGET_RATIO = 0.75
DEFAULT_FIT_COUNT = 12


def simulate_items(rng, group_count, group_size=1, group_effect=0.0, bias=0.0):
    """Return features, each state's true probabilities, labels, and groups."""
    groups = np.arange(group_count).repeat(group_size)
    shared, effects = rng.normal(size=(2, group_count, FEATURE_COUNT))[:, groups]
    X = 0.8 * shared + 0.6 * rng.normal(size=shared.shape)
    truth = expit((1 + group_effect / 2) * SLOPES * X + group_effect * effects + bias)
    labels = pd.DataFrame((rng.random(X.shape) < truth).astype(float), columns=STATES)
    return pd.DataFrame(X).add_prefix("x"), truth, labels, pd.Series(groups)


def build_panel(labels, features, groups=None):
    return make_panel(pd.concat({"rater": labels}).swaplevel(), features, groups)


def score_limits(panel, features, truth):
    """Return one row for each state and answer, measured against the true probabilities."""
    model = subjlab.PanelClassifier(max_error=MAX_ERROR, per_rater=False).fit(panel)
    answers, probabilities = model.predict(features), model.predict_proba(features)
    rows = []
    for state in panel.states:
        present = truth[:, STATES.index(state)]
        for answer, sign, wrong in (("present", 1, 1 - present), ("absent", -1, present)):
            is_answered = (answers[state] == answer).to_numpy()
            order = np.argsort(-sign * probabilities[state].to_numpy())
            errors = np.cumsum(wrong[order]) / np.arange(1, len(order) + 1)
            rows.append(
                {
                    "answer": answer,
                    "answered": is_answered.mean(),
                    "oracle": np.flatnonzero(np.r_[True, errors <= MAX_ERROR])[-1] / len(order),
                    "exceeded": wrong[is_answered].sum() > MAX_ERROR * is_answered.sum(),
                    "opposite": wrong[is_answered].sum() / wrong.sum(),
                }
            )
    return pd.DataFrame(rows)


def run_setting(seed, group_count, group_size=1, **options):
    rng = np.random.default_rng(seed)
    features, _, labels, groups = simulate_items(rng, group_count, group_size, **options)
    test_features, truth, _, _ = simulate_items(rng, TEST_ITEM_COUNT, **options)
    return score_limits(build_panel(labels, features, groups), test_features, truth)


def run_selection(seed, use_plan):
    """Rate 300 random items on one state, then 300 more by ``plan`` or at random."""
    rng = np.random.default_rng(seed)
    features, _, labels, _ = simulate_items(rng, POOL_SIZE)
    test_features, truth, _, _ = simulate_items(rng, TEST_ITEM_COUNT)
    labels, items = labels[[STATES[3]]], np.arange(600)
    if use_plan:
        planned = subjlab.plan(build_panel(labels[:300], features), 300)["item"]
        items = np.union1d(np.arange(300), planned.astype(int))
    panel = build_panel(labels.iloc[items], features)
    auc = subjlab.assess(panel).states["auc"][0]
    return score_limits(panel, test_features, truth).assign(auc=auc)


def main(fit_count):
    settings = {
        "500 independent items": lambda seed: run_setting(seed, 500),
        "30 patients, 10 visits": lambda seed: run_setting(seed, 30, 10, group_effect=1.5),
        "500 items, 5% present": lambda seed: run_setting(seed, 500, bias=-4.8),
        "300 + 300 at random": lambda seed: run_selection(seed, use_plan=False),
        "300 + 300 by plan": lambda seed: run_selection(seed, use_plan=True),
    }
    print(f"Target: {TARGET_RATIO} of the oracle on 500 independent items; at most 10% exceeded.")
    for name, run in settings.items():
        limits = pd.concat(run(seed) for seed in range(fit_count))
        answered, oracle = 2 * limits[["answered", "oracle"]].mean()
        opposite = limits.groupby("answer")["opposite"].mean().max()
        print(
            f"{name}: answered {answered:.3f}, {answered / oracle:.3f} of the oracle's "
            f"{oracle:.3f}; {limits['exceeded'].sum()} of {len(limits)} limits exceeded; "
            f"opposite answer {opposite:.3f}"
            + (f"; reported AUC {limits['auc'].mean():.3f}" if "auc" in limits else ""),
            flush=True,
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else DEFAULT_FIT_COUNT)
