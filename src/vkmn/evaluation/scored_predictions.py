"""Per-question scores, with the gain from facts over the image-only answer."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from vkmn.datasets import Dataset, Example, Prediction
from vkmn.evaluation.scoring import counted_scores

if TYPE_CHECKING:  # scoring a results file needs no model
    from vkmn.pipeline.answer import Answer


@dataclass(frozen=True, slots=True)
class ScoredPrediction:
    """Scores are in [0, 1]. For a results file, `answer` and `image_only_score` are None."""

    example: Example
    prediction: Prediction
    answer: Answer | None
    score: float
    is_wrong: bool  # scores 0 even with plurals ignored, unlike `kites` for `kite`
    image_only_score: float | None  # of `answer.from_sight`; None if that is empty

    @property
    def is_abstention(self) -> bool:
        return self.prediction.answer == "unknown" and not self.prediction.fact

    @property
    def gain_from_facts(self) -> float:
        """`score` minus `image_only_score`, or 0 if that is None."""
        return 0 if self.image_only_score is None else self.score - self.image_only_score


def score_predictions(
    dataset: Dataset, predictions: Sequence[Prediction], answers: Sequence[Answer | None] = ()
) -> list[ScoredPrediction]:
    """Return one item per scored question. `answers`, if known, is parallel to `predictions`."""
    texts = [prediction.answer for prediction in predictions]
    scores, lenient_scores = (
        counted_scores(dataset, texts, ignore_plurals) for ignore_plurals in (False, True)
    )
    examples, answers = dataset.examples, answers or [None] * len(predictions)
    image_only_answers = [answer.from_sight if answer else "" for answer in answers]
    raw_scores = counted_scores(dataset, image_only_answers) if any(image_only_answers) else {}
    # An empty `from_sight` was not computed. Scoring it 0 would inflate `gain_from_facts`.
    image_only_scores = {
        index: score for index, score in raw_scores.items() if image_only_answers[index]
    }
    return [
        ScoredPrediction(
            examples[i],
            predictions[i],
            answers[i],
            score,
            not lenient_scores[i],
            image_only_scores.get(i),
        )
        for i, score in scores.items()
    ]


def group_predictions(
    scored_predictions: Iterable[ScoredPrediction],
    get_group_name: Callable[[ScoredPrediction], str],
) -> dict[str, list[ScoredPrediction]]:
    """Group by `get_group_name`, largest group first. Omit predictions whose name is empty."""
    groups = defaultdict(list)
    for scored in scored_predictions:
        groups[get_group_name(scored)].append(scored)
    groups.pop("", None)
    return dict(sorted(groups.items(), key=lambda group: -len(group[1])))


def select_most_confident(
    scored_predictions: Iterable[ScoredPrediction], count: int
) -> list[ScoredPrediction]:
    """Return the `count` most confident predictions, at most one per image, abstentions last."""
    first_by_image: dict[tuple[str, int | None] | int | str, ScoredPrediction] = {}
    for scored in sorted(
        scored_predictions, key=lambda s: (s.is_abstention, -(s.prediction.confidence or 0))
    ):
        example = scored.example
        first_by_image.setdefault(
            (example.image, example.image_id) if example.has_image else example.id, scored
        )
    return list(first_by_image.values())[:count]
