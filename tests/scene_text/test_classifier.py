import pytest

from vkmn.scene_text.classifier import classify_question
from vkmn.scene_text.config import SceneTextConfig

THRESHOLD = SceneTextConfig().min_request_probability


@pytest.mark.parametrize(
    ("question", "value_type", "is_explicit"),
    [
        ("What does the label say?", "text", True),
        ("What is written on the kettle?", "text", True),
        ("What is the serial number?", "code", True),
        ("When does this yoghurt expire?", "date", True),
        ("What brand is the kettle?", "name", False),
        ("What number is on the shirt?", "number", False),
        ("What is the price?", "price", False),
    ],
)
def test_text_question_is_classified(question, value_type, is_explicit):
    assert classify_question(question, THRESHOLD) == (question, value_type, is_explicit)


@pytest.mark.parametrize(
    "question",
    [
        "What colour is the sign?",
        "How many dogs?",
        "Is there a serial number?",
        "What is the man doing?",
        "How many are in stock?",
        "What are the allergens?",
    ],
)
def test_other_question_is_not_a_text_request(question):
    assert classify_question(question, THRESHOLD) is None
