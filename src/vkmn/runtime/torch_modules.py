"""Building stages as PyTorch modules, and wrapping them as functions on arrays."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import torch

from vkmn.runtime.backend import (
    LORA_DOWN_SUFFIX,
    LORA_UP_SUFFIX,
    PARAMETER_VALUE_SUFFIX,
    Array,
    InferenceFunction,
)
from vkmn.utils.errors import VkmnError

if TYPE_CHECKING:
    from vkmn.runtime.stage import Stage


def build_stage(
    build: Callable[[Path], Stage], directory: Path, layer_data: Mapping[str, Array]
) -> Stage:
    """Return the float32 stage, with the weight updates in `layer_data` merged into it."""
    stage = build(directory)
    _validate_attribute_paths(stage, layer_data)
    for layer in (
        key.removesuffix(LORA_UP_SUFFIX) for key in layer_data if key.endswith(LORA_UP_SUFFIX)
    ):
        up, down = (
            torch.tensor(layer_data[layer + suffix]).float()
            for suffix in (LORA_UP_SUFFIX, LORA_DOWN_SUFFIX)
        )
        stage.get_parameter(f"{layer}.weight").data += up @ down
    for key in (key for key in layer_data if key.endswith(PARAMETER_VALUE_SUFFIX)):
        stage.get_parameter(key.removesuffix(PARAMETER_VALUE_SUFFIX)).data.copy_(
            torch.tensor(layer_data[key])
        )
    return stage.eval().requires_grad_(False)


def _validate_attribute_paths(stage: Stage, layer_data: Mapping[str, Array]) -> None:
    """Reject keys that match no layer, since ignoring them would change the stage's outputs."""
    for prefix in stage.unquantized_prefixes:
        stage.get_submodule(prefix.partition(".")[0])  # the depth below it varies by checkpoint
    consumed_keys = {
        name + PARAMETER_VALUE_SUFFIX for name, _ in stage.named_parameters(remove_duplicate=False)
    }
    for name, module in stage.named_modules(remove_duplicate=False):
        if isinstance(module, torch.nn.Linear):
            consumed_keys.add(name)
            if name + LORA_UP_SUFFIX in layer_data and name + LORA_DOWN_SUFFIX in layer_data:
                consumed_keys |= {name + LORA_UP_SUFFIX, name + LORA_DOWN_SUFFIX}
    if unused_keys := layer_data.keys() - consumed_keys:
        raise VkmnError(
            f"The model has {len(unused_keys)} weights that match no layer of its encoder, such as "
            f"{min(unused_keys)!r}. Use the encoder that it was trained with, or copy it again."
        )


def create_inference_function(
    forward: Callable[..., Iterable[torch.Tensor]],
    device: torch.device | str,
    use_mixed_precision: bool = False,
) -> InferenceFunction:
    """Wrap `forward` as a function on arrays.

    `use_mixed_precision` autocasts to float16, which has three more mantissa bits than bfloat16.
    """

    @torch.inference_mode()
    def run_inference(*inputs: Array) -> list[Array]:
        with torch.autocast(torch.device(device).type, torch.float16, enabled=use_mixed_precision):
            outputs = forward(*(torch.tensor(value, device=device) for value in inputs))
        return [
            (output.float() if use_mixed_precision else output).cpu().numpy() for output in outputs
        ]

    return run_inference
