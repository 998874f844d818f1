"""The SQLite connection of a knowledge base: opening, transactions and error translation."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from vkmn.inputs.text import remove_diacritics
from vkmn.knowledge.storage.schema import APPLICATION_ID, SCHEMA_VERSION, upgrade_schema
from vkmn.utils.errors import VkmnError

_MIN_SQLITE_VERSION = (3, 35)  # for RETURNING
_FACT_FILE_EXTENSIONS = frozenset(
    ".csv .tsv .txt .json .jsonl .ndjson .xlsx .xlsm .xls .ods .ttl .nt .gz .zip .jpg .jpeg .png "  # noqa: SIM905
    ".heic .webp".split()
)
_BUSY_TIMEOUT_SECONDS = 30.0
# Upper limits: SQLite allocates pages on demand.
_PAGE_CACHE_KILOBYTES, _LARGE_PAGE_CACHE_KILOBYTES = 64_000, 512_000

# Temporary views shadow tables of the same name, so no query can read a private fact.
_PUBLIC_VIEWS = {
    "statements": """SELECT * FROM main.statements
        WHERE relation_key NOT IN (SELECT relation_key FROM private_relations)""",
    "state": """SELECT revision, identity, removals, (
        SELECT count(*) FROM (SELECT DISTINCT subject_key, relation_key, object_key FROM statements)
    ) AS facts FROM main.state""",
}

_READ_ONLY_ERROR_CODES = (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN)
_REMEDY_BY_ERROR_CODE = {
    sqlite3.SQLITE_BUSY: "Another program is using it; try again when that has finished.",
    sqlite3.SQLITE_FULL: "Free some space, and try again.",
    sqlite3.SQLITE_READONLY: "Make the file and its directory writable, or edit a copy.",
    sqlite3.SQLITE_CANTOPEN: "Check that its directory exists and is writable.",
    sqlite3.SQLITE_CORRUPT: "Restore a backup, or add your files to a new knowledge base.",
}


def is_knowledge_base(path: Path) -> bool:
    """Return whether `path` is a knowledge base of any schema version, without modifying it."""
    try:
        if not path.is_file():
            return False
        # `immutable` takes no lock and replays no journal. Reading the header without SQLite
        # would, on closing the file, drop the locks of this process's other connections.
        uri = f"{convert_file_uri(path.resolve().as_uri())}?immutable=1"
        with closing(sqlite3.connect(uri, uri=True)) as connection:
            connection.execute("PRAGMA writable_schema = ON")  # also reads a partly written file
            return _fetch_integer(connection, "PRAGMA application_id") == APPLICATION_ID
    except sqlite3.Error, OSError:
        return False


def convert_file_uri(uri: str) -> str:
    """Move the host of a Windows share into the path, since SQLite rejects a URI's authority."""
    return uri if uri.startswith("file:///") else f"file:////{uri.removeprefix('file://')}"


@contextmanager
def enlarge_page_cache(connection: sqlite3.Connection) -> Iterator[None]:
    """Temporarily enlarge the page cache, for random access to the tables and indexes."""
    connection.execute(f"PRAGMA cache_size = -{_LARGE_PAGE_CACHE_KILOBYTES}")
    try:
        yield
    finally:
        connection.execute(f"PRAGMA cache_size = -{_PAGE_CACHE_KILOBYTES}")


class Database:
    """One SQLite connection, used by one thread at a time.

    It uses the default rollback journal: in WAL mode, a knowledge base would be three files and
    could not be read in a read-only directory.
    """

    def __init__(self, path: Path | None, *, create: bool) -> None:
        self._display_name = "the knowledge base" if path is None else f"the knowledge base {path}"
        if sqlite3.sqlite_version_info < _MIN_SQLITE_VERSION:
            raise VkmnError(
                f"This Python has SQLite {sqlite3.sqlite_version}, and vkmn needs "
                f"{'.'.join(map(str, _MIN_SQLITE_VERSION))} or later. Install a newer Python build."
            )
        self.lock = threading.RLock()
        with self._translate_errors():
            self._connection = _open_connection(
                ":memory:" if path is None else _build_database_uri(path, create)
            )
        try:
            self._ensure_current_schema()
        except BaseException:
            self.close()
            raise

    @contextmanager
    def read_transaction(self, *, is_public: bool = False) -> Iterator[sqlite3.Connection]:
        """Yield the connection under the lock. All its queries see the same snapshot.

        With `is_public`, they see no statement with a private relation.
        """
        with self._run_transaction("PRAGMA temp_store = DEFAULT", "BEGIN") as connection:
            has_views = is_public and _fetch_integer(
                connection, "SELECT count(*) FROM private_relations"
            )
            views = _PUBLIC_VIEWS if has_views else {}
            try:
                for name, query in views.items():
                    connection.execute(f"CREATE TEMP VIEW {name} AS {query}")
                yield connection
            finally:
                for name in views:
                    connection.execute(f"DROP VIEW IF EXISTS temp.{name}")

    @contextmanager
    def write_transaction(self) -> Iterator[sqlite3.Connection]:
        """Yield the connection in a transaction that commits, or rolls back on an exception."""
        # Once one statement journal spills to a file, all later ones are written there too.
        begin_statements = "PRAGMA temp_store = MEMORY", "BEGIN IMMEDIATE"
        with self._run_transaction(*begin_statements) as connection, enlarge_page_cache(connection):
            yield connection

    def vacuum(self) -> None:
        """Rewrite the file without its unused space."""
        with self.lock, self._translate_errors():
            self._connection.execute("VACUUM")

    def close(self) -> None:
        with self.lock:
            self._connection.close()

    def _ensure_current_schema(self) -> None:
        with self.read_transaction() as connection:
            connection.execute(f"PRAGMA cache_size = -{_PAGE_CACHE_KILOBYTES}")
            version = _fetch_integer(connection, "PRAGMA user_version")
        if version > SCHEMA_VERSION:
            raise VkmnError(
                f"Cannot use {self._display_name}: it has format {version}, "
                f"and this vkmn reads format {SCHEMA_VERSION}. Upgrade vkmn."
            )
        if version == SCHEMA_VERSION:
            return
        try:
            self._upgrade_schema()
        except VkmnError as error:
            if not version or _get_error_code(error.__cause__) not in _READ_ONLY_ERROR_CODES:
                raise
            self._upgrade_in_memory()
        else:
            if version:  # earlier versions left removed data in unused pages
                with suppress(VkmnError):
                    self.vacuum()

    def _upgrade_schema(self) -> None:
        with self.write_transaction() as connection:
            # Another process may have upgraded it while this one waited for the lock.
            upgrade_schema(connection, _fetch_integer(connection, "PRAGMA user_version"))

    def _upgrade_in_memory(self) -> None:
        """Replace the connection to a read-only file with an upgraded, read-only in-memory copy."""
        with self._translate_errors(), closing(self._connection) as file_connection:
            self._connection = _open_connection(":memory:")
            file_connection.backup(self._connection)
        self._upgrade_schema()
        self._connection.execute("PRAGMA query_only = ON")

    @contextmanager
    def _run_transaction(self, *begin_statements: str) -> Iterator[sqlite3.Connection]:
        with self.lock, self._translate_errors():
            connection = self._connection
            if not connection.in_transaction:
                with connection:
                    for statement in begin_statements:
                        connection.execute(statement)
                    yield connection
                return
            connection.execute("SAVEPOINT nested")
            try:
                yield connection
            except BaseException:
                if connection.in_transaction:  # SQLite rolls back by itself on a full disk
                    connection.execute("ROLLBACK TO nested")
                raise
            finally:
                if connection.in_transaction:
                    connection.execute("RELEASE nested")

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            remedy = _REMEDY_BY_ERROR_CODE.get(
                _get_error_code(error), "Check the file and its disk, then open it again."
            )
            cause = str(error).rstrip(".")
            raise VkmnError(f"Cannot use {self._display_name}: {cause}. {remedy}") from error
        except UnicodeEncodeError as error:
            raise VkmnError(
                f"The text {error.object[:60]!r} has an invalid Unicode character. Retype it."
            ) from error


def _open_connection(uri: str) -> sqlite3.Connection:
    connection = sqlite3.connect(
        uri,
        uri=True,
        timeout=_BUSY_TIMEOUT_SECONDS,
        isolation_level=None,
        check_same_thread=False,
    )
    connection.execute("PRAGMA secure_delete = ON")
    connection.execute("PRAGMA recursive_triggers = ON")  # so that REPLACE fires DELETE triggers
    connection.create_function("remove_diacritics", 1, remove_diacritics, deterministic=True)
    return connection


def _get_error_code(error: BaseException | None) -> int:
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF  # the primary result code


def _build_database_uri(path: Path, create: bool) -> str:
    """Return the SQLite URI of `path`; raise unless it is a knowledge base or can be created."""
    if not create and not path.exists():
        raise VkmnError(f"There is no knowledge base at {path}. Create one with `vkmn kb add`.")
    # The file is empty while another process is creating the knowledge base.
    is_new = create and (not path.exists() or (path.is_file() and path.stat().st_size == 0))
    if path.suffix.lower() in _FACT_FILE_EXTENSIONS if is_new else not is_knowledge_base(path):
        raise VkmnError(
            f"{path} is not a vkmn knowledge base. "
            "Give the knowledge base first, then your files: `vkmn kb add shop.kb shop.csv`."
        )
    # SQLite opens a write-protected file in `rw` mode too, but root could then write to it.
    mode = "rwc" if is_new else "rw" if path.stat().st_mode & 0o222 else "ro"
    return f"{convert_file_uri(path.resolve().as_uri())}?mode={mode}"


def _fetch_integer(connection: sqlite3.Connection, query: str) -> int:
    return int(connection.execute(query).fetchone()[0])
