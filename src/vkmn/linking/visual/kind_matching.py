"""Recognizes kinds, such as `cat`, whose reference images show only other instances."""

import numpy as np

from vkmn.linking.matches import Match
from vkmn.retrieval.entity_linker import find_things_by_detected_name
from vkmn.retrieval.gallery import compute_image_descriptor
from vkmn.retrieval.image_query import ImageQuery
from vkmn.retrieval.thing_registry import ThingRegistry


def match_kinds(query: ImageQuery, registry: ThingRegistry, max_count: int) -> list[Match]:
    """Return the top `max_count` kinds. An image may show several, so each is scored alone."""
    assert registry.gallery
    statistics = query.encoders.statistics
    logits = registry.gallery.compute_log_odds(
        compute_image_descriptor(query.region_embeddings, statistics),
        statistics,
        registry.is_kind,
    )
    detected_things = find_things_by_detected_name(query, registry)
    logits = logits + registry.config.seen_name_bonus * np.isin(
        registry.indices_with_images, detected_things
    )
    indices = np.flatnonzero(registry.is_kind)
    matches = []
    for gallery_index in indices[np.argsort(-logits[indices])[:max_count]].tolist():
        thing_index = registry.indices_with_images[gallery_index]
        logit = float(logits[gallery_index])
        evidence = [
            "is of the kind in its example photos",
            *["fits its name"] * (thing_index in detected_things),
        ]
        probability = float(np.exp(-np.logaddexp(0, -logit)))
        reference = registry.things[thing_index].photos[0]
        matches.append(
            Match(
                thing_index, logit, probability, logit > 0, tuple(evidence), reference, is_kind=True
            )
        )
    return matches
