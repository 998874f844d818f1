"""Reader for VQA v1 (open-ended and multiple choice), VQA v2 and OK-VQA, which share a format."""

import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vkmn.datasets.example import Dataset, Example, Format
from vkmn.datasets.ids import format_id_list
from vkmn.datasets.json_files import load_json, validate_document
from vkmn.utils.errors import VkmnError


@dataclass(slots=True)
class _Question:
    question_id: int
    image_id: int
    question: str
    multiple_choices: tuple[str, ...] = ()


@dataclass
class _QuestionsFile:
    questions: list[_Question]
    data_subtype: str | None = None


@dataclass(slots=True)
class _Annotation:
    question_id: int
    answers: tuple[str, ...]
    image_id: int | None = None
    answer_type: str = ""
    question_type: str = ""


@dataclass
class _AnnotationsFile:
    annotations: list[_Annotation]


def read_vqa(path: Path, document: object) -> Dataset:
    """Read a questions file, with labels if its annotations file is in the same directory."""
    file = validate_document(document, _QuestionsFile, path, "a VQA questions file")
    questions = file.questions
    annotations_path = _find_annotations(path)
    if annotations_path is None:
        annotations = [_Annotation(question.question_id, ()) for question in questions]
    else:
        annotations = _read_annotations(annotations_path, questions)
    examples = tuple(
        Example(
            id=question.question_id,
            question=question.question,
            image_id=question.image_id,
            choices=question.multiple_choices,
            answers=annotation.answers,
            answer_type=annotation.answer_type,
            question_type=annotation.question_type,
        )
        for question, annotation in zip(questions, annotations, strict=True)
    )
    label_files = (annotations_path,) if annotations_path else ()
    split = file.data_subtype or ""
    return Dataset(path, Format.VQA, examples, label_files=label_files, split=split)


def _find_annotations(path: Path) -> Path | None:
    """Return the annotations file for `path`, or None.

    For `v2_OpenEnded_mscoco_val2014_questions`, it is `v2_mscoco_val2014_annotations`.
    """
    prefix, separator, suffix = path.name.rpartition("questions")
    if not separator:
        return None
    same_stem_name = f"{prefix}annotations{suffix}"
    official_name = re.sub("OpenEnded_|MultipleChoice_", "", same_stem_name)
    return next(filter(Path.is_file, map(path.with_name, [same_stem_name, official_name])), None)


def _compact_answer_record(record: dict[str, Any]) -> object:
    """Reduce an annotator's record to its interned answer. VQA v2's 4.4 million take gigabytes."""
    answer = record.get("answer")
    return sys.intern(answer) if isinstance(answer, str) and "answers" not in record else record


def _read_annotations(path: Path, questions: list[_Question]) -> list[_Annotation]:
    """Return one annotation per question, in the order of `questions`."""
    file = validate_document(
        load_json(path, _compact_answer_record), _AnnotationsFile, path, "a VQA annotations file"
    )
    annotations_by_id = {annotation.question_id: annotation for annotation in file.annotations}
    # VQA v1 and OK-VQA use the same file names, so one can easily overwrite the other.
    unmatched_ids = [
        question.question_id
        for question in questions
        if question.question_id not in annotations_by_id
        or annotations_by_id[question.question_id].image_id not in (None, question.image_id)
    ]
    if unmatched_ids:
        raise VkmnError(
            f"{path} has no annotation for questions {format_id_list(unmatched_ids)}. "
            "Put the annotations of the same dataset and split in the questions' directory."
        )
    return [annotations_by_id[question.question_id] for question in questions]
