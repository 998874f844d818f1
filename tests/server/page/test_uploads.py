"""Uploads of tables with their photos."""

import pytest
from playwright.sync_api import expect
from server_helpers import create_png, create_workbook

SHOP_CSV = b"name,maker,photo\nMug,Holt,img/mug.png\nJug,Birch,img/jug.png\nCup,Ash,img/cup.png\n"


@pytest.mark.parametrize("method", ["files", "directory", "drop"])
def test_table_with_photos_gives_first_answer(api, stub_reader, open_page, tmp_path, method):
    files = {"shop.csv": SHOP_CSV, "img/mug.png": create_png(1), "img/jug.png": create_png(2)}
    (tmp_path / "shop" / "img").mkdir(parents=True)
    for name, content in files.items():
        (tmp_path / "shop" / name).write_bytes(content)
    ui, urls = open_page(stub_reader(api), "#files"), []
    ui.page.on("request", lambda request: urls.append(request.url))
    if method == "files":
        ui.upload_files("Choose files", {name.split("/")[-1]: files[name] for name in files})
    elif method == "directory":
        ui.page.locator("[webkitdirectory]").set_input_files(tmp_path / "shop")
    else:
        ui.expect_text("Choose files")
        ui.drop_paths(tmp_path / "shop")
    ui.expect_text("2 photos found")
    expect(ui.page.get_by_role("list", name="Photos not found")).to_have_text("img/cup.png")
    ui.page.get_by_role("button", name="Add 3 facts and 2 photos").dblclick()
    ui.expect_text("shop.csv added 3 facts.")
    assert [sum(path in url for url in urls) for path in ("/file?", "/import?")] == [3, 1]
    ui.click_control("Ask", "link")
    ui.upload_image(2)
    ui.ask_question()
    expect(ui.answer_text).to_have_text("Birch")


@pytest.mark.parametrize("label", ["ZIP, with photos", "Table as Excel", "Table as CSV"])
def test_export_imports_into_empty_base(api, start_server, open_page, label):
    api.upload_file("name,maker,cost\nMug,Holt,3\nJug,Birch,5\n", private="cost")
    digests = api.add_reference_images("Mug", 1).json()["digests"] if "ZIP" in label else []
    ui = open_page(api, "#files")
    ui.click_control("Include private columns: cost", "checkbox")
    with ui.page.expect_download() as download:
        ui.click_control(label)
    files = {download.value.suggested_filename: download.value.path().read_bytes()}
    empty_api = start_server(base_name="empty.kb")
    ui = open_page(empty_api, "#files")
    ui.upload_files("Choose files", files)
    ui.click_control("Add 4 facts")
    ui.expect_text("added 4 facts")
    assert empty_api.get_triples() == api.get_triples()
    assert empty_api.get_json("/info")["private_relations"] == ["cost"]
    assert empty_api.get_json("/things", q="Mug", subjects=True)["items"][0]["photos"] == digests


def test_one_upload_imports_selected_sheets_and_files(api, open_page):
    workbook = create_workbook(
        May=[["name", "maker"], ["Mug", "Holt"]],
        June=[["name", "room"], ["Jug", "Hall"]],
        Costs=[["name", "cost"], ["Jug", 3]],
    )
    ui = open_page(api, "#files")
    ui.upload_files("Choose files", {"shop.xlsx": workbook, "b.csv": b"name,maker\nCup,Ash\n"})
    ui.page.get_by_role("checkbox", name="sheet Costs").uncheck()
    ui.click_control("Add 3 facts")
    ui.expect_text("shop.xlsx#June")
    assert sorted(value for *_, value in api.get_triples()) == ["Ash", "Hall", "Holt"]


def test_replacement_warning_is_in_view_and_first_click_uses_new_mapping(api, open_page):
    api.upload_file("name,maker\nMug,Old\n")
    ui = open_page(api, "#files", viewport={"width": 360, "height": 600})
    ui.upload_files("Choose files", {"shop.csv": b"name,price,price,,maker\nMug,9,4,x,Holt\n"})
    for label in ("Read price column 3 as", "Read column 4 as"):
        ui.page.get_by_label(label).select_option("Left out")
    expect(ui.page.get_by_text("This replaces the earlier shop.csv")).to_be_in_viewport(ratio=1)
    ui.page.get_by_label("Heading of price column 2").fill("cost")
    ui.page.get_by_role("button", name="Apply the changes").click(delay=50)
    ui.expect_text("Importing shop.csv added 1 fact and changed 1 value")
    assert api.get_triples() == [("Mug", "maker", "Holt"), ("Mug", "cost", "9")]


def test_reload_keeps_options_and_corrections_and_can_be_undone(api, open_page):
    csv_text = "name,By,price,cost,note\nMug,Holt,4,2,x\nJug,Birch,9,5,y\nCup,Ash,3,1,z\n"
    api.upload_file(csv_text, rename='{"By": "maker"}', skip="note", private="cost")
    for id, relation, old, value in [("Mug", "maker", "Holt", "Elm"), ("Jug", "price", "9", "8")]:
        api.put("/cell", json={"id": id, "relation": relation, "old": [old], "value": value})
    initial_facts = api.get_triples()
    ui = open_page(api, "#files")
    ui.upload_files("Choose files", {"shop (1).csv": csv_text.replace(",9,", ",10,").encode()})
    ui.expect_text("This replaces the earlier shop.csv. It changes 1 value.")
    ui.expect_text("now has '10', which replaces your '8'")
    expect(ui.page.get_by_label("Heading of By")).to_have_value("maker")
    expect(ui.page.get_by_label("Read note as")).to_have_value("left out")
    expect(ui.page.get_by_label("Read cost as")).to_have_value("private")
    ui.page.get_by_label("Read price as").select_option("Private")
    ui.click_control("Apply the changes")
    ui.expect_text("changed 1 value")
    assert api.get_triples() == [(s, r, "10" if o == "8" else o) for s, r, o in initial_facts]
    assert api.get_json("/info")["private_relations"] == ["cost", "price"]
    ui.click_control("Undo")
    ui.expect_text("Undone")
    assert api.get_triples() == initial_facts


def test_import_asks_for_source_and_confirmation(api, open_page):
    api.upload_file("name,maker,price\nMug,Holt,4\nJug,Birch,9\nCup,Ash,3\n")
    ui = open_page(api, "#files")
    ui.upload_files("Choose files", {"june.csv": b"name,maker,price\nMug,Holt,5\n"})
    ui.expect_text("Choose the source that it replaces")
    ui.page.get_by_label("Replaces").select_option("shop.csv")
    ui.expect_text("It changes 1 value and removes 4 facts.")
    ui.click_control("Apply the changes")
    ui.expect_text("This removes most of shop.csv")
    assert len(api.get_triples()) == 6
    ui.click_control("Apply it anyway")
    ui.expect_text("Importing june.csv changed 1 value and removed 4 facts.")
