"""Process time with warm caches: `vkmn ask`, a minimal BLIP script, and `vkmn --help`.

    python benchmarks/startup_time.py DATA_DIRECTORY

The commands are interleaved, with a new image and question each round. The first round is a
warm-up.
"""

import argparse
import os
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

from vkmn.datasets import read_dataset
from vkmn.models.settings import load_preset

ROUND_COUNT = 6
BLIP_SCRIPT = """
import sys
from PIL import Image
from transformers import BlipForQuestionAnswering, BlipProcessor
name, revision, image_path, question = sys.argv[1:]
processor = BlipProcessor.from_pretrained(name, revision=revision)
model = BlipForQuestionAnswering.from_pretrained(name, revision=revision)
inputs = processor(Image.open(image_path).convert("RGB"), question, return_tensors="pt")
print(processor.decode(model.generate(**inputs)[0], skip_special_tokens=True))
"""


def measure_process(arguments):
    """Run Python with `arguments`, and return its duration in seconds and its peak memory in GB.

    HF_HUB_OFFLINE is set, since requests to the hub would slow the baseline.
    """
    start, devnull = time.perf_counter(), subprocess.DEVNULL
    environment = os.environ | {"HF_HUB_OFFLINE": "1"}
    process = subprocess.Popen(
        [sys.executable, *arguments], stdout=devnull, stderr=devnull, env=environment
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"Python failed with wait status {status}: {arguments}")
    return time.perf_counter() - start, usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data_directory = parser.parse_args().data
    blip = load_preset("default").input.encoders.blip
    image_paths = sorted((data_directory / "full_size").iterdir())[-ROUND_COUNT:]
    examples = read_dataset(data_directory / "okvqa/test_questions.json").examples[-ROUND_COUNT:]
    runs = defaultdict(list)
    for image_path, example in zip(image_paths, examples, strict=True):
        ask_command = ["-m", "vkmn", "ask", image_path, example.question]
        commands = {
            "A minimal BLIP script": [
                "-c",
                BLIP_SCRIPT,
                blip.name,
                blip.revision,
                *ask_command[-2:],
            ],
            "vkmn ask": ask_command,
            "vkmn ask --model fast": [*ask_command, "--model", "fast"],
            "vkmn --help": ["-m", "vkmn", "--help"],
        }
        for name, arguments in commands.items():
            runs[name].append(measure_process(arguments))

    print("| | Time | Peak memory |\n| --- | ---: | ---: |")
    medians = {name: list(map(median, zip(*r[1:], strict=True))) for name, r in runs.items()}
    baseline_seconds, _ = medians["A minimal BLIP script"]
    for name, (seconds, gigabytes) in medians.items():
        print(
            f"| {name} | {seconds:.2f} s ({baseline_seconds / seconds:.1f}×) | {gigabytes:.2f} GB |"
        )


if __name__ == "__main__":
    main()
