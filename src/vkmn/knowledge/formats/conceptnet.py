"""Reading ConceptNet's assertions. There are 34 million, so rows are filtered while streaming."""

import json
import re
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from vkmn.inputs.decoding import open_decompressed
from vkmn.inputs.limits import MAX_FIELD_CHARACTERS
from vkmn.knowledge.fact_file import FactFile
from vkmn.knowledge.facts import Fact
from vkmn.knowledge.file_format import FileFormat, ReadOption, ReadRequest, add_fact_count
from vkmn.utils.errors import VkmnError
from vkmn.utils.files import translate_read_errors

_SIGNATURE_PATTERN = re.compile(r"\s*/a/\[/r/[^\t\n]+\t/r/")
_MAX_ROW_BYTES = 1 << 20  # a longer row is truncated, and then fails to parse


def read_conceptnet(request: ReadRequest) -> FactFile:
    """Return the distinct selected facts whose subject and object are in the selected language."""
    path, selection = request.path, request.selection
    is_selected: dict[str, bool] = {}  # by relation
    facts: dict[tuple[str, ...], Fact] = {}  # a word's senses give the same triple
    for fact, weight in _iter_assertions(path, selection.language.lower()):
        if fact.relation not in is_selected:
            is_selected[fact.relation] = selection.includes_relation(fact.relation)
        if (
            is_selected[fact.relation]
            and weight >= selection.min_weight
            and fact.subject != fact.object
        ):
            facts.setdefault(fact[:3], fact)
    if not is_selected:
        remedy = (
            "Upload a file that has some."
            if request.is_upload
            else "Give `kb add --language` a code that it has, such as en or fr."
        )
        raise VkmnError(f"{path} has no facts in the language {selection.language!r}. {remedy}")
    relations = selection.select_relations(path, set(is_selected))
    criteria = f"language {selection.language!r}, weight {selection.min_weight:g} or more"
    if not facts:
        raise VkmnError(f"{path} has no such fact with {criteria}. Lower --min-weight.")
    if selection.relations:
        criteria += f", relations {', '.join(sorted(relations))}"
    description = f"ConceptNet's assertions; {criteria}"
    return add_fact_count(FactFile(path, list(facts.values()), description))


FILE_FORMAT = FileFormat(
    detect=lambda _, prefix: bool(_SIGNATURE_PATTERN.match(prefix)),
    read=read_conceptnet,
    supported_options={ReadOption.LANGUAGE, ReadOption.MIN_WEIGHT},
)


def _iter_assertions(path: Path, language: str) -> Iterator[tuple[Fact, float]]:
    """Yield (fact, weight) for each assertion between two terms of `language`."""
    filename, prefix = path.name, f"/c/{language}/".encode(errors="replace")
    for line_number, line in enumerate(_iter_lines(path), 1):
        if line.isspace():
            continue
        try:
            _, relation, start, end, metadata = line.split(b"\t")
            if (
                start.startswith(prefix)
                and end.startswith(prefix)
                and relation != b"/r/ExternalURL"
            ):
                # The last segment, since a relation may be nested, as in /r/dbpedia/genre.
                relation_name = sys.intern(relation.decode().rpartition("/")[2])
                fact = Fact(
                    _parse_term(start), relation_name, _parse_term(end), f"{filename}:{line_number}"
                )
                yield fact, float(json.loads(metadata)["weight"])
        except (ValueError, KeyError, TypeError) as error:
            raise VkmnError(
                f"{path}, row {line_number}: not the five columns of a ConceptNet assertion. "
                "Download the assertions of version 5.5 or later again."
            ) from error


def _parse_term(uri: bytes) -> str:
    """Return the interned term of `uri`: `tennis racket` for `/c/en/tennis_racket/n`."""
    term = uri.split(b"/")[3].decode().replace("_", " ").strip()
    if not 0 < len(term) <= MAX_FIELD_CHARACTERS:
        raise ValueError("the term is empty or too long")
    return sys.intern(term)


def _iter_lines(path: Path) -> Iterator[bytes]:
    with (
        translate_read_errors(path),
        path.open("rb") as file,
        open_decompressed(path, file) as stream,
    ):
        yield from iter(partial(stream.readline, _MAX_ROW_BYTES), b"")
