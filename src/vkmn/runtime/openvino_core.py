"""OpenVINO's process-wide core and compile options. The library is imported on first use."""

import os
from functools import cache
from typing import Any

from vkmn.runtime.telemetry import disable_telemetry


@cache
def import_openvino() -> Any:
    disable_telemetry()  # the import itself sends an event
    import openvino

    return openvino


@cache
def get_core() -> Any:
    return import_openvino().Core()


def get_compile_options() -> dict[str, object]:
    # Unquantized layers run in float32. OpenVINO would default to bfloat16 where supported, which
    # doubles the error of the image tokens and makes features differ between CPUs.
    options: dict[str, object] = {"INFERENCE_PRECISION_HINT": "f32", "ENABLE_CPU_PINNING": False}
    if (process_count := int(os.environ.get("LOCAL_WORLD_SIZE", "1"))) > 1:  # under torchrun
        options["INFERENCE_NUM_THREADS"] = max(1, (os.process_cpu_count() or 1) // process_count)
    return options
