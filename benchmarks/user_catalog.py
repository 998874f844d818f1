"""Accuracy on a user's catalog, for a bundled model with its default settings.

    python benchmarks/user_catalog.py DATA_DIRECTORY [--parts NAME...]

Features are cached, so an interrupted run resumes. Only `times` is timed: run it on an idle
machine.
"""

import argparse
import time
from collections import defaultdict
from dataclasses import astuple, replace
from functools import partial
from pathlib import Path
from random import Random
from statistics import fmean, median
from tempfile import TemporaryDirectory

from accuracy import format_difference, format_interval, print_row, print_table_header
from catalog_baselines import NearestNeighborBaseline, PromptedVlmBaseline
from PIL import Image, ImageEnhance

import vkmn
from vkmn.datasets import ImageDirectory, read_dataset
from vkmn.evaluation import compute_question_scores
from vkmn.inputs.images import read_image
from vkmn.inputs.text import normalize_text
from vkmn.knowledge.store import create_manual_fact
from vkmn.utils.progress import track_progress

FACT_PATHS = ["teach/facts.csv"]
RENAMED_FACT_PATHS = ["teach/renamed_facts.csv", "teach/examples.csv"]
TEST_PATH, VQA_PATH = "teach/test.csv", "vqa/test_questions.json"
TESTS = [
    (TEST_PATH, FACT_PATHS),
    (TEST_PATH, ["teach/catalogue.csv"]),
    (TEST_PATH, [*FACT_PATHS, "fvqa/facts.tsv"]),
    (TEST_PATH, RENAMED_FACT_PATHS),
    ("teach/claims.csv", FACT_PATHS),
    ("teach/chains.csv", [*FACT_PATHS, "teach/further_facts.csv"]),
]
THING_COUNT, NEGATIVE_COUNT = 500, 300
COLUMNS = {  # for the generated catalog: each heading's question and value template
    "photographer": ("Who took this picture?", "{0}"),
    "archive box": ("Which box is this filed in?", "Box {1}"),
    "print price": ("How much does a print of this cost?", "{1}.50 EUR"),
}
FIRST_NAMES = ["Ada", "Bo", "Cleo", "Dev", "Enzo", "Fay", "Gus", "Hana", "Ivo", "Jun"]
VLM_SAMPLE_SIZE = 20  # questions per test for SmolVLM
TIMED_IMAGE_COUNT = 11


def augment_image(path):
    """Crop to 70–90% per side, rotate up to 10°, and vary brightness and contrast up to 30%."""
    random, image = Random(f"copy of {path.name}"), read_image(path)
    image = image.rotate(random.uniform(-10, 10), Image.Resampling.BICUBIC)
    width, height = (side * random.uniform(0.7, 0.9) for side in image.size)
    left, top = random.uniform(0, image.width - width), random.uniform(0, image.height - height)
    image = image.crop((left, top, left + width, top + height))
    for enhancer in (ImageEnhance.Brightness, ImageEnhance.Contrast):
        image = enhancer(image).enhance(random.uniform(0.7, 1.3))
    return image


class Benchmark:
    def __init__(self, data_directory, model_name, stride):
        self.data_directory, self.model_name, self.stride = data_directory, model_name, stride
        self.images = ImageDirectory(data_directory / "images")

    def load_model(self, files, cache_features=True):
        model = vkmn.load(
            self.model_name,
            [self.data_directory / f for f in files],
            images=self.data_directory / "images",
        )
        if cache_features:
            model.preprocessor.encoders.enable_feature_cache()
        return model

    def predict_answers(self, ask, dataset):
        return [
            ask(self.images.find_image(e), e.question)
            for e in track_progress(dataset.examples, "Answering")
        ]

    def evaluate_model(self, model, dataset):
        answers = self.predict_answers(model.ask, dataset)
        return answers, compute_question_scores(dataset, [answer.answer for answer in answers])

    def report_accuracy(self):
        print_table_header("Test", "Facts", "Right", "Another fact", "Unknown", "From sight")
        for test, files in TESTS:
            answers, scores = self.evaluate_model(
                self.load_model(files), read_dataset(self.data_directory / test)
            )
            error_bases = [a.basis for a, score in zip(answers, scores, strict=True) if not score]
            fractions = (
                error_bases.count(basis) / len(scores) for basis in ("facts", "unknown", "photo")
            )
            print_row(
                test,
                ", ".join(files),
                format_interval(scores),
                *(f"{100 * s:.1f}" for s in fractions),
            )

    def load_half_catalog(self, files, parity):
        """Remove every other subject. Return the model, unanswerable dataset and value set."""
        model, dataset = self.load_model(files), read_dataset(self.data_directory / TEST_PATH)
        for subject in sorted({fact.subject for fact in model.knowledge.facts()})[parity::2]:
            model.knowledge.remove(subject)
        remaining_values = {normalize_text(fact.object) for fact in model.knowledge.facts()}
        unanswerable = [
            example
            for example in dataset.examples
            if normalize_text(example.answers[0]) not in remaining_values
        ]
        return model, replace(dataset, examples=unanswerable), remaining_values

    def report_removed_subjects(self):
        print_table_header("Half removed of", "Orphaned", "Another thing's value", "Unknown")
        for files in (FACT_PATHS, RENAMED_FACT_PATHS):
            is_other_value, is_unknown = [], []
            for parity in (0, 1):
                model, dataset, remaining_values = self.load_half_catalog(files, parity)
                answers = self.predict_answers(model.ask, dataset)
                is_other_value += [
                    normalize_text(answer.answer) in remaining_values for answer in answers
                ]
                is_unknown += [answer.basis == "unknown" for answer in answers]
            print_row(
                ", ".join(files),
                len(is_other_value),
                format_interval(is_other_value),
                format_interval(is_unknown),
            )

    def report_edits(self):
        print_table_header("Facts", "Answers from a fact", "The new value is the answer")
        dataset = read_dataset(self.data_directory / TEST_PATH)
        for files in (FACT_PATHS, RENAMED_FACT_PATHS):
            model, is_updated = self.load_model(files), []
            answers, facts = self.predict_answers(model.ask, dataset), set(model.knowledge.facts())
            cited_facts = [astuple(a.facts[-1])[:3] if a.facts else None for a in answers]
            for index, old in enumerate(sorted(facts)):
                new = create_manual_fact(*old[:2], f"Quillon {index}", old.thing)
                model.knowledge.replace(old, new)
                examples = [
                    e for e, f in zip(dataset.examples, cited_facts, strict=True) if f == old[:3]
                ]
                new_answers = self.predict_answers(model.ask, replace(dataset, examples=examples))
                is_updated += [answer.answer == new.object for answer in new_answers]
                model.knowledge.replace(new, old)
            print_row(", ".join(files), len(is_updated), format_interval(is_updated))

    def load_generated_catalog(self):
        """Return a model with THING_COUNT things of one name, their images, and untaught images."""
        examples = read_dataset(self.data_directory / "vqa/val_questions.json").examples
        image_paths = sorted(set(map(self.images.find_image, examples)))
        Random(0).shuffle(image_paths)
        model, lines = self.load_model([]), [",".join(["id", "name", "photo", *COLUMNS])]
        for index, image_path in enumerate(image_paths[:THING_COUNT]):
            person = f"{FIRST_NAMES[index % 10]} {chr(65 + index // 10 % 26)}. Holt"
            cells = [value.format(person, index + 10) for _, value in COLUMNS.values()]
            lines.append(",".join([f"P-{index}", "Print", image_path.name, *cells]))
        with TemporaryDirectory() as directory:
            (path := Path(directory, "prints.csv")).write_text("\n".join(lines), encoding="utf-8")
            model.knowledge.add_files([path], self.data_directory / "images")
        return (
            model,
            image_paths[:THING_COUNT],
            image_paths[THING_COUNT : THING_COUNT + NEGATIVE_COUNT],
        )

    def report_instance_recognition(self):
        model, reference_paths, negative_paths = self.load_generated_catalog()
        values = {(fact.thing, fact.relation): fact.object for fact in model.knowledge.facts()}
        columns, is_correct, is_wrong_fact, is_false_accept = list(COLUMNS), [], [], []
        for index, image_path in track_progress(
            [*enumerate([*reference_paths, *negative_paths])][:: self.stride], "Asking"
        ):
            column = columns[index % len(columns)]
            answer = model.ask(augment_image(image_path), COLUMNS[column][0])
            cites_thing = any(fact.id for fact in answer.facts)
            if index < len(reference_paths):
                cites_expected_thing = {fact.id for fact in answer.facts} == {f"P-{index}"}
                is_correct.append(
                    cites_expected_thing and answer.answer == values[f"P-{index}", column]
                )
                is_wrong_fact.append(cites_thing and not is_correct[-1])
            else:
                is_false_accept.append(cites_thing)
        print_table_header(
            "Taught photos", "Right", "Another fact", "Untaught photos", "Given a thing's fact"
        )
        print_row(
            len(is_correct),
            format_interval(is_correct),
            format_interval(is_wrong_fact),
            len(is_false_accept),
            format_interval(is_false_accept),
        )

    def report_visual_accuracy(self):
        print_table_header("Loaded", VQA_PATH, "Difference")
        dataset = read_dataset(self.data_directory / VQA_PATH)
        _, baseline_scores = self.evaluate_model(self.load_model([]), dataset)
        print_row("nothing", format_interval(baseline_scores), "")
        for files in [*dict.fromkeys(tuple(files) for _, files in TESTS), None]:
            model = self.load_model(files) if files else self.load_generated_catalog()[0]
            _, scores = self.evaluate_model(model, dataset)
            name = ", ".join(files) if files else f"the {THING_COUNT} things"
            print_row(
                name,
                f"{100 * fmean(scores):.1f}",
                format_difference(scores, baseline_scores, digits=2),
            )

    def create_systems(self, model):
        create_retriever = partial(
            NearestNeighborBaseline, model.knowledge, model.preprocessor.encoders
        )
        return {
            "vkmn": lambda *arguments: model.ask(*arguments).answer,
            "lookup": create_retriever(),
            "lookup that abstains": create_retriever(can_abstain=True),
            "SmolVLM": PromptedVlmBaseline(create_retriever()),
        }

    def report_baselines(self):
        """Print the percentages of correct answers, and of wrong answers other than `unknown`."""
        print_table_header("Test", "Facts", *self.create_systems(self.load_model(FACT_PATHS)))
        model, dataset, _ = self.load_half_catalog(FACT_PATHS, 0)
        unanswerable = [replace(example, answers=("unknown",)) for example in dataset.examples]
        # Skip the table, which repeats the triples, and FVQA, which the baselines cannot use.
        tests = [
            (t, f, self.load_model(f), read_dataset(self.data_directory / t))
            for t, f in TESTS[:1] + TESTS[3:]
        ]
        tests += [("orphaned", ["half of them"], model, replace(dataset, examples=unanswerable))]
        for test, files, model, dataset in tests:
            cells = []
            sample = replace(dataset, examples=Random(0).sample(dataset.examples, VLM_SAMPLE_SIZE))
            for name, ask in self.create_systems(model).items():
                subset = sample if name == "SmolVLM" else dataset
                answers = self.predict_answers(ask, subset)
                scores = compute_question_scores(subset, answers)
                is_wrong = [a != "unknown" and not s for a, s in zip(answers, scores, strict=True)]
                cells.append(f"{100 * fmean(scores):.1f} / {100 * fmean(is_wrong):.1f}")
            print_row(test, ", ".join(files), *cells)

    def report_latency(self):
        """Print the median latency of one question on a new image, interleaving the systems."""
        print_table_header("Facts", *self.create_systems(self.load_model(FACT_PATHS)))
        examples = {
            e.image: e for e in read_dataset(self.data_directory / TEST_PATH).examples
        }.values()
        for files in (FACT_PATHS, RENAMED_FACT_PATHS):
            model = self.load_model(files, cache_features=False)
            systems, seconds = self.create_systems(model), defaultdict(list)
            for example in Random(0).sample(list(examples), TIMED_IMAGE_COUNT):
                for name, ask in systems.items():
                    start = time.perf_counter()
                    ask(self.images.find_image(example), example.question)
                    seconds[name].append(time.perf_counter() - start)
            print_row(", ".join(files), *(f"{1000 * median(s):,.0f} ms" for s in seconds.values()))


if __name__ == "__main__":
    parts = {
        "teach": Benchmark.report_accuracy,
        "orphans": Benchmark.report_removed_subjects,
        "edits": Benchmark.report_edits,
        "look_alikes": Benchmark.report_instance_recognition,
        "visual": Benchmark.report_visual_accuracy,
        "rivals": Benchmark.report_baselines,
        "times": Benchmark.report_latency,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="default")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--stride", type=int, default=1, help="look_alikes uses every Nth image")
    arguments = parser.parse_args()
    benchmark = Benchmark(arguments.data, arguments.model, arguments.stride)
    for part in arguments.parts:
        parts[part](benchmark)
