"""Detecting whether a table's first row is a header or a triple.

`animal, diet, habitat` and `mug, maker, Amber` have the same shape, so the data rows and a few
English word lists decide. A false rejection costs the user one edit, whereas a false acceptance
imports wrong facts, so ambiguous tables are rejected.
"""

import re

from vkmn.inputs.tables import Table
from vkmn.inputs.text import normalize_relation, normalize_text, strip_plural_suffix, tokenize_words


def _build_vocabulary(text: str) -> frozenset[str]:
    return frozenset(map(strip_plural_suffix, text.split()))


# Nouns that are typical headings or relations, and rarely values.
_PROPERTY_NOUNS = _build_vocabulary("""
    address age aisle allergen amount area artist author availability average behavior behaviour
    brand breed calories capacity capital care category city class climate code color colour
    comment condition continent cost count country creator cuisine currency date department depth
    description designer diameter diet difficulty dimensions director duration era expiry family
    feature finish flavor flavour founder frequency function genre genus glaze grade group habitat
    height id image ingredient instructions inventor kind label language length level lifespan
    location main maker manufacturer material model name nationality native note number occupation
    origin owner pattern period photo population position predator prey price producer publisher
    purpose quantity range rating region role season serial shape size sku sound source speed status
    stock storage style subject supplier taste temperament temperature texture title toxicity type
    unit usage use value variety vendor version vintage voltage volume warranty watering weight
    width wingspan year
""")
# These are also common values (`fish, habitat, water`), so they count as headings only when the
# first heading is a category.
_AMBIGUOUS_PROPERTY_NOUNS = _build_vocabulary(
    "food fuel home light power room shelf soil sun sunlight water"
)
_CATEGORY_NOUNS = _build_vocabulary("""
    album animal appliance artwork book crop device film flower herb item movie painting pet plant
    product song species thing tool toy tree vehicle wine
""")
_RELATION_VERBS = frozenset(
    """are can carries causes contains costs desires does eats had has have holds is likes
    lives made makes means measures needs owns plays produces requires shows uses wants was wears
    weighs were
    """.split()  # noqa: SIM905
)
_RELATION_FIRST_WORDS = frozenset(["at", "has", "is"])
_RELATION_LAST_WORDS = frozenset(
    ["as", "at", "by", "for", "from", "in", "of", "on", "than", "to", "with"]
)
_UNIT_PATTERN = re.compile(r"\(.*\)|\[.*\]")
_DIGIT_PATTERN = re.compile(r"\d")
_NUMBER_PATTERN = re.compile(r"\W*\d")
# A table of triples rarely has this many rows with all subjects distinct and no other evidence.
_MIN_DISTINCT_SUBJECTS = 5


def get_header_rejection_reason(table: Table, has_known_heading: bool) -> str:
    """Return why the first row may not be a header, or "" if it is one.

    `has_known_heading` is whether the row has a typical name or id heading.
    """
    if not table.rows:
        return "no row follows it"
    if len(table.columns) < 3:
        return ""
    first, middle, third = table.columns[:3]
    subjects = [normalize_text(row.cells[0]) for row in table.rows]
    middle_cells = [row.cells[1] for row in table.rows if row.cells[1]]
    for cell, column_values in (middle, map(normalize_text, middle_cells)), (first, subjects):
        if cell and normalize_text(cell) in column_values:
            return f"{cell[:40]!r} recurs in its column"
    relations = [cell for cell in middle_cells if is_property_heading(cell)]
    are_relations = 3 * len(relations) >= len(middle_cells) > 0
    if are_relations and (len(table.columns) == 3 or not is_property_heading(third)):
        return f"the second column holds relations, such as {relations[0][:40]!r}"
    if len(table.columns) > 3:
        return ""
    if _is_value(third, middle):
        return f"{third[:40]!r} looks like a value"
    is_middle_numeric = 2 * sum(1 for cell in middle_cells if _NUMBER_PATTERN.match(cell)) > len(
        middle_cells
    )
    has_distinct_subjects = len(set(subjects)) == len(subjects) >= _MIN_DISTINCT_SUBJECTS
    # A verb in the middle suggests a triple, so both weak signals are then required.
    is_likely_header = (
        (has_known_heading and has_distinct_subjects)
        if _is_verb_phrase(middle)
        else (has_known_heading or has_distinct_subjects)
    )
    if is_middle_numeric or is_likely_header or _are_headings(first, middle, third):
        return ""
    return "nothing in the rows distinguishes a header from a fact"


def is_category_heading(heading: str) -> bool:
    """Return whether `heading` is a category of things, such as `animal` or `plant`."""
    return _is_in_vocabulary(heading, _CATEGORY_NOUNS)


def is_property_heading(heading: str) -> bool:
    """Return whether `heading` is a property, such as `price` or `made by`."""
    return _is_verb_phrase(heading) or _is_in_vocabulary(heading, _PROPERTY_NOUNS)


def _are_headings(first: str, middle: str, third: str) -> bool:
    is_category = is_category_heading(first)
    nouns = _PROPERTY_NOUNS | _AMBIGUOUS_PROPERTY_NOUNS if is_category else _PROPERTY_NOUNS
    if _is_verb_phrase(middle):  # `animal, eats, lives in`, but not `ruler, measures, length`
        return _is_verb_phrase(third) or (is_category and _is_in_vocabulary(third, _PROPERTY_NOUNS))
    return _is_in_vocabulary(middle, nouns) and (
        _is_in_vocabulary(third, nouns) or _is_verb_phrase(third)
    )


def _is_value(cell: str, neighbor: str) -> bool:
    """Return whether `cell` looks like a value: `12.50`, or `Amber` beside lowercase `maker`."""
    is_name = cell[:1].isupper() and not cell.isupper() and neighbor.islower()
    return (
        is_name or bool(_DIGIT_PATTERN.search(_UNIT_PATTERN.sub("", cell)))
    ) and not is_property_heading(cell)


def _is_verb_phrase(cell: str) -> bool:
    """Return whether `cell` is like `eats`, `is a` or `AtLocation`; not `holds tea` or `12 in`."""
    words = tokenize_words(normalize_relation(cell))
    if not 0 < len(words) <= 4 or _NUMBER_PATTERN.match(cell):
        return False
    if len(words) == 1:
        return words[0] in _RELATION_VERBS
    return words[-1] in _RELATION_LAST_WORDS or (
        len(words) == 2 and words[0] in _RELATION_FIRST_WORDS
    )


def _is_in_vocabulary(cell: str, vocabulary: frozenset[str]) -> bool:
    words = tokenize_words(normalize_relation(_UNIT_PATTERN.sub("", cell)))
    return bool(words) and vocabulary.issuperset(map(strip_plural_suffix, words))
