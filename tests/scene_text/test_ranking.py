"""Span selection on synthetic OCR lines."""

import numpy as np
import pytest
from PIL import Image

from vkmn.inputs.boxes import Box, TextLine
from vkmn.scene_text.classifier import TextRequest, ValueType
from vkmn.scene_text.config import SceneTextConfig
from vkmn.scene_text.layout import Layout
from vkmn.scene_text.ranking import ImageAnswerEvidence, SpanRanker

SERIAL = "what is the serial number?"
EXPIRY = "what is the expiry date?"


def create_lines(text):
    """Rows are split by newlines and columns by `|`. Each row is 0.04 high."""
    return [
        TextLine(cell, Box(x := 0.6 * j, y := 0.05 * i, x + 0.02 * len(cell), y + 0.04), 0.99)
        for i, row in enumerate(text.split("\n"))
        for j, cell in enumerate(row.split("|"))
        if cell
    ]


def select_span(question, value_type, text, image=None, image_scores=None):
    config, request = SceneTextConfig(), TextRequest(question, ValueType(value_type), True)
    layout, image = Layout(create_lines(text), 1, config), image or Image.new("RGB", (99, 99))
    evidence = ImageAnswerEvidence(image_scores or {}, np.ones((1, 1)))
    ranked = SpanRanker(request, image, layout, evidence, config).rank_spans()
    return ranked[0][0] if ranked else None


@pytest.mark.parametrize(
    ("question", "value_type", "text", "expected"),
    [
        (SERIAL, "code", "Model KX-4\nS/N: 88-209", "88-209"),
        (SERIAL, "code", "P/N 771 S/N 4420 230 V", "4420"),
        (SERIAL, "code", "SerialNo.A1004", "A1004"),
        (SERIAL, "code", "Type|HP32\nSerial No.|A1004", "A1004"),
        (SERIAL, "code", "SERIAL NUMBER\nC02XK1", "C02XK1"),
        (SERIAL, "code", "Model|Serial\nHP32|A1004", "A1004"),
        ("what is the tracking number?", "code", "Order 12\nTracking #: 1Z999", "1Z999"),
        ("what is the password?", "code", "Password: bluefern", "bluefern"),
        (EXPIRY, "date", "MFG 02.11.26 EXP 12.03.27", "12.03.27"),
        (EXPIRY, "date", "Best before\nMAR 2027", "MAR 2027"),
        ("what is the voltage?", "quantity", "50 Hz 220-240V 900 W", "220-240V"),
        ("how much is the tea?", "price", "Iced tea|3.10\nTea|2.20\nSoup|5.40", "2.20"),
        ("what is the total?", "price", "Sub total|8.50\nTotal|9.18", "9.18"),
        ("what does the sign say?", "text", "No\nentry", "No entry"),
        ("what does the sign on the right say?", "text", "Entrance|Exit", "Exit"),
        ("what is written under danger?", "text", "Mine\nDANGER\nKeep out", "Keep out"),
        ("what is the last word?", "word", "Keep off\nthe grass", "grass"),
        ("what word comes after keep?", "word", "Keep off the grass", "off"),
        ("what word starts with g?", "word", "Keep off the grass", "grass"),
        ("what is the name of the cafe?", "name", "Open|Rose Cafe", "Rose Cafe"),
    ],
)
def test_expected_span_is_selected(question, value_type, text, expected):
    assert select_span(question, value_type, text).text == expected


@pytest.mark.parametrize(
    ("question", "value_type", "text"),
    [
        (SERIAL, "code", "Model KX-450\n230 V"),
        (SERIAL, "code", "Serial No:\nModel: TR-880"),
        (SERIAL, "code", "Serial No:\n230 V"),
        (SERIAL, "code", "Serial No:|\nPart No:|4471"),
        (SERIAL, "code", "Serial: Model: 4471"),
        (SERIAL, "code", "Serial port RS232"),
        ("what is the model number?", "code", "Serial number 4471"),
        (EXPIRY, "date", "Packed 02.11.26"),
        (EXPIRY, "date", "Best before\nPacked 02.11.26"),
        (EXPIRY, "date", "Best before: see lid. Packed 02.11.26"),
        ("what is the phone number?", "phone", "S/N 8841209371"),
        ("how much is the coffee?", "price", "Tea|2.20\nSoup|5.40"),
        ("what does it say about allergens?", "text", "Plum chutney"),
    ],
)
def test_value_of_another_field_is_not_selected(question, value_type, text):
    assert select_span(question, value_type, text) is None


def test_value_box_excludes_its_key():
    assert select_span(SERIAL, "code", "S/N: 88209").box == pytest.approx((0.1, 0, 0.2, 0.04))


@pytest.mark.parametrize("expected", ["Norda", "Velto"])
def test_image_answer_breaks_tie(expected):
    span = select_span("what brand?", "name", "Norda|Velto", image_scores={expected.lower(): 0.3})
    assert span.text == expected


@pytest.mark.parametrize(("color", "expected"), [("red", "Stop"), ("blue", "Exit")])
def test_color_selects_a_sign(color, expected):
    image = Image.new("RGB", (100, 100), "red")
    image.paste("blue", (50, 0, 100, 100))
    span = select_span(f"what does the {color} sign say?", "text", "Stop|Exit", image)
    assert span.text == expected
