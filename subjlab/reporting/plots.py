"""Plot functions with a shared style. Each draws a table, and labels axes by column name."""

from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from subjlab.core.intervals import compute_mean_interval
from subjlab.quality.verdicts import RaterVerdict

COLUMN_LABELS = {
    "accuracy": "Test accuracy",
    "alpha": "Agreement (Krippendorff's alpha)",
    "auc": "Held-out AUC",
    "chance": "QoSTD expected by chance",
    "classes": "Classes in the batch",
    "concordance": "Held-out concordance (AUC for named answers)",
    "con": "Con (in-sample)",
    "coverage": "Share of cases answered",
    "data": "Data set",
    "ef1": "Eigenfeature 1",
    "ef2": "Eigenfeature 2",
    "error": "Share of answers that are wrong",
    "held_out_con": "Con on held-out groups",
    "items": "Items learnt from",
    "labels": "Labels bought",
    "mean_accuracy": "Mean test accuracy over the curve",
    "observed": "Share that the panel calls present",
    "panel_score": "The panel's score",
    "predicted": "Predicted probability",
    "qostd": "QoSTD",
    "recall": "Recall (in-sample)",
    "reliability": "Reliability (correlation with the others)",
    "severity": "Severity (scale points below the average rater)",
    "share": "Share of the items chosen",
    "skill": "True skill",
}
# The Okabe-Ito palette, which is distinguishable under the common colour vision deficiencies.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
MARKERS = "osD^v"
# Indices into COLOURS for the categories that have the same colour in every figure.
FIXED_COLOUR_INDICES = {
    category: index
    for categories in [
        ("recommended", "svm", "discriminant", "tree"),
        ("subjlab", "URD", "margin", "density", "random"),
        (
            RaterVerdict.RELIABLE,
            RaterVerdict.CHANCE_LEVEL,
            RaterVerdict.DIFFERENT,
            RaterVerdict.TOO_FEW_RATINGS,
            RaterVerdict.WEAK,
            RaterVerdict.REVERSED,
        ),
    ]
    for index, category in enumerate(categories)
}
REFERENCE_LINE_STYLE: dict[str, Any] = {"color": "0.35", "linestyle": ":", "linewidth": 1.3}

# A limit in characters, which leaves most of the width for the data.
MAX_TICK_LABEL_LENGTH = 44
# The annotated heatmap cells that fit in a figure's width.
MAX_ANNOTATED_COLUMNS = 13
# The vertical offset, in rows, that separates intervals in the same row.
DODGE_OFFSET = 0.2
# Above this point count, a scatter plot uses smaller markers to reduce overplotting.
MAX_LARGE_MARKER_COUNT = 200


def get_column_label(column: str) -> str:
    """Return the axis label for ``column``."""
    return COLUMN_LABELS.get(column, column.replace("_", " ").capitalize())


def build_palette(categories: list[Any]) -> list[str]:
    """Return each category's fixed colour if it has one, else the colour at its index."""
    return [
        COLOURS[FIXED_COLOUR_INDICES.get(category, index)]
        for index, category in enumerate(categories)
    ]


def build_hue_options(hue: str | None, hue_order: Any) -> dict[str, Any]:
    """Return the seaborn options that encode column ``hue`` by both colour and style."""
    if not hue:
        return {}
    options = {"hue": hue, "hue_order": hue_order, "style": hue, "style_order": hue_order}
    return options | {"palette": build_palette(hue_order)}


def compute_clipped_interval(values: pd.Series) -> tuple[float, float]:
    """Return the mean's 95% interval, clipped to [0, 1], or [-1, 1] if a value is negative."""
    _, low, high = compute_mean_interval(values)
    return max(low, 0 if values.min() >= 0 else -1), min(high, 1)


def truncate_label(name: Any) -> str:
    """Collapse whitespace and elide the middle of a long name, as names often differ at an end."""
    text = " ".join(str(name).split())
    if len(text) <= MAX_TICK_LABEL_LENGTH:
        return text
    half_length = MAX_TICK_LABEL_LENGTH // 2
    return f"{text[: half_length - 1]}…{text[-half_length:]}"


def plot_intervals(
    table: pd.DataFrame,
    *,
    ax: Axes,
    row: str,
    x: str,
    hue: str = "",
    hue_order: Any = (),
    chance: float | None = None,
    chance_label: str = "chance",
) -> Axes:
    """Plot a point estimate and a horizontal interval for each row of ``table``.

    Parameters
    ----------
    table : DataFrame
        The data, with the interval bounds in the columns ``low`` and ``high``.
    ax : Axes
        The target axes.
    row, x : str
        The columns of row labels and of point estimates.
    hue : str, optional
        The column of categories.
    hue_order : list, optional
        All values of ``hue``, in legend order. Required with ``hue``; ``render_png`` sets it.
    chance : float, optional
        The chance level on the x axis, drawn as a dotted line.
    chance_label : str
        That line's name in the legend.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> table = pd.DataFrame({"state": ["pain"], "auc": 0.8, "low": 0.7, "high": 0.9})
    >>> ax = plot_intervals(table, ax=Figure().subplots(), row="state", x="auc", chance=0.5)
    >>> ax.get_xlabel()
    'Held-out AUC'
    """
    row_indices, row_labels = pd.factorize(table[row])
    index_in_row = table.groupby(row_indices).cumcount().to_numpy()
    y = row_indices + DODGE_OFFSET * (index_in_row - index_in_row.max() / 2)
    categories = hue_order or [None]
    colours = build_palette(categories)
    for category, colour, marker in zip(categories, colours, MARKERS, strict=False):
        mask = np.asarray(table[hue] == category) if hue else np.full(len(table), True)
        subset = table[mask]
        ax.hlines(y[mask], subset["low"], subset["high"], colour)
        ax.plot(subset[x], y[mask], marker, color=colour, markersize=5, label=category)
    if chance is not None:
        ax.axvline(chance, label=chance_label, **REFERENCE_LINE_STYLE)
    ax.set_yticks(range(len(row_labels)), map(truncate_label, row_labels))
    # The limits are reversed so that the first row is at the top.
    ax.set(
        xlabel=get_column_label(x), ylabel=get_column_label(row), ylim=(len(row_labels) - 0.4, -0.6)
    )
    return ax


def plot_heatmap(table: pd.DataFrame, *, ax: Axes, row: str, column: str, value: str) -> Axes:
    """Plot a heatmap of values in [0, 1], annotated up to ``MAX_ANNOTATED_COLUMNS`` columns.

    Parameters
    ----------
    table : DataFrame
        The data, with one row for each cell.
    ax : Axes
        The target axes.
    row, column, value : str
        The columns of row labels, column labels and cell values.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> table = pd.DataFrame({"state": ["pain"], "rater": "A", "qostd": 0.6})
    >>> ax = Figure().subplots()
    >>> ax = plot_heatmap(table, ax=ax, row="state", column="rater", value="qostd")
    >>> ax.get_xlabel()
    'Rater'
    """
    grid = table.pivot(index=row, columns=column, values=value).astype(float)
    grid = grid.reindex(index=table[row].unique(), columns=table[column].unique())
    sns.heatmap(
        grid,
        vmin=0,
        vmax=1,
        cmap="Blues",
        annot=grid.shape[1] <= MAX_ANNOTATED_COLUMNS,
        fmt=".2f",
        xticklabels=[truncate_label(name) for name in grid.columns],
        yticklabels=[truncate_label(name) for name in grid.index],
        cbar_kws={"label": get_column_label(value)},
        ax=ax,
    )
    ax.tick_params("y", labelrotation=0)
    ax.grid(False)
    ax.set(xlabel=get_column_label(column), ylabel=get_column_label(row))
    return ax


def plot_lines(
    table: pd.DataFrame,
    *,
    ax: Axes,
    x: str,
    y: str,
    hue: str | None = None,
    hue_order: Any = None,
    chance: float | None = None,
) -> Axes:
    """Plot the mean of ``y`` against ``x``, with a 95% confidence band.

    Parameters
    ----------
    table : DataFrame
        The data. Rows with equal ``x`` and ``hue`` are replicates, which define the band.
    ax : Axes
        The target axes.
    x, y : str
        The columns on the horizontal and vertical axes.
    hue : str, optional
        The column of categories.
    hue_order : list, optional
        All values of ``hue``, in legend order. Required with ``hue``; ``render_png`` sets it.
    chance : float, optional
        The chance level on the y axis, drawn as a dotted line.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> table = pd.DataFrame({"items": [10, 20], "auc": [0.6, 0.7]})
    >>> ax = plot_lines(table, ax=Figure().subplots(), x="items", y="auc")
    >>> ax.get_ylabel()
    'Held-out AUC'
    """
    sns.lineplot(
        table,
        x=x,
        y=y,
        **build_hue_options(hue, hue_order),
        errorbar=compute_clipped_interval,
        err_kws={"linewidth": 0, "alpha": 0.15},
        ax=ax,
    )
    if chance is not None:
        ax.axhline(chance, label="chance", **REFERENCE_LINE_STYLE)
    ax.xaxis.set_major_locator(MaxNLocator(5, integer=table[x].dtype.kind == "i"))
    ax.set(xlabel=get_column_label(x), ylabel=get_column_label(y))
    return ax


def plot_scatter(
    table: pd.DataFrame,
    *,
    ax: Axes,
    x: str,
    y: str,
    hue: str | None = None,
    hue_order: Any = None,
    diagonal: str = "",
) -> Axes:
    """Plot ``y`` against ``x`` as points.

    Parameters
    ----------
    table : DataFrame
        The data. The optional columns ``low`` and ``high`` are drawn as vertical intervals.
    ax : Axes
        The target axes.
    x, y : str
        The columns on the horizontal and vertical axes.
    hue : str, optional
        The column of categories.
    hue_order : list, optional
        All values of ``hue``, in legend order. Required with ``hue``; ``render_png`` sets it.
    diagonal : str, optional
        The legend label of the identity line, which is omitted if this is empty.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> table = pd.DataFrame({"chance": [0.4, 0.5], "qostd": [0.6, 0.5]})
    >>> ax = plot_scatter(table, ax=Figure().subplots(), x="chance", y="qostd")
    >>> ax.get_ylabel()
    'QoSTD'
    """
    sns.scatterplot(
        table,
        x=x,
        y=y,
        **build_hue_options(hue, hue_order),
        s=14 if len(table) > MAX_LARGE_MARKER_COUNT else 36,
        linewidth=0,
        alpha=0.8,
        ax=ax,
    )
    if "low" in table:
        ax.vlines(table[x], table["low"], table["high"], COLOURS[0])
    if diagonal:
        mean_x = table[x].mean()
        ax.axline((mean_x, mean_x), slope=1, label=diagonal, **REFERENCE_LINE_STYLE)
    ax.set(xlabel=get_column_label(x), ylabel=get_column_label(y))
    return ax


def plot_bars(table: pd.DataFrame, *, ax: Axes, x: str, y: str, hue: str, hue_order: Any) -> Axes:
    """Plot the mean of ``y`` for each ``x`` and ``hue`` as a bar, with its 95% interval.

    Parameters
    ----------
    table : DataFrame
        The data. Rows with equal ``x`` and ``hue`` are replicates, which define the interval.
    ax : Axes
        The target axes.
    x, y : str
        The columns on the horizontal and vertical axes.
    hue : str
        The column of categories.
    hue_order : list
        All values of ``hue``, in legend order; ``render_png`` sets it.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> table = pd.DataFrame({"class": [0, 1], "share": [0.4, 0.6], "method": "URD"})
    >>> ax = Figure().subplots()
    >>> ax = plot_bars(table, ax=ax, x="class", y="share", hue="method", hue_order=["URD"])
    >>> ax.get_xlabel()
    'Class'
    """
    sns.barplot(
        table,
        x=x,
        y=y,
        hue=hue,
        hue_order=hue_order,
        palette=build_palette(hue_order),
        saturation=1,
        errorbar=compute_clipped_interval,
        err_kws={"linewidth": 0.8},
        ax=ax,
    )
    ax.set(xlabel=get_column_label(x), ylabel=get_column_label(y), ylim=(0, None))
    return ax
