"""Fixtures that run the page in Chromium against a live server with the tiny model."""

import os
import shutil

import pytest
from model_stubs import stub_slot_scores
from playwright.sync_api import expect, sync_playwright
from scripted_reader import RELEVANT_LOGIT
from server_helpers import create_png

from vkmn.reasoning.labels import Intent

_TIMEOUT_MS = 15_000
_CHROMIUM_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-sync"]


class PageDriver:
    """Page object that locates controls by ARIA role and accessible name."""

    def __init__(self, page):
        self.page, self.dialog = page, page.get_by_role("dialog")
        self.answer_card = page.get_by_role("article").first
        self.answer_text = self.answer_card.locator(".answer-text")
        self.fact_rows = page.get_by_role("table", name="Facts").locator("tbody tr")

    def click_control(self, name, role="button"):
        self.page.get_by_role(role, name=name).first.click()

    def fill_dialog(self, **values_by_label):
        for label, value in values_by_label.items():
            self.dialog.get_by_label(label).first.fill(value)

    def upload_files(self, button_name, files):
        with self.page.expect_file_chooser() as chooser:
            self.click_control(button_name)
        payloads = [{"name": name, "mimeType": "", "buffer": data} for name, data in files.items()]
        chooser.value.set_files(payloads)

    def drop_paths(self, *paths):
        session = self.page.context.new_cdp_session(self.page)
        data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
        for event_type in ("dragEnter", "dragOver", "drop"):
            event = {"type": event_type, "x": 200, "y": 200, "data": data}
            session.send("Input.dispatchDragEvent", event)

    def upload_image(self, seed=0):
        self.upload_files("Choose a photo", {"photo.png": create_png(seed)})

    def ask_question(self, question="Who made this?"):
        self.page.get_by_label("Question").fill(question)
        self.page.keyboard.press("Enter")

    def expect_text(self, text):
        expect(self.page.get_by_text(text).filter(visible=True).first).to_be_visible()


# Not session-scoped, because Playwright's running event loop would affect other modules.
@pytest.fixture(scope="module")
def browser():
    if not (chromium_path := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on the PATH")
    expect.set_options(timeout=_TIMEOUT_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium_path, args=_CHROMIUM_FLAGS)


@pytest.fixture
def open_page(browser, start_server):
    """Return a page opener. Teardown fails on script errors, CSP violations or foreign requests."""
    errors = []

    def create_driver(api, fragment="", **options):
        def check_request_origin(request):
            if not request.url.removeprefix("blob:").startswith(api.base_url + "/"):
                errors.append(request.url)

        def check_console_message(message):
            if "Security Policy" in message.text:
                errors.append(message.text)

        page = browser.new_page(reduced_motion="reduce", **options)
        page.set_default_timeout(_TIMEOUT_MS)
        page.on("pageerror", errors.append)
        page.on("console", check_console_message)
        page.on("request", check_request_origin)
        page.goto(f"{api.base_url}/{fragment}")
        return PageDriver(page)

    yield create_driver
    for context in browser.contexts:
        context.close()
    assert errors == []


@pytest.fixture
def stub_reader(monkeypatch, scripted_reader):
    """Return a function that forces answers from the `maker` cell or the record, not the image."""

    def apply_stubs(api, answer_type="object"):
        intent = Intent.RECORD if answer_type == "record" else Intent.CELL
        scripted_reader.set_script(intent=intent, relevance={"maker": RELEVANT_LOGIT})
        stub_slot_scores(monkeypatch, lambda _: False, image_logit=-20.0)
        return api

    return apply_stubs
