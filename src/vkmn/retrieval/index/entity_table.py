"""The N subjects and objects of one knowledge base, with their stems and text embeddings."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import itemgetter

import numpy as np

from vkmn.encoders.embedding_cache import to_float32
from vkmn.inputs.text import compute_stem_set
from vkmn.retrieval.index.containers import AppendOnlyRecordList, InvertedIndex, SavedArrays
from vkmn.retrieval.index.quantization import QuantizedEmbeddings
from vkmn.runtime.backend import Array

_MIN_BLOCK_ROWS = 2048  # a smaller block of embeddings is cheap to copy, so it is extended
_ROWS_PER_CHUNK = 512  # converted to float32 at once, which fits in the CPU cache
_QUANTIZATION_SAMPLE_SIZE = 16_384  # embeddings that the quantizer is fitted to


class EntityTable:
    """Maps normalized names to ids. It is append-only, so successive indexes share one table."""

    def __init__(self, encode: Callable[[Sequence[str]], Array], saved: SavedArrays) -> None:
        self.names = AppendOnlyRecordList[str](
            "entities", saved, lambda name: [name], itemgetter(0)
        )
        self._encode, self._saved_ids = encode, InvertedIndex("ids", saved)
        self._new_ids: dict[str, int] = {}  # of the names that are not in `saved`
        self._is_unsaved = not saved
        # The stems, their counts and the embeddings are extended lazily to cover `names`.
        self._entities_by_stem = InvertedIndex("stems", saved)
        self._stem_counts = saved.get("lengths", np.zeros(0, np.int16))
        self._embedding_blocks = [
            saved[name] for name in sorted(saved) if name.startswith("meanings.")
        ]
        # Only a large knowledge base has them, and they omit the entities added since.
        self.quantized_embeddings = QuantizedEmbeddings.from_arrays(saved)

    def get(self, name: str) -> int | None:
        if name in self._new_ids or self._is_unsaved:
            return self._new_ids.get(name)
        return int(ids[0]) if len(ids := self._saved_ids.get_postings(name)) else None

    def __contains__(self, name: str) -> bool:
        return self.get(name) is not None

    def __getitem__(self, name: str) -> int:
        if (entity := self.get(name)) is None:
            raise KeyError(name)
        return entity

    def get_or_create_ids(self, names: Sequence[str]) -> Array:
        """Return the id of each of `names`, adding the new ones."""
        ids = {name: self.get(name) for name in dict.fromkeys(names)}
        new_names = [name for name, entity_id in ids.items() if entity_id is None]
        new_ids = {name: entity_id for entity_id, name in enumerate(new_names, len(self.names))}
        self.names.new_records += new_names
        self._new_ids |= new_ids
        ids |= new_ids
        return np.array([ids[name] for name in names], dtype=np.int64)

    def compute_similarity(self, probes: Array) -> Array:
        """Return (P, N): the dot products of `probes` (P, M) with each entity's embedding Φ."""
        self.encode_new_names()
        return _compute_dot_products(
            self._iter_embedding_chunks() if self.quantized_embeddings else self._embedding_blocks,
            probes,
        )

    def compute_subset_similarity(self, entities: Array, probes: Array) -> Array:
        """Return (P, len(entities)): the columns `entities` of `compute_similarity`."""
        self.encode_new_names()
        unique_entities, inverse_indices = np.unique(entities, return_inverse=True)
        return _compute_dot_products(self._iter_embedding_chunks(unique_entities), probes)[
            :, inverse_indices
        ]

    def finalize_embeddings(self, probes: Array | None) -> None:
        """Encode the new names and, given typical `probes` (P, M), quantize all embeddings.

        The exact embeddings are then rarely read, so they stay float16.
        """
        self.encode_new_names(keep_float16=probes is not None)
        if probes is None:
            self.quantized_embeddings = None
            self._embedding_blocks = list(map(to_float32, self._embedding_blocks))
            return
        self._embedding_blocks = [
            block.astype(np.float16, copy=False) for block in self._embedding_blocks
        ]
        entity_count = len(self.names)
        sample = np.concatenate(
            [
                *self._iter_embedding_chunks(
                    np.arange(0, entity_count, entity_count // _QUANTIZATION_SAMPLE_SIZE + 1)
                )
            ]
        )
        self.quantized_embeddings = QuantizedEmbeddings.fit(
            sample, probes, self._iter_embedding_chunks()
        )

    def compute_word_overlap(self, stems: Iterable[str]) -> Array:
        """Return (N,): the fraction of each entity's stems that are in `stems`."""
        self._index_new_stems()
        overlaps = np.zeros(len(self._stem_counts), dtype=np.float32)
        for stem in stems:
            if len(entities := self._entities_by_stem.get_postings(stem)):
                overlaps[entities] += 1 / self._stem_counts[entities]
        return overlaps

    def to_arrays(self) -> dict[str, Array]:
        """Return the arrays to save, with only the embeddings that are already encoded."""
        self._index_new_stems()
        ids = InvertedIndex("ids", self._saved_ids.to_arrays())
        ids.new_postings = {name: [entity_id] for name, entity_id in self._new_ids.items()}
        arrays = {f"meanings.{i:06}": block for i, block in enumerate(self._embedding_blocks)}
        arrays |= {"lengths": self._stem_counts} | (
            self.quantized_embeddings.to_arrays() if self.quantized_embeddings else {}
        )
        return (
            arrays | self.names.to_arrays() | ids.to_arrays() | self._entities_by_stem.to_arrays()
        )

    def encode_new_names(self, keep_float16: bool = False) -> None:
        if names := self.names.get_records_from(sum(map(len, self._embedding_blocks))):
            block = self._encode(names) if keep_float16 else to_float32(self._encode(names))
            if self._embedding_blocks and len(self._embedding_blocks[-1]) < _MIN_BLOCK_ROWS:
                block = np.concatenate([self._embedding_blocks.pop(), block], dtype=block.dtype)
            self._embedding_blocks.append(block)

    def _iter_embedding_chunks(self, entities: Array | None = None) -> Iterator[Array]:
        """Yield the embeddings Φ of the sorted `entities`, or of all, in float32 chunks."""
        offset = 0
        for block in self._embedding_blocks:
            if entities is None:
                for start in range(0, len(block), _ROWS_PER_CHUNK):
                    yield to_float32(block[start : start + _ROWS_PER_CHUNK])
            else:
                rows = (
                    entities[slice(*entities.searchsorted([offset, offset + len(block)]))] - offset
                )
                for start in range(0, len(rows), _ROWS_PER_CHUNK):
                    yield to_float32(block.take(rows[start : start + _ROWS_PER_CHUNK], 0))
            offset += len(block)

    def _index_new_stems(self) -> None:
        if names := self.names.get_records_from(len(self._stem_counts)):
            stem_counts = []
            for entity, stems in enumerate(map(compute_stem_set, names), len(self._stem_counts)):
                stem_counts.append(len(stems))
                for stem in stems:
                    self._entities_by_stem.new_postings[stem].append(entity)
            self._stem_counts = np.append(self._stem_counts, np.array(stem_counts, dtype=np.int16))


def _compute_dot_products(blocks: Iterable[Array], probes: Array) -> Array:
    # For so few probes, this is twice as fast as a matrix product, which repacks the block.
    return np.concatenate([np.vecdot(block[:, None], probes) for block in blocks]).T
