"""Importing files: choosing the source that each replaces, storing it, and reporting the result."""

import os
import sqlite3
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from vkmn.inputs.tables import normalize_column_name
from vkmn.knowledge.edit_result import AmbiguousSourceError, EditResult, StoredOptionsError
from vkmn.knowledge.fact_file import FactFile
from vkmn.knowledge.source_options import NO_SOURCE, ParsedSource, SourceOptions
from vkmn.knowledge.storage import origins, overrides, statements
from vkmn.knowledge.storage.entity_resolver import EntityResolver
from vkmn.knowledge.storage.export_adoption import adopt_exported_things
from vkmn.knowledge.storage.origins import Origin
from vkmn.knowledge.storage.record_importer import RecordImporter
from vkmn.knowledge.storage.source_identity import Similarity, SourceComparer
from vkmn.knowledge.storage.statement_importer import StatementImporter
from vkmn.utils.errors import ConflictError

_MANUAL_STATEMENT_RECORDS_QUERY = """
    SELECT id, subject_key, number FROM statements CROSS JOIN entries ON thing = subject_key
    WHERE statements.origin = ?1 AND +entries.origin != ?1 AND NOT gone
    UNION ALL SELECT id, subject_key, number FROM statements
    CROSS JOIN entries ON thing IS NULL AND name_key = subject_key WHERE statements.origin = ?1"""


class _Import(NamedTuple):
    source: Origin
    file: FactFile
    is_relocated: bool = False


def import_sources(resolver: EntityResolver, parsed_sources: Sequence[ParsedSource]) -> EditResult:
    connection = resolver.connection
    imports, replaced, exports = [], [], []
    for parsed, old in zip(
        parsed_sources, _find_replaced_sources(connection, parsed_sources), strict=True
    ):
        file, options = _get_file_and_options(parsed, old)
        if old and old.has_unknown_options and not parsed.resets_options:
            _check_no_new_columns(connection, old, file)
        is_export = bool(
            old and not old.is_table and origins.is_row_table(file) and not _is_at_path(old, file)
        )
        source = origins.save_origin(connection, None if is_export else old, file, options)
        origins.save_private_relations(connection, source, file, parsed.resets_options)
        imports.append(_Import(source, file, bool(old and old.name != source.name)))
        replaced += [old.name] if old else []
        if old and is_export:
            adopt_exported_things(resolver, old.id, source.id, file)
            exports.append(old)
            if parsed.replaces:
                imports.append(_create_empty_import(old))
    result = _store_files(resolver, imports)._replace(replaced=tuple(replaced))
    for export in exports:
        origins.delete_if_unused(connection, export.id, resolver.manual_origin_id)
        if export in origins.get_origins(connection):
            warning = f"{export.filename} has other things too. They stay until it is removed."
            result = result._replace(warnings=(*result.warnings, warning))
    return result


def remove_source(resolver: EntityResolver, name: str) -> EditResult:
    connection = resolver.connection
    source = origins.find_origin(connection, name)
    result = _store_files(resolver, [_create_empty_import(source)])
    origins.delete_if_unused(connection, source.id, resolver.manual_origin_id)
    return result._replace(conflicts=(), needs_confirmation=False)


def _check_no_new_columns(connection: sqlite3.Connection, source: Origin, file: FactFile) -> None:
    """Raise if `file` has a public column that the last import of `source` may have skipped."""
    headings = origins.find_new_headings(connection, source.id, file)
    if headings := [heading for heading in headings if heading not in file.private_relations]:
        raise StoredOptionsError(
            f"{file.path.name} has {', '.join(repr(heading[:40]) for heading in headings[:10])}, "
            "which its last import lacks. An earlier vkmn made that import, and did not store "
            "which columns were skipped or renamed.",
            "Give --skip, --private or --rename once more, or add --reset-options to import them.",
        )


def _create_empty_import(source: Origin) -> _Import:
    return _Import(source, FactFile(Path(source.filename), [], ""))


def _is_at_path(source: Origin, file: FactFile) -> bool:
    return not file.is_upload and (
        source.name.encode(errors="surrogateescape") == origins.get_origin(file)
        or (source.is_at(origins.get_file_path(file)) and source.sheet == file.sheet)
    )


def _find_replaced_sources(
    connection: sqlite3.Connection, parsed_sources: Sequence[ParsedSource]
) -> list[Origin | None]:
    """Return the source that each file replaces, if any. No source is replaced twice."""
    unclaimed = {source.name: source for source in origins.get_origins(connection)}
    matches: dict[int, Origin | None] = {}
    for index, (file, options, replaces, *_) in enumerate(parsed_sources):
        origin_name = os.fsdecode(origins.get_origin(file))
        if replaces not in (None, NO_SOURCE):
            name = origins.find_origin(connection, str(replaces)).name
            if name not in unclaimed:
                raise ConflictError(f"Several files replace {name}. Add one file at a time.")
            matches[index] = unclaimed.pop(name)
        elif located := [name for name, old in unclaimed.items() if _is_at_path(old, file)]:
            matches[index] = unclaimed.pop(located[0])
        elif not options and origin_name in unclaimed:  # `read_upload` identifies by filename
            matches[index] = unclaimed.pop(origin_name)
        elif replaces:
            matches[index] = None
    for index, parsed in enumerate(parsed_sources):
        if index not in matches and parsed.identified_as in unclaimed:
            matches[index] = unclaimed.pop(str(parsed.identified_as))
    for index, parsed in enumerate(parsed_sources):
        if index not in matches:
            source = _identify_source(connection, parsed.file, list(unclaimed.values()))
            candidates = [name for name in parsed.similar_sources if name in unclaimed]
            if candidates and not source:
                raise AmbiguousSourceError(parsed.file.path.name, candidates)
            matches[index] = source and unclaimed.pop(source.name)
    return [matches[index] for index in range(len(parsed_sources))]


def _identify_source(
    connection: sqlite3.Connection, file: FactFile, sources: Sequence[Origin]
) -> Origin | None:
    comparer = SourceComparer(connection, file)
    similarities = [(source, comparer.compare(source)) for source in sources]
    for similarity in (Similarity.SAME, Similarity.AMBIGUOUS, Similarity.EXPORTED):
        matches = [source for source, other in similarities if other is similarity]
        if len(matches) == 1 and similarity is not Similarity.AMBIGUOUS:
            return matches[0]
        if matches:
            raise AmbiguousSourceError(file.path.name, [source.name for source in matches])
    return None


def _get_file_and_options(
    parsed: ParsedSource, old: Origin | None
) -> tuple[FactFile, SourceOptions]:
    """Return what to store. A file read without the options of `old` still obeys `skip`."""
    file, options = parsed.file, parsed.options or SourceOptions(sheet=parsed.file.sheet)
    if not old or parsed.resets_options or parsed.identified_as == old.name:
        return file, options
    if skipped := set(map(normalize_column_name, old.options.columns.skip)):
        relations = {fact.relation for fact in file.facts}
        retained = {name for name in relations if normalize_column_name(name) not in skipped}
        file = file._replace(facts=[fact for fact in file.facts if fact.relation in retained])
        header = [item for item in file.header if normalize_column_name(item[0]) not in skipped]
        file = file._replace(header=header)
    stored = old.options._replace(columns=old.options.columns._replace(sheet=""), sheet="")
    return file, stored.merge(options)


def _store_files(resolver: EntityResolver, imports: Sequence[_Import]) -> EditResult:
    connection = resolver.connection
    initial_digests = set(resolver.fetch_column("SELECT digest FROM photos"))
    manual_statements = connection.execute(
        _MANUAL_STATEMENT_RECORDS_QUERY, [resolver.manual_origin_id]
    ).fetchall()
    image_counts = [_count_images(connection, item.source) for item in imports]
    stored_overrides = [overrides.get_overrides(connection, item.source.id) for item in imports]
    record_importers = [
        RecordImporter(resolver, source.id, file, source_overrides, is_relocated)
        for (source, file, is_relocated), source_overrides in zip(
            imports, stored_overrides, strict=True
        )
    ]
    resolver.resolve_pending()
    deleted_record_ids = {id for records in record_importers for id in records.unmatched_row_ids}
    _move_manual_statements(resolver, manual_statements, deleted_record_ids)
    importers, added, changed = [], 0, 0
    for (source, file, _), records, source_overrides in zip(
        imports, record_importers, stored_overrides, strict=True
    ):
        importers.append(StatementImporter(resolver, source, file, records, source_overrides))
        changed += importers[-1].replace_changed()
        added += importers[-1].insert_new()
    # Deleting last means that a fact moved between two files counts as neither added nor removed.
    removed = sum(importer.delete_stale() for importer in importers)
    resolver.resolve_pending()
    warnings = [warning for records in record_importers for warning in records.get_warnings()]
    if resolver.ambiguous_names:
        warnings.append(
            f"Several things are called {resolver.ambiguous_names[0]!r}, so a row with only that "
            "name is a separate thing. To add to one of them, give its id."
        )
    conflicts = [conflict for records in record_importers for conflict in records.conflicts]
    for importer in importers:
        conflicts += importer.conflicts + importer.find_source_conflicts()
    removed_photos = len(initial_digests - {*resolver.fetch_column("SELECT digest FROM photos")})
    removes_most_images = removed_photos > 1 and any(
        2 * _count_images(connection, item.source) < image_count
        for item, image_count in zip(imports, image_counts, strict=True)
    )
    return EditResult(
        added,
        removed,
        tuple(warnings),
        changed,
        tuple(conflicts),
        removed_photos=removed_photos,
        needs_confirmation=removes_most_images
        or any(
            (importer.stale_count > 1 and 2 * importer.stale_count > importer.previous_count)
            or (
                not (item.file.facts or item.file.records)
                and bool(importer.previous_count or records.unmatched_row_ids)
            )
            for item, records, importer in zip(imports, record_importers, importers, strict=True)
        ),
    )


def _count_images(connection: sqlite3.Connection, source: Origin) -> int:
    query = "SELECT count(*) FROM examples CROSS JOIN entries ON number = entry WHERE origin = ?"
    return int(connection.execute(query, [source.id]).fetchone()[0])


def _move_manual_statements(
    resolver: EntityResolver, rows: list[tuple[int, str, int]], deleted_record_ids: set[int]
) -> None:
    """Make each manual statement follow the record that it was about before the import.

    `rows` have a statement's id, its previous subject key, and the id of a record of that subject.
    """
    new_subjects: dict[tuple[int, str], dict[str, str]] = {}
    query = """SELECT coalesce(thing, name_key), json_extract(names, '$[0]') FROM entries
        WHERE number = ?"""
    for id, old_key, record_id in rows:
        if record_id not in deleted_record_ids:
            subjects = resolver.connection.execute(query, [record_id])
            new_subjects.setdefault((id, old_key), {}).update(subjects)
    for (id, old_key), names_by_key in new_subjects.items():
        if names_by_key:
            key = old_key if old_key in names_by_key else next(iter(names_by_key))
            statements.move_statement(resolver.connection, id, key, names_by_key[key] or key)
