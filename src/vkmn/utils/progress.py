"""Transient progress indicators on standard error, displayed only in a terminal."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rich import progress
from rich.console import Console

_console = Console(stderr=True)


def hide_progress() -> None:
    """Disable progress output in this process, which shares its terminal with another."""
    _console.quiet = True


@contextmanager
def show_spinner(description: str) -> Iterator[None]:
    """Display a spinner during work of unknown duration."""
    with _console.status(description):
        yield


def track_progress[T](items: Sequence[T], description: str) -> Iterator[T]:
    """Yield `items`, with a progress bar and the remaining time if there are at least two."""
    if len(items) < 2 or _console.quiet or not _console.is_terminal:
        yield from items  # even a hidden bar starts a thread
    else:
        yield from progress.track(items, description, console=_console, transient=True)
