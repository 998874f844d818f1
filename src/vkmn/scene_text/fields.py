"""Printed keys, such as `S/N` and `Best before`, and the fields that a question asks for."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

from vkmn.bundled import TEXT_FIELDS
from vkmn.inputs.text import tokenize_words

_NUMBER_SUFFIX = r"(?:[\s.-]*(?:(?:number|no|nr|code)(?![^\W_])|[#№]))?"
_SEPARATOR = r"[\s.:：=#]*"


@dataclass(frozen=True)
class Field:
    types: tuple[str, ...]  # values of `ValueType`
    keys: tuple[str, ...]  # as they are printed
    synonyms: tuple[str, ...] = ()  # used only in questions
    units: tuple[str, ...] = ()


@cache
def load_fields() -> list[Field]:
    entries = json.loads(TEXT_FIELDS.read_bytes()).values()
    return [Field(**{name: tuple(items) for name, items in entry.items()}) for entry in entries]


def find_requested_fields(question: str, value_type: str) -> list[Field]:
    """Return the fields of `value_type` with the longest key or synonym in `question`."""
    text = f" {' '.join(tokenize_words(question))} "

    def get_match_length(field: Field) -> int:
        names = (" ".join(tokenize_words(name)) for name in field.keys + field.synonyms)
        return max((len(name) for name in names if f" {name} " in text), default=0)

    lengths = {
        field: get_match_length(field) for field in load_fields() if value_type in field.types
    }
    longest = max(lengths.values(), default=0)
    return [field for field, length in lengths.items() if length == longest > 0]


def compile_keys(keys: Iterable[str]) -> re.Pattern[str]:
    """Return a pattern for any of `keys` with the separator after it, however OCR spaced it."""
    ordered = sorted(keys, key=len, reverse=True)
    names = "|".join(r"[\s.-]*".join(map(re.escape, key.split())) for key in ordered) or "(?!)"
    pattern = rf"(?<![^\W_])(?<!\w[-/])(?:{names}){_NUMBER_SUFFIX}(?![^\W\d_]){_SEPARATOR}"
    return re.compile(pattern, re.IGNORECASE)
