"""The geometry of OCR lines: reading order, blocks, neighbors and the boxes of substrings."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from vkmn.inputs.boxes import Box, TextLine
from vkmn.scene_text.config import SceneTextConfig

_MAX_HEIGHT_PER_CHARACTER_WIDTH = 2.5
_MIN_VERTICAL_ASPECT_RATIO = 2


@dataclass(frozen=True)
class Span:
    """A candidate answer: a substring of a line, a line, or several lines in reading order."""

    parts: tuple[TextLine, ...]
    size: float  # the height of its characters, in image heights
    prior: float = 0.0  # the part of its logit that depends on how it was proposed
    is_keyed: bool = False  # whether it is the value of a printed key that the question asks for

    @property
    def text(self) -> str:
        return " ".join(part.text for part in self.parts)

    @property
    def confidence(self) -> float:
        weighted = sum(part.confidence * len(part.text) for part in self.parts)
        return weighted / sum(len(part.text) for part in self.parts)

    @property
    def box(self) -> Box:
        left, top, right, bottom = zip(*(part.box for part in self.parts), strict=True)
        return Box(min(left), min(top), max(right), max(bottom))


class Layout:
    """`aspect_ratio` is the image's width over its height."""

    def __init__(
        self, lines: Iterable[TextLine], aspect_ratio: float, config: SceneTextConfig
    ) -> None:
        self._aspect_ratio, self._config = aspect_ratio, config
        self.lines = self._sort_lines(lines)

    def get_size(self, line: TextLine) -> float:
        """Return the character height. The box of a slanted line is taller than its characters."""
        width, height = self._get_extent(line.box)
        if self._is_vertical(line):
            width, height = height, width
        return max(min(height, _MAX_HEIGHT_PER_CHARACTER_WIDTH * width / len(line.text)), 1e-4)

    def create_span(self, lines: Sequence[TextLine], prior: float = 0.0) -> Span:
        return Span(tuple(lines), max(map(self.get_size, lines)), prior)

    def slice_line(
        self, line: TextLine, start: int, end: int, prior: float = 0.0, is_keyed: bool = False
    ) -> Span:
        """Return `line.text[start:end]`. Its box assumes characters of equal width."""
        box = line.box
        if not self._is_vertical(line):  # a vertical line may run up or down
            step = box.width / len(line.text)
            left, right = (round(box.left + index * step, 4) for index in (start, end))
            box = box._replace(left=left, right=right)
        part = TextLine(line.text[start:end], box, line.confidence)
        return Span((part,), self.get_size(line), prior, is_keyed)

    def group_blocks(self) -> list[list[TextLine]]:
        """Group neighboring lines of any size, such as those of one label."""
        config = self._config

        def is_linked(first: TextLine, second: TextLine) -> bool:
            size = max(self.get_size(first), self.get_size(second))
            gap_x, gap_y = self.compute_gaps(first.box, second.box)
            if self._is_same_row(first, second):
                return gap_x <= config.max_row_gap * size
            return gap_x <= 0 and gap_y <= config.max_block_gap * size

        return self._group_lines(is_linked)

    def group_phrases(self) -> list[list[TextLine]]:
        """Group adjacent lines of similar size, such as those of one name."""
        config = self._config

        def is_linked(first: TextLine, second: TextLine) -> bool:
            small, large = sorted(map(self.get_size, (first, second)))
            gap = max(self.compute_gaps(first.box, second.box))
            is_similar = large <= config.max_phrase_size_ratio * small
            return is_similar and gap <= config.max_phrase_gap * small

        return self._group_lines(is_linked)

    def find_right_neighbor(self, line: TextLine) -> TextLine | None:
        row = [o for o in self.lines if self._is_same_row(line, o)]
        row = [other for other in row if other.box.center[0] > line.box.right]
        return min(row, key=lambda other: other.box.left, default=None)

    def find_left_neighbor(self, line: TextLine) -> TextLine | None:
        row = [o for o in self.lines if self._is_same_row(line, o)]
        row = [other for other in row if other.box.center[0] < line.box.left]
        return max(row, key=lambda other: other.box.right, default=None)

    def find_lower_neighbor(self, line: TextLine) -> TextLine | None:
        def is_below(other: TextLine) -> bool:
            gap_x, gap_y = self.compute_gaps(line.box, other.box)
            max_gap = self._config.max_value_gap * max(self.get_size(line), self.get_size(other))
            return other.box.center[1] > line.box.bottom and gap_x < 0 and gap_y <= max_gap

        return min(filter(is_below, self.lines), key=lambda other: other.box.top, default=None)

    def compute_gaps(self, first: Box, second: Box) -> tuple[float, float]:
        """Return the horizontal and vertical gaps in image heights. An overlap is negative."""
        gap_x = max(first.left, second.left) - min(first.right, second.right)
        gap_y = max(first.top, second.top) - min(first.bottom, second.bottom)
        return gap_x * self._aspect_ratio, gap_y

    def _get_extent(self, box: Box) -> tuple[float, float]:
        return box.width * self._aspect_ratio, box.height

    def _is_vertical(self, line: TextLine) -> bool:
        width, height = self._get_extent(line.box)
        return len(line.text) > 2 and height > _MIN_VERTICAL_ASPECT_RATIO * width

    def _is_same_row(self, first: TextLine, second: TextLine) -> bool:
        gap_x, gap_y = self.compute_gaps(first.box, second.box)
        widths, heights = zip(*map(self._get_extent, (first.box, second.box)), strict=True)
        return bool(-gap_y > min(heights) / 2 and -gap_x < min(widths) / 2)

    def _sort_lines(self, lines: Iterable[TextLine]) -> list[TextLine]:
        rows: list[list[TextLine]] = []
        for line in sorted(lines, key=lambda item: item.box.center[1]):
            if rows and all(self._is_same_row(line, other) for other in rows[-1]):
                rows[-1].append(line)
            else:
                rows.append([line])
        return [line for row in rows for line in sorted(row, key=lambda item: item.box.left)]

    def _group_lines(self, is_linked: Callable[[TextLine, TextLine], bool]) -> list[list[TextLine]]:
        """Return the connected components, each in reading order."""
        groups: list[list[TextLine]] = []
        for line in self.lines:
            linked = [group for group in groups if any(is_linked(line, o) for o in group)]
            groups = [group for group in groups if group not in linked]
            groups.append([line, *(other for group in linked for other in group)])
        return list(map(self._sort_lines, groups))
