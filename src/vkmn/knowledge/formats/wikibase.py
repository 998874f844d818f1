"""Reducing the RDF of Wikidata, or of another Wikibase, to its entities' direct claims."""

import re

from rdflib import URIRef
from rdflib.term import Node

_Triple = tuple[Node, Node, Node]

_DIRECT_PROPERTY_PATTERN = re.compile(r"(.+)/prop/direct/(P\d+)")
# The data model's own nodes: statements with their values and references, and unknown values.
_INTERNAL_PATTERN = re.compile(
    r"http://wikiba\.se/ontology|.*/(entity/statement/|prop/|\.well-known/genid/)"
    r"|.*/(value|reference)/[0-9a-f]{32,40}$"
)
_PROPERTY_ENTITY_PATTERN = re.compile(r".+/entity/P\d+")
_ABOUT_PREDICATE = URIRef("http://schema.org/about")


def simplify_wikibase_triples(triples: list[_Triple]) -> list[_Triple]:
    """Return `triples` without the data model, and with `wdt:P170` replaced by `wd:P170`.

    The latter has the property's label. Other RDF is returned unchanged.
    """
    entities_by_predicate = {
        predicate: URIRef(f"{match[1]}/entity/{match[2]}")
        for predicate in {predicate for _, predicate, _ in triples}
        if (match := _DIRECT_PROPERTY_PATTERN.fullmatch(str(predicate)))
    }
    if not entities_by_predicate:
        return triples
    # Wikipedia articles and dump metadata are about an entity, and would become its homonyms.
    excluded_subjects = {
        subject for subject, predicate, _ in triples if predicate == _ABOUT_PREDICATE
    }
    unused_properties = {
        subject for subject, _, _ in triples if _PROPERTY_ENTITY_PATTERN.fullmatch(str(subject))
    } - set(entities_by_predicate.values())
    excluded_subjects |= unused_properties
    # A label may also be on the direct property itself.
    renamed = (
        (entities_by_predicate.get(subject, subject), entities_by_predicate.get(name, name), value)
        for subject, name, value in triples
        if subject not in excluded_subjects
    )
    return [
        triple
        for triple in renamed
        if not any(isinstance(node, URIRef) and _INTERNAL_PATTERN.match(node) for node in triple)
    ]
