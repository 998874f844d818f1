"""Filtered link prediction: the rank of the missing head or tail of a held-out triple."""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from vkmn.knowledge.embeddings.graph import KnowledgeGraph
from vkmn.runtime.backend import Array

_DISTANCES_PER_BATCH = 10_000_000


class RankingMetrics(NamedTuple):
    """The mean reciprocal rank, and the fractions of ranks at most 1, 3 and 10."""

    mrr: float
    hits_at_1: float
    hits_at_3: float
    hits_at_10: float

    @classmethod
    def from_ranks(cls, ranks: Tensor) -> RankingMetrics:
        scores = [1 / ranks, ranks <= 1, ranks <= 3, ranks <= 10]
        return cls(*(score.double().mean().item() for score in scores))

    def __str__(self) -> str:
        return "MRR {:.3f}, Hits@1 {:.3f}, Hits@3 {:.3f}, Hits@10 {:.3f}".format(*self)


def compute_filtered_ranks(
    compute_distances: Callable[[Tensor, Tensor], Tensor], graph: KnowledgeGraph, triples: Array
) -> Tensor:
    """Return (2 * fact_count,): the rank of each object of `triples`, then of each subject.

    `compute_distances` maps (B,) entity ids and (B,) relation ids, including inverses, to (B,
    entity_count). Other true answers in `graph` are filtered out. Ties get their mean rank, so a
    constant model ranks every answer in the middle.
    """
    true_tails = defaultdict(list)
    for head, relation, tail in graph.add_inverse_triples(graph.triples).tolist():
        true_tails[head, relation].append(tail)
    ranks = []
    queries = torch.from_numpy(graph.add_inverse_triples(triples))
    for batch in torch.split(queries, 1 + _DISTANCES_PER_BATCH // len(graph.entities)):
        distances = compute_distances(batch[:, 0], batch[:, 1]).cpu()
        is_negative = torch.ones_like(distances, dtype=torch.bool)
        for row, (head, relation, tail) in enumerate(batch.tolist()):
            is_negative[row, [tail, *true_tails[head, relation]]] = False
        true_distances = distances.gather(1, batch[:, 2:])
        # The comparison is negated so that NaN ranks last.
        closer_or_tied_count = (is_negative & ~(distances > true_distances)).sum(1)
        ranks.append(
            1 + closer_or_tied_count - (is_negative & (distances == true_distances)).sum(1) / 2
        )
    return torch.cat(ranks)


def split_triples(graph: KnowledgeGraph, max_test_count: int, seed: int) -> tuple[Array, Array]:
    """Return training triples that cover every name, and up to `max_test_count` test triples."""
    order = torch.randperm(
        len(graph.triples), generator=torch.Generator().manual_seed(seed)
    ).numpy()
    entry_ids = graph.triples + np.array([0, len(graph.entities), 0])  # disjoint id ranges
    occurrence_counts = np.bincount(entry_ids.flatten()).tolist()
    test_rows: list[int] = []
    for row, ids in zip(order.tolist(), entry_ids[order].tolist(), strict=True):
        if len(test_rows) >= max_test_count:
            break
        if all(occurrence_counts[i] > ids.count(i) for i in ids):
            test_rows.append(row)
            for i in ids:
                occurrence_counts[i] -= 1
    is_train = np.ones(len(order), dtype=bool)
    is_train[test_rows] = False
    return graph.triples[is_train], graph.triples[~is_train]
