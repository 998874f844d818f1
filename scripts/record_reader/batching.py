"""Examples as padded tensors."""

from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from pathlib import Path
from random import Random
from typing import Any

import torch
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from record_reader.example import Example, Tags
from record_reader.generator import ExampleGenerator
from vkmn.reasoning.labels import HEADS, Tag
from vkmn.record_reader.inputs import MAX_QUESTION_TOKENS, pack_inputs

type MicroBatch = dict[str, Tensor]

# A batch is sorted by length and split, which removes most padding. A GPU prefers few launches.
_MICRO_BATCH_COUNT = 2 if torch.cuda.is_available() else 4


class Collator:
    def __init__(self, encoder_directory: Path) -> None:
        self.tokenizer = Tokenizer.from_file(str(encoder_directory / "tokenizer.json"))
        self.tokenizer.no_padding()
        self._tokenize_cell = lru_cache(1 << 18)(lambda cell: self.tokenizer.encode(cell).ids)

    def __call__(self, examples: Iterable[Example]) -> list[MicroBatch]:
        """Return micro-batches. A label mask is True at each acceptable class."""
        rows = sorted(map(self._encode_example, examples), key=lambda row: len(row["tokens"]))
        size = -(-len(rows) // _MICRO_BATCH_COUNT)
        return [_pad_rows(rows[start : start + size]) for start in range(0, len(rows), size)]

    def _encode_example(self, example: Example) -> dict[str, Any]:
        question = self.tokenizer.encode(example.question)
        cells = list(map(self._tokenize_cell, example.cells))
        row = pack_inputs(question.ids, cells)._asdict()
        row["cell_starts"] = row["cell_starts"] or [0]
        row["target"] = [example.target]
        for name, classes in HEADS.items():
            if classes is not Tag:
                row[name] = [label in getattr(example, name) for label in classes]
        # A token takes the tags of its last character, since its first may be a space.
        character_tags = [tags for text, tags in example.segments for _ in text]
        token_tags = [character_tags[end - 1] if end else () for _, end in question.offsets]
        row["tag"] = list(map(_get_tag_mask, token_tags[:MAX_QUESTION_TOKENS]))
        return row


class BatchDataset(torch.utils.data.Dataset[list[MicroBatch]]):
    """Each batch has its own seed, so a resumed run sees the same stream."""

    def __init__(self, generator: ExampleGenerator, collator: Collator, batch_size: int) -> None:
        self.generator, self.collator, self.batch_size = generator, collator, batch_size

    def __getitem__(self, step: int) -> list[MicroBatch]:
        random = Random(step)
        return self.collator([self.generator.sample(random) for _ in range(self.batch_size)])


@cache
def _get_tag_mask(tags: Tags) -> list[bool]:
    return [tag in tags for tag in Tag]


def _pad_rows(rows: Sequence[dict[str, Any]]) -> MicroBatch:
    """Stack `rows`, padding `segments` with -1 and all other fields with 0."""
    return {
        name: pad_sequence([torch.tensor(row[name]) for row in rows], True, -(name == "segments"))
        for name in rows[0]
    }
