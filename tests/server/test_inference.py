import io
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from server_helpers import MUG_FACT, ApiClient, create_png, get_error

from vkmn import VkmnError
from vkmn.reasoning.labels import Scope


def test_ask_matches_python_api_and_reflects_edits(api):
    assert api.ask().json()["basis"] in ("photo", "unknown")
    api.post("/facts", json=MUG_FACT)
    answer = api.ask().json()
    assert answer["answer"] == "Amber Pottery"
    assert answer == json.loads(json.dumps(api.model.ask(create_png(), "Who made this?").as_dict()))
    api.put("/facts", json={"old": answer["facts"][0], "new": MUG_FACT | {"object": "Holt"}})
    assert api.ask().json()["answer"] == "Holt"
    assert api.ask(choices=["red", "HOLT"]).json()["answer"] == "HOLT"
    retrieved_facts = api.ask(path="/spot").json()["facts"]
    assert [fact["object"] for fact in retrieved_facts if fact["weight"]] == ["Holt"]


def test_explain_adds_attention_and_editable_flags(start_server, vases_csv, scripted_reader):
    api = start_server(vases_csv)
    api.post("/facts", json={"subject": "Vase", "relation": "room", "object": "Hall", "id": "V/1"})
    answer = api.ask(explain=True, thing="V/1").json()
    assert answer["attention"] == [[1]]
    editable_by_object = {fact["object"]: fact["editable"] for fact in answer["considered"]}
    assert (editable_by_object["Hall"], editable_by_object["Maker 1"]) == (True, False)
    scripted_reader.set_script(scope=Scope.VISIBLE)
    attention = api.ask("What colour is it?", explain=True, thing="V/1").json()["attention"]
    assert np.sum(attention) == pytest.approx(1, abs=1e-3)
    assert np.shape(attention) == (4, 4)


def test_unrecognized_image_lists_candidates_until_added_as_reference(start_server, vases_csv):
    api = start_server(vases_csv)
    digests_by_id = {
        f"V/{n}": api.add_reference_images(f"V/{n}", n).json()["thing"]["photos"] for n in range(3)
    }
    unknown_answer = api.ask(image=create_png(20), explain=True).json()
    assert unknown_answer["basis"] == "unknown"
    assert {thing["id"]: thing["photos"] for thing in unknown_answer["closest"]} == digests_by_id
    api.add_reference_images("V/2", 20)
    assert api.ask(image=create_png(20)).json()["seen"][0]["id"] == "V/2"


def test_invalid_questions_return_400_with_cause(api, tmp_path):
    (tmp_path / "photo.png").write_bytes(create_png())
    path_response = api.post(
        "/ask", data={"question": "What?", "image": str(tmp_path / "photo.png")}
    )
    for response, expected_message in [
        (api.ask(image=b"not a photo"), "not a supported image"),
        (api.ask(image=b""), "empty"),
        (api.ask("  "), "question is empty"),
        (api.ask("a" * 1001), "1,001 characters"),
        (api.ask(thing="urn"), "no thing 'urn'"),
        (api.post("/ask", data={"thing": "mug"}), "body.question"),
        (path_response, "body.image"),
    ]:
        assert response.status_code == 400
        assert expected_message in get_error(response)[1]


def test_preview_returns_upright_jpeg(api):
    heic_path = Path(__file__).parents[1] / "inputs" / "samples" / "turned.heic"
    exif = Image.Exif()
    exif[274] = 6
    Image.new("RGB", (4000, 2000)).save(large_jpeg := io.BytesIO(), "JPEG", exif=exif)
    for image, expected_size in [
        (heic_path.read_bytes(), (64, 128)),
        (large_jpeg.getvalue(), (800, 1600)),
    ]:
        preview = Image.open(io.BytesIO(api.post("/preview", files={"image": image}).content))
        assert (preview.format, preview.size, dict(preview.getexif())) == (
            "JPEG",
            expected_size,
            {},
        )
    assert Image.open(io.BytesIO(api.get("/example").content)).format == "JPEG"


def test_full_queue_rejects_questions_without_blocking_other_routes(start_server):
    api, batches, release_event = start_server(questions=4), [], threading.Event()
    ask_many = api.model.ask_many

    def ask_many_blocking(image, questions, *arguments, **options):
        batches.append(sorted(questions))
        release_event.wait(30)
        return ask_many(image, questions, *arguments, **options)

    def post_question(question, seed):
        with ApiClient(api.base_url) as client:
            return client.ask(question, create_png(seed))

    api.model.ask_many = ask_many_blocking
    with ThreadPoolExecutor(5) as pool:
        first_future = pool.submit(post_question, "First?", 0)
        while not batches:
            time.sleep(0.01)
        queued_futures = {
            question: pool.submit(post_question, question, 1)
            for question in ("A?", "B?", "C?", "D?")
        }
        while not (
            rejected_questions := [q for q, future in queued_futures.items() if future.done()]
        ):
            time.sleep(0.01)
        busy_response = queued_futures.pop(rejected_questions[0]).result()
        assert (busy_response.status_code, busy_response.headers["Retry-After"]) == (503, "1")
        assert api.post("/facts", json=MUG_FACT).ok
        assert api.add_reference_images("Zorb", 3).ok
        assert api.get_json("/health") == {"status": "ok"}
        assert not first_future.done()
        release_event.set()
        assert [future.result().json()["question"] for future in queued_futures.values()] == list(
            queued_futures
        )
    assert batches == [["First?"], list(queued_futures)]  # one batch per image
    assert api.ask().ok


def test_question_is_retried_after_concurrent_edit(api):
    ask_many = api.model.ask_many

    def edit_and_raise(*_, **__):
        api.model.ask_many = ask_many
        api.model.knowledge.add(**MUG_FACT)
        raise VkmnError("The base has no photo.")

    api.model.ask_many = edit_and_raise
    assert api.ask().json()["answer"] == "Amber Pottery"


def test_ask_corrects_typos_and_abstains_on_non_english(api):
    assert api.ask("who mdae this").json()["read_as"] == "who made this?"
    answer = api.ask("Кто это сделал?").json()
    assert (answer["answer"], answer["confidence"]) == ("unknown", 0)
    assert "not seem to be in English" in answer["reason"]
