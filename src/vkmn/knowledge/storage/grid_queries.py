"""Paged queries of one source as a table with a row for each thing."""

import json
import sqlite3
from typing import NamedTuple

from vkmn.inputs.text import normalize_text
from vkmn.knowledge.records.digests import compute_text_digest
from vkmn.knowledge.storage import origins, statements
from vkmn.knowledge.storage.queries import build_contains, clamp_limit, parse_search_terms

_MAX_COLUMNS_WITHOUT_HEADING = 100
# A corrected row of a table may have no statement left in its source, so its records are listed.
# Merged things have several records. The unary plus selects the index on `thing`.
_RECORD_KEYS_QUERY = """SELECT coalesce(thing, name_key) AS row_key, number AS position,
        json_extract(names, '$[0]') AS row_name
    FROM entries AS this WHERE origin = :origin AND NOT gone AND (thing IS NULL OR NOT EXISTS (
        SELECT 1 FROM entries WHERE thing = this.thing AND +number < this.number
        AND +origin = :origin AND NOT gone))"""
# A corrected triple is a manual statement whose subject has a record or an override in the source.
_SUBJECT_KEYS_QUERY = """SELECT subject_key AS row_key, min(id) AS position, subject AS row_name
    FROM statements WHERE origin = :origin OR origin = (SELECT id FROM origins WHERE path = x'')
    AND (subject_key IN (SELECT thing FROM entries WHERE origin = :origin AND NOT gone)
        OR digest(subject_key) IN (SELECT subject FROM overrides WHERE origin = :origin))
    GROUP BY subject_key"""


class GridRow(NamedTuple):
    id: str  # the thing's id, or else its name
    name: str
    cells: list[list[str]]  # the values of each relation, from every source


class GridPage(NamedTuple):
    relations: list[str]
    rows: list[GridRow]
    row_count: int  # on all pages


def get_grid_page(
    connection: sqlite3.Connection,
    source_name: str | None,
    text: str,
    limit: int,
    offset: int,
    is_public: bool,
) -> GridPage:
    """Return the rows with every word of `text`. `source_name` is None for the manual facts."""
    (manual_id,) = connection.execute("SELECT id FROM origins WHERE path = x''").fetchone()
    source = None if source_name is None else origins.find_origin(connection, source_name)
    origin_id = source.id if source else manual_id
    keys_query = _RECORD_KEYS_QUERY if source and source.is_table else _SUBJECT_KEYS_QUERY
    page, row_count = _select_row_keys(connection, keys_query, origin_id, text, limit, offset)

    (header,) = connection.execute(
        "SELECT header FROM origins WHERE id = ?", [origin_id]
    ).fetchone()
    relations = {normalize_text(text): text for text, role in json.loads(header) if not role}
    if is_public:
        for (key,) in connection.execute("SELECT relation_key FROM private_relations"):
            relations.pop(key, None)
    max_column_count = len(relations) + _MAX_COLUMNS_WITHOUT_HEADING
    rows = []
    for key, name in page:
        key = statements.resolve_key(connection, key)
        query = """SELECT relation_key, relation, object_key, object, origin, subject
            FROM statements WHERE subject_key = ? ORDER BY +id"""
        cells: dict[str, dict[str, str]] = {}
        for relation_key, relation, value_key, value, origin, subject in connection.execute(
            query, [key]
        ):
            cells.setdefault(relation_key, {}).setdefault(value_key, value)
            name = name or subject
            if origin in (origin_id, manual_id) and len(relations) < max_column_count:
                relations.setdefault(relation_key, relation)
        thing = connection.execute("SELECT id, name FROM things WHERE key = ?", [key]).fetchone()
        rows.append((thing or (name or key, name or key), cells))
    return GridPage(
        list(relations.values()),
        [
            GridRow(id, name, [list(cells.get(key, {}).values()) for key in relations])
            for (id, name), cells in rows
        ],
        row_count,
    )


def _select_row_keys(
    connection: sqlite3.Connection,
    keys_query: str,
    origin_id: int,
    text: str,
    limit: int,
    offset: int,
) -> tuple[list[tuple[str, str | None]], int]:
    """Return the subject key and name of each row of the page, and the total row count."""
    connection.create_function("digest", 1, compute_text_digest)
    terms = parse_search_terms(text)
    conditions = [
        f"""({build_contains("row_key", term)}
        OR row_key IN (SELECT thing FROM names WHERE {build_contains("key", term)})
        OR row_key IN (
            SELECT subject_key FROM statements WHERE {build_contains("object_key", term)}))"""
        for term in terms
    ]
    query = f"""SELECT position FROM ({keys_query}) WHERE {" AND ".join(["1", *conditions])}
        ORDER BY position"""
    parameters = {"origin": origin_id, **terms}
    positions = [position for (position,) in connection.execute(query, parameters)]
    page_positions = positions[clamp_limit(offset) :][: clamp_limit(limit)]
    query = f"""SELECT row_key, row_name FROM ({keys_query})
        WHERE position IN (SELECT value FROM json_each(:positions)) ORDER BY position"""
    rows = connection.execute(query, parameters | {"positions": json.dumps(page_positions)})
    return rows.fetchall(), len(positions)
