"""Regions of an upright image, in fractions of its width and height."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:  # the command line imports this module before it parses its arguments
    from numpy.typing import NDArray


class Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    @classmethod
    def enclose(cls, points: NDArray[Any]) -> Box:
        """Return the smallest box around `points` (N, 2), clipped to the image."""
        corners = [*points.min(axis=0), *points.max(axis=0)]
        return cls(*map(_clip_fraction, corners))

    @property
    def area(self) -> float:
        return max(self.right - self.left, 0) * max(self.bottom - self.top, 0)

    @property
    def center(self) -> tuple[float, float]:
        return (self.left + self.right) / 2, (self.top + self.bottom) / 2

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.bottom - self.top

    def contains_point(self, point: tuple[float, float]) -> bool:
        return self.left <= point[0] <= self.right and self.top <= point[1] <= self.bottom

    def scale(self, factor: float) -> Box:
        """Return the box scaled about its center, and clipped to the image."""
        pairs = zip(self, self.center * 2, strict=True)
        return Box(*(_clip_fraction(center + factor * (edge - center)) for edge, center in pairs))

    def map_from_crop(self, inner: Box) -> Box:
        """Return `inner`, which is in fractions of this box, in fractions of the image."""
        triples = zip(inner, self[:2] * 2, self[2:] * 2, strict=True)
        return Box(
            *(_clip_fraction(start + value * (end - start)) for value, start, end in triples)
        )

    def map_to_crop(self, outer: Box) -> Box:
        """Return `outer`, which is in fractions of the image, in fractions of this box."""
        triples = zip(outer, self[:2] * 2, self[2:] * 2, strict=True)
        return Box(
            *(_clip_fraction((value - start) / (end - start)) for value, start, end in triples)
        )

    def compute_overlap(self, other: Box) -> float:
        """Return the area of the intersection, as a fraction of the smaller box."""
        top_left = map(max, self[:2], other[:2], strict=True)
        bottom_right = map(min, self[2:], other[2:], strict=True)
        return Box(*top_left, *bottom_right).area / max(min(self.area, other.area), 1e-9)


def _clip_fraction(fraction: float) -> float:
    return round(min(max(float(fraction), 0.0), 1.0), 4)


@dataclass(frozen=True)
class TextLine:
    text: str
    box: Box
    confidence: float
