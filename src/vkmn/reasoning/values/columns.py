"""The column context in which a cell is parsed."""

import re
from dataclasses import dataclass

from vkmn.reasoning.values.lists import is_placeholder

MONEY_HEADING = (
    "price|cost|fee|fare|rent|salary|wage|budget|revenue|rrp|msrp|deposit|paid|balance"
    "|preis|prix|precio|prezzo|preço|prijs|pris"
)
COUNT_HEADING = "stock|qty|quantity|count|inventory|amount|total|number of|num|page|score|rating"
MEASURE_HEADINGS = {
    "mass": "weight|mass|gewicht|poids|peso|vikt",
    "length": "length|width|height|depth|diameter|distance|thickness|altitude|elevation",
    "volume": "volume",
    "temperature": "temp|temperature",
    "time": "duration|runtime|time",
}
MEASURE_HEADING = "|".join(MEASURE_HEADINGS.values())


@dataclass(frozen=True)
class Column:
    """A heading and up to 50 distinct cells, to infer type, decimal mark and date order."""

    heading: str
    values: tuple[str, ...]

    def normalize_heading(self) -> str:
        """Return the heading in lower case, with snake case and camel case split into words."""
        return re.sub(r"_|(?<=[a-z]{2})(?=[A-Z])", " ", self.heading).lower().strip()

    def match_heading(self, words: str) -> bool:
        """Return whether the heading has a word, or its plural, of the alternation `words`."""
        return re.search(rf"\b(?:{words})s?\b", self.normalize_heading()) is not None

    def list_values(self) -> list[str]:
        """Return the stripped values without placeholders."""
        return [value.strip() for value in self.values if not is_placeholder(value)]
