"""Inputs on which a correct reader could still lead to a wrong answer with a citation."""

import pytest
from scripted_reader import RELEVANT_LOGIT

from vkmn.reasoning.labels import Intent, Tag, Verdict
from vkmn.reasoning.operators import Operator

SHOP_CSV = """id,name,price,stock,material,shelf,origin
M-204,Harbour mug,18.00,7,porcelain,B-1-2,York
T-310,Willow teapot,42.00,0,iron,B-2-1,New York
V-1,Vitamin C,3.00,2,powder,C-1-1,Leeds
G-1,Galaxy S24,600,1,glass,C-1-2,Seoul
"""
PRICE_RELEVANCE = {"price": RELEVANT_LOGIT}
ABSENCE_SCRIPT = {"operator": Operator.IS, "verdict": Verdict.NO}


@pytest.fixture
def shop_model(load_records):
    return load_records(SHOP_CSV)


@pytest.mark.parametrize("name", ["Vitamin A", "Galaxy S24+", "A-7"])
@pytest.mark.parametrize("thing", [None, "M-204"])
def test_similar_name_is_not_found(shop_model, ask_scripted, name, thing):
    answer = ask_scripted(
        shop_model, f"How much is {name}?", thing=thing, names=[name], relevance=PRICE_RELEVANCE
    )
    assert (answer.reason_code, answer.facts) == ("thing_not_found", [])


def test_head_noun_of_another_thing_is_ambiguous(shop_model, ask_scripted):
    script = {"tags": {"teapot": Tag.DEFINITE_NOUN}, "relevance": PRICE_RELEVANCE}
    answer = ask_scripted(shop_model, "How much is the teapot?", thing="M-204", **script)
    assert [thing.id for thing in answer.closest] == ["M-204", "T-310"]
    assert answer.reason_code == "ambiguous_thing"


def test_demonstrative_part_keeps_selected_thing(shop_model, ask_scripted):
    question = "What price is this and what stock has Willow teapot?"
    answer = ask_scripted(shop_model, question, thing="M-204", tags={"and": Tag.SEPARATOR})
    assert answer.answer == "18.00; 0"


def test_operand_is_not_linked_as_subject(shop_model, ask_scripted):
    script = {"operands": ["Harbour mug"], "operator": Operator.LT, "relevance": PRICE_RELEVANCE}
    answer = ask_scripted(shop_model, "Is it cheaper than Harbour mug?", **script)
    assert answer.reason_code == "thing_not_specified"


@pytest.mark.parametrize(
    ("question", "heading", "operand", "expected"),
    [
        ("Which teapot is made of porcelain?", "material", "porcelain", []),
        ("Which is on shelf B-1-2?", "shelf", "B-1-2", ["M-204"]),
        ("Which came from York?", "origin", "York", ["M-204"]),
    ],
)
def test_reverse_question_excludes_partial_matches(
    shop_model, ask_scripted, question, heading, operand, expected
):
    script = {
        "intent": Intent.REVERSE,
        "operands": [operand],
        "relevance": {heading: RELEVANT_LOGIT},
    }
    assert [thing.id for thing in ask_scripted(shop_model, question, **script).things] == expected


def test_absence_requires_english_question(load_records, ask_scripted):
    model = load_records("name,allergens,notes\nFudge,none,may contain nuts\n")
    script = ABSENCE_SCRIPT | {"operands": ["Nüsse"], "relevance": {"allergens": RELEVANT_LOGIT}}
    answer = ask_scripted(model, "Enthält das Nüsse?", thing="Fudge", is_english=False, **script)
    assert answer.reason_code == "cell_not_decisive"


@pytest.mark.parametrize("question", ["Is it only wool?", "Is it 100% wool?", "Is it pure wool?"])
def test_exclusivity_question_on_list_returns_cell(load_records, ask_scripted, question):
    model = load_records("name,fibres\nScarf,wool; nylon\nHat,wool\n")
    script = {"operator": Operator.IS, "operands": ["wool"], "verdict": Verdict.YES}
    script["relevance"] = {"fibres": RELEVANT_LOGIT}
    assert ask_scripted(model, question, thing="Scarf", **script).answer == "wool; nylon"
    assert ask_scripted(model, question, thing="Hat", **script).answer == "yes"


def test_absence_is_not_derived_for_homonyms(load_records, ask_scripted):
    model = load_records("name,allergens,notes\nGranola,none,\nGranola,none,may contain nuts\n")
    script = ABSENCE_SCRIPT | {"operands": ["nuts"], "relevance": {"allergens": RELEVANT_LOGIT}}
    answer = ask_scripted(model, "Does Granola contain nuts?", names=["Granola"], **script)
    assert answer.reason_code == "cell_not_decisive"


def test_suffix_of_unrelated_word_does_not_contradict_absence(load_records, ask_scripted):
    model = load_records("name,colour,status\nMug,blue,Delivered\nJug,red,Ordered\n")
    script = ABSENCE_SCRIPT | {"operands": ["red"], "relevance": {"colour": RELEVANT_LOGIT}}
    assert ask_scripted(model, "Is it red?", thing="Mug", **script).answer == "no"


def test_flag_does_not_decide_unrelated_operand(load_records, ask_scripted):
    model = load_records("name,vegan\nFudge,no\n")
    script = {
        "operands": ["dairy"],
        "operator": Operator.FALSE,
        "relevance": {"vegan": RELEVANT_LOGIT},
    }
    assert ask_scripted(model, "Is it dairy-free?", thing="Fudge", **script).answer == "vegan: no"


def test_blank_column_probability_is_not_merged_into_another_column(load_records, ask_scripted):
    model = load_records("name,fairtrade,organic\nTea,yes,\nCocoa,yes,yes\n")
    script = {"operator": Operator.TRUE, "relevance": {"fairtrade": 0.6, "organic": 0.55}}
    assert ask_scripted(model, "Is it organic?", thing="Tea", **script).answer == "unknown"


@pytest.mark.parametrize("question", ["OK with an egg allergy?", "I am egg intolerant, is it OK?"])
def test_allergy_advice_returns_cell(load_records, ask_scripted, question):
    model = load_records("name,allergens\nFlan,egg\n")
    script = {"operator": Operator.IS, "verdict": Verdict.YES, "operands": ["egg"]}
    answer = ask_scripted(
        model, question, thing="Flan", relevance={"allergens": RELEVANT_LOGIT}, **script
    )
    assert (answer.answer, answer.reason_code) == ("egg", "cell_not_decisive")


@pytest.mark.parametrize(
    ("question", "logit", "expected"),
    [
        ("Is it on display?", 1.0, "Is Featured: False"),
        ("Is it a highlight?", 3.0, "no"),
        ("Is it featured?", 1.0, "no"),
    ],
)
def test_uncertain_flag_is_returned_with_heading(
    load_records, ask_scripted, question, logit, expected
):
    model = load_records("name,Is Featured\nHarbour,False\nMill,True\n")
    script = {"relevance": {"featured": logit}, "operator": Operator.TRUE}
    assert ask_scripted(model, question, thing="Harbour", **script).answer == expected
