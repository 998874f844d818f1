"""Matching things across knowledge bases, so that one's images apply to another's facts."""

from collections.abc import Callable, Sequence

from vkmn.inputs.text import normalize_text
from vkmn.knowledge.facts import Thing

# Returns the thing with this id, or else the things with this name. Two results are sufficient.
ThingLookup = Callable[[str], Sequence[Thing]]


def find_matching_thing(
    thing: Thing, source_lookup: ThingLookup, target_lookup: ThingLookup
) -> Thing | None:
    """Return the counterpart of `thing`, matched by an id or name unique in both lookups."""
    for key in (thing.id, *thing.names):
        matches = target_lookup(key)
        if len(matches) == 1 and _is_same_thing(matches[0], thing) and len(source_lookup(key)) == 1:
            return matches[0]
    return None


def merge_things(first: Thing, second: Thing) -> Thing:
    primary, secondary = sorted([first, second], key=_has_implicit_id)
    names = dict.fromkeys(
        [
            *primary.names,
            *(
                name
                for name in secondary.names
                if normalize_text(name) != normalize_text(primary.id)
            ),
        ]
    )
    return Thing(primary.id, tuple(names), tuple(dict.fromkeys(first.photos + second.photos)))


def _has_implicit_id(thing: Thing) -> bool:
    return normalize_text(thing.id) == normalize_text(thing.names[0])


def _is_same_thing(first: Thing, second: Thing) -> bool:
    """Return whether two things with a common id or name are the same entity.

    Equal ids are not sufficient, since they may be the row numbers of different files.
    """
    has_same_id = normalize_text(first.id) == normalize_text(second.id)
    has_same_name = normalize_text(first.names[0]) == normalize_text(second.names[0])
    return (has_same_id and has_same_name) or _has_implicit_id(first) or _has_implicit_id(second)
