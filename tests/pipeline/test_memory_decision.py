import numpy as np
import pytest
import torch

from vkmn.knowledge.facts import Fact, RetrievedFact
from vkmn.models.memory.output import ModelOutput
from vkmn.models.preprocessing.model_input import ModelInput
from vkmn.models.settings import DecisionConfig
from vkmn.pipeline.memory_decision import decode_output

FACT = Fact("Mug", "origin", "Italy", "shop.csv:2")


def decode_probabilities(
    image_prob,
    fact_prob,
    unknown_prob=0.0,
    is_user_defined=True,
    proposal_probs=(0.8, 0, 0.2, 0),
    **config,
):
    """Decode an output in which BLIP proposes `china` or `italy`, and one fact has `Italy`."""
    inputs = ModelInput(
        features={},
        facts=[RetrievedFact("mug", "origin", "italy", (FACT,), is_user_defined)],
        slot_values=np.array([[3]]),
        candidates=["", "", "china", "italy"],
        proposal_probs=np.array(proposal_probs),
        is_multiple_choice=False,
    )
    answer_probs = image_prob * inputs.proposal_probs + [0, unknown_prob, 0, fact_prob]
    probs = [answer_probs.tolist()], [[image_prob, unknown_prob]], [[[fact_prob]]]
    log_probs = (torch.tensor(values).log() for values in probs)
    output = ModelOutput(*log_probs, torch.zeros(0), torch.tensor([proposal_probs])).to_numpy()
    return decode_output(inputs, output, 0, DecisionConfig(**config))


def test_matching_fact_answers_in_user_spelling():
    decision = decode_probabilities(image_prob=0.3, fact_prob=0.7)
    assert (decision.answer, decision.basis) == ("Italy", "facts")
    assert decision.facts == {FACT: pytest.approx(0.7)}
    assert decision.alternatives == {"china": pytest.approx(0.06)}


def test_weak_fact_does_not_override_uncertain_proposal():
    decision = decode_probabilities(image_prob=0.6, fact_prob=0.4)
    assert (decision.answer, decision.basis, decision.facts, decision.alternatives) == (
        "china",
        "photo",
        {},
        {},
    )
    assert decision.confidence == pytest.approx(0.2)


def test_bundled_fact_needs_more_attention():
    assert (
        decode_probabilities(image_prob=0.3, fact_prob=0.7, is_user_defined=False).basis == "photo"
    )
    assert (
        decode_probabilities(image_prob=0.1, fact_prob=0.9, is_user_defined=False).basis == "facts"
    )


def test_thresholds_come_from_config():
    assert (
        decode_probabilities(
            image_prob=0.3, fact_prob=0.7, max_image_attention_for_user_fact=0.2
        ).basis
        == "photo"
    )


def test_weak_fact_equal_to_proposal_is_not_cited():
    decision = decode_probabilities(image_prob=0.9, fact_prob=0.1, proposal_probs=(0.1, 0, 0, 0.9))
    assert (decision.answer, decision.basis, decision.facts) == ("italy", "photo", {})


def test_unknown_cites_nothing():
    decision = decode_probabilities(image_prob=0.1, fact_prob=0.05, unknown_prob=0.85)
    assert (decision.answer, decision.basis, decision.facts) == ("unknown", "unknown", {})


def test_user_fact_overrides_abstention():
    assert decode_probabilities(image_prob=0.05, fact_prob=0.25, unknown_prob=0.7).answer == "Italy"
    assert (
        decode_probabilities(
            image_prob=0.05, fact_prob=0.25, unknown_prob=0.7, is_user_defined=False
        ).answer
        == "unknown"
    )
