"""Boolean cells."""

from vkmn.reasoning.values.columns import Column

_CHECK_MARKS = set("✓✔☑✅√🗸")
_UNAMBIGUOUS_FLAGS = {"yes": True, "true": True, "no": False, "false": False}
_UNAMBIGUOUS_FLAGS |= dict.fromkeys(_CHECK_MARKS, True) | dict.fromkeys("✗✘❌☐", False)
_TRUE_WORDS = "y t 1 1.0 x on ja j oui sí si sì sim tak ano da да kyllä evet wahr vrai sant 是 はい"
_FALSE_WORDS = "n f 0 0.0 off nein nee nej nei non não nie ne нет ei hayır falsch faux 否 いいえ"
_FLAGS = (
    _UNAMBIGUOUS_FLAGS
    | dict.fromkeys([*_TRUE_WORDS.split(), "verdadero", "vero", "waar"], True)
    | dict.fromkeys([*_FALSE_WORDS.split(), "falso", "falskt", "onwaar"], False)
)


def _normalize_flag(text: str) -> str:
    return text.casefold().strip(" \t\r\n\xa0.!\ufe0f")


def parse_flag(cell: str, column: Column) -> bool | None:
    """Return the Boolean value of `cell`, or None if it is not a flag in `column`."""
    text = _normalize_flag(cell)
    if text in _UNAMBIGUOUS_FLAGS or text not in _FLAGS:
        return _UNAMBIGUOUS_FLAGS.get(text)
    values = {text, *map(_normalize_flag, column.list_values())}
    # "N" may be a compass point and "F" a sex, so most of the column must be flags.
    if 2 * len(values & _FLAGS.keys()) <= len(values) or (text == "f" and "m" in values):
        return None
    if text != "x" or len(values) == 1:
        return _FLAGS[text]
    # "x" is a check mark in some columns and a cross in others.
    has_false = any(_FLAGS.get(value) is False for value in values)
    if values & _CHECK_MARKS:
        return False if values - _CHECK_MARKS == {"x"} else None
    return True if has_false else None
