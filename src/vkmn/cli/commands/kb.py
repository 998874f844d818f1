"""`vkmn kb`: create, edit and inspect a knowledge base."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from vkmn.cli import options
from vkmn.cli.commands import ask, kb_add, kb_embed, kb_mine
from vkmn.cli.output import formatting
from vkmn.cli.output.terminal import sanitize_text
from vkmn.cli.output_files import check_overwritable
from vkmn.knowledge.facts import MatchMode
from vkmn.utils.errors import VkmnError

if TYPE_CHECKING:
    from vkmn.knowledge.facts import Thing
    from vkmn.knowledge.store import KnowledgeBase

app = typer.Typer(
    help="Create, edit and inspect a knowledge base.",
    epilog="Example: vkmn kb add shop.kb shop.csv",
    no_args_is_help=True,
)
app.command(epilog=kb_add.EPILOG)(kb_add.add)
app.command("ask", epilog=ask.KB_EPILOG)(ask.ask_knowledge_base)

KnowledgeBaseArgument = Annotated[
    Path, typer.Argument(metavar="BASE", help="The knowledge base: one file.")
]
ThingNameArgument = Annotated[str, typer.Argument(metavar="NAME", help="The thing's name or id.")]
ThingArgument = Annotated[str, typer.Argument(metavar="THING", help="The thing's name or id.")]
LimitOption = Annotated[int, typer.Option(min=1, help="The maximum number of results.")]


@app.command(epilog='Example: vkmn kb teach shop.kb "Amber mug" front.jpg side.jpg')
def teach(
    base: KnowledgeBaseArgument,
    name: ThingNameArgument,
    photos: Annotated[
        list[Path], typer.Argument(metavar="PHOTO...", help="Photos of it, or a directory of them.")
    ],
    match_mode: Annotated[
        MatchMode | None,
        typer.Option(
            "--as",
            case_sensitive=False,
            help="One object, such as Tom, or any of a kind, such as cat.",
        ),
    ] = None,
    no_check: Annotated[
        bool, typer.Option("--no-check", help="Do not compare the photos with other things.")
    ] = False,
    model: options.ModelOption = "default",
    device: options.DeviceOption = "auto",
) -> None:
    """Add example photos of a thing, creating BASE and the thing if needed.

    Warns if a photo is recognized as another thing. No model is downloaded for that.
    """
    from vkmn.cli.image_check import check_reference_images
    from vkmn.knowledge.reference_images import expand_image_inputs
    from vkmn.knowledge.store import KnowledgeBase
    from vkmn.utils.progress import show_spinner

    with KnowledgeBase.open_for_editing(base) as knowledge_base:
        files = expand_image_inputs(photos)
        warnings = (
            [] if no_check else check_reference_images(knowledge_base, name, files, model, device)
        )
        with show_spinner("Reading photos"):
            thing = knowledge_base.teach(name, files, match_mode)
        _print_thing(knowledge_base, thing)
    for warning in warnings:
        typer.echo(sanitize_text(f"vkmn: {warning}"), err=True)


@app.command(epilog='Example: vkmn kb alias shop.kb mug beaker "coffee cup"')
def alias(
    base: KnowledgeBaseArgument,
    name: ThingNameArgument,
    others: Annotated[list[str], typer.Argument(metavar="OTHER...", help="Its additional names.")],
) -> None:
    """Add names to a thing."""
    from vkmn.knowledge.store import KnowledgeBase

    with KnowledgeBase(base) as knowledge_base:
        _print_thing(knowledge_base, knowledge_base.add_names(name, others))


@app.command(
    "set",
    epilog="Example: vkmn kb set shop.kb mug price 12.50",
    context_settings={"ignore_unknown_options": True},
)
def set_value(
    base: KnowledgeBaseArgument,
    thing: ThingArgument,
    relation: Annotated[str, typer.Argument(metavar="RELATION", help="The column or relation.")],
    value: Annotated[str, typer.Argument(metavar="VALUE", help="Its new value.")],
) -> None:
    """Correct a value. It survives reloads, until the file changes that cell."""
    from vkmn.knowledge.store import KnowledgeBase

    with KnowledgeBase(base) as knowledge_base:
        result = knowledge_base.set(thing, relation, value)
        kb_add.print_edit_result(base, result, len(knowledge_base))


@app.command(epilog='Example: vkmn kb rename shop.kb mug "Amber mug"')
def rename(
    base: KnowledgeBaseArgument,
    thing: ThingArgument,
    name: Annotated[str, typer.Argument(metavar="NAME", help="Its new name.")],
) -> None:
    """Rename a thing. It keeps its facts and photos."""
    from vkmn.knowledge.store import KnowledgeBase

    with KnowledgeBase(base) as knowledge_base:
        _print_thing(knowledge_base, knowledge_base.rename(thing, name))


@app.command(epilog='Example: vkmn kb merge shop.kb "Vase #3" "Vase #1"')
def merge(
    base: KnowledgeBaseArgument,
    thing: ThingArgument,
    other: Annotated[
        str, typer.Argument(metavar="OTHER_THING", help="The duplicate's name or id.")
    ],
) -> None:
    """Merge OTHER_THING into THING, which keeps its id, name and values."""
    from vkmn.knowledge.store import KnowledgeBase

    with KnowledgeBase(base) as knowledge_base:
        result = knowledge_base.merge(thing, other)
        kb_add.print_edit_result(base, result, len(knowledge_base))


@app.command(epilog="Example: vkmn kb undo shop.kb")
def undo(base: KnowledgeBaseArgument) -> None:
    """Revert the latest import or edit. `kb remove` erases data, so it cannot be reverted."""
    from vkmn.knowledge.store import KnowledgeBase

    with KnowledgeBase(base) as knowledge_base:
        _print_line(f"{base}: reverted {knowledge_base.undo()}, {len(knowledge_base):,} in all.")


@app.command(epilog="Example: vkmn kb purge shop.kb")
def purge(base: KnowledgeBaseArgument) -> None:
    """Erase the undo data, which has the values that the latest change replaced."""
    from vkmn.knowledge.store import KnowledgeBase

    with KnowledgeBase(base) as knowledge_base:
        knowledge_base.purge()
    _print_line(f"{base}: undo data and cached indexes erased.")


@app.command(epilog="Example: vkmn kb remove shop.kb --subject mug --relation price")
def remove(
    base: KnowledgeBaseArgument,
    subject: Annotated[str | None, typer.Option(help="Only facts about this name or id.")] = None,
    relation: Annotated[str | None, typer.Option(help="Only facts with this relation.")] = None,
    object: Annotated[str | None, typer.Option(help="Only facts with this value.")] = None,
    thing: Annotated[
        str | None,
        typer.Option(metavar="NAME_OR_ID", help="One thing, with its facts, names and photos."),
    ] = None,
    photos: Annotated[bool, typer.Option("--photos", help="Only the photos of --thing.")] = False,
    alias: Annotated[str | None, typer.Option(help="Only this added name of --thing.")] = None,
    source: Annotated[
        str | None, typer.Option(metavar="FILE", help="Everything loaded from this file.")
    ] = None,
) -> None:
    """Remove the facts that match all filters, ignoring case; or a thing, or a file's facts."""
    from vkmn.knowledge.fact_file import format_noun_count
    from vkmn.knowledge.store import KnowledgeBase

    has_fact_filter = any(part is not None for part in (subject, relation, object))
    selector_count = has_fact_filter + (thing is not None) + (source is not None)
    if selector_count > 1 or photos + (alias is not None) > (thing is not None):
        raise VkmnError(
            "These options cannot be combined. Give --subject, --relation and/or --object; "
            "or --source; or --thing, alone or with one of --photos and --alias."
        )
    with KnowledgeBase(base) as knowledge_base:
        if thing is not None and photos:
            removed = format_noun_count(knowledge_base.remove_photos(thing), "photo")
        elif thing is not None and alias is not None:
            knowledge_base.remove_name(thing, alias)
            removed = "1 name"
        elif thing is not None:
            removed = f"1 thing and {format_noun_count(knowledge_base.remove_thing(thing), 'fact')}"
        elif source is not None:
            result = knowledge_base.remove_source(source)
            removed = f"{result.removed:,}"
            if result.removed_photos:
                facts = format_noun_count(result.removed, "fact")
                removed = f"{facts} and {format_noun_count(result.removed_photos, 'photo')}"
        else:
            removed = f"{knowledge_base.remove(subject, relation, object):,}"
        total = "." if photos or alias is not None else f", {len(knowledge_base):,} in all."
        _print_line(f"{base}: {removed} removed{total}")


@app.command(epilog='Example: vkmn kb search shop.kb "amber mug"')
def search(
    base: KnowledgeBaseArgument,
    text: Annotated[list[str], typer.Argument(metavar="TEXT...", help="Words to look for.")],
    limit: LimitOption = 20,
) -> None:
    """Show the facts that contain every word of TEXT, with their sources."""
    from vkmn.knowledge.store import KnowledgeBase

    with KnowledgeBase(base) as knowledge_base:
        matches = knowledge_base.search(" ".join(text), limit + 1)
    for fact in matches[:limit]:
        _print_line(formatting.format_citation(fact))
    _print_match_notice("fact", len(matches), limit)


@app.command(epilog="Example: vkmn kb things shop.kb vase")
def things(
    base: KnowledgeBaseArgument,
    text: Annotated[
        list[str] | None, typer.Argument(metavar="[TEXT]...", help="Words of an id or a name.")
    ] = None,
    limit: LimitOption = 100,
) -> None:
    """List the things that have an id, photos or several names."""
    from vkmn.knowledge.store import KnowledgeBase

    with KnowledgeBase(base) as knowledge_base:
        matches = knowledge_base.search_things(" ".join(text or ()), limit + 1)
        for thing in matches[:limit]:
            _print_thing(knowledge_base, thing)
    _print_match_notice("thing", len(matches), limit)


@app.command(epilog="Example: vkmn kb sources shop.kb")
def sources(base: KnowledgeBaseArgument) -> None:
    """List the files that BASE was loaded from."""
    from vkmn.knowledge.fact_file import format_noun_count
    from vkmn.knowledge.store import KnowledgeBase

    with KnowledgeBase(base) as knowledge_base:
        for source in knowledge_base.sources():
            _print_line(f"{source.name}: {format_noun_count(source.facts, 'fact')}")


@app.command(epilog="Example: vkmn kb export shop.kb --out facts.jsonl")
def export(
    base: KnowledgeBaseArgument,
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .jsonl, .csv, .tsv or .xlsx file.")],
    table: Annotated[
        bool, typer.Option("--table", help="A row for each thing, not each fact. Implied by .xlsx.")
    ] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace FILE if it exists.")] = False,
    include_private: Annotated[
        bool, typer.Option("--include-private", help="Also write the private columns.")
    ] = False,
) -> None:
    """Write every fact and thing to a file that `kb add` reads back, with photos beside it."""
    from vkmn.knowledge.formats.export import get_export_image_directory
    from vkmn.knowledge.store import KnowledgeBase

    with KnowledgeBase(base) as knowledge_base:
        check_overwritable(out, [], force)
        count = knowledge_base.export(out, table=table, include_private=include_private)
        if not include_private and knowledge_base.get_private_relations():
            typer.echo("Private columns were omitted. --include-private writes them.", err=True)
        has_images = any(thing.photos for thing in knowledge_base.things())
    _print_line(
        f"{out}: {count:,} written"
        + (f", and photos in {get_export_image_directory(out)}." if has_images else ".")
    )


app.command(epilog=kb_mine.EPILOG)(kb_mine.mine)
app.command(epilog=kb_embed.EPILOG)(kb_embed.embed)


def _print_thing(knowledge_base: KnowledgeBase, thing: Thing) -> None:
    from vkmn.knowledge.fact_file import format_noun_count

    facts = format_noun_count(knowledge_base.count(thing.id), "fact")
    counts = f"{facts}, {format_noun_count(len(thing.photos), 'photo')}"
    # The source row distinguishes things that share a name.
    source = [f"  ({f.source})" for f in knowledge_base.about(thing.id, 1) if f.thing == thing.id]
    _print_line(f"{thing.id} | {'; '.join(thing.names)} | {counts}{''.join(source)}")


def _print_match_notice(noun: str, match_count: int, limit: int) -> None:
    if not match_count:
        typer.echo(f"No {noun} matches.", err=True)
    elif match_count > limit:
        typer.echo(f"More {noun}s match. Raise --limit to see them.", err=True)


def _print_line(line: str) -> None:
    typer.echo(sanitize_text(line))
