"""The preprocessor of `default` and `fast`: proposed answers, and a text encoder as Φ."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from vkmn.encoders.feature_extractor import FeatureExtractor
from vkmn.inputs.images import ImageInput
from vkmn.inputs.questions import Question
from vkmn.inputs.text import compute_answer_key, compute_stem_set, is_same_answer, normalize_text
from vkmn.knowledge.facts import IndexContents, RetrievedFact
from vkmn.linking.matches import Recognition
from vkmn.linking.recognized_things import ImageAnnotation, list_recognized_things
from vkmn.models.preprocessing.model_input import EMPTY_SLOT, OTHER_INDEX, UNKNOWN_INDEX, ModelInput
from vkmn.models.preprocessing.proposal_generator import ProposalGenerator
from vkmn.models.settings import OpenVocabularySettings
from vkmn.models.slots import BLOCKS, get_slot_value, strip_record_prefix
from vkmn.retrieval.entity_linker import EntityLinker, estimate_log_odds
from vkmn.retrieval.fact_features import compute_fact_features
from vkmn.retrieval.gallery import ImageDescriptor
from vkmn.retrieval.index.fact_index import FactIndex
from vkmn.retrieval.log_odds import LogOdds
from vkmn.retrieval.proposal_features import compute_proposal_features, compute_question_features
from vkmn.retrieval.query import Query
from vkmn.retrieval.retriever import retrieve_facts
from vkmn.retrieval.thing_registry import ThingRegistry
from vkmn.runtime.backend import Array
from vkmn.utils.errors import VkmnError

_normalize_entry = lru_cache(maxsize=1 << 16)(normalize_text)


def _has_same_spelling(first: str, second: str) -> bool:
    return _normalize_entry(first) == _normalize_entry(second)


def reject_captions(captions: str | Path | None) -> None:
    if captions:
        raise VkmnError(f"Only a paper model uses captions. Omit captions={str(captions)!r}.")


class OpenVocabularyPreprocessor:
    question_words: Collection[str] | None = None

    def __init__(
        self,
        encoders: FeatureExtractor,
        proposal_generator: ProposalGenerator,
        block_count: int,
        settings: OpenVocabularySettings,
    ) -> None:
        self.proposal_generator, self.settings = proposal_generator, settings
        self.encoders, self.backend, self._blocks = encoders, encoders.backend, BLOCKS[:block_count]
        self.precision = self.backend.precision
        self.reference_descriptors: dict[str, ImageDescriptor] = {}  # by image digest
        self._registry = ThingRegistry(
            [], encoders, self.reference_descriptors, config=settings.retrieval
        )

    def build_index(self, contents: IndexContents) -> FactIndex:
        return FactIndex(contents, self.encoders, self.settings.retrieval)

    def get_registry(self, indexes: Sequence[FactIndex]) -> ThingRegistry:
        if list(indexes) != self._registry.indexes:
            self._registry = ThingRegistry(
                list(indexes),
                self.encoders,
                self.reference_descriptors,
                self._registry,
                self.settings.retrieval,
            )
        return self._registry

    def build_inputs(
        self,
        image: ImageInput,
        questions: Sequence[Question],
        indexes: Sequence[FactIndex],
        thing: str,
        include_records: bool,
        recognition: Recognition | None,
    ) -> tuple[list[ModelInput], ImageAnnotation | None]:
        queries = list(self.iter_queries(image, questions, self.proposal_generator))
        if not queries:
            return [], None
        registry = self.get_registry(indexes)
        linkers = self.create_linkers(queries, registry, thing, recognition)
        recognition = recognition or Recognition()
        recognized_things = list_recognized_things(queries[0], registry, recognition)
        inputs = [self.build_single_input(linker, include_records) for linker in linkers]
        return inputs, ImageAnnotation(
            registry, recognition, recognized_things, is_thing_given=bool(thing)
        )

    def iter_queries(
        self,
        image: ImageInput,
        questions: Sequence[Question],
        proposal_generator: ProposalGenerator,
    ) -> Iterator[Query]:
        """Yield a query for each question. Training has its own `proposal_generator` per image."""
        for features in self.encoders.extract_features(image, questions):
            yield Query(features, self.encoders, proposal_generator.generate_proposals(features))

    def create_linkers(
        self,
        queries: Sequence[Query],
        registry: ThingRegistry,
        thing: str,
        recognition: Recognition | None = None,
    ) -> list[EntityLinker]:
        """Link `queries`, which share one image, to the things of `registry`.

        `thing` is the name or id that the user selected, or "".
        """
        thing_count = len(registry.things)
        if recognition:
            log_odds = recognition.compute_log_odds(thing_count, registry.indices_with_images)
        elif thing:  # the selection overrides any estimate
            log_odds = LogOdds.create_unknown(thing_count)
        else:
            log_odds = estimate_log_odds(queries[0], registry)
        return [EntityLinker(query, registry, log_odds, thing) for query in queries]

    def phi(self, entities: Sequence[str], relations: Sequence[str]) -> Array:
        return self.encoders.text_embeddings([*entities, *relations])

    def build_single_input(self, linker: EntityLinker, include_records: bool = True) -> ModelInput:
        """Retrieve facts for `linker.query`. The candidates are the proposals and slot values."""
        query, indexes = linker.query, linker.registry.indexes
        facts = retrieve_facts(query, linker, include_records)
        primary_proposals = query.primary_proposals
        candidates = ["", ""]
        indices_by_key: dict[str, list[int]] = defaultdict(list)
        is_multiple_choice = bool(query.features.question.choices)

        def add_candidate(answer: str | None, is_distinct: bool = False) -> int:
            """Return the index of `answer`, else of its singular or plural, else append it."""
            if answer is None:
                return EMPTY_SLOT
            similar_indices = indices_by_key[compute_answer_key(answer)]
            for is_equivalent in () if is_distinct else (_has_same_spelling, is_same_answer):
                for index in similar_indices:
                    if is_equivalent(candidates[index], answer):
                        return index
            similar_indices.append(len(candidates))
            candidates.append(answer)
            return similar_indices[-1]

        def add_slot_value(fact: RetrievedFact, block: str) -> int:
            """Map a rejected thing to `unknown`, unless the question asks for it by its value."""
            answer = get_slot_value(fact, block)
            is_queried_by_value = block == "subject" and compute_stem_set(fact.object) & query.stems
            return (
                UNKNOWN_INDEX
                if answer is not None and fact.rejection_reason and not is_queried_by_value
                else add_candidate(answer)
            )

        proposal_indices = [
            add_candidate(answer, is_distinct=is_multiple_choice)
            for answer in primary_proposals.probabilities
        ]
        config = self.settings.proposer
        secondary_count = 0 if is_multiple_choice else config.secondary_proposal_count
        secondary_proposals = list(query.proposer_proposals.probabilities.items())[:secondary_count]
        # A fine-tuned proposer has the user's spelling.
        for answer, probability in secondary_proposals:
            spelling = candidates[index := add_candidate(answer)]
            primary_probability = primary_proposals.probabilities.get(spelling, 1)
            if _has_same_spelling(spelling, answer) or probability > primary_probability:
                candidates[index] = answer
        proposal_slice = slice(UNKNOWN_INDEX + 1, len(candidates))
        slot_values = [[add_slot_value(fact, block) for block in self._blocks] for fact in facts]
        proposal_probs = np.zeros(len(candidates))
        np.add.at(proposal_probs, proposal_indices, list(primary_proposals.probabilities.values()))
        proposal_probs[OTHER_INDEX] = (
            0
            if is_multiple_choice
            else max(1 - proposal_probs.sum(), config.min_proposal_probability)
        )
        proposal_probs[proposal_slice] += config.min_proposal_probability
        return ModelInput(
            features={
                "meaning": query.question_embedding,
                "state": primary_proposals.hidden_state,
                "attention": primary_proposals.attention,
                "question_evidence": compute_question_features(query),
                "proposal_evidence": compute_proposal_features(
                    query, candidates[proposal_slice], proposal_probs[proposal_slice]
                ),
                "fact_evidence": compute_fact_features(query, facts, indexes).astype(np.float16),
            },
            facts=facts,
            slot_values=np.array(slot_values, dtype=np.int16).reshape(
                len(facts), len(self._blocks)
            ),
            candidates=candidates,
            candidate_entries=[
                strip_record_prefix(_normalize_entry(candidate)) for candidate in candidates
            ],
            proposal_probs=proposal_probs.astype(np.float32),
            is_multiple_choice=is_multiple_choice,
        )
