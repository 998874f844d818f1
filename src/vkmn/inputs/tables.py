"""Reading and writing of tables: a header, and rows of strings without type conversion."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from vkmn.inputs.json_tables import read_json_tables
from vkmn.inputs.sheet_annotations import add_links, add_pictures, fill_merged_columns
from vkmn.inputs.table_body import TableBody
from vkmn.inputs.table_headers import (
    compute_best_header_score,
    find_header,
    has_column,
    normalize_column_name,
)
from vkmn.inputs.table_parsers import RawTable, Row, get_file_extension, read_delimited_table
from vkmn.inputs.table_structure import check_single_table, pad_short_rows, remove_footer
from vkmn.inputs.table_writers import write_table
from vkmn.inputs.text import normalize_text
from vkmn.inputs.workbooks import WORKBOOK_EXTENSIONS, read_workbook_tables
from vkmn.utils.errors import VkmnError
from vkmn.utils.files import translate_read_errors

__all__ = [
    "AmbiguousSheetError",
    "Row",
    "Table",
    "normalize_column_name",
    "read_sheet_titles",
    "read_table",
    "write_table",
]

_JSON_EXTENSIONS = (".json", ".jsonl", ".ndjson")


class AmbiguousSheetError(VkmnError):
    """Several sheets of a workbook could be the table. `summary` omits the remedy."""

    def __init__(self, summary: str) -> None:
        super().__init__(summary)
        self.summary = summary

    def __str__(self) -> str:
        return f"{self.summary} Save each as a file of its own, or hide the sheets to leave out."


@dataclass(frozen=True)
class Table:
    """Every row has one trimmed cell per column. `format_description` is the detected format."""

    path: Path
    columns: list[str]
    rows: list[Row]
    format_description: str = ""
    sheet: str = ""  # its title in a workbook, or its key in a JSON object
    is_json: bool = False  # if so, the header is the objects' keys and cannot be a row of data
    encoding: str = ""  # the codec name, if the file is text
    # A workbook's embedded images, by a generated filename that the cell in their row holds.
    pictures: Mapping[str, bytes] = field(default_factory=dict)
    warnings: Sequence[str] = ()  # the parts of `format_description` that report omitted data

    def find_column(self, *names: str) -> int | None:
        """Return the index of the first of `names` that is a column, or None."""
        keys = [normalize_column_name(column) for column in self.columns]
        return next(
            (keys.index(key) for key in map(normalize_column_name, names) if key in keys), None
        )


def read_table(
    path: Path,
    expected_columns: Collection[str] = (),
    *,
    sheet: str = "",
    encoding: str = "",
    key_column: str = "",
    list_columns: Collection[str] = (),
    include_hidden: Collection[str] = (),
    exclude_links: Collection[str] = (),
) -> Table:
    """Read a workbook, or a CSV, TSV, JSON or JSON Lines file that may be gzip-compressed.

    `expected_columns` are optional column names that help to detect the header and, unless `sheet`
    is given, a workbook's sheet. At most one sheet may have `key_column`. `encoding` overrides the
    detected encoding of a text file. In JSON, the lists of `list_columns` stay JSON text.

    A workbook's hidden columns are omitted, except `include_hidden`. The hyperlinks of a column
    become the column `<heading> link`, which is empty for the headings in `exclude_links`.
    """
    expected_keys = {normalize_column_name(name) for name in expected_columns}
    raw_tables = _read_raw_tables(path, encoding, list_columns)
    if not raw_tables:
        raise VkmnError(f"{path} is empty. Give it a header row, with rows below.")
    raw_table = (
        _get_sheet_by_title(path, raw_tables, sheet)
        if sheet
        else _choose_sheet(path, raw_tables, expected_keys, key_column)
    )
    if raw_table.error_message:
        raise VkmnError(f"{path}, {raw_table.format_description}: {raw_table.error_message}")
    body = TableBody(path, raw_table, find_header(path, raw_table.rows, expected_keys))
    if len(raw_tables) > 1 and not sheet:
        other_titles = (repr(other.sheet) for other in raw_tables if other is not raw_table)
        body.notes[-1] += f" (not {', '.join(other_titles)})"
    if raw_table.encoding not in ("", "ascii"):
        body.notes.append(f"encoding {raw_table.encoding}")
    if not raw_table.is_json:
        body.remove_repeated_headers()
        remove_footer(body)
        check_single_table(body, expected_keys)
        pad_short_rows(body)
    hidden_columns = {i for i in raw_table.hidden_columns if i < len(body.headings)}
    hidden_columns -= body.find_columns(include_hidden)
    fill_merged_columns(body, raw_table.merged_columns)
    body.convert_cells_to_plain_text()
    pictures = add_pictures(body, raw_table)
    add_links(body, raw_table.links, hidden_columns, body.find_columns(exclude_links))
    body.remove_unused_columns(hidden_columns)
    return Table(
        path,
        body.headings,
        body.rows,
        ", ".join(body.notes),
        raw_table.sheet,
        raw_table.is_json,
        raw_table.encoding,
        pictures,
        body.warnings,
    )


def read_sheet_titles(path: Path) -> list[str]:
    """Return the titles of a workbook's visible, non-empty sheets, or a JSON object's lists."""
    if get_file_extension(path) not in (*WORKBOOK_EXTENSIONS, ".json"):
        return []
    return [raw_table.sheet for raw_table in _read_raw_tables(path, "", ()) if raw_table.sheet]


def _read_raw_tables(path: Path, encoding: str, list_columns: Collection[str]) -> list[RawTable]:
    """Return the non-empty tables in `path`."""
    with translate_read_errors(path):
        if path.is_dir():
            raise VkmnError(f"{path} is a directory. Pass one of the tables in it.")
        if (extension := get_file_extension(path)) in WORKBOOK_EXTENSIONS:
            raw_tables = read_workbook_tables(path)
        elif extension in _JSON_EXTENSIONS:
            raw_tables = read_json_tables(path, encoding, list_columns)
        else:
            raw_tables = [read_delimited_table(path, encoding)]
    return [raw_table for raw_table in raw_tables if raw_table.rows]


def _get_sheet_by_title(path: Path, raw_tables: list[RawTable], title: str) -> RawTable:
    if not raw_tables[0].sheet:
        raise VkmnError(f"{path} is not a workbook, so it has no sheets. Omit the sheet name.")
    for raw_table in raw_tables:
        if normalize_text(raw_table.sheet) == normalize_text(title):
            return raw_table
    titles = ", ".join(repr(raw_table.sheet) for raw_table in raw_tables)
    raise VkmnError(f"{path} has no visible sheet {title!r} with cells. Choose from {titles}.")


def _choose_sheet(
    path: Path, raw_tables: list[RawTable], expected_keys: set[str], key_column: str
) -> RawTable:
    scores = [compute_best_header_score(raw_table.rows, expected_keys) for raw_table in raw_tables]
    candidates = [
        raw_table
        for raw_table, score in zip(raw_tables, scores, strict=True)
        if score == max(scores)
    ]
    candidates = [
        raw_table
        for raw_table in raw_tables
        if key_column and has_column(raw_table.rows, expected_keys, key_column)
    ] or candidates
    if len(candidates) > 1:
        descriptions = ", ".join(raw_table.format_description for raw_table in candidates)
        raise AmbiguousSheetError(f"{path} has several tables: {descriptions}.")
    return candidates[0]
