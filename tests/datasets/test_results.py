import csv
import json

import pytest

from vkmn.datasets import Prediction, check_results_path, read_dataset, read_results, write_results
from vkmn.datasets.results import read_predictions
from vkmn.utils.errors import VkmnError

QUESTIONS_CSV = "image,question,Answer,fact,note\na.jpg,Who?,Ann,mine,x\nb.jpg,Why?,tea,,y\n"
PREDICTIONS = [Prediction("Zoë", 0.9312, "mug, maker, Zoë"), Prediction("")]


def read_rows(path):
    return list(csv.reader(path.read_text(encoding="utf-8-sig").splitlines()))


@pytest.fixture
def table_dataset(write_file):
    return read_dataset(write_file("q.csv", QUESTIONS_CSV))


@pytest.mark.parametrize("name", ["out.json", "out.csv", "out.TSV"])
@pytest.mark.parametrize("answer", ["Zoë", "-5", "=1", 'a "b",\tc\nd'])
def test_results_round_trip(table_dataset, write_vqa_file, tmp_path, name, answer):
    for dataset in [table_dataset, read_dataset(write_vqa_file())]:
        write_results(dataset, [Prediction(answer), Prediction("")], tmp_path / name)
        assert read_results(tmp_path / name, dataset) == [answer, ""]


def test_json_output_uses_vqa_results_format(table_dataset, tmp_path):
    write_results(table_dataset, PREDICTIONS, tmp_path / "out.json")
    assert json.loads((tmp_path / "out.json").read_text()) == [
        {"question_id": 0, "answer": "Zoë"},
        {"question_id": 1, "answer": ""},
    ]


def test_table_output_preserves_input_columns(table_dataset, tmp_path):
    write_results(table_dataset, PREDICTIONS, tmp_path / "out.csv")
    header, first_row, _ = read_rows(tmp_path / "out.csv")
    assert header[:5] == ["image", "question", "expected_answer", "earlier_fact", "note"]
    assert header[5:8] == ["answer", "confidence", "fact"]
    assert header[8:] == ["things", "operation", "reason_code", "closest"]
    assert first_row[:8] == ["a.jpg", "Who?", "Ann", "mine", "x", "Zoë", "0.931", "mug, maker, Zoë"]


def test_things_operation_and_reason_code_round_trip_as_text(table_dataset, tmp_path):
    prediction = Prediction("2", 0.5, "", ("=A1", "V-2"), "=price 9 < 20", "computed", "Urn 40%")
    write_results(table_dataset, [prediction, Prediction("")], tmp_path / "out.csv")
    assert read_rows(tmp_path / "out.csv")[1][-4:-1] == ["'=A1; V-2", "'=price 9 < 20", "computed"]
    assert read_predictions(tmp_path / "out.csv", table_dataset) == [prediction, Prediction("")]


def test_overlong_things_cell_is_truncated_between_ids(table_dataset, tmp_path):
    ids = tuple(f"V-{number}" for number in range(5000))
    write_results(
        table_dataset, [Prediction("5000", things=ids), Prediction("")], tmp_path / "out.csv"
    )
    *retained_ids, marker = read_predictions(tmp_path / "out.csv", table_dataset)[0].things
    assert (tuple(retained_ids), marker) == (ids[: len(retained_ids)], "…")


def test_results_read_as_dataset_preserve_labels(table_dataset, tmp_path):
    dataset = table_dataset
    for name in ["1.csv", "2.csv", "3.csv"]:
        write_results(dataset, PREDICTIONS, tmp_path / name)
        dataset = read_dataset(tmp_path / name)
        assert dataset.examples == table_dataset.examples
    header = read_rows(dataset.path)[0]
    assert len(set(header)) == len(header) == 5 + 3 * 7


def test_vqa_dataset_is_written_as_table(write_vqa_file, tmp_path):
    write_results(read_dataset(write_vqa_file()), PREDICTIONS, tmp_path / "out.csv")
    header, first_row, _ = read_rows(tmp_path / "out.csv")
    assert header[:5] == ["question_id", "image_id", "question", "expected_answer", "answer"]
    assert first_row[:5] == ["420", "42", "What is this?", "mug", "Zoë"]


@pytest.mark.parametrize(
    ("has_choices", "answer", "task"),
    [(True, "b", "multiple_choice"), (True, "c", "direct_answer"), (False, "b", "direct_answer")],
)
def test_aokvqa_results_are_keyed_by_id_and_task(
    write_aokvqa_file, tmp_path, has_choices, answer, task
):
    dataset, output_path = read_dataset(write_aokvqa_file()), tmp_path / "out.json"
    dataset = dataset if has_choices else dataset.without_choices()
    write_results(dataset, [Prediction(answer)], output_path)
    assert json.loads(output_path.read_text()) == {"x7": {task: answer}}
    assert read_results(output_path, dataset) == [answer]


def test_aokvqa_task_is_selected_by_dataset_choices(write_aokvqa_file, write_file):
    dataset = read_dataset(write_aokvqa_file())
    results_path = write_file("both.json", {"x7": {"multiple_choice": "a", "direct_answer": "c"}})
    assert read_results(results_path, dataset) == ["a"]
    assert read_results(results_path, dataset.without_choices()) == ["c"]
    with pytest.raises(VkmnError, match="no direct answers"):
        read_results(
            write_file("one.json", {"x7": {"multiple_choice": "a"}}), dataset.without_choices()
        )


def test_results_are_returned_in_dataset_order(table_dataset, write_file):
    results = [{"question_id": "1", "answer": 2}, {"question_id": 0, "answer": "Ann"}]
    assert read_results(write_file("r.json", results), table_dataset) == ["Ann", "2"]


@pytest.mark.parametrize(
    ("ids", "expected_message"),
    [
        ([0], "no answer to questions 1"),
        ([0, 1, 1], "duplicate question ids: 1"),
        (range(7), "not in .*: 2, 3, 4 and 2 more"),
    ],
)
def test_mismatched_ids_raise(table_dataset, write_file, ids, expected_message):
    with pytest.raises(VkmnError, match=expected_message):
        read_results(
            write_file("r.json", [{"question_id": n, "answer": "x"} for n in ids]), table_dataset
        )


@pytest.mark.parametrize(
    "results",
    [
        "image,question,answer\nc.jpg,Why?,3\nb.jpg,Who?,2\na.jpg,Who?,1\n",
        "question,expected_answer,answer\nWho?,Bo,2\nWho?,Ann,1\nWhy?,tea,3\n",
        "image,question,answer\nx/a.jpg,Who?,1\nx/b.jpg,Who?,2\nx/c.jpg,Why?,3\n",
        "image,expected_answer,answer\nb.jpg,old label,2\na.jpg,Ann,1\nc.jpg,tea,3\n",
    ],
)
def test_table_without_ids_is_aligned_by_its_cells(repeated_dataset, write_file, results):
    assert read_results(write_file("r.csv", results), repeated_dataset) == ["1", "2", "3"]


@pytest.mark.parametrize(
    ("results", "expected_message"),
    [
        ("question,answer\nWhy?,3\nWho?,2\nWho?,1\n", "cannot be matched"),
        ("image,answer\nb.jpg,2\na.jpg,1\nrenamed.jpg,3\n", "cannot be matched"),
        ("question,answer\nWho?,1\nWho?,2\nWhen?,3\n", "row 4: this is not question 2"),
    ],
)
def test_unmatched_table_rows_raise(repeated_dataset, write_file, results, expected_message):
    with pytest.raises(VkmnError, match=expected_message):
        read_results(write_file("r.csv", results), repeated_dataset)


@pytest.fixture
def repeated_dataset(write_file):
    rows = "a.jpg,Who?,Ann\nb.jpg,Who?,Bo\nc.jpg,Why?,tea\n"
    return read_dataset(write_file("q.csv", f"image,question,answer\n{rows}"))


@pytest.mark.parametrize(
    ("name", "expected_message"),
    [
        ("out.txt", "End its name with"),
        ("missing/out.json", "does not exist"),
        ("directory.csv", "is a directory"),
        ("val_questions.json", "is an input"),
        ("val_annotations.json", "is an input"),
    ],
)
def test_invalid_results_path_raises(write_vqa_file, tmp_path, name, expected_message):
    (tmp_path / "directory.csv").mkdir()
    with pytest.raises(VkmnError, match=expected_message):
        check_results_path(read_dataset(write_vqa_file()), tmp_path / name)
