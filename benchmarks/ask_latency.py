"""Latency of one question on a new image, with the models loaded, for vkmn and stock BLIP.

    python benchmarks/ask_latency.py DATA_DIRECTORY

Each full-size image is read from its file and asked two questions. The models are interleaved on
every image, so that background load affects them equally. Run on an idle machine.
"""

import argparse
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

import torch
from blip_baseline import StockBlip

import vkmn
from vkmn.bundled import DEMO_PHOTO
from vkmn.datasets import read_dataset

BASELINE_NAME = "Stock BLIP, float32"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data_directory = parser.parse_args().data
    capabilities = torch.cpu.get_capabilities()
    models = {BASELINE_NAME: StockBlip()}
    if capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"):
        models["Stock BLIP, bfloat16"] = StockBlip(torch.bfloat16)
    models["fast"] = vkmn.load("fast", device="cpu")
    models["default"] = vkmn.load(device="cpu")
    models["default with 103,005 facts"] = vkmn.load(
        facts=data_directory / "fvqa/facts.tsv", device="cpu"
    )
    for model in models.values():
        model.ask(DEMO_PHOTO, "What is this?")

    examples = read_dataset(data_directory / "okvqa/test_questions.json").examples
    questions = iter(example.question for example in examples)
    latencies_ms = defaultdict(list)
    for image_path in sorted((data_directory / "full_size").iterdir()):
        question_pair = next(questions), next(questions)
        for name, model in models.items():
            time.sleep(0.3)  # the previous model's threads busy-wait before they sleep
            for question_index, question in enumerate(question_pair):
                start = time.perf_counter()
                model.ask(image_path, question)
                latencies_ms[name, question_index].append(1000 * (time.perf_counter() - start))

    print("| | A new photo | A further question |\n| --- | ---: | ---: |")
    for name in models:
        medians, baseline_medians = (
            [median(latencies_ms[key, question_index]) for question_index in (0, 1)]
            for key in (name, BASELINE_NAME)
        )
        cells = [
            f"{a:.0f} ms ({b / a:.1f}×)" for a, b in zip(medians, baseline_medians, strict=True)
        ]
        print("|", " | ".join([name, *cells]), "|")


if __name__ == "__main__":
    main()
