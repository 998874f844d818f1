"""The conditions that a yes-or-no question can put on a cell."""

from enum import StrEnum


class Operator(StrEnum):
    """The condition on the cell under which the answer is yes. An earlier date is less."""

    NONE = "none"  # the question asks for the value
    LT = "lt"
    LE = "le"
    GT = "gt"
    GE = "ge"
    IS = "is"  # equals or lists the operand
    IS_NOT = "is_not"
    BETWEEN = "between"
    TRUE = "true"  # a set flag, a number above zero, or a list with an item
    FALSE = "false"
    PAST = "past"
    FUTURE = "future"
