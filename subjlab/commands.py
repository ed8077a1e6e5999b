"""The commands. Each takes the parsed arguments and the notebook parameters derived from them."""

import sys
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from textwrap import fill
from typing import Any

import pandas as pd

import subjlab
from subjlab.core.errors import InputError
from subjlab.core.text import format_count, format_name_list
from subjlab.io.csv_export import BYTE_ORDER_MARK, build_rating_sheet, format_csv, format_results
from subjlab.reporting.inputs import load_input_panel
from subjlab.work import cluster
lazy from subjlab.active.planning import build_plan
lazy from subjlab.encoders.columns import add_embedding_features
lazy from subjlab.io.workbook_export import write_rating_workbooks
lazy from subjlab.models.evaluation import join_scores
lazy from subjlab.quality.audit import aggregate_labels
lazy from subjlab.reporting.build import build_report
lazy from subjlab.reporting.notebook_files import copy_notebooks
lazy from subjlab.reporting.summaries import (
    summarize_next_batch,
    summarize_raters,
    summarize_recheck,
    summarize_states,
)

# These two keep the output of ``assess`` readable in a terminal.
MAX_PRINTED_RATERS = 30
LINE_WIDTH = 100
RATER_COLUMNS = ["rater", "verdict", "ratings", "reliability", "low", "high", "leniency"]


def run_report(args: Namespace, parameters: dict[str, Any]) -> None:
    """Build the report, and print the path of its page."""
    output_directory = Path(parameters.pop("out"))
    print(build_report(output_directory, parameters, args.lessons))


def run_assess(args: Namespace, parameters: dict[str, Any]) -> None:
    """Print the verdicts on states and raters, and a summary of the ratings to re-check."""
    panel = load_input_panel(parameters)
    print(panel, file=sys.stderr)
    with cluster(args.scheduler):
        audit = subjlab.assess(panel)
    print(f"States\n{fill(summarize_states(panel, audit), LINE_WIDTH)}\n")
    for row in audit.states.itertuples():
        print(f"  {row.state}: {row.verdict}. {row.reason}")
    print(f"\nRaters\n{fill(summarize_raters(panel, audit), LINE_WIDTH)}")
    rater_count = len(audit.raters)
    if rater_count > 1:
        # The audit sorts raters from least to most reliable.
        table = audit.raters[RATER_COLUMNS].head(MAX_PRINTED_RATERS).dropna(axis=1, how="all")
        print("\n" + table.to_string(index=False, na_rep="-", float_format="{:.2f}".format))
        if rater_count > MAX_PRINTED_RATERS:
            print(f"These are the least reliable of {rater_count:,}. The report has all.")
    print(f"\nRe-check\n{fill(summarize_recheck(panel, audit), LINE_WIDTH)}")


def run_aggregate(args: Namespace, parameters: dict[str, Any]) -> None:
    """Print the final labels as CSV."""
    panel = load_input_panel(parameters)
    print(panel, file=sys.stderr)
    with cluster(args.scheduler):
        sys.stdout.write(format_results(aggregate_labels(panel)))


def run_suggest(args: Namespace, parameters: dict[str, Any]) -> None:
    """Print the next batch as a CSV rating sheet, or write workbooks and print their paths."""
    if args.batch < 1:
        raise InputError(f"--batch must be at least 1; got {args.batch}.")
    panel = load_input_panel(parameters)
    print(panel, file=sys.stderr)
    with cluster(args.scheduler):
        batch = build_plan(panel, args.batch, cap=args.cap, raters=args.available)
    print(summarize_next_batch(batch, args.batch), file=sys.stderr)
    if args.sheets is not None:
        for path in write_rating_workbooks(panel, batch, args.sheets):
            print(path)
        return
    sheet = format_csv(build_rating_sheet(panel, batch.drop(columns="kind")))
    sys.stdout.write(sheet if sheet.isascii() else BYTE_ORDER_MARK + sheet)


def run_predict(args: Namespace, parameters: dict[str, Any]) -> None:
    """Print one CSV row for each item and state.

    With ``--rater`` there are no answers or scores: their bounds apply only to the consensus.
    """
    model = subjlab.load_model(
        args.model, encoder=args.encoder, cache_directory=args.cache_directory
    )
    encoder = model.learner_.encoder
    text_columns = [
        name for name, levels in zip(encoder.columns, encoder.levels, strict=True) if levels
    ]
    embedded_columns = model.embedded_columns_
    features = subjlab.read_features(
        args.features,
        item=args.item,
        text=[*text_columns, *(column.name for column in embedded_columns)],
        image=[column.name for column in embedded_columns if column.modality == "image"],
        encoding=args.encoding,
    )
    features = add_embedding_features(features, embedded_columns)
    probabilities = model.predict_proba(features, args.rater, warn=False)
    predictions = {"probability": probabilities}
    print(
        f"{format_count(len(features), 'item')}; "
        f"the model uses {format_count(len(encoder.input_columns), 'feature')}.",
        file=sys.stderr,
    )
    for name, is_unseen in encoder.find_unseen_categories(features).items():
        if is_unseen.any():
            categories = format_name_list(features[name][is_unseen].unique())
            print(
                f"The model has never seen {categories} in {name}, "
                f"so it is unsure of {format_count(is_unseen.sum(), 'item')}.",
                file=sys.stderr,
            )
    if model.profile_ is not None:
        shift = model.profile_.compare(encoder, features)
        for message in shift.describe_columns():
            print(message, file=sys.stderr)
        if shift.outlier_columns:
            print(
                "Some values are far outside the training range in "
                f'{format_name_list(shift.outlier_columns)}, so their items are "unsure".',
                file=sys.stderr,
            )
    if args.rater is None:
        predictions["answer"] = model.predict(features, warn=False)
    table = pd.DataFrame({name: values.stack() for name, values in predictions.items()})
    table = table.rename_axis(["item", "state"]).reset_index()
    if args.rater is None:
        table = join_scores(table, model.predict_scores(features, warn=False))
    sys.stdout.write(format_results(table))


def run_notebooks(args: Namespace, parameters: dict[str, Any]) -> None:
    """Run ``subjlab notebooks``: copy the notebooks, and print the paths of the copies."""
    for path in copy_notebooks(args.directory, solutions=not args.no_solutions):
        print(path)


COMMANDS: dict[str, Callable[[Namespace, dict[str, Any]], None]] = {
    "report": run_report,
    "assess": run_assess,
    "aggregate": run_aggregate,
    "suggest": run_suggest,
    "predict": run_predict,
    "notebooks": run_notebooks,
}
