"""Count the ratings that ``plan``, even assignment and ActiveLab need for the same accuracy.

    python benchmarks/plans.py [CROWDS_DIRECTORY]

CROWDS_DIRECTORY holds bird, dog and SP_amt, each with ratings.csv.gz and truth.csv. The defaults
were chosen on bird and on simulations with other seeds.
"""

import sys
import warnings
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from plan_peers import select_with_activelab
from sklearn.datasets import make_classification

import subjlab
from subjlab.active import build_plan
from subjlab.core.panel import make_panel
from subjlab.datasets.simulation import simulate_crowd
from subjlab.models.analysis import get_analysis

# (complete panel, mask of its acquired ratings, batch size, generator) -> next rating indices.
# Not a `type` statement: joblib workers cannot unpickle one that is defined in `__main__`.
Selector = Callable[[subjlab.Panel, np.ndarray, int, np.random.Generator], np.ndarray]

ITEM_COUNT = 1000
TEST_ITEM_COUNT = 2000
RATER_COUNT = 20
# Even assignment sets the target accuracies of the consensus at these counts.
TARGET_RATINGS_PER_ITEM = (3, 5)
# A batch is this fraction of a rating per item.
BATCH_FRACTION = 0.25
# The model is tested while most of the pool is unrated, so its batches and targets are smaller.
MODEL_BATCH_SIZE = 150
MODEL_TARGET_COUNTS = (600, 1200)
MODEL_RATING_BUDGET = 900
SEEDS = range(100, 110)
# Fewer seeds are used where each batch refits the learner, or the crowd is fixed.
MODEL_SEEDS, REAL_CROWD_SEEDS, FEATURE_SEEDS = SEEDS[:6], SEEDS[:4], SEEDS[:3]
REAL_CROWDS = ("bird", "dog", "SP_amt")
BOOTSTRAP_RESAMPLE_COUNT = 1000


class Crowd(NamedTuple):
    """All the recorded ratings, and the true classes of the items and of the test items."""

    panel: subjlab.Panel
    true_classes: np.ndarray
    test_features: pd.DataFrame | None = None
    test_classes: np.ndarray | None = None


def simulate_complete_crowd(seed: int, class_count: int, has_features: bool) -> Crowd:
    """Return a crowd in which every rater has rated every item. A quarter answer at random."""
    rng = np.random.default_rng(seed)
    X, classes = make_classification(
        ITEM_COUNT + TEST_ITEM_COUNT,
        10,
        n_informative=5,
        n_classes=class_count,
        flip_y=0,
        random_state=seed,
    )
    random_accuracies = np.full(RATER_COUNT // 4, 1 / class_count)
    skilled_accuracies = rng.uniform(0.65, 0.9, RATER_COUNT * 3 // 4)
    accuracies = rng.permutation(np.r_[random_accuracies, skilled_accuracies])
    answers = pd.DataFrame(simulate_crowd(classes[:ITEM_COUNT], accuracies, seed + 1)).stack()
    features = pd.DataFrame(X).add_prefix("x")
    panel = make_panel(
        answers.astype(str).to_frame("class"), features[:ITEM_COUNT] if has_features else None
    )
    return Crowd(panel, classes[:ITEM_COUNT], features[ITEM_COUNT:], classes[ITEM_COUNT:])


def read_crowd(directory: Path) -> Crowd:
    """Read a crowd whose classes are numbered from 0, with one rating per (item, rater) pair."""
    ratings = pd.read_csv(directory / "ratings.csv.gz").drop_duplicates(["item", "rater"])
    panel = make_panel(ratings.set_index(["item", "rater"]).astype(str))
    truth = pd.read_csv(directory / "truth.csv", index_col="item")["truth"]
    return Crowd(panel, truth[panel.items].to_numpy())


def select_evenly(
    panel: subjlab.Panel, is_acquired: np.ndarray, batch_size: int, rng: np.random.Generator
) -> np.ndarray:
    """Select random raters for the items with the fewest ratings."""
    candidate_indices = rng.permutation(np.flatnonzero(~is_acquired))
    item_indices = panel.item_indices[candidate_indices]
    ranks_within_item = pd.Series(candidate_indices).groupby(item_indices).cumcount().to_numpy()
    rating_counts = np.bincount(panel.item_indices[is_acquired], minlength=len(panel.items))
    order = np.argsort(rating_counts[item_indices] + ranks_within_item, kind="stable")
    return candidate_indices[order[:batch_size]]


def select_with_plan(
    panel: subjlab.Panel, is_acquired: np.ndarray, batch_size: int, rng: np.random.Generator
) -> np.ndarray:
    """Select with ``plan``, among the (item, rater) pairs that ``panel`` records."""
    pairs = pd.MultiIndex.from_arrays(
        [panel.items[panel.item_indices], panel.raters[panel.rater_indices]]
    )
    batch = build_plan(
        panel.select_rows(is_acquired),
        batch_size,
        random_state=int(rng.integers(2**31)),
        allowed_pairs=pairs,
    )
    return pairs.get_indexer(pd.MultiIndex.from_frame(batch[["item", "rater"]]))


def select_with_peer(
    panel: subjlab.Panel, is_acquired: np.ndarray, batch_size: int, rng: np.random.Generator
) -> np.ndarray:
    """Select with ActiveLab and the better raters, once even assignment has rated every item."""
    if is_acquired.sum() < len(panel.items):
        return select_evenly(panel, is_acquired, batch_size, rng)
    return select_with_activelab(panel, is_acquired, batch_size, rng, prefer_best_raters=True)


def compute_consensus_accuracy(crowd: Crowd, acquired: subjlab.Panel) -> float:
    """Return the accuracy of the consensus of ratings and features, over all the items."""
    analysis = get_analysis(acquired)
    (model,) = analysis.consensus.add_features(analysis.predict_out_of_fold())
    return np.mean(model.posterior.argmax(axis=1) == crowd.true_classes)


def compute_model_accuracy(crowd: Crowd, acquired: subjlab.Panel) -> float:
    """Return the accuracy of the default learner on the test items."""
    analysis = get_analysis(acquired)
    scores = analysis.learner.predict(crowd.test_features)
    class_scores = analysis.consensus.votes[0].expand_to_classes(scores)
    return np.mean(class_scores.argmax(axis=1) == crowd.test_classes)


def replay_ratings(
    crowd: Crowd,
    select_batch: Selector,
    compute_accuracy: Callable[[Crowd, subjlab.Panel], float],
    batch_size: int,
    rating_counts: Sequence[int],
    seed: int,
) -> list[float]:
    """Acquire batches from no ratings, and return the accuracy at each of ``rating_counts``."""
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(seed)
    is_acquired = np.zeros(len(crowd.panel.item_indices), bool)
    accuracies = []
    for rating_count in rating_counts:
        for acquired_count in range(is_acquired.sum(), rating_count, batch_size):
            size = min(batch_size, rating_count - acquired_count)
            is_acquired[select_batch(crowd.panel, is_acquired, size, rng)] = True
        accuracies.append(compute_accuracy(crowd, crowd.panel.select_rows(is_acquired)))
    return accuracies


def interpolate_required_count(counts: Sequence[int], curve: np.ndarray, target: float) -> float:
    """Return the count at which ``curve`` first reaches ``target``, or infinity if it does not."""
    index = int(np.argmax(curve >= target))
    if curve[index] < target:
        return np.inf
    segment = slice(max(index - 1, 0), index + 1)
    return float(np.interp(target, curve[segment], counts[segment]))


def compare_selectors(
    crowds: dict[int, Crowd],
    selectors: dict[str, Selector],
    compute_accuracy: Callable[[Crowd, subjlab.Panel], float],
    batch_size: int,
    target_counts: Sequence[int],
    rating_counts: Sequence[int],
) -> None:
    """Print the ratings with which each selector matches even assignment at ``target_counts``.

    ``crowds`` is keyed by seed. The 95% bootstrap intervals are over seeds.
    """
    seed_count = len(crowds)
    resamples = np.random.default_rng(0).integers(
        seed_count, size=(BOOTSTRAP_RESAMPLE_COUNT, seed_count)
    )
    # Row 0 is the original sample, which gives the point estimate.
    resamples = np.vstack([np.arange(seed_count), resamples])

    def compute_mean_curves(select_batch: Selector, counts: Sequence[int]) -> np.ndarray:
        curves = Parallel(n_jobs=-1)(
            delayed(replay_ratings)(crowd, select_batch, compute_accuracy, batch_size, counts, seed)
            for seed, crowd in crowds.items()
        )
        return np.array(curves)[resamples].mean(axis=1)

    all_targets = compute_mean_curves(select_evenly, target_counts)
    for name, select_batch in selectors.items():
        curves = compute_mean_curves(select_batch, rating_counts)
        cells = zip(rating_counts, curves[0], strict=True)
        print(f"  {name}:", *(f"{count}: {accuracy:.3f};" for count, accuracy in cells))
        for target_count, targets in zip(target_counts, all_targets.T, strict=True):
            required = [
                interpolate_required_count(rating_counts, curve, target)
                for curve, target in zip(curves, targets, strict=True)
            ]
            low, high = np.quantile(required, [0.025, 0.975], method="nearest")
            print(
                f"    even {target_count} ({targets[0]:.3f}): needs {required[0]:.0f}",
                f"({low:.0f} to {high:.0f}), {target_count / required[0]:.2f}x",
                flush=True,
            )


def benchmark_consensus(
    crowds: dict[int, Crowd], selectors: dict[str, Selector], max_ratings_per_item: float
) -> None:
    """Compare the accuracy of the consensus, from one rating per item."""
    item_count = len(next(iter(crowds.values())).panel.items)
    batch_size = round(BATCH_FRACTION * item_count)
    compare_selectors(
        crowds,
        selectors,
        compute_consensus_accuracy,
        batch_size,
        [count * item_count for count in TARGET_RATINGS_PER_ITEM],
        range(item_count, int(max_ratings_per_item * item_count) + 1, batch_size),
    )


def main() -> None:
    """Run the benchmark with the arguments in ``sys.argv``."""
    planned: dict[str, Selector] = {"plan": select_with_plan}
    for class_count in (2, 4):
        print(f"Model, {class_count} classes")
        compare_selectors(
            {seed: simulate_complete_crowd(seed, class_count, True) for seed in MODEL_SEEDS},
            planned,
            compute_model_accuracy,
            MODEL_BATCH_SIZE,
            MODEL_TARGET_COUNTS,
            range(MODEL_BATCH_SIZE, MODEL_RATING_BUDGET + 1, MODEL_BATCH_SIZE),
        )
    for name in REAL_CROWDS if len(sys.argv) > 1 else ():
        print(f"Consensus, {name}")
        crowds = dict.fromkeys(REAL_CROWD_SEEDS, read_crowd(Path(sys.argv[1], name)))
        benchmark_consensus(crowds, planned, max_ratings_per_item=5)
    for class_count in (2, 4):
        print(f"Consensus, {class_count} classes")
        crowds = {seed: simulate_complete_crowd(seed, class_count, False) for seed in SEEDS}
        benchmark_consensus(crowds, planned, max_ratings_per_item=2.75)
    print("Consensus, 4 classes, with features")
    crowds = {seed: simulate_complete_crowd(seed, 4, True) for seed in FEATURE_SEEDS}
    benchmark_consensus(crowds, planned, max_ratings_per_item=2.5)
    if find_spec("cleanlab") is None:
        print("ActiveLab is skipped: cleanlab is not installed.")
        return
    for class_count in (2, 4):
        print(f"Consensus, {class_count} classes")
        crowds = {seed: simulate_complete_crowd(seed, class_count, False) for seed in SEEDS}
        benchmark_consensus(crowds, {"ActiveLab": select_with_peer}, max_ratings_per_item=3.5)


if __name__ == "__main__":
    main()
