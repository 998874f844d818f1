import pytest

from vkmn.inputs.text import compute_answer_key, is_same_answer


@pytest.mark.parametrize(
    ("first", "second"),
    [("10 m", "10 ms"), ("10m", "10ms"), ("AB", "ABS"), ("ab", "ABS"), ("gp", "gps")],
)
def test_short_symbols_with_a_final_s_have_distinct_keys(first, second):
    assert compute_answer_key(first) != compute_answer_key(second)
    assert not is_same_answer(first, second)


@pytest.mark.parametrize(("first", "second"), [("HTTP", "HTTPS"), ("Mary", "Marie")])
def test_distinct_acronyms_and_names_are_different_answers(first, second):
    assert not is_same_answer(first, second)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("a dog", "Dogs"),
        ("DOGS", "dog"),
        ("bus", "buses"),
        ("gas", "gases"),
        ("TV", "TVs"),
        ("5 lb", "5 lbs"),
        ("10 minute", "10 minutes"),
        ("MAN", "MEN"),
        ("ABS", "abs"),
    ],
)
def test_number_and_case_variants_are_the_same_answer(first, second):
    assert compute_answer_key(first) == compute_answer_key(second)
    assert is_same_answer(first, second)
    assert is_same_answer(second, first)
