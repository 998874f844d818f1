"""The answer normalization of VQA's official script (GT-Vision-Lab/VQA, commit a013f00).

Its bugs are reproduced, so that scores match exactly.
"""

import re

_PUNCTUATION = frozenset(';/[]"{}()=+\\_-><@`,?!')
_DIGIT_COMMA_DIGIT = re.compile(r"\d,\d", re.ASCII)
_PERIOD = re.compile(r"\.(?!\d)", re.ASCII)
_MAX_STRIPPED_PERIODS = 32  # the script passes re.UNICODE (32) as the `count` argument
_ARTICLES = frozenset(["a", "an", "the"])
_NUMBER_WORDS = "zero one two three four five six seven eight nine ten"
_DIGITS_BY_WORD = {"none": "0"} | {word: str(n) for n, word in enumerate(_NUMBER_WORDS.split())}
_CONTRACTIONS = """
    ain't aren't can't could've couldn't didn't doesn't don't hadn't hasn't haven't he'd he's how'd
    how'll how's isn't it'd it'll ma'am mightn't might've mustn't must've needn't not've o'clock
    oughtn't shan't should've shouldn't somebody'll somebody's someone'd someone'll someone's
    something'd something'll that's there'd there're there's they'd they'll they're they've 'twas
    wasn't we've weren't what'll what're what's what've when's where'd where's where've who'd who'll
    who's who've why'll why're why's won't would've wouldn't y'all you'd you'll you're you've
    couldn't've hadn't've he'd've it'd've mightn't've 'ow's'at she'd've shouldn't've somebody'd've
    someone'd've something'd've there'd've they'd've we'd've who'd've wouldn't've y'all'll
    y'all'd've you'd've
"""
_CONTRACTION_CORRECTIONS = {
    word[:index] + word[index + 1 :]: word
    for word in _CONTRACTIONS.split()
    for index, character in enumerate(word)
    if character == "'"
} | {"somebody'd": "somebodyd"}  # the script inverts this entry


def trim_whitespace(answer: str) -> str:
    """Apply the whitespace step, the only one that the script runs unconditionally."""
    return answer.replace("\n", " ").replace("\t", " ").strip()


def strip_punctuation(answer: str) -> str:
    """Apply the punctuation step: replace marks within words by a space, and delete the others."""
    has_thousands_separator = _DIGIT_COMMA_DIGIT.search(answer) is not None
    stripped = answer
    for mark in _PUNCTUATION.intersection(answer):
        is_deleted = has_thousands_separator or f"{mark} " in answer or f" {mark}" in answer
        stripped = stripped.replace(mark, "" if is_deleted else " ")
    return _PERIOD.sub("", stripped, count=_MAX_STRIPPED_PERIODS)


def normalize_vqa_answer(answer: str) -> str:
    """Apply the whitespace, punctuation and word steps. `The Two dogs.` becomes `2 dogs`."""
    words = (
        _DIGITS_BY_WORD.get(word, word)
        for word in strip_punctuation(trim_whitespace(answer)).lower().split()
    )
    return " ".join(
        _CONTRACTION_CORRECTIONS.get(word, word) for word in words if word not in _ARTICLES
    )
