"""JSON loading and schema validation, with one-line errors."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from vkmn.utils.errors import VkmnError
from vkmn.utils.files import translate_read_errors

_JSON_PREFIX = re.compile(r'\ufeff?\s*(\{\s*["}]|\[\s*[{\]])')


def is_json(path: Path) -> bool:
    """Return whether `path` is JSON, by its extension or first bytes. JSON Lines is excluded."""
    if path.suffix.lower() in (".jsonl", ".ndjson"):
        return False
    prefix_bytes = _read_bytes(path, 256)
    text = prefix_bytes.decode(json.detect_encoding(prefix_bytes), errors="ignore")
    return path.suffix.lower() == ".json" or _JSON_PREFIX.match(text) is not None


def load_json(path: Path, object_hook: Callable[[dict[str, Any]], object] | None = None) -> Any:
    """Parse `path`. `object_hook` replaces each object as it is parsed, as in `json.loads`."""
    try:
        return json.loads(_read_bytes(path), object_hook=object_hook)
    except UnicodeDecodeError as error:
        raise VkmnError(f"{path} is not valid JSON: cannot decode it. Save it as UTF-8.") from error
    except (ValueError, RecursionError) as error:
        raise VkmnError(
            f"{path} is not valid JSON: {error}. Fix it, or download it again if it is truncated."
        ) from error


def validate_document[T](document: object, schema: type[T], path: Path, description: str) -> T:
    """Validate `document` as `schema`. Errors use `description`, such as "a VQA results file"."""
    try:
        return TypeAdapter(schema).validate_python(document)
    except ValidationError as error:
        first_error = error.errors()[0]
        location = "".join(f"[{key!r}]" for key in first_error["loc"]) or "the top level"
        raise VkmnError(
            f"{path} is not {description}: at {location}, {first_error['msg'].lower()}. "
            "Fix that entry, or use another file."
        ) from error


def _read_bytes(path: Path, size: int = -1) -> bytes:
    with translate_read_errors(path), path.open("rb") as file:
        return file.read(size)
