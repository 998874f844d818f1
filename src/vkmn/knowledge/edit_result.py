"""The report of an edit or import, and the errors that ask the user for a decision."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from vkmn.knowledge.fact_file import format_noun_count
from vkmn.utils.errors import ConflictError


class ConflictKind(StrEnum):
    EDIT_SUPERSEDED = "edit superseded"  # the file's newer value replaced a manual edit
    DELETION_SUPERSEDED = "deletion superseded"  # the file changed a deleted cell or row
    SOURCES_DIFFER = "sources differ"  # both values are stored
    MERGED = "merged"  # merged things had different values


class Conflict(NamedTuple):
    """Two values of one cell. `source` states `new`, which is "" if the cell is now empty."""

    kind: ConflictKind
    subject: str
    relation: str  # "" for a whole row
    old: str
    new: str
    source: str

    def __str__(self) -> str:
        new = repr(self.new) if self.new else "no value"
        match self.kind:
            case ConflictKind.EDIT_SUPERSEDED:
                outcome = f"now has {new}, which replaces your {self.old!r}"
            case ConflictKind.DELETION_SUPERSEDED:
                outcome = f"changed what you deleted, so {new} is restored"
            case ConflictKind.SOURCES_DIFFER:
                outcome = f"has {new}, and another source has {self.old!r}; both are stored"
            case ConflictKind.MERGED:
                outcome = f"has {new}, which replaces {self.old!r}"
        cell = ", ".join(filter(None, [self.subject, self.relation]))
        return f"{cell}: {self.source} {outcome}."


class EditResult(NamedTuple):
    """Counts of distinct facts. A fact whose value was replaced counts only as `changed`."""

    added: int
    removed: int
    warnings: tuple[str, ...] = ()
    changed: int = 0
    conflicts: tuple[Conflict, ...] = ()
    replaced: tuple[str, ...] = ()  # the previous names of the reloaded sources
    removed_photos: int = 0
    needs_confirmation: bool = False  # whether it removes most of a source

    def format_counts(self) -> str:
        counts = f"{self.added:,} added, {self.changed:,} changed, {self.removed:,} removed"
        return f"{counts}, {len(self.conflicts):,} in conflict" if self.conflicts else counts


class ImportRefusedError(ConflictError):
    """An import needs the user's decision. `summary` omits the remedy, which names CLI flags."""

    def __init__(self, summary: str, remedy: str) -> None:
        super().__init__(f"{summary} {remedy}")
        self.summary = summary


class StoredOptionsError(ImportRefusedError):
    """A source's stored options do not fit the new version of its file."""


class AmbiguousSourceError(ImportRefusedError):
    """A file may be a new version of one of the sources `candidates`."""

    def __init__(self, filename: str, candidates: Sequence[str]) -> None:
        super().__init__(
            f"{filename} has the same things as {' and '.join(candidates[:3])}, "
            "but is not clearly a new version of one source.",
            "Add --replaces SOURCE to replace one, or --replaces none to keep them separate.",
        )
        self.candidates = tuple(candidates)


class ConfirmationRequiredError(ImportRefusedError):
    """An import would remove most of a source."""

    def __init__(self, result: EditResult) -> None:
        counts = result.format_counts()
        if result.removed_photos:
            counts += f"; {format_noun_count(result.removed_photos, 'photo')} removed"
        super().__init__(
            f"This would remove most of {' or '.join(result.replaced)}: {counts}.",
            "Check the file, then confirm with --yes (in Python, confirm=True).",
        )
        self.result = result
