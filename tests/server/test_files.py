import io
import json
import zipfile

from server_helpers import MUG_FACT, create_png, create_workbook, get_error

from vkmn import KnowledgeBase

PREVIEW_PATH = "/import/preview"


def get_roles(preview):
    return {column["heading"]: column["role"] for column in preview["columns"]}


def test_preview_returns_roles_and_facts_without_saving(api):
    workbook = create_workbook(
        Stock=[["cost", "sku", "name", "By"], [3, "A1", "Mug", "Amber Pottery"]]
    )
    mapping = {"rename": json.dumps({"By": "maker"}), "skip": ["cost"]}
    preview = api.upload_file(workbook, "shop.xlsx", PREVIEW_PATH, **mapping).json()
    assert get_roles(preview) == {"cost": "left out", "sku": "id", "name": "name", "By": "fact"}
    assert preview["facts"][1] == MUG_FACT | {"id": "A1", "source": "shop.xlsx:2"}
    assert (preview["count"], preview["problem"], api.get_triples()) == (2, None, [])
    result = api.upload_file(workbook, "shop.xlsx", **mapping).json()
    assert (result["added"], result["description"]) == (2, preview["description"])


def test_workbook_sheets_are_separate_sources(api):
    workbook = create_workbook(
        May=[["name", "maker"], ["Mug", "Holt"]], June=[["name", "room"], ["Jug", "Hall"]]
    )
    preview = api.upload_file(workbook, "shop.xlsx", PREVIEW_PATH).json()
    assert preview["sheets"] == ["May", "June"]
    assert preview["problem"].endswith("tables: sheet 'May', sheet 'June'. Choose a sheet.")
    assert get_error(api.upload_file(workbook, "shop.xlsx")) == (400, preview["problem"])
    assert list(
        get_roles(api.upload_file(workbook, "shop.xlsx", PREVIEW_PATH, sheet="june").json())
    ) == [
        "name",
        "room",
    ]
    for sheet in ("May", "June", "May"):
        assert (
            api.upload_file(workbook, "shop.xlsx", sheet=sheet).json()["source"]["name"]
            == f"shop.xlsx#{sheet}"
        )
    assert sorted(api.get_triples()) == [("Jug", "room", "Hall"), ("Mug", "maker", "Holt")]
    assert (
        "Choose from 'May', 'June'"
        in get_error(api.upload_file(workbook, "shop.xlsx", sheet="July"))[1]
    )


def test_preview_lists_columns_of_unparsable_table(api):
    csv_text = "Part,relation,object\nMug,maker,Holt\n"
    preview = api.upload_file(csv_text, path=PREVIEW_PATH).json()
    assert preview["problem"].startswith("shop.csv has a relation column")
    assert (
        preview["columns"][0].items() >= {"heading": "Part", "role": None, "cells": ["Mug"]}.items()
    )
    assert get_error(api.upload_file(csv_text)) == (400, preview["problem"])
    mapped_preview = api.upload_file(csv_text, path=PREVIEW_PATH, name_column="Part").json()
    assert list(get_roles(mapped_preview).values()) == ["subject", "relation", "object"]
    assert "rename" in get_error(api.upload_file(csv_text, rename="Part=subject"))[1]
    turtle_preview = api.upload_file('<urn:mug> <urn:maker> "Holt" .', "a.ttl", PREVIEW_PATH).json()
    assert (turtle_preview["columns"], turtle_preview["count"]) == ([], 1)


def test_upload_replaces_source_with_same_name_and_is_removable(start_server, vases_csv):
    api = start_server(vases_csv)
    source = api.upload_file("name,maker\nMug,Holt\n").json()["source"]
    updated_csv = "name,maker\nMug,Birch\n"
    assert api.upload_file(updated_csv, path=PREVIEW_PATH).json()["replaces"] == source
    result = api.upload_file(updated_csv, "directory/shop.csv").json()
    assert (result["added"], result["changed"], result["removed"]) == (0, 1, 0)
    uploaded_source, file_source = api.get_json("/sources")
    assert (uploaded_source, file_source["name"], file_source["editable"]) == (
        source,
        "vases.csv",
        False,
    )
    assert api.delete(f"/sources/{file_source['id']}").status_code == 404
    assert api.delete(f"/sources/{source['id']}").json()["removed"] == 1


def test_upload_never_accesses_server_paths(api, tmp_path, monkeypatch):
    (tmp_path / "mug.png").write_bytes(create_png())
    monkeypatch.chdir(tmp_path)
    csv_text = f"name,maker,photo\nMug,Holt,{tmp_path / 'mug.png'}\nCup,Holt,mug.png\n"
    result = api.upload_file(csv_text, str(tmp_path / "written.csv")).json()
    assert (result["added"], result["source"]["name"]) == (2, "written.csv")
    assert "2 photos could not be read" in result["warnings"][0]
    assert not any(thing["photos"] for thing in api.get_json("/things")["items"])
    assert not (tmp_path / "written.csv").exists()
    assert (
        api.add_reference_images(str(tmp_path / "mug.png"), 1)
        .json()["thing"]["id"]
        .endswith("mug.png")
    )


def test_export_round_trips_with_images(api, tmp_path):
    api.post("/facts", json=MUG_FACT | {"object": "=1+1"})
    response = api.get("/export")
    assert response.text.splitlines()[1] == "Mug,maker,'=1+1"
    assert response.headers["Content-Disposition"] == 'attachment; filename="facts.csv"'
    api.add_reference_images("Mug", 1)
    zipfile.ZipFile(io.BytesIO(api.get("/export?format=zip").content)).extractall(tmp_path / "out")
    with KnowledgeBase() as reimported:
        reimported.add_files([tmp_path / "out" / "facts.csv"])
        assert (reimported.things(), reimported.facts()[0].object) == (
            api.model.knowledge.things(),
            "=1+1",
        )


def test_preview_messages_omit_cli_options(api):
    csv_text = "sku,name,maker\nA1,Mug,Holt\nA1,Cup,Holt\n"
    assert (
        "choosing it as the id"
        in api.upload_file(csv_text, path=PREVIEW_PATH).json()["description"]
    )
    turtle_preview = api.upload_file(
        '<urn:mug> <urn:maker> "Holt" .', "a.ttl", PREVIEW_PATH, skip="maker"
    ).json()
    assert turtle_preview["problem"].startswith("Choosing or renaming columns does not apply")
