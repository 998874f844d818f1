"""Commands whose results must not depend on the world size. As a script, it runs one rank."""

import json
import os
import platform
import sys
from pathlib import Path

import pytest

from vkmn.cli import app
from vkmn.training import fine_tuning, loop
from vkmn.training.data import replay
from vkmn.utils import distributed

# The dataset has 13 readable questions, so an epoch's last batch is smaller than the world size.
PAPER_OVERRIDES = [
    *["network.width=32", "network.entry_width=8", "input.word_width=8", "input.image_side=64"],
    *["input.words=null", "training.batch_size=6", "training.learning_rate=0.003"],
]
FINE_TUNING_OVERRIDES = [
    "training.batch_size=8",
    "training.learning_rate=0.005",
    "training.mixed_precision=false",
]


def patch_for_fast_training(patch, directory):
    patch.setattr(platform, "machine", lambda: "arm64")  # float32 needs no conversion
    patch.setattr(replay, "_MIN_RELATION_COUNT", 1)
    patch.setattr(replay, "_RECORD_EXAMPLE_STRIDE", 40)
    patch.setattr("vkmn.training.reranker._STEP_COUNT", 20)
    patch.setitem(fine_tuning._MEMORY_TRAINING_OVERRIDES, "epochs", 1)
    for module in ("training.fine_tuning", "models.manifest"):
        patch.setattr(f"vkmn.{module}.STARTER_FACTS", directory / "facts.csv")


def run_command(command, directory, *options, overrides=()):
    """Run a `vkmn` command on `directory`'s table.csv, and return the exit status."""
    arguments = [
        command,
        directory / "table.csv",
        "--images",
        directory,
        "--device",
        "cpu",
        *options,
    ]
    arguments += [argument for override in overrides for argument in ("--set", override)]
    return app(list(map(str, arguments)), standalone_mode=False) or 0


def train_paper_model(directory, output_directory):
    options = [
        "--preset",
        "paper",
        "--backbone",
        directory / "resnet",
        "--epochs",
        3,
        "--out",
        output_directory,
    ]
    options += ["--facts", directory / "facts.csv", "--validate", directory / "table.csv"]
    return run_command("train", directory, *options, overrides=PAPER_OVERRIDES)


def run_all_commands(directory, initial_model):
    """Write the results to the working directory, and the exit statuses to stdout."""
    fine_tuning_options = ["--preset", initial_model, "--epochs", 2, "--out", "table"]
    statuses = [
        train_paper_model(directory, "paper"),
        run_command("train", directory, *fine_tuning_options, overrides=FINE_TUNING_OVERRIDES),
        run_command("predict", directory, "--model", initial_model, "--out", "answers.csv"),
        run_command("evaluate", directory, "--model", initial_model),
    ]
    print(json.dumps(statuses), flush=True)


def crash_during_training(patch, directory):
    run_step, calls = loop.run_training_step, []

    def run_step_or_exit(*arguments):
        calls.append(1)
        if len(calls) == 5 and not distributed.is_main_process():  # in the second epoch
            os._exit(9)
        return run_step(*arguments)

    patch.setattr(loop, "run_training_step", run_step_or_exit)
    train_paper_model(directory, "stopped")


if __name__ == "__main__":
    input_directory, model_directory = map(Path, sys.argv[1:])
    patch_for_fast_training(patch := pytest.MonkeyPatch(), input_directory)
    # Forces several all-gather calls, the last with uneven chunks.
    patch.setattr("vkmn.pipeline.batch_prediction._IMAGES_PER_CHUNK", 2)
    with distributed.init_process_group("cpu"):
        run_all_commands(input_directory, model_directory)
        crash_during_training(patch, input_directory)
