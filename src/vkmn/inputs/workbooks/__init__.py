"""Reading of .xlsx, .xls and .ods sheets as rows of text."""

import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path

from vkmn.inputs.decoding import check_decompressed_size
from vkmn.inputs.table_parsers import RawTable
from vkmn.inputs.workbooks.sheet import Sheet
from vkmn.utils.errors import VkmnError

WORKBOOK_EXTENSIONS = (".xlsx", ".xlsm", ".xls", ".ods")


def read_workbook_tables(path: Path) -> list[RawTable]:
    """Return the visible sheets of the workbook at `path`."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return [sheet.to_raw_table() for sheet in _read_visible_sheets(path)]
    except VkmnError, OSError:
        raise
    except Exception as error:  # the zip and XML parsers raise many types on damaged data
        raise VkmnError(
            f"{path} is damaged, has a password or is not an {path.suffix} workbook. "
            "Save it again as .xlsx or CSV."
        ) from error


def _read_visible_sheets(path: Path) -> Iterator[Sheet]:
    """Choose the reader by content, as extensions are often wrong. Each is slow to import."""
    file_size = path.stat().st_size
    check_decompressed_size(path, file_size)
    with path.open("rb") as file:
        if not file.peek(2).startswith(b"PK"):
            from vkmn.inputs.workbooks.xls import read_xls_sheets

            yield from read_xls_sheets(path, file.read())
            return
        with zipfile.ZipFile(file) as archive:
            size = sum(member.file_size for member in archive.infolist())
            check_decompressed_size(path, size, file_size)
            if "content.xml" in archive.namelist():
                from vkmn.inputs.workbooks.ods import read_ods_sheets

                yield from read_ods_sheets(path, archive)
            else:
                from vkmn.inputs.workbooks.xlsx import read_xlsx_sheets

                yield from read_xlsx_sheets(path, archive, file)
