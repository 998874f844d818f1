"""Decodes the memory network's output into an answer, its basis and the facts that it cites."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from vkmn.inputs.text import normalize_relation, normalize_text
from vkmn.knowledge.facts import Fact, RetrievedFact
from vkmn.models.memory.output import ModelOutput
from vkmn.models.preprocessing.model_input import OTHER_INDEX, UNKNOWN_INDEX, ModelInput
from vkmn.models.settings import DecisionConfig
from vkmn.models.slots import BLOCKS, Basis, get_slot_value
from vkmn.runtime.backend import Array

_MAX_CITED_FACTS = 3
_MAX_VALUES = 50
_TOP_ATTENDED_FACT_COUNT = 5
_MAX_RANKED_ANSWERS = 20

type RecordGetter = Callable[[RetrievedFact], list[Fact]]  # all user facts with the same subject


@dataclass(frozen=True)
class MemoryDecision:
    candidate_index: int
    answer: str
    confidence: float
    basis: Basis
    facts: dict[Fact, float]  # the cited facts, with their attention
    top_attended_facts: dict[Fact, float]  # by attention, whether cited or not
    alternatives: dict[str, float]  # by descending probability
    values: Sequence[str] = ()  # for `Basis.FACTS`: every stated value, the answer first
    source_fact: RetrievedFact | None = None  # the fact whose slot holds the answer


def decode_output(
    inputs: ModelInput,
    output: ModelOutput[Array],
    batch_index: int,
    config: DecisionConfig,
    get_record: RecordGetter | None = None,
) -> MemoryDecision:
    """Decode the row `batch_index` of `output`, whose input was `inputs`.

    This is the argmax of equation 7, subject to the thresholds in `config`. Without `get_record`,
    the answer has only the values that were retrieved.
    """
    answer_probs, (image_slot_prob, _), slot_probs = (
        np.exp(part[batch_index]) for part in output[:3]
    )
    slot_probs = slot_probs[: len(inputs.facts)]
    ranked = np.argsort(-answer_probs[: len(inputs.candidates)], kind="stable").tolist()
    ranked = [index for index in ranked if index != OTHER_INDEX and inputs.is_allowed(index)]
    if ranked[0] == UNKNOWN_INDEX and len(ranked) > 1:
        # Each rejected thing adds its slots to P(unknown), which therefore grows with the catalog
        # size even if one thing is recognized confidently.
        user_attention = (slot_probs * (inputs.slot_values == ranked[1])).sum(1) @ [
            fact.is_user_defined for fact in inputs.facts
        ]
        if user_attention > config.abstention_override_ratio * answer_probs[UNKNOWN_INDEX]:
            ranked[:2] = ranked[1::-1]
    best_index = ranked[0]
    weights = slot_probs * (inputs.slot_values == best_index)  # (F, K)
    fact_index, block_index = (
        np.unravel_index(weights.argmax(), weights.shape) if weights.any() else (0, 0)
    )
    is_user_defined = best_index == UNKNOWN_INDEX or (
        weights.any() and inputs.facts[fact_index].is_user_defined
    )

    basis = Basis.PHOTO
    max_image_attention = (
        config.max_image_attention_for_user_fact
        if is_user_defined
        else config.max_image_attention_for_bundled_fact
    )
    image_attention = max(image_slot_prob, config.min_image_attention)
    if image_slot_prob > max_image_attention:
        ranked = [index for index in ranked if inputs.proposal_probs[index] > 0] or ranked
        best_index = ranked[0]
        answer_probs = answer_probs / answer_probs[[OTHER_INDEX, *ranked]].sum()
    elif weights.sum() > image_attention * float(output.proposal_probs[batch_index, best_index]):
        basis = Basis.FACTS

    excluded_indices = {
        UNKNOWN_INDEX,
        *inputs.slot_values[:, BLOCKS.index("record") :].ravel().tolist(),
    }
    answer_scores = {
        inputs.candidates[index]: float(answer_probs[index])
        for index in ranked[:_MAX_RANKED_ANSWERS]
        if index not in excluded_indices
    }
    answer, confidence = inputs.candidates[best_index], float(answer_probs[best_index])
    alternatives = {text: score for text, score in answer_scores.items() if text != answer}
    top_attended_facts = _select_top_facts(inputs, slot_probs.sum(1), _TOP_ATTENDED_FACT_COUNT)
    decision = MemoryDecision(
        best_index, answer, confidence, basis, {}, top_attended_facts, alternatives
    )
    if best_index == UNKNOWN_INDEX:
        rejected_fact = inputs.facts[fact_index] if weights.any() else None
        return replace(
            decision, answer=Basis.UNKNOWN.value, basis=Basis.UNKNOWN, source_fact=rejected_fact
        )
    if basis is Basis.PHOTO:
        return decision
    decision = replace(decision, source_fact=inputs.facts[fact_index], values=[answer])
    cited_facts = _select_top_facts(
        inputs, weights.sum(1), _MAX_CITED_FACTS, config.min_citation_ratio
    )
    decision = replace(decision, facts=cited_facts)
    # Only a user-defined fact changes the spelling, and never that of a choice.
    if not is_user_defined or inputs.is_multiple_choice:
        return decision
    return _expand_answer_values(
        decision,
        inputs,
        int(fact_index),
        BLOCKS[block_index],
        slot_probs[:, block_index],
        config,
        get_record,
    )


def _expand_answer_values(
    decision: MemoryDecision,
    inputs: ModelInput,
    fact_index: int,
    block: str,
    slot_probs: Array,
    config: DecisionConfig,
    get_record: RecordGetter | None,
) -> MemoryDecision:
    """Return `decision` in the user's spelling, with all other values or the whole record.

    `slot_probs` (F,) is the attention on each fact in `block`.
    """
    retrieved = inputs.facts[fact_index]
    answer, last_fact = get_slot_value(retrieved, block) or decision.answer, retrieved.facts[-1]
    record = get_record(retrieved) if get_record and block in {"object", "record"} else []
    if block == "record":
        record, name = record[:_MAX_VALUES], retrieved.facts[0].subject
        cells = "; ".join(f"{fact.relation}: {fact.object}" for fact in record)
        answer = f"{name} ({cells})" if cells else name
        facts = dict.fromkeys(record or [last_fact], decision.confidence)
        return replace(decision, answer=answer, values=[answer], facts=facts)

    values_by_fact = {
        fact: fact.object
        for fact in record
        if normalize_relation(fact.relation) == retrieved.relation
    }
    if block == "subject":  # include every thing with the same value and comparable attention
        matches = zip(
            inputs.facts,
            slot_probs >= config.min_citation_ratio * slot_probs[fact_index],
            strict=True,
        )
        values_by_fact = {
            other.facts[0]: other.facts[0].subject
            for other, is_match in matches
            if is_match and other[1:3] == retrieved[1:3]
        }
    values_by_fact = dict(list(values_by_fact.items())[:_MAX_VALUES])
    values = {normalize_text(answer): answer}
    for value in values_by_fact.values():
        values.setdefault(normalize_text(value), value)
    merged_scores = {
        text: score
        for text, score in decision.alternatives.items()
        if normalize_text(text) in values
    }
    return replace(
        decision,
        answer=answer,
        values=list(values.values()),
        confidence=min(decision.confidence + sum(merged_scores.values()), 1),
        facts=decision.facts
        | {
            fact: decision.top_attended_facts.get(fact, 0)
            for fact in values_by_fact
            if fact not in decision.facts
        },
        alternatives={
            text: score
            for text, score in decision.alternatives.items()
            if text not in merged_scores
        },
    )


def _select_top_facts(
    inputs: ModelInput, weights: Array, count: int, min_ratio: float = 0
) -> dict[Fact, float]:
    """Return the facts with the `count` highest `weights` (F,), expanding two-hop chains.

    Those below `min_ratio` times the highest weight are omitted.
    """
    top_facts: dict[Fact, float] = {}
    for index in np.argsort(-weights, kind="stable")[:count]:
        if weights[index] >= min_ratio * weights.max():
            for fact in inputs.facts[index].facts:
                top_facts[fact] = top_facts.get(fact, 0) + float(weights[index])
    return top_facts
