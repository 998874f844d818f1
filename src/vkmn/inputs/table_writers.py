"""Writing of tables in which no value is evaluated as a formula."""

import csv
import re
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from vkmn.inputs.decoding import replace_surrogates
from vkmn.inputs.table_parsers import escape_formula, escape_formula_apostrophes
from vkmn.utils.errors import VkmnError
from vkmn.utils.files import write_atomically

_XLSX_MAX_ROWS, _XLSX_MAX_COLUMNS, _XLSX_MAX_CELL_CHARACTERS = 1_048_576, 16_384, 32_767
# The characters that XML cannot hold, and an underscore that would start such an escape.
_XLSX_ESCAPED_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Write .xlsx or .tsv if `path` has that extension, and otherwise CSV, atomically."""
    all_rows = ([cell.strip() for cell in row] for row in chain([columns], rows))
    extension = path.suffix.lower()
    with write_atomically(path) as temporary_path:
        if extension == ".xlsx":
            with temporary_path.open("wb") as file:
                _write_xlsx(path, file, all_rows)
        elif extension == ".tsv":
            # Quoting the header tells the reader that a quote around a tab is not an inch mark.
            tsv_rows = list(all_rows)
            has_tab = any("\t" in cell for row in tsv_rows for cell in row)
            _write_delimited(temporary_path, tsv_rows, "\t", should_quote_all=has_tab)
        else:
            csv_rows = list(all_rows)
            # If another separator also splits every row, a declaration prevents its detection.
            is_ambiguous = any(all(s in "".join(row) for row in csv_rows) for s in ";|\t")
            declaration = [["sep=", ""]] if is_ambiguous else []
            _write_delimited(temporary_path, declaration + csv_rows, ",", should_quote_all=False)


def _write_delimited(
    path: Path, rows: Iterable[list[str]], separator: str, *, should_quote_all: bool
) -> None:
    # A file name in a cell may contain surrogate escapes, which UTF-8 cannot encode.
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        csv.writer(
            file,
            delimiter=separator,
            quoting=csv.QUOTE_ALL if should_quote_all else csv.QUOTE_MINIMAL,
        ).writerows(map(escape_formula, row) for row in rows)


def _write_xlsx(path: Path, file: BinaryIO, rows: Iterable[list[str]]) -> None:
    from openpyxl import Workbook  # slow to import
    from openpyxl.cell import WriteOnlyCell

    escaped_rows = [list(map(_escape_xlsx_text, row)) for row in rows]
    for size, limit, unit in (
        (len(escaped_rows), _XLSX_MAX_ROWS, "rows"),
        (len(escaped_rows[0]), _XLSX_MAX_COLUMNS, "columns"),
        (
            max(map(len, chain.from_iterable(escaped_rows)), default=0),
            _XLSX_MAX_CELL_CHARACTERS,
            "characters in a cell",
        ),
    ):
        if size > limit:
            raise VkmnError(f"{path} cannot hold more than {limit:,} {unit}. Write CSV instead.")
    workbook = Workbook(write_only=True)
    sheet = workbook.create_sheet("Sheet1")
    sheet.freeze_panes = "A2"

    def create_text_cell(text: str) -> object:
        cell = WriteOnlyCell(sheet, text)
        cell.data_type = "s"  # openpyxl infers a formula from a leading `=`
        cell.number_format = "@"  # Excel then keeps it as text when it is edited
        return cell

    for row in escaped_rows:
        sheet.append([create_text_cell(text) if text else None for text in row])
    workbook.save(file)


def _escape_xlsx_text(text: str) -> str:
    text = escape_formula_apostrophes(replace_surrogates(text))
    return _XLSX_ESCAPED_CHARACTER.sub(lambda match: f"_x{ord(match[0]):04X}_", text)
