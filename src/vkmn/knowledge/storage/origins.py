"""The `origins` table: each source's location, options and private relations."""

import json
import os
import sqlite3
from collections.abc import Collection
from itertools import count
from pathlib import Path
from typing import NamedTuple

from vkmn.inputs.tables import normalize_column_name
from vkmn.inputs.text import normalize_text
from vkmn.knowledge.fact_file import NAME_CELL_KEY, Columns, FactFile, TableHeader
from vkmn.knowledge.source_options import SourceOptions
from vkmn.knowledge.storage.queries import UPLOAD_PREFIX
from vkmn.utils.errors import ConflictError, NotFoundError

_UPLOAD_PREFIX = UPLOAD_PREFIX.decode()


class Origin(NamedTuple):
    """A source. Its `name` is its last location, followed by `#SHEET` if a sheet was named."""

    id: int
    name: str
    options: SourceOptions
    is_table: bool  # whether it has one thing per row, and so one value per cell
    has_unknown_options: bool = False  # whether it was last imported in format 3 or earlier

    @property
    def sheet(self) -> str:
        return self.options.sheet

    @property
    def location(self) -> str:
        return self.name.removesuffix(f"#{self.sheet}") if self.sheet else self.name

    @property
    def is_upload(self) -> bool:
        return self.name.startswith(_UPLOAD_PREFIX)

    @property
    def filename(self) -> str:
        return Path(self.name.removeprefix(_UPLOAD_PREFIX)).name

    def is_at(self, path: Path) -> bool:
        return self.location == str(path.resolve())


def get_origin(file: FactFile) -> bytes:
    if file.is_upload:
        return UPLOAD_PREFIX + os.fsencode(file.path.name)
    # The sheet is appended after resolving, so that a symbolic link has its target's location.
    path = get_file_path(file)
    return os.fsencode(f"{path.resolve()}{file.path.name.removeprefix(path.name)}")


def get_file_path(file: FactFile) -> Path:
    """Return `file.path` without its sheet."""
    return Path(str(file.path).removesuffix(f"#{file.sheet}")) if file.sheet else file.path


def is_row_table(file: FactFile) -> bool:
    return any(key != NAME_CELL_KEY for record in file.records for key in record.cells)


def get_origins(connection: sqlite3.Connection) -> list[Origin]:
    query = """SELECT id, path, options, is_table, has_unknown_options FROM origins
        WHERE path != x'' ORDER BY id"""
    return [
        Origin(id, os.fsdecode(path), SourceOptions.from_json(options), *map(bool, flags))
        for id, path, options, *flags in connection.execute(query)
    ]


def get_skipped_headings(connection: sqlite3.Connection) -> set[tuple[int, str]]:
    """Return the (origin id, heading) of each skipped column."""
    return {
        (source.id, heading)
        for source in get_origins(connection)
        for heading in source.options.columns.skip
    }


def get_headers(connection: sqlite3.Connection, hidden_keys: Collection[str]) -> list[TableHeader]:
    """Return the header of each table, without the normalized relations `hidden_keys`."""
    return [
        [
            (heading, role)
            for heading, role in json.loads(header)
            if role or normalize_text(heading) not in hidden_keys
        ]
        for (header,) in connection.execute("SELECT header FROM origins ORDER BY id")
    ]


def find_origin(connection: sqlite3.Connection, name: str) -> Origin:
    """Return the source with the full name or filename `name`."""
    sources, full_names = get_origins(connection), (name, os.path.realpath(name))
    matches = (
        [source for source in sources if source.name in full_names]
        or [source for source in sources if source.filename == name]
        or [
            source
            for source in sources
            if source.location in full_names or source.filename == f"{name}#{source.sheet}"
        ]
    )
    if len(matches) == 1:
        return matches[0]
    remedy = "Give one in full, as `vkmn kb sources` does."
    if matches:
        raise ConflictError(f"Several sources are called {name!r}. {remedy}")
    raise NotFoundError(f"No source is called {name!r}. {remedy}")


def get_relation_keys(connection: sqlite3.Connection, origin_id: int) -> set[str]:
    query = "SELECT DISTINCT relation_key FROM statements WHERE origin = ?"
    return {key for (key,) in connection.execute(query, [origin_id])}


def find_new_headings(connection: sqlite3.Connection, origin_id: int, file: FactFile) -> list[str]:
    """Return the headings of `file`'s nonempty columns of which the source has no cell."""
    query = "SELECT DISTINCT key FROM entries, json_each(cells) WHERE origin = ?"
    old_keys = {key.rpartition("/")[0] for (key,) in connection.execute(query, [origin_id])}
    old_keys.update(map(normalize_column_name, get_relation_keys(connection, origin_id)))
    new_keys = {key.rpartition("/")[0] for record in file.records for key in record.cells}
    new_keys.update(map(normalize_column_name, {fact.relation for fact in file.facts}))
    new_keys -= old_keys
    return [heading for heading, _ in file.header if normalize_column_name(heading) in new_keys]


def save_origin(
    connection: sqlite3.Connection, old: Origin | None, file: FactFile, options: SourceOptions
) -> Origin:
    """Store the location and `options` of `file`, in place of `old` if given."""
    name = _choose_unique_name(connection, old, file)
    is_table = is_row_table(file) if file.facts or not old else old.is_table
    columns = "(path, options, is_table, header, has_unknown_options)"
    values = [os.fsencode(name), options.to_json(), is_table, json.dumps(file.header)]
    if not old:
        query = f"INSERT INTO origins {columns} VALUES (?, ?, ?, ?, 0) RETURNING id"
        return Origin(connection.execute(query, values).fetchone()[0], name, options, is_table)
    connection.execute(
        f"""UPDATE origins SET {columns} = (?1, ?2, ?3, ?4, 0)
        WHERE id = ?5 AND {columns} IS NOT (?1, ?2, ?3, ?4, 0)""",
        [*values, old.id],
    )
    return Origin(old.id, name, options, is_table)


def delete_if_unused(connection: sqlite3.Connection, origin_id: int, manual_origin_id: int) -> None:
    """Delete the origin if nothing refers to it. Its relations stay private while in use."""
    query = """DELETE FROM origins WHERE id = ?1
        AND NOT EXISTS (SELECT 1 FROM statements WHERE origin = ?1)
        AND NOT EXISTS (SELECT 1 FROM entries WHERE origin = ?1)"""
    if connection.execute(query, [origin_id]).rowcount:
        connection.execute(
            """UPDATE OR IGNORE private_relations AS this SET origin = ? WHERE origin = ?
            AND EXISTS (SELECT 1 FROM statements WHERE relation_key = this.relation_key)""",
            [manual_origin_id, origin_id],
        )
        for table in ("private_relations", "overrides"):
            connection.execute(f"DELETE FROM {table} WHERE origin = ?", [origin_id])


def find_private_relations(file: FactFile, columns: Columns) -> set[str]:
    """Return the private relations of `file`, which may have been read without `columns`."""
    if not (keys := set(map(normalize_column_name, columns.private))):
        return set(file.private_relations)
    keys |= {
        normalize_column_name(new)
        for old, new in columns.rename.items()
        if normalize_column_name(old) in keys
    }
    relations = {*(fact.relation for fact in file.facts), *columns.rename.values()}
    return {*file.private_relations, *(r for r in relations if normalize_column_name(r) in keys)}


def save_private_relations(
    connection: sqlite3.Connection, source: Origin, file: FactFile, is_reset: bool
) -> None:
    """Mark the source's private relations. Only with `is_reset` do any become public."""
    columns = source.options.columns
    keys = set(map(normalize_text, [*columns.private, *find_private_relations(file, columns)]))
    if is_reset:
        query = """SELECT private_relations.id, relation_key, origin FROM private_relations
            JOIN origins ON origins.id = origin WHERE origin = ? OR path = x''"""
        file_keys = set(map(normalize_text, {fact.relation for fact in file.facts}))
        for id, key, origin_id in connection.execute(query, [source.id]).fetchall():
            if key not in keys and (origin_id == source.id or key in file_keys):
                connection.execute("DELETE FROM private_relations WHERE id = ?", [id])
    connection.executemany(
        "INSERT OR IGNORE INTO private_relations (origin, relation_key) VALUES (?, ?)",
        [(source.id, key) for key in sorted(keys)],
    )


def _choose_unique_name(connection: sqlite3.Connection, old: Origin | None, file: FactFile) -> str:
    name = os.fsdecode(get_origin(file))
    used_names = {source.name for source in get_origins(connection) if source != old}
    if name not in used_names:
        return name
    if not file.is_upload:
        raise ConflictError(
            f"{name} is already a separate source. Omit --replaces, or remove it first."
        )
    path = get_file_path(file)
    suffix = file.path.name.removeprefix(path.stem)
    names = (f"{_UPLOAD_PREFIX}{path.stem} ({number}){suffix}" for number in count(2))
    return next(name for name in names if name not in used_names)
