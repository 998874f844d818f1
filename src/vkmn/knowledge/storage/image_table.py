"""The reference images of records. Each JPEG is stored once, while any record refers to it."""

import sqlite3
from collections.abc import Iterable, Mapping, Sequence


def add_image(
    connection: sqlite3.Connection, record_id: int, digest: str, jpeg: bytes, filename: str = ""
) -> None:
    connection.execute("INSERT OR IGNORE INTO photos VALUES (?, ?)", [digest, jpeg])
    connection.execute(
        """INSERT INTO examples VALUES (?1, ?2, ?3)
        ON CONFLICT (entry, digest) DO UPDATE SET file = ?3 WHERE file != ?3""",
        [record_id, digest, filename],
    )


def remove_images(connection: sqlite3.Connection, record_id: int, digests: Iterable[str]) -> None:
    delete_unused_query = """DELETE FROM photos
        WHERE digest = ?1 AND NOT EXISTS (SELECT 1 FROM examples WHERE digest = ?1)"""
    for digest in digests:
        connection.execute(
            "DELETE FROM examples WHERE entry = ? AND digest = ?", [record_id, digest]
        )
        connection.execute(delete_unused_query, [digest])


def replace_images(
    connection: sqlite3.Connection,
    record_id: int,
    images: Sequence[tuple[str, str]],
    jpegs_by_digest: Mapping[str, bytes],
) -> None:
    """Set the record's images to `images`, keeping stored JPEGs of files now unreadable."""
    filenames_by_digest = {digest: filename for filename, digest in reversed(images) if digest}
    unreadable_filenames = {filename for filename, digest in images if not digest}
    query = "SELECT digest, file FROM examples WHERE entry = ?"
    stored = dict(connection.execute(query, [record_id]))
    # An unreadable file with a new name may be any stored image, of which this is the only copy.
    if unreadable_filenames <= set(stored.values()):
        stale_digests = [
            digest
            for digest, filename in stored.items()
            if digest not in filenames_by_digest and filename not in unreadable_filenames
        ]
        remove_images(connection, record_id, stale_digests)
    for digest in dict.fromkeys(digest for _, digest in images if digest):
        add_image(
            connection, record_id, digest, jpegs_by_digest[digest], filenames_by_digest[digest]
        )
