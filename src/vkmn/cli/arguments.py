"""Expansion of path arguments on Windows, whose shells leave it to the program."""

import glob
import os
import re
from collections.abc import Iterable

_PATH_PATTERN = re.compile(r"[/\\]|\.\w+$")  # a separator or an extension


def expand_path_arguments(arguments: Iterable[str]) -> list[str]:
    """Expand a leading `~/`, and `*` in a path. Leave all other text unchanged.

    Typer's expansion also rewrites values such as `~1900`, `$$`, `*` and `What?`.
    """
    expanded = []
    for argument in arguments:
        if argument.startswith(("~/", "~\\")):
            argument = os.path.expanduser(argument)  # noqa: PTH111
        matches = []
        if "*" in argument and _PATH_PATTERN.search(argument):
            pattern = "*".join(map(glob.escape, argument.split("*")))
            matches = sorted(glob.glob(pattern, recursive=True))  # noqa: PTH207
        expanded += matches or [argument]
    return expanded
