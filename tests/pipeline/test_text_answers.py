"""When text in the image replaces another answer. OCR is a stub, except in the `real` test."""

from unittest.mock import Mock

import model_fixtures
import pytest
from model_stubs import stub_name_margins, stub_slot_scores
from PIL import Image, ImageDraw, ImageFont

import vkmn
from vkmn.cli.output.answer_text import format_answer
from vkmn.inputs.boxes import Box, TextLine
from vkmn.pipeline.text_generator import TextGenerator
from vkmn.server.routes.inference import AnswerResponse

IMAGE = model_fixtures.create_image(0)
LINES = [
    TextLine("NORDWERK", Box(0.1, 0.1, 0.6, 0.2), 0.99),
    TextLine("S/N: 88209", Box(0.1, 0.22, 0.6, 0.3), 0.99),
    TextLine("$4.50", Box(0.1, 0.32, 0.3, 0.4), 0.99),
]
TOOLS_CSV = "id,name,serial number,price\nT-1,Drill,A100,12\nT-2,Saw,,\n"
PAINTS_CSV = "id,name,lot number\nT-3,Primer,L77\n"
LABEL_QUESTION, SERIAL_QUESTION = "What does the label say?", "What is the serial number?"


@pytest.fixture
def ocr_stub(monkeypatch):
    """Stub OCR, force image-only answers from the memory network, and recognize no name."""
    stub_name_margins(monkeypatch)
    stub_slot_scores(monkeypatch, lambda _: False, image_logit=20.0)
    monkeypatch.setattr("vkmn.encoders.ocr.read_text_lines", stub := Mock(return_value=LINES))
    return stub


def test_answer_has_words_in_every_output(load_tiny_model, ocr_stub):
    answer = load_tiny_model().ask(IMAGE, LABEL_QUESTION)
    assert (answer.answer, answer.words) == ("NORDWERK S/N: 88209 $4.50", LINES)
    assert (answer.basis, answer.reason_code, answer.facts) == ("photo", "text_in_photo", [])
    assert "text: NORDWERK  (x 10%–60%, y 10%–20%)" in format_answer(answer)
    body = AnswerResponse(**answer.as_dict()).model_dump(mode="json")
    assert body["words"][0] == {"text": "NORDWERK", "box": [0.1, 0.1, 0.6, 0.2], "confidence": 0.99}


@pytest.mark.parametrize(
    ("reply", "expected"),
    [("St. Marc Cafe.", "St. Marc Cafe"), ("St. Mark Cafe.", "ST.MARCCAFE"), ("Costa.", "EXIT")],
)
def test_generated_answer_must_match_ocr_text(
    load_tiny_model, ocr_stub, monkeypatch, reply, expected
):
    ocr_stub.return_value = [
        TextLine("EXIT", Box(0.1, 0.1, 0.6, 0.3), 0.99),
        TextLine("ST.MARCCAFE", Box(0.5, 0.8, 0.9, 0.85), 0.99),
    ]
    monkeypatch.setattr(TextGenerator, "generate_reply", generate_stub := Mock(return_value=reply))
    answer = load_tiny_model().ask(IMAGE, "What does the sign say?")
    assert (answer.answer, [line.text for line in answer.words]) == (expected, [expected])
    assert "EXIT, ST.MARCCAFE" in generate_stub.call_args.args[1]


def test_keyed_value_skips_generator(load_tiny_model, ocr_stub, monkeypatch):
    monkeypatch.setattr(TextGenerator, "generate_reply", generate_stub := Mock())
    assert (load_tiny_model().ask(IMAGE, SERIAL_QUESTION).answer, generate_stub.call_count) == (
        "88209",
        0,
    )


def test_ocr_runs_once_per_image(load_tiny_model, ocr_stub):
    model = load_tiny_model()
    model.ask(IMAGE, LABEL_QUESTION)
    model.ask(IMAGE, SERIAL_QUESTION)
    assert ocr_stub.call_count == 1
    model.ask(model_fixtures.create_image(1), SERIAL_QUESTION)
    assert ocr_stub.call_count == 2


@pytest.mark.parametrize(
    ("question", "options"),
    [
        ("What colour is the bus?", {}),
        (LABEL_QUESTION, {"choices": ["red", "blue"]}),
        (LABEL_QUESTION, {"facts_only": True}),
    ],
)
def test_ocr_is_skipped(load_tiny_model, ocr_stub, question, options):
    assert load_tiny_model().ask(IMAGE, question, **options).words == []
    ocr_stub.assert_not_called()


@pytest.mark.parametrize(
    ("question", "lines", "expected_code"),
    [
        (LABEL_QUESTION, [], "no_text"),
        (SERIAL_QUESTION, LINES[:1], "no_matching_text"),
        ("What brand is this?", [], "sight"),
    ],
)
def test_missing_text_sets_reason_code(load_tiny_model, ocr_stub, question, lines, expected_code):
    ocr_stub.return_value = lines
    answer = load_tiny_model().ask(IMAGE, question)
    assert (answer.reason_code, answer.words) == (expected_code, [])
    assert (answer.answer == "unknown") == (expected_code != "sight")


def test_min_confidence_removes_words(load_tiny_model, ocr_stub):
    answer = load_tiny_model(min_confidence=0.99).ask(IMAGE, SERIAL_QUESTION)
    assert (answer.answer, answer.reason_code, answer.words) == ("unknown", "low_confidence", [])


def test_fine_tuned_model_skips_ocr_for_implicit_request(load_tiny_model, ocr_stub):
    model = load_tiny_model()
    model.is_fine_tuned = True
    assert model.ask(IMAGE, "What brand is this?").reason_code == "sight"
    ocr_stub.assert_not_called()


@pytest.mark.parametrize(
    ("question", "options", "expected"),
    [
        (SERIAL_QUESTION, {"thing": "T-1"}, ("A100", "cell_value")),
        (SERIAL_QUESTION, {"thing": "T-2"}, ("88209", "text_in_photo")),
        (SERIAL_QUESTION, {}, ("88209", "text_in_photo")),
        (
            SERIAL_QUESTION,
            {"thing": "T-3"},
            ("88209", "text_in_photo"),
        ),  # the reader selects `lot number`
        (SERIAL_QUESTION, {"thing": "T-2", "photo": None}, ("unknown", "blank_cell")),
        ("What is the price?", {"thing": "T-2"}, ("unknown", "blank_cell")),
        ("What is the price?", {}, ("unknown", "thing_not_recognised")),
        ("What is the serial number of T-2?", {"names": ["T-2"]}, ("unknown", "blank_cell")),
        ("What is the serial number of T-9?", {"names": ["T-9"]}, ("unknown", "thing_not_found")),
    ],
)
def test_text_replaces_only_missing_or_mismatched_cell(
    load_records, ask_scripted, ocr_stub, question, options, expected
):
    answer = ask_scripted(
        load_records(TOOLS_CSV, PAINTS_CSV), question, **{"photo": IMAGE} | options
    )
    assert (answer.answer, answer.reason_code) == expected


@pytest.mark.real
@pytest.mark.usefixtures("real_models")
def test_real_ocr_reads_rendered_label():
    image = Image.new("RGB", (640, 480), "white")
    font = ImageFont.load_default(40)
    ImageDraw.Draw(image).text((60, 140), "Model KX-450\nS/N: 884120", "black", font, spacing=20)
    answers = vkmn.load("fast").ask_many(
        image, [SERIAL_QUESTION, LABEL_QUESTION, "What is the batch number?"]
    )
    assert [answer.answer for answer in answers] == [
        "884120",
        "Model KX-450 S/N: 884120",
        "unknown",
    ]
    assert answers[0].words[0].box == pytest.approx((0.24, 0.42, 0.46, 0.5), abs=0.05)
