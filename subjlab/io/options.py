"""The immutable options of one read, and the mutable log of its progress."""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from subjlab.core.codebook import QuestionSpec
from subjlab.core.errors import InputError
from subjlab.core.question_inference import Thresholds
from subjlab.core.text import format_count, format_name_list

# Long enough to show a misspelt name's correct form in most tables.
MAX_LISTED_NAMES = 20


def fold_case(name: Hashable) -> str:
    """Return ``name`` as a stripped, lowercase string."""
    return str(name).strip().lower()


def format_option(name: str, value: Hashable = "COLUMN") -> str:
    """Format an option both as a keyword argument and as a command-line flag."""
    return f"{name}={value!r} (--{name.replace('_', '-')} {value})"


class Note(NamedTuple):
    """A reader decision. ``source`` is its subject, usually a table's name, and may be empty."""

    source: str
    text: str


@dataclass
class ReadLog:
    """The state accumulated over the sources read so far.

    Attributes
    ----------
    notes : list of Note
        The reader's decisions, in order.
    seen_column_names : list
        Every name that an option may refer to, including the states of a long table.
    has_rater_columns : bool
        Whether ``rater_columns`` applied to a table.
    has_table_without_reason : bool
        Whether a ratings table lacks a ``reason`` column, so that others' cannot be a question.
    question_names : set of str
        The questions of the sources that have been read completely.
    """

    notes: list[Note] = field(default_factory=list)
    seen_column_names: list[Hashable] = field(default_factory=list)
    has_rater_columns: bool = False
    has_table_without_reason: bool = False
    question_names: set[str] = field(default_factory=set)

    def add_note(self, text: str, *, source: str = "") -> None:
        """Append a note."""
        self.notes.append(Note(source, text))

    def add_exclusion(self, source: str, names: Collection[Hashable], reason: str) -> None:
        """Append a note that ``names`` were excluded, unless ``names`` is empty."""
        if len(names):
            self.add_note(f"left out {format_name_list(names)} ({reason}).", source=source)

    def format_notes(self) -> list[str]:
        """Return one sentence per distinct text, naming its first source and counting the rest."""
        sources_by_text: dict[str, list[str]] = {}
        for note in self.notes:
            sources_by_text.setdefault(note.text, []).append(note.source)
        sentences = []
        for text, (first_source, *other_sources) in sources_by_text.items():
            if not first_source:
                sentences.append(text)
            elif other_sources:
                other_count = format_count(len(other_sources), "other")
                sentences.append(f"{first_source} and {other_count}: {text}")
            else:
                sentences.append(f"{first_source}: {text}")
        return sentences


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The arguments of one ``read_panel`` call, which documents them, and that call's log."""

    item: Hashable = None
    rater: Hashable = None
    group: Hashable = None
    ignore: tuple[Hashable, ...] = ()
    named: tuple[Hashable, ...] = ()
    rater_columns: str | None = None
    item_columns: str | None = None
    questions: tuple[Hashable, ...] = ()
    missing_values: tuple[Hashable, ...] = ()
    exclude_raters: tuple[Hashable, ...] = ()
    text: tuple[Hashable, ...] = ()
    image: tuple[Hashable, ...] = ()
    encoding: str | None = None
    anonymous: bool = False
    present_above: Thresholds = None
    codebook: Mapping[Hashable, QuestionSpec] = frozendict()
    log: ReadLog = field(default_factory=ReadLog, compare=False, repr=False)

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError, TypeError:
            raise InputError(
                f"There is no text encoding {self.encoding!r}. Examples are gbk, shift_jis, cp1251."
            ) from None
        content_names = [fold_case(name) for name in self.text + self.image]
        for name in self.text + self.image:
            if fold_case(name) == "item":
                raise InputError(
                    "A text or image column cannot be called 'item'. Rename it, and if it also "
                    f"holds the ids, pass {format_option('item')}."
                )
            if content_names.count(fold_case(name)) > 1:
                raise InputError(f"text and image must name a column once; got {name!r} twice.")
            if fold_case(name) in map(fold_case, self.ignore + self.named + self.questions):
                raise InputError(
                    f"{name!r} is a text or image column, so omit it from ignore, named and "
                    "questions."
                )

    def is_content(self, name: Hashable) -> bool:
        """Return whether ``text`` or ``image`` contains ``name``, ignoring case."""
        return fold_case(name) in map(fold_case, self.text + self.image)

    def is_named(self, name: Hashable) -> bool:
        """Return whether ``named`` contains ``name``, ignoring case."""
        return fold_case(name) in map(fold_case, self.named)

    def get_spec(self, name: Hashable) -> QuestionSpec | None:
        """Return the codebook's entry for ``name``. An exact match precedes one in another case."""
        keys = [key for key in self.codebook if fold_case(key) == fold_case(name)]
        keys.sort(key=lambda key: str(key) != str(name))
        return self.codebook[keys[0]] if keys else None

    def is_ignored(self, name: Hashable) -> bool:
        """Return whether the column has no role, as it is in ``ignore``, ``text`` or ``image``.

        A text or image column can also be given as ``item`` or ``group``.
        """
        if self.is_content(name):
            id_names = [self.item, self.group]
            return fold_case(name) not in [fold_case(key) for key in id_names if key is not None]
        return fold_case(name) in map(fold_case, self.ignore)

    def is_selected(self, name: Hashable) -> bool:
        """Return whether ``questions`` contains ``name``, ignoring case."""
        return fold_case(name) in map(fold_case, self.questions)

    def is_question(self, name: Hashable) -> bool:
        """Return whether ``questions`` and ``ignore`` allow ``name`` to be read as a question."""
        return not self.is_ignored(name) and (self.is_selected(name) or not self.questions)

    def is_group(self, name: Hashable) -> bool:
        """Return whether ``group`` equals ``name``, ignoring case."""
        return self.group is not None and fold_case(name) == fold_case(self.group)

    def is_data_column(self, name: Hashable) -> bool:
        """Return whether to read a column even if it has a name such as ``time`` or ``subject``."""
        is_declared = (
            self.is_named(name) or self.is_selected(name) or self.get_spec(name) is not None
        )
        return is_declared or str(name) in self.log.question_names

    def check_columns_exist(self) -> None:
        """Raise ``InputError`` if an option names a column that no source has."""
        seen_names = self.log.seen_column_names
        names_by_option = {
            "item": (self.item,),
            "rater": (self.rater,),
            "group": (self.group,),
            "ignore": self.ignore,
            "named": self.named,
            "questions": self.questions,
            "text": self.text,
            "image": self.image,
            "codebook": tuple(self.codebook),
        }
        for option_name, names in names_by_option.items():
            for name in names:
                if name is not None and fold_case(name) not in map(fold_case, seen_names):
                    available = format_name_list(dict.fromkeys(seen_names), MAX_LISTED_NAMES)
                    given = format_option(option_name, name)
                    if option_name == "codebook":
                        given = f"the codebook's question {name!r}"
                    raise InputError(
                        f"No file has the column given as {given}. The columns are {available}."
                    )
