"""Questions that give a value and ask for the things that have it, with the scripted reader."""

import model_fixtures
import pytest
from scripted_reader import RELEVANT_LOGIT

from vkmn.reasoning.labels import Intent

SHOP = """id,name,maker,supplier,room,price,allergens
S-1,Fudge,Holt,Reed,Room 5,12,"milk, nuts"
S-2,Toffee,Holt,Ono,Room 15,12.50,may contain nuts
S-3,Sorbet,Reed,Holt,Room 5,120,no nuts
S-4,Nougat,Ono,Ono,Room 2,8,nuts
"""


@pytest.fixture
def find_things(ask_scripted):
    def ask_reverse_question(model, question, heading, operand, **options):
        script = {
            "intent": Intent.REVERSE,
            "operands": [operand],
            "relevance": {heading: RELEVANT_LOGIT},
        }
        return ask_scripted(model, question, **script, **options)

    return ask_reverse_question


def get_ids(answer):
    return [thing.id for thing in answer.things]


def test_all_things_with_value_in_addressed_column_are_listed(load_records, find_things):
    answer = find_things(load_records(SHOP), "What did Holt make?", "maker", "Holt")
    assert (answer.values, get_ids(answer)) == (["Fudge", "Toffee"], ["S-1", "S-2"])
    assert {(fact.relation, fact.object) for fact in answer.facts} == {("maker", "Holt")}


def test_numbers_and_list_items_match_exactly(load_records, find_things):
    model = load_records(SHOP)
    cases = [
        ("What is in Room 5?", "room", "Room 5", ["S-1", "S-3"]),
        ("What costs 12?", "price", "12", ["S-1"]),
        ("What costs 12.50?", "price", "12.50", ["S-2"]),
        ("What is in Room 7?", "room", "Room 7", []),
        ("What contains nuts?", "allergens", "nuts", ["S-1", "S-4"]),
    ]
    for *arguments, expected in cases:
        assert get_ids(find_things(model, *arguments)) == expected, arguments


@pytest.mark.parametrize("value", ["Nut Free", "No Nuts", "nut and dairy free"])
def test_negated_value_does_not_match(load_records, find_things, value):
    model = load_records(SHOP.replace("no nuts", value))
    answer = find_things(model, "What contains nuts?", "allergens", "nuts")
    assert get_ids(answer) == ["S-1", "S-4"]


def test_sign_distinguishes_values(load_records, find_things):
    model = load_records("name,grade\nMug,B+\nJug,B-\n")
    assert find_things(model, "What has grade B+?", "grade", "B+").values == ["Mug"]


def test_negations_and_comparisons_are_unsupported(load_records, find_things):
    model = load_records(SHOP)
    cases = [
        ("What was not made by Holt?", "maker", "Holt"),
        ("Which wasn't made by Holt?", "maker", "Holt"),
        ("What is free of milk?", "allergens", "milk"),
        ("What is without milk?", "allergens", "milk"),
        ("What costs under 12?", "price", "12"),
        ("What costs more than 120?", "price", "120"),
    ]
    for arguments in cases:
        answer = find_things(model, *arguments)
        assert (answer.reason_code, answer.things) == ("unsupported_question", []), arguments


@pytest.mark.parametrize(
    ("question", "heading", "operand", "is_english"),
    [
        ("What costs 12 or less?", "price", "12", True),
        ("Which lack milk?", "allergens", "milk", True),
        ("Was ist nicht von Holt?", "maker", "Holt", False),
    ],
)
def test_inequality_paraphrases_return_unknown(
    load_records, find_things, question, heading, operand, is_english
):
    answer = find_things(load_records(SHOP), question, heading, operand, is_english=is_english)
    assert answer.answer == "unknown"


def test_recognized_thing_is_listed_first(load_records, find_things):
    model = load_records(SHOP)
    for seed in (1, 2):
        model.knowledge.teach(f"S-{seed}", model_fixtures.create_image(seed))
    answer = find_things(
        model, "Which did Holt make?", "maker", "Holt", photo=model_fixtures.create_image(2)
    )
    assert answer.values == ["Toffee", "Fudge"]


def test_long_list_is_truncated_and_counted(load_records, find_things):
    model = load_records("name,maker\n" + "".join(f"part {n},Holt\n" for n in range(60)))
    answer = find_things(model, "What did Holt make?", "maker", "Holt")
    assert (len(answer.values), len(answer.things)) == (50, 60)
    assert answer.reason == "50 of 60 matching things"
