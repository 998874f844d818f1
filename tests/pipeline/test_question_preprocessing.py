"""Typos and other languages, through an Answerer on tiny untrained encoders."""

import json
import shutil

import model_fixtures
import pytest
from scripted_reader import RELEVANT_LOGIT

import vkmn
from vkmn.inputs.question_preprocessing import NOT_ENGLISH_MESSAGE
from vkmn.reasoning.labels import Intent, Scope

IMAGE = model_fixtures.create_image(0)


@pytest.fixture(autouse=True)
def _address_no_cell(scripted_reader):
    """Match no cell: spelling and language checks apply only to the memory network."""
    scripted_reader.set_script(scope=Scope.VISIBLE, relevance={})


@pytest.fixture
def shop_model(load_tiny_model, tmp_path):
    (path := tmp_path / "shop.csv").write_text(
        "name,aliases,Größe,craquelure,Beschreibung\n"
        "Hosre,Old Tabel Lamp,klein,fine,Wer das liest ist klug\n"
        "Чашка,,groß,none,La Maison de la Mer\n",
        encoding="utf-8",
    )
    return load_tiny_model(path)


def test_typos_do_not_change_answer(shop_model):
    clean, misspelled = shop_model.ask_many(
        IMAGE, ["What colour is the mug?", "Waht colour is teh mug"]
    )
    assert misspelled.as_dict() == clean.as_dict() | {"question": "Waht colour is teh mug"}
    assert misspelled.read_as == "what colour is the mug?"


def test_user_words_are_kept_and_misspelled_heading_is_corrected(shop_model, load_tiny_model):
    question = "has the hosre or the old tabel lamp any craquelrue?"
    assert shop_model.ask(IMAGE, question).read_as == question.replace("lrue", "lure")
    assert (
        load_tiny_model()
        .ask(IMAGE, question)
        .read_as.startswith("has the horse or the old table lamp")
    )


def test_added_word_is_kept_from_next_question(load_tiny_model):
    model = load_tiny_model()
    assert model.ask(IMAGE, "is it a hosre?").read_as == "is it a horse?"
    model.knowledge.add("mug", "maker", "Hosre & Sons")
    assert model.ask(IMAGE, "is it a hosre?").read_as == "is it a hosre?"


@pytest.mark.parametrize(
    ("name", "typo", "common_word"),
    [("Holt", "hlot", "hot"), ("Trane", "traen", "train"), ("Stihl", "stil", "still")],
)
def test_misspelled_user_name_is_not_corrected_to_common_word(
    load_tiny_model, name, typo, common_word
):
    model, question = load_tiny_model(), f"is it a {typo}?"
    assert model.ask(IMAGE, question).read_as == f"is it a {common_word}?"
    model.knowledge.add("mug", "maker", f"{name} & Sons")
    assert model.ask(IMAGE, question).read_as == question


def test_common_typo_is_corrected_despite_similar_user_name(load_tiny_model):
    model = load_tiny_model()
    model.knowledge.add("clipper", "maker", "Wahl")
    model.knowledge.add("horse", "owner", "Hoser")
    assert model.ask(IMAGE, "waht is the hosre").read_as == "what is the horse?"


def test_user_name_is_not_detected_as_foreign_function_word(load_tiny_model):
    model = load_tiny_model()
    assert model.ask(IMAGE, "tama snare price").reason == NOT_ENGLISH_MESSAGE
    model.knowledge.add("snare drum", "maker", "Tama")
    assert model.ask(IMAGE, "tama snare price").reason != NOT_ENGLISH_MESSAGE


@pytest.mark.parametrize("question", ["sku?", "quercus robur", "Preis?"])
def test_bare_code_or_name_is_answered_only_from_facts(
    shop_model, load_tiny_model, scripted_reader, question
):
    scripted_reader.set_script(relevance={"craquelure": RELEVANT_LOGIT})
    assert shop_model.ask(IMAGE, question).basis == "facts"
    # `sku?` is also a request for scene text.
    expected_code = "no_text" if question == "sku?" else "no_fact"
    assert load_tiny_model().ask(IMAGE, question).reason_code == expected_code


@pytest.mark.parametrize("question", ["Wer ist das?", "¿Quién hizo esto?", "这是什么？"])
def test_non_english_question_returns_empty_abstention(shop_model, question):
    answer = shop_model.ask(IMAGE, question, ["fine", "none"])
    assert (answer.answer, answer.confidence, answer.reason) == ("unknown", 0, NOT_ENGLISH_MESSAGE)
    assert not any([answer.facts, answer.alternatives, answer.scores, answer.considered])
    assert (answer.from_sight, shop_model.spot(IMAGE, question)) == ("", [])


@pytest.mark.parametrize("question", ["Größe?", "Чашка Größe", "La Maison de la Mer: owner?"])
def test_language_detection_ignores_user_words(shop_model, load_tiny_model, question):
    assert shop_model.ask(IMAGE, question).reason != NOT_ENGLISH_MESSAGE
    assert load_tiny_model().ask(IMAGE, question).reason == NOT_ENGLISH_MESSAGE


@pytest.mark.parametrize(
    ("words", "expected_rejected"),
    [(None, []), (["wer", "ist", "das"], ["Что это?"])],
    ids=["unrestricted", "listed"],
)
def test_fine_tuned_model_accepts_training_vocabulary(
    tiny_fast_model, tmp_path, words, expected_rejected
):
    manifest_path = shutil.copytree(tiny_fast_model, tmp_path / "model") / "model.json"
    metadata = {"started_from": "fast", "words": words}
    manifest_path.write_text(
        json.dumps(json.loads(manifest_path.read_text()) | {"record": metadata})
    )
    model = vkmn.load(manifest_path.parent, bundled_facts=False, precision="float32", device="cpu")
    answers = model.ask_many(IMAGE, ["Wer ist das?", "Что это?"])
    assert [
        answer.question for answer in answers if answer.reason == NOT_ENGLISH_MESSAGE
    ] == expected_rejected
    assert model.get_provenance()["trained"] == {"started_from": "fast"}


def test_record_of_is_set_only_for_whole_record(load_tiny_model, scripted_reader):
    scripted_reader.set_script()
    model = load_tiny_model()
    model.knowledge.add("Mug", "maker", "Holt")
    assert model.ask(IMAGE, "Who made this?").record_of == ""
    scripted_reader.set_script(intent=Intent.RECORD)
    answer = model.ask(IMAGE, "Tell me about this")
    assert (answer.answer, answer.record_of) == ("Mug (maker: Holt)", "Mug")
