"""The FastAPI application factory: routes, static files and middleware."""

import asyncio
import json
import mimetypes
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from importlib.metadata import version
from pathlib import Path

from fastapi import Depends, FastAPI, Request
from fastapi.responses import FileResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline

from vkmn.pipeline.answerer import Answerer
from vkmn.server import errors
from vkmn.server.access import AccessPolicy
from vkmn.server.editable_base import get_read_only_reason
from vkmn.server.middleware import RequestLimits, SecurityMiddleware
from vkmn.server.routes import chat, facts, files, grid, inference, join, status, things, uploads
from vkmn.server.service import Service
from vkmn.server.staging import delete_expired_uploads
from vkmn.utils.errors import VkmnError

_PAGE_DIRECTORY = Path(__file__).parent / "page"
_CLEANUP_INTERVAL_SECONDS = 60


def create_app(
    answerer: Answerer, access: AccessPolicy, limits: RequestLimits, read_only: bool = False
) -> FastAPI:
    app = FastAPIOffline(
        title="vkmn",
        summary="Answers questions about photos from a knowledge base that you can read and edit",
        version=version("vkmn"),
        redoc_url=None,
        static_url="/docs/assets",
        swagger_ui_parameters={"validatorUrl": None},
        responses={"default": {"model": errors.ErrorResponse, "description": "An error"}},
        exception_handlers=errors.EXCEPTION_HANDLERS,
        lifespan=_clean_up_uploads,
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    read_only_reason = get_read_only_reason(answerer.knowledge.path, read_only)
    app.state.service = Service(answerer, access, limits, read_only_reason)
    app.add_middleware(SecurityMiddleware, access, limits, read_only_reason)
    # HTTPBearer only adds a token field to /docs. SecurityMiddleware validates the token.
    dependencies = [Depends(HTTPBearer(auto_error=False)), Depends(_reject_lone_surrogates)]
    for route_module in (inference, facts, grid, things, files, uploads, chat, status, join):
        app.include_router(route_module.router, dependencies=dependencies)

    @app.get("/", include_in_schema=False)
    async def get_index_page() -> FileResponse:
        return FileResponse(_PAGE_DIRECTORY / "index.html")

    # Windows may map .js to text/plain, which browsers refuse to load as modules.
    mimetypes.add_type("text/javascript", ".js")
    app.mount("/page", StaticFiles(directory=_PAGE_DIRECTORY))
    return app


@asynccontextmanager
async def _clean_up_uploads(app: FastAPI) -> AsyncIterator[None]:
    """Delete expired uploads while the server runs, and all of its uploads at shutdown."""

    async def delete_periodically() -> None:
        while True:
            await asyncio.to_thread(delete_expired_uploads)
            await asyncio.sleep(_CLEANUP_INTERVAL_SECONDS)

    task = asyncio.create_task(delete_periodically())
    try:
        yield
    finally:
        task.cancel()
        app.state.service.staging_area.delete_all_uploads()


async def _reject_lone_surrogates(request: Request) -> None:
    """JSON can escape half of a surrogate pair, which SQLite and the tokenizers reject."""
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if not media_type.endswith("json"):
        return
    with suppress(ValueError):  # FastAPI reports malformed JSON
        try:
            json.dumps(await request.json(), ensure_ascii=False).encode()
        except UnicodeEncodeError as error:
            escape = ascii(error.object[error.start])
            raise VkmnError(f"The JSON has the lone surrogate {escape}. Remove it.") from error
