"""Counts of validation errors by cause, for a bundled model's training record."""

from collections import Counter, defaultdict

from vkmn.models.memory.vkmn import VKMN
from vkmn.models.slots import Basis
from vkmn.pipeline.memory_decision import MemoryDecision
from vkmn.training.data.memory_dataset import MemoryDataset
from vkmn.training.example import TrainingExample
from vkmn.training.targets import Target, score_decision


def count_errors(network: VKMN, dataset: MemoryDataset) -> dict[str, Counter[str]]:
    """Return the number of examples that score 0, by main kind and then by cause."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for example, (_, target), decision in zip(
        dataset.examples, dataset.encoded_examples, dataset.predict_decisions(network), strict=True
    ):
        if not score_decision(example, target, decision):
            counts[example.kind.split(",")[0]][classify_error(example, target, decision)] += 1
    return dict(counts)


def classify_error(example: TrainingExample, target: Target, decision: MemoryDecision) -> str:
    """Return the cause of the incorrect `decision`."""
    if example.supporting_facts:
        if target.no_fact_mask[0] or not target.is_reachable:
            return "not spotted"
        return "wrong slot" if decision.basis is Basis.FACTS else "fact ignored"
    if decision.basis is not Basis.PHOTO:
        return "fact wrongly trusted" if decision.basis is Basis.FACTS else "wrongly unknown"
    return "wrongly guessed" if example.basis is Basis.UNKNOWN else "not seen"
