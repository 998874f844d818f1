"""The paper's ablation table: variants of a model by answer type, each over several seeds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

from vkmn.datasets import Dataset
from vkmn.evaluation.comparison import to_percent
from vkmn.evaluation.report import group_by_answer_type
from vkmn.evaluation.scoring import choose_metric, counted_scores
from vkmn.evaluation.significance import difference_interval
from vkmn.utils.errors import VkmnError

_ScoresByIndex = Mapping[int, float]  # one seed's scores, by example index


@dataclass(frozen=True)
class AblationCell:
    """One variant's accuracy on one group of questions, in percent. None means undefined."""

    count: int
    mean: float
    deviation: float | None  # sample standard deviation over seeds; None for one seed
    difference: float | None  # this variant minus the first; None for the first
    interval: tuple[float, float] | None  # 95% confidence interval, over questions


@dataclass(frozen=True)
class AblationRow:
    """One variant. `seeds` is its number of runs."""

    name: str
    seeds: int
    overall: AblationCell
    by_answer_type: dict[str, AblationCell]


@dataclass(frozen=True)
class AblationTable:
    metric: str
    rows: list[AblationRow]


def compute_ablation_table(
    dataset: Dataset, runs: Mapping[str, Sequence[Sequence[str]]]
) -> AblationTable:
    """Compare each variant with the first. `runs` maps its name to one answer list per seed."""
    if not runs or not all(runs.values()):
        raise VkmnError("A row of the table has no results. Give at least one for each name.")
    metric, *other_metrics = sorted(
        {choose_metric(dataset, a) for seeds in runs.values() for a in seeds}
    )
    if other_metrics:
        raise VkmnError(
            f"Some results are scored by {metric} and some by {other_metrics[0]}. "
            "Give results of the same task."
        )
    scores = {name: [counted_scores(dataset, a) for a in seeds] for name, seeds in runs.items()}
    baseline_seeds = next(iter(scores.values()))
    scored_indices = list(baseline_seeds[0])
    if not scored_indices:
        raise VkmnError(f"No question of {dataset.path} counts for {metric}. Use more questions.")
    groups = group_by_answer_type(dataset, scored_indices)
    rows = [
        AblationRow(
            name,
            len(seeds),
            _compute_cell(seeds, baseline_seeds, scored_indices),
            {
                group: _compute_cell(seeds, baseline_seeds, indices)
                for group, indices in groups.items()
            },
        )
        for name, seeds in scores.items()
    ]
    return AblationTable(metric.value, rows)


def _compute_cell(
    seeds: Sequence[_ScoresByIndex],
    baseline_seeds: Sequence[_ScoresByIndex],
    indices: Sequence[int],
) -> AblationCell:
    accuracies = [fmean(seed[i] for i in indices) for seed in seeds]
    difference = interval = None
    if seeds is not baseline_seeds:
        estimate = difference_interval(
            _average_over_seeds(seeds, indices), _average_over_seeds(baseline_seeds, indices)
        )
        difference = to_percent(estimate.mean)
        interval = (
            (to_percent(estimate.low), to_percent(estimate.high)) if len(indices) > 1 else None
        )
    deviation = to_percent(stdev(accuracies)) if len(seeds) > 1 else None
    return AblationCell(
        len(indices), to_percent(fmean(accuracies)), deviation, difference, interval
    )


def _average_over_seeds(seeds: Sequence[_ScoresByIndex], indices: Sequence[int]) -> list[float]:
    return [fmean(seed[i] for seed in seeds) for i in indices]
