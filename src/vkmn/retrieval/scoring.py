"""Scores facts against a question in five retrieval channels. E counts entities, and F facts."""

from typing import NamedTuple

import numpy as np

from vkmn.retrieval.index.fact_index import FactIndex, Indexer
from vkmn.retrieval.log_odds import LogOdds
from vkmn.retrieval.query import Query
from vkmn.runtime.backend import Array


class EntityScores(NamedTuple):
    """Each field is (E,)."""

    question_score: Array
    presence_score: Array
    topic_score: Array  # present, or named by the question
    proposal_score: Array


class RetrievalChannel(NamedTuple):
    scores: Array  # (F,)
    quota: int


class FactScorer:
    """Scores one question against one index.

    A `similarity` (3, E) has the dot products of `probes` (question, top proposal and image) with
    the entities' text embeddings.
    """

    def __init__(self, query: Query, index: FactIndex) -> None:
        self.index, self.config = index, index.config
        image_probe = (
            query.encoders.statistics.text_to_siglip_projection @ query.scaled_region_embeddings[0]
        )
        self.probes = np.stack(
            [query.question_embedding, query.proposal_embeddings[0], image_probe[:-1]]
        )
        self.presence_offset = image_probe[-1] - query.background_logits[0]
        self.word_overlap = index.compute_word_overlap(query.stems)
        self.is_proposed = np.zeros_like(self.word_overlap)
        self.is_proposed[
            [i for i in map(index.entity_table.get, query.proposed_names) if i is not None]
        ] = 1
        self.relation_scores = compute_relation_scores(query, index)
        self._presence_margins = index.compute_presence_margins(query).max(1)

    def score_entities(self, entities: Indexer, similarity: Array) -> EntityScores:
        weights = self.config.scoring
        question_similarity, proposal_similarity, margins = similarity
        margins, word_overlap = margins + self.presence_offset, self.word_overlap[entities]
        siglip_rows = self.index.siglip_row_by_entity[entities]
        encoded_indices = np.flatnonzero(siglip_rows >= 0)
        margins[encoded_indices] = self._presence_margins[siglip_rows[encoded_indices]]
        secondary_scores = self.config.secondary_proposal_weight * self.is_proposed[entities]
        min_similarity = weights.min_proposal_similarity
        primary_scores = (proposal_similarity - min_similarity) / (1 - min_similarity)
        proposal_scores = np.maximum(np.clip(primary_scores, 0, 1), secondary_scores)
        presence_scores = (
            np.clip(1 + margins / self.config.absence_margin, 0, 1)
            + weights.proposal_presence_weight * proposal_scores
        )
        return EntityScores(
            question_similarity + weights.word_overlap_weight * word_overlap,
            presence_scores,
            np.maximum(presence_scores, word_overlap == 1),
            proposal_scores,
        )

    def get_endpoint_ids(self, rows: Array) -> Array:
        """Return (2F,): the subject ids of `rows`, followed by their object ids."""
        return np.concatenate([self.index.subject_ids[rows], self.index.object_ids[rows]])

    def score_channels(
        self, rows: Indexer, log_odds: LogOdds | None, similarity: Array
    ) -> list[RetrievalChannel]:
        """Return the scores of `rows` and the quota in each channel.

        `similarity` is for every entity if `rows` is a slice, and else for
        `get_endpoint_ids(rows)`. `log_odds` (F,) are from `EntityLinker.get_fact_log_odds`.
        """
        index, weights = self.index, self.config.scoring
        entities: Indexer
        s: Indexer
        o: Indexer
        if isinstance(rows, slice):
            entities, s, o = rows, index.subject_ids.astype(np.intp), index.object_ids
        else:
            entities, s, o = self.get_endpoint_ids(rows), slice(len(rows)), slice(len(rows), None)
        question_scores, presence, topic, proposal_scores = self.score_entities(
            entities, similarity
        )
        r = self.relation_scores[index.relation_ids[rows]]
        subject_presence, topic = presence[s], topic[s]
        if log_odds is not None:
            base_scores = np.where(
                log_odds.values > 0, weights.recognized_score, weights.rejected_score
            )
            linked_scores = (
                weights.log_odds_weight * log_odds.values / self.config.max_log_odds + base_scores
            )
            subject_presence, topic = (
                np.where(log_odds.is_known, linked_scores, name_scores)
                for name_scores in (subject_presence, topic)
            )
        subject_match, object_match = question_scores[s], question_scores[o]
        log_value_count = np.log(index.value_counts[rows])
        channel_scores = [
            # The question asks for the object.
            weights.lookup_topic_weight * topic
            + r
            + weights.lookup_object_weight * object_match
            - weights.lookup_value_count_penalty * log_value_count,
            # One entity is in the image, and the other is in the question.
            np.maximum(
                subject_presence + weights.image_pair_question_weight * object_match,
                presence[o] + weights.image_pair_question_weight * subject_match,
            )
            + weights.image_pair_relation_weight * r,
            # Both entities are in the question, as in the paper.
            subject_match + object_match + weights.question_pair_relation_weight * r,
            # The relation matches the question, with any subject.
            weights.any_subject_relation_weight * r + topic + object_match,
            # The object is a proposed answer.
            topic
            + weights.proposal_relation_weight * r
            + weights.proposal_object_weight * object_match
            + weights.proposal_match_weight * proposal_scores[o],
        ]
        quotas = self.config.user_quotas if index.is_user_defined else self.config.bundled_quotas
        return [RetrievalChannel(*pair) for pair in zip(channel_scores, quotas, strict=True)]


def compute_relation_scores(query: Query, index: FactIndex) -> Array:
    """Return a weighted sum of each relation's question and phrase similarities."""
    column_scores, phrase_scores = query.score_relations(index)
    weights = index.config.scoring
    return weights.column_weight * column_scores + weights.phrase_weight * phrase_scores


def get_top_k_indices(scores: Array, count: int) -> Array:
    """Return the indices of the `count` highest `scores`, unsorted."""
    if len(scores) <= count:
        return np.arange(len(scores))
    return np.argpartition(-scores, count)[:count]
