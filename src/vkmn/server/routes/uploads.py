"""Routes that stage tables with their images, then preview and import them without resending."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, File, Form, UploadFile
from pydantic import BaseModel, Field

from vkmn.knowledge.store import ParsedSource
from vkmn.server.importer import ChangeSummary, ImportOptions, import_sources, read_sources
from vkmn.server.routes.files import ImportPreviewResponse, build_preview
from vkmn.server.service import Service, ServiceDependency
from vkmn.server.staged_tables import read_staged_table
from vkmn.server.staging import StagedUpload

router = APIRouter(tags=["Uploads with photos"])

_MAX_TABLE_COUNT = 100


class UploadResponse(BaseModel):
    id: str


class StagedTable(ImportOptions):
    path: str


class StagedImportRequest(BaseModel):
    tables: list[StagedTable] = Field(min_length=1, max_length=_MAX_TABLE_COUNT)
    dry_run: bool = Field(default=False, description="Only count, and keep the upload.")
    confirm: bool = Field(default=False, description="Accept the preview's `confirmations`.")
    expected_digest: str = Field(default="", description="Refuse changes that differ from these.")


@router.post("/upload")
def create_upload(service: ServiceDependency) -> UploadResponse:
    """Open an upload. Its files are deleted on import, on shutdown, or after an hour idle."""
    return UploadResponse(id=service.staging_area.create_upload())


@router.delete("/upload", status_code=204)
def delete_upload(service: ServiceDependency, id: str) -> None:
    service.staging_area.delete_upload(id)


@router.post("/upload/file", status_code=204)
def write_chunk(
    service: ServiceDependency,
    id: str,
    path: Annotated[str, Form(description="Relative, such as `photos/mug.jpg`.")],
    chunk: Annotated[UploadFile, File(description="The file, or its bytes from `offset`.")],
    size: Annotated[int | None, Form(ge=0, description="The file's size, if in chunks.")] = None,
    offset: Annotated[int, Form(ge=0)] = 0,
) -> None:
    """Add a table, a photo or a ZIP archive to an upload. Send a large file in ordered chunks."""
    content = chunk.file.read()
    with service.staging_area.lock_upload(id) as upload:
        upload.write_chunk(path, len(content) if size is None else size, offset, content)


@router.post("/upload/extract")
def extract_archive(service: ServiceDependency, id: str, path: str) -> list[str]:
    """Extract the ZIP file `path` within its upload, and list the paths of its tables."""
    with service.staging_area.lock_upload(id) as upload:
        return upload.extract_archive(path)


@router.post("/upload/preview")
def preview_table(service: ServiceDependency, id: str, table: StagedTable) -> ImportPreviewResponse:
    """Parse one table of an upload and report the result without saving it."""
    with service.staging_area.lock_upload(id) as upload:
        path = upload.get_file(table.path)
        return build_preview(service, path, table, lambda: _read_table(service, upload, table))


@router.post("/upload/import")
def import_tables(service: ServiceDependency, id: str, body: StagedImportRequest) -> ChangeSummary:
    """Import `tables` in one transaction, then delete the upload. On an error, it stays open."""
    with service.staging_area.lock_upload(id) as upload:
        summary = import_sources(
            service.knowledge_base,
            [source for table in body.tables for source in _read_table(service, upload, table)],
            dry_run=body.dry_run,
            confirm=body.confirm,
            expected_digest=body.expected_digest,
        )
        if not body.dry_run:
            service.staging_area.delete_upload(id)
    return summary


def _read_table(service: Service, upload: StagedUpload, table: StagedTable) -> list[ParsedSource]:
    filename = upload.get_file(table.path).name
    read = partial(read_staged_table, upload, table.path)
    return read_sources(service.knowledge_base, filename, table, read)
