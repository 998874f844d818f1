"""Accuracy over a data set: overall, by answer type and by question type."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from statistics import fmean, mode
from typing import Any

from vkmn.datasets import Dataset, Example, Format
from vkmn.datasets.normalization import normalize_vqa_answer
from vkmn.evaluation.metrics import compute_top_k_scores
from vkmn.evaluation.scoring import METRIC_VARIANTS, Metric, choose_metric, counted_scores
from vkmn.utils.errors import VkmnError

_NUMBER = re.compile(
    r"(?:(?:\d*\.?\d+|eleven|twelve|(?:thir|four|fif|six|seven|eigh|nine)teen"
    r"|(?:twen|thir|for|fif|six|seven|eigh|nine)ty|hundred|thousand)(?: |$))+"
)


@dataclass(frozen=True)
class Accuracy:
    """The mean score, in percent, of `count` questions."""

    accuracy: float
    count: int


@dataclass(frozen=True)
class Report:
    """The accuracies on a data set, in percent with two decimals."""

    accuracy: float
    count: int
    metric: str
    accuracy_ignoring_plurals: float | None  # only for single-label data
    left_out: int  # questions without a label, or that the metric skips
    by_answer_type: dict[str, Accuracy]
    by_question_type: dict[str, Accuracy]  # empty unless the data gives the types
    top_1: float | None = None  # FVQA's metric, which ignores plurals
    top_3: float | None = None  # only if alternatives were given
    metric_variant: str | None = None  # the script that `metric` reproduces, if several exist

    def as_dict(self) -> dict[str, Any]:
        """Return the report as JSON-serializable values, omitting None and empty fields."""
        return {name: value for name, value in asdict(self).items() if value not in (None, {})}


def evaluate(
    dataset: Dataset, answers: Sequence[str], alternatives: Sequence[Sequence[str]] | None = None
) -> Report:
    """Score `answers`, one per example in order, with the data set's metric.

    `alternatives` has each answer's lower-ranked candidates, best first. They are used only for
    single-label data.
    """
    metric = choose_metric(dataset, answers)
    scores = counted_scores(dataset, answers)
    if not scores:
        raise VkmnError(f"No question of {dataset.path} counts for {metric}. Use more questions.")
    ignoring_plurals = top_1 = top_3 = None
    if metric is Metric.EXACT_MATCH:
        ignoring_plurals = _compute_mean_percent(
            counted_scores(dataset, answers, ignore_plurals=True).values()
        )
        if alternatives is not None:
            top_3 = _compute_mean_percent(compute_top_k_scores(dataset, answers, alternatives, k=3))
        if alternatives is not None or dataset.format is Format.FVQA:
            top_1 = ignoring_plurals
    return Report(
        accuracy=_compute_mean_percent(scores.values()),
        count=len(scores),
        metric=metric.value,
        accuracy_ignoring_plurals=ignoring_plurals,
        left_out=len(answers) - len(scores),
        by_answer_type=_compute_group_accuracies(dataset, scores, get_answer_type),
        by_question_type=_compute_group_accuracies(
            dataset, scores, lambda example: example.question_type
        ),
        top_1=top_1,
        top_3=top_3,
        metric_variant=METRIC_VARIANTS.get(metric),
    )


def get_answer_type(example: Example) -> str:
    """Return the annotated type, else `yes/no`, `number` or `other` from the expected answer."""
    if example.answer_type:
        return example.answer_type
    label = normalize_vqa_answer(get_expected_answer(example))
    if label in ("yes", "no"):
        return "yes/no"
    return "number" if _NUMBER.fullmatch(label) else "other"


def group_by_answer_type(dataset: Dataset, indices: Iterable[int]) -> dict[str, list[int]]:
    """Group example `indices` by answer type, with the types in alphabetical order."""
    groups = defaultdict(list)
    for index in indices:
        groups[get_answer_type(dataset.examples[index])].append(index)
    return dict(sorted(groups.items()))


def get_expected_answer(example: Example) -> str:
    """Return the most frequent label, else the correct choice, else ""."""
    return mode(example.answers or [example.correct_choice])


def _compute_group_accuracies(
    dataset: Dataset, scores: dict[int, float], get_group_name: Callable[[Example], str]
) -> dict[str, Accuracy]:
    groups = defaultdict(list)
    for index, score in scores.items():
        if name := get_group_name(dataset.examples[index]):
            groups[name].append(score)
    return {
        name: Accuracy(_compute_mean_percent(group), len(group))
        for name, group in sorted(groups.items())
    }


def _compute_mean_percent(scores: Iterable[float]) -> float:
    return round(100 * fmean(scores), 2)
