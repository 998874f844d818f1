"""Rewording of library messages for HTTP clients, which have no command line."""

import os
import re
from pathlib import Path

from vkmn.knowledge.storage.queries import UPLOAD_PREFIX

# The labels of the page's controls.
_CONTROL_LABELS = {
    "--encoding": "the Encoding option",
    "--layout": "the Layout option",
    "--sheet": "the list of sheets",
    "--id-column": "the column role Id",
    "--name-column": "the column role Name",
    "--skip": "the column role Left out",
    "--private": "the column role Private",
    "--rename": "a new heading",
}
# Messages quote user data with `repr`. It must not be rewritten, even if it resembles a flag.
_QUOTED_TEXT = re.compile(r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")|\0""")
_FLAG = r"(?<![\w-])--[a-z][a-z-]*(?![\w-]|\.\w)"
_VALUE = r"(?: (?:[A-Z=]{3,}|rows|triples|cp\d+|utf-\d+)\b)?"
_REPEATED_LABEL = re.compile(r"(the \w+ option) or \1")
_FLAG_WITH_VALUE = re.compile(rf"(?:`(?:vkmn )?(?:kb add )?)?({_FLAG}){_VALUE}`?")
_COMMAND = re.compile(rf"{_FLAG}|`(?:vkmn|kb) |\bvkmn kb |\bpip install |\bpython -m ")
_CLAUSE_BOUNDARY = re.compile(r"(?<=\.)(?= )|(?=; |, or )")
_FALLBACK_MESSAGE = "That cannot be done here."


def get_source_filename(source_name: str) -> str:
    """Return `source_name` without its directory, which clients must not see."""
    return Path(os.fsencode(source_name).removeprefix(UPLOAD_PREFIX).decode(errors="replace")).name


def remove_command_hints(message: str) -> str:
    """Replace each flag with its control's label, and drop the clauses that name other commands."""
    quoted_texts = iter(_QUOTED_TEXT.findall(message))
    masked_message = _QUOTED_TEXT.sub("\0", message)
    if not _COMMAND.search(masked_message):
        return message
    result = ""
    for clause in _CLAUSE_BOUNDARY.split(masked_message):
        clause = _FLAG_WITH_VALUE.sub(lambda match: _CONTROL_LABELS.get(match[1], match[0]), clause)
        clause = _REPEATED_LABEL.sub(r"\1", clause)
        is_dropped = _COMMAND.search(clause)
        clause = re.sub("\0", lambda _: next(quoted_texts), clause)
        if not is_dropped:
            result += clause if result[-1:] not in ("", ".") else _start_sentence(clause)
        elif clause.endswith(".") and result[-1:] not in ("", "."):
            result += "."
    return result.strip() or _FALLBACK_MESSAGE


def _start_sentence(clause: str) -> str:
    """Turn a clause whose predecessor was dropped, such as `, or ask again.`, into a sentence."""
    return re.sub(r"^(?:; (?:or,? )?|, or )(.)", lambda match: f" {match[1].upper()}", clause)
