"""Parsing of dates and periods, as intervals of integers YYYYMMDD.

`datetime.date` has no years before 1, and dateparser fills in missing fields and accepts stray
numbers, so absolute dates are parsed here with CLDR's month names.
"""

import calendar
import datetime
import math
import re
from functools import cache, lru_cache

from vkmn.reasoning.values.columns import COUNT_HEADING, MEASURE_HEADING, MONEY_HEADING, Column
from vkmn.reasoning.values.intervals import Interval
from vkmn.reasoning.values.numerals import (
    APPROXIMATION,
    LANGUAGES,
    normalize_value_text,
    replace_number_words,
)

YEAR_MULTIPLIER = 10_000
CIRCA_YEARS = 5
EXPIRY_HEADING = r"expir\w+|exp|best before|use by|bbe|due|deadline|until|renewal"
_DATE_HEADING = (
    rf"{EXPIRY_HEADING}|year|yr|date|dated|built|made|born|birth|died|death|founded|vintage|created"
    r"|established|released?|published|acquired|planted|purchased|\w*jahr|année|año|anno|år|datum"
)
_QUANTITY_HEADING = f"{MONEY_HEADING}|{COUNT_HEADING}|{MEASURE_HEADING}|per|years|days|hours|months"
_NUMERIC_DATE = re.compile(r"(\d{1,4})([-/. ]) ?(\d\d?)\2 ?(\d{1,4})")
_TIME_SUFFIX = r"(?:t|,? (?:at )?)\d\d?:\d\d(?::[\d.]+)? ?(?:[ap]m)? ?(?:z|utc|[+-]\d\d:?\d\d)?$"
_EVENT = r"(?:first )?(?:exhibited|published|printed|reprinted|cast|engraved) "


def encode_date(date: datetime.date) -> int:
    return date.year * YEAR_MULTIPLIER + date.month * 100 + date.day


def build_year_range(first_year: int, last_year: int) -> Interval:
    return Interval(first_year * YEAR_MULTIPLIER + 101, last_year * YEAR_MULTIPLIER + 1231)


def build_periods(year: int, month: int, day: int | None = None) -> list[Interval]:
    """Return the day, or the month if `day` is None; an empty list if it does not exist."""
    if not 1 <= month <= 12:
        return []
    base, last_day = year * YEAR_MULTIPLIER + month * 100, calendar.monthrange(year, month)[1]
    if day is None:
        return [Interval(base + 1, base + last_day)]
    return [Interval(base + day, base + day)] if 1 <= day <= last_day else []


@cache
def _load_calendar_names() -> dict[str, int]:
    """Map month names in LANGUAGES to 1-12, and weekday names to 0."""
    from babel import Locale

    names = {name.lower(): 0 for name in Locale("en").days["format"]["abbreviated"].values()}
    for locale in map(Locale, LANGUAGES):
        names |= {name.lower(): 0 for name in locale.days["format"]["wide"].values()}
        for width in ("wide", "abbreviated"):
            for month, name in locale.months["format"][width].items():
                names[name.lower().rstrip(".")] = month
    return names


def is_month_name(word: str) -> bool:
    return bool(_load_calendar_names().get(word))


def _expand_year(digits: str) -> list[int]:
    year = int(digits)
    if len(digits) != 2:
        return [year] if len(digits) == 4 else []
    return [1900 + year] * (year >= 40) + [2000 + year] * (year < 60)


def _parse_numeric_date(match: re.Match[str], order: str) -> list[Interval]:
    fields = dict(zip(order, match.group(1, 3, 4), strict=True))
    return [
        period
        for year in _expand_year(fields["y"])
        for period in build_periods(year, int(fields["m"]), int(fields["d"]))
    ]


def _list_field_orders(match: re.Match[str], column: Column) -> list[str]:
    """Return the field orders that fit all of the column's dates with the same separator."""
    if len(match[1]) == 4:
        return ["ymd"]
    orders = ["dmy", "mdy", "ymd"] if match[2] == "-" else ["dmy", "mdy"]
    orders = [order for order in orders if _parse_numeric_date(match, order)]
    fitting = set(orders)
    for value in column.values:
        other = _NUMERIC_DATE.match(value.strip())
        if other and other[2] == match[2] and len(other[1]) < 4:
            fitting &= {order for order in orders if _parse_numeric_date(other, order)}
    return [order for order in orders if order in fitting] or orders


def parse_named_month(text: str, default_year: int | None = None) -> list[Interval]:
    """Parse a date with a month name; without a year it requires `default_year`."""
    if not re.search(r"[^\W\d]{3}", text):
        return []
    names = _load_calendar_names()
    tokens = re.findall(r"\d+|[^\W\d]+", re.sub(r"(?<=\d)(?:st|nd|rd|th|er)\b", "", text))
    words = [
        token for token in tokens if not token.isdecimal() and token not in ("of", "the", "de")
    ]
    months = [names.get(word) for word in words if names.get(word) != 0]
    if len(months) != 1 or not (month := months[0]):
        return []
    match [token for token in tokens if token.isdecimal()]:
        case [year] if len(year) == 4:
            return build_periods(int(year), month)
        case [] if default_year:
            return build_periods(default_year, month)
        case [day] if default_year:
            return build_periods(default_year, month, int(day))
        # "March 5-10" is two days, not a day and a year.
        case [first, second] if not re.search(r"(?<!\d)\d\d? ?[-/&] ?\d\d?(?!\d)", text):
            day, year = (second, first) if len(first) == 4 else (first, second)
            return [p for full in _expand_year(year) for p in build_periods(full, month, int(day))]
    return []


def _parse_years(text: str) -> list[Interval]:
    """Parse a year, a decade or a century, or a range of years or centuries."""
    text, bc_count = re.subn(r" ?\bb\.? ?c\b\.?(?:e\.?)?|(?<=\d)bce?\b", "", text)
    text, ad_count = re.subn(r" ?\b(?:a\.? ?d|c\.?e)\b\.? ?", "", text)
    ordinal = r"(\d\d?)(?:st|nd|rd|th)"
    if bc_count and ad_count:
        return []
    if match := re.fullmatch(rf"{ordinal}(?:[-/]{ordinal})?[ -](?:century|centuries|c\.?)", text):
        first, last = int(match[1]) * 100, int(match[2] or match[1]) * 100
        first, last = (-first, 99 - last) if bc_count else (first - 100, last - 1)
    elif not bc_count and (match := re.fullmatch(r"'?(\d0|\d{3}0)'?s", text)):
        first = int(match[1])
        if first < 100:
            starts = [1900 + first] + [2000 + first] * (first < 30)
            return [build_year_range(start, start + 9) for start in starts]
        # "the 1800s" is a century, but "the 1900s" is often a decade.
        spans = [9] if first % 100 else [99] if first < 1900 else [9, 99]
        return [build_year_range(first, first + span) for span in spans]
    elif match := re.fullmatch(r"(-?[1-9]\d{0,3})(?: ?(?:[-/]|to) ?(\d{1,4}))?", text):
        start, end = match[1], match[2] or match[1]
        if bc_count:
            first, last = -int(start), -int(end)
        else:
            first, last = int(start), int(start[: -len(end)] + end)
            if len(end) == 2 and last + 100 - first <= 10 and last < first:  # "1999-00"
                last += 100
    else:
        return []
    return [build_year_range(first, last)] if first <= last else []


def parse_periods(text: str, column: Column) -> list[Interval]:
    """Return every interpretation of the absolute date or period in normalized `text`."""
    text = re.sub(_TIME_SUFFIX, "", text)
    text = re.sub(r"^((?:19|20)\d\d)(\d\d)(\d\d)$", r"\1-\2-\3", text)
    text = re.sub(r"^(\d{4})年(\d+)月(\d+)日$", r"\1-\2-\3", text)
    if match := _NUMERIC_DATE.fullmatch(text):
        orders = _list_field_orders(match, column)
        return [period for order in orders for period in _parse_numeric_date(match, order)]
    if match := re.fullmatch(r"(\d\d?)[-/.](\d{4})", text):
        return build_periods(int(match[2]), int(match[1]))
    if match := re.fullmatch(r"(\d{4})[-/](\d\d)", text):  # "2005-06" is a month or two years
        return build_periods(int(match[1]), int(match[2])) + _parse_years(text)
    return _parse_years(text) or parse_named_month(text)


def _parse_qualified_periods(text: str, column: Column) -> list[Interval]:
    text = re.sub(r"\b(?:early|mid|late|dated|made)[ -]", "", text)
    text, event_count = re.subn(_EVENT, "", text)
    text, circa_count = re.subn(
        rf"(?<![\w.])(?:{APPROXIMATION}|c ?|probably )(?=\d)|\(?\?\)?", "", text
    )
    qualifier, _, remainder = text.partition(" ")
    if qualifier in ("before", "by"):
        return [Interval(-math.inf, period.high) for period in parse_periods(remainder, column)]
    if qualifier == "after":
        return [Interval(period.low, math.inf) for period in parse_periods(remainder, column)]
    periods = parse_periods(text.strip(), column)
    if not periods and len(ends := re.split(r" (?:-|to|or) ", text)) == 2:
        starts, stops = (parse_periods(end, column) for end in ends)
        periods = [Interval(a.low, b.high) for a in starts for b in stops if a.low <= b.high]
    # A work is made some time before it is exhibited or published.
    low_margin = CIRCA_YEARS * YEAR_MULTIPLIER * bool(circa_count or event_count)
    high_margin = CIRCA_YEARS * YEAR_MULTIPLIER * bool(circa_count)
    return [Interval(period.low - low_margin, period.high + high_margin) for period in periods]


@lru_cache(maxsize=1024)
def parse_date_cell(cell: str, column: Column) -> tuple[Interval, ...]:
    """Return every interpretation of `cell`; an empty tuple if it is no date."""
    text = normalize_value_text(cell)
    if "century" in text:
        text = replace_number_words(text)
    # Without a month, an era or a full date, only the column tells a year from a number.
    if not _is_explicit_date(text) and not _is_year_column(column, text):
        return ()
    parts = [_parse_qualified_periods(part, column) for part in re.split(r", (?=\D)", text)]
    if not all(parts):
        return tuple(parse_periods(text, column))
    return tuple(period for part in parts for period in part)


def _is_explicit_date(text: str) -> bool:
    if re.search(rf"century|\db\.?c|\b(?:b\.?c|a\.?d|bce)\b|\d{{3}}0'?s|{_EVENT}|年", text):
        return True
    if match := _NUMERIC_DATE.match(text):
        return match[2] == "/" or bool(
            re.fullmatch(r"\d{4}\D.+|.+\D\d{4}|\d\d(\D\d\d){2}", match[0])
        )
    return any(map(is_month_name, re.findall(r"[^\W\d]{3,}", text)))


def _is_year_column(column: Column, text: str) -> bool:
    if column.match_heading(_QUANTITY_HEADING) and not column.match_heading("date"):
        return False
    values = {text, *map(normalize_value_text, column.list_values())}
    years = [value for value in values if re.search(r"(?<!\d)(?:1\d|20)\d\d(?!\d)", value)]
    if column.match_heading(_DATE_HEADING):
        return bool(years) or re.fullmatch(r"(?:19|20)\d{6}", text) is not None
    if text not in years:
        return False
    if re.match(r"c(?:a|irca)?\.? ?\d{4}\b", text) or any(map(_is_explicit_date, years)):
        return True
    # Round numbers in this range are more often wattages or capacities.
    is_irregular = any(not year.endswith("0") for year in years)
    return is_irregular and len(years) == len(values) >= 5 and all(len(y) == 4 for y in years)
