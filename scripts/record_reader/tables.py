"""The model-written tables from which training examples are generated."""

import json
import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from vkmn.bundled import BUNDLED_DIRECTORY
from vkmn.inputs.text import compute_stem_set, normalize_relation

DATA_DIRECTORY = Path(__file__).parent / "data"
RELATIONS_DIRECTORY = BUNDLED_DIRECTORY / "relations"


@dataclass(eq=False)
class Column:
    type: str
    headings: list[str]
    values: list[str] = field(default_factory=list)
    ask: list[str] = field(default_factory=list)
    foreign_ask: list[str] = field(default_factory=list)
    tests: dict[str, list[str]] = field(default_factory=dict)  # templates by operator
    open: list[str] = field(default_factory=list)  # yes-or-no questions with no verdict label
    near: list[str] = field(default_factory=list)  # related questions that no column answers
    find: list[str] = field(default_factory=list)
    visible: bool = False
    foreign_headings: list[str] = field(default_factory=list)
    referents: list[str] = field(default_factory=list)  # for the value, in a two-hop question
    value_kind: str = ""
    kinds: list[str] = field(default_factory=list)

    @cached_property
    def stems(self) -> frozenset[str]:
        return compute_stem_set(" ".join(map(normalize_relation, self.headings)))


@dataclass(eq=False)
class Table:
    table: str
    nouns: list[str] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    unanswered: list[str] = field(default_factory=list)
    multilingual: bool = False
    columns: list[Column] = field(default_factory=list)


def read_json_lines(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines() if line]


def read_table_file(path: Path) -> list[Table]:
    tables: list[Table] = []
    for row in read_json_lines(path):
        if "headings" in row:
            del row["table"]
            tables[-1].columns.append(Column(**row))
        else:
            tables.append(Table(**row))
    return tables


def read_tables() -> list[Table]:
    paths = sorted(DATA_DIRECTORY.glob("tables_*.jsonl"))
    tables = [table for path in paths for table in read_table_file(path)]
    for path in sorted(RELATIONS_DIRECTORY.glob("sheets-*.jsonl")):
        for sheet in read_json_lines(path):
            columns = [_convert_relation(relation) for relation in sheet["columns"]]
            tables.append(Table(sheet["sheet"], columns=columns))
    return tables


def read_relations(name: str) -> list[Column]:
    rows = read_json_lines(RELATIONS_DIRECTORY / f"{name}.jsonl")
    return [_convert_relation(row) for row in rows]


def _convert_relation(row: dict[str, Any]) -> Column:
    def rename_slot(templates: list[str]) -> list[str]:
        return [template.replace("{value}", "{x}") for template in templates]

    is_number = all(re.fullmatch(r"[£$€]?[\d.,]+ ?[a-zA-Z%]{0,7}", v) for v in row["values"])
    claims = row.get("claims", [row["claim"]] if "claim" in row else [])
    return Column(
        type="number" if is_number and row["values"] else "text",
        headings=row["names"],
        values=row["values"],
        ask=row["questions"],
        tests={"is": rename_slot(claims)} if claims else {},
        find=rename_slot(row.get("reverse", [])),
        referents=row.get("referents", []),
        value_kind=row.get("value_kind", ""),
        kinds=row.get("kinds", []),
    )
