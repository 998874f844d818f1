"""Reader for question tables, with one question per row."""

import ast
import re
from collections.abc import Sequence
from itertools import product
from pathlib import Path

from vkmn.datasets.example import Dataset, Example, Format
from vkmn.datasets.ids import parse_id
from vkmn.inputs.questions import Question
from vkmn.inputs.tables import Row, Table, normalize_column_name, read_table
from vkmn.inputs.text import normalize_text
from vkmn.utils.errors import VkmnError

# In a results table, `answer` holds the prediction and this column holds the label.
EXPECTED_ANSWER_COLUMN = "expected_answer"
ID_COLUMNS = ("question_id", "id")

_COLUMN_NAMES_BY_FIELD = {
    "id": ID_COLUMNS,
    "question": ("question",),
    "image": ("image", "photo"),
    "image_id": ("image_id",),
    "choices": ("choices",),
    "thing": ("thing",),
    "answer": (EXPECTED_ANSWER_COLUMN, "answer"),
    "answer_type": ("answer_type",),
    "question_type": ("question_type",),
    "subject": ("fact_subject",),
    "relation": ("fact_relation",),
    "object": ("fact_object",),
}


def read_question_table(path: Path) -> Dataset:
    """Read a question table. Only the `question` column is required."""
    expected_columns = [name for names in _COLUMN_NAMES_BY_FIELD.values() for name in names]
    table = read_table(path, expected_columns, key_column="question", list_columns=["choices"])
    keys = [normalize_column_name(heading) for heading in table.columns]
    if duplicates := [
        name for name in expected_columns if keys.count(normalize_column_name(name)) > 1
    ]:
        raise VkmnError(f"{path} has several columns headed {duplicates[0]!r}. Rename all but one.")
    require_column(table, "question")
    column_indices = {
        field: table.find_column(*names) for field, names in _COLUMN_NAMES_BY_FIELD.items()
    }
    examples = []
    row_numbers_by_id: dict[int | str, int] = {}
    for row_index, row in enumerate(table.rows):
        try:
            example = _parse_example(
                {field: get_cell(row, index) for field, index in column_indices.items()}, row_index
            )
        except VkmnError as error:
            raise VkmnError(f"{path}, row {row.number}: {error}") from error
        if example.id in row_numbers_by_id:
            raise VkmnError(
                f"{path}, row {row.number}: the id {example.id!r} duplicates row "
                f"{row_numbers_by_id[example.id]}. Make the ids unique, or remove the id column."
            )
        row_numbers_by_id[example.id] = row.number
        examples.append(example)
    return Dataset(path, Format.TABLE, tuple(examples), table)


def build_directory_dataset(
    directory: Path, images: Sequence[str], questions: Sequence[str], choices: Sequence[str]
) -> Dataset:
    """Return a dataset with one example per image and question. Ids derive from image names."""
    for question in questions:
        Question.from_user_input(question, choices)
    examples = tuple(
        Example(
            id=image if len(questions) == 1 else f"{image} #{number}",
            image=image,
            question=question,
            choices=tuple(choices),
        )
        for image, (number, question) in product(images, enumerate(questions, 1))
    )
    rows = [Row(number, [e.image, e.question]) for number, e in enumerate(examples, 2)]
    return Dataset(directory, Format.TABLE, examples, Table(directory, ["image", "question"], rows))


def require_column(table: Table, name: str) -> int:
    """Return the index of the column `name`, or raise if it is missing."""
    column_index = table.find_column(name)
    if column_index is None:
        raise VkmnError(
            f"{table.path} has no {name} column: its columns are {list(table.columns)}. "
            f'Name one of them "{name}".'
        )
    return column_index


def get_cell(row: Row, column_index: int | None) -> str:
    """Return the cell at `column_index`, or "" if `column_index` is None."""
    return "" if column_index is None else row.cells[column_index]


def parse_row_id(text: str, row_index: int) -> int | str:
    """Return the id in `text`, or the zero-based `row_index` if `text` is empty."""
    return parse_id(_strip_float_suffix(text)) if text else row_index


def _strip_float_suffix(text: str) -> str:
    """Convert `7.0` to `7`. pandas writes integers as floats in a column with missing values."""
    return text.removesuffix(".0") if re.fullmatch(r"\d+\.0", text) else text


def _parse_example(cells: dict[str, str], row_index: int) -> Example:
    choices = _parse_choices(cells["choices"])
    # Validate at load time, rather than hours into a run.
    Question.from_user_input(cells["question"], choices)
    image = cells["image"] or _strip_float_suffix(cells["image_id"])
    is_coco_id = not cells["image"] and re.fullmatch(r"\d{1,12}", image)
    fact = cells["subject"], cells["relation"], cells["object"]
    return Example(
        id=parse_row_id(cells["id"], row_index),
        question=cells["question"],
        image="" if is_coco_id else image,
        image_id=int(image) if is_coco_id else None,
        choices=choices,
        thing=cells["thing"],
        answers=(cells["answer"],) if cells["answer"] else (),
        answer_type=normalize_text(cells["answer_type"]).rstrip("."),
        question_type=cells["question_type"],
        fact=fact if all(fact) else None,
    )


def _parse_choices(text: str) -> tuple[str, ...]:
    """Parse `a|b`, `a;b`, `a,b`, or a list literal as written by JSON or pandas."""
    if text.startswith("[") and text.endswith("]"):
        try:
            choices = [str(choice) for choice in ast.literal_eval(text)]
        except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError) as error:
            raise VkmnError('the choices are not a list. Write a|b|c or ["a", "b"].') from error
    else:
        choices = text.split(next((separator for separator in "|;" if separator in text), ","))
    return tuple(filter(None, map(str.strip, choices)))
