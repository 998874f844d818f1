"""Selection of a record's cell, with scripted relevance logits."""

import model_fixtures
import pytest
from scripted_reader import RELEVANT_LOGIT

from vkmn.reasoning.labels import Intent, Tag
from vkmn.reasoning.operators import Operator

SHOP = "name,price,cost,origin\nMug,12,7,Wales\nBowl,,9,\nJug,15,15,Peru\n"
PRODUCTS = "name,maker\nMug,Holt\nBowl,Reed\n"


@pytest.fixture
def shop_model(load_records):
    return load_records(SHOP)


def test_top_column_answers_and_second_is_alternative(shop_model, ask_scripted):
    answer = ask_scripted(
        shop_model, "How much is it?", thing="Mug", relevance={"price": 9.0, "cost": 7.0}
    )
    assert (answer.values, [fact.relation for fact in answer.facts]) == (["12"], ["price"])
    assert answer.confidence == pytest.approx(0.881, abs=1e-3)
    assert [alternative.answer for alternative in answer.alternatives] == ["7"]


def test_tied_columns_are_both_returned_unless_values_are_equal(shop_model, ask_scripted):
    relevance = {"price": 9.0, "cost": 8.8}
    answer = ask_scripted(shop_model, "How much is it?", thing="Mug", relevance=relevance)
    assert (answer.values, answer.reason) == (["12", "7"], "'price' and 'cost' both fit")
    assert answer.confidence < 0.6
    answer = ask_scripted(shop_model, "How much is it?", thing="Jug", relevance=relevance)
    assert (answer.values, answer.reason_code) == (["15"], "cell_value")
    assert answer.confidence == pytest.approx(1, abs=1e-3)


def test_top_column_must_outscore_no_column(shop_model, ask_scripted):
    answer = ask_scripted(shop_model, "How tall is it?", thing="Mug", relevance={"price": -1.0})
    assert (answer.answer, answer.reason_code, answer.facts) == ("unknown", "no_column", [])


def test_condition_favors_column_that_contains_its_item(shop_model, ask_scripted):
    script = {"thing": "Mug", "relevance": {"origin": -0.5}}
    assert (
        ask_scripted(shop_model, "Peru?", operator=Operator.IS, **script).facts[0].relation
        == "origin"
    )
    assert ask_scripted(shop_model, "Chile?", operator=Operator.IS, **script).answer == "unknown"
    assert ask_scripted(shop_model, "How far is Peru?", **script).answer == "unknown"
    tags = {"Peru": Tag.DEMONSTRATIVE_NOUN}
    assert (
        ask_scripted(shop_model, "This Peru?", operator=Operator.IS, tags=tags, **script).answer
        == "unknown"
    )


def test_flag_has_higher_threshold_than_value(load_records, ask_scripted):
    model = load_records("name,boxed,origin\nMug,yes,Wales\n")
    assert ask_scripted(model, "Where?", thing="Mug", relevance={"origin": 0.37}).answer == "Wales"
    script = {"thing": "Mug", "operator": Operator.TRUE}
    assert ask_scripted(model, "Wrapped?", relevance={"boxed": 0.37}, **script).answer == "unknown"
    assert (
        ask_scripted(model, "Wrapped?", relevance={"boxed": 0.5}, **script).answer == "boxed: yes"
    )


def test_cost_penalty_applies_only_to_table_with_price(load_records, ask_scripted, monkeypatch):
    model = load_records(SHOP, "name,unit cost\nKettle,30\n")
    settings = model.reader.settings
    addressing = settings.addressing.model_copy(update={"cost_penalty": 9})
    monkeypatch.setattr(
        model.reader, "settings", settings.model_copy(update={"addressing": addressing})
    )
    relevance = {"price": 3.0, "cost": 6.0, "unit cost": 6.0}
    assert (
        ask_scripted(model, "What does it cost?", thing="Mug", relevance=relevance).answer == "12"
    )
    assert (
        ask_scripted(model, "What does it cost us?", thing="Mug", relevance=relevance).answer == "7"
    )
    assert (
        ask_scripted(model, "What does it cost?", thing="Kettle", relevance=relevance).answer
        == "30"
    )


def test_another_row_does_not_fill_blank_cell(shop_model, ask_scripted):
    answer = ask_scripted(
        shop_model, "What is its origin?", model_fixtures.create_image(0), thing="Bowl"
    )
    assert (answer.answer, answer.reason) == ("unknown", "your facts give no 'origin' for Bowl")
    assert not any([answer.facts, answer.alternatives])
    retrieved_facts = shop_model.spot(None, "What is its origin?", thing="Bowl")
    assert {fact.subject for fact in retrieved_facts} <= {"Bowl"}


def test_similar_column_does_not_fill_blank_cell(shop_model, ask_scripted):
    answer = ask_scripted(
        shop_model, "How much is it?", thing="Bowl", relevance={"price": 9.0, "cost": 7.0}
    )
    assert (answer.answer, answer.reason) == ("unknown", "your facts give no 'price' for Bowl")


def test_synonymous_column_of_another_table_is_not_blank_cell(load_records, ask_scripted):
    model = load_records(PRODUCTS, "name,manufacturer\nKettle,Zeller\n")
    relevance = {"maker": 9.0, "manufacturer": 8.0}
    assert (
        ask_scripted(model, "Who made it?", thing="Kettle", relevance=relevance).answer == "Zeller"
    )


def test_non_english_question_scores_columns_beyond_shortlist(load_records, ask_scripted):
    header, row = (",".join(f"{prefix} {n}" for n in range(54)) for prefix in ("field", "value"))
    model = load_records(f"name,{header}\nMug,{row}\n")
    for number in (0, 27, 53):
        script = {"is_english": False, "relevance": {f"field {number}": RELEVANT_LOGIT}}
        assert (
            ask_scripted(model, "Welches Feld?", thing="Mug", **script).answer == f"value {number}"
        )


def test_chain_cites_both_facts(load_records, ask_scripted):
    model = load_records(PRODUCTS, "name,town,founded\nHolt,Leeds,1901\nReed,,1950\n")
    answer = ask_scripted(model, "Which town is its maker in?", thing="Mug")
    assert answer.answer == "Leeds"
    citations = [(fact.subject, fact.object, fact.source) for fact in answer.facts]
    assert citations == [("Mug", "Holt", "facts.csv:2"), ("Holt", "Leeds", "facts2.csv:2")]
    assert (
        ask_scripted(model, "Which town is its maker in?", thing="Bowl").reason_code == "blank_cell"
    )
    assert ask_scripted(model, "Who made it?", thing="Mug").answer == "Holt"


def test_chain_through_homonyms_with_different_values_returns_unknown(load_records, ask_scripted):
    model = load_records(PRODUCTS, "id,name,town\nM-1,Holt,Leeds\nM-2,Holt,York\n")
    relevance = {"maker > town": RELEVANT_LOGIT}
    answer = ask_scripted(model, "Which town is its maker in?", thing="Mug", relevance=relevance)
    assert answer.answer == "unknown"


def test_record_contains_only_filled_cells(shop_model, ask_scripted):
    answer = ask_scripted(shop_model, "Tell me about the bowl", intent=Intent.RECORD)
    assert (answer.answer, answer.record_of) == ("Bowl (cost: 9)", "Bowl")
    assert [fact.source for fact in answer.facts] == ["facts.csv:3"]


def test_table_of_over_3000_rows_without_id_column_has_records(load_records, ask_scripted):
    rows = "".join(f"part {n},maker {n % 7},{n % 5 or ''}\n" for n in range(3010))
    model = load_records(f"name,maker,stock\n{rows}")
    answer = ask_scripted(model, "Who made part 3008?", names=["part 3008"])
    assert (answer.answer, answer.reason_code) == ("maker 5", "cell_value")
    assert answer.facts[0].source == "facts.csv:3010"
    assert ask_scripted(model, "What is the stock?", thing="part 3005").reason_code == "blank_cell"
    assert (
        ask_scripted(model, "Who made part 4000?", names=["part 4000"]).reason_code
        == "thing_not_found"
    )
