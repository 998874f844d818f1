"""The features of each retrieved fact, which are the input of the network's slot scorer g.

Every feature comes from an entry's text, never from an id, so they generalize to unseen relations.
U counts distinct entries, and F retrieved facts.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import chain, compress

import numpy as np
from numpy.typing import ArrayLike

from vkmn.inputs.text import (
    compute_answer_key,
    compute_stem_set,
    tokenize_content_words,
    tokenize_words,
)
from vkmn.knowledge.facts import NAME_FACT_SOURCE, RetrievedFact, format_relation_value
from vkmn.retrieval.feature_names import FACT_FEATURE_NAMES, prefix_features, stack_features
from vkmn.retrieval.gallery import l2_normalize
from vkmn.retrieval.index.fact_index import NO_THING, FactIndex
from vkmn.retrieval.log_odds import LogOdds
from vkmn.retrieval.proposal_features import compute_support_scores
from vkmn.retrieval.query import Query
from vkmn.runtime.backend import Array

FACT_FEATURE_COUNT = len(FACT_FEATURE_NAMES)

type _Features = dict[str, Array]  # columns by name


def compute_fact_features(
    query: Query, facts: Sequence[RetrievedFact], indexes: Sequence[FactIndex]
) -> Array:
    """Return (F, FACT_FEATURE_COUNT), with values roughly within ±2."""
    if not facts:
        return np.zeros((0, FACT_FEATURE_COUNT), dtype=np.float32)
    entries_by_fact = [
        (fact.subject, fact.relation, fact.object, fact.first_hop_relation or fact.relation)
        for fact in facts
    ]
    entries = list(dict.fromkeys(chain.from_iterable(entries_by_fact)))
    index_by_entry = {entry: i for i, entry in enumerate(entries)}
    # (F,) indices of the subject, relation, object and first-hop relation in `entries`.
    s, r, o, r1 = np.array(
        [[index_by_entry[entry] for entry in fact_entries] for fact_entries in entries_by_fact]
    ).T
    embeddings = query.encoders.text_embeddings(entries)
    question_match = _compute_question_match_features(query, entries, embeddings)
    proposal_match = _compute_proposal_match_features(query, entries, embeddings)
    presence = _compute_presence_features(query, entries, embeddings, indexes)
    entity_features = question_match | proposal_match | presence
    relation_features = question_match | {
        "mean_proposal_similarity": proposal_match["mean_proposal_similarity"]
    }
    column_scores, first_hop_column_scores = np.array([fact.relation_scores for fact in facts]).T
    log_odds = LogOdds.from_optional_values([fact.log_odds for fact in facts])
    subject_features = _select_rows(entity_features, s)
    for name, values in _convert_log_odds_to_presence_features(log_odds.values).items():
        subject_features[name] = np.where(log_odds.is_known, values, subject_features[name])
    statement_scores = (
        3
        * query.encoders.text_embeddings(
            [format_relation_value(*fact_entries[1:3]) for fact_entries in entries_by_fact]
        )
        @ query.question_embedding
    )

    is_user_defined, is_two_hop = np.array(
        [(fact.is_user_defined, bool(fact.first_hop_relation)) for fact in facts]
    ).T
    relation_scores = 4 * column_scores + question_match["max_phrase_similarity"][r]
    presence_scores = subject_features["image_margin"]
    claim_scores = question_match["word_overlap"][o] + question_match["is_in_question"][o]
    subject_keys = np.array(
        [
            entry_index if fact.thing_index == NO_THING else -1 - fact.thing_index
            for fact, entry_index in zip(facts, s, strict=True)
        ]
    )
    same_subject = subject_keys[:, None] == subject_keys
    same_relation = (r[:, None] == r) & (r1[:, None] == r1)
    same_type = (is_user_defined[:, None] == is_user_defined) & (is_two_hop[:, None] == is_two_hop)
    is_continuation = same_subject & (r[:, None] == r1) & is_two_hop & ~is_two_hop[:, None]
    combined_scores = relation_scores + statement_scores
    other_facts = same_subject & ~np.eye(len(facts), dtype=bool)
    summed_embeddings = [
        l2_normalize(embeddings[indices].sum(0)) for indices in ([s, r], [r, o], [s, r, r1, o])
    ]
    first_hop_features = {
        name: values[r1] * is_two_hop for name, values in relation_features.items()
    }
    features: dict[str, ArrayLike] = {
        **prefix_features("subject", subject_features),
        **prefix_features("object", _select_rows(entity_features, o)),
        **prefix_features("relation", _select_rows(relation_features, r)),
        **prefix_features("first_hop_relation", first_hop_features),
        "column_similarity": 4 * column_scores,
        "first_hop_column_similarity": 4 * first_hop_column_scores * is_two_hop,
        # A margin is a score minus the highest score in a group of the retrieved facts.
        "statement_margin_in_subject": statement_scores
        - _compute_group_max(statement_scores, same_subject & same_type),
        "combined_margin_in_subject": combined_scores
        - _compute_group_max(combined_scores, same_subject & same_type),
        "combined_margin_over_other_facts": combined_scores
        - _compute_group_max(combined_scores, other_facts),
        "combined_margin": combined_scores - _compute_group_max(combined_scores, same_type),
        "relation_margin_in_subject": relation_scores
        - _compute_group_max(relation_scores, same_subject & same_type),
        "relation_margin": relation_scores - _compute_group_max(relation_scores, same_type),
        "presence_margin_in_relation": presence_scores
        - _compute_group_max(presence_scores, same_relation & same_type),
        "presence_margin": presence_scores - _compute_group_max(presence_scores, same_type),
        "max_claim_score_in_cell": _compute_group_max(claim_scores, same_relation & same_subject),
        "max_claim_score_in_relation": _compute_group_max(claim_scores, same_relation),
        "column_margin": column_scores
        - _compute_group_max(column_scores, is_user_defined[:, None] == is_user_defined),
        "max_second_hop_relation_score": _compute_group_max(relation_scores, is_continuation),
        "max_user_relation_score": _compute_group_max(
            relation_scores, same_subject & is_user_defined
        ),
        "statement_similarity": statement_scores,
        "subject_relation_similarity": summed_embeddings[0] @ query.question_embedding,
        "relation_object_similarity": summed_embeddings[1] @ query.question_embedding,
        "triple_similarity": summed_embeddings[2] @ query.question_embedding,
        **_compute_coverage_features(query, entries_by_fact, embeddings, np.stack([s, r, o, r1])),
        "is_user_defined": is_user_defined,
        "is_two_hop": is_two_hop,
        "has_log_odds": log_odds.is_known,
        "is_recognized": log_odds.values > 0,
        "is_rejected": [bool(fact.rejection_reason) for fact in facts],
        "is_name_fact": [fact.facts[0].source == NAME_FACT_SOURCE for fact in facts],
        "log_value_count": np.log([fact.value_count for fact in facts]) / 2,
    }
    return stack_features(features, FACT_FEATURE_NAMES)


def _select_rows(features: _Features, indices: Array) -> _Features:
    return {name: values[indices] for name, values in features.items()}


def _create_features(**columns: ArrayLike) -> _Features:
    return {name: np.asarray(values, dtype=np.float64) for name, values in columns.items()}


def _compute_question_match_features(
    query: Query, entries: list[str], embeddings: Array
) -> _Features:
    """Return (U,) features of each entry's embedding and lexical similarity to the question."""
    text, overlaps = _pad_tokens(query.text), query.compute_word_overlap(entries)
    word_counts = np.array([len(compute_stem_set(entry)) for entry in entries])
    return _create_features(
        question_similarity=2 * embeddings @ query.question_embedding,
        max_phrase_similarity=(embeddings @ query.phrase_embeddings.T).max(1),
        word_overlap=overlaps,
        is_in_question=[_pad_tokens(entry) in text for entry in entries],
        log_shared_word_count=np.log1p(overlaps * word_counts),
        log_word_count=np.log1p(word_counts),
    )


def _compute_proposal_match_features(
    query: Query, entries: list[str], embeddings: Array
) -> _Features:
    """Return (U,) features of each entry's similarity to the proposed answers."""
    similarity = embeddings @ query.proposal_embeddings.T
    probabilities = np.array(list(query.proposal_probabilities.values()))
    probability_by_key = {
        compute_answer_key(answer): probability
        for answer, probability in reversed(query.proposal_probabilities.items())
    }
    support_scores = compute_support_scores(query.primary_proposals, entries)
    return _create_features(
        mean_proposal_similarity=similarity @ probabilities / (probabilities.sum() + 1e-9),
        max_proposal_similarity=similarity.max(1),
        proposal_probability=[
            probability_by_key.get(compute_answer_key(entry), 0) for entry in entries
        ],
        input_support=support_scores,
        proposer_support=support_scores
        if query.proposer_proposals is query.primary_proposals
        else compute_support_scores(query.proposer_proposals, entries),
    )


def _compute_presence_features(
    query: Query, entries: list[str], embeddings: Array, indexes: Sequence[FactIndex]
) -> _Features:
    """Return (U,) features of each entry's presence in the image and degree in `indexes`."""
    siglip_subjects = {
        entry for index in indexes for entry in index.siglip_encoded_subjects.keys() & entries
    }
    is_siglip_subject = [entry in siglip_subjects for entry in entries]
    is_encoded = np.array(
        [
            entry in siglip_subjects or entry in query.proposer_proposals.vocabulary
            for entry in entries
        ]
    )
    siglip_embeddings = np.empty(
        (len(entries), query.scaled_region_embeddings.shape[1]), dtype=np.float32
    )
    siglip_embeddings[is_encoded] = query.encoders.siglip_text_embeddings(
        list(compress(entries, is_encoded))
    )
    siglip_embeddings[~is_encoded] = query.estimate_siglip_embeddings(embeddings[~is_encoded])
    margins = query.compute_presence_margins(siglip_embeddings)
    degrees = [sum(index.get_degree(entry) for index in indexes) for entry in entries]
    return _create_features(
        image_margin=margins[:, 0] / 5,
        max_region_margin=margins.max(1) / 5,
        presence_odds=np.exp(np.minimum(margins[:, 0], 0) / 2),
        centered_image_similarity=siglip_embeddings
        @ (query.scaled_region_embeddings[0] - query.scaled_mean_image_embedding)
        / 5,
        has_siglip_embedding=is_siglip_subject,
        log_degree=np.log1p(degrees) / 3,
    )


def _convert_log_odds_to_presence_features(log_odds: Array) -> _Features:
    """Return (F,) values of `_compute_presence_features` that are equivalent to `log_odds`."""
    margins = np.minimum(2 * log_odds - 4, log_odds / 3)
    return _create_features(
        image_margin=margins / 5,
        max_region_margin=margins / 5,
        presence_odds=np.exp(margins.clip(max=0) / 2),
        centered_image_similarity=2 + margins / 6,
        has_siglip_embedding=np.ones_like(log_odds),
        log_degree=np.full_like(log_odds, 0.7),
    )


def _compute_coverage_features(
    query: Query,
    entries_by_fact: list[tuple[str, str, str, str]],
    embeddings: Array,
    entry_indices: Array,
) -> _Features:
    """Return (F,) features of how well each fact covers the question's words.

    An uncovered word is what the question asks for or claims. `entry_indices` (4, F) are rows of
    `embeddings`.
    """
    word_embeddings = query.phrase_embeddings[: max(len(tokenize_content_words(query.text)), 1)]
    coverage = (embeddings @ word_embeddings.T)[entry_indices].max(0)  # (F, words)
    uncovered_counts = np.array(
        [
            len(query.stems.difference(*map(compute_stem_set, fact_entries)))
            for fact_entries in entries_by_fact
        ]
    )
    return _create_features(
        mean_word_coverage=coverage.mean(1),
        min_word_coverage=coverage.min(1),
        total_coverage_margin=(coverage - coverage.max(0)).sum(1),
        min_coverage_margin=(coverage - coverage.max(0)).min(1),
        log_uncovered_word_count=np.log1p(uncovered_counts),
    )


def _compute_group_max(values: Array, groups: Array) -> Array:
    """Return (F,): the maximum of `values` in each row of the mask `groups` (F, F), or else 0."""
    return np.where(groups.any(1), np.where(groups, values, -np.inf).max(1), 0)


@lru_cache(maxsize=1 << 16)
def _pad_tokens(text: str) -> str:
    return f" {' '.join(tokenize_words(text))} "
