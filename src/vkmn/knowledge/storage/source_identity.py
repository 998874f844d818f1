"""Identifying a file by its content, as a new version of a stored source."""

import json
import os
import re
import sqlite3
from collections import Counter
from enum import Enum, auto
from functools import cache, cached_property
from pathlib import Path

from vkmn.inputs.tables import normalize_column_name
from vkmn.inputs.text import normalize_text
from vkmn.knowledge.fact_file import NAME_CELL_KEY, ROW_NUMBER_SCOPE, FactFile, IdentityKind
from vkmn.knowledge.facts import Fact
from vkmn.knowledge.storage import origins
from vkmn.knowledge.storage.origins import Origin

_SAMPLE_SIZE = 500
_DATE = r"20\d\d[._-]?[01]\d(?:[._-]?[0-3]\d(?:[ t_-]?\d\d(?:[._-]?\d\d){1,2})?)?"
_COPY_SUFFIX_PATTERN = re.compile(
    rf"(?:[ _-]{{0,3}}\(\d+\)|[ _-]{{1,3}}(?:copy(?: \d+)?|v\d+|new|final|updated|{_DATE})){{1,3}}$"
)

_Identity = tuple[str, str]  # a thing's explicit id and its name; either may be ""


class Similarity(Enum):
    DIFFERENT = auto()
    AMBIGUOUS = auto()
    SAME = auto()  # the file is a new version of the source
    EXPORTED = auto()  # the source has the table's cells as triples, like a restored export


class SourceComparer:
    """Compares the things, relations and values of `file` with those of stored sources."""

    def __init__(self, connection: sqlite3.Connection, file: FactFile) -> None:
        self._connection, self._file = connection, file
        self._path = origins.get_file_path(file)

    def compare(self, source: Origin) -> Similarity:
        file, old_path = self._file, Path(source.location)
        has_similar_name = _get_stem(source.filename) == _get_stem(self._path.name)
        is_other_sheet = bool(source.sheet and file.sheet) and source.sheet != file.sheet
        is_upload = file.is_upload or source.is_upload
        is_relocated = is_upload or not _is_existing_file(old_path)
        is_copy = has_similar_name and (
            is_relocated or old_path.parent == self._path.resolve().parent
        )
        if not file.facts and not file.records:  # a header has no things to compare
            return Similarity.SAME if is_copy and not is_other_sheet else Similarity.DIFFERENT
        old_relations = self._get_relations(source)
        common_relations = old_relations & self._relations
        equal_facts = self._find_equal_facts(source)
        has_equal_values = 2 * len(equal_facts) >= len(self._sample) > 0
        is_table = origins.is_row_table(file)
        if not (
            common_relations
            or has_equal_values
            or not (old_relations or self._relations)
            or (is_copy and is_table and source.is_table and not is_other_sheet)
        ):
            return Similarity.DIFFERENT
        old_things = self._get_things(source)
        id_count, shared_count = _count_shared_things(old_things, self._things)
        smaller_count, larger_count = sorted([len(old_things), len(self._things)])
        if not shared_count:
            return Similarity.DIFFERENT
        if file.occurrences:  # different data sets yield many of the same mined facts
            return Similarity.SAME if is_copy and has_equal_values else Similarity.DIFFERENT
        if 2 * shared_count < smaller_count:
            return Similarity.AMBIGUOUS if is_copy and not is_other_sheet else Similarity.DIFFERENT
        has_most_relations = 2 * len(common_relations) >= len(self._relations)
        if is_table and not source.is_table:
            return Similarity.EXPORTED if has_most_relations else Similarity.DIFFERENT
        if source.is_table and not is_table:
            names = {name for _, name in old_things}
            has_other_values = any(
                normalize_column_name(fact.relation) in common_relations
                and normalize_text(fact.subject) in names
                for fact in set(self._sample) - set(equal_facts)
            )
            return Similarity.AMBIGUOUS if has_other_values else Similarity.DIFFERENT
        has_same_things = is_copy or 2 * shared_count > larger_count
        relation_count = max(len(old_relations), len(self._relations))
        has_same_relations = 2 * len(common_relations) > relation_count
        has_same_ids = 2 * id_count > shared_count
        if has_same_things and not is_other_sheet:
            is_similar = has_same_relations and (has_equal_values or has_same_ids)
            is_moved = is_relocated and not is_upload
            if is_copy or (is_moved and (is_similar or has_equal_values)):
                if is_table and self._has_replaced_columns(old_relations, equal_facts):
                    return Similarity.AMBIGUOUS
                return Similarity.SAME
            # Another branch's price list looks exactly like an edited copy under another name.
            if is_similar and has_equal_values:
                return Similarity.SAME if self._has_all_values(source) else Similarity.AMBIGUOUS
        # Files of triples or photos usually complement each other, whereas tables compete.
        if is_table or (has_same_things and has_same_relations and is_relocated):
            return Similarity.AMBIGUOUS
        return Similarity.DIFFERENT

    def _has_replaced_columns(self, old_relations: set[str], equal_facts: list[Fact]) -> bool:
        """Return whether the file lacks a stored column, and has one with unrelated values."""
        sample_counts, equal_counts = (
            Counter(normalize_column_name(fact.relation) for fact in facts)
            for facts in (self._sample, equal_facts)
        )
        added_relations = sample_counts.keys() - old_relations
        renamed_count = sum(2 * equal_counts[key] >= sample_counts[key] for key in added_relations)
        return renamed_count < min(len(added_relations), len(old_relations - self._relations))

    def _has_all_values(self, source: Origin) -> bool:
        """Return whether replacing `source` with the file would keep each of its values."""
        normalize = cache(normalize_text)
        values = {(normalize(fact.subject), normalize(fact.object)) for fact in self._file.facts}
        query = "SELECT subject, object_key FROM statements WHERE origin = ?"
        rows = self._connection.execute(query, [source.id]).fetchall()
        return all((normalize(subject), value) in values for subject, value in rows)

    @cached_property
    def _facts(self) -> list[Fact]:
        """The facts other than ids, which complementary tables share."""
        return [fact for fact in self._file.facts if fact.object != fact.thing]

    @cached_property
    def _relations(self) -> set[str]:
        return set(map(normalize_column_name, {fact.relation for fact in self._facts}))

    @cached_property
    def _sample(self) -> list[Fact]:
        """Runs of consecutive facts, since a fixed stride could select only one column."""
        stride = max(len(self._facts) // (_SAMPLE_SIZE // 20), 20)
        starts = range(0, len(self._facts), stride)
        return [fact for start in starts for fact in self._facts[start : start + 20]]

    @cached_property
    def _things(self) -> list[_Identity]:
        things = [
            _get_identity(
                normalize_text(record.id) if record.kind is IdentityKind.IDENTIFIED else "",
                record.scope,
                record.cells.get(NAME_CELL_KEY, ""),
            )
            for record in self._file.records
        ]
        return _add_subjects(things, {fact.subject for fact in self._facts if not fact.thing})

    def _get_things(self, source: Origin) -> list[_Identity]:
        query = "SELECT id_key, scope, name_key FROM entries WHERE origin = ? AND NOT gone"
        things = [_get_identity(*row) for row in self._connection.execute(query, [source.id])]
        if source.is_table:
            return things
        query = "SELECT DISTINCT subject FROM statements WHERE origin = ?"
        return _add_subjects(
            things, {row[0] for row in self._connection.execute(query, [source.id])}
        )

    def _get_relations(self, source: Origin) -> set[str]:
        query = """SELECT DISTINCT relation_key FROM statements
            WHERE origin = ? AND object_key != subject_key"""
        return {
            normalize_column_name(row[0]) for row in self._connection.execute(query, [source.id])
        }

    def _find_equal_facts(self, source: Origin) -> list[Fact]:
        """Return the sampled facts whose subject has their value in `source`, in any column."""
        values = json.dumps([normalize_text(fact.object) for fact in self._sample])
        query = """SELECT DISTINCT subject, object_key FROM statements
            WHERE +origin = ? AND object_key IN (SELECT value FROM json_each(?))"""
        rows = self._connection.execute(query, [source.id, values])
        stored = {(normalize_text(subject), value) for subject, value in rows}
        return [
            fact
            for fact in self._sample
            if (normalize_text(fact.subject), normalize_text(fact.object)) in stored
        ]


def _is_existing_file(path: Path) -> bool:
    """Return whether `path`, or the archive that contains it, exists. It never raises."""
    return any(map(os.path.isfile, (path, *path.parents)))


def _get_identity(id: str, scope: str, name: str) -> _Identity:
    return "" if scope == ROW_NUMBER_SCOPE and name else id, name


def _add_subjects(things: list[_Identity], subjects: set[str]) -> list[_Identity]:
    known_keys = {key for thing in things for key in thing}
    return things + [("", key) for key in set(map(normalize_text, subjects)) - known_keys]


def _count_shared_things(old: list[_Identity], new: list[_Identity]) -> tuple[int, int]:
    """Return the number of things shared by id, and in total. Different ids or names differ."""
    names_by_id = {id: name for id, name in old if id}
    names, names_without_id = {name for _, name in old}, {name for id, name in old if not id}
    id_count = name_count = 0
    for id, name in new:
        if id in names_by_id and (not name or names_by_id[id] in (name, "")):
            id_count += 1
        elif name and name in (names_without_id if id else names):
            name_count += 1
    return id_count, min(id_count + name_count, len(old))


def _get_stem(filename: str) -> str:
    """Return the same stem for `shop.csv`, `shop (1).csv`, `Shop v2.ods`, `shop_2027-01.csv`."""
    return _COPY_SUFFIX_PATTERN.sub("", normalize_text(filename).rsplit(".", 1)[0])
