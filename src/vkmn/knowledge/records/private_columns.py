"""Resolving a table's private columns to the relations that they yield."""

from collections.abc import Collection, Mapping, Sequence

from vkmn.knowledge.records.column_roles import ColumnRoles, MappedTable, find_columns, get_columns
from vkmn.knowledge.records.notices import format_headings
from vkmn.knowledge.records.role_tags import RoleTag
from vkmn.utils.errors import VkmnError


def resolve_private_relations(
    table: MappedTable,
    roles: ColumnRoles,
    private_headings: Sequence[str],
    relations_by_column: Mapping[int, Collection[str]],
) -> frozenset[str]:
    """Return the relations of `private_headings` and of the columns tagged as private.

    A heading is matched after renaming, then before. It may also be a relation that cells hold, as
    in a table of triples.
    """
    private_columns = set(table.find_tagged_columns(RoleTag.PRIVATE))
    private_relations: set[str] = set()
    if roles.triple_columns:  # a tagged column marks the rows whose relation is private
        private_relations = {
            row.cells[roles.triple_columns[1]]
            for i in private_columns
            for row in table.rows
            if row.cells[i]
        }
    relations = [relation for values in relations_by_column.values() for relation in values]
    for heading in private_headings:
        matches = {relations[i] for i in find_columns(heading, relations)}
        private_relations |= matches
        if roles.triple_columns and matches:
            continue
        if matches or find_columns(heading, table.skipped_headings):
            private_columns.update(find_columns(heading, table.columns))
        else:
            private_columns.update(get_columns(table, heading, table.file_headings))
    public_roles: dict[int | None, str] = dict.fromkeys(roles.triple_columns or (), "facts")
    public_roles |= {roles.id_column: "ids", roles.name_column: "names"}
    public_roles.update((i, "other names") for i in roles.alias_columns)
    public_roles.update((i, "photos") for i in roles.image_columns)
    for i in sorted(private_columns):
        if i in public_roles:
            raise VkmnError(
                f"{table.path}: {format_headings(table, [i])} cannot be private, since it holds "
                f"the things' {public_roles[i]}. Give its role to another column, or leave it out."
            )
    private_columns |= {i for i, name in roles.option_columns.items() if name in private_columns}
    private_relations.update(*(relations_by_column.get(i, ()) for i in private_columns))
    return frozenset(private_relations - {""})
