"""The consensus of classes against known truths, beside the majority and crowd-kit.

    python benchmarks/crowds.py DATA_DIRECTORY [development|report]

Each directory under DATA_DIRECTORY/crowds holds ratings.csv.gz (item, rater, label) and truth.csv.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
lazy from crowdkit.aggregation import DawidSkene, MajorityVote, OneCoinDawidSkene

import subjlab

# The method was designed on the first half. The second was run only to report.
HALVES = {
    "development": ("ZC_us", "senti", "bird", "face", "MS", "web", "product"),
    "report": ("CF", "SP_amt", "aircrowd", "dog", "labelme", "reuters", "rte"),
}
PEERS = {
    "majority": lambda: MajorityVote(),
    "Dawid-Skene": lambda: DawidSkene(n_iter=100),
    "one-coin": lambda: OneCoinDawidSkene(n_iter=100),
}
MIN_PROBABILITY = 1e-6
HIGH_CONFIDENCE = 0.99
# A rater's true accuracy is measured if they have this many answers with a truth.
MIN_ANSWER_COUNT = 20


def read_crowd(data_directory: Path, name: str) -> tuple[pd.DataFrame, pd.Series]:
    directory = data_directory / "crowds" / name
    truth = pd.read_csv(directory / "truth.csv", index_col="item")["truth"]
    return pd.read_csv(directory / "ratings.csv.gz"), truth


def score_probabilities(probabilities: pd.DataFrame, truth: pd.Series) -> dict[str, float]:
    """Return the accuracy, with ties shared, the log loss, and the tally of confident labels."""
    values = probabilities.reindex(truth.index).dropna(how="all").fillna(0)
    is_true = values.columns.to_numpy() == truth[values.index].to_numpy()[:, None]
    values = values.to_numpy()
    is_top = np.isclose(values, values.max(axis=1, keepdims=True))
    hits = (is_top & is_true).sum(axis=1) / is_top.sum(axis=1)
    is_confident = values.max(axis=1) > HIGH_CONFIDENCE
    return {
        "accuracy": hits.mean(),
        "log_loss": -np.log(np.maximum((values * is_true).sum(axis=1), MIN_PROBABILITY)).mean(),
        "confident": is_confident.sum(),
        "confident_hits": hits[is_confident].sum(),
    }


def evaluate_crowd(ratings: pd.DataFrame, truth: pd.Series) -> dict[str, dict[str, float]]:
    """Return each method's measures on one crowd."""
    judged = ratings[ratings["item"].isin(truth.index)]
    is_right = judged["label"] == judged["item"].map(truth)
    accuracy = is_right.groupby(judged["rater"]).agg(["mean", "size"])
    accuracy = accuracy["mean"][accuracy["size"] >= MIN_ANSWER_COUNT]

    panel = subjlab.read_panel(ratings, named="label")
    audit = subjlab.assess(panel)
    probabilities = audit.consensus.pivot(index="item", columns="state", values="probability")
    probabilities = probabilities[panel.states].set_axis(list(panel.questions[0].answers), axis=1)
    results = {"subjlab": score_probabilities(probabilities, truth)}
    raters = audit.raters.set_index("rater")
    for column in ("reliability", "accuracy"):
        results["subjlab"][f"{column}_rank"] = raters[column].corr(accuracy, "spearman")
    listed = audit.recheck.dropna(subset="rater")
    listed = listed[listed["item"].isin(truth.index)]
    results["subjlab"]["recheck_wrong"] = (listed["given"] != listed["item"].map(truth)).mean()
    results["subjlab"]["all_wrong"] = 1 - is_right.mean()

    for name, make_peer in PEERS.items():
        probabilities = make_peer().fit_predict_proba(
            ratings.rename(columns={"item": "task", "rater": "worker"})
        )
        results[name] = score_probabilities(probabilities, truth)
        agrees = ratings["label"] == ratings["item"].map(probabilities.idxmax(axis=1))
        agreement = agrees.groupby(ratings["rater"]).mean()
        results[name]["accuracy_rank"] = agreement.corr(accuracy, "spearman")
    return results


def summarize_methods(table: pd.DataFrame) -> pd.DataFrame:
    by_method = table.groupby("method", sort=False)
    means = by_method.mean().drop(columns=["confident", "confident_hits"])
    confident = by_method["confident"].sum()
    return means.assign(confident=confident, right=by_method["confident_hits"].sum() / confident)


def main() -> None:
    warnings.simplefilter("ignore")
    tables = []
    for half in sys.argv[2:] or HALVES:
        rows = {
            (name, method): measures
            for name in HALVES[half]
            for method, measures in evaluate_crowd(*read_crowd(Path(sys.argv[1]), name)).items()
        }
        table = pd.DataFrame.from_dict(rows, orient="index").rename_axis(["data", "method"])
        tables.append(table)
        print(half, table["accuracy"].unstack().round(3), sep="\n")
        print(summarize_methods(table).round(3).to_string(), end="\n\n")
    print("all", summarize_methods(pd.concat(tables)).round(3).to_string(), sep="\n")


if __name__ == "__main__":
    main()
