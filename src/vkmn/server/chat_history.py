"""Reading of a chat request in bounded memory. Clients resend every earlier image in each one."""

import re
from collections.abc import AsyncIterable, Callable, Coroutine
from typing import Any

from fastapi import HTTPException, Request, Response
from fastapi.routing import APIRoute

# The quotes within a JSON string are escaped, so this matches no message's text.
_IMAGE_DATA = re.compile(rb'"(?:image_)?url"\s{0,8}:\s{0,8}"(data:[^"]*)')
_OMITTED_IMAGE = b"omitted"


async def read_chat_body(chunks: AsyncIterable[bytes], max_bytes: int) -> bytes:
    """Return the JSON body. Whenever it exceeds `max_bytes`, omit all images but the latest."""
    body, scan_offset = bytearray(), 0
    async for chunk in chunks:
        body += chunk
        if len(body) > max_bytes:
            scan_offset = _omit_earlier_images(body, scan_offset)
        if len(body) > max_bytes:
            raise HTTPException(
                413,
                f"The latest photo and the chat's text exceed the limit of {max_bytes / 1e6:g} MB. "
                "Start a new chat, with a smaller photo.",
            )
    return bytes(body)


def _omit_earlier_images(body: bytearray, scan_offset: int) -> int:
    """Replace the images after `scan_offset` except the last, and return the last one's offset."""
    spans = [(match.start(), *match.span(1)) for match in _IMAGE_DATA.finditer(body, scan_offset)]
    if not spans:
        return scan_offset
    retained, position = bytearray(), scan_offset
    for _, start, end in spans[:-1]:
        retained += body[position:start] + _OMITTED_IMAGE
        position = end
    retained += body[position : spans[-1][0]]
    body[scan_offset : spans[-1][0]] = retained
    return scan_offset + len(retained)


class _ChatRequest(Request):
    async def body(self) -> bytes:
        if not hasattr(self, "_body"):  # Starlette's attribute for the memoized body
            max_bytes = self.app.state.service.limits.upload_bytes
            self._body = await read_chat_body(self.stream(), max_bytes)
        return self._body


class ChatRoute(APIRoute):
    """A route whose body is read by `read_chat_body`."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle_request = super().get_route_handler()

        async def handle_chat_request(request: Request) -> Response:
            return await handle_request(_ChatRequest(request.scope, request.receive))

        return handle_chat_request
