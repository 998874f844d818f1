"""Synthetic catalogs: the small knowledge bases that training episodes use."""

import csv
import json
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any

from vkmn.bundled import BUNDLED_DIRECTORY
from vkmn.inputs.text import compute_stem_set, normalize_text
from vkmn.knowledge.facts import Fact

Sheet = dict[str, Any]

_RELATIONS_DIRECTORY = BUNDLED_DIRECTORY / "relations"


@dataclass(frozen=True, eq=False)
class RelationTemplate:
    """A catalog column and its question templates, with the slots `{it}` and `{value}`."""

    names: list[str]
    kinds: list[str]  # the kinds of things that it applies to
    values: list[str]
    questions: list[str]
    reverse: Sequence[str] = ()  # questions that give the value and ask for the thing
    claims: Sequence[str] = ()
    value_kind: str = ""  # set if the values have facts of their own
    referents: Sequence[str] = ()  # phrases that refer to the value in a two-hop question


@dataclass(frozen=True)
class ThingTemplate:
    name: str
    kind: str
    hypernyms: tuple[str, ...]


def read_relation_templates(
    *names: str, directory: Path = _RELATIONS_DIRECTORY
) -> list[RelationTemplate]:
    lines = (line for name in names for line in _read_lines(directory / f"{name}.jsonl"))
    return [RelationTemplate(**json.loads(line)) for line in lines]


def read_thing_templates() -> dict[str, ThingTemplate]:
    return {
        normalize_text(name): ThingTemplate(normalize_text(name), kind, tuple(hypernyms.split("|")))
        for name, kind, hypernyms in csv.reader(
            _read_lines(_RELATIONS_DIRECTORY / "things.csv")[1:]
        )
    }


def read_sheets() -> list[Sheet]:
    paths = sorted(_RELATIONS_DIRECTORY.glob("sheets-*.jsonl"))
    return [json.loads(line) for path in paths for line in path.read_bytes().splitlines()]


def find_mentioned_relations(
    question: str, relations: list[RelationTemplate]
) -> list[RelationTemplate]:
    """Return the `relations` that `question` names: they may answer it, so are not distractors."""
    question_stems = compute_stem_set(question)
    return [
        r for r in relations if any(compute_stem_set(name) <= question_stems for name in r.names)
    ]


def _read_lines(path: Path) -> list[str]:
    return path.read_text(encoding="utf-8").splitlines()


@dataclass(frozen=True)
class CatalogGenerator:
    """Samples catalogs whose columns come from `relations`."""

    things: dict[str, ThingTemplate]
    relations: list[RelationTemplate]
    second_hop_relations: list[RelationTemplate]  # about the people and places that values name

    def generate_catalog(
        self,
        random: Random,
        included_things: Sequence[ThingTemplate],
        excluded_names: Collection[str] = (),
        required_column: tuple[RelationTemplate, str] | None = None,
        excluded_relations: Collection[RelationTemplate] = (),
    ) -> list[Fact]:
        """Return facts about `included_things` and about random things not in `excluded_names`.

        `required_column` is a relation and its heading, which the catalog always has. Sizes range
        from one thing to a few dozen, and the columns are either shared or specific to each kind.
        """
        reserved_names = {*excluded_names, *(thing.name for thing in included_things)}
        candidates = [thing for thing in self.things.values() if thing.name not in reserved_names]
        if included_things and random.random() < 0.3:  # a catalog of a single kind
            candidates = [thing for thing in candidates if thing.kind == included_things[0].kind]
        extra_row_count = (
            0 if included_things and random.random() < 0.12 else round(2 ** random.uniform(1, 5))
        )
        rows = [*included_things, *random.sample(candidates, min(extra_row_count, len(candidates)))]
        has_shared_columns = random.random() < 0.3
        columns: dict[str, dict[RelationTemplate, str]] = {}
        facts = []
        for thing in rows:
            kind = rows[0].kind if has_shared_columns else thing.kind
            if kind not in columns:
                required = (
                    required_column
                    if required_column and (not columns or kind in required_column[0].kinds)
                    else None
                )
                columns[kind] = self._select_columns(random, kind, required, excluded_relations)
            facts += [
                Fact(thing.name, heading, generate_value(random, relation), "")
                for relation, heading in columns[kind].items()
                if thing is rows[0] or random.random() < 0.92
            ]
        if random.random() < 0.2:
            kinds = {
                h: r.value_kind
                for kind_columns in columns.values()
                for r, h in kind_columns.items()
            }
            values = {fact.object: kinds[fact.relation] for fact in facts}
            facts += self.generate_second_hop_facts(random, values)
        return facts

    def generate_second_hop_facts(self, random: Random, kinds: dict[str, str]) -> list[Fact]:
        """Return up to two facts about each value in `kinds`, which maps values to their kinds."""
        columns = {
            kind: self._sample_columns(
                random, [r for r in self.second_hop_relations if kind in r.kinds], 1, 2
            )
            for kind in sorted(set(kinds.values()))
        }
        return [
            Fact(value, heading, generate_value(random, relation), "")
            for value, kind in kinds.items()
            for relation, heading in columns[kind].items()
        ]

    def _select_columns(
        self,
        random: Random,
        kind: str,
        required_column: tuple[RelationTemplate, str] | None,
        excluded_relations: Collection[RelationTemplate],
    ) -> dict[RelationTemplate, str]:
        candidates = [r for r in self.relations if kind in r.kinds and r not in excluded_relations]
        if required_column is None:
            return self._sample_columns(random, candidates, 1, 7)
        candidates = [r for r in candidates if not set(r.names) & set(required_column[0].names)]
        return self._sample_columns(random, candidates, 0, 6) | dict([required_column])

    @staticmethod
    def _sample_columns(
        random: Random, candidates: list[RelationTemplate], min_count: int, max_count: int
    ) -> dict[RelationTemplate, str]:
        sampled = random.sample(
            candidates, min(random.randint(min_count, max_count), len(candidates))
        )
        return {relation: random.choice(relation.names) for relation in sampled}


def generate_value(random: Random, relation: RelationTemplate) -> str:
    """Sample one of `relation.values`, half the time randomizing each number's last digit."""
    value = random.choice(relation.values)
    if random.random() < 0.5:
        return value
    return re.sub(r"\d(?!\d)", lambda _: str(random.randint(1, 9)), value)


def generate_name(random: Random) -> str:
    """Return a random name or code that carries no information about its thing."""
    if random.random() < 0.3:
        return f"{random.choice(['Item', 'Lot', 'KX', 'Object', 'B'])} {random.randint(1, 99)}"
    syllables = ["bar", "cor", "del", "fen", "gim", "hal", "ka", "lu", "mor", "nix", "pel", "tav"]
    endings = ["a", "by", "en", "ick", "o", "ula", "wood", "zor"]
    return "".join(
        [*random.sample(syllables, random.randint(1, 2)), random.choice(endings)]
    ).title()
