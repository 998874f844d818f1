"""Authentication, error handling, small viewports and HTML escaping."""

from playwright.sync_api import expect
from server_helpers import MUG_FACT

MARKUP = "<b id=injected>a & 50% + #1"


def test_token_prompt_authenticates_and_hides_unauthorized_controls(start_server, open_page):
    api = start_server(token="all+/=", ask_token="ask")
    api.post("/facts", json=MUG_FACT)
    api.add_reference_images("Mug", 1)
    ui = open_page(api, "#thing=Mug")
    for token, expected_text in (
        ("wröng", "That token is wrong"),
        ("ask", "can ask, but not edit"),
    ):
        ui.page.get_by_label("Token").fill(token)
        ui.click_control("Continue")
        ui.expect_text(expected_text)
    expect(ui.page.get_by_role("img", name="Photo 1")).not_to_have_js_property("naturalWidth", 0)
    expect(ui.fact_rows).to_have_count(1)
    expect(ui.page.get_by_role("main").get_by_role("button")).to_have_text(["Ask about it"])

    ui.page.goto(f"{api.base_url}/#token=all+/=")
    ui.expect_text("Give it your facts")
    assert ui.page.url == f"{api.base_url}/"
    ui.page.reload()
    ui.click_control("Facts", "link")
    expect(ui.page.get_by_role("button", name="Delete Mug")).to_be_visible()


def test_request_errors_show_cause_and_allow_retry(start_server, stub_reader, open_page):
    api = stub_reader(start_server(upload_bytes=1_000_000))
    api.post("/facts", json=MUG_FACT)
    ui = open_page(api)
    alert = ui.page.get_by_role("alert")
    for content, expected_text in ((b"x" * 1_000_001, "limit of 1 MB"), (b"no photo", "photo")):
        ui.upload_files("Choose a photo", {"a.png": content})
        expect(alert).to_contain_text(expected_text)
    ui.upload_image()

    ui.page.route("**/ask", lambda route: route.abort(), times=1)
    ui.ask_question()
    expect(alert).to_contain_text("cannot be reached")
    busy_response = {"status": 503, "headers": {"Retry-After": "2"}, "json": {}}
    ui.page.route("**/ask", lambda route: route.fulfill(**busy_response), times=1)
    ui.click_control("Try again")
    ui.expect_text("The server is busy")
    expect(ui.answer_text).to_have_text("Amber Pottery")
    expect(ui.page.get_by_text("The server is busy")).to_be_hidden()


def test_user_text_is_escaped_and_fits_mobile_viewport(api, stub_reader, open_page):
    def assert_escaped_without_overflow(text=MARKUP):
        ui.expect_text(text)
        assert ui.page.locator("#injected").count() == 0
        assert ui.page.evaluate("document.documentElement.scrollWidth") == 360

    long_value = MARKUP + "x" * 80
    mobile_options = {
        "viewport": {"width": 360, "height": 700},
        "has_touch": True,
        "color_scheme": "dark",
    }
    ui = open_page(stub_reader(api), "#files", **mobile_options)
    csv_text = f"name,maker,{MARKUP}\n{MARKUP},{long_value},1\n"
    ui.upload_files("Choose files", {f"{MARKUP}.csv": csv_text.encode()})
    assert_escaped_without_overflow(f"{MARKUP}.csv:2")
    ui.click_control("Add 2 facts")
    assert_escaped_without_overflow("2 facts · uploaded")
    ui.click_control("Facts", "link")
    assert_escaped_without_overflow(long_value)
    ui.click_control(MARKUP, "link")
    expect(ui.page.get_by_role("group", name=f"Neighbours of {MARKUP}")).to_be_visible()
    assert_escaped_without_overflow(long_value)
    ui.click_control("Ask", "link")
    ui.upload_files("Take a photo", {f"{MARKUP}.jpg": api.get("/example").content})
    ui.ask_question(f"Who made {MARKUP}?")
    expect(ui.answer_text).to_have_text(long_value)
    ui.click_control("Correct this")
    assert_escaped_without_overflow(f"It took this for “{MARKUP}”")
