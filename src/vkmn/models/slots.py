"""The memory's slot types, in the order of the block axis K, and the value of each slot."""

from enum import StrEnum

from vkmn.knowledge.facts import NAME_FACT_SOURCE, RetrievedFact

# Blocks are named by their value. The first three are the paper's triple replication. `yes` and
# `no` verify a claim, and their key is the whole fact. `record` returns all facts about the
# subject.
BLOCKS = ("object", "relation", "subject", "yes", "no", "record")
_RECORD_PREFIX = "about "


class Basis(StrEnum):
    """The source of an answer. The first two also name the slots that hold no fact."""

    PHOTO = "photo"
    UNKNOWN = "unknown"
    FACTS = "facts"


def format_record_candidate(subject: str) -> str:
    """Return the candidate for the whole record of `subject`, distinct from that for its name."""
    return _RECORD_PREFIX + subject


def strip_record_prefix(candidate: str) -> str:
    """Invert `format_record_candidate`, so that a record is embedded as its subject.

    A value such as `about 3 days` loses its first word too. The stored weights were trained so.
    """
    return candidate.removeprefix(_RECORD_PREFIX)


def get_slot_value(fact: RetrievedFact, block: str) -> str | None:
    """Return the answer of `fact` in `block`, as spelled in the fact. None is an empty slot."""
    if fact.facts[0].source == NAME_FACT_SOURCE and block not in {"object", "record"}:
        return None
    match block:
        case "record":
            return (
                format_record_candidate(fact.facts[0].subject)
                if fact.is_user_defined and not fact.first_hop_relation
                else None
            )
        case "object":
            return fact.facts[-1].object
        case "subject":
            return fact.facts[0].subject
        case "relation":
            return None if fact.first_hop_relation else fact.facts[0].relation
        case "no":  # bundled facts are incomplete, so they cannot refute a claim
            return "no" if fact.is_user_defined else None
        case _:
            return "yes"
