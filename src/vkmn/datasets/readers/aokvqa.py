"""A-OKVQA reader. Each question has four choices and ten direct answers."""

from dataclasses import dataclass
from pathlib import Path

from vkmn.datasets.example import Dataset, Example, Format
from vkmn.datasets.json_files import validate_document


@dataclass
class _Question:
    question_id: str
    image_id: int
    question: str
    choices: tuple[str, ...]
    # The test split has no labels.
    correct_choice_idx: int | None = None
    direct_answers: tuple[str, ...] | None = None
    difficult_direct_answer: bool = False

    def __post_init__(self) -> None:
        if self.correct_choice_idx not in (None, *range(len(self.choices))):
            raise ValueError("correct_choice_idx is out of range for choices")


def read_aokvqa(path: Path, document: object) -> Dataset:
    """Read one A-OKVQA split from the parsed JSON `document`."""
    examples = tuple(
        Example(
            id=q.question_id,
            question=q.question,
            image_id=q.image_id,
            choices=q.choices,
            answers=q.direct_answers or (),
            correct_choice="" if q.correct_choice_idx is None else q.choices[q.correct_choice_idx],
            difficult=q.difficult_direct_answer,
        )
        for q in validate_document(document, list[_Question], path, "an A-OKVQA file")
    )
    return Dataset(path, Format.AOKVQA, examples)
