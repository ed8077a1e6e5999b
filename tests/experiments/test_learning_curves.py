"""Learning curves and their summaries."""

import pandas as pd
import pytest

from subjlab import InputError
from subjlab.datasets.loaders import load_labelled_dataset
from subjlab.experiments import learning_curves
from subjlab.experiments.learning_curves import ExperimentSizes, QueryMethod

SIZES = ExperimentSizes(300, 200, {"pendigits": 40}, {"pendigits": 0.7})


@pytest.fixture
def two_seed_curves():
    columns = {"seed": [0, 0, 1, 1], "labels": [10, 20] * 2, "accuracy": [0.7, 0.9, 0.4, 0.6]}
    return pd.DataFrame(columns).assign(data="digits", method="urd", chance=0.1)


def test_methods_share_initial_labels():
    datasets = {"pendigits": load_labelled_dataset("pendigits")}
    methods = {strategy: QueryMethod(strategy) for strategy in ("urd", "random")}
    curves = learning_curves.compute_learning_curves(datasets, methods, SIZES, 2)
    assert curves["labels"].tolist() == [10, 20, 30, 40] * 4
    assert curves[curves["labels"] == 10].groupby("seed")["accuracy"].nunique().max() == 1
    assert curves["classes"].tolist() == [len(set(batch)) for batch in curves["batch"]]
    fractions = learning_curves.compute_queried_class_fractions(curves)
    assert fractions.groupby(["method", "seed"])["share"].sum().tolist() == pytest.approx([1] * 4)


def test_summarize_learning_curves_known_values(two_seed_curves):
    row = learning_curves.summarize_learning_curves(two_seed_curves, {"digits": 0.7}).iloc[0]
    assert (row["mean_accuracy"], row["labels_needed"]) == (pytest.approx(0.65), 20)


@pytest.mark.parametrize(
    ("parameter", "value"), [("learner", "tree"), ("beta", 1.5), ("batch_size", 0)]
)
def test_query_method_rejects_invalid_parameters(parameter, value):
    with pytest.raises(InputError, match=parameter):
        QueryMethod("urd", **{parameter: value})


def test_unknown_dataset_and_method_names_raise_input_error(two_seed_curves):
    with pytest.raises(InputError, match="pendigits"):
        learning_curves.compute_learning_curves({}, {"urd": QueryMethod("urd")}, SIZES, 1)
    with pytest.raises(InputError, match="digits"):
        learning_curves.summarize_learning_curves(two_seed_curves, {})
    with pytest.raises(InputError, match="margin"):
        learning_curves.select_accuracies(two_seed_curves, ["margin"])
