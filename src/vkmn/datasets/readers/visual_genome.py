"""Reader for Visual Genome's `question_answers.json`, a list of images with their questions."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from pydantic import AliasChoices, BaseModel, Field

from vkmn.datasets.example import Dataset, Example, Format
from vkmn.datasets.json_files import load_json, validate_document
from vkmn.datasets.normalization import normalize_vqa_answer
from vkmn.inputs.text import tokenize_words

IMAGE_DATA_FILE = "image_data.json"


@dataclass(slots=True)
class _Question:
    qa_id: int
    image_id: int
    question: str
    answer: str


@dataclass(slots=True)
class _ImageQuestions:
    qas: list[_Question]


class _ImageData(BaseModel):
    image_id: int = Field(validation_alias=AliasChoices("image_id", "id"))
    coco_id: int | None


def read_visual_genome(path: Path, document: object) -> Dataset:
    """Read the questions, with COCO ids if `image_data.json` is in the same directory."""
    image_data_path = path.with_name(IMAGE_DATA_FILE)
    coco_ids = _read_coco_ids(image_data_path) if image_data_path.is_file() else {}
    examples = tuple(
        Example(
            id=qa.qa_id,
            question=qa.question,
            image=f"{qa.image_id}.jpg",  # a Visual Genome id, unrelated to COCO ids
            image_id=coco_ids.get(qa.image_id),
            answers=(_normalize_answer(qa.answer),),
        )
        for image in validate_document(
            document, list[_ImageQuestions], path, "Visual Genome's questions file"
        )
        for qa in image.qas
        # This is only auxiliary training data, so blank entries are skipped.
        if tokenize_words(qa.question) and tokenize_words(qa.answer)
    )
    return Dataset(
        path, Format.VISUAL_GENOME, examples, label_files=(image_data_path,) if coco_ids else ()
    )


def _read_coco_ids(path: Path) -> dict[int, int | None]:
    images = validate_document(
        load_json(path), list[_ImageData], path, "Visual Genome's image data"
    )
    return {image.image_id: image.coco_id for image in images}


@lru_cache(maxsize=1 << 16)
def _normalize_answer(answer: str) -> str:
    """Normalize as in VQA (`Two.` becomes `2`), so both datasets share one answer vocabulary."""
    # VQA normalization reduces `A.` to an empty string.
    return normalize_vqa_answer(answer) or " ".join(tokenize_words(answer))
