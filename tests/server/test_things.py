import io

import pytest
from PIL import Image
from server_helpers import MUG_FACT, create_png, get_error


def get_things_and_facts(api):
    things = [
        thing | {"photos": sorted(thing["photos"])} for thing in api.get_json("/things")["items"]
    ]
    return sorted(things, key=str), sorted(api.get_json("/facts")["items"], key=str)


@pytest.mark.parametrize("id", ["V/1", "Bowl #2", "Zorb", "E-1"])
def test_undo_reverts_each_thing_edit(api, vases_csv, id):
    api.upload_file(vases_csv.read_text())
    api.upload_file("name,maker\nBowl,Holt\nBowl,Birch\n", "bowls.csv")
    api.upload_file("subject,relation,object,id\nEwer,,,E-1\nJug,maker,Holt,J-1\n", "bare.csv")
    (digest,) = api.add_reference_images(id, 1).json()["thing"]["photos"]
    api.post("/thing/names", json={"id": id, "name": "Old Blue"})
    initial_state = get_things_and_facts(api)
    for apply_edit in [
        lambda: api.add_reference_images(id, 1, 2),
        lambda: api.delete("/thing/photos", params={"id": id, "digest": digest}),
        lambda: api.post("/thing/names", json={"id": id, "name": "Urn"}),
        lambda: api.delete("/thing/names", params={"id": id, "name": "Old Blue"}),
        lambda: api.delete("/thing", params={"id": id}),
    ]:
        response = apply_edit()
        assert get_things_and_facts(api) != initial_state
        api.undo_edit(response)
        assert get_things_and_facts(api) == initial_state
    assert Image.open(io.BytesIO(api.get(f"/photos/{digest}").content)).size == (64, 48)


def test_undo_removes_thing_created_by_images(api):
    api.undo_edit(api.add_reference_images("Zorb", 1, 2))
    assert get_things_and_facts(api) == ([], [])


def test_file_thing_merges_with_its_reference_images(start_server, vases_csv):
    api = start_server(vases_csv)
    assert get_error(api.delete("/thing", params={"id": "V/1"}))[0] == 409
    assert "3 things are called 'vase'" in get_error(api.add_reference_images("vase", 1))[1]
    thing = api.add_reference_images("v/1", 1).json()["thing"]
    assert (thing["id"], thing["names"], len(thing["photos"])) == ("V/1", ["Vase"], 1)
    assert api.get_json("/thing", id="V/1") == thing
    editable_flags = [(item["id"], item["editable"]) for item in api.get_json("/things")["items"]]
    assert editable_flags == [("V/1", True), ("V/0", False), ("V/2", False)]
    assert api.get_json("/things", q="vase", limit=2)["next"] == 2


def test_invalid_image_rejects_whole_upload(api):
    files = [("photos", create_png()), ("photos", b"not a photo")]
    assert api.post("/thing/photos", data={"id": "Zorb"}, files=files).status_code == 400
    assert api.get("/thing?id=Zorb").status_code == api.get("/photos/0").status_code == 404


def test_neighbors_include_both_directions_across_knowledge_bases(start_server, vases_csv):
    api = start_server(vases_csv)
    api.post("/facts", json=MUG_FACT | {"relation": "goes with", "object": "V/1"})
    (digest,) = api.add_reference_images("V/1", 1).json()["thing"]["photos"]
    graph = api.get_json("/neighbours", of="v/1")
    assert graph["centre"] == {"name": "Vase", "id": "V/1", "photo": digest}
    edges = {(item["direction"], item["fact"]["relation"], item["name"]) for item in graph["items"]}
    assert edges == {("in", "goes with", "Mug"), ("out", "maker", "Maker 1"), ("out", "id", "Vase")}
    (incoming,) = api.get_json("/neighbours", of="Maker 1")["items"]
    assert (incoming["direction"], incoming["id"], incoming["photo"]) == ("in", "V/1", digest)
