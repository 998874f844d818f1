"""Warnings and errors about a table's layout, worded for the command line or for an upload."""

from collections.abc import Iterable
from enum import Enum
from typing import NamedTuple

from vkmn.inputs.tables import Table
from vkmn.utils.errors import VkmnError


class Remedy(Enum):
    """The option that overrides an inference: (command-line wording, upload wording)."""

    NONE = ("", "")
    LAYOUT = (
        "Set the layout with `vkmn kb add --layout rows` or `--layout triples`.",
        "Choose the layout: a thing on each row, or a fact on each row.",
    )
    NAME_COLUMN = (
        "Select another name column with `vkmn kb add --name-column`.",
        "If that is the wrong column, choose the column of names.",
    )
    ID_COLUMN = (
        "Select the id column with `vkmn kb add --id-column`.",
        "To change that, choose the column of ids.",
    )
    ENCODING = (
        "If its text is garbled, set the encoding with `vkmn kb add --encoding`.",
        "If its text is garbled, choose another encoding.",
    )
    SKIP = (
        "Shorten it, or omit the column with `vkmn kb add --skip`.",
        "Shorten it, or leave the column out.",
    )


class Notice(NamedTuple):
    """A one-line message. In a warning, `cause` must not quote a cell, which may be private."""

    cause: str
    remedy: Remedy = Remedy.NONE

    def format_message(self, is_upload: bool) -> str:
        return f"{self.cause} {self.remedy.value[is_upload]}".rstrip()


class TableLayoutError(VkmnError):
    """A table needs an option. The message has the command-line wording of `notice`."""

    def __init__(self, cause: str, remedy: Remedy = Remedy.NONE) -> None:
        self.notice = Notice(cause, remedy)
        super().__init__(self.notice.format_message(is_upload=False))


def format_headings(table: Table, columns: Iterable[int]) -> str:
    return ", ".join(repr(table.columns[i][:40]) for i in columns)


def format_row_numbers(row_numbers: Iterable[int]) -> str:
    """Return a phrase such as `row 4` or `rows 4, 9`, with at most ten numbers."""
    numbers = sorted(row_numbers)
    suffix = " and more" if len(numbers) > 10 else ""
    return f"row{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers[:10]))}{suffix}"
