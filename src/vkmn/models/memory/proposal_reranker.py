"""P_input: the proposed answers, reranked with features from BLIP, the proposer and SigLIP."""

import torch
from torch import Tensor, nn

from vkmn.models.memory.answer_heads import MASKED_LOGIT
from vkmn.retrieval.proposal_features import PROPOSAL_FEATURE_COUNT, QUESTION_FEATURE_COUNT

_HIDDEN_SIZE = 32


class ProposalReranker(nn.Module):
    """Weights the proposal features by question type: SigLIP recognizes breeds, but cannot count.

    Training questions are few, so the score is linear in the features and uses no text embedding.
    It is fitted separately from the memory, whose training examples repeat each question many
    times.
    """

    def __init__(self) -> None:
        super().__init__()
        self.question_encoder = nn.Sequential(
            nn.Linear(QUESTION_FEATURE_COUNT, _HIDDEN_SIZE), nn.Tanh()
        )
        self.feature_weights = nn.Linear(_HIDDEN_SIZE, PROPOSAL_FEATURE_COUNT)
        nn.init.zeros_(self.feature_weights.weight)  # initially, the probabilities are unchanged
        nn.init.zeros_(self.feature_weights.bias)
        self.requires_grad_(False)

    def forward(self, features: dict[str, Tensor], proposal_probs: Tensor) -> Tensor:
        """Return log P_input (B, C) from the input module's `proposal_probs` (B, C)."""
        weights = self.feature_weights(self.question_encoder(features["question_evidence"]))
        logit_offsets = torch.einsum("bpe,be->bp", features["proposal_evidence"], weights)
        logit_offsets = nn.functional.pad(
            logit_offsets, (0, proposal_probs.shape[1] - logit_offsets.shape[1])
        )
        return (proposal_probs.log().clamp(min=MASKED_LOGIT) + logit_offsets).log_softmax(1)
