"""Detects new reference images that are recognized as a thing other than their target."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from vkmn.inputs.text import normalize_text
from vkmn.knowledge.facts import Thing
from vkmn.knowledge.store import KnowledgeBase

if TYPE_CHECKING:
    from vkmn.linking.matches import Identification

MAX_CHECKED_IMAGES = 8


class ReferenceImageCheck:
    """Run the check before storing the images, because afterward each image matches itself.

    `thing_records` are the entries for `name_or_id` in each knowledge base, and are empty for a new
    thing.
    """

    def __init__(self, name_or_id: str, thing_records: Iterable[Thing]) -> None:
        self._name_or_id = name_or_id.strip()
        self._target_keys = {
            normalize_text(name_or_id),
            *(normalize_text(thing.id) for thing in thing_records),
        }

    def is_needed(self, knowledge_bases: Iterable[KnowledgeBase]) -> bool:
        """Return whether any other thing has reference images."""
        things = (
            thing
            for knowledge_base in knowledge_bases
            for thing in knowledge_base.find_things_with_images(limit=2)
        )
        return any(normalize_text(thing.id) not in self._target_keys for thing in things)

    def collect_warnings(
        self,
        images: Iterable[tuple[str, bytes]],
        identify: Callable[[bytes], Sequence[Identification]],
    ) -> list[str]:
        """Return a warning for each `(filename, image)` in which another thing is recognized."""
        warnings = []
        for filename, image in images:
            other_matches = [
                _format_match(match)
                for match in identify(image)
                if match.recognised
                and normalize_text(match.id or match.name) not in self._target_keys
            ]
            if other_matches:
                warnings.append(
                    f"{filename} was recognised as {' and '.join(dict.fromkeys(other_matches))}. "
                    f"Check that it shows {self._name_or_id!r}."
                )
        return warnings


def sample_images[T](images: Sequence[T]) -> list[T]:
    """Return up to `MAX_CHECKED_IMAGES`, evenly spaced because adjacent files are often similar."""
    count = min(len(images), MAX_CHECKED_IMAGES)
    return [images[index * len(images) // count] for index in range(count)]


def _format_match(match: Identification) -> str:
    id_suffix = f" [{match.id}]" if match.id not in ("", match.name) else ""
    details = "; ".join([f"{match.probability:.0%}", *match.evidence])
    return f"{match.name}{id_suffix} ({details})"
