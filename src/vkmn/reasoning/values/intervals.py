"""Three-valued comparison of a value that is known only to lie in an interval."""

from collections.abc import Iterable
from typing import NamedTuple

from vkmn.reasoning.operators import Operator

_NEGATIONS = {Operator.GE: Operator.LT, Operator.LE: Operator.GT, Operator.IS_NOT: Operator.IS}


class Interval(NamedTuple):
    """A closed interval; either bound may be infinite."""

    low: float
    high: float

    def contains(self, other: Interval) -> bool:
        return self.low <= other.low and other.high <= self.high


def compare_intervals(operator: Operator, cell: Interval, operand: Interval) -> bool | None:
    """Return the result that holds for every point of `cell`, or None if there is none.

    LT and GT test against the whole of `operand`; IS and BETWEEN test for membership.
    """
    if operator in _NEGATIONS:
        result = compare_intervals(_NEGATIONS[operator], cell, operand)
        return None if result is None else not result
    if operator is Operator.LT:
        holds, fails = cell.high < operand.low, cell.low >= operand.low
    elif operator is Operator.GT:
        holds, fails = cell.low > operand.high, cell.high <= operand.high
    else:
        holds, fails = operand.contains(cell), cell.high < operand.low or cell.low > operand.high
    return holds if holds or fails else None


def get_unanimous_result(results: Iterable[bool | None]) -> bool | None:
    """Return the result that all interpretations share, or None."""
    distinct = set(results)
    return distinct.pop() if len(distinct) == 1 else None
