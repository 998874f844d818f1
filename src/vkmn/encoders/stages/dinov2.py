"""DINOv2 as a graph."""

import json
from pathlib import Path

import torch
from torch import Tensor, nn
from transformers import Dinov2Model

from vkmn.runtime.stage import PixelNormalizer, Stage, load_pretrained_model


class Dinov2Stage(Stage):
    """Pixels (1, side, side, 3) of 0 to 255 -> unit vectors (1 + patch_count, D)."""

    quantize_activations = True

    def __init__(self, directory: Path) -> None:
        super().__init__()
        self.normalize_pixels = PixelNormalizer(directory)
        self.model = load_pretrained_model(Dinov2Model, directory)
        size = json.loads((directory / "preprocessor_config.json").read_bytes())["crop_size"]
        self.input_shapes = [(1, size["height"], size["width"], 3)]
        self.example_inputs = (torch.zeros(self.input_shapes[0], dtype=torch.uint8),)

    def forward(self, pixels: Tensor) -> tuple[Tensor]:
        states = self.model(self.normalize_pixels(pixels)).last_hidden_state[0]
        return (nn.functional.normalize(states, dim=-1),)
