"""Instance recognition on real query images, through `predict` with default settings.

    python benchmarks/instance_recognition.py DATA_DIRECTORY [--model MODEL] [--split SPLIT]
        [--parts PART...]

Two thirds of a source's things get reference images, and all of its query images are evaluated. Run
`times` on an idle machine.
"""

import argparse
import csv
import sys
import time
from collections import defaultdict
from functools import cache
from pathlib import Path
from random import Random
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
from barcodes import format_rate

import vkmn
from vkmn.datasets import Dataset, Example, ImageDirectory
from vkmn.datasets.example import Format
from vkmn.encoders.ocr import read_label_text
from vkmn.inputs.images import read_image
from vkmn.linking.visual.keypoints import detect_keypoints, match_keypoints
from vkmn.pipeline.batch_prediction import predict_answers
from vkmn.runtime.telemetry import disable_telemetry

sys.path.insert(0, str(Path(__file__).parents[1] / "scripts"))
from recognizer.sources import INSTANCE_SOURCES, read_instances

QUESTION = "What is the price?"
SETTINGS = [*((name, 1) for name in INSTANCE_SOURCES), ("grocery", 5)]
SIGLIP_2 = "google/siglip2-base-patch16-224"
SINGLE_THING_COUNT, IMAGES_PER_SINGLE_THING, TIMED_IMAGE_COUNT = 10, 5, 15


def select_taught_ids(source):
    return [thing_id for index, thing_id in enumerate(source.names) if index % 3 != 2]


def replace_things(model, source, ids, reference_count):
    """Replace the model's things with `ids`, each with its name, a price and reference images."""
    for thing in model.knowledge.things():
        model.knowledge.remove_thing(thing.id)
    with TemporaryDirectory() as directory:
        with (path := Path(directory, "things.csv")).open("w", encoding="utf-8") as file:
            rows = [(row_id, source.names[row_id], f"{n}.50") for n, row_id in enumerate(ids, 1)]
            csv.writer(file).writerows([("id", "name", "price"), *rows])
        model.knowledge.add_files([path])
    for thing_id in ids:
        model.knowledge.teach(thing_id, source.references[thing_id][:reference_count])


def predict_recognitions(model, paths):
    examples = [Example(id=n, question=QUESTION, image=path.name) for n, path in enumerate(paths)]
    dataset = Dataset(Path("queries.csv"), Format.TABLE, tuple(examples))
    return predict_answers(model, dataset, ImageDirectory(paths[0].parent), print)


def get_cited_id(answer):
    return answer.facts[0].id if answer.facts else None


def format_outcomes(source, taught_ids, predicted_ids):
    """Return the rates of correct matches, wrong matches, and false accepts of untaught things."""
    pairs = [
        (true_id, predicted_id)
        for (_, true_id), predicted_id in zip(source.queries, predicted_ids, strict=True)
    ]
    taught = [(true_id, predicted_id) for true_id, predicted_id in pairs if true_id in taught_ids]
    untaught = [predicted_id for true_id, predicted_id in pairs if true_id not in taught_ids]
    return [
        format_rate(sum(predicted_id == true_id for true_id, predicted_id in taught), len(taught)),
        format_rate(
            sum(predicted_id not in (true_id, None) for true_id, predicted_id in taught),
            len(taught),
        ),
        format_rate(sum(predicted_id is not None for predicted_id in untaught), len(untaught)),
    ]


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def report_recognition(arguments, model):
    print_row("Source", "Examples", "Right", "Another thing", "Untaught accepted", "In three")
    for name, reference_count in SETTINGS:
        source = read_instances(arguments.data, name, arguments.split)
        replace_things(model, source, ids := select_taught_ids(source), reference_count)
        answers = predict_recognitions(model, [path for path, _ in source.queries])
        is_in_top_3 = [
            true_id in [get_cited_id(answer), *(candidate.id for candidate in answer.closest[:3])]
            for (_, true_id), answer in zip(source.queries, answers, strict=True)
            if true_id in ids
        ]
        outcomes = format_outcomes(source, ids, map(get_cited_id, answers))
        print_row(name, reference_count, *outcomes, format_rate(sum(is_in_top_3), len(is_in_top_3)))


def report_single_things(arguments, model):
    print_row("Source", "Other things' photos given the single thing's facts")
    random, all_answers = Random(0), []
    for name in INSTANCE_SOURCES:
        source, answers = read_instances(arguments.data, name, arguments.split), []
        for thing_id in random.sample(
            list(source.names), min(SINGLE_THING_COUNT, len(source.names))
        ):
            replace_things(model, source, [thing_id], 1)
            negative_paths = [path for path, true_id in source.queries if true_id != thing_id]
            answers += predict_recognitions(
                model, random.sample(negative_paths, IMAGES_PER_SINGLE_THING)
            )
        print_row(name, format_rate(sum(bool(answer.facts) for answer in answers), len(answers)))
        all_answers += answers
    print_row(
        "all", format_rate(sum(bool(answer.facts) for answer in all_answers), len(all_answers))
    )


def report_nearest_neighbor(arguments, _):
    """Report the SigLIP 2 baseline. Each source's threshold maximizes accuracy on `train`."""
    import torch
    from transformers import AutoImageProcessor, AutoModel

    disable_telemetry()
    processor = AutoImageProcessor.from_pretrained(SIGLIP_2)
    encoder = AutoModel.from_pretrained(SIGLIP_2).vision_model

    @cache
    @torch.inference_mode()
    def encode_image(path):
        output = encoder(**processor(read_image(path), return_tensors="pt")).pooler_output[0]
        return (output / output.norm()).numpy()

    def find_neighbors(source, ids, reference_count):
        references = [(i, p) for i in ids for p in source.references[i][:reference_count]]
        queries = np.stack([encode_image(path) for path, _ in source.queries])
        similarities = queries @ np.stack([encode_image(path) for _, path in references]).T
        return similarities.max(1), np.array([references[i][0] for i in similarities.argmax(1)])

    print_row("Source", "Examples", "Right", "Another thing", "Untaught accepted")
    for name, reference_count in SETTINGS:
        source = read_instances(arguments.data, name, "train")
        scores, nearest = find_neighbors(source, ids := select_taught_ids(source), reference_count)
        true_ids = np.array([thing_id for _, thing_id in source.queries])
        is_correct = np.where(
            scores >= scores[:, None], nearest == true_ids, ~np.isin(true_ids, ids)
        )
        threshold = scores[is_correct.sum(1).argmax()]
        source = read_instances(arguments.data, name, arguments.split)
        scores, nearest = find_neighbors(source, ids := select_taught_ids(source), reference_count)
        predicted_ids = [
            nearest_id if s >= threshold else None
            for s, nearest_id in zip(scores, nearest, strict=True)
        ]
        print_row(name, reference_count, *format_outcomes(source, ids, predicted_ids))


def report_times(arguments, model):
    milliseconds = defaultdict(list)

    def measure_call(label, function, *inputs):
        start = time.perf_counter()
        result = function(*inputs)
        milliseconds[label].append(1000 * (time.perf_counter() - start))
        return result

    for name in ("dvds", "buildings", "grocery"):
        source = read_instances(arguments.data, name, arguments.split)
        replace_things(model, source, ids := select_taught_ids(source), 1)
        reference = detect_keypoints(read_image(source.references[ids[0]][0]))
        for path, _ in source.queries[:TIMED_IMAGE_COUNT]:
            measure_call(f"ask, {name}", model.ask, path, QUESTION)
            measure_call("a second question", model.ask, path, QUESTION)
            image = read_image(path)
            measure_call("SigLIP", model.preprocessor.encoders.siglip.encode_image, image)
            measure_call("DINOv2", model.recognizer.instance_encoder.encode_image, image)
            keypoints = measure_call("detecting keypoints", detect_keypoints, image)
            measure_call("matching one example", match_keypoints, reference, keypoints)
            measure_call("OCR", read_label_text, image)
    print_row("Part", "Median, ms")
    for label, values in milliseconds.items():
        print_row(label, round(median(values)))


PARTS = {
    "recognition": report_recognition,
    "single": report_single_things,
    "rival": report_nearest_neighbor,
    "times": report_times,
}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="default")
    parser.add_argument("--split", choices=("train", "test"), default="test")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    arguments = parser.parse_args()
    model = vkmn.load(arguments.model)
    for part in arguments.parts:
        PARTS[part](arguments, model)
        print()


if __name__ == "__main__":
    main()
