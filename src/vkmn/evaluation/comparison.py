"""Paired comparison of two sets of answers to the same questions."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Any

from vkmn.datasets import Dataset
from vkmn.evaluation.report import group_by_answer_type
from vkmn.evaluation.scoring import choose_metric, counted_scores
from vkmn.evaluation.significance import difference_interval, run_paired_t_test
from vkmn.utils.errors import VkmnError


@dataclass(frozen=True)
class AccuracyDifference:
    """Two accuracies in percent, and `first` minus `second`. None means undefined."""

    count: int
    first: float
    second: float
    difference: float
    interval: tuple[float, float] | None  # 95% confidence interval; None for one question
    t: float | None
    p: float | None  # two-sided


@dataclass(frozen=True)
class Comparison:
    """The accuracy difference overall and by answer type."""

    metric: str
    overall: AccuracyDifference
    by_answer_type: dict[str, AccuracyDifference]

    def as_dict(self) -> dict[str, Any]:
        """Return the comparison as JSON-serializable values."""
        return asdict(self)


def compare_answers(
    dataset: Dataset,
    first: Sequence[str],
    second: Sequence[str],
    indices: Collection[int] | None = None,
) -> Comparison:
    """Compare `first` with `second`, which each have one answer per example, in order.

    `indices` restricts the comparison to those examples.
    """
    metric, second_metric = choose_metric(dataset, first), choose_metric(dataset, second)
    if metric is not second_metric:
        raise VkmnError(
            f"The first results are scored by {metric} and the second by {second_metric}. "
            "Compare results of the same task."
        )
    first_scores, second_scores = counted_scores(dataset, first), counted_scores(dataset, second)
    scored_indices = [
        i for i in (first_scores if indices is None else indices) if i in first_scores
    ]
    if not scored_indices:
        raise VkmnError(f"No question of {dataset.path} counts for {metric}. Use more questions.")

    def compare_group(group: Sequence[int]) -> AccuracyDifference:
        return _compute_difference(
            [first_scores[i] for i in group], [second_scores[i] for i in group]
        )

    groups = group_by_answer_type(dataset, scored_indices)
    return Comparison(
        metric.value,
        compare_group(scored_indices),
        {name: compare_group(group) for name, group in groups.items()},
    )


def _compute_difference(first: Sequence[float], second: Sequence[float]) -> AccuracyDifference:
    interval, test = difference_interval(first, second), run_paired_t_test(first, second)
    return AccuracyDifference(
        count=len(first),
        first=to_percent(fmean(first)),
        second=to_percent(fmean(second)),
        difference=to_percent(interval.mean),
        interval=(to_percent(interval.low), to_percent(interval.high)) if len(first) > 1 else None,
        t=test.t if test else None,
        p=test.p if test else None,
    )


def to_percent(score: float) -> float:
    """Convert a fraction to a percentage with two decimals."""
    return round(100 * score, 2) + 0.0  # the addition turns -0.0 into 0.0
