"""Reading of Excel 97-2003 workbooks."""

import datetime
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import xlrd
from openpyxl.styles.numbers import is_timedelta_format
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH, from_excel

from vkmn.inputs.cell_text import ERROR_VALUE
from vkmn.inputs.workbooks.number_formats import format_cell_value
from vkmn.inputs.workbooks.sheet import Sheet


def read_xls_sheets(path: Path, data: bytes) -> Iterator[Sheet]:
    """Yield the visible sheets in `data`, the content of `path`."""
    book = xlrd.open_workbook(
        file_contents=data, formatting_info=True, ragged_rows=True, logfile=io.StringIO()
    )
    for worksheet in book.sheets():
        if worksheet.visibility:  # 0 is visible
            continue
        sheet = Sheet(path, worksheet.name)
        for row_index in range(worksheet.nrows):
            for column, cell in enumerate(worksheet.row(row_index)):
                sheet.set_text(row_index + 1, column, _format_cell(book, cell))
        sheet.hidden_columns = {i for i, column in worksheet.colinfo_map.items() if column.hidden}
        sheet.merged_ranges = [
            (range(top + 1, bottom + 1), range(left, right))
            for top, bottom, left, right in worksheet.merged_cells
        ]
        for link in worksheet.hyperlink_list:
            if link.type == "url":
                rows = range(link.frowx + 1, link.lrowx + 2)
                sheet.set_link(rows, range(link.fcolx, link.lcolx + 1), link.url_or_path)
        yield sheet


def _format_cell(book: Any, cell: Any) -> str:
    if isinstance(cell.value, str):
        return cell.value
    if cell.ctype == xlrd.XL_CELL_ERROR:
        return ERROR_VALUE
    number_format = book.format_map[book.xf_list[cell.xf_index].format_key].format_str or ""
    value: float | datetime.datetime = cell.value
    if cell.ctype == xlrd.XL_CELL_BOOLEAN:
        value = bool(value)
    elif cell.ctype == xlrd.XL_CELL_DATE:
        epoch = MAC_EPOCH if book.datemode else WINDOWS_EPOCH
        try:
            value = from_excel(value, epoch, timedelta=is_timedelta_format(number_format))
        except OverflowError, ValueError:
            return ERROR_VALUE
    return format_cell_value(value, number_format)
