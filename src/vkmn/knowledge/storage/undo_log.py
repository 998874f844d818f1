"""Undo, from the previous state of each changed row, which triggers copy to `undo_rows`.

A row appended by the change is not copied: its rowid exceeds its table's entry in `undo_limits`.
"""

import secrets
import sqlite3
from collections import deque
from dataclasses import dataclass
from typing import Any, NamedTuple

from vkmn.knowledge.storage.removed_data import ColumnValues, get_written_values
from vkmn.knowledge.storage.schema import UNDO_VALUE_COLUMNS, UNDOABLE_TABLES, get_value_columns
from vkmn.utils.errors import ConflictError, NotFoundError

UNDO_DEPTH = 100
_MAX_ROWS_IN_MEMORY = 200_000


@dataclass
class Change:
    """An edit, or a group of edits. `key` is set on commit, if the change can be undone."""

    description: str
    key: str | None = None
    is_removal: bool = False  # if so, its undo data is never committed to the file
    has_removed_facts: bool = False


class UndoRecord(NamedTuple):
    key: str
    previous_key: str
    description: str
    limits: list[tuple[str, int]]
    rows: list[tuple[Any, ...]] | None  # None if they are too many, and only in the file


def begin_change(connection: sqlite3.Connection) -> None:
    discard_stored_change(connection)
    for table in UNDOABLE_TABLES:
        connection.execute(
            f"INSERT INTO undo_limits SELECT '{table}', coalesce(max(rowid), 0) FROM {table}"
        )


def end_change(connection: sqlite3.Connection, change: Change) -> UndoRecord | None:
    """Assign the change a key, and return its record unless it cannot be undone."""
    key = secrets.token_hex(8)
    query = """UPDATE state SET previous_key = change_key, change_key = ?, change_description = ?
        RETURNING previous_key"""
    ((previous_key,),) = connection.execute(query, [key, change.description]).fetchall()
    (row_count,) = connection.execute("SELECT count(*) FROM undo_rows").fetchone()
    rows = None
    if row_count <= _MAX_ROWS_IN_MEMORY:
        rows = connection.execute("SELECT * FROM undo_rows ORDER BY rowid").fetchall()
    record = UndoRecord(key, previous_key, change.description, _get_limits(connection), rows)
    if change.is_removal:
        discard_stored_change(connection)
    return None if change.is_removal and rows is None else record


def discard_stored_change(connection: sqlite3.Connection) -> None:
    connection.execute("DELETE FROM undo_rows")
    connection.execute("DELETE FROM undo_limits")  # also disables the triggers


class UndoHistory:
    """The latest changes of one connection, in memory."""

    def __init__(self) -> None:
        self._records = deque[UndoRecord](maxlen=UNDO_DEPTH)

    def append(self, record: UndoRecord) -> None:
        self._records.append(record)
        while sum(len(item.rows or ()) for item in self._records) > _MAX_ROWS_IN_MEMORY:
            self._records.popleft()

    def discard(self, key: str | None = None) -> None:
        """Discard the record `key`, or all records for None."""
        retained = [record for record in self._records if key not in (None, record.key)]
        self._records = deque(retained, maxlen=UNDO_DEPTH)

    def revert_change(
        self, connection: sqlite3.Connection, key: str | None
    ) -> tuple[UndoRecord, ColumnValues]:
        """Revert the latest change, which must have `key` if given; return it and its values."""
        query = "SELECT change_key, previous_key, change_description FROM state"
        latest_key, previous_key, description = connection.execute(query).fetchone()
        records = {record.key: record for record in self._records}
        if key not in (None, latest_key):
            if key in records:
                raise ConflictError("There is a later change. Undo that one first.")
            raise NotFoundError("That edit was undone already, or is too old to undo.")
        if limits := _get_limits(connection):
            record = UndoRecord(latest_key, previous_key, description, limits, None)
        elif latest_key in records and (rows := records[latest_key].rows) is not None:
            record = records[latest_key]
            placeholders = ", ".join("?" * (3 + len(UNDO_VALUE_COLUMNS)))
            connection.executemany(f"INSERT INTO undo_rows VALUES ({placeholders})", rows)
        else:
            raise NotFoundError(
                "There is nothing to undo. A knowledge base stores only its latest change, "
                "and no removed data."
            )
        connection.execute("DELETE FROM undo_limits")
        values = get_written_values(connection, dict(record.limits))
        _restore_rows(connection, dict(record.limits))
        discard_stored_change(connection)
        connection.execute("UPDATE state SET change_key = ?", [record.previous_key])
        return record, values


def _get_limits(connection: sqlite3.Connection) -> list[tuple[str, int]]:
    return connection.execute("SELECT * FROM undo_limits").fetchall()


def _restore_rows(connection: sqlite3.Connection, limits: dict[str, int]) -> None:
    # The change log's trigger on `examples` reads `entries`, which precedes it in this order.
    for table in reversed(UNDOABLE_TABLES):
        connection.execute(f"DELETE FROM {table} WHERE rowid > ?", [limits[table]])
        connection.execute(
            f"""DELETE FROM {table}
            WHERE rowid IN (SELECT row_id FROM undo_rows WHERE table_name = '{table}')"""
        )
    for table in UNDOABLE_TABLES:
        columns = get_value_columns(connection, table)
        connection.execute(
            f"""INSERT INTO {table} (rowid, {", ".join(columns)})
            SELECT row_id, {", ".join(UNDO_VALUE_COLUMNS[: len(columns)])} FROM undo_rows
            WHERE existed AND rowid IN (
                SELECT min(rowid) FROM undo_rows WHERE table_name = '{table}' GROUP BY row_id)"""
        )
