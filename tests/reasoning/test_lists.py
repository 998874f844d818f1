import pytest

from vkmn.reasoning.values.lists import is_empty_list, is_placeholder, split_items


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("milk, soy; egg | nuts/fish\nrye and oats", "milk+soy+egg+nuts+fish+rye+oats"),
        ("red, white, and blue", "red+white+blue"),
        ("flour (wheat, rye and oats), salt", "flour (wheat, rye and oats)+salt"),
        ("1,000 ml, 1/2 cup", "1,000 ml+1/2 cup"),
        ("sand, almond,", "sand+almond"),
        ("n/a", "n/a"),
        ("", ""),
    ],
)
def test_split_items_splits_at_top_level_separators(cell, expected):
    assert "+".join(split_items(cell)) == expected


@pytest.mark.parametrize("cell", ["none", "None.", "no allergens", "No known allergens", "keine"])
def test_empty_list_is_not_placeholder(cell):
    assert is_empty_list(cell)
    assert not is_placeholder(cell)


@pytest.mark.parametrize("cell", ["", "n/a", "N/A", "-", "?", "unknown", "TBC", "date not known"])
def test_placeholder_is_not_empty_list(cell):
    assert is_placeholder(cell)
    assert not is_empty_list(cell)


@pytest.mark.parametrize("cell", ["no nuts", "no added sugar", "milk", "0", "none except milk"])
def test_value_is_neither_placeholder_nor_empty_list(cell):
    assert not is_placeholder(cell)
    assert not is_empty_list(cell)
