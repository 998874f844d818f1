"""The cache directory, and a SQLite key-value cache for recomputable features."""

import hashlib
import os
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path

import platformdirs

from vkmn.utils.cache_eviction import evict_if_due, update_access_time
from vkmn.utils.errors import VkmnError

_KEY_BYTES = 16
_KEYS_PER_QUERY = 900  # below the lowest bound-parameter limit of SQLite builds


def get_cache_directory() -> Path:
    return Path(os.environ.get("VKMN_CACHE") or platformdirs.user_cache_dir("vkmn")).expanduser()


def compute_digest(*parts: str | bytes) -> bytes:
    """Return a 16-byte BLAKE2b digest of `parts`, so that cache keys reveal no user text."""
    hasher = hashlib.blake2b(digest_size=_KEY_BYTES)
    for part in parts:
        data = part.encode(errors="surrogatepass") if isinstance(part, str) else part
        hasher.update(len(data).to_bytes(8) + data)
    return hasher.digest()


def create_cache_write_error(path: Path, error: Exception) -> VkmnError:
    return VkmnError(
        f"Cannot cache features in {path} ({error}). "
        "Free some space there, or set VKMN_CACHE to a directory on a larger disk."
    )


class DiskCache:
    """A multi-process key-value cache. If its file is unusable, values are recomputed."""

    def __init__(self, name: str, is_required: bool = False) -> None:
        """With `is_required`, an unusable file raises, since every batch would be recomputed."""
        self._is_required = is_required
        self.path = get_cache_directory() / f"{name}.sqlite"

    def get_or_compute(
        self, keys: Sequence[bytes], compute: Callable[[list[int]], Sequence[bytes]]
    ) -> list[bytes]:
        """Return the value of each key. `compute` receives the indices of the missing keys."""
        values: dict[bytes, bytes] = {}

        def select_values(database: sqlite3.Connection) -> None:
            for start in range(0, len(keys), _KEYS_PER_QUERY):
                batch = keys[start : start + _KEYS_PER_QUERY]
                placeholders = ",".join("?" * len(batch))
                values.update(
                    database.execute(f"SELECT * FROM cache WHERE key IN ({placeholders})", batch)
                )

        self._run_with_retry(select_values)
        if missing_indices := [index for index, key in enumerate(keys) if key not in values]:
            computed = dict(
                zip(
                    [keys[index] for index in missing_indices],
                    compute(missing_indices),
                    strict=True,
                )
            )
            self._run_with_retry(
                lambda db: db.executemany("REPLACE INTO cache VALUES (?, ?)", computed.items())
            )
            evict_if_due(self.path.parent)
            values |= computed
        return [values[key] for key in keys]

    def delete_by_prefix(self, prefixes: Sequence[bytes]) -> None:
        """Delete the entries whose keys start with one of `prefixes`, and zero their bytes."""
        if prefixes:
            self._run_with_retry(
                lambda database: database.executemany(
                    "DELETE FROM cache WHERE key BETWEEN ? AND ?",
                    ((prefix, prefix.ljust(_KEY_BYTES, b"\xff")) for prefix in prefixes),
                )
            )

    def clear(self) -> None:
        with suppress(OSError):
            self.path.unlink()

    def _run_with_retry(self, operation: Callable[[sqlite3.Connection], object]) -> None:
        # The first attempt also fails if another process clears the cache concurrently.
        for is_last_attempt in (False, True):
            try:
                return self._run_transaction(operation)
            except (OSError, sqlite3.OperationalError) as error:  # full, locked or read-only
                if self._is_required and is_last_attempt:
                    raise create_cache_write_error(self.path, error) from error
            except sqlite3.DatabaseError:
                self.clear()  # corrupt: recreate it
        return None

    def _run_transaction(self, operation: Callable[[sqlite3.Connection], object]) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        _restrict_permissions(self.path)
        update_access_time(self.path)
        with closing(sqlite3.connect(self.path, timeout=30)) as database, database:
            database.execute("PRAGMA synchronous = OFF")
            # Also for inserts, since a page split would leave copies of rows in free space.
            database.execute("PRAGMA secure_delete = ON")
            database.execute("CREATE TABLE IF NOT EXISTS cache (key BLOB PRIMARY KEY, value BLOB)")
            operation(database)


def _restrict_permissions(path: Path) -> None:
    """Set mode 0600, since the cache may hold user text. SQLite's journal inherits the mode."""
    # Never open an existing file: closing it would release this process's POSIX locks on it.
    with suppress(OSError):
        path.touch(0o600, exist_ok=False)
    with suppress(OSError):  # it may belong to another user
        if path.stat().st_mode & 0o077:
            path.chmod(0o600)
