"""Linking an image to a subject, with scripted margins and the default `LinkingConfig`."""

import model_fixtures
import numpy as np
import pytest
from model_stubs import stub_name_margins
from PIL import Image

from vkmn.reasoning.labels import Tag
from vkmn.record_reader.config import LinkingConfig

IMAGE = model_fixtures.create_image(0)
SHOP = "name,maker,origin\nmug,Amber,\nbowl,Holt,Peru\n"
ARTICLES = "id,name,maker,room\n" + "".join(
    f"A-{number},Article {number},{'Holt' if number < 9 else 'Ono'},Hall\n"
    for number in range(6, 10)
)


@pytest.fixture
def load_shop(load_records, monkeypatch):
    def load_model(margins, blip_logits, table=SHOP):
        stub_name_margins(monkeypatch, **margins)
        model = load_records(table)
        model.reader.settings = model.reader.settings.model_copy(
            update={"linking": LinkingConfig()}
        )
        model.preprocessor.encoders.compute_presence_log_odds = lambda _, names: np.array(
            [blip_logits[name] for name in names]
        )
        # Random embeddings are all similar. These are similar only for names with the same initial.
        embed_names = model.preprocessor.encoders.siglip_text_embeddings
        model.preprocessor.encoders.siglip_text_embeddings = lambda names: (
            np.eye(model_fixtures.HIDDEN_SIZE, dtype=np.float32)[
                [ord(name[0]) % model_fixtures.HIDDEN_SIZE for name in names]
            ]
            if set(names) <= set(margins)
            else embed_names(names)
        )
        return model

    return load_model


@pytest.mark.parametrize(
    ("blip_logits", "question", "expected"),
    [
        ({"mug": 9, "bowl": -9}, "Who made this?", "Amber"),
        ({"mug": -9, "bowl": 9}, "Who made this?", "Holt"),
        ({"mug": -9, "bowl": -9}, "Who made this?", "unknown"),
        ({"mug": -9, "bowl": -9}, "Who made the bowl?", "Holt"),
    ],
)
def test_blip_verifies_name_match(load_shop, ask_scripted, blip_logits, question, expected):
    model = load_shop({"mug": 0, "bowl": 0}, blip_logits)
    assert ask_scripted(model, question, IMAGE, tags={"bowl": Tag.DEFINITE_NOUN}).answer == expected


def test_margin_selects_name_without_blip(load_shop, ask_scripted, monkeypatch):
    model = load_shop({"mug": -7, "bowl": 2}, {})
    model.preprocessor.encoders.blip = None
    assert ask_scripted(model, "Who made this?", IMAGE).answer == "Holt"
    stub_name_margins(monkeypatch, mug=-7)
    assert ask_scripted(model, "Who made this?", IMAGE).reason_code == "thing_not_recognised"


def test_equally_likely_subjects_halve_confidence(load_shop, ask_scripted):
    model = load_shop({"mug": 0, "bowl": 0}, {"mug": 9, "bowl": 9})
    assert ask_scripted(model, "Who made this?", IMAGE).confidence == pytest.approx(0.5, abs=0.01)


def test_less_likely_subject_does_not_fill_blank_cell(load_shop, ask_scripted):
    model = load_shop({"mug": 0, "bowl": 0}, {"mug": 9, "bowl": 4})
    answer = ask_scripted(model, "What is its origin?", IMAGE)
    assert (answer.answer, answer.reason) == ("unknown", "your facts give no 'origin' for mug")


def test_name_is_ignored_for_thing_with_reference_images(load_shop, ask_scripted):
    model = load_shop({"mug": 0}, {"mug": 9})
    model.knowledge.teach("mug", model_fixtures.create_image(1))
    assert ask_scripted(model, "Who made this?", model_fixtures.create_image(1)).answer == "Amber"
    answer = ask_scripted(model, "Who made this?", IMAGE)
    assert answer.reason_code == "thing_not_recognised"
    assert [thing.name for thing in answer.closest] == ["mug"]


def test_reference_image_overrides_name_match(load_shop, ask_scripted):
    model = load_shop({"bowl": 0}, {"bowl": 3})
    model.knowledge.teach("mug", IMAGE)
    assert ask_scripted(model, "Who made this?", IMAGE).answer == "Amber"


def test_confusable_names_return_only_shared_values(load_shop, ask_scripted):
    margins = {f"article {number}": -0.1 * number for number in range(6, 10)}
    model = load_shop(margins, dict.fromkeys(margins, 9), ARTICLES)
    # Article 9 is not among the verified names.
    answer = ask_scripted(model, "Who made this?", IMAGE)
    assert (answer.reason_code, answer.facts, len(answer.closest)) == ("ambiguous_thing", [], 4)
    assert ask_scripted(model, "Which room is it in?", IMAGE).answer == "Hall"
    assert [identification.recognised for identification in model.identify(IMAGE)] == [False] * 4


def test_names_without_common_word_are_not_confusable(load_shop, ask_scripted):
    model = load_shop({"mug": 0, "bowl": 0}, {"mug": 9, "bowl": 8})
    embed_names = model.preprocessor.encoders.siglip_text_embeddings
    model.preprocessor.encoders.siglip_text_embeddings = lambda names: embed_names(
        ["mug"] * len(names)
    )
    assert ask_scripted(model, "Who made this?", IMAGE).answer == "Amber"


def test_large_score_difference_separates_confusable_names(load_shop, ask_scripted):
    model = load_shop({"article 8": 0, "article 9": 0}, {"article 8": 2, "article 9": 9}, ARTICLES)
    assert ask_scripted(model, "Who made this?", IMAGE).answer == "Ono"


def test_blank_image_matches_no_name(load_shop, ask_scripted):
    model = load_shop({"mug": 5}, {"mug": 9})
    for color in ("white", "black", "red"):
        answer = ask_scripted(model, "Who made this?", Image.new("RGB", (64, 48), color))
        assert (answer.reason_code, answer.facts) == ("thing_not_recognised", [])
