"""Consensus scores against known truths, and prediction intervals against split conformal peers.

python benchmarks/scores.py DATA_DIRECTORY
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import subjlab
from subjlab.core.questions import OrderedQuestion
from subjlab.core.splits import FOLD_COUNT, assign_group_folds
from subjlab.datasets import simulate_scores
from subjlab.models import predict_held_out_answers, tally_scores
from subjlab.models.analysis import get_analysis

SCORE_SETS = ("movies", "web", "emotion", "val5")
PEERS = {
    "ridge": lambda: make_pipeline(StandardScaler(), RidgeCV(np.logspace(-2, 3, 11))),
    "forest": lambda: RandomForestRegressor(100, min_samples_leaf=3, random_state=0, n_jobs=2),
}
SIMULATION_SEEDS = range(100, 105)


def compute_rmse(estimates: pd.Series, truth: pd.Series) -> float:
    return float(np.sqrt(((estimates - truth) ** 2).mean()))


def compare_consensus(data_directory: Path) -> pd.DataFrame:
    """Return the RMSE of the consensus, of the plain mean and of a constant, for each set."""
    rows = []
    for name in SCORE_SETS:
        directory = data_directory / "crowds" / name
        ratings = pd.read_csv(directory / "ratings.csv.gz").set_axis(
            ["item", "rater", "score"], axis=1
        )
        truth = pd.read_csv(directory / "truth.csv", index_col="item")["truth"]
        scores = subjlab.assess(subjlab.read_panel(ratings)).labels.set_index("item")["score"]
        means = ratings.groupby("item")["score"].mean()
        rows.append((name, compute_rmse(scores, truth), compute_rmse(means, truth), truth.std()))
    table = pd.DataFrame(rows, columns=["data", "subjlab", "mean", "constant"])
    return table.assign(ratio=table["subjlab"] / table["mean"])


def evaluate_split_conformal(panel, state_index, make_peer):
    """Return the peer's coverage and width on the same folds, clipped to the same scale.

    It trains on three quarters of each fold's training groups, and calibrates on the rest.
    """
    question, scores = panel.variables[state_index], get_analysis(panel).consensus.score
    X, y, groups = panel.features.to_numpy(), scores[:, state_index], panel.split_groups
    folds, bounds = assign_group_folds(groups, FOLD_COUNT), np.empty((len(y), 2))
    for fold in range(FOLD_COUNT):
        rows = np.flatnonzero(folds != fold)
        is_calibration = assign_group_folds(groups[rows], 4) == 0
        training, calibration = rows[~is_calibration], rows[is_calibration]
        model = make_peer().fit(X[training], y[training])
        errors = np.sort(np.abs(model.predict(X[calibration]) - y[calibration]))
        half_width = errors[int(np.ceil(0.9 * (len(errors) + 1))) - 1]
        bounds[folds == fold] = model.predict(X[folds == fold])[:, None] + [-half_width, half_width]
    low, high = bounds.clip(question.low, question.high).T
    return np.mean((low <= y) & (y <= high)), np.mean(high - low)


def compare_intervals(panel) -> pd.DataFrame:
    """Return the held-out coverage and width of subjlab and the peers, by ordered question."""
    table = tally_scores(predict_held_out_answers(panel, subjlab.PanelClassifier()))
    indices = [i for i, v in enumerate(panel.variables) if isinstance(v, OrderedQuestion)]
    for name, make_peer in PEERS.items():
        results = [evaluate_split_conformal(panel, index, make_peer) for index in indices]
        table[[f"{name}_coverage", f"{name}_width"]] = results
    return table


def main(data_directory: Path) -> None:
    consensus = compare_consensus(data_directory)
    print(consensus.round(3).to_string(index=False))
    print(f"Geometric mean ratio: {np.exp(np.log(consensus['ratio']).mean()):.3f}\n")
    print(compare_intervals(subjlab.load("lidc")).round(3).to_string(index=False))
    for name, scale in {"Likert": (1, 5), "slider": (0, 100)}.items():
        panels = (simulate_scores(500, scale=scale, random_state=s).panel for s in SIMULATION_SEEDS)
        table = pd.concat(map(compare_intervals, panels)).drop(columns="question")
        print(
            f"\nSimulated {name} panels\n{table.agg(['mean', 'min', 'max']).round(3).to_string()}"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
