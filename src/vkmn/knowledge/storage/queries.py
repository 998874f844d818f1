"""Read queries for facts, things, images and sources."""

import json
import os
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import partial
from numbers import Real
from typing import NamedTuple

from vkmn.inputs.limits import MAX_QUESTION_CHARACTERS
from vkmn.inputs.text import normalize_text, remove_diacritics
from vkmn.knowledge.facts import Fact, Thing
from vkmn.knowledge.lookup import find_by_id_or_name
from vkmn.knowledge.storage.statements import FACT_KEY_COLUMNS, IS_FIRST_STATEMENT
from vkmn.utils.errors import VkmnError

UPLOAD_PREFIX = b"upload:"  # prefixes an upload's origin; a file's origin is its absolute path

_FACT_COLUMNS = "coalesce(things.name, subject), relation, object, source, coalesce(things.id, '')"
_JOIN_THINGS = "LEFT JOIN things ON things.key = subject_key"
# One row per distinct fact. `first` is the id of its first statement, and `common` is the image
# list of its statements if they all have the same one.
_DISTINCT_FACTS_QUERY = f"""
    SELECT {{columns}} FROM (
        SELECT min(id) AS first, sum(seen) AS times, count(photos) = count(*) AS mined,
            iif(count(photos) = count(*) AND min(photos) = max(photos), min(photos), NULL) AS common
        FROM statements WHERE {{chosen}} GROUP BY {FACT_KEY_COLUMNS})
    JOIN statements ON statements.id = first {_JOIN_THINGS} ORDER BY mined, -times * mined, first"""
# The same sort order as one integer, always below FIRST_UNUSED_RANK.
_RANK_EXPRESSION = "iif(mined, max((1 << 21) - times, 1), 0) << 40 | first"
FIRST_UNUSED_RANK = 2**62
_MAX_SQL_LIMIT = 2**61

_QueryParameters = Mapping[str, str | int]


class Source(NamedTuple):
    """An imported file, named by its absolute path, or an upload, named like `upload:shop.csv`."""

    name: str
    facts: int


def get_facts(connection: sqlite3.Connection) -> list[Fact]:
    return list(map(Fact._make, _select_distinct_facts(connection, _FACT_COLUMNS)))


def select_ranked_facts(
    connection: sqlite3.Connection, key_condition: str, parameters: _QueryParameters
) -> sqlite3.Cursor:
    """Select facts with their subject key and rank. `{}` in `key_condition` is the key column."""
    columns = f"{_FACT_COLUMNS}, subject_key, {_RANK_EXPRESSION}"
    return _select_distinct_facts(
        connection, columns, key_condition.format("subject_key"), parameters
    )


def get_occurrence_counts(connection: sqlite3.Connection) -> list[int]:
    return [count for (count,) in _select_distinct_facts(connection, "times")]


def get_single_source_images(connection: sqlite3.Connection) -> dict[int, str]:
    image_expression = "iif(json_array_length(common) = 1, json_extract(common, '$[0]'), NULL)"
    rows = _select_distinct_facts(connection, image_expression)
    return {index: image_name for index, (image_name,) in enumerate(rows) if image_name}


def build_filter_condition(
    connection: sqlite3.Connection, subject: str | None, relation: str | None, object: str | None
) -> tuple[str, dict[str, str]]:
    """Return an SQL condition on statements and its parameters. A name matches all homonyms."""
    conditions, parameters = ["1"], dict[str, str]()
    if subject is not None:
        subject_condition, parameters = _build_in_condition(
            "subject_key", [normalize_text(subject), *find_thing_keys(connection, subject)]
        )
        conditions.append(subject_condition)
    for column, text in {"relation_key": relation, "object_key": object}.items():
        if text is not None:
            conditions.append(f"{column} = :{column}")
            parameters[column] = normalize_text(text)
    return " AND ".join(conditions), parameters


def count_facts(
    connection: sqlite3.Connection, condition: str, parameters: Mapping[str, str]
) -> int:
    query = (
        "SELECT count(*) FROM "
        f"(SELECT DISTINCT {FACT_KEY_COLUMNS} FROM statements WHERE {condition})"
    )
    return int(connection.execute(query, parameters).fetchone()[0])


def search_facts(connection: sqlite3.Connection, text: str, limit: int, offset: int) -> list[Fact]:
    terms = parse_search_terms(text)
    term_conditions = [
        f"""({build_contains("subject_key", term)} OR {build_contains("relation_key", term)}
        OR {build_contains("object_key", term)}
        OR subject_key IN (SELECT thing FROM names WHERE {build_contains("key", term)}))"""
        for term in terms
    ]
    subject_condition, parameters = _build_in_condition(
        "subject_key", [normalize_text(text), *find_thing_keys(connection, text)]
    )
    conditions = [subject_condition, "object_key = :text", " AND ".join(["1", *term_conditions])]
    return _select_fact_page(
        connection, conditions, parameters | terms | {"text": normalize_text(text)}, limit, offset
    )


def get_facts_about(
    connection: sqlite3.Connection, name_or_id: str, limit: int, offset: int
) -> list[Fact]:
    keys = find_thing_keys(connection, name_or_id)
    query = "SELECT key FROM names WHERE thing IN (SELECT value FROM json_each(?))"
    names = [name for (name,) in connection.execute(query, [_to_json_array(keys)])]
    entity_keys = [normalize_text(name_or_id), *keys, *names]
    subject_condition, subject_parameters = _build_in_condition("subject_key", entity_keys)
    object_condition, object_parameters = _build_in_condition("object_key", entity_keys)
    return _select_fact_page(
        connection,
        [subject_condition, object_condition],
        subject_parameters | object_parameters,
        limit,
        offset,
    )


def find_thing_keys(connection: sqlite3.Connection, name_or_id: str) -> list[str]:
    """Return the key of the thing with this id, or else the keys of all things with this name."""

    def select_keys(query: str, key: str) -> list[str]:
        return [thing for (thing,) in connection.execute(query, [key])]

    return find_by_id_or_name(
        name_or_id,
        partial(select_keys, "SELECT key FROM things WHERE key = ?"),
        partial(select_keys, "SELECT thing FROM names WHERE key = ?"),
    )


def get_things(connection: sqlite3.Connection, keys: Iterable[str] | None = None) -> list[Thing]:
    """Return the things with `keys`, or all things for None, oldest first."""
    key_condition = "1" if keys is None else "{} IN (SELECT value FROM json_each(:keys))"
    return list(
        get_things_by_number(
            connection, key_condition, {"keys": _to_json_array(keys or ())}
        ).values()
    )


def get_things_by_number(
    connection: sqlite3.Connection, key_condition: str, parameters: _QueryParameters
) -> dict[int, Thing]:
    """Return things by row number. `{}` in `key_condition` is the key column."""

    def group_by_thing(query: str) -> dict[str, dict[str, None]]:
        values_by_thing: dict[str, dict[str, None]] = defaultdict(dict)
        for thing_key, value in connection.execute(
            query.format(key_condition.format("thing")), parameters
        ):
            values_by_thing[thing_key][value] = None
        return values_by_thing

    names = group_by_thing("SELECT thing, name FROM names WHERE {} ORDER BY rowid")
    digests = group_by_thing(
        """SELECT thing, digest FROM entries JOIN examples ON entry = number
        WHERE {} ORDER BY examples.rowid"""
    )
    query = (
        f"SELECT number, key, id FROM things WHERE {key_condition.format('key')} ORDER BY number"
    )
    rows = connection.execute(query, parameters)
    return {number: Thing(id, tuple(names[key]), tuple(digests[key])) for number, key, id in rows}


def search_things(
    connection: sqlite3.Connection, text: str, limit: int, offset: int
) -> list[Thing]:
    terms = parse_search_terms(text)
    term_conditions = [
        f"""({build_contains("key", term)}
        OR key IN (SELECT thing FROM names WHERE {build_contains("key", term)}))"""
        for term in terms
    ]
    query = f"""SELECT key FROM things WHERE {" AND ".join(["1", *term_conditions])}
        ORDER BY number LIMIT {clamp_limit(limit)} OFFSET {clamp_limit(offset)}"""
    return get_things(connection, [key for (key,) in connection.execute(query, terms)])


def get_image_jpeg(connection: sqlite3.Connection, digest: str) -> bytes:
    if row := connection.execute("SELECT jpeg FROM photos WHERE digest = ?", [digest]).fetchone():
        return bytes(row[0])
    raise VkmnError(f"The knowledge base has no photo {digest[:40]!r}. It may have been removed.")


def get_image_filename(connection: sqlite3.Connection, digest: str) -> str:
    query = "SELECT file FROM examples WHERE digest = ? AND file != '' ORDER BY rowid"
    row = connection.execute(query, [digest]).fetchone()
    return str(row[0]) if row else ""


def find_things_with_images(connection: sqlite3.Connection, limit: int) -> list[Thing]:
    # CROSS JOIN fixes the join order, which avoids a full scan when few records have images.
    query = """SELECT DISTINCT thing FROM examples CROSS JOIN entries ON number = entry
        WHERE thing NOT NULL LIMIT ?"""
    return get_things(connection, [key for (key,) in connection.execute(query, [limit])])


def get_sources(connection: sqlite3.Connection) -> list[Source]:
    counts = dict(connection.execute("SELECT origin, count(*) FROM statements GROUP BY origin"))
    origin_rows = connection.execute(
        """SELECT id, path, EXISTS (SELECT 1 FROM entries WHERE origin = id AND NOT gone)
        FROM origins WHERE path != x'' ORDER BY id"""
    )
    active_sources = (
        (path, counts.get(id, 0))
        for id, path, has_records in origin_rows
        if has_records or id in counts
    )
    return [Source(os.fsdecode(path), count) for path, count in active_sources]


def _select_distinct_facts(
    connection: sqlite3.Connection,
    columns: str,
    condition: str = "1",
    parameters: _QueryParameters | None = None,
) -> sqlite3.Cursor:
    return connection.execute(
        _DISTINCT_FACTS_QUERY.format(columns=columns, chosen=condition), parameters or {}
    )


def _select_fact_page(
    connection: sqlite3.Connection,
    conditions: list[str],
    parameters: Mapping[str, str],
    limit: int,
    offset: int,
) -> list[Fact]:
    """Return a page of the facts that meet the first condition, then the second, and so on.

    Separate queries let each condition use its index, and skip the rest once the page is full.
    """
    facts: list[Fact] = []
    end = clamp_limit(offset) + clamp_limit(limit)
    for index, condition in enumerate(conditions):
        exclusions = [f"NOT {previous}" for previous in conditions[:index]]
        query = f"""SELECT {_FACT_COLUMNS} FROM statements AS this {_JOIN_THINGS}
            WHERE {" AND ".join([condition, *exclusions, IS_FIRST_STATEMENT])}
            ORDER BY this.id LIMIT {end - len(facts)}"""
        facts += map(Fact._make, connection.execute(query, parameters))
    return facts[clamp_limit(offset) :]


def parse_search_terms(text: str) -> dict[str, str]:
    if len(text) > MAX_QUESTION_CHARACTERS:
        raise VkmnError(
            f"The search text has over {MAX_QUESTION_CHARACTERS:,} characters. Shorten it."
        )
    return {
        f"term{index}": remove_diacritics(term)
        for index, term in enumerate(dict.fromkeys(normalize_text(text).split()))
    }


def build_contains(column: str, term: str) -> str:
    """Return a condition that `column` contains the parameter `term`, ignoring diacritics."""
    is_ascii = f"length({column}) = length(CAST({column} AS BLOB))"  # avoids a call into Python
    return f"instr(iif({is_ascii}, {column}, remove_diacritics({column})), :{term})"


def _build_in_condition(column: str, keys: Iterable[str]) -> tuple[str, dict[str, str]]:
    """Return a condition that `column` is in `keys`, and its parameters.

    A single key uses equality, so that the index also provides the order and no sort is needed.
    """
    if len(distinct_keys := list(dict.fromkeys(keys))) == 1:
        return f"{column} = :{column}", {column: distinct_keys[0]}
    return f"{column} IN (SELECT value FROM json_each(:{column}))", {
        column: _to_json_array(distinct_keys)
    }


def _to_json_array(keys: Iterable[str]) -> str:
    return json.dumps(list(keys), ensure_ascii=False)


def clamp_limit(number: float) -> int:
    if not isinstance(number, Real):
        raise VkmnError(f"A limit or offset is {number!r}. Pass an integer.")
    return min(max(int(number), 0), _MAX_SQL_LIMIT)


def get_private_relation_keys(connection: sqlite3.Connection) -> frozenset[str]:
    rows = connection.execute("SELECT relation_key FROM private_relations")
    return frozenset(key for (key,) in rows)
