"""Detecting a table's id column from its heading and cells."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from functools import lru_cache

from vkmn.inputs.tables import Table
from vkmn.inputs.text import normalize_relation, normalize_text, tokenize_words
from vkmn.knowledge.records.header_detection import is_property_heading
from vkmn.knowledge.records.notices import Notice, Remedy, format_headings, format_row_numbers

# These patterns match the output of `normalize_headings`, in which `#` is `no`.
_ID_WORD = "(id|identifier|code|no|nr|num|number|ref|reference)"
# The id of the row's thing, as opposed to a foreign key such as `maker id`.
PRIMARY_ID_HEADING_PATTERN = re.compile(
    "id|identifier|uu?id|guid|isbn|ean|upc|gtin|vin|barcode"
    f"|((variant )?sku|accession)( ?{_ID_WORD})?"
    "|(acc|article|asset|cat|catalog|catalogue|inv|inventory|item|object"
    f"|part|product|record|registration|serial|specimen|stock|subject|tag|thing|unique) ?{_ID_WORD}"
)
ANY_ID_HEADING_PATTERN = re.compile(
    f"(.* )?{_ID_WORD}|{PRIMARY_ID_HEADING_PATTERN.pattern}|row|index|line"
)
_ROW_NUMBER_HEADING_PATTERN = re.compile(
    "((row|line|s|sl|sr) )?(id|no|nr|num|number)|row|index|line"
)
_ROW_NUMBER_PATTERN = re.compile(r"(0|[1-9][0-9]{0,8})(\.0?)?")
_FACT_ID_HEADING_PATTERN = re.compile("(record |unique )?(id|identifier|uu?id|guid)")
# Ids that people assign and quote, unlike a database's numeric key.
_CATALOG_ID_HEADING_PATTERN = re.compile(
    f"(sku|accession)( ?{_ID_WORD})?|(acc|cat|catalog|catalogue|inv|inventory|object) ?(no|number)"
)
_DATABASE_KEY_HEADING_PATTERN = re.compile("(.* )?id")
# The prefix of `dc:title`, `Dublin Core:Title` or `HB.name`.
_NAMESPACE_PATTERN = re.compile(r"([^\d:.][^:.]*)(?:: ?|\.)(?=[^\W\d])")
_DUBLIN_CORE_NAMESPACES = ("dc", "dcterms", "dublin core")
# These two match normalized cells. The second kind could be a real id, unless it is repeated.
_PLACEHOLDER_PATTERN = re.compile(
    r"[-–—_?./*#\s]+|#?n[/.] ?a\.?|t\.?b\.?[acd]\.?|no (id|sku|number)|not applicable"
    r"|(not |un)assigned"
)
_POSSIBLE_PLACEHOLDER_PATTERN = re.compile(
    r"0[0.-]*|xx+|[(\[<]?(na|nan|nil|none|null|unknown|missing|pending|todo|new)[)\]>]?"
)


def normalize_headings(table: Table) -> Sequence[str]:
    """Return each heading as normalized, space-separated words, without a common namespace."""
    return _normalize_header(tuple(table.columns))


@lru_cache(maxsize=4)
def _normalize_header(header: tuple[str, ...]) -> tuple[str, ...]:
    matches = list(map(_NAMESPACE_PATTERN.match, header))
    counts = Counter(match[1] for match in matches if match)
    # In `maker.name`, the prefix is a relation, and the name is not that of the row's thing.
    namespaces = {
        prefix
        for prefix, count in counts.items()
        if prefix.lower() in _DUBLIN_CORE_NAMESPACES
        or (count > 1 and 4 * count >= 3 * len(header) and not is_property_heading(prefix))
    }
    local_names = (
        heading[match.end() :] if match and match[1] in namespaces else heading
        for heading, match in zip(header, matches, strict=True)
    )
    return tuple(
        " ".join(tokenize_words(normalize_relation(name.replace("#", " no"))))
        for name in local_names
    )


def find_id_column(
    table: Table, name_column: int | None, candidates: list[int], notices: list[Notice]
) -> int | None:
    """Return the best id column among `candidates`, for a table with one thing per row."""
    headings = normalize_headings(table)

    def is_id_column(column: int) -> bool:
        if PRIMARY_ID_HEADING_PATTERN.fullmatch(headings[column]):
            # Tolerate some empty or repeated ids, so that the other rows keep theirs.
            label_column = candidates[0] if name_column is None else name_column
            counts = _count_ids(table, column)
            placeholders = _find_placeholders(table, column, label_column, counts)
            return 2 * counts.total() >= len(table.rows) and not (
                _find_conflicting_ids(table, column, label_column, counts) - placeholders
            )
        # A phone number or foreign key may be unique by chance, but is rarely the first column.
        has_name_prefix = name_column is not None and headings[column].startswith(
            f"{headings[name_column]} "
        )
        is_plausible = has_name_prefix or column == 0 or headings[column] == "code"
        return is_plausible and _is_unique_column(table, column)

    def get_sort_key(column: int) -> tuple[bool, bool]:
        is_primary = PRIMARY_ID_HEADING_PATTERN.fullmatch(headings[column])
        return is_row_number_column(table, column), not is_primary

    id_like_columns = [i for i in candidates if ANY_ID_HEADING_PATTERN.fullmatch(headings[i])]
    matches = sorted(filter(is_id_column, id_like_columns), key=get_sort_key)
    if not matches:
        if rejected_columns := [
            i
            for i in id_like_columns
            if PRIMARY_ID_HEADING_PATTERN.fullmatch(headings[i])
            and any(row.cells[i] for row in table.rows)
        ]:
            cause = (
                f"no ids were taken from {format_headings(table, rejected_columns)}: "
                "most are empty, or one has two names."
            )
            notices.append(Notice(cause, Remedy.ID_COLUMN))
        return None
    catalog_columns = (
        i
        for i in matches[1:]
        if _CATALOG_ID_HEADING_PATTERN.fullmatch(headings[i]) and _is_unique_column(table, i)
    )
    is_database_key = _DATABASE_KEY_HEADING_PATTERN.fullmatch(headings[matches[0]]) and all(
        row.cells[matches[0]].isdecimal() for row in table.rows
    )
    return next(catalog_columns, matches[0]) if is_database_key else matches[0]


def find_ignored_ids(
    table: Table,
    id_column: int | None,
    name_column: int | None,
    notices: list[Notice],
    *,
    must_be_unique: bool,
) -> frozenset[str]:
    """Return the normalized placeholders in `id_column`, and repeated ids if `must_be_unique`."""
    if id_column is None:
        return frozenset()
    counts = _count_ids(table, id_column)
    label_column = id_column if name_column is None else name_column
    ids = _find_placeholders(table, id_column, label_column, counts)
    _report_ignored_ids(table, id_column, ids, "a placeholder", notices)
    if must_be_unique:
        repeated_ids = {id for id, count in counts.items() if count > 1} - ids
        _report_ignored_ids(table, id_column, repeated_ids, "repeated", notices)
        ids |= repeated_ids
    return frozenset(ids)


def find_subject_placeholders(
    table: Table, id_column: int | None, subject_column: int, notices: list[Notice]
) -> frozenset[str]:
    """Return the normalized placeholders that several subjects of a triple table have as id."""
    if id_column is None:
        return frozenset()
    counts = _count_ids(table, id_column)
    ids = frozenset(
        filter(_may_be_placeholder, _find_conflicting_ids(table, id_column, subject_column, counts))
    )
    _report_ignored_ids(table, id_column, ids, "a placeholder", notices)
    return ids


def find_subject_id_column(
    table: Table, subject_column: int, candidates: list[int], is_export: bool
) -> int | None:
    """Return the subject id column of a triple table. A plain, unique `id` identifies facts."""
    headings = normalize_headings(table)
    for column in (
        i
        for i in candidates
        if PRIMARY_ID_HEADING_PATTERN.fullmatch(headings[i]) and headings[i] != "object id"
    ):
        ids = [row.cells[column] for row in table.rows if row.cells[column]]
        is_subject_id = (
            is_export
            or not _FACT_ID_HEADING_PATTERN.fullmatch(headings[column])
            or len(set(ids)) < len(ids)
        )
        conflicts = _find_conflicting_ids(table, column, subject_column, _count_ids(table, column))
        if is_subject_id and all(map(_may_be_placeholder, conflicts)):
            return column
    return None


def is_row_number_column(table: Table, column: int) -> bool:
    """Return whether `column` is a plain `id` or `No.` that counts 1, 2, 3, possibly with gaps."""
    if not _ROW_NUMBER_HEADING_PATTERN.fullmatch(normalize_headings(table)[column]):
        return False
    cells = [row.cells[column] for row in table.rows if row.cells[column]]
    return (
        all(map(_ROW_NUMBER_PATTERN.fullmatch, cells)) and min(map(float, cells), default=0) < 100
    )


def _count_ids(table: Table, column: int) -> Counter[str]:
    return Counter(normalize_text(row.cells[column]) for row in table.rows if row.cells[column])


def _is_unique_column(table: Table, column: int) -> bool:
    """Return whether every row has an id, and only placeholders are repeated."""
    counts = _count_ids(table, column)
    return (
        counts.total() == len(table.rows)
        and all(count == 1 or _may_be_placeholder(id) for id, count in counts.items())
        and not all(map(_may_be_placeholder, counts))
    )


def _may_be_placeholder(id: str) -> bool:
    return bool(_PLACEHOLDER_PATTERN.fullmatch(id) or _POSSIBLE_PLACEHOLDER_PATTERN.fullmatch(id))


def _find_placeholders(
    table: Table, id_column: int, name_column: int, counts: Counter[str]
) -> set[str]:
    placeholders = set(filter(_PLACEHOLDER_PATTERN.fullmatch, counts))
    repeated_ids = {id for id, count in counts.items() if count > 1} - placeholders
    suspects = set(filter(_POSSIBLE_PLACEHOLDER_PATTERN.fullmatch, repeated_ids))
    if suspects and suspects != repeated_ids:  # things span several rows, so `0` may be one of them
        suspects &= _find_conflicting_ids(table, id_column, name_column, counts)
    return placeholders | suspects


def _find_conflicting_ids(
    table: Table, id_column: int, name_column: int, counts: Counter[str]
) -> set[str]:
    """Return the normalized ids that occur with several names."""
    if counts.total() == len(counts):
        return set()
    pairs = {
        (normalize_text(cells[id_column]), normalize_text(cells[name_column]))
        for _, cells in table.rows
        if cells[id_column] and cells[name_column]
    }
    return {id for id, count in Counter(id for id, _ in pairs).items() if count > 1}


def _report_ignored_ids(
    table: Table, column: int, ids: Collection[str], reason: str, notices: list[Notice]
) -> None:
    if ids:
        rows = format_row_numbers(
            row.number for row in table.rows if normalize_text(row.cells[column]) in ids
        )
        heading = format_headings(table, [column])
        notices.append(Notice(f"{heading} is {reason} in {rows}, and is not used as an id there."))
