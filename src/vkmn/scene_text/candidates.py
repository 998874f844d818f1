"""The spans that could answer a request: blocks, phrases, lines, words or typed values."""

import re

from rapidfuzz import fuzz

from vkmn.inputs.boxes import TextLine
from vkmn.inputs.text import compute_stem_set, tokenize_words
from vkmn.scene_text.classifier import TextRequest, ValueType
from vkmn.scene_text.config import SceneTextConfig
from vkmn.scene_text.cues import Cues
from vkmn.scene_text.layout import Layout, Span
from vkmn.scene_text.value_finder import ValueFinder

_WORD = re.compile(r"[^\W_](?:\S*[^\W_])?")


def propose_spans(
    request: TextRequest, cues: Cues, layout: Layout, config: SceneTextConfig
) -> list[Span]:
    if request.value_type is ValueType.TEXT:
        return _propose_passages(request, cues, layout, config)
    if request.value_type is ValueType.WORD:
        return _propose_words(cues, layout)
    values = ValueFinder(request, layout, config).find_spans()
    if values or request.value_type is not ValueType.NAME:
        return values
    names = _propose_phrases(layout, config)
    return [span for span in names if len(span.text.split()) <= config.max_name_word_count]


def find_anchors(cues: Cues, layout: Layout, config: SceneTextConfig) -> list[Span]:
    """Return the printed words that the question locates its answer by."""
    return [
        span
        for line in layout.lines
        for span in split_words(line, layout)
        for word in cues.anchor_words
        if fuzz.ratio(" ".join(tokenize_words(span.text)), word) >= config.min_match_ratio
    ]


def _propose_passages(
    request: TextRequest, cues: Cues, layout: Layout, config: SceneTextConfig
) -> list[Span]:
    if cues.topic:
        stems = compute_stem_set(cues.topic)
        lines = [line for line in layout.lines if stems & compute_stem_set(line.text)]
        # The whole block, since a statement may continue on the next line.
        blocks = [block for block in layout.group_blocks() if not set(block).isdisjoint(lines)]
        return list(map(layout.create_span, blocks))
    blocks = layout.group_blocks()
    if cues.ordinal is not None:
        blocks = [block for block in blocks if len(block) > cues.ordinal]
        return [layout.create_span([block[cues.ordinal]]) for block in blocks]
    if "line" in tokenize_words(request.question) or find_anchors(cues, layout, config):
        return _propose_phrases(layout, config)
    spans = list(map(layout.create_span, blocks))
    if len(blocks) == 1 and (cues.positions or cues.size_sign):  # the cue selects a part of it
        phrases = layout.group_phrases()
        spans += [layout.create_span(phrase, -config.fragment_penalty) for phrase in phrases]
    return spans


def _propose_phrases(layout: Layout, config: SceneTextConfig) -> list[Span]:
    phrases = [phrase for phrase in layout.group_phrases() if len(phrase) > 1]
    spans = [layout.create_span(phrase, config.phrase_bonus) for phrase in phrases]
    return spans + [layout.create_span([line]) for line in layout.lines]


def _propose_words(cues: Cues, layout: Layout) -> list[Span]:
    blocks = [
        [word for line in block for word in split_words(line, layout)]
        for block in layout.group_blocks()
    ]
    if cues.ordinal is None:
        return [word for block in blocks for word in block]
    return [block[cues.ordinal] for block in blocks if len(block) > max(cues.ordinal, 0)]


def split_words(line: TextLine, layout: Layout) -> list[Span]:
    return [layout.slice_line(line, *match.span()) for match in _WORD.finditer(line.text)]
