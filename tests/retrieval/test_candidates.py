"""Approximate retrieval with quantized embeddings, compared with exact retrieval."""

import random

import model_fixtures
import numpy as np
import pytest
from model_stubs import override_config

from vkmn import KnowledgeBase
from vkmn.knowledge.facts import Fact
from vkmn.knowledge.formats import read_upload
from vkmn.retrieval.config import ShortlistConfig
from vkmn.retrieval.index.quantization import QuantizedEmbeddings

WORDS = ["mug", "vase", "cat", "blue", "bowl", "dog", "red", "kettle", "spoon", "made", "what"]
QUESTIONS = ["Who made this red mug?", "What is this?", "Is the cat blue?"]


@pytest.fixture
def model(load_tiny_model, tmp_path, monkeypatch):
    """Return a model whose knowledge base exceeds the lowered quantization threshold."""
    limits = {
        "retrieval.index.synchronizer._MIN_CHANGES_TO_SAVE": 500,
        "retrieval.index.synchronizer._MIN_FACTS_TO_QUANTIZE": 500,
    }
    limits |= {
        "retrieval.index.fact_index._MAX_SIGLIP_SUBJECTS": 20,
        "retrieval.candidates._SAMPLE_STRIDE": 3,
    }
    counts = {"pair_candidate_count": 600, "entity_candidate_count": 200, "quota_multiplier": 3}
    override_config(monkeypatch, ShortlistConfig, **counts)
    for name, value in limits.items():
        monkeypatch.setattr(f"vkmn.{name}", value)
    rng = random.Random(0)
    names = [" ".join(rng.sample(WORDS, 4)) for _ in range(1500)]
    rows = [",".join(map(rng.choice, (names, WORDS[:5], names))) for _ in range(3000)]
    with KnowledgeBase(tmp_path / "large.kb", create=True) as knowledge_base:
        knowledge_base.update(
            [read_upload("mass.csv", "\n".join(["subject,relation,object", *rows]).encode())]
        )
        knowledge_base.update(
            [read_upload("shop.csv", b"id,name,maker\nV-1,vase,Holt\nV-2,urn,Reed")]
        )
    return load_tiny_model(knowledge_base.path)


def get_index(model):
    (index,) = model.knowledge_collection.get_indexes(model.preprocessor.build_index)
    return index


def retrieve_facts(model, thing=None):
    results = model.run_memory_network(model_fixtures.create_image(0), QUESTIONS, thing=thing)
    return {
        (question_index, fact.facts)
        for question_index, (inputs, _) in enumerate(results)
        for fact in inputs.facts
    }


def get_exactly_scored_pairs(model, monkeypatch, thing=None):
    """Return the (subject, object) pairs that are scored exactly with a shortlist quota of 0."""
    index, scored_pairs = get_index(model), set()
    compute_similarity = index.entity_table.compute_subset_similarity

    def record_call(entities, probes):
        pairs = entities.reshape(2, -1).T.tolist()
        scored_pairs.update(
            (index.entity_names[subject], index.entity_names[value]) for subject, value in pairs
        )
        return compute_similarity(entities, probes)

    monkeypatch.setattr(index.entity_table, "compute_subset_similarity", record_call)
    override_config(monkeypatch, ShortlistConfig, quota_multiplier=0)
    retrieve_facts(model, thing)
    return scored_pairs


def test_approximate_retrieval_matches_exact_and_cached_retrieval(model, load_tiny_model):
    actual, index = retrieve_facts(model), get_index(model)
    reopened = load_tiny_model(model.knowledge.path)
    assert index.quantized_embeddings
    assert get_index(reopened).quantized_embeddings
    assert retrieve_facts(reopened) == actual
    index.quantized_embeddings = None
    expected = retrieve_facts(model)
    assert len(actual & expected) >= 0.98 * len(expected)


def test_catalog_new_and_linked_facts_are_scored_exactly(model, monkeypatch):
    get_index(model)
    old_fact, other_fact = model.knowledge.facts()[:2]
    catalog_pairs = {("vase", "holt"), ("urn", "reed"), ("vase", "v-1"), ("urn", "v-2")}
    assert get_exactly_scored_pairs(model, monkeypatch) == catalog_pairs
    old_subject_pairs = {
        (old_fact.subject, f.object)
        for f in model.knowledge.facts()
        if f.subject == old_fact.subject
    }
    assert (
        get_exactly_scored_pairs(model, monkeypatch, old_fact.subject)
        == catalog_pairs | old_subject_pairs
    )

    # Too many subjects for a catalog, and one fact between entities that are already quantized.
    new_facts = [Fact(f"jug {n}", "glaze", "ash", "added") for n in range(30)]
    new_facts.append(Fact(old_fact.subject, "glaze", other_fact.object, "added"))
    model.knowledge.update(manual_facts=new_facts)
    assert get_exactly_scored_pairs(model, monkeypatch) == catalog_pairs | {
        (f.subject, f.object) for f in new_facts
    }
    assert "ash" in {
        fact.object
        for fact in model.spot(model_fixtures.create_image(0), "What glaze?", thing="jug 7")
    }


def test_shrunk_knowledge_base_reverts_to_exact_scoring(model):
    assert get_index(model).quantized_embeddings
    model.knowledge.remove_source("mass.csv")
    assert not get_index(model).quantized_embeddings
    assert {facts[0].object for _, facts in retrieve_facts(model)} == {"Holt", "Reed", "V-1", "V-2"}


def test_quantization_preserves_dot_products():
    rng = np.random.default_rng(0)
    basis = np.linalg.qr(rng.normal(size=(200, 200)))[0] * 0.95 ** np.arange(200)[:, None]
    embeddings = (rng.normal(size=(1003, 200)) @ basis + 1).astype(np.float32)
    quantized = QuantizedEmbeddings.from_arrays(
        QuantizedEmbeddings.fit(
            embeddings, embeddings - 1, iter(np.array_split(embeddings, 3))
        ).to_arrays()
    )
    probes = embeddings[:3] - 1
    estimates = quantized.estimate_similarity(probes, np.array([1, 2, 0.5])).dequantize(
        np.arange(len(embeddings))
    )
    expected = probes @ embeddings.T
    assert np.abs(estimates - expected).mean() < 0.05 * expected.std(1).min()
