"""A small lexicon of allergens, materials, regions and colors: `butter` is `dairy`."""

import json
from collections import defaultdict
from functools import cache
from typing import NamedTuple

from vkmn.bundled import CATEGORIES
from vkmn.inputs.text import strip_plural_suffix, tokenize_words

_UNCATEGORIZED = "other"  # known items of no category, such as `coconut milk`


class Category(NamedTuple):
    group: str
    name: str


class CategoryLexicon(NamedTuple):
    terms: dict[tuple[str, ...], set[Category]]  # names and synonyms of the categories
    members: dict[tuple[str, ...], set[Category]]


def get_named_categories(text: str) -> set[Category]:
    return _load_lexicon().terms.get(_get_key(text), set())


def get_containing_categories(text: str) -> set[Category]:
    """Return the categories that `text` names or is a member of."""
    return get_named_categories(text) | _load_lexicon().members.get(_get_key(text), set())


def get_mentioned_categories(text: str) -> set[Category]:
    """Return the categories of `text`, or if it is unknown, those of its words and word pairs."""
    tokens = tokenize_words(text)
    phrases = [" ".join(tokens[i : i + n]) for n in (1, 2) for i in range(len(tokens))]
    return get_containing_categories(text) or set().union(*map(get_containing_categories, phrases))


def _get_key(text: str) -> tuple[str, ...]:
    return tuple(map(strip_plural_suffix, tokenize_words(text)))


@cache
def _load_lexicon() -> CategoryLexicon:
    lexicon = CategoryLexicon(defaultdict(set), defaultdict(set))
    for group, categories in json.loads(CATEGORIES.read_bytes()).items():
        for name, entry in categories.items():
            for term in [name, *entry.get("synonyms", [])] * (name != _UNCATEGORIZED):
                lexicon.terms[_get_key(term)].add(Category(group, name))
            for member in entry["members"]:
                lexicon.members[_get_key(member)].add(Category(group, name))
    return lexicon
