"""`vkmn ensemble`: combine several models' scores into one results file."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from vkmn.cli import options
from vkmn.cli.output.terminal import sanitize_text
from vkmn.cli.output_files import ForceOption, check_overwritable
from vkmn.utils.errors import VkmnError

EPILOG = "Example: vkmn ensemble questions.csv a.json b.json c.json --weights 2,1,1 --out mix.json"


def ensemble(
    data: options.DataArgument,
    scores: Annotated[
        list[Path],
        typer.Argument(metavar="SCORES...", help="Files from predict --scores, or results files."),
    ],
    out: Annotated[
        Path, typer.Option(metavar="FILE", help=".json for VQA's results format, or .csv or .tsv.")
    ],
    weights: Annotated[
        str | None, typer.Option(metavar="2,1,1", help="One for each file. Equal by default.")
    ] = None,
    open_ended: options.OpenEndedOption = False,
    force: ForceOption = False,
) -> None:
    """Answer each question in DATA by the weighted mean of several models' scores."""
    from vkmn.datasets import check_results_path, read_dataset, write_results
    from vkmn.datasets.provenance import is_written_by, write_provenance
    from vkmn.datasets.scores import read_scores
    from vkmn.evaluation.ensemble import combine

    parsed_weights = None if weights is None else _parse_weights(weights)
    dataset = read_dataset(data).without_choices() if open_ended else read_dataset(data)
    check_results_path(dataset, out)
    check_overwritable(out, scores, force, partial(is_written_by, "ensemble"))
    predictions = combine(dataset, [read_scores(path, dataset) for path in scores], parsed_weights)
    write_results(dataset, predictions, out)
    write_provenance(out, "ensemble")
    typer.echo(sanitize_text(f"{out}: {len(predictions):,} answers written."), err=True)
    if empty_count := sum(not prediction.answer for prediction in predictions):
        typer.echo(f"vkmn: no model answered {empty_count:,} of the questions.", err=True)
        raise typer.Exit(1)


def _parse_weights(weights: str) -> list[float]:
    try:
        return [float(weight) for weight in weights.split(",")]
    except ValueError as error:
        raise VkmnError(
            f"--weights {weights!r} is not a list of numbers. Write it as 2,1,0.5."
        ) from error
