"""Selection of the inference backend for a device and a precision."""

import platform
import shutil
from collections.abc import Mapping
from pathlib import Path

from vkmn.runtime.backend import Array, InferenceBackend
from vkmn.runtime.onnx_backend import OnnxBackend
from vkmn.runtime.openvino_backend import OpenVinoBackend
from vkmn.runtime.telemetry import disable_telemetry
from vkmn.runtime.torch_backend import TorchBackend
from vkmn.utils.errors import VkmnError

_GPU_TOOLS = ("nvidia-smi", "rocm-smi", "amd-smi")  # installed with the GPU drivers


def create_backend(
    layers: Mapping[str, Array],
    device: str = "auto",
    precision: str = "auto",
    export_directory: Path | None = None,
) -> InferenceBackend:
    """Return ONNX Runtime for an export, OpenVINO for `auto` on an x86 CPU, and else PyTorch.

    `layers` is `EncoderStatistics.layer_data`. An export's graphs already include it.
    """
    disable_telemetry()
    if export_directory is None:
        device = resolve_device(device)
    if precision not in {"auto", "float32"}:
        raise VkmnError(f"There is no precision {precision!r}. Use auto or float32.")
    if export_directory is not None:
        if device not in {"auto", "cpu"}:
            raise VkmnError(f"An exported model runs only on the CPU. Omit the device {device!r}.")
        return OnnxBackend(export_directory)
    if precision == "auto" and device == "cpu" and _is_x86():
        return OpenVinoBackend(layers)
    return TorchBackend(layers, device, is_mixed=precision == "auto" and device.startswith("cuda"))


def resolve_device(name: str) -> str:
    """Return the device for `name`, without importing PyTorch if it can only be the CPU."""
    may_have_gpu = not _is_x86() or any(map(shutil.which, _GPU_TOOLS))
    if name == "cpu" or (name == "auto" and not may_have_gpu):
        return "cpu"
    from vkmn.runtime.devices import select_device

    return select_device(name)


def _is_x86() -> bool:
    return platform.machine().lower() in {"x86_64", "amd64"}
