"""Display and save a notebook's text, tables, figures, model and rating sheet."""

import base64
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from html import escape
from typing import Any, Literal

import pandas as pd
from IPython import get_ipython
from IPython.display import display

from subjlab.core.arrays import round_for_ties
from subjlab.core.panel import Panel
from subjlab.core.text import format_count
from subjlab.io.codebook import format_codebook
from subjlab.io.csv_export import BYTE_ORDER_MARK, format_csv, format_results
from subjlab.models.classifier import PanelClassifier
from subjlab.quality.audit import Audit
from subjlab.reporting.actions import Action
from subjlab.reporting.inputs import add_default_cache, load_shared_panel
from subjlab.reporting.output_directory import OutputDirectory
from subjlab.reporting.outputs import (
    ACTION_ROLE,
    DATA_ROLE,
    ID_COLUMNS,
    METADATA_KEY,
    OVERVIEW_ROLE,
    format_caption,
    format_file_reference,
    format_table,
)
from subjlab.reporting.overview import format_overview, tabulate_overview
from subjlab.reporting.parameters import (
    list_input_paths,
    validate_injected_parameters,
    validate_parameters,
)
from subjlab.reporting.rendering import describe_plot, render_png
from subjlab.work import cluster

# Limits the length of the page. The saved CSV file has every row.
DEFAULT_DISPLAYED_ROW_COUNT = 16
# No notebook reuses these names for anything else, so their current values can be validated.
NUMERIC_PARAMETER_NAMES = (
    *("seed", "max_error", "budget", "cap", "epsilon", "n_components", "gate", "assigned"),
    *("t_min", "t_max", "max_rounds", "most_pairs", "most_items", "batch_size", "beta", "n_seeds"),
)
# Saved tables omit the last digits, which vary with the processor.
SAVED_DECIMALS = 4
# The process has at most one connection to a scheduler, that of the latest chapter.
_CONNECTION = ExitStack()


class Chapter:
    """The outputs of one notebook, displayed with their text escaped and saved under ``out``.

    An empty table produces no output, so the report omits sections that do not apply to a panel.

    Parameters
    ----------
    number : int
        The chapter number, which prefixes file names and the numbers of figures and tables.
    out : str
        The output directory.
    scheduler : str, optional
        The address of a Dask scheduler. The connection stays open until the next chapter starts.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as directory:
    ...     Chapter(1, directory).save_table("scores", pd.DataFrame({"auc": [0.9]}))
    'figures/01_scores.csv'
    """

    def __init__(self, number: int, out: str = "report", scheduler: str | None = None) -> None:
        namespace = getattr(get_ipython(), "user_ns", {})
        validate_injected_parameters(namespace.get("In", []))
        validate_edited_parameters(namespace)
        self.number = number
        self.output_directory = OutputDirectory(out)
        self._published_names: dict[str, list[str]] = {"Figure": [], "Table": []}
        _CONNECTION.close()
        _CONNECTION.enter_context(cluster(scheduler))

    def read_panel(self, dataset: str, ratings: Any, features: Any, **options: Any) -> Panel:
        """Load the panel, display its description, and protect its files from being overwritten.

        Parameters
        ----------
        dataset : str
            The built-in data set to load if ``ratings`` is empty.
        ratings, features : path, list of paths, DataFrame or None
            As for ``subjlab.read_panel``.
        **options
            The notebook parameters from ``group`` to ``reading``.

        Returns
        -------
        Panel
        """
        parameters = {"dataset": dataset, "ratings": ratings, "features": features} | options
        panel = load_shared_panel(add_default_cache(parameters, self.output_directory.root))
        input_paths = list_input_paths(parameters)
        self.output_directory = OutputDirectory(self.output_directory.root, input_paths)
        lines = panel.describe()
        list_items = "".join(f"<li>{escape(line)}</li>" for line in lines)
        display_html(
            f"<ul>{list_items}</ul>", "\n".join(lines), role=DATA_ROLE, size=describe_size(panel)
        )
        return panel

    def show_text(self, text: str, *, finding: str = "") -> None:
        """Display a paragraph.

        Parameters
        ----------
        text : str
            Plain text. An empty string produces no output.
        finding : str, optional
            The heading under which the paragraph also appears in the report's summary.
        """
        if text:
            display_html(f"<p>{escape(text)}</p>", text, finding=finding)

    def show_actions(self, actions: Sequence[Action]) -> None:
        """Display things to do. The report opens with the most important, linked to this section.

        Parameters
        ----------
        actions : sequence of Action
            The result of a function such as ``list_rater_actions``.
        """
        for priority, text in actions:
            html = f"<p><strong>To do:</strong> {escape(text)}</p>"
            display_html(html, text, role=ACTION_ROLE, priority=int(priority))

    def show_overview(self, panel: Panel, audit: Audit) -> None:
        """Display each question's agreement and predictability, which the report opens with.

        Parameters
        ----------
        panel : Panel
            The audited panel.
        audit : Audit
            The result of ``assess(panel)``.
        """
        table = tabulate_overview(panel, audit)
        if html := format_overview(table):
            self.save_table("overview", table)
            display_html(html, format_table(table, 2)[1], role=OVERVIEW_ROLE)

    def show_table(self, table: pd.DataFrame, digits: int = 2) -> None:
        """Display a table without saving or numbering it.

        Parameters
        ----------
        table : DataFrame
            Displayed in full, without its index.
        digits : int
            The number of decimals to display.
        """
        display_html(*format_table(table, digits))

    def publish_table(
        self,
        name: str,
        table: pd.DataFrame,
        caption: str,
        columns: Sequence[str] | None = None,
        *,
        rows: int = DEFAULT_DISPLAYED_ROW_COUNT,
        digits: int = 2,
        whole: bool = False,
    ) -> None:
        """Save a whole table, and display its first rows with a numbered caption.

        Parameters
        ----------
        name : str
            The file's stem, without the chapter number.
        table : DataFrame
            An empty table is neither saved nor displayed.
        caption : str
            Plain text, without the table's number.
        columns : sequence of str, optional
            The columns to display. By default, all.
        rows : int
            The maximum number of rows to display.
        digits : int
            The number of decimals to display.
        whole : bool
            Whether the report's page shows every row, to be searched.
        """
        if table.empty:
            return
        file_name = self.save_table(name, table)
        extent = f"The first {rows} of {len(table):,} rows" if len(table) > rows else "In full"
        caption = f"{self._assign_label('Table', name)} {caption}"
        displayed = table.head(rows)[list(columns or table.columns)]
        table_html, text = format_table(displayed, digits)
        numbers = displayed.select_dtypes("number").drop(columns=list(ID_COLUMNS), errors="ignore")
        dtypes = {name: dtype.name for name, dtype in numbers.dtypes.items()}
        layout = [list(displayed), dtypes, digits] if whole else None
        html = format_caption(caption, extent, file_name) + table_html
        display_html(html, text, caption=caption, files=[file_name], whole_table=layout)

    def publish_figure(
        self, name: str, table: pd.DataFrame, caption: str, plot: Callable[..., Any], **options: Any
    ) -> None:
        """Plot a table, save the image and the table, and display the image with its caption.

        Parameters
        ----------
        name : str
            The stem of both files, without the chapter number.
        table : DataFrame
            The data to plot. An empty table produces no output.
        caption : str
            Plain text, without the figure's number.
        plot : callable
            A plotting function such as ``plot_lines``.
        **options
            Passed to ``render_png``, which passes those that it does not use to ``plot``.
        """
        if table.empty:
            return
        image = render_png(plot, round_measurements(table), **options)
        image_name = self.output_directory.write_file(f"{self._format_stem(name)}.png", image)
        table_name = self.save_table(name, table)
        caption = f"{self._assign_label('Figure', name)} {caption}"
        alt_text = describe_plot(plot, **options)
        mime_bundle = {"image/png": base64.b64encode(image).decode(), "text/plain": alt_text}
        display(mime_bundle, raw=True, metadata={"image/png": {"alt": alt_text}})
        html = format_caption(caption, "Its numbers", table_name)
        display_html(html, caption, caption=caption, files=[image_name, table_name], alt=alt_text)

    def save_table(self, name: str, table: pd.DataFrame) -> str:
        """Save a table as CSV without displaying it.

        Parameters
        ----------
        name : str
            The file's stem, without the chapter number.
        table : DataFrame
            Saved without its index, with measurements rounded to ``SAVED_DECIMALS``.

        Returns
        -------
        str
            The file's path relative to ``out``.
        """
        content = format_csv(round_measurements(table))
        return self.output_directory.write_file(f"{self._format_stem(name)}.csv", content)

    def save_model(self, model: PanelClassifier | None) -> None:
        """Save a model as ``model.npz``, and display the file's name.

        Parameters
        ----------
        model : PanelClassifier or None
            A fitted model. None removes the file of an earlier run.
        """
        if model is None:
            self.output_directory.remove_file("model.npz")
            return
        with self.output_directory.create_staging_directory() as staging_directory:
            staged_path = staging_directory / "model.npz"
            model.save(staged_path)
            file_name = self.output_directory.write_file("model.npz", staged_path.read_bytes())
        template = "The model is not on this page. Whoever ran the report has it as {}."
        html = f"<p>{template.format(format_file_reference(file_name))}</p>"
        display_html(html, template.format("a file"), files=[file_name])

    def save_labels(self, panel: Panel, labels: pd.DataFrame) -> None:
        """Save ``labels.csv`` and ``codebook.toml``, and display their names.

        Parameters
        ----------
        panel : Panel
            The panel whose questions the codebook declares.
        labels : DataFrame
            Its ``Audit.labels``.
        """
        file_names = [
            self.output_directory.write_file(
                "labels.csv", BYTE_ORDER_MARK + format_results(labels)
            ),
            self.output_directory.write_file("codebook.toml", format_codebook(panel)),
        ]
        template = (
            "The final labels are in {}. Pass {} with later rounds, so that each question keeps "
            "its meaning."
        )
        html = f"<p>{template.format(*map(format_file_reference, file_names))}</p>"
        display_html(html, template.format("a file", "the codebook"), files=file_names)

    def save_sheet(self, sheet: pd.DataFrame) -> None:
        """Save a rating sheet as ``next_batch.csv``, and display the file's name.

        Parameters
        ----------
        sheet : DataFrame
            The result of ``build_rating_sheet``. A sheet without rows produces no output.
        """
        if len(sheet) == 0:
            self.output_directory.remove_file("next_batch.csv")
            return
        content = BYTE_ORDER_MARK + format_csv(sheet)
        file_name = self.output_directory.write_file("next_batch.csv", content)
        template = "Fill in {}, and pass it with the other ratings files next time."
        html = f"<p>{template.format(format_file_reference(file_name))}</p>"
        display_html(html, template.format("the sheet"), finding="Rate next", files=[file_name])

    def _format_stem(self, name: str) -> str:
        return f"figures/{self.number:02}_{name}"

    def _assign_label(self, kind: Literal["Figure", "Table"], name: str) -> str:
        """Return a label such as ``Figure 1.2.``, which is unchanged when a cell is rerun."""
        names = self._published_names[kind]
        if name not in names:
            names.append(name)
        return f"{kind} {self.number}.{names.index(name) + 1}."


def describe_size(panel: Panel) -> str:
    """Return the panel's counts in one short sentence."""
    raters = "" if panel.anonymous else f" by {format_count(len(panel.raters), 'rater')}"
    items = format_count(panel.rated.sum(), "item")
    return f"{format_count(panel.rating_count, 'rating')} of {items}{raters}."


def validate_edited_parameters(namespace: Mapping[str, Any]) -> None:
    """Validate the numbers that a user may have edited in the notebook's own parameters cell."""
    validate_parameters(
        {name: namespace[name] for name in NUMERIC_PARAMETER_NAMES if name in namespace}
    )


def display_html(html: str, text: str, **metadata: Any) -> None:
    """Display escaped ``html``, its plain ``text`` form, and the non-empty ``metadata`` entries."""
    metadata = {name: value for name, value in metadata.items() if value}
    # JupyterLab would otherwise typeset a name between dollar signs as mathematics.
    html = f'<div class="mathjax_ignore tex2jax_ignore">{html}</div>'
    mime_bundle = {"text/html": html, "text/plain": text}
    display(mime_bundle, raw=True, metadata={METADATA_KEY: metadata} if metadata else {})


def round_measurements(table: pd.DataFrame) -> pd.DataFrame:
    """Return ``table`` with its float columns, except ids, rounded to ``SAVED_DECIMALS``."""
    column_names = table.select_dtypes(float).columns.difference(ID_COLUMNS)
    # Adding 0.0 converts -0.0 to 0.0, since the sign of a rounded zero varies with the processor.
    rounded_columns = {
        name: round_for_ties(table[name]).round(SAVED_DECIMALS) + 0.0 for name in column_names
    }
    return table.assign(**rounded_columns)
