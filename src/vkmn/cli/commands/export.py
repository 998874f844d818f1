"""`vkmn export`: write a model as ONNX graphs, which run without PyTorch."""

from pathlib import Path
from typing import Annotated

import typer

from vkmn.cli.output.terminal import sanitize_text

EPILOG = "Example: vkmn export my-model --out my-model-onnx"


def export(
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="fast, default or a model directory.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new directory.")],
) -> None:
    """Write a model and its encoders as ONNX. Pass the directory to --model or vkmn.load."""
    import vkmn.pipeline.export

    vkmn.pipeline.export.export_model(model, out)
    typer.echo(
        sanitize_text(f"{out}: exported. It runs on ONNX Runtime, without PyTorch."), err=True
    )
