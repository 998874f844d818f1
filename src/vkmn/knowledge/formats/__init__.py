"""Reading a fact file in the format detected from its extension or content.

To add a format, define a `FileFormat` in a new module and list it in `_FORMATS`.
"""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PureWindowsPath

from vkmn.inputs.decoding import open_decompressed
from vkmn.inputs.table_parsers import get_file_extension
from vkmn.inputs.tables import AmbiguousSheetError
from vkmn.knowledge.fact_file import (
    Columns,
    FactFile,
    Layout,
    OccurrenceStats,
    Selection,
    format_noun_count,
)
from vkmn.knowledge.file_format import (
    FileFormat,
    ReadOption,
    ReadRequest,
    add_fact_count,
    filter_relations,
)
from vkmn.knowledge.formats import conceptnet, fvqa, tables
from vkmn.knowledge.formats.bundles import Bundle, is_bundle, open_bundle
from vkmn.knowledge.mining import visual_genome
from vkmn.knowledge.records.notices import TableLayoutError
from vkmn.knowledge.reference_images import ReferenceImageFinder
from vkmn.utils.errors import VkmnError

__all__ = [
    "Columns",
    "FactFile",
    "OccurrenceStats",
    "Selection",
    "open_fact_files",
    "open_uploaded_files",
    "read_fact_files",
    "read_facts",
    "read_upload",
    "read_uploaded_files",
]

_PREFIX_BYTES = 16_384
_TURTLE_EXTENSIONS = (".ttl", ".turtle", ".nt", ".ntriples")
_UNSUPPORTED_RDF_EXTENSIONS = (".rdf", ".owl", ".jsonld", ".n3", ".nq", ".trig")
_DEFAULT_SELECTION, _DEFAULT_COLUMNS = Selection(), Columns()
_OPTION_FLAGS = {
    ReadOption.LANGUAGE: "--language",
    ReadOption.MIN_WEIGHT: "--min-weight",
    ReadOption.COLUMNS: "--id-column, --name-column, --rename, --skip or --private",
    ReadOption.LAYOUT: "--layout",
    ReadOption.SHEET: "--sheet",
}
_UPLOAD_OPTION_LABELS = _OPTION_FLAGS | {
    ReadOption.COLUMNS: "Choosing or renaming columns",
    ReadOption.SHEET: "Choosing a sheet",
    ReadOption.LAYOUT: "Choosing a layout",
}


def _read_turtle(request: ReadRequest) -> FactFile:
    from vkmn.knowledge.formats.rdf import read_rdf  # rdflib is slow to import

    file = read_rdf(request.path, request.selection.language)
    return add_fact_count(filter_relations(file, request.selection))


# The first match is used, and the table format matches every file.
_FORMATS = (
    FileFormat(
        lambda path, _: get_file_extension(path) in _TURTLE_EXTENSIONS,
        _read_turtle,
        {ReadOption.LANGUAGE},
    ),
    conceptnet.FILE_FORMAT,
    fvqa.FILE_FORMAT,
    visual_genome.FILE_FORMAT,
    tables.FILE_FORMAT,
)


def read_facts(
    path: Path,
    selection: Selection = _DEFAULT_SELECTION,
    *,
    columns: Columns = _DEFAULT_COLUMNS,
    images: Path | None = None,
) -> FactFile:
    """Like `read_fact_files`, where `path` must hold exactly one fact file."""
    return _get_only_file(path, read_fact_files(path, selection, columns=columns, images=images))


def read_fact_files(
    path: Path,
    selection: Selection = _DEFAULT_SELECTION,
    *,
    columns: Columns = _DEFAULT_COLUMNS,
    images: Path | None = None,
) -> list[FactFile]:
    """Parse the file `path`, or each fact file in the ZIP archive or directory `path`.

    Image filenames are resolved beside their table first, then within `path`, then in `images`.
    """
    with open_fact_files(path) as files:
        return files.read_all(selection, columns, images)


def read_upload(
    name: str,
    content: bytes,
    selection: Selection = _DEFAULT_SELECTION,
    *,
    columns: Columns = _DEFAULT_COLUMNS,
    images: Path | None = None,
) -> FactFile:
    """Like `read_uploaded_files`, where `content` must hold exactly one fact file."""
    files = read_uploaded_files(name, content, selection, columns=columns, images=images)
    return _get_only_file(Path(PureWindowsPath(name).name), files)


def read_uploaded_files(
    name: str,
    content: bytes,
    selection: Selection = _DEFAULT_SELECTION,
    *,
    columns: Columns = _DEFAULT_COLUMNS,
    images: Path | None = None,
) -> list[FactFile]:
    """Parse the uploaded file or ZIP archive `content`.

    Image filenames are resolved only within the archive and within `images`.
    """
    with open_uploaded_files(name, content) as files:
        return files.read_all(selection, columns, images)


@contextmanager
def open_fact_files(path: Path, *, is_upload: bool = False) -> Iterator[FactFileSet]:
    """Yield the file `path`, or the fact files in the ZIP archive or directory `path`."""
    with ExitStack() as stack:
        bundle = stack.enter_context(open_bundle(path)) if is_bundle(path) else None
        yield FactFileSet(path, bundle, is_upload)


@contextmanager
def open_uploaded_files(name: str, content: bytes) -> Iterator[FactFileSet]:
    """Like `open_fact_files`, for an upload. No message has its temporary directory."""
    name = PureWindowsPath(name).name  # strips both POSIX and Windows directories
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, name)
        try:
            path.write_bytes(content)
        except (OSError, ValueError) as error:
            raise VkmnError(
                f"Cannot save the upload {name[:60]!r}. Rename it, or free some disk space."
            ) from error
        try:
            with open_fact_files(path, is_upload=True) as files:
                yield files
        except VkmnError as error:
            error.args = (_strip_directories(str(error), directory),)
            raise


class FactFileSet:
    """The fact files at one path. Each can be read repeatedly, with different options."""

    def __init__(self, path: Path, bundle: Bundle | None, is_upload: bool) -> None:
        self._path, self._bundle, self._is_upload = path, bundle, is_upload
        # A member of an archive has a path such as `export.zip/facts.csv`.
        self.paths = (
            [path / member.relative_to(bundle.directory) for member in bundle.fact_paths]
            if bundle
            else [path]
        )

    def read_all(
        self, selection: Selection, columns: Columns, images: Path | None
    ) -> list[FactFile]:
        files = [self.read_file(path, selection, columns, images) for path in self.paths]
        return self.report_unlisted_images(files)

    def read_file(
        self, path: Path, selection: Selection, columns: Columns, images: Path | None
    ) -> FactFile:
        """Parse one of `paths`."""
        root = self._bundle.directory if self._bundle else self._path
        actual_path = root / path.relative_to(self._path)
        if not self._bundle:
            finder = ReferenceImageFinder(images, None if self._is_upload else path.parent)
        elif root == self._path:
            finder = ReferenceImageFinder(images or root, path.parent)
        else:
            finder = ReferenceImageFinder(images, actual_path.parent, root)

        def restore_paths(message: str) -> str:
            message = message.replace(str(root), str(self._path))
            hidden_directories = (self._path.parent, images) if self._is_upload else ()
            return _strip_directories(message, *hidden_directories)

        try:
            request = ReadRequest(actual_path, selection, columns, finder, self._is_upload)
            file = _read_fact_file(request)
        except VkmnError as error:
            error.args = (restore_paths(str(error)),)  # keeps the type, which callers depend on
            raise
        file_path = path.with_name(file.path.name)  # it may end in a sheet's title
        if self._is_upload:
            # An upload's filename identifies its source, so equal ones include their directories.
            is_unique = [other.name for other in self.paths].count(path.name) == 1
            parts = [file_path.name] if is_unique else file_path.relative_to(self._path).parts
            file_path = Path(" - ".join(parts))
        return file._replace(
            path=file_path,
            is_upload=self._is_upload,
            image_warning=restore_paths(file.image_warning),
        )

    def report_unlisted_images(self, files: list[FactFile]) -> list[FactFile]:
        """Return `files`, with a warning if there are images and none of `files` lists any."""
        image_count = self._bundle.image_count if self._bundle else 0
        if not image_count or any(record.images for file in files for record in file.records):
            return files
        warning = (
            f"{self._path.name} has {format_noun_count(image_count, 'photo')} that no "
            "table lists. Add a 'photo' column with their filenames."
        )
        return [files[0]._replace(warnings=(*files[0].warnings, warning)), *files[1:]]


def _strip_directories(message: str, *directories: str | Path | None) -> str:
    for directory in filter(None, directories):
        message = message.replace(f"{directory}{os.sep}", "")
    return message


def _get_only_file(path: Path, files: list[FactFile]) -> FactFile:
    if len(files) > 1:
        filenames = ", ".join(file.path.name for file in files[:5])
        raise VkmnError(f"{path} has {len(files)} tables, such as {filenames}. Give one of them.")
    return files[0]


def _read_fact_file(request: ReadRequest) -> FactFile:
    path = request.path
    if get_file_extension(path) in _UNSUPPORTED_RDF_EXTENSIONS:
        raise VkmnError(f"{path} is in an unsupported RDF format. Save it as Turtle (.ttl).")
    prefix = _read_text_prefix(path)
    file_format = next(candidate for candidate in _FORMATS if candidate.detect(path, prefix))
    _validate_options(request, file_format)
    try:
        return file_format.read(request)
    except TableLayoutError as error:
        raise VkmnError(error.notice.format_message(request.is_upload)) from error
    except AmbiguousSheetError as error:
        if request.is_upload:
            raise VkmnError(f"{error.summary} Choose a sheet.") from error
        raise VkmnError(f"{error} Or choose with `vkmn kb add --sheet NAME`.") from error


def _validate_options(request: ReadRequest, file_format: FileFormat) -> None:
    """Raise if `request` sets an option that `file_format` would silently ignore."""
    is_set_by_option = {
        ReadOption.LANGUAGE: request.selection.language != _DEFAULT_SELECTION.language,
        ReadOption.MIN_WEIGHT: request.selection.min_weight > 0,
        ReadOption.COLUMNS: bool(request.columns.specified_headings),
        ReadOption.SHEET: bool(request.columns.sheet),
        ReadOption.LAYOUT: request.columns.layout not in ("", Layout.TRIPLES),
    }
    for option, is_set in is_set_by_option.items():
        if is_set and option not in file_format.supported_options:
            label = (_UPLOAD_OPTION_LABELS if request.is_upload else _OPTION_FLAGS)[option]
            raise VkmnError(f"{label} does not apply to {request.path}. Add that file without it.")


def _read_text_prefix(path: Path) -> str:
    """Return the first decompressed text of `path`, or "" on an error, which the reader reports."""
    try:
        if not path.is_file():  # a pipe cannot be read twice
            return ""
        with path.open("rb") as file, open_decompressed(path, file) as stream:
            return stream.read(_PREFIX_BYTES).decode("utf-8-sig", errors="replace")
    except OSError, VkmnError:
        return ""
