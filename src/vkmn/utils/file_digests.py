"""Content digests of files for cache keys, which survive copying the files or the cache."""

import hashlib
import os
import time
from functools import lru_cache
from pathlib import Path

from vkmn.utils.cache import DiskCache, compute_digest

_MIN_MEMOIZED_BYTES = 1_000_000  # a smaller file is hashed faster than it is looked up
_MTIME_RESOLUTION_SECONDS = 2  # FAT's; tar's is 1


def compute_file_digest(path: Path) -> bytes:
    """Return the SHA-256 of `path`. A large file is read again only if it has moved or changed."""
    stat = path.stat()
    # A file that was just written could be written again with the same modification time.
    is_recent = abs(time.time() - stat.st_mtime) <= _MTIME_RESOLUTION_SECONDS
    if stat.st_size < _MIN_MEMOIZED_BYTES or is_recent:
        return _hash_content(path)
    return _get_memoized_digest(path.resolve(), stat.st_size, int(stat.st_mtime))


@lru_cache(maxsize=256)
def _get_memoized_digest(path: Path, size_bytes: int, mtime_seconds: int) -> bytes:
    """`mtime_seconds` is whole, so that it also matches in a read-only, extracted cache."""
    key = compute_digest(os.fsencode(path), f"{size_bytes} {mtime_seconds}")
    cache = DiskCache(f"digests-{compute_digest('sha256').hex()}")
    (digest,) = cache.get_or_compute([key], lambda _: [_hash_content(path)])
    return digest


def _hash_content(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
