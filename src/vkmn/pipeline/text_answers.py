"""Ranks the text in the image, for a question that asks for text and that no fact answered."""

import math
import re
from collections.abc import Callable
from typing import NamedTuple

from PIL import Image

from vkmn.inputs.images import ImageInput, read_image
from vkmn.inputs.text import (
    compute_stem_set,
    normalize_question,
    normalize_relation,
    tokenize_words,
)
from vkmn.pipeline.answer import Answer, ReasonCode
from vkmn.scene_text.classifier import TextRequest, ValueType, classify_question
from vkmn.scene_text.config import SceneTextConfig
from vkmn.scene_text.fields import find_requested_fields
from vkmn.scene_text.grounding import ReplyGenerator, generate_grounded_span
from vkmn.scene_text.layout import Layout, Span
from vkmn.scene_text.ocr_lines import read_lines
from vkmn.scene_text.ranking import ImageAnswerEvidence, SpanRanker

# Abstentions for a value that the facts lack. They are kept if the image lacks the value too.
MISSING_VALUE_CODES = {ReasonCode.BLANK_CELL, ReasonCode.THING_NOT_RECOGNIZED}
_REPLACEABLE_CODES = {*MISSING_VALUE_CODES, ReasonCode.NO_COLUMN, ReasonCode.NO_FACT}
_TRANSCRIPT_TYPES = {ValueType.TEXT, ValueType.WORD}
_OPEN_TYPES = {*_TRANSCRIPT_TYPES, ValueType.NAME, ValueType.NUMBER}
_PROPER_NAME_OR_ID = re.compile(r"\d|(?<=[a-z] )[A-Z][a-z]")


class TextCandidates(NamedTuple):
    request: TextRequest
    ranked: list[tuple[Span, float]]  # with their probabilities, the highest first
    has_text: bool  # whether the image has any readable line

    @property
    def is_transcript(self) -> bool:
        return self.request.is_explicit and self.request.value_type in _TRANSCRIPT_TYPES


class TextAnswerer:
    """Caches the last image's layout, so that consecutive questions share one OCR run.

    `get_image_key` returns a digest of an image's content. `has_thing_mention` returns whether a
    question contains the name or id of one of the user's things. Not thread-safe.
    """

    def __init__(
        self,
        get_image_key: Callable[[ImageInput], bytes],
        has_thing_mention: Callable[[str], bool],
        is_fine_tuned: bool,
        generate_reply: ReplyGenerator | None = None,
        config: SceneTextConfig | None = None,
    ) -> None:
        self._generate_reply = generate_reply
        self._get_image_key, self._has_thing_mention = get_image_key, has_thing_mention
        self._is_fine_tuned, self.config = is_fine_tuned, config or SceneTextConfig()
        self._last_image: tuple[bytes, Image.Image, Layout] | None = None

    def find_candidates(
        self, source: ImageInput, question: str, answer: Answer
    ) -> TextCandidates | None:
        """Rank the text spans in `source`. Return None if scene text may not replace `answer`."""
        config = self.config
        text = answer.read_as or normalize_question(question)
        request = classify_question(text, config.min_request_probability)
        if not request or not self._is_replaceable(answer, request, question):
            return None
        image, layout = self._read_image(source)
        is_image_only = answer.reason_code is ReasonCode.SIGHT
        evidence = ImageAnswerEvidence(answer.scores if is_image_only else {}, answer.attention)
        ranked = SpanRanker(request, image, layout, evidence, config).rank_spans()
        if self._generate_reply and self._needs_generator(answer, request, ranked):
            span = generate_grounded_span(self._generate_reply, image, question, layout, config)
            if span:
                matches_top_span = "".join(tokenize_words(span.text)) == "".join(
                    tokenize_words(ranked[0][0].text)
                )
                probability = 1 if matches_top_span else config.generated_probability
                others = [(other, p * (1 - probability)) for other, p in ranked[matches_top_span:]]
                ranked = [(span, probability), *others]
        return TextCandidates(request, ranked, bool(layout.lines))

    def _needs_generator(
        self, answer: Answer, request: TextRequest, ranked: list[tuple[Span, float]]
    ) -> bool:
        """Return whether no key or pattern selects a span. The generator takes seconds to run."""
        config = self.config
        if not ranked or ranked[0][0].is_keyed:
            return False
        word_count = len(ranked[0][0].text.split())
        if not request.is_explicit:
            is_ambiguous = len(ranked) > 1 or word_count > 1
            return is_ambiguous and answer.confidence <= config.max_image_answer_confidence
        is_brief = word_count <= config.max_brief_word_count
        return len(ranked) > 1 and is_brief and request.value_type in _OPEN_TYPES

    def _is_replaceable(self, answer: Answer, request: TextRequest, question: str) -> bool:
        code = answer.reason_code
        if code is ReasonCode.SIGHT:
            is_confident = answer.confidence >= self.config.min_trained_confidence
            return not self._is_fine_tuned or (request.is_explicit and not is_confident)
        if not request.is_explicit:
            return False
        if code is ReasonCode.GENERAL_FACT:
            return not _cites_requested_relation(answer, request)
        if request.value_type in _TRANSCRIPT_TYPES and code is ReasonCode.RECORD:
            return True
        if code is ReasonCode.THING_NOT_FOUND:  # `the sticker` need not be a thing
            return not _PROPER_NAME_OR_ID.search(question)
        # The image may show another thing than the one that the question names.
        is_about_image = request.value_type in _TRANSCRIPT_TYPES or not self._has_thing_mention(
            question
        )
        if code is ReasonCode.CELL_VALUE:
            return is_about_image and self._cites_other_field(answer, request)
        return code in _REPLACEABLE_CODES and is_about_image

    def _cites_other_field(self, answer: Answer, request: TextRequest) -> bool:
        """Detect a citation of the wrong field, such as `serial number` for `the model number`."""
        if request.value_type in _TRANSCRIPT_TYPES:
            is_uncertain = answer.confidence < self.config.min_cell_confidence
            return is_uncertain and not _cites_requested_relation(answer, request)
        requested_fields = set(find_requested_fields(request.question, request.value_type))
        headings = " ".join(normalize_relation(fact.relation) for fact in answer.facts)
        cited_fields = find_requested_fields(headings, request.value_type)
        return bool(requested_fields and cited_fields) and requested_fields.isdisjoint(cited_fields)

    def _read_image(self, source: ImageInput) -> tuple[Image.Image, Layout]:
        key, config = self._get_image_key(source), self.config
        if self._last_image is None or self._last_image[0] != key:
            image = read_image(source, min_side=math.isqrt(config.max_pixel_count))
            layout = Layout(read_lines(image, config), image.width / image.height, config)
            image.thumbnail((config.color_image_side,) * 2)
            self._last_image = key, image, layout
        return self._last_image[1:]


def _cites_requested_relation(answer: Answer, request: TextRequest) -> bool:
    stems = compute_stem_set(request.question)
    return any(stems & compute_stem_set(normalize_relation(fact.relation)) for fact in answer.facts)
