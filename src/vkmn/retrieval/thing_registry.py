"""The things of all the user's knowledge bases, and the thing that each fact belongs to."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from vkmn.encoders.feature_extractor import FeatureExtractor
from vkmn.inputs.text import normalize_relation, normalize_text, tokenize_words
from vkmn.knowledge.facts import (
    MANUAL_SOURCE,
    MATCH_MODE_RELATION,
    NAME_FACT_SOURCE,
    Fact,
    MatchMode,
    RetrievedFact,
)
from vkmn.knowledge.lookup import find_by_id_or_name
from vkmn.retrieval.config import DEFAULT_RETRIEVAL_CONFIG, RetrievalConfig
from vkmn.retrieval.gallery import (
    Gallery,
    ImageDescriptor,
    compute_image_descriptor,
    load_product_nouns,
)
from vkmn.retrieval.index.fact_index import NO_THING, FactIndex
from vkmn.retrieval.index.global_thing_index import GlobalThingIndex
from vkmn.retrieval.index.thing_table import get_thing_keys
from vkmn.runtime.backend import Array

_MAX_NAME_WORDS = 12


class ThingRegistry:
    """Indexes things globally, so reference images in one knowledge base serve facts in another.

    `descriptor_cache`, by image digest, outlives the registry, so that an edit re-encodes no image.
    If no thing changed, `things` and `gallery` are reused from `previous_registry`.
    """

    def __init__(
        self,
        indexes: Sequence[FactIndex],
        encoders: FeatureExtractor,
        descriptor_cache: dict[str, ImageDescriptor],
        previous_registry: ThingRegistry | None = None,
        config: RetrievalConfig = DEFAULT_RETRIEVAL_CONFIG,
    ) -> None:
        self.indexes, self.config = indexes, config
        tables = [index.things for index in indexes if index.things.size]
        if previous_registry and previous_registry.things.thing_tables == tables:
            self.things: GlobalThingIndex = previous_registry.things
            self.gallery: Gallery | None = previous_registry.gallery
        else:
            self.things = GlobalThingIndex(tables)
            self.gallery = self._build_gallery(encoders, descriptor_cache)
        self.indices_with_images = self.things.indices_with_images
        # The most probable background class of each thing's reference images.
        self.nouns_by_thing: dict[int, str] = {}
        if self.gallery:
            top_nouns = (
                encoders.statistics.background_class_names[i]
                for i in self.gallery.noun_profiles.argmax(1)
            )
            self.nouns_by_thing = dict(zip(self.indices_with_images, top_nouns, strict=True))
        # For each index with linked facts: (F,) each fact's global thing index, or NO_THING.
        self.fact_owners: dict[FactIndex, Array] = {}
        for index in indexes if tables else ():
            if index.is_user_defined and (owners := self._compute_fact_owners(index)) is not None:
                self.fact_owners[index] = owners

    @cached_property
    def match_modes(self) -> dict[int, MatchMode]:
        """The user's declared modes. A manual value outranks a file's, and then `object` wins."""
        declarations = []
        for index, owners in self.fact_owners.items():
            if MATCH_MODE_RELATION in index.relations:
                relation = index.relations.index(MATCH_MODE_RELATION)
                for row in np.flatnonzero(index.relation_ids == relation).tolist():
                    fact = index.facts[row]
                    declarations.append(
                        (
                            fact.source == MANUAL_SOURCE,
                            normalize_text(fact.object),
                            int(owners[row]),
                        )
                    )
        return {
            thing_index: MatchMode(mode)
            for _, mode, thing_index in sorted(declarations)
            if mode in MatchMode
        }

    @cached_property
    def is_kind(self) -> Array:
        """(len(indices_with_images),): from `match_modes`, or else from the images' diversity."""
        if not self.gallery:
            return np.zeros(0, bool)
        products = [*load_product_nouns()["produce"], *load_product_nouns()["packaged"]]
        is_product = np.isin(list(self.nouns_by_thing.values()), products)
        is_uniform = self.gallery.mean_similarity > self.config.gallery.max_product_kind_similarity
        is_varied = self.gallery.is_category & ~(is_product & is_uniform)
        modes = [self.match_modes.get(thing_index, "") for thing_index in self.indices_with_images]
        return np.where(np.equal(modes, ""), is_varied, np.equal(modes, MatchMode.KIND))

    def read_reference_image(self, digest: str) -> bytes | Path:
        """Return the reference image `digest` from the first knowledge base that has it."""
        return self._index_by_image_digest[digest].load_image(digest)

    @cached_property
    def _index_by_image_digest(self) -> dict[str, FactIndex]:
        return {
            digest: index
            for index in reversed(self.indexes)
            for thing_index in index.things.indices_with_images.tolist()
            for digest in index.things[thing_index].photos
        }

    def find_things(self, name_or_id: str) -> list[int]:
        return find_by_id_or_name(name_or_id, self.things.find_by_id, self.things.find_by_name)

    def iter_mentions(self, text: str) -> Iterator[tuple[int, bool]]:
        """Yield (thing index, is_by_id) for each unambiguous mention in `text`."""
        tokens, start = tokenize_words(text) if self.things else [], 0
        while start < len(tokens):
            for end in range(min(start + _MAX_NAME_WORDS, len(tokens)), start, -1):
                if mention := self.things.resolve_mention(tokens[start:end]):
                    yield mention
                    break
            start = end

    def get_subject_facts(self, fact: RetrievedFact) -> list[Fact]:
        """Return the user's facts about the subject of the last hop of `fact`."""
        last_hop = fact.facts[-1]
        things = self.find_things(last_hop.thing or last_hop.subject)
        thing_index = (
            fact.thing_index
            if not fact.first_hop_relation
            else things[0]
            if len(things) == 1
            else NO_THING
        )
        return self.get_facts_about(thing_index, last_hop.subject)

    def get_facts_about(self, thing_index: int, name: str) -> list[Fact]:
        """Return the user's facts about `thing_index`, or about the bare `name` for NO_THING."""
        names, facts = self.things[thing_index].names if thing_index != NO_THING else [name], []
        for index in (index for index in self.indexes if index.is_user_defined):
            owners = self.fact_owners.get(index, index.thing_indices)
            entities = [
                index.entity_table[name]
                for name in map(normalize_text, names)
                if name in index.entity_table
            ]
            is_bare_name = np.isin(index.subject_ids, entities, kind="sort") & (owners == NO_THING)
            rows = np.flatnonzero(
                is_bare_name | ((owners == thing_index) & (thing_index != NO_THING))
            )
            facts += [index.facts[row] for row in rows.tolist()]
        facts = [fact for fact in facts if normalize_relation(fact.relation) != MATCH_MODE_RELATION]
        return [fact for fact in dict.fromkeys(facts) if fact.source != NAME_FACT_SOURCE]

    def _build_gallery(
        self, encoders: FeatureExtractor, descriptor_cache: dict[str, ImageDescriptor]
    ) -> Gallery | None:
        for index in self.indexes:
            digests = {
                digest
                for i in index.things.indices_with_images.tolist()
                for digest in index.things[i].photos
            }
            if new_digests := sorted(
                digest for digest in digests if digest not in descriptor_cache
            ):
                for digest, region_embeddings in zip(
                    new_digests,
                    encoders.encode_reference_images(new_digests, index.load_image),
                    strict=True,
                ):
                    descriptor_cache[digest] = compute_image_descriptor(
                        region_embeddings, encoders.statistics
                    )
        references = [
            [descriptor_cache[digest] for digest in self.things[i].photos]
            for i in self.things.indices_with_images
        ]
        return Gallery(references, self.config.gallery) if references else None

    def _compute_fact_owners(self, index: FactIndex) -> Array | None:
        """Return (F,) global thing indices, or None if no fact belongs to a thing.

        A fact about a bare name belongs to the only thing with that name in any knowledge base.
        """
        things_by_entity = {
            index.entity_table[name]: thing_index
            for name in self._get_unlinked_names(index)
            if not name.isdigit()
            and (thing_index := self.things.find_unique_thing(name)) is not None
        }
        if not index.things.size and not things_by_entity:
            return None
        owners = index.thing_indices
        if index.things.size and len(self.things.thing_tables) > 1:  # else local indices are global
            owners = self.things.get_global_indices(index.things)[index.thing_indices]
        if not things_by_entity:
            return owners
        owner_by_entity = np.full(len(index.entity_names), NO_THING)
        owner_by_entity[list(things_by_entity)] = list(things_by_entity.values())
        return np.where(owners == NO_THING, owner_by_entity[index.subject_ids], owners)

    def _get_unlinked_names(self, index: FactIndex) -> list[str]:
        """Return the subjects that may be a thing's id or name, scanning the smaller side."""
        resolved_table = index.things if index.has_resolved_names else None
        other_tables = [table for table in self.things.thing_tables if table is not resolved_table]
        if other_tables and len(index.unlinked_subjects) < sum(
            table.size for table in other_tables
        ):
            return [index.entity_names[entity] for entity in index.unlinked_subjects.tolist()]
        keys = (
            key
            for table in other_tables
            for _, thing in table.items()
            for key in get_thing_keys(thing)
        )
        return [key for key in keys if index.is_subject(key)]
