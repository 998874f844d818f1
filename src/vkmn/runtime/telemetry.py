"""Opt-out from the telemetry of dependencies, which is enabled by default."""

import os
import sys


def disable_telemetry() -> None:
    """Call it before importing OpenVINO or ONNX Runtime, and before any download."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    # OpenVINO has no such variable, but falls back to a stub if this import fails.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    if "huggingface_hub.constants" in sys.modules:  # it has already read its variable
        from huggingface_hub import constants

        constants.HF_HUB_DISABLE_TELEMETRY = True
