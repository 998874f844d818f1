import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vkmn.inputs.text import normalize_text
from vkmn.knowledge.facts import Fact
from vkmn.knowledge.formats import FactFile, OccurrenceStats
from vkmn.knowledge.store import EditResult, KnowledgeBase, ParsedSource
from vkmn.utils.errors import VkmnError


@pytest.fixture
def knowledge_base(tmp_path):
    with KnowledgeBase(tmp_path / "shop #1 100%.kb", create=True) as knowledge_base:
        yield knowledge_base


def write_triples(path, *rows):
    path.parent.mkdir(exist_ok=True)
    path.write_text("\n".join(["subject,relation,object", *rows]), encoding="utf-8")
    return path


def test_names_match_case_insensitively_and_keep_spelling(knowledge_base):
    assert knowledge_base.add("mug", "maker", "Amber Pottery")
    assert knowledge_base.add("vase", "maker", "AMBER pottery")
    assert not knowledge_base.add(" mug ", "maker", "Amber Pottery")
    assert [fact.object for fact in knowledge_base.facts()] == ["Amber Pottery", "AMBER pottery"]
    assert knowledge_base.remove(object="amber  pottery") == 2
    assert len(knowledge_base) == 0


def test_reimport_replaces_facts_of_that_file(knowledge_base, tmp_path):
    shop_path = write_triples(
        tmp_path / "shop.csv", "mug,price,5", "mug,maker,amber", "mug,glaze,ash"
    )
    other = write_triples(tmp_path / "old" / "shop.csv", "MUG,maker,amber", "MUG,glaze,ash")
    assert knowledge_base.add_files([shop_path, other]) == EditResult(added=3, removed=0)
    write_triples(shop_path, "mug,maker,Amber", "mug,price,6")
    result = knowledge_base.add_files([tmp_path / "old" / ".." / "shop.csv"])
    assert (result.added, result.changed, result.removed) == (0, 1, 0)
    assert knowledge_base.facts() == [
        Fact("mug", "price", "6", "shop.csv:3"),
        Fact("mug", "maker", "Amber", "shop.csv:2"),
        Fact("MUG", "glaze", "ash", "shop.csv:3"),
    ]


def test_failed_import_rolls_back(knowledge_base, tmp_path):
    shop_path = write_triples(tmp_path / "shop.csv", "mug,price,5")
    knowledge_base.add_files([shop_path])
    expected = knowledge_base.facts(), knowledge_base.revision
    write_triples(shop_path, "mug,price,6")
    # SQLite rejects the surrogate only after the first file's facts were written.
    invalid_file = FactFile(tmp_path / "broken.csv", [Fact("mug", "mark", "\ud800", "added")], "")
    with pytest.raises(VkmnError, match="invalid Unicode character"):
        knowledge_base.update([*knowledge_base.read_source(shop_path), invalid_file])
    assert (knowledge_base.facts(), knowledge_base.revision) == expected


def test_search_treats_query_as_literal_text(knowledge_base):
    for fact in [("rug", "near", "Mug"), ("big mug", "wool", "100%"), ("mug", "maker", "O'Hara")]:
        knowledge_base.add(*fact)
    assert [fact.subject for fact in knowledge_base.search("MUG")] == ["mug", "rug", "big mug"]
    assert [fact.subject for fact in knowledge_base.search("mug", limit=1)] == ["mug"]
    assert [fact.subject for fact in knowledge_base.search("o'hara mug")] == ["mug"]
    assert [fact.subject for fact in knowledge_base.search("%")] == ["big mug"]
    assert (
        knowledge_base.search("m_g")
        == knowledge_base.search("' OR 1=1 --")
        == knowledge_base.search("m*")
        == []
    )


def test_invalid_arguments_raise(knowledge_base):
    with pytest.raises(VkmnError, match="relation is empty"):
        knowledge_base.add("mug", " ", "Amber")
    with pytest.raises(VkmnError, match="10,000 characters"):
        knowledge_base.add("mug", "note", "a" * 10_001)
    with pytest.raises(VkmnError, match="Give a subject"):
        knowledge_base.remove()


def test_revision_increases_only_on_change(knowledge_base):
    revisions = [knowledge_base.revision]
    with KnowledgeBase(knowledge_base.path) as other:
        for edit in [other.add, other.add, other.remove, other.remove]:
            edit("mug", "maker", "Amber")
            revisions.append(knowledge_base.revision)
    assert revisions == [0, 1, 1, 2, 2]


def test_concurrent_threads_add_facts(knowledge_base):
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(lambda n: knowledge_base.add("mug", "number", str(n)), range(40)))
    assert len(knowledge_base) == 40


def test_concurrent_processes_create_file_and_add_facts(tmp_path):
    script = """if True:
        import sys
        from vkmn.knowledge.store import KnowledgeBase
        knowledge_base = KnowledgeBase(sys.argv[1], create=True)
        for n in range(20):
            knowledge_base.add(sys.argv[2], "number", str(n))"""
    path = tmp_path / "shared.kb"
    writers = [subprocess.Popen([sys.executable, "-c", script, path, name]) for name in "ab"]
    assert [writer.wait() for writer in writers] == [0, 0]
    with KnowledgeBase(path) as knowledge_base:
        assert len(knowledge_base) == 40


NAMES = st.sampled_from(["mug", "Mug", "ｍｕｇ", "vase", "%"])
STEPS = st.tuples(
    st.sampled_from(["a.csv", "b.csv", "add", "remove"]),
    st.lists(st.tuples(NAMES, st.just("near"), NAMES), max_size=4),
)


@settings(derandomize=True, max_examples=80, deadline=None, database=None)
@given(steps=st.lists(STEPS, max_size=8))
def test_facts_equal_union_of_sources(tmp_path_factory, steps):
    sources, previous_keys = {"add": set()}, set()

    def is_in_file(row):
        key = tuple(map(normalize_text, row))
        return any(key in sources.get(name, ()) for name in ("a.csv", "b.csv"))

    with KnowledgeBase() as knowledge_base:
        for action, rows in steps:
            if action == "remove":  # an override would outlive the sources' facts in the model
                rows = [row for row in rows if not is_in_file(row)]
            keys, result = {tuple(map(normalize_text, row)) for row in rows}, None
            facts = [Fact(*row, action) for row in rows]
            if action == "remove":
                assert sum(knowledge_base.remove(*row) for row in rows) == len(previous_keys & keys)
                sources = {name: source_keys - keys for name, source_keys in sources.items()}
            elif action == "add":
                result = knowledge_base.update(manual_facts=facts)
                sources["add"] |= keys
            else:
                file = FactFile(tmp_path_factory.getbasetemp() / action, facts, "")
                result = knowledge_base.update([ParsedSource(file, replaces="none")], confirm=True)
                sources[action] = keys
            expected_keys = set().union(*sources.values())
            stored_keys = [tuple(map(normalize_text, fact[:3])) for fact in knowledge_base.facts()]
            assert sorted(stored_keys) == sorted(expected_keys)
            assert len(knowledge_base) == len(expected_keys)
            if result:
                assert result.added + result.changed == len(expected_keys - previous_keys)
                assert result.removed + result.changed == len(previous_keys - expected_keys)
            previous_keys = expected_keys


def create_mined_file(filename, **stats_by_subject):
    """Return a mined file. `cat=(3, "ab")` is a fact with 3 occurrences, in images a and b."""
    occurrences = {
        Fact(subject, "on", "mat", filename): OccurrenceStats(count, frozenset(image_names))
        for subject, (count, image_names) in stats_by_subject.items()
    }
    return FactFile(Path(filename), list(occurrences), "", occurrences)


def test_mined_facts_follow_manual_facts_by_descending_count():
    with KnowledgeBase() as knowledge_base:
        knowledge_base.update([create_mined_file("one", cat=(2, "a"), dog=(3, "a"), hen=(1, "a"))])
        knowledge_base.update([create_mined_file("two", cat=(2, "b"))])
        knowledge_base.add("mug", "on", "mat")
        knowledge_base.add("hen", "on", "mat")
        assert [fact.subject for fact in knowledge_base.facts()] == ["hen", "mug", "cat", "dog"]
        assert knowledge_base.times_seen() == [1, 0, 4, 3]


def test_only_photo_requires_single_image_across_sources():
    first_file = create_mined_file(
        "one", cat=(9, "a"), dog=(7, "a"), cow=(5, "ab"), fox=(4, [""]), hen=(1, "a")
    )
    with KnowledgeBase() as knowledge_base:
        knowledge_base.update(
            [first_file, create_mined_file("two", cat=(1, "a"), dog=(1, "b"), pig=(1, "c"))]
        )
        knowledge_base.add("hen", "on", "mat")
        facts = knowledge_base.facts()
        images_by_subject = {
            facts[index].subject: image_name
            for index, image_name in knowledge_base.only_photo().items()
        }
        assert images_by_subject == {"cat": "a", "pig": "c"}


def test_remining_replaces_counts_and_image_names():
    with KnowledgeBase() as knowledge_base:
        knowledge_base.update([create_mined_file("one", cat=(2, "ab"), dog=(1, "a"))])
        assert knowledge_base.update([create_mined_file("one", cat=(1, "b"))])[:2] == (0, 1)
        assert (knowledge_base.times_seen(), knowledge_base.only_photo()) == ([1], {0: "b"})
        revision = knowledge_base.revision
        knowledge_base.update([create_mined_file("one", cat=(1, "b"))])
        assert knowledge_base.revision == revision
