"""Inferring the role of each table column: id, name, aliases, images or a relation."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import NamedTuple

from vkmn.inputs.image_files import has_image_extension
from vkmn.inputs.tables import Row, Table, normalize_column_name
from vkmn.knowledge.fact_file import Columns, Layout
from vkmn.knowledge.records import id_columns, name_columns, shop_exports
from vkmn.knowledge.records.header_detection import get_header_rejection_reason
from vkmn.knowledge.records.id_columns import ANY_ID_HEADING_PATTERN, PRIMARY_ID_HEADING_PATTERN
from vkmn.knowledge.records.notices import Notice, Remedy, TableLayoutError, format_headings
from vkmn.knowledge.records.role_tags import RoleTag, split_role_tag
from vkmn.knowledge.records.total_rows import remove_total_rows
from vkmn.knowledge.records.triple_columns import (
    KNOWN_HEADINGS,
    TripleColumns,
    find_triple_columns,
)
from vkmn.knowledge.reference_images import is_url
from vkmn.utils.errors import MissingColumnError, VkmnError

__all__ = [
    "KNOWN_HEADINGS",
    "ColumnRoles",
    "MappedTable",
    "apply_column_mapping",
    "find_columns",
    "get_column_index",
    "get_columns",
    "infer_column_roles",
    "is_index_column",
]

# These match a heading without its spaces.
_ALIAS_HEADING_PATTERN = re.compile(
    r"(aka|alias(es)?|alsoknownas|alsocalled|synonyms?|nicknames?"
    r"|(alt|alternate|alternative|other)(name|label|title)s?)\d*"
)
_IMAGE_HEADING_PATTERN = re.compile(
    r"(image|img|photo|photograph|picture)s? ?(file|path|url)?(name)?s?\d*"
)


@dataclass(frozen=True)
class MappedTable(Table):
    """A table with the import options applied, and its layout decided."""

    file_headings: Sequence[str] = ()  # of each column, before renaming
    skipped_headings: Sequence[str] = ()
    role_tags: Sequence[RoleTag | None] = ()  # of each column
    triple_columns: TripleColumns | None = None
    shop_format: str = ""  # "shopify", "woocommerce" or ""
    notices: Sequence[Notice] = ()

    @property
    def has_declared_roles(self) -> bool:
        return RoleTag.NAME in self.role_tags

    def find_tagged_columns(self, tag: RoleTag) -> list[int]:
        return [i for i, column_tag in enumerate(self.role_tags) if column_tag is tag]


class ColumnRoles(NamedTuple):
    """Column indices. In a table of triples, `name_column` is the subject of `triple_columns`."""

    name_column: int | None
    id_column: int | None
    alias_columns: list[int]
    image_columns: list[int]
    triple_columns: TripleColumns | None = None
    # {value column: the column whose cell is its relation}
    option_columns: Mapping[int, int] = MappingProxyType({})
    ignored_ids: frozenset[str] = frozenset()  # normalized cells that identify no thing
    notices: Sequence[Notice] = ()


def apply_column_mapping(table: Table, columns: Columns) -> MappedTable:
    """Return `table` renamed and without skipped columns or totals, with its variants completed."""
    if columns.layout and columns.layout not in Layout:
        raise VkmnError(f"The layout is {columns.layout!r}. Use 'rows' or 'triples'.")
    file_headings = table.columns
    headings, tags = map(list, zip(*map(split_role_tag, file_headings), strict=True))
    table = replace(table, columns=list(headings))
    shop_format = ""
    if RoleTag.NAME not in tags and columns.layout != Layout.TRIPLES:
        if completed := shop_exports.complete_shopify_variants(table):
            table, shop_format = completed, "shopify"
        elif completed := shop_exports.complete_woocommerce_variations(table):
            table, shop_format = completed, "woocommerce"
    for old, new in columns.rename.items():
        headings[get_column_index(table, old, file_headings)] = new.strip()
    skipped = {
        i for heading in columns.skip for i in get_columns(table, heading, file_headings, headings)
    }
    retained = [i for i in range(len(headings)) if i not in skipped]
    rows = table.rows
    if skipped:
        rows = [Row(number, [cells[i] for i in retained]) for number, cells in rows]
        rows = [row for row in rows if any(row.cells)]
    mapped = MappedTable(
        **vars(replace(table, columns=[headings[i] for i in retained], rows=rows)),
        file_headings=[file_headings[i] for i in retained],
        skipped_headings=[name for i in skipped for name in (headings[i], table.columns[i])],
        role_tags=[tags[i] for i in retained],
        shop_format=shop_format,
    )
    if mapped.has_declared_roles:
        return mapped
    notices: list[Notice] = []
    layout = Layout.ROWS if shop_format else columns.layout
    name_column = _find_specified_column(mapped, columns.name, RoleTag.NAME)
    triple_columns = find_triple_columns(mapped, layout, name_column, notices)
    if not triple_columns:
        mapped = remove_total_rows(mapped, notices)
    return replace(mapped, triple_columns=triple_columns, notices=notices)


def infer_column_roles(table: MappedTable, columns: Columns) -> ColumnRoles:
    """Return the roles specified in `columns` or by tags, inferring the rest from the table."""
    name_column = _find_specified_column(table, columns.name, RoleTag.NAME)
    id_column = _find_specified_column(table, columns.id, RoleTag.ID)
    alias_columns = table.find_tagged_columns(RoleTag.ALIASES)
    image_columns = table.find_tagged_columns(RoleTag.PHOTOS)
    if table.has_declared_roles:
        return ColumnRoles(name_column, id_column, alias_columns, image_columns)
    notices: list[Notice] = []
    triple_columns = table.triple_columns
    assigned = {name_column, id_column, *(triple_columns or ())}
    unassigned = []
    for i, (heading, tag) in enumerate(zip(table.columns, table.role_tags, strict=True)):
        if i in assigned or tag or is_index_column(table, i):
            continue
        if _ALIAS_HEADING_PATTERN.fullmatch(normalize_column_name(heading)):
            alias_columns.append(i)
        elif _is_image_column(table, i, notices):
            image_columns.append(i)
        else:
            unassigned.append(i)
    if triple_columns:
        name_column = triple_columns[0]
        if id_column is None:
            id_column = id_columns.find_subject_id_column(
                table, name_column, unassigned, bool(alias_columns and image_columns)
            )
        ignored_ids = id_columns.find_subject_placeholders(table, id_column, name_column, notices)
        return ColumnRoles(
            name_column, id_column, alias_columns, image_columns, triple_columns,
            ignored_ids=ignored_ids, notices=notices,
        )  # fmt: skip
    if name_column is None:
        # A table of photos may name them by file, under a heading such as `name`.
        named_images = [i for i in image_columns if not _has_image_heading(table, i)]
        matches = name_columns.find_name_heading_columns(table, sorted(unassigned + named_images))
        if not (columns.specified_headings or columns.layout):  # either confirms the header
            _validate_header(table, next(iter(matches), None))
        if matches:
            name_notices = [] if table.shop_format else notices  # its name heading is fixed
            name_column = name_columns.choose_name_column(table, matches, unassigned, name_notices)
            image_columns = [i for i in image_columns if i != name_column]
            unassigned = [i for i in unassigned if i != name_column]
    is_shopify = table.shop_format == "shopify"
    if id_column is None and is_shopify:
        id_column = table.find_column("Variant SKU", "SKU")
    if id_column is None:
        id_column = id_columns.find_id_column(table, name_column, unassigned, notices)
    if name_column is None:
        name_column = name_columns.infer_name_column(table, id_column, unassigned, notices)
    if name_column is None and id_column is None:
        raise TableLayoutError(
            f"{table.path} has no column that names the things. Add a 'name' column.",
            Remedy.NAME_COLUMN,
        )
    if not table.rows:
        notices.append(Notice("there is no row below the header."))
    elif name_column is not None and not any(row.cells[name_column] for row in table.rows):
        cause = f"{format_headings(table, [name_column])} is empty, so the things have no names."
        notices.append(Notice(cause, Remedy.NAME_COLUMN))
    ignored_ids = id_columns.find_ignored_ids(
        table, id_column, name_column, notices, must_be_unique=is_shopify and not columns.id
    )
    reserved_columns = {name_column, id_column, *alias_columns, *image_columns}
    option_columns = {
        value: name
        for value, name in shop_exports.find_option_columns(table).items()
        if reserved_columns.isdisjoint((value, name))
    }
    return ColumnRoles(
        name_column, id_column, alias_columns, image_columns,
        option_columns=option_columns, ignored_ids=ignored_ids, notices=notices,
    )  # fmt: skip


def is_index_column(table: Table, column: int) -> bool:
    """Return whether `column` is the unnamed first column of row numbers from pandas or R."""
    return column == 0 and not table.columns[0] and all(r.cells[0].isdigit() for r in table.rows)


def find_columns(heading: str, *headers: Sequence[str]) -> list[int]:
    """Return the indices of `heading` in the first of `headers` with it. Exact matches win."""
    for normalize in str, normalize_column_name:
        key = normalize(heading) or heading
        for header in headers:
            if indices := [i for i, name in enumerate(header) if (normalize(name) or name) == key]:
                return indices
        if indices := _find_column_by_position(heading, len(headers[0])):
            return indices
    return []


def _find_column_by_position(heading: str, column_count: int) -> list[int]:
    """Return [2] for `#3`, which selects a column whose heading is repeated or blank."""
    return [index for index in range(column_count) if heading == f"#{index + 1}"]


def get_columns(table: Table, heading: str, *other_headers: Sequence[str]) -> list[int]:
    """Return the indices of `heading` in `table` or `other_headers`; raise if it is in none.

    `#3` denotes the third column, whose heading may be repeated or blank.
    """
    indices = _find_column_by_position(heading, len(table.columns))
    if indices and heading not in table.columns:
        return indices
    if indices := find_columns(heading, table.columns, *other_headers):
        return indices
    choices = format_headings(table, range(len(table.columns))[:30])
    raise MissingColumnError(
        f"{table.path} has no column {heading!r}. Choose from {choices}.", heading
    )


def get_column_index(table: Table, heading: str, *other_headers: Sequence[str]) -> int:
    return get_columns(table, heading, *other_headers)[0]


def _find_specified_column(table: MappedTable, heading: str, tag: RoleTag) -> int | None:
    if heading:
        return get_column_index(table, heading, table.file_headings)
    return next(iter(table.find_tagged_columns(tag)), None)


def _validate_header(table: Table, name_column: int | None) -> None:
    headings = id_columns.normalize_headings(table)
    if table.is_json or headings[0] == "name":
        return
    starts_with_id = PRIMARY_ID_HEADING_PATTERN.fullmatch(headings[0])
    if name_column is not None and (
        len(headings) != 3 or starts_with_id or _has_image_heading(table, 0)
    ):
        return
    # `id, title, author` is a header, but `book, title, dune` and `cup, is a, thing` need not be.
    is_id_or_image = [
        not h or bool(ANY_ID_HEADING_PATTERN.fullmatch(h) or _IMAGE_HEADING_PATTERN.fullmatch(h))
        for h in headings
    ]
    has_name_heading = name_column is not None and (
        name_column == 0 or any(is_id_or_image) or headings[2].endswith(("name", "title"))
    )
    if reason := get_header_rejection_reason(
        table, has_known_heading=has_name_heading or is_id_or_image[0]
    ):
        raise TableLayoutError(
            f"{table.path}: the first row ({format_headings(table, range(len(headings))[:4])}) "
            f"may be a fact and not a header, since {reason}. "
            "If it is a fact, start with the row subject,relation,object.",
            Remedy.LAYOUT,
        )


def _has_image_heading(table: Table, column: int) -> bool:
    return bool(_IMAGE_HEADING_PATTERN.fullmatch(normalize_column_name(table.columns[column])))


def _is_image_column(table: Table, column: int, notices: list[Notice]) -> bool:
    values = [row.cells[column] for row in table.rows if row.cells[column]]
    filenames = list(filter(has_image_extension, values))
    has_image_heading = _has_image_heading(table, column)
    if not has_image_heading and 2 * len(filenames) <= len(values):
        return False
    if not any(map(is_url, values)) or not all(map(is_url, filenames)):
        return True
    if has_image_heading:
        notices.append(
            Notice(
                f"{format_headings(table, [column])} has URLs, which are kept as text and never "
                "fetched. To use the photos, download them and put their filenames in the column."
            )
        )
    return False
