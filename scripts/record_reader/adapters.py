"""Low-rank updates (LoRA) to the reader's frozen encoder."""

from pathlib import Path

import torch
from torch import Tensor, nn
from transformers import AutoModelForSequenceClassification

from vkmn.record_reader.network import ReaderNetwork

_RANK = 32
_FROZEN_LAYER_COUNT = 3  # the backward pass stops above them


class LoraLinear(nn.Module):
    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.layer = layer
        self.up = nn.Parameter(torch.zeros(layer.out_features, _RANK))
        self.down = nn.Parameter(torch.randn(_RANK, layer.in_features) * layer.in_features**-0.5)

    def forward(self, x: Tensor) -> Tensor:
        rows = x.flatten(0, -2)
        outputs = torch.addmm(self.layer(rows), rows @ self.down.T, self.up.T)
        return torch.unflatten(outputs, 0, x.shape[:-1])


def build_trainable_network(encoder_directory: Path) -> ReaderNetwork:
    cross_encoder = AutoModelForSequenceClassification.from_pretrained(encoder_directory)
    network = ReaderNetwork(cross_encoder.float())
    network.encoder.requires_grad_(False)
    for block in network.encoder.encoder.layer[_FROZEN_LAYER_COUNT:]:
        for name, layer in list(block.named_modules()):
            if isinstance(layer, nn.Linear):
                block.set_submodule(name, LoraLinear(layer))
    return network


def get_trained_parameters(network: ReaderNetwork) -> dict[str, Tensor]:
    """Return the trained tensors, under the names that `build_stage` applies to `ReaderStage`."""
    parameters = {}
    for name, parameter in network.named_parameters():
        if parameter.requires_grad:
            layer, _, part = name.rpartition(".")
            key = f"{layer}:{part}" if part in ("up", "down") else f"{name}:value"
            parameters[f"network.{key}"] = parameter.detach()
    return parameters
