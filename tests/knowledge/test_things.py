from itertools import permutations
from pathlib import Path

import pytest
from PIL import Image

from vkmn.knowledge.facts import Fact, Thing
from vkmn.knowledge.formats import Columns, read_upload
from vkmn.knowledge.store import EditResult, KnowledgeBase
from vkmn.utils.errors import VkmnError

RED_IMAGE, BLUE_IMAGE = (Image.new("RGB", (8, 8), color) for color in ("red", "blue"))
VASES_CSV = "name,maker,price\nVase,Amber,5\nVase,Birch,5\nVase,Cedar,9"
SKUS_CSV = "SKU,name,maker\nA1,Vase,Amber\nA2,Vase,Birch\nA3,Mug,Cedar"


@pytest.fixture
def knowledge_base(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    RED_IMAGE.save("red.png")
    BLUE_IMAGE.save("blue.png")
    with KnowledgeBase() as knowledge_base:
        yield knowledge_base


def import_csv(knowledge_base, text, filename="shop.csv", **options):
    Path(filename).write_text(text, encoding="utf-8")
    return knowledge_base.add_files([filename], **options)


def get_subjects_by_value(knowledge_base, relation):
    return {
        f.object: (f.subject, f.thing) for f in knowledge_base.facts() if f.relation == relation
    }


def summarize_things(knowledge_base):
    return sorted((thing.id, thing.names, len(thing.photos)) for thing in knowledge_base.things())


def test_identical_rows_become_separate_things(knowledge_base):
    assert import_csv(
        knowledge_base, "name,maker\n" + "Vase,Amber\n" * 40 + "Mug,Birch"
    ) == EditResult(41, 0)
    assert knowledge_base.things() == [Thing(f"Vase #{n}", ("Vase",), ()) for n in range(1, 41)]
    assert knowledge_base.facts()[39:] == [
        Fact("Vase", "maker", "Amber", "shop.csv:41", "Vase #40"),
        Fact("Mug", "maker", "Birch", "shop.csv:42", ""),
    ]


def test_homonyms_across_files_stay_distinct(knowledge_base):
    import_csv(knowledge_base, "name,maker\nVase,Damson", "a.csv")
    assert (
        "Several things are called 'Vase'"
        in import_csv(knowledge_base, VASES_CSV, "b.csv", replaces="none").warnings[0]
    )
    assert (
        len({thing for _, thing in get_subjects_by_value(knowledge_base, "maker").values()} - {""})
        == 4
    )


def test_fact_subject_resolves_by_id_or_currently_unique_name(knowledge_base):
    for subject, value in [("a2", "by id"), ("MUG", "by name"), ("vase", "of all")]:
        knowledge_base.add(subject, "note", value)
    import_csv(knowledge_base, SKUS_CSV)
    notes = {"by id": ("Vase", "A2"), "by name": ("Mug", "A3"), "of all": ("vase", "")}
    assert get_subjects_by_value(knowledge_base, "note") == notes
    assert not knowledge_base.add("Mug", "maker", "cedar")  # the same fact as A3's
    import_csv(knowledge_base, SKUS_CSV + "\nA4,Mug,Damson")
    assert get_subjects_by_value(knowledge_base, "note") == notes


def test_deleted_thing_fact_is_not_reassigned_to_homonym(knowledge_base):
    import_csv(knowledge_base, SKUS_CSV)
    knowledge_base.update(manual_facts=[Fact("Vase", "state", "chipped", "added", "A1")])
    import_csv(knowledge_base, SKUS_CSV.replace("A1,Vase,Amber\n", ""))
    assert get_subjects_by_value(knowledge_base, "state") == {"chipped": ("Vase", "A1")}


STEPS = {
    "catalog": lambda kb: import_csv(kb, SKUS_CSV),
    "prices": lambda kb: import_csv(kb, "sku,price\nA1,5\na3,7", "prices.csv"),
    "triples": lambda kb: import_csv(kb, "subject,relation,object\nA2,state,new", "t.csv"),
    "images": lambda kb: import_csv(kb, "image,name\nred.png,mug\nblue.png,Mug", "photos.csv"),
    "by id": lambda kb: kb.teach("A2", BLUE_IMAGE),
}


@pytest.mark.usefixtures("knowledge_base")  # for its image files
def test_sources_merge_in_any_order():
    for order in permutations(STEPS):
        with KnowledgeBase() as knowledge_base:
            for step in order:
                STEPS[step](knowledge_base)
            things = [
                (id.upper(), names, image_count)
                for id, names, image_count in summarize_things(knowledge_base)
            ]
            assert sorted(things) == [
                ("A1", ("Vase",), 0),
                ("A2", ("Vase",), 1),
                ("A3", ("Mug",), 2),
            ]
            assert get_subjects_by_value(knowledge_base, "price")["7"][0] == "Mug"
            assert get_subjects_by_value(knowledge_base, "state") == {"new": ("Vase", "A2")}
            assert len(knowledge_base) == 9


def test_alias_table_merges_with_catalog_by_id(knowledge_base):
    import_csv(knowledge_base, "sku,aliases\nA1,Urn", "names.csv")
    import_csv(knowledge_base, SKUS_CSV)
    assert summarize_things(knowledge_base)[0] == ("A1", ("Vase", "Urn"), 0)


@pytest.mark.parametrize("first_step", [0, 1])
@pytest.mark.parametrize(("text", "id"), [(SKUS_CSV, "A3"), ("name,maker\nMug,Cedar", "Mug")])
def test_teach_and_import_commute(knowledge_base, first_step, text, id):
    steps = [
        lambda: knowledge_base.teach("mug", RED_IMAGE),
        lambda: import_csv(knowledge_base, text),
    ]
    steps[first_step]()
    steps[1 - first_step]()
    assert (id, ("Mug",), 1) in summarize_things(knowledge_base)
    assert get_subjects_by_value(knowledge_base, "maker")["Cedar"] == ("Mug", id)


def test_taught_name_stops_being_id_when_ambiguous(knowledge_base):
    knowledge_base.teach("Vase", RED_IMAGE)
    import_csv(knowledge_base, VASES_CSV)
    knowledge_base.add("Vase", "use", "flowers")
    assert get_subjects_by_value(knowledge_base, "use") == {"flowers": ("Vase", "")}
    assert [thing.id for thing in knowledge_base.things() if thing.photos] == ["Vase #4"]


@pytest.mark.parametrize(
    ("other_text", "options", "thing_count"),
    [
        ("id,name,maker\n1,Vase,Birch", {}, 2),
        ("id,price\n1,5", {}, 2),
        ("sku,name,maker\n1,Saw,Birch", {}, 2),
        ("id,price\n1,5", {"columns": Columns(id="id")}, 1),
        ("product id,price\n1,5", {}, 1),
    ],
)
def test_row_number_ids_are_scoped_to_file(knowledge_base, other_text, options, thing_count):
    import_csv(knowledge_base, "id,name,maker\n1,Vase,Amber")
    result = import_csv(knowledge_base, other_text, "other.csv", replaces="none", **options)
    assert [thing.id for thing in knowledge_base.things()] == ["1", "other:1"][:thing_count]
    assert len(result.warnings) == thing_count - 1
    revision = knowledge_base.revision
    assert import_csv(knowledge_base, other_text, "other.csv", **options)[:2] == (0, 0)
    assert knowledge_base.revision == revision


def test_teach_deduplicates_images_and_rejects_invalid_input(knowledge_base):
    import_csv(knowledge_base, VASES_CSV)
    with pytest.raises(VkmnError, match=r"3 things are called 'vase'.*'Vase #1', 'Vase #2'"):
        knowledge_base.teach("vase", RED_IMAGE)
    revision = knowledge_base.revision
    thing = knowledge_base.teach("vase #2", [RED_IMAGE, "red.png", BLUE_IMAGE])
    assert (thing.id, len(thing.photos), knowledge_base.revision) == ("Vase #2", 2, revision + 1)
    assert knowledge_base.teach("Vase #2", knowledge_base.photo(thing.photos[0])) == thing
    assert knowledge_base.revision == revision + 1
    with pytest.raises(VkmnError, match=r"lost\.png"):
        knowledge_base.teach("Jug", [RED_IMAGE, "lost.png"])
    assert knowledge_base.find_things("Jug") == []


def test_reimport_replaces_file_images_and_keeps_taught_images(knowledge_base):
    import_csv(knowledge_base, "name,maker,photo\nMug,Amber,red.png")
    red_digest, taught_digest = knowledge_base.teach("Mug", Image.new("RGB", (8, 8))).photos
    Path("red.png").unlink()
    assert (
        "red.png" in import_csv(knowledge_base, "name,maker,photo\nMug,Amber,red.png").warnings[0]
    )
    assert knowledge_base.things()[0].photos == (red_digest, taught_digest)
    import_csv(knowledge_base, "name,maker,photo\nMug,Amber,blue.png")
    (thing,) = knowledge_base.things()
    assert (len(thing.photos), thing.photos[0]) == (2, taught_digest)
    with pytest.raises(VkmnError, match="no photo"):
        knowledge_base.photo(red_digest)


def test_aliases_are_imported_added_and_removed(knowledge_base):
    import_csv(
        knowledge_base,
        "name,Also known as,maker\nMug,cup; beaker | Mug,Amber\nCup,,Birch\nJug,,Cedar",
    )
    assert summarize_things(knowledge_base) == [
        ("Cup #1", ("Cup",), 0),
        ("Mug", ("Mug", "cup", "beaker"), 0),
    ]
    assert knowledge_base.add_names("jug", "pitcher") == Thing("Jug", ("Jug", "pitcher"), ())
    knowledge_base.add("Pitcher", "holds", "milk")
    assert get_subjects_by_value(knowledge_base, "holds") == {"milk": ("Jug", "Jug")}
    knowledge_base.remove_name("Jug", "PITCHER")
    assert get_subjects_by_value(knowledge_base, "holds") == {"milk": ("Pitcher", "")}
    with pytest.raises(VkmnError, match="not a name that was added"):
        knowledge_base.remove_name("Mug", "beaker")
    with pytest.raises(VkmnError, match="no thing 'jig'"):
        knowledge_base.add_names("jig", ["ewer"])


def test_removal_deletes_image_only_when_unreferenced(knowledge_base):
    import_csv(knowledge_base, VASES_CSV)
    red_digest, blue_digest = knowledge_base.teach("Vase #1", [RED_IMAGE, BLUE_IMAGE]).photos
    knowledge_base.teach("Jug", RED_IMAGE)
    assert knowledge_base.remove_photos("Vase #1", [blue_digest]) == 1
    assert knowledge_base.remove_thing("Vase #1") == 2
    assert knowledge_base.photo(red_digest)  # the jug has it too
    assert knowledge_base.remove_photos("Jug") == 1
    assert [thing.id for thing in knowledge_base.things()] == ["Vase #2", "Vase #3"]
    with pytest.raises(VkmnError, match="no photo"):
        knowledge_base.photo(red_digest)


def test_fact_edit_affects_only_its_thing(knowledge_base):
    import_csv(knowledge_base, VASES_CSV)
    first, second = knowledge_base.search("price 5")
    knowledge_base.replace(first, first._replace(object="6"))
    assert get_subjects_by_value(knowledge_base, "price")["6"] == ("Vase", "Vase #1")
    for old, new in [(first, second), (second, second._replace(object=" "))]:
        with pytest.raises(VkmnError, match=r"no longer|empty"):
            knowledge_base.replace(old, new)
    assert (knowledge_base.remove_fact(second), knowledge_base.remove_fact(second)) == (True, False)
    knowledge_base.update(manual_facts=[second])
    assert knowledge_base.count("Vase #2") == 2
    assert knowledge_base.remove("vase", "price") == 3


def test_queries_match_ids_and_names_and_paginate(knowledge_base):
    import_csv(knowledge_base, SKUS_CSV)
    knowledge_base.add("shelf", "holds", "A1")
    knowledge_base.add("vase", "use", "flowers")
    assert [fact.object for fact in knowledge_base.about("a1")] == ["A1", "Amber", "flowers", "A1"]
    assert [fact.thing for fact in knowledge_base.search("vase birch")] == ["A2"]
    all_matches = knowledge_base.search("vase")
    assert len(all_matches) == 5
    assert (
        knowledge_base.search("vase", 2) + knowledge_base.search("vase", 9, offset=2) == all_matches
    )
    assert [thing.id for thing in knowledge_base.find_things("VASE")] == ["A1", "A2"]
    assert [thing.id for thing in knowledge_base.search_things("as", offset=1)] == ["A2"]


def test_upload_is_identified_by_filename(knowledge_base):
    knowledge_base.update([read_upload("C:\\Desktop\\shop.csv", b"name,price\nMug,5")])
    knowledge_base.update([read_upload("../shop.csv", b"name,price\nMug,6")])
    assert knowledge_base.facts() == [Fact("Mug", "price", "6", "shop.csv:2")]
    assert knowledge_base.sources() == [("upload:shop.csv", 1)]
    with pytest.raises(VkmnError, match=r"^bad\.csv, row 2"):
        read_upload("bad.csv", b"name,price\n,5")
    import_csv(knowledge_base, VASES_CSV)
    with pytest.raises(VkmnError, match="No source"):
        knowledge_base.remove_source("other.csv")
    assert knowledge_base.remove_source("upload:shop.csv") == EditResult(0, 1)
    assert knowledge_base.remove_source("shop.csv") == EditResult(0, 6)
    assert knowledge_base.things() == knowledge_base.sources() == []
