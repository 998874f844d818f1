"""Compresses N text embeddings to their principal components, at one int8 each."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple, Self

import numkong
import numpy as np

from vkmn.retrieval.index.containers import SavedArrays
from vkmn.runtime.backend import Array

_COMPONENT_COUNT = 96
_INT8_MAX = 127
_TILE_ROWS = 16  # a partial last tile makes the whole product twice as slow
_MIN_VARIANCE = 1e-6
_ARRAY_NAMES = ("codes", "mean", "basis")


class QuantizedScores(NamedTuple):
    """The dot products of P probes with each embedding: about `mean + scale * deviations`."""

    deviations: Array  # (P, N) int32
    scale: Array  # (P,)
    mean: Array  # (P,)

    def dequantize(self, entities: Array) -> Array:
        deviations = np.array([row.take(entities) for row in self.deviations], dtype=np.float32)
        return np.asarray(self.mean[:, None] + self.scale[:, None] * deviations)


class QuantizedEmbeddings:
    """Approximates an embedding (M,) as `mean + basis @ code`."""

    def __init__(self, codes: Array, mean: Array, basis: Array) -> None:
        self._codes, self._mean, self._basis = codes, mean, basis

    @classmethod
    def fit(cls, sample: Array, probes: Array, chunks: Iterator[Array]) -> Self:
        """Fit the components to `sample`, and quantize the embeddings in `chunks`.

        The components best preserve dot products with two equally weighted sets of vectors: other
        text, assumed to be distributed like `sample`, and `probes`.
        """
        mean = sample.mean(0)
        centered = sample - mean
        variances, axes = np.linalg.eigh((centered.T @ centered).astype(float) / len(sample))
        std = np.sqrt(variances.clip(min=_MIN_VARIANCE))
        whitening, unwhitening = axes / std, axes * std
        projections = (vectors @ unwhitening.astype(np.float32) for vectors in (sample, probes))
        importance = np.sum(
            [matrix.T @ matrix / (np.square(matrix).sum() + 1e-20) for matrix in projections], 0
        )
        components = np.linalg.eigh(importance).eigenvectors[:, -_COMPONENT_COUNT:]
        projection, basis = (
            (matrix @ components).astype(np.float32) for matrix in (whitening, unwhitening)
        )
        step = np.abs(centered @ projection).max(0).clip(min=1) / _INT8_MAX
        codes = [_to_int8((chunk - mean) @ projection / step) for chunk in chunks]
        return cls(np.concatenate(codes), mean, basis * step)

    @classmethod
    def from_arrays(cls, saved: SavedArrays) -> Self | None:
        names = [f"sketch.{part}" for part in _ARRAY_NAMES]
        return cls(*(saved[name] for name in names)) if names[0] in saved else None

    def to_arrays(self) -> dict[str, Array]:
        parts = self._codes, self._mean, self._basis
        return {f"sketch.{name}": part for name, part in zip(_ARRAY_NAMES, parts, strict=True)}

    def __len__(self) -> int:
        return len(self._codes)

    def estimate_similarity(self, probes: Array, weights: Array) -> QuantizedScores:
        """Return the scores of `probes` (P, M).

        The `deviations` of different probes are comparable, as products scaled by `weights` (P,).
        """
        projected_probes = weights[:, None] * probes @ self._basis
        step = max(np.abs(projected_probes).max(), 1e-9) / _INT8_MAX
        deviations = np.asarray(
            numkong.dots_packed(_to_int8(projected_probes / step), self._packed_codes)
        )
        return QuantizedScores(
            deviations[:, : len(self)], (step / weights).astype(np.float32), probes @ self._mean
        )

    @cached_property
    def _packed_codes(self) -> numkong.PackedMatrix:
        """For NumKong, since NumPy has no fast int8 product. The layout is CPU-specific, so
        unsaved.
        """
        padded = np.pad(self._codes, ((0, -len(self) % _TILE_ROWS), (0, 0)))
        return numkong.dots_pack(padded, dtype="int8")


def _to_int8(values: Array) -> Array:
    return np.asarray(values.round().clip(-_INT8_MAX, _INT8_MAX), dtype=np.int8, order="C")
