"""Number formats and number words."""

import re
import unicodedata
from collections.abc import Iterable

LANGUAGES = ("en", "de", "fr", "es", "it", "nl", "pt", "sv")
NUMBER = r"(?:\d+ )?\d+/\d+|\d{1,3}(?:[ ']\d{3})+(?!\d)(?:[.,]\d+)?|\d+(?:[.,]\d+)*|(?<![a-z])\.\d+"
APPROXIMATION = r"(?:about|around|approximately|approx\.?|roughly|circa|ca\.?|c\.|~|≈) ?"
# One separator before three digits is either a decimal mark or a group separator.
AMBIGUOUS_NUMBER = re.compile(r"(?<![\d.,])[1-9]\d{0,2}([.,])(\d{3})(?![.,]?\d)")

_WORD_REWRITES = (
    (r"\ban? (\w+) and a half\b", r"1.5 \1"),
    (r"(?<!and a )\b(?:a )?half(?: of)? an?\b|(?<!and )\ba half\b|^half(?= \w)", "0.5"),
    (r"\bthree quarters of an?\b", "0.75"),
    (r"\b(?:a )?quarter of an?\b", "0.25"),
    (r"\ba (?=hundred|thousand|million|billion)", "one "),
    (r"\ba (?=dozen|grand\b)|^(?=dozen)", "1 "),
    (r"\ba fiver\b", "5 quid"),
    (r"\ba tenner\b", "10 quid"),
    (r"(?<![\d.,])(\d+) hundred\b", r"\g<1>00"),
    (r"\bone second\b", "1 sec"),
)
_SCALE_SUFFIXES = {"1000": "k", "1000000": "mn", "1000000000": "bn"}


def normalize_value_text(text: str) -> str:
    """Lower-case `text` and map dashes, quotes, fractions and whitespace to ASCII."""
    text = re.sub(r"(?<=\d)(?=[¼-¾⅐-⅞])", " ", text).replace("º", "°").replace("″", '"')
    text = unicodedata.normalize("NFKC", text).lower()
    text = text.translate(str.maketrans("–—−‐⁄’′”×", "----/''\"x"))
    return " ".join(text.split())


def replace_number_words(text: str, language: str = "en") -> str:
    """Replace the number words of normalized `text` with digits."""
    if not re.search(r"[a-z]{3}", text):
        return text
    from text_to_num import alpha2digit

    for pattern, replacement in _WORD_REWRITES:
        text = re.sub(pattern, replacement, text)
    text = re.sub(r"(?<=\d) and a half\b", " 1/2", alpha2digit(text, language, 0))
    # alpha2digit converts "1.2 million" to "1.2 1000000".
    return re.sub(r"(?<=\d) (1(?:000){1,3})\b", lambda match: _SCALE_SUFFIXES[match[1]], text)


def parse_number(token: str, decimal_mark: str) -> float | None:
    """Parse a NUMBER match; `decimal_mark` applies only where `token` is ambiguous."""
    if fraction := re.fullmatch(r"(?:(\d+) )?(\d+)/(\d+)", token):
        whole, numerator, denominator = (float(part or 0) for part in fraction.groups())
        # "4/5" and "6/8" are more often ratings or sizes than fractions.
        is_fraction = numerator < denominator and denominator in (2, 4, 8, 16, 32) and numerator % 2
        return whole + numerator / denominator if is_fraction else None
    if not AMBIGUOUS_NUMBER.fullmatch(token):
        decimal_mark = _find_decimal_mark(token) or "."
    integer, _, decimals = token.partition(decimal_mark)
    grouped = r"\d*|[1-9]\d{0,2}(?:[., ']\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3}"
    if not re.fullmatch(grouped, integer) or not re.fullmatch(r"\d*", decimals):
        return None
    return float(f"0{re.sub(r'\D', '', integer)}.{decimals}")


def _find_decimal_mark(token: str) -> str | None:
    marks: list[str] = re.findall(r"[.,]", token)
    if not marks or AMBIGUOUS_NUMBER.fullmatch(token):
        return None
    if marks.count(marks[-1]) > 1:
        return "," if marks[-1] == "." else "."
    return marks[-1]


def find_decimal_marks(values: Iterable[str]) -> set[str]:
    """Return the decimal marks that the unambiguous numbers in `values` use."""
    tokens = (token for value in values for token in re.findall(NUMBER, value))
    return {mark for token in tokens if (mark := _find_decimal_mark(token))}
