import pytest

from vkmn.datasets import Example, Format, read_dataset
from vkmn.utils.errors import VkmnError


def test_id_defaults_to_row_index(write_file):
    dataset = read_dataset(
        write_file("q.csv", "Photo,Question,Answer\na.jpg,Who?,Ann\nb.jpg,Why?,\n")
    )
    assert dataset.format is Format.TABLE
    assert dataset.examples == (
        Example(id=0, image="a.jpg", question="Who?", answers=("Ann",)),
        Example(id=1, image="b.jpg", question="Why?"),
    )


@pytest.mark.parametrize(("name", "template"), [("q.json", "[%s, %s]"), ("q.jsonl", "%s\n%s\n")])
def test_json_records_are_read_as_table(write_file, name, template):
    record = '{"image": "a.jpg", "question": "How many?", "answer": 2, "choices": "1|2"}'
    dataset = read_dataset(write_file(name, template % (record, record)))
    assert dataset.examples[1] == Example(
        id=1, image="a.jpg", question="How many?", answers=("2",), choices=("1", "2")
    )


@pytest.mark.parametrize(("name", "template"), [("q.json", "[%s]"), ("q.jsonl", "%s\n")])
def test_choices_accept_json_list(write_file, name, template):
    record = '{"question": "Which?", "Choices": ["red, dark", "café", 1.50]}'
    [example] = read_dataset(write_file(name, template % record)).examples
    assert example.choices == ("red, dark", "café", "1.50")


def test_ids_are_parsed_as_integers_if_lossless(write_file):
    dataset = read_dataset(
        write_file("q.csv", "id,question\n7,Who?\n007,Why?\nq1,How?\n8.0,When?\n")
    )
    assert [example.id for example in dataset.examples] == [7, "007", "q1", 8]


def test_fact_columns_are_read_without_images(write_file):
    text = "question,fact_subject,fact_relation,fact_object\nWho?,mug,maker,Ann\nWhy?,,,\n"
    first, second = read_dataset(write_file("q.csv", text)).examples
    assert (first.fact, second.fact) == (("mug", "maker", "Ann"), None)
    assert not first.has_image


@pytest.mark.parametrize(
    ("cell", "expected"), [("42", ("", 42)), ("42.0", ("", 42)), ("a.jpg", ("a.jpg", None))]
)
def test_image_id_column_accepts_coco_ids_or_filenames(write_file, cell, expected):
    [example] = read_dataset(write_file("q.csv", f"image_id,question\n{cell},Who?\n")).examples
    assert (example.image, example.image_id) == expected


def test_answer_types_are_normalized(write_file):
    dataset = read_dataset(write_file("q.csv", "question,answer_type\nWho?,other\nWhy?,Other.\n"))
    assert {example.answer_type for example in dataset.examples} == {"other"}


@pytest.mark.parametrize(
    "cell", ["red|navy", "red; navy", '"red, navy"', '"[""red"", ""navy""]"', "\"['red', 'navy']\""]
)
def test_choices_accept_delimiters_and_list_literals(write_file, cell):
    dataset = read_dataset(write_file("q.csv", f"image,question,choices\na.jpg,Which?,{cell}\n"))
    assert dataset.examples[0].choices == ("red", "navy")


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("id,question\n1,Who?\n1,Why?\n", "row 3: the id 1 duplicates row 2"),
        ("image,question\na.jpg,Who?\nb.jpg,\n", "row 3: The question is empty"),
        ("image,query\na.jpg,Who?\n", "question"),
        ("image,question\n", "has no"),
        ("question,answer,Answer\nWho?,a,b\n", "several columns headed 'answer'"),
        ("question,choices\nWho?,[red navy]\n", "row 2: the choices are not a list"),
    ],
)
def test_invalid_table_raises_with_cause(write_file, text, expected_message):
    with pytest.raises(VkmnError, match=expected_message):
        read_dataset(write_file("q.csv", text))
