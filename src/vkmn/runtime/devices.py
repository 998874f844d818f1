"""PyTorch device selection and hardware capability checks."""

import torch

from vkmn.utils.device_probe import get_device_error
from vkmn.utils.errors import VkmnError


def select_device(name: str) -> str:
    """Return `name` if that device is usable, or the fastest usable one for `auto`."""
    cuda_devices = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    available = ["cuda"] * bool(cuda_devices) + cuda_devices
    available += ["mps"] * torch.backends.mps.is_available() + ["cpu"]
    if name == "auto":
        return next(device for device in available if not get_device_error(device))
    if name not in available:
        raise VkmnError(f"There is no device {name!r} here. Use auto, {', '.join(available)}.")
    if error := get_device_error(name):
        raise VkmnError(
            f"PyTorch cannot use the device {name!r} ({error}). "
            "Use cpu, or install a PyTorch build and a driver that support this GPU."
        )
    return name


def get_indexed_device(name: str) -> str:
    """Resolve `cuda` to the calling thread's GPU. In a new thread it would denote GPU 0."""
    return f"cuda:{torch.cuda.current_device()}" if name == "cuda" else name


def has_vnni() -> bool:
    """Return whether the CPU has VNNI. All x86 CPUs with AMX or later extensions do."""
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_vnni") or capabilities.get("avx_vnni"))


def get_fastest_float_dtype(device: torch.device | str) -> torch.dtype:
    """Return bfloat16 if `device` supports it natively, else float32: emulation is slow."""
    device_type = torch.device(device).type
    if device_type == "cuda":
        has_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        capabilities = torch.cpu.get_capabilities() if device_type == "cpu" else {}
        has_bfloat16 = bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))
    return torch.bfloat16 if has_bfloat16 else torch.float32
