"""The vocabulary of the user's facts, which spelling correction and language detection accept."""

from collections.abc import Callable, Collection, Sequence
from functools import cached_property, wraps
from weakref import WeakKeyDictionary

from vkmn.inputs.text import compute_stem_set, normalize_relation, stem_words, tokenize_words
from vkmn.retrieval.index.fact_index import FactIndex
from vkmn.retrieval.subgraph_hashing import SubgraphHashIndex

type AnyFactIndex = FactIndex | SubgraphHashIndex

_MAX_ALIAS_WORDS = 5


class KnowledgeBaseLexicon:
    """The lexicon for one question. The indexes are queried lazily, for unknown words only."""

    def __init__(self, question: str, indexes: Sequence[AnyFactIndex]) -> None:
        self._question, self._indexes = question, indexes

    @cached_property
    def relation_words(self) -> frozenset[str]:
        return frozenset().union(*map(_get_relation_words, self._indexes))

    def __contains__(self, word: str) -> bool:
        if word in self.relation_words or self.has_any_word([word]):
            return True
        return any(
            isinstance(index, FactIndex) and self._is_in_alias(index, word)
            for index in self._indexes
        )

    def has_any_word(self, spellings: Collection[str]) -> bool:
        """Return whether any subject or object contains one of `spellings`."""
        stems = set(stem_words(" ".join(spellings)))
        return any(_has_any_stem(index, stems) for index in self._indexes)

    def _is_in_alias(self, index: FactIndex, word: str) -> bool:
        """Return whether `word` is part of a phrase of the question that is a thing's name or id.

        The names of a thing without facts in `index` are indexed only as whole phrases.
        """
        tokens = tokenize_words(self._question)
        return word in tokens and any(
            index.things.find_by_words(tokens[start:end])
            for word_index in [tokens.index(word)]
            for start in range(max(word_index + 1 - _MAX_ALIAS_WORDS, 0), word_index + 1)
            for end in range(word_index + 1, min(start + _MAX_ALIAS_WORDS, len(tokens)) + 1)
        )


def _has_any_stem(index: AnyFactIndex, stems: set[str]) -> bool:
    if isinstance(index, SubgraphHashIndex):
        return not stems.isdisjoint(_get_entity_stems(index))
    return bool(index.compute_word_overlap(stems).any())


def _cache_per_index[I, T](function: Callable[[I], T]) -> Callable[[I], T]:
    """Memoize `function` with weak keys, so that an index replaced by an edit is freed."""
    results = WeakKeyDictionary[I, T]()

    @wraps(function)
    def get_cached_result(index: I) -> T:
        if index not in results:
            results[index] = function(index)
        return results[index]

    return get_cached_result


@_cache_per_index
def _get_relation_words(index: AnyFactIndex) -> frozenset[str]:
    relations = (
        index.relations if isinstance(index, FactIndex) else {fact.relation for fact in index.facts}
    )
    return frozenset(
        word for relation in relations for word in tokenize_words(normalize_relation(relation))
    )


@_cache_per_index
def _get_entity_stems(index: SubgraphHashIndex) -> frozenset[str]:
    return frozenset().union(
        *(compute_stem_set(name) for fact in index.facts for name in (fact.subject, fact.object))
    )
