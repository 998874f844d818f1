"""Exporting facts, things and reference images to files that import without loss."""

import html
import json
import re
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import zip_longest
from pathlib import Path

from vkmn.inputs.cell_text import ERROR_VALUES, convert_html_to_text
from vkmn.inputs.limits import MAX_FIELD_CHARACTERS
from vkmn.inputs.tables import write_table
from vkmn.inputs.text import normalize_text
from vkmn.knowledge.fact_file import TableHeader
from vkmn.knowledge.facts import Fact, Thing
from vkmn.knowledge.formats.table_export import ExportedThing, build_thing_table
from vkmn.knowledge.records.builder import escape_name
from vkmn.knowledge.records.role_tags import RoleTag, add_role_tag
from vkmn.utils.errors import VkmnError
from vkmn.utils.files import write_atomically

_EXTENSIONS = (".jsonl", ".csv", ".tsv", ".xlsx")
_TRIPLE_HEADINGS = (
    "subject", "relation", "object", "id", "aliases", "photos", add_role_tag("", RoleTag.PRIVATE)
)  # fmt: skip


def get_export_image_directory(path: Path) -> Path:
    """Return the export's image directory, named without characters that could split a cell."""
    return path.with_name(re.sub(r"[^\w-]+", "_", path.stem) + "_photos")


def write_export(
    path: Path,
    facts: Sequence[Fact],
    things: Sequence[Thing],
    load_image: Callable[[str], bytes],
    *,
    as_table: bool = False,
    headers: Sequence[TableHeader] = (),
    private_relations: Collection[str] = (),
) -> None:
    """Write one row per fact or, if `as_table` or `path` is a workbook, one row per thing.

    `headers` are those of the imported tables. Without them, columns follow the order of `facts`.
    `private_relations` are marked, so that they are private when the export is imported.
    """
    extension = path.suffix.lower()
    if extension not in _EXTENSIONS:
        raise VkmnError(
            f"Cannot infer the format of {path}. End it in .jsonl, .csv, .tsv or .xlsx."
        )
    if as_table and extension == ".jsonl":
        raise VkmnError(f"{path} cannot have a row for each thing. End it in .csv, .tsv or .xlsx.")
    text_groups = (*(fact[:3] for fact in facts), *((thing.id, *thing.names) for thing in things))
    if extension != ".jsonl" and any("\0" in text for group in text_groups for text in group):
        raise VkmnError(f"{path} cannot store text with a NUL character. Export as .jsonl.")
    image_directory = get_export_image_directory(path)
    exported_things = [
        ExportedThing(
            thing,
            _pack_into_cells(map(escape_name, thing.names[1:]), " ; "),
            _pack_into_cells((f"{image_directory.name}/{d}.jpg" for d in thing.photos), "; "),
        )
        for thing in things
    ]
    rows: Iterable[Sequence[str]]
    if as_table or extension == ".xlsx":
        headings, rows = build_thing_table(path, facts, exported_things, headers, private_relations)
    else:
        headings = list(_TRIPLE_HEADINGS[: 7 if private_relations else 6 if things else 3])
        rows = _iter_triple_rows(facts, exported_things, private_relations)
    rows = (list(map(_escape_markup, row)) for row in rows)
    for digest in {digest for thing in things for digest in thing.photos}:
        with write_atomically(image_directory / f"{digest}.jpg") as temporary_path:
            image_directory.mkdir(exist_ok=True)
            temporary_path.write_bytes(load_image(digest))
    if extension == ".jsonl":
        with (
            write_atomically(path) as temporary_path,
            temporary_path.open("w", encoding="utf-8") as file,
        ):
            for row in rows:
                record = dict(zip(headings, row, strict=False))
                print(json.dumps(record, ensure_ascii=False), file=file)
    else:
        write_table(path, headings, (_pad_row(row, len(headings)) for row in rows))


def _iter_triple_rows(
    facts: Sequence[Fact], things: Sequence[ExportedThing], private_relations: Collection[str]
) -> Iterator[Sequence[str]]:
    """Yield the rows. A thing's aliases and images go on its first facts, then on extra rows."""
    pending_cells = {
        thing.id: deque(zip_longest(alias_cells or [""], image_cells, fillvalue=""))
        for thing, alias_cells, image_cells in things
    }
    private_keys = set(map(normalize_text, private_relations))
    for fact in facts:
        row = list(fact[:3])
        if fact.thing:
            row.append(fact.thing)
            row += pending_cells[fact.thing].popleft() if pending_cells[fact.thing] else ()
        is_private = private_keys and normalize_text(fact.relation) in private_keys
        yield [*_pad_row(row, len(_TRIPLE_HEADINGS) - 1), "yes"] if is_private else row
    for thing, _, _ in things:
        yield from ((thing.names[0], "", "", thing.id, *cells) for cells in pending_cells[thing.id])


def _escape_markup(cell: str) -> str:
    """Escape `cell` if an import would convert it as HTML, or clear it as an error value."""
    if cell in ERROR_VALUES:
        return cell.replace("#", "&#35;")
    has_markup = ("<" in cell or "&" in cell) and convert_html_to_text(cell) != cell
    return html.escape(cell, quote=False) if has_markup else cell


def _pad_row(row: Sequence[str], width: int) -> list[str]:
    return [*row, *[""] * (width - len(row))]


def _pack_into_cells(items: Iterable[str], separator: str) -> list[str]:
    """Join `items` into as few cells as `MAX_FIELD_CHARACTERS` allows, keeping their order."""
    cells: list[str] = []
    for item in items:
        if cells and len(cells[-1]) + len(separator) + len(item) <= MAX_FIELD_CHARACTERS:
            cells[-1] += separator + item
        else:
            cells.append(item)
    return cells
