import csv
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vkmn.inputs.language_detection import Language
from vkmn.inputs.question_preprocessing import collect_training_vocabulary, preprocess_question
from vkmn.inputs.questions import Question
from vkmn.inputs.text import normalize_question, tokenize_words

SAMPLES_DIRECTORY = Path(__file__).parent / "samples"


def get_corrected_text(raw_text, choices=(), **options):
    result = preprocess_question(Question.from_user_input(raw_text, choices), raw_text, **options)
    return None if result.is_foreign else result.question.text


@pytest.mark.parametrize(
    ("raw_text", "expected"),
    [
        ("Waht colour is teh mug", "what colour is the mug?"),
        ("WAHT COLOUR IS TEH MUG", "what colour is the mug?"),
        ("who mdae this", "who made this?"),
        ("Waht is tihs?", "what is this?"),
        ("whkt is this", "what is this?"),
        ("wht is this", "what is this?"),
        ("How mny peeople are there?", "how many people are there?"),
        ("Whatis the womn's job?", "what is the woman's job?"),
        ("Is it a bicycke, or a motorcyle?", "is it a bicycle, or a motorcycle?"),
        ("Was it mdae by Holtt?", "was it made by holtt?"),
    ],
)
def test_typos_are_corrected(raw_text, expected):
    assert get_corrected_text(raw_text) == expected


@pytest.mark.parametrize(
    "raw_text",
    [
        "What colour is he mug?",
        "is the sgraffito on a celadon faience ewer?",
        "what is the sku, the abv or the msrp?",
        "Who made teh-2, teh2, teh_a, #teh or teh.jpg?",
        "Is this TEH or Waht?",
        "Does the sign say “opne” or 'clsoed'?",
        "Who made the Größe 3 crème brûlée dish?",
        "Is this 寿司?",
        "Is Neuschwanstein Schloss old?",
        "Price of Der Blaue Reiter?",
        "What does “wo ist das” mean?",
        "how many cals are in it?",
        "maker",
        "V-17?",
    ],
)
def test_words_names_codes_and_quotations_are_unchanged(raw_text):
    assert get_corrected_text(raw_text) == normalize_question(raw_text)


@pytest.mark.parametrize(
    "raw_text",
    [
        "Is Mika here?",
        "is mika here?",
        "IS MIKA HERE?",
        "has hany arrived?",
        "Is Wen taller than Chi?",
        "Photo of Nani?",
        "mika's age?",
        "Is LG TurboWash a refurb?",
    ],
)
def test_names_are_not_evidence_of_another_language(raw_text):
    question = Question.from_user_input(raw_text)
    assert preprocess_question(question, raw_text) == (question, Language.ENGLISH)


@pytest.mark.parametrize(
    "raw_text",
    ["Mikä tämä on?", "Was ist das?", "Is dit een hond?", "Chi ha tradotto Small Rivers?"],
)
def test_foreign_function_words_outside_names_are_detected(raw_text):
    assert preprocess_question(Question.from_user_input(raw_text), raw_text).is_foreign


@pytest.mark.parametrize(
    "raw_text", ["what is the sku?", "what is the mah?", "is its sku visible?"]
)
def test_abbreviations_after_a_determiner_are_unchanged(raw_text):
    assert get_corrected_text(raw_text) == raw_text


def test_short_typos_after_a_determiner_are_corrected_unless_substitutions():
    assert get_corrected_text("what is the mna holding?") == "what is the man holding?"
    assert get_corrected_text("what's rhe difference?") == "what's the difference?"


def test_choices_and_training_vocabulary_are_unchanged():
    assert get_corrected_text("is it a hosre?") == "is it a horse?"
    assert get_corrected_text("is it a hosre?", ["Hosre", "no"]) == "is it a hosre?"
    assert get_corrected_text("is it a hosre?", training_vocabulary={"hosre"}) == "is it a hosre?"


def test_foreign_questions_are_detected():
    with (SAMPLES_DIRECTORY / "other_languages.csv").open(encoding="utf-8") as file:
        questions = [row["question"] for row in csv.DictReader(file)]
    assert len(questions) == 128
    accepted = {
        q: preprocess_question(Question.from_user_input(q), q).language
        for q in filter(get_corrected_text, questions)
    }
    classified_as_english = {
        question for question in accepted if accepted[question] is Language.ENGLISH
    }
    assert classified_as_english <= {"Describe la imagen", "Is de bus rood?"}
    assert accepted.keys() - classified_as_english <= {
        "Sta piovendo?",
        "Sataako?",
        "Kuna watu wangapi?",
    }


def test_catalog_jargon_is_neither_changed_nor_rejected():
    texts = (SAMPLES_DIRECTORY / "catalogue_questions.txt").read_text(encoding="utf-8").splitlines()
    assert len(texts) == 212
    changed = {
        text: get_corrected_text(text)
        for text in texts
        if get_corrected_text(text) != normalize_question(text)
    }
    assert changed == {"pain au chocolat price": "pain au chocolate price?"}


def test_training_vocabulary_holds_non_english_words():
    english_questions = [f"Is hosre {number} red?" for number in range(10)]
    vocabulary = collect_training_vocabulary([*english_questions, "Wer ist das?"])
    assert vocabulary == ["das", "hosre", "ist", "wer"]
    assert get_corrected_text("Wer ist das?", training_vocabulary=vocabulary) == "wer ist das?"
    assert collect_training_vocabulary([*english_questions[:3], "Wer ist das?"]) is None


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.text("tehwaio  '\",.-1Éж吗ि\u0301ͺ", max_size=14).filter(tokenize_words))
def test_correction_changes_only_ascii_letters_and_spaces(raw_text):
    question = Question.from_user_input(raw_text)
    remove_letters = str.maketrans("", "", "abcdefghijklmnopqrstuvwxyz ")
    assert preprocess_question(question, raw_text).question.text.translate(
        remove_letters
    ) == question.text.translate(remove_letters)
