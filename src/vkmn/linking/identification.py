"""`model.identify`: the things in an image, with the evidence for each match."""

from vkmn.linking.image_linker import ImageLinker
from vkmn.linking.matches import Identification
from vkmn.retrieval.index.fact_index import NO_THING

_MAX_CANDIDATE_COUNT = 8  # of indistinguishable subjects
_MAX_UNRECOGNIZED_RANK = 4


def identify_things(linker: ImageLinker) -> list[Identification]:
    """Return the referent of `this`, other recognized things, then the most probable candidates."""
    things, identifications = linker.catalog.registry.things, {}
    matches = {match.thing_index: match for match in linker.recognition.matches}
    link = linker.link_subjects(lambda _: True)
    if link := link and linker.apply_codes(link, ""):
        is_recognized = len(link.subjects) == 1 or bool(link.boxes)
        probability = link.probability / (1 if is_recognized else len(link.subjects))
        for subject in link.subjects[:_MAX_CANDIDATE_COUNT]:
            match = matches.get(subject.thing_index)
            evidence = match.evidence if match and match.is_recognized else ()
            reference_digests = (
                things[subject.thing_index].photos if subject.thing_index != NO_THING else ()
            )
            identifications[subject] = Identification(
                subject.id or subject.name,
                subject.name,
                round(match.probability if match and link.boxes else probability, 4),
                list(evidence if link.boxes else dict.fromkeys([*link.evidence, *evidence])),
                is_recognized,
                match.box if match else None,
                match.reference if match else next(iter(reference_digests), ""),
            )
    for rank, match in enumerate(matches.values()):
        subject = linker.catalog.get_thing(match.thing_index)
        # A barcode or printed code overrides the visual match for the whole image.
        is_overridden = linker.recognition.subjects == (match,)
        if subject not in identifications and (
            match.is_recognized or rank < _MAX_UNRECOGNIZED_RANK
        ):
            identifications[subject] = Identification(
                subject.id,
                subject.name,
                round(match.probability, 4),
                list(match.evidence),
                match.is_recognized and not is_overridden,
                match.box,
                match.reference,
            )
    return sorted(
        identifications.values(), key=lambda identification: not identification.recognised
    )
