"""Accumulating parsed rows into the records, facts and reference images of a `FactFile`."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from vkmn.inputs.images import ImageReadError
from vkmn.inputs.text import normalize_text
from vkmn.knowledge.fact_file import FactFile, IdentityKind, SourceRecord, format_noun_count
from vkmn.knowledge.facts import Fact
from vkmn.knowledge.reference_images import (
    ReferenceImageFinder,
    compute_image_digest,
    encode_reference_jpegs,
)

_NAME_SEPARATOR_PATTERN = re.compile(r"(?<!\\)[;|]|[\r\n]")
_ImageDigests = list[tuple[str, str]]


@dataclass(eq=False, slots=True)
class RecordBuilder:
    """A mutable record of one thing, which a reader extends with each row about that thing."""

    id: str = ""
    scope: str = ""
    names: dict[str, str] = field(default_factory=dict)  # by normalized name
    cells: dict[str, str] = field(default_factory=dict)
    image_row_numbers: dict[str, int] = field(default_factory=dict)  # filename -> its first row

    def add_names(self, *names: str) -> None:
        for name in filter(None, names):
            self.names.setdefault(normalize_text(name), name)


# (subject, relation, object, source), before the subject's id is known.
PendingFact = tuple[RecordBuilder | str, str, str, str]


def split_names(cell: str) -> list[str]:
    return [
        re.sub(r"\\([;|])", r"\1", name).strip() for name in _NAME_SEPARATOR_PATTERN.split(cell)
    ]


def escape_name(name: str) -> str:
    """Return `name` in the form that `split_names` reads as one name."""
    return re.sub(r"([;|])", r"\\\1", " ".join(name.split()))


def build_fact_file(
    path: Path,
    builders: Sequence[RecordBuilder],
    pending_facts: Iterable[PendingFact],
    description: str,
    finder: ReferenceImageFinder | None = None,
) -> FactFile:
    """Return the `FactFile` with ids assigned and images read; extend `description` with counts."""
    images_by_builder, jpegs_by_digest, warning = (
        _load_record_images(path, builders, finder) if finder else ({}, {}, "")
    )
    records = _build_records(builders, images_by_builder)
    names_and_ids = {
        builder: (
            (*record.names, record.id)[0],
            "" if record.kind is IdentityKind.PLAIN else record.id,
        )
        for builder, record in zip(builders, records, strict=True)
    }
    facts = []
    for pending_subject, relation, value, source in pending_facts:
        subject, thing = (
            (pending_subject, "")
            if isinstance(pending_subject, str)
            else names_and_ids[pending_subject]
        )
        facts.append(Fact(subject, relation, value, source, thing))
    if homonym_count := sum(record.kind is IdentityKind.HOMONYM for record in records):
        description += (
            f"; {format_noun_count(homonym_count, 'row')} with a shared name and no id, kept apart"
        )
    if jpegs_by_digest or warning:
        description += f"; {format_noun_count(len(jpegs_by_digest), 'photo')} read"
    if unreadable_rows := [
        builder.image_row_numbers[name]
        for builder in images_by_builder
        for name, digest in images_by_builder[builder]
        if not digest
    ]:
        description += f", and {len(unreadable_rows):,} not, first in row {min(unreadable_rows)}"
    return FactFile(
        path,
        facts,
        description,
        records=records,
        jpegs_by_digest=jpegs_by_digest,
        image_warning=warning,
    )


def _build_records(
    builders: Sequence[RecordBuilder], images_by_builder: dict[RecordBuilder, _ImageDigests]
) -> list[SourceRecord]:
    name_counts = Counter(key for builder in builders for key in builder.names)
    ids = {normalize_text(builder.id) for builder in builders if builder.id}
    suffix_counters: Counter[str] = Counter()
    records = []
    for builder in builders:
        key, name = next(iter(builder.names.items()), ("", ""))
        if builder.id and (normalize_text(builder.id) != key or name_counts[key] > 1):
            id, kind = builder.id, IdentityKind.IDENTIFIED
        elif name_counts[key] > 1 or (key in ids and not builder.id):
            id, kind = name, IdentityKind.HOMONYM
            while normalize_text(id) in ids or normalize_text(id) in name_counts:
                suffix_counters[key] += 1
                id = f"{name} #{suffix_counters[key]}"
        else:
            is_plain = not builder.id and not builder.image_row_numbers and len(builder.names) == 1
            id, kind = name, IdentityKind.PLAIN if is_plain else IdentityKind.NAMED
        names = tuple(builder.names.values())
        scope = builder.scope if kind is IdentityKind.IDENTIFIED else ""
        records.append(
            SourceRecord(
                id, kind, names, builder.cells, scope, tuple(images_by_builder.get(builder, ()))
            )
        )
    return records


def _load_record_images(
    path: Path, builders: Sequence[RecordBuilder], finder: ReferenceImageFinder
) -> tuple[dict[RecordBuilder, _ImageDigests], dict[str, bytes], str]:
    """Return each builder's (filename, digest) pairs, the JPEGs by digest, and a warning or ""."""
    paths_by_name: dict[str, Sequence[Path | bytes]] = {}
    errors: dict[str, ImageReadError] = {}
    for name in dict.fromkeys(name for builder in builders for name in builder.image_row_numbers):
        try:
            paths_by_name[name] = finder.find_images(name)
        except ImageReadError as error:
            paths_by_name[name], errors[name] = [], error
    files = list(dict.fromkeys(file for paths in paths_by_name.values() for file in paths))
    results_by_path = dict(zip(files, encode_reference_jpegs(files), strict=True))
    jpegs_by_digest: dict[str, bytes] = {}
    digests: dict[str, list[str]] = {
        name: [] if paths_by_name[name] else [""] for name in paths_by_name
    }
    for name, file in [(name, file) for name, paths in paths_by_name.items() for file in paths]:
        if isinstance(jpeg := results_by_path[file], ImageReadError):
            errors.setdefault(name, jpeg)
            digests[name].append("")
        else:
            digests[name].append(compute_image_digest(jpeg))
            jpegs_by_digest[digests[name][-1]] = jpeg
    images_by_builder = {
        builder: [(name, digest) for name in builder.image_row_numbers for digest in digests[name]]
        for builder in builders
    }
    failures = [
        (builder.image_row_numbers[name], name)
        for builder in builders
        for name, digest in images_by_builder[builder]
        if not digest
    ]
    if not failures:
        return images_by_builder, jpegs_by_digest, ""
    row_number, name = min(failures)
    warning = (
        f"{path.name}: {format_noun_count(len(failures), 'photo')} could not be read. "
        f"The first is {name[:200]!r}, in row {row_number}. {errors[name]}"
    )
    return images_by_builder, jpegs_by_digest, warning
