"""Bounding boxes, candidate selection and the reference image dialog."""

import pytest
from answer_fixtures import create_answer, create_used_fact
from playwright.sync_api import expect
from server_helpers import create_png

from vkmn.inputs.boxes import Box
from vkmn.knowledge.facts import RecognizedThing
from vkmn.pipeline.answer import ReasonCode

JUG = RecognizedThing("<b>Jug</b>", 0.9, "J-1", Box(0.1, 0.2, 0.4, 0.9))
MUG = RecognizedThing("Mug", 0.8, "M-1", Box(0.5, 0.25, 1, 0.75))
OCR_WORD = {"text": "500 ml", "box": [0.6, 0.5, 0.8, 0.6], "confidence": 0.9}


def build_answer(id, **overrides):
    return create_answer(f"Maker of {id}", [create_used_fact(subject="Thing", id=id)], **overrides)


def get_normalized_box(locator, image):
    inner, outer = locator.bounding_box(), image.bounding_box()
    left, top = inner["x"] - outer["x"], inner["y"] - outer["y"]
    pixel_box = [left, top, left + inner["width"], top + inner["height"]]
    image_sizes = [outer["width"], outer["height"]] * 2
    return [value / size for value, size in zip(pixel_box, image_sizes, strict=True)]


def test_bounding_boxes_align_with_image_and_select_thing(api, mock_answer, open_page):
    things, reason_code = [JUG, MUG], ReasonCode.AMBIGUOUS_THING
    ambiguous_answer = create_answer(
        "unknown", reason_code=reason_code, seen=things, closest=things
    )
    mock_answer(lambda id: build_answer(id) if id else ambiguous_answer)
    ui = open_page(api)
    ui.page.route(
        "**/ask", lambda route: route.fulfill(json=route.fetch().json() | {"words": [OCR_WORD]})
    )
    ui.click_control("Try the example")
    ui.ask_question()
    ui.expect_text("Which of these is it?")
    figure = ui.page.get_by_role("figure")
    jug_box, mug_box = (figure.get_by_role("button", name=thing.name) for thing in things)
    word_box = figure.get_by_role("img", name=OCR_WORD["text"])
    for width, height in [(360, 400), (360, 740), (1280, 300), (1280, 800)]:
        ui.page.set_viewport_size({"width": width, "height": height})
        for locator, expected_box in [
            (jug_box, JUG.box),
            (mug_box, MUG.box),
            (word_box, OCR_WORD["box"]),
        ]:
            actual_box = get_normalized_box(locator, figure.locator("img"))
            assert actual_box == pytest.approx(expected_box, abs=0.005)
    expect(jug_box).to_have_text("<b>Jug</b> J-1")
    jug_box.click()
    expect(ui.answer_text).to_have_text("Maker of J-1")
    mug_box.press("Enter")
    expect(ui.answer_text).to_have_text("Maker of M-1")
    expect(mug_box).to_have_attribute("aria-pressed", "true")


def test_candidate_selection_adds_undoable_reference_image(api, mock_answer, open_page):
    api.add_reference_images("J-1", 0)
    api.add_reference_images("M-1", 1)
    recognized_answer = build_answer("J-1", seen=[JUG], closest=[JUG, MUG])
    mock_answer(lambda id: build_answer(id) if id else recognized_answer)
    ui = open_page(api)
    ui.upload_image(2)
    ui.ask_question()
    candidates = ui.answer_card.get_by_role("list", name="Candidates").get_by_role("button")
    candidates.click()
    expect(ui.answer_text).to_have_text("Maker of M-1")
    expect(candidates).to_have_text(["<b>Jug</b> J-1"])
    ui.click_control("Teach it this photo")
    ui.expect_text("Taught this photo")
    assert len(api.get_json("/thing", id="M-1")["photos"]) == 2
    ui.click_control("Undo")
    ui.expect_text("Undone")
    assert len(api.get_json("/thing", id="M-1")["photos"]) == 1

    ui.click_control("Things", "link")
    ui.click_control("Teach a thing")
    ui.fill_dialog(Name="cat")
    ui.upload_files("Choose photos", {"front.png": create_png(0)})
    ui.dialog.get_by_label("Recognise as").select_option("kind")
    ui.dialog.get_by_role("button", name="Teach").click()
    expect(ui.page.locator("#toast")).to_contain_text("front.png was recognised as J-1")
    assert api.get_triples() == [("cat", "recognise as", "kind")]
