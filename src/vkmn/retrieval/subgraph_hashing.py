"""The paper's spotting (section 3.3): subgraph hashing, then expansion to neighbors."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from heapq import merge
from itertools import combinations, islice
from typing import Literal

from vkmn.inputs.text import compute_phrase_key, normalize_relation, normalize_text, stem_words
from vkmn.knowledge.facts import Fact, RetrievedFact

Ranking = Literal["specific", "common"]

_MAX_PHRASE_WORDS = 6


class SubgraphHashIndex:
    """Facts hashed by pairs of entries. A fact that comes earlier in `facts` is preferred."""

    def __init__(self, facts: Sequence[Fact], is_user_defined: bool = True) -> None:
        self.facts, self.is_user_defined = facts, is_user_defined
        self._entry_ids: dict[tuple[str, ...], int] = {}
        self._content_word_counts: list[int] = []  # of each entry
        get_entity_id = cache(self._get_or_create_entry_id)
        get_relation_id = cache(lambda name: self._get_or_create_entry_id(normalize_relation(name)))
        self._triples = [
            (get_entity_id(s), get_relation_id(r), get_entity_id(o)) for s, r, o, *_ in facts
        ]
        self._facts_by_pair: dict[tuple[int, int], list[int]] = defaultdict(list)
        self._facts_by_entity: dict[int, list[int]] = defaultdict(list)
        for fact_index, triple in enumerate(self._triples):
            for pair in combinations(sorted(set(triple)), 2):
                self._facts_by_pair[pair].append(fact_index)
            for entity_id in {triple[0], triple[2]}:
                self._facts_by_entity[entity_id].append(fact_index)

    def retrieve_facts(
        self,
        texts: Sequence[str],
        count: int,
        ranking: Ranking = "specific",
        hidden: Collection[int] = (),
    ) -> list[RetrievedFact]:
        """Return up to `count` facts with two entries in `texts`, followed by their neighbors.

        If more match, `ranking="specific"` keeps those that match the most content words, and
        `"common"` the earliest. `hidden` has the indices of facts to exclude.
        """
        entries = {entry for text in texts for entry in self._iter_entry_ids(text)}
        pairs = combinations(sorted(entries), 2)
        matched = sorted(
            {i for pair in pairs for i in self._facts_by_pair.get(pair, ())} - {*hidden}
        )
        if ranking == "specific":
            matched.sort(key=lambda fact_index: -self._count_matched_words(fact_index, entries))
        selected = matched[:count]
        neighbors = (
            fact_index for fact_index in self._iter_neighbors(selected) if fact_index not in hidden
        )
        selected += list(islice(neighbors, count - len(selected)))
        return [self._to_retrieved_fact(self.facts[fact_index]) for fact_index in selected]

    def _get_or_create_entry_id(self, name: str) -> int:
        key = compute_phrase_key(name)
        if key not in self._entry_ids:
            self._entry_ids[key] = len(self._entry_ids)
            self._content_word_counts.append(len(stem_words(name)))
        return self._entry_ids[key]

    def _iter_entry_ids(self, text: str) -> Iterator[int]:
        key = compute_phrase_key(text)
        for start in range(len(key)):
            for end in range(start + 1, min(start + _MAX_PHRASE_WORDS, len(key)) + 1):
                if (entry := self._entry_ids.get(key[start:end])) is not None:
                    yield entry

    def _count_matched_words(self, fact_index: int, entries: set[int]) -> int:
        return sum(
            self._content_word_counts[entry]
            for entry in entries.intersection(self._triples[fact_index])
        )

    def _iter_neighbors(self, fact_indices: list[int]) -> Iterator[int]:
        """Yield, in order, the other facts that share an entity with any of `fact_indices`."""
        entities = {
            entity for fact_index in fact_indices for entity in self._triples[fact_index][::2]
        }
        visited = set(fact_indices)
        for fact_index in merge(*(self._facts_by_entity[entity] for entity in entities)):
            if fact_index not in visited:
                visited.add(fact_index)
                yield fact_index

    def _to_retrieved_fact(self, fact: Fact) -> RetrievedFact:
        return RetrievedFact(
            normalize_text(fact.subject),
            normalize_text(fact.relation),
            normalize_text(fact.object),
            (fact,),
            self.is_user_defined,
        )
