"""ResNet as a graph."""

from pathlib import Path

import torch
from torch import Tensor, nn
from transformers import ResNetModel

from vkmn.runtime.stage import PixelNormalizer, Stage, load_pretrained_model


class ResnetStage(Stage):
    """Pixels (1, side, side, 3) -> feature grid (side/32, side/32, C).

    The last ReLU is removed, as in MLB.
    """

    def __init__(self, directory: Path) -> None:
        super().__init__()
        self.normalize_pixels = PixelNormalizer(directory)
        self.resnet = load_pretrained_model(ResNetModel, directory)
        self.resnet.encoder.stages[-1].layers[-1].activation = nn.Identity()
        self.example_inputs = (torch.zeros(1, 64, 64, 3, dtype=torch.uint8),)
        self.input_shapes = [(1, -1, -1, 3)]

    def forward(self, pixels: Tensor) -> tuple[Tensor]:
        states = self.resnet.embedder(self.normalize_pixels(pixels))
        for stage in self.resnet.encoder.stages:
            states = stage(states)
        return (states[0].permute(1, 2, 0),)
