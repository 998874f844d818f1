"""Reading a file with the stored options of the source that it is a new version of.

The options are needed to read the file, and its content is needed to find the source. Unless its
path is known, the file is therefore read once with each distinct set of stored options.
"""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from vkmn.inputs.tables import normalize_column_name
from vkmn.inputs.text import normalize_text
from vkmn.knowledge.edit_result import StoredOptionsError
from vkmn.knowledge.fact_file import Columns, FactFile
from vkmn.knowledge.source_options import NO_SOURCE, ParsedSource, SourceOptions
from vkmn.knowledge.storage import origins
from vkmn.knowledge.storage.database import Database
from vkmn.knowledge.storage.origins import Origin
from vkmn.knowledge.storage.source_identity import Similarity, SourceComparer
from vkmn.utils.errors import MissingColumnError, VkmnError


class SourceReader:
    """Reads one file. No lock is held while `read_file` runs."""

    def __init__(
        self,
        database: Database,
        read_file: Callable[[SourceOptions], FactFile],
        given: SourceOptions,
    ) -> None:
        self._database, self._read_file, self._given = database, read_file, given
        self._results: dict[str, FactFile | VkmnError] = {}
        self._similar_sources: list[str] = []

    def read_sources(
        self, path: Path | None, replaces: str | None, reset_options: bool
    ) -> list[ParsedSource]:
        """Return the file once for each source that it replaces. `path` is None for an upload."""
        with self._database.read_transaction() as connection:
            sources = origins.get_origins(connection)
            if replaces not in (None, NO_SOURCE):
                sources = [origins.find_origin(connection, str(replaces))]
        if replaces is None:
            sources = self._identify_sources(path, sources)
        if replaces == NO_SOURCE or not sources:
            parsed = self._parse_source(self._given)
            return [parsed._replace(replaces=replaces, similar_sources=(*self._similar_sources,))]
        return [
            (
                self._parse_source(self._get_reset_options(source, len(sources) > 1))
                if reset_options
                else self._parse_with_stored_options(source)
            )._replace(
                replaces=replaces and source.name,
                identified_as=source.name,
                resets_options=reset_options,
            )
            for source in sources
        ]

    def _get_reset_options(self, source: Origin, has_siblings: bool) -> SourceOptions:
        sheet = source.sheet if has_siblings else self._given.columns.sheet
        return self._given._replace(columns=self._given.columns._replace(sheet=sheet))

    def _identify_sources(self, path: Path | None, sources: list[Origin]) -> list[Origin]:
        if sheet := normalize_text(self._given.columns.sheet):
            sources = [source for source in sources if normalize_text(source.sheet) in ("", sheet)]
        if located := [source for source in sources if path and source.is_at(path)]:
            # Older formats did not store the sheet that was chosen by default.
            exact = [source for source in located if source.sheet or not sheet]
            if exact:
                return exact
        matches = []
        for source in sources:
            for options in (source.options.merge(self._given), self._given):
                with suppress(VkmnError):
                    similarity = self._compare_file(self._read_present_columns(options), source)
                    if similarity is Similarity.SAME:
                        matches.append(source)
                    if similarity in (Similarity.SAME, Similarity.AMBIGUOUS):
                        self._similar_sources.append(source.name)
                    break
        # Several matches for one sheet are ambiguous, which `KnowledgeBase.update` reports.
        return matches if len({source.sheet for source in matches}) == len(matches) else []

    def _read_present_columns(self, options: SourceOptions) -> FactFile:
        """Read the file, ignoring `skip`, `private` and `rename` for the columns that it lacks."""
        while True:
            try:
                return self._read_sheet(options)
            except MissingColumnError as error:
                if (columns := _remove_heading(options.columns, error.heading)) == options.columns:
                    raise
                options = options._replace(columns=columns)

    def _compare_file(self, file: FactFile, source: Origin) -> Similarity:
        with self._database.read_transaction() as connection:
            return SourceComparer(connection, file).compare(source)

    def _parse_with_stored_options(self, source: Origin) -> ParsedSource:
        """Read the file, ignoring stored options for columns and a sheet that it no longer has."""
        options = applicable = source.options.merge(self._given)
        given = self._given.columns
        missing_hidden: list[str] = []
        while True:
            try:
                file = self._read_sheet(applicable)
                break
            except MissingColumnError as error:
                columns = _remove_heading(applicable.columns, error.heading)
                if error.heading in given.specified_headings:
                    raise
                if columns == applicable.columns:
                    raise _create_options_error(source, error) from error
                if error.heading in (*applicable.columns.skip, *applicable.columns.private):
                    missing_hidden.append(error.heading)
                applicable = applicable._replace(columns=columns)
            except VkmnError as error:
                if applicable.sheet and not given.sheet:
                    default_columns = applicable.columns._replace(sheet="")
                    with suppress(VkmnError):  # the sheet may have been renamed
                        file = self._read_sheet(
                            applicable._replace(columns=default_columns, sheet="")
                        )
                        similarity = self._compare_file(file._replace(sheet=source.sheet), source)
                        if similarity is Similarity.SAME:
                            options = options._replace(columns=options.columns._replace(sheet=""))
                            break
                if applicable == self._given:
                    raise
                raise _create_options_error(source, error) from error
        if dropped := [h for h in missing_hidden if h not in source.options.missing_headings]:
            self._check_no_new_column(file, source, dropped)
        return ParsedSource(
            file, options._replace(sheet=file.sheet, missing_headings=tuple(missing_hidden))
        )

    def _parse_source(self, options: SourceOptions) -> ParsedSource:
        file = self._read_sheet(options)
        return ParsedSource(file, options._replace(sheet=file.sheet))

    def _check_no_new_column(self, file: FactFile, source: Origin, dropped: list[str]) -> None:
        """Raise if a new public column could be a `dropped` skipped or private one, renamed."""
        with self._database.read_transaction() as connection:
            relation_keys = origins.get_relation_keys(connection, source.id)
        stored, given = source.options.columns, self._given.columns
        known_keys = set(map(normalize_column_name, [*relation_keys, *stored.specified_headings]))
        hidden_keys = set(map(normalize_column_name, [*given.skip, *given.private]))
        if len(hidden_keys - known_keys) >= len(dropped):  # the user has given the new headings
            return
        known_keys |= hidden_keys
        for relation in dict.fromkeys(fact.relation for fact in file.facts):
            if normalize_column_name(relation) not in known_keys:
                raise StoredOptionsError(
                    f"{file.path.name} lacks the skipped or private column {dropped[0]!r}, "
                    f"and has the new column {relation!r}.",
                    "Give it to --skip or --private. To import it, add --reset-options and "
                    "repeat every other --skip and --private, or those columns become public.",
                )

    def _read_sheet(self, options: SourceOptions) -> FactFile:
        """Read `options.sheet`. It is named only if necessary, since that changes the citations."""
        if not options.sheet or options.columns.sheet:
            return self._read_cached(options)
        with suppress(VkmnError):
            if (file := self._read_cached(options)).sheet == options.sheet:
                return file
        columns = options.columns._replace(sheet=options.sheet)
        return self._read_cached(options._replace(columns=columns))

    def _read_cached(self, options: SourceOptions) -> FactFile:
        key = options._replace(sheet="").to_json()
        if key not in self._results:
            try:
                self._results[key] = self._read_file(options)
            except VkmnError as error:
                self._results[key] = error
        if isinstance(result := self._results[key], VkmnError):
            raise result
        return result


def _remove_heading(columns: Columns, heading: str) -> Columns:
    key = normalize_column_name(heading)

    def is_retained(other: str) -> bool:
        return normalize_column_name(other) != key

    return columns._replace(
        skip=tuple(filter(is_retained, columns.skip)),
        private=tuple(filter(is_retained, columns.private)),
        rename={old: new for old, new in columns.rename.items() if is_retained(old)},
    )


def _create_options_error(source: Origin, error: VkmnError) -> StoredOptionsError:
    return StoredOptionsError(
        f"{error} It was read with the stored options of {source.filename}.",
        "To ignore them, including --skip and --private, add --reset-options.",
    )
