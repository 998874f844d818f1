"""Retrieves the few dozen facts that fill the memory for one question (the paper's spotting).

The scores are tuned for recall, since the network ranks the retrieved facts.
"""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from vkmn.knowledge.facts import NAME_FACT_SOURCE, RetrievedFact
from vkmn.retrieval.candidates import select_candidates
from vkmn.retrieval.entity_linker import EntityLinker
from vkmn.retrieval.index.fact_index import ALL_ROWS, NO_THING, FactIndex
from vkmn.retrieval.query import Query
from vkmn.retrieval.scoring import FactScorer, compute_relation_scores, get_top_k_indices
from vkmn.runtime.backend import Array


def retrieve_facts(
    query: Query, linker: EntityLinker, include_records: bool = True
) -> list[RetrievedFact]:
    """Return first-hop facts and two-hop chains from every index.

    A user-defined fact overrides the bundled ones with the same subject and relation.
    """
    indexes = [index for index in linker.registry.indexes if index.facts]
    indexes = [index for index in indexes if include_records or not index.is_record.all()]
    scored_facts = [
        pair
        for index in indexes
        for pair in _retrieve_first_hop(query, linker, index, include_records)
    ]
    first_hop = _remove_overridden_facts(
        [fact for _, fact in sorted(scored_facts, key=lambda pair: -pair[0])]
    )
    second_hop = [
        fact._replace(
            relation=next_fact.relation,
            object=next_fact.object,
            facts=fact.facts + next_fact.facts,
            is_user_defined=fact.is_user_defined or next_fact.is_user_defined,
            value_count=fact.value_count * next_fact.value_count,
            first_hop_relation=fact.relation,
            relation_scores=(next_fact.relation_scores[0], fact.relation_scores[0]),
        )
        for fact in _select_expandable_facts(
            first_hop, indexes, linker.registry.config.first_hop_count
        )
        for next_fact in _remove_overridden_facts(
            _retrieve_second_hop(query, fact, indexes, include_records)
        )
    ]
    return first_hop + second_hop


def _retrieve_first_hop(
    query: Query, linker: EntityLinker, index: FactIndex, include_records: bool
) -> list[tuple[float, RetrievedFact]]:
    """Return the top facts of each retrieval channel, with their scores in the first channel."""
    is_filtered = index.has_records and not include_records
    if quantized_embeddings := index.quantized_embeddings:
        scorer = FactScorer(query, index)
        candidate_rows, log_odds = select_candidates(scorer, quantized_embeddings, linker)
        channels = scorer.score_channels(
            candidate_rows,
            log_odds,
            index.entity_table.compute_subset_similarity(
                scorer.get_endpoint_ids(candidate_rows), scorer.probes
            ),
        )
    else:
        log_odds = linker.get_fact_log_odds(index, ALL_ROWS)
        if log_odds is None and index in query.first_hop_cache:
            return query.first_hop_cache[index]
        scorer = FactScorer(query, index)
        channels = scorer.score_channels(
            ALL_ROWS, log_odds, index.entity_table.compute_similarity(scorer.probes)
        )
    if is_filtered:
        is_record = index.is_record[candidate_rows] if quantized_embeddings else index.is_record
        channels = [
            channel._replace(scores=np.where(is_record, -np.inf, channel.scores))
            for channel in channels
        ]
    top_indices = np.array(
        [*dict.fromkeys(i for channel in channels for i in _get_sorted_top_k(*channel))],
        dtype=np.intp,
    )
    top_indices = top_indices[channels[0].scores[top_indices] > -np.inf]
    rows = candidate_rows[top_indices] if quantized_embeddings else top_indices
    facts = _build_retrieved_facts(query, index, rows)
    scores = channels[0].scores[top_indices].tolist()
    if log_odds is None:
        return query.first_hop_cache.setdefault(index, list(zip(scores, facts, strict=True)))
    results = zip(
        scores, facts, rows.tolist(), log_odds[top_indices].to_optional_values(), strict=True
    )
    return [
        (score, linker.link_fact(fact, index, row, fact_log_odds))
        for score, fact, row, fact_log_odds in results
    ]


def _select_expandable_facts(
    facts: list[RetrievedFact], indexes: Sequence[FactIndex], user_fact_count: int
) -> list[RetrievedFact]:
    """Return the top facts whose objects have facts: `user_fact_count` user-defined, 1 bundled."""
    stored_facts = [fact for fact in facts if fact.facts[0].source != NAME_FACT_SOURCE]

    def take_expandable(count: int, is_user_defined: bool) -> Iterator[RetrievedFact]:
        candidates = (fact for fact in stored_facts if fact.is_user_defined == is_user_defined)
        return islice(
            (fact for fact in candidates if any(i.has_facts_about(fact.object) for i in indexes)),
            count,
        )

    return [
        *take_expandable(user_fact_count, is_user_defined=True),
        *take_expandable(1, is_user_defined=False),
    ]


def _retrieve_second_hop(
    query: Query, first_hop: RetrievedFact, indexes: Sequence[FactIndex], include_records: bool
) -> list[RetrievedFact]:
    facts = []
    for index in indexes:
        rows = index.find_subject_rows(first_hop.object)
        if not len(rows := rows if include_records else rows[~index.is_record[rows]]):
            continue
        scores = compute_relation_scores(query, index)[index.relation_ids[rows]]
        top_indices = _get_sorted_top_k(
            scores, index.config.second_hop_count * (1 + index.is_user_defined)
        )
        facts += _build_retrieved_facts(query, index, rows[top_indices])
    # Exclude cycles: back to the subject, or from a thing's id to its other facts.
    first_fact = first_hop.facts[0]
    return [
        fact
        for fact in facts
        if fact.object != first_hop.subject
        and not (first_fact.thing and fact.facts[0].thing == first_fact.thing)
    ]


def _remove_overridden_facts(facts: list[RetrievedFact]) -> list[RetrievedFact]:
    user_keys = {fact[:2] for fact in facts if fact.is_user_defined and not fact.rejection_reason}
    unique_facts: dict[tuple[str | int, ...], RetrievedFact] = {}
    for fact in facts:
        if fact.is_user_defined or fact[:2] not in user_keys:
            subject_key = fact.subject if fact.thing_index == NO_THING else fact.thing_index
            unique_facts.setdefault((subject_key, fact.relation, fact.object), fact)
    return list(unique_facts.values())


def _build_retrieved_facts(query: Query, index: FactIndex, rows: Array) -> list[RetrievedFact]:
    names, relation_scores = index.entity_names, query.score_relations(index)[0]
    columns = index.subject_ids, index.relation_ids, index.object_ids, index.value_counts
    return [
        RetrievedFact(
            names[subject],
            index.relations[relation],
            names[value],
            (index.facts[row],),
            index.is_user_defined,
            value_count,
            relation_scores=(relation_scores.item(relation),) * 2,
        )
        for row, subject, relation, value, value_count in zip(
            rows.tolist(), *(column[rows].tolist() for column in columns), strict=True
        )
    ]


def _get_sorted_top_k(scores: Array, count: int) -> list[int]:
    """Return the indices of the `count` highest `scores`, in descending order of score."""
    indices = get_top_k_indices(scores, count)
    return [
        index
        for _, index in sorted(zip((-scores[indices]).tolist(), indices.tolist(), strict=True))
    ]
