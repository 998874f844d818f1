"""Listing and removal of cache entries, and LRU eviction to a size limit."""

import math
import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from vkmn.utils.errors import VkmnError

GIGABYTE = 10**9
_DEFAULT_LIMIT_GIGABYTES = "30"
_IN_USE_SECONDS = 3600
_EVICTION_INTERVAL_SECONDS = 60

# VKMN_CACHE may name a directory that also holds user files. A cache entry is identified by a kind
# and a digest in its name, and by containing only files that match `_CACHE_FILE_PATTERN`.
_FILE_KINDS_REGEX = "answers|captions|digests|features|grids|objects|phrases"
_ENTRY_FILE_PATTERN = re.compile(
    rf"(?P<kind>{_FILE_KINDS_REGEX})-[0-9a-f]{{32}}(-.*)?\.sqlite(-journal)?"
)
# These kinds have a subdirectory each, which may also hold a killed process's temporary files.
_DIRECTORY_KINDS = ("graphs", "indexes")
_TEMPORARY_FILE_REGEX = r"\.tmp[0-9A-Za-z]{6}"  # safetensors writes to such a name, then renames
_DIGEST_REGEX = r"([0-9a-f]{16}-\d+-)?[0-9a-f]{32}"  # an index has its knowledge base's prefix
_DIRECTORY_ENTRY_PATTERN = re.compile(rf"({_DIGEST_REGEX}|\.vkmn)([-.].*)?|{_TEMPORARY_FILE_REGEX}")
_CACHE_FILE_PATTERN = re.compile(
    rf".*\.(sqlite|sqlite-journal|safetensors|npy|npz|bin|xml)|{_TEMPORARY_FILE_REGEX}"
)

_last_eviction_time = -math.inf


class CacheEntry(NamedTuple):
    """A unit of eviction: a file, or a directory that is usable only when complete."""

    kind: str
    path: Path
    size_bytes: int
    last_used_time: float  # Unix time of the last read or write


def get_cache_limit_bytes() -> float:
    text = os.environ.get("VKMN_CACHE_LIMIT") or _DEFAULT_LIMIT_GIGABYTES
    with suppress(ValueError):
        if (gigabytes := float(text.upper().strip().removesuffix("GB"))) >= 0:
            return gigabytes * GIGABYTE
    raise VkmnError(f"VKMN_CACHE_LIMIT is {text!r}. Set it to a number of gigabytes, such as 50.")


def list_cache_entries(directory: Path) -> list[CacheEntry]:
    """Return the cache entries in `directory`, most recently used first."""
    entries = []
    for kind, path in _find_entry_paths(directory):
        with suppress(OSError):  # another process has just removed it
            files = list(path.iterdir()) if path.is_dir() else [path]
            if not path.is_symlink() and all(
                _CACHE_FILE_PATTERN.fullmatch(file.name) for file in files
            ):
                stats = [file.stat() for file in files]
                last_used_time = max((max(s.st_atime, s.st_mtime) for s in stats), default=0)
                entries.append(
                    CacheEntry(kind, path, sum(s.st_size for s in stats), last_used_time)
                )
    return sorted(entries, key=lambda entry: -entry.last_used_time)


def update_access_time(file: Path) -> None:
    """Mark `file` as used. Most file systems update atime once a day, or never."""
    with suppress(OSError):
        os.utime(file)


def create_entry_lock(path: Path) -> FileLock:
    """Return the lock held while an entry is built. Its `.unfinished*` paths share that lock."""
    return FileLock(path.with_name(f"{path.name.partition('.unfinished')[0]}.lock"))


def remove_cache_entry(entry: CacheEntry) -> bool:
    """Delete `entry`. Return False if it is locked or undeletable (an open file on Windows)."""
    try:
        if entry.path.is_dir():
            with create_entry_lock(entry.path).acquire(timeout=0):
                shutil.rmtree(entry.path)
        else:
            entry.path.unlink(missing_ok=True)
    except OSError:
        return False
    return True


def evict_cache_entries(directory: Path) -> None:
    """Evict least recently used entries over the limit, except those used in `_IN_USE_SECONDS`."""
    remaining_bytes = get_cache_limit_bytes()
    for entry in list_cache_entries(directory):
        if entry.size_bytes <= remaining_bytes:
            remaining_bytes -= entry.size_bytes
        elif time.time() - entry.last_used_time > _IN_USE_SECONDS:
            remove_cache_entry(entry)


def evict_if_due(directory: Path) -> None:
    """Evict at most once per `_EVICTION_INTERVAL_SECONDS`. Call it after each write."""
    global _last_eviction_time
    if time.monotonic() - _last_eviction_time > _EVICTION_INTERVAL_SECONDS:
        _last_eviction_time = time.monotonic()
        evict_cache_entries(directory)


def _find_entry_paths(directory: Path) -> Iterator[tuple[str, Path]]:
    for path in _list_directory(directory):
        if match := _ENTRY_FILE_PATTERN.fullmatch(path.name):
            yield match["kind"], path
    for kind in _DIRECTORY_KINDS:
        yield from (
            (kind, p)
            for p in _list_directory(directory / kind)
            if _DIRECTORY_ENTRY_PATTERN.fullmatch(p.name)
        )


def _list_directory(directory: Path) -> list[Path]:
    with suppress(OSError):
        return list(directory.iterdir())
    return []
