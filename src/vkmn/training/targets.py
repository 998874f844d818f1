"""Training targets, and the loss and score of an output against them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from vkmn.inputs.text import compute_answer_key, normalize_text
from vkmn.knowledge.facts import Fact
from vkmn.models.memory.answer_heads import MASKED_LOGIT
from vkmn.models.memory.output import ModelOutput
from vkmn.models.preprocessing.batch import pad_to_tensor
from vkmn.models.preprocessing.model_input import OTHER_INDEX, UNKNOWN_INDEX, ModelInput
from vkmn.models.slots import Basis
from vkmn.pipeline.memory_decision import MemoryDecision
from vkmn.runtime.backend import Array
from vkmn.training.example import TrainingExample


@dataclass(frozen=True)
class Target:
    credit: Array  # (C,) from 0 to 1 for each candidate
    # The slots that attention may select: the image and unknown slots, and the facts' slots (F, K).
    # The paper does not supervise attention, so its `slot_mask` is None.
    no_fact_mask: tuple[bool, bool] = (False, False)
    slot_mask: Array | None = None

    @property
    def is_reachable(self) -> bool:
        """False if the answer must come from a fact that retrieval missed."""
        return self.slot_mask is None or any(self.no_fact_mask) or bool(self.slot_mask.any())


class EncodedExample(NamedTuple):
    inputs: ModelInput
    target: Target


def build_target(example: TrainingExample, model_input: ModelInput) -> Target:
    credit_by_key = {
        compute_answer_key(a): c for a, c in sorted(example.answers.items(), key=lambda p: p[1])
    }
    credit = np.array(
        [credit_by_key.get(compute_answer_key(c), 0) for c in model_input.candidates],
        dtype=np.float32,
    )
    if example.basis is Basis.UNKNOWN:
        credit[UNKNOWN_INDEX] = 1
    elif not example.answers:
        credit[:] = 1
    elif not credit.any():
        credit[OTHER_INDEX] = 1

    supporting_endpoints = set(map(_get_fact_endpoints, example.supporting_facts))
    is_supporting = np.array(
        [supporting_endpoints >= set(map(_get_fact_endpoints, r.facts)) for r in model_input.facts],
        dtype=bool,
    )
    gives_answer = (model_input.slot_values > UNKNOWN_INDEX) & (credit[model_input.slot_values] > 0)
    slot_mask = is_supporting[:, None] & gives_answer
    if example.basis is None and not slot_mask.any():  # any basis but `unknown` is accepted
        return Target(credit, (True, False), np.ones_like(slot_mask))
    return Target(credit, (example.basis is Basis.PHOTO, example.basis is Basis.UNKNOWN), slot_mask)


def _get_fact_endpoints(fact: Fact) -> tuple[str, str]:
    return fact.thing or normalize_text(fact.subject), normalize_text(fact.object)


def compute_losses(output: ModelOutput, targets: Sequence[Target]) -> Tensor:
    """Return (B,): -log of the expected credit, plus -log of the attention on allowed slots."""
    credit = pad_to_tensor([t.credit for t in targets]).to(output.answer_log_probs.device)
    has_credit = credit.any(0)  # most columns are zero, and taking their logs is slow
    log_credit = (
        output.answer_log_probs[:, has_credit] + credit[:, has_credit].log().clamp(min=MASKED_LOGIT)
    ).logsumexp(1)
    if targets[0].slot_mask is None:
        return -log_credit
    slot_masks = pad_to_tensor([t.slot_mask for t in targets if t.slot_mask is not None]).flatten(1)
    allowed = torch.cat([torch.tensor([t.no_fact_mask for t in targets]), slot_masks], 1)
    log_probs = torch.cat([output.no_fact_log_probs, output.slot_log_probs.flatten(1)], 1)
    return -log_credit - log_probs.masked_fill(
        ~allowed.to(log_probs.device), MASKED_LOGIT
    ).logsumexp(1)


def score_decision(example: TrainingExample, target: Target, decision: MemoryDecision) -> float:
    """Return a score from 0 to 1. An example without answers is scored on its basis only."""
    if example.answers:
        return float(target.credit[decision.candidate_index])
    return float(decision.basis is example.basis)
