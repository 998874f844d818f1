"""`vkmn download`: fetch a data set's official files."""

from pathlib import Path
from typing import Annotated

import typer

from vkmn.cli.output.terminal import sanitize_text

EPILOG = "Example: vkmn download ok-vqa --to data --photos"

_DATASET_NAMES_HELP = "vqa-v1, vqa-v2, ok-vqa, a-okvqa, fvqa, visual-genome or conceptnet."


def download(
    name: Annotated[str, typer.Argument(metavar="NAME", help=_DATASET_NAMES_HELP)],
    to: Annotated[Path, typer.Option(metavar="DIR", help="Each data set gets a subdirectory.")],
    photos: Annotated[
        bool, typer.Option("--photos", help="Fetch the photos too: tens of gigabytes.")
    ] = False,
) -> None:
    """Download and unpack a data set. Run it again to resume after an interruption."""
    from vkmn.datasets.downloads.installer import download_remote_file, get_remote_files

    for remote_file in get_remote_files(name, photos):
        status = "downloaded to" if download_remote_file(remote_file, to) else "already in"
        typer.echo(sanitize_text(f"{remote_file.name}: {status} {to / remote_file.directory_name}"))
