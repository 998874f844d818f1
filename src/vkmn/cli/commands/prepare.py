"""`vkmn prepare`: download, convert and index ahead of the first question."""

import typer

from vkmn.cli import options
from vkmn.cli.output.terminal import sanitize_text

EPILOG = "Example: vkmn prepare --facts shop.kb"


@options.add_model_options(exclude=[options.FactsOnlyOption, options.MinConfidenceOption])
def prepare(
    *,
    model_options: options.ModelOptions,
) -> None:
    """Download and convert a model's encoders, and index its facts. Then no network is needed."""
    import numpy as np

    answerer = options.load_answerer(model_options)
    answerer.load_stages()
    # Asking indexes the facts. A random image misses every cache, so any captioner loads too.
    answerer.ask(np.random.default_rng().integers(0, 256, (64, 64, 3), np.uint8), "What is this?")
    message = f"The model {model_options.model} is ready, and needs no network."
    typer.echo(sanitize_text(message), err=True)
