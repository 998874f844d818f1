"""One training step: loading micro-batches, accumulating gradients, and the update.

Up to rounding, the result does not depend on the number of processes.
"""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from vkmn.models.preprocessing.batch import Batch
from vkmn.runtime.backend import Array
from vkmn.training.targets import Target, compute_losses
from vkmn.utils import distributed

_MLB_GRADIENT_CLIP_VALUE = 10.0


class TrainingDataset(Protocol):
    """Training examples that are loaded one batch at a time, so they can remain on disk."""

    # Whether processes split a batch by rows, which requires all of the network's dropout to be per
    # row. Otherwise they split it by micro-batches.
    is_sharded_by_row: bool

    def sample_epoch_indices(self, random: np.random.Generator) -> Array:
        """Return one epoch's shuffled example indices. Every epoch has the same length."""

    def split_batch(self, indices: Array) -> list[Array]:
        """Return the indices of each micro-batch: exactly one if `is_sharded_by_row`."""

    def load_batch(
        self, indices: Array, draws: Array, device: torch.device
    ) -> tuple[Batch, list[Target]]:
        """Load `indices`. `draws`, one uniform number in [0, 1) each, is the only randomness."""


class MicroBatch(NamedTuple):
    batch: Batch
    targets: Sequence[Target]
    seed: int  # for dropout
    global_batch_size: int  # the number of examples in the step, across all processes
    row_slice: slice | None  # its rows of the global batch, if sharded by row


def load_local_micro_batches(
    dataset: TrainingDataset, indices: Array, random: np.random.Generator, device: torch.device
) -> list[MicroBatch]:
    """Return this process's micro-batches of the batch `indices`, possibly none."""
    seed, draws = int(random.integers(2**62)), random.random(len(indices))
    rank = distributed.get_rank()
    world_size = distributed.get_world_size()
    global_batch_size = len(indices)
    if dataset.is_sharded_by_row and world_size > 1:
        row_slice = slice(rank, None, world_size)
        if rank >= global_batch_size:
            return []
        return [
            MicroBatch(
                *dataset.load_batch(indices[row_slice], draws[row_slice], device),
                seed,
                global_batch_size,
                row_slice,
            )
        ]
    return [
        MicroBatch(
            *dataset.load_batch(micro_indices, draws[: len(micro_indices)], device),
            seed + i,
            global_batch_size,
            None,
        )
        for i, micro_indices in list(enumerate(dataset.split_batch(indices)))[rank::world_size]
    ]


def run_training_step(
    network: nn.Module,
    optimizer: torch.optim.Optimizer,
    micro_batches: list[MicroBatch],
    use_mixed_precision: bool,
) -> float:
    """Update `network`, and return the mean loss of the global batch."""
    total_loss = 0.0
    for batch, targets, seed, global_batch_size, row_slice in micro_batches:
        torch.manual_seed(seed)
        with (
            torch.autocast(batch.values.device.type, torch.bfloat16, enabled=use_mixed_precision),
            _ShardedDropoutMode(global_batch_size, row_slice) if row_slice else nullcontext(),
        ):
            output = network(batch)
        loss = compute_losses(output, targets).sum() / global_batch_size
        loss.backward()  # type: ignore[no-untyped-call]
        total_loss += loss.item()
    if distributed.get_world_size() > 1:
        total_loss = _all_reduce_gradients(list(network.parameters()), total_loss)
    if isinstance(optimizer, torch.optim.RMSprop):
        torch.nn.utils.clip_grad_value_(network.parameters(), _MLB_GRADIENT_CLIP_VALUE)
    else:
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
    optimizer.step()
    optimizer.zero_grad()
    return total_loss


def _all_reduce_gradients(parameters: list[nn.Parameter], loss: float) -> float:
    """Sum the gradients across processes, and return the summed `loss`.

    `DistributedDataParallel` would require a micro-batch in every process. A parameter that no
    micro-batch used gets no gradient, so the optimizer skips it, as in a single process.
    """
    gathered = distributed.all_gather_object((loss, [p.grad is not None for p in parameters]))
    used_parameters = [
        p
        for index, p in enumerate(parameters)
        if any(has_gradient[index] for _, has_gradient in gathered)
    ]
    local_gradients = [torch.zeros_like(p) if p.grad is None else p.grad for p in used_parameters]
    gradient_sum = distributed.all_reduce_sum(
        torch.cat([gradient.flatten() for gradient in local_gradients])
    )
    for parameter, part in zip(
        used_parameters,
        torch.split(gradient_sum, [p.numel() for p in used_parameters]),
        strict=True,
    ):
        parameter.grad = part.view_as(parameter)
    return sum(process_loss for process_loss, _ in gathered)


class _ShardedDropoutMode(TorchFunctionMode):
    """Gives the rows in `row_slice` the dropout masks that they would get in the global batch."""

    def __init__(self, global_batch_size: int, row_slice: slice) -> None:
        self.global_batch_size, self.row_slice = global_batch_size, row_slice

    def __torch_function__(
        self,
        func: Callable[..., Tensor],
        types: object,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        if func is not nn.functional.dropout:
            return func(*args, **kwargs or {})
        x, *rest = args
        masks = func(x.new_ones(self.global_batch_size, *x.shape[1:]), *rest, **kwargs or {})
        return x * masks[self.row_slice]
