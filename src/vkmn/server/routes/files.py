"""Routes that import, list, remove and export fact files."""

import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path, PureWindowsPath
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, File, Form, Query, UploadFile
from fastapi.responses import FileResponse
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from vkmn.inputs.table_parsers import get_file_extension
from vkmn.knowledge.store import ParsedSource
from vkmn.server.column_preview import ColumnPreview, preview_table_layout
from vkmn.server.errors import describe_error
from vkmn.server.importer import (
    ChangeSummary,
    ImportOptions,
    import_sources,
    read_sources,
    remove_source,
)
from vkmn.server.schemas import ExistingFact, MessageText
from vkmn.server.service import Service, ServiceDependency
from vkmn.server.sources import ListedSource
from vkmn.server.staged_tables import partition_image_names
from vkmn.utils.errors import VkmnError

router = APIRouter(tags=["Files"])

_PREVIEW_FACT_COUNT = 20


class ImportPreviewResponse(BaseModel):
    columns: list[ColumnPreview] = Field(description="Empty if it is not a table.")
    sheets: list[str] = Field(description="A workbook's sheet titles, for `sheet`.")
    problem: MessageText | None = Field(default=None, description="Why the import would fail.")
    problem_code: str | None = Field(default=None, description="The error code of `problem`.")
    description: MessageText = ""
    count: int = 0
    facts: list[ExistingFact] = Field(default=[], description=f"The first {_PREVIEW_FACT_COUNT}.")
    warnings: list[MessageText] = []
    photos_found: list[str] = Field(default=[], description="The named photos that were read.")
    photos_missing: list[str] = Field(default=[], description="Absent or unreadable.")
    replaces: ListedSource | None = Field(default=None, description="The source that it reloads.")
    changes: ChangeSummary | None = Field(default=None, description="What the import would do.")
    encoding: str = Field(default="", description="As given or stored.")
    layout: str = Field(default="", description="As given or stored.")
    private: list[str] = Field(default=[], description="As given or stored.")


class ImportResponse(ChangeSummary):
    description: MessageText
    source: ListedSource | None = Field(description="Null if the file has no facts.")


async def _parse_import_options(
    skip: Annotated[list[str], Form(default_factory=list, description="Repeat the field.")],
    private: Annotated[list[str], Form(default_factory=list, description="Repeat the field.")],
    id_column: Annotated[str, Form()] = "",
    name_column: Annotated[str, Form()] = "",
    rename: Annotated[str, Form(description='A JSON object, such as {"By": "maker"}.')] = "{}",
    sheet: Annotated[str, Form(description="A sheet title. Each sheet is a separate source.")] = "",
    encoding: Annotated[str, Form(description="Detected if empty.")] = "",
    layout: Annotated[Literal["", "rows", "triples"], Form(description="Inferred if empty.")] = "",
    replaces: Annotated[str, Form(description="A source's id, or `none`.")] = "",
    reset_options: Annotated[bool, Form(description="Ignore the stored options.")] = False,
) -> ImportOptions:
    try:
        new_headings = TypeAdapter(dict[str, str]).validate_json(rename)
    except ValidationError as error:
        raise VkmnError(
            '`rename` is not a JSON object of strings. Write {"OLD": "NEW"}.'
        ) from error
    return ImportOptions(
        id_column=id_column,
        name_column=name_column,
        rename=new_headings,
        skip=skip,
        private=private,
        sheet=sheet,
        encoding=encoding,
        layout=layout,
        replaces=replaces,
        reset_options=reset_options,
    )


def _create_temporary_directory() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as directory:
        yield Path(directory)


FactFileUpload = Annotated[
    UploadFile, File(description="CSV, TSV, Excel, JSON, JSON Lines or Turtle.")
]
ImportOptionsDependency = Annotated[ImportOptions, Depends(_parse_import_options)]
TemporaryDirectoryDependency = Annotated[Path, Depends(_create_temporary_directory)]


@router.post("/import/preview")
def preview_import(
    service: ServiceDependency,
    file: FactFileUpload,
    options: ImportOptionsDependency,
    directory: TemporaryDirectoryDependency,
) -> ImportPreviewResponse:
    """Parse a file and report the result without saving it. For photos, see POST /upload."""
    name, content = file.filename or "", file.file.read()
    extension = re.sub(r"[^\w.]", "_", get_file_extension(Path(name)))[:16]
    (path := directory / f"upload{extension}").write_bytes(content)
    return build_preview(
        service, path, options, lambda: _read_upload(service, name, content, options)
    )


def build_preview(
    service: Service, path: Path, options: ImportOptions, read: Callable[[], list[ParsedSource]]
) -> ImportPreviewResponse:
    """Return the columns of the table at `path`, and the result or the error of its import."""
    columns = options.to_columns()
    preview = ImportPreviewResponse(columns=[], sheets=[])
    try:
        sources = read()
        if stored := sources[0].options:
            columns = stored.columns._replace(sheet=stored.sheet)
        changes = import_sources(service.knowledge_base, sources, dry_run=True)
    except VkmnError as error:
        _, preview.problem_code, preview.problem = describe_error(error)
    else:
        files = [source.file for source in sources]
        image_names = list(map(partition_image_names, files))
        preview = ImportPreviewResponse(
            columns=[],
            sheets=[],
            photos_found=[name for found_names, _ in image_names for name in found_names],
            photos_missing=[name for _, missing_names in image_names for name in missing_names],
            description=files[0].description,
            count=sum(len(file.facts) for file in files),
            facts=[
                ExistingFact(**fact._asdict(), id=fact.thing)
                for fact in files[0].facts[:_PREVIEW_FACT_COUNT]
            ],
            warnings=changes.warnings,
            replaces=next(iter(changes.replaced), None),
            changes=changes,
        )
    preview.columns, preview.sheets = preview_table_layout(path, columns)
    preview.encoding, preview.layout = columns.encoding, columns.layout
    preview.private = list(columns.private)
    return preview


@router.post("/import")
def import_file(
    service: ServiceDependency,
    file: FactFileUpload,
    options: ImportOptionsDependency,
    confirm: Annotated[bool, Form(description="Accept the preview's `confirmations`.")] = False,
) -> ImportResponse:
    """Add a file's facts atomically, replacing the upload with its name or its things."""
    knowledge_base = service.knowledge_base
    sources = _read_upload(service, file.filename or "", file.file.read(), options)
    with knowledge_base.group_edits() as change:
        other_ids = {ListedSource.from_source(source).id for source in knowledge_base.sources()}
        summary = import_sources(knowledge_base, sources, confirm=confirm)
        other_ids -= {source.id for source in summary.replaced}
        listed_sources = map(ListedSource.from_source, reversed(knowledge_base.sources()))
        source = next((source for source in listed_sources if source.id not in other_ids), None)
    summary.undo = change.key
    return ImportResponse(**dict(summary), description=sources[0].file.description, source=source)


def _read_upload(
    service: Service, name: str, content: bytes, options: ImportOptions
) -> list[ParsedSource]:
    """Parse an upload. By default it replaces the upload with its name, whatever that holds."""
    name = PureWindowsPath(name).name
    if not options.replaces:
        source_name = f"{name}#{options.sheet}" if options.sheet else name
        for source in map(ListedSource.from_source, service.knowledge_base.sources()):
            if source.uploaded and source.name == source_name:
                options = options.model_copy(update={"replaces": source.id})
    return read_sources(service.knowledge_base, name, options, content=content)


@router.get("/sources")
def list_sources(service: ServiceDependency) -> list[ListedSource]:
    """List the files and uploads that facts came from."""
    return [
        ListedSource.from_source(source, knowledge_base is service.knowledge_base)
        for knowledge_base in service.knowledge_collection.knowledge_bases
        for source in knowledge_base.sources()
    ]


@router.delete("/sources/{id}")
def delete_source(
    service: ServiceDependency,
    id: str,
    dry_run: Annotated[bool, Query(description="Only count.")] = False,
) -> ChangeSummary:
    """Remove the facts imported from one file, but not the file."""
    return remove_source(service.knowledge_base, id, dry_run)


@router.get("/export", response_class=FileResponse)
def export_facts(
    service: ServiceDependency,
    directory: TemporaryDirectoryDependency,
    format: Literal["csv", "tsv", "jsonl", "xlsx", "zip"] = "csv",
    table: Annotated[bool, Query(description="A row for each thing, as always in `xlsx`.")] = False,
    include_private: bool = False,
) -> FileResponse:
    """Download the editable knowledge base. `zip` contains the CSV and the example photos."""
    (content_directory := directory / "contents").mkdir()
    path = content_directory / f"facts.{'csv' if format == 'zip' else format}"
    service.knowledge_base.export(path, table=table, include_private=include_private)
    if format == "zip":
        path = Path(shutil.make_archive(str(directory / "facts"), "zip", content_directory))
    return FileResponse(path, filename=path.name)
