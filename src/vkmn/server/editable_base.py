"""Selection of the knowledge base that stores edits. It is always a file, so edits persist."""

import os
from collections.abc import Sequence
from pathlib import Path

import platformdirs

from vkmn.knowledge.store import is_knowledge_base
from vkmn.utils.errors import VkmnError

_KNOWLEDGE_BASE_EXTENSIONS = (".kb", ".db", ".sqlite", ".sqlite3")


def resolve_editable_base_path(paths: Sequence[Path], read_only: bool) -> Path | None:
    """Return the first knowledge base in `paths`, or else the user's default knowledge base.

    Unless `read_only`, the file need not exist yet: a knowledge base extension is enough. If
    `read_only` and none exists, return None.
    """
    for path in paths:
        if is_knowledge_base(path) or (
            path.suffix.lower() in _KNOWLEDGE_BASE_EXTENSIONS and not read_only
        ):
            return path
        if not os.path.lexists(path):
            hint = "" if read_only else ", or end it in .kb to create a knowledge base"
            raise VkmnError(f"There is no file {path}. Check the name{hint}.")
    default_path = platformdirs.user_data_path("vkmn") / "facts.kb"
    if read_only:
        return default_path if is_knowledge_base(default_path) else None
    try:
        default_path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise VkmnError(
            f"Cannot save edits in {default_path.parent}: {error.strerror}. Add --facts NAME.kb."
        ) from error
    return default_path


def get_read_only_reason(knowledge_base_path: Path | None, read_only: bool) -> str:
    """Return why editing is disabled for all clients, or "" if it is enabled."""
    if read_only:
        return "The server was started in read-only mode."
    if knowledge_base_path is None:
        return "The server has no knowledge base file to save edits in."
    is_writable = all(
        os.access(path, os.W_OK)
        for path in (knowledge_base_path, knowledge_base_path.resolve().parent)
    )
    if not (is_writable and knowledge_base_path.stat().st_mode & 0o222):
        return "The knowledge base or its directory is write-protected. Allow writes, and restart."
    return ""
