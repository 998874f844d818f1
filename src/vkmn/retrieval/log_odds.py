"""The log odds that a question refers to each of several things, where they are known."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from vkmn.runtime.backend import Array

type _Indices = int | list[int] | slice | Array


@dataclass(frozen=True, eq=False)
class LogOdds:
    """An array with a mask. A thing without known log odds is scored by its name instead."""

    values: Array  # (N,) float64, 0 where `is_known` is False
    is_known: Array  # (N,) bool

    @classmethod
    def create_unknown(cls, count: int) -> Self:
        return cls(np.zeros(count), np.zeros(count, dtype=bool))

    @classmethod
    def from_optional_values(cls, values: Sequence[float | None]) -> Self:
        return cls(
            np.array([0 if value is None else value for value in values], dtype=float),
            np.array([value is not None for value in values], dtype=bool),
        )

    def to_optional_values(self) -> list[float | None]:
        pairs = zip(self.values.tolist(), self.is_known.tolist(), strict=True)
        return [value if is_known else None for value, is_known in pairs]

    def clip_values(self, max_magnitude: float) -> LogOdds:
        """Return a copy with `values` within ±`max_magnitude`."""
        return LogOdds(self.values.clip(-max_magnitude, max_magnitude), self.is_known.copy())

    def __getitem__(self, indices: slice | Array) -> LogOdds:
        return LogOdds(self.values[indices], self.is_known[indices])

    def __setitem__(self, indices: _Indices, source: LogOdds | Array | float) -> None:
        """Assign `source` with its mask. Plain numbers are known."""
        if isinstance(source, LogOdds):
            self.values[indices], self.is_known[indices] = source.values, source.is_known
        else:
            self.values[indices], self.is_known[indices] = source, True
