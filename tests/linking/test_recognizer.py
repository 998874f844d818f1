"""Recognition end to end, with real keypoints on synthetic textures and tiny encoders."""

import gc
import io
import weakref

import model_fixtures
import numpy as np
import pytest
from model_stubs import stub_name_margins
from PIL import Image
from scripted_reader import RELEVANT_LOGIT
from synthetic_images import compose_scene, create_texture, render_label

from vkmn.inputs.boxes import Box, TextLine
from vkmn.linking.visual.recognizer_config import Route
from vkmn.linking.visual.view import View
from vkmn.reasoning.labels import Intent, Tag
from vkmn.retrieval.gallery import Gallery

QUESTION = "Who made this?"
SHOP = "id,name,maker\nJ-100,Jug,Holt\nU-200,Urn,Ono\nV-300,Vase,Reed\n"
JUG, URN, UNKNOWN_OBJECT = map(create_texture, range(3))
LEFT, RIGHT = Box(0.02, 0.15, 0.46, 0.85), Box(0.54, 0.15, 0.98, 0.85)
JUG_VIEW = JUG.rotate(8, Image.Resampling.BICUBIC, fillcolor="gray")


@pytest.fixture
def load_shop(load_records, monkeypatch):
    """Return a loader of models that recognize any object whose keypoints align, and no name."""
    stub_name_margins(monkeypatch)

    def load_model(images_by_name, match_mode=None, **geometry_weights):
        model = load_records(SHOP)
        weights = model.recognizer.config.weights | {Route.GEOMETRY: {"bias": 6} | geometry_weights}
        model.recognizer.config = model.recognizer.config.model_copy(update={"weights": weights})
        for name, image in images_by_name.items():
            model.knowledge.teach(name, image, match_mode)
        return model

    return load_model


@pytest.fixture
def stub_text(monkeypatch):
    """Return a function that stubs one OCR line per image width, bypassing the disk cache."""

    def set_texts(texts_by_width):
        def read_lines(image, _=None):
            text = texts_by_width.get(image.width)
            return [TextLine(text, Box(0.35, 0.4, 0.65, 0.6), 0.99)] if text else []

        def get_lines(view):
            return read_lines(view.image) if view._cache_key else view._read_text()

        monkeypatch.setattr("vkmn.encoders.ocr.read_text_lines", read_lines)
        monkeypatch.setattr(View, "text_lines", property(get_lines))

    return set_texts


def get_recognized_ids(model, image):
    return [thing.id for thing in model.identify(image) if thing.recognised]


def test_second_view_is_recognized_and_unknown_object_is_not(load_shop, ask_scripted):
    model = load_shop({"Jug": JUG, "Urn": URN})
    assert ask_scripted(model, QUESTION, JUG_VIEW).answer == "Holt"
    jug, urn = model.identify(JUG_VIEW)
    assert (jug.id, jug.recognised, urn.recognised, urn.box) == ("J-100", True, False, None)
    assert "keypoints match" in jug.evidence[0]
    assert jug.box.contains_point((0.5, 0.5))
    assert 0.99 < jug.probability + urn.probability < 1
    assert model.identify(JUG)[0].evidence == ["is one of its example photos"]
    answer = ask_scripted(model, QUESTION, UNKNOWN_OBJECT)
    assert (answer.reason_code, answer.facts, answer.seen) == ("thing_not_recognised", [], [])
    assert {thing.photo for thing in answer.closest} == {jug.photo, urn.photo} != {""}


def test_similar_things_tie_unless_query_is_reference_image(load_shop, ask_scripted):
    model = load_shop({"Jug": JUG, "Urn": JUG.rotate(-8)})
    answer = ask_scripted(model, QUESTION, JUG_VIEW)
    assert (answer.answer, answer.facts) == ("unknown", [])
    assert [thing.score for thing in answer.closest] == pytest.approx([0.5, 0.5], abs=0.01)
    assert ask_scripted(model, QUESTION, JUG).answer == "Holt"


def test_reference_image_of_two_things_matches_neither(load_shop, ask_scripted):
    model = load_shop(
        {"Jug": model_fixtures.create_image(0), "Urn": model_fixtures.create_image(0)}
    )
    answer = ask_scripted(model, QUESTION, model_fixtures.create_image(0))
    assert (answer.answer, len(answer.closest)) == ("unknown", 2)


def test_printed_words_select_variant_or_reject_match(load_shop, ask_scripted, stub_text):
    stub_text({320: "JASMINE", 330: "ROOIBOS", 340: "ROOIBOS", 350: "EARL GREY"})
    model = load_shop({"Jug": JUG, "Urn": JUG.rotate(-4).resize((330, 330))})
    assert ask_scripted(model, QUESTION, image := JUG_VIEW.resize((340, 340))).answer == "Ono"
    assert "reads 'ROOIBOS', which its look-alikes do not" in model.identify(image)[0].evidence
    assert ask_scripted(model, QUESTION, JUG_VIEW.resize((350, 350))).answer == "unknown"


@pytest.mark.parametrize(("code", "expected_ids"), [("J-100", ["J-100"]), ("V-300", [])])
def test_printed_id_of_another_thing_rejects_match(
    load_shop, ask_scripted, stub_text, code, expected_ids
):
    stub_text({320: "ID", 340: f"ID {code}"})
    model, image = load_shop({"Jug": JUG}), JUG_VIEW.resize((340, 340))
    assert [fact.id for fact in ask_scripted(model, QUESTION, image).facts] == expected_ids
    assert get_recognized_ids(model, image) == expected_ids


def test_position_or_noun_selects_one_of_several_things(load_shop, ask_scripted, stub_text):
    stub_text({640: "U-200"})  # a printed id does not disambiguate `this`
    model, scene = load_shop({"Jug": JUG, "Urn": URN}), compose_scene((JUG, LEFT), (URN, RIGHT))
    boxes = {thing.id: thing.box for thing in model.identify(scene) if thing.recognised}
    assert boxes["J-100"].compute_overlap(LEFT) > 0.9
    assert boxes["U-200"].compute_overlap(RIGHT) > 0.9
    answer = ask_scripted(model, QUESTION, scene)
    assert answer.reason_code == "ambiguous_thing"
    assert {thing.id: thing.box for thing in answer.closest} == boxes
    expected_answers = {
        "Who made the one on the left?": "Holt",
        "Who made the right one?": "Ono",
        "Who made this urn?": "Ono",
        "Who made the right piece?": "Ono",
        "Who made the right decision?": "unknown",
        "Who made the one in the middle?": "unknown",
        "Who made the second one from the left?": "unknown",
    }
    tags = {"urn": Tag.DEMONSTRATIVE_NOUN, "piece": Tag.DEFINITE_NOUN}
    assert {
        q: ask_scripted(model, q, scene, tags=tags).answer for q in expected_answers
    } == expected_answers
    question = "Who made the left one and who made the right one?"
    assert ask_scripted(model, question, scene, tags={"and": Tag.SEPARATOR}).facts == []


def test_thing_at_edge_does_not_answer_for_unknown_central_object(load_shop, ask_scripted):
    model = load_shop({"Jug": JUG}, bias=-5, query_coverage=12)  # so only a crop matches
    scene = compose_scene((JUG, (0, 0.25, 0.3, 0.75)), (UNKNOWN_OBJECT, (0.35, 0.1, 0.85, 0.9)))
    for question in (QUESTION, "Who made the one on the right?"):
        answer = ask_scripted(model, question, scene)
        assert (answer.answer, [thing.id for thing in answer.seen]) == ("unknown", ["J-100"])
    assert ask_scripted(model, "Who made the one on the left?", scene).answer == "Holt"


@pytest.fixture
def match_every_kind(monkeypatch, exact_recognition):
    monkeypatch.setattr(
        Gallery, "compute_log_odds", lambda self, *_: np.full(len(self.noun_profiles), 6.0)
    )


@pytest.mark.usefixtures("match_every_kind")
def test_only_kind_matches_another_instance(load_shop, ask_scripted):
    model = load_shop({"Jug": model_fixtures.create_image(0)})
    assert ask_scripted(model, QUESTION, model_fixtures.create_image(1)).answer == "unknown"
    model.knowledge.teach("Jug", model_fixtures.create_image(0), "kind")
    assert ask_scripted(model, QUESTION, model_fixtures.create_image(1)).answer == "Holt"
    assert model.identify(model_fixtures.create_image(1))[0].evidence == [
        "is of the kind in its example photos"
    ]
    model.knowledge.teach("Jug", model_fixtures.create_image(0), "object")
    assert ask_scripted(model, QUESTION, model_fixtures.create_image(1)).answer == "unknown"


@pytest.mark.usefixtures("match_every_kind")
def test_object_outranks_its_kind(load_shop, ask_scripted):
    model = load_shop({"Jug": model_fixtures.create_image(0)}, "kind")
    model.knowledge.teach("Urn", model_fixtures.create_image(1))
    assert ask_scripted(model, QUESTION, model_fixtures.create_image(1)).answer == "Ono"
    assert get_recognized_ids(model, model_fixtures.create_image(1)) == ["U-200", "J-100"]


@pytest.mark.usefixtures("match_every_kind")
def test_blank_image_matches_only_identical_reference_image(load_shop, ask_scripted):
    model = load_shop({"Jug": model_fixtures.create_image(0)}, "kind")
    blank = Image.new("RGB", (64, 48), "white")
    assert (ask_scripted(model, QUESTION, blank).facts, get_recognized_ids(model, blank)) == (
        [],
        [],
    )
    model.knowledge.teach("Urn", blank)
    assert get_recognized_ids(model, blank) == ["U-200"]


def test_match_mode_is_excluded_from_answers(load_shop, ask_scripted):
    model = load_shop({"Jug": model_fixtures.create_image(0)}, "kind")
    relevance = {"recognise as": RELEVANT_LOGIT}
    assert (
        ask_scripted(model, "What is it recognised as?", thing="Jug", relevance=relevance).facts
        == []
    )
    answer = ask_scripted(model, "Tell me about this", thing="Jug", intent=Intent.RECORD)
    assert answer.answer == "Jug (id: J-100; maker: Holt)"


def test_match_mode_is_excluded_from_chains(load_shop, ask_scripted):
    model = load_shop({"Jug": model_fixtures.create_image(0)}, "kind")
    model.knowledge.add("Urn", "companion", "Jug")
    relevance = {"companion > recognise as": RELEVANT_LOGIT}
    assert (
        ask_scripted(model, "What kind is its companion?", thing="Urn", relevance=relevance).facts
        == []
    )


def test_model_is_freed_after_recognition(load_shop):
    model = load_shop({"Jug": JUG})
    assert model.identify(JUG)[0].recognised
    encoders = weakref.ref(model.preprocessor.encoders)
    del model
    gc.collect()
    assert encoders() is None


def test_unusual_images_are_valid_references_and_queries(load_shop):
    pixels = np.array(model_fixtures.create_image(5))
    model_fixtures.create_image(6).convert("P").save(encoded := io.BytesIO(), "GIF")
    images = [
        Image.new("RGB", (1, 1), "blue"),
        model_fixtures.create_image(1).resize((20000, 10)),
        model_fixtures.create_image(2).resize((10, 3000)),
        model_fixtures.create_image(3).convert("L"),
        model_fixtures.create_image(4).convert("RGBA"),
        pixels[::-1] / 255,
        encoded.getvalue(),
    ]
    model = load_shop({"Jug": JUG})
    assert [get_recognized_ids(model, image) for image in images] == [[]] * len(images)
    model.knowledge.teach("Urn", images, "object")
    assert [model.identify(image)[0].id for image in images[3:]] == ["U-200"] * 4
    assert all(len(model.identify(image)) in (1, 2) for image in images[:3])


def test_small_saturated_image_is_identical_to_stored_copy(load_shop):
    model = load_shop({"Jug": model_fixtures.create_image(4)})
    assert model.identify(model_fixtures.create_image(4))[0].evidence == [
        "is one of its example photos"
    ]


def test_labels_that_differ_in_one_digit_are_not_identical(load_shop):
    reference, other = (render_label(("NORDWERK", 80), (f"LT-103{n}", 20)) for n in (6, 8))
    model = load_shop({"Jug": reference})
    assert model.identify(other)[0].evidence != ["is one of its example photos"]
