"""Scene text accuracy of `model.ask` with default settings, and of stock BLIP.

    python benchmarks/scene_text_accuracy.py DATA_DIRECTORY [--split {train,test,rendered}] [--show]

An answer is correct if it equals a label after VQA's normalization. `rendered` uses the labels of
scene_text_samples.py, where `unknown` is the correct answer for a value that is not printed.
"""

import argparse
import csv
import json
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

from barcodes import format_rate
from blip_baseline import StockBlip
from scene_text_samples import write_samples

import vkmn
from vkmn.evaluation.metrics import score_exact_match
from vkmn.evaluation.significance import difference_interval
from vkmn.inputs.text import normalize_question
from vkmn.scene_text.classifier import classify_question
from vkmn.scene_text.config import SceneTextConfig

TRAINED_VQA_QUESTION_COUNT = 11_160  # as in scripts/train_text_classifier.py


def read_rows(directory, split):
    with (directory / "questions.csv").open(encoding="utf-8", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["split"] == split]
    return [(directory / r["image"], r["question"], json.loads(r["answers"])) for r in rows]


def score_answers(answers, rows):
    pairs = zip(answers, rows, strict=True)
    return [max(score_exact_match(answer, label) for label in row[2]) for answer, row in pairs]


def print_accuracy(rows, show_answers):
    blip = StockBlip()
    blip.cache_last_image()
    blip_scores = score_answers([blip.ask(image, question) for image, question, _ in rows], rows)
    del blip
    print(
        f"{len(rows)} questions\n\n| Model | Right | Over BLIP | Read | Right if read | `unknown` |"
    )
    print("| --- |" + " ---: |" * 5)
    print(f"| Stock BLIP | {format_rate(int(sum(blip_scores)), len(rows))} | | | | |")
    for name in ("default", "fast"):
        model = vkmn.load(name)
        answers = [model.ask(image, question) for image, question, _ in rows]
        scores = score_answers([answer.answer for answer in answers], rows)
        gain = difference_interval(scores, blip_scores)
        ocr_results = [(s, a.confidence) for s, a in zip(scores, answers, strict=True) if a.words]
        mean_confidence = sum(confidence for _, confidence in ocr_results) / max(
            len(ocr_results), 1
        )
        cells = [
            f"`{name}`",
            format_rate(int(sum(scores)), len(rows)),
            f"{100 * gain.mean:+.1f} ({100 * gain.low:.1f}–{100 * gain.high:.1f})",
            len(ocr_results),
            f"{sum(score for score, _ in ocr_results):.0f}, at confidence {mean_confidence:.0%}",
            sum(answer.basis == "unknown" for answer in answers),
        ]
        print("|", " | ".join(map(str, cells)), "|", flush=True)
        for answer, score, row in zip(answers, scores, rows, strict=True) if show_answers else ():
            print(f"{score:.0f}", *row[1:], answer.answer, answer.reason_code, sep=" | ")


def print_trigger_rates(directory):
    """Print how many VQA questions that the classifier was not trained on would run OCR."""
    questions = json.loads((directory / "train_questions.json").read_bytes())["questions"]
    annotations = json.loads((directory / "train_annotations.json").read_bytes())["annotations"]
    answer_types = {row["question_id"]: row["answer_type"] for row in annotations}
    totals, triggered = Counter(), Counter()
    for row in questions[TRAINED_VQA_QUESTION_COUNT:]:
        text = normalize_question(row["question"])
        groups = ["all", *["yes or no"] * (answer_types[row["question_id"]] == "yes/no")]
        groups += [prefix for prefix in ("what color", "how many") if text.startswith(prefix)]
        totals.update(groups)
        if request := classify_question(text, SceneTextConfig().min_request_probability):
            triggered.update(groups + ["explicit"] * request.is_explicit)
    print("\nVQA questions that run OCR")
    for group, total in (totals | Counter(explicit=totals["all"])).items():
        print(f"{group}, of {total:,} | {format_rate(triggered[group], total)}")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", choices=("train", "test", "rendered"), default="test")
    parser.add_argument("--show", action="store_true", help="print each answer")
    arguments = parser.parse_args()
    with TemporaryDirectory() as image_directory:
        if arguments.split == "rendered":
            rows = write_samples(Path(image_directory))
        else:
            rows = read_rows(arguments.data / "text", arguments.split)
        print_accuracy(rows, arguments.show)
    print_trigger_rates(arguments.data / "vqa")


if __name__ == "__main__":
    main()
