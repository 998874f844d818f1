"""TransE (Bordes et al. 2013): a fact is plausible if subject + relation is close to object.

Training follows Ruffinelli et al. 2020, with a softmax over sampled negatives. Each relation has an
inverse, a second vector that translates objects to subjects.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass

import torch
from torch import Tensor

from vkmn.knowledge.embeddings.graph import KnowledgeGraph
from vkmn.knowledge.embeddings.link_prediction import (
    RankingMetrics,
    compute_filtered_ranks,
    split_triples,
)
from vkmn.knowledge.entry_vectors import EntryVectors
from vkmn.knowledge.facts import Fact
from vkmn.runtime.backend import Array
from vkmn.utils.errors import VkmnError
from vkmn.utils.progress import track_progress

_INITIAL_NORM = 0.1
_MIN_DISTANCE = 1e-6  # rounding can make a squared distance negative; gradients divide by it
_MAX_HELD_OUT_FRACTION = 0.02  # of the facts; held-out facts are never trained on


@dataclass(frozen=True)
class TransESettings:
    width: int = 300
    epochs: int = 60
    seed: int = 0
    batch_size: int = 512
    negatives: int = 128  # random entities, shared by all facts in a batch
    learning_rate: float = 0.2  # the norm of a vector's first update; decays linearly to 0
    sharpness: float = 8.0  # logit = -sharpness * distance; trained vectors have norms near 1

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if name != "seed" and not 0 < value < math.inf:
                raise VkmnError(f"TransE's {name} is {value}. Give a number above 0.")
        if not 0 <= self.seed < 2**63:
            raise VkmnError(f"The seed is {self.seed}. Give one from 0 to 2**63 - 1.")


@dataclass(frozen=True, eq=False)
class TransE:
    """Embeddings of shape (entity_count, width) and (2 * relation_count, width), inverses last."""

    entity_embeddings: Tensor
    relation_embeddings: Tensor

    def compute_distances(self, heads: Tensor, relations: Tensor) -> Tensor:
        """Return ‖head + relation − entity‖ as (B, entity_count), for two (B,) id tensors."""
        return _compute_pairwise_distances(
            self.entity_embeddings[heads] + self.relation_embeddings[relations],
            self.entity_embeddings,
        )

    def evaluate(self, graph: KnowledgeGraph, triples: Array) -> RankingMetrics:
        """Return filtered head and tail metrics for `triples`. `graph` has all true triples."""
        return RankingMetrics.from_ranks(
            compute_filtered_ranks(self.compute_distances, graph, triples)
        )


def transe_vectors(
    facts: Iterable[Fact],
    settings: TransESettings | None = None,
    device: torch.device | str = "cpu",
    held_out: int = 0,
) -> EntryVectors:
    """Train TransE on `facts`.

    Up to `held_out` facts, and at most 2%, are excluded from training. Their count and filtered
    metrics are stored in `record["held_out"]`.
    """
    settings = settings or TransESettings()
    graph = KnowledgeGraph.from_facts(facts)
    max_test_count = min(held_out, int(_MAX_HELD_OUT_FRACTION * len(graph.triples)))
    train_triples, test_triples = split_triples(graph, max_test_count, settings.seed)
    model = train_transe(graph, train_triples, settings, device)
    record = {"method": "transe", "settings": asdict(settings), **graph.compute_fingerprint()}
    if len(test_triples):
        record["held_out"] = {
            "facts": len(test_triples),
            "figures": model.evaluate(graph, test_triples)._asdict(),
        }
    vectors = model.entity_embeddings, model.relation_embeddings[: len(graph.relations)]
    entities, relations = (tensor.cpu().numpy() for tensor in vectors)
    return EntryVectors(graph.entities, graph.relations, entities, relations, record)


def train_transe(
    graph: KnowledgeGraph,
    triples: Array,
    settings: TransESettings,
    device: torch.device | str = "cpu",
) -> TransE:
    """Train embeddings for the names in `graph` on `triples` (fact_count, 3) only."""
    *_, model = iter_transe_epochs(graph, triples, settings, device)
    return model


def iter_transe_epochs(
    graph: KnowledgeGraph,
    triples: Array,
    settings: TransESettings,
    device: torch.device | str = "cpu",
) -> Iterator[TransE]:
    """Yield the model after each epoch. The next epoch updates its tensors in place."""
    generator = torch.Generator().manual_seed(settings.seed)  # on the CPU for every `device`
    entity_count, width = len(graph.entities), settings.width
    entities = (
        torch.randn(entity_count, width, generator=generator) * _INITIAL_NORM / math.sqrt(width)
    )
    # One table, entities first, so that a step needs one gather and one scatter.
    table = torch.cat([entities, torch.zeros(2 * len(graph.relations), width)]).to(device)
    accumulators = torch.full((len(table), 1), 1e-10, device=device)
    for epoch in track_progress(range(settings.epochs), "Training TransE"):
        learning_rate = settings.learning_rate * (1 - epoch / settings.epochs)
        shuffled = triples[torch.randperm(len(triples), generator=generator).numpy()]
        for start in range(0, len(shuffled), settings.batch_size):
            batch = shuffled[start : start + settings.batch_size]
            heads, relations, tails = torch.from_numpy(graph.add_inverse_triples(batch)).T
            negatives = torch.randint(entity_count, (settings.negatives,), generator=generator)
            ids = torch.cat([heads, relations + entity_count, negatives]).to(device)
            embeddings = table.index_select(0, ids).tensor_split([len(heads), 2 * len(heads)])
            is_answer = (tails[:, None] == negatives).to(device)
            gradients = _compute_gradients(
                embeddings[0], embeddings[1], embeddings[2], is_answer, settings.sharpness
            )
            rows, inverse_indices = torch.unique(ids, return_inverse=True)
            gradient = table.new_zeros(len(rows), width).index_add_(
                0, inverse_indices, torch.cat(gradients)
            )
            # Row-wise Adagrad: the cost of a step is independent of the table size.
            accumulators[rows] += _compute_norms(gradient).square()
            table.index_add_(0, rows, gradient.mul_(-learning_rate * accumulators[rows].rsqrt()))
        yield TransE(table[:entity_count], table[entity_count:])


def _compute_gradients(
    heads: Tensor, relations: Tensor, negatives: Tensor, is_answer: Tensor, sharpness: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the cross-entropy's gradients for `heads`, `relations` and `negatives` (N, width).

    `heads` and `relations` are (B, width): forward triples, then their inverses, so the tails are
    `heads` with its halves swapped. `is_answer` (B, N) masks negatives that equal the true tail.
    The gradients are analytic, since autograd's overhead exceeds the cost of the matrix products.
    """
    queries, forward_count = heads + relations, len(heads) // 2
    residuals = queries - heads.roll(forward_count, 0)
    negative_distances = _compute_pairwise_distances(queries, negatives).masked_fill_(
        is_answer, math.inf
    )
    distances = torch.cat(
        [_compute_norms(residuals).clamp_(min=_MIN_DISTANCE), negative_distances], 1
    )
    # d loss / d distance = sharpness × (1 for the true tail, else 0, minus its probability).
    coefficients = (-sharpness * distances).softmax(1)
    coefficients[:, 0] -= 1
    coefficients.div_(distances).mul_(-sharpness)  # d distance / d vector = difference / distance
    positive_gradient = residuals.mul_(coefficients[:, :1])
    negative_coefficients = coefficients[:, 1:]
    query_gradient = positive_gradient.addcmul(negative_coefficients.sum(1, keepdim=True), queries)
    query_gradient.addmm_(negative_coefficients, negatives, alpha=-1)
    negative_gradient = negative_coefficients.sum(0)[:, None] * negatives
    negative_gradient.addmm_(negative_coefficients.T, queries, alpha=-1)
    return (
        query_gradient - positive_gradient.roll(forward_count, 0),
        query_gradient,
        negative_gradient,
    )


def _compute_norms(vectors: Tensor) -> Tensor:
    norms: Tensor = torch.linalg.vector_norm(vectors, dim=1, keepdim=True)
    return norms


def _compute_pairwise_distances(a: Tensor, b: Tensor) -> Tensor:
    """Return (A, B) Euclidean distances between (A, width) and (B, width), using one matmul."""
    squared_norms = _compute_norms(a).square() + _compute_norms(b).square().T
    return squared_norms.addmm_(a, b.T, alpha=-2).clamp_(min=_MIN_DISTANCE**2).sqrt_()
