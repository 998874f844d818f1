"""The options for reading a fact file, and the parsed result."""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from vkmn.inputs.tables import normalize_column_name
from vkmn.knowledge.facts import Fact
from vkmn.utils.errors import VkmnError

NAME_CELL_KEY = ""  # the key of the name in `SourceRecord.cells`
ROW_NUMBER_SCOPE = "#"  # the scope of ids that are row numbers, unique only within a file


# A table's (heading, role) pairs, in order. The role is a `RoleTag` value, or "" for a relation.
TableHeader = Sequence[Sequence[str]]


class Layout(StrEnum):
    """The values of `Columns.layout`."""

    ROWS = "rows"
    TRIPLES = "triples"


class Columns(NamedTuple):
    """Explicit column roles, which override the inferred ones. `rename` is applied first.

    `sheet` selects a sheet of a workbook, and makes that sheet a separate source.
    """

    id: str = ""
    name: str = ""
    rename: Mapping[str, str] = MappingProxyType({})
    skip: Sequence[str] = ()
    sheet: str = ""
    encoding: str = ""  # of a text file; detected if empty
    private: Sequence[str] = ()  # headings of the columns that only the owner may see
    layout: str = ""  # "rows" (one thing per row) or "triples"; inferred if empty

    @property
    def specified_headings(self) -> list[str]:
        """The headings that occur in `id`, `name`, `rename`, `skip` and `private`."""
        return [*filter(None, (self.id, self.name)), *self.rename, *self.skip, *self.private]


class Selection(NamedTuple):
    """A filter on imported facts. Empty `relations` selects every relation."""

    language: str = "en"
    relations: tuple[str, ...] = ()
    min_weight: float = 0.0

    def select_relations(self, path: Path, available: set[str]) -> set[str]:
        """Return the selected subset of `available`; raise if a requested relation is absent."""
        keys = {normalize_column_name(name) for name in available}
        if missing := [
            name for name in self.relations if _get_relation_keys(name).isdisjoint(keys)
        ]:
            choices = ", ".join(sorted(available)[:50])
            raise VkmnError(
                f"{path} has no facts with the relation {missing[0]!r}. Choose from {choices}."
            )
        return set(filter(self.includes_relation, available))

    def includes_relation(self, relation: str) -> bool:
        key = normalize_column_name(relation)
        return not self.relations or any(key in _get_relation_keys(name) for name in self.relations)


def _get_relation_keys(name: str) -> set[str]:
    """Return the keys that `name` matches: itself, and its last `/` segment (`/r/UsedFor`)."""
    return {normalize_column_name(name), normalize_column_name(name.rstrip("/").rpartition("/")[2])}


class IdentityKind(StrEnum):
    """How a record's thing is identified."""

    IDENTIFIED = "identified"  # by its id
    HOMONYM = "namesake"  # by its cells: another record in the file has the same name
    NAMED = "named"  # by its name
    PLAIN = "plain"  # by its name; it has only facts, so it needs no Thing


class SourceRecord(NamedTuple):
    """One file's data on one thing, excluding its facts: usually one table row."""

    id: str  # equals its facts' `thing`; the knowledge base may assign a different id
    kind: IdentityKind
    names: tuple[str, ...]
    cells: Mapping[str, str] = MappingProxyType({})  # normalized, for matching on reimport
    scope: str = ""  # where `id` is unique: ROW_NUMBER_SCOPE, an RDF namespace, or "" for global
    images: tuple[tuple[str, str], ...] = ()  # (filename, digest); digest is "" if unreadable


class OccurrenceStats(NamedTuple):
    """A mined fact's occurrence count and source images. An unknown image has the name ""."""

    occurrence_count: int
    image_names: frozenset[str]


class FactFile(NamedTuple):
    """The facts of one file, with a one-line `description`. Mined facts have `occurrences`."""

    path: Path
    facts: list[Fact]
    description: str
    occurrences: Mapping[Fact, OccurrenceStats] = MappingProxyType({})
    records: Sequence[SourceRecord] = ()
    jpegs_by_digest: Mapping[str, bytes] = MappingProxyType({})  # the records' images
    image_warning: str = ""  # a one-line report of unreadable images
    is_upload: bool = False  # if True, `path` is only a filename
    warnings: Sequence[str] = ()  # one line per inference or omission, excluding `image_warning`
    private_relations: frozenset[str] = frozenset()  # as spelled in `facts`
    header: TableHeader = ()  # of a table with one thing per row; JSON-serializable
    sheet: str = ""  # the title of the sheet that was read, if the file is a workbook


def format_noun_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
