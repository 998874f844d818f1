"""Keeps an index in sync with its knowledge base. A large one is cached and memory-mapped."""

import json
import os
from contextlib import suppress
from pathlib import Path

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from vkmn.encoders.feature_extractor import FeatureExtractor
from vkmn.knowledge.cached_data import get_index_directory
from vkmn.knowledge.store import KnowledgeBase
from vkmn.retrieval.config import DEFAULT_RETRIEVAL_CONFIG, RetrievalConfig
from vkmn.retrieval.index.containers import SavedArrays
from vkmn.retrieval.index.fact_index import FactIndex
from vkmn.retrieval.index.incremental_table import IncrementalFactTable
from vkmn.runtime.backend import Array
from vkmn.utils.cache import compute_digest, get_cache_directory
from vkmn.utils.cache_eviction import evict_if_due, update_access_time
from vkmn.utils.errors import VkmnError
from vkmn.utils.files import write_atomically

_CACHE_FORMAT_VERSION = "2"  # of the saved arrays, and of their normalization and stemming
_MIN_CHANGES_TO_SAVE = 5000  # facts and subjects in one update, which each load would repeat
_MIN_FACTS_TO_QUANTIZE = 30_000  # with fewer, exact scoring is about as fast


class IndexSynchronizer:
    def __init__(
        self,
        knowledge_base: KnowledgeBase,
        encoders: FeatureExtractor,
        config: RetrievalConfig = DEFAULT_RETRIEVAL_CONFIG,
        hidden_relations: frozenset[str] = frozenset(),
    ) -> None:
        self._hidden_relations = sorted(hidden_relations)  # of a public view; part of the cache key
        self._knowledge_base = knowledge_base
        self._feature_extractor = encoders
        self._config = config
        self._cache_path = self._get_cache_path()
        self._table = IncrementalFactTable(
            encoders, _load_arrays(self._cache_path) if self._cache_path else {}
        )
        self._index: FactIndex | None = None

    def get_index(self) -> FactIndex:
        """Return the current index, which is the same object until the knowledge base changes."""
        if self._apply_pending_changes() >= _MIN_CHANGES_TO_SAVE:
            # Arrays are far smaller than Python objects, which frees memory for the embeddings.
            self._table = IncrementalFactTable(self._feature_extractor, self._table.to_arrays())
            is_large = len(self._table) >= _MIN_FACTS_TO_QUANTIZE
            self._table.entities.finalize_embeddings(
                _build_image_probes(self._feature_extractor) if is_large else None
            )
            # After a removal the path differs, and the table may still hold the removed text.
            if self._cache_path and self._cache_path == self._get_cache_path():
                _save_arrays(self._table.to_arrays(), self._cache_path)
        if self._index is None:
            table = self._table.get_snapshot(self._knowledge_base.photo)
            self._index = FactIndex(table, self._feature_extractor, self._config)
        return self._index

    def _get_cache_path(self) -> Path | None:
        if not (path := self._knowledge_base.path):
            return None
        key = compute_digest(
            _CACHE_FORMAT_VERSION,
            self._feature_extractor.sentence_encoder.fingerprint,
            os.fsencode(path.resolve()),
            "public" if self._knowledge_base.is_public_view else "owner",
            *self._hidden_relations,
        )
        prefix = self._knowledge_base.get_index_prefix()
        return get_index_directory() / f"{prefix}-{key.hex()}.safetensors"

    def _apply_pending_changes(self) -> int:
        """Apply the changes since the table's cursor, and return their count."""
        cursor = None if self._table.needs_compaction else self._table.cursor
        cache_path = self._get_cache_path()  # read first, since a removal may follow the snapshot
        if not (changes := self._knowledge_base.get_changes(cursor)):
            return 0
        self._index = None
        if changes.is_full_snapshot:
            self._table = IncrementalFactTable(self._feature_extractor, {})
            if self._cache_path:
                with suppress(OSError):
                    self._cache_path.unlink()
            self._cache_path = cache_path
        self._table.apply_changes(changes)
        return len(changes.facts) + len(changes.changed_keys) if len(self._table) else 0


def _build_image_probes(encoders: FeatureExtractor) -> Array:
    """Return probes that are distributed like `FactScorer`'s probe for image presence."""
    embeddings = encoders.statistics.background_class_embeddings
    projection = encoders.statistics.text_to_siglip_projection
    return np.asarray((embeddings - embeddings.mean(0)) @ projection[:-1].T)


def _load_arrays(path: Path) -> SavedArrays:
    """Return the arrays in `path`, or {} if it is missing or corrupt."""
    update_access_time(path)
    try:
        return _memory_map_arrays(path)
    except OSError, ValueError, KeyError, TypeError:
        return {}


def _memory_map_arrays(path: Path) -> SavedArrays:
    """Map a safetensors file copy-on-write. The library's loader would copy every array."""
    data = np.asarray(np.memmap(path, mode="c"))
    start = 8 + int.from_bytes(data[:8].tobytes(), "little")
    arrays = {}
    for name, entry in dict(json.loads(data[8:start].tobytes())).items():
        dtype_name = entry["dtype"]  # such as F16 or U8
        dtype = (
            "?" if dtype_name == "BOOL" else f"<{dtype_name[0].lower()}{int(dtype_name[1:]) // 8}"
        )
        arrays[name] = (
            data[start:][slice(*entry["data_offsets"])].view(dtype).reshape(entry["shape"])
        )
    return arrays


def _save_arrays(arrays: SavedArrays, path: Path) -> None:
    """Save `arrays` to `path`. Errors are ignored, since they only slow down the next load."""
    with suppress(OSError, SafetensorError, VkmnError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with write_atomically(path) as temporary_path:
            # safetensors ignores strides, so the arrays must be contiguous.
            contiguous_arrays = {
                name: np.asarray(array, order="C") for name, array in arrays.items()
            }
            safetensors.numpy.save_file(contiguous_arrays, temporary_path)
            temporary_path.chmod(0o600)  # it holds the user's text
        evict_if_due(get_cache_directory())
