"""The inference backend protocol, and the specification of a stage that a backend runs.

Backends import PyTorch lazily, because that import would dominate a warm start.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from numpy.typing import NDArray

from vkmn.runtime.hub import ModelSource
from vkmn.utils.cache import compute_digest
from vkmn.utils.file_digests import compute_file_digest

if TYPE_CHECKING:
    from vkmn.runtime.stage import Stage

Array = NDArray[Any]
InferenceFunction = Callable[..., list[Array]]

# Part of every cache key. Increment it when the output of a stage or its preprocessing changes.
_FEATURES_VERSION = "2"
_CONFIG_FILES = ("config.json", "preprocessor_config.json", "tokenizer.json")
LORA_UP_SUFFIX, LORA_DOWN_SUFFIX = ":up", ":down"  # key suffixes of a layer's two LoRA factors
PARAMETER_VALUE_SUFFIX = ":value"  # key suffix of a value that replaces a parameter


@dataclass(frozen=True)
class StageSpec:
    """A stage's stored names, and how to build it. The strings name no Python object."""

    id: str  # in calibration keys and cache keys
    export_file: str
    input_names: tuple[str, ...]  # of the ONNX graph, in the order of the stage's arguments
    # A module-level function, so that a subprocess can find it. It imports the stage's class.
    build: Callable[[Path], Stage]
    version: int = 0  # increment it to invalidate this stage's cached graphs and features

    def select_layers(self, layers: Mapping[str, Array]) -> dict[str, Array]:
        """Return this stage's entries of `layers`, without the prefix `<id>/`."""
        prefix = f"{self.id}/"
        return {k.removeprefix(prefix): v for k, v in layers.items() if k.startswith(prefix)}


class InferenceBackend(Protocol):
    """Turns stages into functions on arrays, for one device and precision.

    `directory` holds the stage's model. `files` determine what the stage computes, and default to
    the pretrained weights in `directory`.
    """

    device: str
    precision: str  # float32, mixed or int8
    # activation ranges and weight updates, as in `EncoderStatistics.layer_data`
    layers: Mapping[str, Array]
    is_exported: bool  # if so, it can load only the stages of its export

    def resolve_model_directory(
        self, export_name: str, pretrained: ModelSource, file_names: Sequence[str]
    ) -> Path:
        """Return the directory that holds an encoder's `file_names`."""

    def compute_cache_key(
        self, stage: StageSpec, directory: Path, files: Sequence[Path] = ()
    ) -> str:
        """Return a key for exactly what `stage` computes on this backend."""

    def load_stage(
        self, stage: StageSpec, directory: Path, files: Sequence[Path] = ()
    ) -> InferenceFunction:
        """Return `stage` as a function on arrays, converting it first if necessary."""

    def is_converted(self, stage: StageSpec, directory: Path) -> bool:
        """Return whether a converted graph is cached, which is cheap to load in the background."""


def hash_stage(
    stage: StageSpec,
    directory: Path,
    files: Sequence[Path],
    layers: Mapping[str, Array],
    backend_tags: Sequence[str] = (),
) -> str:
    """Return a cache key from the content of `files`, and of the configuration in `directory`."""
    config_files = filter(Path.is_file, (directory / name for name in _CONFIG_FILES))
    file_signatures = map(
        compute_file_digest, [*(files or [directory / "model.safetensors"]), *config_files]
    )
    versions = [str(stage.version)] if stage.version else []
    arrays = (value.tobytes() for _, value in sorted(stage.select_layers(layers).items()))
    return compute_digest(
        _FEATURES_VERSION, stage.id, *versions, *file_signatures, *backend_tags, *arrays
    ).hex()
