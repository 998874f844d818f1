"""Reading of Office Open XML workbooks, in both the Transitional and the Strict form."""

import io
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO
from xml.etree.ElementTree import Element, fromstring

from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.reader.excel import ExcelReader
from openpyxl.utils.cell import range_boundaries
from openpyxl.utils.escape import unescape
from openpyxl.worksheet._reader import FORMULA_TAG, VALUE_TAG, WorkSheetParser

from vkmn.inputs.cell_text import ERROR_VALUE
from vkmn.inputs.decoding import replace_surrogates
from vkmn.inputs.table_parsers import Picture
from vkmn.inputs.workbooks.number_formats import format_cell_value
from vkmn.inputs.workbooks.sheet import Sheet
from vkmn.inputs.workbooks.xlsx_pictures import PictureReader, read_relationships

_MAX_COLUMNS = 16_384
_DEFAULT_ROW_POINTS = 15.0
_STRICT_NAMESPACE = re.compile(rb"http://purl\.oclc\.org/ooxml/(\w+)/")
_HYPERLINK_FORMULA = re.compile(r'HYPERLINK\(\s*"([^"#][^"]*)"\s*[,)]', re.IGNORECASE)


class _SheetParser(WorkSheetParser):  # type: ignore[misc]
    """openpyxl's streaming parser, which also returns each cell's XML element.

    The public read-only mode omits merged ranges, hidden columns, hyperlinks and formulas.
    """

    def parse_cell(self, element: Element) -> tuple[dict[str, Any], Element]:
        return super().parse_cell(element), element


def read_xlsx_sheets(path: Path, archive: zipfile.ZipFile, file: BinaryIO) -> Iterator[Sheet]:
    """Yield the visible sheets of `file`, which is open as `archive`."""
    is_strict = _STRICT_NAMESPACE.search(archive.read("_rels/.rels"))
    reader = ExcelReader(
        _convert_to_transitional(archive) if is_strict else file, read_only=True, data_only=True
    )
    reader.read()
    # Libraries that cannot evaluate formulas store 0 as the result, and request a recalculation.
    settings = fromstring(reader.archive.read(reader.parser.workbook_part_name)).find("{*}calcPr")
    has_placeholders = settings is not None and settings.get("fullCalcOnLoad") in ("1", "true")
    parts = {sheet.name: link.target for sheet, link in reader.parser.find_sheets()}
    picture_reader = PictureReader(reader.archive)
    for worksheet in reader.wb.worksheets:
        if worksheet.sheet_state != "visible":
            continue
        sheet, part = Sheet(path, worksheet.title), parts[worksheet.title]
        with reader.archive.open(part) as source:
            parser = _SheetParser(
                source,
                reader.shared_strings,
                data_only=True,
                epoch=reader.wb.epoch,
                date_formats=reader.wb._date_formats,
                timedelta_formats=reader.wb._timedelta_formats,
            )
            for _, cells in parser.parse():
                for fields, element in cells:
                    cell = ReadOnlyCell(worksheet, **fields)
                    if picture := picture_reader.read_cell_picture(element):
                        sheet.pictures.append(Picture(cell.row, cell.column - 1, picture))
                    else:
                        _add_cell(sheet, cell, element, has_placeholders)
        _add_ranges(sheet, parser, read_relationships(reader.archive, part))
        sheet.pictures += picture_reader.read_floating_pictures(part, *_get_row_heights(parser))
        yield sheet


def _convert_to_transitional(archive: zipfile.ZipFile) -> io.BytesIO:
    """Return a copy of a Strict workbook with the namespaces that openpyxl recognizes."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as converted:
        for name in archive.namelist():
            data = archive.read(name)
            if name.endswith((".xml", ".rels")):
                data = _STRICT_NAMESPACE.sub(rb"http://schemas.openxmlformats.org/\1/2006/", data)
            converted.writestr(name, data)
    return buffer


def _add_cell(sheet: Sheet, cell: Any, element: Element, has_placeholders: bool) -> None:
    number, column, value = cell.row, cell.column - 1, cell.value
    if (formula := element.findtext(FORMULA_TAG)) is not None:
        is_missing = value is None and element.get("t") != "str"
        if is_missing or (has_placeholders and element.findtext(VALUE_TAG) == "0"):
            sheet.add_uncomputed_formula(number, column)
        if link := _HYPERLINK_FORMULA.match(formula):
            sheet.links[number, column] = link[1]
    if cell.data_type == "e":
        sheet.set_text(number, column, ERROR_VALUE)
    elif isinstance(value, str):
        sheet.set_text(
            number, column, replace_surrogates(unescape(value)) if "_x" in value else value
        )
    elif value is not None:
        sheet.set_text(number, column, format_cell_value(value, cell.number_format or ""))


def _add_ranges(sheet: Sheet, parser: _SheetParser, targets_by_id: dict[str, str]) -> None:
    for column in parser.column_dimensions.values():
        if column.get("hidden") in ("1", "true") or float(column.get("width", 1)) == 0:
            stop = min(int(column.get("max", column["min"])), _MAX_COLUMNS)
            sheet.hidden_columns.update(range(int(column["min"]) - 1, stop))
    for merged_range in parser.merged_cells.mergeCell if parser.merged_cells else ():
        sheet.merged_ranges.append(_parse_range(merged_range.ref))
    for link in parser.hyperlinks.hyperlink:
        if target := targets_by_id.get(link.id):  # a link within the workbook has no id
            fragment = f"#{link.location}" if link.location else ""
            sheet.set_link(*_parse_range(link.ref), target + fragment)


def _parse_range(reference: str) -> tuple[range, range]:
    """Return the row numbers and the column indices of a reference such as `B2:C5`."""
    left, top, right, bottom = range_boundaries(reference)
    return range(top, bottom + 1), range(left - 1, right)


def _get_row_heights(parser: _SheetParser) -> tuple[dict[int, float], float]:
    """Return the explicit heights by row number, and the default height, in points."""
    heights = {int(n): float(row["ht"]) for n, row in parser.row_dimensions.items() if "ht" in row}
    sheet_format = getattr(parser, "sheet_format", None)
    return heights, (sheet_format and sheet_format.defaultRowHeight) or _DEFAULT_ROW_POINTS
