"""The inputs and the output directory of a training run."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vkmn.datasets import Dataset, ImageDirectory
from vkmn.models.manifest import MANIFEST_FILE
from vkmn.models.settings import ModelSettings
from vkmn.training.checkpoint import CHECKPOINT_FILE
from vkmn.utils.errors import VkmnError
from vkmn.utils.files import write_atomically

LogCallback = Callable[[str], None]


@dataclass(frozen=True)
class TrainingRun:
    """The arguments of `train_model`. Training again with equal fields resumes the run."""

    settings: ModelSettings
    datasets: Sequence[Dataset]
    images: ImageDirectory
    output_directory: Path
    fact_paths: Sequence[Path] = ()
    entry_vectors_path: Path | None = None  # Φ from `vkmn kb embed`; else trained on the facts
    validation: Dataset | None = None
    captions: str | Path | None = None
    device: str = "auto"
    initial_model: str | Path = "fast"  # the open-vocabulary model to fine-tune

    @property
    def work_directory(self) -> Path:
        """The directory of the checkpoints and the TensorBoard log."""
        return self.output_directory / "training"

    def reserve_output_directory(self, plan: dict[str, Any]) -> None:
        """Write `plan` to the output directory, which must be empty or hold that unfinished run."""
        directory = self.output_directory
        plan_path, plan_json = self.work_directory / "plan.json", json.dumps(plan, indent=1)
        if (directory / MANIFEST_FILE).exists():
            raise VkmnError(
                f"{directory} already holds a model. Choose another --out, or delete it."
            )
        if plan_path.exists():
            if plan_path.read_text(encoding="utf-8") == plan_json:
                return
            if any(self.work_directory.rglob(CHECKPOINT_FILE)):
                raise VkmnError(
                    f"{directory} holds an unfinished run with other data or settings. "
                    "Repeat its command to finish it, or choose another --out."
                )
            self.delete_checkpoints()  # that run failed before its first checkpoint
        try:
            if not plan_path.exists() and any(entry.is_file() for entry in directory.rglob("*")):
                raise VkmnError(f"{directory} is not empty. Choose a new directory for --out.")
            plan_path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise VkmnError(
                f"Cannot create {directory}: {error.strerror}. Choose another --out."
            ) from error
        with write_atomically(plan_path) as temporary_path:
            temporary_path.write_text(plan_json, encoding="utf-8")

    def delete_checkpoints(self) -> None:
        """Delete the files that only resuming needs. The TensorBoard log remains."""
        for path in list(self.work_directory.rglob("*.safetensors")):
            path.unlink()
