"""Finding the text and images that a change removes, so that the cache can drop them too."""

import sqlite3
from collections.abc import Mapping
from typing import NamedTuple

from vkmn.knowledge.storage.schema import UNDO_VALUE_COLUMNS, get_value_columns

# {(table, column): its key column}
_TRACKED_COLUMNS = {
    ("statements", "subject"): "subject_key",
    ("statements", "relation"): "relation_key",
    ("statements", "object"): "object_key",
    ("names", "name"): "key",
    ("photos", "digest"): "digest",
}

# {(table, column): its (value, key) pairs}
ColumnValues = dict[tuple[str, str], list[tuple[str, str]]]


class RemovedData(NamedTuple):
    texts: set[str]
    image_digests: set[str]


def get_previous_values(connection: sqlite3.Connection) -> ColumnValues:
    """Return the values that the change in progress has deleted or overwritten."""
    values = {}
    for (table, column), key_column in _TRACKED_COLUMNS.items():
        copies = dict(zip(get_value_columns(connection, table), UNDO_VALUE_COLUMNS, strict=False))
        query = f"""SELECT DISTINCT {copies[column]}, {copies[key_column]} FROM undo_rows
            WHERE table_name = ? AND existed"""
        values[table, column] = connection.execute(query, [table]).fetchall()
    return values


def get_written_values(connection: sqlite3.Connection, limits: Mapping[str, int]) -> ColumnValues:
    """Return the values of the rows that the change in `undo_rows` wrote."""
    return {
        (table, column): connection.execute(
            f"""SELECT {column}, {key_column} FROM {table} WHERE rowid > ?
            UNION SELECT {column}, {key_column} FROM {table}
            WHERE rowid IN (SELECT row_id FROM undo_rows WHERE table_name = ?)""",
            [limits[table], table],
        ).fetchall()
        for (table, column), key_column in _TRACKED_COLUMNS.items()
    }


def find_removed_data(connection: sqlite3.Connection, values: ColumnValues) -> RemovedData:
    """Return those of `values` that their column no longer has."""
    removed = RemovedData(set(), set())
    for (table, column), pairs in values.items():
        query = f"SELECT 1 FROM {table} WHERE {_TRACKED_COLUMNS[table, column]} = ? LIMIT 1"
        # Relations have no index, so several are checked with one scan.
        if column == "relation" and len(pairs) > 10:
            rows = connection.execute("SELECT DISTINCT relation_key FROM statements")
            used_keys = {key for (key,) in rows}
        else:
            used_keys = {key for _, key in pairs if connection.execute(query, [key]).fetchall()}
        target = removed.image_digests if table == "photos" else removed.texts
        target.update(value for value, key in pairs if key not in used_keys)
    return removed
