"""Facts encoded as triples of integer entity and relation ids."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np

from vkmn.inputs.text import normalize_text
from vkmn.knowledge.facts import Fact
from vkmn.runtime.backend import Array
from vkmn.utils.errors import VkmnError


@dataclass(frozen=True, eq=False)
class KnowledgeGraph:
    """Normalized names and distinct triples, sorted so that the order of facts has no effect.

    `triples` is (fact_count, 3): subject, relation and object ids.
    """

    entities: list[str]
    relations: list[str]
    triples: Array

    @classmethod
    def from_facts(cls, facts: Iterable[Fact]) -> Self:
        keys = sorted(set(_normalize_triples(facts)))
        if not keys:
            raise VkmnError("There are no facts to embed. Add some with `vkmn kb add`.")
        entities = sorted({name for subject, _, object in keys for name in (subject, object)})
        relations = sorted({relation for _, relation, _ in keys})
        return cls(entities, relations, _encode_triples(keys, entities, relations))

    def encode_facts(self, facts: Iterable[Fact]) -> Array:
        """Return (fact_count, 3) ids for `facts`, whose names must all be in the graph."""
        return _encode_triples(_normalize_triples(facts), self.entities, self.relations)

    def add_inverse_triples(self, triples: Array) -> Array:
        """Return `triples`, then their inverses, with relation ids offset by `len(relations)`."""
        return np.concat([triples, triples[:, ::-1] + [0, len(self.relations), 0]])

    def compute_fingerprint(self) -> dict[str, object]:
        """Return the fact count and a hash that ignores order, case, spacing and sources."""
        names = json.dumps([self.entities, self.relations]).encode()
        digest = hashlib.sha256(names + self.triples.astype("<i8").tobytes())
        return {"facts": len(self.triples), "facts_sha256": digest.hexdigest()}


def _normalize_triples(facts: Iterable[Fact]) -> list[tuple[str, str, str]]:
    normalize = cache(normalize_text)  # names repeat, and normalization is slow
    return [
        (normalize(fact.subject), normalize(fact.relation), normalize(fact.object))
        for fact in facts
    ]


def _encode_triples(
    keys: list[tuple[str, str, str]], entities: list[str], relations: list[str]
) -> Array:
    entity_ids = {name: i for i, name in enumerate(entities)}
    relation_ids = {name: i for i, name in enumerate(relations)}
    rows = [(entity_ids[s], relation_ids[r], entity_ids[o]) for s, r, o in keys]
    return np.array(rows, dtype=np.int64).reshape(-1, 3)
