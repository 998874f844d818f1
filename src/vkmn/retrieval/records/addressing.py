"""Addressing: P(column | question, record), with "no column" as one of the outcomes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from vkmn.encoders.feature_extractor import FeatureExtractor
from vkmn.inputs.text import normalize_question, normalize_relation, normalize_text
from vkmn.knowledge.cached_data import MAX_COLUMN_VALUE_LENGTH
from vkmn.knowledge.facts import format_relation_value
from vkmn.reasoning.execution import CellScores
from vkmn.reasoning.labels import NAME_HEADING, format_cell
from vkmn.reasoning.membership import mentions_column_item
from vkmn.reasoning.values.flags import parse_flag
from vkmn.record_reader.column_matcher import compute_match_logits
from vkmn.record_reader.reader import QuestionAnalysis, RecordReader
from vkmn.retrieval.records.catalog import Catalog, Cell
from vkmn.runtime.backend import Array

# Beside a price, a cost is what the owner paid. The verb in `What does it cost?` means the price.
_PRICE_HEADING = re.compile(r"(?:(?:retail|sale|selling|regular|unit|variant) )?price(?: ?\W.*)?")
_COST_HEADING = re.compile(r"(?:unit )?cost(?: price| per item| per unit)?(?: ?\(.*|\W*)")
_OWNER_COST_QUESTION = re.compile(
    r"\b(?:we|us|our|did|paid|wholesale\w*|supplier|(?:the|its|unit|my) cost|cost price|wir|uns"
    r"|nous|nos|noi|ci|vi|oss|ons|wij|nam)\b|^cost\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class CellCandidate:
    cell: Cell  # another subject's, if `is_blank`
    scores: CellScores
    logit: float  # relative to "no column"
    is_blank: bool = False
    probability: float = 0.0


class CellAddresser:
    """Scores cells for one question. Scores are memoized, since stages share exemplars."""

    def __init__(
        self,
        question: str,
        analysis: QuestionAnalysis,
        reader: RecordReader,
        encoders: FeatureExtractor,
        catalog: Catalog,
    ) -> None:
        self._question, self._is_english = question, analysis.is_english
        self._predicate, self._has_operand = analysis.get_predicate(), bool(analysis.get_operands())
        self._reader, self._encoders, self._catalog = reader, encoders, catalog
        self._config = reader.settings.addressing
        is_trained_encoder = encoders.settings.paraphrases.name == self._config.matcher_encoder
        self._uses_matcher = self._is_english and is_trained_encoder
        self._name_bonus = (
            self._config.name_bonus * analysis.name_probability * (not self._has_operand)
        )
        self._scores: dict[str, CellScores] = {}

    def rank_cells(
        self, cells: Sequence[Cell], include_blanks: bool = False
    ) -> list[CellCandidate]:
        """Return the shortlisted candidates by descending probability.

        With `include_blanks`, the columns that `cells` lack compete too, so that a similar
        filled column cannot answer for a blank cell.
        """
        config, filled_keys = self._config, {cell.column_key for cell in cells}
        exemplars = self._catalog.exemplars if include_blanks else []
        blanks = [cell for cell in exemplars if cell.column_key not in filled_keys]
        filled = self._select_shortlist(cells, config.shortlist_size)
        blanks = self._select_shortlist(blanks, config.blank_shortlist_size)
        candidates = self._score_cells([*filled, *blanks])
        logits = np.array([candidate.logit for candidate in candidates])
        logits -= config.cost_penalty * self._compute_cost_column_mask([*filled, *blanks])
        if filled and logits[: len(filled)].max() > 0:
            best_heading = filled[logits[: len(filled)].argmax()].column_key[0]
            for index, blank in enumerate(blanks, len(filled)):
                prior = self._catalog.compute_cooccurrence(best_heading, blank.column_key[0])
                if best_heading != NAME_HEADING:
                    logits[index] += np.log(max(prior, config.min_blank_prior))
        probabilities = np.exp(logits - np.logaddexp.reduce(np.append(logits, 0))).tolist()
        candidates = [
            replace(candidate, is_blank=index >= len(filled), probability=probabilities[index])
            for index, candidate in enumerate(candidates)
        ]
        return sorted(candidates, key=lambda candidate: -candidate.probability)

    def select_best_candidates(self, ranked: Sequence[CellCandidate]) -> list[CellCandidate]:
        """Return the best candidate and any that ties with it, or none for "no column"."""
        if not ranked:
            return []
        threshold = self._config.tie_ratio * ranked[0].probability
        best = [candidate for candidate in ranked[:2] if candidate.probability >= threshold]
        if not best[0].is_blank:
            value = normalize_text(best[0].cell.value)
            best[1:] = [
                candidate
                for candidate in best[1:]
                if not candidate.is_blank and normalize_text(candidate.cell.value) != value
            ]
            # Columns with one value are one answer.
            total = sum(
                candidate.probability
                for candidate in ranked
                if not candidate.is_blank and normalize_text(candidate.cell.value) == value
            )
            best[0] = replace(best[0], probability=total)
        cell = best[0].cell
        # A wrong flag gives a bare yes or no, which does not reveal the mistake as a value does.
        if parse_flag(cell.value, self._catalog.get_column(cell.heading)) is not None:
            total = sum(candidate.probability for candidate in best)
            if total < self._config.min_flag_probability:
                return []
        is_clear = best[0].probability >= self._config.min_probability
        is_tie = (
            sum(candidate.probability for candidate in best) >= self._config.min_tie_probability
        )
        no_column_probability = 1 - sum(candidate.probability for candidate in ranked)
        is_answerable = no_column_probability <= self._config.max_no_column_probability
        return best if is_answerable and (is_clear or is_tie) else []

    def _compute_cost_column_mask(self, cells: Sequence[Cell]) -> Array:
        """Return a mask (len(cells),) of the cost columns, if the question means a price."""
        headings = [" > ".join(cell.column_key) for cell in cells]
        price_headings = list(filter(_PRICE_HEADING.fullmatch, headings))
        asks_for_price = not _OWNER_COST_QUESTION.search(self._question)
        return np.array(
            [
                asks_for_price
                and bool(_COST_HEADING.fullmatch(heading))
                # In a table without a price column, the cost is the price.
                and any(
                    self._catalog.compute_cooccurrence(heading, price_heading)
                    for price_heading in price_headings
                )
                for heading in headings
            ]
        )

    def _score_cells(self, cells: Sequence[Cell]) -> list[CellCandidate]:
        texts = [format_cell(cell.headings, cell.value) for cell in cells]
        new_texts = [text for text in dict.fromkeys(texts) if text not in self._scores]
        new_scores = self._reader.score_cells(self._question, new_texts)
        self._scores.update(zip(new_texts, new_scores, strict=True))
        config, candidates = self._config, []
        calibration = config.with_matcher if self._uses_matcher else config.without_matcher
        match_logits = (
            self._compute_match_logits(cells) if self._uses_matcher else np.zeros(len(cells))
        )
        for cell, text, match_logit in zip(cells, texts, match_logits.tolist(), strict=True):
            scores = self._scores[text]
            is_condition = scores.is_condition or self._has_operand
            logit = (
                calibration.relevance_weight * scores.relevance
                + calibration.matcher_weight * match_logit
                + calibration.lexical_weight * scores.lexical_relevance
                + calibration.bias
                + self._name_bonus * (cell.column_key == (NAME_HEADING,))
                + config.item_bonus * (is_condition and self._has_mentioned_item(cell))
            )
            candidates.append(CellCandidate(cell, scores, logit))
        return candidates

    def _select_shortlist(self, cells: Sequence[Cell], size: int) -> list[Cell]:
        size = size if self._is_english else self._config.other_language_shortlist_size
        if len(cells) <= size:
            return list(cells)
        priorities = self._compute_match_logits(cells)
        priorities += [self._name_bonus * (cell.column_key == (NAME_HEADING,)) for cell in cells]
        priorities += [
            2 * self._config.item_bonus * self._has_mentioned_item(cell) for cell in cells
        ]
        order = np.argsort(-priorities, kind="stable")
        return [cells[index] for index in sorted(order[:size].tolist())]

    def _has_mentioned_item(self, cell: Cell) -> bool:
        return mentions_column_item(self._predicate, self._catalog.get_column(cell.heading))

    def _compute_match_logits(self, cells: Sequence[Cell]) -> Array:
        """Return (len(cells),): the matcher's logits, or without it, the embeddings' cosines."""
        texts = []
        for cell in cells:
            values = self._catalog.get_column(cell.heading).values or (cell.value,)
            texts.append(format_column(cell.headings, values[0]))
        question, columns = self._question_embedding, self._encoders.relation_embeddings(texts)
        if not self._uses_matcher:
            return np.asarray(columns @ question)
        weights = self._reader.matcher_weights
        return np.asarray(compute_match_logits(weights, question[None], columns))

    @cached_property
    def _question_embedding(self) -> Array:
        return np.asarray(
            self._encoders.relation_encoder.encode_texts([normalize_question(self._question)])[0]
        )


def format_column(headings: Sequence[str], value: str) -> str:
    """Return a column as the relation encoder's input."""
    return format_relation_value(
        " ".join(map(normalize_relation, headings)),
        normalize_text(value)[:MAX_COLUMN_VALUE_LENGTH],
    )
