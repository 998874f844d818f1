"""A knowledge base's facts as integer columns. A fact has a row for each name of its thing."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from vkmn.inputs.text import normalize_relation, normalize_text
from vkmn.knowledge.facts import NAME_FACT_SOURCE, Fact, Thing
from vkmn.retrieval.index.entity_table import EntityTable
from vkmn.retrieval.index.thing_table import ThingTable
from vkmn.runtime.backend import Array

NO_THING = -1

_normalize_name = lru_cache(1 << 16)(normalize_text)
_normalize_relation = lru_cache(1 << 12)(normalize_relation)


class FactSequence(Protocol):
    def __len__(self) -> int: ...
    def __getitem__(self, row: int, /) -> Fact: ...


class FactTable(NamedTuple):
    """The data from which a `FactIndex` is derived."""

    facts: FactSequence
    columns: Mapping[str, Array]  # from `build_fact_columns`
    entities: EntityTable
    relations: list[str]
    things: ThingTable
    counts: Mapping[str, Array]  # from `update_counts`
    is_user_defined: bool
    load_image: Callable[[str], bytes | Path]
    # Whether each fact about a name that exactly one thing has is already linked to that thing.
    has_resolved_names: bool = False
    quantized_fact_count: int = 0  # the number of facts when the embeddings were quantized


def create_name_facts(things: Iterable[Thing]) -> list[Fact]:
    """Return a name fact, which answers `What is this?`, for each thing with reference images."""
    return [
        Fact(thing.names[0], "name", thing.names[0], NAME_FACT_SOURCE, thing.id)
        for thing in things
        if thing.photos
    ]


def build_fact_columns(
    facts: Sequence[Fact],
    things: Mapping[int, Thing],
    entities: EntityTable,
    relations: dict[str, int],
    files: dict[str, int],
) -> dict[str, Array]:
    """Return the columns of `facts`, adding new ids to `entities`, `relations` and `files`."""
    indices_by_id = {thing.id: thing_index for thing_index, thing in things.items()}
    endpoint_names, rows = [], []
    for fact_index, (subject, relation, value, source, thing_id) in enumerate(facts):
        thing_index = indices_by_id.get(thing_id, NO_THING)
        relation_id = relations.setdefault(_normalize_relation(relation), len(relations))
        file_id = files.setdefault(source.rpartition(":")[0], len(files))
        for name in (subject,) if thing_index == NO_THING else things[thing_index].names:
            endpoint_names += [_normalize_name(name), _normalize_name(value)]
            rows += [fact_index, thing_index, relation_id, file_id]
    fact_indices, thing_indices, relation_ids, file_ids = (
        np.array(rows, dtype=np.int64).reshape(-1, 4).T.copy()
    )
    subject_ids, object_ids = entities.get_or_create_ids(endpoint_names).reshape(-1, 2).T.copy()
    return {
        "fact": fact_indices.astype(np.int32),  # its index in `facts`
        "thing": thing_indices.astype(np.int32),  # or NO_THING
        "subject": subject_ids.astype(np.int32),  # int32 halves the memory to scan
        "relation": relation_ids,
        "object": object_ids,
        "file": file_ids.astype(np.int32),
        # The number of values for this subject and relation.
        "siblings": _compute_group_sizes(subject_ids, thing_indices + 1, relation_ids),
    }


def update_counts(
    previous_counts: Mapping[str, Array], removed: Mapping[str, Array], added: Mapping[str, Array]
) -> dict[str, Array]:
    """Return the entity degrees and relation counts after the `removed` and `added` rows."""
    updated_counts = {}
    for name, columns in {"degree": ("subject", "object"), "uses": ("relation",)}.items():
        old_counts = previous_counts.get(name, np.zeros(0, np.int32))
        size = max(added[column].max(initial=-1) + 1 for column in columns)
        updated_counts[name] = counts = np.pad(old_counts, (0, max(size - len(old_counts), 0)))
        for column in columns:
            np.add.at(counts, added[column], np.int32(1))
            np.subtract.at(counts, removed.get(column, added[column][:0]), np.int32(1))
    return updated_counts


def _compute_group_sizes(*columns: Array) -> Array:
    """Return, for each row, the number of rows that equal it in all of `columns`."""
    key = np.ravel_multi_index(columns, [column.max(initial=0) + 1 for column in columns])
    _, group, sizes = np.unique(key, return_inverse=True, return_counts=True)
    return sizes[group].astype(np.int32)
