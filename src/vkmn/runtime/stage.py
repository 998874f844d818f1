"""The base class of the stages, and helpers for building them."""

import json
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers.utils import logging

from vkmn.runtime.hub import translate_model_file_errors

ATTENTION_MASK_VALUE = -1e4  # added to the attention score of a masked token


class Stage(nn.Module):
    """A part of a model that maps tensors to a tuple of tensors, built from its directory.

    PyTorch runs it eagerly. For the other backends it is traced on `example_inputs`. `input_shapes`
    has one shape per input, in which -1 is a dynamic dimension.

    Under int8, layers whose names start with one of `unquantized_prefixes` stay in float.
    `quantize_activations` marks a compute-bound stage: its activations are quantized as well as its
    weights, and on CUDA it runs in mixed precision.
    """

    example_inputs: tuple[Tensor, ...]
    input_shapes: list[tuple[int, ...]]
    unquantized_prefixes: tuple[str, ...] = ()
    quantize_activations = False

    def export_program(self) -> torch.export.ExportedProgram:
        dynamic_shapes = torch.export.ShapesCollection()  # type: ignore[no-untyped-call]
        for tensor, shape in zip(self.example_inputs, self.input_shapes, strict=True):
            dynamic_shapes[tensor] = {
                i: torch.export.Dim.DYNAMIC for i, n in enumerate(shape) if n < 0
            }
        return torch.export.export(self, self.example_inputs, dynamic_shapes=dynamic_shapes)


def load_pretrained_model(model_class: Any, directory: Path) -> Any:
    """Load the model in `directory` as float32, from safetensors only, so no stored code runs."""
    logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    with translate_model_file_errors(directory):
        return model_class.from_pretrained(directory, use_safetensors=True, dtype=torch.float32)


def compute_padding_bias(mask: Tensor) -> Tensor:
    """Convert `mask` (B, T), which is 0 at padding, to an attention bias (B, 1, 1, T)."""
    return (1 - mask[:, None, None, :]) * ATTENTION_MASK_VALUE


class PixelNormalizer(nn.Module):
    """Pixels (B, H, W, 3) of 0 to 255 -> (B, 3, H, W), normalized per preprocessor_config.json."""

    def __init__(self, directory: Path) -> None:
        super().__init__()
        config = json.loads((directory / "preprocessor_config.json").read_bytes())
        self.mean = nn.Buffer(255 * torch.tensor(config["image_mean"]))
        self.std = nn.Buffer(255 * torch.tensor(config["image_std"]))

    def forward(self, pixels: Tensor) -> Tensor:
        return ((pixels.float() - self.mean) / self.std).permute(0, 3, 1, 2)
