"""SigLIP's image and text towers as graphs. Both output unit vectors in the same space."""

from pathlib import Path

import torch
from torch import Tensor, nn
from transformers import SiglipModel

from vkmn.runtime.stage import ATTENTION_MASK_VALUE, PixelNormalizer, Stage, load_pretrained_model


class SiglipImageStage(Stage):
    """Pixels (1, side, side, 3) of 0 to 255 -> regions (R, D), patch features (grid_size², D).

    The regions are the whole image, then nine windows. A window's embedding is the pooling head's
    output with attention masked to that window, which costs almost nothing. The patch features are
    the hidden states, average-pooled to the grid.
    """

    # The last three MLP outputs would cause two thirds of the squared quantization error.
    unquantized_prefixes = (
        *("tower.encoder.layers.0.", "tower.head."),
        *(f"tower.encoder.layers.{layer}.mlp.fc2" for layer in (9, 10, 11)),
    )
    quantize_activations = True

    def __init__(self, directory: Path, grid_size: int) -> None:
        super().__init__()
        self.normalize_pixels = PixelNormalizer(directory)
        self.tower = load_pretrained_model(SiglipModel, directory).vision_model
        side = self.tower.config.image_size
        patches_per_side = side // self.tower.config.patch_size
        self.window_bias = nn.Buffer(_create_window_bias(patches_per_side))
        one_hot_patches = torch.eye(patches_per_side**2).view(
            -1, patches_per_side, patches_per_side
        )
        pooling = nn.functional.adaptive_avg_pool2d(one_hot_patches, grid_size)
        self.patch_pooling = nn.Buffer(pooling.flatten(1).T)
        self.example_inputs = (torch.zeros(1, side, side, 3, dtype=torch.uint8),)
        self.input_shapes = [(1, side, side, 3)]

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        states = self.tower.embeddings(self.normalize_pixels(pixels))
        for layer in self.tower.encoder.layers:
            states = layer(states, None)
        states, head = self.tower.post_layernorm(states), self.tower.head
        probes = head.probe.expand(1, len(self.window_bias), -1)
        pooled = head.attention(probes, states, states, attn_mask=self.window_bias)[0][0]
        vectors = nn.functional.normalize(pooled + head.mlp(head.layernorm(pooled)), dim=-1)
        return vectors, self.patch_pooling @ states[0]


class SiglipTextStage(Stage):
    """Tokens (B, 64) -> unit vectors (B, D). It was trained unmasked, so padding is required."""

    unquantized_prefixes = ("tower.encoder.layers.0.", "tower.head")
    quantize_activations = True

    def __init__(self, directory: Path) -> None:
        super().__init__()
        self.tower = load_pretrained_model(SiglipModel, directory).text_model
        length = self.tower.config.max_position_embeddings
        self.example_inputs = (torch.ones(2, length, dtype=torch.long),)
        self.input_shapes = [(-1, length)]

    def forward(self, tokens: Tensor) -> tuple[Tensor]:
        states = self.tower.embeddings(tokens)
        for layer in self.tower.encoder.layers:
            states = layer(states, None)
        pooled = self.tower.head(self.tower.final_layer_norm(states[:, -1]))
        return (nn.functional.normalize(pooled, dim=-1),)


def _create_window_bias(side: int) -> Tensor:
    """Return attention biases (10, side²): zeros, then masks for nine half-size windows."""
    window_size = (side + 1) // 2
    starts = [0, (side - window_size) // 2, side - window_size]
    biases = torch.full((9, side, side), ATTENTION_MASK_VALUE)
    for window, (top, left) in zip(biases, [(t, x) for t in starts for x in starts], strict=True):
        window[top : top + window_size, left : left + window_size] = 0
    return torch.cat([torch.zeros(1, side * side), biases.flatten(1)])
