"""Retrieval for a reverse question, which gives a value and asks for the things that have it."""

import re
from typing import NamedTuple

import numpy as np

from vkmn.inputs.text import compute_stem_set, normalize_question, normalize_text
from vkmn.knowledge.facts import NAME_FACT_SOURCE, Fact
from vkmn.reasoning.execution import ExecutionConfig
from vkmn.reasoning.labels import Verdict
from vkmn.reasoning.membership import Membership, classify_membership, get_item_key, is_qualified
from vkmn.record_reader.reader import QuestionAnalysis
from vkmn.retrieval.index.fact_index import FactIndex
from vkmn.retrieval.records.addressing import CellAddresser
from vkmn.retrieval.records.catalog import Catalog, Cell, Subject
from vkmn.runtime.backend import Array

_SEMANTIC_CANDIDATE_COUNT = 6
# Only equality is evaluated, so a question with one of these would get the wrong things.
_NOT_EQUALITY = re.compile(
    r"n['’]t\b|[<>]|\b(not|non|no|never|without|except|free|than|under|over|below|above|before"
    r"|after|between|least|most|since|outside|less|more|fewer|lacks?|lacking|missing|besides)\b",
    re.IGNORECASE,
)
_RESTRICTING_NOUN = re.compile(r"\bwhich (?!one|item|thing|product|object)(\w+)", re.IGNORECASE)


class ReverseMatch(NamedTuple):
    facts: dict[Subject, Fact]
    probability: float


def find_things_by_value(
    analysis: QuestionAnalysis, addresser: CellAddresser, catalog: Catalog, config: ExecutionConfig
) -> ReverseMatch | None:
    """Match values by their words first, and then by their embeddings."""
    match = _match_lexically(analysis, addresser, catalog)
    match = match or _match_semantically(analysis, addresser, catalog, config)
    # `Which teapot ...` must not find a mug.
    noun = _RESTRICTING_NOUN.search(analysis.text)
    if (
        match
        and noun
        and (eligible := set(catalog.find_subjects_by_stems(compute_stem_set(noun[1]))))
    ):
        facts = {subject: fact for subject, fact in match.facts.items() if subject in eligible}
        return match._replace(facts=facts) if facts else None
    return match


def is_equality_question(question: str, value: str = "") -> bool:
    """Return whether `question` has no negation or comparison, other than inside `value`."""
    return len(_NOT_EQUALITY.findall(question)) <= len(_NOT_EQUALITY.findall(value))


def _match_lexically(
    analysis: QuestionAnalysis, addresser: CellAddresser, catalog: Catalog
) -> ReverseMatch | None:
    operand = " ".join(analysis.get_operands())
    question_stems, operand_stems = compute_stem_set(analysis.text), compute_stem_set(operand)
    question_key, operand_key = get_item_key(analysis.text), get_item_key(operand)
    cells, partial_names = [], []
    for index in catalog.indexes:
        is_match = index.compute_word_overlap(question_stems) > 0.999
        if operand_stems:
            is_match |= index.has_stems(operand_stems)
        for cell in _get_distinct_cells(index, is_match):
            value_key = get_item_key(cell.value)
            membership = classify_membership(operand, cell.value, catalog.get_column(cell.heading))
            # `Room` must not match a question about `Room 5`.
            is_quoted = value_key <= question_key and not value_key < operand_key
            is_name = cell.value.istitle() and not is_qualified(cell.value)
            is_partial_name = is_name and operand_key and operand_key < value_key
            if is_quoted or membership is Membership.LISTED:
                cells.append(cell)
            elif is_partial_name:
                partial_names.append(cell)
    # `York` finds `New York` only if no cell of that column is `York`.
    matched_keys = {cell.column_key for cell in cells}
    cells += [cell for cell in partial_names if cell.column_key not in matched_keys]
    exemplars = {cell.column_key: cell for cell in reversed(cells)}
    if not (
        best := addresser.select_best_candidates(addresser.rank_cells(list(exemplars.values())))
    ):
        return None
    cells = [cell for cell in cells if cell.column_key == best[0].cell.column_key]
    exact_cells = [cell for cell in cells if get_item_key(cell.value) >= operand_key] or cells
    return ReverseMatch(_find_subjects_with_cells(catalog, exact_cells), best[0].probability)


def _match_semantically(
    analysis: QuestionAnalysis, addresser: CellAddresser, catalog: Catalog, config: ExecutionConfig
) -> ReverseMatch | None:
    if any(map(str.isdigit, analysis.text)):  # a similar number is a different value
        return None
    cells = []
    for index in catalog.indexes:
        embedding = index.encoders.sentence_encoder.encode_texts(
            [normalize_question(analysis.text)]
        )
        values = np.unique(index.object_ids[index.is_record])
        similarity = index.entity_table.compute_subset_similarity(values, embedding)[0]
        is_match = np.zeros(len(index.entity_names), dtype=bool)
        is_match[values[np.argsort(-similarity)[:_SEMANTIC_CANDIDATE_COUNT]]] = True
        cells += _get_distinct_cells(index, is_match)
    for candidate in addresser.rank_cells(cells):
        probability = candidate.scores.verdicts[Verdict.YES]
        is_entailed = probability >= config.min_verdict and not is_qualified(candidate.cell.value)
        if candidate.logit > 0 and is_entailed:
            column_probability = 1 / (1 + np.exp(-candidate.logit))
            facts_by_subject = _find_subjects_with_cells(catalog, [candidate.cell])
            return ReverseMatch(facts_by_subject, float(probability * column_probability))
    return None


def _get_distinct_cells(index: FactIndex, is_match: Array) -> list[Cell]:
    """Return one cell for each (column, value) whose value is marked in `is_match` (entities,)."""
    rows = np.flatnonzero(index.is_record & is_match[index.object_ids])
    keys = index.relation_ids[rows].astype(np.int64) << 32 | index.object_ids[rows]
    rows = np.sort(rows[np.unique(keys, return_index=True)[1]])
    facts = (index.facts[row] for row in rows.tolist())
    return [Cell((fact,)) for fact in facts if fact.source != NAME_FACT_SOURCE]


def _find_subjects_with_cells(catalog: Catalog, cells: list[Cell]) -> dict[Subject, Fact]:
    """Return the subjects that have any of `cells`, which are all of one column."""
    heading, facts_by_subject = cells[0].column_key[0], {}
    for index in (index for index in catalog.indexes if heading in index.relations):
        values = [index.entity_table.get(normalize_text(cell.value)) for cell in cells]
        is_match = np.isin(index.object_ids, [value for value in values if value is not None])
        is_match &= index.is_record & (index.relation_ids == index.relations.index(heading))
        for row in np.flatnonzero(is_match).tolist():
            facts_by_subject[catalog.get_subject(index, row)] = index.facts[row]
    return facts_by_subject
