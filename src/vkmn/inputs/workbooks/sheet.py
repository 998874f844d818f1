"""The content of one sheet, independent of the workbook format."""

from bisect import bisect_left
from dataclasses import dataclass, field
from pathlib import Path

from vkmn.inputs.table_parsers import Picture, RawTable, Row, check_cell_count, unescape_formula


@dataclass
class Sheet:
    """Row numbers are 1-based, and column indices 0-based."""

    path: Path
    title: str
    hidden_columns: set[int] = field(default_factory=set)
    merged_ranges: list[tuple[range, range]] = field(default_factory=list)  # (rows, columns)
    links: dict[tuple[int, int], str] = field(default_factory=dict)
    pictures: list[Picture] = field(default_factory=list)
    _texts_by_row: dict[int, dict[int, str]] = field(default_factory=dict)
    _uncomputed_rows_by_column: dict[int, int] = field(default_factory=dict)
    _column_count: int = 0

    def set_text(self, row_number: int, column: int, text: str) -> None:
        if text := text.strip():
            self._texts_by_row.setdefault(row_number, {})[column] = unescape_formula(text)
            self._column_count = max(self._column_count, column + 1)
            check_cell_count(self.path, len(self._texts_by_row), self._column_count)

    def set_link(self, rows: range, columns: range, target: str) -> None:
        """Link the non-empty cells of a range to `target`."""
        is_short = len(rows) < len(self._texts_by_row)
        for number in rows if is_short else (n for n in self._texts_by_row if n in rows):
            for column in columns[: self._column_count]:
                if column in self._texts_by_row.get(number, ()):
                    self.links[number, column] = target

    def add_uncomputed_formula(self, row_number: int, column: int) -> None:
        self._uncomputed_rows_by_column.setdefault(column, row_number)

    def to_raw_table(self) -> RawTable:
        rows = [
            Row(number, [texts.get(i, "") for i in range(self._column_count)])
            for number, texts in sorted(self._texts_by_row.items())
        ]
        return RawTable(
            f"sheet {self.title!r}",
            rows,
            self.title,
            self._describe_uncomputed_formula(),
            hidden_columns=self.hidden_columns,
            merged_columns=self._fill_merged_rows(rows),
            links=self.links,
            pictures=self.pictures,
        )

    def _fill_merged_rows(self, rows: list[Row]) -> dict[int, list[range]]:
        """Copy each merged value down its rows, and return the merged columns by row number.

        Columns are filled after header detection, since a filled title would resemble a header.
        """
        numbers = [row.number for row in rows]
        merged_columns: dict[int, list[range]] = {}
        for row_range, columns in self.merged_ranges:
            if text := self._texts_by_row.get(row_range.start, {}).get(columns.start):
                start, stop = (bisect_left(numbers, n) for n in (row_range.start, row_range.stop))
                for number, cells in rows[start:stop]:
                    cells[columns.start] = text
                    merged_columns.setdefault(number, []).append(columns)
        return merged_columns

    def _describe_uncomputed_formula(self) -> str:
        for column, row_number in self._uncomputed_rows_by_column.items():
            if column not in self.hidden_columns:
                from openpyxl.utils import get_column_letter  # slow to import

                return (
                    f"the formula in {get_column_letter(column + 1)}{row_number} has no saved "
                    "value. Open the file in a spreadsheet, recalculate it, and save it again."
                )
        return ""
