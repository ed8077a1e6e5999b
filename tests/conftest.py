"""Shared test helpers: a command-line runner and a small study written as CSV files."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

CLI_COMMAND = [sys.executable, "-m", "subjlab"]
FAST_OPTIONS = ["-p", "models", "discriminant", "-p", "most_pairs", "3", "-p", "budget", "12"]
# Names with characters that are special in HTML, spreadsheets, paths, LaTeX or format strings.
SPECIAL_RATER_NAMES = ["<script>alert(1)</script>", "=1+1", "a/../b", "田中"]
SPECIAL_STATE_NAMES = ["$x_1$ <b>*", "{sweet}"]


def run_cli(*arguments, **options):
    """Run ``subjlab`` in a subprocess, passing ``options`` to ``subprocess.run``."""
    command = [*CLI_COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", **options)


def write_study(directory):
    """Write features for 80 items and ratings for 60 of them. The last rater rates at random."""
    rng = np.random.default_rng(0)
    items = [f"{index:03}" for index in range(78)] + ["7", "-@x"]
    X = rng.normal(size=(80, 3)).round(3)
    features = pd.DataFrame(X, columns=["a", "b", "c"]).assign(item=items)
    rating_tables = []
    for rater, signal_weight in zip(SPECIAL_RATER_NAMES, [1, 1, 1, 0], strict=True):
        noise = (1.3 - signal_weight) * rng.normal(size=(60, 2))
        latent_scores = signal_weight * X[:60, :2] + noise
        scores = np.ceil(2 * latent_scores).clip(0, 5).astype(int)
        table = pd.DataFrame(scores, columns=SPECIAL_STATE_NAMES)
        rating_tables.append(table.assign(item=items[:60], rater=rater))
    features.to_csv(directory / "features.csv", index=False)
    pd.concat(rating_tables).to_csv(directory / "ratings.csv", index=False)
    return directory


@pytest.fixture
def study_directory(tmp_path):
    return write_study(tmp_path)


@pytest.fixture(scope="session")
def built_directory(tmp_path_factory):
    """A directory with a study's files and their report, shared by all tests."""
    directory = write_study(tmp_path_factory.mktemp("my {study}"))
    ratings_path = directory / "ratings.csv"
    result = run_cli(
        "report", ratings_path, "--features", "features.csv", *FAST_OPTIONS, cwd=directory
    )
    assert result.returncode == 0, result.stderr
    return directory
