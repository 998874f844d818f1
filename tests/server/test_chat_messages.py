"""How the chat route reads a conversation, with a stub instead of a model."""

import asyncio
import base64
import json
from types import SimpleNamespace

import pytest
from answer_fixtures import create_answer
from fastapi import FastAPI

from vkmn.server import errors
from vkmn.server.access import create_access_policy
from vkmn.server.middleware import RequestLimits, SecurityMiddleware
from vkmn.server.routes import chat

REPLY = {"role": "assistant", "content": "red"}


def create_message(*parts, text_type="text"):
    """Return a user message with a text part for each str, and an image part for each bytes."""
    content = [
        {"type": text_type, "text": part}
        if isinstance(part, str)
        else {"type": "image_url", "image_url": {"url": f"data:;base64,{encode_base64(part)}"}}
        for part in parts
    ]
    return {"role": "user", "content": content}


def encode_base64(data):
    return base64.b64encode(data).decode()


def post_chat(messages, **fields):
    """Return the status, the reply or error message, and the (image, question) pairs asked."""
    calls, events, limits = [], [], RequestLimits(upload_bytes=5000)

    async def ask(image, question):
        calls.append((image, question))
        return create_answer("Ann")

    app = FastAPI(exception_handlers=errors.EXCEPTION_HANDLERS)
    app.include_router(chat.router)
    app.add_middleware(SecurityMiddleware, create_access_policy("127.0.0.1", "", ""), limits, "")
    app.state.service = SimpleNamespace(
        limits=limits,
        batcher=SimpleNamespace(ask=ask),
        knowledge_collection=SimpleNamespace(get_image_filename=str),
    )
    body = json.dumps({"messages": messages, **fields}).encode()
    chunks = [body[start : start + 97] for start in range(0, len(body), 97)]
    headers = {"host": "127.0.0.1", "content-type": "application/json", "content-length": len(body)}

    async def receive():
        return {"type": "http.request", "body": chunks.pop(0), "more_body": bool(chunks)}

    async def send(event):
        events.append(event)

    scope = {"type": "http", "method": "POST", "path": "/v1/chat/completions", "query_string": b""}
    scope["headers"] = [(name.encode(), str(value).encode()) for name, value in headers.items()]
    asyncio.run(app(scope, receive, send))
    status, response = events[0]["status"], json.loads(events[1]["body"])
    text = response["choices"][0]["message"]["content"] if status == 200 else str(response["error"])
    return status, text, calls


@pytest.mark.parametrize(
    "messages",
    [
        [create_message("Who?"), create_message(b"a")],
        [create_message(b"a"), create_message("Who?")],
        [create_message("Who?", b"a", text_type="input_text")],
        [create_message("Why?", b"b", b"c"), REPLY, create_message("Who?", b"a")],
    ],
)
def test_question_is_paired_with_image(messages):
    _, text, calls = post_chat(messages)
    assert calls == [(b"a", "Who?")]
    assert "last photo" not in text


def test_answered_question_is_not_repeated_for_new_image():
    messages = [create_message("Who?", b"a"), REPLY, create_message(b"b")]
    assert post_chat(messages)[2] == [(b"b", "What is this?")]


def test_unread_image_in_same_turn_is_reported():
    _, text, _ = post_chat([create_message(b"a"), create_message(b"b"), create_message("Who?")])
    assert text.endswith("Only the last photo was read.")


@pytest.mark.parametrize(
    ("message", "fields", "cause"),
    [
        (create_message("Who?", b"a", b"b"), {}, "has 2 photos"),
        ({"role": "user", "content": [{"type": "file", "file": {}}]}, {}, "'file'"),
        (create_message("Who?"), {"response_format": {"type": "json_schema"}}, "json_object"),
    ],
)
def test_unsupported_request_is_refused(message, fields, cause):
    status, text, calls = post_chat([message], **fields)
    assert (status, calls) == (400, [])
    assert cause in text


def test_json_response_format_returns_answer_object():
    _, text, _ = post_chat([create_message("Who?")], response_format={"type": "json_object"})
    assert json.loads(text)["answer"] == "Ann"


def test_size_limit_excludes_earlier_images():
    images = [bytes([index]) * 1500 for index in range(12)]
    history = [message for image in images for message in (create_message(image), REPLY)]
    question = 'Is it "url": "data:x"?'
    assert post_chat([*history, create_message(question)])[2] == [(images[-1], question)]
    assert post_chat([create_message("Who?", bytes(5000))])[0] == 413
