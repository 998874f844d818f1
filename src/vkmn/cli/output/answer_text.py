"""Formats an answer for the terminal."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from vkmn.cli.output import formatting
from vkmn.cli.output.terminal import sanitize_text

if TYPE_CHECKING:
    from vkmn.pipeline.answer import Answer, UsedFact

_MAX_LABEL_WIDTH = 24
# Values of `ReasonCode`, whose module would import NumPy into every command.
_UNRESOLVED_THING_CODES = {"thing_not_recognised", "thing_not_specified", "ambiguous_thing"}


def format_answer(answer: Answer, get_filename: formatting.FilenameLookup | None = None) -> str:
    """Return the answer as indented lines, without the question."""
    headline = typer.style(sanitize_text(formatting.format_headline(answer)), bold=True)
    lines = [f"{headline}  ({sanitize_text(formatting.format_confidence_and_basis(answer))})"]
    details = {
        "note": formatting.get_note(answer),
        "computed": answer.operation,
        "things": formatting.format_thing_set(answer),
    }
    lines += [sanitize_text(f"{label}: {text}") for label, text in details.items() if text]
    if record := formatting.get_record(answer):
        lines += map(sanitize_text, _format_record_lines(record.facts))
    else:
        lines += [
            sanitize_text(f"fact: {formatting.format_citation(fact)}") for fact in answer.facts
        ]
    if candidates := formatting.format_candidates(answer, get_filename):
        lines.append(sanitize_text(f"closest: {', '.join(candidates)}"))
    lines += [sanitize_text(f"text: {formatting.format_text_line(line)}") for line in answer.words]
    if alternatives := formatting.format_alternatives(answer):
        lines.append(typer.style(sanitize_text(f"also: {alternatives}"), dim=True))
    if corrected_question := formatting.get_corrected_question(answer):
        lines.append(typer.style(sanitize_text(f"read as: {corrected_question}"), dim=True))
    return "\n".join(f"  {line}" for line in lines)


def is_thing_unresolved(answer: Answer) -> bool:
    """Return whether selecting or teaching the thing could turn `unknown` into an answer."""
    return answer.reason_code in _UNRESOLVED_THING_CODES or bool(answer.get_candidates())


def format_selection_hint(
    instruction: str, image_path: Path | None, knowledge_base_path: Path | None
) -> str:
    """Return a hint on selecting the thing and, with `image_path`, on teaching it.

    `instruction` precedes NAME_OR_ID, as in "add --thing". `knowledge_base_path` is None if no
    knowledge base file is in use.
    """
    lines = [f"To say which thing this is, {instruction} NAME_OR_ID"]
    if image_path:
        quoted_knowledge_base, quoted_image = (
            shlex.quote(str(path)) for path in (knowledge_base_path or "things.kb", image_path)
        )
        lines.append(
            "To have it recognised, "
            f"run vkmn kb teach {quoted_knowledge_base} NAME_OR_ID {quoted_image}"
            + ("" if knowledge_base_path else f" and add --facts {quoted_knowledge_base}")
        )
    return "\n".join(typer.style(sanitize_text(line), dim=True) for line in lines)


def _format_record_lines(facts: list[UsedFact]) -> list[str]:
    width = min(max(len(fact.relation) for fact in facts), _MAX_LABEL_WIDTH) + 1
    lines = [f"{fact.relation + ':':<{width}} {fact.object}" for fact in facts]
    if len({fact.source for fact in facts}) == 1:
        return [*lines, f"(all from {facts[0].source})"]
    return [f"{line}  ({fact.source})" for line, fact in zip(lines, facts, strict=True)]
