"""The interface of a loaded model, whether PyTorch or compiled graphs run it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

from vkmn.models.memory.output import ModelOutput
from vkmn.models.preprocessing.model_input import ModelInput
from vkmn.models.preprocessing.padding import PhiFunction
from vkmn.models.preprocessing.preprocessor import Preprocessor
from vkmn.models.settings import ModelSettings
from vkmn.runtime.backend import Array


class InferenceModel(Protocol):
    @property
    def settings(self) -> ModelSettings: ...

    @property
    def metadata(self) -> dict[str, Any]:
        """The provenance of its training."""

    @property
    def fact_paths(self) -> Sequence[Path]:
        """The fact files that it is distributed with."""

    @property
    def confidence_weights(self) -> dict[str, Array]:
        """The weights of the confidence calibration, by basis."""

    def create_preprocessor(
        self, device: str, precision: str, captions: str | Path | None
    ) -> Preprocessor[Any]:
        """Create the preprocessor. Call it once, before `run_inference`."""

    def run_inference(self, inputs: ModelInput, phi: PhiFunction) -> ModelOutput[Array]:
        """Run the memory network on a batch of one."""
