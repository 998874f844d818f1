"""Time of `predict` and batched stock BLIP on 1,000 questions, with the models loaded.

    python benchmarks/predict_throughput.py DATA_DIRECTORY

The 200 images, with five questions each, are distinct crops of the full-size ones. BLIP would take
15 minutes, so its time is extrapolated from the first 60 questions, in batches of ten.
"""

import argparse
import csv
import tempfile
import time
from itertools import batched
from pathlib import Path

from accuracy import print_row, print_table_header, raise_error
from blip_baseline import StockBlip
from PIL import Image

import vkmn
from vkmn.bundled import DEMO_PHOTO
from vkmn.datasets import ImageDirectory, read_dataset
from vkmn.pipeline.batch_prediction import predict_answers

QUESTION_COUNT, QUESTIONS_PER_IMAGE = 1000, 5
BASELINE_QUESTION_COUNT, BASELINE_BATCH_SIZE = 60, 10


def write_questions(data_directory, directory):
    originals = sorted((data_directory / "full_size").iterdir())
    examples = read_dataset(data_directory / "vqa/val_questions.json").examples
    for index in range(QUESTION_COUNT // QUESTIONS_PER_IMAGE):
        margin, original_index = divmod(index, len(originals))
        with Image.open(originals[original_index]) as image:
            image.crop((4 * margin, 0, *image.size)).save(directory / f"{index}.jpg", quality=95)
    rows = [
        (f"{i // QUESTIONS_PER_IMAGE}.jpg", e.question)
        for i, e in enumerate(examples[:QUESTION_COUNT])
    ]
    with (directory / "questions.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("image", "question"), *rows])
    return [(directory / name, question) for name, question in rows]


def measure_baseline_seconds(pairs):
    baseline = StockBlip()
    baseline.ask(DEMO_PHOTO, "What is this?")
    start = time.perf_counter()
    for batch in batched(pairs[:BASELINE_QUESTION_COUNT], BASELINE_BATCH_SIZE, strict=True):
        baseline.ask_batch(*map(list, zip(*batch, strict=True)))
    return (time.perf_counter() - start) * QUESTION_COUNT / BASELINE_QUESTION_COUNT


def measure_vkmn_seconds(model_name, directory):
    model = vkmn.load(model_name, device="cpu")
    model.ask(DEMO_PHOTO, "What is this?")
    start = time.perf_counter()
    predict_answers(
        model, read_dataset(directory / "questions.csv"), ImageDirectory(directory), raise_error
    )
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    with tempfile.TemporaryDirectory() as directory:
        baseline_seconds = measure_baseline_seconds(
            write_questions(parser.parse_args().data, Path(directory))
        )
        print_table_header("", f"{QUESTION_COUNT:,} questions")
        print_row("Stock BLIP, batched", f"{baseline_seconds:.0f} s")
        for model in ("fast", "default"):
            seconds = measure_vkmn_seconds(model, Path(directory))
            print_row(model, f"{seconds:.0f} s ({baseline_seconds / seconds:.1f}×)")


if __name__ == "__main__":
    main()
