"""Pads model inputs into NumPy arrays, with the fields and shapes of `batch.Batch`."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from vkmn.models.preprocessing.model_input import EMPTY_SLOT, ModelInput
from vkmn.runtime.backend import Array

PhiFunction = Callable[[Sequence[str], Sequence[str]], Array]


def stack_inputs(inputs: Sequence[ModelInput], phi: PhiFunction) -> dict[str, Array]:
    """Return the features and the other fields of a `Batch`, by name."""
    entity_indices: dict[str, int] = {"": 0}
    relation_indices: dict[str, int] = {}

    def assign_indices(names: Iterable[str], indices: dict[str, int]) -> Array:
        return np.array([indices.setdefault(name, len(indices)) for name in names], dtype=np.int64)

    candidates = [assign_indices(item.candidate_entries, entity_indices) for item in inputs]
    subjects = [
        assign_indices((fact.subject for fact in item.facts), entity_indices) for item in inputs
    ]
    objects = [
        assign_indices((fact.object for fact in item.facts), entity_indices) for item in inputs
    ]
    relations = [
        assign_indices((fact.relation for fact in item.facts), relation_indices)
        + len(entity_indices)
        for item in inputs
    ]
    features = {
        name: pad_and_stack([item.features[name] for item in inputs]) for name in inputs[0].features
    }
    return features | {
        "phi": phi(list(entity_indices), list(relation_indices)),
        "triples": np.stack(
            [pad_and_stack(subjects), pad_and_stack(relations), pad_and_stack(objects)], 2
        ),
        "values": pad_and_stack([item.slot_values for item in inputs], EMPTY_SLOT).astype(np.int64),
        "candidates": pad_and_stack(candidates),
        "proposed": pad_and_stack([item.proposal_probs for item in inputs]),
        "has_own_facts": np.array(
            [any(fact.is_user_defined for fact in item.facts) for item in inputs]
        ),
    }


def pad_and_stack(arrays: Sequence[Array], fill_value: int = 0) -> Array:
    """Stack `arrays`, padding the first axis of each to the longest length, and at least 1."""
    shape = (len(arrays), max(1, *map(len, arrays)), *arrays[0].shape[1:])
    stacked = np.empty(shape, dtype=arrays[0].dtype)
    for index, array in enumerate(arrays):
        stacked[index, : len(array)], stacked[index, len(array) :] = array, fill_value
    return stacked
