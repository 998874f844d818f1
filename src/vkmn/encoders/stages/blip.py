"""BLIP split into three graphs, so that an image is encoded once for all its questions.

The layers are transformers' modules. Sequences are packed, so none is padded. T, A and P count the
question, answer and image tokens. D is the hidden size.
"""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers import BlipForQuestionAnswering

from vkmn.runtime.stage import ATTENTION_MASK_VALUE, PixelNormalizer, Stage, load_pretrained_model


class BlipImageStage(Stage):
    """Pixels (1, side, side, 3) of 0 to 255 -> image tokens (P, D)."""

    # This layer alone would cause half of the quantization error.
    unquantized_prefixes = ("tower.encoder.layers.0.",)
    quantize_activations = True

    def __init__(self, directory: Path) -> None:
        super().__init__()
        self.normalize_pixels = PixelNormalizer(directory)
        self.tower = load_pretrained_model(BlipForQuestionAnswering, directory).vision_model
        side = self.tower.config.image_size
        self.example_inputs = (torch.zeros(1, side, side, 3, dtype=torch.uint8),)
        self.input_shapes = [(1, side, side, 3)]

    def forward(self, pixels: Tensor) -> tuple[Tensor]:
        states = self.tower.embeddings(self.normalize_pixels(pixels))
        for layer in self.tower.encoder.layers:
            states = layer(states)
        return (self.tower.post_layernorm(states)[0],)


class BlipQuestionStage(Stage):
    """Packed questions and image tokens (P, D) -> hidden states (T, D), attention (T, P).

    `tokens`, `positions` and `question_indices` are (T,). The attention is the mean over heads and
    over the last half of the layers.
    """

    def __init__(self, directory: Path) -> None:
        super().__init__()
        blip = load_pretrained_model(BlipForQuestionAnswering, directory)
        self.bert = blip.text_encoder
        vision_config = blip.config.vision_config
        image_shape = (
            1 + (vision_config.image_size // vision_config.patch_size) ** 2,
            vision_config.hidden_size,
        )
        self.cross = nn.ModuleList(
            ImageCrossAttention(layer.crossattention.self) for layer in self.bert.encoder.layer
        )
        self.example_inputs = (*_create_integer_inputs(5, 5, 5), torch.zeros(image_shape))
        self.input_shapes = [(-1,), (-1,), (-1,), image_shape]

    def forward(
        self, tokens: Tensor, positions: Tensor, question_indices: Tensor, image: Tensor
    ) -> tuple[Tensor, Tensor]:
        states = self.bert.embeddings(tokens[None], positions[None])
        attention_bias = (question_indices[:, None] != question_indices) * ATTENTION_MASK_VALUE
        attention_maps = []
        for layer, cross_attention in zip(self.bert.encoder.layer, self.cross, strict=True):
            states = _apply_attention(layer.attention, states, states, attention_bias)
            context, weights = cross_attention(states, image)
            states = layer.crossattention.output(context, states)
            states = layer.output(layer.intermediate(states), states)
            attention_maps.append(weights)
        return states[0], torch.cat(attention_maps[len(attention_maps) // 2 :]).mean(0)


class ImageCrossAttention(nn.Module):
    """Cross-attention that never materializes the image's keys and values.

    q·(Wk x) = (Wkᵀq)·x, and Σ p (Wv x) = Wv (Σ p x). With about ten queries against 577 image
    tokens, applying both projections on the query side is six times less work. The key bias adds a
    constant to all scores of a query, so the softmax cancels it.
    """

    def __init__(self, attention: Any) -> None:
        super().__init__()
        self.head_count = attention.num_attention_heads
        self.head_size = attention.attention_head_size
        self.query = attention.query
        per_head_shape = (self.head_count, self.head_size, -1)
        self.key = nn.Buffer(
            attention.key.weight.detach().view(per_head_shape) * self.head_size**-0.5
        )
        self.value = nn.Buffer(attention.value.weight.detach().view(per_head_shape).mT.contiguous())
        self.value_bias = nn.Buffer(attention.value.bias.detach())

    def forward(self, states: Tensor, image: Tensor) -> tuple[Tensor, Tensor]:
        """Map `states` (1, T, D) and `image` (P, D) to context (1, T, D), weights (heads, T, P)."""
        queries = (
            self.query(states).view(-1, self.head_count, self.head_size).transpose(0, 1) @ self.key
        )
        # One matrix product for all heads, or `image` would be repacked for each.
        weights = (queries.flatten(0, 1) @ image.T).softmax(-1)
        context = (weights @ image).view(queries.shape) @ self.value
        context = context.transpose(0, 1).reshape(states.shape)
        return context + self.value_bias, weights.view(self.head_count, -1, len(image))


class BlipAnswerStage(Stage):
    """Prefix trees of answers and question states -> next-token log P (E, V) at `end_indices`.

    `ancestor_mask` (A, A) links each of `tokens` (A,) to itself and its predecessors, and
    `question_mask` (A, T) links it to its question. Answers with a common prefix thus share its
    computation. There is no KV cache: answers have two or three tokens, so reading the weights
    dominates the run time.
    """

    def __init__(self, directory: Path) -> None:
        super().__init__()
        decoder = load_pretrained_model(BlipForQuestionAnswering, directory).text_decoder
        self.bert, self.head = decoder.bert, decoder.cls
        hidden_size = decoder.config.hidden_size
        tokens, end_indices = _create_integer_inputs(3, 2)
        self.example_inputs = (
            tokens,
            torch.eye(3),
            torch.ones(3, 5),
            end_indices,
            torch.zeros(5, hidden_size),
        )
        self.input_shapes = [(-1,), (-1, -1), (-1, -1), (-1,), (-1, hidden_size)]

    def forward(
        self,
        tokens: Tensor,
        ancestor_mask: Tensor,
        question_mask: Tensor,
        end_indices: Tensor,
        question_states: Tensor,
    ) -> tuple[Tensor]:
        states = self.bert.embeddings(tokens[None], ancestor_mask.sum(1).long()[None] - 1)
        self_attention_bias = (1 - ancestor_mask) * ATTENTION_MASK_VALUE
        cross_attention_bias = (1 - question_mask) * ATTENTION_MASK_VALUE
        memory = question_states[None]
        for layer in self.bert.encoder.layer:
            states = _apply_attention(layer.attention, states, states, self_attention_bias)
            states = _apply_attention(layer.crossattention, states, memory, cross_attention_bias)
            states = layer.output(layer.intermediate(states), states)
        return (self.head(states[0].index_select(0, end_indices)).log_softmax(-1),)


def _create_integer_inputs(*lengths: int) -> list[Tensor]:
    return [torch.ones(length, dtype=torch.long) for length in lengths]


def _apply_attention(block: Any, states: Tensor, memory: Tensor, bias: Tensor) -> Tensor:
    """Apply a BERT attention block from `states` to `memory`, adding `bias` to the scores."""
    context, _ = block.self(states, encoder_hidden_states=memory, encoder_attention_mask=bias)
    return block.output(context, states)  # type: ignore[no-any-return]
