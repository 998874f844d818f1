"""A fact table that is updated by replacing the rows of the subjects that changed."""

import json
from collections.abc import Callable
from functools import cache

import numpy as np

from vkmn.encoders.feature_extractor import FeatureExtractor
from vkmn.knowledge.facts import Fact
from vkmn.knowledge.storage.change_log import ChangeLogCursor, ChangeSet
from vkmn.knowledge.storage.queries import FIRST_UNUSED_RANK
from vkmn.retrieval.index.containers import AppendOnlyRecordList, SavedArrays, hash_text
from vkmn.retrieval.index.entity_table import EntityTable
from vkmn.retrieval.index.fact_table import (
    FactTable,
    build_fact_columns,
    create_name_facts,
    update_counts,
)
from vkmn.retrieval.index.thing_table import ThingTable, get_thing_keys
from vkmn.runtime.backend import Array

_COLUMN_PREFIX, _COUNT_PREFIX = "column.", "tally."
_COMPACTION_SLACK_FACTS = 10_000


class IncrementalFactTable:
    """Keeps rows in the knowledge base's order, so that ties break as in a rebuilt index."""

    def __init__(self, encoders: FeatureExtractor, saved: SavedArrays) -> None:
        """`saved` is from `to_arrays`, or empty."""
        self._facts = AppendOnlyRecordList[Fact]("facts", saved, tuple, Fact._make)
        self.entities = EntityTable(encoders.text_embeddings.encode_without_memory_cache, saved)
        self._things = ThingTable(saved)
        self._columns = _select_by_prefix(_COLUMN_PREFIX, saved)
        self._counts = _select_by_prefix(_COUNT_PREFIX, saved)
        metadata = json.loads(saved["notes"].tobytes()) if saved else [None, [], {}]
        self.cursor: ChangeLogCursor | None = metadata[0] and tuple(metadata[0])
        self._relations: list[str] = metadata[1]
        self._file_ids: dict[str, int] = metadata[2]

    def __len__(self) -> int:
        return len(self._columns.get("fact", ()))

    @property
    def needs_compaction(self) -> bool:
        """Whether most of the stored facts have been deleted from the knowledge base."""
        return len(self._facts) > 2 * len(self) + _COMPACTION_SLACK_FACTS

    def get_snapshot(self, load_image: Callable[[str], bytes]) -> FactTable:
        """Return the current rows, which later changes do not affect."""
        facts, columns = _FactView(self._facts, self._columns["fact"]), self._columns
        parts = facts, columns, self.entities, self._relations, self._things, self._counts
        return FactTable(
            *parts,
            is_user_defined=True,
            load_image=load_image,
            has_resolved_names=True,
            quantized_fact_count=self._facts.saved_count,
        )

    def apply_changes(self, changes: ChangeSet) -> None:
        things_with_images = {
            index: thing for index, thing in changes.things.items() if thing.photos
        }
        facts = changes.facts + create_name_facts(things_with_images.values())
        subjects = changes.subject_keys + [
            get_thing_keys(thing)[0] for thing in things_with_images.values()
        ]
        ranks = changes.ranks + [FIRST_UNUSED_RANK + index for index in things_with_images]
        relations = {relation: index for index, relation in enumerate(self._relations)}
        new = build_fact_columns(facts, changes.things, self.entities, relations, self._file_ids)
        new["key"] = np.fromiter(map(cache(hash_text), subjects), np.int64)[new["fact"]]
        new["rank"] = np.array(ranks, dtype=np.int64)[new["fact"]]
        old = self._columns or {name: column[:0] for name, column in new.items()}
        stale_rows = np.flatnonzero(
            np.isin(old["key"], [*map(hash_text, changes.changed_keys)], kind="sort")
        )
        new["fact"] = self._append_facts(facts, old["fact"][stale_rows])[new["fact"]]
        columns = _splice_rows(old, stale_rows, new) if len(self) else new
        counts = update_counts(self._counts, {name: old[name][stale_rows] for name in old}, new)
        if not (is_used := counts["uses"] > 0).all():
            columns["relation"] = (np.cumsum(is_used) - 1)[columns["relation"]]
            counts["uses"] = counts["uses"][is_used]
        self._things = self._things.replace_things(changes.changed_keys, changes.things)
        self._relations = [
            name
            for name, is_relation_used in zip(relations, is_used, strict=True)
            if is_relation_used
        ]
        self._columns, self._counts, self.cursor = columns, counts, changes.cursor

    def to_arrays(self) -> dict[str, Array]:
        metadata = json.dumps([self.cursor, self._relations, self._file_ids]).encode()
        arrays = {_COLUMN_PREFIX + name: column for name, column in self._columns.items()}
        arrays |= {_COUNT_PREFIX + name: counts for name, counts in self._counts.items()}
        arrays["notes"] = np.frombuffer(bytearray(metadata), np.uint8)
        return (
            arrays | self._facts.to_arrays() | self._things.to_arrays() | self.entities.to_arrays()
        )

    def _append_facts(self, facts: list[Fact], stale_indices: Array) -> Array:
        """Append `facts` and return their indices. A fact at one of `stale_indices` is reused."""
        index_by_fact, indices = {self._facts[index]: index for index in stale_indices.tolist()}, []
        end = len(self._facts)
        for fact in facts:
            indices.append(index_by_fact.get(fact, end))
            if indices[-1] == end:
                self._facts.new_records.append(fact)
                end += 1
        return np.array(indices, dtype=np.int32)


class _FactView:
    def __init__(self, facts: AppendOnlyRecordList[Fact], indices: Array) -> None:
        self._facts, self._indices = facts, indices

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, row: int) -> Fact:
        return self._facts[self._indices[row]]


def _select_by_prefix(prefix: str, saved: SavedArrays) -> dict[str, Array]:
    return {name.removeprefix(prefix): saved[name] for name in saved if name.startswith(prefix)}


def _splice_rows(old: SavedArrays, stale_rows: Array, new: SavedArrays) -> dict[str, Array]:
    """Return `old` without its `stale_rows`, merged with `new` by rank, by copying slices."""
    # The old row that each new row precedes.
    insertion_rows = np.searchsorted(old["rank"], new["rank"])
    boundaries = np.unique(
        np.concatenate([[0], insertion_rows, stale_rows, stale_rows + 1, [len(old["rank"])]])
    )
    new_offsets = [*np.searchsorted(insertion_rows, boundaries).tolist(), len(insertion_rows)]
    ends = np.where(
        np.isin(boundaries, stale_rows), boundaries, np.append(boundaries[1:], boundaries[-1])
    )
    runs = [
        (source, slice(start, end))
        for i, boundary in enumerate(boundaries.tolist())
        for source, start, end in (
            (new, new_offsets[i], new_offsets[i + 1]),
            (old, boundary, ends[i]),
        )
        if start < end
    ]
    return {
        name: np.concatenate([new[name][:0], *(source[name][run] for source, run in runs)])
        for name in new
    }
