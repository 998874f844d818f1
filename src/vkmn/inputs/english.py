"""An English dictionary, and word and bigram counts of questions, from scripts/count_words.py.

Each file loads lazily. Most questions need only the smallest.
"""

import gzip
import unicodedata
from bisect import bisect_left
from collections.abc import Collection
from functools import cache
from typing import Protocol

from vkmn.bundled import BUNDLED_DIRECTORY

DATA_DIRECTORY = BUNDLED_DIRECTORY / "english"
WORD_COUNTS_FILE = "counts.txt.gz"
BIGRAM_COUNTS_FILE = "pairs.txt.gz"
DICTIONARY_FILE = "dictionary.txt.gz"
BOUNDARY_TOKEN = "?"  # marks the start and the end of a question in bigrams


class Lexicon(Protocol):
    """The words of a user's facts."""

    @property
    def relation_words(self) -> frozenset[str]:
        """The words that occur in relations."""

    def __contains__(self, word: str) -> bool: ...

    def has_any_word(self, spellings: Collection[str]) -> bool:
        """Return whether the facts contain any of `spellings`, which are not in the question."""


class _EmptyLexicon(frozenset[str]):
    relation_words = frozenset[str]()

    def has_any_word(self, spellings: Collection[str]) -> bool:
        return False


EMPTY_LEXICON = _EmptyLexicon()


def get_word_counts() -> dict[str, int]:
    """Return the number of occurrences of each word in the question corpus."""
    return _load_counts(WORD_COUNTS_FILE)


def get_bigram_counts() -> dict[str, int]:
    """Return the number of occurrences of each bigram, keyed as `first second`."""
    return _load_counts(BIGRAM_COUNTS_FILE)


def is_word(word: str) -> bool:
    """Return whether the normalized `word` is in the dictionary, with or without accents."""
    if word in get_word_counts():
        return True
    dictionary, unaccented = _load_dictionary(), strip_accents(word)
    index = bisect_left(dictionary, unaccented)
    return dictionary[index : index + 1] == [unaccented]


def strip_accents(word: str) -> str:
    return "".join(c for c in unicodedata.normalize("NFD", word) if not unicodedata.combining(c))


@cache
def _load_dictionary() -> list[str]:
    return _read_lines(DICTIONARY_FILE)


@cache
def _load_counts(name: str) -> dict[str, int]:
    lines = _read_lines(name)  # alternating keys and counts
    return dict(zip(lines[::2], map(int, lines[1::2]), strict=True))


def _read_lines(name: str) -> list[str]:
    return gzip.decompress((DATA_DIRECTORY / name).read_bytes()).decode().split("\n")
