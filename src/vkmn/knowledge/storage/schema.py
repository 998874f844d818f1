"""The database schema, as one migration per format version.

A new database runs every migration, so it equals an upgraded one. Never edit a released migration.
"""

import json
import os
import re
import sqlite3
from collections.abc import Callable

from vkmn.inputs.tables import normalize_column_name
from vkmn.inputs.text import INVISIBLE_CHARACTERS, normalize_text
from vkmn.knowledge.records.digests import compute_text_digest

APPLICATION_ID = int.from_bytes(b"VKMN")

# A statement is one source's assertion of one fact, in that source's spelling. Statements with the
# same three keys are the same fact. A mined statement has its occurrence count in `seen` and a JSON
# list of image names in `photos`; any other has 0 and NULL.
_CREATE_FACT_TABLES = (
    "CREATE TABLE origins (id INTEGER PRIMARY KEY, path BLOB NOT NULL UNIQUE)",
    """CREATE TABLE statements (
        id INTEGER PRIMARY KEY,
        subject TEXT NOT NULL, relation TEXT NOT NULL, object TEXT NOT NULL, source TEXT NOT NULL,
        subject_key TEXT NOT NULL, relation_key TEXT NOT NULL, object_key TEXT NOT NULL,
        origin INTEGER NOT NULL REFERENCES origins, seen INTEGER NOT NULL, photos TEXT,
        UNIQUE (subject_key, relation_key, object_key, origin)
    )""",
    "CREATE TABLE state (revision INTEGER NOT NULL)",
    "INSERT INTO state VALUES (0)",
    f"PRAGMA application_id = {APPLICATION_ID}",
)

_CREATE_THING_TABLES = (
    # A statement about a thing has the thing's key. If its source gave only a name, that is stored
    # as `alias`, so that it can be resolved again when the things with that name change.
    "ALTER TABLE statements RENAME TO old_statements",
    """CREATE TABLE statements (
        id INTEGER PRIMARY KEY,
        subject TEXT NOT NULL, relation TEXT NOT NULL, object TEXT NOT NULL, source TEXT NOT NULL,
        subject_key TEXT NOT NULL, relation_key TEXT NOT NULL, object_key TEXT NOT NULL,
        origin INTEGER NOT NULL REFERENCES origins, seen INTEGER NOT NULL, photos TEXT,
        alias TEXT NOT NULL,
        UNIQUE (subject_key, relation_key, object_key, origin, alias)
    )""",
    "INSERT INTO statements SELECT *, '' FROM old_statements",
    "DROP TABLE old_statements",
    "CREATE INDEX statements_by_object ON statements (object_key)",
    "CREATE INDEX statements_by_alias ON statements (alias) WHERE alias != ''",
    "INSERT OR IGNORE INTO origins (path) VALUES (x'')",
    # `entries` has one record per source and thing. `names` and `cells` are JSON. A record deleted
    # from its file is marked `gone` and retained while its thing exists, in case it is restored.
    """CREATE TABLE entries (
        number INTEGER PRIMARY KEY, origin INTEGER NOT NULL REFERENCES origins, thing TEXT,
        kind TEXT NOT NULL, id_key TEXT NOT NULL, scope TEXT NOT NULL, name_key TEXT NOT NULL,
        names TEXT NOT NULL, cells TEXT NOT NULL, gone INTEGER NOT NULL
    )""",
    "CREATE INDEX entries_by_origin ON entries (origin)",
    "CREATE INDEX entries_by_thing ON entries (thing, name_key)",
    """CREATE TABLE examples (
        entry INTEGER NOT NULL REFERENCES entries, digest TEXT NOT NULL, file TEXT NOT NULL,
        UNIQUE (entry, digest)
    )""",
    "CREATE INDEX examples_by_digest ON examples (digest)",
    "CREATE TABLE photos (digest TEXT PRIMARY KEY, jpeg BLOB NOT NULL)",
    # Things and their names are derived from `entries`. `loose` means that the id is the name.
    """CREATE TABLE things (
        number INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE,
        id TEXT NOT NULL, name TEXT NOT NULL, loose INTEGER NOT NULL
    )""",
    """CREATE TABLE names (
        thing TEXT NOT NULL, key TEXT NOT NULL, name TEXT NOT NULL, filed INTEGER NOT NULL,
        UNIQUE (key, thing)
    )""",
    "CREATE INDEX names_by_thing ON names (thing)",
    # The last number in an id such as `Vase #3`, so that no id is reused.
    "CREATE TABLE counters (key TEXT PRIMARY KEY, last INTEGER NOT NULL)",
)

_HAS_INVISIBLE_CHARACTER = f"GLOB '*{INVISIBLE_CHARACTERS.pattern}*'"
_KEY_COLUMNS = {
    "statements": ("subject_key", "relation_key", "object_key", "alias"),
    "entries": ("thing", "id_key", "name_key"),
    "things": ("key",),
    "names": ("thing", "key"),
    "counters": ("key",),
}
# Keys in formats 1 and 2 may contain invisible characters, which `normalize_text` now removes.
_RENORMALIZE_KEYS = (
    *(
        f"UPDATE OR REPLACE {table} SET {column} = fold({column}) "
        f"WHERE {column} {_HAS_INVISIBLE_CHARACTER}"
        for table, columns in _KEY_COLUMNS.items()
        for column in columns
    ),
    f"""UPDATE entries SET cells = (
        SELECT json_group_object(key, iif(value {_HAS_INVISIBLE_CHARACTER}, fold(value), value))
        FROM json_each(cells)
    ) WHERE cells {_HAS_INVISIBLE_CHARACTER}""",
)


def _build_change_trigger(table: str, event: str, subject: str) -> str:
    """Return SQL for a trigger that logs the expression `subject`, in which `{}` is OLD or NEW."""
    rows = {"INSERT": ["NEW"], "DELETE": ["OLD"]}.get(event, ["OLD", "NEW"])
    inserts = (f"INSERT INTO changes (subject) VALUES ({subject.format(row)});" for row in rows)
    name = f"log_{table}_{event.split()[0].lower()}"
    return f"CREATE TRIGGER {name} AFTER {event} ON {table} BEGIN {' '.join(inserts)} END"


_THING_KEY_OF_RECORD = "coalesce((SELECT thing FROM entries WHERE number = {}.entry), '')"
_TRIGGER_EVENTS = ("INSERT", "UPDATE", "DELETE")
# One row per change to a subject's facts, names or images, for incremental index updates.
_CREATE_CHANGE_LOG = (
    """CREATE TABLE changes (
        number INTEGER PRIMARY KEY, subject TEXT, stamp INTEGER DEFAULT (random())
    )""",
    "INSERT INTO changes (subject) VALUES ('')",
    *(_build_change_trigger("statements", event, "{}.subject_key") for event in _TRIGGER_EVENTS),
    *(_build_change_trigger("things", event, "{}.key") for event in _TRIGGER_EVENTS),
    *(_build_change_trigger("names", event, "{}.thing") for event in _TRIGGER_EVENTS),
    *(_build_change_trigger("examples", event, _THING_KEY_OF_RECORD) for event in _TRIGGER_EVENTS),
    _build_change_trigger("entries", "UPDATE OF thing", "coalesce({}.thing, '')"),
)

_IS_ONLY_STATEMENT = """NOT EXISTS (SELECT 1 FROM statements WHERE +id != {0}.id
    AND subject_key = {0}.subject_key AND relation_key = {0}.relation_key
    AND object_key = {0}.object_key)"""
_IS_NEW_UNIQUE, _IS_OLD_UNIQUE = map(_IS_ONLY_STATEMENT.format, ("NEW", "OLD"))
# A cached count of distinct facts, which would otherwise need a full table scan.
_CREATE_FACT_COUNTER = (
    "ALTER TABLE state ADD COLUMN facts INTEGER NOT NULL DEFAULT 0",
    """UPDATE state SET facts = (
        SELECT count(*) FROM (SELECT DISTINCT subject_key, relation_key, object_key FROM statements)
    )""",
    f"""CREATE TRIGGER count_insert AFTER INSERT ON statements WHEN {_IS_NEW_UNIQUE}
        BEGIN UPDATE state SET facts = facts + 1; END""",
    f"""CREATE TRIGGER count_delete AFTER DELETE ON statements WHEN {_IS_OLD_UNIQUE}
        BEGIN UPDATE state SET facts = facts - 1; END""",
    # BEFORE, since UPDATE OR REPLACE may delete a statement without firing a trigger.
    f"""CREATE TRIGGER count_update BEFORE UPDATE OF subject_key ON statements BEGIN
        UPDATE state SET facts = facts + ({_IS_NEW_UNIQUE}) - ({_IS_OLD_UNIQUE});
        END""",
)

_CREATE_SOURCE_TABLES = (
    "ALTER TABLE origins ADD COLUMN options TEXT NOT NULL DEFAULT '{}'",
    "ALTER TABLE origins ADD COLUMN is_table INTEGER NOT NULL DEFAULT 0",
    """UPDATE origins SET is_table = EXISTS (
        SELECT 1 FROM entries, json_each(cells) WHERE origin = origins.id AND key != '')""",
    "ALTER TABLE origins ADD COLUMN header TEXT NOT NULL DEFAULT '[]'",
    # Earlier formats did not store the options with which a source was read.
    "ALTER TABLE origins ADD COLUMN has_unknown_options INTEGER NOT NULL DEFAULT 0",
    "UPDATE origins SET has_unknown_options = 1",
    "CREATE INDEX statements_by_origin ON statements (origin)",
    """CREATE TABLE overrides (
        id INTEGER PRIMARY KEY, origin INTEGER NOT NULL REFERENCES origins,
        entry INTEGER REFERENCES entries,
        subject TEXT NOT NULL, relation TEXT NOT NULL, object TEXT NOT NULL
    )""",
    "CREATE INDEX overrides_by_entry ON overrides (entry, subject)",
    """CREATE TABLE private_relations (
        id INTEGER PRIMARY KEY, origin INTEGER NOT NULL REFERENCES origins,
        relation_key TEXT NOT NULL, UNIQUE (relation_key, origin)
    )""",
    *(
        f"""CREATE TRIGGER log_private_{event.lower()} AFTER {event} ON private_relations BEGIN
        INSERT INTO changes (subject)
        SELECT DISTINCT subject_key FROM statements WHERE relation_key = {row}.relation_key; END"""
        for event, row in (("INSERT", "NEW"), ("DELETE", "OLD"))
    ),
    # With `recursive_triggers`, a row that UPDATE OR REPLACE deletes fires `count_delete`.
    "DROP TRIGGER count_update",
    f"""CREATE TRIGGER count_update AFTER UPDATE OF subject_key, relation_key, object_key
        ON statements BEGIN
        UPDATE state SET facts = facts + ({_IS_NEW_UNIQUE}) - ({_IS_OLD_UNIQUE}); END""",
    "DROP TRIGGER log_statements_update",
    """CREATE TRIGGER log_statements_update AFTER UPDATE ON statements BEGIN
        INSERT INTO changes (subject) VALUES (NEW.subject_key);
        INSERT INTO changes (subject)
        SELECT OLD.subject_key WHERE OLD.subject_key != NEW.subject_key;
        END""",
    # `identity` and `removals` name the cached indexes. Upgrading a read-only file in memory must
    # yield the same identity each time.
    "ALTER TABLE state ADD COLUMN identity INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE state ADD COLUMN removals INTEGER NOT NULL DEFAULT 0",
    "UPDATE state SET identity = (SELECT stamp FROM changes ORDER BY number)",
    "UPDATE changes SET subject = ''",  # it may name removed subjects
    "DELETE FROM changes WHERE number < (SELECT max(number) FROM changes)",
    *(
        f"ALTER TABLE state ADD COLUMN {column} TEXT NOT NULL DEFAULT ''"
        for column in ("change_key", "previous_key", "change_description")
    ),
)

_REPLACE_COPIES_WITH_DIGESTS = (
    # Earlier formats have no overrides, but a stored cell without a statement was deleted.
    """WITH relations AS MATERIALIZED (
        SELECT column_name(relation_key) AS name, min(relation_key) AS relation_key
        FROM (SELECT DISTINCT relation_key FROM statements) GROUP BY 1
    ) INSERT INTO overrides (origin, entry, subject, relation, object)
    SELECT origin, number, '', digest(coalesce(
        (SELECT relation_key FROM relations WHERE name = rtrim(rtrim(key, '0123456789'), '/')),
        rtrim(rtrim(key, '0123456789'), '/'))), digest(value)
    FROM entries, json_each(cells) WHERE key != '' AND NOT gone AND NOT EXISTS (
        SELECT 1 FROM statements WHERE subject_key = coalesce(thing, name_key)
        AND +object_key = value AND +origin = entries.origin
    ) AND NOT EXISTS (
        SELECT 1 FROM statements WHERE alias = name_key AND alias != '' AND thing IS NULL
        AND +object_key = value AND +origin = entries.origin)""",
    """UPDATE entries
    SET cells = (SELECT json_group_object(key, digest(value)) FROM json_each(cells))""",
    "UPDATE counters SET key = digest(key)",
)


def _store_sheet_titles(connection: sqlite3.Connection) -> None:
    for id, path in connection.execute("SELECT id, path FROM origins").fetchall():
        if match := re.search(r"\.xls[xm]#([^/\\]+)$", os.fsdecode(path), re.IGNORECASE):
            options = json.dumps({"columns": {"sheet": match[1]}, "sheet": match[1]})
            connection.execute("UPDATE origins SET options = ? WHERE id = ?", [options, id])


UNDOABLE_TABLES = (
    "origins", "statements", "entries", "examples", "photos", "things", "names", "counters",
    "overrides", "private_relations",
)  # fmt: skip
UNDO_VALUE_COLUMNS = tuple(f"value_{index}" for index in range(11))


def get_value_columns(connection: sqlite3.Connection, table: str) -> list[str]:
    """Return the columns of `table` other than an alias of its rowid."""
    query = "SELECT name FROM pragma_table_info(?) WHERE NOT (pk AND type = 'INTEGER') ORDER BY cid"
    return [name for (name,) in connection.execute(query, [table])]


def _create_undo_log(connection: sqlite3.Connection) -> None:
    """Create the tables and triggers of `undo_log`. Recreate them after altering a logged table."""
    execute = connection.execute
    execute("CREATE TABLE undo_limits (table_name TEXT PRIMARY KEY, last_row_id) WITHOUT ROWID")
    execute(
        f"CREATE TABLE undo_rows (table_name, row_id, existed, {', '.join(UNDO_VALUE_COLUMNS)})"
    )
    for table in UNDOABLE_TABLES:
        old_values = [f"OLD.{column}" for column in get_value_columns(connection, table)]
        for event in _TRIGGER_EVENTS:
            row, values = ("NEW", ["0"]) if event == "INSERT" else ("OLD", ["1", *old_values])
            values += ["NULL"] * (1 + len(UNDO_VALUE_COLUMNS) - len(values))
            execute(
                f"""CREATE TRIGGER undo_{table}_{event.lower()} AFTER {event} ON {table}
                WHEN {row}.rowid <=
                (SELECT last_row_id FROM undo_limits WHERE table_name = '{table}')
                BEGIN INSERT INTO undo_rows VALUES ('{table}', {row}.rowid, {", ".join(values)});
                END"""
            )


_MIGRATIONS: tuple[tuple[str | Callable[[sqlite3.Connection], None], ...], ...] = (
    _CREATE_FACT_TABLES,
    _CREATE_THING_TABLES,
    (*_RENORMALIZE_KEYS, *_CREATE_CHANGE_LOG, *_CREATE_FACT_COUNTER),
    (*_CREATE_SOURCE_TABLES, *_REPLACE_COPIES_WITH_DIGESTS, _store_sheet_titles, _create_undo_log),
)
SCHEMA_VERSION = len(_MIGRATIONS)


def upgrade_schema(connection: sqlite3.Connection, from_version: int) -> None:
    """Run the migrations after `from_version`, which is 0 for an empty file."""
    connection.create_function("fold", 1, normalize_text)
    connection.create_function("digest", 1, compute_text_digest)
    connection.create_function("column_name", 1, normalize_column_name)
    for version, migration in enumerate(_MIGRATIONS[from_version:], from_version + 1):
        for statement in (*migration, f"PRAGMA user_version = {version}"):
            if callable(statement):
                statement(connection)
            else:
                connection.execute(statement)
