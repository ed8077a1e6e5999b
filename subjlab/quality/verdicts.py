"""The verdicts on states and raters. Their values are the strings in the audit's tables."""

from enum import StrEnum

# With fewer items in common, the interval of an agreement or a correlation is uninformative.
MIN_SHARED_ITEMS = 10


class StateVerdict(StrEnum):
    """The values of ``Audit.states["verdict"]``.

    Examples
    --------
    >>> StateVerdict.USABLE == "usable"
    True
    """

    USABLE = "usable"
    RATERS_AGREE = "raters agree"
    NEEDS_MORE_RATERS = "needs more raters"
    NOT_PREDICTED = "features do not predict it"
    RATERS_DISAGREE = "raters disagree"
    TOO_FEW_RATINGS = "too few ratings"


class RaterVerdict(StrEnum):
    """The values of ``Audit.raters["verdict"]``.

    Examples
    --------
    >>> RaterVerdict.RELIABLE == "reliable"
    True
    """

    RELIABLE = "reliable"
    WEAK = "weak"
    REVERSED = "reversed"
    CHANCE_LEVEL = "no better than chance"
    DIFFERENT = "consistent but different"
    TOO_FEW_RATINGS = "too few ratings"


# These raters' answers, as given, say nothing true about the items.
EXCLUDED_RATER_VERDICTS = (RaterVerdict.CHANCE_LEVEL, RaterVerdict.REVERSED)


class CandidateVerdict(StrEnum):
    """The values of ``verdict`` in the result of ``evaluate_candidates``.

    Examples
    --------
    >>> CandidateVerdict.PASSES == "passes"
    True
    """

    PASSES = "passes"
    FAILS = "fails"
    TOO_FEW_RATINGS = "too few ratings"
