"""The subject that a question mentions by id, name or noun."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from vkmn.inputs.text import (
    compute_stem_set,
    normalize_text,
    strip_plural_suffix,
    tokenize_content_words,
    tokenize_words,
)
from vkmn.reasoning.labels import SUBJECT_TAGS, Tag
from vkmn.reasoning.membership import tokenize_value
from vkmn.record_reader.config import LinkingConfig
from vkmn.record_reader.reader import QuestionAnalysis
from vkmn.retrieval.records.catalog import Catalog, Subject

_MAX_NAME_WORDS = 24
_WORD = re.compile(r"[^\W_]+")


class Mention(NamedTuple):
    start: int
    end: int
    text: str
    tag: Tag
    probability: float
    subjects: Sequence[Subject] = ()  # those with exactly this id or name


def find_mentions(
    analysis: QuestionAnalysis, catalog: Catalog, needs_subject: bool, config: LinkingConfig
) -> list[Mention]:
    """Return the exact matches that the question uses as its subject, or else its tagged spans.

    With `needs_subject`, no image or argument gives one, so an untagged match is accepted too.
    """
    matches = list(find_exact_matches(analysis.text, catalog))
    tagged_matches = [_tag_match(match, analysis, config) for match in matches]
    if subject_matches := [match for match in tagged_matches if match.tag in SUBJECT_TAGS]:
        return subject_matches
    spans = [
        Mention(start, end, analysis.text[start:end], tag, probability)
        for start, end, tag, probability in analysis.get_spans(*SUBJECT_TAGS)
        if tokenize_content_words(analysis.text[start:end])
    ]
    if needs_subject and not spans:
        pairs = zip(matches, tagged_matches, strict=True)
        return [
            m
            for m, tagged_match in pairs
            if tagged_match.tag is not Tag.OPERAND and not m.text.isdigit()
        ][:1]
    return sorted(spans, key=lambda span: (span.tag is not Tag.NAME, -span.probability))[:1]


def find_exact_matches(text: str, catalog: Catalog) -> Iterator[Mention]:
    """Yield the longest non-overlapping runs of words that are an id or a name."""
    tokens, index = list(_WORD.finditer(text)), 0
    normalized_tokens = [normalize_text(token[0]) for token in tokens]
    while index < len(tokens):
        for end in range(min(index + _MAX_NAME_WORDS, len(tokens)), index, -1):
            start_offset, end_offset = tokens[index].start(), tokens[end - 1].end()
            spelling = text[start_offset:end_offset]
            subjects = catalog.find_subjects_by_words(normalized_tokens[index:end])
            if not subjects or _is_inside_token(text, start_offset, end_offset):
                continue
            if text[end_offset : end_offset + 1] in ("+", "#"):  # `S24+` is not `S24`
                suffixed = normalize_text(text[start_offset : end_offset + 1])
                subjects = [s for s in subjects if suffixed in normalize_text(f"{s.name} {s.id}")]
            if subjects := _filter_by_spelling(subjects, spelling, text):
                yield Mention(start_offset, end_offset, spelling, Tag.NAME, 1.0, subjects)
                break
        index = end


def is_described_by_record(mention: Mention, texts: Sequence[str]) -> bool:
    """Return whether `mention` could refer to the subject whose names and values are `texts`."""
    if mention.tag is Tag.NAME:  # `Vitamin A` is not `Vitamin C`, and `A-7` is not a stock of 7
        tokens = set(tokenize_value(mention.text, singular=True))
        if any(len(token) == 1 or not token.isalpha() for token in tokens - {"s"}):
            return any(tokens <= set(tokenize_value(text, singular=True)) for text in texts)
    return compute_stem_set(mention.text) <= compute_stem_set(" ".join(texts))


def _is_inside_token(text: str, start: int, end: int) -> bool:
    """Detect `t` in `isn't`, and `12` in `12.50` or `A-12`."""
    return bool(
        re.search(r"\w['’.\-/]$", text[:start]) or re.match(r"[.\-/]\d|['’][^s\W]", text[end:])
    )


def _filter_by_spelling(subjects: list[Subject], spelling: str, text: str) -> list[Subject]:
    """Prefer the exact case and punctuation, which distinguish `1mΩ` from `1MΩ`, `A+` from `A-`."""
    if not tokenize_content_words(spelling) or spelling.lower() == "one":
        # An id such as `ONE` or `A` is an ordinary word unless it is typed as the id.
        is_typed_as_id = spelling.isupper() and not text.isupper() and not text.startswith(spelling)
        is_typed_as_id = is_typed_as_id and spelling != "I"
        return [
            subject
            for subject in subjects
            if is_typed_as_id and spelling in (subject.id, subject.name)
        ]
    by_id = [
        subject for subject in subjects if tokenize_words(subject.id) == tokenize_words(spelling)
    ]
    by_id = [
        subject for subject in by_id if tokenize_words(subject.name) != tokenize_words(spelling)
    ]
    return by_id or [subject for subject in subjects if subject.name in text] or subjects


def _tag_match(match: Mention, analysis: QuestionAnalysis, config: LinkingConfig) -> Mention:
    """Return `match` with the role that it has in the question."""
    probabilities = analysis.get_tag_probabilities(match.start, match.end)
    if probabilities[Tag.OPERAND] > 0.5:
        return match._replace(tag=Tag.OPERAND)
    for span in analysis.get_spans(Tag.NAME):
        is_overlapping = span.start < match.end and match.start < span.end
        if is_overlapping and span.probability >= config.min_name_extension_probability:
            span_words = tokenize_content_words(analysis.text[span.start : span.end])
            matched_text = " ".join([match.text, *(f"{s.name} {s.id}" for s in match.subjects[:1])])
            if not {*map(strip_plural_suffix, span_words)} <= {
                *map(strip_plural_suffix, tokenize_words(matched_text))
            }:
                return match._replace(tag=Tag.OTHER)  # part of a longer name
    tag = max(SUBJECT_TAGS, key=lambda subject_tag: probabilities[subject_tag])
    if sum(probabilities[subject_tag] for subject_tag in SUBJECT_TAGS) > 0.5:
        return match._replace(tag=tag)
    is_code = any(map(str.isdigit, match.text)) and not re.fullmatch(r"\d+([.,]\d+)?", match.text)
    is_distinctive = is_code or len(tokenize_content_words(match.text)) > 1
    return match if is_distinctive else match._replace(tag=Tag.OTHER)
