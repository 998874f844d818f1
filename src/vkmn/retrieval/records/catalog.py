"""The user's records across all knowledge bases, as one table of subjects and columns."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from vkmn.inputs.text import normalize_relation, normalize_text, tokenize_words
from vkmn.knowledge.facts import MATCH_MODE_RELATION, NAME_FACT_SOURCE, Fact
from vkmn.reasoning.comparison import Column
from vkmn.reasoning.labels import NAME_HEADING
from vkmn.retrieval.index.fact_index import NO_THING, FactIndex
from vkmn.retrieval.thing_registry import ThingRegistry
from vkmn.runtime.backend import Array

_MAX_COLUMN_VALUES = 50
_MAX_SCANNED_ROWS = 400  # per column and index, when sampling its distinct values
_CHAIN_EXEMPLAR_COUNT = 3
# Only codes of the row's own subject: `parent id` and `replaces` refer to another.
_CODE_HEADING = re.compile(
    r"(?:(?:accession|asset|catalog(?:ue)?|ear|inventory|item|licen[cs]e|number|object|part"
    r"|product|serial|stock|variant) )?(?:id|sku|ean|upc|gtin|isbn|vin|barcode|code|tag|plate"
    r"|ref|reference|reg|registration|serial|microchip|number|no)(?: number| no)?\W*"
)


class Subject(NamedTuple):
    """A thing of the registry, or a bare name that has facts."""

    thing_index: int  # NO_THING for a bare name
    name: str
    id: str = ""


class Cell(NamedTuple):
    """The values of one column for one subject. `via` is the first fact of a chain of two."""

    facts: tuple[Fact, ...]
    via: Fact | None = None

    @property
    def heading(self) -> str:
        return self.facts[0].relation

    @property
    def headings(self) -> tuple[str, ...]:
        return (self.via.relation, self.heading) if self.via else (self.heading,)

    @property
    def column_key(self) -> tuple[str, ...]:
        return tuple(map(normalize_relation, self.headings))

    @property
    def value(self) -> str:
        return "; ".join(fact.object for fact in self.facts)

    @property
    def cited_facts(self) -> tuple[Fact, ...]:
        return (self.via, *self.facts) if self.via else self.facts


class Catalog:
    """An immutable view of `registry`. Columns are identified by their normalized headings."""

    def __init__(self, registry: ThingRegistry) -> None:
        self.registry = registry
        self.indexes = [index for index in registry.indexes if index.has_records]
        self._columns: dict[str, tuple[list[Fact], Array]] = {}

    def get_thing(self, thing_index: int) -> Subject:
        thing = self.registry.things[thing_index]
        return Subject(thing_index, thing.names[0], thing.id)

    def get_subject(self, index: FactIndex, row: int) -> Subject:
        thing_index = int(self.registry.fact_owners.get(index, index.thing_indices)[row])
        is_bare = thing_index == NO_THING
        return (
            Subject(NO_THING, index.facts[row].subject) if is_bare else self.get_thing(thing_index)
        )

    def find_subjects(self, name_or_id: str) -> list[Subject]:
        """Return the things with this id or name, or else the bare name if it has facts."""
        if thing_indices := self.registry.find_things(name_or_id):
            return list(map(self.get_thing, thing_indices))
        for index in self.registry.indexes:
            if index.is_user_defined and len(
                rows := index.find_subject_rows(normalize_text(name_or_id))
            ):
                return [self.get_subject(index, int(rows[0]))]
        return []

    def find_subjects_by_words(self, query_words: Sequence[str]) -> list[Subject]:
        """Return the subjects whose id or one of whose names has exactly these words."""
        if thing_indices := self.registry.things.find_by_words(query_words):
            return list(map(self.get_thing, thing_indices))
        return self._unlinked_subjects.get(tuple(query_words), [])

    def find_subjects_by_code(self, code: str) -> list[Subject]:
        """Return the subjects that have `code` in a secondary id column, such as `Ear tag`."""
        subjects = []
        for index in self.indexes if any(map(str.isdigit, code)) else ():
            if (value := index.entity_table.get(normalize_text(code))) is None:
                continue
            for row in np.flatnonzero(index.is_record & (index.object_ids == value)).tolist():
                rows = self.rows_by_relation[index][index.relation_ids[row]]
                is_unique = len(np.unique(index.object_ids[rows])) == len(rows)
                if is_unique and _CODE_HEADING.fullmatch(
                    normalize_relation(index.facts[row].relation)
                ):
                    subjects.append(self.get_subject(index, row))
        return list(dict.fromkeys(subjects))

    def find_subjects_by_stems(self, stems: Collection[str]) -> list[Subject]:
        """Return the subjects that have every one of `stems` in a name."""
        subjects = []
        for index in self.indexes if stems else ():
            rows = np.flatnonzero(index.is_record & index.has_stems(stems)[index.subject_ids])
            _, first_indices = np.unique(self._get_subject_keys(index)[rows], return_index=True)
            subjects += [self.get_subject(index, row) for row in rows[first_indices].tolist()]
        return list(dict.fromkeys(subjects))

    def get_facts(self, subjects: Sequence[Subject]) -> list[Fact]:
        """Return the user's facts that hold for every one of `subjects`, which are homonyms."""
        facts = self.registry.get_facts_about(subjects[0].thing_index, subjects[0].name)
        if len(subjects) == 1:
            return facts
        owners_by_cell = defaultdict(set)
        for index, owners in self.registry.fact_owners.items():
            values = [index.entity_table.get(normalize_text(fact.object)) for fact in facts]
            is_shared = np.isin(index.object_ids, [value for value in values if value is not None])
            is_shared &= np.isin(owners, [subject.thing_index for subject in subjects])
            for row in np.flatnonzero(is_shared).tolist():
                key = (
                    index.relations[index.relation_ids[row]],
                    index.entity_names[index.object_ids[row]],
                )
                owners_by_cell[key].add(int(owners[row]))
        return [
            fact
            for fact in facts
            if not fact.thing
            or len(owners_by_cell[normalize_relation(fact.relation), normalize_text(fact.object)])
            == len(subjects)
        ]

    def get_cells(self, subject: Subject, facts: Sequence[Fact]) -> list[Cell]:
        """Return the cells of `facts`, the chains that start at them, and the subject's name."""
        cells = _group_into_cells(facts)
        if all(cell.column_key != (NAME_HEADING,) for cell in cells):
            source = facts[0].source if facts else NAME_FACT_SOURCE
            name = Fact(subject.name, NAME_HEADING, subject.name, source, subject.id)
            cells.append(Cell((name,)))
        return cells + [chain for fact in facts for chain in self._get_chains(fact)]

    @cached_property
    def exemplars(self) -> list[Cell]:
        """One cell per column and type of chain, as a placeholder for a blank or unknown one."""
        cells: dict[tuple[str, ...], Cell] = {}
        for heading in self.headings:
            facts, _ = self._get_column_data(heading)
            chains = (c for fact in facts[:_CHAIN_EXEMPLAR_COUNT] for c in self._get_chains(fact))
            for cell in (Cell((facts[0],)), *chains):
                cells.setdefault(cell.column_key, cell)
        for fact in [cell.facts[0] for cell in cells.values()][:1]:
            name = Cell((fact._replace(relation=NAME_HEADING, object=fact.subject),))
            cells.setdefault(name.column_key, name)
        return list(cells.values())

    @cached_property
    def headings(self) -> list[str]:
        headings = (
            index.relations[relation]
            for index in self.indexes
            for relation in np.flatnonzero(
                np.bincount(index.relation_ids[index.is_record])
            ).tolist()
        )
        return [heading for heading in dict.fromkeys(headings) if heading != MATCH_MODE_RELATION]

    def get_column(self, heading: str) -> Column:
        facts, _ = self._get_column_data(normalize_relation(heading))
        return Column(heading, tuple(fact.object for fact in facts))

    def compute_cooccurrence(self, first_heading: str, second_heading: str) -> float:
        """Return the fraction of the first column's subjects that have the second column too.

        Columns that share rows are distinct attributes. Columns that never do may be synonyms.
        """
        first, second = (self._get_column_data(h)[1] for h in (first_heading, second_heading))
        shared_count = len(np.intersect1d(first, second, assume_unique=True))
        return shared_count / max(len(first), 1)

    @cached_property
    def _unlinked_subjects(self) -> dict[tuple[str, ...], list[Subject]]:
        subjects: dict[tuple[str, ...], dict[str, Subject]] = defaultdict(dict)
        for index in self.indexes:
            owners = self.registry.fact_owners.get(index, index.thing_indices)
            rows = np.flatnonzero(index.is_record & (owners == NO_THING))
            for row in rows[np.unique(index.subject_ids[rows], return_index=True)[1]].tolist():
                subject = self.get_subject(index, row)
                subjects[tuple(tokenize_words(subject.name))].setdefault(
                    normalize_text(subject.name), subject
                )
        return {key: list(by_name.values()) for key, by_name in subjects.items()}

    @cached_property
    def rows_by_relation(self) -> dict[FactIndex, list[Array]]:
        """For each index, the record rows of each of its relations."""
        groups = {}
        for index in self.indexes:
            rows = np.flatnonzero(index.is_record)
            relations = index.relation_ids[rows].astype(np.min_scalar_type(len(index.relations)))
            ends = np.bincount(relations, minlength=len(index.relations)).cumsum()
            groups[index] = np.split(rows[np.argsort(relations, kind="stable")], ends[:-1])
        return groups

    def _get_subject_keys(self, index: FactIndex, rows: Array | slice = slice(None)) -> Array:
        """Return an integer for the subject of each row. Bare names are negative."""
        owners = self.registry.fact_owners.get(index, index.thing_indices)[rows]
        bare_keys = (
            -1 - index.subject_ids[rows].astype(np.int64) - (self.indexes.index(index) << 32)
        )
        return np.where(owners == NO_THING, bare_keys, owners)

    def _get_column_data(self, heading: str) -> tuple[list[Fact], Array]:
        """Return facts with distinct values of a column, and the keys of all its subjects."""
        if heading not in self._columns:
            facts: dict[str, Fact] = {}
            keys = [np.zeros(0, np.int64)]
            for index in (index for index in self.indexes if heading in index.relations):
                rows = self.rows_by_relation[index][index.relations.index(heading)]
                keys.append(self._get_subject_keys(index, rows))
                rows = rows[:_MAX_SCANNED_ROWS]
                rows = rows[np.sort(np.unique(index.object_ids[rows], return_index=True)[1])]
                for row in rows[:_MAX_COLUMN_VALUES].tolist():
                    facts.setdefault(index.facts[row].object, index.facts[row])
            self._columns[heading] = list(facts.values()), np.unique(np.concatenate(keys))
        return self._columns[heading]

    def _get_chains(self, first: Fact) -> list[Cell]:
        """Return the cells of the subject that the value of `first` names."""
        key = normalize_text(first.object)
        if key in (normalize_text(first.subject), normalize_text(first.thing)) or key.isdigit():
            return []
        facts = [
            index.facts[row]
            for index in self.indexes
            for row in index.find_subject_rows(key).tolist()
            if index.is_record[row]
        ]
        facts = [
            fact
            for fact in facts
            if fact.source != NAME_FACT_SOURCE and not (first.thing and fact.thing == first.thing)
            if normalize_relation(fact.relation) != MATCH_MODE_RELATION
        ]
        return [cell._replace(via=first) for cell in _group_into_cells(facts)]


def _group_into_cells(facts: Iterable[Fact]) -> list[Cell]:
    by_heading: dict[str, dict[str, Fact]] = defaultdict(dict)
    for fact in facts:
        by_heading[normalize_relation(fact.relation)].setdefault(normalize_text(fact.object), fact)
    return [Cell(tuple(by_value.values())) for by_value in by_heading.values()]
