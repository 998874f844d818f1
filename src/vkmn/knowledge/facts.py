"""The data types of a knowledge base: facts, things and retrieval results."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from vkmn.inputs.boxes import Box

MANUAL_SOURCE = "added"
NAME_FACT_SOURCE = "taught"  # the source of the generated fact that names a taught thing
MATCH_MODE_RELATION = "recognise as"


class MatchMode(StrEnum):
    """The value of a thing's `MATCH_MODE_RELATION` fact."""

    OBJECT = "object"  # one individual, such as Tom
    KIND = "kind"  # any member of a category, such as cat


class Fact(NamedTuple):
    """A triple in its original spelling. `source` is like `shop.csv:4`, or `added` if manual."""

    subject: str
    relation: str
    object: str
    source: str
    thing: str = ""  # the subject's id if it is a Thing; otherwise its normalized name is its key


class Thing(NamedTuple):
    """An entity with an id. Several things can have the same name."""

    id: str  # unique within its knowledge base, after normalization
    names: tuple[str, ...]  # the first is the display name
    photos: tuple[str, ...]  # the digests of its reference images


class IndexContents(NamedTuple):
    """The input of an index. `is_user_defined` is False for facts bundled with a model."""

    facts: Sequence[Fact]
    is_user_defined: bool = True
    things: Sequence[Thing] = ()
    load_image: Callable[[str], bytes | Path] = Path  # digest -> reference image


@dataclass(frozen=True)
class RecognizedThing:
    name: str
    score: float  # from 0 to 1
    id: str = ""  # empty unless it is a Thing
    box: Box | None = None  # its location in the image, if known
    photo: str = ""  # the digest of its most similar reference image, if it has one


class RetrievedFact(NamedTuple):
    """One fact, or a two-hop chain of facts, as a triple of normalized entries."""

    subject: str
    relation: str  # the last fact's relation
    object: str
    facts: tuple[Fact, ...]
    is_user_defined: bool  # whether any of `facts` is user-defined
    value_count: int = 1  # the number of values for this subject and relation
    first_hop_relation: str = ""  # the first fact's relation, if there are two
    # How well the question matches the last relation and the first relation.
    relation_scores: tuple[float, float] = (0, 0)
    thing_index: int = -1  # the subject's index in the ThingRegistry
    log_odds: float | None = None  # that the subject is the referent; None if scored by name
    rejection_reason: str = ""  # why the fact must not be used to answer, or ""


def format_relation_value(relation: str, value: str) -> str:
    """Return `relation: value`. The value indicates the relation's answer type."""
    return f"{relation}: {value}"
