"""Transferring a restored export's things to the table that they were exported from.

The export may also hold other tables, manual facts and taught images, so it is not replaced.
"""

import json
from functools import cache

from vkmn.inputs.tables import normalize_column_name
from vkmn.knowledge.fact_file import NAME_CELL_KEY, FactFile
from vkmn.knowledge.records.digests import compute_text_digest
from vkmn.knowledge.records.matching import MatchKey, match_records
from vkmn.knowledge.storage.entity_resolver import EntityResolver
from vkmn.knowledge.storage.record_importer import convert_records


def adopt_exported_things(
    resolver: EntityResolver, export_id: int, table_id: int, file: FactFile
) -> None:
    """Make the export's data on the rows of `file` the previous import of the origin `table_id`.

    Their images, aliases and other relations become manual.
    """
    execute, get_column = resolver.connection.execute, cache(normalize_column_name)
    new_fields, new_keys = convert_records(file.records)
    new_ids = {key.id for key in new_keys}
    columns = {key.rpartition("/")[0] for record in file.records for key in record.cells}
    query = """SELECT coalesce(thing, name_key), number, id_key, name_key, names FROM entries
        WHERE origin = ? AND NOT gone"""
    records = {key: rest for key, *rest in execute(query, [export_id])}
    cells = {key: {NAME_CELL_KEY: compute_text_digest(row[2])} for key, row in records.items()}
    statement_columns: dict[str, list[tuple[int, str]]] = {}
    query = "SELECT id, subject_key, relation_key, object_key FROM statements WHERE origin = ?"
    for id, key, relation, value in execute(query, [export_id]):
        subject_cells = cells.setdefault(key, {NAME_CELL_KEY: compute_text_digest(key)})
        if get_column(relation) in columns:
            subject_cells[f"{get_column(relation)}/1"] = compute_text_digest(value)
        statement_columns.setdefault(key, []).append((id, get_column(relation)))
    subjects, scope = list(cells), new_keys[0].scope
    # The export also has generated ids, which the table lacks.
    ids = [
        records[key][1] if key in records and records[key][1] in new_ids else "" for key in subjects
    ]
    old_keys = [
        MatchKey(id, scope if id else "", cells[key]) for id, key in zip(ids, subjects, strict=True)
    ]
    for new_index, old_index in match_records(old_keys, new_keys)[0].items():
        key, fields = subjects[old_index], new_fields[new_index]
        for id, column in statement_columns.get(key, ()):
            origin_id = table_id if column in columns else resolver.manual_origin_id
            execute("UPDATE OR REPLACE statements SET origin = ? WHERE id = ?", [origin_id, id])
        if ids[old_index] != fields.id_key:
            fields = fields._replace(id_key="", scope="")
        thing_key = key if resolver.get_thing(key) else None
        (record_id,) = resolver.fetch_column(
            "INSERT INTO entries VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING number",
            table_id,
            thing_key,
            *fields,
        )
        old_record_id, _, _, names = records.get(key, (None, "", "", "[]"))
        execute(
            """UPDATE overrides SET origin = ?, entry = ?, subject = ''
            WHERE +origin = ? AND entry IS ? AND subject IN ('', ?)""",
            [table_id, record_id, export_id, old_record_id, compute_text_digest(key)],
        )
        execute(
            """UPDATE entries SET origin = ?, id_key = '', scope = '', name_key = '', names = ?,
            cells = '{}' WHERE number = ?""",
            [resolver.manual_origin_id, json.dumps(json.loads(names)[1:]), old_record_id],
        )
        if thing_key:
            resolver.delete_empty_records(thing_key)
            resolver.changed_things[thing_key] = None
