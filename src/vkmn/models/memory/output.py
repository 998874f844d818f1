"""The output of the memory network. `vkmn.models.memory` defines the dimensions."""

from typing import TYPE_CHECKING, Any, NamedTuple

from vkmn.runtime.backend import Array

if TYPE_CHECKING:
    from torch import Tensor


class ModelOutput[T = Tensor](NamedTuple):
    answer_log_probs: T  # (B, C) log P of each candidate (equation 7)
    no_fact_log_probs: T  # (B, 2) log p of the image slot and the unknown slot
    slot_log_probs: T  # (B, F, K) log p of the fact slots (equation 5)
    attention: T  # (B, rows, columns) over the image
    proposal_probs: T  # (B, C) P_input of each candidate

    def to_numpy(self: Any) -> ModelOutput[Array]:
        return ModelOutput(*(tensor.cpu().numpy() for tensor in self))
