"""Reading FVQA's `all_fact_triples_release.json`, in which facts are keyed by id."""

import re
from dataclasses import dataclass

from vkmn.datasets.json_files import load_json, validate_document
from vkmn.inputs.limits import MAX_FIELD_CHARACTERS
from vkmn.knowledge.fact_file import FactFile
from vkmn.knowledge.facts import Fact
from vkmn.knowledge.file_format import FileFormat, ReadRequest, add_fact_count, filter_relations
from vkmn.utils.errors import VkmnError

_SIGNATURE_PATTERN = re.compile(r'\s*\{\s*"[^"]*"\s*:\s*\{.*"e1_label"\s*:', re.DOTALL)

_SURFACE_RELATION_PATTERN = re.compile(r"\]\](.+?)\[\[")


@dataclass
class _FvqaFact:
    e1_label: str
    r: str
    e2_label: str
    surface: str | None = None


def read_fvqa_facts(request: ReadRequest) -> FactFile:
    """Return the facts, each with its FVQA id in `source`."""
    path = request.path
    entries = validate_document(load_json(path), dict[str, _FvqaFact], path, "an FVQA facts file")
    facts = []
    for fact_id, entry in entries.items():
        fields = entry.e1_label.strip(), _parse_relation(entry), entry.e2_label.strip()
        if max(map(len, fields)) > MAX_FIELD_CHARACTERS:
            raise VkmnError(
                f"{path}, fact {fact_id!r}: a field is over {MAX_FIELD_CHARACTERS:,} characters. "
                "Shorten it."
            )
        if all(fields):
            facts.append(Fact(*fields, f"{path.name}:{fact_id}"))
    skipped_count = len(entries) - len(facts)
    description = "FVQA's facts" + (
        f"; left out for an empty part: {skipped_count:,}" if skipped_count else ""
    )
    return add_fact_count(filter_relations(FactFile(path, facts, description), request.selection))


FILE_FORMAT = FileFormat(lambda _, prefix: bool(_SIGNATURE_PATTERN.match(prefix)), read_fvqa_facts)


def _parse_relation(entry: _FvqaFact) -> str:
    # WebChild's comparatives have codes such as `long#f`; only `surface` has "longer than".
    if "#" in entry.r and (match := _SURFACE_RELATION_PATTERN.search(entry.surface or "")):
        return match[1].strip()
    return entry.r.rpartition("/")[2].strip()
