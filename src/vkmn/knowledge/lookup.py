"""Resolution of a user's `name_or_id`, shared by the store and the indexes."""

from collections.abc import Callable, Iterable
from itertools import islice

from vkmn.inputs.text import normalize_text

MAX_LISTED_IDS = 5


def find_by_id_or_name[T](
    name_or_id: str, find_by_id: Callable[[str], list[T]], find_by_name: Callable[[str], list[T]]
) -> list[T]:
    """Return the matches by id, or else the matches by name. Both receive the normalized key."""
    key = normalize_text(name_or_id)
    return find_by_id(key) or find_by_name(key)


def format_ambiguous_name(name: str, match_count: int, ids: Iterable[str]) -> str:
    """Return the error message, without its final period, for a name that several things share."""
    listed_ids = ", ".join(islice(ids, MAX_LISTED_IDS))
    return f"{match_count:,} things are called {name!r}. Give an id, such as {listed_ids}"
