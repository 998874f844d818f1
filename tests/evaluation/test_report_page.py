import re
from pathlib import Path

import pytest
from answer_fixtures import create_answer, create_used_fact
from PIL import Image

from vkmn.cli.commands.predict import convert_to_prediction
from vkmn.datasets import Dataset, Example, Format, ImageDirectory, Prediction
from vkmn.datasets.results import read_predictions
from vkmn.evaluation import evaluate
from vkmn.evaluation.calibration import CalibrationBin, evaluate_calibration
from vkmn.evaluation.pages.report import render_report_page
from vkmn.evaluation.scored_predictions import score_predictions

MARKUP = '"><script>alert(1)</script>'


def create_cup_dataset(count, **labels):
    labels = {"question": "What?", "answers": ("cup",)} | labels
    examples = (Example(id=n, **{"image": f"{n}.png"} | labels) for n in range(count))
    return Dataset(Path("q.csv"), Format.TABLE, tuple(examples))


def render_report(dataset, answers, image_directory=None, name="q.csv"):
    scored_predictions = score_predictions(
        dataset, list(map(convert_to_prediction, answers)), answers
    )
    return render_report_page(
        evaluate(dataset, [a.answer for a in answers]),
        scored_predictions,
        image_directory,
        name,
        name,
    )


def extract_text(html):
    return re.sub(r"(\s*<[^>]*>\s*)+", "|", html)


def test_calibration_matches_worked_example():
    pairs = [("cup", 1.0), ("cup", 0.9), ("jug", 0.95), ("cup", 0.3), ("unknown", 0.9), ("", 0)]
    calibration = evaluate_calibration(
        score_predictions(create_cup_dataset(6), [Prediction(*pair) for pair in pairs])
    )
    assert calibration.bins == [
        CalibrationBin(30, 40, 30, 100, 1),
        CalibrationBin(90, 100, 95, 66.67, 3),
    ]
    assert calibration.expected_calibration_error == pytest.approx((70 + 3 * 28.33) / 4, abs=0.01)


def test_calibration_is_none_if_any_confidence_is_missing():
    assert (
        evaluate_calibration(
            score_predictions(
                create_cup_dataset(2), [Prediction("cup", 0.5), Prediction("cup", None)]
            )
        )
        is None
    )


def test_confidences_are_parsed_from_spreadsheet_formats(tmp_path):
    cells = ["0.93", "0,93", "93%", "93", "high", "nan", ""]
    (tmp_path / "a.csv").write_text("answer;confidence\n" + "".join(f"cup;{c}\n" for c in cells))
    predictions = read_predictions(tmp_path / "a.csv", create_cup_dataset(7))
    assert [prediction.confidence for prediction in predictions] == [0.93] * 3 + [None] * 4


def test_report_compares_facts_with_image_only_answers():
    pairs = [("cup", "jug"), ("cup", "jug"), ("cup", "cup"), ("urn", "cup")]
    answers = [
        create_answer(text, [create_used_fact()], from_sight=image_only_answer)
        for text, image_only_answer in pairs
    ]
    page_text = extract_text(
        render_report(create_cup_dataset(5), [*answers, create_answer("unknown", from_sight="cup")])
    )
    assert "|from facts|4|75.0|50.0|2|1|unknown|1|0.0|100.0|0|1|" in page_text
    assert "|maker|4|75.0|50.0|2|1|" in page_text
    assert "|Answer|urn|Expected|cup|Photo alone|cup|" in page_text.split("A fact hurt")[1]


def test_errors_are_sorted_by_confidence_and_exclude_plurals():
    confidences = {"unknown": 1, "jug": 0.2, "cups": 0.99, "urn": 0.8}
    errors = extract_text(
        render_report(
            create_cup_dataset(4), [create_answer(a, confidence=p) for a, p in confidences.items()]
        )
    )
    assert re.findall(r"\|Answer\|(\w+)\|Expected", errors) == ["urn", "jug", "unknown"]


@pytest.mark.parametrize("is_readable", [True, False])
def test_report_escapes_all_user_text(tmp_path, is_readable):
    if is_readable:
        Image.new("RGB", (8, 8)).save(tmp_path / '"><script>.png')
    fields = dict.fromkeys(["question", "answer_type", "question_type"], MARKUP)
    dataset = create_cup_dataset(1, image='"><script>.png', answers=(f"a {MARKUP} b",), **fields)
    answer = create_answer(
        MARKUP, [create_used_fact(*[MARKUP] * 5)], from_sight=MARKUP, reason=MARKUP
    )
    html = render_report(dataset, [answer], ImageDirectory(tmp_path), MARKUP)
    assert "<script" not in html
    assert ("<img" in html, "cannot be read" in html) == (is_readable, not is_readable)


def test_answers_without_image_only_answer_are_not_compared():
    answers = [create_answer("cup", [create_used_fact("price")])] * 2 + [
        create_answer("urn", [create_used_fact()], from_sight="cup")
    ]
    page_text = extract_text(render_report(create_cup_dataset(3), answers))
    assert "|Accuracy|Compared|Their accuracy|Photo alone|Helped|Hurt|" in page_text
    assert "|from facts|3|66.7|1|0.0|100.0|0|1|" in page_text
    assert "|price|2|100.0|0|–|–|–|–|" in page_text
    assert "gave no answer: 2." in page_text
    assert "A fact helped" not in page_text
