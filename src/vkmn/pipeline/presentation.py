"""The parts of an answer's text that the command line and the chat API share."""

from typing import TYPE_CHECKING

# Enums are compared by value, because importing them would load NumPy for every command.
if TYPE_CHECKING:
    from vkmn.pipeline.answer import Answer


def format_values(answer: Answer) -> str:
    """Return the values on one line, each with its relation if the column was ambiguous."""
    if answer.reason_code == "ambiguous_column":
        return "; ".join(f"{fact.relation}: {fact.object}" for fact in answer.facts)
    return "; ".join(answer.values)


def format_basis(answer: Answer) -> str:
    """Return the source of an answer that is not `unknown`, as a noun phrase."""
    return "facts" if answer.basis == "facts" else "the photo"
