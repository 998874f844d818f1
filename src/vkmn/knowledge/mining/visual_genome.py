"""Reading Visual Genome's relation aliases, and its triples with the paper's frequency filter."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from vkmn.inputs.table_parsers import read_text
from vkmn.inputs.tables import normalize_column_name, read_table
from vkmn.knowledge.fact_file import FactFile, Selection
from vkmn.knowledge.file_format import FileFormat, ReadOption, ReadRequest
from vkmn.knowledge.mining.lemmas import lemmatize_name, lemmatize_relation
from vkmn.knowledge.mining.triple_counter import Triple, TripleCounter
from vkmn.utils.errors import VkmnError
from vkmn.utils.extras import format_install_hint
from vkmn.utils.files import translate_read_errors

_SIGNATURE_PATTERN = re.compile(r'\s*\[\s*\{[^\[{]*"relationships"\s*:\s*\[')


def read_visual_genome(paths: Sequence[Path], min_count: int = 3) -> list[FactFile]:
    """Return the triples whose three entries each occur at least `min_count` times in `paths`."""
    counters = [
        _read_relationships_json(path)
        if path.suffix.lower() == ".json"
        else _read_count_table(path)
        for path in paths
    ]
    name_counts: Counter[str] = Counter()
    relation_counts: Counter[str] = Counter()
    for counter in counters:
        if not counter.counts:
            raise VkmnError(f"{counter.path} has no relationships. Give another file.")
        for triple, count in counter.counts.items():
            name_counts[triple.subject] += count
            relation_counts[triple.relation] += count
            name_counts[triple.object] += count

    def is_common(triple: Triple) -> bool:
        entry_counts = (
            name_counts[triple.subject],
            relation_counts[triple.relation],
            name_counts[triple.object],
        )
        return all(triple) and min(entry_counts) >= min_count

    return [
        counter.to_fact_file(f"{counter.counts.total():,} relationships", is_common)
        for counter in counters
    ]


def read_selected_triples(request: ReadRequest) -> FactFile:
    """Return the selected triples. `min_weight`, a triple count, replaces the default filter."""
    path, selection = request.path, request.selection
    (file,) = read_visual_genome([path], 1) if selection.min_weight else read_visual_genome([path])
    if selection == Selection():
        return file
    lemmatized_selection = selection._replace(
        relations=tuple(map(lemmatize_relation, selection.relations))
    )
    relations = lemmatized_selection.select_relations(path, {fact.relation for fact in file.facts})
    selected = {
        fact: stats
        for fact, stats in file.occurrences.items()
        if fact.relation in relations and stats.occurrence_count >= selection.min_weight
    }
    if not selected:
        raise VkmnError(
            f"{path} has no selected triple with a count >= {selection.min_weight:g}. "
            "Lower --min-weight."
        )
    description = f"{file.description}; {len(selected):,} of those selected"
    return FactFile(path, list(selected), description, selected)


FILE_FORMAT = FileFormat(
    detect=lambda path, prefix: (
        path.suffix.lower() == ".json" and bool(_SIGNATURE_PATTERN.match(prefix))
    ),
    read=read_selected_triples,
    supported_options={ReadOption.MIN_WEIGHT},
)


def read_relation_aliases(path: Path) -> dict[str, str]:
    """Return {alias: canonical relation}, from comma-separated lines with the canonical first."""
    lines = read_text(path).splitlines()
    groups = [list(filter(None, map(lemmatize_relation, line.split(",")))) for line in lines]
    aliases: dict[str, str] = {}
    for group in groups:
        for alias in group:
            aliases.setdefault(alias, group[0])
    return aliases


def _read_count_table(path: Path) -> TripleCounter:
    """Count one triple per row, by the sum of its count columns, or 1 if there are none."""
    table = read_table(path, expected_columns=["subject", "predicate", "relation", "object"])
    matches = [
        table.find_column("subject"),
        table.find_column("predicate", "relation"),
        table.find_column("object"),
    ]
    triple_columns = [i for i in matches if i is not None]
    if len(triple_columns) < len(matches):
        raise VkmnError(
            f"{path} is not a table of relationships. "
            "Use the headings subject, predicate, object and count, or give relationships.json."
        )
    count_columns = [
        i for i, name in enumerate(table.columns) if normalize_column_name(name).endswith("count")
    ]
    counter = TripleCounter(path)
    for row_number, cells in table.rows:
        if not all(cells[i].isdecimal() and len(cells[i]) < 13 for i in count_columns):
            raise VkmnError(
                f"{path}, row {row_number}: a count is invalid. "
                "Write an integer of at most 12 digits."
            )
        if count := sum(int(cells[i]) for i in count_columns) if count_columns else 1:
            counter.add_triple(
                _lemmatize_triple(*(cells[i] for i in triple_columns)), row_number, count=count
            )
    return counter


def _read_relationships_json(path: Path) -> TripleCounter:
    """Count the triples of `relationships.json`, streaming by image since it is about 700 MB."""
    try:
        import ijson
    except ImportError as error:
        raise VkmnError(f"Reading {path} needs ijson. {format_install_hint('paper')}") from error
    counter = TripleCounter(path)
    try:
        with translate_read_errors(path), path.open("rb") as file:
            for number, image in enumerate(ijson.items(file, "item"), 1):
                # Named as in Visual Genome's questions.
                image_name = f"{image['image_id']}.jpg" if "image_id" in image else ""
                for relationship in image["relationships"]:
                    subject = _get_node_name(relationship["subject"])
                    target = _get_node_name(relationship["object"])
                    counter.add_triple(
                        _lemmatize_triple(subject, relationship["predicate"], target),
                        number,
                        image_name,
                    )
    except (ijson.JSONError, UnicodeError, LookupError, TypeError, AttributeError) as error:
        raise VkmnError(
            f"{path} is truncated, or is not Visual Genome's relationships.json. Download it again."
        ) from error
    return counter


def _get_node_name(node: dict[str, Any]) -> str:
    # Version 1.4 has both forms, even within one relationship.
    return str(node["name"] if "name" in node else next(iter(node["names"]), ""))


def _lemmatize_triple(subject: str, predicate: str, target: str) -> Triple:
    return Triple(lemmatize_name(subject), lemmatize_relation(predicate), lemmatize_name(target))
