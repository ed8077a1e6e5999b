"""The registry of rating importers.

To support another export format, write a module with ``matches`` and ``read`` functions and insert
it in ``IMPORTERS`` before every entry that also matches its files.
"""

from collections.abc import Sequence
from typing import Protocol

from subjlab.io import generic_table
from subjlab.io.exports import doccano, label_studio, mturk, prodigy, rating_sheets, surveys, toloka
from subjlab.io.exports.label_columns import merge_label_columns
from subjlab.io.options import ReadOptions
from subjlab.io.ratings import Ratings
from subjlab.io.sources import RatingSource


class Importer(Protocol):
    """A module or object that reads one export format."""

    def matches(self, source: RatingSource, options: ReadOptions) -> bool:
        """Return whether ``source`` has this format, without modifying its cached content."""

    def read(self, sources: Sequence[RatingSource], options: ReadOptions) -> list[Ratings]:
        """Return the ratings in all the ``sources`` that matched, and add to ``options.log``."""


# In order of priority. generic_table matches every source, so it must be last.
IMPORTERS: tuple[Importer, ...] = (
    rating_sheets,
    doccano,
    prodigy,
    label_studio,
    mturk,
    toloka,
    surveys,
    generic_table,
)


def import_ratings(sources: Sequence[RatingSource], options: ReadOptions) -> list[Ratings]:
    """Read each source with the first importer that matches it.

    An importer gets all its sources at once, so that it can match ids across several exports.
    """
    parts = []
    for importer in IMPORTERS:
        matched = [source for source in sources if importer.matches(source, options)]
        sources = [source for source in sources if source not in matched]
        for part in importer.read(matched, options) if matched else ():
            parts.append(part)
            options.log.question_names.update(map(str, part.answers))
    # The first part that has a question gives it its name and its declared type.
    parts.sort(key=lambda part: part.is_suggested)
    return merge_label_columns(parts, options)
