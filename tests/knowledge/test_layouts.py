"""Layout, name, id and private columns of tables, including shop exports."""

import pytest

from vkmn.knowledge.formats import Columns, read_facts, read_upload
from vkmn.knowledge.store import KnowledgeBase
from vkmn.utils.errors import VkmnError


@pytest.fixture
def read_csv(tmp_path):
    def write_and_read(text, **columns):
        (tmp_path / "shop.csv").write_text(text, encoding="utf-8")
        return read_facts(tmp_path / "shop.csv", columns=Columns(**columns))

    return write_and_read


def get_cells(file, id):
    return {fact.relation: fact.object for fact in file.facts if id in (fact.thing, fact.subject)}


LETTINGS = "name,property,value,agent\nAnn,barn,90000,Ito\nAnn,loft,70000,Roy"


@pytest.mark.parametrize("text", [LETTINGS, "item,relationship,value\nBrooch,aunt,40\nPen,son,9"])
def test_ambiguous_layout_raises(read_csv, text):
    with pytest.raises(VkmnError, match="--layout rows"):
        read_csv(text)
    with pytest.raises(VkmnError, match="Choose the layout") as error:
        read_upload("shop.csv", text.encode())
    assert "--" not in str(error.value)


@pytest.mark.parametrize(
    ("text", "layout", "first_triple", "is_reported"),
    [
        (LETTINGS, "rows", ("Ann", "property", "barn"), False),
        (LETTINGS, "triples", ("Ann", "barn", "90000"), False),
        ("name,property,value,agent\nAnn,barn,9,Ito", "", ("Ann", "property", "barn"), True),
        ("name,property,value,agent\nMug,price,9,Ito", "", ("Mug", "price", "9"), True),
        ("name,property,value\nMug,kiln,north", "", ("Mug", "kiln", "north"), False),
        ("pot,trait,detail\nMug,kiln,north", "triples", ("Mug", "kiln", "north"), True),
        ("name,relation,born\nAnn,aunt,1950", "rows", ("Ann", "relation", "aunt"), False),
        ("pot,kiln,firer\nMug,north,Ann", "rows", ("Mug", "kiln", "north"), False),
    ],
)
def test_layout_is_specified_or_inferred(read_csv, text, layout, first_triple, is_reported):
    file = read_csv(text, layout=layout)
    assert (file.facts[0][:3], bool(file.warnings)) == (first_triple, is_reported)


@pytest.mark.parametrize(
    ("text", "layout", "message"),
    [
        ("mug,maker,Amber\njug,maker,Holt", "triples", "not a header"),
        ("name,maker\nmug,Amber", "triples", "needs three columns"),
        ("name,maker\nmug,Amber", "grid", "'rows' or 'triples'"),
    ],
)
def test_inapplicable_layout_raises(read_csv, text, layout, message):
    with pytest.raises(VkmnError, match=message):
        read_csv(text, layout=layout)


@pytest.mark.parametrize(
    ("text", "expected_id", "is_reported"),
    [
        ("record,band,year,label\nDawn,Ayr,1971,Decca", "Dawn", True),
        ("sku,etching,year,subject\nE1,Dawn,1901,boats", "E1", True),
        ("Object ID,Object Number,Object Name,Title\n512,19.4,Print,Dawn", "19.4", True),
        ("Object Name,Title,Medium,Year\nDawn,,ink,1901", "Dawn", False),
        ("id,accession_number,artist,title\n4410,N07,Ayr,Dawn", "N07", False),
        ("Type,Brand,Model,Price\nLamp,Ayr,Dawn,5", "Dawn", True),
        ("Room,Maker,Model Name,Price\nHall,Ayr,Dawn,5", "Dawn", True),
        ("dc:identifier,dc:title,dc:creator\n7.1,Dawn,Ayr", "7.1", False),
        ("INV.ref,INV.asset_id,INV.name,INV.room\n,0-1,Dawn,Hall", "0-1", False),
        ("maker.name,maker.city,maker.born,title\nAyr,York,1850,Dawn", "Dawn", True),
        ("product,price\nDawn,5", "Dawn", False),
        ("country,capital\nDawn,Ayr", "Dawn", False),
    ],
)
def test_name_and_id_columns_are_inferred(read_csv, text, expected_id, is_reported):
    file = read_csv(text)
    assert (file.records[0].id, file.records[0].names) == (expected_id, ("Dawn",))
    assert any("--name-column" in warning for warning in file.warnings) == is_reported
    assert not any("--" in warning for warning in read_upload("a.csv", text.encode()).warnings)


@pytest.mark.parametrize("heading", ["previewUrl", "Photo"])
def test_url_column_is_relation(read_csv, heading):
    file = read_csv(f"name,{heading}\nJug,https://example.invalid/jug.jpg")
    assert get_cells(file, "Jug") == {heading: "https://example.invalid/jug.jpg"}
    assert (file.image_warning, file.records[0].images) == ("", ())


@pytest.mark.parametrize("placeholder", ["N/A", "n.a.", "-", "TBD", "0", "?", "none"])
@pytest.mark.parametrize("second_name", ["Jug", "Urn"])
def test_placeholder_id_does_not_merge_rows(read_csv, placeholder, second_name):
    file = read_csv(f"sku,name,price\n{placeholder},Jug,1\n{placeholder},{second_name},2\nB,Pot,3")
    assert [get_cells(file, record.id)["price"] for record in file.records] == ["1", "2", "3"]
    assert file.records[2].id == "B"
    assert "placeholder in rows 2, 3" in file.warnings[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [("sku,name,price\nJ1,,5", "'name' is empty"), ("sku,name,price", "no row below")],
)
def test_table_without_names_is_reported(read_csv, text, message):
    assert message in read_csv(text).warnings[0]


def test_zero_is_id_among_other_repeated_ids(read_csv):
    file = read_csv("id,name,colour\n0,Jug,red\n0,Jug,blue\n1,Pot,red\n1,Pot,tan")
    assert [record.id for record in file.records] == ["0", "1"]
    assert "repeated with other values in rows 3, 5" in file.warnings[0]


def test_removed_total_row_is_reported_by_import(tmp_path):
    (tmp_path / "a.csv").write_text("name,price\nJug,5\nTotal,5")
    with KnowledgeBase() as knowledge_base:
        (warning,) = knowledge_base.add_files([tmp_path / "a.csv"]).warnings
    assert "totals in row 3" in warning


SHOPIFY_ROWS = """
cap,Cap,Ayr,Colour,Red,'041,9,12,https://example.invalid/1.jpg
cap,,,,Blue,C-B,10,,https://example.invalid/2.jpg
cap,,,,,,,,https://example.invalid/3.jpg
bag,Bag,Roy,Title,Default Title,,30,,
tie,Tie,Ito,Size,S,T,5,,
tie,,,,L,T,6,,"""
SHOPIFY_HEADER = (
    "Handle,Title,Vendor,Option1 Name,Option1 Value,Variant SKU,Variant Price,"
    "Variant Compare At Price,Image Src"
)
NEW_SHOPIFY_HEADER = (
    "URL handle,Title,Vendor,Option1 name,Option1 value,SKU,Price,Compare-at price,"
    "Product image URL"
)


@pytest.mark.parametrize("header", [SHOPIFY_HEADER, NEW_SHOPIFY_HEADER])
def test_shopify_variants_inherit_product_cells(read_csv, header):
    headings = header.split(",")
    file = read_csv(header + SHOPIFY_ROWS, skip=[headings[0]])
    assert [record.id for record in file.records] == ["041", "C-B", "Bag", "Tie #1", "Tie #2"]
    assert file.records[1].names == ("Cap",)
    assert get_cells(file, "C-B") == {
        "Vendor": "Ayr",
        "Colour": "Blue",
        headings[5]: "C-B",
        headings[6]: "10",
        headings[8]: "https://example.invalid/1.jpg",
    }
    assert get_cells(file, "Bag") == {"Vendor": "Roy", headings[6]: "30"}
    assert len(file.warnings) == 1
    assert "is repeated in rows 6, 7" in file.warnings[0]


def test_shopify_total_row_is_removed(read_csv):
    assert len(read_csv(f"{SHOPIFY_HEADER}{SHOPIFY_ROWS}\nTotal,,,,,,60,,").records) == 5


@pytest.mark.parametrize("parent", ["cap", "id:310"])
def test_woocommerce_variations_inherit_parent_cells(read_csv, parent):
    file = read_csv(
        "ID,Type,SKU,Name,Description,Weight (kg),Tax class,Sale price,Regular price,Parent,"
        "Attribute 1 name,Attribute 1 value(s),Attribute 2 name,Attribute 2 value(s)\n"
        '310,variable,cap,Cap,Soft\\nWarm,0.2,low,4,,,Fabric,Wool,Colour,"Red, Tan"\n'
        f"311,variation,cap-red,Cap - Red,,,parent,,9,{parent},Colour,Red,,"
    )
    assert get_cells(file, "cap-red") == {
        "ID": "311",
        "Type": "variation",
        "SKU": "cap-red",
        "Description": "Soft\nWarm",
        "Weight (kg)": "0.2",
        "Tax class": "low",
        "Regular price": "9",
        "Parent": parent,
        "Colour": "Red",
        "Fabric": "Wool",
    }


def test_cell_limit_applies_to_imported_columns(read_csv):
    text = f"name,price,dump\nJug,5,{'a' * 10_001}"
    with pytest.raises(VkmnError, match=r"row 2: .*'dump' is over 10,000 .*--skip"):
        read_csv(text)
    assert get_cells(read_csv(text, skip=["dump"]), "Jug") == {"price": "5"}
    file = read_csv(text.replace("dump", "Description"))
    assert get_cells(file, "Jug")["Description"] == "a" * 9_999 + "…"
    assert "row 2 was truncated" in file.warnings[0]


@pytest.mark.parametrize(("skip", "expected"), [("cost", ["5"]), ("#3", ["1", "5"])])
def test_repeated_heading_is_skipped(read_csv, skip, expected):
    file = read_csv("name,cost,cost,price\nJug,1,2,5", skip=[skip])
    assert [fact.object for fact in file.facts] == expected


COSTS = "sku,name,Cost,price,aliases\nJ1,Jug,2,5,ewer"


@pytest.mark.parametrize(
    ("text", "columns", "expected"),
    [
        (COSTS, {"private": ["cost"]}, {"Cost"}),
        (COSTS, {"private": ["paid"], "rename": {"Cost": "paid"}}, {"paid"}),
        (COSTS, {"private": ["Cost"], "rename": {"Cost": "paid"}}, {"paid"}),
        (COSTS, {"private": ["Cost"], "skip": ["Cost"]}, set()),
        (COSTS.replace("Cost", "Cost [private]"), {}, {"Cost"}),
        ("subject,relation,object\nJug,Cost,2\nJug,price,5", {"private": ["cost"]}, {"Cost"}),
        (SHOPIFY_HEADER + SHOPIFY_ROWS, {"private": ["Option1 Value"]}, {"Colour", "Size"}),
    ],
)
def test_private_headings_resolve_to_relations(read_csv, text, columns, expected):
    assert read_csv(text, **columns).private_relations == expected


@pytest.mark.parametrize(
    ("heading", "message"),
    [("margin", "no column 'margin'"), ("sku", "ids"), ("name", "names"), ("aliases", "names")],
)
def test_invalid_private_heading_raises(read_csv, heading, message):
    with pytest.raises(VkmnError, match=message):
        read_csv(COSTS, private=[heading])
