"""The interface between `formats` and the reader of each file format."""

from collections.abc import Callable, Collection
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from vkmn.knowledge.fact_file import Columns, FactFile, Selection, format_noun_count
from vkmn.knowledge.reference_images import ReferenceImageFinder


class ReadOption(Enum):
    """An option that only some formats support."""

    LANGUAGE = auto()
    MIN_WEIGHT = auto()
    COLUMNS = auto()
    SHEET = auto()
    LAYOUT = auto()


class ReadRequest(NamedTuple):
    """A file with its read options. Messages about an upload must not mention CLI flags."""

    path: Path
    selection: Selection
    columns: Columns
    image_finder: ReferenceImageFinder
    is_upload: bool


class FileFormat(NamedTuple):
    """`detect` receives a file's path and the start of its decompressed text."""

    detect: Callable[[Path, str], bool]
    read: Callable[[ReadRequest], FactFile]
    supported_options: Collection[ReadOption] = ()


def filter_relations(file: FactFile, selection: Selection) -> FactFile:
    """Return `file` with only the facts whose relation is in `selection.relations`, if any."""
    if not selection.relations:
        return file
    relations = selection.select_relations(file.path, {fact.relation for fact in file.facts})
    facts = [fact for fact in file.facts if fact.relation in relations]
    description = f"{file.description}; only the relations {', '.join(sorted(relations))}"
    return file._replace(facts=facts, description=description)


def add_fact_count(file: FactFile) -> FactFile:
    """Return `file` with its name and fact count at the start of its description."""
    count = format_noun_count(len(file.facts), "fact")
    return file._replace(description=f"{file.path.name}: {count}, {file.description}")
