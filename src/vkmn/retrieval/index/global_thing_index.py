"""Global indices for the things of several knowledge bases, which are read on demand."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from itertools import accumulate, combinations

import numpy as np

from vkmn.inputs.text import normalize_text, tokenize_content_words, tokenize_words
from vkmn.knowledge.facts import Thing
from vkmn.knowledge.lookup import find_by_id_or_name
from vkmn.knowledge.thing_merging import find_matching_thing, merge_things
from vkmn.retrieval.index.fact_table import NO_THING
from vkmn.retrieval.index.thing_table import ThingTable, get_thing_keys
from vkmn.runtime.backend import Array

_MAX_NAME_CANDIDATES = 16  # per phrase and table; any further matches are homonyms


class GlobalThingIndex:
    """Concatenates the tables' indices. A thing that is in several tables has its first index."""

    def __init__(self, tables: Sequence[ThingTable]) -> None:
        self.thing_tables = tables
        self._offsets = [0, *accumulate(table.size for table in tables)]
        # Maps each later index of a merged thing to its first.
        self._canonical_indices: dict[int, int] = {}
        self._merged_things: dict[int, Thing] = {}
        self._indices_by_name: dict[str, list[int]] = {}
        for pair in combinations(range(len(tables)), 2):
            for first_index, later_index in self._iter_matching_pairs(*pair):
                if later_index not in self._canonical_indices:
                    first_index = self._canonical_indices[later_index] = (
                        self._canonical_indices.get(first_index, first_index)
                    )
                    self._merged_things[first_index] = merge_things(
                        self[first_index], self[later_index]
                    )

    def __len__(self) -> int:
        """Return the last index plus 1. Some indices have no thing."""
        return self._offsets[-1]

    def __getitem__(self, index: int) -> Thing:
        table_index = bisect_right(self._offsets, index) - 1
        return (
            self._merged_things.get(index)
            or self.thing_tables[table_index][index - self._offsets[table_index]]
        )

    @cached_property
    def indices_with_images(self) -> list[int]:
        return self._to_global_indices(
            [table.indices_with_images.tolist() for table in self.thing_tables]
        )

    def get_global_indices(self, table: ThingTable) -> Array:
        """Return the global index for each local index of `table`, followed by NO_THING."""
        table_index = self.thing_tables.index(table)
        indices = np.arange(len(self))
        indices[list(self._canonical_indices)] = list(self._canonical_indices.values())
        return np.append(
            indices[self._offsets[table_index] : self._offsets[table_index + 1]], NO_THING
        )

    def find_by_id(self, key: str) -> list[int]:
        matches = self._to_global_indices([table.find_by_id(key) for table in self.thing_tables])
        return [
            i for i in matches if i not in self._merged_things or key == normalize_text(self[i].id)
        ]

    def find_by_name(self, key: str) -> list[int]:
        if key not in self._indices_by_name:
            matches = self._to_global_indices(
                [table.find_by_name(key) for table in self.thing_tables]
            )
            if not matches:
                return []
            name_matches = (
                i
                for i in matches
                if i not in self._merged_things or key in get_thing_keys(self[i])[1:]
            )
            self._indices_by_name[key] = list(name_matches)
        return self._indices_by_name[key]

    def find_by_words(self, query_words: Sequence[str]) -> list[int]:
        return self._to_global_indices(
            [table.find_by_words(query_words) for table in self.thing_tables]
        )

    def find_unique_thing(self, key: str) -> int | None:
        """Return the only thing with the id `key`, or else the only one with that name."""
        lookups = (self.find_by_id, self.find_by_name)
        return next((matches[0] for find in lookups if len(matches := find(key)) == 1), None)

    def resolve_mention(self, tokens: list[str]) -> tuple[int, bool] | None:
        """Return the only thing that `tokens` refer to, and whether they match only its id."""
        if not any(
            indices_by_table := [
                table.find_by_words(tokens)[:_MAX_NAME_CANDIDATES] for table in self.thing_tables
            ]
        ):
            return None
        matches = self._to_global_indices(indices_by_table)
        keys = [
            key
            for i in reversed(matches)
            for key in get_thing_keys(self[i])
            if tokenize_words(key) == tokens
        ]
        # A bare number is more often a quantity.
        keys = [key for key in keys if not all(map(str.isdigit, tokenize_content_words(key)))]
        for find in (self.find_by_name, self.find_by_id):
            for key in keys:
                if len(things := find(key)) == 1:
                    return things[0], not self.find_by_name(key)
        return None

    def _to_global_indices(self, indices_by_table: list[list[int]]) -> list[int]:
        """Convert each table's local indices to global ones."""
        indices = [
            offset + i
            for offset, local_indices in zip(self._offsets, indices_by_table, strict=False)
            for i in local_indices
        ]
        return (
            sorted({self._canonical_indices.get(i, i) for i in indices})
            if self._canonical_indices
            else indices
        )

    def _iter_matching_pairs(self, *table_indices: int) -> Iterator[list[int]]:
        """Yield the two global indices of each thing in both tables, scanning only the smaller."""
        small_index, large_index = sorted(
            table_indices, key=lambda table_index: self.thing_tables[table_index].size
        )
        small_table, large_table = self.thing_tables[small_index], self.thing_tables[large_index]
        for index, thing in small_table.items():
            if part := find_matching_thing(
                thing, partial(_find_things, small_table), partial(_find_things, large_table)
            ):
                matching_index = large_table.find_by_id(normalize_text(part.id))[0]
                yield sorted(
                    [
                        self._offsets[small_index] + index,
                        self._offsets[large_index] + matching_index,
                    ]
                )


def _find_things(table: ThingTable, name_or_id: str) -> list[Thing]:
    indices = find_by_id_or_name(name_or_id, table.find_by_id, table.find_by_name)
    return [table[i] for i in indices[:2]]
