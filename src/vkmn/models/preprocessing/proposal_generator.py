"""Converts the proposer's outputs into ranked answer proposals, without importing PyTorch."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from vkmn.encoders.feature_extractor import FeatureExtractor
from vkmn.encoders.features import EncoderFeatures
from vkmn.inputs.text import compute_answer_key, normalize_text
from vkmn.models.preprocessing.model_input import UNKNOWN_INDEX
from vkmn.retrieval.query import AnswerProposals
from vkmn.runtime.backend import Array, InferenceFunction

# In the proposer's outputs, UNKNOWN_INDEX is the class of questions that only a catalog can answer.
FIRST_ANSWER_INDEX = UNKNOWN_INDEX + 1


def build_answer_indices(answers: Sequence[str]) -> dict[str, int]:
    return {
        normalize_text(answer): index for index, answer in enumerate(answers, FIRST_ANSWER_INDEX)
    }


def compute_answer_scores(
    answer_logits: Any,
    text_query: Any,
    siglip_query: Any,
    text_embeddings: Any,
    siglip_embeddings: Any,
) -> Any:
    """Return the logit of each answer (..., A), from either tensors or arrays.

    The first three arguments are those of `ProposerOutput`. `text_embeddings` (A, M) and
    `siglip_embeddings` (A, D) depend only on the answers' text, so an untrained answer is scored
    too.
    """
    return answer_logits + text_query @ text_embeddings.T + siglip_query @ siglip_embeddings.T


class ProposalGenerator:
    """`run_proposer` is `Proposer.forward_single` on any backend.

    `siglip_embeddings` is `ProposerAssets.siglip_text_embeddings`.
    """

    def __init__(
        self,
        answers: Sequence[str],
        siglip_embeddings: Array,
        encoders: FeatureExtractor,
        run_proposer: InferenceFunction,
        proposal_count: int,
    ) -> None:
        self.answers, self.answer_indices = answers, build_answer_indices(answers)
        self._proposal_count = proposal_count
        self.encoders, self._run_proposer = encoders, run_proposer
        self._indices_by_key = {
            compute_answer_key(name): index for name, index in reversed(self.answer_indices.items())
        }
        self._mean_background_embedding = encoders.statistics.background_class_embeddings.mean(0)
        encoders.siglip_text_embeddings.add_embeddings(
            list(self.answer_indices)[: len(siglip_embeddings)], siglip_embeddings
        )
        self.answer_embeddings = [
            np.pad(embeddings, ((FIRST_ANSWER_INDEX, 0), (0, 0)))
            for embeddings in self._embed_answers(list(self.answer_indices))
        ]

    def generate_proposals(self, features: EncoderFeatures) -> AnswerProposals:
        inputs = (
            features.text_embeddings[0],
            features.region_embeddings,
            features.patch_features,
        )
        answer_logits, text_query, siglip_query, attention = self._run_proposer(*inputs)
        log_p = _log_softmax(
            compute_answer_scores(answer_logits, text_query, siglip_query, *self.answer_embeddings)
        )
        if choices := features.question.choices:
            choice_indices = np.array([self.find_answer_index(choice) or 0 for choice in choices])
            choice_embeddings = self._embed_answers(list(map(normalize_text, choices)))
            scores = compute_answer_scores(
                answer_logits[choice_indices] * (choice_indices > 0),
                text_query,
                siglip_query,
                *choice_embeddings,
            )
            scored_answers = zip(choices, np.exp(_log_softmax(scores)).clip(min=1e-9), strict=True)
        else:
            top_indices = np.argsort(-log_p[FIRST_ANSWER_INDEX:], kind="stable")[
                : self._proposal_count
            ].tolist()
            scored_answers = zip(
                [self.answers[i] for i in top_indices],
                np.exp(log_p[FIRST_ANSWER_INDEX:][top_indices]),
                strict=True,
            )
        proposals = {
            text: float(p) for text, p in sorted(scored_answers, key=lambda pair: -pair[1])
        }
        choice_log_probs = {
            compute_answer_key(choice): np.log(proposals[choice]) for choice in choices
        }

        def get_log_prob(text: str) -> float | None:
            index = self.find_answer_index(text)
            return choice_log_probs.get(compute_answer_key(text), index and float(log_p[index]))

        return AnswerProposals(
            hidden_state=siglip_query,
            attention=attention,
            probabilities=proposals,
            entropy=float(-np.exp(log_p) @ log_p),
            get_log_prob=get_log_prob,
            vocabulary=self.answer_indices,
            catalog_question_log_prob=float(log_p[UNKNOWN_INDEX]),
        )

    def find_answer_index(self, text: str) -> int | None:
        """Return the index of the answer `text`, else that of its singular or plural, else None."""
        return self.answer_indices.get(normalize_text(text)) or self._indices_by_key.get(
            compute_answer_key(text)
        )

    def _embed_answers(self, names: list[str]) -> tuple[Array, Array]:
        """Return Φ and the centered SigLIP text embedding of each of `names`."""
        return (
            self.encoders.text_embeddings(names),
            self.encoders.siglip_text_embeddings(names) - self._mean_background_embedding,
        )


def _log_softmax(scores: Array) -> Array:
    shifted = scores - scores.max()
    return np.asarray(shifted - np.log(np.exp(shifted).sum()))
