"""List cells, empty lists and placeholders."""

import re

_TOKEN = re.compile(
    r"(?P<open>[(\[{])|(?P<close>[)\]}])|\b(?:n/a|w/o?)(?!\w)|https?://[^\s,;|]+"
    r"|(?P<separator>[;|\n•]|(?<!\d)[,/]|[,/](?!\d)|(?<!\S)(?:and/or|and)(?!\S))",
    re.IGNORECASE,
)
_PLACEHOLDER = re.compile(
    r"[-–—_?.\s]*|#?n[/.]a|na|nan|null|tb[acd]|todo|unknown|unspecified|undated|n\.d|no (?:data"
    r"|date|info|information)|(?:date )?(?:unknown|not (?:known|available|applicable|specified"
    r"|stated|recorded))|to be (?:confirmed|announced|decided|determined)|#(?:ref|value|div/0)!"
)
_EMPTY_LIST = re.compile(
    r"(?:none|nil|nothing|keine?|aucune?|ningun[oa]|nessun[oa]|nenhuma?|geen|inga|ingen)"
    r"(?: known| declared| listed)?|\[\]"
)
_NEGATED_NOUN = re.compile(r"(?:contains )?no (?:known |declared |listed )?([a-z ]+?)s?")
# "no nuts" excludes one item only, so the noun must name the whole list.
_LIST_NOUNS = {"allergen", "allergie", "additive", "item", "tag", "extra", "accessorie", "warning"}


def split_items(cell: str) -> list[str]:
    """Split `cell` at separators that are outside brackets and numbers."""
    items, start, depth = [], 0, 0
    for token in _TOKEN.finditer(cell):
        if token["open"]:
            depth += 1
        elif token["close"]:
            depth = max(depth - 1, 0)
        elif token["separator"] and not depth:
            items.append(cell[start : token.start()])
            start = token.end()
    items.append(cell[start:])
    return [item.strip() for item in items if item.strip()]


def is_placeholder(cell: str) -> bool:
    """Return whether `cell` is blank or marks a missing value."""
    return _PLACEHOLDER.fullmatch(cell.casefold().strip(" \t\r\n.?()")) is not None


def is_empty_list(cell: str, heading: str = "") -> bool:
    """Return whether `cell` states that there are no items; "no <heading>" also counts."""
    text = cell.casefold().strip(" \t\r\n.!()")
    if is_placeholder(cell):
        return False
    if negation := _NEGATED_NOUN.fullmatch(text):
        return negation[1] in _LIST_NOUNS or negation[1] == heading.casefold().removesuffix("s")
    return _EMPTY_LIST.fullmatch(text) is not None
