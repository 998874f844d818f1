"""Options, validation and error reporting for commands that process many images."""

from pathlib import Path
from typing import Annotated

import typer

from vkmn.cli.output.terminal import sanitize_text
from vkmn.inputs.image_files import is_visible_image
from vkmn.utils.errors import VkmnError

ImageCountOption = Annotated[
    int | None,
    typer.Option(metavar="N", min=1, help="Use N photos: the same sample in every command."),
]


class SkippedImageReporter:
    """Prints and counts the errors of unreadable images."""

    def __init__(self) -> None:
        self.count = 0

    def __call__(self, error: Exception) -> None:
        self.count += 1
        typer.echo(sanitize_text(f"vkmn: skipped: {error}"), err=True)

    def exit_if_any(self) -> None:
        if self.count:
            typer.echo(f"vkmn: unreadable photos skipped: {self.count:,}.", err=True)
            raise typer.Exit(1)


def list_image_files(directory: Path) -> list[str]:
    """Return the sorted relative paths of the images under `directory`."""
    relative_paths = (path.relative_to(directory) for path in directory.rglob("*"))
    image_paths = filter(is_visible_image, relative_paths)
    if names := sorted(path.as_posix() for path in image_paths if not (directory / path).is_dir()):
        return names
    raise VkmnError(f"{directory} contains no photos. Give a directory with .jpg or .png files.")
