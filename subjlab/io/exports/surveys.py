"""Import tables with one row per rater: Qualtrics, Google Forms, or any with ``item_columns``."""

from collections.abc import Sequence

import pandas as pd

from subjlab.core.errors import InputError
from subjlab.core.text import format_count, format_name_list
from subjlab.io.cells import parse_ids
from subjlab.io.columns import GROUP_NAMES, ITEM_ROLE, LABEL_ROLE, RATER_ROLE, has_role
from subjlab.io.exports import google_forms, qualtrics
from subjlab.io.exports.personal_data import (
    has_addresses,
    has_emails,
    has_person_names,
    make_pseudonym,
    read_rater_column,
)
from subjlab.io.exports.stacking import (
    ItemBlock,
    check_unique_names,
    copy_as_text,
    find_name,
    format_short_names,
    list_tables,
    select_tables,
    stack_blocks,
)
from subjlab.io.exports.survey_columns import select_answer_columns, select_item_columns
from subjlab.io.exports.survey_table import Survey, SurveyColumn, find_item_column, find_role_column
from subjlab.io.generic_table import select_rating_sheets
from subjlab.io.options import ReadOptions, format_option
from subjlab.io.ratings import Ratings
from subjlab.io.sources import RatingSource
from subjlab.io.summaries import drop_summary_rows
from subjlab.io.tables import Table

# Where a row is a rater, the id of a person or of the row identifies that rater.
RESPONDENT_ROLE = (
    *RATER_ROLE,
    {"respondent", "respondentid", "responseid", "taster", "consumer"},
    {name for name in GROUP_NAMES if not name.startswith("group")} - {"username"},
    {"id"},
)


def matches(source: RatingSource, options: ReadOptions) -> bool:
    """Return whether ``source`` has a table with one row per rater."""
    return any(is_survey_table(table, options) for table in list_tables(source))


def read(sources: Sequence[RatingSource], options: ReadOptions) -> list[Ratings]:
    """Return the ratings of each survey, with a response that is in two downloads counted once."""
    surveys = []
    for source in sources:
        if any(map(is_platform_table, list_tables(source))):
            tables = select_tables(source, is_platform_table, options)
        else:
            tables = select_rating_sheets(source.tables, options)
        surveys += [parse_survey(table, options) for table in tables]
    table_names = format_name_list(survey.table.name for survey in surveys)
    drop_duplicate_responses(surveys, options)
    surveys = [survey for survey in surveys if len(survey.table.cells)]
    if not surveys:
        raise InputError(f"{table_names} has no responses below the header. Add the ratings.")
    return [build_ratings(survey, options, is_only=len(surveys) == 1) for survey in surveys]


def is_platform_table(table: Table) -> bool:
    """Return whether ``table`` has the columns of Qualtrics or of Google Forms."""
    return qualtrics.is_qualtrics_table(table) or google_forms.is_form_table(table)


def is_survey_table(table: Table, options: ReadOptions) -> bool:
    """Return whether ``table`` is a survey, rather than a table for the generic importer."""
    names = list(map(str, table.cells.columns))
    has_items = find_item_column(table, options) is not None
    if options.item_columns is not None:
        # A suggested sheet, or more ratings of the same question with a row per item.
        return not (has_items and find_name(names, "reason", options.item_columns))
    if not is_platform_table(table):
        return False
    is_qualtrics = qualtrics.is_qualtrics_table(table)
    if is_qualtrics and qualtrics.count_header_rows(table):
        return True
    if options.rater_columns is not None:
        return False
    if has_items:
        # The generic importer would read the addresses as answers.
        return any(
            has_addresses(cells.astype("str"))
            for name, cells in table.cells.items()
            if not options.is_ignored(name)
            and not has_role([name], (*RATER_ROLE, *ITEM_ROLE))
            and str(name) != find_item_column(table, options)
        )
    has_raters = find_role_column(table, RATER_ROLE, options.rater, options) is not None
    has_ids = has_role(names, ITEM_ROLE) or table.fallback_item_column is not None
    if is_qualtrics or (google_forms.has_grid(table) and not (has_ids and has_raters)):
        return True
    return not has_ids and not has_role(names, LABEL_ROLE)


def parse_survey(table: Table, options: ReadOptions) -> Survey:
    """Parse ``table`` as the export of a known platform, or else as a plain table."""
    if qualtrics.is_qualtrics_table(table):
        return qualtrics.parse_qualtrics_table(table, options)
    if google_forms.is_form_table(table):
        return google_forms.parse_form_table(table, options)
    table = copy_as_text(table, options)
    columns = [SurveyColumn(cells, name) for name, cells in table.cells.items()]
    return Survey(table, "one row per rater", columns)


def drop_rows(survey: Survey, is_dropped: pd.Series) -> None:
    """Remove rows from the table and the columns of ``survey``."""
    survey.table.cells = survey.table.cells[~is_dropped]
    for column in survey.columns:
        column.cells = column.cells[~is_dropped]


def drop_duplicate_responses(surveys: Sequence[Survey], options: ReadOptions) -> None:
    """Keep the last copy of each response, and log the number of the others."""
    seen_keys: set[str] = set()
    for survey in reversed(surveys):
        if (keys := survey.row_keys) is None:
            continue
        is_duplicate = keys.isin(seen_keys)
        seen_keys.update(keys.dropna())
        if is_duplicate.any():
            drop_rows(survey, is_duplicate)
            count_text = format_count(is_duplicate.sum(), "duplicate response")
            options.log.add_note(f"left out {count_text}.", source=survey.table.name)


def identify_raters(
    survey: Survey, options: ReadOptions, *, is_only: bool
) -> tuple[pd.Series, list[str], str]:
    """Return each row's rater, the columns that this uses, and a clause for the table's note."""
    table = survey.table
    role = RESPONDENT_ROLE if survey.response_ids is None else RATER_ROLE
    name = find_role_column(table, role, options.rater, options)
    if name is None and table.fallback_item_column is not None:
        name = str(table.fallback_item_column)
    if name is not None:
        column = next(cells for label, cells in table.cells.items() if label == name)
        return read_rater_column(table, column), [name], f"raters in {name or 'column 1'}"
    if survey.response_ids is not None:
        return survey.response_ids, [], f"raters in {survey.response_ids.name}"

    # The rows of different tables are different people.
    prefix = "" if is_only else f"{table.name} "
    numbers = [f"{prefix}{index + 1}" for index in range(len(table.cells))]
    rater_ids = pd.Series(numbers, table.cells.index, dtype="str")
    columns = [c for c in survey.columns if c.item is None and not options.is_ignored(c.name)]
    email_columns = [column for column in columns if has_emails(column.cells)][:1]
    name_columns = [c for c in columns if c.cells.count() and has_person_names(c.text, c.cells)]
    if not (identity_columns := email_columns or name_columns):
        return rater_ids, [], "raters numbered by row"
    identities = pd.concat([column.cells for column in identity_columns], axis=1).dropna(how="all")
    pseudonyms = [make_pseudonym(" ".join(row)) for row in identities.fillna("").to_numpy()]
    rater_ids[identities.index] = pseudonyms
    names = [column.name for column in identity_columns]
    clause = f"raters are pseudonyms of {format_short_names(names)}"
    if not email_columns and len(names) == 1:
        clause += f" (to show the names, say {format_option('rater', names[0])})"
    return rater_ids, names, clause


def build_ratings(survey: Survey, options: ReadOptions, *, is_only: bool) -> Ratings:
    """Return the ratings of ``survey``, and log its layout and its excluded columns."""
    table = survey.table
    item_name = find_item_column(table, options)
    if item_name is not None and options.item_columns is not None:
        raise InputError(
            f"{table.name} has the item column {item_name!r}, so its other columns are not items. "
            f"Omit {format_option('item_columns', options.item_columns)}, or pass "
            f"{format_option('ignore', item_name)}."
        )
    rater_ids, rater_names, rater_clause = identify_raters(survey, options, is_only=is_only)
    columns = []
    for column in survey.columns:
        if column.name in (*rater_names, item_name):
            continue
        if options.is_group(column.name):
            if item_name is None:
                survey.exclusions.add_column(column.name, "about the rater")
        elif column.name:
            columns.append(column)
        elif column.cells.count():
            template = "this column has answers but no name. Name or delete it."
            raise table.make_cell_error(column.cells, column.cells.notna(), template)
    needs_grid = item_name is None and options.item_columns is None
    if needs_grid and not any(column.item and not column.exclusion_reason for column in columns):
        raise make_missing_items_error(survey)
    columns = select_answer_columns(survey, columns, options, needs_grid=needs_grid)
    if options.item_columns is not None:
        options.log.seen_column_names.append(options.item_columns)
        columns = select_item_columns(survey, columns, options)
        is_one_grid = len({column.question for column in columns}) == 1
        for column in columns:
            column.item = (column.item if is_one_grid else None) or column.name
            column.question = options.item_columns
    if not columns:
        raise make_no_ratings_error(survey, options, needs_grid=needs_grid)

    if item_name is None:
        check_questions_selected(table, columns, options)
        check_unique_names(table, (column.name for column in columns))
        # A summary row may have no rater id. The reader finds the summaries that have an id.
        drop_summary_rows(table, [], [column.name for column in columns], options)
        blocks = build_column_blocks(table, columns)
        item_clause = f"the items are {format_short_names(column.item for column in columns)}"
    else:
        blocks = [build_row_block(table, columns, item_name, options)]
        item_clause = f"items in {item_name}"
    specs = {c.question or c.name: table.specs[c.name] for c in columns if c.name in table.specs}
    clauses = [survey.description, item_clause, rater_clause, *table.remarks]
    options.log.add_note("; ".join(clauses) + ".", source=table.name)
    survey.exclusions.log_columns(table, options)
    return stack_blocks(table, blocks, rater_ids, specs, options)


def check_questions_selected(
    table: Table, columns: Sequence[SurveyColumn], options: ReadOptions
) -> None:
    """Raise ``InputError`` if ``questions`` names a column of items but not its question."""
    for column in columns:
        if not options.is_question(column.question):
            raise InputError(
                f"{table.name}: {column.item!r} is an item, not a question. Pass "
                f"{format_option('questions', column.question)}, and exclude other items with "
                f"{format_option('ignore')}."
            )


def build_column_blocks(table: Table, columns: Sequence[SurveyColumn]) -> list[ItemBlock]:
    """Return one block per item, with the rows that have an answer about it."""
    check_unique_names(table, (f"{column.question} [{column.item}]" for column in columns))
    answers_by_item: dict[str, dict[str, pd.Series]] = {}
    for column in columns:
        answers_by_item.setdefault(str(column.item), {})[str(column.question)] = column.cells
    blocks = []
    for item, answers in answers_by_item.items():
        rows = pd.DataFrame(answers, table.cells.index).dropna(how="all").index
        if len(rows):
            blocks.append(ItemBlock(pd.Series(item, rows), answers))
        else:
            blocks.append(ItemBlock(pd.Series(item, table.cells.index[:1]), {}))
    return blocks


def build_row_block(
    table: Table, columns: Sequence[SurveyColumn], item_name: str, options: ReadOptions
) -> ItemBlock:
    """Return the block of a survey in which each response is about the item in ``item_name``."""
    group_name = find_name(table.cells, options.group)
    id_names = [name for name in table.cells if name in (item_name, group_name)]
    check_unique_names(table, [*id_names, *(column.name for column in columns)])
    answers = {column.name: column.cells for column in columns}
    item_ids = table.cells[item_name]
    if (is_blank := item_ids.isna() & pd.DataFrame(answers).notna().any(axis=1)).any():
        template = "the item is blank. Enter its id or delete the row."
        raise table.make_cell_error(item_ids, is_blank, template)
    item_ids = parse_ids(table, item_ids.dropna())
    group_ids = None if group_name is None else table.cells[group_name].loc[item_ids.index]
    return ItemBlock(item_ids, answers, group_ids)


def make_missing_items_error(survey: Survey) -> InputError:
    """Return the error for a survey whose format does not say what the items are."""
    names = format_short_names(column.name for column in survey.columns if column.name)
    return InputError(
        f"{survey.table.name} looks like {survey.description}, with no grid of items among "
        f"{names or 'its columns'}. If each column is an item, name the question with "
        f"{format_option('item_columns', 'QUESTION')}; if one column holds the items, select it "
        f"with {format_option('item')}."
    )


def make_no_ratings_error(survey: Survey, options: ReadOptions, *, needs_grid: bool) -> InputError:
    """Return the error for a survey whose columns have all been excluded."""
    if options.questions:
        options.check_columns_exist()
    excluded = survey.exclusions.format_columns()
    message = f"{survey.table.name} has no column of ratings"
    message += f"; left out {excluded}." if excluded else " that the options allow."
    if needs_grid:
        message += f" If each column is an item, say {format_option('item_columns', 'QUESTION')}."
    return InputError(message)
