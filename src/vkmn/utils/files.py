"""Atomic file writes, and translation of I/O errors to `VkmnError`."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from vkmn.utils.errors import VkmnError


@contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise VkmnError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path in the directory of `path`, and rename it to `path` on success."""
    # The suffix is preserved, because writers such as Pillow infer the format from it.
    temporary_path = path.parent / f".vkmn-{secrets.token_hex(6)}{path.suffix}"
    try:
        yield temporary_path
        flush_to_disk(temporary_path)
        with suppress(OSError):  # `path` does not exist, or its file system has no modes
            shutil.copymode(path, temporary_path)  # a private file stays private
        temporary_path.replace(path)
    except OSError as error:
        raise VkmnError(
            f"Cannot write {path}: {error.strerror or error}. "
            "Choose a file in a directory that exists, is writable and has free space."
        ) from error
    finally:
        with suppress(OSError):
            temporary_path.unlink()


def flush_to_disk(path: Path) -> None:
    """Fsync `path`. Otherwise a power failure after a rename could leave the file empty."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())
