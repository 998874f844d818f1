"""The term g that open-vocabulary models add to equation 5: p = softmax(q·Ak + g).

g is computed from match features, so that a new fact can be used without retraining.
"""

import torch
from torch import Tensor, nn

from vkmn.models.memory.answer_heads import MASKED_LOGIT
from vkmn.models.preprocessing.batch import Batch
from vkmn.models.preprocessing.model_input import EMPTY_SLOT
from vkmn.retrieval.fact_features import FACT_FEATURE_COUNT
from vkmn.retrieval.proposal_features import QUESTION_FEATURE_COUNT

# The bottleneck on text embeddings: wide enough to associate `who` with a name, and too narrow to
# memorize the training facts.
_TEXT_PROJECTION_DIM = 16


class SlotScorer(nn.Module):
    def __init__(self, text_width: int, width: int, block_count: int, dropout: float) -> None:
        super().__init__()
        self.dropout = nn.Dropout(dropout)
        # One query for each of subject, relation and object, and one for the question encoder.
        self.question_projection = nn.Linear(text_width, 4 * _TEXT_PROJECTION_DIM)
        self.entry_projection = nn.Linear(text_width, 3 * _TEXT_PROJECTION_DIM)
        self.question_encoder = nn.Linear(QUESTION_FEATURE_COUNT + _TEXT_PROJECTION_DIM, width)
        self.fact_encoder = nn.Linear(2 * FACT_FEATURE_COUNT + 3 * _TEXT_PROJECTION_DIM, width)
        self.fact_mlp = nn.Sequential(nn.ReLU(), nn.Linear(width, width), nn.ReLU())
        self.summary_mlp = nn.Sequential(
            nn.Linear(2 * width, width), nn.ReLU(), nn.Linear(width, width)
        )
        self.slot_head = nn.Sequential(
            nn.Linear(width, width), nn.ReLU(), nn.Linear(width, block_count)
        )
        self.no_fact_head = nn.Sequential(nn.ReLU(), nn.Linear(width, 2))

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return g of the image and unknown slots (B, 2), and g of the fact slots (B, F, K)."""
        fact_mask = batch.values[..., :1] != EMPTY_SLOT
        scale = batch.phi.shape[1] ** 0.5 / 2  # text embeddings have unit norm
        queries = self.question_projection(self.dropout(batch.features["meaning"] * scale)).tanh()
        queries = queries.unflatten(1, (4, _TEXT_PROJECTION_DIM))
        phi = batch.phi * scale
        if self.training:  # dropout is slow, so skip the rows that entry dropout has zeroed
            nonzero_rows = phi.any(1).nonzero()[:, 0]
            phi = phi.index_put((nonzero_rows,), self.dropout(phi[nonzero_rows]))
        entry_keys = self.entry_projection(phi).tanh().view(-1, _TEXT_PROJECTION_DIM)
        roles = torch.arange(3, device=entry_keys.device)
        triple_keys = nn.functional.embedding(3 * batch.triples + roles, entry_keys)
        question = self.question_encoder(
            torch.cat([batch.features["question_evidence"], queries[:, 3]], 1)
        )

        fact_features = batch.features["fact_evidence"].float()
        margins = (
            fact_features - fact_features.masked_fill(~fact_mask, MASKED_LOGIT).amax(1, True)
        ) * fact_mask
        features = [fact_features, margins, (queries[:, None, :3] * triple_keys).flatten(2)]
        facts = (
            self.fact_mlp(self.fact_encoder(torch.cat(features, 2)) + question[:, None]) * fact_mask
        )

        # Whether any fact applies depends on the best one, and each slot's score on the other
        # facts.
        summary = self.summary_mlp(torch.cat([facts.amax(1), question.relu()], 1))
        return self.no_fact_head(summary), self.slot_head(facts + summary[:, None])


class ConstantSlotScorer(nn.Module):
    """The ablation of g: one learned bias for each slot type."""

    def __init__(self, block_count: int) -> None:
        super().__init__()
        self.no_fact_head = nn.Parameter(torch.zeros(2))
        self.slot_head = nn.Parameter(torch.zeros(block_count))

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        return self.no_fact_head.expand(len(batch.values), 2), self.slot_head
