"""The decision between a record, the memory network and `unknown`, with the scripted reader."""

import model_fixtures
import pytest
from model_stubs import stub_name_margins, stub_slot_scores
from scripted_reader import RELEVANT_LOGIT

from vkmn import VkmnError
from vkmn.pipeline.answer import ReasonCode
from vkmn.reasoning.labels import Intent, Scope, Tag, Verdict
from vkmn.reasoning.operators import Operator

IMAGE = model_fixtures.create_image(0)
SHOP_CSV = """id,name,maker,price,cost,origin,care
S-1,Mug,Holt,12,7,Wales,Wash by hand
S-2,Bowl,Reed,30,,,
S-3,Vase,Holt,45,20,Peru,
S-4,Vase,Ono,50,25,Peru,
"""
TIED_RELEVANCE = {"price": RELEVANT_LOGIT, "cost": RELEVANT_LOGIT}
SEPARATOR_TAGS = {"and": Tag.SEPARATOR}
# For each code: the expected answer (None if it is random), the question, and the arguments.
REASON_CASES = {
    ReasonCode.CELL_VALUE: ("Holt", "Who made S-1?", {}),
    ReasonCode.COMPUTED: (
        "yes",
        "Is the price of S-1 under 20?",
        {"operator": Operator.LT, "operands": ["20"]},
    ),
    ReasonCode.ENTAILED: (
        "no",
        "Is S-1 dishwasher safe?",
        {"operator": Operator.IS, "verdict": Verdict.NO, "relevance": {"care": RELEVANT_LOGIT}},
    ),
    ReasonCode.CELL_NOT_DECISIVE: (
        "Wash by hand",
        "Is S-1 oven safe?",
        {"operator": Operator.IS, "relevance": {"care": RELEVANT_LOGIT}},
    ),
    ReasonCode.AMBIGUOUS_COLUMN: ("12", "How much is S-1?", {"relevance": TIED_RELEVANCE}),
    ReasonCode.MULTIPLE_PARTS: ("12; Wales", "Price and origin of S-1?", {"tags": SEPARATOR_TAGS}),
    ReasonCode.RECORD: (
        "Bowl (id: S-2; maker: Reed; price: 30)",
        "Tell me about S-2",
        {"intent": Intent.RECORD},
    ),
    ReasonCode.MATCHING_THINGS: (
        "Bowl",
        "What was made by Reed?",
        {"intent": Intent.REVERSE, "operands": ["Reed"]},
    ),
    ReasonCode.SIGHT: (None, "What colour is it?", {"photo": IMAGE, "scope": Scope.VISIBLE}),
    ReasonCode.BLANK_CELL: ("unknown", "What is the origin of S-2?", {}),
    ReasonCode.NO_COLUMN: ("unknown", "How old is S-1?", {}),
    ReasonCode.NO_MATCHING_THING: (
        "unknown",
        "What was made by Zeller?",
        {"intent": Intent.REVERSE, "operands": ["Zeller"]},
    ),
    ReasonCode.NO_MATCHING_CHOICE: ("unknown", "Who made S-1?", {"choices": ["Reed", "Ono"]}),
    ReasonCode.THING_NOT_FOUND: ("unknown", "Who made S-9?", {"names": ["S-9"]}),
    ReasonCode.THING_NOT_RECOGNIZED: ("unknown", "Who made this?", {"photo": IMAGE}),
    ReasonCode.THING_NOT_SPECIFIED: ("unknown", "Who made this?", {}),
    ReasonCode.AMBIGUOUS_THING: ("unknown", "Who made the vase?", {}),
    ReasonCode.UNSUPPORTED_QUESTION: (
        "unknown",
        "Which has the lowest price?",
        {"intent": Intent.AGGREGATE},
    ),
    ReasonCode.UNSUPPORTED_LANGUAGE: (
        "unknown",
        "Welche Farbe hat das?",
        {"photo": IMAGE, "scope": Scope.VISIBLE, "is_english": False},
    ),
}
SEPARATELY_TESTED_CODES = {ReasonCode.GENERAL_FACT, ReasonCode.NO_FACT, ReasonCode.LOW_CONFIDENCE}
# In test_text_answers.py.
SEPARATELY_TESTED_CODES |= {
    ReasonCode.TEXT_IN_PHOTO,
    ReasonCode.NO_TEXT,
    ReasonCode.NO_MATCHING_TEXT,
}


@pytest.fixture
def shop_model(load_records, monkeypatch):
    """No name matches the image, and the memory network always gives the image-only answer."""
    stub_name_margins(monkeypatch)
    stub_slot_scores(monkeypatch, lambda _: False, image_logit=20.0)
    return load_records(SHOP_CSV)


def test_reason_cases_cover_every_code():
    assert REASON_CASES.keys() | SEPARATELY_TESTED_CODES == set(ReasonCode)


@pytest.mark.parametrize("code", REASON_CASES)
def test_reason_case_returns_its_code(shop_model, ask_scripted, code):
    expected, question, arguments = REASON_CASES[code]
    answer = ask_scripted(shop_model, question, **arguments)
    assert (answer.reason_code, answer.question) == (code, question)
    assert expected in (None, answer.answer)
    assert answer.basis == {None: "photo", "unknown": "unknown"}.get(expected, "facts")
    assert bool(answer.facts) == (answer.basis == "facts")
    assert answer.reason or answer.basis != "unknown"
    assert 0 <= answer.confidence <= 1


def test_general_fact_answers_when_records_are_loaded(
    load_records, ask_scripted, tmp_path, monkeypatch
):
    (starter_path := tmp_path / "starter.csv").write_text(
        "subject,relation,object\ncow,eats,grass\n"
    )
    monkeypatch.setattr("vkmn.models.manifest.STARTER_FACTS", starter_path)
    stub_name_margins(monkeypatch)
    stub_slot_scores(monkeypatch, lambda _: True, image_logit=-20.0)
    model = load_records(SHOP_CSV, bundled_facts=True)
    answer = ask_scripted(model, "What does the cow eat?", IMAGE, scope=Scope.GENERAL)
    assert (answer.answer, answer.reason_code) == ("grass", ReasonCode.GENERAL_FACT)
    assert [fact.subject for fact in answer.considered] == ["cow"]


def test_question_without_image_or_record_is_unknown(load_tiny_model):
    answer = load_tiny_model().ask(None, "Who made this?")
    assert (answer.answer, answer.reason_code) == ("unknown", ReasonCode.NO_FACT)


def test_question_without_image_runs_no_image_encoder(shop_model, ask_scripted, monkeypatch):
    monkeypatch.setattr(shop_model.preprocessor.encoders.image_contexts, "get_context", pytest.fail)
    answer = ask_scripted(shop_model, "Who made this?", thing="Bowl")
    assert (answer.answer, answer.facts[0].source, answer.seen) == ("Reed", "facts.csv:3", [])
    assert (
        ask_scripted(shop_model, "What colour is it?", thing="Bowl", scope=Scope.VISIBLE).answer
        == "unknown"
    )


def test_unreadable_image_is_rejected_even_if_record_answers(shop_model, ask_scripted):
    with pytest.raises(VkmnError, match="not a supported image"):
        ask_scripted(shop_model, "Who made S-1?", b"not a photo")


def test_only_visible_scope_is_answered_from_image(shop_model, ask_scripted):
    for thing in ("S-1", None):
        answer = ask_scripted(
            shop_model, "Does it contain lead?", IMAGE, thing=thing, scope=Scope.SPECIFIC
        )
        assert (answer.answer, answer.reason_code) == ("unknown", ReasonCode.NO_COLUMN)
        assert (
            ask_scripted(shop_model, "Is it red?", IMAGE, thing=thing, scope=Scope.VISIBLE).basis
            == "photo"
        )
    assert (
        ask_scripted(shop_model, "Is it toxic?", IMAGE, thing="S-1", scope=Scope.GENERAL).answer
        == "unknown"
    )


def test_cell_takes_precedence_over_image(load_records, ask_scripted):
    model = load_records("name,colour\nMug,celadon\n")
    assert ask_scripted(model, "What colour is it?", IMAGE, scope=Scope.VISIBLE).answer == "celadon"


def test_non_english_question_is_answered_from_record(shop_model, ask_scripted):
    script = {"is_english": False, "relevance": {"origin": RELEVANT_LOGIT}}
    assert (
        ask_scripted(shop_model, "Woher kommt das?", IMAGE, thing="S-1", **script).answer == "Wales"
    )


def test_compound_question_answers_both_parts(shop_model, ask_scripted):
    operators = {"price": Operator.GT}
    script = {"tags": SEPARATOR_TAGS, "operator": operators, "operands": ["20"]}
    answer = ask_scripted(shop_model, "Who made S-1 and is its price over 20?", **script)
    assert (answer.answer, answer.operation) == ("Holt; no", "price 12 > 20")
    assert [fact.relation for fact in answer.facts] == ["maker", "price"]


def test_unanswered_part_is_reported(shop_model, ask_scripted):
    answer = ask_scripted(
        shop_model, "What is the origin and who made it?", thing="S-2", tags=SEPARATOR_TAGS
    )
    assert (answer.answer, answer.reason) == (
        "unknown; Reed",
        "your facts give no 'origin' for Bowl",
    )


def test_one_part_can_be_answered_from_image(shop_model, ask_scripted):
    script = {"thing": "S-1", "tags": SEPARATOR_TAGS, "scope": Scope.VISIBLE}
    answer = ask_scripted(shop_model, "Who made it and what colour is it?", IMAGE, **script)
    assert answer.answer.startswith("Holt; ")
    assert answer.reason.endswith("is from the photo")


def test_parts_about_different_things_cite_both(shop_model, ask_scripted):
    assert (
        ask_scripted(shop_model, "Who made S-1 and who made S-2?", tags=SEPARATOR_TAGS).answer
        == "Holt; Reed"
    )
    answer = ask_scripted(shop_model, "Who made S-1 and who made S-3?", tags=SEPARATOR_TAGS)
    assert [fact.id for fact in answer.facts] == ["S-1", "S-3"]


def test_conjunction_in_name_does_not_split_question(load_records, ask_scripted):
    model = load_records("name,maker\nSalt and Pepper,Holt\nSalt,Reed\nPepper,Ono\n")
    assert ask_scripted(model, "Who made Salt and Pepper?", tags=SEPARATOR_TAGS).answer == "Holt"


def test_ask_many_preserves_order(shop_model, scripted_reader):
    scripted_reader.set_script(scope=Scope.VISIBLE)
    questions = ["Is it red?", "Who made S-1?", "Is it blue?", "Who made S-2?"]
    answers = shop_model.ask_many(IMAGE, questions, [["no"], [], ["yes"], []])
    assert [answer.answer for answer in answers] == ["no", "Holt", "yes", "Reed"]


def test_choice_keeps_its_spelling(shop_model, ask_scripted):
    answer = ask_scripted(shop_model, "Who made S-1?", choices=["Reed", "HOLT"])
    assert (answer.values, answer.facts[0].object) == (["HOLT"], "Holt")


@pytest.mark.parametrize(("value", "choice"), [("B+", "B-"), ("-5", "5"), ("1.5", "5.1")])
def test_different_value_matches_no_choice(load_records, ask_scripted, value, choice):
    model = load_records(f"name,grade\nMug,{value}\n")
    assert (
        ask_scripted(model, "Which grade?", thing="Mug", choices=[choice, "other"]).answer
        == "unknown"
    )


def test_min_confidence_removes_answer_and_citation(load_records, ask_scripted):
    model = load_records(SHOP_CSV, min_confidence=0.9)
    assert ask_scripted(model, "Who made S-1?", relevance={"maker": 3.0}).answer == "Holt"
    answer = ask_scripted(model, "Who made S-1?", relevance={"maker": 1.0})
    assert (answer.values, answer.reason_code) == (["unknown"], ReasonCode.LOW_CONFIDENCE)
    assert (answer.facts, answer.alternatives[0].answer) == ([], "Holt")
    assert answer.confidence == pytest.approx(0.731, abs=1e-3)


def test_facts_only_keeps_answers_from_records(load_records, ask_scripted):
    model = load_records(SHOP_CSV, facts_only=True)
    assert ask_scripted(model, "Who made S-1?", IMAGE).answer == "Holt"
    assert ask_scripted(model, "Is S-1 red?", IMAGE, scope=Scope.VISIBLE).answer == "unknown"


def test_edits_apply_to_next_question(load_tiny_model, ask_scripted):
    model = load_tiny_model()
    model.knowledge.add("mug", "maker", "Holt")
    assert ask_scripted(model, "Which glaze has the mug?").reason_code == ReasonCode.NO_COLUMN
    model.knowledge.add("mug", "glaze", "ash")
    model.knowledge.add("urn", "glaze", "tin")
    assert ask_scripted(model, "Which glaze has the mug?").answer == "ash"
    assert ask_scripted(model, "Which glaze has the urn?").answer == "tin"
    model.knowledge.remove("mug", "glaze")
    assert ask_scripted(model, "Which glaze has the mug?").reason_code == ReasonCode.BLANK_CELL
