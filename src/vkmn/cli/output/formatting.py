"""Answer formatting shared by the terminal, explanation images and results files."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from vkmn.inputs.text import normalize_question
from vkmn.knowledge.facts import Fact, RecognizedThing
from vkmn.pipeline.presentation import format_basis, format_values

if TYPE_CHECKING:
    from vkmn.inputs.boxes import TextLine
    from vkmn.pipeline.answer import Answer, UsedFact

_MIN_ALTERNATIVE_SCORE = 0.05

type FilenameLookup = Callable[[str], str]  # reference image digest -> filename, or ""


class ThingRecord(NamedTuple):
    """All facts about one thing."""

    title: str
    facts: list[UsedFact]


def format_name(name: str, id: str) -> str:
    """Return `name [id]`, or `name` if `id` adds nothing. Things may share a name."""
    return f"{name} [{id}]" if id not in ("", name) else name


def format_citation(fact: UsedFact | Fact) -> str:
    subject = format_name(fact.subject, fact.thing if isinstance(fact, Fact) else fact.id)
    return f"{subject} | {fact.relation} | {fact.object}  ({fact.source})"


def get_record(answer: Answer) -> ThingRecord | None:
    """Return the record if `answer` is a whole record, whose text only repeats its facts."""
    if not answer.record_of:
        return None
    id = next((fact.id for fact in answer.facts if fact.id), "")
    facts = [fact for fact in answer.facts if fact.object != id]  # the title shows the id
    return ThingRecord(format_name(answer.record_of, id), facts or answer.facts)


def format_headline(answer: Answer) -> str:
    record = get_record(answer)
    return record.title if record else format_values(answer)


def is_unknown(answer: Answer) -> bool:
    return answer.basis == "unknown"


def format_confidence_and_basis(answer: Answer) -> str:
    if is_unknown(answer):
        return answer.reason
    return f"confidence {answer.confidence:.0%}, from {format_basis(answer)}"


def get_note(answer: Answer) -> str:
    """Return `answer.reason`, unless `format_confidence_and_basis` already shows it."""
    return "" if is_unknown(answer) else answer.reason


def format_thing_set(answer: Answer) -> str:
    return ", ".join(format_name(thing.name, thing.id) for thing in answer.things)


def format_text_line(line: TextLine) -> str:
    left, top, right, bottom = line.box
    return f"{line.text}  (x {left:.0%}–{right:.0%}, y {top:.0%}–{bottom:.0%})"


def get_corrected_question(answer: Answer) -> str:
    """Return the question after spelling correction, or "" if nothing was corrected."""
    return answer.read_as if answer.read_as != normalize_question(answer.question) else ""


def format_alternatives(answer: Answer) -> str:
    return ", ".join(
        f"{alternative.answer} {alternative.score:.0%}"
        for alternative in answer.alternatives
        if alternative.score >= _MIN_ALTERNATIVE_SCORE
    )


def format_candidates(answer: Answer, get_filename: FilenameLookup | None = None) -> list[str]:
    """Format each candidate thing, with the filename of its most similar reference image."""
    texts = []
    for thing in answer.get_candidates():
        filename = get_filename(thing.photo) if get_filename and thing.photo else ""
        texts.append(format_scored_things([thing]) + (f" (example {filename})" if filename else ""))
    return texts


def format_scored_things(recognized_things: Sequence[RecognizedThing]) -> str:
    return ", ".join(
        f"{format_name(thing.name, thing.id)} {thing.score:.0%}" for thing in recognized_things
    )
