"""Collective operations among the processes of a `torchrun` job, on one or several hosts.

All processes must call these functions in the same order. Outside `init_process_group`, or without
`torchrun`, the world size is 1, and neither Accelerate nor PyTorch is imported.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from vkmn.utils.device_probe import get_device_error
from vkmn.utils.errors import VkmnError
from vkmn.utils.progress import hide_progress, track_progress

if TYPE_CHECKING:
    from torch import Tensor

# One process may work alone for hours, for example on TransE. A crash does not wait for this
# timeout: the dead process's connections close, and the next collective fails.
_COLLECTIVE_TIMEOUT = timedelta(days=1)


@dataclass(frozen=True)
class _ProcessGroupState:
    rank: int = 0
    world_size: int = 1
    local_rank: int = 0  # on this host
    local_world_size: int = 1
    nccl_group: Any = None  # set only if each process has a dedicated GPU


_group_state = _ProcessGroupState()


@contextmanager
def init_process_group(device: str) -> Iterator[None]:
    """Join the job's process group. The devices `auto` and `cuda` select the local rank's GPU."""
    global _group_state
    is_launched = "LOCAL_RANK" in os.environ and int(os.environ.get("WORLD_SIZE", "1")) > 1
    if not is_launched or get_world_size() > 1:  # single process, or already initialized
        yield
        return
    import torch
    from accelerate import PartialState  # type: ignore[import-untyped]

    use_gpu = device in {"auto", "cuda"} and torch.cuda.is_available()
    # The default group uses Gloo: after a peer dies, NCCL would block until its timeout.
    state = PartialState(cpu=not use_gpu, backend="gloo")
    torch.distributed.set_timeout(_COLLECTIVE_TIMEOUT)
    local_rank_and_size = state.local_process_index, int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
    _group_state = _ProcessGroupState(
        state.process_index, state.num_processes, *local_rank_and_size
    )
    try:
        use_gpu = use_gpu and not get_device_error(str(state.device))
        gpu_uuids = all_gather_object(
            str(torch.cuda.get_device_properties(state.device).uuid) if use_gpu else ""
        )
        if (
            all(gpu_uuids)
            and len(set(gpu_uuids)) == get_world_size()
            and torch.distributed.is_nccl_available()
        ):
            _group_state = _ProcessGroupState(
                get_rank(),
                get_world_size(),
                *local_rank_and_size,
                torch.distributed.new_group(backend="nccl"),
            )
        if not is_main_process():
            hide_progress()
        yield
        barrier()
        # Skipped after an exception: the peers would exit first, and `torchrun` would terminate
        # this process before it reports the error.
        state.destroy_process_group()
    finally:
        _group_state = _ProcessGroupState()


def get_world_size() -> int:
    return _group_state.world_size


def get_rank() -> int:
    return _group_state.rank


def is_main_process() -> bool:
    """Return whether this is rank 0, which alone writes results, logs and progress."""
    return _group_state.rank == 0


def all_gather_object[T](value: T) -> list[T]:
    """Return the `value` of every process, in rank order."""
    if get_world_size() == 1:
        return [value]
    from accelerate.utils import gather_object  # type: ignore[import-untyped]

    with _translate_collective_errors():
        return list(gather_object([value]))


def barrier() -> None:
    """Block until every process has called it."""
    all_gather_object(None)


def run_on_main_process[T](function: Callable[[], T]) -> T:
    """Call `function` on rank 0 only, and broadcast its result to all processes."""
    if get_world_size() == 1:
        return function()
    from accelerate.utils import broadcast_object_list

    objects = [function() if is_main_process() else None]
    with _translate_collective_errors():
        result: T = broadcast_object_list(objects)[0]
    return result


def check_equal_across_processes(value: object, description: str) -> None:
    """Raise if `value` differs between processes, whose results would otherwise mix silently."""
    if any(other != value for other in all_gather_object(value)):
        raise VkmnError(
            f"The processes differ in {description}. "
            "Give every host the same command, files and version of vkmn."
        )


def map_distributed[T, R](
    function: Callable[[T], R], items: Sequence[T], description: str, chunk_size: int = 1
) -> Iterator[R]:
    """Yield `function(item)` in order on every process. Each item is computed by one process.

    Results are gathered after `chunk_size` items per process, which bounds memory use and waiting
    time.
    """
    if get_world_size() == 1:
        yield from map(function, track_progress(items, description))
        return
    batch_size = get_world_size() * chunk_size
    for start in track_progress(range(0, len(items), batch_size), description):
        batch = items[start : start + batch_size]
        results_by_rank = all_gather_object(
            [function(item) for item in batch[get_rank() :: get_world_size()]]
        )
        yield from (
            results_by_rank[i % get_world_size()][i // get_world_size()] for i in range(len(batch))
        )


def get_local_shard[T](items: Sequence[T]) -> Sequence[T]:
    """Return this process's shard of `items`, for work that every host must cache locally."""
    return items[_group_state.local_rank :: _group_state.local_world_size]


def all_reduce_sum(tensor: Tensor) -> Tensor:
    """Return the sum over all processes, on the device of `tensor`, which may be overwritten."""
    import torch

    buffer = tensor if _group_state.nccl_group is not None else tensor.cpu()
    with _translate_collective_errors():
        torch.distributed.all_reduce(buffer, group=_group_state.nccl_group)
    return buffer.to(tensor.device)


@contextmanager
def _translate_collective_errors() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        cause = " ".join(str(error).split())[:200]
        raise VkmnError(
            f"Process {get_rank()} lost its connection to another process ({cause}). "
            "Check that process's output, then run the command again to resume."
        ) from error
