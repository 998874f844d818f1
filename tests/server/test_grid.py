"""The grid, cell edits, renames and merges."""

import io

import openpyxl
from server_helpers import MUG_FACT, get_error

SHOP_CSV = "name,size,maker,price\nCafé Mug,,Holt,4\nJug,big,Birch,9\nCup,,,3\n"


def get_rows(api, **query):
    source_id = api.get_json("/sources")[0]["id"]
    page = api.get_json("/grid", **{"source": source_id} | query)
    return [[row["name"], *map(";".join, row["cells"])] for row in page["items"]]


def set_cell(api, id, relation, old, value):
    return api.put("/cell", json={"id": id, "relation": relation, "old": old, "value": value})


def test_grid_keeps_source_order_through_edits_and_undo(api):
    source = api.upload_file(SHOP_CSV).json()["source"]
    initial_rows = get_rows(api)
    assert initial_rows[:2] == [["Café Mug", "", "Holt", "4"], ["Jug", "big", "Birch", "9"]]
    page = api.get_json("/grid", source=source["id"], offset=1, limit=1)
    assert ([row["name"] for row in page["items"]], page["next"], page["total"]) == (["Jug"], 2, 3)
    responses = [
        set_cell(api, "Café Mug", "size", [], "small"),
        set_cell(api, "Jug", "maker", ["Birch"], "Ash"),
        set_cell(api, "Cup", "price", ["3"], ""),
        api.put("/thing/name", json={"id": "Jug", "old": "Jug", "name": "Ewer"}),
    ]
    assert get_rows(api) == [
        ["Café Mug", "small", "Holt", "4"], ["Ewer", "big", "Ash", "9"], ["Cup", "", "", ""]
    ]  # fmt: skip
    assert [value for *_, value in api.get_triples(about="Ewer")] == ["big", "Ash", "9"]
    assert [row[0] for row in get_rows(api, source="added")] == ["Ewer", "Café Mug"]
    status, message = get_error(api.post(f"/undo/{responses[0].json()['undo']}"))
    assert (status, "later change" in message) == (409, True)
    for response in reversed(responses):
        api.undo_edit(response)
    assert get_rows(api) == initial_rows


def test_corrected_triple_stays_in_grid(api):
    api.upload_file("subject,relation,object\nMug,maker,Holt\nJug,maker,Ash\n")
    assert set_cell(api, "Mug", "maker", ["Holt"], "Birch").ok
    assert get_rows(api) == [["Mug", "Birch"], ["Jug", "Ash"]]


def test_stale_edits_are_refused(api):
    api.upload_file("sku,name,maker\nA1,Mug,Holt\n")
    assert set_cell(api, "A1", "maker", ["Holt"], "Birch").ok
    assert api.put("/thing/name", json={"id": "A1", "old": "Mug", "name": "Cup"}).ok
    fact = {"subject": "Cup", "relation": "maker", "object": "Ash"}
    for response, expected_code, expected_text in [
        (set_cell(api, "A1", "maker", ["Holt"], "Ash"), "stale", "'Birch'"),
        (set_cell(api, "A1", "maker", [], "Ash"), "stale", "'Birch'"),
        (api.put("/thing/name", json={"id": "A1", "old": "Mug", "name": "Urn"}), "stale", "'Cup'"),
        (api.post("/facts?overwrite=false", json=fact), "needs_confirmation", "'Birch'"),
    ]:
        assert (response.status_code, response.json()["error"]["code"]) == (409, expected_code)
        assert expected_text in get_error(response)[1]
    assert get_rows(api) == [["Cup", "A1", "Birch"]]


def test_merge_needs_confirmation_to_remove_values(api):
    api.upload_file(SHOP_CSV)
    digests = api.add_reference_images("Jug", 1, 2).json()["digests"]
    initial_rows, body = get_rows(api), {"id": "Cup", "other": "Jug"}
    assert "merge" in get_error(api.put("/thing/name", json={"id": "Cup", "name": "jug"}))[1]
    assert "lose 1 value: price '9'" in get_error(api.post("/thing/merge", json=body))[1]
    assert get_rows(api) == initial_rows
    response = api.post("/thing/merge", json=body | {"confirm": True})
    assert response.json()["thing"]["photos"] == digests
    assert get_rows(api)[1:] == [["Cup", "big", "Birch", "3"]]
    api.undo_edit(response)
    api.undo_edit(api.delete("/thing/photos", params={"id": "Jug", "digest": digests[0]}))
    assert (get_rows(api), api.get_json("/thing", id="Jug")["photos"]) == (initial_rows, digests)


def test_every_search_ignores_diacritics(api):
    api.upload_file(SHOP_CSV)
    api.post("/facts", json=MUG_FACT | {"subject": "Cup", "object": "Crème"})
    assert [get_rows(api, q=text)[0][0] for text in ("cafe", "creme")] == ["Café Mug", "Cup"]
    assert api.get_triples(q="cafe")[0][0] == "Café Mug"
    assert api.get_json("/things", q="cafe", subjects=True)["items"][0]["id"] == "Café Mug"


def test_table_export_has_source_columns(api):
    api.upload_file(SHOP_CSV)
    response = api.get("/export?table=true")
    assert response.content.decode("utf-8-sig").splitlines() == SHOP_CSV.splitlines()
    sheet = openpyxl.load_workbook(io.BytesIO(api.get("/export?format=xlsx").content)).active
    assert list(sheet.values)[2] == ("Jug", "big", "Birch", "9")
