"""The record reader as a stage, which every inference backend can run."""

from pathlib import Path

import torch
from torch import Tensor
from transformers import AutoModelForSequenceClassification

from vkmn.record_reader.inputs import pack_inputs
from vkmn.record_reader.network import ReaderNetwork
from vkmn.runtime.stage import Stage, load_pretrained_model


class ReaderStage(Stage):
    """See `ReaderNetwork.forward`. The batch size is 1."""

    def __init__(self, directory: Path) -> None:
        super().__init__()
        self.network = ReaderNetwork(
            load_pretrained_model(AutoModelForSequenceClassification, directory)
        )
        inputs = pack_inputs([2, 4, 3], [[2, 4, 3]] * 2)
        self.example_inputs = tuple(torch.tensor([values]) for values in inputs)
        self.input_shapes = [(1, -1)] * len(inputs)

    def forward(
        self, tokens: Tensor, positions: Tensor, segments: Tensor, cell_starts: Tensor
    ) -> tuple[Tensor, ...]:
        return self.network.forward(tokens, positions, segments, cell_starts)
