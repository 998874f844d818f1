"""Checkpoints: the weights, optimizer state and progress needed to resume a training run."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import safetensors.torch
import torch
from torch import Tensor, nn

from vkmn.models.proposer import Proposer
from vkmn.runtime.weight_keys import WeightsFile, convert_to_attribute_paths, convert_to_stored_keys
from vkmn.utils import distributed
from vkmn.utils.errors import VkmnError
from vkmn.utils.files import write_atomically

CHECKPOINT_FILE = "state.safetensors"


class EpochMetrics(NamedTuple):
    loss: float
    accuracy: float  # on the validation set, from 0 to 100; NaN without one


@dataclass
class TrainingProgress:
    step_count: int = 0
    epoch_loss_sum: float = 0  # over the completed steps of the current epoch
    epochs: list[EpochMetrics] = field(default_factory=list)
    best_weights: dict[str, Tensor] = field(default_factory=dict)  # only with early stopping


def find_best_epoch(epochs: list[EpochMetrics]) -> int:
    """Return the 1-based most accurate epoch. Ties go to the last, whose learning rate is lower."""
    return max(range(len(epochs)), key=lambda index: (epochs[index].accuracy, index)) + 1


def save_checkpoint(
    path: Path, network: nn.Module, optimizer: torch.optim.Optimizer, progress: TrainingProgress
) -> None:
    """Write `path` on the main process only, so that other hosts need no shared directory."""
    if distributed.is_main_process():
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(_serialize_checkpoint(network, optimizer, progress))


def _serialize_checkpoint(
    network: nn.Module, optimizer: torch.optim.Optimizer, progress: TrainingProgress
) -> bytes:
    tensors = {
        f"{group}/{key}": value
        for group, weights in (("network", network.state_dict()), ("best", progress.best_weights))
        for key, value in convert_to_stored_keys(weights, _get_weights_file(network)).items()
    }
    for parameter_index, moments in optimizer.state_dict()["state"].items():
        tensors |= {f"{parameter_index}/{name}": value for name, value in moments.items()}
    rows = [(progress.step_count, progress.epoch_loss_sum), *progress.epochs]
    tensors["run/progress"] = torch.tensor(rows, dtype=torch.float64)
    return safetensors.torch.save(tensors)


def load_checkpoint(
    path: Path, network: nn.Module, optimizer: torch.optim.Optimizer
) -> TrainingProgress:
    """Restore the checkpoint at `path`, if it exists. All processes get the main one's state."""
    content = distributed.run_on_main_process(
        lambda: (
            path.read_bytes()
            if path.exists()
            else _serialize_checkpoint(network, optimizer, TrainingProgress())
        )
    )
    groups: dict[str, dict[str, Tensor]] = defaultdict(dict)
    try:
        for key, value in safetensors.torch.load(content).items():
            group, name = key.split("/")
            groups[group][name] = value
    except safetensors.SafetensorError as error:
        raise VkmnError(f"{path} is corrupt. Delete it to train from the start.") from error
    weights_file = _get_weights_file(network)
    network.load_state_dict(convert_to_attribute_paths(groups.pop("network"), weights_file))
    best_weights = convert_to_attribute_paths(groups.pop("best", {}), weights_file)
    (step_count, loss_sum), *epochs = groups.pop("run")["progress"].tolist()
    progress = TrainingProgress(
        int(step_count), loss_sum, [EpochMetrics(*row) for row in epochs], best_weights
    )
    moments = {int(parameter_index): values for parameter_index, values in groups.items()}
    optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})
    return progress


def _get_weights_file(network: nn.Module) -> WeightsFile:
    return WeightsFile.PROPOSER if isinstance(network, Proposer) else WeightsFile.NETWORK
