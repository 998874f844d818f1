import sys
import unicodedata

from vkmn.cli.output.terminal import sanitize_text


def test_control_characters_are_escaped():
    assert sanitize_text("a\x1b[2J\x9b\x08\u202eb\r\nc") == r"a\x1b[2J\x9b\x08\u202eb  c"


def test_sanitized_text_has_no_control_characters():
    sanitized = sanitize_text("".join(map(chr, range(sys.maxunicode + 1))))
    assert {"Cc", "Cs", "Zl", "Zp"}.isdisjoint(map(unicodedata.category, sanitized))


def test_ordinary_text_is_unchanged():
    assert sanitize_text("Café [bold] 花瓶 \\") == "Café [bold] 花瓶 \\"
