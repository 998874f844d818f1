from statistics import fmean

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vkmn.evaluation.metrics import (
    score_direct_answer,
    score_exact_match,
    score_multiple_choice,
    score_vqa_accuracy,
)

deterministic = settings(derandomize=True, database=None, max_examples=60, deadline=None)
tokens = st.sampled_from(["a", "The", "two", "2", "dog", "dogs", "É", " ", "\t", ".", ",", "-"])
texts = st.lists(tokens, max_size=4).map("".join)
colors = st.sampled_from(["red", "blue", "green"])


@pytest.mark.parametrize(("matches", "score"), list(enumerate([0, 0.3, 0.6, 0.9] + [1] * 7)))
def test_vqa_accuracy_depends_on_match_count(matches, score):
    assert score_vqa_accuracy("red", ["red"] * matches + ["blue"] * (10 - matches)) == score


def test_unanimous_labels_are_only_trimmed():
    assert score_vqa_accuracy("Yes", ["yes"] * 10) == 0
    assert score_vqa_accuracy("two", ["2"] * 10) == 0
    assert score_vqa_accuracy("Yes", ["yes"] * 9 + ["yes\n"]) == 0
    assert score_vqa_accuracy(" yes\n", ["yes"] * 10) == 1


def test_differing_labels_enable_normalization():
    assert score_vqa_accuracy("Yes", ["yes"] * 9 + ["no"]) == 1
    assert score_vqa_accuracy("Two.", ["2", "two", "the two"] + ["3"] * 7) == 0.9


@pytest.mark.parametrize(
    ("answer", "label", "exact", "ignoring_plurals"),
    [
        ("kite", "A Kite.", 1, 1),
        ("Two", "2", 1, 1),
        ("cafe\u0301’s", "Café's", 1, 1),
        ("kites", "a kite", 0, 1),
        ("traffic light", "traffic lights", 0, 1),
        ("person", "people", 0, 1),
        ("cat", "dog", 0, 0),
        ("a.", "A", 1, 1),
        ("the", "A", 0, 0),
        ("", "a", 0, 0),
        ("-", "+", 0, 0),
        ("B-", "B+", 0, 0),
        ("B", "B-", 0, 0),
        ("C", "C++", 0, 0),
        ("12", "-12", 0, 0),
        ("$3", "-$3", 0, 0),
        ("275", "2,75", 0, 0),
        ("<4", ">4", 0, 0),
        ("3-4", "3/4", 0, 0),
        ("vitamin", "vitamin A", 0, 0),
        ("7", "A-7", 0, 0),
        ("−12", "-12", 1, 1),
        ("1250", "1,250", 1, 1),
        ("< 4", "<4", 1, 1),
        ("b+.", "B+", 1, 1),
        ("t shirt", "T-shirt", 1, 1),
        ("usa", "U.S.A", 1, 1),
        ("3 - 4", "3-4", 1, 1),
    ],
)
def test_exact_match_normalizes_and_optionally_ignores_plurals(
    answer, label, exact, ignoring_plurals
):
    assert score_exact_match(answer, label) == exact
    assert score_exact_match(answer, label, ignore_plurals=True) == ignoring_plurals


def test_labels_that_normalize_to_empty_remain_distinct():
    labels = ["a"] * 9 + ["b"]
    assert [score_vqa_accuracy(answer, labels) for answer in ["A", "the", "?", ""]] == [1, 0, 0, 0]


def test_aokvqa_uses_no_normalization_or_leave_one_out():
    labels = ["red"] * 3 + ["blue"] * 2 + ["green"] * 5
    assert [score_direct_answer(answer, labels) for answer in ["red", "blue", "Red"]] == [
        1,
        2 / 3,
        0,
    ]
    assert [score_multiple_choice(answer, "red") for answer in ["red", "Red", ""]] == [1, 0, 0]


@deterministic
@given(colors, st.lists(colors, min_size=10, max_size=10))
def test_vqa_accuracy_equals_leave_one_out_mean(answer, labels):
    subsets = [labels[:n] + labels[n + 1 :] for n in range(10)]
    expected = fmean(min(1, subset.count(answer) / 3) for subset in subsets)
    assert score_vqa_accuracy(answer, labels) == pytest.approx(expected)


@deterministic
@given(texts, st.lists(texts, min_size=10, max_size=10))
def test_score_ignores_label_order_and_never_drops_when_ignoring_plurals(answer, labels):
    score = score_vqa_accuracy(answer, labels)
    assert score == score_vqa_accuracy(answer, labels[::-1])
    assert 0 <= score <= score_vqa_accuracy(answer, labels, ignore_plurals=True) <= 1


@deterministic
@given(texts)
def test_label_scores_one_and_empty_answer_scores_zero(label):
    assert (
        score_exact_match(label, label)
        == score_vqa_accuracy(label, [label] * 10)
        == bool(label.strip())
    )
    assert score_exact_match("", label) == score_vqa_accuracy(" ", [label] * 10) == 0
