import json
from pathlib import Path

import pytest

from vkmn.datasets import Dataset, Example, Format
from vkmn.evaluation import Accuracy, compute_question_scores, counted_scores, evaluate
from vkmn.evaluation.report import get_answer_type
from vkmn.utils.errors import VkmnError


def create_dataset(*labels, format=Format.TABLE):
    examples = tuple(Example(id=n, question="What?", **fields) for n, fields in enumerate(labels))
    return Dataset(Path("questions"), format, examples)


def test_single_label_data_uses_exact_match():
    dataset = create_dataset(
        {"answers": ("Yes",)}, {"answers": ("two",)}, {"answers": ("kites",)}, {}
    )
    answers = ["yes", "2", "kite", "mug"]
    assert compute_question_scores(dataset, answers) == [1, 1, 0, 0]
    assert compute_question_scores(dataset, answers, ignore_plurals=True) == [1, 1, 1, 0]
    assert counted_scores(dataset, answers) == {0: 1, 1: 1, 2: 0}
    assert json.loads(json.dumps(evaluate(dataset, answers).as_dict())) == {
        "accuracy": 66.67,
        "count": 3,
        "metric": "exact_match",
        "accuracy_ignoring_plurals": 100,
        "left_out": 1,
        "by_answer_type": {
            "number": {"accuracy": 100, "count": 1},
            "other": {"accuracy": 0, "count": 1},
            "yes/no": {"accuracy": 100, "count": 1},
        },
    }


def test_multi_label_data_uses_vqa_accuracy_and_annotated_types():
    label = {"answers": ("2",) * 2 + ("3",) * 8, "answer_type": "other", "question_type": "what"}
    report = evaluate(create_dataset(label, label, format=Format.VQA), ["two", "3"])
    assert (report.accuracy, report.metric) == (80, "vqa_accuracy")
    assert "a013f00" in report.as_dict()["metric_variant"]
    assert report.by_answer_type == {"other": Accuracy(80, 2)}
    assert report.by_question_type == {"what": Accuracy(80, 2)}
    assert "accuracy_ignoring_plurals" not in report.as_dict()


def test_aokvqa_metric_is_inferred_from_answers():
    label = {"choices": ("tea", "ink"), "correct_choice": "tea", "answers": ("tea", "chai", "chai")}
    dataset = create_dataset(label, label | {"difficult": True}, format=Format.AOKVQA)
    reports = [
        evaluate(dataset, ["tea", ""]),
        evaluate(dataset, ["chai", "tea"]),
        evaluate(dataset.without_choices(), ["tea", "tea"]),
    ]
    assert [(report.metric, report.accuracy, report.count) for report in reports] == [
        ("aokvqa_multiple_choice", 50, 2),
        ("aokvqa_direct_answer", 66.67, 1),
        ("aokvqa_direct_answer", 33.33, 1),
    ]


@pytest.mark.parametrize(
    ("label", "expected"),
    [("No.", "yes/no"), ("twenty-one", "number"), ("3.5", "number"), ("2 dogs", "other")],
)
def test_answer_types_are_derived_from_the_label(label, expected):
    assert get_answer_type(Example(id=0, question="What?", answers=(label,))) == expected


@pytest.mark.parametrize(
    ("dataset", "answers", "message"),
    [
        (create_dataset({}), ["x"], "no answers to score against. Add an answer column"),
        (create_dataset({}, format=Format.VQA), ["x"], "annotations file"),
        (create_dataset({"answers": ("x",)}), ["x", "y"], "2 answers to the 1 questions"),
        (
            create_dataset({"answers": ("x",), "difficult": True}, format=Format.AOKVQA),
            ["x"],
            "counts",
        ),
    ],
)
def test_unscorable_input_is_rejected(dataset, answers, message):
    with pytest.raises(VkmnError, match=message):
        evaluate(dataset, answers)


def test_fvqa_reports_top_1_and_top_3():
    dataset = create_dataset(*[{"answers": ("a kite",)}] * 4, {}, format=Format.FVQA)
    answers = ["Kites", "mug", "mug", "mug", "mug"]
    alternatives = [[], ["jug", "kite"], ["jug", "cup", "kite"], ["mugs", "jug", "kite"], []]
    report = evaluate(dataset, answers, alternatives)
    assert (report.accuracy, report.top_1, report.top_3) == (0, 25, 75)
    assert (evaluate(dataset, answers).top_1, evaluate(dataset, answers).top_3) == (25, None)
    with pytest.raises(VkmnError, match="1 lists of alternatives to 5 answers"):
        evaluate(dataset, answers, [[]])


def test_alternatives_are_ignored_for_multi_label_data():
    dataset = create_dataset({"answers": ("kite",) * 10}, format=Format.VQA)
    assert evaluate(dataset, ["mug"], [["kite"]]) == evaluate(dataset, ["mug"])
