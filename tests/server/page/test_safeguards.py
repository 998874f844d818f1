"""Double clicks, concurrent edits, names in use, shared photos and join links."""

import io

import zxingcpp
from answer_fixtures import create_answer
from PIL import Image
from playwright.sync_api import expect
from server_helpers import MUG_FACT, create_png

from vkmn.knowledge.facts import RecognizedThing
from vkmn.pipeline.answer import ReasonCode


def test_double_click_deletes_one_fact_and_stale_row_disappears(api, open_page):
    api.upload_file("name,price\nBowl,1\nCup,2\nJug,3\n")
    ui = open_page(api, "#facts")
    ui.click_control("Delete Bowl")
    expect(ui.fact_rows).to_have_count(2)
    # The second click of a double click, after the next row has moved under the pointer.
    ui.page.mouse.down(click_count=2)
    ui.page.mouse.up(click_count=2)
    api.delete("/facts", json={"subject": "Jug", "relation": "price", "object": "3"})
    ui.page.evaluate("dispatchEvent(new Event('focus'))")
    expect(ui.fact_rows).to_contain_text(["Cup"])
    expect(ui.fact_rows).to_have_count(1)
    assert api.get_triples() == [("Cup", "price", "2")]


def test_name_in_use_needs_confirmation(api, open_page):
    api.upload_file("name,price\nMug,4\nBeaker,9\n")
    ui = open_page(api, "#things")
    ui.expect_text("Beaker")
    ui.click_control("Teach a thing")
    ui.fill_dialog(Name="mug")
    ui.upload_files("Choose photos", {"a.png": create_png(1)})
    ui.dialog.get_by_role("button", name="Teach").click()
    ui.expect_text("There is already a thing called 'mug'")
    assert api.get_json("/things")["items"] == []
    ui.click_control("It is the same thing")
    ui.click_control("Add a name")
    ui.page.keyboard.type("beaker\n")
    ui.expect_text("Another thing is called 'beaker'")
    assert api.get_triples(about="Beaker") == [("Beaker", "price", "9")]
    ui.click_control("Cancel")
    ui.page.get_by_role("button", name="Delete", exact=True).dblclick()
    expect(ui.page.locator("#toast")).to_contain_text("Undo")
    expect(ui.page.locator("#toast")).to_contain_text("Deleted")


def test_correction_removes_shared_photo_and_offers_things_without_photos(
    api, mock_answer, open_page
):
    api.post("/facts", json=MUG_FACT)
    kept_digests = api.add_reference_images("Jug", 1, 2).json()["digests"]
    api.add_reference_images("Urn", 1)
    things = [RecognizedThing(name, 0.9, name) for name in ("Urn", "Jug")]
    options = {"reason_code": ReasonCode.AMBIGUOUS_THING, "seen": things, "closest": things}
    mock_answer(lambda _: create_answer("unknown", **options))
    ui = open_page(api)
    ui.upload_image(1)
    ui.ask_question()
    ui.click_control("Give the answer")
    ui.click_control("The thing")
    expect(ui.dialog.get_by_role("radio", name="Mug")).to_be_attached()
    ui.click_control("Jug", "radio")
    ui.click_control("Teach and ask again")
    ui.expect_text("Taught this photo")
    images_by_id = {thing["id"]: thing["photos"] for thing in api.get_json("/things")["items"]}
    assert (images_by_id["Jug"], images_by_id.get("Urn", [])) == (kept_digests, [])


def test_qr_code_grants_ask_role_and_wrong_link_is_explained(start_server, open_page):
    api = start_server(token="all", address="192.0.2.7")
    ui = open_page(api, "#token=all")
    ui.click_control("Ask from a phone")
    screenshot = ui.page.get_by_role("img", name="QR code").screenshot()
    (barcode,) = zxingcpp.read_barcodes(Image.open(io.BytesIO(screenshot)))
    fragment = barcode.text.removeprefix(f"http://192.0.2.7:{api.port}/")

    ui = open_page(api, fragment[:-1])
    ui.expect_text("The token in that link is wrong")
    ui.page.goto(f"{api.base_url}/{fragment}")
    ui.expect_text("can ask, but not edit")
    ui.page.evaluate("sessionStorage.clear()")  # as when opened from the home screen
    ui.page.reload()
    ui.click_control("Files", "link")
    ui.expect_text("Sources")
    expect(ui.page.get_by_role("button")).to_have_text(["Use another token"])


def test_loopback_page_is_installable_and_has_no_qr_code(api, open_page):
    ui = open_page(api)
    ui.click_control("Ask from a phone")
    ui.expect_text("Other devices cannot reach this server")
    manifest = ui.page.context.new_cdp_session(ui.page).send("Page.getAppManifest")
    assert manifest["errors"] == []
    assert "standalone" in manifest["data"]
    for icon in api.get_json("/page/manifest.webmanifest")["icons"]:
        width, height = Image.open(io.BytesIO(api.get(icon["src"]).content)).size
        assert icon["sizes"] == f"{width}x{height}"
