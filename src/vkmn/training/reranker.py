"""Training of the proposal reranker on the distinct questions that have human answers."""

from collections.abc import Container

import torch
from torch.optim.lr_scheduler import LambdaLR

from vkmn.models.memory.vkmn import VKMN
from vkmn.models.preprocessing.batch import pad_to_tensor
from vkmn.models.preprocessing.model_input import OTHER_INDEX
from vkmn.models.slots import Basis
from vkmn.training.data.memory_dataset import MemoryDataset
from vkmn.training.optimization import minimize_loss

_STEP_COUNT, _BATCH_SIZE, _LEARNING_RATE = 500, 256, 0.01


def fit_reranker(
    network: VKMN, dataset: MemoryDataset, excluded_questions: Container[str] = ()
) -> None:
    """Fit `network.reranker` on the examples that need no fact, except `excluded_questions`."""
    reranker = network.reranker
    assert reranker
    distinct_examples = {
        (example.image_path, example.question): (float(example.sample_weight), *encoded)
        for example, encoded in zip(dataset.examples, dataset.encoded_examples, strict=True)
        if example.answers and example.basis is not Basis.FACTS and not example.supporting_facts
        if example.question not in excluded_questions
    }
    weights, inputs, targets = zip(*distinct_examples.values(), strict=True)
    device = reranker.feature_weights.bias.device
    features = {
        name: pad_to_tensor([model_input.features[name] for model_input in inputs]).to(device)
        for name in ("question_evidence", "proposal_evidence")
    }
    proposal_count = features["proposal_evidence"].shape[1]
    proposal_probs = pad_to_tensor(
        [model_input.proposal_probs[:proposal_count] for model_input in inputs]
    ).to(device)
    credit = pad_to_tensor([target.credit[:proposal_count] for target in targets]).to(device)
    credit = credit * (proposal_probs > 0)
    credit[:, OTHER_INDEX] = credit[:, OTHER_INDEX + 1 :].sum(1) == 0
    credit /= credit.sum(1, keepdim=True)

    def compute_loss(indices: torch.Tensor) -> torch.Tensor:
        batch = {name: values[indices] for name, values in features.items()}
        log_probabilities: torch.Tensor = reranker(batch, proposal_probs[indices])
        return -(log_probabilities * credit[indices]).sum(1).mean()

    sample_weights, generator = torch.tensor(weights), torch.Generator().manual_seed(0)
    batches = (
        torch.multinomial(sample_weights, _BATCH_SIZE, replacement=True, generator=generator)
        for _ in range(_STEP_COUNT)
    )
    parameters = reranker.requires_grad_().parameters()
    optimizer = torch.optim.AdamW(parameters, _LEARNING_RATE, weight_decay=0.1)
    minimize_loss(compute_loss, batches, LambdaLR(optimizer, lambda step: 1 - step / _STEP_COUNT))
    reranker.requires_grad_(False)
