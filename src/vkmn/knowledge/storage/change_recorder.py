"""Write transactions that record one undoable change, and erase what a removal leaves behind."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from vkmn.knowledge.cached_data import delete_cached_data
from vkmn.knowledge.storage import change_log, removed_data, undo_log
from vkmn.knowledge.storage.change_log import ChangeLogCursor
from vkmn.knowledge.storage.database import Database
from vkmn.knowledge.storage.undo_log import Change, UndoHistory
from vkmn.utils.errors import ConflictError

_MAX_ERASED_SUBJECTS = 100_000


class ChangeRecorder:
    def __init__(self, database: Database, path: Path | None) -> None:
        self._database, self._path, self._history = database, path, UndoHistory()
        # Erased from the file, but this process's indexes need them for an incremental update.
        self.erased_subjects: dict[ChangeLogCursor, str] = {}
        self._change: Change | None = None  # the change in progress, guarded by the lock
        self._connection: sqlite3.Connection  # set while a change is in progress

    @contextmanager
    def record_change(self, description: str) -> Iterator[Change]:
        """Yield a new change, or the enclosing one. An exception reverts the block's edits."""
        with self._database.lock:
            if self._change:
                self._change.description = self._change.description or description
                with self._database.write_transaction():
                    yield self._change
                return
            change = Change(description)
            with self._database.write_transaction() as connection:
                undo_log.begin_change(connection)
                initial_count = connection.total_changes
                log_number = change_log.get_last_number(connection)
                self._change, self._connection = change, connection
                try:
                    yield change
                finally:
                    self._change = None
                if connection.total_changes == initial_count:
                    connection.rollback()  # the previous change remains undoable
                    return
                previous_values = removed_data.get_previous_values(connection)
                removed = removed_data.find_removed_data(connection, previous_values)
                record = undo_log.end_change(connection, change)
                is_erasing = change.is_removal or change.has_removed_facts
                prefix = self._finish_revision(connection, log_number, is_erasing)
            # A replaced value stays in the indexes, as in the undo data, to avoid a rebuild.
            delete_cached_data(self._path, *removed, prefix if is_erasing else "")
            if record:
                self._history.append(record)
                change.key = record.key

    @contextmanager
    def record_edit(self, description: str, is_removal: bool) -> Iterator[sqlite3.Connection]:
        with self.record_change(description) as change:
            yield self._connection
            change.is_removal |= is_removal

    def mark_removed_facts(self, *, is_removal: bool) -> None:
        """Delete the cached indexes on commit, and with `is_removal` the file's undo data too."""
        assert self._change
        self._change.is_removal |= is_removal
        self._change.has_removed_facts = True

    def undo_change(self, key: str | None) -> str:
        with self._database.lock:
            self._check_no_change()
            with self._database.write_transaction() as connection:
                log_number = change_log.get_last_number(connection)
                record, written_values = self._history.revert_change(connection, key)
                removed = removed_data.find_removed_data(connection, written_values)
                prefix = self._finish_revision(connection, log_number, is_erasing=True)
            self._history.discard(record.key)
        delete_cached_data(self._path, *removed, prefix)
        return record.description

    def purge_history(self) -> None:
        with self._database.lock:
            self._check_no_change()
            with self._database.write_transaction() as connection:
                undo_log.discard_stored_change(connection)
                connection.execute("UPDATE state SET change_key = ''")
                prefix = self._finish_revision(connection, 0, is_erasing=True)
            self._history.discard()
            self.erased_subjects.clear()
            delete_cached_data(self._path, index_prefix=prefix)
            self._database.vacuum()

    def _check_no_change(self) -> None:
        if self._change:
            raise ConflictError("`undo` and `purge` cannot be called within `group_edits`.")

    def _finish_revision(
        self, connection: sqlite3.Connection, log_number: int, is_erasing: bool
    ) -> str:
        """Increase the revision, and return the prefix of the cached indexes."""
        change_log.trim_log(connection)
        if is_erasing:
            if len(self.erased_subjects) > _MAX_ERASED_SUBJECTS:
                self.erased_subjects.clear()
            self.erased_subjects |= change_log.erase_removed_subjects(connection, log_number)
        query = "UPDATE state SET revision = revision + 1, removals = removals + ?"
        connection.execute(query, [is_erasing])
        return get_index_prefix(connection)


def get_index_prefix(connection: sqlite3.Connection) -> str:
    """Return the filename prefix of the cached indexes. It changes with each removal."""
    identity, removal_count = connection.execute("SELECT identity, removals FROM state").fetchone()
    return f"{int(identity) % 2**64:016x}-{int(removal_count)}"
