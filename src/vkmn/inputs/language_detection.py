"""Detection of non-English questions by their function words. Names may be in any language."""

import re
import unicodedata
from collections.abc import Collection
from enum import Enum, auto

from vkmn.inputs import english
from vkmn.inputs.questions import Question
from vkmn.inputs.spelling import find_literals
from vkmn.inputs.text import tokenize_words


def _parse_word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Function words that occur only in English.
_ENGLISH_FUNCTION_WORDS = _parse_word_set(
    """what whats which who whom whose where when why how this that these those the there they
    their them it its does did you your many much with from any tell describe would could should
    and or
    """
)
# Interrogatives, demonstratives and copulas of other languages, unaccented. Rare in names.
_FOREIGN_QUESTION_WORDS = _parse_word_set(
    """wer wem wen wessen wie wo woher wann warum welche welcher welches welchem welchen wieviel
    wieviele viele wofur woraus ist sind gibt dies diese dieser dieses diesem diesen
    wat waar welk welke hoe hoeveel wanneer waarom dit deze zijn heeft
    qui quoi quel quelle quels quelles qu que combien pourquoi ou sont ce cet cette ces ceci ca
    quien quienes cual cuales cuanto cuanta cuantos cuantas donde cuando como es esta este esto
    estan estos estas eso esa ese
    quem qual quais quanto quantos quantas onde quando isto isso essa esse estao
    che chi cosa quale quali quanti quante perche questo questa questi queste sono
    vad vem vilken vilket vilka hur hva hvad hvem hvor hvilken hvilket hvilke hvordan ar er det
    dette detta denne denna
    kto ile gdzie jaki jaka jakie jakiego czy czym jest kdo kde kolik jak jakou je jsou tohle
    tko koja koje koji sto gdje ovo cine unde acest acesta aceasta
    mika mita kuka missa montako kuinka minka tama onko ez mennyi milyen hol hany
    bu nedir hangi kac nerede kimin apa siapa berapa ini itu apakah gi nay nhieu
    ano sino ilan nini nani kya kaun
    что кто где какои какая какое какого сколько это що хто це якии якого скільки
    """
)
# Foreign articles, prepositions and conjunctions. Common in names; some are English words too.
_FOREIGN_CONNECTIVES = _parse_word_set(
    """der die das den dem ein eine einen und von im zu mit het een le la les un une du de des
    il est et au el los las una del al en y lo di da della um uma na ett og och si se co ne
    """
)
# English words that are equally common in other languages, and thus carry no evidence.
_LANGUAGE_NEUTRAL_WORDS = _parse_word_set(
    "a i o e s l d t m n c an in on me no so do as to was hat man met men come pour"
)
# Not `\W`, which splits Indic words at their combining marks.
_TOKEN_SEPARATOR = re.compile(r"[\s\x21-\x2f\x3a-\x40\x5b-\x60\x7b-\x7e¿¡]+")
_AUXILIARIES = _parse_word_set("is are was were has have had do can will")
_POSSESSIVE = re.compile(r"\b(\w+)'s\b")
_MAX_LATIN_CHARACTER = "\u024f"
_PREFIX_WORD_COUNT = 2
# A name may have this many out-of-vocabulary words, as in `quercus robur`, and this many foreign
# function words, as in `de la rue`.
_MAX_FOREIGN_WORDS_IN_NAME = 2
_MIN_HEAD_WORD_LENGTH = 4  # letters


class Language(Enum):
    ENGLISH = auto()
    UNCLEAR = auto()  # `sku?` and `quercus robur?`, but `preis?` too
    FOREIGN = auto()


def detect_language(
    question: Question,
    raw_text: str,
    corrected_text: str,
    lexicon: english.Lexicon,
    training_vocabulary: Collection[str],
) -> Language:
    """Classify `question`, the normalized `raw_text`. `corrected_text` is its spell-checked text.

    `training_vocabulary` and `lexicon.relation_words` count as English. The other words of
    `lexicon` are neutral, as are names, quotations and choices.
    """
    tokens, corrected_tokens = _tokenize_text(question.text), _tokenize_text(corrected_text)
    if _has_english_prefix(tokens):
        return Language.ENGLISH
    if _has_english_prefix(corrected_tokens) and not any(map(_is_foreign_question_word, tokens)):
        return Language.ENGLISH

    names = find_literals(question, raw_text) | _find_lowercase_names(question.text, tokens)
    foreign_words = [
        word
        for word in tokens
        if word not in names and (word in _FOREIGN_CONNECTIVES or _is_foreign_question_word(word))
    ]

    def score_word(word: str) -> int:
        if word in _ENGLISH_FUNCTION_WORDS:
            return 3
        if word in _LANGUAGE_NEUTRAL_WORDS or (word.isascii() and not word.isalpha()):
            return 0
        if all(
            part in training_vocabulary or part in lexicon.relation_words
            for part in tokenize_words(word)
        ):
            return 1
        if names.issuperset(tokenize_words(word)):
            return 0
        if _is_foreign_question_word(word):
            return 0 if foreign_words == [word] and word in lexicon else -3  # `tama` is a drum too
        if word not in _FOREIGN_CONNECTIVES:
            if word in english.get_word_counts():
                return 1
            if word not in corrected_tokens or english.is_word(word):  # a typo, or a rare word
                return 0
        if word in lexicon:
            return 0
        letters = filter(str.isalpha, unicodedata.normalize("NFD", word))
        return -2 if max(letters, default="") > _MAX_LATIN_CHARACTER else -1

    is_ascii = question.text.isascii()
    score = sum(map(score_word, tokens)) + 2 * (
        is_ascii and _is_english_keyword_query(corrected_tokens, foreign_words)
    )
    if score >= 0:
        return Language.ENGLISH
    may_be_name = is_ascii and not foreign_words and score >= -_MAX_FOREIGN_WORDS_IN_NAME
    return Language.UNCLEAR if may_be_name else Language.FOREIGN


def _tokenize_text(text: str) -> list[str]:
    return [word for word in _TOKEN_SEPARATOR.split(text) if any(map(str.isalpha, word))]


def _find_lowercase_names(text: str, tokens: list[str]) -> set[str]:
    """Return names marked by syntax: `mika's age`, or the one unknown word of `is mika here`."""
    names = set(_POSSESSIVE.findall(text))
    unknown = [token for token in tokens if token not in english.get_word_counts()]
    if len(tokens) > _PREFIX_WORD_COUNT and tokens[0] in _AUXILIARIES and len(unknown) == 1:
        names.update(unknown)
    return names


def _has_english_prefix(tokens: list[str]) -> bool:
    """Return whether `tokens` start like `what`, `is this` or `in which`. `the` may be a title."""
    prefix = tokens[:_PREFIX_WORD_COUNT]
    return (
        any(word in _ENGLISH_FUNCTION_WORDS for word in prefix)
        and prefix[0] != "the"
        and prefix[0] in english.get_word_counts()
        and not _is_foreign_question_word(prefix[0])
    )


def _is_english_keyword_query(tokens: list[str], foreign_words: list[str]) -> bool:
    """Return whether `tokens` are a name and an attribute: `coq au vin calories`, `hoe price`."""
    if (
        not tokens
        or tokens[0] in _LANGUAGE_NEUTRAL_WORDS
        or len(foreign_words) > _MAX_FOREIGN_WORDS_IN_NAME
    ):
        return False
    has_question_word = any(
        w != tokens[0] or not english.is_word(w)
        for w in foreign_words
        if w not in _FOREIGN_CONNECTIVES
    )
    return (
        not has_question_word
        and len(tokens[-1]) >= _MIN_HEAD_WORD_LENGTH
        and english.is_word(tokens[-1])
    )


def _is_foreign_question_word(word: str) -> bool:
    return english.strip_accents(word) in _FOREIGN_QUESTION_WORDS
