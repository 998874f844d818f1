"""Reads questions about one image from a terminal or a pipe."""

import io
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain
from typing import TYPE_CHECKING

import typer

from vkmn.cli.output.terminal import sanitize_text
from vkmn.utils.errors import VkmnError

if TYPE_CHECKING:
    from vkmn.pipeline.answer import Answer

SELECT_THING_COMMAND = ":thing"
_QUIT_COMMANDS = {"quit", "exit", ":quit", ":q"}
_WARMUP_QUESTION = "What is this?"


class QuestionPrompt:
    """Construct it before loading the model, so that empty piped input fails immediately."""

    def __init__(self) -> None:
        self.is_interactive, self.error_count = sys.stdin.isatty(), 0
        if isinstance(sys.stdin, io.TextIOWrapper):
            sys.stdin.reconfigure(errors="replace")
        self._lines = self._read_lines()
        if not self.is_interactive:
            if (first_line := next(self._lines, None)) is None:
                raise VkmnError("There is no question. Give one after the photo, or pipe some in.")
            self._lines = chain([first_line], self._lines)

    def iter_answers(self, ask: Callable[[str, str], Answer], thing: str) -> Iterator[Answer]:
        """Yield `ask(line, thing)` for each input line. Print and count any `VkmnError`."""
        if self.is_interactive or thing:
            # Encodes the image, indexes the facts and validates `thing`.
            ask(_WARMUP_QUESTION, thing)
        if self.is_interactive:
            typer.echo(
                f"Ask about the photo. {SELECT_THING_COMMAND} NAME_OR_ID says what it shows; "
                "quit ends.",
                err=True,
            )
        for line in self._lines:
            command, _, name = line.partition(" ")
            try:
                if command.lower() == SELECT_THING_COMMAND:
                    ask(_WARMUP_QUESTION, name)
                    thing = name
                else:
                    yield ask(line, thing)
            except VkmnError as error:
                self.error_count += 1
                typer.echo(sanitize_text(f"vkmn: {error}"), err=True)

    def _read_lines(self) -> Iterator[str]:
        if self.is_interactive:
            with suppress(ImportError):  # missing on Windows and in some Python builds
                import readline  # noqa: F401 (gives `input` history and editing)
        # `input` writes its prompt to stdout, which may be redirected to a results file.
        prompt = "> " if self.is_interactive and sys.stdout.isatty() else ""
        with suppress(EOFError, KeyboardInterrupt):
            while (line := input(prompt).lstrip("\ufeff").strip()).lower() not in _QUIT_COMMANDS:
                if line:
                    yield line
            return
        if prompt:
            typer.echo()
