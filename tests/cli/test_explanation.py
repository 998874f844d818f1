import numpy as np
import pytest
from answer_fixtures import create_answer, create_used_fact
from PIL import Image

from vkmn.cli.output import explanation, fonts
from vkmn.cli.output.card_layout import CARD_MARGIN
from vkmn.cli.output.fonts import TextStyle
from vkmn.evaluation.attention_maps import render_heatmap

IMAGE = Image.new("RGB", (60, 40), "gray")
EXTREME_TEXTS = [
    "word " * 2000,
    "W" * 10_000,
    "花瓶" * 500,
    "مزهرية " * 200,
    "a\n\x00\udcff" * 99,
    "\u200b" * 9999,
]


@pytest.mark.parametrize("text", EXTREME_TEXTS, ids=range(len(EXTREME_TEXTS)))
def test_text_does_not_overflow_card(tmp_path, text):
    answer = create_answer(text, [create_used_fact(text, text, text, text)], question=text)
    explanation.write_explanation(tmp_path / "a.jpg", IMAGE, [answer])
    pixels = np.asarray(Image.open(tmp_path / "a.jpg"))
    assert len(pixels) < 1000
    assert pixels[40:-40, -CARD_MARGIN - 12 : -36].min() > 240


def test_wrap_text_breaks_at_spaces_and_marks_truncation():
    style = TextStyle(20)
    width = style.measure_width("one two") + 1
    assert style.wrap_text("one two one two", width, max_lines=2) == ["one two ", "one two"]
    assert style.wrap_text("one two one two one", width, max_lines=2)[1].endswith("…")


def test_heatmap_highlights_attended_region():
    red = np.asarray(render_heatmap(IMAGE, create_answer().attention))[..., 0]
    assert red[0, -1] > 128 > max(red[0, 0], red[-1, 0], red[-1, -1])


def test_default_font_renders_and_reports_missing_glyphs(tmp_path, monkeypatch):
    for name in ("_REGULAR_FONTS", "_BOLD_FONTS", "_FALLBACK_FONTS"):
        monkeypatch.setattr(fonts, name, ())
    assert (
        explanation.write_explanation(
            tmp_path / "a.png", IMAGE, [create_answer(facts=[create_used_fact()])]
        )
        == []
    )
    (warning,) = explanation.write_explanation(tmp_path / "a.png", IMAGE, [create_answer("花")])
    assert "such as 花." in warning


def test_excess_answers_are_truncated_with_warning(tmp_path, monkeypatch):
    monkeypatch.setattr(explanation, "_MAX_CARDS", 1)
    (warning,) = explanation.write_explanation(
        tmp_path / "a.jpg", IMAGE.resize((999, 1)), [create_answer()] * 2
    )
    assert "the first 1 of 2" in warning
    assert explanation.is_explanation(tmp_path / "a.jpg")


def test_record_answer_renders_operation_without_heatmap(tmp_path):
    images = []
    for operation in ("", "price 13.50 < 20"):
        answer = create_answer(
            "yes", [create_used_fact()], attention=np.ones((1, 1)), operation=operation
        )
        explanation.write_explanation(tmp_path / "a.png", IMAGE, [answer])
        images.append(np.array(Image.open(tmp_path / "a.png")))
    assert tuple(images[0][200, 200]) == IMAGE.getpixel((0, 0))
    assert not np.array_equal(*images)
