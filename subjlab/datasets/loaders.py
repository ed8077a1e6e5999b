"""Loaders of the built-in data sets. ``docs/data.md`` gives their sources and credits."""

from collections.abc import Hashable
from pathlib import Path

import numpy as np
import pandas as pd
lazy import pooch

from subjlab.core.arrays import Array
from subjlab.core.errors import InputError
from subjlab.core.panel import Panel, make_panel
from subjlab.core.questions import ContinuousQuestion
from subjlab.datasets.simulation import simulate_clinic

DATA_DIRECTORY = Path(__file__).parent / "data"
LABELLED_DATASET_NAMES = ("letter", "pendigits", "usps")
DATASET_NAMES = ("lidc", "clinic", "olfaction", *LABELLED_DATASET_NAMES)
# Malignancy 3 is "indeterminate", and 4 and 5 are suspicious. The other scales that run between
# two opposites are also cut above their middle. Spiculation and lobulation run from none (1) to
# marked (5), and count from their middle level.
LIDC_THRESHOLDS: dict[Hashable, float | str] = {
    **dict.fromkeys(("malignancy", "subtlety", "margin", "texture", "sphericity"), 3),
    **dict.fromkeys(("spiculation", "lobulation"), 2),
}
OLFACTION_URL = (
    "https://raw.githubusercontent.com/dream-olfaction/olfaction-prediction/"
    "fb47cb343cdfd5cd8b06b33161dfa8b82c0319c6/data/"
)
# The SHA-256 digests of the trials and the molecular descriptors, in that order.
OLFACTION_CHECKSUMS = {
    "TrainSet.txt": "ae43841013a9c5ecb3975953b85e5965663d416d2445178e86ad577d907575a0",
    "DREAM_episuite_descriptors.txt": (
        "ef300046acd4158ebc739b7a56d8f49c5123dba17c9505281b1f972eaee40984"
    ),
}


def load(name: str = "lidc") -> Panel:
    """Load a built-in panel.

    Parameters
    ----------
    name : {"lidc", "clinic", "olfaction", "letter", "pendigits", "usps"}, default="lidc"
        The data set. Only "olfaction" is downloaded, on first use. It is cached in the user's
        cache directory, or in the directory named by the environment variable ``SUBJLAB_DATA``.

    Returns
    -------
    Panel
        The ratings, features and groups.

    Raises
    ------
    InputError
        If ``name`` is unknown, or the download fails or has the wrong checksum.

    Examples
    --------
    >>> panel = load("clinic")
    >>> len(panel.items), len(panel.raters), len(panel.states)
    (150, 4, 13)
    """
    if name in LABELLED_DATASET_NAMES:
        X, y = load_labelled_dataset(name)
        index = pd.MultiIndex.from_product([range(len(y)), ["rater"]])
        features = pd.DataFrame(X).add_prefix("x")
        return make_panel(pd.DataFrame({"label": y}, index), features)
    if name == "clinic":
        return simulate_clinic().panel
    if name == "lidc":
        return load_lidc()
    if name == "olfaction":
        return load_olfaction()
    raise InputError(f"There is no data set {name!r}. Choose from {', '.join(DATASET_NAMES)}.")


def load_labelled_dataset(name: str) -> tuple[Array, Array]:
    """Load one of the data sets of He et al. (2014) as arrays.

    Parameters
    ----------
    name : {"letter", "pendigits", "usps"}
        The data set.

    Returns
    -------
    X : ndarray of shape (items, features)
        The features, as floats.
    y : ndarray of shape (items,)
        The class labels, as strings.

    Examples
    --------
    >>> X, y = load_labelled_dataset("pendigits")
    >>> X.shape, len(set(y))
    ((10992, 16), 10)
    """
    if name not in LABELLED_DATASET_NAMES:
        raise InputError(
            f"There is no labelled set {name!r}. Choose from {', '.join(LABELLED_DATASET_NAMES)}."
        )
    with np.load(DATA_DIRECTORY / f"{name}.npz") as archive:
        return archive["X"].astype(float), archive["y"]


def load_lidc() -> Panel:
    """Load the LIDC-IDRI nodules, with anonymous readings and one group per patient."""
    features = pd.read_csv(DATA_DIRECTORY / "lidc_features.csv.gz", index_col="item")
    ratings = pd.read_csv(DATA_DIRECTORY / "lidc_ratings.csv.gz", index_col=["item", "rater"])
    return make_panel(
        ratings,
        features.drop(columns="patient"),
        features["patient"],
        present_above=LIDC_THRESHOLDS,
        anonymous=True,
        notes=[
            "LIDC-IDRI lung nodules, graded by radiologists (Armato et al. 2011), grouped by "
            "patient. Reading 1 is not the same person from scan to scan, and the features come "
            "from the same readers' outlines.",
            "On LIDC's scales, 5 means highly suspicious (malignancy), marked (spiculation, "
            "lobulation), obvious (subtlety), sharp (margin), solid (texture) and round "
            "(sphericity).",
        ],
    )


def fetch_olfaction_files() -> list[str]:
    """Return the paths of the cached olfaction files, downloading any missing or corrupt one."""
    cache = pooch.create(
        pooch.os_cache("subjlab"), OLFACTION_URL, registry=OLFACTION_CHECKSUMS, env="SUBJLAB_DATA"
    )
    file_names = " and ".join(OLFACTION_CHECKSUMS)
    try:
        return [cache.fetch(file_name) for file_name in OLFACTION_CHECKSUMS]
    except OSError as error:
        raise InputError(
            f"Could not download the olfaction data ({type(error).__name__}). Retry with a network "
            f"connection, or copy {file_names} from {OLFACTION_URL} to {cache.abspath}."
        ) from error
    except ValueError as error:
        raise InputError(
            f"The olfaction data from {OLFACTION_URL} failed its checksum and was discarded. "
            f"Retry, or copy the original {file_names} to {cache.abspath}."
        ) from error


def load_olfaction() -> Panel:
    """Load each molecule's high-concentration trials, without replicates. Missing scores are 0."""
    trials, descriptors = map(pd.read_table, fetch_olfaction_files())
    trials = trials[(trials["Intensity"].str.strip() == "high") & trials["Replicate"].isna()]
    item_ids = trials["Compound Identifier"]
    rater_ids = trials["subject #"].map("s{:02}".format)
    scores = trials.loc[:, "BAKERY":].fillna(0).set_index([item_ids, rater_ids])
    scores = scores.rename(columns=lambda name: name.lower().split("/")[0]).sort_index(axis=1)

    # A dilution is written as a fraction, such as "1/1,000".
    denominators = trials["Dilution"].str.split("/").str[1].str.replace(",", "").astype(float)
    features = descriptors.set_index("CID").select_dtypes("number").rename(columns=str.strip)
    features = features.reindex(item_ids.unique())
    features["log10 dilution"] = -np.log10(denominators.groupby(item_ids).first())
    note = "Smells rated by Keller and Vosshall's volunteers (2016)."
    questions = [ContinuousQuestion(name=name, low=0, high=100, present_above=0) for name in scores]
    return make_panel(scores, features, questions=questions, notes=[note])
