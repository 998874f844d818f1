"""OpenAI-compatible chat completions. Only the image carries over between turns."""

import base64
import json
import re
import secrets
import time
from collections.abc import Callable, Iterator
from itertools import dropwhile, takewhile
from typing import Any, Literal

from fastapi import APIRouter, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

from vkmn.knowledge.facts import RecognizedThing
from vkmn.models.slots import Basis
from vkmn.pipeline.answer import Answer
from vkmn.pipeline.presentation import format_basis, format_values
from vkmn.server.chat_history import ChatRoute
from vkmn.server.citations import serialize_answer
from vkmn.server.service import ServiceDependency
from vkmn.utils.errors import VkmnError

router = APIRouter(prefix="/v1", tags=["Chat clients"], route_class=ChatRoute)

_MODEL_INFO = {"id": "vkmn", "object": "model", "created": 0, "owned_by": "vkmn"}
_USAGE = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}  # not counted
_DEFAULT_QUESTION = "What is this?"
_TEXT_PART_TYPES = ("text", "input_text")
_UNREAD_IMAGES_NOTE = "Only the last photo was read."
_PRIVATE_FACT_NOTE = "This cites a private fact, which only the owner can see."
_DATA_URL = re.compile(r"data:[^,]{0,200};base64,", re.IGNORECASE)
# Clients render Markdown, so an unescaped fact could become a link or a remote image. A `<` before
# a space opens no tag, so comparisons are left unescaped.
_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[~]|<(?!=? )|(?<![^\W_])_|_(?![^\W_])")


class ImageUrl(BaseModel):
    url: str = Field(description="A data URL. Other URLs are not fetched.")


class ContentPart(BaseModel):
    type: str
    text: str = ""
    image_url: ImageUrl | str | None = None


class ChatMessage(BaseModel):
    role: str
    content: str | list[ContentPart] | None = None

    def get_parts(self) -> list[ContentPart]:
        if isinstance(self.content, str):
            return [ContentPart(type="text", text=self.content)]
        return self.content or []

    def get_text(self) -> str:
        parts = self.get_parts()
        return " ".join(part.text for part in parts if part.type in _TEXT_PART_TYPES).strip()

    def get_attachments(self) -> list[ContentPart]:
        return [p for p in self.get_parts() if p.image_url or p.type not in _TEXT_PART_TYPES]


class ResponseFormat(BaseModel):
    type: Literal["text", "json_object"] = Field(
        description="With `json_object`, the content is the `vkmn` field as JSON."
    )


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class ChatCompletionRequest(BaseModel):
    """Other fields, such as `model` and `temperature`, are accepted and have no effect."""

    messages: list[ChatMessage]
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    response_format: ResponseFormat | None = None
    n: Literal[1] | None = None


@router.get("/models")
async def list_models() -> dict[str, Any]:
    """List the only model, `vkmn`."""
    return {"object": "list", "data": [_MODEL_INFO]}


@router.get("/models/vkmn")
async def get_model() -> dict[str, Any]:
    return _MODEL_INFO


@router.post("/chat/completions")
async def create_chat_completion(
    service: ServiceDependency, chat: ChatCompletionRequest
) -> Response:
    """Answer the last question, using the conversation's latest image if there is one."""
    if not (turn := _get_last_user_turn(chat.messages)):
        raise VkmnError("`messages` has no message with the role `user`. Add one with a question.")
    image = _decode_latest_image(chat.messages)
    question = next(filter(None, (message.get_text() for message in reversed(turn))), "")
    answer = await service.batcher.ask(
        image, question if image is None else question or _DEFAULT_QUESTION
    )
    metadata = {
        "id": f"chatcmpl-{secrets.token_hex(12)}",
        "created": int(time.time()),
        "model": "vkmn",
    }
    collection = service.knowledge_collection
    answer_fields = await run_in_threadpool(serialize_answer, answer, collection)
    has_unread_images = sum(bool(message.get_attachments()) for message in turn) > 1
    if chat.response_format and chat.response_format.type == "json_object":
        note = {"note": _UNREAD_IMAGES_NOTE} if has_unread_images else {}
        content = json.dumps(answer_fields | note)
    else:
        content = await run_in_threadpool(format_reply, answer, collection.get_image_filename)
        if any("private" in fact for fact in answer_fields["facts"]):
            content += f"\n\n{_PRIVATE_FACT_NOTE}"
        content += f"\n\n{_UNREAD_IMAGES_NOTE}" if has_unread_images else ""
    if chat.stream:
        include_usage = bool(chat.stream_options and chat.stream_options.include_usage)
        chunks = [
            json.dumps(metadata | {"object": "chat.completion.chunk"} | chunk)
            for chunk in _generate_stream_chunks(answer_fields, content, include_usage)
        ]
        events = "".join(f"data: {data}\n\n" for data in [*chunks, "[DONE]"])
        return Response(events, media_type="text/event-stream")
    message = {"role": "assistant", "content": content}
    choices = [{"index": 0, "message": message, "finish_reason": "stop"}]
    payload = {"choices": choices, "usage": _USAGE, "vkmn": answer_fields}
    return JSONResponse(metadata | {"object": "chat.completion"} | payload)


def format_reply(answer: Answer, get_filename: Callable[[str], str] = lambda _: "") -> str:
    """Return Markdown: the answer on the first line, then its evidence or the candidates."""
    sentences = []
    if answer.basis is not Basis.UNKNOWN:
        sentences.append(f"From {format_basis(answer)}, with confidence {answer.confidence:.0%}.")
    if answer.reason:
        sentences.append(f"{answer.reason[0].upper()}{answer.reason[1:].removesuffix('.')}.")
    if answer.operation:
        sentences.append(f"Computed: {answer.operation}")
    items = [str(fact) for fact in answer.facts]
    if candidates := answer.get_candidates():
        sentences.append("Which of these is it? Ask again with its id or name in the question.")
        items += [_format_candidate(thing, get_filename) for thing in candidates]
    bullets = [f"- {_escape_markdown(item)}" for item in items]
    return "\n".join(
        [
            _escape_markdown(format_values(answer)),
            "",
            _escape_markdown(" ".join(sentences)),
            *bullets,
        ]
    )


def _format_candidate(thing: RecognizedThing, get_filename: Callable[[str], str]) -> str:
    """Format `thing` with a plain image path: a client sends no token for a Markdown image."""
    id_suffix = f" (id: {thing.id})" if thing.id not in ("", thing.name) else ""
    text = f"{thing.name}{id_suffix}, {thing.score:.0%}"
    if not thing.photo:
        return text
    return f"{text}, example {get_filename(thing.photo) or 'photo'} at /photos/{thing.photo}"


def _escape_markdown(text: str) -> str:
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", " ".join(text.split()))


def _get_last_user_turn(messages: list[ChatMessage]) -> list[ChatMessage]:
    """Return the last user messages with no reply between them: an image may have its own."""
    reversed_messages = dropwhile(lambda message: message.role != "user", reversed(messages))
    turn = takewhile(lambda message: message.role != "assistant", reversed_messages)
    return [message for message in turn if message.role == "user"][::-1]


def _decode_latest_image(messages: list[ChatMessage]) -> bytes | None:
    """Decode the attachment of the last user message that has any."""
    groups = (message.get_attachments() for message in reversed(messages) if message.role == "user")
    if not (attachments := next(filter(None, groups), None)):
        return None
    if unsupported := [part.type for part in attachments if not part.image_url]:
        raise VkmnError(
            f"A content part of type {unsupported[0][:40]!r} has no `image_url`. "
            "Attach a photo as an `image_url` part."
        )
    if len(attachments) > 1:
        raise VkmnError(
            f"A message has {len(attachments)} photos, and only one can be read. "
            "Send one photo with each question."
        )
    image_url = attachments[0].image_url or ""
    url = image_url if isinstance(image_url, str) else image_url.url
    if not (prefix_match := _DATA_URL.match(url)):
        raise VkmnError("URLs are not fetched. Send the photo as data:image/jpeg;base64,...")
    try:
        return base64.b64decode(url[prefix_match.end() :])
    except ValueError as error:
        raise VkmnError("The photo's base64 is invalid or truncated. Attach it again.") from error


def _generate_stream_chunks(
    answer_fields: dict[str, Any], content: str, include_usage: bool
) -> Iterator[dict[str, Any]]:
    """Yield `content` as a single delta, since the model does not generate incrementally."""

    def build_chunk(delta: dict[str, str], finish_reason: str | None = None) -> dict[str, Any]:
        return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}

    yield build_chunk({"role": "assistant", "content": content})
    yield build_chunk({}, "stop") | {"vkmn": answer_fields}
    if include_usage:
        yield {"choices": [], "usage": _USAGE}
