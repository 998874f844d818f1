"""Conversion of one stage for OpenVINO, in a subprocess that runs this module.

Each conversion leaves over a gigabyte on the heap, which only process exit releases. The arguments
are the stage's build function, its model directory, and the output path. The activation ranges and
weight updates are read from standard input.
"""

import os
import pkgutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import safetensors.numpy

from vkmn.runtime.backend import (
    LORA_DOWN_SUFFIX,
    LORA_UP_SUFFIX,
    PARAMETER_VALUE_SUFFIX,
    Array,
    StageSpec,
)
from vkmn.runtime.openvino_core import get_compile_options, get_core, import_openvino
from vkmn.utils.errors import VkmnError

if TYPE_CHECKING:
    from vkmn.runtime.stage import Stage

_USER_ERROR_STATUS = 2


class ConversionSpec(NamedTuple):
    stage: StageSpec
    model_directory: Path
    layer_data: dict[str, Array]


def convert_in_subprocess(spec: ConversionSpec, output_path: Path) -> None:
    build = spec.stage.build
    arguments = [
        f"{build.__module__}:{build.__qualname__}",
        str(spec.model_directory),
        str(output_path),
    ]
    process = subprocess.run(
        [sys.executable, "-P", "-m", __name__, *arguments],
        input=safetensors.numpy.save(spec.layer_data),
        env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
        capture_output=True,
        check=False,
    )
    stderr_lines = process.stderr.decode(errors="replace").strip().splitlines()
    if process.returncode == _USER_ERROR_STATUS and stderr_lines:
        raise VkmnError(stderr_lines[-1])
    if process.returncode:
        raise RuntimeError(
            stderr_lines[-1]
            if process.returncode > 0 and stderr_lines
            else "the converter was killed"
        )


def convert_stage(
    build: Callable[[Path], Stage],
    model_directory: Path,
    layers: dict[str, Array],
    output_path: Path,
) -> None:
    """Build, quantize and compile a stage in this process, and write it to `output_path`."""
    ov = import_openvino()
    # The parent process imports this module too, and must not import PyTorch.
    import torch
    from openvino.frontend import ConversionExtension

    from vkmn.runtime.devices import has_vnni
    from vkmn.runtime.quantization import QUANTIZATION_LEVELS, quantize_stage
    from vkmn.runtime.torch_modules import build_stage

    def convert_fake_quantize(node: Any) -> Any:
        x, low, high = map(node.get_input, range(3))
        return ov.opset13.fake_quantize(x, low, high, low, high, QUANTIZATION_LEVELS).outputs()

    stage = build_stage(build, model_directory, layers)
    ranges = {
        key: torch.tensor(layers[key])
        for key in layers
        if not key.endswith((LORA_UP_SUFFIX, LORA_DOWN_SUFFIX, PARAMETER_VALUE_SUFFIX))
    }
    quantize_stage(stage, ranges, has_vnni())
    shapes = [ov.PartialShape(list(shape)) for shape in stage.input_shapes]
    extension = ConversionExtension("vkmn.rounded.default", convert_fake_quantize)
    graph = ov.convert_model(stage.export_program(), input=shapes, extension=extension)
    # A compiled graph loads in half the time, but only on the same CPU type.
    compiled = get_core().compile_model(graph, "CPU", get_compile_options())
    output_path.parent.mkdir(parents=True, exist_ok=True)
    output_path.write_bytes(compiled.export_model().getbuffer())


if __name__ == "__main__":
    build_name, model_directory, output_path = sys.argv[1:]
    layers = safetensors.numpy.load(sys.stdin.buffer.read())
    try:
        convert_stage(
            pkgutil.resolve_name(build_name), Path(model_directory), layers, Path(output_path)
        )
    except VkmnError as error:
        print(error, file=sys.stderr)
        sys.exit(_USER_ERROR_STATUS)
