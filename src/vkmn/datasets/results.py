"""Results files: JSON in the evaluation server's format, or the input table with predictions."""

import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import mode

from vkmn.datasets.example import Dataset, Format
from vkmn.datasets.ids import align_to_dataset
from vkmn.datasets.json_files import is_json, load_json, validate_document
from vkmn.datasets.readers.table import (
    EXPECTED_ANSWER_COLUMN,
    ID_COLUMNS,
    get_cell,
    parse_row_id,
    require_column,
)
from vkmn.datasets.row_alignment import align_rows
from vkmn.inputs.limits import MAX_FIELD_CHARACTERS
from vkmn.inputs.tables import Table, read_table, write_table
from vkmn.inputs.text import normalize_text
from vkmn.utils.errors import VkmnError
from vkmn.utils.files import write_atomically

_RESULT_EXTENSIONS = (".json", ".csv", ".tsv")
_ADDED_COLUMNS = ("answer", "confidence", "fact", "things", "operation", "reason_code", "closest")
_ID_SEPARATOR = "; "


@dataclass(frozen=True, slots=True)
class Prediction:
    """The prediction for one question. `answer` is empty if the image was skipped."""

    answer: str
    confidence: float | None = 0.0  # None if the results file has no confidence
    fact: str = ""  # the supporting facts, as display text
    things: tuple[str, ...] = ()  # ids, if the answer is a set of things
    operation: str = ""
    reason_code: str = ""
    closest: str = ""  # the candidate things, as display text


def check_results_path(dataset: Dataset, output_path: Path) -> None:
    """Raise if results cannot be written to `output_path`. Call it before running inference."""
    check_output_path(output_path, _RESULT_EXTENSIONS, [dataset.path, *dataset.label_files])


def check_output_path(output_path: Path, extensions: Sequence[str], inputs: Iterable[Path]) -> None:
    """Raise unless `output_path` has one of `extensions`, is writable and is not in `inputs`."""
    if output_path.suffix.lower() not in extensions:
        raise VkmnError(
            f"Cannot write to {output_path}. End its name with {' or '.join(extensions)}."
        )
    if not output_path.parent.is_dir():
        raise VkmnError(
            f"The directory {output_path.parent} does not exist. Create it, or write elsewhere."
        )
    if output_path.is_dir():
        raise VkmnError(f"{output_path} is a directory. Pass a file name.")
    if not os.access(output_path.parent, os.W_OK):
        raise VkmnError(f"The directory {output_path.parent} is read-only. Write elsewhere.")
    check_not_input(output_path, inputs)


def check_not_input(output_path: Path, inputs: Iterable[Path]) -> None:
    """Raise if `output_path` is the same file as any of `inputs`."""
    if output_path.exists() and any(map(output_path.samefile, filter(os.path.exists, inputs))):
        raise VkmnError(f"{output_path} is an input of this run. Write to another file.")


def write_results(dataset: Dataset, predictions: Sequence[Prediction], output_path: Path) -> None:
    """Write one prediction per example. The extension of `output_path` selects the format."""
    check_results_path(dataset, output_path)
    if output_path.suffix.lower() == ".json":
        document = _build_submission(dataset, [prediction.answer for prediction in predictions])
        with write_atomically(output_path) as temporary_path:
            temporary_path.write_text(json.dumps(document) + "\n", encoding="utf-8")
        return
    columns, rows = (
        _copy_source_table(dataset.table) if dataset.table else _build_table_from_examples(dataset)
    )
    result_rows = (
        row + _format_prediction_cells(prediction)
        for row, prediction in zip(rows, predictions, strict=True)
    )
    write_table(output_path, [*columns, *_ADDED_COLUMNS], result_rows)


def _format_prediction_cells(prediction: Prediction) -> list[str]:
    """Return the cells, truncated to `MAX_FIELD_CHARACTERS` so that the table can be read back."""
    confidence = "" if prediction.confidence is None else f"{prediction.confidence:.3f}"
    things = _ID_SEPARATOR.join(prediction.things)
    if len(things) > MAX_FIELD_CHARACTERS:  # a truncated id could match another thing
        things = "".join(things[: MAX_FIELD_CHARACTERS - 1].rpartition(_ID_SEPARATOR)[:2]) + "…"
    cells = [prediction.answer, confidence, prediction.fact]
    cells += [things, prediction.operation, prediction.reason_code, prediction.closest]
    return [text[:MAX_FIELD_CHARACTERS] for text in cells]


def _build_submission(dataset: Dataset, answers: list[str]) -> object:
    pairs = zip(dataset.examples, answers, strict=True)
    if dataset.format is Format.AOKVQA:
        task = "multiple_choice" if dataset.is_multiple_choice(answers) else "direct_answer"
        return {example.id: {task: answer} for example, answer in pairs}
    return [{"question_id": example.id, "answer": answer} for example, answer in pairs]


def _copy_source_table(table: Table) -> tuple[list[str], list[list[str]]]:
    """Return the headings and rows of `table`, renaming any of `_ADDED_COLUMNS` that it has."""
    columns = list(table.columns)
    for name in _ADDED_COLUMNS:
        column_index = table.find_column(name)
        if column_index is None:
            continue
        is_label = name == "answer" and table.find_column(EXPECTED_ANSWER_COLUMN) is None
        new_name = EXPECTED_ANSWER_COLUMN if is_label else f"earlier_{name}"
        while table.find_column(new_name) is not None:
            new_name = f"earlier_{new_name}"
        columns[column_index] = new_name
    return columns, [list(row.cells) for row in table.rows]


def _build_table_from_examples(dataset: Dataset) -> tuple[list[str], list[list[str]]]:
    """Return the headings and rows for a dataset that is not a table, omitting empty columns."""
    examples = dataset.examples
    columns = {
        "question_id": [str(e.id) for e in examples],
        "image": [e.image for e in examples],
        "image_id": ["" if e.image_id is None else str(e.image_id) for e in examples],
        "question": [e.question for e in examples],
        "choices": [json.dumps(e.choices, ensure_ascii=False) * bool(e.choices) for e in examples],
        EXPECTED_ANSWER_COLUMN: [e.correct_choice or mode(e.answers or [""]) for e in examples],
    }
    nonempty_columns = {name: cells for name, cells in columns.items() if any(cells)}
    return list(nonempty_columns), [
        list(row) for row in zip(*nonempty_columns.values(), strict=True)
    ]


def read_results(path: Path, dataset: Dataset) -> list[str]:
    """Return the answers in a results file, in `dataset` order."""
    return [prediction.answer for prediction in read_predictions(path, dataset)]


def read_predictions(path: Path, dataset: Dataset) -> list[Prediction]:
    """Return the predictions in `dataset` order. Only tables provide fields besides `answer`."""
    if is_json(path):
        pairs = [
            (key, Prediction(answer, None)) for key, answer in _read_json_results(path, dataset)
        ]
    else:
        pairs = _read_table_results(path, dataset)
    return align_to_dataset(pairs, path, dataset, "answer to")


@dataclass
class _VqaResult:
    question_id: int | str
    answer: str | int


@dataclass
class _AokvqaResult:
    multiple_choice: str | None = None
    direct_answer: str | None = None


def _read_json_results(path: Path, dataset: Dataset) -> list[tuple[str, str]]:
    document = load_json(path)
    if dataset.format is not Format.AOKVQA or isinstance(document, list):
        results = validate_document(document, list[_VqaResult], path, "a VQA results file")
        return [(str(result.question_id), str(result.answer)) for result in results]
    results_by_id = validate_document(
        document, dict[str, _AokvqaResult], path, "an A-OKVQA results file"
    )
    choice_answers = [result.multiple_choice for result in results_by_id.values()]
    direct_answers = [result.direct_answer for result in results_by_id.values()]
    has_choices = any(example.choices for example in dataset.examples)
    answers = choice_answers if has_choices and any(choice_answers) else direct_answers
    if all(answer is None for answer in answers) and any(choice_answers):
        raise VkmnError(f"{path} has no direct answers. Score it as multiple choice.")
    return [(key, answer or "") for key, answer in zip(results_by_id, answers, strict=True)]


def _read_table_results(path: Path, dataset: Dataset) -> list[tuple[str, Prediction]]:
    table = read_table(path, expected_columns=("answer",))
    answer_index = require_column(table, "answer")
    id_index, question_index = table.find_column(*ID_COLUMNS), table.find_column("question")
    confidence_index, fact_index = table.find_column("confidence"), table.find_column("fact")
    things_index, operation_index = table.find_column("things"), table.find_column("operation")
    reason_code_index = table.find_column("reason_code")
    closest_index = table.find_column("closest")
    questions_by_id = {
        str(example.id): normalize_text(example.question) for example in dataset.examples
    }
    row_indices: Sequence[int] = range(len(table.rows))
    has_ids = any(get_cell(row, id_index) for row in table.rows)
    if dataset.table and not has_ids and [e.id for e in dataset.examples] == list(row_indices):
        row_indices = align_rows(table, dataset, *_copy_source_table(dataset.table))
    pairs = []
    for row_index, row in zip(row_indices, table.rows, strict=True):
        key = str(parse_row_id(get_cell(row, id_index), row_index))
        question = normalize_text(get_cell(row, question_index))
        if question and question != questions_by_id.get(key, question):
            raise VkmnError(
                f"{path}, row {row.number}: this is not question {key} of {dataset.path}. "
                "Use the results created for that file, with the rows in their original order."
            )
        confidence = _parse_probability(get_cell(row, confidence_index))
        prediction = Prediction(
            get_cell(row, answer_index),
            confidence,
            get_cell(row, fact_index),
            tuple(filter(None, get_cell(row, things_index).split(_ID_SEPARATOR))),
            get_cell(row, operation_index),
            get_cell(row, reason_code_index),
            get_cell(row, closest_index),
        )
        pairs.append((key, prediction))
    return pairs


def _parse_probability(text: str) -> float | None:
    """Parse `0.93`, or the spreadsheet forms `0,93` and `93%`. Return None for anything else."""
    try:
        number = float(text.removesuffix("%").replace(",", ".")) / (100 if "%" in text else 1)
    except ValueError:
        return None
    return number if 0 <= number <= 1 else None
