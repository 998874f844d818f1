"""`vkmn kb mine`: mine facts from question-answer pairs and Visual Genome."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from vkmn.cli.output.terminal import sanitize_text

if TYPE_CHECKING:
    from vkmn.encoders.sentence import SentenceEncoder
    from vkmn.runtime.backend import Array

EPILOG = "Example: vkmn kb mine visual.kb pairs.tsv --genome relationships.json"


def mine(
    base: Annotated[Path, typer.Argument(metavar="BASE", help="The knowledge base: one file.")],
    data: Annotated[
        list[Path],
        typer.Argument(
            metavar="DATA...",
            help="Tables with question, answer and image columns, or data sets' official files.",
        ),
    ],
    genome: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE",
            help="Visual Genome's relationships.json, or a table of subject, predicate, object "
            "and count. Its triples are added, and its relations replace mined ones. Repeatable.",
        ),
    ] = None,
    aliases: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Visual Genome's aliases of relations.")
    ] = None,
    min_count: Annotated[
        int, typer.Option(min=1, help="How often each part of a Visual Genome triple must occur.")
    ] = 3,
    encoder: Annotated[
        str,
        typer.Option(metavar="NAME_OR_DIR", help="The sentence encoder that matches relations."),
    ] = "sentence-transformers/all-MiniLM-L6-v2",
) -> None:
    """Mine facts from questions and answers. Mining a file again replaces its facts."""
    from vkmn.datasets import read_dataset
    from vkmn.knowledge import mining
    from vkmn.knowledge.mining.parser import load_parser
    from vkmn.knowledge.mining.visual_genome import read_relation_aliases, read_visual_genome
    from vkmn.knowledge.store import KnowledgeBase

    def encode_texts(texts: Sequence[str]) -> Array:
        return _load_sentence_encoder(encoder).encode_texts(texts)

    load_parser()
    # Parsing takes minutes, so open the knowledge base and read every file first.
    with KnowledgeBase.open_for_editing(base) as knowledge_base:
        datasets = [read_dataset(path) for path in data]
        relation_aliases = read_relation_aliases(aliases) if aliases else {}
        files = read_visual_genome(genome or [], min_count)
        relations = {fact.relation for file in files for fact in file.facts}
        files = [
            mining.mine_facts(dataset, relations, relation_aliases, encode_texts)
            for dataset in datasets
        ] + files
        change = knowledge_base.update(files, confirm=True)  # `kb undo` reverts it
        fact_count = len(knowledge_base)
    summary = f"{base}: {change.format_counts()}, {fact_count:,} in all."
    for line in [*(file.description for file in files), summary]:
        typer.echo(sanitize_text(line))


@cache
def _load_sentence_encoder(name: str) -> SentenceEncoder:
    from vkmn.encoders.sentence import SentenceEncoder
    from vkmn.runtime.backend_factory import create_backend
    from vkmn.runtime.hub import MINILM, ModelSource

    model = MINILM if name == MINILM.name else ModelSource(name=name)
    # float32 gives the same facts on every CPU.
    return SentenceEncoder(model, create_backend({}, precision="float32"))
