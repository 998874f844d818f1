"""Finds a phrase in a text as whole words, ignoring inflection."""

from vkmn.datasets.normalization import normalize_vqa_answer
from vkmn.inputs.text import compute_phrase_key

Phrase = tuple[str, ...]


def tokenize_phrase(text: str) -> Phrase:
    """Return the stems that retrieval matches, numbers as digits: `Two kites` equals `2 kite`."""
    return compute_phrase_key(normalize_vqa_answer(text))


def find_phrase(target: Phrase, text: Phrase) -> int | None:
    """Return the first token index of `target` in `text`, or None if it is absent or empty."""
    starts = range(len(text)) if target else ()
    return next((start for start in starts if text[start : start + len(target)] == target), None)
