import pytest

from vkmn.datasets import Example, Format, ImageDirectory, read_dataset
from vkmn.utils.errors import VkmnError

FVQA_QUESTIONS = {
    "12": {
        "question": "What holds tea?",
        "answer": "a mug",
        "img_file": "ILSVRC2012_test_00000001.JPEG",
        "fact": ["conceptnet/e/1"],
        "fact_surface": "[[A mug]] is used to [[hold tea]]",
    }
}
VQA_QUESTION = {"question_id": 1, "image_id": 2, "question": "Who?"}


@pytest.mark.parametrize(
    ("questions", "annotations"),
    [
        ("OpenEnded_mscoco_val2014_questions.json", "mscoco_val2014_annotations.json"),
        ("MultipleChoice_mscoco_val2014_questions.json", "mscoco_val2014_annotations.json"),
        ("v2_OpenEnded_mscoco_val2014_questions.json", "v2_mscoco_val2014_annotations.json"),
        ("train_v2_questions.json", "train_v2_annotations.json"),
        ("questions.json", "annotations.json"),
    ],
)
def test_vqa_annotations_are_found_in_same_directory(write_vqa_file, questions, annotations):
    dataset = read_dataset(write_vqa_file(questions, annotations))
    assert dataset.format is Format.VQA
    assert dataset.examples[0] == Example(
        id=420,
        image_id=42,
        question="What is this?",
        answers=("mug",) * 10,
        answer_type="other",
        question_type="what",
    )


def test_vqa_v2_ignores_v1_annotations(write_vqa_file):
    path = write_vqa_file(
        "v2_OpenEnded_mscoco_val2014_questions.json", "mscoco_val2014_annotations.json"
    )
    assert not read_dataset(path).is_labeled


def test_vqa_reads_multiple_choices(write_vqa_file):
    dataset = read_dataset(write_vqa_file(multiple_choices=["mug", "red"]))
    assert dataset.examples[0].choices == ("mug", "red")
    assert dataset.without_choices().examples[0].choices == ()


@pytest.mark.parametrize("overrides", [{"image_id": 43}, {"question_id": 9}])
def test_mismatched_annotations_raise(write_vqa_file, overrides):
    with pytest.raises(VkmnError, match="has no annotation for questions"):
        read_dataset(write_vqa_file(**overrides))


def test_aokvqa_reads_and_validates_labels(write_aokvqa_file):
    path = write_aokvqa_file(
        correct_choice_idx=1, direct_answers=["c"], difficult_direct_answer=True
    )
    [example] = read_dataset(path).examples
    assert (example.id, example.image_id, example.choices) == ("x7", 42, ("a", "b"))
    assert (example.correct_choice, example.answers, example.difficult) == ("b", ("c",), True)
    assert not read_dataset(write_aokvqa_file()).is_labeled
    with pytest.raises(VkmnError, match="out of range"):
        read_dataset(write_aokvqa_file(correct_choice_idx=2))


def test_fvqa_prefers_facts_file_to_surface_text(write_file):
    path = write_file("all_qs_dict_release.json", FVQA_QUESTIONS)
    [example] = read_dataset(path).examples
    assert (example.id, example.answers) == (12, ("a mug",))
    assert example.fact == ("A mug", "is used to", "hold tea")
    fact = {"e1_label": "mug", "r": "/r/UsedFor", "e2_label": "hold tea"}
    write_file("all_fact_triples_release.json", {"conceptnet/e/1": fact})
    assert read_dataset(path).examples[0].fact == ("mug", "UsedFor", "hold tea")


@pytest.mark.parametrize(
    ("surface", "expected_fact"),
    [("(mug,/r/RelatedTo,tea)", ("mug", "RelatedTo", "tea")), ("", None)],
)
def test_fvqa_parses_triple_or_empty_surface_text(write_file, surface, expected_fact):
    path = write_file("q.json", {"12": FVQA_QUESTIONS["12"] | {"fact_surface": surface}})
    assert read_dataset(path).examples[0].fact == expected_fact


def test_visual_genome_ids_are_not_coco_ids(write_file):
    qa = {"qa_id": 5, "image_id": 42, "question": "How many?", "answer": "Two."}
    images = [{"id": 1, "qas": []}, {"id": 42, "qas": [qa, qa | {"qa_id": 6, "question": "?"}]}]
    assert read_dataset(write_file("question_answers.json", images)).examples == (
        Example(id=5, image="42.jpg", question="How many?", answers=("2",)),
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_is_detected_by_content(write_file, encoding):
    path = write_file("download.txt", FVQA_QUESTIONS)
    path.write_text("\n " + path.read_text(), encoding=encoding)
    assert read_dataset(path).format is Format.FVQA


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ("", "not valid JSON"),
        ('{"questions": [', "not valid JSON"),
        pytest.param("[" * 100_000, "not valid JSON", id="deep"),
        ([1, 2], "not a questions file"),
        ({"annotations": []}, "Use the questions file"),
        ({"questions": []}, "has no questions"),
        ({"questions": [{"question": "Who?"}]}, r"\[0\]\['question_id'\], field required"),
        ({"questions": [VQA_QUESTION, VQA_QUESTION]}, "duplicate question ids: 1"),
        ({"questions": [VQA_QUESTION | {"question": " "}]}, "question 1: The question is empty"),
    ],
)
def test_invalid_json_raises_one_line_error(write_file, content, expected_message):
    with pytest.raises(VkmnError, match=expected_message) as error_info:
        read_dataset(write_file("q.json", content))
    assert "\n" not in str(error_info.value)


@pytest.mark.parametrize("name", ["missing.csv", "."])
def test_unreadable_path_raises(tmp_path, name):
    with pytest.raises(VkmnError, match="Cannot read"):
        read_dataset(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "example_count", "answer_count"),
    [
        ("vqa/val_questions.json", 3402, 1),
        ("vqa/train_v2_questions.json", 835, 10),
        ("okvqa/train_questions.json", 1150, 10),
        ("aokvqa/test.json", 173, 10),
        ("fvqa/train.csv", 430, 1),
    ],
)
def test_real_datasets_have_labels_and_images(data_directory, name, example_count, answer_count):
    examples = read_dataset(data_directory / name).examples
    image_directory = ImageDirectory(data_directory / "images")
    assert len(examples) == example_count
    assert {len(example.answers) for example in examples} == {answer_count}
    assert all(image_directory.find_image(example).is_file() for example in examples)


@pytest.mark.parametrize(
    "name", ["formats/fvqa_all_qs_dict_release.json", "fvqa/without_images.csv"]
)
def test_real_fvqa_has_supporting_facts(data_directory, name):
    assert all(example.fact for example in read_dataset(data_directory / name).examples)


@pytest.mark.parametrize("directory", ["", "new_dataset_release/", "Name_Lists/"])
def test_fvqa_split_file_selects_examples(write_file, directory):
    other_question = {"13": FVQA_QUESTIONS["12"] | {"img_file": "b.jpg"}}
    questions = write_file(f"{directory}all_qs_dict_release.json", FVQA_QUESTIONS | other_question)
    train = read_dataset(
        write_file("Name_Lists/train_list_0.txt", FVQA_QUESTIONS["12"]["img_file"] + "\n")
    )
    test = read_dataset(write_file("Name_Lists/test_list_0.txt", "b.jpg\nunasked.jpg\n\n"))
    assert [[example.id for example in split.examples] for split in (train, test)] == [[12], [13]]
    assert test.format is Format.FVQA
    assert test.label_files[0].samefile(questions)  # so that results never overwrite it


def test_fvqa_split_file_requires_matching_questions(write_file):
    path = write_file("Name_Lists/test_list_4.txt", "b.jpg\n")
    with pytest.raises(VkmnError, match=r"Put all_qs_dict_release\.json in"):
        read_dataset(path)
    write_file("all_qs_dict_release.json", FVQA_QUESTIONS)
    with pytest.raises(VkmnError, match="no question on the photos"):
        read_dataset(path)


@pytest.mark.parametrize(("answer", "expected"), [("A T-shirt.", "t shirt"), ("A.", "a")])
def test_visual_genome_answers_use_vqa_normalization(write_file, answer, expected):
    qa = {"qa_id": 5, "image_id": 42, "question": "What?", "answer": answer}
    assert read_dataset(write_file("q.json", [{"qas": [qa]}])).examples[0].answers == (expected,)


def test_vqa_answers_are_interned(write_vqa_file):
    assert len(set(map(id, read_dataset(write_vqa_file()).examples[0].answers))) == 1
