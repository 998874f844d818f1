"""Question preprocessing: spelling correction and language detection."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from vkmn.inputs import english
from vkmn.inputs.language_detection import Language, detect_language
from vkmn.inputs.questions import Question
from vkmn.inputs.spelling import correct_spelling
from vkmn.inputs.text import normalize_question, tokenize_words

NOT_ENGLISH_MESSAGE = "the question does not seem to be in English"
_MAX_FOREIGN_FRACTION = 0.1  # a dataset with at most this fraction counts as English


class PreprocessedQuestion(NamedTuple):
    question: Question
    language: Language = Language.ENGLISH

    @property
    def is_foreign(self) -> bool:
        return self.language is Language.FOREIGN


def preprocess_question(
    question: Question,
    raw_text: str,
    lexicon: english.Lexicon = english.EMPTY_LEXICON,
    training_vocabulary: Collection[str] = (),
) -> PreprocessedQuestion:
    """Detect the language of `question`, and correct its spelling unless it is foreign.

    `raw_text` is the question before normalization. `training_vocabulary` holds the non-dictionary
    words that the model was trained on.
    """
    corrected = correct_spelling(question, raw_text, lexicon, training_vocabulary)
    language = detect_language(question, raw_text, corrected.text, lexicon, training_vocabulary)
    return PreprocessedQuestion(question if language is Language.FOREIGN else corrected, language)


def collect_training_vocabulary(questions: Iterable[str]) -> list[str] | None:
    """Return the non-dictionary words of `questions`, and all words of the foreign ones.

    Return None for a non-English dataset: its model receives every question uncorrected.
    """
    texts = set(map(normalize_question, questions))
    foreign_texts = [text for text in texts if preprocess_question(Question(text), text).is_foreign]
    if len(foreign_texts) > _MAX_FOREIGN_FRACTION * len(texts):
        return None
    words = {word for text in texts for word in tokenize_words(text) if word.isalpha()}
    words = {word for word in words if not english.is_word(word)}
    return sorted(words.union(*map(tokenize_words, foreign_texts)))
