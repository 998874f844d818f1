"""The results of linking an image to things."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from vkmn.inputs.boxes import Box
from vkmn.retrieval.log_odds import LogOdds
from vkmn.retrieval.records.catalog import Subject

_MAX_LOG_ODDS = 6.0


@dataclass(frozen=True)
class Identification:
    """A thing that an image may show."""

    id: str
    name: str
    probability: float
    evidence: list[str]  # strongest first
    recognised: bool  # False for a candidate that is only suggested
    box: Box | None = None
    photo: str = ""  # the digest of its most similar reference image, if it has one


class Link(NamedTuple):
    subjects: Sequence[Subject]  # several, if the link is ambiguous
    probability: float = 1.0
    is_by_name: bool = False  # whether name similarity is the only evidence
    evidence: tuple[str, ...] = ()
    boxes: tuple[Box, ...] = ()  # of `subjects`, if the image shows several things


class Match(NamedTuple):
    """A thing that has reference images, as a candidate for one image."""

    thing_index: int  # in the `ThingRegistry`
    logit: float  # relative to "none of them"
    probability: float
    is_recognized: bool
    evidence: tuple[str, ...]
    reference: str  # the digest of its most similar reference image
    box: Box | None = None
    is_kind: bool = False
    is_identical: bool = False  # whether the image is one of its reference images


class Recognition(NamedTuple):
    matches: tuple[Match, ...] = ()  # recognized matches first, then the others by probability
    # The objects that `this` may refer to: one, or several that are equally prominent.
    subjects: tuple[Match, ...] = ()

    @property
    def recognized(self) -> list[Match]:
        return [match for match in self.matches if match.is_recognized]

    def compute_log_odds(self, thing_count: int, indices_with_images: list[int]) -> LogOdds:
        """Return (thing_count,) for the memory network, unknown outside `indices_with_images`."""
        log_odds = LogOdds.create_unknown(thing_count)
        log_odds[indices_with_images] = -_MAX_LOG_ODDS
        for match in self.matches:
            is_referent = match.is_kind or self.subjects == (match,)
            log_odds[match.thing_index] = match.logit if is_referent else min(match.logit, -1)
        return log_odds
