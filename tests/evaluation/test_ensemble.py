from pathlib import Path

import pytest

from vkmn.datasets import Dataset, Example, Format
from vkmn.evaluation.ensemble import combine
from vkmn.utils.errors import VkmnError


def combine_scores(scores, weights=None, choices=()):
    dataset = Dataset(Path("q"), Format.TABLE, (Example(id=0, question="?", choices=choices),))
    (prediction,) = combine(dataset, [[model_scores] for model_scores in scores], weights)
    return prediction.answer, round(prediction.confidence, 6)


@pytest.mark.parametrize(
    ("scores", "weights", "expected"),
    [
        ([{"mug": 0.6, "jug": 0.4}, {"jug": 0.7, "mug": 0.3}], None, ("jug", 0.55)),
        ([{"mug": 0.6, "jug": 0.4}, {"jug": 0.7, "mug": 0.3}], [3, 1], ("mug", 0.525)),
        ([{"2": 0.3, "3": 0.7}, {"Two.": 0.6, "4": 0.4}], None, ("Two.", 0.45)),
        ([{"A": 0.3, "+": 0.3, "B": 0.4}], None, ("B", 0.4)),
        ([{"mug": 1}, {"jug": 1}], None, ("mug", 0.5)),
        ([{}, {"jug": 0.8}], None, ("jug", 0.8)),
        ([{}, {"jug": 0.8}], [1, 0], ("", 0)),
    ],
)
def test_combine_selects_highest_weighted_mean(scores, weights, expected):
    assert combine_scores(scores, weights) == expected


def test_multiple_choice_answer_is_exact_choice_string():
    assert combine_scores([{"mug": 0.2, "cat": 0.8}, {"cat": 1}], choices=("A Mug", "jug")) == (
        "A Mug",
        0.1,
    )
    assert combine_scores([{"2": 0.3, "two": 0.3, "3": 0.4}], choices=("2", "two", "3")) == (
        "3",
        0.4,
    )
    with pytest.raises(VkmnError, match="--open-ended"):
        combine_scores([{"cat": 1}], choices=("mug", "jug"))


@pytest.mark.parametrize("weights", [[1], [0, 0], [2, -1], [1, float("nan")], [1, float("inf")]])
def test_invalid_weights_are_rejected(weights):
    with pytest.raises(VkmnError, match="weights"):
        combine_scores([{"mug": 1}, {"jug": 1}], weights)
