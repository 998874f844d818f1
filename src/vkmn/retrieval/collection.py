"""The knowledge bases of one model, queried together, each with a separate index."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from functools import lru_cache, partial, reduce
from pathlib import Path
from typing import Any, NamedTuple, Self

from vkmn.inputs.text import normalize_text
from vkmn.knowledge.embeddings.graph import KnowledgeGraph
from vkmn.knowledge.facts import NAME_FACT_SOURCE, Fact, IndexContents, Thing
from vkmn.knowledge.formats import read_facts
from vkmn.knowledge.lookup import find_by_id_or_name, format_ambiguous_name
from vkmn.knowledge.store import KnowledgeBase, is_knowledge_base
from vkmn.knowledge.thing_merging import find_matching_thing, merge_things
from vkmn.utils.errors import ConflictError, NotFoundError

_PathLike = str | os.PathLike[str]
_IndexBuilder = Callable[[IndexContents], Any]
_IndexGetter = Callable[[], Any]


class StoredFact(NamedTuple):
    fact: Fact
    is_editable: bool


class JoinedThing(NamedTuple):
    """A thing merged across knowledge bases, and its part in each."""

    thing: Thing
    parts: dict[KnowledgeBase, Thing]


class KnowledgeBaseCollection:
    """Queries several knowledge bases as one.

    `editable_knowledge_base` is the first knowledge base in `paths`, or else an in-memory one that
    holds the other files. A `limit` applies to each knowledge base, so a method may return more
    results, and the caller slices them into pages.
    """

    def __init__(
        self,
        paths: Sequence[_PathLike],
        bundled_paths: Sequence[Path],
        image_directory: _PathLike | None = None,
    ) -> None:
        """`image_directory` contains the images that the files in `paths` refer to."""
        self.warnings: Sequence[str] = ()  # such as unreadable images
        unique_paths = list(dict.fromkeys(Path(path) for path in paths))
        files = [path for path in unique_paths if not is_knowledge_base(path)]
        self.knowledge_bases = [KnowledgeBase(path) for path in unique_paths if path not in files]
        if files or not self.knowledge_bases:
            self.knowledge_bases.append(KnowledgeBase())
            self.warnings = self.knowledge_bases[-1].add_files(files, image_directory).warnings
        self.editable_knowledge_base = self.knowledge_bases[0]
        self._bundled_paths = bundled_paths
        self._index_getters: list[_IndexGetter] = []
        self._public_view: Self | None = None
        self._owner: Self | None = None  # of a public view
        self._has_indexed_private_facts = False
        self._fact_count = -1, 0  # by revision

    @property
    def revision(self) -> int:
        return sum(knowledge_base.revision for knowledge_base in self.knowledge_bases)

    def get_public_view(self) -> Self:
        """Return a live, read-only collection without private facts."""
        if not self._public_view:
            view = copy(self)
            view.knowledge_bases = [owner.get_public_view() for owner in self.knowledge_bases]
            view.editable_knowledge_base = view.knowledge_bases[0]
            view._owner, view._index_getters, view._fact_count = self, [], (-1, 0)
            self._public_view = view._public_view = view
        return self._public_view

    def get_private_relations(self) -> frozenset[str]:
        """Return the normalized relations that are private in any knowledge base."""
        return frozenset().union(*(base.get_private_relations() for base in self.knowledge_bases))

    def is_private(self, fact: Fact) -> bool:
        return any(
            knowledge_base.is_private(fact) and contains_fact(knowledge_base, fact)
            for knowledge_base in self.knowledge_bases
        )

    def count_facts(self) -> int:
        """Return the number of facts. It is cached, since a public view scans them all."""
        revision, fact_count = self._fact_count
        if revision != (revision := self.revision):
            fact_count = sum(map(len, self.knowledge_bases))
            self._fact_count = revision, fact_count
        return fact_count

    def get_indexes(self, build_index: _IndexBuilder) -> list[Any]:
        """Return the nonempty indexes, updated with the edits of every process."""
        getters = self._get_index_getters(build_index)
        indexes = [index for get_index in getters if (index := get_index()).facts]
        self._has_indexed_private_facts |= bool(self.get_private_relations())
        return indexes

    def _get_index_getters(self, build_index: _IndexBuilder) -> list[_IndexGetter]:
        """Return the getter of the bundled index, followed by one for each knowledge base."""
        if self._index_getters:
            return self._index_getters
        if owner := self._owner:
            get_bundled_index, *getters = owner._get_index_getters(build_index)
            self._index_getters = [get_bundled_index] + [
                owner._create_public_getter(knowledge_base, getter, build_index)
                for knowledge_base, getter in zip(owner.knowledge_bases, getters, strict=True)
            ]
        else:
            bundled_index = build_index(
                IndexContents(load_facts(*self._bundled_paths), is_user_defined=False)
            )
            self._index_getters = [lambda: bundled_index] + [
                _create_index_getter(knowledge_base, bundled_index, build_index)
                for knowledge_base in self.knowledge_bases
            ]
        return self._index_getters

    def _create_public_getter(
        self,
        knowledge_base: KnowledgeBase,
        get_owner_index: _IndexGetter,
        build_index: _IndexBuilder,
    ) -> _IndexGetter:
        """Return a getter of an index that has never held a fact that is now private.

        An updated index retains the words of removed facts, which spelling correction could reveal.
        The owner's index is shared while there is no private relation, to halve the memory.
        """

        @lru_cache(maxsize=1)
        def create_getter(private_relations: frozenset[str]) -> _IndexGetter:
            view, bundled_index = knowledge_base.get_public_view(), self._index_getters[0]()
            return _create_index_getter(view, bundled_index, build_index, private_relations)

        def get_public_index() -> Any:
            while True:  # until no import changes the private relations during the update
                relations = knowledge_base.get_private_relations()
                is_shared = not (relations or self._has_indexed_private_facts)
                index = get_owner_index() if is_shared else create_getter(relations)()
                if knowledge_base.get_private_relations() == relations:
                    return index
                self._has_indexed_private_facts = True

        return get_public_index

    def get_image_filename(self, digest: str) -> str:
        """Return the original file name of the reference image `digest`, or "" if unknown."""
        return next(
            filter(
                None,
                (
                    knowledge_base.get_photo_filename(digest)
                    for knowledge_base in self.knowledge_bases
                ),
            ),
            "",
        )

    def compute_fingerprint(self) -> dict[str, Any]:
        """Return the count and a hash of all facts, both bundled and user-defined."""
        bundled_facts = load_facts(*self._bundled_paths)
        return compute_facts_fingerprint(
            [
                *bundled_facts,
                *(
                    fact
                    for knowledge_base in self.knowledge_bases
                    for fact in knowledge_base.facts()
                ),
            ]
        )

    def search_facts(self, text: str, limit: int) -> list[StoredFact]:
        return self._merge_facts(
            (knowledge_base, knowledge_base.search(text, limit))
            for knowledge_base in self.knowledge_bases
        )

    def get_facts_about(self, name_or_id: str, limit: int) -> list[StoredFact]:
        """Return the facts whose subject or object is `name_or_id`.

        A knowledge base that lacks the thing is searched for its id and first name.
        """
        matches = self.find_things(name_or_id)

        def get_keys(knowledge_base: KnowledgeBase) -> list[str]:
            if len(matches) != 1:
                return [name_or_id]
            thing, parts = matches[0]
            if knowledge_base in parts:
                return [parts[knowledge_base].id]
            return [
                key for key in (thing.id, thing.names[0]) if not knowledge_base.find_things(key)
            ]

        return self._merge_facts(
            (knowledge_base, knowledge_base.about(key, limit))
            for knowledge_base in self.knowledge_bases
            for key in get_keys(knowledge_base)
        )

    def is_editable(self, fact: Fact) -> bool:
        return fact.source != NAME_FACT_SOURCE and contains_fact(self.editable_knowledge_base, fact)

    def search_things(self, text: str, limit: int) -> list[JoinedThing]:
        return self._join_things(
            (knowledge_base, knowledge_base.search_things(text, limit))
            for knowledge_base in self.knowledge_bases
        )

    def find_things(self, name_or_id: str) -> list[JoinedThing]:
        """Return the things with this id, or else all with this name."""
        matches = self._join_things(
            (knowledge_base, knowledge_base.find_things(name_or_id))
            for knowledge_base in self.knowledge_bases
        )
        return find_by_id_or_name(
            name_or_id,
            lambda key: [match for match in matches if normalize_text(match.thing.id) == key],
            lambda _: matches,
        )

    def find_unique_thing(self, name_or_id: str) -> JoinedThing | None:
        """Return the only match, or None. Raise `ConflictError` if there are several."""
        matches = self.find_things(name_or_id)
        if len(matches) > 1:
            ids = (repr(match.thing.id) for match in matches)
            raise ConflictError(f"{format_ambiguous_name(name_or_id, len(matches), ids)}.")
        return matches[0] if matches else None

    def get_thing(self, name_or_id: str) -> JoinedThing:
        """Return the only match. Raise `NotFoundError` if there is none."""
        if match := self.find_unique_thing(name_or_id):
            return match
        raise NotFoundError(f"There is no thing {name_or_id!r}. Look it up again.")

    def _merge_facts(self, results: Iterable[tuple[KnowledgeBase, list[Fact]]]) -> list[StoredFact]:
        stored_facts = (
            StoredFact(fact, knowledge_base is self.editable_knowledge_base)
            for knowledge_base, facts in results
            for fact in facts
        )
        return list(dict.fromkeys(stored_facts))

    def _join_things(
        self, results: Iterable[tuple[KnowledgeBase, list[Thing]]]
    ) -> list[JoinedThing]:
        """Return each thing once, joined across knowledge bases as in `GlobalThingIndex`."""
        things_by_key: dict[tuple[str, str], JoinedThing] = {}
        for source, things in results:
            for thing in things:
                parts = {source: thing} | dict(self._find_counterparts(source, thing))
                merged = reduce(
                    merge_things,
                    (
                        parts[knowledge_base]
                        for knowledge_base in self.knowledge_bases
                        if knowledge_base in parts
                    ),
                )
                key = normalize_text(merged.id), normalize_text(merged.names[0])
                things_by_key.setdefault(key, JoinedThing(merged, parts))
        return list(things_by_key.values())

    def _find_counterparts(
        self, source: KnowledgeBase, thing: Thing
    ) -> Iterator[tuple[KnowledgeBase, Thing]]:
        for knowledge_base in (
            knowledge_base
            for knowledge_base in self.knowledge_bases
            if knowledge_base is not source
        ):
            finders = (
                partial(candidate.find_things, limit=2) for candidate in (source, knowledge_base)
            )
            if part := find_matching_thing(thing, *finders):
                yield knowledge_base, part


def contains_fact(knowledge_base: KnowledgeBase, fact: Fact) -> bool:
    return knowledge_base.count(fact.thing or fact.subject, fact.relation, fact.object) > 0


def _create_index_getter(
    knowledge_base: KnowledgeBase,
    bundled_index: Any,
    build_index: _IndexBuilder,
    hidden_relations: frozenset[str] = frozenset(),
) -> _IndexGetter:
    """Return a getter that updates a `FactIndex`, or rebuilds a `SubgraphHashIndex`, on an edit."""
    # These import the encoders, which would slow down commands that only read facts.
    from vkmn.retrieval.index.fact_index import FactIndex
    from vkmn.retrieval.index.synchronizer import IndexSynchronizer

    if isinstance(bundled_index, FactIndex):
        return IndexSynchronizer(
            knowledge_base, bundled_index.encoders, bundled_index.config, hidden_relations
        ).get_index

    @lru_cache(maxsize=1)
    def get_index_at_revision(revision: int) -> Any:
        return build_index(
            IndexContents(
                knowledge_base.facts(), True, knowledge_base.things(), knowledge_base.photo
            )
        )

    return lambda: get_index_at_revision(knowledge_base.revision)


def compute_facts_fingerprint(facts: Sequence[Fact]) -> dict[str, Any]:
    return KnowledgeGraph.from_facts(facts).compute_fingerprint() if facts else {"facts": 0}


def load_facts(*paths: Path) -> list[Fact]:
    """Return the facts of `paths`, which are knowledge bases or fact files."""
    facts = []
    for path in paths:
        if is_knowledge_base(path):
            with KnowledgeBase(path) as knowledge_base:
                facts += knowledge_base.facts()
        else:
            facts += read_facts(path).facts
    return facts
