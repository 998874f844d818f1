"""Selects the facts of a large knowledge base to score exactly. N counts entities.

A uint8 coarse score selects thousands of facts. These are scored with the quantized embeddings,
and each retrieval channel keeps its best. Catalog facts, new facts and the facts of linked
subjects skip both stages.
"""

import numpy as np

from vkmn.retrieval.entity_linker import EntityLinker
from vkmn.retrieval.index.quantization import QuantizedEmbeddings, QuantizedScores
from vkmn.retrieval.log_odds import LogOdds
from vkmn.retrieval.scoring import FactScorer, get_top_k_indices
from vkmn.runtime.backend import Array

# For sampling coarse scores: a prime, so that the sample covers every column of a table.
_SAMPLE_STRIDE = 31
_SCORE_SCALE = 64  # the coarse score of a weight of 1
_MAX_ENTITY_SCORE, _MAX_RELATION_SCORE = 100, 55  # so that a fact's score fits in uint8


def select_candidates(
    scorer: FactScorer, embeddings: QuantizedEmbeddings, linker: EntityLinker
) -> tuple[Array, LogOdds | None]:
    """Return the candidates' sorted rows, and their log odds from `linker.get_fact_log_odds`."""
    index, config = scorer.index, scorer.config.shortlist
    exact_rows = index.exact_scoring_rows
    if linked_subjects := list(linker.get_linked_subjects(index)):
        exact_rows = np.union1d(
            exact_rows, np.flatnonzero(np.isin(index.subject_ids, linked_subjects, kind="sort"))
        )
    probe_weights = np.array([config.question_weight, 1, 1 / scorer.config.absence_margin])
    estimates = embeddings.estimate_similarity(scorer.probes, probe_weights)
    count_multiplier = max(len(index.subject_ids) / config.reference_fact_count, 1) ** 0.25
    coarse_rows = _select_by_coarse_score(scorer, estimates, exact_rows, count_multiplier)
    rows = np.concatenate([coarse_rows, exact_rows])
    log_odds = linker.get_fact_log_odds(index, rows)
    coarse_log_odds = None if log_odds is None else log_odds[: len(coarse_rows)]
    channels = scorer.score_channels(
        coarse_rows, coarse_log_odds, estimates.dequantize(scorer.get_endpoint_ids(coarse_rows))
    )
    is_selected = np.arange(len(rows)) >= len(coarse_rows)
    for scores, quota in channels:
        count = round(count_multiplier * config.quota_multiplier * quota)
        is_selected[get_top_k_indices(scores, count)] = True
    selected_indices = np.flatnonzero(is_selected)
    selected_indices = selected_indices[np.argsort(rows[selected_indices])]
    return rows[selected_indices], None if log_odds is None else log_odds[selected_indices]


def _select_by_coarse_score(
    scorer: FactScorer, estimates: QuantizedScores, excluded_rows: Array, count_multiplier: float
) -> Array:
    """Return the sorted rows with the top coarse scores, other than `excluded_rows`.

    Subjects and objects are also ranked separately, or a value that thousands of facts share could
    fill the whole selection.
    """
    index, entity_scores = scorer.index, _compute_coarse_scores(scorer, estimates)
    config = scorer.config.shortlist
    relation_deficits = (
        config.relation_weight
        * _SCORE_SCALE
        * (scorer.relation_scores.max() - scorer.relation_scores)
    )
    scores_by_relation = (_MAX_RELATION_SCORE - relation_deficits).clip(min=0).astype(np.uint8)
    # "wrap" skips the bounds check.
    relation_scores = scores_by_relation.take(index.relation_ids, mode="wrap")
    subject_scores = entity_scores.take(index.subject_ids, mode="wrap") + relation_scores
    object_scores = entity_scores.take(index.object_ids, mode="wrap")
    pair_count = round(count_multiplier * config.pair_candidate_count)
    entity_count = round(count_multiplier * config.entity_candidate_count)
    selections = [
        _get_approximate_top_k(subject_scores + object_scores, pair_count),
        _get_approximate_top_k(subject_scores, entity_count),
        _get_approximate_top_k(object_scores + relation_scores, entity_count),
    ]
    rows = np.sort(np.concatenate(selections))
    rows = rows[np.diff(rows, prepend=-1) > 0]
    return np.setdiff1d(rows, excluded_rows, assume_unique=True)


def _compute_coarse_scores(scorer: FactScorer, estimates: QuantizedScores) -> Array:
    """Return uint8 (N,): each entity's question or presence score above the mean, scaled."""
    question_deviations, proposal_deviations, presence_deviations = estimates.deviations
    question_weight = scorer.config.shortlist.question_weight
    scores = np.zeros(len(scorer.word_overlap), dtype=np.uint8)
    step = max(round(1 / (_SCORE_SCALE * question_weight * estimates.scale[0])), 1)
    max_deviations = np.maximum(question_deviations, presence_deviations)
    max_deviations //= step
    scores[: len(question_deviations)] = max_deviations.clip(
        0, _MAX_ENTITY_SCORE, out=max_deviations
    )
    # Entities with evidence other than their embedding get the full score.
    min_similarity = scorer.config.scoring.min_proposal_similarity
    is_proposed = proposal_deviations > int(
        (min_similarity - estimates.mean[1]) / estimates.scale[1]
    )
    needs_full_score = (
        (scorer.word_overlap > 0)
        | (scorer.is_proposed > 0)
        | (scorer.index.siglip_row_by_entity >= 0)
    )
    entities = np.flatnonzero(needs_full_score[: len(question_deviations)] | is_proposed)
    question_scores, _, topic_scores, _ = scorer.score_entities(
        entities, estimates.dequantize(entities)
    )
    mean_margin = estimates.mean[2] + scorer.presence_offset
    mean_presence = np.clip(1 + mean_margin / scorer.config.absence_margin, 0, 1)
    excess_scores = np.maximum(
        question_weight * (question_scores - estimates.mean[0]), topic_scores - mean_presence
    )
    scores[entities] = (_SCORE_SCALE * excess_scores).clip(0, _MAX_ENTITY_SCORE)
    return scores


def _get_approximate_top_k(scores: Array, count: int) -> Array:
    """Return the indices of about `count` of the highest `scores`, by a sampled threshold."""
    cumulative_counts = np.bincount(scores[::_SAMPLE_STRIDE])[::-1].cumsum()[::-1] * _SAMPLE_STRIDE
    threshold = max(int(np.count_nonzero(cumulative_counts >= count)) - 1, 0)
    indices = np.flatnonzero(scores >= threshold)
    return (
        indices
        if len(indices) < 3 * count
        else indices[get_top_k_indices(scores[indices].astype(int), 3 * count)]
    )
