"""Training of the column matcher."""

from functools import partial

import torch
from torch import Tensor, nn

from record_reader.embedded import EmbeddedExamples
from vkmn.record_reader.column_matcher import compute_match_logits
from vkmn.runtime.backend import Array
from vkmn.training.optimization import minimize_loss

_HIDDEN_SIZE = _RANK = 128
_EPOCH_COUNT, _BATCH_SIZE = 5, 128
_LEARNING_RATE, _WEIGHT_DECAY, _DROPOUT = 2e-3, 0.3, 0.2
_REMOVAL_WEIGHT = 0.3  # of a question asked with its column removed
_MASKED_LOGIT = -1e4


def compute_addressing_loss(logits: Tensor, is_cell: Tensor, targets: Tensor) -> Tensor:
    """Return the loss of each target, and of "no column" once that target is removed.

    `logits` and `is_cell` are (B, C). In `targets` (B,), 0 is "no column" and cells count from 1.
    """

    def compute_log_probabilities(mask: Tensor) -> Tensor:
        return nn.functional.pad(logits.masked_fill(~mask, _MASKED_LOGIT), (1, 0)).log_softmax(1)

    is_target = torch.arange(1, logits.shape[1] + 1) == targets[:, None]
    removed = compute_log_probabilities(is_cell & ~is_target)[targets > 0, 0]
    loss = nn.functional.nll_loss(compute_log_probabilities(is_cell), targets)
    return loss - _REMOVAL_WEIGHT * removed.mean()


def train_matcher(examples: EmbeddedExamples) -> dict[str, Array]:
    """Return the weights for `compute_match_logits`."""
    torch.manual_seed(0)
    embedding_dim = examples.questions.shape[1]
    matrices = {
        f"{side}_{name}": torch.randn(embedding_dim, output_dim) * scale
        for side in ("question", "column")
        for name, output_dim, scale in (("hidden", _HIDDEN_SIZE, 0.02), ("factor", _RANK, 0.01))
    }
    vectors = {
        "similarity": torch.full((embedding_dim,), 1.4),  # starts as the calibrated cosine
        "similarity_hidden": torch.randn(_HIDDEN_SIZE) * 0.15,
        "hidden_bias": torch.zeros(_HIDDEN_SIZE),
        "output": torch.randn(_HIDDEN_SIZE) * 0.05,
        "bias": torch.tensor([-4.0]),
    }
    groups = [
        {"params": [tensor.requires_grad_() for tensor in group.values()], "weight_decay": decay}
        for group, decay in ((matrices, _WEIGHT_DECAY), (vectors, 0))
    ]
    optimizer = torch.optim.AdamW(groups, _LEARNING_RATE, fused=True)
    weights = matrices | vectors
    weights["question_mean"] = examples.questions.mean(0)
    weights["column_mean"] = examples.columns[1:].mean(0)
    batches = [
        batch
        for _ in range(_EPOCH_COUNT)
        for batch in torch.split(torch.randperm(len(examples.targets)), _BATCH_SIZE)[:-1]
    ]
    scheduler = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, len(batches))
    dropout = partial(nn.functional.dropout, p=_DROPOUT)

    def compute_loss(batch: Tensor) -> Tensor:
        indices = examples.column_indices[batch]
        inputs = examples.questions[batch, None], examples.columns[indices]
        logits = compute_match_logits(weights, *inputs, dropout)
        return compute_addressing_loss(logits, indices > 0, examples.targets[batch])

    minimize_loss(compute_loss, batches, scheduler)
    return {name: tensor.detach().half().numpy() for name, tensor in weights.items()}
