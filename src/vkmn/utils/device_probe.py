"""A check that PyTorch can run on a device that it lists."""

import warnings


def get_device_error(device: str) -> str:
    """Return why a kernel cannot run on `device`, or "" if it can.

    PyTorch also lists a GPU whose driver is too old, or for which its build has no kernels.
    """
    import torch

    try:
        with warnings.catch_warnings(action="ignore"):
            torch.ones(1, device=device).add(1).item()
    except (RuntimeError, AssertionError) as error:  # the latter from a build without CUDA
        return (str(error).strip() or type(error).__name__).splitlines()[0]
    return ""
