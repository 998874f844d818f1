"""Arguments and options that several commands share."""

import csv
import gc
import inspect
import sys
from collections.abc import Callable, Collection
from dataclasses import dataclass, fields
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from vkmn.cli.output.terminal import sanitize_text

if TYPE_CHECKING:
    from vkmn.pipeline.answerer import Answerer

MODEL_PANEL = "Model and facts"
_MODEL_FILE_PATTERNS = ("model.json", "vocabulary.json", "*.safetensors", "*.onnx", "*.kb")

DataArgument = Annotated[
    Path,
    typer.Argument(
        metavar="DATA", help="A table with image and question columns, or a data set's own file."
    ),
]
ImagesOption = Annotated[Path, typer.Option(metavar="DIR", help="The directory of photos.")]
FactImagesOption = Annotated[
    Path | None,
    typer.Option(
        metavar="DIR",
        help="The directory of a fact table's photos, if not the table's directory.",
        rich_help_panel=MODEL_PANEL,
    ),
]
ChoicesOption = Annotated[
    str, typer.Option(metavar="A,B,C", help="Answer with one of these.", show_default=False)
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
OpenEndedOption = Annotated[bool, typer.Option("--open-ended", help="Ignore the choices in DATA.")]
ModelOption = Annotated[
    str,
    typer.Option(
        metavar="NAME_OR_DIR", help="A bundled or a trained model.", rich_help_panel=MODEL_PANEL
    ),
]
FactsOption = Annotated[
    list[Path] | None,
    typer.Option(
        metavar="PATH",
        help="A knowledge base or fact file. Repeatable.",
        rich_help_panel=MODEL_PANEL,
    ),
]
NoBundledFactsOption = Annotated[
    bool,
    typer.Option(
        "--no-bundled-facts", help="Exclude the bundled facts.", rich_help_panel=MODEL_PANEL
    ),
]
FactsOnlyOption = Annotated[
    bool,
    typer.Option(
        "--facts-only",
        help="Answer unknown instead of from the photo alone.",
        rich_help_panel=MODEL_PANEL,
    ),
]
MinConfidenceOption = Annotated[
    float,
    typer.Option(
        help="Answer unknown below this confidence, from 0 to 1.", rich_help_panel=MODEL_PANEL
    ),
]
CaptionsOption = Annotated[
    str | None,
    typer.Option(
        metavar="auto|FILE",
        help="For the paper preset: also retrieve facts from captions.",
        rich_help_panel=MODEL_PANEL,
    ),
]
DeviceOption = Annotated[
    str, typer.Option(help="auto, cpu, cuda, cuda:N or mps.", rich_help_panel=MODEL_PANEL)
]


@dataclass(frozen=True)
class ModelOptions:
    """The options that load a model. Each field's name is a flag, listed in this order."""

    model: ModelOption = "default"
    facts: FactsOption = None
    images: FactImagesOption = None
    no_bundled_facts: NoBundledFactsOption = False
    facts_only: FactsOnlyOption = False
    min_confidence: MinConfidenceOption = 0.0
    captions: CaptionsOption = None
    device: DeviceOption = "auto"


type _Command = Callable[..., None]


def add_model_options(exclude: Collection[object] = ()) -> Callable[[_Command], _Command]:
    """Expand a command's last parameter, a `ModelOptions`, into one option for each field.

    Typer has no option groups. Fields whose annotation is in `exclude` keep their defaults. A field
    that the command also declares, for its own help text, takes that parameter's value.
    """

    def decorate(command: _Command) -> _Command:
        *declared, group = inspect.signature(command).parameters.values()
        included = [field for field in fields(ModelOptions) if field.type not in exclude]
        declared_names = [parameter.name for parameter in declared]
        added = [
            group.replace(name=field.name, default=field.default, annotation=field.type)
            for field in included
            if field.name not in declared_names
        ]

        @wraps(command)
        def run_command(**values: Any) -> None:
            options = ModelOptions(**{field.name: values[field.name] for field in included})
            command(**{name: values[name] for name in declared_names}, **{group.name: options})

        run_command.__signature__ = inspect.Signature(declared + added)  # type: ignore[attr-defined]
        return run_command

    return decorate


def run_distributed[**P](command: Callable[P, None]) -> Callable[P, None]:
    """Run `command`, which has a `device` option, in the process group of `torchrun`.

    The group is initialized before anything can fail, or the other processes would block waiting
    for the failed one.
    """

    @wraps(command)
    def run_command(*args: P.args, **kwargs: P.kwargs) -> None:
        from vkmn.utils import distributed

        exit_code = 0
        with distributed.init_process_group(str(kwargs["device"])):
            try:
                command(*args, **kwargs)
            except typer.Exit as error:  # every process must still exit the group
                exit_code = error.exit_code if distributed.is_main_process() else 0
        if exit_code:
            raise typer.Exit(exit_code)

    return run_command


def print_notice(line: str) -> None:
    """Print `line` to stderr, on the main process only."""
    from vkmn.utils.distributed import is_main_process

    if is_main_process():
        typer.echo(sanitize_text(line), err=True)


def split_choices(choices: str) -> list[str]:
    rows = csv.reader(choices.splitlines(), skipinitialspace=True)
    return [choice.strip() for row in rows for choice in row]


def list_input_files(options: ModelOptions) -> list[Path]:
    """Return the model and caption files that `load_answerer` reads, excluding the encoders."""
    captions = options.captions
    caption_files = [Path(captions)] if captions and Path(captions).is_file() else []
    return [*list_model_files(Path(options.model)), *caption_files]


def list_model_files(directory: Path) -> list[Path]:
    if not (directory / _MODEL_FILE_PATTERNS[0]).is_file():
        return []
    return sorted(
        path
        for pattern in _MODEL_FILE_PATTERNS
        for path in directory.glob(pattern)
        if path.is_file()
    )


# The last loaded encoders. The list contains itself, so only the garbage collector can free it.
_retained_encoders: list[object] = []


def skip_collection_at_exit() -> None:
    """Freeze the garbage collector, since freeing the encoders at exit takes about 0.5 s.

    Skipped if PyTorch is imported: ONNX and Triton come with it, and report unfreed objects as
    leaks.
    """
    if "torch" not in sys.modules:
        gc.freeze()


def load_answerer(options: ModelOptions) -> Answerer:
    from vkmn.encoders.discovery import find_encoders
    from vkmn.pipeline.answerer import Answerer

    answerer = Answerer(
        options.model,
        options.facts,
        bundled_facts=not options.no_bundled_facts,
        min_confidence=options.min_confidence,
        facts_only=options.facts_only,
        images=options.images,
        device=options.device,
        captions=options.captions,
    )
    for warning in answerer.warnings:
        print_notice(f"vkmn: {warning}")
    _retained_encoders[:] = [_retained_encoders, find_encoders(answerer.preprocessor)]
    return answerer
