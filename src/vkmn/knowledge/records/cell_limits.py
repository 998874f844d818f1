"""Applying `MAX_FIELD_CHARACTERS` to the columns of a table that are imported."""

import re
from dataclasses import replace

from vkmn.inputs.limits import MAX_FIELD_CHARACTERS
from vkmn.inputs.tables import Row
from vkmn.knowledge.records.builder import split_names
from vkmn.knowledge.records.column_roles import ColumnRoles, MappedTable
from vkmn.knowledge.records.id_columns import normalize_headings
from vkmn.knowledge.records.notices import (
    Notice,
    Remedy,
    TableLayoutError,
    format_headings,
    format_row_numbers,
)

_PROSE_HEADING_PATTERN = re.compile(
    r"\b(description|body|html|content|abstract|bio|biography|provenance|bibliography)\b"
)


def enforce_cell_limit(
    table: MappedTable, roles: ColumnRoles, notices: list[Notice]
) -> MappedTable:
    """Return `table` with overlong prose and relations truncated; raise for other such cells."""
    limit = f"{MAX_FIELD_CHARACTERS:,} characters"
    if max(map(len, table.columns)) > MAX_FIELD_CHARACTERS:
        table = replace(table, columns=list(map(_truncate_text, table.columns)))
        notices.append(Notice(f"a heading was truncated to {limit}."))
    long_rows = [row for row in table.rows if max(map(len, row.cells)) > MAX_FIELD_CHARACTERS]
    if not long_rows:
        return table
    required_columns = {roles.name_column, roles.id_column, *roles.alias_columns}
    if roles.triple_columns:
        truncated_columns = {roles.triple_columns[1]}
        required_columns.add(roles.triple_columns[2])
    else:
        imported_columns = set(range(len(table.columns))) - set(roles.image_columns)
        headings = normalize_headings(table)
        truncated_columns = {
            i
            for i in imported_columns - required_columns
            if table.shop_format or _PROSE_HEADING_PATTERN.search(headings[i])
        }
        required_columns |= imported_columns - truncated_columns
    truncated_rows: dict[int, Row] = {}
    for number, cells in long_rows:
        for i, cell in enumerate(cells):
            values = split_names(cell) if i in roles.alias_columns else [cell]
            if max(map(len, values)) <= MAX_FIELD_CHARACTERS:
                continue
            if i in required_columns:
                raise TableLayoutError(
                    f"{table.path}, row {number}: the cell under {format_headings(table, [i])} "
                    f"is over {limit}.",
                    Remedy.SKIP,
                )
            if i in truncated_columns:
                row = truncated_rows.setdefault(number, Row(number, list(cells)))
                row.cells[i] = _truncate_text(cell)
    if truncated_rows:
        notices.append(
            Notice(f"text in {format_row_numbers(truncated_rows)} was truncated to {limit}.")
        )
    return replace(table, rows=[truncated_rows.get(row.number, row) for row in table.rows])


def _truncate_text(text: str) -> str:
    return text if len(text) <= MAX_FIELD_CHARACTERS else f"{text[: MAX_FIELD_CHARACTERS - 1]}…"
