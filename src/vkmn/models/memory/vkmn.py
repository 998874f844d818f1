"""The network of the paper's figure 3: input module, joint embedding, memory and answer head."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from vkmn.models.memory.answer_heads import MASKED_LOGIT, FixedVocabularyHead, OpenVocabularyHead
from vkmn.models.memory.frozen_input import FrozenInputModule
from vkmn.models.memory.joint_embedding import JointEmbedding
from vkmn.models.memory.key_value_memory import KeyValueMemory
from vkmn.models.memory.mlb_input import MlbInputModule
from vkmn.models.memory.output import ModelOutput
from vkmn.models.memory.proposal_reranker import ProposalReranker
from vkmn.models.memory.slot_scorer import ConstantSlotScorer, SlotScorer
from vkmn.models.preprocessing.batch import Batch
from vkmn.models.preprocessing.model_input import EMPTY_SLOT
from vkmn.models.preprocessing.vocabulary import UNKNOWN_WORD_INDEX, Vocabulary
from vkmn.models.settings import ModelSettings, OpenVocabularySettings
from vkmn.models.slots import Basis
from vkmn.retrieval.fact_features import FACT_FEATURE_COUNT
from vkmn.retrieval.proposal_features import PROPOSAL_FEATURE_COUNT, QUESTION_FEATURE_COUNT

_CONFIDENCE_WEIGHT_COUNTS = {
    Basis.PHOTO.value: 2 + QUESTION_FEATURE_COUNT + PROPOSAL_FEATURE_COUNT,
    Basis.FACTS.value: 2 + QUESTION_FEATURE_COUNT + FACT_FEATURE_COUNT,
}


class VKMN(nn.Module):
    """The visual knowledge memory network. `vkmn.models.memory` lists its equations.

    With `MlbSettings` it is the paper's model, and needs a `vocabulary`. With
    `OpenVocabularySettings` it takes t, u and Φ from frozen encoders, and adds the slot scorer and
    the proposal reranker.
    """

    def __init__(self, settings: ModelSettings, vocabulary: Vocabulary | None = None) -> None:
        super().__init__()
        input_settings, network = settings.input, settings.network
        self.softmax_scope, self.entry_dropout = network.softmax, 0.0
        self.decision_config = settings.decision  # validation must decide as inference does
        self.entry_embeddings: nn.Embedding | None = None  # Φ, if it is a lookup table
        self.slot_scorer: SlotScorer | ConstantSlotScorer | None = None  # g
        self.reranker: ProposalReranker | None = None
        self.confidence = nn.Module()  # holds only the weights for `calibrate_confidence`
        self.has_paper_terms = True  # q·Ak and o
        self.input_module: nn.Module
        self.answer_head: nn.Module
        if isinstance(input_settings, OpenVocabularySettings):
            self.input_module = FrozenInputModule(
                network.entry_width, input_settings.state_width, network.width, network.dropout
            )
            self.reranker = ProposalReranker()
            self.slot_scorer = SlotScorer(
                network.entry_width,
                input_settings.fit_width,
                network.blocks,
                input_settings.fit_dropout,
            )
            self.slot_scorer = (
                ConstantSlotScorer(network.blocks)
                if input_settings.terms == "paper"
                else self.slot_scorer
            )
            for basis, weight_count in _CONFIDENCE_WEIGHT_COUNTS.items():
                self.confidence.register_buffer(basis, torch.zeros(weight_count))
            self.has_paper_terms = input_settings.terms != "g"
            self.answer_head = OpenVocabularyHead(network.width, network.entry_width)
            self.entry_dropout = input_settings.entry_dropout
        else:
            assert vocabulary is not None
            self.input_module = MlbInputModule(
                UNKNOWN_WORD_INDEX + 1 + len(vocabulary.words), input_settings, network
            )
            self.answer_head = FixedVocabularyHead(
                network.width, len(vocabulary.answers), network.dropout
            )
            entry_count = 1 + len(vocabulary.entities) + len(vocabulary.relations)
            self.entry_embeddings = nn.Embedding(entry_count, network.entry_width, padding_idx=0)
            self.entry_embeddings.requires_grad_(input_settings.learn_entries)
        self.memory = (
            KeyValueMemory(network.width, network.blocks, network.shared_address)
            if network.blocks
            else None
        )
        if network.blocks:
            self.joint_embedding = JointEmbedding(
                network.entry_width, network.width, network.activation, network.blind
            )

    def forward(self, batch: Batch) -> ModelOutput:
        """Run equations 1 to 7 on `batch`. `ModelOutput` documents the output shapes.

        This method computes q = t ⊙ u (equation 1; q = t if blind) and q' = q + o (equation 6).
        All of t, u, q and o are (B, W).
        """
        if self.training and self.entry_dropout:
            keep_mask = torch.rand_like(batch.phi[:, :1]) >= self.entry_dropout
            batch = replace(batch, phi=batch.phi * keep_mask)
        if self.reranker is not None:
            batch = replace(batch, proposed=self.reranker(batch.features, batch.proposed).exp())
        t, u, attention = self.input_module(batch.features)
        q = t if u is None else t * u  # equation 1
        no_fact_log_probs = torch.full_like(q[:, :2], MASKED_LOGIT)
        slot_log_probs = batch.values.float()  # a placeholder of shape (B, F, K)
        if not self.has_paper_terms:
            no_fact_log_probs, slot_log_probs = self._address_memory(
                torch.zeros_like(slot_log_probs), batch
            )
        elif self.memory is not None:
            phi = batch.phi if self.entry_embeddings is None else self.entry_embeddings(batch.phi)
            psi = self.joint_embedding(phi, batch.triples, u)  # equation 2, or 8 if blind
            key_logits = self.memory.score_keys(q, psi).float()  # equations 3 and 5
            no_fact_log_probs, slot_log_probs = self._address_memory(key_logits, batch)
            q = q + self.memory.read_values(slot_log_probs.exp(), psi)  # equations 4 and 6
        logits = self.answer_head(q, no_fact_log_probs, slot_log_probs, batch)  # equation 7
        return ModelOutput(
            logits.float().log_softmax(1),
            no_fact_log_probs,
            slot_log_probs,
            attention,
            batch.proposed,
        )

    def _address_memory(self, slot_logits: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return log p = log softmax(q·Ak + g) of equation 5, for q·Ak = `slot_logits` (B, F, K).

        The results are for the image and unknown slots (B, 2), and for the fact slots (B, F, K).
        Empty slots are masked, so o = 0 without facts. The paper's model has no g.
        """
        is_empty = batch.values == EMPTY_SLOT
        no_fact_logits = slot_logits.new_full((len(slot_logits), 2), MASKED_LOGIT)
        if self.slot_scorer is not None:
            no_fact_logits, g = self.slot_scorer(batch)
            slot_logits = slot_logits + g
            # The unknown slot is masked unless a user-defined fact was retrieved.
            is_masked = torch.stack(
                [torch.zeros_like(batch.has_own_facts), ~batch.has_own_facts], 1
            )
            no_fact_logits = no_fact_logits.masked_fill(is_masked, MASKED_LOGIT)
        slot_logits = slot_logits.masked_fill(is_empty, MASKED_LOGIT)
        if self.softmax_scope == "block":
            return no_fact_logits, slot_logits.log_softmax(1).masked_fill(is_empty, MASKED_LOGIT)
        log_p = torch.cat([no_fact_logits, slot_logits.flatten(1)], 1).log_softmax(1)
        no_fact_logits = no_fact_logits if self.slot_scorer is None else log_p[:, :2]
        return no_fact_logits, log_p[:, 2:].view_as(slot_logits).masked_fill(is_empty, MASKED_LOGIT)
