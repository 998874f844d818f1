"""The subjects whose id, barcode number or title is printed in an image."""

import re
from collections.abc import Sequence
from itertools import pairwise

from vkmn.inputs.boxes import TextLine
from vkmn.inputs.text import tokenize_words
from vkmn.linking.printed.barcode_index import get_barcode_index
from vkmn.record_reader.config import PrintedNamesConfig
from vkmn.retrieval.records.catalog import Catalog, Subject

_MAX_TITLE_LINE_COUNT = 4
_MIN_TITLE_LENGTH = 4
# Shorter codes are also sizes, prices, years and house numbers.
_CODE = re.compile(
    r"(?=.*\d)(?=.*[^\W\d_])(?!\d+\s?[^\W\d_]{1,3}$).{4,}|\d{5,}|\d+[./-]\d+[./-]\d+"
)


def find_printed_codes(
    lines: Sequence[TextLine], catalog: Catalog, config: PrintedNamesConfig
) -> dict[Subject, TextLine]:
    index = get_barcode_index(catalog)
    lines_by_subject: dict[Subject, TextLine] = {}
    for line in (line for line in lines if line.confidence >= config.min_confidence):
        tokens = [token.strip(".,()#") for token in re.split(r"[\s:;]+", line.text)]
        texts = [line.text, "".join(tokens), *tokens, *map(" ".join, pairwise(tokens))]
        for text in filter(_CODE.fullmatch, texts):
            for subject in index.match_printed_code(text):
                lines_by_subject.setdefault(subject, TextLine(text, line.box, line.confidence))
    return lines_by_subject


def find_printed_title(
    lines: Sequence[TextLine], catalog: Catalog, config: PrintedNamesConfig
) -> list[Subject]:
    """Return the subjects whose name is the image's most prominent text.

    Any other prominent word must be in the record, as an author is. So `Dune` is not the title of
    a cover that has `DUNE MESSIAH` on two lines.
    """
    # A low-confidence word cannot be a title, but may be part of one. Short ones are often
    # graphics.
    lines = [
        line
        for line in lines
        if _count_letters(tokenize_words(line.text)) >= _MIN_TITLE_LENGTH
        or (line.confidence >= config.min_confidence and tokenize_words(line.text))
    ]
    min_height = config.prominent_height_ratio * max((line.box.height for line in lines), default=0)
    prominent_words = {
        word
        for line in lines
        if line.box.height >= min_height
        for word in tokenize_words(line.text)
    }
    lines = [line for line in lines if line.confidence >= config.min_confidence]
    for line_count in range(_MAX_TITLE_LINE_COUNT, 0, -1):
        for start in range(len(lines) - line_count + 1):
            title = [
                word
                for line in lines[start : start + line_count]
                for word in tokenize_words(line.text)
            ]
            if _count_letters(title) < _MIN_TITLE_LENGTH:
                continue
            subjects = catalog.find_subjects_by_words(title)
            is_prominent = subjects and not prominent_words.isdisjoint(title)
            if is_prominent and prominent_words <= _get_record_words(title, subjects, catalog):
                return subjects
    return []


def has_variant_title(
    lines: Sequence[TextLine], subject: Subject, catalog: Catalog, config: PrintedNamesConfig
) -> bool:
    """Return whether `lines` give the subject's name with another number or with further words.

    SigLIP scores `Article 7` highly on `Article 9`, and `Dune` on `DUNE MESSIAH`.
    """
    name = tokenize_words(subject.name)
    non_numeric_words = {word for word in name if not word.isdigit()}
    lines = [line for line in lines if line.confidence >= config.min_confidence]
    name_lines = (line for line in lines if non_numeric_words & set(tokenize_words(line.text)))
    height = max((line.box.height for line in name_lines), default=0)
    ratio = config.same_height_ratio
    printed_words = {
        word
        for line in lines
        if ratio * height <= line.box.height <= height / ratio
        for word in tokenize_words(line.text)
    }
    if not non_numeric_words or not non_numeric_words <= printed_words:
        return False
    return not printed_words <= _get_record_words(name, [subject], catalog)


def _get_record_words(
    title: Sequence[str], subjects: Sequence[Subject], catalog: Catalog
) -> set[str]:
    """Return the words of `title` and of the record values of `subjects`.

    A value that contains `title`, such as a sequel's title, names another thing and is excluded.
    """
    values = (set(tokenize_words(fact.object)) for fact in catalog.get_facts(subjects))
    return set(title).union(*(value for value in values if not value >= set(title)))


def _count_letters(line_words: Sequence[str]) -> int:
    return sum(map(len, filter(str.isalpha, line_words)))
