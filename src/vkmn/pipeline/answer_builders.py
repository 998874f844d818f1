"""Constructors of `Answer`: from a record, from the memory network, and `unknown`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from vkmn.inputs.question_preprocessing import PreprocessedQuestion
from vkmn.knowledge.facts import NAME_FACT_SOURCE, Fact
from vkmn.linking.recognized_things import ImageAnnotation
from vkmn.models.memory.output import ModelOutput
from vkmn.models.preprocessing.model_input import UNKNOWN_INDEX, ModelInput
from vkmn.models.slots import BLOCKS, Basis
from vkmn.pipeline.answer import Alternative, Answer, ReasonCode, UsedFact
from vkmn.pipeline.memory_decision import MemoryDecision
from vkmn.reasoning.labels import NAME_HEADING
from vkmn.retrieval.records.catalog import Subject
from vkmn.runtime.backend import Array

MAX_LISTED_ITEMS = 50  # facts of a record, values of a cell, or things of a set
NO_FACT_REASON = "no fact answers this"
MAX_ALTERNATIVES = 4
_MIN_ALTERNATIVE_SCORE = 0.01
_MEMORY_REASON_CODES = {
    Basis.PHOTO: ReasonCode.SIGHT,
    Basis.FACTS: ReasonCode.GENERAL_FACT,
    Basis.UNKNOWN: ReasonCode.NO_FACT,
}


class NetworkResult(NamedTuple):
    """One question's pass through the memory network."""

    preprocessed: PreprocessedQuestion
    inputs: ModelInput
    output: ModelOutput[Array]
    annotation: ImageAnnotation | None  # None for a paper model


def create_record_answer(
    values: Sequence[str], facts: Mapping[Fact, float], confidence: float, code: ReasonCode
) -> Answer:
    """Return an answer without its question. No image model ran, so its attention is uniform."""
    return Answer(
        question="",
        answer=values[0],
        confidence=round(confidence, 4),
        basis=Basis.FACTS,
        values=list(values),
        facts=convert_facts(facts),
        alternatives=[],
        seen=[],
        closest=[],
        considered=[],
        reason="",
        scores={values[0]: confidence},
        attention=np.ones((1, 1), dtype=np.float32),
        reason_code=code,
    )


def create_abstention(code: ReasonCode, reason: str, confidence: float = 1.0) -> Answer:
    answer = create_record_answer([Basis.UNKNOWN.value], {}, confidence, code)
    return replace(answer, basis=Basis.UNKNOWN, reason=reason)


def convert_to_abstention(answer: Answer, code: ReasonCode, reason: str) -> Answer:
    """Return `unknown` in place of `answer`, keeping its recognition results and attention."""
    unknown = Basis.UNKNOWN
    answer = replace(answer, answer=unknown.value, values=[unknown.value], basis=unknown)
    answer = replace(answer, facts=[], things=[], alternatives=[], operation="", record_of="")
    return replace(answer, words=[], reason_code=code, reason=reason)


def create_memory_answer(decision: MemoryDecision, result: NetworkResult) -> Answer:
    preprocessed, inputs, output, annotation = result
    return Answer(
        question="",
        answer=decision.answer,
        confidence=round(decision.confidence, 4),
        basis=decision.basis,
        values=list(decision.values or [decision.answer]),
        facts=convert_facts(decision.facts),
        alternatives=select_alternatives(decision.alternatives),
        seen=list(annotation.recognized_things) if annotation else [],
        closest=annotation.list_nearest(decision.source_fact) if annotation else [],
        considered=convert_facts(decision.top_attended_facts),
        reason=NO_FACT_REASON if decision.basis is Basis.UNKNOWN else "",
        scores={decision.answer: decision.confidence} | decision.alternatives,
        attention=output.attention[0],
        from_sight=_get_image_only_answer(inputs, output),
        read_as=preprocessed.question.text,
        record_of=_get_record_subject(decision, inputs),
        reason_code=_MEMORY_REASON_CODES[decision.basis],
    )


def create_whole_record_answer(
    subject: Subject, facts: Sequence[Fact], confidence: float
) -> Answer:
    listed_facts = facts[:MAX_LISTED_ITEMS]
    cells = "; ".join(f"{fact.relation}: {fact.object}" for fact in listed_facts)
    text = f"{subject.name} ({cells})" if cells else subject.name
    cited_facts = listed_facts or [
        Fact(subject.name, NAME_HEADING, subject.name, NAME_FACT_SOURCE, subject.id)
    ]
    weights = dict.fromkeys(cited_facts, confidence)
    answer = create_record_answer([text], weights, confidence, ReasonCode.RECORD)
    return replace(answer, record_of=subject.name)


def convert_facts(weights: Mapping[Fact, float]) -> list[UsedFact]:
    return [UsedFact(*fact[:3], round(weight, 4), *fact[3:]) for fact, weight in weights.items()]


def select_alternatives(scores: Mapping[str, float]) -> list[Alternative]:
    pairs = (pair for pair in scores.items() if pair[1] >= _MIN_ALTERNATIVE_SCORE)
    return [Alternative(text, round(score, 4)) for text, score in pairs][:MAX_ALTERNATIVES]


def _get_record_subject(decision: MemoryDecision, inputs: ModelInput) -> str:
    is_record = decision.candidate_index in inputs.slot_values[:, BLOCKS.index("record") :]
    if is_record and decision.source_fact and decision.facts and not inputs.is_multiple_choice:
        return decision.source_fact.facts[0].subject
    return ""


def _get_image_only_answer(inputs: ModelInput, output: ModelOutput[Array]) -> str:
    proposal_probs = output.proposal_probs[0, UNKNOWN_INDEX + 1 :]
    if (
        not inputs.candidate_entries or not proposal_probs.any()
    ):  # a fixed vocabulary has no proposals
        return ""
    return inputs.candidates[UNKNOWN_INDEX + 1 + int(proposal_probs.argmax())]
