"""Model inputs as padded tensors. `vkmn.models.memory` defines the dimensions."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import torch
from torch import Tensor

from vkmn.models.preprocessing.model_input import ModelInput
from vkmn.models.preprocessing.padding import PhiFunction, pad_and_stack, stack_inputs
from vkmn.runtime.backend import Array


@dataclass(frozen=True)
class Batch:
    features: dict[str, Tensor]  # each (B, ...); large ones stay in float16
    phi: Tensor  # (U, D) Φ of each distinct entry, or (U,) its index in `VKMN.entry_embeddings`
    triples: Tensor  # (B, F, 3) indices into `phi`: subject, relation, object
    values: Tensor  # (B, F, K) the candidate index in each slot, or EMPTY_SLOT
    candidates: Tensor  # (B, C) indices into `phi`; 0 for OTHER_INDEX, UNKNOWN_INDEX and padding
    proposed: Tensor  # (B, C) `ModelInput.proposal_probs`
    has_own_facts: Tensor  # (B,) whether any retrieved fact is user-defined

    @classmethod
    def from_tensors(cls, tensors: dict[str, Tensor]) -> Self:
        """Assign `tensors` to the fields of the same name, and put the rest in `features`."""
        field_values = {field.name: tensors[field.name] for field in fields(cls)[1:]}
        return cls(
            {name: t for name, t in tensors.items() if name not in field_values}, **field_values
        )


def collate_inputs(
    inputs: Sequence[ModelInput], phi: PhiFunction, device: torch.device | str = "cpu"
) -> Batch:
    arrays = stack_inputs(inputs, phi)
    return Batch.from_tensors(
        {name: torch.from_numpy(array).to(device) for name, array in arrays.items()}
    )


def pad_to_tensor(arrays: Sequence[Array], fill_value: int = 0) -> Tensor:
    return torch.from_numpy(pad_and_stack(arrays, fill_value))
