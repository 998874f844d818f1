"""Data loading overhead, memory and throughput of a training epoch, at two dataset sizes.

    python benchmarks/training_throughput.py DATA_DIRECTORY [--device cuda] [--only table|paper]

Both trainers run as in `vkmn train`, at their presets' sizes, on VQA's training questions. To
finish in two minutes, all images have the same features, stored separately on disk, and `paper`
stops after a few steps. Its ResNet-152 has random weights, which does not affect speed, and is
timed in PyTorch. Loading is all the time between steps, with a warm disk cache. A first run also
converts the `fast` model's graphs, which adds time and memory.
"""

import argparse
import gc
import os
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import psutil
from PIL import Image

import vkmn
from vkmn.bundled import STARTER_FACTS
from vkmn.datasets import ImageDirectory, read_dataset
from vkmn.encoders.feature_extractor import FeatureExtractor
from vkmn.encoders.pretrained_encoder import decode_and_hash_image
from vkmn.encoders.resnet import Resnet
from vkmn.models.settings import load_preset
from vkmn.models.torch_model import load_model
from vkmn.runtime.backend_factory import create_backend
from vkmn.runtime.hub import ModelSource
from vkmn.training import loop
from vkmn.training.run import TrainingRun
from vkmn.training.trainer import train_model
from vkmn.utils.cache import get_cache_directory

QUESTION_COUNT = 1000  # the larger dataset has ten times as many
PAPER_QUESTIONS_PER_IMAGE, PAPER_TIMEOUT_SECONDS = 5, 5


class StopTraining(Exception):
    pass


def measure_image_rate(encode, image_paths):
    """Return images per second, including decoding. The first image is an untimed warm-up."""
    encode(image_paths[0])
    start = time.perf_counter()
    for image_path in image_paths[1:]:
        encode(image_path)
    return (len(image_paths) - 1) / (time.perf_counter() - start)


def measure_first_epoch(run, timeout_seconds):
    """Return the fraction of time in data loading, questions per second, and peak memory in GB."""
    gc.collect()  # free the previous run
    run_step = loop.run_training_step
    process = psutil.Process()
    step_intervals = []
    rss_samples = []

    def run_timed_step(*arguments):
        start = time.perf_counter()
        loss = run_step(*arguments)
        rss_samples.append(process.memory_info().rss)
        step_intervals.append((start, time.perf_counter()))
        if step_intervals[-1][1] - step_intervals[0][1] > timeout_seconds:
            raise StopTraining
        return loss

    def stop_after_first_epoch(line):
        if line.startswith("Epoch 1"):
            raise StopTraining

    with patch.object(loop, "run_training_step", run_timed_step), suppress(StopTraining):
        train_model(run, stop_after_first_epoch)
    # Exclude the first step, which allocates the optimizer state.
    seconds = step_intervals[-1][1] - step_intervals[0][1]
    loading_fraction = 1 - sum(end - start for start, end in step_intervals[1:]) / seconds
    return (
        loading_fraction,
        (len(step_intervals) - 1) * run.settings.training.batch_size / seconds,
        max(rss_samples) / 1e9,
    )


def load_questions(data_directory, count, questions_per_image):
    dataset = read_dataset(data_directory / "vqa/train_questions.json")
    indexed_examples = enumerate(dataset.examples[:count])
    return replace(
        dataset,
        examples=tuple(
            replace(e, image=f"{n // questions_per_image}.png") for n, e in indexed_examples
        ),
    )


def measure_siglip(image_paths, device):
    encoders = vkmn.load("fast", device=device, bundled_facts=False).preprocessor.encoders
    siglip = encoders.siglip
    image_rate = measure_image_rate(
        lambda image_path: siglip.encode_image_with_patches(
            decode_and_hash_image(image_path, siglip.image_size)[1]
        ),
        image_paths,
    )
    return image_rate, encoders.get_cached_image_features(image_paths[0])


def iter_fine_tuning_runs(data_directory, image_paths, directory, device):
    image_rate, features = measure_siglip(image_paths, device)
    # Without `validation`, the untrained model would first answer 15% of the questions.
    validation = load_questions(data_directory, 1, 1)
    validation = replace(
        validation,
        examples=(replace(validation.examples[0], image=str(image_paths[0].absolute())),),
    )
    settings = load_model("fast").settings
    for count in (QUESTION_COUNT, 10 * QUESTION_COUNT):
        run_arguments = (
            [load_questions(data_directory, count, 1)],
            ImageDirectory(directory),
            directory / f"model{count}",
        )
        run = TrainingRun(settings, *run_arguments, validation=validation, device=device)
        with patch.object(FeatureExtractor, "get_cached_image_features", lambda *_: features):
            yield count, count, image_rate, run


def iter_paper_runs(data_directory, image_paths, directory, device):
    from transformers import ResNetConfig, ResNetModel

    ResNetModel(ResNetConfig(depths=[3, 8, 36, 3])).save_pretrained(directory / "resnet")
    preprocessor_config = '{"image_mean": [0.5, 0.5, 0.5], "image_std": [0.25, 0.25, 0.25]}'
    (directory / "resnet/preprocessor_config.json").write_text(preprocessor_config)
    backbone = ModelSource(name=str(directory / "resnet"))
    overrides = [f"input.backbone={backbone.model_dump_json()}", "input.words=null"]
    backend = create_backend({}, device, "float32")
    overrides += ["training.mixed_precision=true"] * backend.device.startswith("cuda")
    settings = load_preset("paper").apply_overrides(overrides)
    resnet = Resnet(backbone, settings.input.image_side, backend)
    with np.errstate(over="ignore"):  # random weights give features too large for float16
        image_rate = measure_image_rate(
            resnet.encode_image, image_paths[:4] if backend.device == "cpu" else image_paths
        )
        grid = (
            np.random.default_rng(0)
            .normal(size=resnet.encode_image(image_paths[0]).shape)
            .astype(np.float16)
        )
    del resnet, backend
    os.environ["VKMN_CACHE"] = str(directory / "cache")
    for count in (QUESTION_COUNT // 2, 5 * QUESTION_COUNT):
        for index in range(count // PAPER_QUESTIONS_PER_IMAGE):
            Image.new("RGB", (8, 8), index).save(directory / f"{index}.png")
        run_arguments = (
            [load_questions(data_directory, count, PAPER_QUESTIONS_PER_IMAGE)],
            ImageDirectory(directory),
        )
        run = TrainingRun(
            settings, *run_arguments, directory / f"model{count}", [STARTER_FACTS], device=device
        )
        with patch.object(Resnet, "_compute_grid", lambda *_: grid):
            yield count, count // PAPER_QUESTIONS_PER_IMAGE, image_rate, run


TRAINERS = {"table": iter_fine_tuning_runs, "paper": iter_paper_runs}


def report_trainer(name, data_directory, device):
    image_paths = sorted((data_directory / "full_size").glob("*.jpg"))
    timeout_seconds = PAPER_TIMEOUT_SECONDS if name == "paper" else 60
    get_cache_directory().mkdir(parents=True, exist_ok=True)
    # In the cache directory, to measure the disk that training uses.
    with TemporaryDirectory(dir=get_cache_directory()) as directory:
        runs = TRAINERS[name](data_directory, image_paths, Path(directory), device)
        for count, image_count, image_rate, run in runs:
            loading, speed, memory = measure_first_epoch(run, timeout_seconds)
            cells = f"{count:,} | {image_count:,} | {loading:.1%} | {memory:.2f} | {speed:,.0f}"
            print(f"| {name} | {cells} | {image_rate:.1f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, metavar="DATA_DIRECTORY")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--only", choices=TRAINERS)
    options = parser.parse_args()
    print(
        "| Trainer | Questions | Photos | Loading | Memory, GB | Questions trained a second "
        "| Photos encoded a second |\n| --- |" + " ---: |" * 6,
        flush=True,
    )
    for name in [options.only] if options.only else TRAINERS:
        with ProcessPoolExecutor(1) as executor:  # a new process isolates each trainer's memory
            executor.submit(report_trainer, name, options.data, options.device).result()


if __name__ == "__main__":
    main()
