import pytest

from vkmn.reasoning.comparison import Column
from vkmn.reasoning.membership import Membership, classify_membership, get_item_key


def classify_operand(operand, value, heading="allergens", other_values=()):
    return classify_membership(operand, value, Column(heading, (value, *other_values)))


@pytest.mark.parametrize(
    ("operand", "value"),
    [
        ("nuts", "nuts"),
        ("nut", "Milk, Nuts"),
        ("any eggs", "milk; egg; soy"),
        ("sesame seeds", "wheat | sesame seed"),
        ("soy", "milk and soy"),
        ("milk", "milk. May contain nuts"),
        ("milk", "milk, no nuts"),
    ],
)
def test_unqualified_item_is_listed(operand, value):
    assert classify_operand(operand, value) is Membership.LISTED


@pytest.mark.parametrize(
    ("operand", "value"),
    [
        ("nuts", "coconut"),
        ("milk", "coconut milk"),
        ("nuts", "no nuts"),
        ("nuts", "nut-free"),
        ("nuts", "milk, nut free"),
        ("soy", "free from nuts, soy"),
        ("nuts", "without eggs or nuts"),
        ("gluten", "gluten and dairy free"),
        ("", "milk"),
    ],
)
def test_substring_or_negated_item_is_not_listed(operand, value):
    assert classify_operand(operand, value) is not Membership.LISTED


@pytest.mark.parametrize(("operand", "value"), [("B+", "B-"), ("C", "C++"), ("1.5", "5.1")])
def test_signs_and_digit_order_distinguish_codes(operand, value):
    assert classify_operand(operand, value, "grade") is not Membership.LISTED


@pytest.mark.parametrize(
    ("value", "heading"),
    [
        ("may contain nuts", "allergens"),
        ("Milk. May contain soy, nuts", "allergens"),
        ("milk, traces of nuts", "allergens"),
        ("nuts (traces)", "allergens"),
        ("Spuren von Nüssen", "allergens"),
        ("nuts", "may contain"),
        ("nuts", "mayContain"),
        ("nuts", "free from"),
    ],
)
def test_hedge_in_cell_or_heading_is_detected(value, heading):
    assert classify_operand("nuts", value, heading, ["nuts"]) is Membership.HEDGED


def test_month_may_is_not_hedge():
    assert classify_operand("May 2020", "May 2020", "edition") is Membership.LISTED


@pytest.mark.parametrize("value", ["none", "None declared", "no allergens"])
def test_empty_list_is_detected(value):
    assert classify_operand("nuts", value) is Membership.EMPTY_LIST


def test_absent_operand_is_evidence_only_if_column_lists_it():
    assert classify_operand("quince", "milk") is Membership.UNDETERMINED
    assert (
        classify_operand("quince", "milk", other_values=["soy, quince"]) is Membership.OTHER_VALUE
    )


def test_lexicon_relates_categories_and_members():
    assert classify_operand("dairy", "sugar, butter") is Membership.LISTED
    assert classify_operand("nuts", "milk") is Membership.OTHER_VALUE
    assert classify_operand("dairy", "coconut milk") is Membership.OTHER_VALUE
    assert classify_operand("almonds", "nuts") is Membership.UNDETERMINED
    assert (
        classify_operand("milk", "butter biscuit", other_values=["milk"]) is Membership.UNDETERMINED
    )


def test_other_name_excludes_partial_names():
    assert classify_operand("Eva Lind", "Jon Berg", "artist", ["Eva Lind"]) is Membership.OTHER_NAME
    assert classify_operand("K12", "K13", "shelf") is Membership.OTHER_NAME
    assert classify_operand("Berg", "Jon Berg", "artist", ["Berg"]) is Membership.UNDETERMINED


def test_item_key_ignores_article_plural_and_heading():
    assert get_item_key("the Rooms 5", "room") == get_item_key("5")
    assert get_item_key("room", "room") == get_item_key("rooms")
