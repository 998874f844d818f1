"""Conversion of a sheet's merged ranges, pictures and hyperlinks to cells of its table."""

import hashlib
import re
from collections.abc import Collection, Mapping
from functools import cache
from urllib.parse import unquote

from vkmn.inputs.table_body import TableBody
from vkmn.inputs.table_parsers import RawTable

_PICTURE_HEADING = "picture"
_URL_SCHEME = re.compile(r"^(https?://|mailto:|tel:|file:///)", re.IGNORECASE)


def fill_merged_columns(body: TableBody, merged_columns: Mapping[int, list[range]]) -> None:
    """Copy a value merged across columns to each of them that has a heading."""
    first_column = next(i for i, heading in enumerate(body.headings) if heading)
    for number, cells in body.rows if merged_columns else ():
        for columns in merged_columns.get(number, ()):
            if columns.start > first_column:  # otherwise it is a label, such as `Total`
                for i in range(columns.start, min(columns.stop, len(cells))):
                    if body.headings[i]:
                        cells[i] = cells[columns.start]


def add_pictures(body: TableBody, raw_table: RawTable) -> dict[str, bytes]:
    """Write a filename for each picture to its row, and return the pictures by filename.

    The filename goes to the picture's own column if that has no text, and else to a new column.
    """
    if not raw_table.pictures:
        return {}
    cells_by_number = dict(body.rows)
    empty_columns = {
        i
        for i in {picture.column_index for picture in raw_table.pictures}
        if i < len(body.headings) and not any(row.cells[i] for row in body.rows)
    }
    get_added_column = cache(lambda: body.append_column(_PICTURE_HEADING))
    # The digest keeps the name stable when rows move. Reference images are stored as JPEG.
    get_filename = cache(lambda data: f"picture-{hashlib.sha256(data).hexdigest()[:16]}.jpg")
    pictures, unassigned_row_numbers = {}, set()
    for number, column, data in raw_table.pictures:
        if (cells := cells_by_number.get(number)) is None:
            if number > body.header_rows[-1].number:  # otherwise it is a logo
                unassigned_row_numbers.add(number)
        elif column in empty_columns or column not in raw_table.hidden_columns:
            column = column if column in empty_columns else get_added_column()
            pictures[filename := get_filename(data)] = data
            body.headings[column] = body.headings[column] or _PICTURE_HEADING
            cells[column] = f"{cells[column]}; {filename}".removeprefix("; ")
    body.add_note(
        "without the pictures in the empty", sorted(unassigned_row_numbers), is_warning=True
    )
    return pictures


def add_links(
    body: TableBody,
    links: Mapping[tuple[int, int], str],
    hidden_columns: Collection[int],
    excluded_columns: Collection[int],
) -> None:
    """Append a `<heading> link` column for each visible column whose links differ from its text.

    It stays empty for `excluded_columns`, so that excluding a column does not change the headings.
    """
    if not links:
        return
    cells_by_number, column_count = dict(body.rows), len(body.headings)
    get_link_column = cache(lambda i: body.append_column(f"{body.headings[i]} link".strip()))
    for (number, column), target in sorted(links.items(), key=lambda item: item[0][1]):
        cells = cells_by_number.get(number)
        if cells is None or column >= column_count or column in hidden_columns:
            continue
        if cells[column] and _normalize_url(target) != _normalize_url(cells[column]):
            cells[get_link_column(column)] = "" if column in excluded_columns else target


def _normalize_url(url: str) -> str:
    return unquote(_URL_SCHEME.sub("", url)).rstrip("/").casefold()
