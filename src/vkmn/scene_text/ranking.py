"""A log-linear ranking of candidate spans, against "no span answers"."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from PIL import Image
from rapidfuzz import fuzz

from vkmn.inputs import english
from vkmn.inputs.boxes import Box
from vkmn.inputs.text import tokenize_content_words, tokenize_words
from vkmn.runtime.backend import Array
from vkmn.scene_text.candidates import find_anchors, propose_spans
from vkmn.scene_text.classifier import TextRequest, ValueType
from vkmn.scene_text.config import SceneTextConfig
from vkmn.scene_text.cues import Cues, compute_color_fraction
from vkmn.scene_text.layout import Layout, Span

_FULL_COLOR_FRACTION = 0.25  # strokes cover about this much of a line's box
_MIN_PARTIAL_MATCH_LENGTH = 4


@dataclass(frozen=True)
class ImageAnswerEvidence:
    """The memory network's answer scores and image attention for the same question."""

    scores: Mapping[str, float]
    attention: Array  # a grid over the image that sums to 1


class SpanRanker:
    def __init__(
        self,
        request: TextRequest,
        image: Image.Image,
        layout: Layout,
        image_answer: ImageAnswerEvidence,
        config: SceneTextConfig,
    ) -> None:
        self._request, self._image, self._layout = request, image, layout
        self._image_answer, self._config = image_answer, config
        self._cues = Cues.parse_question(request.question)
        self._anchors = find_anchors(self._cues, layout, config)
        self._question_words = set(tokenize_words(request.question))

    def rank_spans(self) -> list[tuple[Span, float]]:
        """Return each distinct text's best span and its probability, the likeliest first."""
        spans = propose_spans(self._request, self._cues, self._layout, self._config)
        if not spans:
            return []
        logits = np.array([self._score_span(span) for span in spans]) + self._score_geometry(spans)
        probabilities = np.exp(logits - np.logaddexp.reduce([*logits, self._get_null_logit()]))
        ranked: dict[str, tuple[Span, float]] = {}
        for index in np.argsort(-logits, kind="stable"):
            key = "".join(tokenize_words(spans[index].text))
            span, total = ranked.get(key, (spans[index], 0.0))
            ranked[key] = span, total + float(probabilities[index])
        return sorted(ranked.values(), key=lambda pair: -pair[1])

    def _get_null_logit(self) -> float:
        config = self._config
        if self._request.is_explicit:
            return config.null_logit
        image_confidence = max(self._image_answer.scores.values(), default=0)
        return config.implicit_null_logit + config.image_answer_weight * image_confidence

    def _score_geometry(self, spans: list[Span]) -> Array:
        """Return the terms that are relative to the best span's, which therefore scores 0."""
        config, cues = self._config, self._cues
        sizes = np.log([span.size for span in spans])
        if self._request.value_type in (ValueType.TEXT, ValueType.NAME) and not cues.size_sign:
            sizes += np.log([len(span.text) for span in spans]) / 4  # a lone glyph is often a logo
        scores = sizes * (cues.size_sign * config.superlative_weight or config.size_weight)
        scores *= [not span.is_keyed for span in spans]
        for axis, target in cues.positions:
            distances = [abs(span.box.center[axis] - target) for span in spans]
            scores -= config.position_weight * np.array(distances)
        return np.asarray(scores - scores.max())

    def _score_span(self, span: Span) -> float:
        config, cues = self._config, self._cues
        score = span.prior + config.confidence_weight * math.log(span.confidence)
        if span.is_keyed:
            return score
        score += config.attention_weight * math.log(self._compute_relative_attention(span.box))
        score += config.agreement_bonus * self._is_similar_to_image_answer(span)
        score += config.anchor_bonus * any(
            self._is_beside(span, anchor) for anchor in self._anchors
        )
        if cues.colors:
            fraction = max(compute_color_fraction(self._image, span.box, c) for c in cues.colors)
            score += config.color_bonus * (2 * min(fraction / _FULL_COLOR_FRACTION, 1) - 1)
        distances = (abs(span.box.center[axis] - target) for axis, target in cues.positions)
        if any(distance > config.max_position_distance for distance in distances):
            score -= config.mismatch_penalty
        if cues.initial and not span.text.casefold().startswith(cues.initial):
            score -= 2 * config.mismatch_penalty
        if self._request.value_type in (ValueType.NAME, ValueType.WORD):
            score += self._score_lexical_features(span)
        return score

    def _score_lexical_features(self, span: Span) -> float:
        config, tokens = self._config, tokenize_words(span.text)
        letter_count = sum(map(str.isalpha, span.text))
        score = -config.fragment_penalty * (letter_count < 3)
        if self._question_words.issuperset(tokens) or letter_count < len(span.text) / 2:
            return score - config.mismatch_penalty
        if self._request.value_type is ValueType.WORD:
            return score
        if not self._question_words.isdisjoint(tokenize_content_words(span.text)):
            score += config.category_bonus
        is_common = all(token in english.get_word_counts() for token in tokens)
        return score + config.proper_name_bonus * (-1 if is_common else 1)

    def _compute_relative_attention(self, box: Box) -> float:
        """Return the mean attention in `box` over the image's, smoothed toward 1."""
        grid = self._image_answer.attention
        rows, columns = grid.shape
        top, left = min(int(box.top * rows), rows - 1), min(int(box.left * columns), columns - 1)
        cells = grid[top : int(box.bottom * rows) + 1, left : int(box.right * columns) + 1]
        return (float(cells.mean()) * grid.size + 0.25) / 1.25

    def _is_similar_to_image_answer(self, span: Span) -> bool:
        text = "".join(tokenize_words(span.text))
        for answer in (
            "".join(tokenize_words(candidate)) for candidate in self._image_answer.scores
        ):
            is_long = min(len(answer), len(text)) >= _MIN_PARTIAL_MATCH_LENGTH
            compare = fuzz.partial_ratio if is_long else fuzz.ratio
            if compare(answer, text) >= self._config.min_match_ratio:
                return True
        return False

    def _is_beside(self, span: Span, anchor: Span) -> bool:
        """Return whether `span` is adjacent to `anchor`, in the direction that was asked."""
        if not set(tokenize_words(span.text)).isdisjoint(self._cues.anchor_words):
            return False
        gap_x, gap_y = self._layout.compute_gaps(span.box, anchor.box)
        (x, y), box = span.box.center, anchor.box
        size = max(span.size, anchor.size)
        if self._cues.direction in ("below", "above"):
            is_on_side = y > box.bottom if self._cues.direction == "below" else y < box.top
            return is_on_side and gap_x < size and gap_y < self._config.max_phrase_gap * 2 * size
        sides = {"after": x > box.right, "before": x < box.left}
        is_on_side = sides.get(self._cues.direction, True)
        return is_on_side and box.top < y < box.bottom and gap_x < size
