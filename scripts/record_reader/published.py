"""Examples from the training files of public data sets."""

import csv
import gzip
import re
from collections import Counter
from pathlib import Path
from typing import Any

from record_reader.example import NO_CELL, PLAIN, UNLABELED, Example, is_validation
from record_reader.tables import read_json_lines
from vkmn.reasoning.labels import Scope, Tag, Verdict, format_cell
from vkmn.reasoning.operators import Operator

_VALIDATION_FRACTIONS = {"semipqa": 0.17, "sgd": 0.06, "shoppers": 0.25, "simplequestions": 0.08}
RECORD_SETS = tuple(_VALIDATION_FRACTIONS)
_MAX_VISUAL_QUESTIONS = 40_000
_YES_NO_OPENING = re.compile(r"\b(is|are|does|do|will|would|has|can) (?!you|u\b)", re.IGNORECASE)
_WH_WORD = re.compile(r"\b(what|which|where|when|who|how|tell|give)", re.IGNORECASE)
_FLAG_VALUES = {"true": True, "false": False}


def read_record_rows(data_directory: Path, name: str) -> list[dict[str, Any]]:
    """Return the rows of one set. No validation question is also a training question."""
    rows = read_json_lines(data_directory / "records" / name / "train.jsonl")
    counts = Counter(row["column"] for row in rows)
    for row in rows:
        row["source"] = name
        row["is_validation"] = is_validation(row["question"].lower(), _VALIDATION_FRACTIONS[name])
        # Flatten the distribution of columns: one of them is a fifth of SimpleQuestions.
        row["weight"] = 1 if row["column"] is None else min(1, (20 / counts[row["column"]]) ** 0.6)
    return rows


def convert_record_row(
    row: dict[str, Any], remove_target: bool = False, use_name: bool = False
) -> Example:
    record = {k: v for k, v in row["record"].items() if not remove_target or k != row["column"]}
    segments = [(row["question"], UNLABELED)]
    if use_name and "original" in row:
        parts = re.split(f"({re.escape(record['name'])})", row["original"], maxsplit=1, flags=re.I)
        if len(parts) == 3:
            tagged = zip(parts, [PLAIN, (Tag.NAME,), PLAIN], strict=True)
            segments = [segment for segment in tagged if segment[0]]
    example = Example(segments, source=row["source"])
    example.cells = [format_cell((heading,), value) for heading, value in record.items()]
    example.target = list(record).index(row["column"]) if row["column"] in record else NO_CELL
    if row["column"] == "color":
        example.scope = ()
    if example.target != NO_CELL:
        example.operator, example.verdict = _label_operation(row)
    return example


def _label_operation(row: dict[str, Any]) -> tuple[tuple[Operator, ...], tuple[Verdict, ...]]:
    """Return the acceptable operators and verdicts, as far as the row's labels determine them."""
    flag = _FLAG_VALUES.get(row["answer"].lower())
    if claim := row.get("claim"):
        if flag is not None:
            return (Operator.TRUE if flag == (claim == "yes") else Operator.FALSE,), ()
        return tuple(operator for operator in Operator if operator is not Operator.NONE), (
            Verdict(claim),
        )
    if flag is not None or row["source"] == "shoppers":
        is_wh_question = flag is None and _WH_WORD.match(row["question"])
        return (Operator.NONE,) * bool(is_wh_question), ()
    if _YES_NO_OPENING.search(row["question"]) and not _WH_WORD.search(row["question"]):
        return (), ()
    return (Operator.NONE,), ()


def read_image_questions(data_directory: Path) -> dict[Scope, list[str]]:
    """Return human-written questions about images, by scope."""
    files = {Scope.VISIBLE: "vqa_v1_pairs", Scope.GENERAL: "okvqa_train_pairs"}
    questions = {}
    for scope, name in files.items():
        with gzip.open(data_directory / "knowledge" / f"{name}.tsv.gz", "rt") as file:
            texts = [line.split("\t")[1].replace(" ?", "?") for line in file][1:]
        questions[scope] = texts[:_MAX_VISUAL_QUESTIONS]
    return questions


def read_fvqa_rows(data_directory: Path) -> list[dict[str, str]]:
    with (data_directory / "fvqa" / "without_images.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))
