"""Questions without an image, and answers read from records. `/ask` results are mocked."""

import numpy as np
from answer_fixtures import create_answer, create_used_fact
from playwright.sync_api import expect

from vkmn.pipeline.answer import ReasonCode, ThingReference

CATALOG_CSV = "id,name,price\nV-1,Vase,13.50\nV-2,Vase,30\n"
NO_ATTENTION = np.ones((1, 1))
COMPUTED_ANSWER = create_answer(
    "yes",
    [create_used_fact("price", "13.50")],
    operation="price 13.50 < 20",
    things=[ThingReference(id="V-1", name="Vase")],
    attention=NO_ATTENTION,
)


def test_question_without_image_sends_selected_thing(api, mock_answer, open_page):
    api.upload_file(CATALOG_CSV)
    calls = mock_answer(lambda _: COMPUTED_ANSWER)
    ui = open_page(api)
    ui.click_control("Ask with no photo")
    ui.ask_question("Is V-1 under 20?")
    expect(ui.answer_card).to_contain_text("Computed price 13.50 < 20")
    ui.click_control("Choose a thing")
    ui.click_control("Vase V-2", "radio")
    ui.dialog.get_by_role("button", name="Choose").click()
    ui.ask_question("Is it under 20?")
    expect(ui.page.locator(".answer-text")).to_have_count(2)

    ui.click_control("Correct this")
    ui.click_control("The thing")
    ui.click_control("Vase V-1", "radio")
    ui.dialog.get_by_role("button", name="Ask again").click()
    expect(ui.page.locator(".answer-text")).to_have_count(3)
    assert calls == [(None, ""), (None, "V-2"), (None, "V-1")]


def test_question_from_detail_view_sends_thing_id(api, mock_answer, open_page):
    api.upload_file(CATALOG_CSV)
    calls = mock_answer(lambda _: COMPUTED_ANSWER)
    ui = open_page(api, "#thing=V-2")
    ui.click_control("Ask about it")
    ui.ask_question()
    ui.click_control("Vase V-1", "link")
    expect(ui.page.get_by_role("heading", level=1)).to_have_text("Vase V-1")
    assert calls == [(None, "V-2")]


def test_ambiguous_column_answer_shows_headings_and_reason_without_heatmap(
    api, mock_answer, open_page
):
    ambiguous_answer = create_answer(
        "29.90",
        [create_used_fact("Price", "29.90"), create_used_fact("Cost", "12")],
        reason="two columns fit",
        reason_code=ReasonCode.AMBIGUOUS_COLUMN,
        attention=NO_ATTENTION,
    )
    mock_answer(lambda _: ambiguous_answer)
    ui = open_page(api)
    ui.upload_image()
    ui.ask_question()
    expect(ui.answer_text).to_have_text("Price: 29.90; Cost: 12")
    expect(ui.answer_card).to_contain_text("Two columns fit.")
    expect(ui.answer_card).to_contain_text("Correct this")
    expect(ui.answer_card.locator("canvas")).to_have_count(0)
    expect(ui.page.locator("#live-region")).to_contain_text("Cost: 12. From facts")


def test_correction_of_image_answer_resends_question_with_thing(api, mock_answer, open_page):
    calls = mock_answer(
        lambda thing: (
            create_answer("Holt", [create_used_fact()]) if thing else create_answer("potter")
        )
    )
    ui = open_page(api)
    ui.upload_image()
    ui.ask_question()
    ui.click_control("Correct this")
    ui.click_control("The fact")
    ui.fill_dialog(Thing="Zorb", Relation="maker", Value="Holt")
    ui.dialog.get_by_role("checkbox").uncheck()
    ui.click_control("Save and ask again")
    expect(ui.answer_text).to_have_text("Holt")
    assert [thing for _, thing in calls] == ["", "Zorb"]
