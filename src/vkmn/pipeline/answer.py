"""The `Answer` type and its field types. Their names are public, in Python and in JSON."""

from dataclasses import asdict, dataclass, field
from enum import StrEnum
from typing import Any

from vkmn.inputs.boxes import TextLine
from vkmn.knowledge.facts import RecognizedThing
from vkmn.models.slots import Basis
from vkmn.runtime.backend import Array

_FIELDS_EXCLUDED_FROM_JSON = {"attention", "considered", "from_sight", "scores"}


class ReasonCode(StrEnum):
    """How an answer was reached, or why it is `unknown`."""

    CELL_VALUE = "cell_value"
    COMPUTED = "computed"
    ENTAILED = "entailed"
    CELL_NOT_DECISIVE = "cell_not_decisive"
    AMBIGUOUS_COLUMN = "ambiguous_column"
    MULTIPLE_PARTS = "multiple_parts"
    RECORD = "record"
    MATCHING_THINGS = "matching_things"
    GENERAL_FACT = "general_fact"
    SIGHT = "sight"
    TEXT_IN_PHOTO = "text_in_photo"
    # The remaining codes accompany `unknown`.
    BLANK_CELL = "blank_cell"
    NO_COLUMN = "no_column"
    NO_MATCHING_THING = "no_matching_thing"
    NO_MATCHING_CHOICE = "no_matching_choice"
    THING_NOT_FOUND = "thing_not_found"
    THING_NOT_RECOGNIZED = "thing_not_recognised"
    THING_NOT_SPECIFIED = "thing_not_specified"
    AMBIGUOUS_THING = "ambiguous_thing"
    UNSUPPORTED_QUESTION = "unsupported_question"
    UNSUPPORTED_LANGUAGE = "unsupported_language"
    NO_FACT = "no_fact"
    NO_TEXT = "no_text"
    NO_MATCHING_TEXT = "no_matching_text"
    LOW_CONFIDENCE = "low_confidence"


@dataclass(frozen=True)
class ThingReference:
    id: str
    name: str


@dataclass(frozen=True)
class UsedFact:
    subject: str
    relation: str
    object: str
    weight: float  # its memory attention, or its cell's probability, from 0 to 1
    source: str
    id: str = ""  # the subject's id, if it has one

    def __str__(self) -> str:
        return f"{self.subject} | {self.relation} | {self.object}  ({self.source})"


@dataclass(frozen=True)
class Alternative:
    answer: str
    score: float


@dataclass(frozen=True)
class Answer:
    question: str
    answer: str
    confidence: float
    basis: Basis  # `facts`, `photo` or `unknown`; with `unknown`, `answer` is "unknown" too
    values: list[str]  # `answer`, then any other values of the same relation
    facts: list[UsedFact]  # the cited facts
    alternatives: list[Alternative]
    seen: list[RecognizedThing]  # the things recognized in the image
    closest: list[RecognizedThing]  # candidates for `thing`, if recognition was wrong or failed
    considered: list[UsedFact]  # the five facts with the most attention, cited or not
    reason: str  # why the answer, or a part of it, is `unknown` or not a plain value; else empty
    scores: dict[str, float] = field(repr=False)  # the top-scoring answers, for ensembles
    # (rows, columns) attention over the image, which sums to 1.
    attention: Array = field(repr=False, compare=False)
    from_sight: str = ""  # the image-only answer; empty if the model has none
    read_as: str = ""  # the normalized question: lowercase, with spelling corrected
    record_of: str = ""  # the thing's name, if `answer` is its whole record
    operation: str = ""  # the condition that was evaluated, such as `price 13.50 < 20`
    reason_code: ReasonCode = ReasonCode.SIGHT
    things: list[ThingReference] = field(default_factory=list)  # if the answer is a set of things
    words: list[TextLine] = field(default_factory=list)  # if the answer is text in the image

    def as_dict(self) -> dict[str, Any]:
        """Return the object that `vkmn ask --json` prints."""
        return {
            name: value
            for name, value in asdict(self).items()
            if name not in _FIELDS_EXCLUDED_FROM_JSON
        }

    def get_candidates(self) -> list[RecognizedThing]:
        """Return `closest` if choosing one of those things could turn `unknown` into an answer."""
        if self.basis is not Basis.UNKNOWN:
            return []
        if self.reason_code in (ReasonCode.THING_NOT_RECOGNIZED, ReasonCode.AMBIGUOUS_THING):
            return self.closest
        recognized_ids = {thing.id for thing in self.seen} & {thing.id for thing in self.closest}
        return [] if recognized_ids else self.closest
