"""Mapping mined relations to their nearest Visual Genome relations."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from numpy.typing import NDArray

EncodeFunction = Callable[[Sequence[str]], NDArray[Any]]

# Below this cosine similarity, the nearest relation usually has a different meaning.
MIN_RELATION_SIMILARITY = 0.85
# `walk to` and `walk from` have similar embeddings, so these words must match exactly.
_CONTRASTIVE_WORDS = frozenset(
    """above after at before behind below by down for from front in inside into left of off on out
    outside over right to under up with without
    """.split()  # noqa: SIM905
)


def find_nearest_relations(
    relations: Iterable[str],
    known_relations: Iterable[str],
    aliases: Mapping[str, str],
    encode: EncodeFunction,
) -> dict[str, str]:
    """Map each of `relations` to one in `known_relations`: itself, by alias, or by similarity.

    A relation with no close match is omitted, since changing its meaning would create a false fact.
    """
    canonical = {**aliases, **{relation: relation for relation in known_relations}}
    requested = set(relations)
    nearest = {relation: canonical[relation] for relation in requested & canonical.keys()}
    unmatched, targets = sorted(requested - canonical.keys()), sorted(set(canonical.values()))
    if unmatched and targets:
        target_embeddings = encode(targets)
        for relation, embedding in zip(unmatched, encode(unmatched), strict=True):
            similarities = target_embeddings @ embedding
            best = targets[int(similarities.argmax())]
            is_compatible = _CONTRASTIVE_WORDS.isdisjoint(set(relation.split()) ^ set(best.split()))
            if similarities.max() >= MIN_RELATION_SIMILARITY and is_compatible:
                nearest[relation] = best
    return nearest
