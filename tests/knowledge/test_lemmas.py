import pytest

from vkmn.knowledge.mining.lemmas import lemmatize_name, lemmatize_relation

pytestmark = pytest.mark.usefixtures("spacy_parser")


def test_lemmatize_name_singularizes_except_plural_only_nouns():
    names = ["The Women", "leaves", "sports cars", "bunches of grapes", "shorts", "bus", "a", ""]
    expected = ["woman", "leaf", "sports car", "bunch of grape", "shorts", "bus", "a", ""]
    assert list(map(lemmatize_name, names)) == expected


def test_lemmatize_relation_removes_tense_articles_and_auxiliaries():
    relations = ["is sitting on a", "WEARS", "has", "are", "across", "left of", "made of", ""]
    expected = ["sit on", "wear", "have", "be", "across", "left of", "make of", ""]
    assert list(map(lemmatize_relation, relations)) == expected
