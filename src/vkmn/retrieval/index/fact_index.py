"""One knowledge base's facts as arrays for scoring. The index can always be rebuilt."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from vkmn.encoders.feature_extractor import FeatureExtractor
from vkmn.knowledge.cached_data import MAX_RELATION_VALUE_LENGTH
from vkmn.knowledge.facts import IndexContents, format_relation_value
from vkmn.retrieval.config import DEFAULT_RETRIEVAL_CONFIG, RetrievalConfig
from vkmn.retrieval.image_query import ImageQuery
from vkmn.retrieval.index.entity_table import EntityTable
from vkmn.retrieval.index.fact_table import (
    NO_THING,
    FactTable,
    build_fact_columns,
    create_name_facts,
    update_counts,
)
from vkmn.retrieval.index.quantization import QuantizedEmbeddings
from vkmn.retrieval.index.thing_table import ThingTable
from vkmn.runtime.backend import Array

__all__ = ["ALL_ROWS", "NO_THING", "FactIndex", "Indexer"]

type Indexer = Array | slice  # of the facts, or of the entities
ALL_ROWS = slice(None)

# SigLIP's text tower is 30 times slower per name than the sentence encoder. So it encodes only this
# many subjects, and other entities' SigLIP embeddings are projected from their text embeddings.
_MAX_SIGLIP_SUBJECTS = 3000
_INITIAL_CHUNK_ROWS, _MAX_CHUNK_ROWS = 8192, 131_072


class FactIndex:
    """An immutable index of N entities and F fact rows.

    Each edit creates a new index, so a derived property must take only a few passes over the
    columns. After an edit, some entities may be in no fact.
    """

    def __init__(
        self,
        contents: IndexContents | FactTable,
        encoders: FeatureExtractor,
        config: RetrievalConfig = DEFAULT_RETRIEVAL_CONFIG,
    ) -> None:
        self.config = config
        table = (
            contents if isinstance(contents, FactTable) else _build_fact_table(contents, encoders)
        )
        self.facts, columns, self.entity_table, self.relations, self.things, *_ = table
        self.is_user_defined, self.load_image = table.is_user_defined, table.load_image
        self.has_resolved_names = table.has_resolved_names
        self.encoders, self.entity_names = encoders, self.entity_table.names
        # Each column is (F,).
        self.subject_ids, self.object_ids = columns["subject"], columns["object"]
        self.relation_ids, self.value_counts = columns["relation"], columns["siblings"]
        self.thing_indices, self._file_ids = columns["thing"], columns["file"]
        self._degrees, self._relation_counts = table.counts["degree"], table.counts["uses"]
        self._fact_indices, self._quantized_fact_count = columns["fact"], table.quantized_fact_count
        self._quantized_embeddings = self.entity_table.quantized_embeddings
        self._cached_margins: tuple[Array, Array] | None = None

    def get_degree(self, name: str) -> int:
        """Return how often `name` occurs as a subject or an object."""
        entity = self.entity_table.get(name)
        return 0 if entity is None or entity >= len(self._degrees) else self._degrees.item(entity)

    @cached_property
    def quantized_embeddings(self) -> QuantizedEmbeddings | None:
        """None in a small knowledge base, or if most facts are in `exact_scoring_rows`."""
        return (
            self._quantized_embeddings
            if self._quantized_embeddings and 2 * len(self.exact_scoring_rows) < len(self.facts)
            else None
        )

    @cached_property
    def exact_scoring_rows(self) -> Array:
        """The rows that skip approximate scoring: catalog facts, and those not yet quantized."""
        is_new = (self._fact_indices >= self._quantized_fact_count) | (
            self.subject_ids >= len(self._quantized_embeddings or ())
        )
        return np.flatnonzero(self.is_in_catalog | is_new)

    def count_identical_facts(self, row: int) -> int:
        """Return the number of rows with the same subject name, relation and object as `row`."""
        rows = np.flatnonzero(self.object_ids == self.object_ids[row])
        matches = (column[rows] == column[row] for column in (self.subject_ids, self.relation_ids))
        return int(np.count_nonzero(np.logical_and(*matches)))

    @cached_property
    def is_in_catalog(self) -> Array:
        """(F,): whether each fact's file has few enough subjects to be a catalog.

        A larger file is usually commonsense knowledge.
        """
        subject_counts = np.bincount(
            self._file_ids[
                _find_first_distinct_rows(
                    self._file_ids, self.subject_ids, _MAX_SIGLIP_SUBJECTS + 1
                )
            ]
        )
        is_small = subject_counts <= _MAX_SIGLIP_SUBJECTS
        if len(large_files := np.flatnonzero(~is_small)) == 1:
            return np.asarray(self._file_ids != large_files.item())  # 10 times faster than indexing
        return np.asarray(is_small[self._file_ids])

    @cached_property
    def is_record(self) -> Array:
        """(F,): whether the record reader answers from each fact, and not the memory network."""
        if not self.is_user_defined or not len(self.subject_ids):
            return np.zeros(len(self.subject_ids), dtype=bool)
        # Commonsense data has many values per subject and relation, and a catalog has one.
        single_counts = np.bincount(self._file_ids, self.value_counts == 1)
        min_counts = self.config.min_single_valued_fraction * np.bincount(self._file_ids)
        is_table = single_counts >= min_counts
        return np.asarray(
            self.is_in_catalog | (self.thing_indices != NO_THING) | is_table[self._file_ids]
        )

    @cached_property
    def has_records(self) -> bool:
        return bool(self.is_record.any())

    def has_stems(self, stems: Iterable[str]) -> Array:
        """Return (N,): whether each entity has all of `stems`, which must not be empty."""
        return np.asarray(np.all([self.compute_word_overlap([stem]) > 0 for stem in stems], axis=0))

    def is_subject(self, name: str) -> bool:
        entity, priorities = self.entity_table.get(name), self._subject_priority.data
        return entity is not None and entity < len(priorities) and priorities[entity] > 0

    def find_subject_rows(self, name_or_id: str) -> Array:
        """Return the rows of the facts about one subject.

        If several things share the name, only the rows that belong to no thing are returned.
        """
        if matches := self._find_things_by_id(name_or_id):
            return np.flatnonzero(self.thing_indices == matches[-1])
        if not self.is_subject(name_or_id):
            return self.thing_indices[:0]
        rows = np.flatnonzero(self.subject_ids == self.entity_table[name_or_id])
        things = self.thing_indices[rows]
        return rows[things == NO_THING] if things.min() < things.max() else rows

    def has_facts_about(self, name_or_id: str) -> bool:
        return self.is_subject(name_or_id) or bool(self._find_things_by_id(name_or_id))

    def _find_things_by_id(self, key: str) -> list[int]:
        """Return the things with the id `key`. A numeric key, such as a price, matches none."""
        return self.things.find_by_id(key) if self.things.size and not key.isdigit() else []

    @cached_property
    def unlinked_subjects(self) -> Array:
        """The entities that are the subject of a fact that belongs to no thing."""
        return np.flatnonzero(np.bincount(self.subject_ids[self.thing_indices == NO_THING]))

    @cached_property
    def relation_text_embeddings(self) -> Array:
        return self.encoders.text_embeddings(self.relations)

    @cached_property
    def relation_embeddings(self) -> Array:
        """(relation_count, M), embedded with their first values, which show the answer type."""
        rows = _find_first_distinct_rows(
            self.relation_ids, self.object_ids, self.config.relation_value_count
        )
        rows = rows[np.argsort(self.relation_ids[rows], kind="stable")]
        relation_ids = self.relation_ids[rows]
        texts = [
            format_relation_value(
                self.relations[relation], self.entity_names[value][:MAX_RELATION_VALUE_LENGTH]
            )
            for relation, value in zip(
                relation_ids.tolist(), self.object_ids[rows].tolist(), strict=True
            )
        ]
        starts = np.searchsorted(relation_ids, np.arange(len(self.relations)))
        sums = np.add.reduceat(self.encoders.relation_embeddings(texts), starts)
        return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True))

    @cached_property
    def _subject_priority(self) -> Array:
        """Each subject's fact count, weighted by inverse square root of relation frequency.

        So a small catalog outranks the bulk commonsense facts in the same knowledge base.
        """
        return np.bincount(
            self.subject_ids, (self._relation_counts**-0.5).take(self.relation_ids, mode="wrap")
        )

    @cached_property
    def siglip_encoded_subjects(self) -> dict[str, int]:
        """The ids by name of the subjects that SigLIP encodes. Ties go to the first occurrence."""
        # A sample's k-th highest priority is a lower bound that prunes the search for the true one.
        sample = np.sort(
            self._subject_priority[
                :: len(self._subject_priority) // (10 * _MAX_SIGLIP_SUBJECTS) + 1
            ]
        )
        lower_bound = sample[-_MAX_SIGLIP_SUBJECTS] if len(sample) > _MAX_SIGLIP_SUBJECTS else 0
        entities = np.flatnonzero(
            self._subject_priority >= lower_bound if lower_bound else self._subject_priority > 0
        )
        if len(entities) > _MAX_SIGLIP_SUBJECTS:
            priorities = self._subject_priority[entities]
            min_priority = np.partition(priorities, -_MAX_SIGLIP_SUBJECTS)[-_MAX_SIGLIP_SUBJECTS]
            entities = entities[priorities >= min_priority]
        # After edits, ids are not in order of occurrence. A large knowledge base tolerates that.
        if self.has_resolved_names and not self._quantized_embeddings:
            entities = entities[np.argsort(self._find_first_occurrences(entities), kind="stable")]
        entities = entities[
            np.argsort(-self._subject_priority[entities], kind="stable")[:_MAX_SIGLIP_SUBJECTS]
        ]
        return {self.entity_names[entity]: entity for entity in entities.tolist()}

    @cached_property
    def siglip_row_by_entity(self) -> Array:
        """(N,): each entity's index in `siglip_encoded_subjects`, or -1."""
        rows = np.full(len(self.entity_names), -1, dtype=np.int16)
        rows[list(self.siglip_encoded_subjects.values())] = np.arange(
            len(self.siglip_encoded_subjects)
        )
        return rows

    def _find_first_occurrences(self, entities: Array) -> Array:
        is_requested = np.zeros(len(self.entity_names), dtype=bool)
        is_requested[entities] = True
        first_positions = np.full(len(is_requested), 2 * len(self.subject_ids))
        for endpoint, column in enumerate((self.subject_ids, self.object_ids)):
            rows = np.flatnonzero(is_requested[column])
            np.minimum.at(first_positions, column[rows], 2 * rows + endpoint)
        return first_positions[entities]

    @cached_property
    def siglip_text_embeddings(self) -> Array:
        """SigLIP's text embedding of each of `siglip_encoded_subjects`."""
        return self.encoders.siglip_text_embeddings(list(self.siglip_encoded_subjects))

    def compute_presence_margins(self, query: ImageQuery) -> Array:
        """Return (subject, region) margins of `siglip_encoded_subjects`, cached for one image."""
        if self._cached_margins is None or self._cached_margins[0] is not query.region_embeddings:
            self._cached_margins = (
                query.region_embeddings,
                query.compute_presence_margins(self.siglip_text_embeddings),
            )
        return self._cached_margins[1]

    def compute_word_overlap(self, stems: Iterable[str]) -> Array:
        """Return (N,): the fraction of each entity's stems that are in `stems`."""
        return self.entity_table.compute_word_overlap(stems)


def _build_fact_table(contents: IndexContents, encoders: FeatureExtractor) -> FactTable:
    facts, things = [*contents.facts, *create_name_facts(contents.things)], contents.things
    things_by_index, entities = dict(enumerate(things)), EntityTable(encoders.text_embeddings, {})
    relations: dict[str, int] = {}
    columns = build_fact_columns(facts, things_by_index, entities, relations, {})
    facts_by_row = [facts[index] for index in columns["fact"].tolist()]
    thing_table = ThingTable({}).replace_things((), things_by_index)
    parts = (
        facts_by_row,
        columns,
        entities,
        list(relations),
        thing_table,
        update_counts({}, {}, columns),
    )
    return FactTable(*parts, contents.is_user_defined, contents.load_image)


def _find_first_distinct_rows(group: Array, value: Array, count: int) -> Array:
    """Return the first row of each group's first `count` distinct values, in order per group.

    Rows are scanned in chunks. Most groups are complete early, so their other rows are not sorted.
    """
    is_incomplete = np.ones(group.max(initial=0) + 1, dtype=bool)
    completed_rows, rows = [], np.zeros(0, dtype=np.int64)

    def compute_pair_keys(rows: Array) -> Array:
        return np.asarray(group[rows].astype(np.int64) << 32 | value[rows])

    start, chunk_size = 0, _INITIAL_CHUNK_ROWS
    while start < len(group) and is_incomplete.any():
        new_rows = start + np.flatnonzero(
            is_incomplete.take(group[start : start + chunk_size], mode="wrap")
        )
        start, chunk_size = start + chunk_size, min(2 * chunk_size, _MAX_CHUNK_ROWS)
        if len(
            new_rows := new_rows[
                np.isin(compute_pair_keys(new_rows), compute_pair_keys(rows), invert=True)
            ]
        ):
            rows = np.concatenate([rows, new_rows])
            rows = rows[np.unique(compute_pair_keys(rows), return_index=True)[1]]
            rows = rows[np.lexsort((rows, group[rows]))]
            groups = group[rows]
            ranks = np.arange(len(rows)) - np.searchsorted(groups, groups)
            is_incomplete[groups[ranks == count - 1]] = False
            completed_rows.append(rows[(ranks < count) & ~is_incomplete[groups]])
            rows = rows[is_incomplete[groups]]
    return np.concatenate([*completed_rows, rows])
