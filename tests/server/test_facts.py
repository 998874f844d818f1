import sqlite3
from contextlib import closing

from server_helpers import MUG_FACT, get_error

SHOP_CSV = "name,maker,price\nMug,Amber Pottery,12\nBowl,Holt,9\n"


def test_undo_restores_facts_and_sources(api):
    api.upload_file(SHOP_CSV)
    initial_facts = api.get_json("/facts")["items"]
    mug_fact, bowl_fact = initial_facts[0], initial_facts[2]
    assert mug_fact == MUG_FACT | {"id": "", "source": "shop.csv:2", "editable": True}
    for apply_edit in [
        lambda: api.post("/facts", json=MUG_FACT | {"object": "<b>Birch</b>"}),
        lambda: api.delete("/facts", json=mug_fact),
        lambda: api.put("/facts", json={"old": mug_fact, "new": MUG_FACT | {"object": "Birch"}}),
        lambda: api.put(
            "/facts", json={"old": mug_fact, "new": MUG_FACT | {"object": "AMBER pottery"}}
        ),
        lambda: api.put("/facts", json={"old": mug_fact, "new": bowl_fact}),
    ]:
        response = apply_edit()
        assert sorted(api.get_json("/facts")["items"], key=str) != sorted(initial_facts, key=str)
        api.undo_edit(response)
        assert sorted(api.get_json("/facts")["items"], key=str) == sorted(initial_facts, key=str)
    assert api.post(f"/undo/{response.json()['undo']}").status_code == 404
    assert api.post("/facts", json=MUG_FACT).json()["undo"] is None


def test_restored_fact_is_removed_with_its_source(api):
    source = api.upload_file(SHOP_CSV).json()["source"]
    initial_facts = api.get_json("/facts")["items"]
    api.undo_edit(api.delete("/facts", json=MUG_FACT))
    api.undo_edit(api.put("/facts", json={"old": MUG_FACT, "new": MUG_FACT | {"object": "Birch"}}))
    assert api.get_json("/facts")["items"] == initial_facts
    assert api.delete(f"/sources/{source['id']}").json()["removed"] == len(initial_facts)


def test_pagination_lists_editable_facts_before_file_facts(start_server, vases_csv):
    api = start_server(vases_csv)
    api.upload_file(SHOP_CSV)
    facts, offset = [], 0
    while offset is not None:
        page = api.get_json("/facts", q="MAKER", limit=2, offset=offset)
        facts, offset = facts + page["items"], page["next"]
    assert [(fact["object"], fact["editable"]) for fact in facts] == [
        *[("Amber Pottery", True), ("Holt", True)],
        *[(f"Maker {n}", False) for n in range(3)],
    ]
    assert api.get_triples(about="holt") == [("Bowl", "maker", "Holt")]
    assert api.get_json("/info")["facts"] == 10


def test_delete_fact_preserves_fact_of_homonym(api):
    api.upload_file("id,name,room\nA,Vase,Hall\nB,Vase,Hall\n")
    hall_fact = {"subject": "Vase", "relation": "room", "object": "Hall"}
    assert "Give the id" in get_error(api.delete("/facts", json=hall_fact))[1]
    assert api.delete("/facts", json=hall_fact | {"id": "B"}).ok
    assert [fact["id"] for fact in api.get_json("/facts", q="hall")["items"]] == ["A"]
    assert "not called 'Mug'" in get_error(api.post("/facts", json=MUG_FACT | {"id": "A"}))[1]


def test_invalid_edits_return_status_and_cause(start_server, vases_csv):
    api, initial_text = start_server(vases_csv), vases_csv.read_text()
    (file_fact,) = api.get_json("/facts", q="Maker 1")["items"]
    for response, expected_status, expected_message in [
        (api.delete("/facts", json=file_fact), 409, "only reads"),
        (api.put("/facts", json={"old": file_fact, "new": MUG_FACT}), 409, "only reads"),
        (api.delete("/facts", json=MUG_FACT | {"source": "taught"}), 409, "thing's name"),
        (api.delete("/facts", json=MUG_FACT), 404, "bundled fact"),
        (api.post("/facts", json=MUG_FACT | {"object": " "}), 400, "object is empty"),
        (api.post("/facts", json=MUG_FACT | {"object": "\ud800"}), 400, "lone surrogate"),
        (api.post("/facts", data="{", headers={"Content-Type": "application/json"}), 400, "JSON"),
        (api.get("/facts?limit=0"), 400, "query.limit"),
    ]:
        assert get_error(response)[0] == expected_status
        assert expected_message in get_error(response)[1]
    assert (vases_csv.read_text(), len(api.model.knowledge)) == (initial_text, 0)


def test_locked_database_returns_503(start_server, monkeypatch):
    monkeypatch.setattr("vkmn.knowledge.storage.database._BUSY_TIMEOUT_SECONDS", 0.05)
    api = start_server()
    with closing(sqlite3.connect(api.model.knowledge.path)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        assert api.post("/facts", json=MUG_FACT).status_code == 503
    assert api.post("/facts", json=MUG_FACT).ok
