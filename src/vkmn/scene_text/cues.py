"""A question's constraints on the requested text: its position, size, color or initial."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np
from PIL import Image

from vkmn.inputs.boxes import Box
from vkmn.inputs.text import tokenize_content_words, tokenize_words

# The coordinate that each word points to, on the axis 0 (x) or 1 (y).
_POSITIONS = {
    **dict.fromkeys(["left", "leftmost"], ((0, 0.0),)),
    **dict.fromkeys(["right", "rightmost"], ((0, 1.0),)),
    **dict.fromkeys(["top", "upper", "topmost"], ((1, 0.0),)),
    **dict.fromkeys(["bottom", "lower", "lowest"], ((1, 1.0),)),
    **dict.fromkeys(["middle", "center", "centre"], ((0, 0.5), (1, 0.5))),
}
_DIRECTIONS = {
    **dict.fromkeys(["under", "underneath", "below", "beneath"], "below"),
    **dict.fromkeys(["above", "over", "on top of"], "above"),
    **dict.fromkeys(["after", "follows", "right of"], "after"),
    **dict.fromkeys(["before", "left of"], "before"),
    **dict.fromkeys(["next to", "beside"], "beside"),
}
_RELATION = re.compile(rf"\b({'|'.join(_DIRECTIONS)}) (.+)")
_SIZE_SIGNS = {
    **dict.fromkeys(["big", "biggest", "large", "largest", "main"], 1),
    **dict.fromkeys(["small", "smallest", "smaller", "tiny"], -1),
}
_ORDINALS = {"first": 0, "second": 1, "third": 2, "fourth": 3, "last": -1}
_ORDINAL = re.compile(rf"\b({'|'.join(_ORDINALS)}) (?:word|line|number)\b")
_INITIAL = re.compile(r"\b(?:start|begin)\w* with (?:the letter |an? )?(\w)\b|\bthe (\w) word\b")
_TOPIC = re.compile(r"\b(?:about|regarding) (.+)")
_HUE_RANGES = {  # degrees
    "red": (340, 375),
    "orange": (15, 42),
    "yellow": (42, 70),
    "green": (70, 180),
    "blue": (180, 260),
    "purple": (260, 310),
    "pink": (300, 350),
}


@dataclass(frozen=True)
class Cues:
    positions: list[tuple[int, float]]
    direction: str  # relative to the printed `anchor_words`, or empty
    anchor_words: list[str]
    size_sign: int
    ordinal: int | None  # the index of a word or a line
    initial: str
    colors: list[str]
    topic: str  # `storage` in `what does it say about storage`

    @classmethod
    def parse_question(cls, question: str) -> Self:
        tokens = tokenize_words(question)
        text = " ".join(tokens)
        relation, ordinal = _RELATION.search(text), _ORDINAL.search(text)
        initial, topic = _INITIAL.search(text), _TOPIC.search(text)
        return cls(
            positions=[target for token in tokens for target in _POSITIONS.get(token, ())],
            direction=_DIRECTIONS[relation[1]] if relation else "",
            anchor_words=tokenize_content_words(relation[2]) if relation else [],
            size_sign=next((_SIZE_SIGNS[token] for token in tokens if token in _SIZE_SIGNS), 0),
            ordinal=_ORDINALS[ordinal[1]] if ordinal else None,
            initial=(initial[1] or initial[2]) if initial else "",
            colors=[token for token in tokens if token in (*_HUE_RANGES, "white", "black")],
            topic=topic[1] if topic else "",
        )


def compute_color_fraction(image: Image.Image, box: Box, color: str) -> float:
    """Return the fraction of the pixels in `box` that have `color`."""
    left, top, right, bottom = (
        round(v * side) for v, side in zip(box, image.size * 2, strict=True)
    )
    crop = image.crop((left, top, max(right, left + 1), max(bottom, top + 1)))
    pixels = np.asarray(crop.resize((64, 32), Image.Resampling.NEAREST).convert("HSV")) / 255
    hue, saturation, value = np.moveaxis(pixels, -1, 0)
    if color == "white":
        return float(np.mean((saturation < 0.2) & (value > 0.65)))
    if color == "black":
        return float(np.mean(value < 0.25))
    low, high = _HUE_RANGES[color]
    has_hue = (hue * 360 - low) % 360 < high - low
    return float(np.mean(has_hue & (saturation > 0.3) & (value > 0.25)))
