"""Provenance of an output file, in a sidecar file since evaluation servers reject extra keys."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from vkmn.utils.files import write_atomically

_DEFAULT_COMMAND = "predict"


def write_provenance(
    output_path: Path, command: str, provenance: dict[str, Any] | None = None
) -> None:
    """Record that `command` wrote the current content of `output_path`."""
    with write_atomically(_get_provenance_path(output_path)) as temporary_path:
        record = {"results_sha256": _hash_file(output_path), "command": command}
        text = json.dumps(record | (provenance or {}), indent=1)
        temporary_path.write_text(text + "\n", encoding="utf-8")


def read_provenance(results_path: Path) -> dict[str, Any] | None:
    """Return the model's provenance, or None if it is missing or the results have changed since."""
    record = _read_record(results_path) or {}
    return {key: value for key, value in record.items() if key != "command"} or None


def is_written_by(command: str, output_path: Path) -> bool:
    """Return whether `command` wrote `output_path`, and its content is unchanged."""
    record = _read_record(output_path)
    return record is not None and record.get("command", _DEFAULT_COMMAND) == command


def _read_record(output_path: Path) -> dict[str, Any] | None:
    with suppress(OSError, ValueError, TypeError):
        record = dict(json.loads(_get_provenance_path(output_path).read_bytes()))
        if record.pop("results_sha256", None) == _hash_file(output_path):
            return record
    return None


def _get_provenance_path(output_path: Path) -> Path:
    return output_path.with_name(f"{output_path.name}.provenance")


def _hash_file(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
