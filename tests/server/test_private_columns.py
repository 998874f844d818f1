"""The ask token never sees a private fact."""

import json

import pytest
from scripted_reader import RELEVANT_LOGIT
from server_helpers import ApiClient, create_png, get_error, render_barcode_png

from vkmn.reasoning.labels import Intent
from vkmn.reasoning.operators import Operator

SECRET, SECRET_GTIN = "Zanzibar", "4006381333931"
SHOP_CSV = (
    "sku,name,maker,supplier,cost,barcode\n"
    f"A1,Mug,Holt,{SECRET},7319,{SECRET_GTIN}\nA2,Jug,Birch,Mug,5,\n"
)
PUBLIC_CSV = "sku,name,maker\nA1,Mug,Holt\nA2,Jug,Birch\n"
PRIVATE_HEADINGS = ["supplier", "cost", "barcode"]
QUESTIONS = [
    ("Who is the supplier of A1?", {"relevance": {"supplier": RELEVANT_LOGIT}}),
    ("Who made this?", {}),
    ("Tell me about A1", {"intent": Intent.RECORD}),
    ("Is the cost of A1 over 7000?", {"operator": Operator.GT, "operands": ["7000"]}),
    ("Is the cost of A1 over 8000?", {"operator": Operator.GT, "operands": ["8000"]}),
    ("Is it from zanzibra?", {}),
    *((f"Which has the supplier {SECRET}?", {"intent": i, "operands": [SECRET]}) for i in Intent),
]


@pytest.fixture
def start_shop(start_server):
    """Return a function that serves a table, and returns the owner's and a guest's client."""
    guests = []

    def start(csv_text, base_name, **options):
        owner = start_server(token="all", ask_token="ask", base_name=base_name)
        assert owner.upload_file(csv_text, **options).ok
        owner.add_reference_images("A1", 0)
        guests.append(ApiClient(owner.base_url, "ask"))
        return owner, guests[-1]

    yield start
    for guest in guests:
        guest.close()


def collect_responses(client, scripted_reader):
    """Return the statuses and bodies of every route in the schema, by method and path."""
    (source,) = client.get_json("/sources")
    (digest,) = client.get_json("/thing", id="A1")["photos"]
    words = ["", "Mug", "A1", SECRET, "7319", "supplier"]
    images = [{"image": create_png()}, {"image": render_barcode_png(SECRET_GTIN)}]
    responses = {}

    def send_requests(method, path, requests):
        url = path.format(digest=digest, key="0", id=source["id"])
        results = [client.request(method, url, **request) for request in requests]
        responses.setdefault((method, path), []).extend((r.status_code, r.text) for r in results)

    for question, script in QUESTIONS:
        scripted_reader.set_script(**script)
        form = {"question": question, "explain": True}
        requests = [{"data": form, "files": files} for files in (None, *images)]
        for path in ("/ask", "/spot"):
            send_requests("post", path, [*requests, {"data": form | {"thing": SECRET}}])
        messages = [{"role": "user", "content": question}]
        body = client.post("/v1/chat/completions", json={"messages": messages}).json()
        results = responses.setdefault(("post", "/v1/chat/completions"), [])
        results.append((200, json.dumps([body["choices"], body["vkmn"]])))
    for path in ("/identify", "/preview"):
        send_requests("post", path, [{"files": files} for files in images])
    for path, operations in client.get_json("/openapi.json")["paths"].items():
        for method, operation in operations.items():
            if method == "get":
                names = [item["name"] for item in operation.get("parameters", [])]
                queries = [{name: word} for name in names for word in words] or [{}]
                defaults = {"source": source["id"], "subjects": True}
                send_requests(method, path, [{"params": defaults | query} for query in queries])
            elif (method, path) not in responses:
                send_requests(method, path, [{}])
    return responses


def test_ask_token_gets_responses_of_base_without_private_columns(start_shop, scripted_reader):
    owner, guest = start_shop(SHOP_CSV, "private.kb")
    scripted_reader.set_script(relevance={"supplier": RELEVANT_LOGIT})
    # Every cache holds the values before they become private.
    for client in (owner, guest):
        assert client.ask("Who is the supplier?", thing="A1").json()["answer"] == SECRET
    assert owner.upload_file(SHOP_CSV, private=PRIVATE_HEADINGS).ok
    barcode_image = {"image": render_barcode_png(SECRET_GTIN)}
    assert "barcode" in owner.post("/identify", files=barcode_image).text
    assert owner.ask("Who is the supplier?", thing="A1").json()["answer"] == SECRET

    actual = collect_responses(guest, scripted_reader)
    expected = collect_responses(start_shop(PUBLIC_CSV, "public.kb")[1], scripted_reader)
    (info,) = (json.loads(text) for _, text in actual.pop(("get", "/info")))
    assert (info["facts"], info["private_relations"]) == (4, [])
    for route, results in actual.items():
        assert results == expected[route], route
        assert max(status for status, _ in results) < 500, route
    allowed_routes = {route for route, results in actual.items() if results[0][0] != 403}
    assert {path for method, path in allowed_routes if method != "get"} == {
        "/ask", "/spot", "/identify", "/preview", "/v1/chat/completions"
    }  # fmt: skip
    assert {("get", "/grid"), ("get", "/neighbours")} <= allowed_routes
    assert ("get", "/export") not in allowed_routes


def test_owner_gets_private_facts_with_flag(start_shop, scripted_reader):
    owner, guest = start_shop(SHOP_CSV, "shop.kb", private=["supplier"])
    scripted_reader.set_script(relevance={"supplier": RELEVANT_LOGIT})
    for path in ("/ask", "/spot"):
        facts = owner.ask("Who is the supplier?", path=path, thing="A1").json()["facts"]
        assert {fact["object"] for fact in facts if fact.get("private")} == {SECRET}
    messages = [{"role": "user", "content": "Who is the supplier of A1?"}]
    assert "private fact" in owner.post("/v1/chat/completions", json={"messages": messages}).text
    facts = owner.get_json("/facts")["items"]
    assert {fact["relation"] for fact in facts if "private" in fact} == {"supplier"}
    assert SECRET not in owner.get("/export").text
    assert SECRET in owner.get("/export?include_private=true").text
    cell = {"id": "A1", "relation": "supplier", "old": [SECRET], "value": "Quito"}
    assert owner.put("/cell", json=cell).ok
    assert guest.get_triples(q="Quito") == []

    response = owner.upload_file(SHOP_CSV, reset_options=True)
    assert "'supplier' becomes public" in get_error(response)[1]
    assert owner.upload_file(SHOP_CSV, reset_options=True, confirm=True).ok
    assert guest.get_triples(q="Quito") == [("Mug", "supplier", "Quito")]


def test_correction_cannot_publish_private_column_of_read_only_file(start_server, tmp_path):
    (path := tmp_path / "costs.csv").write_text("name,maker,cost [private]\nMug,Holt,3\n")
    fact = {"subject": "Mug", "relation": "Cost", "object": "4"}
    status, message = get_error(start_server(path).post("/facts", json=fact))
    assert (status, "private relation" in message) == (409, True)
