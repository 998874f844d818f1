"""Serialization of the facts that an answer cites."""

from dataclasses import asdict
from typing import Any

from vkmn.knowledge.facts import Fact
from vkmn.pipeline.answer import Answer, UsedFact
from vkmn.retrieval.collection import KnowledgeBaseCollection


def convert_used_fact(fact: UsedFact) -> Fact:
    return Fact(fact.subject, fact.relation, fact.object, fact.source, fact.id)


def serialize_fact(fact: UsedFact, collection: KnowledgeBaseCollection) -> dict[str, Any]:
    is_private = collection.is_private(convert_used_fact(fact))
    return asdict(fact) | ({"private": True} if is_private else {})


def serialize_answer(answer: Answer, collection: KnowledgeBaseCollection) -> dict[str, Any]:
    return answer.as_dict() | {"facts": [serialize_fact(fact, collection) for fact in answer.facts]}
