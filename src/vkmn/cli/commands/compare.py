"""`vkmn compare`: test whether two results files differ significantly."""

import json
from pathlib import Path
from typing import Annotated

import typer

from vkmn.cli import options
from vkmn.cli.output.terminal import sanitize_text

EPILOG = "Example: vkmn compare questions.csv full.json no-memory.json"


def compare(
    data: Annotated[Path, typer.Argument(metavar="DATA", help="The questions, with answers.")],
    first: Annotated[Path, typer.Argument(metavar="FIRST", help="A results file for DATA.")],
    second: Annotated[Path, typer.Argument(metavar="SECOND", help="Another results file.")],
    as_json: options.JsonOption = False,
) -> None:
    """Show the accuracy of FIRST minus that of SECOND, with an interval and a paired t-test."""
    from vkmn.cli.output.analysis_tables import format_comparison_table
    from vkmn.datasets import read_dataset, read_results
    from vkmn.evaluation import check_labeled, comparison
    from vkmn.evaluation.scoring import METRIC_VARIANTS

    dataset = read_dataset(data)
    check_labeled(dataset)
    result = comparison.compare_answers(
        dataset, read_results(first, dataset), read_results(second, dataset)
    )
    variant = METRIC_VARIANTS.get(result.metric)
    if as_json:
        variant_field = {"metric_variant": variant} if variant else {}
        typer.echo(json.dumps(result.as_dict() | variant_field, indent=2))
        return
    metric = f"{result.metric} ({variant})" if variant else result.metric
    for line in (f"first:  {first}", f"second: {second}", f"metric: {metric}", ""):
        typer.echo(sanitize_text(line))
    typer.echo("\n".join(format_comparison_table(result)))
