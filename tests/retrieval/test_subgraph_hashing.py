from vkmn.knowledge.facts import Fact
from vkmn.retrieval.subgraph_hashing import SubgraphHashIndex

TRIPLES = [
    "man|be|tall",
    "sky|be|blue",
    "man|wear|hat",
    "woman|wear|hat",
    "hat|MadeOf|straw",
    "dog|chase|cat",
    "man|hold|tennis racket",
]
INDEX = SubgraphHashIndex([Fact(*triple.split("|"), "") for triple in TRIPLES])


def retrieve_triples(*texts, count=8, **options):
    return ["|".join(fact.facts[0][:3]) for fact in INDEX.retrieve_facts(texts, count, **options)]


def test_single_matching_entry_retrieves_nothing():
    assert retrieve_triples("what colour is the dog?") == []


def test_inflected_phrases_match_and_neighbors_follow_in_fact_order():
    assert retrieve_triples("Who wears the hats?") == [
        *["man|wear|hat", "woman|wear|hat"],
        *["man|be|tall", "hat|MadeOf|straw", "man|hold|tennis racket"],
    ]


def test_multiword_phrases_and_camel_case_relations_match():
    assert retrieve_triples("who held a tennis racket?", count=1) == ["man|hold|tennis racket"]
    assert retrieve_triples("what is the hat made of?", count=1) == ["hat|MadeOf|straw"]


def test_caption_supplies_second_entry():
    assert retrieve_triples("what is it chasing?", "A dog on grass.") == ["dog|chase|cat"]


def test_ranking_selects_among_excess_matches():
    question = "what is the man wearing?"
    assert retrieve_triples(question, count=1) == ["man|wear|hat"]
    assert retrieve_triples(question, count=1, ranking="common") == ["man|be|tall"]


def test_hidden_fact_is_excluded_from_matches_and_neighbors():
    assert retrieve_triples("who wears the hat?", hidden=[2, 4]) == ["woman|wear|hat"]
