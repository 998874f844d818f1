"""Addressing examples with the relation encoder's embeddings of their questions and columns."""

from collections.abc import Callable, Sequence
from random import Random
from typing import NamedTuple

import torch
from torch.nn.utils.rnn import pad_sequence

from record_reader.example import Example
from record_reader.generator import ExampleGenerator
from vkmn.inputs.question_preprocessing import preprocess_question
from vkmn.inputs.questions import Question
from vkmn.inputs.text import normalize_question
from vkmn.retrieval.records.addressing import format_column
from vkmn.runtime.backend import Array


class EmbeddedExamples(NamedTuple):
    questions: torch.Tensor  # (example_count, D)
    columns: torch.Tensor  # (1 + column_count, D); row 0 is padding
    column_indices: torch.Tensor  # (example_count, cell_count), rows of `columns`
    targets: torch.Tensor  # (example_count,); 0 is "no column", and cells count from 1


def is_english(question: str) -> bool:
    return not preprocess_question(Question.from_user_input(question), question).is_foreign


def sample_distinct_examples(
    generator: ExampleGenerator, example_count: int, is_eligible: Callable[[str], bool] = bool
) -> list[Example]:
    random = Random(0)
    examples: dict[str, Example] = {}
    while len(examples) < example_count:
        example = generator.sample_addressing_example(random)
        if is_eligible(example.question):
            examples.setdefault(normalize_question(example.question), example)
    return list(examples.values())


def embed_examples(
    examples: Sequence[Example], encode: Callable[[list[str]], Array]
) -> EmbeddedExamples:
    """Embed the questions and columns. As at inference, one value represents a whole column."""
    indices: dict[tuple[str, bool], int] = {}
    texts: list[str] = []

    def get_column_index(cell: str) -> int:
        heading, _, value = cell.partition(": ")
        key = heading, any(map(str.isdigit, value))
        if key not in indices:
            texts.append(format_column(heading.split(" > "), value))
            indices[key] = len(texts)
        return indices[key]

    rows = [torch.tensor(list(map(get_column_index, example.cells))) for example in examples]
    return EmbeddedExamples(
        questions=torch.tensor(
            encode([normalize_question(example.question) for example in examples])
        ),
        columns=torch.nn.functional.pad(torch.tensor(encode(texts)), (0, 0, 1, 0)),
        column_indices=pad_sequence(rows, batch_first=True),
        targets=torch.tensor([example.target + 1 for example in examples]),
    )
