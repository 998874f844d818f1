"""Imports and source removals. A preview runs the same transaction, and rolls it back."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Literal

from pydantic import BaseModel, Field

from vkmn.knowledge.formats import Columns, FactFile, Selection
from vkmn.knowledge.store import NO_SOURCE, EditResult, KnowledgeBase, ParsedSource
from vkmn.server.errors import StaleEditError, UnconfirmedEditError
from vkmn.server.schemas import EditResponse, MessageText
from vkmn.server.sources import ListedSource, get_source_name

_MAX_LISTED_CONFLICTS = 50


class ImportOptions(BaseModel):
    """They are added to the options of the replaced source. `#3` denotes the third column."""

    sheet: str = ""
    id_column: str = ""
    name_column: str = ""
    rename: dict[str, str] = {}
    skip: list[str] = []
    private: list[str] = Field(default=[], description="The columns that only the owner may see.")
    encoding: str = Field(default="", description="Detected if empty.")
    layout: Literal["", "rows", "triples"] = Field(default="", description="Inferred if empty.")
    replaces: str = Field(default="", description="A source's id, or `none`. Inferred if empty.")
    reset_options: bool = Field(default=False, description="Ignore the stored options.")

    def to_columns(self) -> Columns:
        return Columns(
            id=self.id_column,
            name=self.name_column,
            rename=self.rename,
            skip=tuple(filter(None, self.skip)),
            private=tuple(filter(None, self.private)),
            sheet=self.sheet,
            encoding=self.encoding,
            layout=self.layout,
        )


class ChangeSummary(EditResponse):
    added: int
    changed: int = Field(description="Replaced values, which are neither added nor removed.")
    removed: int
    removed_photos: int
    conflict_count: int
    conflicts: list[str] = Field(description=f"The first {_MAX_LISTED_CONFLICTS}.")
    warnings: list[MessageText]
    replaced: list[ListedSource] = Field(description="The reloaded sources, as they were before.")
    confirmations: list[str] = Field(description="Why it needs `confirm`. Usually empty.")
    digest: str = Field(description="Identifies these changes, for `expected_digest`.")


class _DryRunError(Exception):
    """Rolls back the transaction of a dry run."""


def read_sources(
    knowledge_base: KnowledgeBase,
    filename: str,
    options: ImportOptions,
    read: Callable[[Columns, Selection], FactFile] | None = None,
    content: bytes | None = None,
) -> list[ParsedSource]:
    """Parse an upload, given as `read` or `content`, for `import_sources`."""
    replaces = options.replaces or None
    if replaces and replaces != NO_SOURCE:
        replaces = get_source_name(knowledge_base, replaces)
    read_source = partial(
        knowledge_base.read_source,
        filename,
        read,
        content=content,
        columns=options.to_columns(),
        replaces=replaces,
        reset_options=options.reset_options,
    )
    sources = read_source()
    # `options` has no filters, so `reset_options` must not discard the stored ones.
    if options.reset_options and (name := sources[0].identified_as):
        selection = knowledge_base.get_source_options(name).selection
        return sources if selection == Selection() else read_source(selection=selection)
    return sources


def import_sources(
    knowledge_base: KnowledgeBase,
    sources: Sequence[ParsedSource],
    *,
    dry_run: bool = False,
    confirm: bool = False,
    expected_digest: str = "",
) -> ChangeSummary:
    def validate_summary(summary: ChangeSummary) -> None:
        if expected_digest not in ("", summary.digest):
            raise StaleEditError(
                "The knowledge base changed after the preview, so nothing was added. "
                "Check the new preview."
            )
        if summary.confirmations and not (confirm or dry_run):
            raise UnconfirmedEditError(f"{' '.join(summary.confirmations)} Check it, and confirm.")

    update = partial(knowledge_base.update, sources, confirm=True)
    return _apply_change(knowledge_base, update, dry_run, validate_summary)


def remove_source(knowledge_base: KnowledgeBase, id: str, dry_run: bool) -> ChangeSummary:
    name = get_source_name(knowledge_base, id)
    return _apply_change(knowledge_base, partial(knowledge_base.remove_source, name), dry_run)


def _apply_change(
    knowledge_base: KnowledgeBase,
    apply_edit: Callable[[], EditResult],
    dry_run: bool,
    validate_summary: Callable[[ChangeSummary], None] = lambda _: None,
) -> ChangeSummary:
    with suppress(_DryRunError), knowledge_base.group_edits() as change:
        sources, relations = knowledge_base.sources(), knowledge_base.get_private_relations()
        result = apply_edit()
        published_relations = [
            relation
            for relation in sorted(relations - knowledge_base.get_private_relations())
            if knowledge_base.count(relation=relation)
        ]
        replaced = [ListedSource.from_source(old) for old in sources if old.name in result.replaced]
        summary = _summarize_result(result, replaced, published_relations)
        validate_summary(summary)
        if dry_run:
            raise _DryRunError
    summary.undo = change.key
    return summary


def _summarize_result(
    result: EditResult, replaced: list[ListedSource], published_relations: list[str]
) -> ChangeSummary:
    confirmations = [f"The private column {name!r} becomes public." for name in published_relations]
    if result.needs_confirmation:
        names = " or ".join(source.name for source in replaced) or "a source"
        confirmations.append(f"This removes most of {names}: {result.format_counts()}.")
    return ChangeSummary(
        undo=None,
        added=result.added,
        changed=result.changed,
        removed=result.removed,
        removed_photos=result.removed_photos,
        conflict_count=len(result.conflicts),
        conflicts=list(map(str, result.conflicts[:_MAX_LISTED_CONFLICTS])),
        warnings=list(result.warnings),
        replaced=replaced,
        confirmations=confirmations,
        digest=hashlib.sha256(repr((result, confirmations)).encode()).hexdigest()[:16],
    )
