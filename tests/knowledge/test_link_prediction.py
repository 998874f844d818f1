import numpy as np
import pytest
import torch

from vkmn.knowledge.embeddings.graph import KnowledgeGraph
from vkmn.knowledge.embeddings.link_prediction import (
    RankingMetrics,
    compute_filtered_ranks,
    split_triples,
)
from vkmn.knowledge.facts import Fact


def build_graph(*facts):
    return KnowledgeGraph.from_facts(Fact(*fact.split(), "test") for fact in facts)


GRAPH = build_graph("a r b", "a r c", "d r e")
TEST_TRIPLES = np.array([[0, 0, 2]])


def test_filtered_ranks_match_worked_example():
    distances_by_query = {
        # Tail query for c: b is closer but also true, d is closer, and e ties.
        (0, 0): [9, 1, 3, 2, 3],
        # Head query for a: b, d and e are closer, and none of them is true.
        (2, 1): [4, 1, 5, 2, 3],
    }

    def compute_distances(heads, relations):
        keys = zip(heads.tolist(), relations.tolist(), strict=True)
        return torch.tensor([distances_by_query[key] for key in keys], dtype=torch.float32)

    assert compute_filtered_ranks(compute_distances, GRAPH, TEST_TRIPLES).tolist() == [2.5, 4]


@pytest.mark.parametrize(("distance", "expected_ranks"), [(0.0, [2.5, 3]), (torch.nan, [4, 5])])
def test_constant_distances_rank_in_middle_and_nan_ranks_last(distance, expected_ranks):
    def compute_distances(heads, _):
        return torch.full((len(heads), 5), distance)

    assert compute_filtered_ranks(compute_distances, GRAPH, TEST_TRIPLES).tolist() == expected_ranks


def test_metrics_are_computed_and_formatted():
    metrics = RankingMetrics.from_ranks(torch.tensor([1, 2.5, 10, 20]))
    assert metrics == pytest.approx((0.3875, 0.25, 0.5, 0.75))
    assert str(RankingMetrics(0.5, 0.25, 0.5, 1)) == (
        "MRR 0.500, Hits@1 0.250, Hits@3 0.500, Hits@10 1.000"
    )


@pytest.mark.parametrize("seed", range(5))
def test_split_keeps_every_name_in_training_set(seed):
    graph = build_graph("a r b", "b r c", "c r a", "a r c", "a rare b", "a r leaf", "loop r loop")
    assert [len(part) for part in split_triples(graph, 1, seed)] == [6, 1]
    train_triples, test_triples = split_triples(graph, 100, seed)
    assert sorted(train_triples.tolist() + test_triples.tolist()) == graph.triples.tolist()
    assert np.unique(train_triples[:, [0, 2]]).tolist() == [0, 1, 2, 3, 4]
    assert np.unique(train_triples[:, 1]).tolist() == [0, 1]
