"""A short profile of each rater: verdict, severity, commonest confusion and closest colleague."""

import pandas as pd

from subjlab.core.panel import Panel
from subjlab.core.questions import NominalQuestion
from subjlab.models.analysis import get_analysis
from subjlab.models.consensus_model import ClassModel
from subjlab.quality.audit import Audit
from subjlab.quality.verdicts import MIN_SHARED_ITEMS

# A confusion that occurs less often is no habit.
MIN_CONFUSION_COUNT = 3


def find_confusions(panel: Panel) -> pd.Series:
    """Return each rater's commonest departure from the panel's label on an unordered question."""
    tables = []
    for variable, votes, model, _ in get_analysis(panel).consensus.iterate_variables():
        if not isinstance(model, ClassModel):
            continue
        given, posterior = votes.vote_fractions.argmax(axis=1), model.posterior
        expected = posterior.argmax(axis=1)[votes.item_indices]
        is_wrong = (given != expected) & (posterior.max(axis=1)[votes.item_indices] > 0.5)
        table = pd.DataFrame({"rater": votes.rater_indices, "given": given, "expected": expected})
        counts = table[is_wrong].value_counts(sort=False).reset_index()
        counts = counts[counts["count"] >= MIN_CONFUSION_COUNT]
        names = variable.answers if isinstance(variable, NominalQuestion) else ("absent", "present")
        prefix = f"{variable.name}: " if len(panel.variables) > 1 else ""
        counts["text"] = [
            f"{prefix}{names[given]} for {names[expected]} ({count:,} times)"
            for _, given, expected, count in counts.itertuples(index=False)
        ]
        tables.append(counts)
    if not tables:
        return pd.Series([], dtype="str")
    counts = pd.concat(tables).sort_values("count", ascending=False, kind="stable")
    counts = counts.drop_duplicates("rater")
    return counts["text"].set_axis(panel.raters[counts["rater"].to_numpy(int)])


def find_severities(audit: Audit) -> pd.Series:
    """Describe each rater's clearest severity, if its interval excludes 0."""
    effects = audit.rater_states.dropna(subset="severity")
    effects = effects[(effects["severity_low"] > 0) | (effects["severity_high"] < 0)]
    clarity = effects["severity"].abs() / (effects["severity_high"] - effects["severity_low"])
    effects = effects.loc[clarity.sort_values(ascending=False, kind="stable").index]
    effects = effects.drop_duplicates("rater")
    texts = [
        f"{abs(row.severity):.2g} {'lower' if row.severity > 0 else 'higher'} on {row.state}"
        for row in effects.itertuples()
    ]
    return pd.Series(texts, effects["rater"], dtype="str")


def find_closest_colleagues(audit: Audit) -> pd.Series:
    """Describe the colleague with whom each rater agrees most, over enough shared items."""
    pairs = audit.rater_pairs[audit.rater_pairs["shared_items"] >= MIN_SHARED_ITEMS]
    pairs = pd.concat(
        [pairs, pairs.rename(columns={"rater": "other_rater", "other_rater": "rater"})]
    )
    pairs = pairs.sort_values("agreement", ascending=False, kind="stable").drop_duplicates("rater")
    texts = [
        f"{row.other_rater} ({row.agreement:.0%} equal)"
        + (", shares errors" if row.shares_errors else "")
        for row in pairs.itertuples()
    ]
    return pd.Series(texts, pairs["rater"], dtype="str")


def build_rater_profiles(panel: Panel, audit: Audit) -> pd.DataFrame:
    """Return ``audit.raters`` with three descriptions of each rater.

    Parameters
    ----------
    panel : Panel
        The audited panel.
    audit : Audit
        The result of ``assess(panel)``.

    Returns
    -------
    DataFrame
        The added columns are ``severity``, ``confusion`` and ``closest_colleague``. Each is text,
        and missing where the evidence shows nothing.

    Examples
    --------
    >>> import subjlab
    >>> panel = subjlab.load("clinic")
    >>> build_rater_profiles(panel, subjlab.assess(panel))["closest_colleague"].count()
    np.int64(4)
    """
    if audit.raters.empty:
        return audit.raters
    descriptions = {
        "severity": find_severities(audit),
        "confusion": find_confusions(panel),
        "closest_colleague": find_closest_colleagues(audit),
    }
    raters = audit.raters["rater"]
    return audit.raters.assign(**{name: raters.map(texts) for name, texts in descriptions.items()})
