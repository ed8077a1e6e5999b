"""Format the agreement table as a methods paragraph for a paper."""

from collections import Counter
from collections.abc import Hashable, Iterator

import numpy as np
import pandas as pd

from subjlab.core.arrays import number_rating_pairs
from subjlab.core.panel import Panel
from subjlab.core.questions import QuestionType
from subjlab.core.splits import BLOCK_COUNT
from subjlab.core.text import format_count, format_name_list

# More values of one coefficient are given as a median and a range, to keep the paragraph short.
MAX_LISTED_VALUES = 4

# Each coefficient that can be recommended: its name in a paper, and the reason for choosing it.
DESCRIPTIONS = {
    "cohen_kappa": ("Cohen's kappa", "the same two raters were compared throughout"),
    "fleiss_kappa": (
        "Fleiss' kappa",
        "the answers are unordered and every item had the same number of raters",
    ),
    "krippendorff_alpha": ("Krippendorff's alpha", "it allows any number of raters per item"),
    "percent_agreement": (
        "the proportion of rater pairs in exact agreement",
        "kappa and alpha are undefined for ratings that do not vary",
    ),
    "icc_1_1": (
        "the intraclass correlation ICC(1,1) (one-way random effects, single rating)",
        "the scores are continuous and it does not need the same identified raters on every item",
    ),
    "icc_2_1": (
        "the intraclass correlation ICC(2,1) (two-way random effects, absolute agreement, single "
        "rating) on the items that every rater scored",
        "the scores are continuous and raters were crossed with items",
    ),
}
ORDINAL_DESCRIPTIONS = DESCRIPTIONS | {
    "cohen_kappa": (
        "Cohen's kappa with quadratic weights",
        "the same two raters used an ordered scale",
    ),
    "krippendorff_alpha": (
        "Krippendorff's alpha with the ordinal metric",
        "the scale is ordered and alpha allows any number of raters per item",
    ),
}


def format_methods_paragraph(panel: Panel, agreement: pd.DataFrame) -> str:
    """Describe the design, the recommended coefficients, their values and their intervals.

    Parameters
    ----------
    panel : Panel
        The audited panel.
    agreement : DataFrame
        The panel's table of coefficients, ``assess(panel).agreement``.

    Returns
    -------
    str
        One paragraph of plain text. Its length does not grow with the number of questions.

    Examples
    --------
    >>> import subjlab
    >>> from subjlab.quality.coefficients import build_agreement_table
    >>> pain = [1, 1] * 20 + [0, 0] * 20 + [0, 1, 1, 0] * 5
    >>> ratings = {"item": np.arange(100) // 2, "rater": ["A", "B"] * 50, "pain": pain}
    >>> panel = subjlab.read_panel(pd.DataFrame(ratings))
    >>> format_methods_paragraph(panel, build_agreement_table(panel))  # doctest: +ELLIPSIS
    "We collected 100 ratings of 50 items from 2 raters on ... Cohen's kappa, ... was 0.60 (95%..."
    """
    recommended = agreement[agreement["recommended"] & agreement["value"].notna()]
    sentences = [*describe_design(panel), *describe_results(panel, recommended)]
    estimated = set(recommended["question"])
    if undefined := [item.name for item in panel.variables if item.name not in estimated]:
        sentences.append(
            f"Agreement could not be estimated for {format_name_list(undefined, 3)}: "
            "no item had two raters, or the ratings did not vary."
        )
    sentences += describe_intervals(panel, recommended[recommended["low"].notna()])
    return " ".join(sentences)


def count_rated_groups(panel: Panel) -> int:
    """Return the number of groups among the rated items, or 0 if no two share a group."""
    group_count = len(np.unique(panel.groups[panel.rated]))
    return group_count if group_count < panel.rated.sum() else 0


def describe_design(panel: Panel) -> Iterator[str]:
    """Yield sentences on the counts, the raters per item, and any retests."""
    pair_numbers = number_rating_pairs(panel.item_indices, panel.rater_indices)
    is_first_of_pair = np.diff(pair_numbers, prepend=-1) > 0
    counts = np.bincount(panel.item_indices[is_first_of_pair])
    counts = counts[counts > 0]
    rater_count, group_count = len(np.unique(panel.rater_indices)), count_rated_groups(panel)
    raters = "anonymous raters" if panel.anonymous else format_count(rater_count, "rater")
    groups = f" in {format_count(group_count, 'group')}" if group_count else ""
    types = Counter(question.type.value for question in panel.questions)
    questions = " and ".join(format_count(n, f"{name} question") for name, n in types.items())
    yield (
        f"We collected {format_count(panel.rating_count, 'rating')} of "
        f"{format_count(len(counts), 'item')}{groups} from {raters} on "
        f"{questions.replace(' and ', ', ', len(types) - 2) if len(types) > 1 else questions}."
    )
    if len(counts) and np.ptp(counts):
        yield (
            f"Each item had {counts.min():,} to {counts.max():,} raters "
            f"(median {np.median(counts):g}); missing ratings were not imputed."
        )
    elif len(counts) and (panel.anonymous or counts[0] < rater_count):
        yield f"Each item had {format_count(counts[0], 'rater')}."
    elif rater_count > 1:
        yield "Every rater rated every item."
    if not is_first_of_pair.all():
        yield "Repeated ratings of an item by one rater were averaged and counted once."
    if QuestionType.MULTILABEL.value in types:
        yield "Each label of a multilabel question was analysed as a binary question."


def describe_results(panel: Panel, recommended: pd.DataFrame) -> Iterator[str]:
    """Yield, for each coefficient in ``recommended``, why it was chosen and its values."""
    types = {variable.name: variable.type for variable in panel.variables}
    positions_by_description: dict[tuple[str, str], list[int]] = {}
    pairs = zip(recommended["question"], recommended["coefficient"], strict=True)
    for position, (question, coefficient) in enumerate(pairs):
        is_ordinal = types[question] is QuestionType.ORDINAL
        description = (ORDINAL_DESCRIPTIONS if is_ordinal else DESCRIPTIONS)[coefficient]
        positions_by_description.setdefault(description, []).append(position)

    for (name, reason), positions in positions_by_description.items():
        rows = recommended.iloc[positions][["question", "value", "low", "high", "items"]]
        is_all = len(rows) == len(recommended)
        scope = "Agreement" if is_all else f"For {format_count(len(rows), 'question')}, agreement"
        yield f"{scope} was measured by {name}, because {reason}."
        if len(rows) <= MAX_LISTED_VALUES:
            *others, last = (format_value(*row) for row in rows.to_numpy())
            yield f"It was {', '.join(others)}{' and ' if others else ''}{last}."
        else:
            lowest, highest = rows.sort_values("value", kind="stable").to_numpy()[[0, -1]]
            yield (
                f"Its median over {len(rows):,} questions was {rows['value'].median():z.2f}, "
                f"and it ranged from {format_value(*lowest)} to {format_value(*highest)}."
            )


def format_value(question: Hashable, value: float, low: float, high: float, item_count: int) -> str:
    """Format one question's coefficient, with its interval if it has one."""
    interval = "" if np.isnan(low) else f"95% CI {low:z.2f} to {high:z.2f}; "
    items = format_count(item_count, "item")
    return f"{value:z.2f} ({interval}{items}) for {format_name_list([question])}"


def describe_intervals(panel: Panel, rows: pd.DataFrame) -> Iterator[str]:
    """Yield a sentence for each method that gave the confidence intervals of ``rows``."""
    group_count = count_rated_groups(panel)
    unit = "group of items" if group_count else "item"
    if (group_count or panel.rated.sum()) > BLOCK_COUNT:
        unit = f"of {BLOCK_COUNT} random blocks of {'whole groups' if group_count else 'items'}"
    jackknife = f"a jackknife that left out each {unit} in turn, with Student's t quantiles"
    is_icc = rows["coefficient"].str.startswith("icc")
    if is_icc.any():
        widening = f", widened where necessary to cover those of {jackknife}"
        yield (
            "Confidence intervals (CI) of the ICC came from the F distribution"
            f"{widening if group_count > 1 else ''}."
        )
    if not is_icc.all():
        subject = "The other intervals" if is_icc.any() else "Confidence intervals (CI)"
        yield f"{subject} came from {jackknife}."
