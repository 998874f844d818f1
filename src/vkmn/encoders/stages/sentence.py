"""Two sentence-transformers models as graphs.

Each maps token ids (B, T) and their mask (B, T) to mean-pooled unit vectors (B, D).
"""

from pathlib import Path

import torch
from torch import Tensor, nn
from transformers import AutoModel

from vkmn.runtime.stage import Stage, compute_padding_bias, load_pretrained_model


class _MeanPoolingStage(Stage):
    def __init__(self, directory: Path) -> None:
        super().__init__()
        self.bert = load_pretrained_model(AutoModel, directory)
        self.example_inputs = (torch.full((2, 5), 2), torch.ones(2, 5))
        self.input_shapes = [(-1, -1), (-1, -1)]

    @staticmethod
    def pool_states(states: Tensor, mask: Tensor) -> tuple[Tensor]:
        return (nn.functional.normalize((states * mask[..., None]).sum(1), dim=-1),)


class SentenceStage(_MeanPoolingStage):
    """A BERT, such as MiniLM."""

    def forward(self, tokens: Tensor, mask: Tensor) -> tuple[Tensor]:
        states = self.bert.embeddings(tokens, token_type_ids=torch.zeros_like(tokens))
        for layer in self.bert.encoder.layer:
            states = layer(states, compute_padding_bias(mask))
        return self.pool_states(states, mask)


class RelationStage(_MeanPoolingStage):
    """An MPNet."""

    # These layers would cause 90% of the squared quantization error.
    unquantized_prefixes = tuple(f"bert.encoder.layer.{layer}.output." for layer in range(6, 11))

    def forward(self, tokens: Tensor, mask: Tensor) -> tuple[Tensor]:
        states = self.bert.encoder(self.bert.embeddings(tokens), compute_padding_bias(mask))[0]
        return self.pool_states(states, mask)
