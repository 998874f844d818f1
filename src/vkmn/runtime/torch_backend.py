"""The PyTorch backend. It imports PyTorch only to load a stage: cached features need none."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from vkmn.runtime.backend import Array, InferenceFunction, StageSpec, hash_stage
from vkmn.runtime.hub import ModelSource

if TYPE_CHECKING:
    from vkmn.runtime.stage import Stage


class TorchBackend:
    """With `is_mixed`, compute-bound stages run under float16 autocast."""

    is_exported = False

    def __init__(self, layers: Mapping[str, Array], device: str, is_mixed: bool = False) -> None:
        self.layers, self.device, self._is_mixed = layers, device, is_mixed
        self._indexed_device = device
        if device != "cpu":  # selecting it has imported PyTorch
            from vkmn.runtime.devices import get_indexed_device

            self._indexed_device = get_indexed_device(device)
        self.precision = "mixed" if is_mixed else "float32"
        # The stages in use, by id, for recording their activation ranges.
        self.modules: WeakValueDictionary[str, Stage] = WeakValueDictionary()

    def resolve_model_directory(
        self, export_name: str, pretrained: ModelSource, file_names: Sequence[str]
    ) -> Path:
        return pretrained.resolve_directory(file_names)

    def compute_cache_key(
        self, stage: StageSpec, directory: Path, files: Sequence[Path] = ()
    ) -> str:
        return hash_stage(stage, directory, files, self.layers, ["mixed"] if self._is_mixed else [])

    def load_stage(
        self, stage: StageSpec, directory: Path, files: Sequence[Path] = ()
    ) -> InferenceFunction:
        from vkmn.runtime.torch_modules import build_stage, create_inference_function

        module = build_stage(stage.build, directory, stage.select_layers(self.layers))
        self.modules[stage.id] = module
        device = self._indexed_device
        return create_inference_function(
            module.to(device), device, self._is_mixed and module.quantize_activations
        )

    def is_converted(self, stage: StageSpec, directory: Path) -> bool:
        return False
