"""Escapes untrusted text for the terminal."""

import re

# Control characters, line separators, bidirectional formatting characters, and the lone surrogates
# that represent undecodable bytes in a filename.
_UNSAFE_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def sanitize_text(text: str) -> str:
    r"""Return `text` on one line, with control characters escaped: ESC becomes `\x1b`.

    The result may still contain square brackets, so never print it as Rich markup.
    """
    return _UNSAFE_CHARACTERS.sub(
        lambda match: " " if match[0].isspace() else ascii(match[0])[1:-1], text
    )
