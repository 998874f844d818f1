"""Append-only containers that open from saved arrays without scanning them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from hashlib import blake2b
from itertools import chain

import numpy as np

from vkmn.runtime.backend import Array

SavedArrays = Mapping[str, Array]

_FIELD_SEPARATOR = b"\xff"  # never occurs in UTF-8
_EMPTY_INTEGERS = np.zeros(0, np.int64)
_EMPTY_BYTES = np.zeros(0, np.uint8)
_INITIAL_OFFSETS = np.zeros(1, np.int64)


def hash_text(text: str) -> int:
    """Return a 64-bit hash that is stable across processes.

    Collisions are negligible among a million texts.
    """
    data = text.encode(errors="surrogatepass")
    return int.from_bytes(blake2b(data, digest_size=8).digest(), signed=True)


class AppendOnlyRecordList[T]:
    """A list of records. `serialize` converts one to text fields, and `deserialize` back."""

    def __init__(
        self,
        name: str,
        saved: SavedArrays,
        serialize: Callable[[T], Iterable[str]],
        deserialize: Callable[[list[str]], T],
    ) -> None:
        self._name, self._serialize, self._deserialize = name, serialize, deserialize
        self._bytes = saved.get(f"{name}.bytes", _EMPTY_BYTES)
        self._offsets = saved.get(f"{name}.starts", _INITIAL_OFFSETS)
        self.saved_count = len(self._offsets) - 1
        self.new_records: list[T] = []

    def __len__(self) -> int:
        return self.saved_count + len(self.new_records)

    def __getitem__(self, index: int) -> T:
        if index >= self.saved_count:
            return self.new_records[index - self.saved_count]
        record = self._bytes[self._offsets[index] : self._offsets[index + 1]].tobytes()
        return self._deserialize([field.decode() for field in record.split(_FIELD_SEPARATOR)])

    def get_records_from(self, start: int) -> list[T]:
        saved_records = [self[index] for index in range(start, self.saved_count)]
        return saved_records + self.new_records[max(start - self.saved_count, 0) :]

    def to_arrays(self) -> dict[str, Array]:
        records = [
            _FIELD_SEPARATOR.join(map(str.encode, self._serialize(record)))
            for record in self.new_records
        ]
        ends = len(self._bytes) + np.cumsum(np.fromiter(map(len, records), np.int64))
        return {
            f"{self._name}.bytes": np.append(self._bytes, np.frombuffer(b"".join(records), "u1")),
            f"{self._name}.starts": np.append(self._offsets, ends),
        }


class InvertedIndex:
    """Maps each text to its integer postings, in insertion order."""

    def __init__(self, name: str, saved: SavedArrays) -> None:
        self._name = name
        self._hashes = saved.get(f"{name}.hashes", _EMPTY_INTEGERS)
        self._postings = saved.get(f"{name}.numbers", _EMPTY_INTEGERS)
        self.new_postings: dict[str, list[int]] = defaultdict(list)

    def get_postings(self, text: str) -> list[int] | Array:
        new_postings = self.new_postings.get(text, [])
        if not len(self._hashes):
            return new_postings
        key, search = hash_text(text), self._hashes.searchsorted
        saved_postings = self._postings[search(key) : search(key, "right")]
        return np.append(saved_postings, new_postings) if new_postings else saved_postings

    def to_arrays(self) -> dict[str, Array]:
        counts = np.fromiter(map(len, self.new_postings.values()), np.int64)
        hashes = np.fromiter(map(hash_text, self.new_postings), np.int64).repeat(counts)
        postings = np.fromiter(chain.from_iterable(self.new_postings.values()), np.int64)
        hashes, postings = np.append(self._hashes, hashes), np.append(self._postings, postings)
        order = np.argsort(hashes, kind="stable")
        return {f"{self._name}.hashes": hashes[order], f"{self._name}.numbers": postings[order]}
