"""An incrementally updated or cached index equals a rebuilt one."""

import random
import shutil
from contextlib import suppress
from pathlib import Path

import model_fixtures
import numpy as np
import pytest

from vkmn import KnowledgeBase, VkmnError
from vkmn.inputs.questions import Question
from vkmn.knowledge.fact_file import FactFile, OccurrenceStats
from vkmn.knowledge.facts import Fact, IndexContents
from vkmn.knowledge.formats import read_upload
from vkmn.retrieval.index.synchronizer import IndexSynchronizer
from vkmn.retrieval.query import Query
from vkmn.utils.cache_eviction import list_cache_entries

NAMES = ["Mug", "mug", "vase", "Blue Bowl", "cat", "V-1", "V-2", "urn", "Holt", "red", "12"]
RELATIONS = ["maker", "Maker", "made_of", "MadeOf", "colour", "room", "sold in"]


@pytest.fixture
def knowledge_base(tmp_path, monkeypatch):
    monkeypatch.setenv("VKMN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("vkmn.retrieval.index.synchronizer._MIN_CHANGES_TO_SAVE", 12)
    with KnowledgeBase(tmp_path / "shop.kb", create=True) as knowledge_base:
        knowledge_base.update(
            manual_facts=[Fact(f"pot {n}", "maker", f"kiln {n % 3}", "added") for n in range(20)]
        )
        yield knowledge_base


def apply_random_edit(knowledge_base, rng):
    def sample_triple():
        return rng.choice(NAMES), rng.choice(RELATIONS), rng.choice(NAMES)

    def import_table():
        rows = [f"V-{n},{rng.choice(NAMES[:4])},{rng.choice(NAMES)}" for n in range(4)]
        text = "\n".join(["id,name,maker", *rng.sample(rows, rng.randint(1, 4))])
        knowledge_base.update([read_upload(rng.choice(["a.csv", "b.csv"]), text.encode())])

    def import_mined_facts():
        facts = [Fact(*sample_triple(), f"pairs.tsv:{n}") for n in range(5)]
        occurrences = {fact: OccurrenceStats(rng.randint(1, 3), frozenset("p")) for fact in facts}
        knowledge_base.update([FactFile(Path("pairs.tsv"), facts, "", occurrences)])

    name, fact = rng.choice(NAMES), rng.choice(knowledge_base.facts())
    edits = [
        *[lambda: knowledge_base.add(*sample_triple()), import_table] * 2,
        *[lambda: knowledge_base.teach(name, model_fixtures.create_image(rng.randint(0, 3)))] * 2,
        import_mined_facts,
        lambda: knowledge_base.remove_fact(fact),
        lambda: knowledge_base.replace(fact, Fact(*sample_triple(), "added")),
        lambda: knowledge_base.remove(relation=rng.choice(RELATIONS[2:])),
        lambda: knowledge_base.add_names(name, rng.choice(NAMES)),
        lambda: knowledge_base.remove_name(name, rng.choice(NAMES)),
        lambda: knowledge_base.remove_photos(name),
        lambda: knowledge_base.remove_thing(name),
        lambda: knowledge_base.remove_source("a.csv"),
    ]
    with suppress(VkmnError):  # such as a name that several things share
        rng.choice(edits)()


def get_facts(index):
    return [index.facts[row] for row in range(len(index.facts))]


def capture_retrieval(preprocessor, query, index):
    """Return the index's contents, retrieved facts and features.

    Things are compared by value, since their indices may differ.
    """
    registry = preprocessor.get_registry([index])
    [linker] = preprocessor.create_linkers([query], registry, thing="")
    inputs = preprocessor.build_single_input(linker)
    facts = [
        (
            *fact[:7],
            fact.rejection_reason,
            fact.thing_index >= 0 and registry.things[fact.thing_index],
            registry.get_subject_facts(fact),
        )
        for fact in inputs.facts
    ]
    degrees = [index.get_degree(name.lower()) for name in NAMES]
    contents = (
        get_facts(index),
        list(index.siglip_encoded_subjects),
        index.is_in_catalog.tolist(),
        degrees,
    )
    return (contents, facts), inputs.features["fact_evidence"]


@pytest.mark.parametrize("seed", range(3))
def test_synchronized_index_equals_rebuilt_index(
    load_tiny_model, knowledge_base, monkeypatch, seed
):
    limits = {
        "retrieval.index.fact_index._MAX_SIGLIP_SUBJECTS": 6,
        "retrieval.index.fact_index._INITIAL_CHUNK_ROWS": 16,
    }
    for name, value in (limits | {"knowledge.storage.change_log._MAX_LOG_ROWS": 60}).items():
        monkeypatch.setattr(f"vkmn.{name}", value)
    preprocessor, rng = load_tiny_model().preprocessor, random.Random(seed)
    encoders, questions = preprocessor.encoders, ["Who made this mug?", "Is V-1 red?"]
    encoder_features = encoders.extract_features(
        model_fixtures.create_image(0), list(map(Question.from_user_input, questions))
    )
    synchronizer = IndexSynchronizer(knowledge_base, encoders)
    with KnowledgeBase(knowledge_base.path) as other_connection:
        for step in range(40):
            for _ in range(rng.randint(1, 2)):
                apply_random_edit(other_connection, rng)
            if step % 7 == 6:
                synchronizer = IndexSynchronizer(knowledge_base, encoders)
            features = encoder_features[step % 2]
            query = Query(
                features, encoders, preprocessor.proposal_generator.generate_proposals(features)
            )
            rebuilt_index = preprocessor.build_index(
                IndexContents(
                    knowledge_base.facts(), True, knowledge_base.things(), knowledge_base.photo
                )
            )
            (actual, actual_features), (expected, expected_features) = (
                capture_retrieval(preprocessor, query, index)
                for index in (synchronizer.get_index(), rebuilt_index)
            )
            assert (actual, len(knowledge_base)) == (expected, knowledge_base.count())
            np.testing.assert_allclose(actual_features, expected_features, atol=0.01)


def test_update_reads_only_changes_and_preserves_old_index(knowledge_base, encoders, monkeypatch):
    IndexSynchronizer(knowledge_base, encoders).get_index()
    change_sets, get_changes = [], knowledge_base.get_changes
    monkeypatch.setattr(
        knowledge_base,
        "get_changes",
        lambda cursor: change_sets.append(get_changes(cursor)) or change_sets[-1],
    )
    synchronizer, facts = IndexSynchronizer(knowledge_base, encoders), knowledge_base.facts()
    old_index = synchronizer.get_index()
    assert synchronizer.get_index() is old_index
    knowledge_base.replace(facts[0], Fact("jug", "glaze", "ash", "added"))
    assert get_facts(synchronizer.get_index()) == knowledge_base.facts()
    assert [change_set and len(change_set.facts) for change_set in change_sets] == [None, None, 1]
    assert (get_facts(old_index), old_index.is_subject("jug")) == (facts, False)


def test_restored_knowledge_base_ignores_stale_cached_index(knowledge_base, encoders, tmp_path):
    copy_path = shutil.copy(knowledge_base.path, tmp_path / "copy.kb")
    with KnowledgeBase(copy_path) as other:
        other.add("jug", "glaze", "ash")
    knowledge_base.add("jug", "glaze", "tin")
    IndexSynchronizer(knowledge_base, encoders).get_index()
    shutil.copy(copy_path, knowledge_base.path)
    with KnowledgeBase(knowledge_base.path) as restored:
        assert get_facts(IndexSynchronizer(restored, encoders).get_index())[-1].object == "ash"


def test_cached_index_is_private_and_rebuilt_if_corrupt(knowledge_base, encoders, tmp_path):
    IndexSynchronizer(knowledge_base, encoders).get_index()
    (cache_path,) = (tmp_path / "cache/indexes").iterdir()
    assert ("indexes", cache_path) in [
        entry[:2] for entry in list_cache_entries(tmp_path / "cache")
    ]
    size = cache_path.stat().st_size
    assert cache_path.stat().st_mode & 0o077 == 0
    cache_path.write_bytes(cache_path.read_bytes()[: size // 2])
    assert (
        get_facts(IndexSynchronizer(knowledge_base, encoders).get_index()) == knowledge_base.facts()
    )
    assert cache_path.stat().st_size == size


def test_unwritable_cache_is_ignored(knowledge_base, encoders, tmp_path, monkeypatch):
    monkeypatch.setenv("VKMN_CACHE", str(knowledge_base.path / "cache"))
    assert (
        get_facts(IndexSynchronizer(knowledge_base, encoders).get_index()) == knowledge_base.facts()
    )


def test_index_tracks_emptied_and_refilled_knowledge_base(knowledge_base, encoders):
    synchronizer = IndexSynchronizer(knowledge_base, encoders)
    synchronizer.get_index()
    knowledge_base.remove(relation="maker")
    assert not synchronizer.get_index().facts
    knowledge_base.add("jug", "glaze", "ash")
    assert (get_facts(synchronizer.get_index()), synchronizer.get_index().relations) == (
        knowledge_base.facts(),
        ["glaze"],
    )


def test_removed_fact_is_not_written_to_cache_again(knowledge_base, encoders, tmp_path):
    knowledge_base.add("jug", "cost", "confidential")
    synchronizer = IndexSynchronizer(knowledge_base, encoders)
    synchronizer.get_index()
    (cache_path,) = (tmp_path / "cache/indexes").iterdir()
    assert b"confidential" in cache_path.read_bytes()
    knowledge_base.remove(relation="cost")
    assert not cache_path.exists()
    for index in range(20):
        knowledge_base.add(f"jug {index}", "glaze", "ash")
    synchronizer.get_index()
    assert not list(cache_path.parent.iterdir())
    IndexSynchronizer(knowledge_base, encoders).get_index()
    (cache_path,) = cache_path.parent.iterdir()
    assert b"confidential" not in cache_path.read_bytes()
