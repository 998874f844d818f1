"""A question and its cells as one token sequence."""

from collections.abc import Sequence
from typing import NamedTuple

MAX_QUESTION_TOKENS = 96
MAX_CELL_TOKENS = 96


class PackedInputs(NamedTuple):
    tokens: list[int]
    positions: list[int]
    segments: list[int]  # 0 for the question, and from 1 for the cells
    cell_starts: list[int]  # the index of each cell's classification token


def pack_inputs(question: Sequence[int], cells: Sequence[Sequence[int]]) -> PackedInputs:
    """Concatenate token ids, each sequence with its start and end tokens.

    Every cell takes the positions that it would have alone after the question, and its start
    token takes position 0, as in the pretrained cross-encoder.
    """
    question = question[:MAX_QUESTION_TOKENS]
    length = len(question)
    packed = PackedInputs(list(question), list(range(length)), [0] * length, [])
    for segment, cell in enumerate(cells, 1):
        tokens = cell[:-1][:MAX_CELL_TOKENS]
        packed.cell_starts.append(len(packed.tokens))
        packed.tokens.extend(tokens)
        packed.positions.extend([0, *range(length + 1, length + len(tokens))])
        packed.segments.extend([segment] * len(tokens))
    return packed
