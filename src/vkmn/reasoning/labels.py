"""The record reader's input format and output classes, shared by training and inference.

The weights store each head's rows in the order of its enum's members.
"""

from enum import StrEnum
from typing import Any

from vkmn.inputs.text import normalize_relation
from vkmn.reasoning.operators import Operator

NAME_HEADING = "name"
_MAX_CELL_CHARACTERS = 600


class Intent(StrEnum):
    CELL = "cell"  # a value of one thing, or a condition on it
    RECORD = "record"  # every value of one thing
    REVERSE = "reverse"  # the things that have a given value
    AGGREGATE = "aggregate"  # a count, filter or superlative over many things


class Scope(StrEnum):
    """What could answer the question if no column did."""

    VISIBLE = "visible"
    GENERAL = "general"  # common knowledge about the category of thing
    SPECIFIC = "specific"  # only a record of this particular thing


class Verdict(StrEnum):
    """The answer that a text cell entails."""

    YES = "yes"
    NO = "no"
    UNDECIDED = "undecided"


class Tag(StrEnum):
    """The role of a token of the question."""

    OTHER = "other"
    NAME = "name"  # the subject's proper name or id
    DEFINITE_NOUN = "definite_noun"  # `mug` in `the mug`
    DEMONSTRATIVE_NOUN = "demonstrative_noun"  # `mug` in `this mug`
    OPERAND = "operand"
    SEPARATOR = "separator"  # between the parts of a compound question


SUBJECT_TAGS = (Tag.NAME, Tag.DEFINITE_NOUN, Tag.DEMONSTRATIVE_NOUN)
HEADS: dict[str, type[StrEnum]] = {
    "intent": Intent,
    "scope": Scope,
    "tag": Tag,
    "operator": Operator,
    "verdict": Verdict,
}
QUESTION_HEADS = ("intent", "scope")
CELL_HEADS = ("operator", "verdict")
OUTPUT_NAMES = (*QUESTION_HEADS, "tag", "relevance", *CELL_HEADS)


def apply_negation(match: Any, mismatch: Any, negation: Any) -> tuple[Any, Any]:
    """Return P(yes) and P(no), for arrays or tensors. `negation` is P(IS_NOT | IS or IS_NOT).

    The verdict head thus learns only whether the cell matches, and not the question's polarity.
    """
    shift = negation * (mismatch - match)
    return match + shift, mismatch - shift


def format_cell(headings: tuple[str, ...], value: str) -> str:
    """Return a cell as the reader's input. A chain of two facts has two `headings`."""
    # The reader has seen `organic: yes` far more often than `is organic: yes`.
    prefix = "is " if value.lower() in ("yes", "no", "true", "false") else ""
    names = (normalize_relation(heading).removeprefix(prefix) for heading in headings)
    return f"{' > '.join(names)}: {value[:_MAX_CELL_CHARACTERS]}"
