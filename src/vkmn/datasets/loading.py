"""Dataset loading, with the format detected from the file's content."""

from pathlib import Path

from vkmn.datasets.example import Dataset
from vkmn.datasets.ids import check_unique_ids
from vkmn.datasets.json_files import is_json, load_json
from vkmn.datasets.readers.aokvqa import read_aokvqa
from vkmn.datasets.readers.fvqa import find_questions_file, is_split_file, read_fvqa, select_split
from vkmn.datasets.readers.table import read_question_table
from vkmn.datasets.readers.visual_genome import read_visual_genome
from vkmn.datasets.readers.vqa import read_vqa
from vkmn.inputs.tables import normalize_column_name
from vkmn.inputs.text import normalize_question
from vkmn.utils.errors import VkmnError


def read_dataset(path: Path) -> Dataset:
    """Read a question table, an official dataset file or an FVQA split list."""
    if is_split_file(path):
        dataset = select_split(_read_json_dataset(find_questions_file(path)), path)
    else:
        dataset = _read_json_dataset(path) if is_json(path) else read_question_table(path)
    if not dataset.examples:
        raise VkmnError(f"{path} has no questions. Add some, or use another file.")
    return dataset


def _read_json_dataset(path: Path) -> Dataset:
    dataset = _dispatch_by_schema(path, load_json(path))
    check_unique_ids((example.id for example in dataset.examples), path)
    for example in dataset.examples:
        try:
            normalize_question(example.question)
        except VkmnError as error:
            raise VkmnError(f"{path}, question {example.id!r}: {error}") from error
    return dataset


def _dispatch_by_schema(path: Path, document: object) -> Dataset:
    match document:
        case {"questions": _}:
            return read_vqa(path, document)
        case {"annotations": _}:
            raise VkmnError(
                f"{path} contains annotations, not questions. "
                "Use the questions file: annotations are read from the same directory."
            )
        case [{"qas": _}, *_]:
            return read_visual_genome(path, document)
        case [{"question_id": str(), "image_id": int(), "choices": list()}, *_]:
            return read_aokvqa(path, document)
        case [dict() as record, *_] if "question" in map(normalize_column_name, record):
            return read_question_table(path)
        case dict() if any(
            isinstance(value, dict) and "img_file" in value for value in document.values()
        ):
            return read_fvqa(path, document)
    raise VkmnError(
        f"{path} is not a questions file of VQA, OK-VQA, A-OKVQA, FVQA or Visual Genome. "
        "Use one of those, or a table with the columns image and question."
    )
