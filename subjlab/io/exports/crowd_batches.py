"""Convert batches of crowd work, with input and answer fields, to ratings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import pandas as pd

from subjlab.core.codebook import QuestionSpec
from subjlab.core.errors import InputError
from subjlab.core.questions import EMPTY_LABEL_SET, QuestionType
from subjlab.core.text import format_name_list
from subjlab.io.cells import parse_ids
from subjlab.io.columns import ITEM_ROLE, has_role
from subjlab.io.exports.crowd_answers import LABEL_SEPARATOR, AnswerField, FieldKind, exclude_fields
from subjlab.io.exports.crowd_items import (
    PAGE_PATTERN,
    assign_slots,
    find_numbered_families,
    find_slot_numbers,
    join_key_values,
    select_key_names,
)
from subjlab.io.exports.personal_data import read_rater_column, split_words
from subjlab.io.exports.stacking import (
    Exclusions,
    ItemBlock,
    find_name,
    format_short_names,
    is_requested,
    stack_blocks,
)
from subjlab.io.options import ReadOptions, format_option
from subjlab.io.ratings import Ratings
from subjlab.io.tables import Table


@dataclass(frozen=True, kw_only=True)
class Platform:
    """The column names of a crowd platform's export."""

    name: str
    input_prefix: str
    answer_prefix: str
    task_column: str
    worker_column: str


@dataclass(eq=False)
class Slot:
    """The fields of one item in every row. ``inputs`` maps each input's name to its column's."""

    inputs: dict[str, str]
    fields: dict[str, AnswerField]
    gold_fields: dict[str, AnswerField] = field(default_factory=dict)
    fixed_item_id: str | None = None


@dataclass(eq=False)
class Batch:
    """The counted rows of one export, with its decoded answer and gold fields by name."""

    table: Table
    fields: dict[str, AnswerField]
    gold_fields: dict[str, AnswerField] = field(default_factory=dict)
    exclusions: Exclusions = field(default_factory=Exclusions)
    remarks: list[str] = field(default_factory=list)
    slots: list[Slot] = field(default_factory=list)


def find_prefixed_columns(table: Table, prefix: str) -> dict[str, str]:
    """Map the rest of each column name that starts with ``prefix`` to the whole name."""
    names = (name for name in table.cells.columns if isinstance(name, str))
    return {name.removeprefix(prefix): name for name in names if name.startswith(prefix)}


def read_batches(batches: list[Batch], platform: Platform, options: ReadOptions) -> list[Ratings]:
    """Return the ratings and the gold answers of ``batches``, with one item key for all."""
    table_names = format_name_list(batch.table.name for batch in batches)
    batches = [batch for batch in batches if len(batch.table.cells)]
    if not batches:
        raise InputError(f"{table_names} has no submitted or approved work. Download it again.")
    for batch in batches:
        batch.slots = split_slots(batch, platform, options)
        for slot in batch.slots:
            slot.fields = select_questions(slot.fields, platform, options)
            slot.gold_fields = select_questions(slot.gold_fields, platform, options)
    specs = resolve_label_fields([slot for batch in batches for slot in batch.slots])
    inputs = [collect_inputs(batch, options) for batch in batches]
    has_automatic_key = options.item is None and options.item_columns is None
    shared_key = select_key_names(inputs, table_names) if has_automatic_key else []
    parts = []
    for batch, frame in zip(batches, inputs, strict=True):
        key_names = shared_key or select_own_key(batch, frame, platform, options)
        parts += build_parts(batch, key_names, specs, platform, options)
    return parts


def split_slots(batch: Batch, platform: Platform, options: ReadOptions) -> list[Slot]:
    """Return one slot, or one per number if inputs and answers are numbered alike."""
    table = batch.table
    inputs = find_prefixed_columns(table, platform.input_prefix)
    options.log.seen_column_names.extend(inputs)
    fields = exclude_fields(batch.fields, batch.exclusions, options)
    if options.item_columns is not None:
        return [Slot({}, {options.item_columns: f}, {}, name) for name, f in fields.items()]
    filled_inputs = [name for name, column in inputs.items() if table.cells[column].count()]
    numbers = find_slot_numbers(inputs, fields) or find_slot_numbers(filled_inputs, fields)
    input_slots = assign_slots(inputs, numbers, "input")
    if not any(input_slots.values()):
        input_slots = assign_slots(filled_inputs, numbers, "input")
    numbered_inputs = {name for names in input_slots.values() for name in names.values()}
    shared_inputs = {name: column for name, column in inputs.items() if name not in numbered_inputs}
    numbered_columns = {inputs[name] for name in numbered_inputs}
    row_names = [*shared_inputs, *(name for name in table.cells if name not in numbered_columns)]
    if not numbers or find_name(row_names, options.item) is not None:
        if not numbers and find_numbered_families(inputs) and find_numbered_families(fields):
            batch.remarks.append("one item per row, as inputs and answers are numbered differently")
        return [Slot(inputs, fields, batch.gold_fields)]

    field_slots = assign_slots(fields, numbers, "answer")
    numbered_fields = {name for names in field_slots.values() for name in names.values()}
    for name in fields:
        if name not in numbered_fields and not options.is_ignored(name):
            batch.exclusions.add_column(name, "not about one item")
    option = format_option("item", platform.task_column)
    batch.remarks.append(f"{len(numbers)} numbered items per row; if a row is one, say {option}")
    slots = []
    for number, names in field_slots.items():
        own_inputs = {stem: inputs[name] for stem, name in input_slots[number].items()}
        options.log.seen_column_names.extend(own_inputs)
        options.log.seen_column_names.extend(platform.input_prefix + stem for stem in own_inputs)
        slot_fields = {stem: fields[name] for stem, name in names.items()}
        gold = {stem: batch.gold_fields[n] for stem, n in names.items() if n in batch.gold_fields}
        context = {
            name: column
            for name, column in shared_inputs.items()
            if not PAGE_PATTERN.fullmatch(split_words(name)) or options.is_group(name)
        }
        slots.append(Slot(context | own_inputs, slot_fields, gold))
    return slots


def select_questions(
    fields: Mapping[str, AnswerField], platform: Platform, options: ReadOptions
) -> dict[str, AnswerField]:
    """Return the requested ``fields``. One keeps its prefix if an option spells it so."""
    selected = {}
    for name, answer_field in fields.items():
        full_name = platform.answer_prefix + name
        options.log.seen_column_names.extend([name, full_name])
        names = [name, full_name, *answer_field.aliases]
        if answer_field.cells.count() and is_requested(names, options):
            declared = (n for n in names if options.is_selected(n) or is_declared(n, options))
            selected[next(declared, name)] = answer_field
    return selected


def is_declared(name: str, options: ReadOptions) -> bool:
    """Return whether ``named`` or the codebook has ``name``."""
    return options.is_named(name) or options.get_spec(name) is not None


def resolve_label_fields(slots: Sequence[Slot]) -> dict[str, QuestionSpec]:
    """Return the multilabel questions' specs, and blank the unanswered radio buttons in place.

    Options are radio buttons unless some row of some slot has two of them.
    """
    fields = [pair for slot in slots for pair in (*slot.fields.items(), *slot.gold_fields.items())]
    spec = QuestionSpec(type=QuestionType.MULTILABEL, separator=LABEL_SEPARATOR)
    specs = {
        name: spec
        for name, answer_field in fields
        if answer_field.kind is FieldKind.LABELS
        or (
            answer_field.kind is FieldKind.OPTIONS
            and answer_field.cells.str.contains(LABEL_SEPARATOR, regex=False).any()
        )
    }
    for name, answer_field in fields:
        if answer_field.kind is FieldKind.OPTIONS and name not in specs:
            answer_field.cells = answer_field.cells.mask(answer_field.cells == EMPTY_LABEL_SET)
    return specs


def select_slot_rows(batch: Batch, slot: Slot) -> pd.DataFrame:
    """Return the rows that use ``slot``. The last page of a batch may leave some slots blank."""
    cells = batch.table.cells
    other_slot = batch.slots[-1] if slot is batch.slots[0] else batch.slots[0]
    own_columns = [name for name in slot.inputs.values() if name not in other_slot.inputs.values()]
    return cells[cells[own_columns].notna().any(axis=1)] if own_columns else cells


def collect_inputs(batch: Batch, options: ReadOptions) -> pd.DataFrame:
    """Return the inputs that are not ignored, with one row per slot and table row."""
    frames = []
    for slot in batch.slots:
        rows = select_slot_rows(batch, slot)
        columns = {
            name: rows[column]
            for name, column in slot.inputs.items()
            if not options.is_ignored(name) and not options.is_ignored(column)
        }
        frames.append(pd.DataFrame(columns))
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()


def find_input(batch: Batch, name: object, platform: Platform) -> str | None:
    """Return the input or the other column that an option calls ``name``, or None."""
    spellings: dict[str, str] = {}
    for slot in batch.slots:
        for stem, column in slot.inputs.items():
            numbered_name = column.removeprefix(platform.input_prefix)
            names = [stem, platform.input_prefix + stem, column, numbered_name]
            spellings |= dict.fromkeys(names, stem)
    match = None if name is None else find_name([*spellings, *batch.table.cells], str(name))
    return None if match is None else spellings.get(match, match)


def select_own_key(
    batch: Batch, inputs: pd.DataFrame, platform: Platform, options: ReadOptions
) -> list[str]:
    """Return the item key of a batch whose key is not shared with the others."""
    table = batch.table
    if options.item_columns is not None:
        return []
    if name := find_input(batch, options.item, platform):
        return [name]
    item_names = [name for name in table.cells if has_role([name], ITEM_ROLE[:1])]
    if key_names := item_names[:1] or select_key_names([inputs], table.name):
        return key_names
    if platform.task_column in table.cells and len(batch.slots) == 1:
        return [platform.task_column]
    raise InputError(
        f"{table.name} has no input that identifies an item. Download it with its "
        f"{platform.input_prefix}* columns, or select a column with {format_option('item')}."
    )


def build_parts(
    batch: Batch,
    key_names: list[str],
    specs: Mapping[str, QuestionSpec],
    platform: Platform,
    options: ReadOptions,
) -> list[Ratings]:
    """Return the ratings of ``batch``, followed by its gold answers if it has any."""
    table = batch.table
    group_name = find_input(batch, options.group, platform)
    blocks, gold_blocks = [], []
    for slot in batch.slots:
        rows = select_slot_rows(batch, slot)
        if slot.fixed_item_id is not None:
            item_ids = pd.Series(slot.fixed_item_id, rows.index if slot.fields else [], dtype="str")
        else:
            item_ids = join_key_values(rows[[slot.inputs.get(name, name) for name in key_names]])
        if item_ids.hasnans:
            template = "the item is blank. Enter its id or delete the row."
            raise table.make_cell_error(item_ids, item_ids.isna(), template)
        answers = {name: answer_field.cells for name, answer_field in slot.fields.items()}
        group_ids = None if group_name is None else rows[slot.inputs.get(group_name, group_name)]
        blocks.append(ItemBlock(parse_ids(table, item_ids), answers, group_ids))
        gold = {name: f.cells for name, f in slot.gold_fields.items() if name in answers}
        has_gold = pd.DataFrame(gold).reindex(rows.index).notna().any(axis=1)
        if has_gold.any():
            gold_blocks.append(ItemBlock(item_ids[has_gold], gold))
    if not any(block.answers for block in blocks) and not (options.questions or options.ignore):
        excluded = batch.exclusions.format_columns() or "nothing"
        raise InputError(f"{table.name} has no answer that is a rating; left out {excluded}.")

    rater_column = find_name(table.cells, options.rater, platform.worker_column)
    if rater_column is None and not options.anonymous:
        raise InputError(
            f"{table.name} has no column {platform.worker_column}. Download it with that column "
            "or, if the raters are unknown, pass anonymous=True (--anonymous)."
        )
    key_text = format_short_names(key_names) or "the answer columns"
    clauses = [f"{platform.name} results", f"items in {key_text}"]
    rater_ids = None
    if rater_column is not None:
        rater_ids = read_rater_column(table, table.cells[rater_column])
        clauses.append(f"raters in {rater_column}")
    parts = [stack_blocks(table, blocks, rater_ids, specs, options)] if blocks else []
    if gold_blocks:
        parts.append(replace(stack_blocks(table, gold_blocks, None, specs, options), is_gold=True))
    clauses += [*batch.remarks, *table.remarks]
    options.log.add_note("; ".join(clauses) + ".", source=table.name)
    batch.exclusions.log_columns(table, options)
    return parts
