"""`vkmn cache`: show the cache's size, or clear it."""

from collections import Counter
from typing import Annotated

import typer

from vkmn.cli.output.terminal import sanitize_text
from vkmn.utils.errors import VkmnError

app = typer.Typer(epilog="Example: vkmn cache")


@app.callback(invoke_without_command=True)
def show_cache_usage(context: typer.Context) -> None:
    """Show the cache's size, or clear it. VKMN_CACHE_LIMIT sets its limit, in gigabytes."""
    from vkmn.utils.cache import get_cache_directory
    from vkmn.utils.cache_eviction import get_cache_limit_bytes, list_cache_entries

    if context.invoked_subcommand:
        return
    limit_bytes, sizes = get_cache_limit_bytes(), Counter[str]()
    for entry in list_cache_entries(get_cache_directory()):
        sizes[entry.kind] += entry.size_bytes
    typer.echo(sanitize_text(str(get_cache_directory())))
    for kind, size in [*sizes.most_common(), ("in all", sizes.total()), ("limit", limit_bytes)]:
        typer.echo(f"  {kind:<10}{_format_megabytes(size):>14}")


@app.command(epilog="Example: vkmn cache clear grids features")
def clear(
    kinds: Annotated[
        list[str] | None,
        typer.Argument(metavar="[KIND]...", help="As `vkmn cache` lists them. With none, all."),
    ] = None,
) -> None:
    """Delete cached files. They are rebuilt when needed, and downloaded models stay."""
    from vkmn.utils.cache import get_cache_directory
    from vkmn.utils.cache_eviction import list_cache_entries, remove_cache_entry

    entries = list_cache_entries(get_cache_directory())
    if unknown_kinds := sorted(set(kinds or []) - {entry.kind for entry in entries}):
        raise VkmnError(
            f"The cache holds no {unknown_kinds[0]!r}. `vkmn cache` lists what it holds."
        )
    selected = [entry for entry in entries if not kinds or entry.kind in kinds]
    undeleted = [entry for entry in selected if not remove_cache_entry(entry)]
    freed_bytes = sum(entry.size_bytes for entry in selected) - sum(
        entry.size_bytes for entry in undeleted
    )
    typer.echo(f"Freed {_format_megabytes(freed_bytes)}.")
    for entry in undeleted:
        typer.echo(sanitize_text(f"vkmn: {entry.path} stays: it is in use or read-only."), err=True)
    if undeleted:
        raise typer.Exit(1)


def _format_megabytes(size_bytes: float) -> str:
    return f"{size_bytes / 1e6:,.1f} MB"
