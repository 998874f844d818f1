"""Reading incremental changes from the log that the database triggers write."""

import json
import sqlite3
from collections.abc import Mapping
from typing import NamedTuple

from vkmn.knowledge.facts import Fact, Thing
from vkmn.knowledge.storage import queries
from vkmn.knowledge.storage.database import enlarge_page_cache

_MAX_LOG_ROWS = 100_000  # a reader that is further behind gets a full snapshot
_CHANGED_SUBJECTS_QUERY = "(SELECT subject FROM changes WHERE number > :since)"

# A log row's number and random stamp. The stamp detects a diverged copy of the database.
ChangeLogCursor = tuple[int, int]


class ChangeSet(NamedTuple):
    """The current data of the changed subjects, or of all subjects if `is_full_snapshot`."""

    cursor: ChangeLogCursor
    is_full_snapshot: bool
    changed_keys: list[str]  # subject keys: normalized ids or names
    things: dict[int, Thing]  # by stable row number, oldest first
    facts: list[Fact]
    subject_keys: list[str]  # the key of each fact's subject
    ranks: list[int]  # each fact's sort key within the whole knowledge base


def read_changes(
    connection: sqlite3.Connection,
    since: ChangeLogCursor | None,
    erased_subjects: Mapping[ChangeLogCursor, str],
) -> ChangeSet | None:
    """Return the changes after the cursor `since`, or None if there are none.

    `erased_subjects` are from `erase_removed_subjects`. If any is missing, it returns a snapshot.
    """
    latest = connection.execute("SELECT max(number), stamp FROM changes").fetchone()
    if latest == since:
        return None
    cursor_query = "SELECT 1 FROM changes WHERE number = ? AND stamp = ?"
    is_in_log = since and connection.execute(cursor_query, since).fetchall()
    erased_query = "SELECT number, stamp FROM changes WHERE number > ? AND subject IS NULL"
    erased_rows = connection.execute(erased_query, since[:1]).fetchall() if since else []
    key_condition, parameters = (
        (f"{{}} IN {_CHANGED_SUBJECTS_QUERY}", {"since": since[0]})
        if since and is_in_log and all(row in erased_subjects for row in erased_rows)
        else ("1", {})
    )
    key_rows = (
        connection.execute(f"SELECT DISTINCT * FROM {_CHANGED_SUBJECTS_QUERY}", parameters)
        if parameters
        else ()
    )
    changed_keys = [key for (key,) in key_rows if key is not None]
    if parameters:
        changed_keys = list(
            dict.fromkeys([*changed_keys, *map(erased_subjects.__getitem__, erased_rows)])
        )
    things = queries.get_things_by_number(connection, key_condition, parameters)
    changes = ChangeSet(latest, not parameters, changed_keys, things, [], [], [])
    intern = dict[str, str]().setdefault  # without interning, repeated strings double the memory
    with enlarge_page_cache(connection):
        # SQLite sorts all rows here, before it returns the first.
        ranked_rows = queries.select_ranked_facts(connection, key_condition, parameters)
    for subject, relation, value, source, id, key, rank in ranked_rows:
        fact = Fact(
            intern(subject, subject), intern(relation, relation), intern(value, value), source, id
        )
        changes.facts.append(fact)
        changes.subject_keys.append(intern(key, key))
        changes.ranks.append(rank)
    return changes


def trim_log(connection: sqlite3.Connection) -> None:
    query = "DELETE FROM changes WHERE number <= (SELECT max(number) FROM changes) - ?"
    connection.execute(query, [_MAX_LOG_ROWS])


def get_last_number(connection: sqlite3.Connection) -> int:
    return int(connection.execute("SELECT max(number) FROM changes").fetchone()[0])


def erase_removed_subjects(
    connection: sqlite3.Connection, since: int
) -> dict[ChangeLogCursor, str]:
    """Erase the subjects that were removed after row `since` from the log; return them by row.

    The last row of each has the subject NULL, so that a reader can tell that it missed a change.
    """
    query = """SELECT max(number), stamp, subject FROM changes WHERE number > ? AND subject != ''
        GROUP BY subject
        HAVING NOT EXISTS (SELECT 1 FROM statements WHERE subject_key = changes.subject)
        AND NOT EXISTS (SELECT 1 FROM things WHERE key = changes.subject)"""
    subjects = {(number, stamp): key for number, stamp, key in connection.execute(query, [since])}
    if subjects:
        connection.execute(
            "UPDATE changes SET subject = '' WHERE subject IN (SELECT value FROM json_each(?))",
            [json.dumps(list(subjects.values()))],
        )
        connection.executemany(
            "UPDATE changes SET subject = NULL WHERE number = ? AND stamp = ?", subjects
        )
    return subjects
