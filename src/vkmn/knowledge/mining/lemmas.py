"""Lemmatizing names and relations, identically for questions and tables."""

from functools import cache

from vkmn.inputs.text import normalize_text
from vkmn.knowledge.mining.parser import load_parser

_ARTICLES = frozenset(["a", "an", "the"])
# The singular of each of these has another meaning, or does not exist.
_PLURAL_ONLY_NOUNS = frozenset(
    """airlines blinds boxers briefs clothes fries glasses goggles graffiti greens jeans khakis
    leggings overalls pajamas pants people scissors series shades shorts slacks species sports
    states sunglasses tights trousers trunks woods data media
    """.split()  # noqa: SIM905
)


@cache
def lemmatize_name(name: str) -> str:
    """Return `name` in the singular, without a leading article: `dog` for `the Dogs`."""
    words = normalize_text(name).split()
    if len(words) > 1 and words[0] in _ARTICLES:
        del words[0]
    # Only head nouns are singularized, so `sports car` is unchanged.
    head_flags = [next_word in ("", "and", "of") for next_word in [*words[1:], ""]]
    return " ".join(
        _singularize_noun(word) if is_head else word
        for word, is_head in zip(words, head_flags, strict=False)
    )


@cache
def lemmatize_relation(relation: str) -> str:
    """Return the lemma without articles or auxiliary `be`: `sit on` for `is sitting on a`."""
    words = [word for word in normalize_text(relation).split() if word not in _ARTICLES]
    if len(words) > 1 and _lemmatize_word(words[0], "verb") == "be":
        del words[0]
    if words and words[0] != "left":  # in an image relation, a direction and not a form of `leave`
        words[0] = _lemmatize_word(words[0], "verb")
    return " ".join(words)


def _singularize_noun(word: str) -> str:
    if word in _PLURAL_ONLY_NOUNS or word.endswith(("ss", "us")) or word in ("gas", "yes"):
        return word
    return _lemmatize_word(word, "noun")


@cache
def _lemmatize_word(word: str, part_of_speech: str) -> str:
    """Return the lemma from spaCy's lookup tables, since a single word cannot be POS-tagged."""
    tables = load_parser().get_pipe("lemmatizer").lookups  # type: ignore[attr-defined]
    lemma_index = _load_lemma_index(part_of_speech)
    # `lay` and `saw` are lemmas, although they are also forms of other verbs.
    if part_of_speech == "verb" and word in lemma_index:
        return word
    irregular = tables.get_table("lemma_exc")[part_of_speech].get(word, [])
    regular = [
        word.removesuffix(suffix) + replacement
        for suffix, replacement in tables.get_table("lemma_rules")[part_of_speech]
        if word.endswith(suffix)
    ]
    if word.endswith("ches"):  # the index includes proper names, such as `bunche`
        regular.reverse()
    return str(next((form for form in [*irregular, *regular] if form in lemma_index), word))


@cache
def _load_lemma_index(part_of_speech: str) -> frozenset[str]:
    tables = load_parser().get_pipe("lemmatizer").lookups  # type: ignore[attr-defined]
    return frozenset(tables.get_table("lemma_index")[part_of_speech])
