"""Noisy-channel correction of single-edit typos, where a typo is more probable than a name."""

import re
from collections.abc import Collection, Iterator
from functools import cache
from operator import itemgetter
from string import ascii_lowercase

from vkmn.inputs import english
from vkmn.inputs.questions import Question
from vkmn.inputs.text import tokenize_words

# Excludes the parts of codes, addresses and contractions.
_STANDALONE_WORD = re.compile(r"(?<![^\s(,])[a-z]{2,20}(?=(?:'s)?[),;:.!?]*(?:\s|$))")
_QUOTED = re.compile(r"""\"[^"]*"|(?<!\w)'.*?'(?!\w)""")
_LETTERS = re.compile(r"[^\W\d_]+")
_KEYBOARD_ROWS = ["qwertyuiop", "asdfghjkl", "zxcvbnm"]
_VOWELS = frozenset("aeiou")

# The probability that a word is typed with one specific edit of each type.
_P_TRANSPOSITION = 1e-3
_P_OMISSION = 1e-3
_P_DUPLICATION = 5e-4
_P_ADJACENT_KEY = 2e-4
_P_RANDOM_KEY = 1e-5
_MIN_VOWEL_ERROR_LENGTH = 6  # shorter words rarely have a vowel substitution
# The probability of an out-of-vocabulary name is `_P_UNKNOWN_NAME * _P_NAME_LETTER ** length`.
_P_UNKNOWN_NAME, _P_NAME_LETTER = 2e-3, 1 / 9
# Most abbreviations are one random key away from a word. Up to this length, such a correction must
# therefore have this relative frequency, as `what` and `many` do.
_MAX_SHORT_WORD_LENGTH, _MIN_SHORT_WORD_FREQUENCY = 4, 0.003
# After a determiner, a word of at most this many letters is probably an abbreviation, and most of
# those are one substitution away from a noun, as `sku` is from `sky`.
_MAX_ABBREVIATION_LENGTH = 3
_DETERMINERS = frozenset(["a", "an", "the", "its", "his", "her", "their", "my", "our", "your"])
_RELATION_WORD_PSEUDOCOUNT = 300  # minimum count of a word in the user's relations
_LEXICON_WORD_FREQUENCY = 0.003  # assumed for any other word of the facts, as a competing candidate
_BIGRAM_WEIGHT = 0.8


def correct_spelling(
    question: Question,
    raw_text: str,
    lexicon: english.Lexicon,
    training_vocabulary: Collection[str],
) -> Question:
    """Return `question` with typos corrected. `raw_text` is its text before normalization."""

    def correct_word(match: re.Match[str]) -> str:
        word, text = match[0], question.text
        if (
            word in training_vocabulary
            or english.is_word(word)
            or word in find_literals(question, raw_text)
        ):
            return word
        previous_word = [english.BOUNDARY_TOKEN, *tokenize_words(text[: match.start()])][-1]
        next_word = [*tokenize_words(text[match.end() :]), english.BOUNDARY_TOKEN][0]
        correction, probability = _find_best_correction(
            word, previous_word, next_word, lexicon.relation_words
        )
        if correction == word or word in lexicon:
            return word
        # Leave a word that is near a name in the facts: it may be that name or a similar one.
        competitors = [
            candidate
            for candidate, edit_probability in generate_edit_candidates(word)
            if edit_probability * _LEXICON_WORD_FREQUENCY > probability
        ]
        return (
            word if lexicon.has_any_word(competitors) and correction not in lexicon else correction
        )

    return question._replace(text=_STANDALONE_WORD.sub(correct_word, question.text))


def generate_edit_candidates(word: str) -> Iterator[tuple[str, float]]:
    """Yield each string one edit away from `word`, with the probability of that typo."""
    for index in range(len(word) + 1):
        left, key, right = word[:index], word[index : index + 1], word[index + 1 :]
        yield from ((left + letter + key + right, _P_OMISSION) for letter in ascii_lowercase)
        if not key:
            return
        adjacent_keys, neighbors = _get_adjacent_keys()[key], {*left[-1:], *right[:1]}
        if key in _VOWELS and len(word) >= _MIN_VOWEL_ERROR_LENGTH:
            adjacent_keys = adjacent_keys | _VOWELS
        for letter in ascii_lowercase.replace(key, ""):
            yield (
                left + letter + right,
                _P_ADJACENT_KEY if letter in adjacent_keys else _P_RANDOM_KEY,
            )
        yield (
            left + right,
            _P_DUPLICATION
            if key in neighbors
            else _P_ADJACENT_KEY
            if adjacent_keys & neighbors
            else _P_RANDOM_KEY,
        )
        if right[:1] not in ("", key):
            yield left + right[0] + key + right[1:], _P_TRANSPOSITION


def _find_best_correction(
    word: str, previous_word: str, next_word: str, relation_words: Collection[str]
) -> tuple[str, float]:
    counts, bigram_counts = english.get_word_counts(), english.get_bigram_counts()

    def get_frequency(candidate: str) -> float:
        return (
            max(
                counts.get(candidate, 0), _RELATION_WORD_PSEUDOCOUNT * (candidate in relation_words)
            )
            / _get_total_word_count()
        )

    def compute_lift(first: str, second: str) -> float:
        """Return the smoothed ratio of the bigram's count to its count under independence."""
        if first not in counts or second not in counts:
            return 1
        expected_count = counts[first] * counts[second] / _get_total_word_count()
        return 1 + _BIGRAM_WEIGHT * (bigram_counts.get(f"{first} {second}", 0) / expected_count - 1)

    probabilities = {word: _P_UNKNOWN_NAME * _P_NAME_LETTER ** len(word)}
    may_be_abbreviation = len(word) <= _MAX_ABBREVIATION_LENGTH and previous_word in _DETERMINERS
    for candidate, edit_probability in generate_edit_candidates(word):
        if candidate in counts or candidate in relation_words:
            if (
                edit_probability == _P_RANDOM_KEY
                and len(word) <= _MAX_SHORT_WORD_LENGTH
                and get_frequency(candidate) < _MIN_SHORT_WORD_FREQUENCY
            ):
                continue
            if (
                may_be_abbreviation
                and len(candidate) == len(word)
                and edit_probability != _P_TRANSPOSITION
            ):
                continue
            probability = (
                edit_probability
                * get_frequency(candidate)
                * compute_lift(previous_word, candidate)
                * compute_lift(candidate, next_word)
            )
            probabilities[candidate] = probabilities.get(candidate, 0) + probability
    for index in range(1, len(word) - 1):  # an omitted space
        first, second = word[:index], word[index:]
        if count := bigram_counts.get(f"{first} {second}"):
            probability = (
                _P_OMISSION
                * count
                / _get_total_word_count()
                * compute_lift(previous_word, first)
                * compute_lift(second, next_word)
            )
            probabilities[f"{first} {second}"] = probability
    return max(probabilities.items(), key=itemgetter(1))


def find_literals(question: Question, raw_text: str) -> set[str]:
    """Return the words never to correct: choices, quotations, and capitalized names and codes."""
    non_initial_words = _LETTERS.findall(raw_text)[1:]
    capitalized = [word for word in non_initial_words if word != word.lower()]
    capitalized = capitalized if len(capitalized) < len(non_initial_words) else []
    return {
        *tokenize_words(
            " ".join([*question.choices, *_QUOTED.findall(question.text), *capitalized])
        )
    }


@cache
def _get_total_word_count() -> int:
    return sum(english.get_word_counts().values())


@cache
def _get_adjacent_keys() -> dict[str, set[str]]:
    coordinates = {
        key: (y, x + y / 2) for y, row in enumerate(_KEYBOARD_ROWS) for x, key in enumerate(row)
    }
    return {
        key: {other for other, (v, u) in coordinates.items() if abs(v - y) <= 1 and abs(u - x) <= 1}
        for key, (y, x) in coordinates.items()
    }
