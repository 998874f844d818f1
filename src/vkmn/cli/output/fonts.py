"""Measures, wraps and draws text, with per-character font fallback."""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache

from PIL import ImageDraw, ImageFont

from vkmn.cli.output.terminal import sanitize_text

Font = ImageFont.FreeTypeFont

# Pillow finds a font by filename, but has no fallback for a missing glyph.
_REGULAR_FONTS = ("NotoSans-Regular.ttf", "segoeui.ttf", "Arial.ttf", "DejaVuSans.ttf")
_BOLD_FONTS = ("NotoSans-Bold.ttf", "segoeuib.ttf", "Arial Bold.ttf", "DejaVuSans-Bold.ttf")
_NOTO_SCRIPTS = ("Arabic", "Hebrew", "Devanagari", "Bengali", "Tamil", "Telugu", "Thai", "Ethiopic")
_FALLBACK_FONTS = (
    *["NotoSansCJK-Regular.ttc", "wqy-microhei.ttc", "DroidSansFallbackFull.ttf"],
    *(f"NotoSans{script}-Regular.ttf" for script in _NOTO_SCRIPTS),
    "Arial Unicode.ttf",  # macOS
    *["msyh.ttc", "malgun.ttf", "Nirmala.ttf", "Nirmala.ttc", "LeelawUI.ttf"],  # Windows
)
_NONCHARACTER = "\U0010ffff"
_WORD_WITH_SPACES = re.compile(r"[^ ]+ *")
_LINE_HEIGHT_RATIO = 1.4


class TextStyle:
    """A font size and weight. `missing_glyphs` collects the characters that no font covers."""

    def __init__(self, size: int, is_bold: bool = False) -> None:
        self.size, self.line_height = size, round(size * _LINE_HEIGHT_RATIO)
        self.missing_glyphs: set[str] = set()
        self._font_names = _BOLD_FONTS * is_bold + _REGULAR_FONTS + _FALLBACK_FONTS
        self._fonts_by_character: dict[str, Font] = {}

    def measure_width(self, text: str) -> float:
        return sum(font.getlength(run) for font, run in self._split_font_runs(text))

    def wrap_text(self, text: str, width: float, max_lines: int) -> list[str]:
        """Wrap `text` to `width` pixels, at spaces if possible. Truncate after `max_lines`."""
        lines = [""]
        for word in _WORD_WITH_SPACES.findall(sanitize_text(unicodedata.normalize("NFC", text))):
            for segment in [word] if self._is_within_width(word, width) else word:
                if lines[-1] and not self._is_within_width(lines[-1] + segment, width):
                    if len(lines) == max_lines:
                        return [*lines[:-1], self._truncate_line(lines[-1], width)]
                    lines.append("")
                lines[-1] += segment
        return lines

    def draw_line(
        self, canvas: ImageDraw.ImageDraw, x: float, y: float, line: str, color: str
    ) -> None:
        """Draw `line` with its top left corner at (`x`, `y`)."""
        for font, run in self._split_font_runs(line.rstrip()):
            canvas.text((x, y + self.size), run, color, font, anchor="ls")
            x += font.getlength(run)

    def _is_within_width(self, text: str, width: float) -> bool:
        # The length check avoids shaping a very long word, and bounds a line of zero-width
        # characters.
        return len(text) <= width / 3 and self.measure_width(text.rstrip()) <= width

    def _truncate_line(self, line: str, width: float) -> str:
        while line and not self._is_within_width(line.rstrip() + "…", width):
            line = line[:-1]
        return line.rstrip() + "…"

    def _split_font_runs(self, text: str) -> list[tuple[Font, str]]:
        """Split `text` by font. A space joins the current run, to keep right-to-left word order."""
        runs: list[tuple[Font, str]] = []
        for character in text:
            if runs and (character == " " or self._select_font(character) is runs[-1][0]):
                runs[-1] = runs[-1][0], runs[-1][1] + character
            else:
                runs.append((self._select_font(character), character))
        return runs

    def _select_font(self, character: str) -> Font:
        if character not in self._fonts_by_character:
            font = next((font for font in self._iter_fonts() if _has_glyph(font, character)), None)
            if font is None:
                self.missing_glyphs.add(character)
            self._fonts_by_character[character] = font or next(self._iter_fonts())
        return self._fonts_by_character[character]

    def _iter_fonts(self) -> Iterator[Font]:
        return filter(None, (_load_font(name, self.size) for name in (*self._font_names, None)))


@cache
def _load_font(name: str | None, size: int) -> Font | None:
    """Return the font, or None if it is not installed.

    `name=None` selects Pillow's default font, which covers little beyond English.
    """
    try:
        font = ImageFont.truetype(name, size) if name else ImageFont.load_default(size)
    except OSError:
        return None
    return font if isinstance(font, Font) else None


def _has_glyph(font: Font, character: str) -> bool:
    """Compare with a noncharacter, since a font draws the same box for every missing glyph."""
    return character == " " or bytes(font.getmask(character)) != bytes(font.getmask(_NONCHARACTER))
