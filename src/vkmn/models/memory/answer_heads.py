"""The answer module (equation 7): from q' = q + o to a logit for each candidate answer."""

import torch
from torch import Tensor, nn

from vkmn.models.preprocessing.batch import Batch
from vkmn.models.preprocessing.model_input import UNKNOWN_INDEX

MASKED_LOGIT = -1e4  # for empty slots and padded candidates; -inf would make gradients NaN
# The bound on the learned term of `OpenVocabularyHead`, so that it only breaks near ties.
# Unbounded, it memorizes the training answers and overrides correct proposals on new images.
_MAX_LEARNED_SCORE = 0.1


class FixedVocabularyHead(nn.Module):
    """Equation 7 over a fixed answer vocabulary, as in the paper."""

    def __init__(self, width: int, answer_count: int, dropout: float) -> None:
        super().__init__()
        self.classifier = nn.Sequential(nn.Dropout(dropout), nn.Linear(width, answer_count))

    def forward(
        self, query: Tensor, no_fact_log_probs: Tensor, slot_log_probs: Tensor, batch: Batch
    ) -> Tensor:
        """Return Wo q' of equation 7 (B, C) for `query`, which is q' (B, W).

        Candidates outside the vocabulary rank below all others, but above masked candidates.
        """
        scores = self.classifier(query)
        padding = (
            UNKNOWN_INDEX + 1,
            batch.proposed.shape[1] - scores.shape[1] - UNKNOWN_INDEX - 1,
        )
        scores = nn.functional.pad(scores, padding, value=MASKED_LOGIT / 2)
        return scores.masked_fill(batch.proposed == 0, MASKED_LOGIT)


class OpenVocabularyHead(nn.Module):
    """Equation 7 with w(a) = Wo Φ(a) as the row of answer a, so that any text can be an answer.

    score(a) = q'·w(a) + log(p(image slot) P_input(a) + Σ p(slot) [the slot's value is a])
    """

    def __init__(self, width: int, entry_width: int) -> None:
        super().__init__()
        self.w = nn.Linear(entry_width, width, bias=False)
        nn.init.zeros_(self.w.weight)  # initially, only the proposals and the slots contribute

    def forward(
        self, query: Tensor, no_fact_log_probs: Tensor, slot_log_probs: Tensor, batch: Batch
    ) -> Tensor:
        """Return score(a) of equation 7 (B, C) for `query`, which is q' (B, W).

        `no_fact_log_probs` (B, 2) is log p of the image slot and the unknown slot, and
        `slot_log_probs` (B, F, K) is log p of the fact slots.
        """
        image_prob, unknown_prob = no_fact_log_probs.exp().unbind(1)
        answer_probs = (image_prob[:, None] * batch.proposed).scatter_add(
            1, batch.values.clamp(min=0).flatten(1), slot_log_probs.exp().flatten(1)
        )
        answer_probs[:, UNKNOWN_INDEX] += unknown_prob
        w = nn.functional.embedding(batch.candidates, self.w(batch.phi))
        learned_scores = torch.einsum("bw,bcw->bc", query, w) * (batch.candidates > 0)
        return (
            _MAX_LEARNED_SCORE * (learned_scores / _MAX_LEARNED_SCORE).tanh()
            + (answer_probs + 1e-12).log()
        )
