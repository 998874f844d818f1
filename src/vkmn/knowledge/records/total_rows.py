"""Removing total and subtotal rows from a table."""

import re
from dataclasses import replace

from vkmn.inputs.tables import Row, Table
from vkmn.knowledge.records.id_columns import PRIMARY_ID_HEADING_PATTERN, normalize_headings
from vkmn.knowledge.records.notices import Notice, format_row_numbers

_TOTAL_LABEL_PATTERN = re.compile(
    r"((?P<sure>grand |sub[ -]?)?totals?|sum) ?(\(.*\))? ?:?", re.IGNORECASE
)
# Such as `-`, `$1,250`, `EUR 5` or `12 kg`.
_AMOUNT_PATTERN = re.compile(r"\W*|([A-Z]{3})?\W*\d[\d\W]*+(\w+\.?)?")


def remove_total_rows[T: Table](table: T, notices: list[Notice]) -> T:
    """Return `table` without its total rows, which are reported in `notices`.

    A total row has a label and otherwise only amounts. Since a product may be called `Total`, a row
    with an id is kept, as is a single `Total` with data rows below it.
    """
    id_columns = [
        i
        for i, heading in enumerate(normalize_headings(table))
        if PRIMARY_ID_HEADING_PATTERN.fullmatch(heading)
    ]
    labels = {
        row.number: label for row in table.rows if (label := _match_total_label(row, id_columns))
    }
    data_rows = (row for row in reversed(table.rows) if row.number not in labels)
    last_data_row = next((row.number for row in data_rows if sum(map(bool, row.cells)) > 1), None)
    if last_data_row is None:  # no data rows
        return table
    total_rows = {
        number
        for number, label in labels.items()
        if number > last_data_row or label["sure"] or len(labels) > 1
    }
    if not total_rows:
        return table
    note = f"without the totals in {format_row_numbers(total_rows)}"
    notices.append(
        Notice(f"read {note}. To keep such a row as a thing, give it an id or a cell of text.")
    )
    return replace(
        table,
        rows=[row for row in table.rows if row.number not in total_rows],
        format_description=f"{table.format_description}, {note}",
    )


def _match_total_label(row: Row, id_columns: list[int]) -> re.Match[str] | None:
    label_column, *value_columns = (i for i, cell in enumerate(row.cells) if cell)
    label = _TOTAL_LABEL_PATTERN.fullmatch(row.cells[label_column])
    if label and all(
        i not in id_columns and _AMOUNT_PATTERN.fullmatch(row.cells[i]) for i in value_columns
    ):
        return label
    return None
