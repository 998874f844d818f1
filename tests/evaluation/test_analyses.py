from pathlib import Path

import pytest

from vkmn.datasets import Dataset, Example, Format, ImageDirectory
from vkmn.encoders.detr import Detection
from vkmn.evaluation.analyses.ablation import AblationCell, compute_ablation_table
from vkmn.evaluation.analyses.answer_sources import SourceCounts, count_answer_sources
from vkmn.evaluation.analyses.mentions import find_phrase, tokenize_phrase
from vkmn.evaluation.analyses.object_sizes import compare_by_object_size, compute_target_area
from vkmn.evaluation.sampling import sample_dataset_images
from vkmn.knowledge.facts import Fact
from vkmn.utils.errors import VkmnError


def create_dataset(*labels, question="What is it?"):
    examples = [
        Example(id=n, question=question, image=f"{n // 2}.jpg", answers=(label,) if label else ())
        for n, label in enumerate(labels)
    ]
    return Dataset(Path("q.csv"), Format.TABLE, tuple(examples))


def create_detection(name, area):
    return Detection(name, 0.9, (0, 0, area, 1))


def test_smaller_sample_is_prefix_of_larger(tmp_path):
    dataset, image_directory = create_dataset(*"x" * 40), ImageDirectory(tmp_path)
    small_sample = sample_dataset_images(dataset, image_directory, 5)
    full_sample = sample_dataset_images(dataset, image_directory)
    assert list(small_sample) == list(full_sample)[:5] != sorted(full_sample)[:5]
    assert len(full_sample) == len(sample_dataset_images(dataset, image_directory, 99)) == 20
    assert full_sample[tmp_path / "3.jpg"] == [6, 7]
    reversed_dataset = Dataset(dataset.path, dataset.format, dataset.examples[::-1])
    assert list(sample_dataset_images(reversed_dataset, image_directory, 5)) == list(small_sample)


@pytest.mark.parametrize(
    ("phrase", "expected_start"),
    [("2", 0), ("person", 1), ("A hot dog", 3), ("dogs hot", None), ("eat", 2), ("do", None)],
)
def test_find_phrase_matches_whole_words(phrase, expected_start):
    assert (
        find_phrase(tokenize_phrase(phrase), tokenize_phrase("Two people eating the hot dogs."))
        == expected_start
    )


def test_ablation_has_mean_deviation_and_paired_difference():
    dataset = create_dataset("mug", "jug", "cup", "yes", "")
    full = [["mug", "jug", "cup", "yes", ""], ["mug", "jug", "x", "no", ""]]
    table = compute_ablation_table(dataset, {"full": full, "blind": [["x", "x", "x", "yes", ""]]})
    first, second = table.rows
    assert (first.name, first.seeds, second.seeds) == ("full", 2, 1)
    assert first.overall == AblationCell(4, 75, 35.36, None, None)
    assert (second.overall.mean, second.overall.difference) == (25, -50)
    # The differences are -1, -1 and -0.5. A resample is all -0.5 with probability 1/27 > 2.5%.
    assert second.by_answer_type == {
        "other": AblationCell(3, 0, None, -83.33, (-100, -50)),
        "yes/no": AblationCell(1, 100, None, 50, None),
    }


def test_ablation_rejects_mixed_tasks():
    example = Example(id=0, question="Q?", choices=("a", "b"), correct_choice="a", answers=("a",))
    dataset = Dataset(Path("q.json"), Format.AOKVQA, (example,))
    with pytest.raises(VkmnError, match="same task"):
        compute_ablation_table(dataset, {"chosen": [["a"]], "direct": [["c"]]})


def test_answer_sources_count_caption_and_knowledge_base_matches():
    dataset = create_dataset("kites", "beach", "tail", "red", "2", "", "kite")
    captions = dict.fromkeys(range(6), "Two kites over a beach.")
    facts = [Fact("kite", "UsedFor", "red toy", ""), Fact("the", "has", "tail", "")]
    predicted = ["used for", "", "kite", "kite", "3", "kite", "kite"]
    report = count_answer_sources(dataset, captions, facts, predicted)
    assert report.right.overall == SourceCounts(count=5, caption=3, base=2, both=1, neither=1)
    assert report.right.by_answer_type == {
        "number": SourceCounts(1, 1, 0, 0, 0),
        "other": SourceCounts(4, 2, 2, 1, 1),
    }
    assert report.predicted.overall == SourceCounts(count=5, caption=2, base=3, both=2, neither=2)


@pytest.mark.parametrize(
    ("question", "answer", "expected_area"),
    [
        ("What are the dogs doing?", "running", 0.2),
        ("What is this?", "a dog", 0.2),
        ("What is on the hot dog?", "dog", 0.5),
        ("Who holds the dog near the people?", "person", 0.2),
        ("Is it hot?", "yes", None),
    ],
)
def test_target_area_uses_first_named_object(question, answer, expected_area):
    objects = [
        create_detection("person", 0.9),
        create_detection("dog", 0.1),
        create_detection("dog", 0.3),
        create_detection("hot dog", 0.5),
    ]
    assert compute_target_area(question, answer, objects) == pytest.approx(expected_area)


def test_object_sizes_form_five_equal_groups():
    dataset = create_dataset(*["red", "yes"] * 6, question="Cup?")
    objects = {i: [create_detection("cup", (10 - i) / 10)] for i in range(10)} | {
        10: [create_detection("cat", 1)]
    }
    report = compare_by_object_size(dataset, objects, ["red", "yes"] * 2 + ["x"] * 8, ["red"] * 12)
    assert (report.questions, report.kept) == (11, 10)
    spans = [(group.smallest, group.largest) for group in report.groups]
    assert spans == [(10, 20), (30, 40), (50, 60), (70, 80), (90, 100)]
    assert [group.overall.difference for group in report.groups] == [-50, -50, -50, 50, 50]
    largest = report.groups[-1].by_answer_type["yes/no"]
    assert (largest.count, largest.first, largest.second) == (1, 100, 0)


def test_object_sizes_require_one_question_per_group():
    with pytest.raises(VkmnError, match="named in 1 of 1 questions"):
        compare_by_object_size(
            create_dataset("cup"), {0: [create_detection("cup", 1)]}, ["cup"], ["cup"]
        )
