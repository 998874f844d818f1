"""Conditions on quantity cells."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

from vkmn.reasoning.operators import Operator
from vkmn.reasoning.values.columns import COUNT_HEADING, MEASURE_HEADING, Column
from vkmn.reasoning.values.intervals import Interval, compare_intervals, get_unanimous_result
from vkmn.reasoning.values.numerals import APPROXIMATION, LANGUAGES, replace_number_words
from vkmn.reasoning.values.quantities import (
    Amount,
    Quantity,
    is_money_column,
    parse_quantities,
    parse_quantity_cell,
)
from vkmn.reasoning.values.units import (
    COUNT,
    MONEY,
    Unit,
    convert_value,
    find_unit,
    get_conversion_tolerance,
)

APPROXIMATION_ERROR = 0.1
_ROUNDING_ERROR = 0.025  # 1 lb is labeled 454 g or 450 g, and 1 GB is 1024 MB
_EQUALITY_OPERATORS = (Operator.IS, Operator.IS_NOT)
# Removing one of these words would change the operand's value.
_MODIFIER = re.compile(
    r"\b(?:twice|double|triple|times|half|quarter|third|squared?|cubic|ago|off|plus|not|few"
    r"|couple|several|per|dozens|hundreds?|thousands?|cheaper|dearer|heavier|lighter)\b"
)
# The pronoun "one", and scale words that would otherwise be taken for count nouns.
_UNSUPPORTED_NUMERAL = re.compile(
    r"\b(?:(?:this|that|other|last|first|the|my) one|[mb]ill?(?:ion(?!\b)|iar|ón|on|jo|h)\w*"
    r"|mil|mille|mila|tausend|tusen|duizend|trillion|lakhs?|crores?)\b"
)
_FILLER_WORD = re.compile(
    r"and|or|the|this|that|is|it|of|for|to|at|on|in|now|please|yet|still|here|each|total|left"
    r"|more|less|fewer|exactly|right|today|long|wide|tall|high|deep|heavy|old|available"
)


def _trim_operand(text: str, *, accepts_inches: bool) -> str | None:
    """Remove the words around the quantity in `text`; return None if one may be significant."""
    if _UNSUPPORTED_NUMERAL.search(text):
        return None
    text = re.sub(r"(?<=\d)-(years?|months?)[ -]olds?\b", r" \1", replace_number_words(text))
    if not re.search(r"\d", text):
        text = re.sub(r"\ban? (\w+)", lambda m: f"1 {m[1]}" if find_unit(m[1]) else m[0], text)
    for language in LANGUAGES[1:-1]:  # text2num has no Swedish
        if not re.search(r"\d", text):
            text = replace_number_words(text, language)
    words = re.sub(r"\b(?:minus|negative) ", "-", text).split()
    indices = [index for index, word in enumerate(words) if re.search(r"\d", word)]
    if not indices:
        return None
    start, end = indices[0], indices[-1] + 1
    if start and (prefix := find_unit(words[start - 1])) and prefix.dimension == MONEY:
        start -= 1
    if end < len(words) and words[end] in ("dozen", "grand", "k", "mn", "mio", "bn"):
        end += 1
    tail = words[end:]
    if tail[1:] and (find_unit(" ".join(tail[:2])) or tail[:2] == ["per", "cent"]):
        end += 2
    elif tail[:1] == ["in"]:
        end += accepts_inches
    elif tail and tail[0] not in ("per", "a", "an") and not _FILLER_WORD.fullmatch(tail[0]):
        # An unknown word is a count noun, unless the number already has a unit.
        is_bare = not re.search(r"[$£€%]|\d[a-jl-z]", " ".join(words[start:end]))
        end += is_bare or len(tail[0]) < 3 or find_unit(tail[0]) is not None
    if words[end + 1 :] and words[end] in ("per", "a", "an"):
        end += 2
    if _MODIFIER.search(" ".join(words[:start] + words[end:])) or any(
        find_unit(word) for word in words[end:] if not _FILLER_WORD.fullmatch(word)
    ):
        return None
    approximation = re.search(rf"(?:^| )({APPROXIMATION})$", " ".join(words[:start]))
    return ("about " if approximation else "") + " ".join(words[start:end])


def _can_assume_unit(column: Column, unit: Unit) -> bool:
    """Return whether a number with no unit in `column` can be taken to be in `unit`."""
    if unit.name == "percent":
        # A column of fractions may store 20% as 0.2.
        is_fractional = all(re.match(r"0|1(?:\.0*)?$", value) for value in column.list_values())
        return not is_fractional and not is_money_column(column)
    if column.match_heading(MEASURE_HEADING):
        return False
    if unit.dimension == MONEY:
        return is_money_column(column) or not column.match_heading("stock|qty|quantity|count")
    return unit.dimension == COUNT and (
        column.match_heading(COUNT_HEADING) or not is_money_column(column)
    )


def _convert_amount(amount: Amount, target: Unit | None, column: Column) -> float | None:
    if amount.unit is None or math.isinf(amount.value):
        return amount.value
    if target:
        return convert_value(amount.value, amount.unit, target)
    major_unit = replace(amount.unit, scale=1)
    is_accepted = _can_assume_unit(column, amount.unit)
    return convert_value(amount.value, amount.unit, major_unit) if is_accepted else None


def _convert_quantity(quantity: Quantity, target: Unit | None, column: Column) -> Interval | None:
    low, high = (_convert_amount(end, target, column) for end in (quantity.low, quantity.high))
    return None if low is None or high is None else Interval(low, high)


def _widen_interval(interval: Interval, error: float) -> Interval:
    if not error:
        return interval
    low, high = interval
    return Interval(low - abs(low) * error, high + abs(high) * error)


def _compare_quantities(
    operator: Operator, cell: Quantity, operand: Quantity, column: Column
) -> bool | None:
    unit, source = cell.low.unit, operand.low.unit
    value, target = (_convert_quantity(item, unit, column) for item in (cell, operand))
    if value is None or target is None or value.low > value.high:
        return None
    target = Interval(min(target), max(target))
    if math.isinf(target.high) and operator not in (Operator.GE, *_EQUALITY_OPERATORS):
        return None  # "more than 3+"
    if operand.denominator not in ("", cell.denominator, *column.normalize_heading().split()):
        return None
    error = APPROXIMATION_ERROR * cell.is_approximate
    if unit and source and unit.dimension not in (MONEY, COUNT) and unit != source:
        error = max(error, get_conversion_tolerance(source, unit))
        exponent = math.log10(abs(convert_value(1, source, unit) or 1))
        is_rounded = unit.dimension == "data" or not (exponent.is_integer() or value == target)
        if operator in _EQUALITY_OPERATORS and is_rounded and unit.dimension != "time":
            error = max(error, _ROUNDING_ERROR)
    if operator in _EQUALITY_OPERATORS and value.low < value.high and value.contains(target):
        # An age range lists the admissible values; any other range bounds one unknown value.
        noun = unit.name if unit else ""
        if value == target or noun == "player" or column.match_heading("age|player"):
            return operator is Operator.IS
    value = _widen_interval(value, error)
    errors = [0.0]
    if operand.is_approximate and operator in _EQUALITY_OPERATORS:
        errors = [APPROXIMATION_ERROR / 2, APPROXIMATION_ERROR * 2]
    elif operand.is_approximate:
        errors = [0, APPROXIMATION_ERROR]
    return get_unanimous_result(
        compare_intervals(operator, value, _widen_interval(target, margin)) for margin in errors
    )


def evaluate_quantity_condition(
    operator: Operator, cell: str, column: Column, operands: Sequence[str]
) -> tuple[bool, str] | None:
    """Return the result and the operand as parsed, or None if the result is undetermined."""
    quantities = parse_quantity_cell(cell, column)
    if not quantities:
        return None
    unit = quantities[0].low.unit
    accepts_inches = unit.dimension == "length" if unit else column.match_heading(MEASURE_HEADING)
    texts = [_trim_operand(operand, accepts_inches=accepts_inches) for operand in operands]
    if None in texts:
        return None
    text = " to ".join(filter(None, texts))
    if operator is Operator.BETWEEN:
        text = text.replace(" and ", " to ")
    is_money = unit.dimension == MONEY if unit else is_money_column(column)
    targets = parse_quantities(text, column, is_money=is_money, is_operand=True)
    if operator is Operator.BETWEEN and any(target.low == target.high for target in targets):
        return None
    if unit and unit.scale != 1 and any(re.search(r"[$£€]", value) for value in column.values):
        # Beside "£1.20", a bare operand for "80p" may be in pounds or in pence.
        major_unit = replace(unit, scale=1)
        targets += [
            Quantity(Amount(target.low.value, major_unit), Amount(target.high.value, major_unit))
            for target in targets
            if not target.low.unit
        ]
    result = get_unanimous_result(
        _compare_quantities(operator, quantity, target, column)
        for quantity in quantities
        for target in targets
    )
    return None if result is None else (result, text)
