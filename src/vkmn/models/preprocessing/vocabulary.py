"""The vocabularies that index a paper model's embedding tables, saved with its weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vkmn.inputs.text import tokenize_words
from vkmn.runtime.backend import Array

PADDING_INDEX, UNKNOWN_WORD_INDEX = 0, 1


@dataclass(frozen=True)
class Vocabulary:
    words: list[str]  # question words, indexed from UNKNOWN_WORD_INDEX + 1
    answers: list[str]
    entities: list[str]  # Φ's rows are zeros for any unknown entry, then these, then `relations`
    relations: list[str]

    def encode_question(self, question: str, max_length: int) -> Array:
        return np.array(
            [
                self._word_indices.get(word, UNKNOWN_WORD_INDEX)
                for word in tokenize_words(question)[:max_length]
            ]
        )

    def get_entry_indices(self, entities: Sequence[str], relations: Sequence[str]) -> Array:
        entity_indices = [self._entity_indices.get(name, 0) for name in entities]
        return np.array(
            entity_indices + [self._relation_indices.get(name, 0) for name in relations]
        )

    @cached_property
    def _word_indices(self) -> dict[str, int]:
        return _build_indices(self.words, UNKNOWN_WORD_INDEX + 1)

    @cached_property
    def _entity_indices(self) -> dict[str, int]:
        return _build_indices(self.entities, 1)

    @cached_property
    def _relation_indices(self) -> dict[str, int]:
        return _build_indices(self.relations, 1 + len(self.entities))


def _build_indices(names: list[str], start_index: int) -> dict[str, int]:
    return {name: index for index, name in enumerate(names, start_index)}
