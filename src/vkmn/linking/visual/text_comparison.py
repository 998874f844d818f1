"""Compares the words printed on a thing, which may be its only difference from a variant."""

import re
import unicodedata
from collections.abc import Sequence

import cv2
import numpy as np
from rapidfuzz import fuzz

from vkmn.inputs.boxes import Box, TextLine
from vkmn.linking.visual.recognizer_config import PrintedWordsConfig
from vkmn.linking.visual.view_pair import ViewPair

_CENTER = Box(0.2, 0.05, 0.8, 0.95)
_MIN_WORD_LENGTH = 4
_DATE_OR_LOT_NUMBER = re.compile(r"\d{5}")  # these differ between copies of one product


def normalize_ocr_text(text: str) -> str:
    """Keep only letters and digits, since OCR is unreliable on spaces, accents and punctuation."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text.casefold())))


def find_distinctive_word(
    pair: ViewPair, competitors: Sequence[ViewPair], config: PrintedWordsConfig
) -> str:
    """Return a word in the query that is in `pair`'s name or reference, and in no competitor's."""
    known_texts = _get_known_texts(pair)
    competitor_texts = [text for competitor in competitors for text in _get_known_texts(competitor)]
    for line in _get_central_lines(pair.query.text_lines, config.min_confidence, config):
        for word in line.text.split():
            key = normalize_ocr_text(word)
            is_word = len(key) >= _MIN_WORD_LENGTH and not _DATE_OR_LOT_NUMBER.search(key)
            is_known = is_word and _contains_word(known_texts, key, config)
            if is_known and not _contains_word(competitor_texts, key, config):
                return word
    return ""


def find_conflicting_lines(
    pair: ViewPair, config: PrintedWordsConfig, thing_id: str = ""
) -> tuple[str, str] | None:
    """Return high-confidence lines of the reference and the query that align but differ.

    A line with `thing_id` is compared at any size, and is never treated as a date stamp.
    """
    if not pair.alignment:
        return None
    lines, key = pair.reference.text_lines, normalize_ocr_text(thing_id)
    is_code = len(key) >= _MIN_WORD_LENGTH and any(map(str.isdigit, key))
    tags = [line for line in lines if is_code and key in normalize_ocr_text(line.text)]
    for expected in [*tags, *_get_central_lines(lines, config.min_conflict_confidence, config)]:
        left, top, right, bottom = expected.box
        corners = np.array([[[left, top], [right, top], [right, bottom], [left, bottom]]], float)
        box = Box.enclose(cv2.perspectiveTransform(corners, pair.alignment.transform)[0])
        size_ratio = config.min_size_ratio
        actual = [
            line
            for line in pair.query.text_lines
            if line.box.compute_overlap(box) >= config.min_line_overlap
            and size_ratio * box.height <= line.box.height <= box.height / size_ratio
        ]
        is_tag = expected in tags
        if not actual or not all(_is_different(expected, line, is_tag, config) for line in actual):
            continue
        # A line that the reference has elsewhere only shows that the alignment is imprecise.
        other_texts = [normalize_ocr_text(line.text) for line in lines if line != expected]
        if not any(
            _contains_word(other_texts, normalize_ocr_text(line.text), config) for line in actual
        ):
            return expected.text, actual[0].text
    return None


def _is_different(
    expected: TextLine, actual: TextLine, is_tag: bool, config: PrintedWordsConfig
) -> bool:
    first, second = normalize_ocr_text(expected.text), normalize_ocr_text(actual.text)
    is_stamp = not is_tag and _DATE_OR_LOT_NUMBER.search(f"{first} {second}")
    if actual.confidence < config.min_conflict_confidence or is_stamp:
        return False
    if first in second or second in first:  # a line may be partly occluded
        return False
    digits = [re.sub(r"\D", "", text) for text in (first, second)]
    if all(digits) and digits[0] != digits[1]:
        return re.sub(r"\d", "", first) == re.sub(r"\d", "", second)
    is_long = min(len(first), len(second)) >= _MIN_WORD_LENGTH
    is_part = fuzz.partial_ratio(first, second) >= config.min_match_ratio
    return is_long and not is_part and fuzz.ratio(first, second) < config.max_conflict_ratio


def _get_central_lines(
    lines: Sequence[TextLine], min_confidence: float, config: PrintedWordsConfig
) -> list[TextLine]:
    central_lines = [line for line in lines if _CENTER.contains_point(line.box.center)]
    # OCR may read a graphic as one very large character.
    heights = (line.box.height for line in central_lines if len(line.text) > 1)
    min_height = config.min_height_ratio * max(heights, default=0)
    return [
        line
        for line in central_lines
        if line.confidence >= min_confidence and line.box.height >= min_height
    ]


def _get_known_texts(pair: ViewPair) -> list[str]:
    lines = (line for line in pair.reference.text_lines if _CENTER.contains_point(line.box.center))
    return [normalize_ocr_text(text) for text in (pair.name, *(line.text for line in lines))]


def _contains_word(texts: Sequence[str], word: str, config: PrintedWordsConfig) -> bool:
    return any(
        len(text) >= 0.7 * len(word) and fuzz.partial_ratio(word, text) >= config.min_match_ratio
        for text in texts
    )
