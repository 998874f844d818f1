"""`vkmn train`: train a model on labeled questions."""

from pathlib import Path
from typing import Annotated

import typer

from vkmn.cli import options

EPILOG = "Example: vkmn train table.csv --images photos --out my-model"


@options.run_distributed
def train(
    data: Annotated[
        list[Path], typer.Argument(metavar="DATA...", help="Tables, or a data set's own files.")
    ],
    images: options.ImagesOption,
    out: Annotated[Path, typer.Option(metavar="MODEL", help="A new directory for the model.")],
    preset: Annotated[
        str, typer.Option(metavar="NAME", help="fast, default, paper, or a model to fine-tune.")
    ] = "fast",
    backbone: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="For paper: a ResNet's hub name or directory."),
    ] = None,
    epochs: Annotated[int | None, typer.Option(help="The maximum number of epochs.")] = None,
    seed: Annotated[int | None, typer.Option(help="The random seed.")] = None,
    changes: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="Such as network.blocks=1. Repeatable."),
    ] = None,
    validate: Annotated[
        Path | None,
        typer.Option(
            metavar="DATA", help="Validation set. Default: 15% of the photos, except for paper."
        ),
    ] = None,
    hold_out: Annotated[
        list[Path] | None,
        typer.Option(metavar="DATA", help="Exclude this file's photos from training."),
    ] = None,
    entries: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="For paper: vectors from `kb embed`."),
    ] = None,
    facts: options.FactsOption = None,
    captions: options.CaptionsOption = None,
    device: options.DeviceOption = "auto",
) -> None:
    """Train a model. After an interruption, the same command resumes."""
    import json

    from vkmn.datasets import ImageDirectory, read_dataset, without_shared_photos
    from vkmn.datasets.images import check_trainable
    from vkmn.models import settings
    from vkmn.models.torch_model import load_model
    from vkmn.runtime.devices import select_device
    from vkmn.training.run import TrainingRun
    from vkmn.training.trainer import train_model
    from vkmn.utils.errors import VkmnError

    initial_model = (
        Path(preset) if preset not in settings.PRESETS and Path(preset).is_dir() else preset
    )
    base_settings = (
        load_model(initial_model).settings
        if isinstance(initial_model, Path)
        else settings.load_preset(preset)
    )
    if isinstance(base_settings.input, settings.OpenVocabularySettings):
        if backbone or entries or captions:
            raise VkmnError("--backbone, --entries and --captions need --preset paper. Add that.")
    elif isinstance(initial_model, Path):
        raise VkmnError(
            f"{initial_model} is a paper model, which cannot be fine-tuned. Use --preset paper."
        )
    option_values = {
        "input.backbone": backbone and {"name": backbone},
        "training.epochs": epochs,
        "training.seed": seed,
        "training.mixed_precision": select_device(device).startswith("cuda") or None,
    }
    overrides = [
        f"{name}={json.dumps(value)}" for name, value in option_values.items() if value is not None
    ]
    held_out_datasets = [read_dataset(path) for path in hold_out or []]
    training = [without_shared_photos(read_dataset(path), held_out_datasets) for path in data]
    validation = read_dataset(validate) if validate else None
    for dataset in filter(None, [*training, validation]):
        check_trainable(dataset)
    run = TrainingRun(
        base_settings.apply_overrides([*overrides, *(changes or [])]),
        training,
        ImageDirectory(images),
        out,
        facts or [],
        entries,
        validation,
        captions,
        device,
        initial_model,
    )
    skipped = train_model(run, options.print_notice)
    options.print_notice(f"Saved the model in {out}.")
    if skipped:
        raise typer.Exit(1)
