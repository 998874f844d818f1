"""The losses and the training loop of the cross-encoder."""

import math
import os
import time
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from record_reader.batching import BatchDataset, Collator, MicroBatch
from record_reader.generator import ExampleGenerator
from vkmn.reasoning.labels import CELL_HEADS, HEADS, OUTPUT_NAMES, apply_negation
from vkmn.reasoning.operators import Operator
from vkmn.record_reader.inputs import PackedInputs
from vkmn.record_reader.network import ReaderNetwork

_MEMBERSHIP = (Operator.IS, Operator.IS_NOT)
_MASKED_LOGIT = -1e4
_LOSS_WEIGHTS = {
    "intent": 0.4,
    "scope": 0.3,
    "tag": 0.15,  # for each token
    "operator": 1.0,
    "verdict": 1.2,
    "relevance": 1.0,
}
_WARMUP_FRACTION, _DECAY_FRACTION = 0.03, 0.8
_CHECKPOINT_COUNT = 10
_VALIDATION_BATCH_COUNT = 24


def compute_losses(network: ReaderNetwork, batch: MicroBatch) -> dict[str, Tensor]:
    """Return each head's negative log likelihoods, (labeled_count,)."""
    device = network.encoder.device
    batch = {name: value.to(device, non_blocking=True) for name, value in batch.items()}
    with torch.autocast(device.type, torch.bfloat16, enabled=device.type == "cuda"):
        raw_outputs = network(*(batch[name] for name in PackedInputs._fields))
    outputs = {name: x.float() for name, x in zip(OUTPUT_NAMES, raw_outputs, strict=True)}
    target = batch["target"][:, 0]
    # Class 0 is "no column", whose logit is fixed at 0.
    relevance = outputs["relevance"].masked_fill(batch["cell_starts"] == 0, _MASKED_LOGIT)
    logits = nn.functional.pad(relevance, (1, 0))
    losses = {"relevance": nn.functional.cross_entropy(logits, target + 1, reduction="none")}
    outputs["tag"] = outputs["tag"][:, : batch["tag"].shape[1]]
    for name in CELL_HEADS:
        outputs[name] = outputs[name][torch.arange(len(target)), target.clamp(min=0)]
    is_logit, is_not_logit = (
        outputs["operator"][:, list(Operator).index(operator)] for operator in _MEMBERSHIP
    )
    match, mismatch, undecided = outputs["verdict"].softmax(-1).unbind(-1)
    verdicts = *apply_negation(match, mismatch, (is_not_logit - is_logit).sigmoid()), undecided
    outputs["verdict"] = (torch.stack(verdicts, -1) + 1e-6).log()
    for name in HEADS:
        acceptable = outputs[name].log_softmax(-1).masked_fill(~batch[name], _MASKED_LOGIT)
        losses[name] = -acceptable.logsumexp(-1)[batch[name].any(-1)]
    return losses


@torch.no_grad()
def compute_error_rates(
    network: ReaderNetwork, micro_batches: Iterable[MicroBatch]
) -> dict[str, float]:
    """Return, for each head, the fraction of its labels that get a probability below one half."""
    network.eval()
    errors = defaultdict(list)
    for batch in micro_batches:
        for name, losses in compute_losses(network, batch).items():
            errors[name].append(losses > math.log(2))
    return {name: torch.cat(masks).float().mean().item() for name, masks in errors.items()}


def train_network(
    network: ReaderNetwork,
    generators: Sequence[ExampleGenerator],
    collator: Collator,
    settings: Namespace,
    checkpoint_path: Path,
) -> None:
    """Train on the first of `generators` and validate on the second. Resume if possible."""
    device, step_count = network.encoder.device, settings.steps
    parameters = {name: p for name, p in network.named_parameters() if p.requires_grad}
    groups = [
        {"params": [p for name, p in parameters.items() if name.startswith(prefix)], "scale": scale}
        for prefix, scale in {"encoder": 1, "heads": 1, "relevance": 0.2}.items()
    ]
    optimizer = torch.optim.AdamW(groups, weight_decay=0.05, fused=True)
    first_step = 0
    if checkpoint_path.exists():
        state = torch.load(checkpoint_path, device)
        network.load_state_dict(state["network"], strict=False)
        optimizer.load_state_dict(state["optimizer"])
        first_step = state["step"]

    def load_batches(generator: ExampleGenerator, steps: range) -> Iterable[list[MicroBatch]]:
        return torch.utils.data.DataLoader(
            BatchDataset(generator, collator, settings.batch_size),
            batch_size=None,
            sampler=steps,
            num_workers=len(os.sched_getaffinity(0)) - 1 if device.type == "cuda" else 0,
            pin_memory=device.type == "cuda",
            multiprocessing_context="fork" if device.type == "cuda" else None,
        )

    validation_steps = load_batches(generators[1], range(_VALIDATION_BATCH_COUNT))
    validation = [batch for micro_batches in validation_steps for batch in micro_batches]
    training_steps = load_batches(generators[0], range(first_step, step_count))
    start_time = time.monotonic()
    uses_dropout = device.type == "cuda"  # it takes a third of a step's time on a CPU
    network.train(uses_dropout)
    for step, micro_batches in enumerate(training_steps, first_step + 1):
        decay = (1 - (step - 1) / step_count) / _DECAY_FRACTION
        factor = min(step / (_WARMUP_FRACTION * step_count), 1, decay)
        for group in optimizer.param_groups:
            group["lr"] = settings.learning_rate * group["scale"] * factor
        optimizer.zero_grad()
        for batch in micro_batches:
            losses = compute_losses(network, batch)
            total = sum(_LOSS_WEIGHTS[name] * loss.sum() for name, loss in losses.items())
            (total / settings.batch_size).backward()
        nn.utils.clip_grad_norm_(parameters.values(), 1.0)
        optimizer.step()
        if step % math.ceil(step_count / _CHECKPOINT_COUNT) == 0 or step == step_count:
            rates = compute_error_rates(network, validation)
            summary = " ".join(f"{name} {rate:.1%}" for name, rate in rates.items())
            print(f"step {step}, {time.monotonic() - start_time:.0f} s: {summary}", flush=True)
            state = {"network": parameters, "optimizer": optimizer.state_dict(), "step": step}
            torch.save(state, checkpoint_path.with_suffix(".tmp"))
            checkpoint_path.with_suffix(".tmp").replace(checkpoint_path)
            network.train(uses_dropout)
