"""Calibration of a model's confidence against the accuracy of its answers."""

from collections import Counter

import numpy as np
import torch

from vkmn.models.memory.vkmn import VKMN
from vkmn.models.slots import Basis
from vkmn.pipeline.confidence import compute_confidence_features
from vkmn.training.data.memory_dataset import MemoryDataset
from vkmn.training.optimization import minimize_with_lbfgs
from vkmn.training.targets import score_decision

# L2 penalties on the change of each weight, in units of sample weight. The first two weights are
# the slope and the bias.
_SLOPE_AND_BIAS_L2_WEIGHT, _FEATURE_L2_WEIGHT = 1.0, 30.0


def fit_confidence(network: VKMN, dataset: MemoryDataset, basis: Basis) -> None:
    """Fit the confidence weights for `basis`. For `Basis.FACTS`, `dataset` must be held out."""
    rows = zip(
        dataset.examples, dataset.encoded_examples, dataset.predict_decisions(network), strict=True
    )
    # An example without answers only says that no fact applies, so it cannot label an image answer.
    selected = [c for c in rows if c[2].basis is basis and (c[0].answers or basis is Basis.FACTS)]
    if not selected:
        return
    repeat_counts = Counter((example.image_path, example.question) for example, _, _ in selected)
    columns = (
        [
            compute_confidence_features(decision, encoded.inputs)
            for _, encoded, decision in selected
        ],
        [
            score_decision(example, encoded.target, decision)
            for example, encoded, decision in selected
        ],
        [
            example.sample_weight / repeat_counts[example.image_path, example.question]
            for example, _, _ in selected
        ],
    )
    weights = network.confidence.get_buffer(basis.value)
    weights[:] = _fit_logistic_regression(
        weights.cpu().double(), *(torch.tensor(np.array(c)) for c in columns)
    )


def _fit_logistic_regression(
    initial_weights: torch.Tensor,
    features: torch.Tensor,
    targets: torch.Tensor,
    sample_weights: torch.Tensor,
) -> torch.Tensor:
    penalties = torch.full_like(initial_weights, _FEATURE_L2_WEIGHT)
    penalties[:2] = _SLOPE_AND_BIAS_L2_WEIGHT

    def compute_loss(weights: torch.Tensor) -> torch.Tensor:
        logits = features[:, 0] + features @ weights
        losses = torch.nn.functional.binary_cross_entropy_with_logits(
            logits, targets, reduction="none"
        )
        return losses @ sample_weights + penalties @ (weights - initial_weights).square() / 2

    return minimize_with_lbfgs(compute_loss, initial_weights, max_iterations=200)
