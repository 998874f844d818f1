"""Detection of a table's header row. `expected_keys` holds normalized likely column names."""

from collections import Counter
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from vkmn.inputs.cell_text import is_numeric
from vkmn.inputs.table_parsers import Row
from vkmn.inputs.text import tokenize_words
from vkmn.utils.errors import VkmnError

_MAX_TITLE_ROWS = 20


class Header(NamedTuple):
    """One heading per column, and the indices of the one or two rows that hold the headings."""

    headings: list[str]
    row_indices: range


def normalize_column_name(name: str) -> str:
    """Return a key that is equal for `Image ID`, `image_id` and `imageId`."""
    return "".join(tokenize_words(name))


def find_header(path: Path, rows: list[Row], expected_keys: set[str]) -> Header:
    """Return the header of `rows`. The rows above it are titles."""
    index = _find_best_header_index(rows, expected_keys)
    if rows[index].number == 0:  # the keys of JSON
        return Header(rows[0].cells, range(1))
    if headings := _join_group_headings(rows, index):
        return Header(headings, range(index - 1, index + 1))
    index = _resolve_header_index(path, rows, index, expected_keys)
    if headings := _join_subheadings(rows, index, expected_keys):
        return Header(headings, range(index, index + 2))
    return Header(rows[index].cells, range(index, index + 1))


def _fill_groups(cells: list[str], column_count: int) -> list[str]:
    """Return `column_count` headings, each empty one replaced by the nearest to its left."""
    groups: list[str] = []
    for cell, _ in zip_longest(cells, range(column_count), fillvalue=""):
        groups.append(cell or (groups[-1] if groups else ""))
    return groups


def _join_group_headings(rows: list[Row], index: int) -> list[str]:
    """Qualify duplicate headings by the row above, as in `Retail price`. Return [] if it fails."""
    if index == 0 or _is_after_empty_row(rows, index):
        return []
    cells = rows[index].cells
    counts = Counter(filter(None, cells))
    groups = _fill_groups(rows[index - 1].cells, len(cells))
    headings = [
        f"{group} {cell}".strip() if counts[cell] > 1 else cell
        for group, cell in zip(groups, cells, strict=False)
    ]
    return headings if len(set(filter(None, headings))) > len(counts) else []


def _join_subheadings(rows: list[Row], index: int, expected_keys: set[str]) -> list[str]:
    """Join the header with a row of subheadings or units below it. Return [] if there is none."""
    if index + 2 >= len(rows) or _is_after_empty_row(rows, index + 1):
        return []
    width = max(len(row.cells) for row in rows[index : index + 3])
    upper, lower, data = (
        row.cells + [""] * (width - len(row.cells)) for row in rows[index : index + 3]
    )
    groups = _fill_groups(upper, width)
    first_column = min(_find_nonempty_columns(rows[index]))
    subheading_columns = [
        i for i in range(first_column + 1, width) if lower[i] not in ("", upper[i])
    ]
    group_sizes = Counter(groups[i] for i in subheading_columns)
    # A data row names its thing in the first column, and a row of subheadings does not.
    first_cell = lower[first_column]
    is_first_cell_heading = first_cell in ("", upper[first_column]) or (
        normalize_column_name(first_cell) in expected_keys
        and max(group_sizes.values(), default=0) > 1
    )
    if not subheading_columns or not is_first_cell_heading or any(lower[:first_column]):
        return []
    headings = upper.copy()
    for i in subheading_columns:
        is_unit = is_numeric(data[i]) and not is_numeric(lower[i])
        if group_sizes[groups[i]] < 2 and not is_unit:
            return []
        headings[i] = f"{groups[i]} {lower[i]}"
    return headings


def _resolve_header_index(
    path: Path, rows: list[Row], best_index: int, expected_keys: set[str]
) -> int:
    header_index = _resolve_empty_corner_header(path, rows, best_index, expected_keys)
    # Ambiguous: either a title as wide as the header, or a header followed by an empty row.
    if (
        header_index + 2 < len(rows)
        and _is_after_empty_row(rows, header_index + 1)
        and not _is_after_empty_row(rows, header_index + 2)
    ):
        upper, lower = rows[header_index : header_index + 2]
        if _can_be_title(upper, lower, expected_keys):
            raise VkmnError(
                f"{path}: the header may be row {upper.number} or row {lower.number}. "
                "Delete the title above the header, or the empty row below it."
            )
    return header_index


def compute_best_header_score(rows: list[Row], expected_keys: set[str]) -> tuple[int, bool]:
    """Return the score of the most probable header row, for comparing sheets."""
    return _score_header(rows[_find_best_header_index(rows, expected_keys)], expected_keys)


def has_column(rows: list[Row], expected_keys: set[str], name: str) -> bool:
    return normalize_column_name(name) in map(
        normalize_column_name, rows[_find_best_header_index(rows, expected_keys)].cells
    )


def _score_header(row: Row, expected_keys: set[str]) -> tuple[int, bool]:
    """Return the count of expected names in `row`, and whether it has more cells than a title."""
    return _count_expected_names(row, expected_keys), len(_find_nonempty_columns(row)) > 1


def _count_expected_names(row: Row, expected_keys: set[str]) -> int:
    """Count single letters only among 3 or more matches, as in `s, p, o`: a lone `S` is a size."""
    matches = expected_keys.intersection(map(normalize_column_name, row.cells))
    return len(matches) if len(matches) > 2 else sum(len(name) > 1 for name in matches)


def _find_nonempty_columns(row: Row) -> set[int]:
    return {i for i, cell in enumerate(row.cells) if cell}


def _is_after_empty_row(rows: list[Row], row_index: int) -> bool:
    """Return whether an empty row directly precedes `rows[row_index]` in the file."""
    return rows[row_index].number > rows[row_index - 1].number + 1


def _can_be_title(upper: Row, lower: Row, expected_keys: set[str]) -> bool:
    """Return whether `upper` resembles `Printed by:, Ann` or `Stock, May 2024` above a header."""
    if _count_expected_names(upper, expected_keys):
        return upper.cells[0].endswith(":") and _count_expected_names(lower, expected_keys) > 0
    has_digits = [any(map(str.isdigit, "".join(row.cells))) for row in (upper, lower)]
    return _count_expected_names(lower, expected_keys) > 0 or has_digits == [True, False]


def _find_best_header_index(rows: list[Row], expected_keys: set[str]) -> int:
    if rows[0].number == 0:  # the keys of JSON
        return 0
    top_rows = rows[:_MAX_TITLE_ROWS]
    widths = [len(_find_nonempty_columns(row)) for row in top_rows]
    name_counts = [_count_expected_names(row, expected_keys) for row in top_rows]

    def may_be_header(i: int) -> bool:
        # Titles are narrower than the header, so a candidate must be wider than all rows above it.
        # The exception is a row of mostly expected names below rows with none. As `head, tail`
        # could be data, that requires three names, or two after an empty row.
        has_enough_names = name_counts[i] > 2 or (
            name_counts[i] == 2 and _is_after_empty_row(top_rows, i)
        )
        is_unambiguous = (
            has_enough_names and 2 * name_counts[i] > widths[i] and not any(name_counts[:i])
        )
        return is_unambiguous or widths[i] > max(widths[:i], default=0)

    return max(
        filter(may_be_header, range(len(top_rows))),
        key=lambda i: _score_header(top_rows[i], expected_keys),
    )


def _resolve_empty_corner_header(
    path: Path, rows: list[Row], header_index: int, expected_keys: set[str]
) -> int:
    """Return `header_index`, or an earlier header whose first cell is empty, such as `,maker`."""
    used_columns = set().union(
        *map(_find_nonempty_columns, rows[header_index : header_index + _MAX_TITLE_ROWS])
    )
    corner_index = next(
        (
            i
            for i in range(header_index)
            if _find_nonempty_columns(rows[i]) == used_columns - {min(used_columns)}
        ),
        None,
    )
    if corner_index is None:
        return header_index
    corner_count, header_count = (
        _count_expected_names(rows[i], expected_keys) for i in (corner_index, header_index)
    )
    is_separated = _is_after_empty_row(rows, corner_index + 1)
    if header_count <= corner_count and (corner_count or not is_separated):
        return corner_index
    if header_count > corner_count and (is_separated or header_count > 1):
        return header_index
    raise VkmnError(
        f"{path}: row {rows[corner_index].number} may be a title, or a header with an empty "
        "first cell. Delete the title, or give the first column a heading."
    )
