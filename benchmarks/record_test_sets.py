"""Loading and scoring of the questions in `records/` and `operations/`."""

import csv
import json
import sys
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from random import Random

import vkmn
from vkmn.inputs.text import normalize_text, tokenize_words

REMOVED_SUFFIX = "-removed"
RECORD_SETS = ("semipqa", "sgd", "shoppers", "simplequestions")
REMOVAL_SETS = ("sgd", "simplequestions")
VALIDATION_TESTS = (*RECORD_SETS, *(name + REMOVED_SUFFIX for name in REMOVAL_SETS), "operations")
TESTS = (*VALIDATION_TESTS, "zsre", "sgd-multilingual")
VALIDATION_SHEETS = Path(__file__).parent / "validation"  # model-written, and never trained on
MAX_VALIDATION_RECORDS = 600
ID_HEADING = "sku"

_YES_NO_KINDS = ("boolean", "contains", "compare")
_MISSING_KINDS = ("missing_cell", "missing_column")
_OPERATION_KINDS = ("lookup", *_YES_NO_KINDS, *_MISSING_KINDS, "multilingual")
_FLAG_ANSWERS = {"true": "yes", "false": "no"}


@dataclass(frozen=True)
class Question:
    text: str
    group: str  # the row of the results table
    table_path: Path
    thing_id: str
    record: dict[str, str]  # non-blank cells only
    column: str | None  # None if the record does not answer the question
    claim: str | None = None  # the true yes or no
    requires_claim: bool = False  # if True, the cell itself is neither right nor wrong
    uses_image: bool = False

    @property
    def cell(self):
        return self.record.get(self.column)


@dataclass(frozen=True)
class Response:
    """One system's answer. A baseline's basis is `facts` unless it abstains."""

    answer: str
    basis: str
    milliseconds: float
    facts: list[tuple[str, str, str]] = field(default_factory=list)  # id, relation, object
    confidence: float | None = None
    reason_code: str = ""
    operation: str = ""
    is_generated: bool = False  # free text without citations, which is scored leniently


class Outcome(StrEnum):
    RIGHT = "right"
    WRONG = "wrong"
    GUESSED = "guessed"
    UNDECIDED = "undecided"  # the right cell, where only a yes or no is right
    UNANSWERED = "unanswered"


def score_response(question, response):
    """Return the `Outcome`. For a question with no answering cell, only `unknown` is right."""
    if response.basis == "unknown":
        return Outcome.RIGHT if question.cell is None else Outcome.UNANSWERED
    if question.cell is not None:
        yes_or_no = _parse_yes_or_no(response)
        if question.claim and yes_or_no:
            if yes_or_no == question.claim:
                return Outcome.RIGHT
        elif _matches_cell(question, response):
            return Outcome.UNDECIDED if question.requires_claim else Outcome.RIGHT
        elif response.is_generated and question.claim:
            if _FLAG_ANSWERS.get(" ".join(tokenize_words(response.answer))) == question.claim:
                return Outcome.RIGHT
        elif (
            yes_or_no
            and yes_or_no == _FLAG_ANSWERS.get(normalize_text(question.cell))
            and _cites_column(question, response)
        ):
            return Outcome.RIGHT
    if response.facts or response.basis == "facts":
        return Outcome.WRONG
    return Outcome.GUESSED if response.basis == "photo" else Outcome.UNANSWERED


def is_unverifiable(question, response):
    """Return whether a wrong yes or no cites the right column, with no `claim` to check it."""
    return (
        score_response(question, response) is Outcome.WRONG
        and question.cell is not None
        and not question.claim
        and _parse_yes_or_no(response) is not None
        and _cites_column(question, response)
    )


def _parse_yes_or_no(response):
    text = (
        " ".join(tokenize_words(response.answer))
        if response.is_generated
        else normalize_text(response.answer)
    )
    return text if text in ("yes", "no") else None


def _matches_cell(question, response):
    # A flag that does not decide the question is returned with its heading.
    if normalize_text(response.answer) in (
        normalize_text(question.cell),
        normalize_text(f"{question.column}: {question.cell}"),
    ):
        return True
    if not response.is_generated or not (answer_words := tokenize_words(response.answer)):
        return False
    return f" {' '.join(answer_words)} " in f" {' '.join(tokenize_words(question.cell))} "


def _cites_column(question, response):
    return response.is_generated or any(
        thing_id == question.thing_id
        and normalize_text(relation) == normalize_text(question.column)
        for thing_id, relation, _ in response.facts
    )


def load_questions(data_directory, test, table_directory, sample_size=None, validation=False):
    """Return the questions of `test`. A records test writes its table to `table_directory`."""
    if test == "operations":
        directory = VALIDATION_SHEETS if validation else data_directory / "operations"
        return sample_items(_load_operations(directory), sample_size)
    name = test.removesuffix(REMOVED_SUFFIX)
    if validation:
        all_rows = read_training_rows(data_directory, name)
        rows = [row for row in all_rows if row["is_validation"]]
    else:
        path = "sgd/test_multilingual.jsonl" if test == "sgd-multilingual" else f"{name}/test.jsonl"
        rows = all_rows = read_json_lines(data_directory / "records" / path)

    removed_columns = set()
    if test.endswith(REMOVED_SUFFIX):
        columns = sorted({row["column"] for row in rows} - {None})
        removed_columns = set(sample_items(columns, len(columns) // 2))
        rows = [row for row in rows if row["column"] in removed_columns]
    rows = sample_items(rows, sample_size)

    def get_record_key(row):
        return tuple(sorted(p for p in row["record"].items() if p[0] not in removed_columns))

    records = {get_record_key(row): row["record"] for row in all_rows}
    keys = list(records)
    if validation:
        required_keys = dict.fromkeys(map(get_record_key, rows))
        other_keys = [key for key in keys if key not in required_keys]
        other_count = max(0, MAX_VALIDATION_RECORDS - len(required_keys))
        keys = [*required_keys, *sample_items(other_keys, other_count)]
    ids = {key: f"R-{number}" for number, key in enumerate(keys, start=1)}
    records_by_id = {
        ids[key]: {h: cell for h, cell in records[key].items() if h not in removed_columns}
        for key in keys
    }
    table_path = table_directory / f"{test}.csv"
    _write_table(table_path, records_by_id)

    questions = []
    for row in rows:
        thing_id, is_answerable = ids[get_record_key(row)], row["column"] is not None
        suffix = ", answerable" if is_answerable else ", unanswerable"
        questions.append(
            Question(
                text=row["question"],
                group=test + suffix if test == "shoppers" else test,
                table_path=table_path,
                thing_id=thing_id,
                record=records_by_id[thing_id],
                column=None if removed_columns else row["column"],
                claim=row.get("claim"),
                uses_image=not is_answerable,
            )
        )
    return questions


def _load_operations(directory):
    questions = []
    for table_path in sorted(directory.glob("*.csv")):
        records = _read_table(table_path)
        for row in read_json_lines(table_path.with_suffix(".jsonl")):
            if (kind := row["kind"]) not in _OPERATION_KINDS:
                continue
            questions.append(
                Question(
                    text=row["question"],
                    group=f"operations, {kind.replace('_', ' ')}",
                    table_path=table_path,
                    thing_id=row["thing"],
                    record=records[row["thing"]],
                    column=None if kind in _MISSING_KINDS else row["column"],
                    claim=row["answer"] if kind in _YES_NO_KINDS else None,
                    requires_claim=kind in _YES_NO_KINDS,
                    uses_image=kind in _MISSING_KINDS,
                )
            )
    return questions


def find_lost_cells(table_path):
    """Return the id, heading and value of each cell that does not load as a fact of its thing."""
    with vkmn.KnowledgeBase() as knowledge_base:
        knowledge_base.add_files([table_path])
        loaded = {
            (fact.thing, normalize_text(fact.relation), normalize_text(fact.object))
            for fact in knowledge_base.facts()
        }
        loaded |= {
            (thing.id, "name", normalize_text(thing.names[0])) for thing in knowledge_base.things()
        }
    return [
        (thing_id, heading, cell)
        for thing_id, record in _read_table(table_path).items()
        for heading, cell in record.items()
        if (thing_id, normalize_text(heading), normalize_text(cell)) not in loaded
    ]


def sample_items(items, sample_size):
    """Return a seeded sample in the original order, or all `items` if `sample_size` is None."""
    if sample_size is None or sample_size >= len(items):
        return items
    return [items[index] for index in sorted(Random(0).sample(range(len(items)), sample_size))]


def read_training_rows(data_directory, name):
    """Return the rows of `train.jsonl`, with the record reader's `is_validation` split."""
    if (scripts_directory := str(Path(__file__).parents[1] / "scripts")) not in sys.path:
        sys.path.append(scripts_directory)
    from record_reader.published import read_record_rows

    return read_record_rows(data_directory, name)


def read_json_lines(path):
    with path.open(encoding="utf-8") as file:
        return [json.loads(line) for line in file if line.strip()]


def _read_table(path):
    with path.open(encoding="utf-8", newline="") as file:
        return {
            row[ID_HEADING]: {heading: cell for heading, cell in row.items() if cell.strip()}
            for row in csv.DictReader(file)
        }


def _write_table(path, records_by_id):
    headings = sorted({heading for record in records_by_id.values() for heading in record})
    if ID_HEADING in map(normalize_text, headings):
        raise ValueError(f"A record in {path.name} has the reserved heading {ID_HEADING!r}.")
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys([ID_HEADING, "name", *headings])))
        writer.writeheader()
        writer.writerows({ID_HEADING: key, **record} for key, record in records_by_id.items())
