import json

import pytest


@pytest.fixture
def write_file(tmp_path):
    """Return a function that writes a string verbatim, and any other value as JSON."""

    def write(name, content=""):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str) else json.dumps(content)
        path.write_text(text, encoding="utf-8")
        return path

    return write


@pytest.fixture
def write_vqa_file(write_file):
    """Return a function that writes two VQA questions, and their annotations in reverse order."""

    def write(
        questions_name="val_questions.json", annotations_name="val_annotations.json", **overrides
    ):
        annotation_records = [
            {
                "question_id": question_id,
                "image_id": 42,
                "answer_type": "other",
                "question_type": "what",
                "answers": [{"answer": answer, "answer_id": n} for n in range(10)],
            }
            for question_id, answer in [(421, "red"), (420, "mug")]
        ]
        if annotations_name:
            write_file(annotations_name, {"annotations": annotation_records})
        question_records = [
            {"question_id": 420, "image_id": 42, "question": "What is this?", **overrides},
            {"question_id": 421, "image_id": 42, "question": "What colour is it?", **overrides},
        ]
        return write_file(questions_name, {"info": {}, "questions": question_records})

    return write


@pytest.fixture
def write_aokvqa_file(write_file):
    def write(**labels):
        question = {"question_id": "x7", "image_id": 42, "question": "Why?", "choices": ["a", "b"]}
        return write_file("aokvqa_v1p0_val.json", [question | labels])

    return write
