"""The lines of an image: OCR, a second pass over low-confidence lines, and restored spaces."""

import math
import re
from dataclasses import replace

from PIL import Image

from vkmn.encoders import ocr
from vkmn.inputs import english
from vkmn.inputs.boxes import Box, TextLine
from vkmn.inputs.pixel_limit import allow_large_images
from vkmn.scene_text.config import SceneTextConfig

# Whole words only, so that codes and addresses stay as they were read.
_LONG_WORD = re.compile(r"(?<!\S)[A-Za-z]{6,}(?!\S)")
_ACRONYM_AND_WORD = re.compile(r"([A-Z]{2,})([A-Z][a-z]{3,})")


def read_lines(image: Image.Image, config: SceneTextConfig) -> list[TextLine]:
    """Return the lines of `image` that reach `config.min_line_confidence`."""
    pixel_count = round(image.width * image.height * config.pixel_ratio)
    pixel_count = min(max(pixel_count, config.min_pixel_count), config.max_pixel_count)
    lines = ocr.read_text_lines(image, pixel_count)
    lines = sorted(lines, key=lambda line: -line.box.area)[: config.max_line_count]
    uncertain_lines = [line for line in lines if line.confidence < config.max_reread_confidence]
    for line in uncertain_lines[: config.max_reread_count]:
        others = [other for other in lines if other is not line]
        lines = others + _reread_line(image, line, others, config)
    return [
        replace(line, text=_LONG_WORD.sub(_restore_space, line.text))
        for line in lines
        if line.confidence >= config.min_line_confidence and any(map(str.isalnum, line.text))
    ]


def _reread_line(
    image: Image.Image, line: TextLine, others: list[TextLine], config: SceneTextConfig
) -> list[TextLine]:
    """Return the lines read from a crop around `line`, if they are more confident than it."""
    box = line.box
    margin = min(box.height * image.height, box.width * image.width)
    left = max(math.floor(box.left * image.width - margin), 0)
    top = max(math.floor(box.top * image.height - margin / 2), 0)
    right = min(math.ceil(box.right * image.width + margin), image.width)
    bottom = min(math.ceil(box.bottom * image.height + margin / 2), image.height)
    if right <= left or bottom <= top:
        return [line]
    with allow_large_images():
        crop = image.crop((left, top, right, bottom))
    pixel_count = round(config.reread_height**2 * max(crop.size) / min(crop.size))

    crop_box = Box(
        left / image.width, top / image.height, right / image.width, bottom / image.height
    )
    reread = ocr.read_text_lines(crop, pixel_count)
    reread = [replace(candidate, box=crop_box.map_from_crop(candidate.box)) for candidate in reread]
    reread = [
        candidate
        for candidate in reread
        if candidate.confidence > line.confidence
        and candidate.box.compute_overlap(box) > 0.5
        and all(candidate.box.compute_overlap(other.box) < 0.5 for other in others)
    ]
    is_complete = sum(len(candidate.text) for candidate in reread) >= 0.8 * len(line.text)
    return reread if is_complete else [line]


def _restore_space(match: re.Match[str]) -> str:
    """Restore a dropped space: split a non-word into a common pair, or after an acronym."""
    word = match[0]
    if english.is_word(word.lower()):
        return word
    parts = _ACRONYM_AND_WORD.fullmatch(word)
    if parts and parts[2].lower() in english.get_word_counts():
        return f"{parts[1]} {parts[2]}"
    pairs = (f"{word[:index]} {word[index:]}" for index in range(2, len(word) - 1))
    is_camel_case = not (word.isupper() or word[1:].islower())  # a brand's own spelling
    known_pairs = () if is_camel_case else english.get_bigram_counts()
    return next((pair for pair in pairs if pair.lower() in known_pairs), word)
