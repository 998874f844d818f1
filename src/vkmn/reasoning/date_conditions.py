"""Conditions on date cells."""

import datetime
import re
from collections.abc import Sequence
from itertools import product

from vkmn.reasoning.operators import Operator
from vkmn.reasoning.values.columns import Column
from vkmn.reasoning.values.dates import (
    EXPIRY_HEADING,
    YEAR_MULTIPLIER,
    build_periods,
    build_year_range,
    encode_date,
    parse_named_month,
    parse_periods,
)
from vkmn.reasoning.values.intervals import Interval, compare_intervals, get_unanimous_result
from vkmn.reasoning.values.numerals import LANGUAGES, replace_number_words

# An allowlist, because "early", "around" or "Christmas" changes the period that follows it.
_FILLER_WORDS = (
    r"(?:before|after|by|on|in|at|from|since|until|till|during|between|and|or|than|the|of|to|is|it"
    r"|for|over|under|more|less|older|newer|earlier|later|prior|made|built|painted|dated?|expires?"
    r"|created|acquired|bought|born|published|released|fresh|valid"
    r"|good|still|yet|already|please|old|vor|nach|im|avant|après|en|antes|de)"
)
_EDGE_WORDS = re.compile(rf"^(?:{_FILLER_WORDS} )+(?:year (?=\d))?|(?: {_FILLER_WORDS})+$")
_DURATION = re.compile(
    r"(?:(within|next|last|past) (?:the )?(?:(next|last|past) )?)?(\d{1,5}|an?) "
    r"(day|week|fortnight|month|year|decade|century|centurie)s?( ago| from now| from today)?"
)
_DAY_COUNTS = {"day": 1, "week": 7, "fortnight": 14}
_MONTH_COUNTS = {"month": 1, "year": 12, "decade": 120, "century": 1200, "centurie": 1200}
_DECADES = ["twent", "thirt", "fort", "fift", "sixt", "sevent", "eight", "ninet"]
_MEMBERSHIP_OPERATORS = (Operator.IS, Operator.IS_NOT)


def _shift_date(today: datetime.date, count: int, unit: str) -> float:
    if unit in _DAY_COUNTS:
        ordinal = today.toordinal() + count * _DAY_COUNTS[unit]
        return encode_date(datetime.date.fromordinal(max(ordinal, 1)))
    year, month = divmod(today.year * 12 + today.month - 1 + count * _MONTH_COUNTS[unit], 12)
    [period] = build_periods(year, month + 1)
    return min(period.low + today.day - 1, period.high)


def _resolve_duration(
    match: re.Match[str], directions: list[int], operator: Operator, today: datetime.date
) -> list[Interval]:
    """Return the date that is the duration away from `today`, or the window up to it."""
    window, count, unit, suffix = match[2] or match[1], match[3], match[4], match[5]
    if window in ("last", "past") or suffix == " ago":
        directions = [-1]
    elif window == "next" or suffix:
        directions = [1]
    length = int(count) if count.isdecimal() else 1
    dates = [_shift_date(today, direction * length, unit) for direction in directions]
    if operator not in _MEMBERSHIP_OPERATORS:
        return [Interval(date, date) for date in dates]
    # "100 years old" does not mean to the day, so only a window has members.
    return [Interval(*sorted((date, encode_date(today)))) for date in dates if window]


def _resolve_yearless_date(
    text: str, cell: Interval, operator: Operator, today: datetime.date
) -> list[Interval]:
    """Return "March" or "5 March" in the cell's year and in the years adjacent to `today`."""
    now = encode_date(today)
    nearby = [p for offset in (-1, 0, 1) for p in parse_named_month(text, today.year + offset)]
    upcoming = [period for period in nearby if period.high >= now][:1]
    if not upcoming or not cell.high - cell.low < YEAR_MULTIPLIER:
        return []
    periods = parse_named_month(text, int(cell.low // YEAR_MULTIPLIER))
    if cell.high >= now:
        return periods + upcoming
    if operator in _MEMBERSHIP_OPERATORS:
        return periods
    return periods + [period for period in nearby if period.low <= now][-1:] + upcoming


def _resolve_relative_date(text: str, today: datetime.date) -> list[Interval]:
    """Resolve "tomorrow", "next week" or "this year" to a calendar period."""
    if text in ("today", "now", "tonight"):
        return build_periods(today.year, today.month, today.day)
    if re.search(r"\d", text):
        return []
    from dateparser.date import DateDataParser

    base = datetime.datetime.combine(today, datetime.time(12))
    settings = {"RELATIVE_BASE": base, "PARSERS": ["relative-time"], "TIMEZONE": "UTC"}
    parsed = DateDataParser(languages=list(LANGUAGES), settings=settings).get_date_data(text)
    if parsed.date_obj is None or parsed.date_obj.time() != base.time():
        return []
    date = parsed.date_obj.date()
    if parsed.period == "year":
        return [build_year_range(date.year, date.year)]
    if parsed.period == "week":
        monday = date - datetime.timedelta(date.weekday())
        return [Interval(encode_date(monday), encode_date(monday + datetime.timedelta(6)))]
    return build_periods(date.year, date.month, None if parsed.period == "month" else date.day)


def _resolve_operand(
    operand: str, cell: Interval, column: Column, operator: Operator, today: datetime.date
) -> list[Interval]:
    """Return every period that `operand` may denote."""
    text = re.sub(r"^(1\d|20) (\d\d)$", r"\1\2", _EDGE_WORDS.sub("", replace_number_words(operand)))
    if text.endswith("ies") and text[:-3] in _DECADES:
        text = f"{_DECADES.index(text[:-3]) + 2}0s"
    if text in ("this century", "last century"):
        text = f"{today.year // 100 + (text == 'this century')}th century"
    if match := _DURATION.fullmatch(text):
        directions = [-1] if cell.low <= encode_date(today) else [1]
        if re.search(r"\bin (?:\S+ ){1,3}(?:day|week|month|year)", operand):
            directions = [1]
        elif column.match_heading(EXPIRY_HEADING):
            directions.append(1)
        return _resolve_duration(match, directions, operator, today)
    if (
        re.fullmatch(r"\d{1,3}(?: ?(?:[-/]|to) ?\d+)?", text)
        and cell.high >= 1000 * YEAR_MULTIPLIER
    ):
        return []  # an age, an abbreviated year, or a day and a month
    periods = parse_periods(text, column)
    if "century" in text and 0 < cell.low <= cell.high < cell.low + YEAR_MULTIPLIER:
        # The year 1900 is in the 19th or the 20th century, by convention.
        periods += [
            Interval(period.low + YEAR_MULTIPLIER, period.high + YEAR_MULTIPLIER)
            for period in periods
        ]
    return (
        periods
        or _resolve_yearless_date(text, cell, operator, today)
        or _resolve_relative_date(text, today)
    )


def _format_period(period: Interval) -> str:
    (first_year, first_day), (last_year, last_day) = (
        divmod(int(end), YEAR_MULTIPLIER) for end in period
    )
    if (first_day, last_day) == (101, 1231):
        ends = [f"{-year} BC" if year < 0 else str(year) for year in (first_year, last_year)]
    else:
        pairs = ((first_year, first_day), (last_year, last_day))
        ends = [f"{year}-{day // 100:02}-{day % 100:02}" for year, day in pairs]
    return " to ".join(dict.fromkeys(ends))


def evaluate_date_condition(
    operator: Operator,
    periods: Sequence[Interval],
    column: Column,
    operands: Sequence[str],
    today: datetime.date,
) -> tuple[bool, str] | None:
    """Return the result and the operand as parsed, or None if the result is undetermined."""
    if operator is Operator.BETWEEN and len(operands) == 1:
        operands = re.split(r" (?:and|to) |(?<=^\d{4})-(?=\d{4}$)", operands[0])
        if len(operands) != 2:
            return None
    label = " to ".join(_EDGE_WORDS.sub("", operand) for operand in operands)
    if operator in (Operator.LT, Operator.LE, Operator.GT) and label.startswith("end of "):
        # The end of a period follows its last day.
        operands = [re.sub(r"^end of (?:the (?=week|month|year))", "this ", label)]
        operands = [operands[0].removeprefix("end of ")]
        operator = Operator.LE if operator is Operator.LT else operator
    results, descriptions = [], []
    for cell in periods:
        candidates = [_resolve_operand(text, cell, column, operator, today) for text in operands]
        if not all(candidates):
            return None
        for ends in product(*candidates):
            # "November to February" in one year would select the complement.
            if ends[0].low > ends[-1].high and not re.search(r"\d{3}|year", label):
                return None
            target = Interval(min(end.low for end in ends), max(end.high for end in ends))
            results.append(compare_intervals(operator, cell, target))
            descriptions.append(_format_period(target))
    result = get_unanimous_result(results)
    if result is None:
        return None
    return result, label if descriptions[0] == label else f"{label} ({descriptions[0]})"
