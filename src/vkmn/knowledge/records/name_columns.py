"""Detecting the column that names the things, in a table with one thing per row."""

import re

from vkmn.inputs.tables import Table
from vkmn.inputs.text import normalize_text
from vkmn.knowledge.records.header_detection import is_category_heading, is_property_heading
from vkmn.knowledge.records.id_columns import (
    ANY_ID_HEADING_PATTERN,
    is_row_number_column,
    normalize_headings,
)
from vkmn.knowledge.records.notices import Notice, Remedy, format_headings

# An album also has a label, and a painting a subject.
_WEAK_NAME_HEADINGS = ("subject", "label")
_STRONG_NAME_HEADINGS = ("name", "thing", "item", "title", "product", "entity", "object")
NAME_HEADINGS = _STRONG_NAME_HEADINGS + _WEAK_NAME_HEADINGS  # in order of precedence

_JOINED_HEADING_PATTERN = re.compile(f"^({'|'.join(NAME_HEADINGS)})(name|title)$")
# Columns that classify things. They are often first, but name the things only as a last resort.
_GROUP_HEADING_PATTERN = re.compile(
    "(sub ?)?category|type|kind|class|group|section|department|location|room|aisle|shelf|status"
    "|brand|make|maker|manufacturer|supplier|vendor"
)
_MODEL_HEADING_PATTERN = re.compile("(model|variety)( name)?|((item|product) )?description")
_NUMBER_PATTERN = re.compile(r"([A-Z]{3})?\W*\d[\d\W]*")


def find_name_heading_columns(table: Table, candidates: list[int]) -> list[int]:
    """Return the `candidates` with a heading such as `name` or `title`, the best first."""
    headings = normalize_headings(table)

    def get_rank(column: int) -> float | None:
        heading = _JOINED_HEADING_PATTERN.sub(r"\1 \2", headings[column])
        if heading in NAME_HEADINGS:
            return NAME_HEADINGS.index(heading)
        if not heading.endswith((" name", " title")):
            return None
        # In museum cataloging, the object name is a class, such as `Bowl`.
        if heading == "object name":
            return NAME_HEADINGS.index("title") + 0.5
        # `Product name` takes precedence over `Item`. Another qualifier, as in `Artist name`,
        # counts only in the first column.
        if heading.split()[0] in NAME_HEADINGS:
            return 0.5
        return len(NAME_HEADINGS) if column == 0 else None

    ranks = {i: rank for i in candidates if (rank := get_rank(i)) is not None}
    return sorted(ranks, key=ranks.__getitem__)


def choose_name_column(
    table: Table, matches: list[int], candidates: list[int], notices: list[Notice]
) -> int:
    """Return the name column, given the non-empty result of `find_name_heading_columns`."""
    headings = normalize_headings(table)
    if headings[matches[0]] == "name":
        return matches[0]
    if len(matches) > 1:
        matches = [i for i in matches if _is_mostly_text(table, i)] or matches[:1]
    column, *alternatives = matches
    alternatives = [i for i in alternatives if headings[i] not in _WEAK_NAME_HEADINGS]
    first_column = next(
        (i for i in candidates if not ANY_ID_HEADING_PATTERN.fullmatch(headings[i])), column
    )
    if first_column < column and not _is_value_column(table, first_column):
        if headings[column] in _WEAK_NAME_HEADINGS:
            column, alternatives = first_column, [column]
        elif headings[column] == "title":  # it may be a job title
            alternatives = list(dict.fromkeys([first_column, *alternatives]))
    elif first_column < column and headings[column] in _WEAK_NAME_HEADINGS:
        alternatives.append(first_column)
    if alternatives:
        notices.append(_build_name_notice(table, column, alternatives))
    return column


def infer_name_column(
    table: Table, id_column: int | None, candidates: list[int], notices: list[Notice]
) -> int | None:
    """Return the name column of a table with no name heading: the first, unless ids come first."""
    headings = normalize_headings(table)
    starts_with_id = id_column is not None and id_column <= min(candidates, default=id_column)
    candidates = [i for i in candidates if i != id_column and not is_row_number_column(table, i)]
    if not candidates:
        return None
    first_column = candidates[0]
    name_like_columns = [i for i in candidates if _is_name_like_heading(headings[i])]
    column: int | None = first_column
    if id_column is not None and starts_with_id:
        # `id, animal, diet` has a name column, and `id, price` has none.
        has_text = not _is_value_column(table, first_column)
        if not (has_text and is_row_number_column(table, id_column)):
            column = next(iter(name_like_columns), None)
        if column is None and has_text:
            cause = f"no column has names, so {format_headings(table, [id_column])} is used."
            notices.append(Notice(cause, Remedy.NAME_COLUMN))
    elif _GROUP_HEADING_PATTERN.fullmatch(headings[first_column]):
        model_columns = (i for i in candidates if _MODEL_HEADING_PATTERN.fullmatch(headings[i]))
        column = next(iter(name_like_columns), next(model_columns, first_column))
    if column is None or is_category_heading(headings[column]):
        return column
    alternatives = [i for i in name_like_columns if i != column]
    if alternatives or column != first_column or not _has_distinct_text(table, column):
        notices.append(_build_name_notice(table, column, alternatives))
    return column


def is_numeric_column(table: Table, column: int) -> bool:
    return all(_NUMBER_PATTERN.fullmatch(row.cells[column] or "0") for row in table.rows)


def _build_name_notice(table: Table, column: int, alternatives: list[int]) -> Notice:
    cause = f"the things are named by {format_headings(table, [column])}"
    if alternatives:
        cause += f", and not by {format_headings(table, alternatives[:5])}"
    return Notice(f"{cause}.", Remedy.NAME_COLUMN)


def _is_name_like_heading(heading: str) -> bool:
    """Return whether `heading` is like `animal` or `common name`, but not `artist name`."""
    qualifier = heading.removesuffix(" name")
    return is_category_heading(heading) or (
        qualifier != heading
        and (bool(_MODEL_HEADING_PATTERN.fullmatch(heading)) or not is_property_heading(qualifier))
    )


def _is_value_column(table: Table, column: int) -> bool:
    return is_property_heading(table.columns[column]) or is_numeric_column(table, column)


def _is_mostly_text(table: Table, column: int) -> bool:
    filled_count = sum(1 for row in table.rows if row.cells[column])
    return 2 * filled_count >= len(table.rows) and not is_numeric_column(table, column)


def _has_distinct_text(table: Table, column: int) -> bool:
    """Return whether most cells of `column` differ, and not all are numbers."""
    distinct_count = len({normalize_text(row.cells[column]) for row in table.rows})
    return 4 * distinct_count > 3 * len(table.rows) and not is_numeric_column(table, column)
