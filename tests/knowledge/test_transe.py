import math

import numpy as np
import pytest
import torch

from vkmn.knowledge.embeddings.graph import KnowledgeGraph
from vkmn.knowledge.facts import Fact
from vkmn.knowledge.transe import (
    TransE,
    TransESettings,
    _compute_gradients,
    train_transe,
    transe_vectors,
)
from vkmn.utils.errors import VkmnError

OFFSETS = {"east": (1, 0), "north": (0, 1), "north-east": (1, 1)}
GRID_FACTS = [
    Fact(f"{x} {y}", step, f"{x + dx} {y + dy}", "grid")
    for step, (dx, dy) in OFFSETS.items()
    for x in range(10 - dx)
    for y in range(10 - dy)
]
SMALL_SETTINGS = TransESettings(width=16, epochs=400, learning_rate=1)  # one batch per epoch


def test_distances_match_worked_example():
    model = TransE(torch.tensor([[1.0, 0], [1, 2], [4, 6]]), torch.tensor([[0.0, 2], [0, -2]]))
    distances = model.compute_distances(torch.tensor([0, 1]), torch.tensor([0, 1]))
    np.testing.assert_allclose(distances, [[2, 0, 5], [0, 2, math.sqrt(45)]], atol=1e-5)


def test_analytic_gradients_match_autograd():
    torch.manual_seed(0)
    heads, relations, negatives = inputs = [
        torch.randn(n, 3, dtype=torch.float64) for n in (4, 4, 5)
    ]
    is_answer = torch.rand(4, 5) < 0.3
    gradients = _compute_gradients(*inputs, is_answer, 2)
    for tensor in inputs:
        tensor.requires_grad_()
    tails = heads[[2, 3, 0, 1]]  # two triples, then their inverses
    positive_distances = (heads + relations - tails).norm(dim=1, keepdim=True)
    negative_distances = torch.cdist(heads + relations, negatives).masked_fill(is_answer, math.inf)
    loss = -(-2 * torch.cat([positive_distances, negative_distances], 1)).log_softmax(1)[:, 0].sum()
    torch.testing.assert_close(gradients, torch.autograd.grad(loss, inputs))


def test_training_predicts_held_out_grid_edges():
    graph = KnowledgeGraph.from_facts(GRID_FACTS)
    is_held_out = torch.arange(len(GRID_FACTS)) % 10 == 0
    model = train_transe(graph, graph.triples[~is_held_out], SMALL_SETTINGS)
    assert model.evaluate(graph, graph.triples[is_held_out]).hits_at_1 > 0.9


def test_vectors_translate_subjects_to_objects():
    vectors = transe_vectors(GRID_FACTS, SMALL_SETTINGS)
    subjects, relations, objects, *_ = zip(*GRID_FACTS, strict=True)
    predicted = vectors.lookup(subjects) + vectors.lookup(relations, "relation")
    nearest = np.linalg.norm(predicted[:, None] - vectors.entity_vectors, axis=2).argmin(1)
    assert np.mean(np.array(vectors.entities)[nearest] == objects) > 0.9
    assert vectors.relation_vectors.shape == (3, 16)
    assert "held_out" not in vectors.record


def test_vectors_depend_on_seed_but_not_fact_order():
    def train_vectors(facts, seed):
        return transe_vectors(facts, TransESettings(width=8, epochs=2, seed=seed), held_out=100)

    rng_state = torch.get_rng_state()
    first = train_vectors(GRID_FACTS, 1)
    reordered = train_vectors(GRID_FACTS[::-1], 1)
    reseeded = train_vectors(GRID_FACTS, 2)
    assert np.array_equal(first.entity_vectors, reordered.entity_vectors)
    assert not np.array_equal(first.entity_vectors, reseeded.entity_vectors)
    assert torch.equal(torch.get_rng_state(), rng_state)
    assert first.record == reordered.record
    assert (first.record["method"], first.record["settings"]["seed"]) == ("transe", 1)
    assert (first.record["facts"], first.record["held_out"]["facts"]) == (261, 5)


def test_single_self_loop_yields_finite_vectors():
    vectors = transe_vectors([Fact("a", "is", "a", "test")], held_out=10)
    assert np.isfinite(vectors.entity_vectors).all()
    assert np.isfinite(vectors.relation_vectors).all()


@pytest.mark.parametrize("overrides", [{"width": 0}, {"sharpness": math.nan}, {"seed": 2**64}])
def test_invalid_settings_raise(overrides):
    with pytest.raises(VkmnError, match=next(iter(overrides))):
        TransESettings(**overrides)


def test_codex_s_reaches_mrr_threshold_in_five_epochs(data_directory):
    def read_split(split):
        lines = (
            (data_directory / "link_prediction" / "codex-s" / f"{split}.txt")
            .read_text()
            .splitlines()
        )
        return [Fact(*line.split("\t"), split) for line in lines]

    train_facts, validation_facts = read_split("train"), read_split("valid")
    graph = KnowledgeGraph.from_facts(train_facts + validation_facts)
    settings = TransESettings(width=128, epochs=5, learning_rate=0.5)
    model = train_transe(graph, graph.encode_facts(train_facts), settings)
    assert model.evaluate(graph, graph.encode_facts(validation_facts)).mrr > 0.26
