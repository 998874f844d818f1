"""Loading spaCy's English parser, and formatting questions for it."""

import re
from functools import cache
from typing import TYPE_CHECKING

from vkmn.inputs.text import normalize_question
from vkmn.utils.errors import VkmnError
from vkmn.utils.extras import format_install_hint

if TYPE_CHECKING:
    from spacy.language import Language

_SPACY_MODEL = "en_core_web_sm"
_SPACE_BEFORE_CLITIC_PATTERN = re.compile(r" (?=('s|'re|n't|'|,)( |\?))")


@cache
def load_parser() -> Language:
    """Return spaCy's pipeline with the tagger, dependency parser and lemmatizer."""
    try:
        import spacy
    except ImportError as error:
        raise VkmnError(f"Mining needs spaCy. {format_install_hint('paper')}") from error
    try:
        return spacy.load(_SPACY_MODEL, exclude=["ner"])
    except OSError as error:
        raise VkmnError(
            f"Mining needs spaCy's English parser. Run: python -m spacy download {_SPACY_MODEL}"
        ) from error


def format_for_parser(question: str) -> str:
    """Detokenize `question` like the parser's training text: `Man's hat?` for `man 's hat ?`."""
    return _SPACE_BEFORE_CLITIC_PATTERN.sub("", normalize_question(question)).capitalize()
