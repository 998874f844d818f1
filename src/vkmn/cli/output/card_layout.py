"""Layout primitives of an explanation card: a text column and the heatmap legend."""

from collections.abc import Callable

import numpy as np
from PIL import Image, ImageDraw

from vkmn.cli.output.fonts import TextStyle
from vkmn.evaluation.attention_maps import apply_colormap

CARD_WIDTH, CARD_MARGIN = 1352, 36
BACKGROUND_COLOR = "#ffffff"
TEXT_COLOR = "#1d1f23"
MUTED_COLOR = "#646973"
_DIVIDER_COLOR = "#e3e3e0"


class TextStyles:
    def __init__(self) -> None:
        self.question, self.body, self.small = TextStyle(27), TextStyle(20), TextStyle(16)
        self.answer, self.long_answer = TextStyle(42, is_bold=True), TextStyle(27, is_bold=True)
        self.heading = TextStyle(14, is_bold=True)

    def get_missing_glyphs(self) -> str:
        styles = vars(self).values()
        return "".join(sorted({glyph for style in styles for glyph in style.missing_glyphs}))


class ColumnLayout:
    """A top-to-bottom layout. Drawing is deferred, since `bottom` determines the card's height."""

    def __init__(self, left: int, width: int, styles: TextStyles) -> None:
        self.styles, self.bottom = styles, CARD_MARGIN - 4
        self._left, self._width = left, width
        self._draw_operations: list[Callable[[ImageDraw.ImageDraw], None]] = []

    def add_space(self, height: int) -> None:
        self.bottom += height

    def add_text(
        self, text: str, style: TextStyle, color: str, max_lines: int = 4, reserved_width: float = 0
    ) -> None:
        for line in style.wrap_text(text, self._width - reserved_width, max_lines):
            self._add_line(line, style, color, self._left, self.bottom)
            self.add_space(style.line_height)

    def add_heading(self, text: str) -> None:
        self.add_space(18)
        self._add_rectangle(1, 1, _DIVIDER_COLOR)
        self.add_space(14)
        self.add_text(text.upper(), self.styles.heading, MUTED_COLOR)
        self.add_space(4)

    def add_row(self, text: str, note: str, color: str) -> None:
        """Add `text`, with `note` right-aligned in the small style."""
        small, body = self.styles.small, self.styles.body
        note_lines = small.wrap_text(note, self._width / 3, max_lines=3)
        top, right = self.bottom + body.size - small.size, self._left + self._width
        for line in note_lines:
            self._add_line(
                line, small, MUTED_COLOR, right - small.measure_width(line.rstrip()), top
            )
            top += small.line_height
        self.add_text(
            text,
            body,
            color,
            max_lines=3,
            reserved_width=max(map(small.measure_width, note_lines)) + 24,
        )
        self.bottom = max(self.bottom, top) + 4

    def add_bar(self, fraction: float, color: str) -> None:
        self._add_rectangle(1, 8, _DIVIDER_COLOR)
        self._add_rectangle(fraction, 8, color)
        self.add_space(18)

    def draw(self, canvas: ImageDraw.ImageDraw) -> None:
        for operation in self._draw_operations:
            operation(canvas)

    def _add_line(self, line: str, style: TextStyle, color: str, x: float, y: float) -> None:
        self._draw_operations.append(lambda canvas: style.draw_line(canvas, x, y, line, color))

    def _add_rectangle(self, fraction: float, height: int, color: str) -> None:
        box = self._left, self.bottom, self._left + fraction * self._width, self.bottom + height - 1
        self._draw_operations.append(lambda canvas: canvas.rectangle(box, color))


def draw_legend(card: Image.Image, left: int, top: int, width: int, style: TextStyle) -> None:
    canvas, colorbar_width = ImageDraw.Draw(card), 120
    style.draw_line(canvas, left, top, "Where the model looked", MUTED_COLOR)
    colorbar_left = round(left + width - style.measure_width(" more") - colorbar_width)
    colorbar = apply_colormap(np.tile(np.linspace(0, 1, colorbar_width), (10, 1)))[..., :3]
    card.paste(Image.fromarray(colorbar.astype(np.uint8)), (colorbar_left, top + 6))
    style.draw_line(canvas, colorbar_left - style.measure_width("less "), top, "less", MUTED_COLOR)
    style.draw_line(canvas, colorbar_left + colorbar_width, top, " more", MUTED_COLOR)
