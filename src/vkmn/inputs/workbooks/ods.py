"""Reading of OpenDocument spreadsheets, which store each cell's displayed text with its value."""

import io
import re
import zipfile
from collections.abc import Iterator
from functools import cache
from itertools import product
from pathlib import Path

from odfdo import Cell, Document, Element

from vkmn.inputs.cell_text import ERROR_VALUE
from vkmn.inputs.table_parsers import Picture, check_cell_count
from vkmn.inputs.workbooks.number_formats import format_cell_value
from vkmn.inputs.workbooks.sheet import Sheet

_MAX_COLUMNS = 16_384
_FORMULA_ERROR = re.compile(r"#[A-Z/0]+[!?]?|Err:\d+")
_EXPONENT = re.compile(r"\dE[+-]\d")


def read_ods_sheets(path: Path, archive: zipfile.ZipFile) -> Iterator[Sheet]:
    """Yield the visible sheets of `path`, which is open as `archive`."""
    document = Document(io.BytesIO(path.read_bytes()))
    parts, read_part = set(archive.namelist()), cache(archive.read)
    for table in document.body.tables:
        if not document.get_table_displayed(table):
            continue
        sheet = Sheet(path, table.name or "")
        for columns, element in _iter_repeated(table, ".//table:table-column", "columns", 0):
            if element.get_attribute_string("table:visibility") in ("collapse", "filter"):
                sheet.hidden_columns.update(range(columns.start, min(columns.stop, _MAX_COLUMNS)))
        for rows, row in _iter_repeated(table, ".//table:table-row", "rows", 1):
            query = "table:table-cell|table:covered-table-cell"
            for columns, cell in _iter_repeated(row, query, "columns", 0):
                if isinstance(cell, Cell) and cell.tag == "table:table-cell":
                    _add_cell(sheet, cell, rows, columns)
                for image in cell.get_elements("draw:frame/draw:image[1]|draw:a//draw:image[1]"):
                    if (part := image.get_attribute_string("xlink:href") or "") in parts:
                        sheet.pictures.append(Picture(rows.start, columns.start, read_part(part)))
        yield sheet


def _iter_repeated(
    parent: Element, query: str, axis: str, start: int
) -> Iterator[tuple[range, Element]]:
    """Yield each element with the positions that it covers. Empty runs can span a million rows."""
    for element in parent.get_elements(query):
        stop = start + _get_count(element, f"table:number-{axis}-repeated")
        yield range(start, stop), element
        start = stop


def _get_count(element: Element, attribute: str) -> int:
    return int(element.get_attribute_string(attribute) or 1)


def _add_cell(sheet: Sheet, cell: Cell, rows: range, columns: range) -> None:
    paragraphs = cell.get_elements("text:p")
    text = _format_cell(cell, "\n".join(map(_get_plain_text, paragraphs)).strip())
    if cell.formula and not paragraphs and cell.type is None:
        sheet.add_uncomputed_formula(rows.start, columns.start)
    if not text:
        return
    check_cell_count(sheet.path, len(rows), columns.stop)
    for number, column in product(rows, columns):
        sheet.set_text(number, column, text)
    row_span = _get_count(cell, "table:number-rows-spanned")
    column_span = _get_count(cell, "table:number-columns-spanned")
    if row_span > 1 or column_span > 1:
        merged_columns = range(columns.start, columns.start + column_span)
        sheet.merged_ranges.append((range(rows.start, rows.stop + row_span - 1), merged_columns))
    for link in cell.get_elements("text:p//text:a")[:1]:
        if not (target := link.get_attribute_string("xlink:href") or "#").startswith("#"):
            sheet.set_link(rows, columns, target)


def _get_plain_text(element: Element) -> str:
    """Return the text of a paragraph. odfdo's `inner_text` renders a link as Markdown."""
    if element.tag in ("text:s", "text:tab", "text:line-break"):
        return "\n" if element.tag == "text:line-break" else " "
    children = (_get_plain_text(child) + (child.tail or "") for child in element.children)
    return (element.text or "") + "".join(children)


def _format_cell(cell: Cell, displayed_text: str) -> str:
    if cell.formula and _FORMULA_ERROR.fullmatch(displayed_text):
        return ERROR_VALUE
    # The order of the fields in a complete date depends on the locale.
    is_full_date = cell.type == "date" and len(re.findall(r"\w+", displayed_text)) > 2
    is_abbreviated = cell.type == "float" and _EXPONENT.search(displayed_text)
    if is_full_date or is_abbreviated or not displayed_text:
        return format_cell_value(cell.value, "")
    return displayed_text
