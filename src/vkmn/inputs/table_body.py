"""The mutable state of a table between header detection and the final `Table`."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from vkmn.inputs.cell_text import ERROR_VALUES, convert_html_to_text
from vkmn.inputs.table_headers import Header, normalize_column_name
from vkmn.inputs.table_parsers import RawTable, Row

_MARKUP_CHARACTER = re.compile("[<&#]")
_MAX_LISTED_ROWS = 5


class TableBody:
    """The headings and the rows below them. `notes` describe the format and every omission."""

    def __init__(self, path: Path, raw_table: RawTable, header: Header) -> None:
        column_count = max(i for i, heading in enumerate(header.headings, 1) if heading)
        self.path = path
        self.headings = header.headings[:column_count]
        self.header_rows = [raw_table.rows[i] for i in header.row_indices]
        self.rows = raw_table.rows[header.row_indices.stop :]
        if unnamed_columns := [i for i in raw_table.hidden_columns if i >= column_count]:
            self._clear_columns(unnamed_columns)
        self.notes = [raw_table.format_description]
        self.warnings: list[str] = []  # the notes that report omitted or inferred data
        if header.row_indices.stop > 1:
            self.add_note("header in", [row.number for row in self.header_rows])

    def add_note(self, text: str, row_numbers: Sequence[int], *, is_warning: bool = False) -> None:
        """Append `text` followed by `row_numbers` to `notes`, unless `row_numbers` is empty."""
        if row_numbers:
            note = f"{text} row{'s' * (len(row_numbers) > 1)} "
            note += ", ".join(map(str, row_numbers[:_MAX_LISTED_ROWS]))
            omitted_count = len(row_numbers) - _MAX_LISTED_ROWS
            self.notes.append(f"{note} and {omitted_count:,} more" if omitted_count > 0 else note)
            if is_warning:
                self.warnings.append(self.notes[-1])

    def find_columns(self, headings: Collection[str]) -> set[int]:
        keys = set(map(normalize_column_name, headings))
        return {i for i, name in enumerate(self.headings) if normalize_column_name(name) in keys}

    def append_column(self, heading: str) -> int:
        """Append an empty column, and return its index."""
        self.headings.append(heading)
        for row in self.rows:
            row.cells.append("")
        return len(self.headings) - 1

    def remove_repeated_headers(self) -> None:
        """Remove headers repeated by concatenation or pagination, with or without a BOM."""
        repeated_numbers = {
            number
            for _, headings in self.header_rows
            for number, cells in self.rows
            if cells[0].lstrip("\ufeff") == headings[0] and cells[1:] == headings[1:]
        }
        self.add_note("without the header repeated in", sorted(repeated_numbers))
        self.rows = [row for row in self.rows if row.number not in repeated_numbers]

    def convert_cells_to_plain_text(self) -> None:
        """Convert HTML to text, and clear error values such as `#N/A`."""
        error_row_numbers = []
        for number, cells in self.rows:
            if _MARKUP_CHARACTER.search("".join(cells)):
                if not ERROR_VALUES.isdisjoint(cells):
                    error_row_numbers.append(number)
                cells[:] = ["" if c in ERROR_VALUES else convert_html_to_text(c) for c in cells]
        self.add_note("without the error values in", error_row_numbers, is_warning=True)

    def remove_unused_columns(self, hidden_columns: Collection[int]) -> None:
        """Remove `hidden_columns`, the columns with no heading or value, and then empty rows."""
        used_columns = [
            i
            for i, heading in enumerate(self.headings)
            if heading or any(row.cells[i] for row in self.rows)
        ]
        if hidden := [repr(self.headings[i][:40]) for i in used_columns if i in hidden_columns]:
            self.notes.append(
                f"without the hidden column{'s' * (len(hidden) > 1)} {', '.join(hidden)}"
            )
            self.warnings.append(self.notes[-1])
        retained = [i for i in used_columns if i not in hidden_columns]
        if len(retained) < len(self.headings):
            self.headings = [self.headings[i] for i in retained]
            self.rows = [Row(number, [cells[i] for i in retained]) for number, cells in self.rows]
        self.rows = [row for row in self.rows if any(row.cells)]

    def _clear_columns(self, columns: Collection[int]) -> None:
        columns = [i for i in columns if i < len(self.header_rows[0].cells)]
        for row in self.rows:
            for i in columns:
                row.cells[i] = ""
        self.rows = [row for row in self.rows if any(row.cells)]
