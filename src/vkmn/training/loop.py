"""The resumable, distributed training loop.

All randomness derives from the seed and the step number, so a resumed run ends with exactly the
weights of an uninterrupted one.
"""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import nn

from vkmn.models.memory.vkmn import VKMN
from vkmn.models.preprocessing.batch import collate_inputs
from vkmn.models.preprocessing.model_input import ModelInput
from vkmn.models.preprocessing.padding import PhiFunction
from vkmn.models.settings import TrainingSettings
from vkmn.pipeline.memory_decision import MemoryDecision, decode_output
from vkmn.runtime.backend import Array
from vkmn.runtime.devices import get_fastest_float_dtype
from vkmn.training.checkpoint import (
    CHECKPOINT_FILE,
    EpochMetrics,
    find_best_epoch,
    load_checkpoint,
    save_checkpoint,
)
from vkmn.training.step import (
    MicroBatch,
    TrainingDataset,
    load_local_micro_batches,
    run_training_step,
)
from vkmn.training.tensorboard_log import open_scalar_log
from vkmn.utils import distributed
from vkmn.utils.progress import track_progress

_MLB_LEARNING_RATE_DECAY = 0.99997592083  # factor per step
_WARMUP_FRACTION = 0.05  # of each cosine cycle
_CHECKPOINT_INTERVAL_SECONDS = 120


def train_network(
    network: nn.Module,
    dataset: TrainingDataset,
    settings: TrainingSettings,
    work_directory: Path,
    on_epoch_end: Callable[[int, float], dict[str, float]] = lambda *_: {},
    last_epoch: int | None = None,
) -> list[EpochMetrics]:
    """Train `network`, writing checkpoints and a TensorBoard log to `work_directory`.

    `on_epoch_end` takes the 1-based epoch and its mean loss, and returns scores to log. Early
    stopping uses the score named `accuracy`. `last_epoch` truncates the schedule. Every process
    calls `on_epoch_end`, and all use the main process's weights, checkpoint and scores.
    """
    batch_size = settings.batch_size
    steps_per_epoch = math.ceil(
        len(dataset.sample_epoch_indices(np.random.default_rng(0))) / batch_size
    )
    optimizer = _create_optimizer(network, settings)
    checkpoint_path = work_directory / CHECKPOINT_FILE
    progress = load_checkpoint(checkpoint_path, network, optimizer)
    device = _get_device(network)
    use_mixed_precision = get_compute_dtype_name(settings, device) == "bfloat16"

    def load_step(order: Array, step: int) -> list[MicroBatch]:
        indices = order[step % steps_per_epoch * batch_size :][:batch_size]
        return load_local_micro_batches(
            dataset, indices, np.random.default_rng([settings.seed, 1, step]), device
        )

    last_save_time = time.monotonic()
    with open_scalar_log(work_directory, progress.step_count + 1) as log_scalar:
        for epoch in range(len(progress.epochs), last_epoch or settings.epochs):
            if (
                settings.patience
                and epoch
                and epoch - find_best_epoch(progress.epochs) >= settings.patience
            ):
                break
            order = dataset.sample_epoch_indices(np.random.default_rng([settings.seed, 0, epoch]))
            network.train()
            remaining_steps = range(progress.step_count, (epoch + 1) * steps_per_epoch)
            batches = _prefetch_batches(partial(load_step, order), remaining_steps, device)
            for step, micro_batches in zip(
                track_progress(remaining_steps, f"Epoch {epoch + 1}"), batches, strict=True
            ):
                if time.monotonic() - last_save_time > _CHECKPOINT_INTERVAL_SECONDS:
                    save_checkpoint(checkpoint_path, network, optimizer, progress)
                    last_save_time = time.monotonic()
                optimizer.param_groups[0]["lr"] = compute_learning_rate(
                    settings, step, steps_per_epoch
                )
                loss = run_training_step(network, optimizer, micro_batches, use_mixed_precision)
                progress.step_count = step + 1
                progress.epoch_loss_sum += loss
                log_scalar("loss", loss, progress.step_count)
            network.eval()
            mean_loss = progress.epoch_loss_sum / steps_per_epoch
            scores = distributed.all_gather_object(on_epoch_end(epoch + 1, mean_loss))[0]
            for name, score in scores.items():
                log_scalar(f"validation/{name}", score, progress.step_count)
            progress.epochs.append(EpochMetrics(mean_loss, scores.get("accuracy", math.nan)))
            if settings.patience and find_best_epoch(progress.epochs) == epoch + 1:
                progress.best_weights = {
                    name: value.clone() for name, value in network.state_dict().items()
                }
            progress.epoch_loss_sum = 0
            save_checkpoint(checkpoint_path, network, optimizer, progress)
    if progress.best_weights:
        network.load_state_dict(progress.best_weights)
    network.eval()
    return progress.epochs


def get_compute_dtype_name(settings: TrainingSettings, device: torch.device | str) -> str:
    """Return the dtype of the forward pass's products. Weights and losses are always float32."""
    has_fast_bfloat16 = get_fastest_float_dtype(device) is torch.bfloat16
    return "bfloat16" if settings.mixed_precision and has_fast_bfloat16 else "float32"


def compute_learning_rate(settings: TrainingSettings, step: int, steps_per_epoch: int) -> float:
    if settings.schedule == "exponential":
        return settings.learning_rate * _MLB_LEARNING_RATE_DECAY**step
    cycle_steps = steps_per_epoch * settings.epochs / settings.snapshots
    cycle_fraction = (step % cycle_steps + 0.5) / cycle_steps
    return settings.learning_rate * min(
        cycle_fraction / _WARMUP_FRACTION, (1 + math.cos(math.pi * cycle_fraction)) / 2
    )


@torch.inference_mode()
def predict_decisions(
    network: VKMN, inputs: Sequence[ModelInput], phi: PhiFunction
) -> list[MemoryDecision]:
    output = network(collate_inputs(inputs, phi, _get_device(network))).to_numpy()
    return [
        decode_output(model_input, output, index, network.decision_config)
        for index, model_input in enumerate(inputs)
    ]


def _prefetch_batches[T](
    load_step: Callable[[int], T], steps: range, device: torch.device
) -> Iterator[T]:
    """Yield `load_step(step)` for `steps`, prefetched on CUDA only: CPU training uses all cores."""
    if device.type != "cuda":
        yield from map(load_step, steps)
        return
    with ThreadPoolExecutor(1, initializer=torch.cuda.set_device, initargs=(device,)) as executor:
        yield from executor.map(load_step, steps, buffersize=2)


def _create_optimizer(network: nn.Module, settings: TrainingSettings) -> torch.optim.Optimizer:
    parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
    if settings.optimiser == "rmsprop":
        return torch.optim.RMSprop(parameters, weight_decay=settings.weight_decay)
    return torch.optim.AdamW(parameters, weight_decay=settings.weight_decay, fused=True)


def _get_device(network: nn.Module) -> torch.device:
    return next(network.parameters()).device
