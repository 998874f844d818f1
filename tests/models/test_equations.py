"""Checks each of the paper's equations on a case small enough to compute manually."""

import math

import numpy as np
import pytest
import torch
from torch import nn

from vkmn.knowledge.facts import Fact, RetrievedFact
from vkmn.models.memory.answer_heads import OpenVocabularyHead
from vkmn.models.memory.joint_embedding import JointEmbedding
from vkmn.models.memory.key_value_memory import KeyValueMemory
from vkmn.models.memory.vkmn import VKMN
from vkmn.models.preprocessing.batch import collate_inputs
from vkmn.models.preprocessing.model_input import EMPTY_SLOT, ModelInput
from vkmn.models.preprocessing.vocabulary import Vocabulary
from vkmn.models.settings import load_preset

pytestmark = pytest.mark.usefixtures("_disable_gradients")

PSI = torch.tensor([[[[1.0, 2.0], [10.0, 20.0], [100.0, 200.0]]]])  # subject, relation, object
VOCABULARY = Vocabulary(["what"], ["grass", "meat"], ["cow", "grass"], ["eat"])
FACT = RetrievedFact(
    "cow", "eat", "grass", (Fact("cow", "eat", "grass", ""),), is_user_defined=False
)
T, U = np.array([0.5, -1.0]), np.array([0.8, 0.4])
PHI = {"cow": np.array([1.0, 0.0]), "grass": np.array([0.0, 1.0]), "eat": np.array([0.5, 0.5])}


@pytest.fixture
def _disable_gradients():
    with torch.no_grad():
        yield


def set_identity_weights(module):
    for layer in module.modules():
        if isinstance(layer, nn.Linear):
            layer.weight.copy_(torch.eye(2).repeat(layer.out_features // 2, 1))
            if layer.bias is not None:
                layer.bias.zero_()
    return module


def run_network(facts, *overrides):
    """Run the whole network with identity matrices, and with the constants T and U as t and u."""
    sizes = ["network.width=2", "network.entry_width=2", "input.channels=2"]
    settings = load_preset("paper").apply_overrides([*sizes, *overrides])
    network = VKMN(settings, VOCABULARY).eval()
    t, u = (torch.tensor(x[None]).float() for x in (T, U))
    network.input_module = nn.Identity()
    network.input_module.forward = lambda _: (t, None if settings.network.blind else u, t)
    set_identity_weights(network).entry_embeddings.weight[1:] = torch.tensor(
        np.array(list(PHI.values()))
    )
    inputs = ModelInput(
        features={},
        facts=facts,
        slot_values=np.zeros((len(facts), settings.network.blocks), dtype=int),
        candidates=["", "", *VOCABULARY.answers],
        proposal_probs=np.array([0.0, 0, 1, 1]),
        is_multiple_choice=False,
    )
    return network(collate_inputs([inputs], VOCABULARY.get_entry_indices))


def softmax(x):
    return np.exp(x) / np.exp(x).sum()


def test_equations_1_and_7_without_memory():
    answers = run_network([], "network.blocks=0").answer_log_probs.exp()[0]
    assert answers.tolist() == pytest.approx([0, 0, *softmax(np.array([0.4, -0.4]))])


@pytest.mark.parametrize(
    ("activation", "function"), [("tanh", math.tanh), ("sigmoid", lambda x: 1 / (1 + math.exp(-x)))]
)
def test_equation_2_multiplies_entry_and_image_activations(activation, function):
    joint_embedding = set_identity_weights(JointEmbedding(2, 2, activation, is_blind=False))
    joint_embedding.entry_projection.weight *= 2
    psi = joint_embedding(
        torch.tensor([[0.5, -1]]), torch.zeros(1, 1, 3).long(), torch.tensor([[0.3, 3]])
    )
    expected = [function(1) * function(0.3), function(-2) * function(3)]
    assert psi[0, 0, 0].tolist() == pytest.approx(expected)


def test_equation_3_key_is_sum_of_two_entries():
    memory = set_identity_weights(KeyValueMemory(2, block_count=3, is_address_shared=False))
    memory.address_projection.weight[4:] *= -1  # the third block has a separate A
    assert memory.score_keys(torch.tensor([[1.0, 1.0]]), PSI).flatten().tolist() == [33, 303, -330]


def test_equations_4_and_6_value_is_remaining_entry():
    o = KeyValueMemory(2, block_count=3, is_address_shared=True).read_values(
        torch.tensor([[[0.5, 0.3, 0.2]]]), PSI
    )
    assert o[0].tolist() == pytest.approx([50 + 3 + 0.2, 100 + 6 + 0.4])


@pytest.mark.parametrize("is_blind", [False, True])
def test_equations_5_to_8_end_to_end(is_blind):
    q = T if is_blind else T * U
    s, o, r = (np.tanh(vector) * (1 if is_blind else np.tanh(U)) for vector in PHI.values())
    p = softmax(np.array([q @ (s + r), q @ (s + o), q @ (r + o)]))
    output = run_network([FACT], f"network.blind={str(is_blind).lower()}")
    assert output.slot_log_probs.exp().flatten().tolist() == pytest.approx(p)
    assert output.answer_log_probs.exp()[0, 2:].tolist() == pytest.approx(
        softmax(q + p @ [o, r, s])
    )


def test_block_softmax_normalizes_each_block():
    assert (
        run_network([FACT, FACT], "network.softmax=block").slot_log_probs.exp().flatten().tolist()
        == [0.5] * 6
    )


@pytest.mark.parametrize("softmax_scope", ["all", "block"])
def test_empty_memory_does_not_change_answers(softmax_scope):
    output = run_network([], f"network.softmax={softmax_scope}")
    assert output.slot_log_probs.exp().sum() == 0
    assert torch.equal(
        output.answer_log_probs, run_network([], "network.blocks=0").answer_log_probs
    )


def test_open_vocabulary_head_sums_proposal_and_slot_probabilities():
    inputs = ModelInput(
        features={},
        facts=[FACT],
        slot_values=np.array([[3, EMPTY_SLOT, 2]]),
        candidates=["", "", "cow", "grass"],
        candidate_entries=["", "", "cow", "grass"],
        proposal_probs=np.array([0.2, 0, 0.8, 0], dtype=np.float32),
        is_multiple_choice=False,
    )
    batch = collate_inputs([inputs], lambda *_: np.array([[9, 9], *PHI.values()], dtype=np.float32))
    no_fact_log_probs = torch.tensor([[0.5, 0.1]]).log()
    slot_log_probs = torch.tensor([[[0.3, 0, 0.1]]]).log()
    scores = set_identity_weights(OpenVocabularyHead(2, 2))(
        torch.tensor([[0.0, 1.0]]), no_fact_log_probs, slot_log_probs, batch
    )
    assert scores.exp()[0].tolist() == pytest.approx([0.1, 0.1, 0.4 + 0.1, 0.3 * math.exp(0.1)])
