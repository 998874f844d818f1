"""Hashed word features for the linear half of the reader (a "wide and deep" model).

The cross-encoder generalizes to new headings, but confuses antonyms and near-synonyms such as
`heavier` and `lighter`, or `price` and `cost`. A linear model over word pairs memorizes those.
"""

import re
import zlib
from collections.abc import Iterable
from functools import lru_cache
from itertools import pairwise

import numpy as np

from vkmn.inputs.text import normalize_text
from vkmn.runtime.backend import Array

RELEVANCE_KEY, OPERATOR_KEY = "lexical.relevance", "lexical.operator"
INTENT_KEY = "lexical.intent"  # a column for each `Intent`, and a last one for the name
_TOKEN = re.compile(r"[^\W\d_]+|\d+|[<>£$€]")
_STEM_LENGTH = 6  # a prefix is a language-independent substitute for stemming
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_VALUE_SHAPES = {
    "flag": re.compile(r"(?:yes|no|y|n|true|false)$"),
    "money": re.compile(r"[£$€]|.*\d ?[£$€]"),
    "year": re.compile(r"\D{0,12}(?:1\d|20)\d\d(?:\W\d+)?$"),
    "date": re.compile(r"\d+[-/]\d+[-/]\d+|.{3,16} \d{4}$"),
    "number": re.compile(r"-?[\d.,]+$"),
    "measure": re.compile(r"\D{0,4}\d"),
    "text": re.compile(""),
}


def compute_feature_indices(question_hashes: Array, cell: str, table_size: int) -> Array:
    """Return the table row of each pair of a question's feature and a feature of `cell`."""
    crossed = (question_hashes[:, None] * _MULTIPLIER + _hash_cell(cell)) * _MULTIPLIER
    return ((crossed.ravel() >> np.uint64(32)) % np.uint64(table_size)).astype(np.int64)


def compute_intent_indices(question: str, table_size: int) -> Array:
    """Return the table rows of the question's features, including its suffixes.

    Suffixes distinguish `What is this?` from `What is this for?`.
    """
    tokens = _tokenize(question)
    extra_hashes = _hash_features(f"{n}:{' '.join(tokens[-n:])}" for n in (1, 2, 3, 4, 5, 99))
    hashes = np.concatenate([hash_question(question), extra_hashes])
    return np.asarray(hashes % np.uint64(table_size), dtype=np.int64)


def hash_question(question: str) -> Array:
    tokens = _tokenize(question)
    return _hash_features(["", *tokens, *map(" ".join, pairwise(["^", *tokens]))])


@lru_cache(maxsize=1 << 14)
def _hash_cell(cell: str) -> Array:
    """Return feature hashes for the heading and value shape of a cell from `format_cell`."""
    heading, _, value = cell.partition(": ")
    shape = next(
        name for name, pattern in _VALUE_SHAPES.items() if pattern.match(normalize_text(value))
    )
    return _hash_features(["", f"shape:{shape}", f"heading:{heading}", *_tokenize(heading)])


def _tokenize(text: str) -> list[str]:
    return ["0" if t.isdigit() else t[:_STEM_LENGTH] for t in _TOKEN.findall(normalize_text(text))]


def _hash_features(features: Iterable[str]) -> Array:
    hashes = [
        zlib.crc32(feature.encode(errors="replace")) + 1 for feature in dict.fromkeys(features)
    ]
    return np.array(hashes, dtype=np.uint64)
