"""Storing a file's records in place of those from its previous import."""

import json
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from vkmn.inputs.text import normalize_text
from vkmn.knowledge.edit_result import Conflict, ConflictKind
from vkmn.knowledge.fact_file import (
    NAME_CELL_KEY,
    ROW_NUMBER_SCOPE,
    FactFile,
    IdentityKind,
    SourceRecord,
    format_noun_count,
)
from vkmn.knowledge.records.digests import compute_text_digest
from vkmn.knowledge.records.matching import (
    MatchKey,
    find_renamed_columns,
    match_records,
    match_restored_records,
)
from vkmn.knowledge.storage import image_table
from vkmn.knowledge.storage.entity_resolver import EntityResolver
from vkmn.knowledge.storage.overrides import IMAGE_RELATION, Override

# Values of `entries.gone`. A tombstone is a row that the user removed and its file still has. It
# has no thing and no names, and its id is a digest.
_ACTIVE, _DELETED_FROM_FILE, TOMBSTONE = range(3)
_encode_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
_RECORD_COLUMNS = "kind, id_key, scope, name_key, names, cells, gone"


class _RecordColumns(NamedTuple):
    kind: str
    id_key: str
    scope: str
    name_key: str
    names: str
    cells: str
    state: int


class _StoredRecord(NamedTuple):
    row_id: int
    thing_key: str | None
    fields: _RecordColumns

    def get_match_key(self) -> MatchKey:
        is_homonym = (self.thing_key or "").startswith(f"{self.fields.name_key} #") or (
            self.fields.state == TOMBSTONE and self.fields.kind == IdentityKind.HOMONYM
        )
        cells = json.loads(self.fields.cells)
        return MatchKey(self.fields.id_key, self.fields.scope, cells, not is_homonym)


class RecordImporter:
    """Stores one file's records. Read its results after `EntityResolver.resolve_pending`."""

    def __init__(
        self,
        resolver: EntityResolver,
        origin_id: int,
        file: FactFile,
        overrides: Sequence[Override],
        is_relocated: bool,
    ) -> None:
        self._resolver, self._origin_id, self._file = resolver, origin_id, file
        self._execute = resolver.connection.execute
        self._replacement_ids: list[str] = []  # assigned where the file's ids were in use
        self._orphaned_thing_keys: list[str] = []  # things whose records were deleted
        self.conflicts: list[Conflict] = []
        self.deleted_ids: set[str] = set()  # normalized ids in the file, of rows the user removed
        self.unmatched_row_ids: dict[int, str] = {}  # stored records, with their subject keys
        fields, new_keys = convert_records(file.records)
        self._matches = matches = self._match_stored_records(new_keys)
        self._indices_by_row_id = {stored.row_id: index for index, stored in matches.items()}
        thing_counts = Counter(stored.thing_key for stored in matches.values())
        self.merged_thing_keys = {key for key, count in thing_counts.items() if key and count > 1}
        self._apply_tombstones(fields, new_keys)
        # After renumbering, an unused row number may have belonged to another row.
        self._has_shifted_row_numbers = self._is_renumbered or any(
            stored.fields.scope == ROW_NUMBER_SCOPE
            and stored.fields.state != TOMBSTONE
            and (stored.thing_key or "").split(":")[-1] != stored.fields.id_key
            for stored in matches.values()
        )
        self._row_ids = [
            self._save_record(row, matches.get(index)) for index, row in enumerate(fields)
        ]
        removed_images = self._get_removed_images(overrides)
        # Another copy of the file, such as a restored export, may have held the only images.
        keeps_images = is_relocated and not any(record.images for record in file.records)
        query = """SELECT DISTINCT entry FROM examples CROSS JOIN entries ON number = entry
            WHERE origin = ?"""
        row_ids_with_images = set(resolver.fetch_column(query, origin_id))
        for index, (record, row_id) in enumerate(zip(file.records, self._row_ids, strict=True)):
            if fields[index].state == TOMBSTONE:
                continue
            stored = matches.get(index)
            self._assign_thing(record, row_id, fields[index], stored)
            if keeps_images and row_id in row_ids_with_images and stored and stored.thing_key:
                query = "SELECT thing FROM entries WHERE number = ?"
                thing_key = resolver.fetch_column(query, row_id)[0] or stored.thing_key
                self._execute(
                    "UPDATE OR REPLACE examples SET entry = ? WHERE entry = ?",
                    [resolver.get_or_create_manual_record(thing_key), row_id],
                )
            elif record.images or row_id in row_ids_with_images:
                images = [item for item in record.images if (row_id, item[1]) not in removed_images]
                image_table.replace_images(
                    resolver.connection, row_id, images, file.jpegs_by_digest
                )

    def get_file_key(self, row_id: int) -> str | None:
        """Return the normalized id in the file of the stored record `row_id`, if it matched."""
        index = self._indices_by_row_id.get(row_id)
        return None if index is None else normalize_text(self._file.records[index].id)

    def get_previous_key(self, row_id: int | None) -> str:
        """Return the subject key of the unmatched record `row_id`, or ""."""
        return self.unmatched_row_ids.get(row_id or 0, "")

    def get_renamed_subjects(self) -> dict[str, str]:
        """Return {old subject key: new subject key} for the renamed rows that had no thing."""
        query = "SELECT coalesce(thing, name_key) FROM entries WHERE number = ?"
        return {
            stored.fields.name_key: self._resolver.fetch_column(query, stored.row_id)[0]
            for index, stored in self._matches.items()
            if not stored.thing_key
            and stored.fields.name_key != self._file.records[index].cells.get(NAME_CELL_KEY)
        }

    def get_thing_keys(self) -> dict[str, str]:
        """Return {normalized id in the file: thing key in the knowledge base}."""
        query = "SELECT number, thing FROM entries WHERE origin = ? AND thing NOT NULL"
        keys_by_row_id = dict(self._execute(query, [self._origin_id]))
        pairs = zip(self._file.records, self._row_ids, strict=True)
        return {
            normalize_text(record.id): keys_by_row_id[row_id]
            for record, row_id in pairs
            if row_id in keys_by_row_id
        }

    def get_warnings(self) -> list[str]:
        """Return warnings on unreadable images, renumbering, id conflicts and orphaned things."""
        filename, warnings = self._file.path.name, [*self._file.warnings, self._file.image_warning]
        if self._is_renumbered:
            warnings.append(
                f"{filename}: the rows have been renumbered. Each thing keeps its first id."
            )
        if self._replacement_ids:
            warnings.append(
                f"{filename}: other things have {len(self._replacement_ids):,} of its ids, so they "
                f"were replaced with ids like {self._replacement_ids[0]!r}. If they are the same "
                "things, remove this source, give them the same names and add it with --id-column."
            )
        orphan_query = """SELECT id FROM things WHERE key = ?1 AND NOT EXISTS (
            SELECT 1 FROM entries WHERE thing = ?1 AND origin != ?2 AND NOT gone)"""
        if ids := [
            id
            for key in self._orphaned_thing_keys
            for id in self._resolver.fetch_column(
                orphan_query, key, self._resolver.manual_origin_id
            )
        ]:
            count = format_noun_count(len(ids), "taught thing")
            warnings.append(
                f"{filename}: no row clearly matches {count}, such as {ids[0]!r}. "
                "Its photos and manual facts stay under that id. Merge it with its new row."
            )
        return list(filter(None, warnings))

    def _get_removed_images(self, overrides: Sequence[Override]) -> set[tuple[int | None, str]]:
        """Return the (row id, digest) of each removed image, and delete those of deleted rows."""
        removed_images: set[tuple[int | None, str]] = set()
        for override in (item for item in overrides if item.relation == IMAGE_RELATION):
            if override.record_id in self._indices_by_row_id:
                removed_images.add((override.record_id, override.object))
            else:
                self._execute("DELETE FROM overrides WHERE id = ?", [override.id])
        return removed_images

    def _apply_tombstones(self, fields: list[_RecordColumns], keys: list[MatchKey]) -> None:
        """Turn `fields` into tombstones for the removed rows that the file has not changed."""
        for index, stored in self._matches.items():
            if stored.fields.state != TOMBSTONE:
                continue
            record, old_cells = self._file.records[index], json.loads(stored.fields.cells)
            if all(old_cells.get(key, new) == new for key, new in keys[index].cells.items()):
                self.deleted_ids.add(normalize_text(record.id))
                id_digest = fields[index].id_key and compute_text_digest(fields[index].id_key)
                fields[index] = fields[index]._replace(
                    id_key=id_digest, name_key="", names="[]", state=TOMBSTONE
                )
            else:
                name, filename = (*record.names, record.id)[0], self._file.path.name
                self.conflicts.append(
                    Conflict(ConflictKind.DELETION_SUPERSEDED, name, "", "", name, filename)
                )

    def _match_stored_records(self, new_keys: list[MatchKey]) -> dict[int, _StoredRecord]:
        """Return {new record index: stored record}, and delete the unmatched stored records."""
        query = (
            f"SELECT number, thing, {_RECORD_COLUMNS} FROM entries WHERE origin = ? ORDER BY number"
        )
        stored = [
            _StoredRecord(row_id, thing_key, _RecordColumns(*columns))
            for row_id, thing_key, *columns in self._execute(query, [self._origin_id])
        ]
        active = [record for record in stored if record.fields.state != _DELETED_FROM_FILE]
        deleted = [record for record in stored if record.fields.state == _DELETED_FROM_FILE]
        old_keys = [record.get_match_key() for record in active]
        if tombstones := [i for i, record in enumerate(active) if record.fields.state]:
            ids = {compute_text_digest(key.id): key.id for key in new_keys}
            for i in tombstones:
                old_keys[i] = old_keys[i]._replace(id=ids.get(old_keys[i].id, old_keys[i].id))
        self.renamed_columns = renamed = find_renamed_columns(old_keys, new_keys)
        if renamed:
            old_keys = [
                key._replace(cells={renamed.get(name, name): v for name, v in key.cells.items()})
                for key in old_keys
            ]
        pairs, self._is_renumbered = match_records(old_keys, new_keys)
        matches = {n: active[o] for n, o in pairs.items()}
        unmatched = [n for n in range(len(new_keys)) if n not in pairs]
        restored = match_restored_records(
            [record.get_match_key() for record in deleted], [new_keys[n] for n in unmatched]
        )
        matches |= {unmatched[n]: deleted[o] for n, o in restored.items()}
        matched_indices = set(pairs.values())
        for row_id, thing_key, fields in (
            record for index, record in enumerate(active) if index not in matched_indices
        ):
            self.unmatched_row_ids[row_id] = thing_key or fields.name_key
            image_table.replace_images(self._resolver.connection, row_id, (), {})
            if thing_key:
                self._execute("UPDATE entries SET gone = 1 WHERE number = ?", [row_id])
                self._resolver.changed_things[thing_key] = None
                self._orphaned_thing_keys.append(thing_key)
            else:
                self._execute("DELETE FROM entries WHERE number = ?", [row_id])
        return matches

    def _save_record(self, fields: _RecordColumns, stored: _StoredRecord | None) -> int:
        placeholders = ", ".join("?" * len(fields))
        if not stored:
            query = (
                f"INSERT INTO entries (origin, {_RECORD_COLUMNS}) "
                f"VALUES (?, {placeholders}) RETURNING number"
            )
            return int(self._resolver.fetch_column(query, self._origin_id, *fields)[0])
        if fields != stored.fields:
            query = f"UPDATE entries SET ({_RECORD_COLUMNS}) = ({placeholders}) WHERE number = ?"
            self._execute(query, [*fields, stored.row_id])
            if stored.thing_key and fields._replace(cells=stored.fields.cells) != stored.fields:
                self._resolver.changed_things[stored.thing_key] = None
                if fields.name_key != stored.fields.name_key:
                    self._supersede_rename(stored.thing_key, fields)
        return stored.row_id

    def _supersede_rename(self, thing_key: str, fields: _RecordColumns) -> None:
        for names_json, _ in self._resolver.delete_rename(thing_key):
            (old,), new = json.loads(names_json), (*json.loads(fields.names), "")[0]
            if old != new:
                self.conflicts.append(
                    Conflict(
                        ConflictKind.EDIT_SUPERSEDED, old, "name", old, new, self._file.path.name
                    )
                )

    def _assign_thing(
        self,
        record: SourceRecord,
        row_id: int,
        fields: _RecordColumns,
        stored: _StoredRecord | None,
    ) -> None:
        resolver, thing_key = self._resolver, stored.thing_key if stored else None
        if record.kind is IdentityKind.IDENTIFIED:
            if stored and thing_key and _is_id_unchanged(stored.fields, fields):
                return
            target_key = self._get_or_create_thing(record, row_id, thing_key)
            if (
                thing_key
                and thing_key != target_key
                and not self._has_other_records(thing_key, row_id, "id_key != ''")
            ):
                # The thing has gained an id, and keeps its taught data.
                resolver.merge_things(thing_key, target_key)
            resolver.link_record(row_id, target_key)
            return
        if stored and thing_key and stored.fields.name_key != fields.name_key:
            # A renamed row that was linked by name to another file's thing is unlinked from it.
            condition = "1" if resolver.is_key_in_use(fields.name_key) else "id_key != ''"
            if self._has_other_records(thing_key, row_id, condition):
                self._execute("UPDATE entries SET thing = NULL WHERE number = ?", [row_id])
                thing_key = None
        if not thing_key and record.kind is IdentityKind.HOMONYM:
            resolver.link_record(
                row_id, resolver.create_numbered_thing(record.names[0], record.names[0])
            )
        elif not thing_key and not (
            stored and stored.fields._replace(cells=fields.cells) == fields
        ):
            resolver.pending_keys[fields.name_key] = None

    def _has_other_records(self, thing_key: str, row_id: int, condition: str) -> bool:
        """Return whether another file record belongs to `thing_key` and meets `condition`."""
        query = f"""SELECT 1 FROM entries
            WHERE thing = ? AND number != ? AND origin != ? AND NOT gone AND {condition}"""
        return bool(
            self._resolver.fetch_column(query, thing_key, row_id, self._resolver.manual_origin_id)
        )

    def _get_or_create_thing(
        self, record: SourceRecord, row_id: int, current_key: str | None
    ) -> str:
        """Return the key of the thing with `record.id`, or of a new thing if that id conflicts."""
        resolver = self._resolver
        key, name = normalize_text(record.id), (*record.names, record.id)[0]
        if record.scope == ROW_NUMBER_SCOPE and self._has_shifted_row_numbers:
            return current_key or resolver.create_numbered_thing(name, name)
        if not resolver.get_thing(key):
            return resolver.create_thing(record.id, name)
        if key == current_key or self._is_same_thing(record, row_id, key):
            self._execute(
                "UPDATE things SET id = ?, loose = 0 WHERE key = ? AND loose", [record.id, key]
            )
            return key
        id = f"{self._file.path.name.partition('.')[0]}:{record.id}"
        key = (
            resolver.create_numbered_thing(id, name)
            if resolver.is_key_in_use(normalize_text(id))
            else resolver.create_thing(id, name)
        )
        self._replacement_ids += resolver.fetch_column("SELECT id FROM things WHERE key = ?", key)
        return key

    def _is_same_thing(self, record: SourceRecord, row_id: int, key: str) -> bool:
        # A table with ids and aliases but no name column conflicts with no name.
        query = """SELECT origin, scope, iif(name_key = '', '[]', names), gone FROM entries
            WHERE thing = ? AND number != ?"""
        other_records = self._execute(query, [key, row_id]).fetchall()
        if any(
            origin_id == self._origin_id and not is_deleted
            for origin_id, _, _, is_deleted in other_records
        ):
            return False
        if record.scope and (scopes := {scope for _, scope, _, _ in other_records if scope}):
            return scopes == {record.scope} != {ROW_NUMBER_SCOPE}
        stored_names = {
            normalize_text(name) for _, _, names, _ in other_records for name in json.loads(names)
        } - {key}
        record_names = (
            set(map(normalize_text, record.names)) - {key}
            if NAME_CELL_KEY in record.cells
            else set()
        )
        return not record_names or not stored_names or not record_names.isdisjoint(stored_names)


def convert_records(records: Sequence[SourceRecord]) -> tuple[list[_RecordColumns], list[MatchKey]]:
    """Return the stored form and the match key of each record. Both have digests of its cells."""
    get_digest, fields, keys = cache(compute_text_digest), [], []
    encode_names = json.JSONEncoder(ensure_ascii=False).encode
    for record in records:
        id_key = normalize_text(record.id) if record.kind is IdentityKind.IDENTIFIED else ""
        cells = dict(zip(record.cells, map(get_digest, record.cells.values()), strict=True))
        name_key, names = record.cells.get(NAME_CELL_KEY, ""), encode_names(record.names)
        keys.append(MatchKey(id_key, record.scope, cells))
        fields.append(
            _RecordColumns(
                record.kind, id_key, record.scope, name_key, names, _encode_json(cells), _ACTIVE
            )
        )
    return fields, keys


def _is_id_unchanged(old: _RecordColumns, new: _RecordColumns) -> bool:
    if old.scope == ROW_NUMBER_SCOPE:  # row numbers that became ids may match another file's
        return new.scope == ROW_NUMBER_SCOPE
    return old.id_key == new.id_key
