"""The record reader's network: a multilingual cross-encoder over one question and many cells.

The question is encoded once and attends only to itself. Each cell attends to itself and to the
question, so its scores do not depend on the other cells or on their order. That is equation 5's
addressing with a learned similarity, at less than half the tokens of one sequence per cell.
"""

from typing import Any

import torch
from torch import Tensor, nn

from vkmn.reasoning.labels import CELL_HEADS, HEADS, QUESTION_HEADS

_ATTENTION_MASK_VALUE = -1e4
_CONDITION_HIDDEN_SIZE = 256


class ReaderNetwork(nn.Module):
    def __init__(self, cross_encoder: Any) -> None:
        """`cross_encoder` is an XLM-RoBERTa with a classification head of one output."""
        super().__init__()
        self.encoder, self.relevance = cross_encoder.roberta, cross_encoder.classifier
        hidden_size = cross_encoder.config.hidden_size
        feature_size = 2 * hidden_size
        self.heads = nn.ModuleDict(
            {name: nn.Linear(feature_size, len(HEADS[name])) for name in (*QUESTION_HEADS, "tag")}
            | {name: nn.Linear(_CONDITION_HIDDEN_SIZE, len(HEADS[name])) for name in CELL_HEADS}
            | {"condition": nn.Linear(hidden_size + 2 * feature_size, _CONDITION_HIDDEN_SIZE)}
        )

    def forward(
        self, tokens: Tensor, positions: Tensor, segments: Tensor, cell_starts: Tensor
    ) -> tuple[Tensor, ...]:
        """Return logits in the order of `OUTPUT_NAMES`, for the inputs of `pack_inputs`.

        `tokens`, `positions` and `segments` are (B, T), and `cell_starts` is (B, C). The question
        heads give (B, classes), `tag` (B, T, classes), `relevance` (B, C) and the cell heads
        (B, C, classes). `verdict` precedes `apply_negation`.
        """
        is_question = segments == 0
        is_visible = is_question[:, None] | (segments[:, None] == segments[..., None])
        attention_bias = (1 - is_visible[:, None].float()) * _ATTENTION_MASK_VALUE
        states = self.encoder.embeddings(
            input_ids=tokens,
            token_type_ids=torch.zeros_like(tokens),
            position_ids=positions + self.encoder.embeddings.padding_idx + 1,
        )
        layer_states = []
        for layer in self.encoder.encoder.layer:
            states = layer(states, attention_bias)
            layer_states.append(states)
        # A reranker's last layer encodes mostly relevance, so the heads read a middle layer too.
        token_features = torch.cat([layer_states[len(layer_states) // 2], states], -1)

        def average_states(mask: Tensor) -> Tensor:
            return mask.float() @ token_features / mask.float().sum(-1, keepdim=True)

        question = average_states(is_question[:, None])
        cells = average_states(segments.gather(1, cell_starts)[..., None] == segments[:, None])
        starts = states.gather(1, cell_starts[..., None].expand(-1, -1, states.shape[-1]))
        features = torch.cat([starts, cells, question.expand_as(cells)], -1)
        condition = nn.functional.gelu(self.heads["condition"](features))
        return (
            *(self.heads[name](question[:, 0]) for name in QUESTION_HEADS),
            self.heads["tag"](token_features),
            self.relevance.out_proj(self.relevance.dense(starts).tanh())[..., 0],
            *(self.heads[name](condition) for name in CELL_HEADS),
        )
