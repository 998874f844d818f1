import pytest

from vkmn.server.wording import remove_command_hints


@pytest.mark.parametrize(
    ("message", "expected_message"),
    [
        ("There is no thing 'x'. `vkmn kb things` lists them.", "There is no thing 'x'."),
        ("2 are called 'x'; `vkmn kb things` lists them.", "2 are called 'x'."),
        ("No photo. Correct it, or give a directory with --images.", "No photo. Correct it."),
        ("No photo. Use --images, or correct 'a'.", "No photo. Correct 'a'."),
        ("Unclear. Set --encoding NAME.", "Unclear. Set the Encoding option."),
        ("Choose with `vkmn kb add --sheet NAME`.", "Choose with the list of sheets."),
        ("Use --layout rows or --layout triples.", "Use the Layout option."),
        ("'a. --b' is odd. Use --images 'c'. Fix 'd'.", "'a. --b' is odd. Fix 'd'."),
        ("Mining needs spaCy. Run: pip install 'vkmn[paper]'", "Mining needs spaCy."),
        ("a--b.csv: the thing's name is '--skip'.", "a--b.csv: the thing's name is '--skip'."),
    ],
)
def test_command_hints_are_removed_and_user_text_is_kept(message, expected_message):
    assert remove_command_hints(message) == expected_message
