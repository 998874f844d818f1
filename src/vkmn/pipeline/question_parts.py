"""Splits a compound question into parts, and finds the subjects that each part mentions."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from vkmn.inputs.text import INVISIBLE_CHARACTERS, tokenize_content_words, tokenize_words
from vkmn.linking.mentions import Mention, find_exact_matches, find_mentions
from vkmn.reasoning.labels import Tag
from vkmn.record_reader.config import ReaderConfig
from vkmn.record_reader.reader import QuestionAnalysis, RecordReader
from vkmn.retrieval.records.catalog import Catalog

_MAX_PARTS = 4


class QuestionPart(NamedTuple):
    analysis: QuestionAnalysis
    mentions: Sequence[Mention]
    addressed_text: str  # with a resolved name replaced by a pronoun, to match the training data


def parse_question(
    question: str, reader: RecordReader, catalog: Catalog, needs_subject: bool, can_split: bool
) -> list[QuestionPart]:
    text = INVISIBLE_CHARACTERS.sub("", question.encode(errors="replace").decode())
    text = " ".join(text.split())
    if len(text) > 1 and text[0] == text[-1] in "'\"" and text[0] not in text[1:-1]:
        text = text[1:-1]
    full_analysis = reader.analyze_question(text)
    config = reader.settings
    texts = _split_question(full_analysis, catalog, config) if can_split else [text]
    analyses = [full_analysis] if len(texts) == 1 else list(map(reader.analyze_question, texts))
    mentions = [
        find_mentions(analysis, catalog, needs_subject, config.linking) for analysis in analyses
    ]
    # In `price and origin of X`, one part names the subject of both.
    shared_mentions = next((part_mentions for part_mentions in mentions if part_mentions), [])
    parts = []
    for index, (analysis, part_mentions) in enumerate(zip(analyses, mentions, strict=True)):
        pronouns = {"this", "these"} | (set() if any(mentions[:index]) else {"it", "its"})
        is_about_default = not needs_subject and not pronouns.isdisjoint(
            tokenize_words(analysis.text)
        )
        inherited_mentions = [] if is_about_default else shared_mentions
        addressed_text = _replace_compared_name(
            _replace_name(analysis.text, part_mentions), catalog
        )
        parts.append(QuestionPart(analysis, part_mentions or inherited_mentions, addressed_text))
    return parts


def _split_question(
    analysis: QuestionAnalysis, catalog: Catalog, config: ReaderConfig
) -> list[str]:
    separators = analysis.get_spans(Tag.SEPARATOR)
    names = list(find_exact_matches(analysis.text, catalog)) if separators else []
    parts, start = [], 0
    for span in separators[: _MAX_PARTS - 1]:
        before, after = analysis.text[start : span.start], analysis.text[span.end :]
        if (
            span.probability >= config.min_separator_probability
            and not any(name.start < span.start < name.end for name in names)
            and tokenize_words(before)
            and (tokenize_content_words(after) or len(tokenize_words(after)) > 2)
        ):
            parts.append(before.strip(" ,?") + "?")
            start = span.end
    return [*parts, analysis.text[start:].lstrip(" ,")]


def _replace_compared_name(text: str, catalog: Catalog) -> str:
    """Replace the name in `cheaper than Smoked Salmon` by a number, which matches no column."""
    for match in find_exact_matches(text, catalog) if " than " in text else ():
        before, count = re.subn(r"\bthan (the )?$", "than ", text[: match.start])
        if count and not any(map(str.isdigit, match.text)):
            return f"{before}10{text[match.end :]}"
    return text


def _replace_name(text: str, mentions: Sequence[Mention]) -> str:
    if len(mentions) != 1 or not mentions[0].subjects or mentions[0].tag is not Tag.NAME:
        return text
    before, after = text[: mentions[0].start], text[mentions[0].end :]
    before = re.sub(r"\b(the|this|that|my|a) $", "", before, flags=re.IGNORECASE)
    return before + re.sub(r"^this['’]s\b", "its", "this" + after)
