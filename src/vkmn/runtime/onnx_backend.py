"""The ONNX Runtime backend, which runs an exported model's graphs on the CPU."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from vkmn.runtime.backend import Array, InferenceFunction, StageSpec, hash_stage
from vkmn.runtime.hub import ModelSource
from vkmn.runtime.telemetry import disable_telemetry
from vkmn.utils.errors import VkmnError
from vkmn.utils.extras import format_install_hint


class OnnxBackend:
    """Each encoder has a directory under `root`, with a graph for each stage and no weights."""

    device, precision, is_exported = "cpu", "float32", True

    def __init__(self, root: Path) -> None:
        self.root = root
        self.layers: Mapping[str, Array] = {}

    def resolve_model_directory(
        self, export_name: str, pretrained: ModelSource, file_names: Sequence[str]
    ) -> Path:
        return self.root / export_name

    def compute_cache_key(
        self, stage: StageSpec, directory: Path, files: Sequence[Path] = ()
    ) -> str:
        if not (path := directory / stage.export_file).is_file():
            raise VkmnError(f"{path} is missing. Copy the whole model, or export it again.")
        return hash_stage(stage, directory, [path], self.layers)

    def load_stage(
        self, stage: StageSpec, directory: Path, files: Sequence[Path] = ()
    ) -> InferenceFunction:
        session = _create_session(directory / stage.export_file)
        input_names = [graph_input.name for graph_input in session.get_inputs()]

        def run_inference(*inputs: Array) -> list[Array]:
            return list(session.run(None, dict(zip(input_names, inputs, strict=True))))

        return run_inference

    def is_converted(self, stage: StageSpec, directory: Path) -> bool:
        return False


def _create_session(path: Path) -> Any:
    disable_telemetry()
    try:
        import onnxruntime
    except ImportError as error:
        raise VkmnError(
            f"An exported model needs ONNX Runtime. {format_install_hint('export')}"
        ) from error
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    # Each session has its own thread pool, which would busy-wait while the next session runs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    try:
        return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # its errors share no base class
        raise VkmnError(f"{path} is damaged. Copy it again, or export the model again.") from error
