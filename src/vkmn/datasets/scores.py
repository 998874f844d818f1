"""Score files: the probabilities of a model's top answers to each question."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import Field

from vkmn.datasets.example import Dataset
from vkmn.datasets.ids import align_to_dataset
from vkmn.datasets.json_files import is_json, load_json, validate_document
from vkmn.datasets.results import check_results_path, read_results
from vkmn.utils.errors import VkmnError
from vkmn.utils.files import write_atomically


@dataclass
class _ScoreRecord:
    question_id: int | str
    # A sum of rounded probabilities can slightly exceed 1.
    scores: dict[str, Annotated[float, Field(ge=0, le=1.001, allow_inf_nan=False)]]


def check_scores_path(dataset: Dataset, output_path: Path) -> None:
    """Raise if scores cannot be written to `output_path`. Call it before running inference."""
    if output_path.suffix.lower() != ".json":
        raise VkmnError(f"Cannot write scores to {output_path}. End its name with .json.")
    check_results_path(dataset, output_path)


def write_scores(dataset: Dataset, scores: Sequence[Mapping[str, float]], out: Path) -> None:
    """Write one answer-to-probability mapping per example, empty if its image was skipped."""
    check_scores_path(dataset, out)
    document = [
        {
            "question_id": example.id,
            "scores": {answer: float(p) for answer, p in example_scores.items()},
        }
        for example, example_scores in zip(dataset.examples, scores, strict=True)
    ]
    with write_atomically(out) as temporary_path:
        temporary_path.write_text(json.dumps(document) + "\n", encoding="utf-8")


def read_scores(path: Path, dataset: Dataset) -> list[dict[str, float]]:
    """Return the scores in `dataset` order. Each answer of a results file has probability 1."""
    match load_json(path) if is_json(path) else None:
        case [{"scores": _}, *_] as document:
            records = validate_document(
                document, list[_ScoreRecord], path, "a file of probabilities"
            )
            pairs = [(str(record.question_id), record.scores) for record in records]
            return align_to_dataset(pairs, path, dataset, "scores for")
    return [{answer: 1.0} if answer.strip() else {} for answer in read_results(path, dataset)]
