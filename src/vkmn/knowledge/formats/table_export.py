"""Laying out facts and things as a table with one row per thing."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import NamedTuple

from vkmn.inputs.limits import MAX_CELLS
from vkmn.inputs.tables import Row, Table
from vkmn.inputs.text import normalize_text
from vkmn.knowledge.fact_file import Columns, IdentityKind, TableHeader
from vkmn.knowledge.facts import Fact, Thing
from vkmn.knowledge.formats.tables import parse_fact_table
from vkmn.knowledge.records.role_tags import RoleTag, add_role_tag
from vkmn.utils.errors import VkmnError


class ExportedThing(NamedTuple):
    """A thing, with its aliases and image paths joined into cells below the length limit."""

    thing: Thing
    alias_cells: list[str]
    image_cells: list[str]


class _Column(NamedTuple):
    heading: str
    tag: RoleTag | None
    cells: list[str]


@dataclass
class _Subject:
    name: str
    exported: ExportedThing | None  # None if it has only a name and facts
    position: tuple[float, int] = (float("inf"), 0)  # (index of its file, row number)
    values: dict[str, list[str]] = field(default_factory=dict)  # by normalized relation


def build_thing_table(
    path: Path,
    facts: Sequence[Fact],
    things: Sequence[ExportedThing],
    headers: Sequence[TableHeader],
    private_relations: Collection[str],
) -> tuple[list[str], list[list[str]]]:
    """Return the headings and rows. A relation with several values repeats its column.

    Headings have role tags only if the table would otherwise be read back differently.
    """
    subjects, relations = _group_by_subject(facts, things)
    columns = _build_columns(path, subjects, relations, headers, private_relations)
    headings = [
        add_role_tag(heading, tag if tag is RoleTag.PRIVATE else None)
        for heading, tag, _ in columns
    ]
    rows = _transpose_columns(columns)
    # A row that equals the header would be removed as a repeated header.
    if headings not in rows and _is_read_back_unchanged(path, headings, rows, facts, things):
        return headings, rows
    ids = _get_ids(subjects)
    # A column that is both the id and a relation keeps its heading.
    relation_key = next((key for key in relations if _holds_ids(subjects, key)), None)
    columns = [column for column in columns if column.tag is not RoleTag.ID]
    for index, (heading, tag, cells) in enumerate(columns):
        if tag is None and normalize_text(heading) == relation_key:
            columns[index] = _Column(heading, RoleTag.ID, cells)
            break
    else:
        columns[:0] = [_Column("", RoleTag.ID, ids)] if any(ids) else []
    return [add_role_tag(heading, tag) for heading, tag, _ in columns], _transpose_columns(columns)


def _group_by_subject(
    facts: Sequence[Fact], things: Sequence[ExportedThing]
) -> tuple[list[_Subject], dict[str, str]]:
    """Return the subjects in the order of their source rows, and {normalized relation: text}."""
    normalize = cache(normalize_text)
    subjects = {(item.thing.id, ""): _Subject(item.thing.names[0], item) for item in things}
    relations: dict[str, str] = {}
    file_indices: dict[str, int] = {}
    for fact in facts:
        key = (fact.thing, "") if fact.thing else ("", normalize(fact.subject))
        if not (subject := subjects.get(key)):
            subject = subjects[key] = _Subject(fact.subject, None)
        relations.setdefault(normalize(fact.relation), fact.relation)
        subject.values.setdefault(normalize(fact.relation), []).append(fact.object)
        filename, _, row_number = fact.source.rpartition(":")
        if row_number.isdecimal():
            position = file_indices.setdefault(filename, len(file_indices)), int(row_number)
            subject.position = min(subject.position, position)
    return sorted(subjects.values(), key=lambda subject: subject.position), relations


def _build_columns(
    path: Path,
    subjects: list[_Subject],
    relations: Mapping[str, str],
    headers: Sequence[TableHeader],
    private_relations: Collection[str],
) -> list[_Column]:
    # A column's key is its normalized relation, or else its role.
    headings: dict[str | RoleTag, str] = {}
    keys: list[tuple[RoleTag | None, str]] = []
    for header in headers:
        for heading, role in header:
            if role:
                headings.setdefault(role, heading)
            keys.append((RoleTag(role), "") if role else (None, normalize_text(heading)))
            if not role:
                relations = {normalize_text(heading): heading, **relations}
    if not keys:
        keys = [(None, key) for key in _order_relations(subjects)]
    if (RoleTag.NAME, "") not in keys:
        starts_with_id = bool(keys) and _holds_ids(subjects, keys[0][1])
        keys.insert(int(starts_with_id), (RoleTag.NAME, ""))
    keys += [*((None, key) for key in relations), (RoleTag.ALIASES, ""), (RoleTag.PHOTOS, "")]
    values_by_role = {
        RoleTag.NAME: [[subject.name] for subject in subjects],
        RoleTag.ID: [[id] for id in _get_ids(subjects)],
        RoleTag.ALIASES: [s.exported.alias_cells if s.exported else [] for s in subjects],
        RoleTag.PHOTOS: [s.exported.image_cells if s.exported else [] for s in subjects],
    }
    private_keys = set(map(normalize_text, private_relations))
    columns: list[_Column] = []
    for tag, key in dict.fromkeys(keys):
        values = values_by_role[tag] if tag else [s.values.get(key, []) for s in subjects]
        heading = headings.get(tag, tag.value) if tag else relations[key]
        is_required = tag is None or tag is RoleTag.NAME or tag in headings
        width = max([int(is_required), *map(len, values)])
        if (len(columns) + width) * len(subjects) > MAX_CELLS:
            raise VkmnError(
                f"{path.name} would have over {MAX_CELLS:,} cells with a row for each thing. "
                "Export a fact on each row instead."
            )
        column_tag = tag or (RoleTag.PRIVATE if key in private_keys else None)
        columns += [
            _Column(heading, column_tag, [cells[i] if i < len(cells) else "" for cells in values])
            for i in range(width)
        ]
    return columns


def _order_relations(subjects: Iterable[_Subject]) -> list[str]:
    """Return one order of relations that agrees with each subject's, the fullest rows first."""
    order: list[str] = []
    for sequence in sorted(dict.fromkeys(tuple(s.values) for s in subjects), key=len, reverse=True):
        known = set(order)
        predecessors: dict[str | None, list[str]] = defaultdict(list)  # new keys, by the next known
        successor = None
        for key in reversed(sequence):
            if key in known:
                successor = key
            else:
                predecessors[successor].append(key)
        if predecessors:
            order = [new for key in order for new in (*reversed(predecessors.get(key, [])), key)]
            order += reversed(predecessors[None])
    return order


def _get_ids(subjects: Iterable[_Subject]) -> list[str]:
    return [subject.exported.thing.id if subject.exported else "" for subject in subjects]


def _holds_ids(subjects: list[_Subject], relation_key: str) -> bool:
    return all(
        subject.values.get(relation_key)
        == ([subject.exported.thing.id] if subject.exported else None)
        for subject in subjects
    )


def _transpose_columns(columns: Sequence[_Column]) -> list[list[str]]:
    return list(map(list, zip(*(column.cells for column in columns), strict=True)))


def _is_read_back_unchanged(
    path: Path,
    headings: list[str],
    rows: list[list[str]],
    facts: Sequence[Fact],
    things: Sequence[ExportedThing],
) -> bool:
    table = Table(path, headings, [Row(number, cells) for number, cells in enumerate(rows, 2)])
    try:
        file = parse_fact_table(table, Columns())
    except VkmnError:
        return False
    normalize = cache(normalize_text)
    expected_facts, actual_facts = (
        {(f.thing, normalize(f.subject), normalize(f.relation), f.object) for f in side}
        for side in (facts, file.facts)
    )
    actual_things = {
        (record.id, record.names or (record.id,))
        for record in file.records
        if record.kind is not IdentityKind.PLAIN
    }
    expected_things = {item.thing[:2] for item in things}
    return (actual_facts, actual_things) == (expected_facts, expected_things)
