"""Authorization, size limits and concurrency limits, checked before a request body is read.

Access is denied by default: a path needs a token, and the editor role for any method but GET and
HEAD, unless it is listed here. `_OWNER_PATHS` need the editor role for every method.
"""

import asyncio
from collections import Counter
from dataclasses import dataclass

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from vkmn.server.access import AccessPolicy, Role
from vkmn.server.errors import create_error_response

# These serve no user data, and a browser cannot attach a token when it loads them.
_PUBLIC_PATHS = ("/", "/health", "/docs", "/openapi.json")
_PUBLIC_PATH_PREFIXES = ("/page/", "/docs/")
_INFERENCE_PATHS = {"/ask", "/identify", "/spot", "/v1/chat/completions"}
_TRANSFER_PATHS = {"/preview", "/thing/photos", "/import", "/import/preview", "/export"}
_TRANSFER_PATHS |= {"/upload/file", "/upload/extract", "/upload/preview", "/upload/import"}
_OWNER_PATHS = {"/export", "/join"}
_NON_MUTATING_PATHS = {*_INFERENCE_PATHS, "/preview"}

_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'{0}; style-src 'self'{0}; img-src 'self' blob: data:; "
    "manifest-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'"
)
_SECURITY_HEADERS = {
    "Content-Security-Policy": _CONTENT_SECURITY_POLICY.format(""),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
# Swagger UI is initialized by an inline script.
_DOCS_HEADERS = _SECURITY_HEADERS | {
    "Content-Security-Policy": _CONTENT_SECURITY_POLICY.format(" 'unsafe-inline'")
}


@dataclass(frozen=True)
class RequestLimits:
    upload_bytes: int = 50_000_000  # maximum body size on inference and transfer paths
    body_bytes: int = 1_000_000  # maximum body size on other paths
    archive_bytes: int = 1_000_000_000  # maximum size of a staged ZIP file
    staged_bytes: int = 10_000_000_000  # maximum total size of one staged upload
    staged_files: int = 20_000  # maximum file count of one staged upload
    questions: int = 32  # concurrent inference requests: uploading, queued or running
    transfers: int = 8  # concurrent requests on transfer paths
    silence_seconds: float = 30  # body read timeout, which frees a stalled upload's slot


def get_edit_denial_reason(role: Role, read_only_reason: str) -> str:
    """Return why `role` may not edit, or "" if it may. `read_only_reason` applies to all roles."""
    return read_only_reason or ("" if role is Role.EDITOR else "This token can ask, but not edit.")


class SecurityMiddleware:
    def __init__(
        self, app: ASGIApp, access: AccessPolicy, limits: RequestLimits, read_only_reason: str
    ) -> None:
        self._app, self._access, self._limits = app, access, limits
        self._read_only_reason = read_only_reason
        self._concurrency_limits = {"questions": limits.questions, "transfers": limits.transfers}
        self._active_request_counts = Counter[str]()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        path, headers = scope["path"], Headers(scope=scope)
        send = _add_default_headers(send, _DOCS_HEADERS if path == "/docs" else _SECURITY_HEADERS)
        group = (
            "questions"
            if path in _INFERENCE_PATHS
            else "transfers"
            if path in _TRANSFER_PATHS
            else ""
        )
        max_body_bytes = self._limits.upload_bytes if group else self._limits.body_bytes
        if path == "/v1/chat/completions":
            max_body_bytes *= 100  # with earlier images, which `read_chat_body` discards
        try:
            scope["vkmn.role"] = self._authorize_request(scope["method"], path, headers)
            _check_body_size(int(headers.get("content-length", 0)), max_body_bytes)
            if group and self._active_request_counts[group] >= self._concurrency_limits[group]:
                limit = self._concurrency_limits[group]
                raise HTTPException(503, f"The server is busy with {limit} {group}. Try again.")
        except HTTPException as error:
            await create_error_response(error)(scope, receive, send)
            return
        self._active_request_counts[group] += 1
        try:
            await self._app(
                scope,
                _limit_request_body(receive, max_body_bytes, self._limits.silence_seconds),
                send,
            )
        finally:
            self._active_request_counts[group] -= 1

    def _authorize_request(self, method: str, path: str, headers: Headers) -> Role:
        host, is_read_request = headers.get("host", ""), method in ("GET", "HEAD")
        if not self._access.is_allowed_host(host):
            raise HTTPException(403, "This host name is not allowed. Use the server's IP address.")
        role = self._access.authenticate(headers.get("authorization", ""))
        if is_read_request and (path in _PUBLIC_PATHS or path.startswith(_PUBLIC_PATH_PREFIXES)):
            return role
        if _is_cross_site_request(headers, host):
            raise HTTPException(403, "Cross-site requests are refused. Use the server's own page.")
        if role is Role.UNAUTHENTICATED:
            raise HTTPException(
                401, "The token is missing or wrong. Send it as `Authorization: Bearer TOKEN`."
            )
        if path in _OWNER_PATHS and role is not Role.EDITOR:
            raise HTTPException(403, "This token can ask, but not export or invite other devices.")
        if (
            not is_read_request
            and path not in _NON_MUTATING_PATHS
            and (reason := get_edit_denial_reason(role, self._read_only_reason))
        ):
            raise HTTPException(403, reason)
        return role


def _is_cross_site_request(headers: Headers, host: str) -> bool:
    """Check Origin, sent with script requests, and Sec-Fetch-Site, sent with images and links."""
    allowed_origins = (None, f"http://{host.lower()}", f"https://{host.lower()}")
    allowed_sites = (None, "same-origin", "none")
    return (
        headers.get("origin") not in allowed_origins
        or headers.get("sec-fetch-site") not in allowed_sites
    )


def _check_body_size(byte_count: int, max_bytes: int) -> None:
    if byte_count > max_bytes:
        raise HTTPException(
            413, f"The request exceeds the limit of {max_bytes / 1e6:g} MB. Send less at a time."
        )


def _limit_request_body(receive: Receive, max_bytes: int, read_timeout_seconds: float) -> Receive:
    """Wrap `receive` to raise 413 after `max_bytes`, and 408 after `read_timeout_seconds` idle.

    A chunked body has no Content-Length, so bytes are counted as they arrive.
    """
    byte_count, is_complete = 0, False

    async def receive_with_limits() -> Message:
        nonlocal byte_count, is_complete
        try:
            async with asyncio.timeout(None if is_complete else read_timeout_seconds):
                message = await receive()
        except TimeoutError:
            detail = f"The upload timed out after {read_timeout_seconds:g} s idle. Send it again."
            raise HTTPException(408, detail) from None
        byte_count = byte_count + len(message.get("body", b""))
        is_complete = not message.get("more_body")
        _check_body_size(byte_count, max_bytes)
        return message

    return receive_with_limits


def _add_default_headers(send: Send, defaults: dict[str, str]) -> Send:
    async def send_with_headers(message: Message) -> None:
        if message["type"] == "http.response.start":
            headers = MutableHeaders(scope=message)
            for name, value in defaults.items():
                headers.setdefault(name, value)
        await send(message)

    return send_with_headers
