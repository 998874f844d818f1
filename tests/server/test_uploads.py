"""The staged upload routes, the join links, and JSON that is not valid Unicode."""

import json
import tempfile

from server_helpers import MUG_FACT, ApiClient, create_png, get_error


def stage_files(api, files):
    query = api.post("/upload").json()
    for path, content in files.items():
        form = {"data": {"path": path}, "files": {"chunk": content}}
        assert api.post("/upload/file", params=query, **form).status_code == 204
    return query


def test_import_is_atomic_and_consumes_upload(api, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    csv_text = "name,maker,photo\nMug,Holt,mug.png\nJug,Birch,jug.png\n"
    files = {"a/shop.csv": csv_text, "empty.csv": "\n"}
    query = stage_files(api, files | {"a/mug.png": create_png()})

    def import_tables(*paths):
        tables = [{"path": path} for path in paths]
        return api.post("/upload/import", params=query, json={"tables": tables})

    response = api.post("/upload/preview", params=query, json={"path": "a/shop.csv"})
    preview = response.json()
    assert (preview["photos_found"], preview["photos_missing"]) == (["mug.png"], ["jug.png"])
    assert str(tmp_path) not in response.text
    assert "--" not in response.text
    assert import_tables("a/shop.csv", "empty.csv").status_code == 400
    assert api.get_triples() == []
    assert import_tables("a/shop.csv").json()["added"] == 2
    assert len(api.get_json("/thing", id="Mug")["photos"]) == 1
    assert list(tmp_path.glob("vkmn-upload-*")) == []
    assert import_tables("a/shop.csv").status_code == 404


def test_join_link_has_ask_token_that_cannot_export(start_server):
    api = start_server(token="all", address="192.0.2.7")
    (link,) = api.get_json("/join")
    url, ask_token = link["url"].split("#token=")
    assert url == f"http://192.0.2.7:{api.port}/"
    with ApiClient(api.base_url, ask_token) as guest:
        statuses = [guest.get(path).status_code for path in ("/facts", "/export", "/join")]
        assert statuses == [200, 403, 403]


def test_lone_surrogate_returns_400(api):
    text = "a\ud83d"
    for path, body in [
        ("/facts", MUG_FACT | {"object": text}),
        ("/thing/names", {"id": "Mug", "name": text}),
        ("/upload/preview?id=0", {"path": text}),
        ("/v1/chat/completions", {"messages": [{"role": "user", "content": text}]}),
    ]:
        status, message = get_error(api.post(path, json=body))
        assert (status, "surrogate" in message) == (400, True), path
    content = json.dumps([{"name": "Mug", "maker": text}])
    assert api.upload_file(content, "shop.json", "/import/preview").status_code < 500
    assert api.upload_file(content, "shop.json").status_code < 500


def test_import_matches_preview_or_is_refused(api):
    source = api.upload_file("name,maker,price\nMug,Holt,4\nJug,Birch,9\n").json()["source"]
    query = stage_files(api, {"shop (1).csv": "name,maker,price\nMug,Holt,5\nJug,Birch,\n"})
    table, initial_facts = {"path": "shop (1).csv"}, api.get_triples()
    changes = api.post("/upload/preview", params=query, json=table).json()["changes"]
    assert [changes[key] for key in ("added", "changed", "removed")] == [0, 1, 1]
    assert (changes["replaced"], api.get_triples()) == ([source], initial_facts)
    body = {"tables": [table], "expected_digest": changes["digest"]}
    edit_response = api.post("/facts", json=MUG_FACT | {"relation": "price", "object": "6"})
    assert api.post("/upload/import", params=query, json=body).json()["error"]["code"] == "stale"
    api.undo_edit(edit_response)
    response = api.post("/upload/import", params=query, json=body)
    assert response.json() | {"undo": None} == changes
    api.undo_edit(response)
    assert api.delete(f"/sources/{source['id']}?dry_run=true").json()["removed"] == 4
    api.undo_edit(api.delete(f"/sources/{source['id']}"))
    assert api.get_triples() == initial_facts
