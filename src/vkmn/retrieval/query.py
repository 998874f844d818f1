"""An encoded image and question, which scores entries against both and against the proposals."""

from collections.abc import Callable, Container, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from vkmn.encoders.feature_extractor import FeatureExtractor
from vkmn.encoders.features import EncoderFeatures
from vkmn.encoders.siglip import LOGIT_SCALE
from vkmn.inputs.text import compute_stem_set, normalize_text
from vkmn.knowledge.facts import RetrievedFact
from vkmn.retrieval.image_query import ImageQuery
from vkmn.retrieval.index.fact_index import FactIndex
from vkmn.runtime.backend import Array


class AnswerProposals(NamedTuple):
    """An input module's prediction for an image and a question, without any facts."""

    hidden_state: Array  # (D,), from which u is computed
    attention: Array  # (side, side), summing to 1
    probabilities: dict[str, float]  # by answer, in descending order
    entropy: float
    # The approximate log P(answer), or None for an answer outside the vocabulary.
    get_log_prob: Callable[[str], float | None]
    vocabulary: Container[str] = ()  # normalized answers, which all have SigLIP embeddings
    catalog_question_log_prob: float = 0  # log P(no image can answer the question)


class Query(ImageQuery):
    """`primary_proposals` are BLIP's, or `proposer_proposals` in a model without BLIP."""

    def __init__(
        self,
        features: EncoderFeatures,
        encoders: FeatureExtractor,
        proposer_proposals: AnswerProposals,
    ) -> None:
        super().__init__(features.region_embeddings, encoders)
        self.features = features
        self.primary_proposals = self.proposer_proposals = proposer_proposals
        if blip_output := features.blip_output:
            log_probs = np.array(list(blip_output.first_token_log_probs.values()))
            entropy = float(-np.exp(log_probs) @ log_probs)
            get_log_prob = partial(encoders.get_first_token_log_prob, features)
            self.primary_proposals = AnswerProposals(
                blip_output.state,
                blip_output.attention,
                blip_output.proposals,
                entropy,
                get_log_prob,
            )
        self.text = features.question.text
        self.stems = compute_stem_set(self.text)
        self.question_embedding = features.text_embeddings[0]
        self.phrase_embeddings = features.text_embeddings[1:]
        self.proposal_probabilities = self.primary_proposals.probabilities or {"": 0.0}
        self.proposal_embeddings = encoders.text_embeddings(
            list(map(normalize_text, self.proposal_probabilities))
        )
        # Singular forms are added, since a knowledge base more often has those.
        answers = map(
            normalize_text, [*self.proposal_probabilities, *proposer_proposals.probabilities]
        )
        self.proposed_names = {form for text in answers for form in (text, text.removesuffix("s"))}
        self.scaled_mean_image_embedding = LOGIT_SCALE * encoders.statistics.mean_image_embedding
        # Filled by `retrieve_facts`, since training pairs a question with one index many times.
        self.first_hop_cache: dict[FactIndex, list[tuple[float, RetrievedFact]]] = {}
        self._relation_score_cache: dict[FactIndex, tuple[Array, Array]] = {}

    def score_relations(self, index: FactIndex) -> tuple[Array, Array]:
        """Return each relation's similarity to the whole question, and to its best phrase."""
        if index not in self._relation_score_cache:
            phrase_scores = (index.relation_text_embeddings @ self.phrase_embeddings.T).max(1)
            self._relation_score_cache[index] = (
                index.relation_embeddings @ self.features.relation_query_embedding,
                phrase_scores,
            )
        return self._relation_score_cache[index]

    def estimate_siglip_embeddings(self, text_embeddings: Array) -> Array:
        projection = self.encoders.statistics.text_to_siglip_projection
        return np.asarray(text_embeddings @ projection[:-1] + projection[-1])

    def compute_word_overlap(self, entries: Sequence[str]) -> Array:
        """Return (len(entries),): the fraction of each entry's stems that are in the question."""
        stem_sets = [compute_stem_set(entry) for entry in entries]
        return np.array(
            [len(stems & self.stems) / max(len(stems), 1) for stems in stem_sets], dtype=np.float32
        )
