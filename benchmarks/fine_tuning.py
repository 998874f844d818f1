"""`vkmn train` with default settings, on synthetic images far from COCO's distribution.

    python benchmarks/fine_tuning.py DATA_DIRECTORY [--questions 3000] [--preset fast] [--seed 1]

Each image shows a tray of parts and has one question, whose answer is an invented term. A new seed
generates images that are in no cache. The command is timed, so run on an idle machine.
"""

import argparse
import csv
import math
import subprocess
import sys
import time
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import psutil
from accuracy import (
    TEACH_TEST_PATH,
    TestSet,
    format_interval,
    print_row,
    print_table_header,
    raise_error,
)
from PIL import Image, ImageDraw, ImageFilter

import vkmn
from vkmn.datasets import ImageDirectory, read_dataset
from vkmn.evaluation import compute_question_scores
from vkmn.pipeline.batch_prediction import predict_answers

LINERS = {"Slate L2": "#46505a", "Moss L5": "#3f6b45", "Wine L7": "#6b2f3f", "Sand L9": "#b5a582"}
FINISHES = {
    "ZN-bright": "#e8eef2",
    "BR-44": "#e0b030",
    "CU-red": "#e06030",
    "Anodic blue": "#3070f0",
}
PARTS = {"Torvex": 3, "Quadrel": 4, "Hexlock": 6, "Rondel": 24}  # by their number of sides
BAYS = ["Bay NW", "Bay NE", "Bay SW", "Bay SE"]
TEST_QUESTION_COUNT, IMAGE_SIZE = 400, 480


def generate_tray(random):
    """Return an image and its (question paraphrases, answer) pairs."""
    liner, part, finish, tagged_bay = (
        random.choice([*item]) for item in (LINERS, PARTS, FINISHES, BAYS)
    )
    image = Image.new("RGB", (IMAGE_SIZE, IMAGE_SIZE), LINERS[liner])
    draw = ImageDraw.Draw(image)
    part_count = random.randint(1, 4)
    is_cracked = random.random() < 0.5
    for cell_index in random.sample(range(9), part_count):
        x, y = (90 + 150 * item + random.uniform(-20, 20) for item in divmod(cell_index, 3))
        radius, angle = random.uniform(35, 55), random.uniform(0, 360)
        draw.regular_polygon((x, y, radius), PARTS[part], angle, FINISHES[finish], "black")
        draw.circle((x, y), 9, "black")
    row, column = divmod(BAYS.index(tagged_bay), 2)
    x, y = (IMAGE_SIZE * (item + random.uniform(0.15, 0.85)) / 2 for item in (column, row))
    draw.rectangle((x - 18, y - 12, x + 18, y + 12), "magenta")
    if is_cracked:
        x, y, angle = random.uniform(120, 360), random.uniform(120, 360), random.uniform(0, 6.3)
        points = [
            (x + 25 * i * math.cos(angle), y + 25 * i * math.sin(angle)) for i in range(-3, 4)
        ]
        draw.line([(x + random.uniform(-9, 9), y) for x, y in points], "white", 2)
    question_answers = [
        (["Which liner is in the tray?", "What is the tray lined with?"], liner),
        (["Which part is this?", "What is being packed here?"], part),
        (["What finish do the parts have?", "How are these coated?"], finish),
        (["Where is the tag?", "Which bay has been tagged?"], tagged_bay),
        (["What is the lot size?", "How many parts are there?"], f"Lot of {part_count}"),
        (["Does the tray pass?", "What is the verdict?"], "REJECT" if is_cracked else "Pass"),
    ]
    return image.filter(ImageFilter.GaussianBlur(random.uniform(0, 1.2))), question_answers


def write_dataset(directory, name, row_count, seed):
    random = Random(f"{name} {seed}")
    with (path := directory / f"{name}.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["image", "question", "answer"])
        for index in range(row_count):
            image, question_answers = generate_tray(random)
            image.save(directory / f"{name}{index}.jpg")
            paraphrases, answer = random.choice(question_answers)
            writer.writerow([f"{name}{index}.jpg", random.choice(paraphrases), answer])
    return path


def measure_command(command):
    """Run `command`, and return its duration in seconds and its peak resident memory in GB."""
    start, peak_bytes = time.perf_counter(), 0
    process = psutil.Popen(command)
    while process.poll() is None:
        peak_bytes = max(peak_bytes, process.memory_info().rss)
        time.sleep(0.1)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return time.perf_counter() - start, peak_bytes / 1e9


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--questions", type=int, default=3000)
    parser.add_argument("--preset", default="fast")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    with TemporaryDirectory() as directory_name:
        directory, teach_test = Path(directory_name), TestSet(arguments.data, TEACH_TEST_PATH)
        train_path = write_dataset(directory, "train", arguments.questions, arguments.seed)
        test_dataset = read_dataset(
            write_dataset(directory, "new", TEST_QUESTION_COUNT, arguments.seed)
        )
        command = [sys.executable, "-m", "vkmn", "train", train_path, "--images", directory]
        command += ["--out", directory / "model", "--preset", arguments.preset]
        seconds, peak_gb = measure_command(command)
        print(f"{arguments.questions:,} questions: {seconds / 60:.1f} minutes, {peak_gb:.1f} GB")
        print_table_header("Model", "New pictures", TEACH_TEST_PATH)
        for label, name in (("untrained", arguments.preset), ("trained", directory / "model")):
            model = vkmn.load(name)
            model.preprocessor.encoders.enable_feature_cache()
            answers = [
                answer.answer
                for answer in predict_answers(
                    model, test_dataset, ImageDirectory(directory), raise_error
                )
            ]
            teach_scores = teach_test.compute_scores(
                teach_test.predict_answers(teach_test.load_model(name))
            ).values()
            print_row(
                label,
                format_interval(compute_question_scores(test_dataset, answers)),
                format_interval(teach_scores),
            )


if __name__ == "__main__":
    main()
