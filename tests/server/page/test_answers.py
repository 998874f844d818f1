"""Answer cards and the correction dialog."""

import pytest
from model_stubs import stub_slot_scores
from playwright.sync_api import expect
from server_helpers import MUG_FACT, create_png

DISPATCH_FILE_EVENT_JS = """([type, bytes]) => {
    const data = new DataTransfer();
    data.items.add(new File([new Uint8Array(bytes)], "photo.png"));
    const init = {bubbles: true, clipboardData: data, dataTransfer: data};
    document.body.dispatchEvent(new (type === "drop" ? DragEvent : ClipboardEvent)(type, init));
}"""


def get_image_counts(api):
    return [len(thing["photos"]) for thing in api.get_json("/things")["items"]]


def test_answer_card_cites_fact_and_supports_keyboard_correction(api, stub_reader, open_page):
    stub_reader(api).upload_file("name,maker,price\nMug,Holt,12\n")
    ui = open_page(api)
    ui.click_control("Try the example")
    expect(ui.page.get_by_label("Question")).to_be_focused()
    ui.ask_question()
    expect(ui.answer_text).to_have_text("Holt")
    expect(ui.answer_card).to_contain_text("100% confidence")
    expect(ui.answer_card.get_by_role("list", name="rests on")).to_have_text(
        "Mug maker Holtshop.csv:2"
    )
    expect(ui.page.locator("#live-region")).to_contain_text("Holt. From facts")
    ui.answer_card.focus()
    for key in ("Tab", "Enter"):
        ui.page.keyboard.press(key)
    ui.expect_text("Mug price 12")

    for key in ("Tab", "Enter", "Tab", "Enter"):  # "Correct this", then "The fact"
        ui.page.keyboard.press(key)
    ui.page.keyboard.type("Birch\n")
    expect(ui.answer_text).to_have_text("Birch")
    expect(ui.answer_card).to_be_focused()
    assert api.get_triples(q="maker") == [("Mug", "maker", "Birch")]


def test_heatmap_toggle_shows_overlay_for_image_answer(api, open_page, monkeypatch):
    stub_slot_scores(monkeypatch, lambda _: False, image_logit=20.0)
    ui = open_page(api)
    ui.upload_image()
    ui.ask_question("What is this?")
    ui.click_control("Where it looked")
    expect(ui.page.get_by_role("figure").locator("canvas")).to_be_visible()


def test_correction_adds_fact_and_image_as_one_undoable_edit(api, stub_reader, open_page):
    ui = open_page(stub_reader(api))
    ui.upload_image()
    ui.ask_question()
    ui.click_control("Give the answer")
    ui.click_control("The fact")
    ui.fill_dialog(Thing="Zorb", Relation="maker", Value="Holt")
    ui.click_control("Save and ask again")
    expect(ui.answer_text).to_have_text("Holt")
    assert get_image_counts(api) == [1]
    ui.expect_text("Asking about")
    ui.click_control("Undo")
    ui.expect_text("Undone")
    assert (api.get_triples(), sum(get_image_counts(api))) == ([], 0)


def test_correction_moves_reference_image_between_homonyms(
    start_server, vases_csv, stub_reader, open_page
):
    api = stub_reader(start_server(vases_csv))
    ui = open_page(api)
    ui.upload_image()
    ui.ask_question()
    ui.expect_text("Which of these is it?")
    ui.click_control("Vase V/1")
    expect(ui.answer_text).to_have_text("Maker 1")
    assert get_image_counts(api) == [0, 0, 0]
    ui.click_control("Teach it this photo")
    expect(ui.page.get_by_text("Asking about")).to_be_hidden()

    api.add_reference_images("V/2", 5)
    ui.click_control("Ask again")
    expect(ui.answer_text).to_have_text("Maker 1")
    ui.click_control("Correct this")
    ui.click_control("The thing")
    expect(ui.dialog.locator("img")).to_have_count(2)
    ui.click_control("Vase V/2", "radio")
    ui.click_control("Teach and ask again")
    expect(ui.answer_text).to_have_text("Maker 2")
    assert [len(api.get_json("/thing", id=id)["photos"]) for id in ("V/1", "V/2")] == [0, 2]

    ui.click_control("Correct this")
    ui.click_control("The fact")
    ui.expect_text("vases.csv:4, which cannot be edited here")


@pytest.mark.parametrize(("event_type", "answer_type"), [("drop", "record"), ("paste", "object")])
def test_answer_card_shows_all_values_for_dropped_or_pasted_image(
    api, stub_reader, open_page, event_type, answer_type
):
    for maker in ("Holt", "Birch"):
        api.post("/facts", json=MUG_FACT | {"object": maker})
    ui = open_page(stub_reader(api, answer_type))
    ui.expect_text("Drop a photo")
    ui.page.evaluate(DISPATCH_FILE_EVENT_JS, [event_type, list(create_png())])
    ui.click_control("Tell me about this")
    if answer_type == "record":
        expect(ui.answer_text).to_have_text("Mug")
        expect(ui.answer_card.get_by_role("definition")).to_have_text(["Holt", "Birch"])
    else:
        assert sorted(ui.answer_text.inner_text().split("; ")) == ["Birch", "Holt"]
