import json

import numpy as np
import pytest

from vkmn.datasets import read_dataset
from vkmn.datasets.scores import read_scores, write_scores
from vkmn.utils.errors import VkmnError


@pytest.fixture
def dataset(write_vqa_file):
    return read_dataset(write_vqa_file())


def test_scores_round_trip_in_dataset_order(dataset, tmp_path, write_file):
    write_scores(dataset, [{"mug": np.float32(0.75), "café": 0.25}, {}], tmp_path / "s.json")
    document = json.loads((tmp_path / "s.json").read_text())
    assert document[1] == {"question_id": 421, "scores": {}}
    assert read_scores(write_file("s.json", document[::-1]), dataset) == [
        {"mug": 0.75, "café": 0.25},
        {},
    ]


def test_results_file_answers_have_probability_one(dataset, write_file):
    results = [{"question_id": 420, "answer": "mug"}, {"question_id": 421, "answer": ""}]
    for path in (
        write_file("r.json", results),
        write_file("r.csv", "question_id,answer\n420,mug\n421,"),
    ):
        assert read_scores(path, dataset) == [{"mug": 1.0}, {}]


@pytest.mark.parametrize(
    ("ids", "score", "expected_message"),
    [
        ([420], 1, "no scores for questions 421"),
        ([420, 421, 7], 1, "not in .*: 7"),
        ([420, 421, "421"], 1, "duplicate question ids: 421"),
        *(([420, 421], p, "not a file of probabilities") for p in (-0.1, 7.5, float("nan"))),
    ],
)
def test_invalid_scores_file_raises(dataset, write_file, ids, score, expected_message):
    path = write_file("s.json", [{"question_id": key, "scores": {"mug": score}} for key in ids])
    with pytest.raises(VkmnError, match=expected_message):
        read_scores(path, dataset)


def test_write_scores_rejects_input_or_non_json_path(dataset, tmp_path):
    for output_path, expected_message in (
        (dataset.path, "is an input"),
        (tmp_path / "s.csv", "End its name"),
    ):
        with pytest.raises(VkmnError, match=expected_message):
            write_scores(dataset, [{}, {}], output_path)
