"""The Facts, Things and Files views."""

from playwright.sync_api import expect
from server_helpers import MUG_FACT, create_png


def test_facts_view_supports_pagination_search_editing_and_undo(api, open_page):
    api.upload_file("name,price\n" + "".join(f"Bowl {index},{index}\n" for index in range(60)))
    ui = open_page(api, "#facts")
    expect(ui.fact_rows).to_have_count(48)
    ui.click_control("Show more")
    expect(ui.fact_rows).to_have_count(60)
    ui.page.get_by_role("searchbox").fill("mug")
    ui.expect_text("No fact contains “mug”")

    ui.click_control("Add a fact")
    ui.fill_dialog(Thing="Mug", Relation="maker", Value=" ")
    ui.page.keyboard.press("Enter")
    expect(ui.dialog.get_by_role("alert")).to_be_visible()
    ui.fill_dialog(Value="Holt")
    ui.page.keyboard.press("Enter")
    expect(ui.page.get_by_role("button", name="Add a fact")).to_be_focused()
    ui.click_control("Edit Mug, maker, Holt")
    ui.fill_dialog(Value="Birch")
    ui.click_control("Save")
    ui.click_control("Delete Mug, maker, Birch")
    expect(ui.fact_rows).to_have_count(0)
    assert api.get_triples(q="mug") == []
    for value in ("Birch", "Holt"):
        ui.page.keyboard.press("Control+z")
        expect(ui.fact_rows).to_contain_text([value])
    assert api.get_triples(q="mug") == [("Mug", "maker", "Holt")]


def test_things_view_supports_images_aliases_navigation_and_deletion(api, open_page):
    api.post("/facts", json=MUG_FACT)
    ui = open_page(api, "#things")
    ui.expect_text("No photos yet")
    ui.click_control("Teach a thing")
    ui.fill_dialog(Name="Mug")
    ui.upload_files(
        "Choose photos", {"a.png": create_png(1), "b.png": create_png(2), "c.png": b"no photo"}
    )
    expect(ui.dialog.get_by_role("alert")).to_contain_text("c.png")
    ui.click_control("Leave out c.png")
    ui.dialog.get_by_role("button", name="Teach").click()
    ui.click_control("It is the same thing")
    expect(ui.page.get_by_role("img", name="of Mug")).to_have_count(2)
    ui.click_control("Remove photo 1")
    ui.click_control("Add a name")
    ui.page.keyboard.type("Beaker\n")
    ui.expect_text("Also called")
    thing = api.get_json("/thing", id="Mug")
    assert (thing["names"], len(thing["photos"])) == (["Mug", "Beaker"], 1)

    ui.click_control("maker Amber Pottery", "link")
    expect(ui.page.get_by_role("heading", level=1)).to_have_text("Amber Pottery")
    ui.click_control("Mug maker →", "link")
    ui.page.get_by_role("button", name="Delete", exact=True).click()
    ui.expect_text("No things yet")
    ui.click_control("Undo")
    ui.expect_text("1 photo")
    assert api.get_triples() == [tuple(MUG_FACT.values())]


def test_files_view_supports_column_mapping_import_export_and_removal(api, open_page):
    ui = open_page(api, "#files")
    ui.upload_files("Choose files", {"odd.csv": b"Part,relation,object\nMug,maker,Holt\n"})
    expect(ui.page.get_by_role("alert")).to_contain_text("has a relation column")
    ui.page.get_by_label("Read Part as").select_option("Name")
    expect(ui.fact_rows).to_contain_text(["Holt"])
    ui.click_control("Cancel")

    ui.upload_files("Choose files", {"shop.csv": b"sku,name,By,cost\nA1,Mug,Holt,3\n"})
    ui.page.get_by_label("Heading of By").fill("maker")
    ui.page.keyboard.press("Tab")
    ui.page.get_by_label("Read cost as").select_option("Left out")
    expect(ui.fact_rows).to_contain_text(["sku", "maker"])
    assert api.get_triples() == []
    ui.click_control("Add 2 facts")
    ui.expect_text("2 facts · uploaded")
    assert api.get_triples() == [("Mug", "sku", "A1"), ("Mug", "maker", "Holt")]

    with ui.page.expect_download() as download:
        ui.page.get_by_role("button", name="CSV", exact=True).click()
    assert download.value.path().read_bytes() == api.get("/export").content
    ui.click_control("Remove shop.csv")
    ui.dialog.get_by_role("button", name="Remove").click()
    ui.expect_text("No facts have come from a file")
    assert api.get_triples() == []
