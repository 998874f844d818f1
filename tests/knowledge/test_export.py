import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from vkmn.inputs.text import normalize_text
from vkmn.knowledge.formats import read_facts, read_upload
from vkmn.knowledge.formats.export import write_export
from vkmn.knowledge.store import KnowledgeBase


def get_contents(knowledge_base):
    return sorted(knowledge_base.things()), [
        (*fact[:3], fact.thing) for fact in knowledge_base.facts()
    ]


@pytest.fixture
def knowledge_base(tmp_path):
    (tmp_path / "vases.csv").write_text("name,maker\n" + "Vase,Amber\n" * 40)
    with KnowledgeBase() as knowledge_base:
        knowledge_base.add_files([tmp_path / "vases.csv"])
        yield knowledge_base


@pytest.mark.parametrize("filename", ["out.jsonl", "my facts.jpg, all.csv", "out.tsv"])
@pytest.mark.parametrize("has_extra_data", [False, True])
def test_export_round_trip_preserves_things(knowledge_base, tmp_path, filename, has_extra_data):
    if has_extra_data:
        (tmp_path / "more.csv").write_text("id,name,price\n1,Mug,=5\n2,Vase,7")
        knowledge_base.add_files([tmp_path / "more.csv"])
        knowledge_base.add("vase", "use", "flowers")
        knowledge_base.add("rug", "colour", "red")
        knowledge_base.add_names("Vase #7", ["a; b", "c|d\\", "-e"])
        knowledge_base.teach("Vase #7", [Image.new("L", (8, 8), 8 * shade) for shade in range(30)])
        knowledge_base.teach("No facts", Image.new("L", (8, 8)))
    assert knowledge_base.export(tmp_path / filename) == len(knowledge_base)
    with KnowledgeBase() as imported:
        assert imported.add_files([tmp_path / filename]).warnings == ()
        assert get_contents(imported) == get_contents(knowledge_base)
    expected = get_contents(knowledge_base)
    assert knowledge_base.add_files([tmp_path / filename]).added == 0
    assert get_contents(knowledge_base) == expected


def test_jsonl_row_has_id_only_for_thing(knowledge_base, tmp_path):
    knowledge_base.add("Vase #1", "price", "5")
    knowledge_base.add("rug", "colour", "red")
    knowledge_base.export(tmp_path / "out.jsonl")
    assert list(map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines()[-2:])) == [
        {"subject": "Vase", "relation": "price", "object": "5", "id": "Vase #1"},
        {"subject": "rug", "relation": "colour", "object": "red"},
    ]
    assert not (tmp_path / "out_photos").exists()


TEXT_FRAGMENTS = [*"=+-@'\",;|\t\n\\%_*\x1b a1é花", "\u200b", " OR ", "NA", "007"]
TEXTS = st.lists(st.sampled_from(TEXT_FRAGMENTS), max_size=4).map("".join).filter(str.strip)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(
    facts=st.lists(st.tuples(TEXTS, TEXTS, TEXTS), min_size=1, max_size=4),
    filename=st.sampled_from(["out.csv", "out.tsv", "out.jsonl"]),
    query=TEXTS,
)
def test_arbitrary_text_round_trips_and_is_searchable(tmp_path_factory, facts, filename, query):
    path = tmp_path_factory.getbasetemp() / filename
    with KnowledgeBase() as knowledge_base, KnowledgeBase() as imported:
        for fact in facts:
            knowledge_base.add(*fact)
        knowledge_base.export(path)
        imported.add_files([path])
        assert get_contents(imported) == get_contents(knowledge_base)
        assert set(imported.search(query)) == {
            fact
            for fact in imported.facts()
            if all(
                any(word in normalize_text(part) for part in fact[:3])
                for word in normalize_text(query).split()
            )
        }


def assert_table_round_trips(knowledge_base, path):
    knowledge_base.export(path, table=True)
    with KnowledgeBase() as imported:
        imported.add_files([path])
        assert list(map(sorted, get_contents(imported))) == list(
            map(sorted, get_contents(knowledge_base))
        )


@pytest.mark.parametrize("filename", ["out.csv", "out.xlsx"])
def test_table_export_round_trips(knowledge_base, tmp_path, filename):
    knowledge_base.add("vase", "use", "flowers")
    knowledge_base.add("Vase #2", "maker", "=Birch")
    knowledge_base.add("Total", "photo", "5")
    knowledge_base.add("rug", "size [name]", "rug.jpg")
    knowledge_base.add_names("Vase #7", ["a; b", "-e"])
    knowledge_base.teach("No facts", Image.new("L", (8, 8)))
    assert_table_round_trips(knowledge_base, tmp_path / filename)


@pytest.mark.parametrize("filename", ["out.csv", "out.jsonl", "out.xlsx"])
def test_markup_and_error_values_round_trip(tmp_path, filename):
    with KnowledgeBase() as knowledge_base, KnowledgeBase() as imported:
        for value in ("<b>Ayr</b>", "R&amp;D", "#N/A", "a < b & c"):
            knowledge_base.add("Jug", "mark", value)
        knowledge_base.export(tmp_path / filename)
        imported.add_files([tmp_path / filename])
        assert get_contents(imported) == get_contents(knowledge_base)


def test_table_export_has_original_columns(tmp_path):
    lines = ["SKU,name,Size,Price,Origin", "J1,Jug,,5,York", "U1,Urn,L,6,", "P1,Pot,S,007,"]
    (tmp_path / "shop.csv").write_text("\n".join(lines))
    with KnowledgeBase() as knowledge_base:
        knowledge_base.add_files([tmp_path / "shop.csv"])
        knowledge_base.export(tmp_path / "out.csv", table=True)
    assert (tmp_path / "out.csv").read_text().splitlines() == lines


def test_table_export_uses_stored_header(tmp_path):
    lines = ["No.,Price,Product,Notes,aka", "1,5,Jug,,ewer", "2,6,Urn,,"]
    file = read_upload("shop.csv", "\n".join(lines).encode())
    with KnowledgeBase() as knowledge_base:
        knowledge_base.update([file])
        contents = knowledge_base.facts(), knowledge_base.things(), knowledge_base.photo
        write_export(tmp_path / "out.csv", *contents, as_table=True, headers=[file.header])
    assert (tmp_path / "out.csv").read_text().splitlines() == lines


@pytest.mark.parametrize(
    ("filename", "as_table"), [("out.csv", True), ("out.csv", False), ("out.jsonl", False)]
)
def test_export_marks_private_relations(tmp_path, filename, as_table):
    facts = read_upload("shop.csv", b"name,Cost,price\nJug,2,5").facts
    write_export(
        tmp_path / filename, facts, [], bytes, as_table=as_table, private_relations=["cost"]
    )
    file = read_facts(tmp_path / filename)
    assert [fact[:3] for fact in file.facts] == [fact[:3] for fact in facts]
    assert file.private_relations == {"Cost"}


@pytest.mark.parametrize("as_table", [False, True])
def test_long_heading_and_many_aliases_round_trip(tmp_path, as_table):
    with KnowledgeBase() as knowledge_base, KnowledgeBase() as imported:
        knowledge_base.update([read_upload("a.csv", b"name," + b"h" * 10_005 + b"\nJug,5")])
        knowledge_base.add_names("Jug", [f"{'ewer ' * 20}{i}" for i in range(300)])
        knowledge_base.export(tmp_path / "out.csv", table=as_table)
        imported.add_files([tmp_path / "out.csv"])
        assert get_contents(imported) == get_contents(knowledge_base)


RESERVED_TEXTS = TEXTS | st.sampled_from(
    ["name", "id", "sku", "photo", "aliases", "relation", "value", "Total", "5", "a.jpg", "N/A"]
)


@settings(derandomize=True, max_examples=80, deadline=None, database=None)
@given(
    facts=st.lists(st.tuples(*[RESERVED_TEXTS] * 3), min_size=1, max_size=5),
    has_alias=st.booleans(),
)
def test_arbitrary_table_round_trips(tmp_path_factory, facts, has_alias):
    with KnowledgeBase() as knowledge_base:
        for fact in facts:
            knowledge_base.add(*fact)
        if has_alias:
            knowledge_base.add_names(facts[0][0], "ewer")
        assert_table_round_trips(knowledge_base, tmp_path_factory.getbasetemp() / "table.csv")
