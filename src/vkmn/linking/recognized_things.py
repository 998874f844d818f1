"""The things that an answer reports as recognized in its image, or as the nearest candidates."""

from dataclasses import dataclass

import numpy as np

from vkmn.knowledge.facts import RecognizedThing, RetrievedFact
from vkmn.linking.matches import Match, Recognition
from vkmn.retrieval.image_query import ImageQuery
from vkmn.retrieval.thing_registry import ThingRegistry

_MAX_LISTED_THINGS = 4
_MAX_HOMONYMS = 8
_MIN_LISTED_SCORE = 0.01


@dataclass(frozen=True)
class ImageAnnotation:
    """What the memory network's answers report about one image. The network reads none of it."""

    registry: ThingRegistry
    recognition: Recognition
    recognized_things: list[RecognizedThing]
    is_thing_given: bool

    def list_nearest(self, fact: RetrievedFact | None) -> list[RecognizedThing]:
        """Return the things that may be confused with the subject of `fact`."""
        if self.is_thing_given:
            return []
        return list_nearest_things(self.registry, self.recognition, fact)


def list_recognized_things(
    query: ImageQuery, registry: ThingRegistry, recognition: Recognition
) -> list[RecognizedThing]:
    """Return the recognized things that have reference images, then the top subjects by name.

    A name's score is its SigLIP odds against the best background class, clipped to 1.
    """
    scored_names = {}
    # User-defined indexes come last, so that their spelling overwrites the bundled one.
    for index in sorted(registry.indexes, key=lambda index: index.is_user_defined):
        margins = index.compute_presence_margins(query)[:, 0]
        names = list(index.siglip_encoded_subjects)
        for name_index in np.argsort(-margins)[:_MAX_LISTED_THINGS]:
            has_reference_images = not registry.nouns_by_thing.keys().isdisjoint(
                registry.things.find_by_name(names[name_index])
            )
            if margins[name_index] >= np.log(_MIN_LISTED_SCORE) and not has_reference_images:
                fact = index.facts[
                    int((index.subject_ids == index.entity_table[names[name_index]]).argmax())
                ]
                scored_names[names[name_index]] = float(margins[name_index]), fact.subject
    top_names = sorted(scored_names.values(), reverse=True)[:_MAX_LISTED_THINGS]
    name_matches = [
        RecognizedThing(name, round(float(np.exp(min(margin, 0))), 4)) for margin, name in top_names
    ]
    return [convert_match(registry, match) for match in recognition.recognized] + name_matches


def list_nearest_things(
    registry: ThingRegistry, recognition: Recognition, fact: RetrievedFact | None = None
) -> list[RecognizedThing]:
    """Return the subject's homonyms if none has reference images, or else the top matches."""
    homonyms = registry.things.find_by_name(fact.subject) if fact else []
    if len(homonyms) > 1 and registry.nouns_by_thing.keys().isdisjoint(homonyms):
        things = (registry.things[thing_index] for thing_index in homonyms[:_MAX_HOMONYMS])
        return [
            RecognizedThing(thing.names[0], round(1 / len(homonyms), 4), thing.id)
            for thing in things
        ]
    return [convert_match(registry, match) for match in recognition.matches[:_MAX_LISTED_THINGS]]


def convert_match(registry: ThingRegistry, match: Match) -> RecognizedThing:
    thing, probability = registry.things[match.thing_index], round(match.probability, 4)
    return RecognizedThing(thing.names[0], probability, thing.id, match.box, match.reference)
