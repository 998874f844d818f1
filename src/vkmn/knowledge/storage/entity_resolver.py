"""Entity resolution: grouping records into things, and deriving each thing's id and names."""

import json
import sqlite3
from typing import Any, NamedTuple

from vkmn.inputs.text import normalize_text
from vkmn.knowledge.fact_file import IdentityKind
from vkmn.knowledge.records.digests import compute_text_digest
from vkmn.knowledge.storage import statements

# The kind of a manual record that overrides a thing's display name. Its `cells` are a list of the
# digests of the names that it hides.
RENAMED_KIND = "renamed"


class _ThingRow(NamedTuple):
    id: str
    name: str
    has_implicit_id: bool


class EntityResolver:
    """Edits things within one transaction, which must end with `resolve_pending`.

    Things are addressed by key, their normalized id. After resolution, no thing with an implicit id
    shares its name, so an ambiguous name is never mistaken for an id.
    """

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection
        self.manual_origin_id: int = self.fetch_column("SELECT id FROM origins WHERE path = x''")[0]
        self.changed_things: dict[str, None] = {}  # ordered set of things with changed records
        self.pending_keys: dict[str, None] = {}  # ids and names to resolve again
        self.ambiguous_names: list[str] = []  # record names that matched several things

    def fetch_column(self, query: str, *parameters: object) -> list[Any]:
        return [row[0] for row in self.connection.execute(query, parameters)]

    def get_thing(self, key: str) -> _ThingRow | None:
        query = "SELECT id, name, loose FROM things WHERE key = ?"
        row = self.connection.execute(query, [key]).fetchone()
        return _ThingRow(*row) if row else None

    def create_thing(self, id: str, name: str, *, has_implicit_id: bool = False) -> str:
        key = normalize_text(id)
        query = "INSERT INTO things (key, id, name, loose) VALUES (?, ?, ?, ?)"
        self.connection.execute(query, [key, id, name, has_implicit_id])
        self.changed_things[key] = self.pending_keys[key] = None
        return key

    def create_numbered_thing(self, prefix: str, name: str) -> str:
        """Create a thing with a never-used id such as `Vase #3`, and return its key."""
        counter_query = """INSERT INTO counters VALUES (?, 1)
            ON CONFLICT (key) DO UPDATE SET last = last + 1 RETURNING last"""
        counter_key = compute_text_digest(normalize_text(prefix))
        while True:
            id = f"{prefix} #{self.fetch_column(counter_query, counter_key)[0]}"
            if not self.is_key_in_use(normalize_text(id)):
                return self.create_thing(id, name)

    def is_key_in_use(self, key: str) -> bool:
        query = """SELECT 1 FROM things WHERE key = ?1 UNION ALL SELECT 1 FROM names WHERE key = ?1
            UNION ALL SELECT 1 FROM entries WHERE thing IS NULL AND name_key = ?1 LIMIT 1"""
        return bool(self.fetch_column(query, key))

    def link_record(self, record_id: int, thing_key: str) -> None:
        """Assign the record `record_id`, and its file's statements about it, to `thing_key`."""
        query = "SELECT origin, thing, name_key FROM entries WHERE number = ?"
        origin_id, old_key, name_key = self.connection.execute(query, [record_id]).fetchone()
        self.connection.execute(
            "UPDATE entries SET thing = ? WHERE number = ?", [thing_key, record_id]
        )
        if origin_id != self.manual_origin_id and (old_key or name_key):
            statements.reassign_statements(
                self.connection, origin_id, old_key or name_key, thing_key
            )
        self.changed_things |= dict.fromkeys(filter(None, [old_key, thing_key]))

    def merge_things(self, old_key: str, new_key: str) -> None:
        """Move the data of `old_key` to `new_key`. Manual facts added by name keep that name."""
        if not self._has_key_as_name(old_key):
            statements.reassign_statements(self.connection, self.manual_origin_id, old_key, new_key)
        for record_id in self.fetch_column("SELECT number FROM entries WHERE thing = ?", old_key):
            self.link_record(record_id, new_key)
        self._refresh_thing(old_key)

    def get_or_create_manual_record(self, thing_key: str, id: str = "") -> int:
        """Return the row id of the record that holds the thing's manual names and images."""
        select_query = "SELECT number FROM entries WHERE thing = ? AND +origin = ? AND kind != ?"
        insert_query = (
            "INSERT INTO entries VALUES (NULL, ?, ?, ?, ?, '', '', '[]', '{}', 0) RETURNING number"
        )
        kind = IdentityKind.IDENTIFIED if id else IdentityKind.NAMED
        record_ids = self.fetch_column(
            select_query, thing_key, self.manual_origin_id, RENAMED_KIND
        ) or self.fetch_column(
            insert_query, self.manual_origin_id, thing_key, kind, normalize_text(id)
        )
        return int(record_ids[0])

    def delete_empty_records(self, thing_key: str) -> None:
        query = """DELETE FROM entries WHERE thing = ? AND +origin = ? AND id_key = ''
            AND names = '[]' AND NOT EXISTS (SELECT 1 FROM examples WHERE entry = number)"""
        if self.connection.execute(query, [thing_key, self.manual_origin_id]).rowcount:
            self.changed_things[thing_key] = None

    def delete_rename(self, thing_key: str) -> list[tuple[str, str]]:
        """Delete the record that overrides the thing's name, and return its names and cells."""
        query = "DELETE FROM entries WHERE thing = ? AND kind = ? RETURNING names, cells"
        self.changed_things[thing_key] = None
        return self.connection.execute(query, [thing_key, RENAMED_KIND]).fetchall()

    def refresh_if_orphaned(self, key: str) -> None:
        """Schedule a refresh of the thing `key` if only its manual facts may keep it alive."""
        if self.fetch_column("SELECT min(gone) FROM entries WHERE thing = ?", key)[0]:
            self.changed_things[key] = None

    def resolve_pending(self) -> None:
        """Make things, names and statement subjects consistent with the records."""
        keys: set[str] = set()
        while self.changed_things or self.pending_keys:
            self._refresh_changed_things()
            batch, self.pending_keys = list(self.pending_keys), {}
            keys.update(batch)
            for step in (
                self._update_implicit_id,
                self._resolve_name_conflict,
                self._link_unresolved_records,
            ):
                for key in batch:
                    step(key)
                    self._refresh_changed_things()
        for key in keys:
            statements.relink_statements(self.connection, key)

    def _refresh_changed_things(self) -> None:
        changed, self.changed_things = self.changed_things, {}
        for key in changed:
            self._refresh_thing(key)

    def _refresh_thing(self, key: str) -> None:
        """Derive a thing's names from its records, or delete the thing if it has no records."""
        if not (thing := self.get_thing(key)):
            return
        execute = self.connection.execute
        old_names = dict(execute("SELECT key, filed FROM names WHERE thing = ?", [key]))
        records = execute(
            """SELECT origin != ?, names, iif(kind = ?, cells, NULL) FROM entries
            WHERE thing = ? AND NOT gone
            ORDER BY 1 DESC, name_key = '', id_key = '', number""",
            [self.manual_origin_id, RENAMED_KIND, key],
        ).fetchall()
        names: dict[str, tuple[str, bool]] = {}
        for is_from_file, names_json, _ in records:
            for index, name in enumerate(json.loads(names_json)):
                # A table may refer to a thing by its id, which does not make the id a name.
                if index or not names or thing.has_implicit_id or normalize_text(name) != key:
                    names.setdefault(normalize_text(name), (name, is_from_file))
        # Keep a taught name, and the last name of a thing whose row was deleted.
        display_name_key = normalize_text(thing.name)
        has_file_record = bool(records and records[0][0])
        if not has_file_record or (thing.has_implicit_id and not old_names.get(display_name_key)):
            names = {display_name_key: (thing.name, False)} | names
        for _, names_json, hidden_json in (record for record in records if record[2]):
            (name,), hidden_digests = json.loads(names_json), json.loads(hidden_json)
            names = {normalize_text(name): (name, has_file_record)} | {
                name_key: value
                for name_key, value in names.items()
                if name_key != normalize_text(name)
                and compute_text_digest(name_key) not in hidden_digests
            }
        names = names or {key: (thing.id, False)}
        execute("DELETE FROM names WHERE thing = ?", [key])
        self.pending_keys |= dict.fromkeys([key, *old_names, *names])
        if not records and not self._has_orphaned_facts(key):
            execute("DELETE FROM entries WHERE thing = ?", [key])
            execute("DELETE FROM things WHERE key = ?", [key])
            # Its remaining statements must not be attributed to its homonyms.
            query = "UPDATE statements SET subject = ? WHERE subject_key = ? AND alias = ''"
            execute(query, [thing.id, key])
            return
        rows = [(key, name_key, *name) for name_key, name in names.items()]
        self.connection.executemany("INSERT INTO names VALUES (?, ?, ?, ?)", rows)
        id = names[key][0] if thing.has_implicit_id and key in names else thing.id
        execute("UPDATE things SET id = ?, name = ? WHERE key = ?", [id, rows[0][2], key])

    def _has_orphaned_facts(self, key: str) -> bool:
        """Return whether the thing has manual facts and a row that was deleted from its file."""
        query = """SELECT 1 FROM statements WHERE subject_key = ?1 AND +origin = ?2
            AND EXISTS (SELECT 1 FROM entries WHERE thing = ?1) LIMIT 1"""
        return bool(self.fetch_column(query, key, self.manual_origin_id))

    def _find_things_by_name(self, name: str) -> dict[str, bool]:
        """Return {thing key: whether the name is from a file} for up to 3 things called `name`."""
        query = "SELECT thing, filed FROM names WHERE key = ? LIMIT 3"
        return dict(self.connection.execute(query, [name]))

    def _has_key_as_name(self, key: str) -> bool:
        return bool(self.fetch_column("SELECT 1 FROM names WHERE key = ?1 AND thing = ?1", key))

    def _update_implicit_id(self, key: str) -> None:
        """Update an implicit id after a rename, which frees the old name for another thing."""
        thing = self.get_thing(key)
        if thing and thing.has_implicit_id and not self._has_key_as_name(key):
            if self.get_thing(normalize_text(thing.name)):
                self.merge_things(key, self.create_numbered_thing(thing.name, thing.name))
            else:
                self.merge_things(
                    key, self.create_thing(thing.name, thing.name, has_implicit_id=True)
                )

    def _resolve_name_conflict(self, key: str) -> None:
        """Resolve a thing whose implicit id is also another thing's name.

        Merge them if exactly one other thing has the name, from a file; otherwise assign a numbered
        id.
        """
        thing = self.get_thing(key)
        if not (thing and thing.has_implicit_id):
            return
        if homonyms := {
            other_key: is_from_file
            for other_key, is_from_file in self._find_things_by_name(key).items()
            if other_key != key
        }:
            (other_key, is_from_file), *remaining = homonyms.items()
            origin_ids = self.fetch_column("SELECT origin FROM entries WHERE thing = ?", key)
            if is_from_file and not remaining and self._can_join_thing(origin_ids, other_key):
                self.merge_things(key, other_key)
            else:
                self.merge_things(key, self.create_numbered_thing(thing.name, thing.name))

    def _link_unresolved_records(self, name: str) -> None:
        """Link each record identified only by `name` to a thing, if it needs one."""
        query = """SELECT number, origin, kind, names FROM entries
            WHERE thing IS NULL AND name_key = ? AND NOT gone ORDER BY kind = ?, number"""
        for record_id, origin_id, kind, names_json in self.connection.execute(
            query, [name, IdentityKind.PLAIN]
        ).fetchall():
            matches, display_name = self._find_things_by_name(name), json.loads(names_json)[0]
            unique_key = next(iter(matches)) if len(matches) == 1 else ""
            can_join = bool(unique_key) and self._can_join_thing([origin_id], unique_key)
            if self.get_thing(name):
                self.link_record(record_id, name)
            elif kind == IdentityKind.PLAIN and (
                not matches or (can_join and not matches[unique_key])
            ):
                continue  # like a triple, it resolves through a manual name only while that exists
            elif not matches:
                self.link_record(
                    record_id, self.create_thing(display_name, display_name, has_implicit_id=True)
                )
            elif can_join:
                self.link_record(record_id, unique_key)
            else:  # a row is one thing, so it cannot apply to all things with its name
                self.link_record(record_id, self.create_numbered_thing(display_name, display_name))
                self.ambiguous_names += [display_name] if len(matches) > 1 else []
            self._refresh_changed_things()

    def _can_join_thing(self, origin_ids: list[int], thing_key: str) -> bool:
        """Return whether records from `origin_ids` may be linked to `thing_key` by name.

        A name never links two rows of one file, or a row to a thing whose file rows were all
        deleted.
        """
        query = "SELECT origin, gone FROM entries WHERE thing = ? AND origin != ?"
        rows = self.connection.execute(query, [thing_key, self.manual_origin_id]).fetchall()
        is_orphaned = bool(rows) and all(is_deleted for _, is_deleted in rows)
        return not is_orphaned and not any(origin_id in origin_ids for origin_id, _ in rows)
