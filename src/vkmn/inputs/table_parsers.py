"""Rows of cells before header detection, and their parser for delimited text."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import islice
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from vkmn.inputs.decoding import decode_text, read_decompressed_bytes
from vkmn.inputs.limits import MAX_CELLS, MAX_PARSED_FIELD_CHARACTERS
from vkmn.utils.errors import VkmnError
from vkmn.utils.files import translate_read_errors

csv.field_size_limit(MAX_PARSED_FIELD_CHARACTERS)  # the csv module has no per-reader limit

_SAMPLE_CHARACTERS = 1 << 17
# The comma is last so that it loses ties: it also occurs in prose and in prices.
_SEPARATOR_NAMES = {"\t": "tab", ";": "semicolon", "|": "pipe", ",": "comma"}
_SEPARATOR_LINE = re.compile(r"sep=([\t;|,])(?=[\r\n])")  # Excel's separator declaration
# A spreadsheet that expects another separator ignores the quotes, and splits a cell at its own.
_CELL_START, _FORMULA = r"(?:^|(?<=[;\t\r\n]))", r"""(?=['"]*[=+\-@])"""
_UNESCAPED_FORMULA = re.compile(_CELL_START + _FORMULA)
_ESCAPED_FORMULA = re.compile(f"{_CELL_START}'{_FORMULA}")


class Row(NamedTuple):
    """A non-empty row. `number` is 1-based, as in a spreadsheet."""

    number: int
    cells: list[str]


class Picture(NamedTuple):
    """An image file embedded in a sheet, and the cell that it is anchored to."""

    row_number: int
    column_index: int
    data: bytes


class RawTable(NamedTuple):
    """The rows of a text file or of one sheet, and a description of the detected format."""

    format_description: str
    rows: list[Row]
    sheet: str = ""
    error_message: str = ""  # cause and remedy, if this sheet is unusable
    is_json: bool = False
    encoding: str = ""
    hidden_columns: Collection[int] = ()
    merged_columns: Mapping[int, list[range]] = MappingProxyType({})  # by row number
    links: Mapping[tuple[int, int], str] = MappingProxyType({})  # by (row number, column index)
    pictures: Sequence[Picture] = ()


def escape_formula(cell: str) -> str:
    """Insert an apostrophe before any part of `cell` that a spreadsheet would evaluate."""
    return _UNESCAPED_FORMULA.sub("'", cell)


def unescape_formula(cell: str) -> str:
    return _ESCAPED_FORMULA.sub("", cell) if "'" in cell else cell


def escape_formula_apostrophes(cell: str) -> str:
    """Double each apostrophe that `unescape_formula` would remove from `cell`."""
    return _ESCAPED_FORMULA.sub("''", cell)


def check_cell_count(path: Path, row_count: int, column_count: int) -> None:
    if row_count * column_count > MAX_CELLS:
        raise VkmnError(
            f"{path} has more than {MAX_CELLS:,} cells, counting the empty ones of its "
            f"{column_count:,} columns. Delete stray columns, or split it into smaller files."
        )


def get_file_extension(path: Path) -> str:
    """Return the lowercase extension without `.gz`: `.tsv` for both `a.TSV` and `a.tsv.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_text(path: Path) -> str:
    """Return the text of a file in its detected encoding. The file may be gzip-compressed."""
    with translate_read_errors(path):
        return decode_text(path, read_decompressed_bytes(path))[0]


def read_delimited_table(path: Path, encoding: str) -> RawTable:
    """Parse a CSV-like file, detecting its separator and, if `encoding` is empty, its encoding."""
    text, encoding = decode_text(path, read_decompressed_bytes(path), encoding)
    if declaration := _SEPARATOR_LINE.match(text):
        separator, text = declaration[1], text[declaration.end() :]
    else:
        separator = max(_SEPARATOR_NAMES, key=lambda candidate: _score_separator(text, candidate))
    rows = (
        _parse_tab_separated_rows(path, text)
        if separator == "\t"
        else _parse_delimited_rows(path, text, separator, is_quoted=True)
    )
    return RawTable(f"{_SEPARATOR_NAMES[separator]}-separated", rows, encoding=encoding)


def _parse_tab_separated_rows(path: Path, text: str) -> list[Row]:
    """Parse TSV. Many programs write it without quoting, so a quote may be part of a value."""
    try:
        rows = _parse_delimited_rows(path, text, "\t", is_quoted=True)
    except VkmnError:
        return _parse_delimited_rows(path, text, "\t", is_quoted=False)
    if text.startswith('"') or '"' not in text:
        return rows
    if not any("\t" in cell for row in rows for cell in row.cells):
        return rows
    # A stray quote and a later inch mark enclose tabs, and look like one quoted cell.
    literal_rows = _parse_delimited_rows(path, text, "\t", is_quoted=False)
    widths = {len(row.cells) for row in literal_rows if '"' in "".join(row.cells)}
    return literal_rows if widths == {max(len(row.cells) for row in rows)} else rows


def _score_separator(text: str, separator: str) -> tuple[int, int]:
    """Return how many sampled rows `separator` splits, and how many have the modal width."""
    sample = io.StringIO(text[:_SAMPLE_CHARACTERS], newline="")
    rows = islice(csv.reader(sample, delimiter=separator, skipinitialspace=True), 200)
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return widths.total(), max(widths.values(), default=0)


def _parse_delimited_rows(path: Path, text: str, separator: str, *, is_quoted: bool) -> list[Row]:
    reader = csv.reader(
        io.StringIO(text, newline=""),
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )
    rows = []
    number = 0
    try:
        for number, record in enumerate(reader, 1):
            cells = [cell.strip() for cell in record]
            if any(cells):
                rows.append(Row(number, cells))
    except csv.Error as error:
        cause = (
            f"a cell exceeds {MAX_PARSED_FIELD_CHARACTERS:,} characters. Shorten it."
            if "field limit" in str(error)
            else 'a quote is not closed at the end of its cell. Close it; inside quotes, write "".'
        )
        raise VkmnError(f"{path}, row {number + 1}: {cause}") from error
    if re.search(f"'{_FORMULA}", text):  # most files have no escaped formula, and skip this pass
        for _, cells in rows:
            cells[:] = map(unescape_formula, cells)
    return rows
