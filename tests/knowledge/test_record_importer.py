"""Reimporting an edited file preserves each row's id and taught images."""

from contextlib import suppress
from pathlib import Path
from random import Random

import pytest
from PIL import Image

from vkmn.inputs.text import normalize_text
from vkmn.knowledge.store import KnowledgeBase
from vkmn.utils.errors import VkmnError

RED_IMAGE = Image.new("RGB", (8, 8), "red")


@pytest.fixture(autouse=True)
def _use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def import_csv(knowledge_base, text):
    Path("shop.csv").write_text(text.replace(" ", "\n"))
    return knowledge_base.add_files(["shop.csv"], confirm=True)


def get_rows_with_images(knowledge_base):
    ids = [thing.id for thing in knowledge_base.things() if thing.photos]
    return {int(fact.source.split(":")[1]) for fact in knowledge_base.facts() if fact.thing in ids}


PLAIN_HEADER = "name,maker,price "
SKU_HEADER = "sku,name,maker,price "
ID_HEADER = "id,name,maker,price "
TWO_VASES = PLAIN_HEADER + "Vase,Amber,5 Vase,Birch,9"
MUG_AND_JUG = PLAIN_HEADER + "Mug,Amber,5 Jug,Birch,9"
THREE_VASES = ID_HEADER + "1,Vase,Amber,5 2,Vase,Amber,9 3,Vase,Cedar,7"


@pytest.mark.parametrize(
    ("original_text", "thing_id", "edited_text", "expected_row"),
    [
        (TWO_VASES, "Vase #1", PLAIN_HEADER + "Vase,Birch,9 Vase,Amber,6", 3),
        (TWO_VASES, "Vase #2", PLAIN_HEADER + "Vase,Birch,9", 2),
        (TWO_VASES, "Vase #1", PLAIN_HEADER + "Vase,Birch,9", None),
        # Could be an edit of either row.
        (TWO_VASES, "Vase #1", PLAIN_HEADER + "Vase,Amber,9", None),
        (TWO_VASES, "Vase #1", PLAIN_HEADER + "Vase,Cedar,7", None),
        (TWO_VASES, "Vase #1", PLAIN_HEADER + "Vase,Birch,9 Urn,Amber,5", 3),
        (TWO_VASES, "Vase #1", "price,name,year,maker 9,Vase,1,Birch 5,Vase,2,Amber", 3),
        (TWO_VASES, "Vase #1", SKU_HEADER + "B,Vase,Birch,9 A,Vase,Amber,5", 3),
        (TWO_VASES, "Vase #1", "name,x,y Vase,Birch,9 Vase,Amber,5", 3),
        (
            PLAIN_HEADER + "Vase,Amber,5 Vase,Amber,5",
            "Vase #1",
            PLAIN_HEADER + "Vase,Amber,5",
            None,
        ),
        (MUG_AND_JUG, "Mug", PLAIN_HEADER + "Jug,Birch,9 Mug,Cedar,7", 3),
        (MUG_AND_JUG, "Mug", PLAIN_HEADER + "Jug,Birch,9 Cup,Amber,5", 3),
        (MUG_AND_JUG, "Mug", PLAIN_HEADER + "Mug,Cedar,7 Mug,Amber,5", 3),
        (MUG_AND_JUG, "Mug", PLAIN_HEADER + "Cup,Cedar,5 Jug,Birch,9", None),
        (SKU_HEADER + "A,Mug,Amber,5", "A", SKU_HEADER + "B,Mug,Amber,5 A,Cup,Cedar,7", 3),
        (SKU_HEADER + "A,Mug,Amber,5", "A", SKU_HEADER + "B,Mug,Amber,5", None),
        (
            SKU_HEADER + "A,Mug,Amber,5 B,Jug,Birch,9",
            "A",
            SKU_HEADER + "A,Jug,Birch,9 A,Mug,Amber,5",
            3,
        ),
        # Deleted and renumbered.
        (THREE_VASES, "2", ID_HEADER + "1,Vase,Amber,9 2,Vase,Cedar,7", 2),
        (THREE_VASES, "1", ID_HEADER + "1,Vase,Amber,9 2,Vase,Cedar,7", None),
        (THREE_VASES, "1", ID_HEADER + "1,Vase,Amber,9 2,Vase,Amber,5 3,Vase,Cedar,7", 2),
        (THREE_VASES, "3", ID_HEADER + "3,Urn,Cedar,8 1,Vase,Amber,5", 2),
    ],
)
def test_taught_images_stay_with_matching_row_or_are_orphaned(
    original_text, thing_id, edited_text, expected_row
):
    with KnowledgeBase() as knowledge_base:
        import_csv(knowledge_base, original_text)
        knowledge_base.teach(thing_id, RED_IMAGE)
        result = import_csv(knowledge_base, edited_text)
        assert get_rows_with_images(knowledge_base) == ({expected_row} if expected_row else set())
        assert sum(len(thing.photos) for thing in knowledge_base.things()) == 1
        assert any("1 taught thing" in warning for warning in result.warnings) == (
            expected_row is None
        )
        revision = knowledge_base.revision
        import_csv(knowledge_base, edited_text)
        assert knowledge_base.revision == revision


@pytest.mark.parametrize(
    ("text", "thing_id"), [(TWO_VASES, "Vase #2"), (THREE_VASES, "3"), (MUG_AND_JUG, "Jug")]
)
def test_restored_row_regains_taught_images(text, thing_id):
    with KnowledgeBase() as knowledge_base:
        import_csv(knowledge_base, text)
        knowledge_base.teach(thing_id, RED_IMAGE)
        import_csv(knowledge_base, text.rpartition(" ")[0])
        import_csv(knowledge_base, text)
        assert get_rows_with_images(knowledge_base) == {text.count(" ") + 1}


def test_rename_frees_old_name():
    with KnowledgeBase() as knowledge_base:
        import_csv(knowledge_base, MUG_AND_JUG)
        knowledge_base.teach("Mug", RED_IMAGE)
        import_csv(knowledge_base, MUG_AND_JUG.replace("Mug", "Cup"))
        import_csv(knowledge_base, MUG_AND_JUG.replace("Mug", "Cup") + " Mug,Cedar,7")
        assert [(thing.id, thing.names) for thing in knowledge_base.things()] == [("Cup", ("Cup",))]
        assert get_rows_with_images(knowledge_base) == {2}


@pytest.mark.parametrize("is_numbered", [False, True])
@pytest.mark.parametrize("seed", range(25))
def test_id_is_never_reassigned_to_another_row(seed, is_numbered):
    """Makers and glazes repeat. Each edit shuffles, deletes or adds rows, and changes prices."""
    random = Random(seed)
    prices, serials = (iter(random.sample(range(1000), 1000)) for _ in "ab")

    def create_row():
        return [next(serials), random.choice("VVVU"), *random.choices("abcd", k=2), next(prices)]

    rows = [create_row() for _ in range(12)]
    serial_by_id, unchanged_serials, previous_ids = {}, [], {}
    with KnowledgeBase() as knowledge_base:
        for _ in range(6):
            lines = [
                ",".join(map(str, [n, *row[1:]][not is_numbered :])) for n, row in enumerate(rows)
            ]
            import_csv(
                knowledge_base, " ".join([f"{'no,' * is_numbered}name,maker,glaze,price", *lines])
            )
            facts = [fact for fact in knowledge_base.facts() if fact.relation == "price"]
            ids = {rows[int(f.source.split(":")[1]) - 2][0]: f.thing for f in facts if f.thing}
            assert len(facts) == len(rows)
            assert len(set(ids.values())) == len(ids)
            assert all(serial_by_id.setdefault(id, serial) == serial for serial, id in ids.items())
            assert all(
                ids[serial] == previous_ids[serial]
                for serial in unchanged_serials
                if serial in previous_ids
            )
            # Never both: a deleted and a new row that differ in one cell would count as an edit.
            if random.random() < 0.6:
                rows = random.sample(rows, len(rows) - random.randrange(3))
            else:
                rows = random.sample([*rows, create_row(), create_row()], len(rows) + 2)
            for row in rows[:2]:
                row[-1] = next(prices)
            unchanged_serials, previous_ids = [row[0] for row in rows[2:]], ids
            random.shuffle(rows)


NAMES = ["Mug", "mug", "Cup", "Vase", "A1", "1", "Vase #1"]
VALUES_BY_HEADING = {
    "name": NAMES,
    "subject": NAMES,
    "aka": ["", "", *NAMES],
    "sku": ["A1", "A2", "Mug", ""],
}
VALUES_BY_HEADING |= {"id": "123", "maker": "ab", "price": "56", "relation": "r", "object": "xy"}
HEADERS = ["name,maker,price", "sku,name,maker", "id,name,price", "sku,price", "name,aka"]
HEADERS += ["name,aka,maker", "subject,relation,object"]


def get_snapshot(knowledge_base):
    return sorted((normalize_text(id), *rest) for id, *rest in knowledge_base.things()), sorted(
        (normalize_text(fact.thing or fact.subject), *fact[1:3], bool(fact.thing))
        for fact in knowledge_base.facts()
    )


@pytest.mark.parametrize("seed", range(30))
def test_random_edit_sequence_preserves_invariants(seed):
    random, taught_digests = Random(seed), set()
    with KnowledgeBase() as knowledge_base:
        for step in range(14):
            name, path = random.choice(NAMES), Path(random.choice(["a.csv", "b.csv", "c.csv"]))
            header = random.choice(HEADERS)
            rows = [
                [random.choice(VALUES_BY_HEADING[h]) for h in header.split(",")] for _ in range(3)
            ]
            with suppress(VkmnError):  # an ambiguous name, or a row with none
                match random.randrange(7):
                    case 0:
                        taught_digests |= set(
                            knowledge_base.teach(name, Image.new("L", (step + 1, 8))).photos
                        )
                    case 1:
                        knowledge_base.add_names(name, random.choice(NAMES))
                    case 2:
                        knowledge_base.add(name, "note", str(step))
                    case _:
                        path.write_text("\n".join([header, *map(",".join, rows[: step % 3 + 1])]))
                        knowledge_base.add_files([path], replaces="none", confirm=True)
                        expected = get_snapshot(knowledge_base)
                        assert knowledge_base.add_files([path])[:2] == (0, 0)
                        assert get_snapshot(knowledge_base) == expected
            things = knowledge_base.things()
            assert sorted(digest for thing in things for digest in thing.photos) == sorted(
                taught_digests
            )
            display_names = {thing.id: thing.names[0] for thing in things}
            for fact in knowledge_base.facts():
                if fact.thing:
                    assert display_names[fact.thing] == fact.subject
                else:
                    assert len(knowledge_base.find_things(fact.subject)) != 1
        knowledge_base.export("out.jsonl")
        with KnowledgeBase() as imported:
            imported.add_files(["out.jsonl"])
            assert get_snapshot(imported) == get_snapshot(knowledge_base)
