"""The chat completions route, tested with the OpenAI client."""

import base64
import socket

import openai
import pytest
from server_helpers import MUG_FACT, create_png


def create_openai_client(api, api_key="unused"):
    http_client = openai.DefaultHttpxClient(trust_env=False)
    return openai.OpenAI(
        base_url=f"{api.base_url}/v1", api_key=api_key, max_retries=0, http_client=http_client
    )


def create_user_message(text, url=None):
    image_parts = [{"type": "image_url", "image_url": {"url": url}}] if url else []
    return {"role": "user", "content": [{"type": "text", "text": text}, *image_parts]}


def create_data_url(seed=0):
    return f"data:image/png;base64,{base64.b64encode(create_png(seed)).decode()}"


def test_completion_and_stream_return_answer_and_fact(api):
    api.post("/facts", json=MUG_FACT)
    with create_openai_client(api) as client:
        (model,) = client.models.list()
        assert client.models.retrieve(model.id) == model
        request = {
            "model": model.id,
            "messages": [create_user_message("Who made this?", create_data_url())],
        }
        completion = client.chat.completions.create(**request, temperature=0.2)
        stream_options = {"include_usage": True}
        with client.chat.completions.stream(**request, stream_options=stream_options) as stream:
            streamed = stream.get_final_completion()
    assert completion.choices[0].message.content == (
        "Amber Pottery\n\nFrom facts, with confidence 100%.\n- Mug | maker | Amber Pottery (added)"
    )
    assert completion.vkmn["facts"][0]["object"] == "Amber Pottery"
    assert streamed.choices[0].message.content == completion.choices[0].message.content
    assert (streamed.choices[0].finish_reason, streamed.usage.total_tokens) == ("stop", 0)


def test_completion_uses_last_question_and_latest_image(api):
    for seed, name in enumerate(["Zorb", "Quill"]):
        api.add_reference_images(name, seed)
    messages = [
        {"role": "system", "content": "Be brief."},
        *[
            create_user_message("What?", create_data_url(0)),
            {"role": "assistant", "content": "Zorb"},
        ],
        *[
            create_user_message("And this?", create_data_url(1)),
            {"role": "assistant", "content": None},
        ],
        {"role": "user", "content": "What is it?"},
    ]
    with create_openai_client(api) as client:
        answer = client.chat.completions.create(model="any", messages=messages).vkmn
    assert (answer["question"], answer["seen"][0]["id"]) == ("What is it?", "Quill")


def test_completion_escapes_markdown(api):
    api.post("/facts", json=MUG_FACT | {"object": "![a](b) <img> _c_ d_e\n# f"})
    with create_openai_client(api) as client:
        completion = client.chat.completions.create(
            model="vkmn", messages=[create_user_message("Who?", create_data_url())]
        )
    assert completion.choices[0].message.content.startswith("!\\[a](b) \\<img> \\_c\\_ d_e # f\n")


def test_invalid_requests_raise_openai_errors_without_fetching_urls(start_server, tmp_path):
    api = start_server(token="right")
    (tmp_path / "a.png").write_bytes(create_png())
    with create_openai_client(api, "wrong") as client, pytest.raises(openai.AuthenticationError):
        client.models.list()
    with (
        create_openai_client(api, "right") as client,
        socket.create_server(("127.0.0.1", 0)) as listener,
    ):
        for messages, expected_message in [
            ([], "no message with the role `user`"),
            ([create_user_message("")], "question is empty"),
            (
                [
                    create_user_message(
                        "What?", f"http://127.0.0.1:{listener.getsockname()[1]}/a.png"
                    )
                ],
                "not fetched",
            ),
            ([create_user_message("What?", (tmp_path / "a.png").as_uri())], "not fetched"),
            ([create_user_message("What?", "data:image/png;base64,abcde")], "invalid or truncated"),
            ([create_user_message("What?", "data:image/png;base64,abcd")], "not a supported image"),
        ]:
            with pytest.raises(openai.BadRequestError) as error_info:
                client.chat.completions.create(model="vkmn", messages=messages, stream=True)
            assert expected_message in error_info.value.body["message"]
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
