"""Recognize columns of personal data, and replace identities with pseudonyms."""

import hashlib
import re

import pandas as pd

from subjlab.core.scale_words import BIPOLAR_SCALES, UNIPOLAR_SCALES, match_word_scale
from subjlab.io.cells import parse_ids
from subjlab.io.tables import Table

EMAIL_PATTERN = r"[^@\s/]+@[^@\s/]+\.(?!(?:png|jpe?g|gif|webp)$)[A-Za-z]{2,}"
IP_ADDRESS_PATTERN = r"(?:[0-9]{1,3}\.){3}[0-9]{1,3}|(?:[0-9A-Fa-f]{0,4}:){3,7}[0-9A-Fa-f]{0,4}"
# These match a column name after split_words.
PERSON_NAME_PATTERN = re.compile(
    r"(?:(?:recipient|respondent|participant|student) )?(?:(?:first|last|full|family|given) ?)?name"
    r"|(?:.* )?your (?:\w+ )?name(?: .*)?|name optional|surname|nickname|initials"
)
CONTACT_PATTERN = re.compile(
    r"(?:.* your |your |recipient |worker |user )?(?:e ?mail|ip|(?:tele)?phone|mobile|address"
    r"|user ?name|location|city|zip|post(?:al)? ?code)(?: ?(?:address|number|code|id|optional))?"
)
COORDINATE_PATTERN = re.compile(r"(?:location )?(?:latitude|longitude|lat|lon|lng)")
# A rating has at most three digits before its decimal mark, unlike a phone number or a postcode.
SCORE_PATTERN = r"[-+]?[0-9]{1,3}(?:[.,][0-9]+)?"
# With 40 bits, the chance that any two of 10,000 raters share a pseudonym is below 1 in 20,000.
PSEUDONYM_DIGIT_COUNT = 10


def split_words(name: str) -> str:
    """Return the lowercase words of ``name``: ``IPAddress`` becomes ``ip address``."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", name)
    return " ".join(re.findall(r"[^\W_]+", spaced.lower()))


def is_majority(mask: pd.Series) -> bool:
    """Return whether more than half of ``mask`` is true."""
    return bool(2 * mask.sum() > len(mask))


def has_emails(cells: pd.Series) -> bool:
    """Return whether most filled cells are email addresses."""
    return is_majority(cells.dropna().str.fullmatch(EMAIL_PATTERN))


def has_addresses(cells: pd.Series) -> bool:
    """Return whether most filled cells are email or IP addresses."""
    return is_majority(cells.dropna().str.fullmatch(f"{EMAIL_PATTERN}|{IP_ADDRESS_PATTERN}"))


def has_scale_values(cells: pd.Series) -> bool:
    """Return whether the filled cells are mostly scores, or the words of a known scale."""
    filled = cells.dropna()
    if is_majority(filled.str.fullmatch(SCORE_PATTERN)):
        return True
    distinct = pd.Series(filled.unique(), dtype="str")
    return bool(len(filled) and match_word_scale(distinct, [*BIPOLAR_SCALES, *UNIPOLAR_SCALES])[0])


def has_person_names(name: str, cells: pd.Series) -> bool:
    """Return whether the column called ``name`` holds the respondents' names."""
    return bool(PERSON_NAME_PATTERN.fullmatch(split_words(name))) and not has_scale_values(cells)


def is_personal_column(name: str, cells: pd.Series) -> bool:
    """Return whether a column holds personal data. Scores under ``Location`` are ratings."""
    words = split_words(name)
    if COORDINATE_PATTERN.fullmatch(words) or has_addresses(cells) or has_person_names(name, cells):
        return True
    return bool(CONTACT_PATTERN.fullmatch(words)) and not has_scale_values(cells)


def make_pseudonym(identity: str) -> str:
    """Return an id that depends only on ``identity``, ignoring case and spacing."""
    digest = hashlib.sha256(" ".join(identity.casefold().split()).encode()).hexdigest()
    return f"rater-{digest[:PSEUDONYM_DIGIT_COUNT]}"


def read_rater_column(table: Table, column: pd.Series) -> pd.Series:
    """Return the ids in a chosen rater ``column``. Personal data other than names is hashed."""
    name = str(column.name)
    if is_personal_column(name, column) and not has_person_names(name, column):
        is_private = column.notna()
    else:
        is_private = column.str.fullmatch(f"{EMAIL_PATTERN}|{IP_ADDRESS_PATTERN}")
    return parse_ids(table, column.mask(is_private, column[is_private].map(make_pseudonym)))
