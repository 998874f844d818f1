"""Yes-or-no questions on a record, with the scripted reader."""

import model_fixtures
import numpy as np
import pytest
from scripted_reader import RELEVANT_LOGIT

from vkmn.reasoning.labels import Scope, Verdict
from vkmn.reasoning.operators import Operator
from vkmn.retrieval.records.addressing import CellAddresser

SHOP_CSV = """id,name,price,stock,organic,weight,allergens,notes
S-1,Oat Bar,1.20,0,yes,45 g,"oats, milk",
S-2,Fudge,13.50,14,no,1.2 kg,"milk, nuts",
S-3,Flapjack,2.40,3,yes,90 g,may contain nuts,
S-4,Toffee,,8,no,200 g,milk,May contain nuts
S-5,Sorbet,4.00,2,yes,500 g,none,
"""
ALLERGENS_RELEVANCE = {"allergens": RELEVANT_LOGIT}


@pytest.fixture
def shop_model(load_records):
    return load_records(SHOP_CSV)


def get_citations(answer):
    return [(fact.id, fact.relation, fact.object) for fact in answer.facts]


def test_flag_and_negation_are_computed(shop_model, ask_scripted):
    cases = [
        ("Is this organic?", Operator.TRUE, "S-1", "yes", "yes"),
        ("Is this organic?", Operator.TRUE, "S-2", "no", "no"),
        ("Is this non-organic?", Operator.FALSE, "S-1", "no", "yes"),
        ("Is this non-organic?", Operator.FALSE, "S-2", "yes", "no"),
    ]
    for question, operator, thing, expected, cell in cases:
        answer = ask_scripted(shop_model, question, thing=thing, operator=operator)
        assert (answer.answer, answer.reason_code) == (expected, "computed")
        assert get_citations(answer) == [(thing, "organic", cell)]


def test_zero_stock_is_not_in_stock(shop_model, ask_scripted):
    answer = ask_scripted(shop_model, "Is it in stock?", thing="S-1", operator=Operator.TRUE)
    assert (answer.answer, answer.operation) == ("no", "stock 0 > 0")
    assert (
        ask_scripted(shop_model, "Is it out of stock?", thing="S-1", operator=Operator.FALSE).answer
        == "yes"
    )
    assert (
        ask_scripted(shop_model, "Is it in stock?", thing="S-2", operator=Operator.TRUE).answer
        == "yes"
    )
    assert ask_scripted(shop_model, "How much stock is there?", thing="S-1").answer == "0"


def test_comparison_reports_operation(shop_model, ask_scripted):
    answer = ask_scripted(
        shop_model, "Is the price under 20?", thing="S-2", operator=Operator.LT, operands=["20"]
    )
    assert (answer.answer, answer.operation) == ("yes", "price 13.50 < 20")
    assert get_citations(answer) == [("S-2", "price", "13.50")]
    cases = [
        ("Is the price over 20?", Operator.GT, ["20"], "no"),
        ("Is the price at most 13.50?", Operator.LE, ["13.50"], "yes"),
        ("Is the price between 5 and 10?", Operator.BETWEEN, ["5", "10"], "no"),
        ("Is the weight over 900 g?", Operator.GT, ["900 g"], "yes"),
    ]
    for question, operator, operands, expected in cases:
        answer = ask_scripted(
            shop_model, question, thing="S-2", operator=operator, operands=operands
        )
        assert answer.answer == expected, question


def test_comparison_with_another_thing_cites_both_cells(shop_model, ask_scripted):
    script = {"thing": "S-1", "operator": Operator.LT, "operands": ["Fudge", "Toffee"]}
    answer = ask_scripted(shop_model, "Is its price lower than Fudge?", **script)
    assert answer.answer == "yes"
    assert get_citations(answer) == [("S-1", "price", "1.20"), ("S-2", "price", "13.50")]
    answer = ask_scripted(shop_model, "Is its price lower than Toffee?", **script)
    assert (answer.answer, answer.reason_code) == ("1.20", "cell_not_decisive")


def test_compared_thing_name_addresses_no_column(load_records, ask_scripted):
    model = load_records("name,price,length\nMug,12,9\nFull Length Mirror,80,5\n")
    script = {"operator": Operator.LT, "operands": ["Full Length Mirror"]}
    answer = ask_scripted(
        model, "Is its price lower than Full Length Mirror?", thing="Mug", **script
    )
    assert (answer.answer, answer.operation) == ("yes", "price 12 < 80")


def test_condition_on_blank_cell_is_unknown(shop_model, ask_scripted):
    answer = ask_scripted(
        shop_model, "Is the price under 20?", thing="S-4", operator=Operator.LT, operands=["20"]
    )
    assert (answer.answer, answer.reason_code, answer.facts) == ("unknown", "blank_cell", [])


def test_undecided_flag_is_returned_with_heading(shop_model, ask_scripted):
    answer = ask_scripted(shop_model, "Was it organic before?", thing="S-1", operator=Operator.PAST)
    assert (answer.answer, answer.reason_code) == ("organic: yes", "cell_not_decisive")


def ask_about_nuts(ask_scripted, model, thing, operator, verdict, **options):
    question = "Does it contain nuts?" if operator is Operator.IS else "Is it free of nuts?"
    script = {"operator": operator, "verdict": verdict, "relevance": ALLERGENS_RELEVANCE}
    return ask_scripted(model, question, thing=thing, operands=["nuts"], **script, **options)


def test_membership_and_negation_are_computed(shop_model, ask_scripted):
    for thing, has_nuts in {"S-1": False, "S-2": True, "S-5": False}.items():
        for operator, expected in {Operator.IS: has_nuts, Operator.IS_NOT: not has_nuts}.items():
            verdict = Verdict.YES if expected else Verdict.NO
            answer = ask_about_nuts(ask_scripted, shop_model, thing, operator, verdict)
            assert (answer.answer, answer.reason_code) == (verdict.value, "computed")
            assert [citation[:2] for citation in get_citations(answer)] == [(thing, "allergens")]


def test_disjunctive_question_returns_cell(shop_model, ask_scripted):
    script = {"operator": Operator.IS, "verdict": Verdict.YES, "relevance": ALLERGENS_RELEVANCE}
    script |= {"thing": "S-1", "operands": ["oats"]}
    assert ask_scripted(shop_model, "Is it oats or rye?", **script).answer == "oats, milk"
    assert ask_scripted(shop_model, "Is it oats or not?", **script).answer == "yes"


def test_category_member_overrides_verdict(load_records, ask_scripted):
    model = load_records(SHOP_CSV.replace("milk, nuts", "milk, hazelnuts"))
    assert ask_about_nuts(ask_scripted, model, "S-2", Operator.IS, Verdict.NO).answer == "yes"


def test_verdict_contradicting_list_returns_cell(shop_model, ask_scripted):
    answer = ask_about_nuts(ask_scripted, shop_model, "S-2", Operator.IS, Verdict.NO)
    assert (answer.answer, answer.reason_code) == ("milk, nuts", "cell_not_decisive")


def test_qualified_value_is_never_yes_or_no(shop_model, ask_scripted):
    options = {"photo": model_fixtures.create_image(0), "scope": Scope.VISIBLE}
    for operator in (Operator.IS, Operator.IS_NOT, Operator.TRUE, Operator.FALSE):
        for verdict in Verdict:
            answer = ask_about_nuts(ask_scripted, shop_model, "S-3", operator, verdict, **options)
            assert (answer.answer, answer.reason_code) == ("may contain nuts", "cell_not_decisive")
            answer = ask_about_nuts(
                ask_scripted, shop_model, "S-3", operator, verdict, choices=["yes", "no"]
            )
            assert answer.answer == "unknown"


@pytest.mark.parametrize(
    ("operator", "verdict"), [(Operator.IS, Verdict.NO), (Operator.IS_NOT, Verdict.YES)]
)
def test_another_cell_contradicts_absence(shop_model, ask_scripted, operator, verdict):
    answer = ask_about_nuts(ask_scripted, shop_model, "S-4", operator, verdict)
    assert (answer.values, answer.operation) == (["May contain nuts", "milk"], "")
    assert {fact.relation for fact in answer.facts} == {"notes", "allergens"}


def test_qualified_hyponym_contradicts_absence(load_records, ask_scripted):
    model = load_records(SHOP_CSV.replace("May contain nuts", "May contain hazelnuts"))
    answer = ask_about_nuts(ask_scripted, model, "S-4", Operator.IS, {"allergens": Verdict.NO})
    assert "May contain hazelnuts" in answer.values


def test_cell_outside_shortlist_contradicts_absence(load_records, ask_scripted, monkeypatch):
    def compute_logits(_, cells):
        return np.array(
            [{"allergens": 9.0, "notes": -9.0}.get(cell.heading, 0.0) for cell in cells]
        )

    monkeypatch.setattr(CellAddresser, "_compute_match_logits", compute_logits)
    header, *rows = SHOP_CSV.splitlines()
    header += "".join(f",extra {number}" for number in range(30))
    model = load_records("\n".join([header, *(row + ",filler" * 30 for row in rows)]))
    answer = ask_about_nuts(ask_scripted, model, "S-4", Operator.IS, Verdict.NO)
    assert "May contain nuts" in answer.values


def test_tied_columns_give_result_only_if_they_agree(load_records, ask_scripted):
    model = load_records("name,price,cost\nMug,12,7\n")
    script = {"thing": "Mug", "operator": Operator.LT, "operands": ["20", "10"]}
    script["relevance"] = {"price": RELEVANT_LOGIT, "cost": RELEVANT_LOGIT}
    assert ask_scripted(model, "Is it under 20?", **script).answer == "yes"
    answer = ask_scripted(model, "Is it under 10?", **script)
    assert (answer.values, answer.reason_code) == (["12", "7"], "ambiguous_column")
