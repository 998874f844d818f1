import pytest

from vkmn.knowledge.embeddings.graph import KnowledgeGraph
from vkmn.knowledge.facts import Fact
from vkmn.utils.errors import VkmnError

FACTS = [Fact("Mug", "Maker", "Amber", "a:1"), Fact("mug", "color", "blue", "a:2")]


def test_graph_normalizes_names_and_deduplicates_facts():
    graph = KnowledgeGraph.from_facts([*FACTS, Fact(" MUG", "maker", "amber", "b:1")])
    assert (graph.entities, graph.relations) == (["amber", "blue", "mug"], ["color", "maker"])
    assert graph.triples.tolist() == [[2, 0, 1], [2, 1, 0]]
    assert graph.add_inverse_triples(graph.encode_facts(FACTS[:1])).tolist() == [
        [2, 1, 0],
        [0, 3, 2],
    ]


def test_fingerprint_depends_only_on_normalized_triples():
    def compute_fingerprint(*facts):
        return KnowledgeGraph.from_facts(facts).compute_fingerprint()

    original = compute_fingerprint(*FACTS)
    assert compute_fingerprint(FACTS[1], Fact("mug", "MAKER", "amber", "added")) == original
    assert compute_fingerprint(FACTS[1], Fact("amber", "maker", "mug", "a:1")) != original
    assert compute_fingerprint(FACTS[1], Fact("mug", "maker", "amble", "a:1")) != original


def test_empty_graph_raises():
    with pytest.raises(VkmnError, match="no facts"):
        KnowledgeGraph.from_facts([])
