"""`vkmn kb embed`: embed the entities and relations of a knowledge base."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from vkmn.cli.output.terminal import sanitize_text
from vkmn.cli.output_files import check_overwritable
from vkmn.utils.errors import VkmnError

EPILOG = "Example: vkmn kb embed visual.kb --out visual.safetensors"

_DEFAULT_HELD_OUT_COUNT = 1_000


class EmbeddingMethod(StrEnum):
    TRANSE = "transe"
    WORDS = "words"


def _create_transe_option(help: str, default: int, minimum: int) -> Any:
    # The option defaults to None, so that passing it with the wrong --method can be detected.
    return typer.Option(help=help, show_default=str(default), min=minimum, rich_help_panel="TransE")


def embed(
    base: Annotated[Path, typer.Argument(metavar="BASE", help="A knowledge base or fact file.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The safetensors file to write.")],
    method: Annotated[
        EmbeddingMethod | None,
        typer.Option(
            help="TransE, or the mean of word vectors.",
            show_default="transe; words with --word-vectors",
        ),
    ] = None,
    word_vectors: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="GloVe-format text. Without it, words uses MiniLM's word table."
        ),
    ] = None,
    width: Annotated[int | None, _create_transe_option("The embedding dimension.", 300, 1)] = None,
    epochs: Annotated[int | None, _create_transe_option("The number of epochs.", 60, 1)] = None,
    seed: Annotated[int | None, _create_transe_option("The random seed.", 0, 0)] = None,
    held_out: Annotated[
        int | None,
        _create_transe_option(
            "Facts held out for testing; 2% at most.", _DEFAULT_HELD_OUT_COUNT, 0
        ),
    ] = None,
    device: Annotated[
        str, typer.Option(help="auto, cpu, cuda or mps.", rich_help_panel="TransE")
    ] = "auto",
    force: Annotated[bool, typer.Option("--force", help="Replace FILE if it exists.")] = False,
) -> None:
    """Compute a vector for each entity and relation, with TransE or from word vectors."""
    from vkmn.retrieval.collection import load_facts

    options = {"width": width, "epochs": epochs, "seed": seed}
    overrides = {name: value for name, value in options.items() if value is not None}
    uses_word_vectors = method is EmbeddingMethod.WORDS or word_vectors is not None
    if uses_word_vectors and (
        method is EmbeddingMethod.TRANSE or overrides or held_out is not None
    ):
        raise VkmnError(
            "Word vectors are not trained, and have a fixed width. "
            "Omit --method transe, --width, --epochs, --seed and --held-out."
        )
    if out.is_dir() or not out.parent.is_dir():
        raise VkmnError(f"Cannot write {out}. Name a file in a directory that exists.")
    check_overwritable(out, [base, word_vectors], force)
    facts = load_facts(base)

    if uses_word_vectors:
        from vkmn.knowledge.word_vectors import mean_word_vectors

        vectors = mean_word_vectors(facts, word_vectors)
        report = _format_word_vector_report(vectors.record)
    else:
        from vkmn.knowledge.transe import TransESettings, transe_vectors
        from vkmn.runtime.backend_factory import resolve_device

        max_held_out_count = _DEFAULT_HELD_OUT_COUNT if held_out is None else held_out
        vectors = transe_vectors(
            facts, TransESettings(**overrides), resolve_device(device), max_held_out_count
        )
        report = _format_transe_report(vectors.record)
    vectors.save(out)
    counts = f"entities {len(vectors.entities):,}, relations {len(vectors.relations):,}"
    typer.echo(sanitize_text(f"{out}: {counts}, width {vectors.embedding_dim}."))
    typer.echo(sanitize_text(report))


def _format_transe_report(record: dict[str, Any]) -> str:
    from vkmn.knowledge.embeddings.link_prediction import RankingMetrics

    if not (held_out := record.get("held_out")):
        return "TransE learned every fact: none was held out, so there are no figures."
    metrics = RankingMetrics(**held_out["figures"])
    return f"TransE on held-out facts ({held_out['facts']:,}), filtered: {metrics}."


def _format_word_vector_report(record: dict[str, Any]) -> str:
    from vkmn.knowledge.word_vectors import WORD_TABLE_SOURCE

    source = record["settings"]["name"]
    if record["settings"]["source"] == WORD_TABLE_SOURCE:
        source = f"the word table of {source}, since no --word-vectors file was given"
    return (
        f"Mean word vectors from {source}. "
        f"Entries with no known word, left as zeros: {record['without_vector']:,}."
    )
