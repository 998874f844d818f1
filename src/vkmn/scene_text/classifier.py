"""Whether a question asks for text in the image, and for which type of value.

A linear model over hashed word n-grams. It needs no encoder, so it runs on every question.
"""

import zlib
from enum import StrEnum
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import safetensors.numpy

from vkmn.bundled import TEXT_CLASSIFIER
from vkmn.inputs.text import tokenize_words
from vkmn.runtime.backend import Array

FEATURE_COUNT = 1 << 14
_PREFIX_LENGTH = 4


class RequestKind(StrEnum):
    OTHER = "other"
    IMPLICIT = "implicit"  # text or appearance may answer it: `What brand is this?`
    EXPLICIT = "explicit"  # only text can answer it: `What does the label say?`


class ValueType(StrEnum):
    TEXT = "text"
    WORD = "word"
    NAME = "name"
    NUMBER = "number"
    PLATE = "plate"
    CODE = "code"
    PHONE = "phone"
    URL = "url"
    EMAIL = "email"
    DATE = "date"
    YEAR = "year"
    TIME = "time"
    PRICE = "price"
    PERCENT = "percent"
    QUANTITY = "quantity"


class TextRequest(NamedTuple):
    question: str
    value_type: ValueType
    is_explicit: bool


def hash_features(question: str) -> list[int]:
    """Return the indices of a bias, and of the question's words, word pairs and first words."""
    tokens = tokenize_words(question)
    features = ["^", *tokens, *map(" ".join, pairwise(["^", *tokens, "$"]))]
    features += ["^ " + " ".join(tokens[:length]) for length in range(2, _PREFIX_LENGTH + 1)]
    return sorted({zlib.crc32(name.encode(errors="replace")) % FEATURE_COUNT for name in features})


def classify_question(question: str, min_probability: float) -> TextRequest | None:
    """Return None if P(the question asks for text) is under `min_probability`."""
    weights, features = _load_weights(), hash_features(question)
    kind_logits, type_logits = (
        weights[head][features].sum(0, dtype=np.float32) for head in ("kind", "type")
    )
    probabilities = np.exp(kind_logits - np.logaddexp.reduce(kind_logits))
    kinds = dict(zip(RequestKind, probabilities.tolist(), strict=True))
    if 1 - kinds[RequestKind.OTHER] < min_probability:
        return None
    value_type = list(ValueType)[int(type_logits.argmax())]
    return TextRequest(question, value_type, kinds[RequestKind.EXPLICIT] >= min_probability)


@cache
def _load_weights() -> dict[str, Array]:
    """Each head is (FEATURE_COUNT, classes), with columns in the order of its enum's members."""
    return safetensors.numpy.load_file(TEXT_CLASSIFIER)
