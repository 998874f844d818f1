"""Per-answer metrics, from 0 to 1. An empty answer always scores 0."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache

from vkmn.datasets import Dataset
from vkmn.datasets.normalization import normalize_vqa_answer, strip_punctuation, trim_whitespace
from vkmn.inputs.text import compute_answer_key, normalize_text, strip_plural_suffix
from vkmn.utils.errors import VkmnError

_MINUS_TRANSLATION = str.maketrans("−–‐", "---")
_NUMBER_WITH_THOUSANDS = re.compile(r"(?<![\d,.])[1-9]\d{0,2}(?:,\d{3})+(?!,?\d)")
# What VQA's normalization deletes, although it distinguishes two values.
_SIGNIFICANT_CHARACTER = re.compile(
    r"""\ ?[+<>=@]\ ?                   # `C++`, `<5`
    | (?<=\d)\ ?[-/,]\ ?(?=\d)          # `1/2`, `1,50`
    | (?<!\w)-\ ?(?=[$€£¥]?\.?\d)       # `-5`
    | (?<=\w)-(?!\w) | \ -$             # `A-`
    | (?<![\w.'])a(?![\w ]|\.\w)        # `vitamin A`, `A-1`: not an article
    """,
    re.VERBOSE,
)
_FULLWIDTH_OFFSET = ord("＋") - ord("+")


def score_vqa_accuracy(answer: str, labels: Sequence[str], ignore_plurals: bool = False) -> float:
    """Return the official VQA accuracy: min(1, matches / 3), averaged over leave-one-out sets."""
    # The official script normalizes only if annotators disagree: "Yes" against ten "yes" scores 0.
    is_unanimous = len(set(map(trim_whitespace, labels))) == 1
    matches = _match_labels(
        answer, labels, trim_whitespace if is_unanimous else _normalize_for_matching, ignore_plurals
    )
    return sum(min(3, sum(matches) - excluded_match) for excluded_match in matches) / (
        3 * len(labels)
    )


def score_exact_match(answer: str, label: str, ignore_plurals: bool = False) -> float:
    """Return 1 if `answer` equals `label` after normalization, which keeps signs, else 0."""
    return float(_match_labels(answer, [label], _normalize_for_exact_match, ignore_plurals)[0])


def score_direct_answer(answer: str, labels: Sequence[str], ignore_plurals: bool = False) -> float:
    """Return A-OKVQA's min(1, matches / 3), with no normalization and no leave-one-out."""
    return min(1.0, sum(_match_labels(answer, labels, str, ignore_plurals)) / 3)


def score_multiple_choice(answer: str, correct_choice: str) -> float:
    """Return A-OKVQA's multiple-choice score: 1 if `answer` is exactly `correct_choice`."""
    return float(bool(answer) and answer == correct_choice)


@lru_cache(maxsize=1 << 16)  # most answers are among a few thousand
def _normalize_for_matching(text: str) -> str:
    """Normalize `text`. VQA's rules map `A`, `the` and `+` to "", but they must remain distinct."""
    return (
        normalize_vqa_answer(text)
        or normalize_text(strip_punctuation(text))
        or normalize_text(text)
    )


@lru_cache(maxsize=1 << 16)
def _normalize_for_exact_match(text: str) -> str:
    """Apply VQA's rules, which ignore the significant characters in their fullwidth form."""
    text = normalize_text(text).translate(_MINUS_TRANSLATION)
    text = _NUMBER_WITH_THOUSANDS.sub(lambda match: match[0].replace(",", ""), text)
    return _normalize_for_matching(
        _SIGNIFICANT_CHARACTER.sub(
            lambda match: chr(ord(match[0].strip()) + _FULLWIDTH_OFFSET), text
        )
    )


def _match_labels(
    answer: str, labels: Sequence[str], normalize: Callable[[str], str], ignore_plurals: bool
) -> list[bool]:
    """Return whether `answer` equals each label, after applying `normalize` to both."""

    def compute_key(text: str) -> str:
        text = normalize(text)
        return " ".join(map(strip_plural_suffix, text.split())) if ignore_plurals else text

    answer_key = compute_key(answer)
    return [bool(answer.strip()) and compute_key(label) == answer_key for label in labels]


def compute_top_k_scores(
    dataset: Dataset, answers: Sequence[str], alternatives: Sequence[Sequence[str]], k: int
) -> list[float]:
    """Return FVQA's metric for each labeled question: 1 if the label is in the top `k`.

    Plurals are ignored.
    """
    if len(alternatives) != len(answers):
        raise VkmnError(
            f"There are {len(alternatives):,} lists of alternatives to {len(answers):,} answers. "
            "Give one list for each answer, even if it is empty."
        )
    return [
        max(
            score_exact_match(candidate, example.answers[0], ignore_plurals=True)
            for candidate in _deduplicate_answers([answer, *lower_ranked])[:k]
        )
        for example, answer, lower_ranked in zip(
            dataset.examples, answers, alternatives, strict=True
        )
        if example.answers
    ]


def _deduplicate_answers(ranked: Sequence[str]) -> list[str]:
    """Drop duplicates, so that `kites` after `kite` does not occupy a rank."""
    first_by_key: dict[str, str] = {}
    for candidate in ranked:
        first_by_key.setdefault(compute_answer_key(candidate), candidate)
    return list(first_by_key.values())
