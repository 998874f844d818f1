"""Text normalization, and the keys by which names, words and answers are compared."""

import re
import unicodedata
from functools import lru_cache

import Stemmer

from vkmn.inputs.limits import MAX_QUESTION_CHARACTERS
from vkmn.utils.errors import VkmnError

_QUOTE_TRANSLATION = str.maketrans("‘’“”", "''\"\"")
# Left by copy and paste: soft hyphens, zero-width spaces and directional marks.
INVISIBLE_CHARACTERS = re.compile(
    "[\u00ad\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]"
)
# Maps non-English punctuation to its ASCII equivalent, and control characters to spaces.
_QUESTION_PUNCTUATION_TRANSLATION = str.maketrans("„«»‚‐‑。", '"""\'--.') | dict.fromkeys(
    [*range(32), 127], " "
)
# Combining accents, and letters whose stroke Unicode does not decompose.
_DIACRITIC_TRANSLATION = dict.fromkeys(range(0x300, 0x370)) | str.maketrans("øłđħı", "oldhi")
_ACCENT_AS_APOSTROPHE = re.compile(r"(?<=\w)[´`ʼ′](?=[^\W\d])")
_TRAILING_PUNCTUATION = " ?.!"
_QUOTED_TEXT = re.compile(r"""\"([^"]*)"|'((?:[^']|\b'\b)*)'""")
_WORD = re.compile(r"[^\W_]+")
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])")
_ARTICLES = frozenset(["a", "an", "the"])
_STOP_WORDS = _ARTICLES | frozenset(
    """am are as at be been being by can could did do does for from had has have he her here his
    how i in into is it its me my of on or and our s she that their them there these they this
    those to was we were what when where which who whom whose why will with would you your
    """.split()  # noqa: SIM905
)
_IRREGULAR_PLURALS = {
    "calves": "calf", "children": "child", "feet": "foot", "geese": "goose", "halves": "half",
    "hooves": "hoof", "knives": "knife", "leaves": "leaf", "loaves": "loaf", "men": "man",
    "mice": "mouse", "people": "person", "scarves": "scarf", "shelves": "shelf", "teeth": "tooth",
    "wives": "wife", "wolves": "wolf", "women": "woman", "flies": "fly", "fries": "fry",
    "skies": "sky",
}  # fmt: skip
_IRREGULAR_VERBS = {
    "am": "be", "are": "be", "is": "be", "was": "be", "were": "be", "been": "be", "has": "have",
    "had": "have", "does": "do", "did": "do", "made": "make", "held": "hold", "worn": "wear",
    "wore": "wear", "eaten": "eat", "ate": "eat", "ridden": "ride", "rode": "ride", "sat": "sit",
    "stood": "stand", "flown": "fly", "taken": "take", "written": "write", "shown": "show",
}  # fmt: skip
_FINAL_S = (re.compile(r"(?<=.[^s])s$"), "")
_PLURAL_SUFFIX_RULES = [
    _FINAL_S,
    (re.compile(r"(?:(?<=..[sxzoi])|(?<=[cs]h))e$"), ""),
    _FINAL_S,  # `buses` is now `bus`, and must get the same key as `bus`
    (re.compile(r"(?<=..[^aeiou])y$"), "i"),
]
# Any other two-letter word with a final `s` is a different symbol: `AB` and `ABS`, `GP` and `GPS`.
_TWO_LETTER_NOUNS = frozenset(
    "ad cd cm dj ft hr id kg km lb mg ml oz pc pj rv tv yd yr".split()  # noqa: SIM905
)
_stemmer = Stemmer.Stemmer("english")


def normalize_text(text: str) -> str:
    """Normalize the case, whitespace and Unicode form of `text`, for comparing names."""
    normalized = text
    if not text.isascii():  # fast path: most text is ASCII, and these steps dominate
        normalized = unicodedata.normalize("NFKC", INVISIBLE_CHARACTERS.sub("", text)).translate(
            _QUOTE_TRANSLATION
        )
    return " ".join(normalized.casefold().split()) or text.strip()


def remove_diacritics(text: str) -> str:
    """Return the case-folded `text` without accents, for searching: `café` becomes `cafe`."""
    decomposed = unicodedata.normalize("NFD", text).translate(_DIACRITIC_TRANSLATION)
    return unicodedata.normalize("NFC", decomposed)


def normalize_relation(relation: str) -> str:
    """Split `relation` into normalized words: `UsedFor` and `used_for` both yield `used for`."""
    return normalize_text(_CAMEL_CASE_BOUNDARY.sub(" ", relation).replace("_", " ")) or relation


def tokenize_words(text: str) -> list[str]:
    """Return the normalized words of `text`, without punctuation."""
    return _WORD.findall(normalize_text(text))


def tokenize_content_words(text: str) -> list[str]:
    """Return the normalized words of `text`, without stop words."""
    return [word for word in tokenize_words(text) if word not in _STOP_WORDS]


def stem_words(text: str) -> list[str]:
    """Return stemmed content words, so that `carries people` overlaps `carry person`."""
    return list(
        _stemmer.stemWords([_IRREGULAR_PLURALS.get(w, w) for w in tokenize_content_words(text)])
    )


@lru_cache(maxsize=1 << 17)
def compute_stem_set(text: str) -> frozenset[str]:
    return frozenset(stem_words(text))


@lru_cache(maxsize=1 << 16)
def strip_plural_suffix(word: str) -> str:
    """Return a key that the lowercase noun `word` shares with its plural. It may not be a word.

    Spelling cannot distinguish `cookies` from `puppies`, or `horses` from `buses`, so the suffixes
    that a plural makes ambiguous are stripped from the singular too.
    """
    word = _IRREGULAR_PLURALS.get(word, word)
    if not word.isalpha():
        return word
    for suffix_pattern, replacement in _PLURAL_SUFFIX_RULES:
        word = suffix_pattern.sub(replacement, word)
    return word


@lru_cache(maxsize=1 << 16)
def compute_answer_key(answer: str) -> str:
    """Return a key that ignores case, whitespace, a leading article and grammatical number."""
    parts = normalize_text(answer).split()
    if len(parts) > 1 and parts[0] in _ARTICLES:
        parts = parts[1:]
    return " ".join(map(_get_word_key, parts))


def _get_word_key(word: str) -> str:
    """Return `strip_plural_suffix(word)`, but keep the `s` that distinguishes `abs` from `ab`."""
    key = strip_plural_suffix(word)
    return key + "s" if key != word and len(key) == 2 and key not in _TWO_LETTER_NOUNS else key


def is_same_answer(first: str, second: str) -> bool:
    """Return whether the keys are equal and words differ only as plurals: `Mary` is not `Marie`.

    Two uppercase answers are acronyms or codes, which have no plural: `HTTP` is not `HTTPS`.
    """
    has_plural = not (first.isupper() and second.isupper())
    pairs = zip(
        reversed(normalize_text(first).split()),
        reversed(normalize_text(second).split()),
        strict=False,
    )
    return compute_answer_key(first) == compute_answer_key(second) and all(
        a == b
        or (has_plural and max(a, b, key=len).endswith("s"))
        or _IRREGULAR_PLURALS.keys() & {a, b}
        for a, b in pairs
    )


def normalize_question(question: str) -> str:
    """Validate `question`, and return the encoders' input: normalized, and ending in one `?`."""
    if len(question) > MAX_QUESTION_CHARACTERS:
        raise VkmnError(
            f"The question has {len(question):,} characters. "
            f"Shorten it to {MAX_QUESTION_CHARACTERS:,} or fewer."
        )
    if not tokenize_words(question):
        raise VkmnError('The question is empty. Ask something, such as "What is this?"')
    text = _ACCENT_AS_APOSTROPHE.sub("'", question.encode(errors="replace").decode())
    text = normalize_text(text.translate(_QUESTION_PUNCTUATION_TRANSLATION)).rstrip(
        _TRAILING_PUNCTUATION
    )
    while quoted := _QUOTED_TEXT.fullmatch(text):  # Windows' command prompt keeps single quotes
        text = (quoted[1] or quoted[2]).lstrip().rstrip(_TRAILING_PUNCTUATION)
    return text + "?"


def compute_phrase_key(text: str) -> tuple[str, ...]:
    """Return the stems of non-articles, equal for `is wearing a hat` and `be wear hat`."""
    words = [word for word in tokenize_words(text) if word not in _ARTICLES]
    lemmas = [_IRREGULAR_VERBS.get(word) or _IRREGULAR_PLURALS.get(word, word) for word in words]
    return tuple(_stemmer.stemWords(lemmas))
