import cProfile
import pstats
import shutil
import sqlite3
import zipfile
from pathlib import Path, PureWindowsPath

import openpyxl
import pytest
from PIL import Image

from vkmn import KnowledgeBase, VkmnError
from vkmn.knowledge.cached_data import compute_descriptor_key, compute_phrase_cache_key
from vkmn.knowledge.formats import Columns, read_upload
from vkmn.knowledge.storage.database import convert_file_uri
from vkmn.retrieval.collection import KnowledgeBaseCollection
from vkmn.utils.cache import DiskCache

BOWLS = "name,kiln,price\nBowl,Ash,7\nBowl,Elm,30"


@pytest.fixture
def knowledge_base(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("VKMN_CACHE", str(tmp_path / "cache"))
    with KnowledgeBase("a.kb", create=True) as knowledge_base:
        load_csv(knowledge_base, BOWLS)
        knowledge_base.teach("Bowl #1", Image.new("L", (8, 8)))
        yield knowledge_base


def load_csv(knowledge_base, text, filename="a.csv", **options):
    Path(filename).write_text(text)
    return knowledge_base.add_files(filename, **options)


def get_values(knowledge_base, id="Bowl #1"):
    return [fact.object for fact in knowledge_base.about(id) if fact.thing == id]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (BOWLS.replace("Ash,7", "Ash Works,8"), ["Ash Works", "8"]),
        (BOWLS.replace("30", "53").replace("7", "30"), ["Ash", "30"]),
        (BOWLS.replace("kiln,price", "oven,cost"), ["Ash", "7"]),
    ],
)
def test_redownloaded_copy_keeps_things(knowledge_base, text, expected):
    load_csv(knowledge_base, text, "a (1).csv")
    assert (get_values(knowledge_base), len(knowledge_base)) == (expected, 4)


def test_table_replaces_cells_of_restored_export(knowledge_base):
    knowledge_base.add("Bowl #1", "state", "chipped")
    knowledge_base.export("out.csv")
    with KnowledgeBase() as restored:
        restored.add_files("out.csv")
        assert load_csv(restored, BOWLS.replace("7", "8")).changed == 1
        assert get_values(restored) == ["Ash", "8", "chipped"]
        assert restored.things() == knowledge_base.things()


def test_uncertain_imports_are_refused(knowledge_base):
    with pytest.raises(VkmnError, match="--replaces"):
        load_csv(knowledge_base, "name,kiln,price\nBowl,Oak,1\nBowl,Fir,2", "b.csv")
    with pytest.raises(VkmnError, match="--yes"):
        load_csv(knowledge_base, "name,kiln,price\n")
    assert (knowledge_base.add_files("a.csv", dry_run=True).removed, len(knowledge_base)) == (4, 4)


def test_renamed_private_column_is_refused(knowledge_base):
    load_csv(knowledge_base, BOWLS, columns=Columns(private=["price"]))
    with pytest.raises(VkmnError, match="new column 'cost'"):
        load_csv(knowledge_base, BOWLS.replace("price", "cost"))


def test_rename_and_merge_survive_reload(knowledge_base):
    knowledge_base.rename("Bowl #1", "Café bowl")
    knowledge_base.merge("Bowl #1", "Bowl #2")
    load_csv(knowledge_base, BOWLS)
    assert [fact.object for fact in knowledge_base.search("cafe")] == ["Ash", "7"]


def test_removed_data_leaves_file_and_stays_removed(knowledge_base):
    load_csv(knowledge_base, BOWLS + "\nTureen,Hawthorn,9")
    assert knowledge_base.remove("Tureen") == 2
    assert load_csv(knowledge_base, BOWLS + "\nTureen,Hawthorn,9").added == 0
    assert not any(word in Path("a.kb").read_bytes().lower() for word in (b"tureen", b"hawthorn"))


def test_values_are_converted_or_refused(knowledge_base):
    assert knowledge_base.add("Bowl #1", "price", 7.5)
    assert get_values(knowledge_base) == ["Ash", "7.5"]
    for value in ("a\0b", "\ud800", None):
        with pytest.raises(VkmnError, match=r"NUL|Unicode|string or a number"):
            knowledge_base.add("rug", "mark", value)


def write_workbook(**sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for title, text in sheets.items():
        sheet = workbook.create_sheet(title)
        for line in text.splitlines():
            sheet.append(line.split(","))
    workbook.save("book.xlsx")


def test_reload_keeps_sheet(knowledge_base):
    write_workbook(Stock="name,wood\nStool,Oak")
    knowledge_base.add_files("book.xlsx")
    write_workbook(Orders="subject,relation,object\nAnn,owes,5", Stock="name,wood\nStool,Yew")
    result = knowledge_base.add_files("book.xlsx")
    assert (result.added, result.changed, result.removed) == (0, 1, 0)
    assert knowledge_base.count("Stool", "wood", "Yew") == 1


def test_moved_table_keeps_photos(knowledge_base):
    Image.new("L", (9, 9)).save("stool.png")
    load_csv(knowledge_base, "name,wood,photo\nStool,Oak,stool.png", "b.csv")
    things = knowledge_base.things()
    Path("stool.png").unlink()
    knowledge_base.add_files([Path(name).rename(f"new {name}") for name in ("a.csv", "b.csv")])
    assert (knowledge_base.things(), len(knowledge_base.sources())) == (things, 2)
    assert knowledge_base.remove_source("new b.csv").removed_photos == 1


@pytest.mark.parametrize("form", ["directory", "archive", "upload"])
def test_each_table_of_bundle_keeps_its_options(knowledge_base, form):
    columns = Columns(private=["cost"], skip=["note"])
    load_csv(knowledge_base, BOWLS, columns=Columns(rename={"kiln": "oven"}))
    load_csv(knowledge_base, "name,cost,note\nStool,3,x", "b.csv", columns=columns)
    Path("a.csv").write_text(BOWLS.replace("30", "31"))
    with zipfile.ZipFile("all.zip", "w") as archive:
        for name in ("a.csv", "b.csv"):
            archive.write(name)
            Path(name).unlink()
    shutil.unpack_archive("all.zip", "all")
    content = Path("all.zip").read_bytes() if form == "upload" else None
    sources = knowledge_base.read_source(
        "all" if form == "directory" else "all.zip", content=content
    )
    result = knowledge_base.update(sources)
    assert (result.added, result.changed, len(result.replaced)) == (0, 1, 2)
    assert {fact.relation for fact in knowledge_base.get_public_view().facts()} == {"oven", "price"}


def test_parsed_upload_replaces_upload_with_same_name(knowledge_base):
    knowledge_base.update([read_upload("menu.csv", b"name,price\nSoup,4")])
    result = knowledge_base.update([read_upload("menu.csv", b"name,price\nStew,6")])
    assert (result.added, result.removed) == (1, 1)


def test_first_reload_of_migrated_source_refuses_new_column(tmp_path):
    path = shutil.copy(Path(__file__).parent / "samples/format-3.sqlite", tmp_path)
    with KnowledgeBase(path) as migrated:
        makers = [fact.object for fact in migrated.facts() if fact.relation == "maker"]

        def upload_table(heading, **options):
            text = f"name,maker,{heading}\nVase,{makers[0]},2\nVase,{makers[1]},3"
            sources = migrated.read_source("shop.csv", content=text.encode(), **options)
            return migrated.update(sources)

        with pytest.raises(VkmnError, match=r"has 'cost'.* --skip"):
            upload_table("cost")
        assert upload_table("cost", columns=Columns(skip=["cost"])).added == 0
        assert upload_table("cost").added == 0
        assert upload_table("height", columns=Columns(private=["height"])).added == 2


def test_undo_refuses_earlier_or_undone_change(knowledge_base):
    with knowledge_base.group_edits() as change:
        knowledge_base.set("Bowl #1", "price", 8)
    load_csv(knowledge_base, BOWLS.replace("7", "9"))
    with pytest.raises(VkmnError, match="later change"):
        knowledge_base.undo(change.key)
    assert get_values(knowledge_base) == ["Ash", "9"]
    knowledge_base.undo()
    knowledge_base.undo(change.key)
    with pytest.raises(VkmnError, match="undone already"):
        knowledge_base.undo(change.key)
    assert get_values(knowledge_base) == ["Ash", "7"]


def test_undone_removal_keeps_link_to_file(knowledge_base):
    knowledge_base.remove_thing("Bowl #1")
    knowledge_base.undo()
    load_csv(knowledge_base, BOWLS.replace("7", "9"))
    assert get_values(knowledge_base) == ["Ash", "9"]


@pytest.mark.parametrize("index", [0, 4, 5], ids=["table", "triple", "manual"])
@pytest.mark.parametrize("is_replaced", [False, True])
def test_restored_fact_returns_to_its_source(knowledge_base, index, is_replaced):
    load_csv(knowledge_base, "subject,relation,object\nrug,pile,wool", "b.csv")
    knowledge_base.add("Bowl #1", "state", "chipped")
    facts = knowledge_base.facts()
    stated = knowledge_base.statements_of(fact := facts[index])
    instead = fact._replace(object="other") if is_replaced else None
    if instead:
        knowledge_base.replace(fact, instead)
    else:
        knowledge_base.remove_fact(fact)
    knowledge_base.add("lamp", "shade", "silk")
    knowledge_base.restore(fact, stated, instead)
    knowledge_base.add_files(["a.csv", "b.csv"])
    assert sorted(knowledge_base.facts()) == sorted([*facts, *knowledge_base.about("lamp")])
    assert knowledge_base.facts()[0] == facts[0]


def test_restore_refuses_stale_fact(knowledge_base):
    stated = knowledge_base.statements_of(fact := knowledge_base.facts()[1])
    knowledge_base.remove_fact(fact)
    load_csv(knowledge_base, BOWLS.replace("7", "9"))
    with pytest.raises(VkmnError, match="no longer states"):
        knowledge_base.restore(fact, stated)
    assert get_values(knowledge_base) == ["Ash", "9"]


def test_removed_photo_leaves_file(knowledge_base):
    (digest,) = knowledge_base.find_things("Bowl #1")[0].photos
    jpeg = knowledge_base.photo(digest)
    assert jpeg in Path("a.kb").read_bytes()
    knowledge_base.remove_photos("Bowl #1")
    assert jpeg not in Path("a.kb").read_bytes()


def test_purge_erases_replaced_value(knowledge_base):
    knowledge_base.set("Bowl #2", "kiln", "Hawthorn")
    knowledge_base.set("Bowl #2", "kiln", "Yew")
    assert b"Hawthorn" in Path("a.kb").read_bytes()
    knowledge_base.purge()
    assert b"hawthorn" not in Path("a.kb").read_bytes().lower()
    with pytest.raises(VkmnError, match="nothing to undo"):
        knowledge_base.undo()


def test_removal_deletes_cached_data(knowledge_base):
    (digest,) = knowledge_base.find_things("Bowl #1")[0].photos
    phrases, features = DiskCache("phrases-test"), DiskCache("features-test")
    keys = list(map(compute_phrase_cache_key, ["ash", "elm", "yew"]))
    phrases.get_or_compute(keys, lambda _: [b"<ash>", b"<elm>", b"<yew>"])
    features.get_or_compute([compute_descriptor_key("text", digest)], lambda _: [b"<label>"])
    Path("cache/indexes").mkdir()
    index_path = Path(f"cache/indexes/{knowledge_base.get_index_prefix()}-a.safetensors")
    index_path.touch()
    knowledge_base.set("Bowl #1", "price", 8)
    assert index_path.exists()
    knowledge_base.remove_thing("Bowl #1")
    knowledge_base.add("rug", "dye", "Yew")
    knowledge_base.undo()
    cached_bytes = phrases.path.read_bytes() + features.path.read_bytes()
    assert [t for t in (b"<ash>", b"<elm>", b"<yew>", b"<label>") if t in cached_bytes] == [
        b"<elm>"
    ]
    assert not index_path.exists()


def test_removed_subject_is_incremental_change_in_same_process(knowledge_base):
    cursor = knowledge_base.get_changes(None).cursor
    knowledge_base.remove_thing("Bowl #1")
    changes = knowledge_base.get_changes(cursor)
    assert (changes.is_full_snapshot, changes.facts) == (False, [])
    assert "bowl #1" in changes.changed_keys
    with KnowledgeBase("a.kb") as other:
        assert other.get_changes(cursor).is_full_snapshot
        assert other.get_changes(changes.cursor) is None


def test_public_view_of_collection_has_no_private_fact(knowledge_base):
    collection = KnowledgeBaseCollection(["a.kb"], [])
    (view,) = collection.get_public_view().knowledge_bases
    load_csv(knowledge_base, BOWLS, columns=Columns(private=["kiln"]))
    assert (view.search("ash"), get_values(view), len(view)) == ([], ["7"], 2)
    assert get_values(collection.editable_knowledge_base) == ["Ash", "7"]
    with pytest.raises(VkmnError, match="read-only"):
        view.add("rug", "pile", "wool")
    collection.editable_knowledge_base.close()


def test_uri_of_windows_share_has_no_authority():
    uri = convert_file_uri("file://nas/shop/a%20b.kb")
    assert uri == "file:////nas/shop/a%20b.kb"
    assert PureWindowsPath(uri.removeprefix("file://")).drive == r"\\nas\shop"
    assert convert_file_uri("file:///C:/a.kb") == "file:///C:/a.kb"


def test_old_sqlite_is_refused(monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(VkmnError, match=r"needs 3\.35 or later"):
        KnowledgeBase()


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"```csv\nname,wood\nStool,Oak\n```\nEnjoy, Ann", "footer in rows 4, 5"),
        (b"name,wood\nStool,Oak\n\nPrices include tax", "footer in row 4"),
        (b"name,wood,price\nStool,Oak,#N/A", "error values in row 2"),
        ("name,wood\nStool,Дубовая доска светлая".encode("cp1251"), "cp1251"),
    ],
)
def test_omissions_and_legacy_encodings_are_warnings(tmp_path, content, expected):
    (tmp_path / "a.csv").write_bytes(content)
    collection = KnowledgeBaseCollection([tmp_path / "a.csv"], [])
    with collection.editable_knowledge_base as knowledge_base:
        assert [fact[:2] for fact in knowledge_base.facts()] == [("Stool", "wood")]
    (warning,) = collection.warnings
    assert expected in warning


def test_hidden_column_is_warning(knowledge_base):
    write_workbook(Stock="name,wood,cost\nStool,Oak,3")
    workbook = openpyxl.load_workbook("book.xlsx")
    workbook.active.column_dimensions["C"].hidden = True
    workbook.save("book.xlsx")
    warnings = knowledge_base.add_files("book.xlsx").warnings
    assert warnings == ("book.xlsx: read without the hidden column 'cost'.",)


def test_reload_of_homonyms_is_linear_in_columns(knowledge_base):
    def count_reload_calls(column_count):
        header = ",".join(["name", *(f"part {i}" for i in range(column_count))])
        rows = [",".join(["Bowl", *(f"{n} x{i}" for i in range(column_count))]) for n in range(8)]
        with KnowledgeBase() as wide, cProfile.Profile() as profile:
            load_csv(wide, "\n".join([header, *rows]))
            profile.clear()
            edited_rows = [row.replace(f"{n} x{n},", "worn,") for n, row in enumerate(rows)]
            assert load_csv(wide, "\n".join([header, *edited_rows])).changed == 8
        return pstats.Stats(profile).total_calls

    assert count_reload_calls(160) < 5 * count_reload_calls(40)
