"""Links a question to the user's things, for the memory network.

A thing has log odds of being the referent if it has reference images, is mentioned by id, or the
user selects a thing. For any other, the network scores its name against the image.
"""

from itertools import compress

import numpy as np

from vkmn.inputs.text import normalize_text
from vkmn.knowledge.facts import RetrievedFact
from vkmn.knowledge.lookup import format_ambiguous_name
from vkmn.retrieval.gallery import compute_image_descriptor
from vkmn.retrieval.image_query import ImageQuery
from vkmn.retrieval.index.fact_index import NO_THING, FactIndex, Indexer
from vkmn.retrieval.log_odds import LogOdds
from vkmn.retrieval.query import Query
from vkmn.retrieval.thing_registry import ThingRegistry
from vkmn.utils.errors import VkmnError

_MAX_IDS_IN_ERROR = 3


class ThingSelectionError(VkmnError):
    """The name or id that the user selected does not match exactly one thing."""


def estimate_log_odds(query: ImageQuery, registry: ThingRegistry) -> LogOdds:
    """Return (thing_count,) from SigLIP alone. Training uses it, since `Recognizer` is slow."""
    log_odds = LogOdds.create_unknown(len(registry.things))
    if (gallery := registry.gallery) is None:
        return log_odds
    statistics = query.encoders.statistics
    log_odds[registry.indices_with_images] = gallery.compute_log_odds(
        compute_image_descriptor(query.region_embeddings, statistics), statistics
    )
    detected_indices = [
        i for i in find_things_by_detected_name(query, registry) if log_odds.is_known[i]
    ]
    log_odds.values[detected_indices] += registry.config.seen_name_bonus
    return log_odds


def find_things_by_detected_name(query: ImageQuery, registry: ThingRegistry) -> list[int]:
    matches = (
        registry.things.find_by_name(name)
        for index in registry.fact_owners
        for name in _find_detected_names(query, index)
    )
    return list({thing_indices[0] for thing_indices in matches if len(thing_indices) == 1})


def _find_detected_names(query: ImageQuery, index: FactIndex) -> list[str]:
    is_detected = index.compute_presence_margins(query)[:, 0] > index.config.min_seen_name_margin
    return list(compress(index.siglip_encoded_subjects, is_detected.tolist()))


class EntityLinker:
    """Combines `recognition_log_odds` (thing_count,) with mentions and the user's selection.

    `selected_thing` is the name or id that the user specified, or "".
    """

    def __init__(
        self,
        query: Query,
        registry: ThingRegistry,
        recognition_log_odds: LogOdds,
        selected_thing: str = "",
    ) -> None:
        self.query, self.registry = query, registry
        self._max_log_odds = registry.config.max_log_odds
        self.log_odds = recognition_log_odds.clip_values(self._max_log_odds)
        self._selected_key = normalize_text(selected_thing)
        self._penalize_weaker_categories()
        if selected_thing:
            self.log_odds[:] = -self._max_log_odds
            self.log_odds[find_selected_things(registry, selected_thing)] = self._max_log_odds
        for thing_index, is_by_id in registry.iter_mentions(query.text):
            if is_by_id or self.log_odds.is_known[thing_index]:
                self.log_odds[thing_index] = self._max_log_odds
        # The names of the linked things. Their homonyms without log odds are rejected.
        self._log_odds_by_name = {
            normalize_text(name): self.log_odds.values[thing_index]
            for thing_index in np.flatnonzero(self.log_odds.values > 0).tolist()
            for name in registry.things[thing_index].names
        }
        for name in self._log_odds_by_name:
            for thing_index in registry.things.find_by_name(name):
                if not self.log_odds.is_known[thing_index]:
                    self.log_odds[thing_index] = -self._max_log_odds

    def _penalize_weaker_categories(self) -> None:
        """Lower each kind's log odds by its gap to the top thing, unless the question has its noun.

        Kinds have many false positives, so a cat without facts would often get the dog's.
        """
        if self.registry.gallery:
            thing_indices = np.array(self.registry.indices_with_images)
            values = self.log_odds.values[thing_indices]
            deficits = values.max() - values
            for i in np.flatnonzero(self.registry.is_kind & (values > 0)):
                if not self.query.compute_word_overlap(
                    [self.registry.nouns_by_thing[thing_indices[i]]]
                )[0]:
                    self.log_odds.values[thing_indices[i]] -= deficits[i]

    def get_linked_subjects(self, index: FactIndex) -> dict[int, float]:
        """Return the log odds by entity id of the names of recognized or selected things."""
        log_odds_by_name = self._log_odds_by_name | (
            {self._selected_key: self._max_log_odds} if self._selected_key else {}
        )
        return {
            index.entity_table[name]: log_odds
            for name, log_odds in log_odds_by_name.items()
            if index.is_subject(name)
        }

    def get_fact_log_odds(self, index: FactIndex, rows: Indexer) -> LogOdds | None:
        """Return the log odds of the subjects of `rows`, or None if all are scored by name."""
        linked_subjects = self.get_linked_subjects(index) if index.is_user_defined else {}
        if not index.is_user_defined or not (
            self._selected_key or linked_subjects or index in self.registry.fact_owners
        ):
            return None
        subjects = index.subject_ids[rows]
        log_odds = LogOdds.create_unknown(len(subjects))
        if self._selected_key:
            log_odds[
                index.compute_word_overlap(self.query.stems)[subjects] != 1
            ] = -self._max_log_odds
        for entity, entity_log_odds in linked_subjects.items():
            log_odds[subjects == entity] = entity_log_odds
        owners = self.registry.fact_owners.get(index, index.thing_indices)[rows]
        has_owner = owners != NO_THING
        log_odds[has_owner] = self.log_odds[owners[has_owner]]
        return log_odds

    def link_fact(
        self, fact: RetrievedFact, index: FactIndex, row: int, log_odds: float | None
    ) -> RetrievedFact:
        """Return `fact`, from `row` of `index`, with its thing, log odds and rejection reason."""
        thing_index = int(self.registry.fact_owners.get(index, index.thing_indices)[row])
        fact = fact._replace(thing_index=thing_index, log_odds=log_odds)
        if log_odds is not None and log_odds <= 0:
            fact = fact._replace(rejection_reason="it is not recognised in this photo")
        elif thing_index != NO_THING and not self.log_odds.is_known[thing_index]:
            # Its name is the only evidence.
            homonym_count = len(self.registry.things.find_by_name(fact.subject))
            if homonym_count > 1 and index.count_identical_facts(row) < homonym_count:
                name = fact.facts[0].subject
                reason = f"{homonym_count:,} things are called {name}: say which, or teach them"
                return fact._replace(log_odds=None, rejection_reason=reason)
        # An invented name has no useful embedding, but `this vase` should retrieve a vase.
        if (
            thing_index in self.registry.nouns_by_thing
            and not self.query.compute_word_overlap([fact.subject])[0]
        ):
            return fact._replace(subject=self.registry.nouns_by_thing[thing_index])
        return fact


def find_selected_things(registry: ThingRegistry, name_or_id: str) -> list[int]:
    """Return the one thing with `name_or_id`, or [] if it is a bare name with facts.

    Raise `ThingSelectionError` if it is ambiguous or unknown.
    """
    matches = registry.find_things(name_or_id)
    matches = [
        thing_index for thing_index in matches if name_or_id in registry.things[thing_index].names
    ] or matches
    if len(matches) > 1:
        ids = (registry.things[i].id for i in matches[:_MAX_IDS_IN_ERROR])
        raise ThingSelectionError(f"{format_ambiguous_name(name_or_id, len(matches), ids)}.")
    if not matches and not any(
        index.is_user_defined and index.is_subject(normalize_text(name_or_id))
        for index in registry.indexes
    ):
        raise ThingSelectionError(
            f"Your facts have no thing {name_or_id!r}. Give its whole name, or its id."
        )
    return matches
