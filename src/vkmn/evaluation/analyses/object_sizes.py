"""Compares two models by the size of the object asked about, as in the paper's appendix."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import TYPE_CHECKING

from vkmn.datasets import Dataset
from vkmn.evaluation.analyses.mentions import find_phrase, tokenize_phrase
from vkmn.evaluation.comparison import AccuracyDifference, compare_answers, to_percent
from vkmn.evaluation.scoring import choose_metric, counted_scores
from vkmn.utils.errors import VkmnError

if TYPE_CHECKING:
    from vkmn.encoders.detr import Detection

SIZE_GROUP_COUNT = 5


@dataclass(frozen=True)
class SizeGroup:
    """Questions whose objects cover from `smallest` to `largest` percent of the image."""

    smallest: float
    largest: float
    overall: AccuracyDifference
    by_answer_type: dict[str, AccuracyDifference]


@dataclass(frozen=True)
class ObjectSizeReport:
    metric: str
    questions: int  # scored questions on the sampled images
    kept: int  # those whose question or answer names a detected object
    groups: list[SizeGroup]  # smallest first


def compute_target_area(question: str, answer: str, objects: Sequence[Detection]) -> float | None:
    """Return the mean area of the first object named in `question`, else in `answer`, or None."""
    areas = defaultdict(list)
    for detection in objects:
        areas[tokenize_phrase(detection.name)].append(detection.area)
    for text in map(tokenize_phrase, (question, answer)):
        starts = {name: start for name in areas if (start := find_phrase(name, text)) is not None}
        if starts:
            return fmean(areas[min(starts, key=starts.__getitem__)])
    return None


def compare_by_object_size(
    dataset: Dataset,
    objects: Mapping[int, Sequence[Detection]],
    first: Sequence[str],
    second: Sequence[str],
) -> ObjectSizeReport:
    """Compare `first` with `second` on the examples in `objects`, which is keyed by index."""
    scored_indices = [i for i in counted_scores(dataset, first) if i in objects]
    sizes = {
        i: size
        for i in scored_indices
        if (size := compute_target_area(dataset.examples[i].question, first[i], objects[i]))
        is not None
    }
    if len(sizes) < SIZE_GROUP_COUNT:
        raise VkmnError(
            f"A detected object is named in {len(sizes)} of {len(scored_indices):,} questions or "
            f"their answers, too few for {SIZE_GROUP_COUNT} groups. Use more photos."
        )
    ranked = sorted(sizes, key=sizes.__getitem__)
    groups = []
    for group_index in range(SIZE_GROUP_COUNT):
        start = group_index * len(ranked) // SIZE_GROUP_COUNT
        stop = (group_index + 1) * len(ranked) // SIZE_GROUP_COUNT
        group = ranked[start:stop]
        comparison = compare_answers(dataset, first, second, indices=group)
        smallest, largest = to_percent(sizes[group[0]]), to_percent(sizes[group[-1]])
        groups.append(SizeGroup(smallest, largest, comparison.overall, comparison.by_answer_type))
    return ObjectSizeReport(
        choose_metric(dataset, first).value, len(scored_indices), len(ranked), groups
    )
