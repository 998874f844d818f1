"""Requests without an image, and the fields of answers read from a record."""

import numpy as np
from answer_fixtures import create_answer, create_used_fact

from vkmn.pipeline.answer import ReasonCode, ThingReference
from vkmn.server.routes.chat import format_reply

ANSWER = create_answer(
    "yes",
    [create_used_fact("price", "13.50")],
    operation="price 13.50 < 20",
    things=[ThingReference(id="V-1", name="Vase")],
    attention=np.ones((1, 1)),
)


def test_ask_accepts_missing_or_unselected_image(api, mock_answer):
    calls = mock_answer(lambda _: ANSWER)
    form = {"question": "Is it under 20?", "thing": "V-1", "explain": True}
    for files in (None, {"image": ("", b"")}):
        body = api.post("/ask", data=form, files=files).json()
        assert (body["operation"], body["reason_code"]) == (ANSWER.operation, ANSWER.reason_code)
        assert (body["things"], body["attention"]) == ([{"id": "V-1", "name": "Vase"}], [[1]])
    assert calls == [(None, "V-1")] * 2


def test_spot_accepts_missing_image(api):
    api.model.spot = lambda image, *_, **__: ANSWER.facts if image is None else []
    assert api.post("/spot", data={"question": "Price?"}).json()["facts"][0]["object"] == "13.50"


def test_schema_lists_answer_fields_and_optional_image(api):
    schemas = api.get_json("/openapi.json")["components"]["schemas"]
    assert set(ANSWER.as_dict()) == set(schemas["AnswerResponse"]["required"])
    assert schemas["ReasonCode"]["enum"] == list(ReasonCode)
    assert schemas["Body_answer_question_ask_post"]["required"] == ["question"]


def test_chat_accepts_missing_image(api, mock_answer):
    calls = mock_answer(lambda _: ANSWER)
    messages = [{"role": "user", "content": "Is V-1 under 20?"}]
    (choice,) = api.post("/v1/chat/completions", json={"messages": messages}).json()["choices"]
    assert "confidence 90%. Computed: price 13.50 < 20\n" in choice["message"]["content"]
    assert calls == [(None, "")]


def test_chat_reply_includes_headings_and_reason():
    facts = [create_used_fact("Price", "29.90"), create_used_fact("Cost", "12")]
    answer = create_answer(
        "29.90", facts, reason="two columns fit", reason_code=ReasonCode.AMBIGUOUS_COLUMN
    )
    assert format_reply(answer).startswith(
        "Price: 29.90; Cost: 12\n\nFrom facts, with confidence 90%. Two columns fit.\n"
    )
