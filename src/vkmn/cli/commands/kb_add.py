"""`vkmn kb add`: add facts from files or from the command line."""

import os
import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from vkmn.cli.output.terminal import sanitize_text
from vkmn.utils.errors import VkmnError

if TYPE_CHECKING:
    from vkmn.knowledge.edit_result import EditResult

EPILOG = 'Example: vkmn kb add shop.kb shop.csv --fact mug maker "Amber Pottery"'

_COLUMNS_PANEL = "How to read a table"
_FILTER_PANEL = "What to keep"
_MAX_PRINTED_CONFLICTS = 20


class Layout(StrEnum):
    ROWS = "rows"
    TRIPLES = "triples"


def add(
    base: Annotated[Path, typer.Argument(metavar="BASE", help="The knowledge base: one file.")],
    files: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[FILE]...",
            help="Facts in CSV, TSV, Excel, JSON, JSON Lines, Turtle or N-Triples, or the official "
            "file of ConceptNet, FVQA or Visual Genome; or a ZIP or directory with photos.",
        ),
    ] = None,
    fact: Annotated[
        tuple[str, str, str] | None,
        typer.Option(metavar="SUBJECT RELATION OBJECT", help="One fact to add."),
    ] = None,
    images: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="The directory of a table's photos, if not the table's directory.",
            rich_help_panel=_COLUMNS_PANEL,
        ),
    ] = None,
    sheet: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="The sheet of a workbook to read. Repeatable.",
            rich_help_panel=_COLUMNS_PANEL,
        ),
    ] = None,
    id_column: Annotated[
        str,
        typer.Option(
            metavar="COLUMN",
            help="The things' ids.",
            rich_help_panel=_COLUMNS_PANEL,
            show_default=False,
        ),
    ] = "",
    name_column: Annotated[
        str,
        typer.Option(
            metavar="COLUMN",
            help="The things' names.",
            rich_help_panel=_COLUMNS_PANEL,
            show_default=False,
        ),
    ] = "",
    rename: Annotated[
        list[str] | None,
        typer.Option(
            metavar="OLD=NEW",
            help="Read a column as if it had another heading. Repeatable.",
            rich_help_panel=_COLUMNS_PANEL,
        ),
    ] = None,
    skip: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN", help="Ignore a column. Repeatable.", rich_help_panel=_COLUMNS_PANEL
        ),
    ] = None,
    private: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN",
            help="A column that only the owner may see. Repeatable.",
            rich_help_panel=_COLUMNS_PANEL,
        ),
    ] = None,
    encoding: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="The text encoding, such as cp1250. Detected by default.",
            rich_help_panel=_COLUMNS_PANEL,
        ),
    ] = None,
    layout: Annotated[
        Layout | None,
        typer.Option(
            "--layout",
            help="Whether each row is a thing or a fact.",
            rich_help_panel=_COLUMNS_PANEL,
        ),
    ] = None,
    relation: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="Only this relation, such as UsedFor. Repeatable.",
            rich_help_panel=_FILTER_PANEL,
        ),
    ] = None,
    language: Annotated[
        str,
        typer.Option(
            metavar="CODE",
            help="The language of ConceptNet's terms, or of RDF's labels.",
            rich_help_panel=_FILTER_PANEL,
        ),
    ] = "en",
    min_weight: Annotated[
        float,
        typer.Option(min=0, help="The minimum weight or count.", rich_help_panel=_FILTER_PANEL),
    ] = 0.0,
    replaces: Annotated[
        str | None,
        typer.Option(metavar="SOURCE", help="The source that FILE is a new version of, or 'none'."),
    ] = None,
    reset_options: Annotated[
        bool, typer.Option("--reset-options", help="Ignore the source's stored options.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the changes without saving them.")
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Confirm removing most of a source.")] = False,
) -> None:
    """Add facts, creating BASE if needed.

    A new version of a file replaces its source, and keeps that source's options and your edits.
    """
    from vkmn.knowledge.formats import Columns, Selection
    from vkmn.knowledge.store import ConfirmationRequiredError, KnowledgeBase, create_manual_fact
    from vkmn.utils.progress import show_spinner

    if not files and not fact:
        raise VkmnError(
            "There is nothing to add. After BASE, give files or --fact SUBJECT RELATION OBJECT."
        )
    manual_facts = [create_manual_fact(*fact)] if fact else []
    selection = Selection(language, tuple(relation or ()), min_weight)
    columns = Columns(
        id=id_column,
        name=name_column,
        rename=dict(map(_parse_rename_option, rename or ())),
        skip=tuple(skip or ()),
        encoding=encoding or "",
        private=tuple(private or ()),
        layout=layout.value if layout else "",
    )
    is_in_memory = dry_run and not os.path.lexists(base)
    with (
        KnowledgeBase() if is_in_memory else KnowledgeBase.open_for_editing(base) as knowledge_base
    ):
        with show_spinner("Reading facts"):
            sources = [
                source
                for path in files or []
                for sheet_name in sheet or [""]
                for source in knowledge_base.read_source(
                    path,
                    images=images,
                    columns=columns._replace(sheet=sheet_name),
                    selection=selection,
                    replaces=replaces,
                    reset_options=reset_options,
                )
            ]
        try:
            with show_spinner("Saving"):
                result = knowledge_base.update(sources, manual_facts, dry_run=dry_run, confirm=yes)
        except ConfirmationRequiredError as error:
            if not (sys.stdin and sys.stdin.isatty()):
                raise
            typer.confirm(sanitize_text(f"{error.summary} Continue?"), abort=True, err=True)
            result = knowledge_base.update(sources, manual_facts, confirm=True)
        fact_count = len(knowledge_base) + dry_run * (result.added - result.removed)
    for source in sources:
        typer.echo(sanitize_text(source.file.description))
    print_edit_result(base, result, fact_count)
    if dry_run:
        note = " Saving needs --yes: it removes most of a source." * result.needs_confirmation
        typer.echo(f"Dry run: nothing was saved.{note}")
    if any(source.file.image_warning for source in sources):
        raise typer.Exit(1)


def print_edit_result(base: Path, result: EditResult, fact_count: int) -> None:
    from vkmn.knowledge.fact_file import format_noun_count

    lines = [f"Replaces {name}" for name in result.replaced]
    lines += map(str, result.conflicts[:_MAX_PRINTED_CONFLICTS])
    if (omitted_count := len(result.conflicts) - _MAX_PRINTED_CONFLICTS) > 0:
        lines.append(f"{format_noun_count(omitted_count, 'more conflict')} not shown.")
    if result.removed_photos:
        lines.append(f"{format_noun_count(result.removed_photos, 'photo')} removed.")
    for line in [*lines, f"{base}: {result.format_counts()}, {fact_count:,} in all."]:
        typer.echo(sanitize_text(line))
    for line in result.warnings:
        typer.echo(sanitize_text(line), err=True)


def _parse_rename_option(option: str) -> tuple[str, str]:
    old, _, new = option.rpartition("=")
    if not old.strip() or not new.strip():
        raise VkmnError(f"--rename {option!r} lacks a heading. Write it as --rename OLD=NEW.")
    return old.strip(), new.strip()
