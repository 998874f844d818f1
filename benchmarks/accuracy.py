"""Accuracy and calibration of the bundled models and stock BLIP, scored by the same code.

    python benchmarks/accuracy.py DATA_DIRECTORY [--tests TEST...]
        [--no-peer | --ablations | --rounding]

BLIP's answers are cached in runs/peer and vkmn's features in its disk cache, so an interrupted run
resumes. The ablated models come from `scripts/train_bundled.py --ablations`.
"""

import argparse
import json
from dataclasses import astuple
from pathlib import Path
from random import Random

import numpy as np
from blip_baseline import StockBlip
from PIL import Image

import vkmn
from vkmn.datasets import ImageDirectory, read_dataset
from vkmn.evaluation import counted_scores
from vkmn.evaluation.calibration import compute_calibration
from vkmn.evaluation.significance import mean_interval
from vkmn.pipeline.batch_prediction import predict_answers
from vkmn.utils.progress import track_progress

FVQA_PATH = "fvqa/test.csv"
OKVQA_PATH = "okvqa/test_questions.json"
TEACH_TEST_PATH = "teach/test.csv"
AOKVQA_PATH = "aokvqa/test.json"
TEST_PATHS = [
    FVQA_PATH,
    OKVQA_PATH,
    AOKVQA_PATH,
    "vqa/val_questions.json",
    "vqa/test_questions.json",
    "sharp/test.csv",
    TEACH_TEST_PATH,
]
FACT_PATHS = {FVQA_PATH: ["fvqa/facts.tsv"], TEACH_TEST_PATH: ["teach/facts.csv"]}
RUNS_DIRECTORY = Path(__file__).parents[1] / "runs"
BOOTSTRAP_SAMPLE_COUNT = 1000
GRAY_IMAGE = Image.new("RGB", (224, 224), "grey")


def predict_baseline_answers(dataset, images, log_path):
    pairs = [(images.find_image(example), example.question) for example in dataset.examples]
    log_path.parent.mkdir(parents=True, exist_ok=True)
    with log_path.open("a+", encoding="utf-8") as file:
        file.seek(0)
        cached_answers = {
            (image, question): answer for image, question, answer in map(json.loads, file)
        }
        if pending := sorted(
            {pair for pair in pairs if (pair[0].name, pair[1]) not in cached_answers}
        ):
            baseline = StockBlip()
            baseline.cache_last_image()
            for image, question in track_progress(pending, "Stock BLIP"):
                cached_answers[image.name, question] = answer = baseline.ask(image, question)
                print(json.dumps([image.name, question, answer]), file=file, flush=True)
    return [cached_answers[image.name, question] for image, question in pairs]


def raise_error(error):
    raise error


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_table_header(*headings):
    print()
    print_row(*headings)
    print_row("---", *["---:"] * (len(headings) - 1))


def format_interval(scores):
    return "{:.1f} ({:.1f}–{:.1f})".format(
        *astuple(mean_interval([100 * score for score in scores]))
    )


def format_difference(scores, baseline_scores, digits=1):
    differences = [100 * (a - b) for a, b in zip(scores, baseline_scores, strict=True)]
    mean, low, high = astuple(mean_interval(differences))
    return f"{mean:+.{digits}f} ({low:+.1f} to {high:+.1f})"


class TestSet:
    def __init__(self, data_directory, name):
        self.data_directory, self.name = data_directory, name
        self.dataset_with_choices = read_dataset(data_directory / name)
        self.dataset = self.dataset_with_choices.without_choices()
        local_images = (data_directory / name).parent / "images"
        self.image_directory = ImageDirectory(
            local_images if local_images.is_dir() else data_directory / "images"
        )

    def load_model(self, model_name, use_facts=True, precision="auto"):
        fact_paths = [
            self.data_directory / path for path in FACT_PATHS.get(self.name, []) if use_facts
        ]
        answerer = vkmn.load(model_name, fact_paths, bundled_facts=use_facts, precision=precision)
        answerer.preprocessor.encoders.enable_feature_cache()
        return answerer

    def predict_answers(self, model, dataset=None):
        return predict_answers(model, dataset or self.dataset, self.image_directory, raise_error)

    def compute_scores(self, answers, dataset=None):
        texts = [getattr(answer, "answer", answer) for answer in answers]
        return counted_scores(dataset or self.dataset, texts, ignore_plurals=self.name == FVQA_PATH)


def report_accuracy(tests, model_names, include_baseline):
    baseline_headings = ["BLIP", f"{model_names[0]} less BLIP"] if include_baseline else []
    blanks = [""] * len(baseline_headings)
    print_table_header("Test", "Questions", *model_names, *baseline_headings)
    calibrations = []
    for test in tests:
        models = list(map(test.load_model, model_names))
        answers = list(map(test.predict_answers, models))
        columns = list(map(test.compute_scores, answers))
        calibrations.append([test.name, *map(format_calibration, answers, columns, strict=True)])
        if include_baseline:
            log_path = RUNS_DIRECTORY / "peer" / f"{test.name.replace('/', '-')}.jsonl"
            columns.append(
                test.compute_scores(
                    predict_baseline_answers(test.dataset, test.image_directory, log_path)
                )
            )
        subsets = {test.name: list(columns[0])}
        if test.name == FVQA_PATH:
            training_paths = [
                test.data_directory / "fvqa" / name for name in ("train.csv", "without_images.csv")
            ]
            training_facts = {
                example.fact for path in training_paths for example in read_dataset(path).examples
            }
            unseen_indices = [
                i for i, e in enumerate(test.dataset.examples) if e.fact not in training_facts
            ]
            subsets["on facts unseen in training"] = unseen_indices
        for label, indices in subsets.items():
            scores = [[column[index] for index in indices] for column in columns]
            difference = [format_difference(scores[0], scores[-1])] if include_baseline else []
            print_row(label, f"{len(indices):,}", *map(format_interval, scores), *difference)
        if test.name == FVQA_PATH:
            blind_answers = (
                [m.ask(GRAY_IMAGE, e.question) for e in test.dataset.examples] for m in models
            )
            cells = [
                format_interval(test.compute_scores(result).values()) for result in blind_answers
            ]
            print_row("with a grey picture for the photo", len(columns[0]), *cells, *blanks)
        if test.name == AOKVQA_PATH:
            choice_scores = (
                test.compute_scores(
                    test.predict_answers(model, test.dataset_with_choices),
                    test.dataset_with_choices,
                )
                for model in models
            )
            cells = [format_interval(result.values()) for result in choice_scores]
            print_row("with its choices", len(test.dataset_with_choices.examples), *cells, *blanks)
    print_table_header(
        "Test", *(f"{n}: calibration error; right near 0.8; from facts" for n in model_names)
    )
    for cells in calibrations:
        print_row(*cells)


def format_calibration(answers, scores):
    answered = [(answers[i], score) for i, score in scores.items() if answers[i].basis != "unknown"]
    pairs, random = [(answer.confidence, score) for answer, score in answered], Random(0)
    samples = [pairs, *(random.choices(pairs, k=len(pairs)) for _ in range(BOOTSTRAP_SAMPLE_COUNT))]
    error, *bootstrap_errors = (
        compute_calibration(sample).expected_calibration_error / 100 for sample in samples
    )
    low, high = np.percentile(bootstrap_errors, [2.5, 97.5])
    bin_scores = [score for answer, score in answered if 0.7 <= answer.confidence < 0.9]
    fact_fraction = sum(answer.basis == "facts" for answer in answers) / len(answers)
    bin_accuracy = f"{sum(bin_scores) / max(len(bin_scores), 1):.0%} of {len(bin_scores)}"
    return f"{error:.3f} ({low:.3f}–{high:.3f}); {bin_accuracy}; {fact_fraction:.0%}"


def report_ablations(data_directory, model_names):
    tests = [TestSet(data_directory, name) for name in (FVQA_PATH, OKVQA_PATH, TEACH_TEST_PATH)]

    def evaluate_model(model, use_facts=True):
        return [
            test.compute_scores(test.predict_answers(test.load_model(model, use_facts))).values()
            for test in tests
        ]

    print_table_header("Change in accuracy", *(test.name for test in tests))
    for name in model_names:
        full_scores = evaluate_model(name)
        print_row(
            f"{name} without its memory",
            *map(
                format_difference, evaluate_model(name, use_facts=False), full_scores, strict=True
            ),
        )
        for terms, label in (("paper", "g"), ("g", "q·Ak and o")):
            ablated_scores = evaluate_model(
                RUNS_DIRECTORY / "bundled" / f"{name}-{terms}" / "model"
            )
            print_row(
                f"{name} without {label}",
                *map(format_difference, ablated_scores, full_scores, strict=True),
            )


def report_quantization(tests, model_names):
    """Compare int8 with float32. Both use the encoders' full image resolution."""
    print_table_header("Test", "Model", "int8", "float32", "int8 less float32", "Same answer")
    for test in tests:
        for name in model_names:
            answer_lists = [
                test.predict_answers(test.load_model(name, precision=p))
                for p in ("auto", "float32")
            ]
            scores = [test.compute_scores(answers).values() for answers in answer_lists]
            agreement = sum(a.answer == b.answer for a, b in zip(*answer_lists, strict=True)) / len(
                answer_lists[0]
            )
            print_row(
                test.name,
                name,
                *map(format_interval, scores),
                format_difference(*scores),
                f"{agreement:.0%}",
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--models", nargs="+", default=["default", "fast"])
    parser.add_argument("--tests", nargs="+", choices=TEST_PATHS, default=TEST_PATHS)
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument(
        "--no-peer", action="store_true", help="skip the BLIP baseline, the slowest part"
    )
    mode.add_argument("--ablations", action="store_true", help="run only the ablations")
    mode.add_argument("--rounding", action="store_true", help="only compare int8 with float32")
    arguments = parser.parse_args()
    selected_tests = (TestSet(arguments.data, name) for name in arguments.tests)
    if arguments.ablations:
        report_ablations(arguments.data, arguments.models)
    elif arguments.rounding:
        report_quantization(selected_tests, arguments.models)
    else:
        report_accuracy(selected_tests, arguments.models, include_baseline=not arguments.no_peer)
