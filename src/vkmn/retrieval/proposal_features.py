"""The features that depend on no fact: those of the question, and of each proposed answer."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from vkmn.encoders.feature_extractor import MIN_LOG_PROB
from vkmn.inputs.text import compute_answer_key, normalize_text
from vkmn.retrieval.feature_names import (
    PROPOSAL_FEATURE_NAMES,
    QUESTION_FEATURE_NAMES,
    stack_features,
)
from vkmn.retrieval.query import AnswerProposals, Query
from vkmn.runtime.backend import Array

QUESTION_FEATURE_COUNT = len(QUESTION_FEATURE_NAMES)
PROPOSAL_FEATURE_COUNT = len(PROPOSAL_FEATURE_NAMES)


def compute_question_features(query: Query) -> Array:
    """Return (QUESTION_FEATURE_COUNT,): the proposers' confidence and expected answer type."""
    probabilities, proposer_proposals = query.proposal_probabilities, query.proposer_proposals
    top_answer, top_probability = next(iter(probabilities.items()))
    features = {
        "top_probability": top_probability,
        "log_top_probability": np.log(top_probability + 1e-4) / 4,
        "entropy": query.primary_proposals.entropy / 4,
        "yes_no_probability": sum(
            probabilities[text] for text in probabilities if normalize_text(text) in {"yes", "no"}
        ),
        "number_probability": sum(p for text, p in probabilities.items() if text[:1].isdigit()),
        "log_word_count": np.log1p(len(query.stems)),
        "background_logit": query.background_logits[0] / 10,
        "proposer_top_probability": max(proposer_proposals.probabilities.values()),
        "proposer_entropy": proposer_proposals.entropy / 4,
        "proposer_support": compute_support_scores(proposer_proposals, [top_answer])[0],
        "log_catalog_probability": 1
        + max(proposer_proposals.catalog_question_log_prob, MIN_LOG_PROB) / 7,
        "catalog_probability": np.exp(proposer_proposals.catalog_question_log_prob),
    }
    return stack_features(features, QUESTION_FEATURE_NAMES)


def compute_proposal_features(query: Query, answers: Sequence[str], probabilities: Array) -> Array:
    """Return (2 + len(answers), PROPOSAL_FEATURE_COUNT).

    Row 0 is for any other answer, row 1 for `unknown`, and the rest for `answers`.
    """
    names = list(map(normalize_text, answers))
    embeddings = query.encoders.text_embeddings(names)
    is_in_vocabulary = np.array(
        [query.proposer_proposals.get_log_prob(name) is not None for name in names], dtype=bool
    )
    siglip_embeddings = query.estimate_siglip_embeddings(embeddings)
    siglip_embeddings[is_in_vocabulary] = query.encoders.siglip_text_embeddings(
        [names[i] for i in np.flatnonzero(is_in_vocabulary)]
    )
    image_similarity = (
        siglip_embeddings
        @ (query.scaled_region_embeddings - query.scaled_mean_image_embedding).T
        / 5
    )
    input_keys = {compute_answer_key(answer) for answer in query.proposal_probabilities}
    is_input_proposal = [compute_answer_key(name) in input_keys for name in names]
    word_counts = [len(name.split()) for name in names]
    input_support = compute_support_scores(query.primary_proposals, names)
    proposer_support = compute_support_scores(query.proposer_proposals, names)
    features: dict[str, ArrayLike] = {
        "log_probability": np.log(probabilities) / 3,
        "probability": probabilities,
        "is_input_proposal": is_input_proposal,
        "input_support": input_support,
        "input_support_if_not_proposed": input_support * ~np.array(is_input_proposal, dtype=bool),
        "proposer_support": proposer_support,
        "proposer_probability": np.exp(7 * (proposer_support - 1)),
        "is_in_vocabulary": is_in_vocabulary,
        "centered_image_similarity": image_similarity[:, 0],
        "max_centered_region_similarity": image_similarity.max(1),
        "word_overlap": query.compute_word_overlap(names),
        "has_two_or_more_words": np.greater(word_counts, 1),
        "has_three_or_more_words": np.greater(word_counts, 2),
        "proposal_agreement": 3 * (embeddings @ embeddings.T - np.eye(len(names))) @ probabilities,
        "question_similarity": 2 * embeddings @ query.question_embedding,
        "is_other_answer": np.zeros(len(names)),
    }
    matrix = np.pad(stack_features(features, PROPOSAL_FEATURE_NAMES), ((2, 0), (0, 0)))
    matrix[0, PROPOSAL_FEATURE_NAMES.index("is_other_answer")] = 2
    return matrix


def compute_support_scores(proposals: AnswerProposals, texts: Sequence[str]) -> Array:
    """Return (len(texts),): scaled log probabilities, from -1 at `MIN_LOG_PROB` to 1."""
    log_probs = (proposals.get_log_prob(text) for text in texts)
    return np.array(
        [1 + (MIN_LOG_PROB if p is None else max(p, MIN_LOG_PROB)) / 7 for p in log_probs]
    )
