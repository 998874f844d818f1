import pytest

from vkmn.knowledge.formats import Columns, Selection, read_facts
from vkmn.utils.errors import VkmnError


@pytest.fixture
def read_csv(tmp_path):
    def write_and_read(text, *selection, **columns):
        (tmp_path / "shop.csv").write_text(text.replace("/", "\n"), encoding="utf-8")
        return read_facts(tmp_path / "shop.csv", *selection, columns=Columns(**columns))

    return write_and_read


def get_triples(file):
    return [fact[:3] for fact in file.facts]


@pytest.mark.parametrize(
    "heading", ["ID", "SKU", "Accession Number", "Inventory No.", "code", "item_id", "Cat #"]
)
def test_id_column_also_yields_fact(read_csv, heading):
    file = read_csv(f"Title,Maker,{heading}/Vase,Amber,007/Vase,Birch,1990.2")
    assert [record.id for record in file.records] == ["007", "1990.2"]
    assert file.facts[1] == ("Vase", heading, "007", "shop.csv:2", "007")
    assert f"ids from {heading!r}" in file.description


@pytest.mark.parametrize(
    ("text", "expected_ids"),
    [
        ("No.,name,maker/1,Vase,A/2,Vase,B", "1 2"),
        ("id,name,maker/1.0,Vase,A/2.0,Vase,B", "1 2"),
        (",maker,price/Mug,A,5/Jug,B,6", "Mug Jug"),
        ("image,name,Remarks/a.jpg,Mug,new", "Mug"),
        ("#,sku,name,maker/1,X,Vase,A/2,Y,Vase,B", "X Y"),
        ("sku,name,maker/X,Vase,A/,Vase,B/x,Vase,C", "X Vase_#1"),
        ("sku,name,maker/X,Vase,A/X,Mug,B", "Vase Mug"),
        ("name,maker id,phone number/Vase,X,1/Vase,Y,2", "Vase_#1 Vase_#2"),
        ("code,name,maker/X,Vase,A/X,Vase,B", "Vase_#1 Vase_#2"),
        (",name,maker/0,Vase,A/1,Vase,B", "Vase_#1 Vase_#2"),
        ("name,maker/Vase,A/Vase,B/Vase #1,C", "Vase_#2 Vase_#3 Vase_#1"),
        ("name,photo/Vase,a.jpg/vase,b.jpg", "Vase"),
        ("id,subject,relation,object/1,Vase,maker,A/2,Vase,price,5", ""),
        ("id,subject,relation,object/X,Vase,maker,A/X,Vase,price,5/Y,Vase,maker,B", "X Y"),
    ],
)
def test_rows_are_grouped_by_inferred_id(read_csv, text, expected_ids):
    assert [
        record.id.replace(" ", "_") for record in read_csv(text).records
    ] == expected_ids.split()


@pytest.mark.parametrize(("heading", "subject"), [("Common name", "Ivy"), ("Artist name", "A1")])
def test_name_column_is_inferred_after_id_column(read_csv, heading, subject):
    assert read_csv(f"sku,{heading},price,height/A1,Ivy,5,9").facts[0].subject == subject


def test_inconsistent_id_column_is_reported(read_csv):
    text = "sku,name,maker/X,Vase,A/X,Mug,B"
    assert "no ids from 'sku'" in read_csv(text).description
    assert read_csv(text, id="SKU").records[0].names == ("Vase", "Mug")


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("Shelf,Pot,By/3,Mug,Amber", {"name": "pot", "rename": {"by": "maker"}, "skip": ["shelf"]}),
        (
            "Part,Aspect,Value/Mug,maker,Amber",
            {"rename": {"Part": "subject", "Aspect": "relation"}},
        ),
        ("Part,property,value/Mug,maker,Amber", {"name": "Part"}),
        ("name,maker,image/Mug,Amber,none", {"skip": ["image"]}),
    ],
)
def test_column_mapping_overrides_roles(read_csv, text, columns):
    file = read_csv(text, **columns)
    assert (get_triples(file), file.image_warning) == ([("Mug", "maker", "Amber")], "")


def test_name_as_id_merges_homonyms(read_csv):
    file = read_csv("animal,eats/cow,grass/cow,hay; clover", id="animal", name="animal")
    assert [record.id for record in file.records] == ["cow"]
    assert get_triples(file) == [("cow", "eats", "grass"), ("cow", "eats", "hay; clover")]


@pytest.mark.parametrize(
    "footer",
    ["Total,,,12", ",TOTAL:,,$12.00", "Grand total,,-,EUR 12", ",Sum,,12 kg/Prices include VAT,,,"],
)
def test_total_row_is_removed(read_csv, footer):
    file = read_csv(f"sku,name,maker,price/A1,Mug,Amber,5/A2,Jug,Holt,7/{footer}")
    assert [(fact.subject, fact.object) for fact in file.facts if fact.relation == "price"] == [
        ("Mug", "5"),
        ("Jug", "7"),
    ]
    assert "without the totals in row 4" in file.description


def test_subtotal_rows_are_removed(read_csv):
    file = read_csv("name,price/Mug,5/Subtotal,5/Jug,7/Subtotal,7/Total,12")
    assert get_triples(file) == [("Mug", "price", "5"), ("Jug", "price", "7")]


@pytest.mark.parametrize(
    "text",
    [
        "name,price/Total,5/Mug,7",
        "name,price/Total,5",
        "name,year/Alien,1979/Total Recall,1990",
        "name,maker,price/Mug,Amber,7/Total,BBC,5",
        "name,sku,price/Mug,1,7/Total,2,5",
        "subject,relation,object/mug,maker,Amber/total,2024,5",
    ],
)
def test_thing_named_total_is_retained(read_csv, text):
    assert any(fact.subject.lower().startswith("total") for fact in read_csv(text).facts)


def test_selection_filters_by_relation_and_weight(read_csv):
    text = "subject,relation,object,weight/a,UsedFor,b,1/c,UsedFor,d,2.5/e,IsA,f,3"
    selection = Selection(relations=("used for",), min_weight=2)
    assert get_triples(read_csv(text, selection)) == [("c", "UsedFor", "d")]


@pytest.mark.parametrize(
    ("selection", "columns", "message"),
    [
        (Selection(), {"skip": ["cost"]}, "no column 'cost'. Choose from 'name', 'maker'"),
        (Selection(), {"skip": ["maker"]}, "no column of facts"),
        (Selection(relations=("price",)), {}, "relation 'price'. Choose from maker"),
        (Selection(min_weight=1), {}, "no weight or count column"),
    ],
)
def test_inapplicable_option_raises(read_csv, selection, columns, message):
    with pytest.raises(VkmnError, match=message):
        read_csv("name,maker/Mug,Amber", selection, **columns)
