"""Operations on the `statements` table, which has one row per fact and source."""

import json
import sqlite3
from collections.abc import Iterable, Mapping
from functools import cache
from typing import NamedTuple

from vkmn.inputs.text import normalize_text
from vkmn.knowledge.fact_file import OccurrenceStats
from vkmn.knowledge.facts import Fact

FACT_KEY_COLUMNS = "subject_key, relation_key, object_key"
# Whether the row `this` is its fact's first statement, which provides the displayed spelling. The
# unary plus stops SQLite from scanning all earlier ids, or all earlier uses of the object.
IS_FIRST_STATEMENT = """NOT EXISTS (SELECT 1 FROM statements WHERE +id < this.id
    AND subject_key = this.subject_key AND relation_key = this.relation_key
    AND object_key = this.object_key)"""
_CONTENT_COLUMNS = "subject, relation, object, source, seen, photos"
CELL_CONDITION = "subject_key = :subject AND relation_key = :relation"
FACT_CONDITION = f"{CELL_CONDITION} AND object_key = :object"
# Updating in place preserves a fact's position and first source when its file is reimported.
_UPSERT_QUERY = f"""
    INSERT INTO statements ({_CONTENT_COLUMNS}, {FACT_KEY_COLUMNS}, alias, origin)
    VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11)
    ON CONFLICT ({FACT_KEY_COLUMNS}, origin, alias) \
DO UPDATE SET ({_CONTENT_COLUMNS}) = (?1, ?2, ?3, ?4, ?5, ?6)
    WHERE ({_CONTENT_COLUMNS}) IS NOT (?1, ?2, ?3, ?4, ?5, ?6)"""
_RESOLVE_KEY_QUERY = """SELECT coalesce(
    (SELECT key FROM things WHERE key = ?1),
    (SELECT iif(count(*) = 1, thing, NULL) FROM names WHERE key = ?1), ?1)"""
# A statement added under a key has it either as `subject_key` or as `alias`.
_SUBJECT_KEY_CONDITIONS = ("subject_key = :key AND alias = ''", "alias = :key AND alias != ''")

StatementKey = tuple[str, str, str, str]  # FACT_KEY_COLUMNS and alias
_StatementContent = tuple[str, str, str, str, int, str | None]
StatementsByKey = dict[StatementKey, _StatementContent]


class Statement(NamedTuple):
    """One source's assertion of a fact. Its `id` is its position."""

    id: int
    origin_id: int
    key: StatementKey
    content: _StatementContent


def get_statements(connection: sqlite3.Connection, fact: Fact) -> list[Statement]:
    condition, parameters = build_fact_condition(connection, fact)
    query = f"""SELECT id, origin, {FACT_KEY_COLUMNS}, alias, {_CONTENT_COLUMNS} FROM statements
        WHERE {condition} ORDER BY +id"""
    rows = connection.execute(query, parameters)
    return [Statement(row[0], row[1], row[2:6], row[6:]) for row in rows]


def get_fact_count(connection: sqlite3.Connection) -> int:
    """Return the number of distinct facts."""
    return int(connection.execute("SELECT facts FROM state").fetchone()[0])


def resolve_key(connection: sqlite3.Connection, key: str) -> str:
    """Return the key of the only thing with the id or name `key`, or else `key` itself."""
    return str(connection.execute(_RESOLVE_KEY_QUERY, [key]).fetchone()[0])


def build_fact_condition(connection: sqlite3.Connection, fact: Fact) -> tuple[str, dict[str, str]]:
    """Return an SQL condition that selects the statements of `fact`, and its parameters."""
    subject = resolve_key(connection, normalize_text(fact.thing or fact.subject))
    parameters = {
        "subject": subject,
        "relation": normalize_text(fact.relation),
        "object": normalize_text(fact.object),
    }
    return FACT_CONDITION, parameters


def build_statements(
    connection: sqlite3.Connection,
    facts: Iterable[Fact],
    thing_keys: Mapping[str, str],
    occurrences: Mapping[Fact, OccurrenceStats],
) -> StatementsByKey:
    """Return the distinct `facts` by key. `thing_keys` maps the source's ids to stored keys."""
    normalize = cache(normalize_text)  # names repeat, and normalization is slow

    @cache
    def resolve_subject(text: str) -> tuple[str, str]:
        source_key = thing_keys.get(normalize(text), normalize(text))
        resolved_key = resolve_key(connection, source_key)
        return resolved_key, "" if resolved_key == source_key else source_key

    statements: StatementsByKey = {}
    for fact in facts:
        stats = occurrences.get(fact) if occurrences else None
        count, images_json = (
            (stats.occurrence_count, json.dumps(sorted(stats.image_names))) if stats else (0, None)
        )
        subject_key, alias = resolve_subject(fact.thing or fact.subject)
        content = (fact.subject, fact.relation, fact.object, fact.source, count, images_json)
        statements.setdefault(
            (subject_key, normalize(fact.relation), normalize(fact.object), alias), content
        )
    return statements


def upsert_statements(
    connection: sqlite3.Connection, origin_id: int, statements: StatementsByKey
) -> int:
    """Insert or update the statements of `origin_id`, and return the number of new facts."""
    initial_count = get_fact_count(connection)
    connection.executemany(
        _UPSERT_QUERY, ((*content, *key, origin_id) for key, content in statements.items())
    )
    return get_fact_count(connection) - initial_count


def insert_statement(
    connection: sqlite3.Connection, id: int | None, origin_id: int, statement: StatementsByKey
) -> None:
    """Insert one statement with the unused `id`, which is its position, unless it exists."""
    ((key, content),) = statement.items()
    query = f"""INSERT OR IGNORE INTO statements
        ({_CONTENT_COLUMNS}, {FACT_KEY_COLUMNS}, alias, origin, id)
        VALUES ({", ".join("?" * 12)})"""
    connection.execute(query, [*content, *key, origin_id, id])


def overwrite_statement(
    connection: sqlite3.Connection,
    id: int,
    origin_id: int,
    key: StatementKey,
    content: _StatementContent,
) -> None:
    query = f"""UPDATE statements SET ({_CONTENT_COLUMNS}, {FACT_KEY_COLUMNS}, alias, origin)
        = ({", ".join("?" * 11)}) WHERE id = ?"""
    connection.execute(query, [*content, *key, origin_id, id])


def move_statement(connection: sqlite3.Connection, id: int, key: str, subject: str) -> None:
    query = """UPDATE OR REPLACE statements SET subject_key = ?1, subject = ?2, alias = ''
        WHERE id = ?3 AND subject_key != ?1"""
    connection.execute(query, [key, subject, id])


def update_retained_statements(
    connection: sqlite3.Connection, origin_id: int, current: StatementsByKey
) -> tuple[int, dict[int, StatementKey]]:
    """Update the origin's statements that are in `current`, and remove them from `current`.

    Return the number of stored statements, and the stale ones by id.
    """
    query = f"""SELECT id, {FACT_KEY_COLUMNS}, alias, {_CONTENT_COLUMNS} FROM statements
        WHERE origin = ?"""
    initial_count, stale, updates = len(current), {}, []
    for row in connection.execute(query, [origin_id]):
        if (content := current.pop(row[1:5], None)) is None:
            stale[row[0]] = row[1:5]
        elif content != row[5:]:
            updates.append((content, row[0]))
    connection.executemany(
        f"UPDATE statements SET ({_CONTENT_COLUMNS}) = (?, ?, ?, ?, ?, ?) WHERE id = ?",
        ((*content, id) for content, id in updates),
    )
    return initial_count - len(current) + len(stale), stale


def relink_statements(connection: sqlite3.Connection, key: str) -> None:
    """Point the statements added under `key` at the subject that `key` now resolves to."""
    resolved_key = resolve_key(connection, key)
    parameters = {"key": key, "meant": resolved_key, "alias": "" if resolved_key == key else key}
    # If `key` resolves to itself, only the statements with it as `alias` need an update.
    for condition in _SUBJECT_KEY_CONDITIONS[resolved_key == key :]:
        connection.execute(
            f"""UPDATE OR REPLACE statements SET subject_key = :meant, alias = :alias
            WHERE {condition} AND subject_key != :meant""",
            parameters,
        )


def reassign_statements(
    connection: sqlite3.Connection, origin_id: int, key: str, thing_key: str
) -> None:
    """Assign the statements that `origin_id` added under `key` to `thing_key`, with no alias."""
    for condition in _SUBJECT_KEY_CONDITIONS[thing_key == key :]:
        connection.execute(
            f"""UPDATE OR REPLACE statements SET subject_key = :thing, alias = ''
            WHERE {condition} AND +origin = :origin""",
            {"key": key, "thing": thing_key, "origin": origin_id},
        )
