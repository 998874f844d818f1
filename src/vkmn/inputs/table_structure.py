"""Detection of rows that do not fit a table's header: footers, second tables and ragged rows."""

import re
from itertools import islice, pairwise

from vkmn.inputs.cell_text import ERROR_VALUES, is_numeric
from vkmn.inputs.table_body import TableBody
from vkmn.inputs.table_headers import normalize_column_name
from vkmn.inputs.table_parsers import Row, check_cell_count
from vkmn.utils.errors import VkmnError

_SAMPLE_ROW_COUNT = 20  # the rows from which a column's type is inferred
_FOOTNOTE_MARKERS = ("*", "†", "©")
_MARKDOWN_FENCE = re.compile("`{3,}|~{3,}")
_FOOTER_LABEL = re.compile(
    r"(last |report )?(exported|printed|generated|updated|prepared|created|checked|downloaded)"
    r"( (by|on|at|from)\b|:|$| \d)|page \d+ of \d|[^:]{1,30}:$|(notes?|sources?):",
    re.IGNORECASE,
)
_MISSING_VALUES = {"", "na", "none", "null", "nan", "tbc", "tbd", "poa", "unknown", "free"}


def remove_footer(body: TableBody) -> None:
    """Remove trailing notes such as `Prices include VAT`, and all from a closing Markdown fence."""
    rows = body.rows
    start = next((i for i, row in enumerate(rows) if _is_markdown_fence(row)), len(rows))
    # If the first row has one value, a later row with one value is no exception.
    has_several_values = rows and len(_get_values(rows[0])) > 1
    for i in range(start - 1, 0, -1) if has_several_values else ():
        label, *values = _get_values(rows[i])
        has_label = bool(_FOOTER_LABEL.match(label))
        is_footnote = not values and (has_label or label.startswith(_FOOTNOTE_MARKERS))
        is_sentence = not values and len(label.split()) > 2 and not label.endswith("?")
        if not (is_footnote or is_sentence or (has_label and len(values) == 1)):
            break
        if is_footnote or rows[i].number > rows[i - 1].number + 1:
            start = i
    body.add_note("without the footer in", [row.number for row in rows[start:]], is_warning=True)
    del rows[start:]


def check_single_table(body: TableBody, expected_keys: set[str]) -> None:
    """Raise if another table starts below an empty row, or to the right of an empty column."""
    is_block_start = False
    for i, (previous, row) in enumerate(pairwise(body.rows), 1):
        is_block_start = is_block_start or row.number > previous.number + 1
        if is_block_start and len(_get_values(row)) > 1:  # a row with one value may be a title
            is_block_start = False
            if _is_second_header(body, i, expected_keys):
                raise VkmnError(
                    f"{body.path}, row {row.number}: a second table seems to start here. Move it "
                    "to its own sheet or file; if these rows are data, delete the empty row above."
                )
    for i, heading in enumerate(body.headings):
        if i and heading and not body.headings[i - 1] and _is_adjacent_table(body, i):
            raise VkmnError(
                f"{body.path}: a second table seems to start at the column {heading[:40]!r}. Move "
                "it to its own sheet or file; if it is not one, delete the empty column before it."
            )


def pad_short_rows(body: TableBody) -> None:
    """Give each row one cell per heading. Raise if its cells may be under the wrong headings."""
    column_count = len(body.headings)
    check_cell_count(body.path, len(body.rows), column_count)
    full_rows = (row for row in body.rows if len(row.cells) >= column_count)
    sample = list(islice(full_rows, _SAMPLE_ROW_COUNT))
    column_types = [_infer_is_numeric(sample, i) for i in range(column_count)]
    short_row_numbers = []
    for number, cells in body.rows:
        if len(cells) == column_count:
            continue
        remedy = ""
        if any(cells[column_count:]):
            remedy = "Name every column, and quote any value that contains the separator."
        elif len(cells) < column_count and _may_be_shifted(cells, column_types):
            remedy = (
                "Its values do not fit the first columns. Add the missing cells, even if empty."
            )
        if remedy:
            raise VkmnError(
                f"{body.path}, row {number}: the header in row {body.header_rows[0].number} has "
                f"{column_count} columns, but this row has {len(cells)}. {remedy}"
            )
        if len(cells) < column_count:
            short_row_numbers.append(number)
        cells[:] = cells[:column_count] + [""] * (column_count - len(cells))
    body.add_note("with the last cells missing in", short_row_numbers, is_warning=True)


def _is_markdown_fence(row: Row) -> bool:
    return bool(_MARKDOWN_FENCE.fullmatch(row.cells[0])) and not any(row.cells[1:])


def _get_values(row: Row) -> list[str]:
    return [cell for cell in row.cells if cell]


def _get_column_values(rows: list[Row], column: int) -> list[str]:
    return [cells[column] for _, cells in rows if column < len(cells) and cells[column]]


def _is_missing_value(cell: str) -> bool:
    return cell in ERROR_VALUES or normalize_column_name(cell) in _MISSING_VALUES


def _infer_is_numeric(rows: list[Row], column: int) -> bool | None:
    """Return whether the values in `column` are numeric, or None if they are mixed or absent."""
    types = set(map(is_numeric, _get_column_values(rows, column)))
    return types.pop() if len(types) == 1 else None


def _may_be_shifted(cells: list[str], column_types: list[bool | None]) -> bool:
    """Return whether a short row may lack an inner cell, or use another separator."""
    if len(cells) == 1 and any(cells[0].count(s) == len(column_types) - 1 for s in ",;\t|"):
        return True
    return any(
        is_numeric_column not in (None, is_numeric(cell)) and not _is_missing_value(cell)
        for cell, is_numeric_column in zip(cells, column_types, strict=False)
    )


def _is_second_header(body: TableBody, index: int, expected_keys: set[str]) -> bool:
    row, rows_below = body.rows[index], body.rows[index + 1 : index + 1 + _SAMPLE_ROW_COUNT]
    cells = {i: cell for i, cell in enumerate(row.cells) if cell}
    if not rows_below or rows_below[0].number > row.number + 1 or any(map(is_numeric, row.cells)):
        return False
    rows_above = body.rows[max(0, index - _SAMPLE_ROW_COUNT) : index]
    neighbors = rows_above + rows_below
    if any(cell in _get_column_values(neighbors, i) for i, cell in cells.items()):
        return False
    keys = set(map(normalize_column_name, cells.values())) - {""}
    has_known_headings = len(keys & expected_keys) > 1 or not keys.isdisjoint(
        map(normalize_column_name, body.headings)
    )
    has_text_in_numeric_column = any(
        _infer_is_numeric(rows_above, i) and not _is_missing_value(cell)
        for i, cell in cells.items()
    )
    has_header_case = any(
        all(map(has_case, [*filter(None, body.headings), *cells.values()]))
        and not any(has_case(cell) for other in neighbors for cell in other.cells)
        for has_case in (str.islower, str.isupper)
    )
    return has_known_headings or has_text_in_numeric_column or has_header_case


def _is_adjacent_table(body: TableBody, start: int) -> bool:
    """Return whether the columns from `start` repeat a heading, or have another row count."""
    left, right = body.headings[: start - 1], body.headings[start:]
    if min(sum(map(bool, left)), sum(map(bool, right))) < 2:
        return False
    if any(cells[start - 1] for _, cells in body.rows if len(cells) >= start):
        return False
    if right[0] in left:
        return True
    has_left = [any(row.cells[:start]) for row in body.rows]
    has_right = [any(row.cells[start:]) for row in body.rows]
    is_contiguous = has_right == sorted(has_right, reverse=True)
    return has_left != has_right and is_contiguous and sum(has_right) > 1
