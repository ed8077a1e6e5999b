"""Run one notebook with papermill for each data set and model, and print the results as CSV.

python examples/sweep.py OUTPUT_DIRECTORY [MAX_PAIRS]
"""

import sys
from itertools import product
from pathlib import Path

import pandas as pd
import papermill

NOTEBOOK_PATH = Path(__file__).parent.parent / "notebooks" / "03_retraining.ipynb"
DATASETS = ("lidc", "clinic")
MODELS = ("svm", "discriminant")


def run_sweep(output_directory: Path, max_pairs: int = 60) -> pd.DataFrame:
    """Return the held-out summaries of all runs, each on up to ``max_pairs`` rater-state pairs."""
    summaries = []
    for dataset, model in product(DATASETS, MODELS):
        run_directory = output_directory / f"{dataset}-{model}"
        run_directory.mkdir(parents=True, exist_ok=True)
        parameters = {
            "dataset": dataset,
            "models": model,
            "most_pairs": max_pairs,
            "out": str(run_directory),
        }
        papermill.execute_notebook(
            NOTEBOOK_PATH, run_directory / NOTEBOOK_PATH.name, parameters, progress_bar=False
        )
        summary = pd.read_csv(run_directory / "figures" / "03_held_out_summary.csv")
        summary.insert(0, "dataset", dataset)
        summaries.append(summary)
    return pd.concat(summaries, ignore_index=True)


def main() -> None:
    """Run the sweep with the arguments in ``sys.argv``."""
    results = run_sweep(Path(sys.argv[1]), *map(int, sys.argv[2:]))
    print(results.to_csv(index=False), end="")


if __name__ == "__main__":
    main()
