import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vkmn.inputs.questions import Question
from vkmn.inputs.text import normalize_text, tokenize_words
from vkmn.utils.errors import VkmnError

NORMALIZED_TEXT = 'what\'s on the "red" t-shirt?'


@pytest.mark.parametrize(
    "raw_text",
    [
        NORMALIZED_TEXT,
        NORMALIZED_TEXT.upper(),
        'What\'s on the "red" T-shirt',
        "What’s on the “red” T\u2011shirt ?!\n",
        "What´s on the „red“ T-shirt...",
        "What`s  on\u00a0the\t«red»\u3000T-shirt？",
        '\ufeffWhatʼs on\u200b the "red" T-sh\u00adirt?\u200e\0',
        "'What's on the \"red\" T-shirt?'",
    ],
    ids=ascii,
)
def test_typographic_variants_normalize_to_same_text(raw_text):
    assert Question.from_user_input(raw_text).text == NORMALIZED_TEXT


@pytest.mark.parametrize(
    "normalized", ['"stop" or "go"?', "'a' or 'b'?", "is it 6' or 5\"?", "café, 3.5?"]
)
def test_normalized_question_is_unchanged(normalized):
    assert Question.from_user_input(normalized).text == normalized


@pytest.mark.parametrize(
    ("raw_text", "cause"), [(" ?\u200b", "is empty"), ("a" * 1001, "1,000")], ids=["empty", "long"]
)
def test_empty_or_overlong_question_is_rejected(raw_text, cause):
    with pytest.raises(VkmnError, match=cause):
        Question.from_user_input(raw_text)


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.text("aÉ1 \t\u00a0\u200b'\"’“„´?.,", max_size=10).filter(tokenize_words))
def test_normalization_is_idempotent_and_preserves_words(raw_text):
    normalized = Question.from_user_input(raw_text).text
    assert Question.from_user_input(normalized).text == normalized
    assert tokenize_words(normalized) == tokenize_words(raw_text)


def test_normalize_text_removes_invisible_characters():
    assert normalize_text("\u202aMug\u200b") == "mug"
    assert normalize_text("\u200b") != ""
