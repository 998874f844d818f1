"""Undoable edits to the knowledge base. Each edit is committed before its method returns."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from vkmn.inputs.text import normalize_text
from vkmn.knowledge.fact_file import format_noun_count
from vkmn.knowledge.facts import NAME_FACT_SOURCE, Fact, MatchMode, Thing
from vkmn.knowledge.store import create_manual_fact
from vkmn.retrieval.collection import KnowledgeBaseCollection, contains_fact
from vkmn.server.errors import StaleEditError, UnconfirmedEditError
from vkmn.utils.errors import ConflictError, NotFoundError, VkmnError

_MAX_LISTED_VALUES = 5
_READ_ONLY_SOURCE_MESSAGE = (
    "is in a file or a secondary knowledge base, which the server only reads. Change it there"
)


class KnowledgeBaseEditor:
    """Each edit method returns a key for `undo_edit`, or None if nothing changed."""

    def __init__(self, collection: KnowledgeBaseCollection) -> None:
        self._collection = collection
        self._knowledge_base = collection.editable_knowledge_base

    def validate_fact(self, fact: Fact) -> Fact:
        """Return `fact` in stored form. Its id overrides its subject, so the two must agree."""
        fact = create_manual_fact(*fact[:3], fact.thing.strip())
        things = (
            [match.thing for match in self._collection.find_things(fact.thing)]
            if fact.thing
            else []
        )
        valid_subjects = {
            normalize_text(name) for thing in things for name in (thing.id, *thing.names)
        }
        if things and normalize_text(fact.subject) not in valid_subjects:
            raise VkmnError(
                f"The thing {fact.thing!r} is not called {fact.subject!r}. "
                "Omit the id to add the fact to another subject."
            )
        return fact

    def add_fact(self, fact: Fact, overwrite: bool = True) -> str | None:
        with self._knowledge_base.group_edits() as change, self._guard_cell(fact, overwrite):
            if not contains_fact(self._knowledge_base, fact):
                self._knowledge_base.update(manual_facts=[fact])
        return change.key

    def replace_fact(self, old_fact: Fact, new_fact: Fact, overwrite: bool = True) -> str | None:
        with self._knowledge_base.group_edits() as change:
            self._check_editable(old_fact)
            with self._guard_cell(new_fact, overwrite, replaced_value=old_fact.object):
                self._knowledge_base.replace(old_fact, new_fact)
        return change.key

    def set_cell(
        self, name_or_id: str, relation: str, old_values: Sequence[str], value: str
    ) -> str | None:
        """Replace `old_values`, which must be the cell's current values. A blank `value` clears."""
        with self._knowledge_base.group_edits() as change:
            id = self._get_editable_part_or_empty(name_or_id).id
            facts = self._get_cell_facts(id, relation)
            if {fact.object for fact in facts} != set(old_values):
                state = f"is now {_format_values(facts)}" if facts else "is now empty"
                raise StaleEditError(f"Another edit changed this cell, which {state}.")
            if value.strip():
                self._check_privacy(relation)
                self._knowledge_base.set(id, relation, value)
            else:
                for fact in facts:
                    self._knowledge_base.remove_fact(fact)
        return change.key

    def rename_thing(self, name_or_id: str, old_name: str, name: str) -> tuple[Thing, str | None]:
        """Set the display name. Unless it is empty, `old_name` must be the current one."""
        with self._knowledge_base.group_edits() as change:
            thing = self._resolve_editable_subject(name_or_id)
            if old_name and normalize_text(old_name) != normalize_text(thing.names[0]):
                raise StaleEditError(f"Another edit renamed this thing to {thing.names[0]!r}.")
            thing = self._knowledge_base.rename(thing.id, name)
        return thing, change.key

    def merge_things(self, name_or_id: str, other: str, confirm: bool) -> tuple[Thing, str | None]:
        """Merge `other` into a thing. Removing any value of `other` requires `confirm`."""
        with self._knowledge_base.group_edits() as change:
            thing, other_thing = map(self._resolve_editable_subject, (name_or_id, other))
            conflicts = self._knowledge_base.merge(thing.id, other_thing.id).conflicts
            if conflicts and not confirm:
                values = ", ".join(
                    f"{conflict.relation} {conflict.old[:80]!r}"
                    for conflict in conflicts[:_MAX_LISTED_VALUES]
                )
                raise UnconfirmedEditError(
                    f"The two things differ, so {other_thing.names[0]!r} would lose "
                    f"{format_noun_count(len(conflicts), 'value')}: {values}"
                    f"{' and more' * (len(conflicts) > _MAX_LISTED_VALUES)}."
                )
            thing = next(iter(self._knowledge_base.find_things(thing.id)), thing)
        return thing, change.key

    def remove_fact(self, fact: Fact) -> str | None:
        with self._knowledge_base.group_edits() as change:
            self._check_editable(fact)
            if not self._knowledge_base.remove_fact(fact):
                raise ConflictError("Several things have that name. Give the id of one.")
        return change.key

    def add_reference_images(
        self, name_or_id: str, jpegs: Sequence[bytes], match_mode: MatchMode | None = None
    ) -> tuple[Thing, str | None]:
        """Add `jpegs` from `load_reference_images`, which is too slow to run under the lock."""
        with self._knowledge_base.group_edits() as change:
            editable_part = self._get_editable_part_or_empty(name_or_id)
            thing = self._knowledge_base.teach(editable_part.id, jpegs, match_mode)
        return thing, change.key

    def remove_image(self, name_or_id: str, image_digest: str) -> str | None:
        with self._knowledge_base.group_edits() as change:
            if image_digest not in self._collection.get_thing(name_or_id).thing.photos:
                raise NotFoundError("The thing has no such photo. Look it up again.")
            editable_part = self._get_editable_part_or_empty(name_or_id)
            if image_digest not in editable_part.photos:
                raise ConflictError(f"That photo {_READ_ONLY_SOURCE_MESSAGE}.")
            self._knowledge_base.remove_photos(editable_part.id, [image_digest])
        return change.key

    def add_name(self, name_or_id: str, name: str) -> tuple[Thing, str | None]:
        with self._knowledge_base.group_edits() as change:
            if self._collection.find_unique_thing(name_or_id):
                name_or_id = self._require_editable_part(name_or_id).id
            thing = self._knowledge_base.add_names(name_or_id, name)
        return thing, change.key

    def remove_name(self, name_or_id: str, name: str) -> str | None:
        with self._knowledge_base.group_edits() as change:
            self._knowledge_base.remove_name(self._require_editable_part(name_or_id).id, name)
        return change.key

    def remove_thing(self, name_or_id: str) -> str | None:
        with self._knowledge_base.group_edits() as change:
            self._knowledge_base.remove_thing(self._require_editable_part(name_or_id).id)
        return change.key

    def undo_edit(self, key: str) -> None:
        try:
            self._knowledge_base.undo(key)
        except ConflictError as error:
            raise ConflictError(
                "The knowledge base has a later change, perhaps from another tab or person. "
                "Undo that one first, or edit the value again."
            ) from error

    @contextmanager
    def _guard_cell(self, fact: Fact, overwrite: bool, replaced_value: str = "") -> Iterator[None]:
        """Unless `overwrite`, raise if the block removes another value from the cell of `fact`."""
        self._check_privacy(fact.relation)
        facts = [] if overwrite else self._get_cell_facts(fact.thing or fact.subject, fact.relation)
        yield
        if removed_facts := [
            old_fact
            for old_fact in facts
            if old_fact.object != replaced_value
            and not contains_fact(self._knowledge_base, old_fact)
        ]:
            raise UnconfirmedEditError(
                f"That would replace the {fact.relation!r} of {fact.subject!r}, "
                f"which is {_format_values(removed_facts)}."
            )

    def _get_cell_facts(self, name_or_id: str, relation: str) -> list[Fact]:
        # `about` lists the subject's own facts first.
        facts = self._knowledge_base.about(name_or_id, self._knowledge_base.count(name_or_id))
        return [fact for fact in facts if normalize_text(fact.relation) == normalize_text(relation)]

    def _check_privacy(self, relation: str) -> None:
        """A relation is private per knowledge base, so a correction could publish its value."""
        relations = self._collection.get_private_relations()
        if normalize_text(relation) in relations - self._knowledge_base.get_private_relations():
            raise ConflictError(
                f"The private relation {relation!r} {_READ_ONLY_SOURCE_MESSAGE}, "
                "or upload the file instead."
            )

    def _resolve_editable_subject(self, name_or_id: str) -> Thing:
        """Return the thing's editable part, or a stand-in for a subject that has only facts."""
        if self._collection.find_unique_thing(name_or_id):
            return self._require_editable_part(name_or_id)
        if not self._knowledge_base.count(name_or_id):
            if any(base.count(name_or_id) for base in self._collection.knowledge_bases):
                raise ConflictError(f"That thing {_READ_ONLY_SOURCE_MESSAGE}.")
            raise NotFoundError(f"There is no thing {name_or_id!r}. Look it up again.")
        return Thing(name_or_id, (name_or_id,), ())

    def _check_editable(self, fact: Fact) -> None:
        if self._collection.is_editable(fact):
            return
        if fact.source == NAME_FACT_SOURCE:
            raise ConflictError("That is a thing's name, not a fact. Edit the thing.")
        knowledge_bases = self._collection.knowledge_bases
        if any(contains_fact(knowledge_base, fact) for knowledge_base in knowledge_bases):
            raise ConflictError(
                f"That fact {_READ_ONLY_SOURCE_MESSAGE}, or upload the file instead."
            )
        raise NotFoundError(
            "The knowledge base has no such fact. Another edit changed or deleted it, "
            "or it is a read-only bundled fact."
        )

    def _get_editable_part_or_empty(self, name_or_id: str) -> Thing:
        """Return the thing's part in the editable knowledge base, or an empty part with its id."""
        match = self._collection.find_unique_thing(name_or_id)
        id = match.thing.id if match else name_or_id
        return (match and match.parts.get(self._knowledge_base)) or Thing(id, (id,), ())

    def _require_editable_part(self, name_or_id: str) -> Thing:
        if editable_part := self._collection.get_thing(name_or_id).parts.get(self._knowledge_base):
            return editable_part
        raise ConflictError(f"That thing {_READ_ONLY_SOURCE_MESSAGE}, or upload the file instead.")


def _format_values(facts: Sequence[Fact]) -> str:
    return " and ".join(repr(fact.object[:200]) for fact in facts[:_MAX_LISTED_VALUES])
