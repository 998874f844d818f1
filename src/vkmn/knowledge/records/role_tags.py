"""Heading suffixes such as `Product [name]`, which declare a column's role in the file itself."""

import re
from enum import StrEnum


class RoleTag(StrEnum):
    """A table with a `NAME` column has one thing per row, and no role in it is inferred."""

    NAME = "name"
    ID = "id"
    ALIASES = "aliases"
    PHOTOS = "photos"
    PRIVATE = "private"
    FACT = "fact"  # escapes a heading that itself ends in a tag


_TAG_PATTERN = re.compile(rf"\[({'|'.join(RoleTag)})\]\Z")


def split_role_tag(heading: str) -> tuple[str, RoleTag | None]:
    """Return `heading` without its last tag, and that tag."""
    if match := _TAG_PATTERN.search(heading):
        return heading[: match.start()].rstrip(), RoleTag(match[1])
    return heading, None


def add_role_tag(heading: str, tag: RoleTag | None) -> str:
    """Return the heading that `split_role_tag` splits into `heading` and `tag`."""
    if tag is None and _TAG_PATTERN.search(heading):
        tag = RoleTag.FACT
    return f"{heading} [{tag}]".lstrip() if tag else heading
