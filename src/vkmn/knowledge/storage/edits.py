"""Manual edits of facts and things. Each runs inside the caller's transaction."""

import json
from collections.abc import Collection, Iterable, Sequence

from vkmn.inputs.text import normalize_text
from vkmn.knowledge.edit_result import Conflict, ConflictKind, EditResult
from vkmn.knowledge.facts import MANUAL_SOURCE, MATCH_MODE_RELATION, Fact, MatchMode, Thing
from vkmn.knowledge.lookup import MAX_LISTED_IDS, format_ambiguous_name
from vkmn.knowledge.records.digests import compute_text_digest
from vkmn.knowledge.reference_images import compute_image_digest
from vkmn.knowledge.storage import image_table, overrides, queries, statements
from vkmn.knowledge.storage.entity_resolver import RENAMED_KIND, EntityResolver
from vkmn.knowledge.storage.overrides import delete_statements
from vkmn.knowledge.storage.record_importer import TOMBSTONE
from vkmn.utils.errors import ConflictError, VkmnError


def add_facts(resolver: EntityResolver, facts: Sequence[Fact]) -> EditResult:
    """Add manual facts. A different value for a table's cell is a correction."""
    connection = resolver.connection
    _create_missing_things(resolver, facts)
    new = statements.build_statements(connection, facts, {}, {})
    initial_count, changed = statements.get_fact_count(connection), 0
    has_tables = resolver.fetch_column("SELECT 1 FROM origins WHERE is_table")
    for key in list(new) if has_tables else ():
        if overrides.is_table_cell(connection, *key[:2]):
            rows = _get_cell_statements(resolver, *key[:2])
            if rows and all(normalize_text(value) != key[2] for _, _, _, value in rows):
                changed += _set_cell(resolver, key[0], Fact(*new.pop(key)[:4])).changed
    added = statements.upsert_statements(connection, resolver.manual_origin_id, new)
    removed = initial_count + added - statements.get_fact_count(connection)
    return EditResult(added, removed, changed=changed)


def set_value(resolver: EntityResolver, fact: Fact) -> EditResult:
    """Make `fact.object` the only value of its cell. Its subject must exist."""
    key = normalize_text(fact.subject)
    if queries.find_thing_keys(resolver.connection, key) or not _is_subject(resolver, key):
        key = resolve_thing_key(resolver, fact.subject)
    return _set_cell(resolver, key, fact)


def replace_fact(resolver: EntityResolver, old: Fact, new: Fact) -> bool:
    """Put `new` at the position of `old`, and return whether `old` existed."""
    connection = resolver.connection
    condition, parameters = statements.build_fact_condition(connection, old)
    query = f"SELECT min(id) FROM statements WHERE {condition}"
    if (id := connection.execute(query, parameters).fetchone()[0]) is None:
        return False
    delete_statements(resolver, condition, parameters)
    # Refreshing now would delete an orphaned thing whose only fact is being replaced.
    pending_things, resolver.changed_things = resolver.changed_things, {}
    _create_missing_things(resolver, [new])
    resolver.changed_things |= pending_things
    statement = statements.build_statements(connection, [new], {}, {})
    ((subject, relation, value, _),) = statement
    is_same_cell = (subject, relation) == (parameters["subject"], parameters["relation"])
    if not is_same_cell and overrides.is_table_cell(connection, subject, relation):
        delete_statements(
            resolver,
            f"{statements.CELL_CONDITION} AND object_key != :object",
            {"subject": subject, "relation": relation, "object": value},
        )
    statements.insert_statement(connection, id, resolver.manual_origin_id, statement)
    return True


def remove_facts(
    resolver: EntityResolver, subject: str | None, relation: str | None, object: str | None
) -> int:
    connection = resolver.connection
    count = delete_statements(
        resolver, *queries.build_filter_condition(connection, subject, relation, object)
    )
    if subject is not None and relation is None and object is None:
        _create_tombstones(resolver, "thing IS NULL AND name_key = ?", normalize_text(subject))
    return count


def remove_fact(resolver: EntityResolver, fact: Fact) -> bool:
    condition = statements.build_fact_condition(resolver.connection, fact)
    return delete_statements(resolver, *condition) > 0


def restore_fact(
    resolver: EntityResolver, fact: Fact, rows: Sequence[statements.Statement]
) -> None:
    """Reinsert the manual `rows`, and those that their file still states."""
    connection = resolver.connection
    _create_missing_things(resolver, [fact])
    for row in rows:
        # A reload deletes an override once its file no longer states the value.
        if row.origin_id == resolver.manual_origin_id or overrides.delete_overrides(
            connection, row
        ):
            is_id_used = resolver.fetch_column("SELECT 1 FROM statements WHERE id = ?", row.id)
            statements.insert_statement(
                connection, None if is_id_used else row.id, row.origin_id, {row.key: row.content}
            )
            resolver.pending_keys[row.key[3] or row.key[0]] = None
    resolver.resolve_pending()
    if rows and not statements.get_statements(connection, fact):
        raise ConflictError("That fact's source no longer states it. Add it as a new fact.")


def rename_thing(resolver: EntityResolver, name_or_id: str, name: str) -> Thing:
    key, name_key = _resolve_subject_to_thing(resolver, name_or_id), normalize_text(name)
    (thing,) = queries.get_things(resolver.connection, [key])
    if name == thing.names[0]:
        return thing
    owners = queries.find_thing_keys(resolver.connection, name)
    if key not in owners and (owners or _is_subject(resolver, name_key)):
        raise ConflictError(
            f"Another thing is called {name!r}. Choose another name, or merge the two things."
        )
    old_key = normalize_text(thing.names[0])
    # Triples refer to the thing by its old name, so that must remain as an alias.
    if old_key in _get_triple_subjects(resolver, key):
        query = "UPDATE entries SET names = json_insert(names, '$[#]', ?) WHERE number = ?"
        manual_record_id = resolver.get_or_create_manual_record(key)
        resolver.connection.execute(query, [thing.names[0], manual_record_id])
        record_id = _set_display_name(resolver, key, name, [])
    else:
        record_id = _set_display_name(resolver, key, name, [compute_text_digest(old_key)])
    _bind_manual_statements(resolver, key, key, name)
    renamed = _get_record_thing(resolver, record_id)
    _bind_manual_statements(resolver, key, normalize_text(renamed.id), name)
    return renamed


def merge_things(resolver: EntityResolver, name_or_id: str, other_name_or_id: str) -> EditResult:
    """Move the other thing's data to the first, whose name and values take precedence."""
    connection = resolver.connection
    initial_count = statements.get_fact_count(connection)
    key = _resolve_subject_to_thing(resolver, name_or_id)
    other_key = _resolve_subject_to_thing(resolver, other_name_or_id)
    if key == other_key:
        raise ConflictError(f"{name_or_id!r} and {other_name_or_id!r} are already one thing.")
    (thing,), (other,) = (queries.get_things(connection, [k]) for k in (key, other_key))
    query = """SELECT other.id, other.relation, other.object, this.object, this.source
        FROM statements AS other CROSS JOIN statements AS this USING (relation_key)
        WHERE other.subject_key = ? AND this.subject_key = ?
        GROUP BY other.id HAVING min(this.object_key != other.object_key)"""
    conflicts = []
    for id, *values in connection.execute(query, [other_key, key]).fetchall():
        conflicts.append(Conflict(ConflictKind.MERGED, thing.names[0], *values))
        delete_statements(resolver, "id = :id", {"id": id})
    is_id_in_triples = other_key in _get_triple_subjects(resolver, other_key)
    resolver.delete_rename(other_key)
    _append_names(resolver, key, [other.names[0], *[other.id] * is_id_in_triples])
    _bind_manual_statements(resolver, other_key, key, thing.names[0])
    if normalize_text(thing.names[0]) != normalize_text(other.names[0]):
        _set_display_name(resolver, key, thing.names[0], [])
    resolver.merge_things(other_key, key)
    resolver.resolve_pending()
    removed = initial_count - statements.get_fact_count(connection)
    return EditResult(0, removed, conflicts=tuple(conflicts))


def resolve_thing_key(resolver: EntityResolver, name_or_id: str, *, create: bool = False) -> str:
    """Return the key of the one thing `name_or_id`. With `create`, an unknown name adds one."""
    keys = queries.find_thing_keys(resolver.connection, name_or_id)
    if len(keys) > 1:
        things = queries.get_things(resolver.connection, keys[:MAX_LISTED_IDS])
        message = format_ambiguous_name(name_or_id, len(keys), (repr(t.id) for t in things))
        raise VkmnError(f"{message}; `vkmn kb things` lists them.")
    if not keys and not create:
        raise VkmnError(f"There is no thing {name_or_id!r}. `vkmn kb things` lists them.")
    return keys[0] if keys else resolver.create_thing(name_or_id, name_or_id, has_implicit_id=True)


def add_reference_images(
    resolver: EntityResolver, name_or_id: str, images: Iterable[tuple[bytes, str]]
) -> Thing:
    """Add `images`, pairs of a JPEG and its original filename (or ""), and return the thing."""
    record_id = resolver.get_or_create_manual_record(
        resolve_thing_key(resolver, name_or_id, create=True)
    )
    stored_digests = set(
        resolver.fetch_column("SELECT digest FROM examples WHERE entry = ?", record_id)
    )
    for jpeg, filename in images:
        # A duplicate under another filename must not count as a change.
        if (digest := compute_image_digest(jpeg)) not in stored_digests:
            image_table.add_image(resolver.connection, record_id, digest, jpeg, filename)
    return _get_record_thing(resolver, record_id)


def set_match_mode(resolver: EntityResolver, thing: Thing, match_mode: MatchMode) -> None:
    fact = Fact(thing.names[0], MATCH_MODE_RELATION, match_mode.value, MANUAL_SOURCE)
    _set_cell(resolver, normalize_text(thing.id), fact)


def add_names(resolver: EntityResolver, name_or_id: str, names: Iterable[str]) -> Thing:
    thing_key = _resolve_subject_to_thing(resolver, name_or_id)
    return _get_record_thing(resolver, _append_names(resolver, thing_key, names))


def remove_name(resolver: EntityResolver, thing_key: str, name: str) -> None:
    query = "SELECT number, names FROM entries WHERE thing = ? AND +origin = ? AND kind != ?"
    for record_id, names_json in resolver.connection.execute(
        query, [thing_key, resolver.manual_origin_id, RENAMED_KIND]
    ).fetchall():
        remaining_names = [
            alias
            for alias in json.loads(names_json)
            if normalize_text(alias) != normalize_text(name)
        ]
        if remaining_names != json.loads(names_json):
            query = "UPDATE entries SET names = ? WHERE number = ?"
            resolver.connection.execute(query, [json.dumps(remaining_names), record_id])
            resolver.changed_things[thing_key] = None
    if thing_key not in resolver.changed_things:
        raise VkmnError(f"{name!r} is not a name that was added. Edit a file's names in the file.")
    resolver.delete_empty_records(thing_key)


def remove_reference_images(
    resolver: EntityResolver, thing_key: str, digests: Collection[str] | None
) -> int:
    (thing,) = queries.get_things(resolver.connection, [thing_key])
    removed_digests = [digest for digest in thing.photos if digests is None or digest in digests]
    query = """SELECT origin, number, digest FROM entries CROSS JOIN examples ON entry = number
        WHERE thing = ? AND +origin != ?"""
    rows = resolver.connection.execute(query, [thing_key, resolver.manual_origin_id]).fetchall()
    for origin_id, record_id, digest in rows:
        if digest in removed_digests:
            resolver.connection.execute(
                overrides.INSERT_QUERY, [origin_id, record_id, "", overrides.IMAGE_RELATION, digest]
            )
    for record_id in resolver.fetch_column("SELECT number FROM entries WHERE thing = ?", thing_key):
        image_table.remove_images(resolver.connection, record_id, removed_digests)
    resolver.delete_empty_records(thing_key)
    return len(removed_digests)


def remove_thing(resolver: EntityResolver, thing_key: str) -> int:
    remove_reference_images(resolver, thing_key, None)
    count = delete_statements(resolver, "subject_key = :thing", {"thing": thing_key})
    _create_tombstones(resolver, "thing = ?", thing_key)
    resolver.connection.execute("DELETE FROM entries WHERE thing = ?", [thing_key])
    resolver.changed_things[thing_key] = None
    return count


def _create_tombstones(resolver: EntityResolver, condition: str, key: str) -> None:
    """Replace the files' records that meet `condition` with tombstones."""
    execute = resolver.connection.execute
    query = f"SELECT number, id_key FROM entries WHERE {condition} AND +origin != ? AND NOT gone"
    for record_id, id_key in execute(query, [key, resolver.manual_origin_id]).fetchall():
        execute("DELETE FROM overrides WHERE entry = ?", [record_id])
        execute(
            """UPDATE entries SET thing = NULL, id_key = ?, name_key = '', names = '[]', gone = ?
            WHERE number = ?""",
            [id_key and compute_text_digest(id_key), TOMBSTONE, record_id],
        )


def _get_cell_statements(
    resolver: EntityResolver, subject_key: str, relation_key: str
) -> list[tuple[int, str, str, str]]:
    query = f"""SELECT id, subject, relation, object FROM statements
        WHERE {statements.CELL_CONDITION} ORDER BY +id"""
    parameters = {"subject": subject_key, "relation": relation_key}
    return resolver.connection.execute(query, parameters).fetchall()


def _set_cell(resolver: EntityResolver, subject_key: str, fact: Fact) -> EditResult:
    connection, relation_key = resolver.connection, normalize_text(fact.relation)
    rows = _get_cell_statements(resolver, subject_key, relation_key)
    if {value for _, _, _, value in rows} == {fact.object}:
        return EditResult(0, 0)
    key = subject_key, relation_key, normalize_text(fact.object), ""
    if not rows:
        statement: statements.StatementsByKey = {key: (*fact[:4], 0, None)}
        return EditResult(
            statements.upsert_statements(connection, resolver.manual_origin_id, statement), 0
        )
    id, subject, relation, _ = rows[0]
    removed = delete_statements(
        resolver, statements.CELL_CONDITION, {"subject": subject_key, "relation": relation_key}
    )
    statement = {key: (subject, relation, fact.object, fact.source, 0, None)}
    statements.insert_statement(connection, id, resolver.manual_origin_id, statement)
    return EditResult(0, removed - 1, changed=1)


def _is_subject(resolver: EntityResolver, key: str) -> bool:
    query = """SELECT 1 FROM statements WHERE subject_key = ?1
        UNION ALL SELECT 1 FROM entries WHERE thing IS NULL AND name_key = ?1 LIMIT 1"""
    return bool(resolver.fetch_column(query, key))


def _resolve_subject_to_thing(resolver: EntityResolver, name_or_id: str) -> str:
    """Return the key of the thing `name_or_id`, creating it for a subject that has only facts."""
    is_subject = _is_subject(resolver, normalize_text(name_or_id))
    key = resolve_thing_key(resolver, name_or_id, create=is_subject)
    if key in resolver.changed_things:
        resolver.get_or_create_manual_record(key)
        resolver.resolve_pending()
    return key


def _get_triple_subjects(resolver: EntityResolver, thing_key: str) -> list[str]:
    """Return the keys by which files without a record of the thing refer to it."""
    query = """SELECT DISTINCT iif(alias = '', subject_key, alias) FROM statements
        WHERE subject_key = ?1 AND +origin != ?2
        AND +origin NOT IN (SELECT origin FROM entries WHERE thing = ?1)"""
    return resolver.fetch_column(query, thing_key, resolver.manual_origin_id)


def _bind_manual_statements(resolver: EntityResolver, key: str, new_key: str, name: str) -> None:
    query = """UPDATE OR REPLACE statements SET subject_key = ?, subject = ?, alias = ''
        WHERE subject_key = ? AND +origin = ?"""
    resolver.connection.execute(query, [new_key, name, key, resolver.manual_origin_id])


def _set_display_name(
    resolver: EntityResolver, thing_key: str, name: str, hidden_digests: list[str]
) -> int:
    """Override the thing's display name, and return the row id of the override's record."""
    for _, digests_json in resolver.delete_rename(thing_key):
        hidden_digests = [*json.loads(digests_json), *hidden_digests]
    resolver.connection.execute("UPDATE things SET name = ? WHERE key = ?", [name, thing_key])
    query = "INSERT INTO entries VALUES (NULL, ?, ?, ?, '', '', '', ?, ?, 0) RETURNING number"
    values = RENAMED_KIND, json.dumps([name]), json.dumps(hidden_digests)
    return int(resolver.fetch_column(query, resolver.manual_origin_id, thing_key, *values)[0])


def _append_names(resolver: EntityResolver, thing_key: str, names: Iterable[str]) -> int:
    """Add manual aliases, and return the row id of the record that holds them."""
    record_id = resolver.get_or_create_manual_record(thing_key)
    name_keys = resolver.fetch_column("SELECT key FROM names WHERE thing = ?", thing_key)
    for name in (name for name in names if normalize_text(name) not in name_keys):
        query = "UPDATE entries SET names = json_insert(names, '$[#]', ?) WHERE number = ?"
        resolver.connection.execute(query, [name, record_id])
        # An earlier rename may hide this name.
        resolver.connection.execute(
            "UPDATE entries SET cells = replace(cells, ?, '') WHERE thing = ? AND kind = ?",
            [compute_text_digest(normalize_text(name)), thing_key, RENAMED_KIND],
        )
        resolver.changed_things[thing_key] = None
    return record_id


def _create_missing_things(resolver: EntityResolver, facts: Sequence[Fact]) -> None:
    for id, name in {fact.thing: fact.subject for fact in facts if fact.thing}.items():
        if not resolver.get_thing(normalize_text(id)):
            has_implicit_id = normalize_text(id) == normalize_text(name)
            key = resolver.create_thing(id, name, has_implicit_id=has_implicit_id)
            resolver.get_or_create_manual_record(key, id)
    resolver.resolve_pending()


def _get_record_thing(resolver: EntityResolver, record_id: int) -> Thing:
    resolver.resolve_pending()  # may change the thing's id
    keys = resolver.fetch_column("SELECT thing FROM entries WHERE number = ?", record_id)
    return queries.get_things(resolver.connection, keys)[0]
