"""Time the agreement table against pingouin, statsmodels and krippendorff, in one process.

Each library starts from its own input format, built before the timing, and the values must be
equal. subjlab gives every coefficient with an interval. The peers give alpha, Fleiss' kappa and
the six ICCs, and intervals only for the ICCs. A second ratio includes building the inputs.

Usage: python benchmarks/agreement.py [--items 10000] [--raters 10]
"""

import argparse
import timeit

import numpy as np
import pandas as pd
lazy import krippendorff
lazy import pingouin
lazy from statsmodels.stats import inter_rater

from subjlab.core.panel import Panel, make_panel
from subjlab.core.questions import NominalQuestion, OrdinalQuestion
from subjlab.quality.coefficients import build_agreement_table

LEVELS = (1, 2, 3, 4, 5)
QUESTIONS = [
    OrdinalQuestion(name="score", low=1, high=5, present_above=3, levels=LEVELS),
    NominalQuestion(name="label", answers=LEVELS),
]
# In the order of pingouin's rows.
ICC_NAMES = ("icc_1_1", "icc_2_1", "icc_3_1", "icc_1_k", "icc_2_k", "icc_3_k")
# The minimum of this many runs discounts other load on the machine.
REPEAT_COUNT = 9
TARGET_RATIO = 5


def simulate_ratings(item_count: int, rater_count: int) -> pd.DataFrame:
    """Return a complete long table with one ordinal and one nominal question."""
    rng = np.random.default_rng(0)
    items, raters = np.divmod(np.arange(item_count * rater_count), rater_count)
    table = pd.DataFrame({"item": items, "rater": raters})
    for question in QUESTIONS:
        latent = rng.normal(3, 1, item_count)[items] + rng.normal(0, 0.3, rater_count)[raters]
        table[question.name] = np.rint(rng.normal(latent, 0.7)).clip(1, 5).astype(int)
    return table


def build_panel(ratings: pd.DataFrame) -> Panel:
    """Return subjlab's input."""
    return make_panel(ratings.set_index(["item", "rater"]), questions=QUESTIONS)


def pivot_ratings(ratings: pd.DataFrame) -> pd.DataFrame:
    """Return the input of krippendorff and statsmodels: one row per item."""
    return ratings.pivot(index="item", columns="rater")


def run_subjlab(panel: Panel) -> pd.Series:
    """Return subjlab's values by (question, coefficient)."""
    return build_agreement_table(panel).set_index(["question", "coefficient"])["value"]


def run_peers(ratings: pd.DataFrame, wide: pd.DataFrame) -> pd.Series:
    """Return the peers' values by (question, coefficient)."""
    iccs = pingouin.intraclass_corr(ratings, "item", "rater", "score")["ICC"]
    values = {("score", name): value for name, value in zip(ICC_NAMES, iccs, strict=True)}
    for question, metric in (("score", "ordinal"), ("label", "nominal")):
        values[question, "krippendorff_alpha"] = krippendorff.alpha(
            wide[question].to_numpy().T, level_of_measurement=metric
        )
    counts, _ = inter_rater.aggregate_raters(wide["label"].to_numpy())
    values["label", "fleiss_kappa"] = inter_rater.fleiss_kappa(counts)
    return pd.Series(values)


def main() -> None:
    """Check that the values are equal, and print both times and their ratio."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=10_000)
    parser.add_argument("--raters", type=int, default=10)
    arguments = parser.parse_args()
    ratings = simulate_ratings(arguments.items, arguments.raters)
    panel, wide = build_panel(ratings), pivot_ratings(ratings)
    actual, expected = run_subjlab(panel), run_peers(ratings, wide)
    np.testing.assert_allclose(actual[expected.index], expected, atol=1e-9)
    workloads = (
        lambda: run_subjlab(panel),
        lambda: run_peers(ratings, wide),
        lambda: build_panel(ratings),
        lambda: pivot_ratings(ratings),
    )
    seconds = [[timeit.timeit(run, number=1) for run in workloads] for _ in range(REPEAT_COUNT)]
    own_seconds, peer_seconds, panel_seconds, pivot_seconds = np.min(seconds, axis=0)
    print(f"subjlab: {len(actual)} values in {own_seconds:.3f} s")
    print(f"peers: {len(expected)} of those values in {peer_seconds:.3f} s")
    print(f"ratio: {peer_seconds / own_seconds:.1f} (target: {TARGET_RATIO})")
    total_ratio = (peer_seconds + pivot_seconds) / (own_seconds + panel_seconds)
    print(f"ratio including the inputs: {total_ratio:.1f}")


if __name__ == "__main__":
    main()
