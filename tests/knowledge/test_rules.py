import pytest

from vkmn.knowledge.mining.parser import format_for_parser
from vkmn.knowledge.mining.phrases import extract_phrases
from vkmn.knowledge.mining.rules import extract_triples


def mine_triples(parser, question, answer):
    return [
        "|".join(t)
        for t in extract_triples(extract_phrases(parser(format_for_parser(question))), answer)
    ]


@pytest.mark.parametrize(
    ("question", "answer", "expected"),
    [
        ("what color is the sailor 's jacket ?", "Navy", "jacket|color|navy"),
        ("What color are the kettles on the stove?", "red", "kettle|color|red"),
        ("What color scarf is the farmer wearing?", "green", "scarf|color|green"),
        ("What is the shape of the mirror?", "oval", "mirror|shape|oval"),
        ("What kind of nuts are in the bowl?", "almonds", "nut|type|almond"),
        ("What instrument is this?", "a cello", "instrument|be|cello"),
        ("What are the farmers carrying?", "baskets", "farmer|carry|basket"),
        ("What is the farmer eating?", "soup", "farmer|eat|soup"),
        ("What is the brick building?", "mill", "brick building|be|mill"),
        ("What is she wearing?", "glasses", "person|wear|glasses"),
        ("What is the goat standing on?", "barrel", "goat|stand on|barrel"),
        ("What is the ladder made of?", "steel", "ladder|make of|steel"),
        ("What is the farmer doing?", "digging", "farmer|be|digging"),
        ("What does the banner say?", "free samples", "banner|say|free samples"),
        ("What is in front of the barn?", "geese", "goose|in front of|barn"),
        ("What is next to the kettle in this photo?", "mugs", "mug|next to|kettle"),
        ("Who is pushing the cart?", "porter", "porter|push|cart"),
        ("Where is the kettle?", "on top of the stove", "kettle|on top of|stove"),
        ("Where are the goats?", "farm", "goat|at|farm"),
        ("How many red kettles are there?", "3", "red kettle|number|3"),
        ("Is the kettle empty?", "yes", "kettle|be|empty"),
        ("Does the barn have a roof?", "Yes", "barn|have|roof"),
        ("Is there a ladder behind the barn?", "yes", "ladder|behind|barn"),
        ("Is the kettle full or empty?", "full", "kettle|be|full"),
    ],
)
def test_question_answer_pair_yields_triple(spacy_parser, question, answer, expected):
    assert mine_triples(spacy_parser, question, answer)[0] == expected


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ("Is the kettle empty?", "no"),
        ("Is the kettle not empty?", "yes"),
        ("Is the kettle full or empty?", "yes"),
        ("What is on the stove?", "nothing"),
        ("What is the farmer carrying?", "can't tell"),
        ("How many farmers are wearing hats?", "0"),
        ("Why is the farmer digging?", "potatoes"),
        ("What is this?", "kettle"),
    ],
)
def test_inexpressible_pair_yields_no_triple(spacy_parser, question, answer):
    assert mine_triples(spacy_parser, question, answer) == []


def test_property_question_also_yields_generic_relation(spacy_parser):
    assert mine_triples(spacy_parser, "What brand is the kettle?", "acme") == [
        "kettle|brand|acme",
        "kettle|be|acme",
    ]
