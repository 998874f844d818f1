"""Training of the reader's linear model, by online AdaGrad on the generated stream."""

from random import Random

import numpy as np

from record_reader.example import NO_CELL, Example
from record_reader.generator import ExampleGenerator
from vkmn.reasoning.labels import NAME_HEADING, Intent
from vkmn.reasoning.operators import Operator
from vkmn.record_reader.lexical_features import (
    INTENT_KEY,
    OPERATOR_KEY,
    RELEVANCE_KEY,
    compute_feature_indices,
    compute_intent_indices,
    hash_question,
)
from vkmn.record_reader.reader import compute_softmax
from vkmn.runtime.backend import Array

_RELEVANCE_TABLE_SIZE, _OPERATOR_TABLE_SIZE = 1 << 20, 1 << 17
_INTENT_TABLE_SIZE = 1 << 16
_EXAMPLE_COUNT = 300_000
_LEARNING_RATE = 0.05
_INITIAL_ACCUMULATOR = 0.1


class _AdagradTable:
    def __init__(self, *shape: int, learning_rate: float = _LEARNING_RATE) -> None:
        self.learning_rate = learning_rate
        self.weights = np.zeros(shape, np.float32)
        self.accumulator = np.full(shape, _INITIAL_ACCUMULATOR, np.float32)

    def update(self, indices: Array, gradient: Array) -> None:
        self.accumulator[indices] += gradient**2
        self.weights[indices] -= self.learning_rate * gradient / np.sqrt(self.accumulator[indices])


def train_lexical_model(
    generator: ExampleGenerator, example_count: int = _EXAMPLE_COUNT
) -> dict[str, Array]:
    """Return the weight tables, under the keys that `RecordReader` loads."""
    relevance = _AdagradTable(_RELEVANCE_TABLE_SIZE)
    operator = _AdagradTable(_OPERATOR_TABLE_SIZE, len(Operator))
    intent = _AdagradTable(_INTENT_TABLE_SIZE, len(Intent) + 1, learning_rate=0.2)
    random = Random(0)
    for _ in range(example_count):
        example = generator.sample(random)
        _update_intent(intent, example)
        if not example.cells:
            continue
        hashes = hash_question(example.question)
        rows = [compute_feature_indices(hashes, c, _RELEVANCE_TABLE_SIZE) for c in example.cells]
        # The last class is "no column", whose logit is fixed at 0.
        gradients = compute_softmax(np.array([*(relevance.weights[r].sum() for r in rows), 0]))
        gradients[example.target] -= 1
        gradients = gradients[:-1]
        # Cells share features, whose gradients must be summed before the update.
        indices, inverse = np.unique(np.concatenate(rows), return_inverse=True)
        relevance.update(indices, np.bincount(inverse, gradients.repeat(list(map(len, rows)))))
        if example.operator and example.target != NO_CELL:
            cell = example.cells[example.target]
            indices = compute_feature_indices(hashes, cell, _OPERATOR_TABLE_SIZE)
            probabilities = compute_softmax(operator.weights[indices].sum(0))
            acceptable = (probabilities + 1e-9) * [label in example.operator for label in Operator]
            operator.update(indices, probabilities - acceptable / acceptable.sum())
    tables = {RELEVANCE_KEY: relevance, OPERATOR_KEY: operator, INTENT_KEY: intent}
    return {key: table.weights.astype(np.float16) for key, table in tables.items()}


def _update_intent(table: _AdagradTable, example: Example) -> None:
    target_cell = "" if example.target == NO_CELL else example.cells[example.target]
    asks_name = target_cell.startswith(f"{NAME_HEADING}: ")
    indices = compute_intent_indices(example.question, _INTENT_TABLE_SIZE)
    gradient = compute_softmax(table.weights[indices].sum(0))
    gradient[-1 if asks_name else list(Intent).index(example.intent[0])] -= 1
    table.update(indices, gradient)
