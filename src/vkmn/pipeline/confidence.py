"""Calibrates the memory network's probability into the probability that its answer is correct.

Several correct answers may split the network's probability, and a fact that matches well is often
not the intended one. A logistic regression, fitted on human-written questions, corrects for both.
"""

from dataclasses import replace

import numpy as np

from vkmn.models.preprocessing.model_input import ModelInput
from vkmn.pipeline.memory_decision import MemoryDecision
from vkmn.runtime.backend import Array

_PROBABILITY_EPSILON = 1e-4


def calibrate_confidence(
    decision: MemoryDecision, inputs: ModelInput, weights: dict[str, Array]
) -> MemoryDecision:
    """Return `decision` with a calibrated confidence.

    `weights` is keyed by basis, and zero weights keep the network's probability. The alternatives
    are scaled down with the answer, so that it stays ranked first.
    """
    if decision.basis not in weights or inputs.is_multiple_choice:  # not fitted on these cases
        return decision
    features = compute_confidence_features(decision, inputs)
    log_odds = features[0] + features @ weights[decision.basis]
    confidence = float(1 / (1 + np.exp(-log_odds)))
    scale = min(
        confidence / decision.confidence,
        (1 - confidence) / (1 - decision.confidence + _PROBABILITY_EPSILON),
        1,
    )
    alternatives = {text: scale * p for text, p in decision.alternatives.items()}
    return replace(decision, confidence=confidence, alternatives=alternatives)


def compute_confidence_features(decision: MemoryDecision, inputs: ModelInput) -> Array:
    """Concatenate log odds, a constant 1, question features, and fact or proposal features."""
    p = np.clip(decision.confidence, _PROBABILITY_EPSILON, 1 - _PROBABILITY_EPSILON)
    if decision.source_fact:
        source_features = inputs.features["fact_evidence"][inputs.facts.index(decision.source_fact)]
    else:
        proposal_features = inputs.features["proposal_evidence"]
        source_features = proposal_features[
            decision.candidate_index if decision.candidate_index < len(proposal_features) else 0
        ]
    question_features = inputs.features["question_evidence"]
    return np.concatenate([[np.log(p / (1 - p)), 1], question_features, source_features])
