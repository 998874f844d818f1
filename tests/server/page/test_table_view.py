"""The Table view, and the dialogs that rename and merge things."""

from playwright.sync_api import expect


def test_grid_supports_keyboard_edits_undo_paging_and_search(api, open_page):
    rows = "".join(f"Bowl {index},Holt,{index}\n" for index in range(60))
    api.upload_file(f"name,maker,price\n{rows}Café Mug,Ash,4\n")
    ui = open_page(api, "#grid", viewport={"width": 375, "height": 700})
    first_row, keyboard = ui.page.get_by_role("row").nth(1).locator("td"), ui.page.keyboard
    first_row.first.click()
    keyboard.type("Dish")
    keyboard.press("Tab")
    keyboard.press("Delete")
    keyboard.press("ArrowRight")
    keyboard.type("7.50\n")
    keyboard.type("9")
    keyboard.press("Escape")
    ui.expect_text("Set “Dish, price” to “7.50”")
    assert api.get_triples(limit=3) == [
        ("Dish", "price", "7.50"), ("Bowl 1", "maker", "Holt"), ("Bowl 1", "price", "1")
    ]  # fmt: skip
    keyboard.press("Control+z")
    expect(first_row).to_have_text(["Dish", "", "0"])
    expect(ui.page.get_by_role("gridcell", name="1", exact=True)).to_be_focused()
    assert ui.page.evaluate("document.documentElement.scrollWidth") == 375
    ui.click_control("Dismiss")
    ui.click_control("Next")
    ui.expect_text("Rows 51\N{EN DASH}61 of 61")
    ui.page.get_by_role("searchbox").fill("cafe")
    expect(first_row).to_have_text(["Café Mug", "Ash", "4"])


def test_stale_cell_edit_and_refused_undo_are_explained(api, open_page):
    api.upload_file("name,maker,price\nMug,Holt,4\n")
    ui = open_page(api, "#grid")
    ui.click_control("4", "gridcell")
    ui.page.keyboard.type("5\n")
    ui.expect_text("Set “Mug, price”")
    ui.page.get_by_role("gridcell", name="Holt").dblclick()
    api.put("/cell", json={"id": "Mug", "relation": "maker", "old": ["Holt"], "value": "Birch"})
    ui.page.get_by_label("maker of Mug").fill("Ash")
    ui.page.keyboard.press("Enter")
    ui.expect_text("“Ash” was not saved. Another edit changed this cell, which is now 'Birch'")
    expect(ui.page.get_by_role("gridcell")).to_have_text(["Birch", "5"])
    ui.click_control("Undo")
    ui.expect_text("has a later change")


def test_thing_view_renames_and_merges(api, open_page):
    api.upload_file("name,maker,price\nMug,Holt,4\nBeaker,,9\n")
    ui = open_page(api, "#thing=Beaker")
    ui.click_control("Rename")
    ui.page.keyboard.type("Cup\n")
    expect(ui.page.get_by_role("heading", level=1)).to_have_text("Cup")
    ui.click_control("Merge")
    ui.page.keyboard.type("Mug\n")
    ui.expect_text("would lose 1 value: price '4'")
    ui.click_control("Merge anyway")
    ui.expect_text("Merged “Mug” into “Cup”")
    assert sorted(api.get_triples()) == [("Cup", "maker", "Holt"), ("Cup", "price", "9")]
