"""The types that every dataset reader returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path
from typing import Self

from vkmn.inputs.tables import Table


class Format(StrEnum):
    """A file format. It determines the metric and the results format. OK-VQA uses `VQA`."""

    TABLE = "table"
    VQA = "VQA"
    AOKVQA = "A-OKVQA"
    FVQA = "FVQA"
    VISUAL_GENOME = "Visual Genome"


@dataclass(frozen=True, slots=True, kw_only=True)
class Example:
    """One question, with an optional image and labels."""

    id: int | str
    question: str
    image: str = ""  # file name or relative path, as in the source file
    image_id: int | None = None  # COCO id, used to locate the image if `image` is empty
    choices: tuple[str, ...] = ()
    thing: str = ""  # name or id of the pictured thing, if the user specifies it

    # The remaining fields are labels, which prediction must not read.
    answers: tuple[str, ...] = ()
    answer_type: str = ""
    question_type: str = ""
    fact: tuple[str, str, str] | None = None  # subject, relation, object
    correct_choice: str = ""  # A-OKVQA labels this separately from its direct answers
    difficult: bool = False  # excluded from A-OKVQA's direct-answer metric

    @property
    def has_image(self) -> bool:
        """Whether the example references an image. The file may not exist."""
        return bool(self.image) or self.image_id is not None


@dataclass(frozen=True)
class Dataset:
    """The examples of one file, in file order."""

    path: Path
    format: Format
    examples: tuple[Example, ...] = field(repr=False)
    table: Table | None = field(default=None, repr=False)  # one row per example, for results
    label_files: tuple[Path, ...] = ()  # other files that were read with `path`
    split: str = ""  # such as `test-dev2015`, if the file names it

    @property
    def is_labeled(self) -> bool:
        """Whether any example has an answer."""
        return any(example.answers or example.correct_choice for example in self.examples)

    @property
    def has_images(self) -> bool:
        """Whether any example references an image."""
        return any(example.has_image for example in self.examples)

    def without_choices(self) -> Self:
        """Return a copy with open-ended questions. For A-OKVQA, this is the direct-answer task."""
        return replace(
            self, examples=tuple(replace(example, choices=()) for example in self.examples)
        )

    def is_multiple_choice(self, answers: Sequence[str]) -> bool:
        """Return whether every example has choices that include its answer, if not empty.

        One A-OKVQA file serves both the multiple-choice and the direct-answer task.
        """
        return all(
            example.choices and (answer in example.choices or not answer)
            for example, answer in zip(self.examples, answers, strict=True)
        )
