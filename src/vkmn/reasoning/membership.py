"""Lexical evidence on whether a text cell lists an operand."""

import re
from enum import Enum, auto
from functools import lru_cache

from vkmn.inputs.text import (
    normalize_relation,
    normalize_text,
    strip_plural_suffix,
    tokenize_content_words,
)
from vkmn.reasoning import categories
from vkmn.reasoning.comparison import Column
from vkmn.reasoning.values.lists import is_empty_list, split_items

# A hedge qualifies the rest of its cell. A wrong `no` beside one can be an allergen, so this
# does not depend on the reader's verdict.
_HEDGE = re.compile(
    r"\b(may|might|could|traces?|possibl[ey]|probabl[ey]|attributed|unconfirmed|spuren|spår"
    r"|sporen|trazas|tracce)\b(?! \d)",
    re.IGNORECASE,
)
_NEGATION = re.compile(r"\b(no|not|non|never|without|except|free)\b", re.IGNORECASE)
_ARTICLE = re.compile(r"^(?:the|an?|any|some) (?=\w)", re.IGNORECASE)
# Signs and decimals are part of a token: `B+`, `C#`, `-5`, `1.5`.
_TOKEN = re.compile(r"(?:(?<!\w)-)?\d+(?:[.,]\d+)*(?:\+(?!\w))?|[^\W\d_]+(?:[+#-]+(?![\w+#-]))?")
_MIN_SUFFIX_LENGTH = 3


class Membership(Enum):
    LISTED = auto()
    EMPTY_LIST = auto()
    OTHER_NAME = auto()  # the cell is one name or code, and the operand is a different one
    OTHER_VALUE = auto()  # the operand is not in the cell, but is a value of the same type
    HEDGED = auto()
    UNDETERMINED = auto()


def classify_membership(operand: str, value: str, column: Column) -> Membership:
    heading = normalize_relation(column.heading)
    if _HEDGE.search(heading):
        return Membership.HEDGED
    unhedged = _HEDGE.split(value)[0]
    is_negated = _NEGATION.search(heading) or re.search(r"\bfree\W*$", value, re.IGNORECASE)
    # A final `free` covers every item before it, as in `gluten and dairy free`.
    unqualified = "" if is_negated else _NEGATION.split(unhedged)[0]
    key = get_item_key(operand, heading)
    items = [unqualified, *split_items(unqualified)]
    if unqualified != value and not re.search(r"[,;|.\n]\s*$", unqualified):
        items = items[1:-1]  # the qualifier belongs to the last item, as in `nut-free`
    if key and key in {get_item_key(item, heading) for item in items}:
        return Membership.LISTED
    named = categories.get_named_categories(operand)
    if any(named & categories.get_containing_categories(item) for item in items):
        return Membership.LISTED
    if _NEGATION.search(heading) or unhedged != value:
        return Membership.HEDGED
    if key and is_empty_list(value, column.heading):
        return Membership.EMPTY_LIST
    value_key = get_item_key(value, heading)
    if not key or key <= value_key or value_key <= key or unqualified != value:
        return Membership.UNDETERMINED
    if contains_operand(value, operand):
        return Membership.UNDETERMINED
    operand_categories = categories.get_containing_categories(operand)
    # `butter biscuit` may be dairy, and `nuts` may be almonds.
    if any(
        named & categories.get_mentioned_categories(item)
        or operand_categories & categories.get_named_categories(item)
        for item in items[1:]
    ):
        return Membership.UNDETERMINED
    is_other_value = is_column_item(operand, column)
    has_digits = all(any(map(str.isdigit, text)) for text in (operand, value))
    is_name = len(value.split()) > 1 and value.istitle() and len(split_items(value)) == 1
    if (is_other_value and is_name) or (has_digits and len(key) == len(value_key)):
        return Membership.OTHER_NAME
    groups = {category.group for category in operand_categories}
    is_same_group = all(
        any(category.group in groups for category in categories.get_containing_categories(item))
        for item in items[1:]
    )
    are_names = operand.istitle() and value[:1].isupper() and key.isdisjoint(value_key)
    is_comparable = is_other_value or is_same_group or (are_names and len(key) > 1)
    return Membership.OTHER_VALUE if is_comparable else Membership.UNDETERMINED


def is_column_item(operand: str, column: Column) -> bool:
    """Return whether any sampled cell of `column` lists `operand`."""
    return get_item_key(operand, normalize_relation(column.heading)) in _get_column_items(column)


def mentions_column_item(text: str, column: Column) -> bool:
    """Return whether the words of any item of `column` occur in `text` consecutively."""
    padded = _join_tokens(text)
    return any(item in padded for item in _get_distinctive_items(column))


@lru_cache(maxsize=1024)
def _get_column_items(column: Column) -> dict[frozenset[str], str]:
    heading = normalize_relation(column.heading)
    items = (item for value in column.values for item in (value, *split_items(value)))
    return {get_item_key(item, heading): item for item in items}


@lru_cache(maxsize=1024)
def _get_distinctive_items(column: Column) -> set[str]:
    """Omit numbers, flags and the heading's own words, which are no evidence for the column."""
    excluded = {
        "yes",
        "true",
        "false",
        "none",
        *tokenize_value(normalize_relation(column.heading), True),
    }
    return {
        _join_tokens(item)
        for key, item in _get_column_items(column).items()
        if not key <= excluded
        and any(len(w) > 2 and w.isalpha() for w in tokenize_content_words(item))
    }


@lru_cache(maxsize=64)
def _join_tokens(text: str) -> str:
    return f" {' '.join(tokenize_value(text, singular=True))} "


def get_item_key(item: str, heading: str = "") -> frozenset[str]:
    """Return the words that identify `item`: `Room 5` equals `5` under the heading `room`."""
    tokens = tokenize_value(item, singular=True)
    numbers = [token for token in tokens if token[-1].isdigit()]
    # Word order is free, as in `Blake, William`, but `1-2` is not `2-1`.
    key = frozenset([*tokens, *[" ".join(numbers)] * (len(numbers) > 1)])
    return key - frozenset(tokenize_value(heading, singular=True)) or key


def tokenize_value(text: str, singular: bool = False) -> list[str]:
    tokens = _TOKEN.findall(normalize_text(_ARTICLE.sub("", text.strip())))
    # `ABS` is not the plural of `AB`.
    return [
        strip_plural_suffix(token) if singular and len(token) > 3 else token for token in tokens
    ]


def contains_operand(value: str, operand: str, in_compounds: bool = True) -> bool:
    """Return whether `value` has each word of `operand`, perhaps as a suffix: `hazelnuts`."""
    tokens, expected_tokens = (tokenize_value(text, singular=True) for text in (value, operand))
    return bool(expected_tokens) and all(
        expected in tokens
        or (
            in_compounds
            and len(expected) >= _MIN_SUFFIX_LENGTH
            and any(t.endswith(expected) for t in tokens)
        )
        for expected in expected_tokens
    )


def is_qualified(value: str) -> bool:
    """Return whether `value` has a negation or a hedge."""
    return bool(_NEGATION.search(value) or _HEDGE.search(value))
