"""Previews of an uploaded table's columns and their roles."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from vkmn.inputs.table_parsers import get_file_extension
from vkmn.inputs.tables import Table, read_sheet_titles, read_table
from vkmn.inputs.workbooks import WORKBOOK_EXTENSIONS
from vkmn.knowledge.formats import Columns
from vkmn.knowledge.records.column_roles import (
    KNOWN_HEADINGS,
    apply_column_mapping,
    find_columns,
    get_columns,
    infer_column_roles,
)
from vkmn.knowledge.records.role_tags import RoleTag, split_role_tag
from vkmn.utils.errors import VkmnError

ColumnRole = Literal[
    "name",
    "id",
    "aliases",
    "photos",
    "fact",
    "subject",
    "relation",
    "object",
    "left out",
    "private",
]
_TABLE_EXTENSIONS = ("", ".csv", ".tsv", ".txt", ".json", ".jsonl", ".ndjson", *WORKBOOK_EXTENSIONS)
_PREVIEW_ROW_COUNT = 5


class ColumnPreview(BaseModel):
    heading: str = Field(description="The heading in the file.")
    role: ColumnRole | None = Field(description="Null if the roles could not be inferred.")
    cells: list[str] = Field(description="The cells of the first rows.")
    new_heading: str = Field(description="From the given or stored `rename`. Else empty.")
    is_role_specified: bool = Field(description="Whether a given or stored option sets `role`.")


def preview_table_layout(path: Path, columns: Columns) -> tuple[list[ColumnPreview], list[str]]:
    """Return a table's column previews and sheet titles, even if its facts cannot be parsed.

    The client needs them to choose a column mapping or sheet that fixes the error.
    """
    sheets: list[str] = []
    if get_file_extension(path) not in _TABLE_EXTENSIONS:
        return [], sheets
    try:
        sheets = read_sheet_titles(path)
        table = read_table(
            path,
            [*KNOWN_HEADINGS, *columns.specified_headings],
            sheet=columns.sheet,
            encoding=columns.encoding,
        )
    except VkmnError:
        return [], sheets
    untagged_headings = [split_role_tag(heading)[0] for heading in table.columns]
    roles: dict[int, ColumnRole] = {}
    with suppress(VkmnError):
        roles = _assign_column_roles(table, _remove_absent_headings(columns, table))
    new_headings = {
        index: new.strip()
        for old, new in columns.rename.items()
        for index in find_columns(old, table.columns, untagged_headings)[:1]
    }
    headings = [new_headings.get(i, heading) for i, heading in enumerate(untagged_headings)]
    specified_roles: list[tuple[ColumnRole, Sequence[str]]] = [
        ("id", [columns.id]),
        ("name", [columns.name]),
        ("private", columns.private),
        ("left out", columns.skip),
    ]
    specified_indices = set()
    for role, names in specified_roles:
        for name in filter(None, names):
            for index in find_columns(name, headings, table.columns, untagged_headings):
                if role == "private" and roles.get(index) == "fact":
                    roles[index] = role
                if roles.setdefault(index, role) == role:
                    specified_indices.add(index)
    rows = table.rows[:_PREVIEW_ROW_COUNT]
    return [
        ColumnPreview(
            heading=heading,
            role=roles.get(index),
            cells=[row.cells[index] for row in rows],
            new_heading=new_headings.get(index, ""),
            is_role_specified=index in specified_indices,
        )
        for index, heading in enumerate(table.columns)
    ], sheets


def _remove_absent_headings(columns: Columns, table: Table) -> Columns:
    """A source keeps the options for a column that its new version lacks."""
    known_headings = [split_role_tag(heading)[0] for heading in table.columns]

    def is_present(heading: str) -> bool:
        return bool(find_columns(heading, table.columns, known_headings))

    rename = {old: new for old, new in columns.rename.items() if is_present(old)}
    known_headings += rename.values()
    return columns._replace(rename=rename, skip=tuple(filter(is_present, columns.skip)))


def _assign_column_roles(table: Table, columns: Columns) -> dict[int, ColumnRole]:
    mapped_table = apply_column_mapping(table, columns)
    inferred = infer_column_roles(mapped_table, columns)
    roles: list[ColumnRole] = [
        "fact" if heading and not inferred.triple_columns else "left out"
        for heading in mapped_table.columns
    ]
    assignments: list[tuple[int | None, ColumnRole]] = [
        (inferred.id_column, "id"),
        (inferred.name_column, "name"),
    ]
    assignments += [(i, "private") for i in mapped_table.find_tagged_columns(RoleTag.PRIVATE)]
    assignments += [(index, "aliases") for index in inferred.alias_columns]
    assignments += [(index, "photos") for index in inferred.image_columns]
    assignments += zip(
        inferred.triple_columns or (), ("subject", "relation", "object"), strict=False
    )
    for index, role in assignments:
        if index is not None:
            roles[index] = role
    headings = [split_role_tag(heading)[0] for heading in table.columns]
    for old, new in columns.rename.items():
        headings[get_columns(table, old)[0]] = new.strip()
    skipped_indices = {i for heading in columns.skip for i in get_columns(table, heading, headings)}
    remaining_roles = iter(roles)
    return {
        index: "left out" if index in skipped_indices else next(remaining_roles)
        for index in range(len(table.columns))
    }
