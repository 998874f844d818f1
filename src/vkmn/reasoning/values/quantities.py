"""Parsing of numbers, money and measures, in cells and in operands."""

import math
import re
from dataclasses import dataclass, replace
from functools import lru_cache

from vkmn.reasoning.values.columns import MEASURE_HEADING, MONEY_HEADING, Column
from vkmn.reasoning.values.numerals import (
    AMBIGUOUS_NUMBER,
    APPROXIMATION,
    NUMBER,
    find_decimal_marks,
    normalize_value_text,
    parse_number,
    replace_number_words,
)
from vkmn.reasoning.values.units import (
    COUNT,
    MONEY,
    Unit,
    convert_value,
    find_heading_unit,
    find_unit,
    round_value,
)

_SCALES = {"k": 1e3, "grand": 1e3, "m": 1e6, "mn": 1e6, "mio": 1e6, "bn": 1e9, "dozen": 12}
_AMOUNT = re.compile(
    rf"(?P<sign>[-+]?)(?:(?P<currency>(?:us|r)?[$£€¥₹₩₽₺]|[a-z]{{2,3}}\.?) ?)?(?P<inner_sign>-?)"
    rf"(?P<number>{NUMBER})(?: ?(?P<scale>k|grand|mn|mio|bn|dozen)\b(?!/))?"
    r"(?P<gap>[ -]?)(?P<unit>\D*|[a-z ]+[23])"
)
_REWRITES = (
    (r"\(type: ([a-z ]+)\)", r"\1"),
    (r"(?<=\d)[,.:]-(?!\d)", ""),
    (r"\b(?:minus|negative) ", "-"),
    (r"\bper cent\b", "percent"),
    (r"(?<=\d) ?(?:/|out of) ?(?:5|10|100)(?= stars?$|$)", ""),
    (r"^(?:pack|box|set|case) of (\d+)$", r"\1 pack"),
    (r"(?<=[a-z]{3})[ -]old\b|(?<=\d) (?:left in stock|in stock|left|available)$| each$", ""),
    (r"^(\d) ?(?:'|ft|foot|feet) ?(\d\d?)$", r"\1 ft \2 in"),
)
_OPEN_RANGES = (
    (r"(?:>=|≥|at least|from|min\.?) ?(.+)|(.+?) (?:and|or|&) (?:up|over|above|more|older)", 1, 0),
    (r"(.*\d)\+(\D*)|(.+)\+", 1, 0),
    (r"(?:<=|≤|up to|at most|max\.?) ?(.+)", -1, 0),
    (r"(?:>|over|above|more than) ?(.+)", 1, 1),
    (r"(?:<|under|below|less than) ?(.+)", -1, 1),
)


@dataclass(frozen=True)
class Amount:
    value: float
    unit: Unit | None
    scale: float = 1  # the multiplier ("million") already applied to value


@dataclass(frozen=True)
class Quantity:
    """One interpretation of a text; `low` equals `high` unless it is a range."""

    low: Amount
    high: Amount
    is_approximate: bool = False
    denominator: str = ""  # "night" in "£50 per night"


def _parse_amount(text: str, decimal_mark: str, is_money: bool) -> Amount | None:
    match = _AMOUNT.fullmatch(text)
    if not match or re.match(r"0\d|\d{12}", match["number"]):  # a code, not a number
        return None
    value = parse_number(match["number"], decimal_mark)
    currency = find_unit(match["currency"] or "")
    if value is None or (match["currency"] and (not currency or currency.dimension != MONEY)):
        return None
    name, scale = match["unit"].strip(" ."), _SCALES.get(match["scale"], 1)
    if currency or is_money:
        if name == "m":
            name, scale = "", _SCALES["m"]
        name = {"pound": "£", "pounds": "£", "c": "¢"}.get(name, name)
    unit = find_unit(name)
    if name and not unit:
        if not (match["gap"] or match["scale"]) or not re.fullmatch(r"[^\W\d_]{3,}", name):
            return None
        unit = Unit(COUNT, name.removesuffix("s"))
    if currency and unit and not currency.currency_codes & unit.currency_codes:
        return None
    sign = -1 if "-" in match["sign"] + match["inner_sign"] else 1
    return Amount(round_value(sign * value * scale), unit or currency, scale)


def _parse_compound_amount(text: str, decimal_mark: str, is_money: bool) -> Amount | None:
    """Parse one amount, or the sum in "5 ft 10 in" and "1 h 30 min"."""
    if amount := _parse_amount(text, decimal_mark, is_money):
        return amount
    match = re.fullmatch(r"(\d+ ?[a-z']+?) ?(?:and )?(\d[\d.]* ?[a-z\"']+)", text)
    if not match:
        return None
    major, minor = (_parse_amount(part, decimal_mark, is_money) for part in match.groups())
    if not (major and minor and major.unit and minor.unit):
        return None
    ratio = convert_value(1, major.unit, minor.unit)
    if ratio is None or ratio <= max(minor.value, 1):
        return None
    return Amount(round_value(major.value * ratio + minor.value), minor.unit)


def _parse_bounds(text: str, decimal_mark: str, is_money: bool) -> tuple[Amount, Amount] | None:
    if amount := _parse_compound_amount(text, decimal_mark, is_money):
        return amount, amount
    for pattern, direction, is_strict in _OPEN_RANGES:
        match = re.fullmatch(pattern, text)
        if match and (bound := _parse_amount("".join(match.groups("")), decimal_mark, is_money)):
            limit = replace(bound, value=direction * math.inf)
            bound = replace(bound, value=bound.value + direction * is_strict * 1e-6)
            return (bound, limit) if direction > 0 else (limit, bound)
    match = re.fullmatch(r"(.+?)(?: to | ?- ?)(.+)", text)
    if not match:
        return None
    low, high = (_parse_compound_amount(part, decimal_mark, is_money) for part in match.groups())
    if not (low and high):
        return None
    if low.scale == 1 and low.value * high.scale <= high.value:  # "1 to 2 million"
        low = replace(low, value=low.value * high.scale)
    return replace(low, unit=low.unit or high.unit), replace(high, unit=high.unit or low.unit)


def _parse_text(text: str, decimal_mark: str, is_money: bool) -> list[Quantity]:
    for pattern, replacement in _REWRITES:
        text = re.sub(pattern, replacement, text)
    text, approximation_count = re.subn(rf"^{APPROXIMATION}| \(?approx\.?\)?$", "", text)
    pack_size, denominator = 1, ""
    if rate := re.fullmatch(r"(.+?)(?: per | an? |(?<!km)(?<!\dm)(?<! m) ?/ ?)([a-z]+)", text):
        text, denominator = rate.groups()
    if multipack := re.fullmatch(r"([1-9]\d{0,2}) ?x ?(.+)", text):
        pack_size, text = int(multipack[1]), multipack[2]
    bounds = _parse_bounds(text, decimal_mark, is_money)
    if not bounds:
        return []
    low, high = bounds
    quantity = Quantity(low, high, approximation_count > 0, denominator)
    if not multipack:
        return [quantity]
    # "126 x 180 mm" is two measures, whereas "6 x 330 ml" means one can or the total.
    if low != high or not low.unit or low.unit.dimension not in ("mass", "volume"):
        return []
    total = replace(low, value=round_value(low.value * pack_size))
    return [quantity, replace(quantity, low=total, high=total)]


def parse_quantities(
    text: str, column: Column, *, is_money: bool, is_operand: bool = False
) -> list[Quantity]:
    """Return every interpretation of normalized `text`; an empty list if it is no quantity."""
    marks = {"."}
    if ambiguous := AMBIGUOUS_NUMBER.search(text):
        column_marks = find_decimal_marks(column.values)
        if column_marks and not is_operand:
            marks = column_marks
        elif ambiguous[0].endswith(",000"):
            marks = {"."}
        elif "," in column_marks or (ambiguous[1] == "." and (is_money or ambiguous[2] == "000")):
            marks = {".", ","}
    return [quantity for mark in sorted(marks) for quantity in _parse_text(text, mark, is_money)]


def is_money_column(column: Column) -> bool:
    """Return whether the heading or a currency symbol shows that `column` holds money."""
    if re.search(r"[$£€¥₹]|\bkr\b", " ".join([column.heading, *column.values])):
        return True
    return column.match_heading(MONEY_HEADING) and not column.match_heading(MEASURE_HEADING)


@lru_cache(maxsize=1024)
def parse_quantity_cell(cell: str, column: Column) -> tuple[Quantity, ...]:
    """Return every interpretation of `cell`, with the heading's unit as the default."""
    heading = column.normalize_heading()
    if re.search(r"thousands|[mb]illions?\b|\b000s?\b|[$£€] ?(?:k|m|bn)\b|\(k\)", heading):
        return ()  # an operand may or may not be on the heading's scale
    is_money = is_money_column(column)
    text = replace_number_words(normalize_value_text(cell))
    label, _, value = text.rpartition(": ")
    # Any other label may name a measure that the question is not about.
    if label in ("size", "quantity", heading):
        text = value
    if re.fullmatch(r"\d+/\d+", text) and column.match_heading("size|age"):  # two sizes
        return ()
    if is_money and text == "free":
        text = "0"
    quantities = parse_quantities(text, column, is_money=is_money)
    if not quantities or quantities[0].low.unit:
        return tuple(quantities)
    unit = find_heading_unit(column)
    if is_money and unit and unit.dimension != MONEY:
        unit = find_unit("£") if unit.name == "pound" else unit if "%" in heading else None
    if is_money and not unit:
        symbols = set(re.findall(r"[$£€¥₹]|\bkr\b", " ".join(column.values)))
        unit = find_unit(symbols.pop()) if len(symbols) == 1 else None
    return tuple(
        replace(item, low=replace(item.low, unit=unit), high=replace(item.high, unit=unit))
        for item in quantities
    )
