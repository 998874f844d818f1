"""Type inference for cells, and evaluation of a condition on a typed cell."""

import datetime
import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache

from vkmn.reasoning.date_conditions import evaluate_date_condition
from vkmn.reasoning.operators import Operator
from vkmn.reasoning.quantity_conditions import evaluate_quantity_condition
from vkmn.reasoning.values.columns import Column
from vkmn.reasoning.values.dates import parse_date_cell
from vkmn.reasoning.values.flags import parse_flag
from vkmn.reasoning.values.lists import is_empty_list, is_placeholder
from vkmn.reasoning.values.numerals import normalize_value_text
from vkmn.reasoning.values.quantities import parse_quantity_cell
from vkmn.reasoning.values.times import evaluate_time_condition, parse_time_cell

__all__ = ["Column", "Computation", "ValueType", "evaluate_condition", "infer_value_type"]

MAX_VALUE_LENGTH = 80
_IDENTIFIER_HEADING = re.compile(
    r"\b(?:id|sku|ean|upc|gtin|isbn|barcode|code|zip|postcode|phone|telephone|tel|fax|address"
    r"|(?:phone|part|model|serial|object|accession|order|item) (?:number|no))\W*$"
)
_COMPARATIVE = re.compile(r"\b(?:than|under|over|above|below|least|most|before|after|since|or)\b")
_SYMBOLS = {
    Operator.LT: "<",
    Operator.LE: "≤",
    Operator.GT: ">",
    Operator.GE: "≥",
    Operator.IS: "=",
    Operator.IS_NOT: "≠",
    Operator.BETWEEN: "within",
}


class ValueType(StrEnum):
    FLAG = "flag"
    QUANTITY = "quantity"
    DATE = "date"
    TEXT = "text"


@dataclass(frozen=True)
class Computation:
    """The condition that was tested, as `description`, and whether it holds."""

    result: bool
    description: str


def _is_quantity(cell: str, column: Column) -> bool:
    if len(cell) > MAX_VALUE_LENGTH:
        return False
    if parse_time_cell(cell) is not None:
        return not column.match_heading("duration|length|runtime|ratio|scale|score|pace|lap")
    return any(
        item.low.value <= item.high.value or item.low.unit != item.high.unit
        for item in parse_quantity_cell(cell, column)
    )


@lru_cache(maxsize=1024)
def infer_value_type(cell: str, column: Column) -> ValueType:
    """Return the type of `cell`; codes, placeholders and several measures are TEXT."""
    if len(cell) > MAX_VALUE_LENGTH or is_placeholder(cell):
        return ValueType.TEXT
    if parse_flag(cell, column) is not None:
        return ValueType.FLAG
    if _IDENTIFIER_HEADING.search(column.normalize_heading()):
        return ValueType.TEXT
    if parse_date_cell(cell, column):
        return ValueType.DATE
    if not _is_quantity(cell, column):
        return ValueType.TEXT
    if not re.search(r"[^\W\d]", cell):
        return ValueType.QUANTITY
    # "3M" and "7 Artisans" are names in a column of names.
    values = {cell, *column.list_values()}
    numeric_count = sum(bool(re.search(r"\d", v)) or _is_quantity(v, column) for v in values)
    return ValueType.QUANTITY if 2 * numeric_count >= len(values) else ValueType.TEXT


def _normalize_operand(operand: str) -> str:
    text = re.sub(r"^[\s\"'“(¿¡,:;<>=]+|[\s?!,;:.)]+$", "", normalize_value_text(operand))
    text = re.sub(r"[?!]|,(?= \D)", "", text)
    return text.rstrip("\"'") if operand.lstrip().startswith(('"', "'", "“")) else text


def _evaluate_truth(expected: bool, cell: str, column: Column) -> Computation | None:
    flag = False if is_empty_list(cell, column.heading) else parse_flag(cell, column)
    if flag is not None and not cell[0].isdigit():
        condition = f"= {'yes' if expected else 'no'}"
        if is_empty_list(cell, column.heading):
            condition = "is not empty" if expected else "is empty"
        return Computation(flag == expected, f"{column.heading} {condition}")
    if infer_value_type(cell, column) is ValueType.DATE or parse_time_cell(cell) is not None:
        return None
    return _evaluate_comparison(
        Operator.GT if expected else Operator.LE, cell, column, ["0"], datetime.date.min
    )


def _evaluate_comparison(
    operator: Operator, cell: str, column: Column, operands: Sequence[str], today: datetime.date
) -> Computation | None:
    value_type = infer_value_type(cell, column)
    symbol = _SYMBOLS[operator]
    if value_type is ValueType.TEXT:
        return None
    if value_type is ValueType.DATE:
        outcome = evaluate_date_condition(
            operator, parse_date_cell(cell, column), column, operands, today
        )
        symbol = {"=": "within", "≠": "outside"}.get(symbol, symbol)
    elif (minutes := parse_time_cell(cell)) is not None:
        outcome = evaluate_time_condition(operator, minutes, operands)
    else:
        outcome = evaluate_quantity_condition(operator, cell, column, operands)
        quantities = parse_quantity_cell(cell, column)
        if quantities and quantities[0].low != quantities[0].high:
            symbol = {"=": "includes", "≠": "excludes"}.get(symbol, symbol)
    return outcome and Computation(outcome[0], f"{column.heading} {cell} {symbol} {outcome[1]}")


def evaluate_condition(
    operator: Operator, cell: str, column: Column, operands: Sequence[str], today: datetime.date
) -> Computation | None:
    """Test `cell` against `operands`; return None for text or an undetermined result."""
    cell = cell.strip()
    if operator in (Operator.TRUE, Operator.FALSE):
        return _evaluate_truth(operator is Operator.TRUE, cell, column)
    if operator in (Operator.PAST, Operator.FUTURE):
        if infer_value_type(cell, column) is not ValueType.DATE:
            return None
        operator = Operator.LT if operator is Operator.PAST else Operator.GT
        return _evaluate_comparison(operator, cell, column, ["today"], today)
    texts = [text for operand in operands if (text := _normalize_operand(operand))]
    max_count = 2 if operator is Operator.BETWEEN else 1
    if operator not in _SYMBOLS or not 1 <= len(texts) <= max_count:
        return None
    if any(len(text) > MAX_VALUE_LENGTH for text in texts):
        return None
    if operator in (Operator.IS, Operator.IS_NOT):
        if _COMPARATIVE.search(texts[0]):  # the operand contradicts the operator
            return None
        if texts[0] in ("yes", "true", "no", "false") and parse_flag(cell, column) is not None:
            expected = (texts[0] in ("yes", "true")) == (operator is Operator.IS)
            return _evaluate_truth(expected, cell, column)
    return _evaluate_comparison(operator, cell, column, texts, today)
