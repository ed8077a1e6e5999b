"""Render a plot as a PNG figure with a legend, and describe it in words."""

import warnings
from collections.abc import Callable
from io import BytesIO
from textwrap import fill
from typing import Any

import matplotlib as mpl
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager

from subjlab.reporting.plots import (
    COLOURS,
    get_column_label,
    plot_bars,
    plot_heatmap,
    plot_intervals,
    plot_lines,
    plot_scatter,
)

# Fallback fonts for Chinese, Japanese and Korean names, used if installed.
CJK_FONTS = {"Noto Sans CJK JP", "Microsoft YaHei", "Malgun Gothic", "Arial Unicode MS"}
STYLE = sns.axes_style("whitegrid") | {
    "axes.prop_cycle": f"cycler(color={COLOURS})",
    "font.family": ["DejaVu Sans", *sorted(CJK_FONTS & set(fontManager.get_font_names()))],
    "font.size": 10,
    "grid.color": "0.92",
    "text.parse_math": False,
}
# Sizes are in inches. All figures have one width, so that their text is scaled equally.
FIGURE_WIDTH, DEFAULT_HEIGHT, FIGURE_DPI = 8.5, 4.0, 110
# A figure with one row per category grows with the row count, so that tick labels do not overlap.
MARGIN_HEIGHT, ROW_HEIGHT, MIN_HEIGHT = 1.9, 0.25, 2.6
# The characters of a subplot's title, and the legend entries, that fit on one line.
MAX_TITLE_LINE_LENGTH, MAX_LEGEND_COLUMNS = 28, 4


def render_png(
    plot: Callable[..., Axes], table: pd.DataFrame, by: str = "", **options: Any
) -> bytes:
    """Render ``plot(table, **options)`` as PNG, with a subplot for each value of column ``by``."""
    facets = list(table.groupby(by, sort=False)) if by else [("", table)]
    row_count = table[options["row"]].nunique() if "row" in options else 0
    if options.get("hue"):
        # A shared order keeps the colours consistent when a subplot lacks a category.
        options["hue_order"] = list(dict.fromkeys(table[options["hue"]].tolist()))
    height = DEFAULT_HEIGHT
    if row_count:
        height = max(MARGIN_HEIGHT + ROW_HEIGHT * row_count, MIN_HEIGHT)
    with mpl.rc_context(STYLE), warnings.catch_warnings():
        # Missing glyphs are drawn as boxes. The figure's CSV file has the full text.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure((FIGURE_WIDTH, height), layout="constrained")
        axes = figure.subplots(1, len(facets), squeeze=False, sharey=row_count > 0)[0]
        legend_handles: dict[str, Any] = {}
        for ax, (title, facet) in zip(axes, facets, strict=True):
            plot(facet, ax=ax, **options)
            ax.set_title(fill(str(title), MAX_TITLE_LINE_LENGTH), fontsize=10)
            handles, labels = ax.get_legend_handles_labels()
            legend_handles |= dict(zip(labels, handles, strict=True))
            if legend := ax.get_legend():
                legend.remove()
            if ax is not axes[0]:
                ax.set_ylabel("")
        if len(facets) > 1:
            figure.supxlabel(axes[0].get_xlabel(), fontsize=10)
            mpl.artist.setp(axes, xlabel="")
        if legend_handles:
            add_legend(figure, legend_handles)
        buffer = BytesIO()
        figure.savefig(buffer, format="png", dpi=FIGURE_DPI, metadata={"Software": None})
    return buffer.getvalue()


def add_legend(figure: Figure, handles_by_label: dict[str, Any]) -> None:
    """Add one legend above all subplots of ``figure``."""
    column_count = MAX_LEGEND_COLUMNS
    if len(handles_by_label) == MAX_LEGEND_COLUMNS + 1:
        # Avoid a second row with a single entry.
        column_count -= 1
    options: dict[str, Any] = {"loc": "outside upper center", "ncols": column_count}
    figure.legend(handles_by_label.values(), handles_by_label.keys(), frameon=False, **options)


def describe_plot(plot: Callable[..., Axes], **options: Any) -> str:
    """Return the alt text for the figure that ``plot`` draws with ``options``."""
    labels = {
        key: get_column_label(value) for key, value in options.items() if isinstance(value, str)
    }
    template = {
        plot_intervals: "Dots with intervals. Across: {x}. One row for each {row}.",
        plot_heatmap: "A grid of {value}, by {row} and {column}.",
        plot_lines: "Curves with bands. Up: {y}. Across: {x}.",
        plot_scatter: "A scatter plot. Up: {y}. Across: {x}.",
        plot_bars: "Bars with intervals. Up: {y}. Across: {x}.",
    }[plot]
    suffixes = {"hue": " Colours: {hue}.", "by": " Panels: {by}.", "diagonal": " Line: {diagonal}."}
    template += "".join(suffix for key, suffix in suffixes.items() if key in labels)
    return template.format(**labels)
