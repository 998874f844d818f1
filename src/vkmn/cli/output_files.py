"""Checks that a command's output replaces no file that the command did not write."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated

import typer

from vkmn.cli.options import list_model_files
from vkmn.utils.errors import VkmnError

ForceOption = Annotated[
    bool, typer.Option("--force", help="Replace an output file that this command did not write.")
]


def check_overwritable(
    output_path: Path,
    inputs: Iterable[Path | None],
    force: bool,
    is_own_output: Callable[[Path], bool] = lambda _: False,
) -> None:
    """Raise if `output_path` is a nonempty file, unless `force` or `is_own_output(output_path)`.

    One of `inputs`, a knowledge base and a model's file are refused even with `force`.
    """
    from vkmn.datasets.results import check_not_input
    from vkmn.knowledge.storage.database import is_knowledge_base

    if not output_path.is_file():
        return
    check_not_input(output_path, filter(None, inputs))
    if is_knowledge_base(output_path):
        raise VkmnError(f"{output_path} is a knowledge base. Write to another file.")
    if any(map(output_path.samefile, list_model_files(output_path.parent))):
        raise VkmnError(f"{output_path} is part of a model. Write to another file.")
    if not force and output_path.stat().st_size and not is_own_output(output_path):
        raise VkmnError(
            f"{output_path} already exists, and may hold data that this command did not write. "
            "Choose another name, or add --force."
        )
