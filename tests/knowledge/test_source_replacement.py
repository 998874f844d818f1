"""Which source a file replaces, and what a replacement must not remove or expose."""

from pathlib import Path

import pytest
from PIL import Image

from vkmn import KnowledgeBase
from vkmn.knowledge.formats import Columns
from vkmn.knowledge.store import AmbiguousSourceError, ConfirmationRequiredError, StoredOptionsError

PRICES = "sku,name,maker,unit price\nA1,Mug,Amber,4\nA2,Jug,Birch,9\nA3,Urn,Cedar,20"
NEW_PRICES = PRICES.replace("20", "25")
STOCK = "sku,name,maker,quantity\nA1,Mug,Amber,61\nA2,Jug,Birch,62\nA3,Urn,Cedar,63"


@pytest.fixture
def knowledge_base(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("VKMN_CACHE", str(tmp_path / "cache"))
    with KnowledgeBase("a.kb", create=True) as knowledge_base:
        yield knowledge_base


@pytest.fixture(params=["path", "upload"])
def import_csv(request, knowledge_base):
    def import_text(text, filename="north.csv", **options):
        Path(filename).write_text(text)
        content = text.encode() if request.param == "upload" else None
        sources = knowledge_base.read_source(filename, content=content, **options)
        return knowledge_base.update(sources)

    return import_text


def get_cells(knowledge_base, id):
    return [fact[1:3] for fact in knowledge_base.facts() if fact.thing == id]


@pytest.mark.parametrize(
    ("text", "filename"),
    [
        (NEW_PRICES, "south.csv"),
        (PRICES.rpartition("\n")[0], "window.csv"),
        (STOCK, "north (1).csv"),
        ("sku,name,cost\nA1,Mug,1\nA2,Jug,2\nA3,Urn,3", "north (1).csv"),
    ],
    ids=["other branch", "subset", "other column", "no common column"],
)
def test_similar_file_does_not_replace_source(import_csv, text, filename):
    import_csv(PRICES)
    with pytest.raises(AmbiguousSourceError):
        import_csv(text, filename)


@pytest.mark.parametrize(
    ("text", "filename"),
    [
        (PRICES, "backup.csv"),
        (NEW_PRICES, "north v2.csv"),
        (NEW_PRICES, "north_2027-01-09.csv"),
        (NEW_PRICES.replace("maker", "pottery") + "\nA4,Cup,Elm,2", "north (1).csv"),
    ],
)
def test_copy_replaces_source(import_csv, text, filename):
    import_csv(PRICES)
    assert len(import_csv(text, filename).replaced) == 1


def test_separate_branches_reload_without_options(import_csv):
    import_csv(PRICES)
    import_csv(NEW_PRICES, "south.csv", replaces="none")
    (replaced,) = import_csv(PRICES.replace("20", "26"), "south.csv").replaced
    assert replaced.endswith("south.csv")


def test_similarity_is_judged_with_stored_options(import_csv):
    text = "name,caption,cost,year,room\nx1,Mug,3,1901,East\nx2,Jug,5,1902,West"
    import_csv(text, columns=Columns(name="caption", skip=["cost", "name"]))
    with pytest.raises(AmbiguousSourceError):
        import_csv(text.replace("West", "Attic"), "south.csv")


@pytest.mark.parametrize("option", ["skip", "private"])
def test_repeated_option_does_not_expose_renamed_column(knowledge_base, import_csv, option):
    import_csv(PRICES, columns=Columns(**{option: ["maker", "unit price"]}))
    renamed = PRICES.replace("maker", "supplier")
    with pytest.raises(StoredOptionsError, match="new column 'supplier'"):
        import_csv(renamed, columns=Columns(**{option: ["unit price"]}))
    import_csv(renamed, columns=Columns(**{option: ["supplier"]}))
    import_csv(PRICES)
    assert get_cells(knowledge_base.get_public_view(), "A1") == [("sku", "A1")]


def test_column_dropped_earlier_does_not_block_new_column(import_csv):
    import_csv(PRICES, columns=Columns(skip=["maker"]))
    import_csv("sku,name,unit price\nA1,Mug,4\nA2,Jug,9\nA3,Urn,20")
    assert import_csv("sku,name,unit price,glaze\nA1,Mug,4,red\nA2,Jug,9,\nA3,Urn,20,").added == 1


def test_newly_skipped_column_leaves_file(knowledge_base, import_csv):
    import_csv(PRICES)
    import_csv(PRICES, columns=Columns(skip=["maker"]))
    assert b"birch" not in Path("a.kb").read_bytes().lower()
    knowledge_base.undo()
    assert knowledge_base.count(relation="maker") == 3


def test_respelled_heading_keeps_overrides(knowledge_base, import_csv):
    import_csv(PRICES)
    knowledge_base.set("A1", "unit price", 5)
    knowledge_base.remove("A2", "unit price")
    assert not import_csv(PRICES.replace("unit price", "Unit_Price")).conflicts
    prices = [(f.subject, f.object) for f in knowledge_base.facts() if f.relation == "Unit_Price"]
    assert (prices, len(knowledge_base)) == ([("Mug", "5"), ("Urn", "20")], 8)


def test_dropped_photo_column_needs_confirmation(knowledge_base):
    for size in (8, 9):
        Image.new("L", (size, size)).save(f"{size}.png")
    Path("a.csv").write_text("name,price,photo\nMug,4,8.png\nJug,9,9.png")
    knowledge_base.add_files("a.csv")
    Path("a.csv").write_text("name,price\nMug,4\nJug,9")
    with pytest.raises(ConfirmationRequiredError, match="2 photos removed"):
        knowledge_base.add_files("a.csv")


@pytest.mark.parametrize(
    ("rows", "expected_price"),
    [
        ("Bowl,8 Mug,3 Bowl,30", "8"),
        ("Cup,1 Bowl,8 Bowl,30 Mug,3", "8"),
        ("Bowl,8 Mug,4 Bowl,33", "8"),
        ("Mug,3 Bowl,30 Bowl,12", None),  # the first was deleted, and another appended
        ("Bowl,33 Bowl,8 Mug,3", None),  # reordered
    ],
)
def test_homonym_with_one_column_keeps_manual_fact(
    knowledge_base, import_csv, rows, expected_price
):
    import_csv("name,price\nBowl,7\nMug,3\nBowl,30")
    knowledge_base.add("Bowl #1", "state", "chipped")
    text = "\n".join(["name,price", *rows.split()])
    knowledge_base.update(
        knowledge_base.read_source("north.csv", content=text.encode()), confirm=True
    )
    cells = dict(get_cells(knowledge_base, "Bowl #1"))
    assert (cells["state"], cells.get("price")) == ("chipped", expected_price)
