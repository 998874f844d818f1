"""Application of Excel number formats: a workbook stores `007`, `$12.50` and `15%` as numbers.

The result differs from Excel's display where that would be ambiguous as a fact: dates are ISO 8601,
negative numbers have a minus sign, and there are no thousands separators, fractions or exponents.
"""

import datetime
import operator
import re
from decimal import ROUND_HALF_UP, Decimal, localcontext
from functools import lru_cache
from typing import NamedTuple

_MAX_FORMAT_CHARACTERS = 255  # Excel's limit
_TOKEN = re.compile(
    r"""
    "(?P<quoted>[^"]*)"? | \\(?P<escaped>.) | \[\$(?P<currency>[^\]-]*)[^\]]*\]
    | \[(?P<comparison>[<>=]{1,2})(?P<threshold>-?\d+(?:\.\d+)?)\]
    | \[[^\]]*\] | [_*].  # a color or padding
    | (?P<general>general | @ | [0\#.,]+e[+-][0\#]+ | (?:[0\#?]+\\?[ ])?[0\#?]+/[\d\#?]+)
    | (?P<code>.)
    """,
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
_LITERAL, _GENERAL = "\0", "\1"  # in `_Section.mask`
_DIGIT_PATTERN = re.compile(rf"{_GENERAL}|\.?[0#?](?:.*[0#?])?(?P<scale>,*)")
_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "<>": operator.ne,
}


class _Section(NamedTuple):
    """One `;`-separated part of a format. `mask` is `text` with each literal character masked."""

    text: str = ""
    mask: str = ""
    condition: tuple[str, Decimal] | None = None


def format_cell_value(value: object, number_format: str) -> str:
    """Return the text of a cell with `value` and `number_format`."""
    match value:
        case None:
            return ""
        case bool():
            return str(value).upper()
        case datetime.datetime():
            return _format_datetime(value, _parse_sections(number_format)[0].mask.lower())
        case datetime.time():
            return str(value.replace(microsecond=0)).removesuffix(":00")
        case datetime.timedelta():
            minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
            sign = "-" * (value.days < 0)
            return f"{sign}{minutes // 60}:{minutes % 60:02}:{seconds:02}".removesuffix(":00")
        case int() | float():
            # Excel keeps 15 significant digits.
            number = Decimal(value if isinstance(value, int) else f"{value:.15g}")
            return _format_number(number, _select_section(number, _parse_sections(number_format)))
    return str(value).strip()


def _format_datetime(value: datetime.datetime, codes: str) -> str:
    """Omit the fields that the format hides: Excel stores `May 2024` as 1 May."""
    has_year, has_month, has_day = (code in codes for code in "ymd")
    if "h" in codes or "s" in codes or not (has_year or has_month or has_day):
        return str(value.replace(microsecond=0)).removesuffix(":00").removesuffix(" 00:00")
    if has_year:
        return value.date().isoformat()[: 10 if has_day else 7 if has_month else 4]
    if has_month:
        return f"{value.day} {value:%B}" if has_day else f"{value:%B}"
    return f"{value:%A}" if "ddd" in codes else str(value.day)


@lru_cache(maxsize=256)
def _parse_sections(number_format: str) -> tuple[_Section, ...]:
    sections = [_Section()]
    for token in _TOKEN.finditer(number_format[:_MAX_FORMAT_CHARACTERS]):
        text, mask, condition = sections[-1]
        if token["code"] == ";":
            sections.append(_Section())
        elif token["comparison"] in _COMPARISONS:
            sections[-1] = _Section(text, mask, (token["comparison"], Decimal(token["threshold"])))
        elif code := _GENERAL if token["general"] else token["code"]:
            sections[-1] = _Section(text + code, mask + code, condition)
        elif literal := token["quoted"] or token["escaped"] or token["currency"]:
            sections[-1] = _Section(text + literal, mask + _LITERAL * len(literal), condition)
    return tuple(sections[:3])  # a fourth section applies to text


def _select_section(number: Decimal, sections: tuple[_Section, ...]) -> _Section:
    if any(section.condition for section in sections):
        for section in sections:
            comparison, threshold = section.condition or ("=", number)
            if _COMPARISONS[comparison](number, threshold):
                return section
        return _Section()
    index = 1 if number < 0 else 2 if number == 0 else 0
    section = sections[index if index < len(sections) else 0]
    # The sections for negative numbers and zero are mostly styling, such as `($5)` or `$ -`.
    return section if _is_label(section) or _is_label(sections[0]) else sections[0]


def _is_label(section: _Section) -> bool:
    """Return whether `section` displays a word in place of the number, such as `Yes`."""
    if _DIGIT_PATTERN.search(section.mask):
        return False
    return any(map(str.isalpha, section.text)) and "-" not in section.text.split()


def _format_number(number: Decimal, section: _Section) -> str:
    text, mask, _ = section
    if not (pattern := _DIGIT_PATTERN.search(mask)):
        return text.strip() if _is_label(section) else f"{number:f}"
    prefix, suffix = text[: pattern.start()], text[pattern.end() :]
    magnitude = abs(number).scaleb(2 * mask.count("%"))
    if pattern["scale"]:  # the suffix is the scale's name, as in `0.0,,"M"`
        digits, suffix = f"{magnitude:f}", ""
    elif pattern[0] == _GENERAL:
        digits = f"{magnitude:f}"
    else:
        digits = _format_digits(magnitude, text[pattern.start() : pattern.end()], pattern[0])
    sign = "-" * (number < 0 and "-" not in prefix)
    return sign + f"{prefix}{digits}{suffix}".strip()


def _format_digits(magnitude: Decimal, text: str, mask: str) -> str:
    integer_mask, _, fraction_mask = mask.partition(".")
    with localcontext(rounding=ROUND_HALF_UP):
        rounded = f"{magnitude:.{sum(map(fraction_mask.count, '0#?'))}f}"
    integer, _, fraction = rounded.partition(".")
    fraction = fraction.rstrip("0").ljust(fraction_mask.count("0"), "0")
    integer = integer.zfill(integer_mask.count("0"))
    # Literals between placeholders, as in `00000-0000`, are positioned from the right.
    formatted = ""
    for character, code in reversed(list(zip(text, integer_mask, strict=False))):
        if code in "0#?":
            integer, formatted = integer[:-1], integer[-1:] + formatted
        elif code != "," and integer:
            formatted = character + formatted
    return integer + formatted + (f".{fraction}" if fraction else "")
