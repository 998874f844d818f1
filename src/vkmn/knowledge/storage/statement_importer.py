"""Storing a file's facts in place of those from its previous import, subject to overrides."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache

from vkmn.inputs.tables import normalize_column_name
from vkmn.inputs.text import normalize_text
from vkmn.knowledge.edit_result import Conflict, ConflictKind
from vkmn.knowledge.fact_file import FactFile
from vkmn.knowledge.facts import Fact
from vkmn.knowledge.records.digests import compute_text_digest
from vkmn.knowledge.storage import origins, overrides, statements
from vkmn.knowledge.storage.entity_resolver import EntityResolver
from vkmn.knowledge.storage.origins import Origin
from vkmn.knowledge.storage.overrides import Override
from vkmn.knowledge.storage.record_importer import RecordImporter
from vkmn.knowledge.storage.statements import StatementKey

_Cell = tuple[str, str]  # a subject key and a relation key


class StatementImporter:
    """Computes one file's changes on construction, and writes them in three separate steps."""

    def __init__(
        self,
        resolver: EntityResolver,
        source: Origin,
        file: FactFile,
        records: RecordImporter,
        stored_overrides: Sequence[Override],
    ) -> None:
        self._resolver, self._source, self._file, self._records = resolver, source, file, records
        self._execute = resolver.connection.execute
        self.conflicts: list[Conflict] = []
        self._thing_keys = records.get_thing_keys()
        self._renamed_relations = self._find_renamed_relations()
        self._expired_cells: set[tuple[str, str]] = set()  # (subject key, relation digest)
        facts = self._apply_overrides(stored_overrides)
        self._new = statements.build_statements(
            resolver.connection, facts, self._thing_keys, file.occurrences
        )
        self.previous_count, stale = statements.update_retained_statements(
            resolver.connection, source.id, self._new
        )
        self._stale_by_cell = self._group_by_new_cell(stale)
        self._changed_cells = self._find_changed_cells()
        self._supersede_manual_statements()
        self._other_sources = [
            other for other in origins.get_origins(resolver.connection) if other.id != source.id
        ]
        self._delete_stale_copies(stale)
        self.stale_count = 0

    def replace_changed(self) -> int:
        """Write new values over stale ones in the same cell, and return the number of changes."""
        changed_count = 0
        is_shared_query = f"""SELECT 1 FROM statements
            WHERE ({statements.FACT_KEY_COLUMNS}) = (?, ?, ?) AND +id != ?"""
        for key in list(self._new) if self._stale_by_cell else ():
            if not (stale := self._stale_by_cell.get(key[:2])):
                continue
            id, old_key = stale[-1]
            if old_key[:3] != key[:3]:
                # A fact that another statement also asserts is neither added nor removed.
                if any(
                    self._execute(is_shared_query, [*k[:3], id]).fetchall() for k in (old_key, key)
                ):
                    continue
                changed_count += 1
            stale.pop()
            statements.overwrite_statement(
                self._resolver.connection, id, self._source.id, key, self._new.pop(key)
            )
        return changed_count

    def insert_new(self) -> int:
        """Insert the remaining new statements, and return the number of new facts."""
        self.stale_count = sum(map(len, self._stale_by_cell.values()))
        for key in self._new if self.stale_count else ():
            self.stale_count -= bool(self._stale_by_cell.get(key[:2]))
        return statements.upsert_statements(self._resolver.connection, self._source.id, self._new)

    def delete_stale(self) -> int:
        """Delete the remaining stale statements, and return the number of facts removed."""
        connection = self._resolver.connection
        initial_count = statements.get_fact_count(connection)
        connection.executemany(
            "DELETE FROM statements WHERE id = ?",
            ((id,) for stale in self._stale_by_cell.values() for id, _ in stale),
        )
        self._override_merged_rows()
        return initial_count - statements.get_fact_count(connection)

    def find_source_conflicts(self) -> list[Conflict]:
        """Return the table cells for which another source has a different value."""
        other_ids = [
            str(other.id)
            for other in self._other_sources
            if other.is_table or self._source.is_table
        ]
        query = f"""SELECT this.subject, this.relation, other.object, this.object, this.source
            FROM statements AS this CROSS JOIN statements AS other USING (subject_key, relation_key)
            WHERE this.origin = ? AND +other.origin IN ({", ".join(other_ids)})
            GROUP BY subject_key, relation_key HAVING min(other.object_key != this.object_key)"""
        rows = self._execute(query, [self._source.id]) if other_ids else ()
        return [Conflict(ConflictKind.SOURCES_DIFFER, *row) for row in rows]

    def _resolve_subject(self, file_key: str) -> str:
        key = self._thing_keys.get(file_key, file_key)
        return statements.resolve_key(self._resolver.connection, key)

    def _find_renamed_relations(self) -> dict[str, str]:
        """Return {old relation key: new relation} for the columns whose heading changed."""
        if not self._source.is_table:
            return {}
        relations = {fact.relation for fact in self._file.facts}
        relations_by_column = {normalize_column_name(relation): relation for relation in relations}
        new_relations = {
            old.rpartition("/")[0]: relations_by_column.get(new.rpartition("/")[0])
            for old, new in self._records.renamed_columns.items()
        }
        old_keys = {*new_relations}.union(
            *(
                origins.get_relation_keys(self._resolver.connection, origin_id)
                for origin_id in (self._source.id, self._resolver.manual_origin_id)
            )
        )
        # `unit price` and `Unit_Price` are one column, but have different relation keys.
        new_relations = relations_by_column | new_relations
        return {
            key: relation
            for key in old_keys - set(map(normalize_text, relations))
            if (relation := new_relations.get(normalize_column_name(key)))
        }

    def _apply_overrides(self, stored_overrides: Sequence[Override]) -> list[Fact]:
        """Return the facts that are not overridden, and delete the overrides that match none."""
        if not stored_overrides and not self._records.deleted_ids:
            return self._file.facts
        normalize, get_digest = cache(normalize_text), cache(compute_text_digest)
        file_keys = [normalize(fact.thing or fact.subject) for fact in self._file.facts]
        keys_by_digest = {}
        if any(override.record_id is None for override in stored_overrides):
            query = "SELECT DISTINCT subject_key FROM statements WHERE origin = ?"
            manual_keys = self._resolver.fetch_column(query, self._resolver.manual_origin_id)
            keys_by_digest = {get_digest(key): key for key in {*manual_keys, *file_keys}}
        new_digests = {
            get_digest(old): get_digest(normalize(new))
            for old, new in self._renamed_relations.items()
        }
        ids_by_value = defaultdict[tuple[str | None, str, str], list[Override]](list)
        for override in stored_overrides:
            if override.relation == overrides.IMAGE_RELATION:
                continue
            if relation := new_digests.get(override.relation):
                query = "UPDATE overrides SET relation = ? WHERE id = ?"
                self._execute(query, [relation, override.id])
            key = (
                keys_by_digest.get(override.subject)
                if override.record_id is None
                else self._records.get_file_key(override.record_id)
            )
            ids_by_value[key, relation or override.relation, override.object].append(override)
        overridden_keys = {key for key, _, _ in ids_by_value}
        facts, matched_values = [], set()
        for key, fact in zip(file_keys, self._file.facts, strict=True):
            if key in overridden_keys:
                value = (
                    key,
                    get_digest(normalize(fact.relation)),
                    get_digest(normalize(fact.object)),
                )
                if value in ids_by_value:
                    matched_values.add(value)
                    continue
            if key not in self._records.deleted_ids:
                facts.append(fact)
        for key, relation, value_digest in ids_by_value.keys() - matched_values:
            for override in ids_by_value[key, relation, value_digest]:
                self._execute("DELETE FROM overrides WHERE id = ?", [override.id])
                file_key = key or self._records.get_previous_key(override.record_id)
                self._expired_cells.add((self._resolve_subject(file_key), relation))
        return facts

    def _group_by_new_cell(
        self, stale: Mapping[int, StatementKey]
    ) -> dict[_Cell, list[tuple[int, StatementKey]]]:
        """Group `stale` by cell, after following renamed rows and columns."""
        new_subjects = self._records.get_renamed_subjects() if stale else {}
        new_relations = {old: normalize_text(new) for old, new in self._renamed_relations.items()}
        stale_by_cell: dict[_Cell, list[tuple[int, StatementKey]]] = {}
        for id, key in reversed(list(stale.items())):
            cell = new_subjects.get(key[0], key[0]), new_relations.get(key[1], key[1])
            stale_by_cell.setdefault(cell, []).append((id, key))
        for old_key, relation in self._renamed_relations.items():
            self._execute(
                """UPDATE OR REPLACE statements SET relation = ?, relation_key = ?
                WHERE origin = ? AND relation_key = ? AND subject_key IN (
                    SELECT coalesce(thing, name_key) FROM entries WHERE origin = ?)""",
                [
                    relation,
                    new_relations[old_key],
                    self._resolver.manual_origin_id,
                    old_key,
                    self._source.id,
                ],
            )
        return stale_by_cell

    def _find_changed_cells(self) -> dict[_Cell, list[StatementKey]]:
        """Return the new values of the subjects that have manual edits or merged rows."""
        subjects = {key for key, _ in self._expired_cells}.union(
            self._resolver.fetch_column(
                "SELECT subject_key FROM statements WHERE origin = ?",
                self._resolver.manual_origin_id,
            ),
            self._records.merged_thing_keys,
        )
        changed_cells: dict[_Cell, list[StatementKey]] = {}
        for key in self._new if subjects else ():
            if key[0] in subjects and all(
                old_key[2] != key[2] for _, old_key in self._stale_by_cell.get(key[:2], ())
            ):
                changed_cells.setdefault(key[:2], []).append(key)
        return changed_cells

    def _supersede_manual_statements(self) -> None:
        """Mark as stale the manual values of the cells that the file has changed."""
        get_digest, manual_cells = cache(compute_text_digest), set()
        query = f"""SELECT id, subject, relation, object, {statements.FACT_KEY_COLUMNS}, alias
            FROM statements WHERE origin = ?"""
        rows = self._execute(query, [self._resolver.manual_origin_id]).fetchall()
        for row in rows if self._changed_cells or self._expired_cells else ():
            id, subject, relation, value = row[:4]
            key, cell = row[4:], row[4:6]
            new_keys = self._changed_cells.get(cell, [])
            is_equal = any(new_key[2] == key[2] for new_key in new_keys)
            is_expired = (key[0], get_digest(key[1])) in self._expired_cells
            if not (is_expired or (new_keys and self._source.is_table and not is_equal)):
                continue
            manual_cells.add(cell)
            self._stale_by_cell.setdefault(cell, []).append((id, key))
            self._resolver.refresh_if_orphaned(key[0])
            if not is_equal:
                new = self._new[new_keys[0]][2:4] if new_keys else ("", self._file.path.name)
                self.conflicts.append(
                    Conflict(ConflictKind.EDIT_SUPERSEDED, subject, relation, value, *new)
                )
        for cell, new_keys in self._changed_cells.items():
            if cell not in manual_cells and (cell[0], get_digest(cell[1])) in self._expired_cells:
                subject, relation, value, source, _, _ = self._new[new_keys[0]]
                self.conflicts.append(
                    Conflict(ConflictKind.DELETION_SUPERSEDED, subject, relation, "", value, source)
                )

    def _delete_stale_copies(self, stale: Mapping[int, StatementKey]) -> None:
        """Override the copies of a table's previous values in triples, such as in an export."""
        other_ids = [str(other.id) for other in self._other_sources if not other.is_table]
        if not (self._source.is_table and self._file.facts and other_ids):
            return
        new_facts = {key[:3] for key in self._new}
        for subject, relation, value in {key[:3] for key in stale.values()} - new_facts:
            overrides.delete_statements(
                self._resolver,
                f"{statements.FACT_CONDITION} AND +origin IN ({', '.join(other_ids)})",
                {"subject": subject, "relation": relation, "object": value},
            )

    def _override_merged_rows(self) -> None:
        """Let a changed cell of one row of a merged thing replace the values of its other rows."""
        for (subject, relation), keys in self._changed_cells.items():
            if subject in self._records.merged_thing_keys:
                overrides.delete_statements(
                    self._resolver,
                    f"{statements.CELL_CONDITION} AND +origin = :origin AND object_key != :object",
                    {
                        "subject": subject,
                        "relation": relation,
                        "origin": self._source.id,
                        "object": keys[0][2],
                    },
                )
