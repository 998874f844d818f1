"""Resolves spatial references, such as `the one on the left`, to bounding boxes."""

import re
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from vkmn.inputs.boxes import Box
from vkmn.linking.mentions import find_exact_matches
from vkmn.record_reader.config import PositionConfig
from vkmn.retrieval.records.catalog import Catalog

_compile_pattern = partial(re.compile, flags=re.IGNORECASE)
_SIDE = (
    r"(?:far )?((?:(?:top|bottom|upper|lower)[- ])?(?:left|right)|top|bottom|middle|cent(?:er|re))"
    r"(?:[- ]?(?:most|hand))?"
)
_OF_IMAGE = r" of (?:the|this) (?:photo|picture|image)\b"
_AT_SIDE = rf"{_SIDE}(?: side)?(?:{_OF_IMAGE}|\b(?!(?:[- ](?:left|right|hand|side))* of\b))"
_PRONOUN_PHRASES = [
    _compile_pattern(
        rf"\b(?:the|this|that) (?:one|thing|item) (?:on|to|at|in) (?:the )?{_AT_SIDE}"
    ),
    _compile_pattern(rf"(?<!is this )(?<!is it )(?<!is that )\bthe {_SIDE} (?:one|thing|item)\b"),
]
# The noun stays in the question, and the phrase may also be a condition on a cell.
_NOUN_PHRASES = [
    _compile_pattern(
        r"(?:\bthe(?: \w+){1,2}|(?<!^is )\b(?:this|that)(?: \w+)?|\bwhat(?:['’]s| is))"
        rf" (?:on|to|at|in) the {_AT_SIDE}"
    ),
    _compile_pattern(r"\bthe (left|right(?=[- ]?(?:most|hand)))(?:most)?\b"),
]
_RIGHT_NOUN = _compile_pattern(r"\bthe right (\w+)")
_PRONOUN = _compile_pattern(r"\b(?:its?|this)\b")
# An ordinal, or a position relative to another thing. It counts things that may have no box.
_RELATIVE_PHRASE = _compile_pattern(
    rf"\b(?:second|third|fourth|fifth|\d(?:nd|rd|th))(?: \w+)? (?:from|on|to|at) (?:the )?{_SIDE}\b"
    rf"|\b(?:next to|beside|behind|in front of|above|below|under|not) the {_SIDE}\b"
    rf"|\b(?:one|thing|item|the) (?:left|right)(?!{_OF_IMAGE}) of\b"
)


class Position(NamedTuple):
    side: str  # such as `left` or `top right`, or "" if no single side identifies the thing
    is_required: bool  # whether the position is the question's only reference to the thing
    noun: str = ""  # if set, it must be the subject: `the right mug`, but not `the right dose`


def extract_position(question: str, catalog: Catalog) -> tuple[str, Position | None]:
    """Return `question` with `this` for a phrase such as `the left one`, and the position."""
    if not re.search(_SIDE, question, re.IGNORECASE) or any(
        re.search(rf"\b{_SIDE}\b", name.text, re.IGNORECASE)  # `The House on the Left`
        for name in find_exact_matches(question, catalog)
    ):
        return question, None
    required = [match for pattern in _PRONOUN_PHRASES for match in pattern.finditer(question)]
    optional = [match for pattern in _NOUN_PHRASES for match in pattern.finditer(question)]
    # In `Is it kept in the drawer on the left?`, the pronoun is the subject.
    optional = [match for match in optional if not _PRONOUN.search(question[: match.start()])]
    sides = {_normalize_side(match[1]) for match in (*required, *optional)}
    relative = _RELATIVE_PHRASE.search(question)
    if len(sides) > 1 or (relative and not _PRONOUN.search(question[: relative.start()])):
        return question, Position("", bool(required))
    if required:
        start, end = required[0].span()
        return f"{question[:start]}this{question[end:]}", Position(sides.pop(), True)
    if sides:
        return question, Position(sides.pop(), False)
    match = _RIGHT_NOUN.search(question)
    return question, Position("right", False, match[1]) if match else None


def select_boxes(boxes: Sequence[Box], position: Position, config: PositionConfig) -> list[int]:
    """Return the indices of the boxes at `position`: none, one, or several that tie."""
    offsets = {}
    for index, box in enumerate(boxes) if position.side else ():
        side_offsets = [_compute_offset(box, side, config) for side in position.side.split()]
        if max(side_offsets) <= config.max_offset:
            offsets[index] = sum(side_offsets)
    return [i for i in offsets if offsets[i] < min(offsets.values()) + config.min_offset_lead]


def _normalize_side(text: str) -> str:
    return text.lower().replace("-", " ").replace("upper", "top").replace("lower", "bottom")


def _compute_offset(box: Box, side: str, config: PositionConfig) -> float:
    x, y = box.center
    offset = {"left": x, "right": 1 - x, "top": y, "bottom": 1 - y}.get(side)
    if offset is None:
        return max(abs(x - 0.5), abs(y - 0.5) / 2) * config.max_offset / config.max_center_offset
    # The middle one of three is not the left one, even if the left one is not recognized.
    extent = box.width if side in ("left", "right") else box.height
    return 1.0 if offset > config.max_central_box_offset and offset + extent / 2 > 0.5 else offset
