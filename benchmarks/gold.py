"""What gold and candidates gain on real data.

python benchmarks/gold.py DATA_DIRECTORY [gold|published|routing]
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from crowds import HALVES, read_crowd
lazy from crowdkit.aggregation import DawidSkene

import subjlab
from subjlab.core.candidates import add_candidate_features
from subjlab.models.analysis import get_analysis
from subjlab.quality.audit import aggregate_labels

LLMS = ["gpt-4o", "gpt-4o-mini", "gemini_pro", "gemini_flash", "llama-31", "mistral-v03"]
GOLD_FRACTION = 0.1
SEEDS = range(3)
BATCH_SIZE, RATING_BUDGET = 10, 120


def benchmark_gold(data_directory: Path) -> None:
    """Print the accuracy on the other truths, with and without a tenth of them as gold."""
    rows = []
    for name in (*HALVES["development"], *HALVES["report"]):
        ratings, truth = read_crowd(data_directory, name)
        plain = aggregate_labels(subjlab.read_panel(ratings)).set_index("item")["label"]
        for seed in SEEDS[: 1 if name == "senti" else None]:
            gold = truth.sample(frac=GOLD_FRACTION, random_state=seed)
            panel = subjlab.read_panel(ratings, gold=gold.reset_index())
            labels = {"without": plain, "with": aggregate_labels(panel).set_index("item")["label"]}
            labels["crowd-kit with"] = DawidSkene(n_iter=100).fit_predict(
                ratings.rename(columns={"item": "task", "rater": "worker"}),
                gold.rename_axis("task"),
            )
            rest = truth.drop(gold.index)
            rows.append(
                {"data": name}
                | {key: (value.reindex(rest.index) == rest).mean() for key, value in labels.items()}
            )
    table = pd.DataFrame(rows).groupby("data", sort=False).mean()
    print(table.round(3), table.mean().round(3), sep="\n")


def benchmark_published(data_directory: Path) -> None:
    """Print the figures that Calderon, Reichart and Dror give for these two sets."""
    for name, epsilon in (("reviews", 0.1), ("mtbench", 0.2)):
        panel = subjlab.read_panel(data_directory / name / "ratings.csv", candidates=LLMS)
        print(name, subjlab.evaluate_candidates(panel, epsilon).iloc[:, :5].round(2), sep="\n")


def replay_routing(complete: subjlab.Panel, method: str, seed: int) -> pd.Series:
    """Return the RMSE against held-out people, by the number of human ratings.

    One recorded rating of each item can be acquired. The mean of its others is the reference.
    """
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(complete.item_indices))
    offered = order[np.unique(complete.item_indices[order], return_index=True)[1]]
    scores = pd.Series(complete.scores[:, 0])
    reference = scores.drop(offered).groupby(np.delete(complete.item_indices, offered)).mean()
    errors = {len(offered): np.sqrt(np.mean((scores[offered].to_numpy() - reference) ** 2))}
    disagreement = complete.candidate_scores[:, :, 0].std(axis=1) + 1e-6 * rng.random(len(offered))
    priority = disagreement if method == "uncertainty" else rng.random(len(offered))
    is_acquired = np.zeros(len(offered), bool)
    panel = complete.select_rows(offered[is_acquired])
    for count in range(BATCH_SIZE, RATING_BUDGET + 1, BATCH_SIZE):
        if method == "plan":
            items = complete.items.get_indexer(
                subjlab.plan(panel, 4 * BATCH_SIZE, random_state=seed)["item"]
            )
        else:
            items = np.argsort(-priority)
        is_acquired[pd.unique(items[~is_acquired[items]])[:BATCH_SIZE]] = True
        panel = complete.select_rows(offered[is_acquired])
        featured = add_candidate_features(panel)
        estimates = featured.scores[:, 0].mean() + np.zeros(len(offered))
        if featured.is_testable:
            model = subjlab.PanelClassifier(per_rater=False).fit(featured)
            estimates = (
                model.predict_scores(featured.features, warn=False)["score"].to_numpy().copy()
            )
        estimates[is_acquired] = get_analysis(featured).fit_final_models()[0].score[is_acquired]
        errors[count] = np.sqrt(np.mean((estimates - reference) ** 2))
    return pd.Series(errors).sort_index()


def benchmark_routing(data_directory: Path) -> None:
    """Print each method's mean error. The last row is one human rating of every item."""
    panel = subjlab.read_panel(data_directory / "reviews" / "ratings.csv", candidates=LLMS)
    curves = {
        method: pd.concat([replay_routing(panel, method, seed) for seed in range(5)], axis=1).mean(
            axis=1
        )
        for method in ("random", "uncertainty", "plan")
    }
    print(pd.DataFrame(curves).round(3))


BENCHMARKS = {
    "gold": benchmark_gold,
    "published": benchmark_published,
    "routing": benchmark_routing,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for benchmark_name in sys.argv[2:] or BENCHMARKS:
        BENCHMARKS[benchmark_name](Path(sys.argv[1]))
