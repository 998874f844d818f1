"""Overrides: digests of the values that a file states but the user deleted or corrected.

An override belongs to a record, so it follows that row through edits of the file. For a triple,
which has no record, it has the digest of the subject. A correction is an override and a manual
statement in the same cell.
"""

import sqlite3
from collections.abc import Mapping
from typing import NamedTuple

from vkmn.knowledge.records.digests import compute_text_digest
from vkmn.knowledge.storage import statements
from vkmn.knowledge.storage.entity_resolver import EntityResolver

IMAGE_RELATION = ""  # the `relation` of a removed image, whose `object` is the image's digest
INSERT_QUERY = (
    "INSERT INTO overrides (origin, entry, subject, relation, object) VALUES (?, ?, ?, ?, ?)"
)
_RECORDS_QUERY = """
    SELECT number, cells FROM entries WHERE thing = :key AND +origin = :origin AND NOT gone
    UNION ALL SELECT number, cells FROM entries
    WHERE thing IS NULL AND name_key = :key AND +origin = :origin AND NOT gone"""


class Override(NamedTuple):
    id: int
    record_id: int | None
    subject: str
    relation: str
    object: str


def get_overrides(connection: sqlite3.Connection, origin_id: int) -> list[Override]:
    query = "SELECT id, entry, subject, relation, object FROM overrides WHERE origin = ?"
    return list(map(Override._make, connection.execute(query, [origin_id])))


def delete_statements(
    resolver: EntityResolver, condition: str, parameters: Mapping[str, str | int]
) -> int:
    """Delete statements so that no reload restores them. Return the number of facts removed."""
    connection = resolver.connection
    query = f"""SELECT origin, subject_key, alias, relation_key, object_key FROM statements
        WHERE {condition}"""
    for origin_id, key, alias, relation, value in connection.execute(query, parameters).fetchall():
        if origin_id == resolver.manual_origin_id:
            resolver.refresh_if_orphaned(key)
            continue
        digests = compute_text_digest(relation), compute_text_digest(value)
        records = connection.execute(
            _RECORDS_QUERY, {"key": alias or key, "origin": origin_id}
        ).fetchall()
        # A merged thing has several rows, and only some of them have this value.
        record_ids = [id for id, cells in records if digests[1] in cells] or [
            id for id, _ in records
        ]
        anchors: list[tuple[int | None, str]] = [(id, "") for id in record_ids]
        for anchor in anchors or [(None, compute_text_digest(alias or key))]:
            connection.execute(INSERT_QUERY, [origin_id, *anchor, *digests])
    initial_count = statements.get_fact_count(connection)
    connection.execute(f"DELETE FROM statements WHERE {condition}", parameters)
    return initial_count - statements.get_fact_count(connection)


def delete_overrides(connection: sqlite3.Connection, statement: statements.Statement) -> bool:
    """Delete the overrides of `statement`, and return whether it had any."""
    key, relation, value, alias = statement.key
    query = f"""DELETE FROM overrides
        WHERE origin = :origin AND relation = :relation AND object = :object
        AND (subject = :subject OR entry IN (SELECT number FROM ({_RECORDS_QUERY})))"""
    digests = map(compute_text_digest, (alias or key, relation, value))
    parameters = dict(zip(("subject", "relation", "object"), digests, strict=True))
    cursor = connection.execute(
        query, {**parameters, "key": alias or key, "origin": statement.origin_id}
    )
    return cursor.rowcount > 0


def is_table_cell(connection: sqlite3.Connection, subject_key: str, relation_key: str) -> bool:
    """Return whether a table with one thing per row fills this cell, even if overridden."""
    query = """SELECT 1 FROM statements CROSS JOIN origins ON origins.id = origin
        WHERE subject_key = ?1 AND relation_key = ?2 AND is_table
        UNION ALL SELECT 1 FROM overrides CROSS JOIN origins ON origins.id = origin
        WHERE relation = ?3 AND is_table AND entry IN (
            SELECT number FROM entries WHERE thing = ?1
            UNION ALL SELECT number FROM entries WHERE thing IS NULL AND name_key = ?1)"""
    parameters = [subject_key, relation_key, compute_text_digest(relation_key)]
    return bool(connection.execute(query, parameters).fetchall())
