"""Reading fact tables: one triple per row, or one thing per row and one relation per column."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cache

from vkmn.inputs.tables import Row, Table, normalize_column_name, read_table
from vkmn.inputs.text import normalize_text
from vkmn.knowledge.fact_file import NAME_CELL_KEY, ROW_NUMBER_SCOPE, Columns, FactFile, TableHeader
from vkmn.knowledge.file_format import (
    FileFormat,
    ReadOption,
    ReadRequest,
    add_fact_count,
    filter_relations,
)
from vkmn.knowledge.records.builder import PendingFact, RecordBuilder, build_fact_file, split_names
from vkmn.knowledge.records.cell_limits import enforce_cell_limit
from vkmn.knowledge.records.column_roles import (
    KNOWN_HEADINGS,
    ColumnRoles,
    MappedTable,
    apply_column_mapping,
    infer_column_roles,
    is_index_column,
)
from vkmn.knowledge.records.id_columns import (
    PRIMARY_ID_HEADING_PATTERN,
    is_row_number_column,
    normalize_headings,
)
from vkmn.knowledge.records.notices import (
    Notice,
    Remedy,
    TableLayoutError,
    format_headings,
    format_row_numbers,
)
from vkmn.knowledge.records.private_columns import resolve_private_relations
from vkmn.knowledge.records.role_tags import RoleTag
from vkmn.knowledge.reference_images import ReferenceImageFinder, split_filenames
from vkmn.utils.errors import VkmnError

_TRIPLE_FIELDS = ("subject", "relation", "object")
_BuildersByKey = dict[tuple[str, str | int], RecordBuilder]


def read_fact_table(request: ReadRequest) -> FactFile:
    """Return the facts and records of a table, with its layout as the description."""
    path, columns = request.path, request.columns
    table = read_table(
        path,
        [*KNOWN_HEADINGS, *columns.specified_headings],
        sheet=columns.sheet,
        encoding=columns.encoding,
        include_hidden=[*columns.specified_headings, *columns.private],
        exclude_links=[*columns.skip, *columns.private, *columns.rename],
    )
    request.image_finder.embedded_images.update(table.pictures)
    if columns.sheet:  # each sheet is a separate source, so that it does not replace another
        path = path.with_name(f"{path.name}#{table.sheet}")
    file = parse_fact_table(
        replace(table, path=path),
        columns,
        request.image_finder,
        min_weight=request.selection.min_weight,
        is_upload=request.is_upload,
    )
    return add_fact_count(filter_relations(file, request.selection))


def parse_fact_table(
    source_table: Table,
    columns: Columns,
    image_finder: ReferenceImageFinder | None = None,
    *,
    min_weight: float = 0,
    is_upload: bool = False,
) -> FactFile:
    """Return the facts and records of `source_table`. Images are read only with `image_finder`."""
    path, table = source_table.path, apply_column_mapping(source_table, columns)
    if len(table.columns) < 2 and not table.has_declared_roles:
        raise VkmnError(f"{path} has no column of facts or photos. Add one, such as 'maker'.")
    roles = infer_column_roles(table, columns)
    notices = [*_get_reader_notices(source_table, columns), *table.notices, *roles.notices]
    if min_weight:
        table = _filter_by_weight(table, min_weight)
    table = enforce_cell_limit(table, roles, notices)
    has_row_numbers = (
        roles.id_column is not None
        and not table.has_declared_roles
        and is_row_number_column(table, roles.id_column)
    )
    header: TableHeader = ()
    relations_by_column: dict[int, Collection[str]]
    builders: _BuildersByKey = {}
    if roles.triple_columns:
        pending_facts = list(_iter_triple_facts(table, roles, roles.triple_columns, builders))
        description = (
            f"a fact on each row, from columns {format_headings(table, roles.triple_columns)}"
        )
        used_columns = (
            *roles.triple_columns,
            roles.id_column,
            *roles.alias_columns,
            *roles.image_columns,
            *table.find_tagged_columns(RoleTag.PRIVATE),
        )
        ignored_columns = [i for i in range(len(table.columns)) if i not in used_columns]
        relations_by_column = {roles.triple_columns[2]: {fact[1] for fact in pending_facts}}
    else:
        relation_columns = _get_relation_columns(table, roles, has_row_numbers)
        option_relations = _name_option_relations(table, roles)
        pending_facts = list(
            _iter_record_facts(
                table, roles, relation_columns, option_relations, has_row_numbers, builders
            )
        )
        if roles.id_column is not None and not columns.id and len(builders) < len(table.rows):
            notices += _report_merged_rows(table, roles, roles.id_column, relation_columns)
        description = _describe_layout(table, roles, relation_columns, is_upload)
        ignored_columns = []
        relations_by_column = {
            i: option_relations[i].values() if i in option_relations else [table.columns[i]]
            for i in relation_columns
        }
        header = _build_header(table, roles, relations_by_column)
    private_relations = resolve_private_relations(
        table, roles, columns.private, relations_by_column
    )
    has_file_scoped_ids = has_row_numbers and not columns.id
    for builder in builders.values():
        builder.scope = ROW_NUMBER_SCOPE if has_file_scoped_ids else ""
        if has_row_numbers:
            builder.id = builder.id.partition(".")[0]  # pandas may write 3.0
    id_columns = [] if roles.id_column is None else [roles.id_column]
    columns_by_label = {
        "rows numbered by" if has_file_scoped_ids else "ids from": id_columns,
        "other names from": roles.alias_columns,
        "photos from": roles.image_columns,
        "left out:": ignored_columns,
    }
    notes = [
        f"{label} {format_headings(table, indices)}"
        for label, indices in columns_by_label.items()
        if indices
    ]
    if columns.skip:
        notes.append(f"skipped: {', '.join(map(repr, columns.skip))}")
    if private_relations:
        notes.append(f"private: {', '.join(repr(r[:40]) for r in sorted(private_relations))}")
    description = "; ".join([table.format_description, description, *notes])
    file = build_fact_file(path, list(builders.values()), pending_facts, description, image_finder)
    return file._replace(
        warnings=tuple(f"{path.name}: {notice.format_message(is_upload)}" for notice in notices),
        private_relations=private_relations,
        header=header,
        sheet=source_table.sheet,
    )


FILE_FORMAT = FileFormat(
    detect=lambda _path, _prefix: True,
    read=read_fact_table,
    supported_options=set(ReadOption) - {ReadOption.LANGUAGE},
)


def _get_reader_notices(table: Table, columns: Columns) -> list[Notice]:
    notices = [Notice(f"read {warning}.") for warning in table.warnings]
    is_legacy_encoding = not table.encoding.startswith(("ascii", "utf"))
    if table.encoding and is_legacy_encoding and not columns.encoding:
        notices.append(Notice(f"its encoding was detected as {table.encoding}.", Remedy.ENCODING))
    return notices


def _filter_by_weight(table: MappedTable, min_weight: float) -> MappedTable:
    column = table.find_column("weight", "count")
    if column is None:
        raise VkmnError(f"{table.path} has no weight or count column. Omit --min-weight.")
    rows = []
    for row in table.rows:
        try:
            rows += [row] if float(row.cells[column]) >= min_weight else []
        except ValueError as error:
            raise VkmnError(
                f"{table.path}, row {row.number}: {row.cells[column][:40]!r} is not a weight. "
                "Write a number such as 1.5."
            ) from error
    if not rows:
        raise VkmnError(
            f"{table.path} has no row with weight >= {min_weight:g}. Lower --min-weight."
        )
    return replace(table, rows=rows)


def _iter_triple_facts(
    table: Table, roles: ColumnRoles, triple_columns: tuple[int, int, int], builders: _BuildersByKey
) -> Iterator[PendingFact]:
    filename, (subject_column, relation_column, object_column) = table.path.name, triple_columns
    record_columns = [
        i for i in (roles.id_column, *roles.alias_columns, *roles.image_columns) if i is not None
    ]
    for row in table.rows:
        row_number, cells = row
        fields = cells[subject_column], cells[relation_column], cells[object_column]
        subject: RecordBuilder | str = fields[0]
        if record_columns and fields[0] and any(cells[i] for i in record_columns):
            subject = _get_or_create_builder(row, roles, builders, merge_by_name=True)
            subject.cells.setdefault(NAME_CELL_KEY, normalize_text(fields[0]))
            if not any(fields[1:]):  # an exported thing with no facts
                continue
        if not all(fields):
            raise VkmnError(
                f"{table.path}, row {row_number}: the {_TRIPLE_FIELDS[fields.index('')]} is empty. "
                "Fill it in, or delete the row."
            )
        yield subject, fields[1], fields[2], f"{filename}:{row_number}"


def _get_relation_columns(
    table: MappedTable, roles: ColumnRoles, has_row_numbers: bool
) -> list[int]:
    reserved_columns = {
        roles.name_column,
        *roles.alias_columns,
        *roles.image_columns,
        *roles.option_columns.values(),
    }
    if roles.id_column is not None and (has_row_numbers or not table.columns[roles.id_column]):
        reserved_columns.add(roles.id_column)
    relation_columns = [
        i
        for i in range(len(table.columns))
        if not (i in reserved_columns or is_index_column(table, i))
    ]
    if not (
        relation_columns or roles.alias_columns or roles.image_columns or table.has_declared_roles
    ):
        raise VkmnError(f"{table.path} has no column of facts or photos. Add one, such as 'maker'.")
    return relation_columns


def _name_option_relations(table: Table, roles: ColumnRoles) -> dict[int, dict[str, str]]:
    """Return {value column: {option name: relation}}. No relation repeats another's heading."""
    headings = set(map(normalize_text, table.columns))
    return {
        value_column: {
            name: f"{name} (option)"
            if normalize_text(name) in headings
            else name or table.columns[value_column]
            for name in dict.fromkeys(
                cells[name_column] for _, cells in table.rows if cells[value_column]
            )
        }
        for value_column, name_column in roles.option_columns.items()
    }


def _build_header(
    table: Table, roles: ColumnRoles, relations_by_column: dict[int, Collection[str]]
) -> TableHeader:
    tags = {roles.id_column: RoleTag.ID, roles.name_column: RoleTag.NAME}
    tags.update((i, RoleTag.ALIASES) for i in roles.alias_columns)
    tags.update((i, RoleTag.PHOTOS) for i in roles.image_columns)
    header: list[tuple[str, str]] = []
    for i, heading in enumerate(table.columns):
        if i in relations_by_column:
            header += [(relation, "") for relation in relations_by_column[i] if relation]
        elif i in tags and heading:
            header.append((heading, tags[i].value))
    return tuple(header)


def _report_merged_rows(
    table: Table, roles: ColumnRoles, id_column: int, relation_columns: list[int]
) -> list[Notice]:
    """Return a notice if rows that share an id give one relation different values."""
    values_by_id: dict[str, dict[int, str]] = {}
    row_numbers = []
    for number, cells in table.rows:
        if (id := normalize_text(cells[id_column])) and id not in roles.ignored_ids:
            values = values_by_id.setdefault(id, {})
            row_values = {i: normalize_text(cells[i]) for i in relation_columns if cells[i]}
            if any(values.get(i, value) != value for i, value in row_values.items()):
                row_numbers.append(number)
            values |= row_values
    cause = (
        f"{format_headings(table, [id_column])} is repeated with other values in "
        f"{format_row_numbers(row_numbers)}. Rows that share an id are one thing with all of them."
    )
    return [Notice(cause, Remedy.ID_COLUMN)] if row_numbers else []


def _iter_record_facts(
    table: MappedTable,
    roles: ColumnRoles,
    relation_columns: list[int],
    option_relations: dict[int, dict[str, str]],
    has_row_numbers: bool,
    builders: _BuildersByKey,
) -> Iterator[PendingFact]:
    normalize, heading_counts = cache(normalize_text), Counter[str]()
    cell_keys = {} if roles.name_column is None else {roles.name_column: NAME_CELL_KEY}
    for i in (*relation_columns, *roles.alias_columns, *roles.image_columns):
        heading_counts[key := normalize_column_name(table.columns[i])] += 1  # headings may repeat
        cell_keys[i] = f"{key}/{heading_counts[key]}"
    # Without relation columns, rows with the same name add images or aliases to one thing.
    cell_keys = (
        cell_keys
        if relation_columns
        else {i: key for i, key in cell_keys.items() if i == roles.name_column}
    )
    identity_columns = [
        i
        for i in (roles.name_column, None if has_row_numbers else roles.id_column)
        if i is not None
    ]
    identity_columns = identity_columns or [i for i in [roles.id_column] if i is not None]
    record_columns = [
        i for i in (roles.id_column, *roles.alias_columns, *roles.image_columns) if i is not None
    ]
    has_declared_roles = table.has_declared_roles
    for row in table.rows:
        row_number, cells = row
        location, source = f"{table.path}, row {row_number}", f"{table.path.name}:{row_number}"
        if not any(cells[i] for i in identity_columns):
            if any(
                cells[i] for i in (*relation_columns, *roles.alias_columns, *roles.image_columns)
            ):
                heading = table.columns[identity_columns[0]]
                raise TableLayoutError(
                    f"{location}: {heading!r} is empty. Name the thing.", Remedy.NAME_COLUMN
                )
            continue
        subject: RecordBuilder | str
        if has_declared_roles and record_columns and not any(cells[i] for i in record_columns):
            subject = cells[identity_columns[0]]  # like a triple's, it applies to all homonyms
        else:
            subject = _get_or_create_builder(
                row, roles, builders, merge_by_name=not relation_columns
            )
            subject.cells = {
                key: normalize(cells[i]) for i, key in cell_keys.items() if cells[i]
            } | subject.cells
        for i in (i for i in relation_columns if cells[i]):
            if not table.columns[i]:
                raise VkmnError(
                    f"{location}: the column with {cells[i]!r} has no heading. Add one."
                )
            if i in option_relations:
                yield subject, option_relations[i][cells[roles.option_columns[i]]], cells[i], source
            else:
                yield subject, table.columns[i], cells[i], source


def _get_or_create_builder(
    row: Row, roles: ColumnRoles, builders: _BuildersByKey, *, merge_by_name: bool
) -> RecordBuilder:
    """Return the row's builder, shared by rows with the same id or, if `merge_by_name`, name."""
    id, name = ("" if i is None else row.cells[i] for i in (roles.id_column, roles.name_column))
    if roles.ignored_ids and normalize_text(id) in roles.ignored_ids:
        id, name = "", name or id
    key = (
        ("id", normalize_text(id))
        if id
        else ("name", normalize_text(name))
        if merge_by_name
        else ("row", row.number)
    )
    builder = builders.setdefault(key, RecordBuilder(id))
    builder.add_names(
        name, *(alias for i in roles.alias_columns for alias in split_names(row.cells[i]))
    )
    for filename in (
        filename for i in roles.image_columns for filename in split_filenames(row.cells[i])
    ):
        builder.image_row_numbers.setdefault(filename, row.number)
    return builder


def _describe_layout(
    table: Table, roles: ColumnRoles, relation_columns: list[int], is_upload: bool
) -> str:
    description = (
        "a thing on each row"
        if relation_columns or roles.id_column is not None
        else "a thing for each name"
    )
    if roles.name_column is not None:
        description += f", named by {format_headings(table, [roles.name_column])}"
    if relation_columns:
        description += f", with relations {format_headings(table, relation_columns)}"
    id_like_columns = [
        i
        for i, heading in enumerate(normalize_headings(table))
        if PRIMARY_ID_HEADING_PATTERN.fullmatch(heading)
    ]
    if roles.id_column is None and id_like_columns:
        override = "choosing it as the id" if is_upload else "--id-column"
        description += (
            f"; no ids from {format_headings(table, id_like_columns)}: "
            f"most are empty, or one has two names ({override} overrules this)"
        )
    return description
