"""Selects example cases in which a model beats its baseline, or fails."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from vkmn.datasets import Dataset
from vkmn.evaluation.report import get_expected_answer
from vkmn.evaluation.scoring import counted_scores
from vkmn.pipeline.answer import Answer

_MIN_CORRECT_SCORE = 0.9  # the VQA accuracy of an answer that matches 3 of 10 labels


@dataclass(frozen=True)
class Case:
    image_path: Path
    expected_answer: str
    model_answer: Answer
    baseline_answer: Answer


@dataclass(frozen=True)
class CaseSelection:
    """The selected cases, and the totals before selection."""

    wins: list[Case]
    failures: list[Case]
    question_count: int
    win_count: int
    loss_count: int  # the baseline is correct and the model wrong; reported to avoid a biased page
    failure_count: int


def select_cases(
    dataset: Dataset,
    answers_by_image: Mapping[Path, Mapping[int, tuple[Answer, Answer]]],
    count: int,
) -> CaseSelection:
    """Return the first `count` wins and failures, with at most one of each per image.

    `answers_by_image` maps image path, then example index, to (model answer, baseline answer).
    """
    cases = {
        i: Case(path, get_expected_answer(dataset.examples[i]), *pair)
        for path, pairs in answers_by_image.items()
        for i, pair in pairs.items()
    }
    model_scores = _score_answers(dataset, {i: case.model_answer for i, case in cases.items()})
    baseline_scores = _score_answers(
        dataset, {i: case.baseline_answer for i, case in cases.items()}
    )
    scored_indices = [i for i in cases if i in model_scores and i in baseline_scores]
    wins = [
        cases[i]
        for i in scored_indices
        if model_scores[i] >= _MIN_CORRECT_SCORE and baseline_scores[i] == 0
    ]
    losses = [
        cases[i]
        for i in scored_indices
        if baseline_scores[i] >= _MIN_CORRECT_SCORE and model_scores[i] == 0
    ]
    failures = [cases[i] for i in scored_indices if model_scores[i] == 0]
    return CaseSelection(
        wins=_deduplicate_by_image(wins)[:count],
        failures=_deduplicate_by_image(failures)[:count],
        question_count=len(scored_indices),
        win_count=len(wins),
        loss_count=len(losses),
        failure_count=len(failures),
    )


def _score_answers(dataset: Dataset, answers: Mapping[int, Answer]) -> dict[int, float]:
    texts = [answers[i].answer if i in answers else "" for i in range(len(dataset.examples))]
    # Do not list `kites` for `kite` as a failure.
    return counted_scores(dataset, texts, ignore_plurals=True)


def _deduplicate_by_image(cases: Iterable[Case]) -> list[Case]:
    first_by_image: dict[Path, Case] = {}
    for case in cases:
        first_by_image.setdefault(case.image_path, case)
    return list(first_by_image.values())
