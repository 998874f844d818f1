"""Accuracy of barcode lookup through `model.ask`, and the decoding time.

    python benchmarks/barcodes.py DATA_DIRECTORY [--model MODEL] [--split SPLIT]

One knowledge base has a row for each distinct code of every split, and no reference images. Retail
codes are written without leading zeros, as a spreadsheet saves numbers.
"""

import argparse
import csv
import io
import time
from collections import Counter, defaultdict
from pathlib import Path
from statistics import NormalDist, median
from tempfile import TemporaryDirectory

from PIL import Image

import vkmn
from vkmn.bundled import DEMO_PHOTO
from vkmn.linking.printed.barcodes import decode_barcodes

QUESTION = "What is the price?"
OUTCOMES = ("Right", "Another row", "Ambiguous", "Other unknown")
IMAGE_SIZES = ((4000, 3000), (8000, 6000))


def is_retail(label):
    return label["format"].startswith(("EAN", "UPC"))


def get_cell(label):
    return label["text"].lstrip("0") if is_retail(label) else label["text"]


def write_sheet(path, labels):
    """Return the price of each barcode cell. Prices are distinct, so one identifies its row."""
    cells = dict.fromkeys(map(get_cell, labels))
    prices = {cell: f"{number}.50" for number, cell in enumerate(cells, 1)}
    with path.open("w", encoding="utf-8", newline="") as file:
        rows = [(f"Article {i}", *pair) for i, pair in enumerate(prices.items(), 1)]
        csv.writer(file).writerows([("name", "barcode", "price"), *rows])
    return prices


def classify_answer(answer, expected):
    if answer.answer == expected:
        return "Right"
    if answer.facts:
        return "Another row"
    return "Ambiguous" if answer.reason_code == "ambiguous_thing" else "Other unknown"


def format_rate(count, total):
    """Format `count / total` with its 95% Wilson interval, which is nonempty at a count of 0."""
    z = NormalDist().inv_cdf(0.975)
    center = (count + z**2 / 2) / (total + z**2)
    radius = z * (count * (total - count) / total + z**2 / 4) ** 0.5 / (total + z**2)
    low, high = max(center - radius, 0), center + radius
    return f"{count}: {100 * count / total:.1f} ({100 * low:.1f}–{100 * high:.1f})"


def measure_decoding_ms(image, is_quick=False):
    start = time.thread_time()
    decode_barcodes(image, is_quick=is_quick)
    return 1000 * (time.thread_time() - start)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="fast")
    parser.add_argument("--split", choices=("train", "test"), default="test")
    arguments = parser.parse_args()
    directory = arguments.data / "barcodes"
    with (directory / "labels.csv").open(encoding="utf-8", newline="") as file:
        labels = list(csv.DictReader(file))
    selected = [label for label in labels if label["split"] == arguments.split]

    counts = defaultdict(Counter)
    with TemporaryDirectory() as sheet_directory:
        prices = write_sheet(sheet_path := Path(sheet_directory) / "codes.csv", labels)
        model = vkmn.load(arguments.model, facts=sheet_path)
        for label in selected:
            answer = model.ask(directory / label["image"], QUESTION)
            outcome = classify_answer(answer, prices[get_cell(label)])
            counts["Retail" if is_retail(label) else "Other"][outcome] += 1
            if outcome != "Right":
                print(outcome, label["image"], label["format"], answer.reason_code, sep=" | ")

    print(f"\n{len(prices)} rows\n\n| Codes | Photos | {' | '.join(OUTCOMES)} |")
    print("| --- | ---: |" + " ---: |" * len(OUTCOMES))
    for group, outcomes in counts.items():
        rates = [format_rate(outcomes[outcome], outcomes.total()) for outcome in OUTCOMES]
        print("|", " | ".join([group, str(outcomes.total()), *rates]), "|")

    times = [measure_decoding_ms(directory / label["image"]) for label in selected]
    print(f"\nDecoding, processor time: median {median(times):.0f} ms, maximum {max(times):.0f} ms")
    for size in IMAGE_SIZES:
        Image.open(DEMO_PHOTO).resize(size).save(jpeg := io.BytesIO(), "JPEG", quality=90)
        full_ms = measure_decoding_ms(jpeg.getvalue())
        quick_ms = measure_decoding_ms(jpeg.getvalue(), is_quick=True)
        print(f"A {size[0]} × {size[1]} JPEG: {full_ms:.0f} ms, quick pass {quick_ms:.0f} ms")


if __name__ == "__main__":
    main()
