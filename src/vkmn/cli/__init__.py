"""The command line. Commands import their dependencies when run, so that `--help` is fast."""

import atexit
import io
import os
import sys
from typing import Annotated

import typer

from vkmn.cli import options
from vkmn.cli.arguments import expand_path_arguments
from vkmn.cli.commands import (
    analyse,
    ask,
    cache,
    caption,
    compare,
    download,
    ensemble,
    evaluate,
    export,
    identify,
    kb,
    predict,
    prepare,
    serve,
    train,
)
from vkmn.cli.output.terminal import sanitize_text
from vkmn.utils.errors import VkmnError

app = typer.Typer(
    name="vkmn",
    epilog='Example: vkmn ask photo.jpg "Who made this?" --facts shop.csv',
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
app.command(epilog=ask.EPILOG)(ask.ask)
app.command(epilog=identify.EPILOG)(identify.identify)
app.command(epilog=serve.EPILOG)(serve.serve)
app.command(epilog=predict.EPILOG)(predict.predict)
app.command(epilog=evaluate.EPILOG)(evaluate.evaluate)
app.command(epilog=train.EPILOG)(train.train)
app.command(epilog=export.EPILOG)(export.export)
app.command(epilog=compare.EPILOG)(compare.compare)
app.command(epilog=ensemble.EPILOG)(ensemble.ensemble)
app.command(epilog=caption.EPILOG)(caption.caption)
app.command(epilog=download.EPILOG)(download.download)
app.command(epilog=prepare.EPILOG)(prepare.prepare)
app.add_typer(kb.app, name="kb")
app.add_typer(analyse.app, name="analyse")
app.add_typer(cache.app, name="cache")


def _show_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        typer.echo(f"vkmn {version('vkmn')}")
        raise typer.Exit


@app.callback()
def _handle_global_options(
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True),
    ] = False,
) -> None:
    """Answer questions about photos from a knowledge base that you can read and edit."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # The console's encoding may not cover the user's text.
        sys.stdout.reconfigure(errors="backslashreplace")
    atexit.register(options.skip_collection_at_exit)
    try:
        arguments = expand_path_arguments(sys.argv[1:]) if os.name == "nt" else None
        app(arguments, prog_name="vkmn", windows_expand_args=False)
    except VkmnError as error:
        typer.echo(f"vkmn: {sanitize_text(str(error))}", err=True)
        sys.exit(2)
    except OSError as error:  # such as ENOSPC when writing to stdout
        advice = "Check the free space and the permissions, then run this again."
        typer.echo(f"vkmn: {sanitize_text(str(error))}. {advice}", err=True)
        sys.stdout = None  # otherwise Python flushes the buffer again at exit
        sys.exit(2)
