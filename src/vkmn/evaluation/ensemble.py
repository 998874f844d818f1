"""An ensemble: the weighted mean of several models' probabilities."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache

from vkmn.datasets import Dataset, Example, Prediction
from vkmn.datasets.normalization import normalize_vqa_answer
from vkmn.inputs.text import normalize_text
from vkmn.utils.errors import VkmnError

AnswerScores = Mapping[str, float]


def combine(
    dataset: Dataset,
    models: Sequence[Sequence[AnswerScores]],
    weights: Sequence[float] | None = None,
) -> list[Prediction]:
    """Return the most probable answer to each question, or "" if every model skipped it.

    `models` has one sequence of scores per model, in example order. `weights` default to 1.
    """
    weights = [1.0] * len(models) if weights is None else weights
    if len(weights) != len(models):
        raise VkmnError(
            f"There are {len(weights)} weights for {len(models)} files. Give one weight per file."
        )
    if not 0 < sum(weights) < math.inf or min(weights) < 0:
        raise VkmnError(f"Invalid weights {list(weights)}. Give finite numbers >= 0, not all 0.")
    return [
        _select_best_answer(example, _compute_weighted_mean(scores, weights))
        for example, *scores in zip(dataset.examples, *models, strict=True)
    ]


def _compute_weighted_mean(
    scores: Sequence[AnswerScores], weights: Sequence[float]
) -> AnswerScores:
    """Return the mean probability of each answer string, over the models that answered."""
    weighted_scores = [
        (model_scores, weight)
        for model_scores, weight in zip(scores, weights, strict=True)
        if model_scores and weight
    ]
    total_weight = sum(weight for _, weight in weighted_scores)
    mean_scores: dict[str, float] = defaultdict(float)
    for model_scores, weight in weighted_scores:
        for answer, probability in model_scores.items():
            mean_scores[answer] += probability * weight / total_weight
    return mean_scores


def _select_best_answer(example: Example, mean_scores: AnswerScores) -> Prediction:
    if not mean_scores:
        return Prediction("")
    groups: dict[str, dict[str, float]] = defaultdict(dict)
    for answer, probability in mean_scores.items():
        key = (
            _match_choice(answer, example.choices)
            if example.choices
            else _compute_grouping_key(answer)
        )
        if key is not None:
            groups[key][answer] = probability
    if not groups:
        raise VkmnError(
            f"No answer to question {example.id!r} is one of its choices. "
            "If the models answered without the choices, add --open-ended."
        )
    key, spellings = max(groups.items(), key=lambda group: sum(group[1].values()))
    answer = key if example.choices else max(spellings, key=spellings.__getitem__)
    return Prediction(answer, min(1.0, sum(spellings.values())))


def _match_choice(answer: str, choices: Sequence[str]) -> str | None:
    if answer in choices:  # two choices, such as `2` and `two`, may normalize to one key
        return answer
    return next(
        (
            choice
            for choice in choices
            if _compute_grouping_key(choice) == _compute_grouping_key(answer)
        ),
        None,
    )


@lru_cache(maxsize=1 << 16)
def _compute_grouping_key(answer: str) -> str:
    """Return the normalized answer. `A` and `+` normalize to "" but must remain distinct."""
    return normalize_vqa_answer(normalize_text(answer)) or normalize_text(answer)
