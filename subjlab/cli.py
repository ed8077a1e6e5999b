"""Parse and validate command-line arguments, and map exceptions to exit codes.

No third-party library is imported until a command runs, so help and usage errors are fast.
"""

import argparse
import io
import os
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
lazy import traceback

from subjlab.core.errors import InputError
from subjlab.reporting.errors import NotebookError
from subjlab.reporting.parameters import (
    PARAMETER_SPECS,
    READ_OPTION_NAMES,
    list_input_paths,
    parse_parameter,
    validate_parameters,
)
lazy from subjlab.commands import COMMANDS

EXIT_SUCCESS = 0
EXIT_FAILURE = 1
# The code that argparse uses for usage errors.
EXIT_BAD_INPUT = 2
# The shell's convention: 128 + SIGINT.
EXIT_INTERRUPTED = 130


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="subjlab",
        description='Which raters and states to trust, a model that says "unsure", '
        "and what to have rated next.",
    )
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add_command(name: str, summary: str) -> argparse.ArgumentParser:
        return subparsers.add_parser(name, help=summary, description=summary, allow_abbrev=False)

    report = add_command(
        "report", "Run the notebooks, and write an HTML report, a model and a sheet."
    )
    report.add_argument("--out", default="report", metavar="DIR", help="default: report")
    report.add_argument(
        "-p",
        "--parameter",
        nargs=2,
        action="append",
        default=[],
        metavar=("NAME", "VALUE"),
        help="a notebook parameter, such as -p max_error 0.05 or -p models svm,tree",
    )
    report.add_argument(
        "--lessons",
        action=argparse.BooleanOptionalAction,
        help="keep the worked examples and the papers' experiments; default: only on lidc",
    )
    report.add_argument(
        "--show-text", action="store_const", const=True, help="put the items' text on the page"
    )
    assess = add_command("assess", "Print the verdicts on states and raters.")
    aggregate = add_command("aggregate", "Print the final label of each item and question as CSV.")
    suggest = add_command("suggest", "Print a CSV sheet of what to have rated next, and by whom.")
    suggest.add_argument("--batch", type=int, default=50, metavar="N", help="rows; default: 50")
    suggest.add_argument("--cap", type=int, metavar="N", help="the maximum rows for one rater")
    suggest.add_argument(
        "--available", action="append", metavar="RATER", help="who can rate; may be repeated"
    )
    suggest.add_argument("--sheets", metavar="DIR", help="write a workbook for each rater instead")
    for subparser in (report, assess, aggregate, suggest):
        add_panel_arguments(subparser)

    predict = add_command("predict", "Print a saved model's answers for new items as CSV.")
    predict.add_argument("model", metavar="MODEL", help="the model.npz of a report")
    predict.add_argument("features", metavar="FEATURES", help="columns are matched by name")
    predict.add_argument("--item", metavar="COLUMN", help="the column of item ids")
    predict.add_argument("--encoding", metavar="NAME", help="of a text file, such as gbk")
    predict.add_argument("--rater", metavar="NAME", help="give this rater's probabilities instead")
    add_encoder_arguments(predict.add_argument, "the directory of the model's encoder")

    notebooks = add_command(
        "notebooks", "Copy the notebooks to a directory, to edit in JupyterLab."
    )
    notebooks.add_argument("directory", metavar="DIR")
    notebooks.add_argument(
        "--no-solutions", action="store_true", help="leave the exercises unsolved"
    )
    return parser


def add_panel_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("ratings", nargs="*", metavar="RATINGS", help="files of one panel")
    add_option = parser.add_argument_group("the data").add_argument
    add_option("--features", metavar="FILE", help="a table with an item column")
    add_option("--group", metavar="COLUMN", help="the person or source that an item came from")
    add_option(
        "--dataset", metavar="NAME", help=f"instead of files, {PARAMETER_SPECS['dataset'].expected}"
    )
    add_option("--codebook", metavar="FILE", help="a TOML file that declares the questions")
    add_option(
        "--present-above",
        action="append",
        metavar="[QUESTION=]SCORE",
        help="the highest score that is absent; may be repeated with questions",
    )
    add_option("--item", metavar="COLUMN", help="the column of item ids, if its name is unusual")
    add_option("--rater", metavar="COLUMN", help="the column of rater ids, if its name is unusual")
    add_option("--ignore", action="append", metavar="COLUMN", help="leave it out; may be repeated")
    add_option("--named", action="append", metavar="COLUMN", help="its numbers are class codes")
    add_option(
        "--rater-columns", metavar="QUESTION", help="each column is a rater of this question"
    )
    add_option("--item-columns", metavar="QUESTION", help="each column is an item of this question")
    add_option(
        "--questions", action="append", metavar="COLUMN", help="read only it; may be repeated"
    )
    add_option(
        "--missing-values",
        action="append",
        metavar="VALUE",
        help="it means not rated; may be repeated",
    )
    add_option(
        "--exclude-raters", action="append", metavar="RATER", help="leave them out; may be repeated"
    )
    add_option("--encoding", metavar="NAME", help="of text files, such as gbk")
    add_option("--text", action="append", metavar="COLUMN", help="embed its text; may be repeated")
    add_option(
        "--image", action="append", metavar="COLUMN", help="it has image paths; may be repeated"
    )
    add_encoder_arguments(add_option, "a hub name or a directory, for --text or --image")
    add_option("--gold", metavar="FILE|COLUMN", help="the truth of some or all items")
    add_option(
        "--candidates",
        action="append",
        metavar="RATER",
        help="evaluate them, without a vote; may be repeated",
    )
    add_option("--candidate-features", action="store_true", help="their ratings are features")
    add_option("--anonymous", action="store_true", help="the raters are readings, not people")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="send the work to a Dask cluster")


def add_encoder_arguments(add_option: Callable[..., Any], summary: str) -> None:
    add_option(
        "--encoder",
        action="append",
        metavar="[COLUMN=]NAME",
        help=f"{summary}; may be repeated with columns",
    )
    add_option("--cache-directory", metavar="DIR", help="keep embeddings here for the next run")


def validate_arguments(args: argparse.Namespace) -> dict[str, Any]:
    """Validate the options and the input paths, and return the options as notebook parameters."""
    options = vars(args)
    if options.get("encoder"):
        args.encoder = parse_encoders(args.encoder)
    parameters = {
        name: options[name] for name in PARAMETER_SPECS if options.get(name) not in (None, [])
    }
    has_panel_arguments = "ratings" in options
    if has_panel_arguments:
        if args.present_above:
            parameters["present_above"] = parse_thresholds(args.present_above)
        if read_options := {name: options[name] for name in READ_OPTION_NAMES if options[name]}:
            parameters["reading"] = read_options
        for name, text in options.get("parameter", []):
            parameters[name] = parse_parameter(name, text)
        validate_parameters(parameters)
        if parameters.get("ratings") and "dataset" in parameters:
            raise InputError("Give ratings files or --dataset, not both.")
        if args.command != "report" and not (args.ratings or args.dataset):
            raise InputError("Give at least one ratings file, or --dataset NAME.")
    for path in [*list_input_paths(parameters), options.get("model")]:
        if path is not None and not Path(path).is_file():
            problem = "is a directory" if Path(path).is_dir() else "does not exist"
            raise InputError(f"{path} {problem}. Give the path of a file.")
    return parameters


def parse_thresholds(arguments: Sequence[str]) -> float | dict[str, float | str]:
    """Parse the values of ``--present-above``: one number, or several of ``QUESTION=SCORE``."""
    thresholds: dict[str, float | str] = {}
    for argument in arguments:
        question, _, score = argument.rpartition("=")
        thresholds[question] = score
        with suppress(ValueError):  # Otherwise it is the name of a level.
            thresholds[question] = float(score)
    if "" not in thresholds:
        return thresholds
    if len(thresholds) > 1 or isinstance(threshold := thresholds[""], str):
        raise InputError(
            f"--present-above takes one number, or QUESTION=SCORE each time; "
            f"got {' '.join(arguments)}."
        )
    return threshold


def parse_encoders(arguments: Sequence[str]) -> str | dict[str, str]:
    """Parse the values of ``--encoder``: one name, or several of ``COLUMN=NAME``."""
    first = arguments[0]
    if len(arguments) == 1 and ("=" not in first or Path(first).is_dir()):
        return first
    if not all("=" in argument for argument in arguments):
        raise InputError(
            f"--encoder takes one name, or COLUMN=NAME each time; got {' '.join(arguments)}."
        )
    return dict(argument.split("=", 1) for argument in arguments)


def install_signal_handlers() -> None:
    """Handle SIGTERM and SIGHUP like Ctrl-C, so that kernels and staged files are cleaned up.

    A signal that is already handled or ignored, as under ``nohup``, keeps its handler.
    """
    for name in ("SIGTERM", "SIGHUP"):
        # Windows has no SIGHUP.
        signal_number = getattr(signal, name, None)
        if signal_number is not None and signal.getsignal(signal_number) == signal.SIG_DFL:
            signal.signal(signal_number, signal.default_int_handler)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in ``argv``, and return its exit code."""
    args = build_parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    install_signal_handlers()
    try:
        parameters = validate_arguments(args)
        COMMANDS[args.command](args, parameters)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return report_error("Interrupted.", EXIT_INTERRUPTED)
    except BrokenPipeError:
        # The reader closed stdout. Redirect it, so that the flush at exit does not raise again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except InputError as error:
        return report_error(str(error), EXIT_BAD_INPUT)
    except (NotebookError, OSError) as error:
        return report_error(str(error), EXIT_FAILURE)
    except Exception:
        # Any other exception is a bug, and its traceback is needed to locate it.
        traceback.print_exc()
        return EXIT_FAILURE
    return EXIT_SUCCESS


def report_error(message: str, exit_code: int) -> int:
    """Print ``message`` to stderr, and return ``exit_code``."""
    print(f"subjlab: {message}", file=sys.stderr)
    return exit_code
