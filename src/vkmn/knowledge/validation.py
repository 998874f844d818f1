"""Validation of the arguments of `KnowledgeBase`."""

import math
import os
import reprlib
from collections.abc import Iterable, Mapping
from decimal import Decimal
from numbers import Real
from pathlib import Path

from vkmn.inputs.limits import MAX_FIELD_CHARACTERS
from vkmn.knowledge.fact_file import Columns, Selection
from vkmn.knowledge.facts import MANUAL_SOURCE, Fact
from vkmn.utils.errors import VkmnError


def convert_to_text(field_name: str, value: object) -> str:
    """Return `value`, which must be a string or a finite number, as a string."""
    if isinstance(value, str):
        return value
    if isinstance(value, Real | Decimal) and not isinstance(value, bool) and math.isfinite(value):
        return str(value)
    raise VkmnError(f"The {field_name} is {reprlib.repr(value)}. Pass a string or a number.")


def validate_field(field_name: str, value: object) -> str:
    """Return `value` as trimmed text that can be stored and exported."""
    text = convert_to_text(field_name, value)
    if not text.strip():
        raise VkmnError(f"The {field_name} is empty. Fill it in.")
    if len(text) > MAX_FIELD_CHARACTERS:
        raise VkmnError(
            f"The {field_name} has over {MAX_FIELD_CHARACTERS:,} characters. Shorten it."
        )
    if "\0" in text:
        raise VkmnError(f"The {field_name} has a NUL character. Remove it.")
    return text.strip()


def create_manual_fact(subject: object, relation: object, object: object, thing: str = "") -> Fact:
    """Return a fact with `MANUAL_SOURCE`, validated like a table row."""
    return Fact(
        validate_field("fact's subject", subject),
        validate_field("fact's relation", relation),
        validate_field("fact's object", object),
        MANUAL_SOURCE,
        thing,
    )


def validate_fact(name: str, fact: object) -> Fact:
    """Return the `Fact` passed as the argument `name`, with numbers converted to text."""
    if not isinstance(fact, Fact):
        raise VkmnError(f"{name} is {reprlib.repr(fact)}. Pass a Fact, as `search` returns.")
    return Fact._make(convert_to_text("fact's field", field) for field in fact)


def validate_path(name: str, path: object) -> Path:
    if not isinstance(path, str | os.PathLike) or "\0" in os.fsdecode(path):
        raise VkmnError(f"{name} is {reprlib.repr(path)}. Pass the path of a file.")
    return Path(os.fsdecode(path))


def convert_to_list(name: str, values: object) -> list[object]:
    """Return `values` as a list. A string, a named tuple or a non-iterable is a single item."""
    if isinstance(values, Mapping) or hasattr(values, "to_csv"):
        raise VkmnError(f"{name} is a {type(values).__name__}. Pass a list, or a saved CSV file.")
    if isinstance(values, str | bytes) or hasattr(values, "_fields"):
        return [values]
    return list(values) if isinstance(values, Iterable) else [values]


def validate_options[T: (Columns, Selection)](options: object, default: T) -> T:
    """Return `options` with the field types of `default`. A string is one item of a sequence."""
    type_name = type(default).__name__
    if options is None:
        return default
    if not isinstance(options, type(default)):
        raise VkmnError(f"{type_name.lower()} is {reprlib.repr(options)}. Pass a {type_name}.")
    fields = options._asdict()
    for field, default_value in default._asdict().items():
        name, value = f"{type_name}.{field}", fields[field]
        if isinstance(default_value, tuple):
            fields[field] = tuple(convert_to_text(name, v) for v in convert_to_list(name, value))
        elif isinstance(default_value, str):
            fields[field] = convert_to_text(name, value)
        elif isinstance(default_value, Mapping | float) and not isinstance(
            value, Mapping if isinstance(default_value, Mapping) else Real
        ):
            raise VkmnError(f"{name} is {reprlib.repr(value)}, which has the wrong type.")
    return default._replace(**fields)


def check_no_nul(facts: Iterable[Fact]) -> None:
    """Raise if a fact has a NUL character, which truncates text in SQLite and spreadsheets."""
    for subject, relation, value, source, _ in facts:
        if "\0" in value or "\0" in subject or "\0" in relation:
            raise VkmnError(f"The fact {subject[:60]!r} from {source} has a NUL. Remove it.")
