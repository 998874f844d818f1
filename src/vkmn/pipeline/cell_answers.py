"""Builds an answer from the addressed cells: their value, or the result of a condition."""

import re
from collections.abc import Sequence
from dataclasses import replace

from vkmn.inputs.text import compute_stem_set, is_same_answer, normalize_relation, normalize_text
from vkmn.knowledge.facts import Fact
from vkmn.linking.matches import Link
from vkmn.pipeline.answer import Answer, ReasonCode
from vkmn.pipeline.answer_builders import (
    MAX_LISTED_ITEMS,
    convert_facts,
    create_record_answer,
    select_alternatives,
)
from vkmn.reasoning.comparison import ValueType, infer_value_type
from vkmn.reasoning.execution import Execution, execute_condition
from vkmn.reasoning.labels import NAME_HEADING
from vkmn.reasoning.membership import contains_operand, is_qualified, tokenize_value
from vkmn.reasoning.operators import Operator
from vkmn.reasoning.values.lists import split_items
from vkmn.record_reader.config import ReaderConfig
from vkmn.record_reader.reader import QuestionAnalysis
from vkmn.retrieval.records.addressing import CellCandidate
from vkmn.retrieval.records.catalog import Catalog, Cell

_MAX_CONSIDERED_FACTS = 5
# Allergy advice inverts the polarity of `contains`, and a wrong `yes` is dangerous.
_ALLERGY_ADVICE = re.compile(
    r"allerg(?:ic|y|ies|isch|iq)|al[eé]rgic|intoleran|co?eliac", re.IGNORECASE
)
_ALTERNATIVE = re.compile(r"\bor\b(?! not\W*$)", re.IGNORECASE)
_EXCLUSIVITY = re.compile(
    r"\b(?:only|solely|entirely|exclusively|pure(?:ly)?|solid|nothing but|100(?= ?%))\b",
    re.IGNORECASE,
)


def answer_from_cells(
    best: Sequence[CellCandidate],
    ranked: Sequence[CellCandidate],
    cells: Sequence[Cell],
    link: Link,
    analysis: QuestionAnalysis,
    catalog: Catalog,
    config: ReaderConfig,
) -> Answer:
    """Return the answer from `best`, which holds one candidate or two tied candidates.

    `ranked` is the scored shortlist of `cells`.
    """
    non_blank = [candidate for candidate in ranked if not candidate.is_blank]
    if best[0].scores.is_condition:
        answer = _answer_condition(
            best, cells if len(link.subjects) == 1 else None, analysis, catalog, config
        )
    else:
        answer = _answer_with_values(best)
    confidence = answer.confidence * link.probability
    alternatives = {
        candidate.cell.value: candidate.probability * link.probability
        for candidate in non_blank
        if candidate.cell.facts[0].object not in answer.values and not best[0].scores.is_condition
    }
    considered_facts = {
        fact: candidate.probability for candidate in non_blank for fact in candidate.cell.facts
    }
    return replace(
        answer,
        confidence=round(confidence, 4),
        alternatives=select_alternatives(alternatives),
        scores={answer.answer: confidence} | alternatives,
        considered=convert_facts(considered_facts)[:_MAX_CONSIDERED_FACTS],
    )


def match_choice(values: Sequence[str], choices: Sequence[str]) -> str | None:
    """Return the choice that equals one of `values`, or else the only one with the same words."""
    for value in values:
        matches = [
            choice for choice in choices if normalize_text(choice) == normalize_text(value)
        ] or [
            choice
            for choice in choices
            if is_same_answer(choice, value) or tokenize_value(choice) == tokenize_value(value)
        ]
        if len(matches) == 1:
            return matches[0]
    return None


def _answer_with_values(
    candidates: Sequence[CellCandidate], code: ReasonCode = ReasonCode.CELL_VALUE
) -> Answer:
    values = [
        fact.object for candidate in candidates for fact in candidate.cell.facts[:MAX_LISTED_ITEMS]
    ]
    code = ReasonCode.AMBIGUOUS_COLUMN if len(candidates) > 1 else code
    answer = create_record_answer(
        values, _collect_cited_facts(candidates), candidates[0].probability, code
    )
    headings = " and ".join(repr(candidate.cell.heading) for candidate in candidates)
    return replace(answer, reason=f"{headings} both fit" if len(candidates) > 1 else "")


def _answer_condition(
    best: Sequence[CellCandidate],
    cells: Sequence[Cell] | None,
    analysis: QuestionAnalysis,
    catalog: Catalog,
    config: ReaderConfig,
) -> Answer:
    """Evaluate a yes/no condition on `best`, or return the cell's value if that is not decisive.

    `cells` is None for homonyms, whose differing cells could contradict an absence.
    """
    operands, operand_facts = _resolve_operands(analysis.get_operands(), best[0].cell, catalog)

    def execute_on_cell(candidate: CellCandidate) -> Execution | None:
        column, candidate_cell = catalog.get_column(candidate.cell.heading), candidate.cell
        return execute_condition(
            candidate_cell.value,
            column,
            candidate.scores,
            operands,
            analysis.is_english,
            config.execution,
        )

    is_allergy_advice = _ALLERGY_ADVICE.search(analysis.text)
    executions = [None if is_allergy_advice else execute_on_cell(candidate) for candidate in best]
    outcome = executions[0]
    if outcome and _is_beyond_membership_test(analysis.text, best[0].cell, catalog):
        outcome = None
    cell = best[0].cell
    is_flag = infer_value_type(cell.value, catalog.get_column(cell.heading)) is ValueType.FLAG
    is_unmentioned_flag = is_flag and compute_stem_set(normalize_relation(cell.heading)).isdisjoint(
        compute_stem_set(analysis.text)
    )
    # `on display` may not mean `Featured`, so an uncertain flag is returned with its heading.
    is_uncertain_flag = is_unmentioned_flag and (
        sum(candidate.probability for candidate in best)
        < config.addressing.min_unnamed_flag_probability
    )
    if is_uncertain_flag:
        outcome = None
    if outcome and outcome.is_based_on_absence:
        if cells is None:
            outcome = None
        elif operands and (other_cell := _find_contradiction(cells, best, operands[0])):
            candidates = [best[0], replace(best[0], cell=other_cell)]
            answer = _answer_with_values(
                candidates[::-1] if is_qualified(other_cell.value) else candidates
            )
            reason = f"{cell.heading!r} lacks {operands[0]!r}, but {other_cell.heading!r} has it"
            return replace(answer, reason=reason, reason_code=ReasonCode.CELL_NOT_DECISIVE)
    if outcome and all(other and other.result == outcome.result for other in executions):
        confidence = sum(candidate.probability for candidate in best) * outcome.probability
        code = ReasonCode.COMPUTED if outcome.description else ReasonCode.ENTAILED
        facts = _collect_cited_facts(best) | dict.fromkeys(operand_facts, confidence)
        answer = create_record_answer(["yes" if outcome.result else "no"], facts, confidence, code)
        return replace(answer, operation=outcome.description)
    answer = _answer_with_values(best, ReasonCode.CELL_NOT_DECISIVE)
    operators = best[0].scores.operators
    is_affirmative = (
        operators[Operator.TRUE] + operators[Operator.IS]
        >= config.execution.min_operator_probability
    )
    # Without its heading, a flag's value would be mistaken for the answer to the question.
    if is_flag and (
        is_uncertain_flag or not is_affirmative or normalize_text(cell.value) in ("yes", "no")
    ):
        text = f"{cell.heading}: {cell.value}"
        answer = replace(answer, answer=text, values=[text, *answer.values[1:]])
    return replace(answer, reason=answer.reason or "no yes or no was derived, so this is the cell")


def _is_beyond_membership_test(question: str, cell: Cell, catalog: Catalog) -> bool:
    """Return whether membership cannot decide `question`: `only wool?` or `wool or cotton?`."""
    if infer_value_type(cell.value, catalog.get_column(cell.heading)) is not ValueType.TEXT:
        return False
    words = {word.lower() for word in _EXCLUSIVITY.findall(question)}
    is_exclusive = any(word not in cell.value.lower() for word in words)
    has_other_items = len(split_items(cell.value)) > 1
    return (is_exclusive and has_other_items) or bool(_ALTERNATIVE.search(question))


def _find_contradiction(
    cells: Sequence[Cell], addressed: Sequence[CellCandidate], operand: str
) -> Cell | None:
    """Return another cell that contains `operand`, such as `may contain hazelnuts` in the notes."""
    for cell in cells:
        is_skipped = cell.via or cell.column_key == (NAME_HEADING,)
        is_skipped = is_skipped or any(cell == candidate.cell for candidate in addressed)
        is_phrase = len(tokenize_value(cell.value)) > 1
        if not is_skipped and contains_operand(cell.value, operand, in_compounds=is_phrase):
            return cell
    return None


def _resolve_operands(
    operands: Sequence[str], cell: Cell, catalog: Catalog
) -> tuple[list[str], list[Fact]]:
    """Return the condition's operands, and the facts that they come from.

    The name of another thing resolves to its cell in the same column, as in `cheaper than X`.
    """
    column = catalog.get_column(cell.heading)
    if len(operands) == 1 and infer_value_type(cell.value, column) is not ValueType.TEXT:
        name = operands[0].removeprefix("the ")
        subjects = catalog.find_subjects(name) if any(map(str.isalpha, name)) else []
        if len(subjects) == 1:
            cells = catalog.get_cells(subjects[0], catalog.get_facts(subjects))
            operand_cells = [other for other in cells if other.column_key == cell.column_key]
            return [other.value for other in operand_cells], [
                fact for other in operand_cells for fact in other.cited_facts
            ]
    return list(operands), []


def _collect_cited_facts(candidates: Sequence[CellCandidate]) -> dict[Fact, float]:
    return {
        fact: candidate.probability
        for candidate in candidates
        for fact in candidate.cell.cited_facts[:MAX_LISTED_ITEMS]
    }
