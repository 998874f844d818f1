"""Deciding whether a table has one triple per row, and in which columns."""

import re

from vkmn.inputs.tables import Table, normalize_column_name
from vkmn.inputs.text import normalize_text
from vkmn.knowledge.fact_file import Layout
from vkmn.knowledge.records.header_detection import is_property_heading
from vkmn.knowledge.records.id_columns import ANY_ID_HEADING_PATTERN, normalize_headings
from vkmn.knowledge.records.name_columns import NAME_HEADINGS, is_numeric_column
from vkmn.knowledge.records.notices import Notice, Remedy, TableLayoutError, format_headings
from vkmn.utils.errors import VkmnError

TripleColumns = tuple[int, int, int]

# Each tuple is in order of precedence.
_SUBJECT_HEADINGS = (
    "subject",
    "subj",
    "head",
    "s",
    "e1",
    *NAME_HEADINGS,
    "source",
    "start",
    "from",
)
_RELATION_HEADINGS = ("relation", "predicate", "relationship", "property", "attribute", "rel", "p")
_OBJECT_HEADINGS = ("object", "obj", "tail", "o", "e2", "value", "target", "end", "to")
KNOWN_HEADINGS = _SUBJECT_HEADINGS + _RELATION_HEADINGS + _OBJECT_HEADINGS

# Graph terminology. The other headings, such as `property` and `value`, are also ordinary columns.
_GRAPH_HEADING_PATTERN = re.compile(
    "subj(ect)?|head|s|e1|entity|source|rel(ation)?|predicate|p|obj(ect)?|tail|o|e2|target"
)
# Columns that describe a fact or identify its subject, and so are no evidence for either layout.
_METADATA_HEADING_PATTERN = re.compile(
    "|weight|count|score|confidence|source|surface|notes?|comments?|units?|lang(uage)?"
    f"|aliases|photos?|images?|{ANY_ID_HEADING_PATTERN.pattern}"
)
_SAMPLE_ROW_COUNT = 1_000


def find_triple_columns(
    table: Table, layout: str, name_column: int | None, notices: list[Notice]
) -> TripleColumns | None:
    """Return the (subject, relation, object) indices, or None if each row is a thing.

    Raise if `layout` is empty and the table fits both layouts.
    """
    if layout == Layout.ROWS:
        return None
    subject = table.find_column(*_SUBJECT_HEADINGS) if name_column is None else name_column
    relation = table.find_column(*_RELATION_HEADINGS)
    # In `object, property, value`, the object is the thing described.
    value = next(
        (i for i in map(table.find_column, _OBJECT_HEADINGS) if i not in (None, subject)), None
    )
    if subject is not None and relation is not None and value is not None:
        columns = subject, relation, value
        return columns if layout or _are_triples(table, columns, notices) else None
    if layout:
        return _assign_by_position(table, [subject, relation, value], notices)
    if name_column is None and table.find_column("relation", "predicate") is not None:
        raise TableLayoutError(
            f"{table.path} has a relation column, but not both a subject and an object column.",
            Remedy.LAYOUT,
        )
    return None


def _are_triples(table: Table, columns: TripleColumns, notices: list[Notice]) -> bool:
    headings = normalize_headings(table)
    if sum(bool(_GRAPH_HEADING_PATTERN.fullmatch(headings[i])) for i in columns) >= 2:
        return True
    other_columns = [
        i
        for i, heading in enumerate(headings)
        if i not in columns and not _METADATA_HEADING_PATTERN.fullmatch(heading)
    ]
    subject, relation, value = columns
    sample = [
        (normalize_text(cells[subject]), cells[relation])
        for _, cells in table.rows[:_SAMPLE_ROW_COUNT]
        if cells[relation]
    ]
    subjects, relations = {pair[0] for pair in sample}, {pair[1] for pair in sample}
    has_known_relations = 2 * sum(map(is_property_heading, relations)) >= len(relations)
    # Different relations have different kinds of value, whereas an ordinary `value` is an amount.
    has_mixed_values = not is_numeric_column(table, value)
    has_repeated_subjects = len(subjects) < len(set(sample))
    is_grid = has_repeated_subjects and len(relations) < len(sample)
    if not other_columns and (has_known_relations or has_mixed_values or is_grid):
        return True
    if has_known_relations or (has_mixed_values and is_grid):
        notices.append(
            Notice(
                f"each row was read as one fact, without {format_headings(table, other_columns)}.",
                Remedy.LAYOUT,
            )
        )
        return True
    if other_columns and not has_repeated_subjects and not has_mixed_values:
        heading_list = format_headings(table, [relation, value])
        notices.append(
            Notice(
                f"each row was read as one thing, with {heading_list} as ordinary columns.",
                Remedy.LAYOUT,
            )
        )
        return False
    raise TableLayoutError(
        f"{table.path}: each row may be one thing, "
        f"or one fact in the columns {format_headings(table, columns)}.",
        Remedy.LAYOUT,
    )


def _assign_by_position(
    table: Table, known_columns: list[int | None], notices: list[Notice]
) -> TripleColumns:
    """Return `known_columns` with each None replaced by the next column that is not an id."""
    unused_columns = (
        i
        for i, heading in enumerate(normalize_headings(table))
        if i not in known_columns and not ANY_ID_HEADING_PATTERN.fullmatch(heading)
    )
    subject, relation, value = (
        next(unused_columns, None) if i is None else i for i in known_columns
    )
    if subject is None or relation is None or value is None:
        raise VkmnError(f"{table.path} needs three columns of triples: subject, relation, object.")
    columns = subject, relation, value
    heading_list = format_headings(table, columns)
    if known_columns[1] is None and not table.is_json and _is_relation_cell(table, relation):
        raise VkmnError(
            f"{table.path}: the first row ({heading_list}) is a fact and not a header. "
            "Start with the row subject,relation,object."
        )
    notices.append(
        Notice(f"{heading_list} were read as the headings of subject, relation and object.")
    )
    return columns


def _is_relation_cell(table: Table, column: int) -> bool:
    """Return whether the heading of `column` is itself a relation, such as `maker`."""
    heading = table.columns[column]
    return is_property_heading(heading) or normalize_column_name(heading) in {
        normalize_column_name(row.cells[column]) for row in table.rows[:_SAMPLE_ROW_COUNT]
    }
