"""Cached text embeddings, computed once per phrase."""

from collections.abc import Callable, Sequence

import numkong
import numpy as np

from vkmn.knowledge.cached_data import compute_phrase_cache_key
from vkmn.runtime.backend import Array
from vkmn.utils.cache import DiskCache
from vkmn.utils.progress import track_progress


def to_float32(vectors: Array) -> Array:
    """Convert `vectors` to float32. NumPy's conversion from float16 is ten times slower."""
    if vectors.dtype != np.float16 or not vectors.size:
        return vectors.astype(np.float32, copy=False)
    converted = np.empty(vectors.shape, dtype=np.float32)
    numkong.astype(vectors, "float32", out=converted)
    return converted


class EmbeddingCache:
    """An encoder behind two caches: an in-memory table and a persistent `DiskCache`."""

    def __init__(
        self,
        encode: Callable[[Sequence[str]], Array],
        fingerprint: str,
        embedding_dim: int,
        batch_size: int,
    ) -> None:
        """`batch_size` phrases should take about a second. Each batch is stored on completion."""
        self._encode, self._batch_size = encode, batch_size
        self._disk_cache = DiskCache(f"phrases-{fingerprint}")
        self._row_indices: dict[str, int] = {}
        self._table = np.empty((0, embedding_dim), dtype=np.float16)

    def __call__(self, phrases: Sequence[str]) -> Array:
        """Return (N, D) float32, rounded to float16 so that cache hits and misses are equal."""
        if missing := [
            phrase for phrase in dict.fromkeys(phrases) if phrase not in self._row_indices
        ]:
            for start in track_progress(range(0, len(missing), self._batch_size), "Encoding text"):
                batch = missing[start : start + self._batch_size]
                self.add_embeddings(
                    batch, self._load_or_encode(batch, list(map(compute_phrase_cache_key, batch)))
                )
        return to_float32(self._table.take([self._row_indices[phrase] for phrase in phrases], 0))

    def add_embeddings(self, phrases: Sequence[str], vectors: Array) -> None:
        """Store `vectors` (N, D) in the in-memory table. `phrases` must be distinct."""
        rows = [self._row_indices.setdefault(phrase, len(self._row_indices)) for phrase in phrases]
        self._ensure_capacity(len(self._row_indices))
        self._table[rows] = vectors

    def encode_without_memory_cache(self, phrases: Sequence[str]) -> Array:
        """Return (N, D) float16, bypassing the in-memory table, for callers that store them."""
        vectors = np.empty((len(phrases), self._table.shape[1]), dtype=np.float16)
        # Sorted by key. Otherwise each batch would rewrite most of the SQLite index.
        keys = np.fromiter(map(compute_phrase_cache_key, phrases), "V16", len(phrases))
        order = np.argsort(keys.view("S16"))
        for start in track_progress(range(0, len(phrases), self._batch_size), "Encoding text"):
            indices = order[start : start + self._batch_size]
            batch = [phrases[index] for index in indices.tolist()]
            vectors[indices] = self._load_or_encode(batch, keys[indices].tolist())
        return vectors

    def _load_or_encode(self, phrases: Sequence[str], keys: Sequence[bytes]) -> Array:
        def encode(indices: list[int]) -> list[bytes]:
            vectors = self._encode([phrases[index] for index in indices]).astype(np.float16)
            return [vector.tobytes() for vector in vectors]

        serialized = b"".join(self._disk_cache.get_or_compute(keys, encode))
        return np.frombuffer(serialized, dtype=np.float16).reshape(len(phrases), -1)

    def _ensure_capacity(self, row_count: int) -> None:
        if row_count > len(self._table):
            new_table = np.empty((row_count * 3 // 2, self._table.shape[1]), dtype=np.float16)
            new_table[: len(self._table)] = self._table
            self._table = new_table
