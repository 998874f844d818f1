"""One training example, and the assembly of its question from tagged segments."""

import re
import zlib
from dataclasses import dataclass, field
from random import Random

from vkmn.reasoning.labels import Intent, Scope, Tag, Verdict
from vkmn.reasoning.operators import Operator

type Tags = tuple[Tag, ...]  # the acceptable tags
type Segment = tuple[str, Tags]

# Human-written questions have no span labels, but none names its subject or is compound.
UNLABELED: Tags = (Tag.OTHER, Tag.DEFINITE_NOUN, Tag.DEMONSTRATIVE_NOUN, Tag.OPERAND)
PLAIN: Tags = (Tag.OTHER,)
NO_CELL = -1
_TYPO_RATE = 0.1
_PREFIXES = ["Hi, ", "Quick question: ", "ok ", "And ", "So ", "Sorry, ", "Just checking, ", "hey "]
_SUFFIXES = [" Thanks", " thank you!", " I need to know today.", " Just curious.", " pls"]


@dataclass
class Example:
    """Each label is a tuple of acceptable classes. An empty tuple is excluded from the loss."""

    segments: list[Segment]
    cells: list[str] = field(default_factory=list)
    target: int = NO_CELL
    intent: tuple[Intent, ...] = (Intent.CELL,)
    scope: tuple[Scope, ...] = (Scope.SPECIFIC,)
    operator: tuple[Operator, ...] = ()  # of the target cell, as is `verdict`
    verdict: tuple[Verdict, ...] = ()
    source: str = "generated"

    @property
    def question(self) -> str:
        return "".join(text for text, _ in self.segments)


def is_validation(key: str, fraction: float) -> bool:
    return zlib.crc32(key.encode()) % 100 < 100 * fraction


def fill_template(
    template: str, default_tags: Tags = PLAIN, **slots: list[Segment]
) -> list[Segment]:
    """Return the segments of `template`. Each slot's value is a list of segments."""
    segments: list[Segment] = []
    for index, part in enumerate(re.split(r"\{(\w+)\}", template)):
        segments += slots[part] if index % 2 else [(part, default_tags)] * bool(part)
    return segments


def add_noise(random: Random, segments: list[Segment]) -> list[Segment]:
    """Return `segments` with random variations in case, final punctuation and spelling."""
    texts = [text for text, _ in segments]
    draw = random.random()
    if draw < 0.25:
        texts = [text.lower() for text in texts]
    elif draw < 0.27:
        texts = [text.upper() for text in texts]
    elif draw < 0.8:
        texts[0] = texts[0][:1].upper() + texts[0][1:]
    if random.random() < 0.25:
        texts[-1] = texts[-1].rstrip("?.") or texts[-1]
    elif texts[-1][-1:].isalnum() and random.random() < 0.5:
        texts.append("?")
        segments = [*segments, ("?", PLAIN)]
    if random.random() < _TYPO_RATE:
        index = random.choice(range(len(texts)))
        if Tag.OTHER in segments[index][1]:
            texts[index] = _add_typo(random, texts[index])
    prefix = [(random.choice(_PREFIXES), PLAIN)] * (random.random() < 0.03)
    suffix = [(random.choice(_SUFFIXES), PLAIN)] * (random.random() < 0.02)
    noisy = [(text, tags) for text, (_, tags) in zip(texts, segments, strict=True)]
    return prefix + noisy + suffix


def _add_typo(random: Random, text: str) -> str:
    if not (matches := list(re.finditer(r"[a-z]{3,}", text))):
        return text
    start, end = random.choice(matches).span()
    index = random.randrange(start, end - 1)
    first, second = text[index], text[index + 1]
    edits = [second + first, first, first + first + second, first + random.choice("aeiosrnt")]
    return text[:index] + random.choice(edits) + text[index + 2 :]
