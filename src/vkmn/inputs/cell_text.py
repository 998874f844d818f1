"""Classification of a cell's text, and conversion of HTML to plain text."""

import html
import re
from html.entities import html5

import turbohtml

ERROR_VALUE = "#N/A"
# A spreadsheet writes these to CSV for a formula that failed.
ERROR_VALUES = frozenset(
    [ERROR_VALUE, "#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!", "#SPILL!", "#CALC!"]
)

_NUMERIC = re.compile(r"\W{0,3}\d[\d\W]*+[^\W\d]{0,3}")  # such as `$1,250`, `12 kg` or a date
# An opening tag alone is no evidence of HTML: `<none>` and `<b>` occur in plain text.
_HTML_EVIDENCE = re.compile(r"</[a-z][\w:-]*\s*>|<[bh]r\s*/?>|<p>|<img\s", re.IGNORECASE)
_TAG_OR_BRACKET = re.compile(
    r"""(</?[a-z][\w:-]*+(?:\s(?:"[^"]*+"|'[^']*+'|[^<>])*+)?/?>|<!)|<""", re.IGNORECASE
)
_BLOCK_TAG = re.compile(r"<(?:p|div|br|li|tr|h\d)\b", re.IGNORECASE)
_CHARACTER_REFERENCE = re.compile(r"&(?:([a-zA-Z]\w{1,30};)|#\d{1,7};|#[xX][0-9a-fA-F]{1,6};)")


def is_numeric(cell: str) -> bool:
    return bool(_NUMERIC.fullmatch(cell))


def convert_html_to_text(cell: str) -> str:
    """Return the text that `cell` renders as if it is HTML, and otherwise `cell` unchanged."""
    if not _HTML_EVIDENCE.search(cell):
        return _CHARACTER_REFERENCE.sub(_decode_character_reference, cell).strip()
    # The parser would discard `<ann@example.org>` as a tag.
    markup = _TAG_OR_BRACKET.sub(lambda match: match[1] or "&lt;", cell)
    if not _BLOCK_TAG.search(markup):  # the line breaks are then the author's
        markup = markup.replace("\n", "<br>")
    lines = turbohtml.parse_fragment(markup).to_text().splitlines()
    return "\n".join(" ".join(words) for line in lines if (words := line.split()))


def _decode_character_reference(match: re.Match[str]) -> str:
    # `html.unescape` would decode the prefix of an unknown name, such as `&not` in `&notes;`.
    text = html5.get(match[1], match[0]) if match[1] else html.unescape(match[0])
    return text.replace("\xa0", " ")
