"""Execution of a yes-or-no question on a cell, from the record reader's outputs."""

import datetime
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from vkmn.inputs.text import normalize_relation
from vkmn.reasoning.categories import get_mentioned_categories
from vkmn.reasoning.comparison import Column, ValueType, evaluate_condition, infer_value_type
from vkmn.reasoning.labels import Verdict
from vkmn.reasoning.membership import Membership, classify_membership, contains_operand
from vkmn.reasoning.operators import Operator
from vkmn.reasoning.values.lists import is_placeholder

_NEGLIGIBLE_PROBABILITY = 0.02
_UNARY_OPERATORS = (Operator.TRUE, Operator.FALSE, Operator.PAST, Operator.FUTURE)


@dataclass(frozen=True)
class ExecutionConfig:
    min_operator_probability: float = 0.7  # summed over the operators that give one result
    # The reader's probability that a text cell entails the result, by the lexical evidence.
    min_verdict_if_literal: float = 0.1
    min_verdict_if_other_value: float = 0.5
    min_verdict: float = 0.995


@dataclass(frozen=True)
class CellScores:
    """The reader's outputs for one question and one cell."""

    relevance: float
    operators: dict[Operator, float]
    verdicts: dict[Verdict, float]
    is_truncated: bool = False
    lexical_relevance: float = 0.0

    @property
    def is_condition(self) -> bool:
        return self.operators[Operator.NONE] < 0.5


@dataclass(frozen=True)
class Execution:
    result: bool
    probability: float
    description: str = ""  # empty if the reader's verdict alone gave the result
    is_based_on_absence: bool = False  # another cell could contradict it by listing the operand


def execute_condition(
    value: str,
    column: Column,
    scores: CellScores,
    operands: Sequence[str],
    is_english: bool,
    config: ExecutionConfig,
) -> Execution | None:
    if not scores.is_condition or is_placeholder(value):
        return None
    if execution := _compute_typed_condition(value, column, scores, operands, config):
        return execution
    if infer_value_type(value, column) is not ValueType.TEXT:
        return None
    return _evaluate_text_condition(value, column, scores, operands, is_english, config)


def _compute_typed_condition(
    value: str, column: Column, scores: CellScores, operands: Sequence[str], config: ExecutionConfig
) -> Execution | None:
    """Marginalize over the operators: `<` and `<=` mostly agree, and either may be intended."""
    today = datetime.date.today()
    totals: dict[bool, float] = defaultdict(float)
    descriptions: dict[bool, str] = {}
    has_free_operand = any(_is_free_operand(operand, value, column) for operand in operands)
    for operator, probability in sorted(scores.operators.items(), key=lambda item: -item[1]):
        if has_free_operand and operator in _UNARY_OPERATORS:
            continue
        if probability > _NEGLIGIBLE_PROBABILITY and (
            computation := evaluate_condition(operator, value, column, operands, today)
        ):
            totals[computation.result] += probability
            descriptions.setdefault(computation.result, computation.description)
    for result, total in totals.items():
        if total >= config.min_operator_probability:
            return Execution(result, total, descriptions[result])
    return None


def _is_free_operand(operand: str, value: str, column: Column) -> bool:
    """Return whether a unary operator would ignore `operand`.

    `Is it dairy-free?` is not determined by the flag `vegan`. Other words that are tagged beside a
    flag are mostly a paraphrase of its heading.
    """
    if contains_operand(normalize_relation(column.heading) + " today", operand):
        return False
    is_value = any(map(str.isdigit, operand)) or bool(get_mentioned_categories(operand))
    return is_value or infer_value_type(value, column) is not ValueType.FLAG


def _evaluate_text_condition(
    value: str,
    column: Column,
    scores: CellScores,
    operands: Sequence[str],
    is_english: bool,
    config: ExecutionConfig,
) -> Execution | None:
    """Combine a lexical membership test with the reader's verdict. Either can veto the other."""
    affirmative, negative = scores.operators[Operator.IS], scores.operators[Operator.IS_NOT]
    if affirmative + negative < config.min_operator_probability or len(operands) > 1:
        return None
    operand = operands[0] if operands else ""
    membership = classify_membership(operand, value, column)
    if membership is Membership.HEDGED:
        return None
    verdicts = {True: scores.verdicts[Verdict.YES], False: scores.verdicts[Verdict.NO]}
    is_negated, operator_probability = negative > affirmative, max(affirmative, negative)
    # The operand may be in the part that the reader did not see, or in another language.
    is_absence_unsafe = scores.is_truncated or not is_english
    # The lexicon knows the members of a category, such as `hazelnuts`, better than the reader.
    is_literal = contains_operand(value, operand, in_compounds=False)
    thresholds = {
        Membership.LISTED: config.min_verdict_if_literal * is_literal,
        Membership.EMPTY_LIST: config.min_verdict_if_literal,
        # The reader matches names that share a word. Only an initial can make them one name.
        Membership.OTHER_NAME: config.min_verdict_if_literal * ("." in operand + value),
        Membership.OTHER_VALUE: config.min_verdict_if_other_value,
    }
    if membership in thresholds:
        is_listed = membership is Membership.LISTED
        result = is_listed != is_negated
        is_operator_clear = operator_probability >= config.min_operator_probability
        if is_absence_unsafe and not is_listed:
            return None
        if not is_operator_clear or verdicts[result] < thresholds[membership]:
            return None
        relation = "does not include" if is_negated else "includes"
        description = f"{column.heading} ({value}) {relation} {operand}"
        return Execution(result, operator_probability, description, not is_listed)
    result = verdicts[True] > verdicts[False]
    is_based_on_absence = result == is_negated
    if verdicts[result] < config.min_verdict or (is_based_on_absence and is_absence_unsafe):
        return None
    return Execution(result, verdicts[result], is_based_on_absence=is_based_on_absence)
