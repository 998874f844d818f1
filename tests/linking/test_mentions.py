"""Ids and names in questions, with the scripted reader."""

import model_fixtures
import pytest

from vkmn.reasoning.labels import Intent, Tag

IMAGE = model_fixtures.create_image(0)
SHOP = """id,name,maker,stock,room
V-1,Vase,Holt,9,Hall
V-2,Vase,Reed,4,Hall
V-12,Tea Bowl,Ono,7,Attic
"""
SHORT_IDS = """sku,name,maker
T,Teapot,Holt
M,Mug,Reed
ONE,Plate,Ono
K-5,Kettle,Zeller
"""


@pytest.fixture(params=["argument", "image"])
def create_asker(request, load_records, ask_scripted):
    """Return a factory of functions that ask about `thing`, as an argument or by its image."""

    def create_ask_function(table, thing):
        model, is_argument = load_records(table), request.param == "argument"
        if not is_argument:
            for seed, row in enumerate(table.splitlines()[1:], 1):
                key = row.split(",")[0]
                model.knowledge.teach(
                    key, IMAGE if key == thing else model_fixtures.create_image(seed)
                )
        arguments = {"thing": thing} if is_argument else {"photo": IMAGE}
        return lambda question, **script: ask_scripted(model, question, **arguments, **script)

    return create_ask_function


def test_mentioned_id_selects_its_row(create_asker):
    ask_question = create_asker(SHOP, "V-1")
    assert ask_question("Who made this?").answer == "Holt"
    for names in ([], ["v-2", "V-12"]):
        assert ask_question("Who made v-2?", names=names).answer == "Reed"
        assert ask_question("Who made V-12?", names=names).facts[0].id == "V-12"


@pytest.mark.parametrize("name", ["V-3", "V-120", "V-1-2", "V-9", "Blue Jug", "Large Tea Bowl"])
def test_missing_id_or_name_returns_unknown(create_asker, name):
    """`V-9` consists of words of the record of `V-1`, whose stock is 9."""
    answer = create_asker(SHOP, "V-1")(f"Who made {name}?", names=[name])
    assert (answer.answer, answer.reason_code) == ("unknown", "thing_not_found")
    assert name in answer.reason


@pytest.mark.parametrize(
    ("heading", "second_code", "expected"),
    [
        ("Ear tag", "G-3", "Holt"),
        ("Serial No.", "G-3", "Holt"),
        ("Tag", "G-2", "unknown"),
        ("Replaces", "G-3", "unknown"),
        ("Parent id", "G-3", "unknown"),
    ],
)
def test_unique_secondary_id_selects_its_row(
    load_records, ask_scripted, heading, second_code, expected
):
    model = load_records(f"id,name,maker,{heading}\n1,Mug,Holt,G-2\n2,Jug,Reed,{second_code}\n")
    assert ask_scripted(model, "Who made G-2?", names=["G-2"]).answer == expected


def test_ordinary_words_do_not_match_short_ids(create_asker):
    ask_question = create_asker(SHORT_IDS, "K-5")
    for question in ("Isn't the maker known?", "I'm asking who made it", "Who made this one?"):
        assert ask_question(question).answer == "Zeller", question
    for name, expected in {"T": "Holt", "M": "Reed", "ONE": "Ono"}.items():
        assert ask_question(f"Who made {name}?", names=[name]).answer == expected


def test_ordinary_words_do_not_match_short_ids_without_image(load_records, ask_scripted):
    model = load_records(SHORT_IDS)
    for question in ("Isn't the maker known?", "I'm asking who made it", "Who made this one?"):
        assert ask_scripted(model, question).reason_code == "thing_not_specified", question


def test_name_that_is_ordinary_word_requires_name_tag(create_asker):
    ask_question = create_asker("name,load\nMax,20 kg\nShelf,75 kg\n", "Shelf")
    assert ask_question("What is the max load?").answer == "75 kg"
    assert ask_question("What is the load of Max?", names=["Max"]).answer == "20 kg"


def test_ordinary_word_is_not_subject_without_image(load_records, ask_scripted):
    model = load_records("name,load\nMax,20 kg\nShelf,75 kg\n")
    tags = {"shelf": Tag.DEFINITE_NOUN, "trolley": Tag.DEFINITE_NOUN}
    assert ask_scripted(model, "What is the max load of the shelf?", tags=tags).answer == "75 kg"
    assert (
        ask_scripted(model, "What is the max load of the trolley?", tags=tags).answer == "unknown"
    )


@pytest.mark.parametrize(
    "table",
    ["name,stock\n1mΩ,5\n1MΩ,80\n", "sku,name,stock\nR-1,1mΩ,5\nR-2,1MΩ,80\n"],
    ids=["names", "ids"],
)
def test_case_distinguishes_unit_prefixes(load_records, ask_scripted, table):
    model = load_records(table)
    for name, expected in {"1mΩ": "5", "1MΩ": "80"}.items():
        assert ask_scripted(model, f"What is the stock of {name}?", names=[name]).values == [
            expected
        ]
        assert ask_scripted(model, "What is the stock?", thing=name).values == [expected]


def test_bare_number_does_not_match_id(load_records, ask_scripted):
    model = load_records("sku,name,maker\n250,Mug,Holt\n500,Jug,Reed\n")
    assert ask_scripted(model, "Who made this 500 ml piece?", thing="Mug").answer == "Holt"


def test_homonyms_return_only_shared_values(load_records, ask_scripted):
    model = load_records(SHOP)
    assert ask_scripted(model, "Which room is the vase in?").answer == "Hall"
    for script in ({}, {"intent": Intent.RECORD}):
        answer = ask_scripted(model, "Who made the vase?", **script)
        assert (answer.reason_code, answer.facts) == ("ambiguous_thing", [])
        assert [thing.id for thing in answer.closest] == ["V-1", "V-2"]


def test_linked_thing_disambiguates_homonyms(create_asker):
    ask_question = create_asker(SHOP, "V-2")
    for tag in (Tag.NAME, Tag.DEFINITE_NOUN, Tag.DEMONSTRATIVE_NOUN):
        assert ask_question("Who made the vase?", tags={"vase": tag}).answer == "Reed"


def test_partial_name_selects_unique_match(load_records, ask_scripted):
    answer = ask_scripted(
        load_records(SHOP), "Who made the bowl?", tags={"bowl": Tag.DEFINITE_NOUN}
    )
    assert answer.answer == "Ono"


def test_two_subjects_in_one_part_are_unsupported(load_records, ask_scripted):
    answer = ask_scripted(load_records(SHOP), "Who made V-1 or V-12?")
    assert (answer.answer, answer.reason_code) == ("unknown", "unsupported_question")


def test_two_homonyms_by_id_in_one_part_are_unsupported(load_records, ask_scripted):
    answer = ask_scripted(load_records(SHOP), "Do V-1 and V-2 have the same maker?")
    assert (answer.answer, answer.reason_code) == ("unknown", "unsupported_question")
