"""`POST /identify`, candidates of ambiguous answers, and the options of `POST /thing/photos`."""

from answer_fixtures import create_answer
from server_helpers import ApiClient, create_png, get_error

from vkmn.inputs.boxes import Box
from vkmn.knowledge.facts import RecognizedThing
from vkmn.pipeline.answer import ReasonCode


def post_reference_image(api, id, seed, **fields):
    files = {"photos": ("front.png", create_png(seed))}
    return api.post("/thing/photos", data={"id": id, **fields}, files=files)


def test_ask_token_can_identify_and_fetch_reference_image(start_server, vases_csv):
    api = start_server(vases_csv, token="edit", ask_token="ask", upload_bytes=2_000_000)
    (digest,) = api.add_reference_images("V/1", 1).json()["thing"]["photos"]
    with (
        ApiClient(api.base_url, "ask") as reader_client,
        ApiClient(api.base_url) as anonymous_client,
    ):
        match = reader_client.post("/identify", files={"image": create_png(1)}).json()[0]
        assert (match["id"], match["recognised"], match["photo"]) == ("V/1", True, digest)
        assert reader_client.get(f"/photos/{digest}").ok
        assert anonymous_client.get(f"/photos/{digest}").status_code == 401
        assert anonymous_client.post("/identify", files={"image": create_png(1)}).status_code == 401
        # The size exceeds `body_bytes` but not `upload_bytes`.
        status, message = get_error(
            reader_client.post("/identify", files={"image": b"x" * 1_500_000})
        )
        assert (status, "not a supported image" in message) == (400, True)


def test_candidates_have_boxes_and_images_in_ask_and_chat(api, mock_answer):
    things = [
        RecognizedThing("Jug", 0.9, "J-1", Box(0, 0, 0.5, 1), "abc"),
        RecognizedThing("*Mug*", 0.8, "M-1"),
    ]
    reason_code = ReasonCode.AMBIGUOUS_THING
    mock_answer(
        lambda _: create_answer("unknown", reason_code=reason_code, seen=things, closest=things)
    )
    for explain in (False, True):
        closest = api.ask(explain=explain).json()["closest"]
        expected = [([0, 0, 0.5, 1], "abc"), (None, "")]
        assert [(thing["box"], thing["photo"]) for thing in closest] == expected
    request = {"messages": [{"role": "user", "content": "Who?"}]}
    (choice,) = api.post("/v1/chat/completions", json=request).json()["choices"]
    assert choice["message"]["content"].splitlines()[2:] == [
        "Which of these is it? Ask again with its id or name in the question.",
        "- Jug (id: J-1), 90%, example photo at /photos/abc",
        r"- \*Mug\* (id: M-1), 80%",
    ]


def test_adding_image_warns_only_if_it_matches_another_thing(start_server, vases_csv):
    api = start_server(vases_csv)
    for id, seed in [("V/1", 1), ("V/2", 2), ("v/1", 1)]:
        assert post_reference_image(api, id, seed).json()["warnings"] == []
    result = post_reference_image(api, "V/2", 1).json()
    (warning,) = result["warnings"]
    assert warning.startswith("front.png was recognised as Vase [V/1] (")
    assert len(result["thing"]["photos"]) == 2
    assert post_reference_image(api, "V/0", 1, check=False).json()["warnings"] == []


def test_undo_restores_previous_match_mode(api):
    first_edit = post_reference_image(api, "Tom", 1, match_mode="kind")
    assert post_reference_image(api, "Tom", 1, match_mode="kind").json()["undo"] is None
    second_edit = post_reference_image(api, "Tom", 1, match_mode="object")
    assert api.get_triples() == [("Tom", "recognise as", "object")]
    api.undo_edit(second_edit)
    assert api.get_triples() == [("Tom", "recognise as", "kind")]
    api.undo_edit(first_edit)
    assert (api.get_triples(), api.get_json("/things")["items"]) == ([], [])
    assert post_reference_image(api, "Tom", 1, match_mode="breed").status_code == 400
