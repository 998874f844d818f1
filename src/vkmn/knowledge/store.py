"""The knowledge base API: facts, things and reference images in one SQLite file."""

import os
import sqlite3
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from copy import copy
from functools import partial
from pathlib import Path
from typing import Self

from vkmn.inputs.images import ImageInput
from vkmn.inputs.text import normalize_text
from vkmn.knowledge.edit_result import (
    AmbiguousSourceError,
    ConfirmationRequiredError,
    Conflict,
    ConflictKind,
    EditResult,
    ImportRefusedError,
    StoredOptionsError,
)
from vkmn.knowledge.fact_file import Columns, FactFile, Selection
from vkmn.knowledge.facts import Fact, MatchMode, Thing
from vkmn.knowledge.formats import open_fact_files, open_uploaded_files
from vkmn.knowledge.formats.export import write_export
from vkmn.knowledge.reference_images import expand_image_inputs, get_filename, load_reference_images
from vkmn.knowledge.source_options import NO_SOURCE, ParsedSource, SourceOptions
from vkmn.knowledge.source_reader import SourceReader
from vkmn.knowledge.storage import (
    change_log,
    edits,
    grid_queries,
    imports,
    origins,
    queries,
    statements,
)
from vkmn.knowledge.storage.change_log import ChangeLogCursor, ChangeSet
from vkmn.knowledge.storage.change_recorder import ChangeRecorder, get_index_prefix
from vkmn.knowledge.storage.database import Database, is_knowledge_base
from vkmn.knowledge.storage.entity_resolver import EntityResolver
from vkmn.knowledge.storage.queries import Source
from vkmn.knowledge.storage.statements import Statement
from vkmn.knowledge.storage.undo_log import Change
from vkmn.knowledge.validation import (
    check_no_nul,
    convert_to_list,
    convert_to_text,
    create_manual_fact,
    validate_fact,
    validate_field,
    validate_options,
    validate_path,
)
from vkmn.utils.errors import ConflictError, VkmnError

__all__ = [
    "NO_SOURCE",
    "AmbiguousSourceError",
    "Change",
    "ConfirmationRequiredError",
    "Conflict",
    "ConflictKind",
    "EditResult",
    "ImportRefusedError",
    "KnowledgeBase",
    "ParsedSource",
    "Source",
    "SourceOptions",
    "StoredOptionsError",
    "create_manual_fact",
    "is_knowledge_base",
]

_PathLike = str | os.PathLike[str]
_Value = str | float
_FACT_NOT_FOUND_MESSAGE = "That fact is no longer in the knowledge base. Look it up again."


class _DryRunError(Exception):
    """Rolls back the transaction of a dry run."""


class KnowledgeBase:
    """Facts and things in the file `path`, or in memory. Safe across threads and processes.

    Names and ids are compared ignoring case, spacing and Unicode form. Each fact keeps the spelling
    of its first source. An id takes precedence over an equal name.
    """

    def __init__(self, path: _PathLike | None = None, *, create: bool = False) -> None:
        self.path = None if path is None else validate_path("path", path)
        self.is_public_view = False
        self._database = Database(self.path, create=create)
        self._recorder = ChangeRecorder(self._database, self.path)

    @classmethod
    @contextmanager
    def open_for_editing(cls, path: Path) -> Iterator[Self]:
        """Open or create `path`. On an exception, delete it if it is new and still empty."""
        existed = os.path.lexists(path)
        try:
            with cls(path, create=True) as knowledge_base:
                yield knowledge_base
        except BaseException:
            if not existed:
                _remove_if_unused(path)
            raise

    @property
    def revision(self) -> int:
        """A counter that increases whenever any connection changes a fact or a thing."""
        with self._read_transaction() as connection:
            return int(connection.execute("SELECT revision FROM state").fetchone()[0])

    def get_changes(self, since: ChangeLogCursor | None) -> ChangeSet | None:
        """Return the changes after the cursor `since`, if any; a full snapshot for `None`."""
        with self._read_transaction() as connection:
            return change_log.read_changes(connection, since, self._recorder.erased_subjects)

    def get_index_prefix(self) -> str:
        """Return the filename prefix of this knowledge base's cached indexes."""
        with self._read_transaction() as connection:
            return get_index_prefix(connection)

    def get_public_view(self) -> Self:
        """Return a live, read-only view in which facts with a private relation do not exist."""
        view = copy(self)
        view.is_public_view = True
        return view

    def get_private_relations(self) -> frozenset[str]:
        """Return the normalized relations that any source marks as private."""
        with self._read_transaction() as connection:
            keys = queries.get_private_relation_keys(connection)
        return frozenset() if self.is_public_view else keys

    def is_private(self, fact: Fact) -> bool:
        return normalize_text(fact.relation) in self.get_private_relations()

    def add(self, subject: _Value, relation: str, object: _Value) -> bool:
        """Add a fact and return whether it is new. `subject` is a name or a thing's id.

        A table's cell has one value, so for such a cell this is equivalent to `set`.
        """
        result = self.update(manual_facts=[create_manual_fact(subject, relation, object)])
        return result.added + result.changed > 0

    def set(self, name_or_id: _Value, relation: str, value: _Value) -> EditResult:
        """Make `value` the only value of a cell, until its file changes that cell."""
        fact = create_manual_fact(name_or_id, relation, value)
        with self._edit_transaction("setting a value") as resolver:
            return edits.set_value(resolver, fact)

    def add_files(
        self,
        paths: _PathLike | Iterable[_PathLike],
        images: _PathLike | None = None,
        *,
        columns: Columns | None = None,
        selection: Selection | None = None,
        replaces: _PathLike | None = None,
        reset_options: bool = False,
        dry_run: bool = False,
        confirm: bool = False,
    ) -> EditResult:
        """Import fact files in one transaction: `read_source` for each, then `update`."""
        sources = [
            source
            for path in convert_to_list("paths", paths)
            for source in self.read_source(
                validate_path("An item of paths", path),
                images=images,
                columns=columns,
                selection=selection,
                replaces=replaces,
                reset_options=reset_options,
            )
        ]
        return self.update(sources, dry_run=dry_run, confirm=confirm)

    def read_source(
        self,
        path: _PathLike,
        read: Callable[[Columns, Selection], FactFile] | None = None,
        *,
        content: bytes | None = None,
        images: _PathLike | None = None,
        columns: Columns | None = None,
        selection: Selection | None = None,
        replaces: _PathLike | None = None,
        reset_options: bool = False,
    ) -> list[ParsedSource]:
        """Parse a file for `update`, with the stored options of the source that it replaces.

        For an upload called `path`, give its `content`, or a function `read` that parses it.
        `replaces` is a source's name or `NO_SOURCE`; by default, the file's content decides.
        A workbook yields each sheet that is already a source, and a ZIP or directory each table.
        """
        self._check_writable()
        file_path = validate_path("path", path)
        given_images = None if images is None else validate_path("images", images)
        is_upload = read is not None or content is not None
        given = SourceOptions(
            validate_options(columns, Columns()),
            validate_options(selection, Selection()),
            str(given_images.resolve()) if given_images and not is_upload else "",
        )
        source_name = None if replaces is None else _validate_source_name(replaces)
        if read:
            reader = SourceReader(self._database, lambda o: read(o.columns, o.selection), given)
            return reader.read_sources(None, source_name, reset_options)
        with (
            open_fact_files(file_path)
            if content is None
            else open_uploaded_files(str(path), content)
        ) as files:

            def read_file(member: Path, options: SourceOptions) -> FactFile:
                is_stored = not is_upload and options.images and Path(options.images).is_dir()
                directory = given_images or (Path(options.images) if is_stored else None)
                return files.read_file(member, options.selection, options.columns, directory)

            sources = [
                source
                for member in files.paths
                for source in SourceReader(
                    self._database, partial(read_file, member), given
                ).read_sources(None if is_upload else member, source_name, reset_options)
            ]
        checked_files = files.report_unlisted_images([source.file for source in sources])
        return [s._replace(file=file) for s, file in zip(sources, checked_files, strict=True)]

    def update(
        self,
        files: Iterable[ParsedSource | FactFile] = (),
        manual_facts: Iterable[Fact] = (),
        *,
        dry_run: bool = False,
        confirm: bool = False,
    ) -> EditResult:
        """Store parsed `files` and `manual_facts` in one transaction, or with `dry_run` only count.

        Removing most of a source requires `confirm`. Unreadable images do not raise; they are
        reported in the result's `warnings`.
        """
        sources: dict[object, ParsedSource] = {}
        for index, item in enumerate(convert_to_list("files", files)):
            source = ParsedSource(item) if isinstance(item, FactFile) else item
            if not isinstance(source, ParsedSource):
                raise VkmnError("files must be results of `read_source`. For paths, use add_files.")
            check_no_nul(source.file.facts)
            sources[index if source.file.is_upload else origins.get_origin(source.file)] = source
        facts = [
            validate_fact("An item of manual_facts", fact)
            for fact in convert_to_list("manual_facts", manual_facts)
        ]
        check_no_nul(facts)
        result = EditResult(0, 0)
        description = "the import of files" if sources else "adding facts"
        with suppress(_DryRunError), self._edit_transaction(description) as resolver:
            initial_skips = origins.get_skipped_headings(resolver.connection)
            if sources:
                result = imports.import_sources(resolver, list(sources.values()))
            manual = edits.add_facts(resolver, facts)
            result = result._replace(
                added=result.added + manual.added,
                removed=result.removed + manual.removed,
                changed=result.changed + manual.changed,
            )
            if dry_run:
                raise _DryRunError
            if result.needs_confirmation and not confirm:
                raise ConfirmationRequiredError(result)
            if result.removed or result.removed_photos:
                # Skipping a stored column removes it, so its values must leave the file.
                new_skips = origins.get_skipped_headings(resolver.connection) - initial_skips
                self._recorder.mark_removed_facts(is_removal=bool(new_skips))
        return result

    def replace(self, old: Fact, new: Fact) -> None:
        """Put the manual fact `new` in place of `old`; its `thing` overrides `subject`."""
        old, new = validate_fact("old", old), validate_fact("new", new)
        manual_fact = create_manual_fact(*new[:3], new.thing)
        with self._edit_transaction("replacing a fact") as resolver:
            if not edits.replace_fact(resolver, old, manual_fact):
                raise VkmnError(_FACT_NOT_FOUND_MESSAGE)

    def rename(self, name_or_id: str, name: str) -> Thing:
        """Set a thing's display name, until its file changes the name."""
        old_name, name = _validate_name(name_or_id), validate_field("new name", name)
        with self._edit_transaction("renaming a thing") as resolver:
            return edits.rename_thing(resolver, old_name, name)

    def merge(self, name_or_id: str, other: str) -> EditResult:
        """Merge `other` into a thing. Where both have a value, that of `other` is removed."""
        with self._edit_transaction("merging two things") as resolver:
            return edits.merge_things(resolver, _validate_name(name_or_id), _validate_name(other))

    def remove(
        self, subject: str | None = None, relation: str | None = None, object: str | None = None
    ) -> int:
        """Remove the facts that match all arguments from every source, and return their count."""
        if subject is None and relation is None and object is None:
            raise VkmnError("No filter was given for removal. Give a subject, relation or object.")
        with self._edit_transaction("removing facts", is_removal=True) as resolver:
            return edits.remove_facts(resolver, *_convert_filters(subject, relation, object))

    def remove_fact(self, fact: Fact) -> bool:
        """Remove `fact`, but not a homonym's equal fact, and return whether it existed."""
        with self._edit_transaction("removing a fact", is_removal=True) as resolver:
            return edits.remove_fact(resolver, validate_fact("fact", fact))

    def statements_of(self, fact: Fact) -> list[Statement]:
        """Return each source's statement of `fact`, for `restore`."""
        with self._read_transaction() as connection:
            return statements.get_statements(connection, validate_fact("fact", fact))

    def restore(self, fact: Fact, stated: Iterable[Statement], instead: Fact | None = None) -> None:
        """Give a removed or replaced `fact` back to its sources, first removing `instead`.

        `stated` is from `statements_of`. Unlike `undo`, this leaves later changes in place. It
        raises `ConflictError` if no source states the fact any longer.
        """
        fact, items = validate_fact("fact", fact), convert_to_list("stated", stated)
        rows = [item for item in items if isinstance(item, Statement)]
        if len(rows) < len(items):
            raise VkmnError("stated must be a result of `statements_of`.")
        with self._edit_transaction("restoring a fact") as resolver:
            if instead and not edits.remove_fact(resolver, validate_fact("instead", instead)):
                raise VkmnError(_FACT_NOT_FOUND_MESSAGE)
            edits.restore_fact(resolver, fact, rows)

    def remove_source(self, name: _PathLike) -> EditResult:
        """Remove the data from one of `sources()`, given by its full name or its filename."""
        with self._edit_transaction("removing a source", is_removal=True) as resolver:
            return imports.remove_source(resolver, _validate_source_name(name))

    def group_edits(self) -> AbstractContextManager[Change]:
        """Return a context whose edits are one transaction, and one `Change` for `undo`."""
        self._check_writable()
        return self._recorder.record_change("")

    def undo(self, key: str | None = None) -> str:
        """Revert the latest change, which must have `key` if given, and return its description.

        This object keeps its last 100 changes in memory. The file stores only the latest change,
        and never a removal.
        """
        self._check_writable()
        return self._recorder.undo_change(key)

    def purge(self) -> None:
        """Erase all undo data, the cached indexes and the file's unused space."""
        self._check_writable()
        self._recorder.purge_history()

    def teach(
        self,
        name_or_id: str,
        photos: ImageInput | Iterable[ImageInput],
        match_mode: MatchMode | str | None = None,
    ) -> Thing:
        """Add reference images, or a directory of them, to a thing. An unknown name creates one.

        `match_mode` is `object` or `kind`, and replaces the thing's manual `recognise as` fact.
        """
        name, images = _validate_name(name_or_id), expand_image_inputs(photos)
        if match_mode is not None and match_mode not in MatchMode:
            raise VkmnError(f"match_mode is {match_mode!r}. Use 'object', 'kind' or None.")
        jpegs_with_filenames = list(
            zip(load_reference_images(images), map(get_filename, images), strict=True)
        )
        with self._edit_transaction("adding photos") as resolver:
            thing = edits.add_reference_images(resolver, name, jpegs_with_filenames)
            if match_mode is not None:
                edits.set_match_mode(resolver, thing, MatchMode(match_mode))
            return thing

    def add_names(self, name_or_id: str, names: str | Iterable[str]) -> Thing:
        """Add one or more aliases to a thing, or to the subject of existing facts."""
        thing_name = _validate_name(name_or_id)
        aliases = [validate_field("new name", name) for name in convert_to_list("names", names)]
        with self._edit_transaction("adding names") as resolver:
            return edits.add_names(resolver, thing_name, aliases)

    def remove_name(self, name_or_id: str, name: str) -> None:
        """Remove an alias that `add_names` added."""
        with self._edit_transaction("removing a name", is_removal=True) as resolver:
            edits.remove_name(
                resolver,
                edits.resolve_thing_key(resolver, _validate_name(name_or_id)),
                _validate_name(name),
            )

    def remove_photos(self, name_or_id: str, digests: Collection[str] | None = None) -> int:
        """Remove a thing's reference images, all or only `digests`, and return their count."""
        with self._edit_transaction("removing photos", is_removal=True) as resolver:
            return edits.remove_reference_images(
                resolver, edits.resolve_thing_key(resolver, _validate_name(name_or_id)), digests
            )

    def remove_thing(self, name_or_id: str) -> int:
        """Remove a thing with its names, images and facts, and return the fact count."""
        with self._edit_transaction("removing a thing", is_removal=True) as resolver:
            return edits.remove_thing(
                resolver, edits.resolve_thing_key(resolver, _validate_name(name_or_id))
            )

    def facts(self) -> list[Fact]:
        """Return the distinct facts, each with its first source.

        A thing's facts carry its display name and id. Facts are in insertion order, followed by
        those that were only mined, most frequent first.
        """
        with self._read_transaction() as connection:
            return queries.get_facts(connection)

    def search(self, text: str, limit: int = 20, offset: int = 0) -> list[Fact]:
        """Return the facts with every word of `text`; exact subject or object matches first."""
        with self._read_transaction() as connection:
            return queries.search_facts(connection, convert_to_text("text", text), limit, offset)

    def about(self, name_or_id: str, limit: int = 50, offset: int = 0) -> list[Fact]:
        """Return the facts with the thing as subject, then as object, under any of its names."""
        with self._read_transaction() as connection:
            return queries.get_facts_about(
                connection, convert_to_text("name", name_or_id), limit, offset
            )

    def count(
        self, subject: str | None = None, relation: str | None = None, object: str | None = None
    ) -> int:
        """Return the number of facts that match all arguments."""
        with self._read_transaction() as connection:
            return queries.count_facts(
                connection,
                *queries.build_filter_condition(
                    connection, *_convert_filters(subject, relation, object)
                ),
            )

    def things(self) -> list[Thing]:
        """Return all things, oldest first. A subject with only a name and facts is not a thing."""
        with self._read_transaction() as connection:
            return queries.get_things(connection)

    def find_things(self, name_or_id: str, limit: int | None = None) -> list[Thing]:
        """Return the thing with this id, or else up to `limit` things with this name."""
        with self._read_transaction() as connection:
            return queries.get_things(
                connection,
                queries.find_thing_keys(connection, convert_to_text("name", name_or_id))[:limit],
            )

    def search_things(self, text: str, limit: int = 20, offset: int = 0) -> list[Thing]:
        """Return the things whose id and names contain every word of `text`."""
        with self._read_transaction() as connection:
            return queries.search_things(connection, convert_to_text("text", text), limit, offset)

    def get_grid_page(
        self, source_name: str | None, text: str = "", limit: int = 50, offset: int = 0
    ) -> grid_queries.GridPage:
        """Return a page of one of `sources()`, or of the manual facts, with a row per thing."""
        with self._read_transaction() as connection:
            return grid_queries.get_grid_page(
                connection, source_name, text, limit, offset, self.is_public_view
            )

    def photo(self, digest: str) -> bytes:
        """Return the JPEG bytes of the reference image `digest`."""
        with self._read_transaction() as connection:
            return queries.get_image_jpeg(connection, digest)

    def get_photo_filename(self, digest: str) -> str:
        """Return the original filename of the reference image `digest`, or "" if unknown."""
        with self._read_transaction() as connection:
            return queries.get_image_filename(connection, digest)

    def find_things_with_images(self, limit: int) -> list[Thing]:
        """Return up to `limit` things that have reference images."""
        with self._read_transaction() as connection:
            return queries.find_things_with_images(connection, limit)

    def sources(self) -> list[Source]:
        """Return the imported files and uploads that still have facts or records."""
        with self._read_transaction() as connection:
            return queries.get_sources(connection)

    def get_source_options(self, name: _PathLike) -> SourceOptions:
        """Return the options with which one of `sources()` is reloaded."""
        self._check_writable()
        with self._read_transaction() as connection:
            return origins.find_origin(connection, _validate_source_name(name)).options

    def export(self, path: _PathLike, *, table: bool = False, include_private: bool = False) -> int:
        """Write a .jsonl, .csv, .tsv or .xlsx file and an image directory; return the fact count.

        Each row is a thing if `table` is true or the file is .xlsx, and otherwise a fact.
        """
        if not (include_private or self.is_public_view):
            return self.get_public_view().export(path, table=table)
        if is_knowledge_base(validate_path("path", path)):
            raise VkmnError(f"{path} is a knowledge base. Choose another name for the export.")
        with self._read_transaction() as connection:
            facts, things = queries.get_facts(connection), queries.get_things(connection)
            private_keys = queries.get_private_relation_keys(connection)
            headers = origins.get_headers(connection, private_keys if self.is_public_view else ())
        write_export(
            Path(path),
            facts,
            things,
            self.photo,
            as_table=table,
            headers=headers,
            private_relations=() if self.is_public_view else private_keys,
        )
        return len(facts)

    def times_seen(self) -> list[int]:
        """Return the mined occurrence count of each of `facts()`; 0 if it was not mined."""
        with self._read_transaction() as connection:
            return queries.get_occurrence_counts(connection)

    def only_photo(self) -> dict[int, str]:
        """Return {index in `facts()`: image name} for facts whose only source is one image.

        Mask such a fact for training questions about that image: it may have been mined from their
        answers, and would leak the label. Image names are those of `mining.photo_name`.
        """
        with self._read_transaction() as connection:
            return queries.get_single_source_images(connection)

    def close(self) -> None:
        """Close the connection. All changes are already committed."""
        if not self.is_public_view:  # a view shares its owner's connection
            self._database.close()

    def __len__(self) -> int:
        with self._read_transaction() as connection:
            return statements.get_fact_count(connection)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _read_transaction(self) -> AbstractContextManager[sqlite3.Connection]:
        return self._database.read_transaction(is_public=self.is_public_view)

    @contextmanager
    def _edit_transaction(
        self, description: str, *, is_removal: bool = False
    ) -> Iterator[EntityResolver]:
        self._check_writable()
        with self._recorder.record_edit(description, is_removal) as connection:
            resolver = EntityResolver(connection)
            yield resolver
            resolver.resolve_pending()

    def _check_writable(self) -> None:
        if self.is_public_view:
            raise ConflictError("The public view of a knowledge base is read-only.")


def _validate_name(name_or_id: object) -> str:
    return validate_field("thing's name", name_or_id)


def _validate_source_name(name: object) -> str:
    path = validate_path("The source's name", name)
    return name if isinstance(name, str) else str(path)


def _convert_filters(*filters: object) -> list[str | None]:
    return [None if value is None else convert_to_text("filter", value) for value in filters]


def _remove_if_unused(path: Path) -> None:
    with suppress(VkmnError, OSError):
        if path.stat().st_size:
            with KnowledgeBase(path) as knowledge_base:
                if knowledge_base.revision:  # another process has written to it
                    return
        path.unlink()
