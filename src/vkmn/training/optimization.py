"""Optimizer loops for short, single-process fits. `loop.train_network` is the resumable one."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor
from torch.optim.lr_scheduler import LRScheduler


def minimize_loss[T](
    compute_loss: Callable[[T], Tensor], batches: Iterable[T], scheduler: LRScheduler
) -> None:
    """Take one step of `scheduler.optimizer`, and then of `scheduler`, for each of `batches`."""
    for batch in batches:
        compute_loss(batch).backward()  # type: ignore[no-untyped-call]
        scheduler.optimizer.step()
        scheduler.optimizer.zero_grad()
        scheduler.step()


def minimize_with_lbfgs(
    compute_loss: Callable[[Tensor], Tensor], initial_weights: Tensor, max_iterations: int
) -> Tensor:
    """Return the weights that minimize the full-batch `compute_loss(weights)`."""
    weights = initial_weights.clone().requires_grad_()
    optimizer = torch.optim.LBFGS([weights], max_iter=max_iterations, line_search_fn="strong_wolfe")

    def evaluate_loss() -> float:
        optimizer.zero_grad()
        loss = compute_loss(weights)
        loss.backward()  # type: ignore[no-untyped-call]
        return loss.item()

    optimizer.step(evaluate_loss)  # type: ignore[no-untyped-call]
    return weights.detach()
