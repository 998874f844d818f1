"""The things of one knowledge base, by index, id and name."""

from collections.abc import Iterable, Iterator, Mapping
from copy import copy
from functools import lru_cache
from typing import Self

import numpy as np

from vkmn.inputs.text import normalize_text, tokenize_words
from vkmn.knowledge.facts import Thing
from vkmn.retrieval.index.containers import AppendOnlyRecordList, InvertedIndex, SavedArrays
from vkmn.runtime.backend import Array

_ID_PREFIX, _NAME_PREFIX, _WORDS_PREFIX = "i", "n", "w"  # of the inverted index's keys
_DELETED = -1
_EMPTY_INTEGERS = np.zeros(0, np.int64)


class ThingTable:
    """A thing keeps its index through edits, so some indices below `size` have no thing.

    Each version of a thing has a slot in an append-only list, which successive tables share.
    """

    def __init__(self, saved: SavedArrays) -> None:
        self._records = AppendOnlyRecordList[Thing](
            "things", saved, _serialize_thing, _deserialize_thing
        )
        self._slots_by_key = InvertedIndex("keys", saved)
        self._slot_by_index = saved.get("slots", _EMPTY_INTEGERS)
        self._index_by_slot = saved.get("numbers", _EMPTY_INTEGERS)
        self.indices_with_images = saved.get("taught", _EMPTY_INTEGERS)  # sorted

    @property
    def size(self) -> int:
        return len(self._slot_by_index)

    def __getitem__(self, index: int) -> Thing:
        return self._records[self._slot_by_index[index]]

    def items(self) -> Iterator[tuple[int, Thing]]:
        return ((index, self[index]) for index in np.flatnonzero(self._slot_by_index >= 0).tolist())

    def find_by_id(self, key: str) -> list[int]:
        return self._find_by_key(_ID_PREFIX + key)

    def find_by_name(self, key: str) -> list[int]:
        return self._find_by_key(_NAME_PREFIX + key)

    def find_by_words(self, tokens: Iterable[str]) -> list[int]:
        """Return the things whose id or name consists of exactly `tokens`."""
        return self._find_by_key(_WORDS_PREFIX + " ".join(tokens))

    def replace_things(self, ids: Iterable[str], things: Mapping[int, Thing]) -> Self:
        """Return a table in which `things` replace those with the normalized `ids`.

        Return `self` if nothing changes.
        """
        old_things = {index: self[index] for key in ids for index in self.find_by_id(key)}
        if old_things == things:
            return self
        new_things = {
            index: thing for index, thing in things.items() if old_things.get(index) != thing
        }
        removed_indices = [
            index for index, thing in old_things.items() if things.get(index) != thing
        ]
        first_slot, table = len(self._records), copy(self)
        self._records.new_records += new_things.values()
        for slot, thing in enumerate(new_things.values(), first_slot):
            names = (key for name in thing.names for key in _build_index_keys(_NAME_PREFIX, name))
            for key in {*_build_index_keys(_ID_PREFIX, thing.id), *names}:
                self._slots_by_key.new_postings[key].append(slot)
        slots = _pad_indices(self._slot_by_index, max(new_things, default=0) + 1)
        indices = _pad_indices(self._index_by_slot, len(self._records))
        indices[slots[removed_indices]], slots[removed_indices] = _DELETED, _DELETED
        indices[first_slot:] = list(new_things)
        slots[list(new_things)] = range(first_slot, len(indices))
        indices_with_images = {*self.indices_with_images.tolist()} - {*removed_indices} | {
            index for index, thing in new_things.items() if thing.photos
        }
        table._slot_by_index, table._index_by_slot = slots, indices
        table.indices_with_images = np.array(sorted(indices_with_images), dtype=np.int64)
        return table

    def to_arrays(self) -> dict[str, Array]:
        arrays = {
            "slots": self._slot_by_index,
            "numbers": self._index_by_slot,
            "taught": self.indices_with_images,
        }
        return arrays | self._records.to_arrays() | self._slots_by_key.to_arrays()

    def _find_by_key(self, key: str) -> list[int]:
        indices = self._index_by_slot.data  # a memoryview is faster than NumPy for single items
        matches = (
            indices[slot] for slot in self._slots_by_key.get_postings(key) if slot < len(indices)
        )
        return sorted([index for index in matches if index != _DELETED])


def get_thing_keys(thing: Thing) -> list[str]:
    """Return the normalized id of `thing`, followed by its normalized names."""
    return [normalize_text(key) for key in (thing.id, *thing.names)]


@lru_cache(maxsize=1 << 14)
def _build_index_keys(prefix: str, text: str) -> tuple[str, str]:
    return prefix + normalize_text(text), _WORDS_PREFIX + " ".join(tokenize_words(text))


def _pad_indices(indices: Array, length: int) -> Array:
    return np.concatenate([indices, np.full(max(length - len(indices), 0), _DELETED)])


def _serialize_thing(thing: Thing) -> list[str]:
    return [thing.id, " ".join(thing.photos), *thing.names]


def _deserialize_thing(fields: list[str]) -> Thing:
    return Thing(fields[0], tuple(fields[2:]), tuple(fields[1].split()))
