"""Scores predicted from raw texts and images, beside a constant and a ridge regression.

python benchmarks/content.py DATA_DIRECTORY [--only reviews|lesions] [--encoder NAME]

Only people's ratings are read. Every figure is against their plain mean, on held-out groups, and
is the mean over several assignments of the groups to five folds.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_union

import subjlab
from subjlab.core.splits import FOLD_COUNT, assign_group_folds

# The read options of each set, and the prefix of its people's rater ids.
STUDIES = {
    "reviews": ({"text": "review", "group": "source_review"}, "w"),
    "lesions": ({"image": "photo"}, "student"),
}
# One assignment of 100 images to folds moves a correlation by about 0.02.
FOLD_SEEDS = range(5)
RIDGE_PENALTIES = np.logspace(-3, 3, 13)


def predict_subjlab(panel, train, test, means):
    """Fit the default model to the training items' ratings, and return its scores for ``test``."""
    training_panel = panel.select_rows(np.isin(panel.item_indices, train))
    model = subjlab.PanelClassifier(per_rater=False).fit(training_panel)
    scores = model.predict_scores(panel.features.iloc[test], warn=False)
    table = scores.pivot(index="item", columns="question", values="score")
    return table.loc[panel.items[test], means.columns].to_numpy()


def predict_ridge(panel, train, test, means):
    """Fit a ridge to the same embeddings, with TF-IDF of words and characters for a text."""
    X = panel.features.to_numpy(float)[np.r_[train, test]]
    for _, texts in panel.texts.items():
        vectorizer = make_union(
            TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True),
            TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), min_df=2, sublinear_tf=True),
        ).fit(texts.iloc[train])
        X = np.hstack([X, vectorizer.transform(texts.iloc[np.r_[train, test]]).toarray()])
    ridge = RidgeCV(RIDGE_PENALTIES, alpha_per_target=True).fit(X[: len(train)], means.iloc[train])
    predictions = ridge.predict(X[len(train) :]).reshape(len(test), -1)
    return predictions.clip(means.iloc[train].min().to_numpy(), means.iloc[train].max().to_numpy())


def predict_constant(panel, train, test, means):
    return means.iloc[train].mean().to_numpy()


METHODS = {"subjlab": predict_subjlab, "ridge": predict_ridge, "constant": predict_constant}


def evaluate_study(directory: Path, encoder: str | None, cache_directory: str | None):
    """Return each method's RMSE and correlation, averaged over questions, for each fold seed."""
    options, rater_prefix = STUDIES[directory.name]
    ratings = pd.read_csv(directory / "ratings.csv")
    ratings = ratings[ratings["rater"].str.startswith(rater_prefix)]
    panel = subjlab.read_panel(
        ratings,
        directory / "features.csv",
        encoder=encoder,
        cache_directory=cache_directory,
        **options,
    )
    print(f"{directory.name}: {panel.embedded_columns[0].encoder}")
    means = ratings.drop(columns="rater").groupby("item").mean().reindex(panel.items)
    indices, rows = panel.training_indices, []
    for seed in FOLD_SEEDS:
        folds = assign_group_folds(panel.split_groups[indices], FOLD_COUNT, seed)
        for name, predict in METHODS.items():
            predictions = means * np.nan
            for fold in range(FOLD_COUNT):
                train, test = indices[folds != fold], indices[folds == fold]
                predictions.iloc[test] = predict(panel, train, test, means)
            rmse = np.sqrt(((predictions - means) ** 2).mean()).mean()
            # A constant's pooled correlation only reflects the differences between folds.
            correlation = np.nan if name == "constant" else predictions.corrwith(means).mean()
            rows.append((name, rmse, correlation))
    return pd.DataFrame(rows, columns=["method", "rmse", "correlation"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("--only", choices=STUDIES)
    parser.add_argument("--encoder", help="instead of the default; use with --only")
    parser.add_argument("--cache-directory")
    args = parser.parse_args()
    for name in [args.only] if args.only else STUDIES:
        results = evaluate_study(args.data_directory / name, args.encoder, args.cache_directory)
        summary = results.groupby("method", sort=False).agg(["mean", "min", "max"])
        print(summary.round(3).to_string(), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
