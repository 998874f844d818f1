"""Selects a data set's metric and scores each question with it."""

from collections.abc import Sequence
from enum import StrEnum

from vkmn.datasets import Dataset, Example, Format
from vkmn.evaluation import metrics
from vkmn.utils.errors import VkmnError

_LABELING_HINTS = {
    Format.TABLE: "Add an answer column.",
    Format.VQA: "Put its annotations file beside it, named as in the official release.",
}


class Metric(StrEnum):
    """The accuracy metric of a data set."""

    VQA_ACCURACY = "vqa_accuracy"
    EXACT_MATCH = "exact_match"
    DIRECT_ANSWER = "aokvqa_direct_answer"
    MULTIPLE_CHOICE = "aokvqa_multiple_choice"


# Published copies of VQA's script differ, and so do their scores.
METRIC_VARIANTS: dict[str, str] = {
    Metric.VQA_ACCURACY: "GT-Vision-Lab/VQA at commit a013f00, "
    "which normalizes answers only if the labels disagree"
}


def check_labeled(dataset: Dataset) -> None:
    """Raise `VkmnError` if `dataset` has no labels. Call it before running a model."""
    if not dataset.is_labeled:
        hint = _LABELING_HINTS.get(dataset.format, "Use a split whose answers are public.")
        raise VkmnError(f"{dataset.path} has no answers to score against. {hint}")


def choose_metric(dataset: Dataset, answers: Sequence[str]) -> Metric:
    """Return the metric for `answers` to `dataset`. For A-OKVQA it depends on the answers."""
    check_labeled(dataset)
    if len(answers) != len(dataset.examples):
        raise VkmnError(
            f"There are {len(answers):,} answers to the {len(dataset.examples):,} questions of "
            f"{dataset.path}. Give one for each question."
        )
    if dataset.format is Format.AOKVQA:
        is_multiple_choice = dataset.is_multiple_choice(answers)
        return Metric.MULTIPLE_CHOICE if is_multiple_choice else Metric.DIRECT_ANSWER
    has_multiple_labels = any(len(example.answers) > 1 for example in dataset.examples)
    return Metric.VQA_ACCURACY if has_multiple_labels else Metric.EXACT_MATCH


def counted_scores(
    dataset: Dataset, answers: Sequence[str], ignore_plurals: bool = False
) -> dict[int, float]:
    """Return the scores whose mean is the accuracy, keyed by example index.

    Unlabeled questions are omitted, as are difficult ones in A-OKVQA's direct-answer task.
    """
    metric = choose_metric(dataset, answers)
    return {
        index: _score_answer(metric, example, answers[index], ignore_plurals)
        for index, example in enumerate(dataset.examples)
        if _is_scored(metric, example)
    }


def compute_question_scores(
    dataset: Dataset, answers: Sequence[str], ignore_plurals: bool = False
) -> list[float]:
    """Return a score in [0, 1] for every example, in order. An unscored example gets 0."""
    scores = counted_scores(dataset, answers, ignore_plurals)
    return [scores.get(index, 0.0) for index in range(len(answers))]


def _is_scored(metric: Metric, example: Example) -> bool:
    if metric is Metric.MULTIPLE_CHOICE:
        return bool(example.correct_choice)
    return bool(example.answers) and not example.difficult


def _score_answer(metric: Metric, example: Example, answer: str, ignore_plurals: bool) -> float:
    if metric is Metric.MULTIPLE_CHOICE:
        return metrics.score_multiple_choice(answer, example.correct_choice)
    if metric is Metric.DIRECT_ANSWER:
        return metrics.score_direct_answer(answer, example.answers, ignore_plurals)
    if len(example.answers) == 1:  # leaving out the only annotator would always score 0
        return metrics.score_exact_match(answer, example.answers[0], ignore_plurals)
    return metrics.score_vqa_accuracy(answer, example.answers, ignore_plurals)
