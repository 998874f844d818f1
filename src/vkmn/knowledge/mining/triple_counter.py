"""Counting the triples mined from one file."""

from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from vkmn.knowledge.fact_file import FactFile, OccurrenceStats
from vkmn.knowledge.facts import Fact


class Triple(NamedTuple):
    subject: str
    relation: str
    object: str


class TripleCounter:
    """Each triple's occurrence count, image names and first location in `path`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.counts: Counter[Triple] = Counter()
        self._image_names: defaultdict[Triple, set[str]] = defaultdict(set)
        self._first_locations: dict[Triple, int | str] = {}

    def add_triple(
        self, triple: Triple, location: int | str, image_name: str = "", count: int = 1
    ) -> None:
        self.counts[triple] += count
        self._image_names[triple].add(image_name)
        self._first_locations.setdefault(triple, location)

    def to_fact_file(self, summary: str, predicate: Callable[[Triple], bool] = all) -> FactFile:
        """Return the triples that satisfy `predicate` as facts with occurrence statistics."""
        filename = self.path.name
        occurrences = {
            Fact(*triple, f"{filename}:{self._first_locations[triple]}"): OccurrenceStats(
                count, frozenset(self._image_names[triple])
            )
            for triple, count in self.counts.items()
            if predicate(triple)
        }
        description = f"{filename}: {summary}; {len(occurrences):,} distinct triples kept"
        return FactFile(self.path, list(occurrences), description, occurrences)
