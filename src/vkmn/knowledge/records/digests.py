"""Digests that replace stored copies of cells, so that a removed value leaves no text behind."""

from hashlib import blake2b

FIRST_WORD_DIGITS = 4


def compute_text_digest(text: str) -> str:
    """Return a digest whose first `FIRST_WORD_DIGITS` depend only on the first word of `text`.

    Knowledge bases store it, so a change requires a migration.
    """
    data = text.encode()
    digest = blake2b(data, digest_size=6).hexdigest()
    if b" " not in data:
        return digest
    first_word_digest = blake2b(data.partition(b" ")[0], digest_size=6).hexdigest()
    return first_word_digest[:FIRST_WORD_DIGITS] + digest
