"""Installation hints for optional dependencies."""

import re
from importlib.metadata import requires


def format_install_hint(extra: str) -> str:
    """Return a command that installs the requirements of `extra`, since vkmn is not on PyPI."""
    pattern = re.compile(rf"""(.+?)\s*;\s*extra == ["']{extra}["']""")
    matches = filter(None, map(pattern.fullmatch, requires("vkmn") or ()))
    return "Run: pip install " + " ".join(f'"{match[1]}"' for match in matches)
