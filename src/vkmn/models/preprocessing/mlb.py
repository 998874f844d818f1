"""The preprocessor of the `paper` preset: ResNet, sub-graph hashing and a fixed vocabulary."""

from collections.abc import Callable, Collection, Sequence

import numpy as np

from vkmn.datasets.normalization import normalize_vqa_answer
from vkmn.encoders.resnet import Resnet
from vkmn.inputs.images import ImageInput
from vkmn.inputs.questions import Question
from vkmn.inputs.text import compute_answer_key
from vkmn.knowledge.facts import IndexContents, RetrievedFact
from vkmn.linking.matches import Recognition
from vkmn.models.preprocessing.model_input import OTHER_INDEX, UNKNOWN_INDEX, ModelInput
from vkmn.models.preprocessing.vocabulary import Vocabulary
from vkmn.models.settings import MlbSettings
from vkmn.models.slots import BLOCKS, get_slot_value
from vkmn.retrieval.subgraph_hashing import SubgraphHashIndex
from vkmn.runtime.backend import Array
from vkmn.utils.errors import VkmnError


class MlbPreprocessor:
    precision = "float32"  # ResNet is never quantized

    def __init__(
        self,
        settings: MlbSettings,
        block_count: int,
        vocabulary: Vocabulary,
        resnet: Resnet,
        captions: Callable[[ImageInput], str] | None,
    ) -> None:
        self.settings, self.vocabulary, self.get_caption = settings, vocabulary, captions
        self.resnet, self.backend, self._blocks = resnet, resnet.backend, BLOCKS[:block_count]
        self.question_words: Collection[str] | None = frozenset(vocabulary.words)
        self._candidates = ["", "", *vocabulary.answers]
        self.answer_indices = {
            answer: index for index, answer in enumerate(self._candidates) if answer
        }
        # A key covers singular and plural. If both are answers, it maps to the more frequent one.
        self._indices_by_key = {
            compute_answer_key(answer): index
            for answer, index in reversed(self.answer_indices.items())
        }
        self._vocabulary_mask = (np.arange(len(self._candidates)) > UNKNOWN_INDEX).astype(
            np.float32
        )

    def build_index(self, contents: IndexContents) -> SubgraphHashIndex:
        return SubgraphHashIndex(contents.facts, contents.is_user_defined)

    def build_inputs(
        self,
        image: ImageInput,
        questions: Sequence[Question],
        indexes: Sequence[SubgraphHashIndex],
        thing: str,
        include_records: bool,
        recognition: Recognition | None,
    ) -> tuple[list[ModelInput], None]:
        if thing:
            raise VkmnError(
                f"A paper model does not support thing={thing!r}. Name the thing in the question."
            )
        grid = self.resnet.encode_image(image)
        inputs = [
            self.build_single_input(grid, question, self.retrieve_facts(image, question, indexes))
            for question in questions
        ]
        return inputs, None

    def phi(self, entities: Sequence[str], relations: Sequence[str]) -> Array:
        return self.vocabulary.get_entry_indices(entities, relations)

    def retrieve_facts(
        self,
        image: ImageInput,
        question: Question,
        indexes: Sequence[SubgraphHashIndex],
        excluded_indices: Sequence[int] = (),
    ) -> list[RetrievedFact]:
        """Return the facts for the memory slots, user-defined facts first.

        `excluded_indices` are fact indices, so they are valid only with one element in `indexes`.
        """
        if not self._blocks:
            return []
        texts = [question.text, self.get_caption(image) if self.get_caption else ""]
        slot_count, ranking = self.settings.slots, self.settings.ranking
        sorted_indexes = sorted(indexes, key=lambda index: not index.is_user_defined)
        return [
            fact
            for index in sorted_indexes
            for fact in index.retrieve_facts(texts, slot_count, ranking, excluded_indices)
        ][:slot_count]

    def build_single_input(
        self, grid: Array, question: Question, facts: list[RetrievedFact]
    ) -> ModelInput:
        slot_values = [
            [
                self._indices_by_key.get(
                    compute_answer_key(get_slot_value(fact, block) or ""), OTHER_INDEX
                )
                for block in self._blocks
            ]
            for fact in facts
        ]
        candidates, candidate_mask = self._candidates, self._vocabulary_mask
        if question.choices:
            candidates, candidate_mask = self._restrict_to_choices(question.choices)
        tokens = self.vocabulary.encode_question(question.text, self.settings.question_length)
        return ModelInput(
            features={"tokens": tokens, "grid": grid},
            facts=facts,
            slot_values=np.array(slot_values, dtype=np.int32).reshape(
                len(facts), len(self._blocks)
            ),
            candidates=candidates,
            proposal_probs=candidate_mask,
            is_multiple_choice=bool(question.choices),
        )

    def _restrict_to_choices(self, choices: Sequence[str]) -> tuple[list[str], Array]:
        """Return the candidates with `choices` included, and a mask that is 1 for each choice.

        A choice outside the vocabulary is appended. It has no logit, so it ranks last.
        """
        candidates = list(self._candidates)
        candidate_mask = np.zeros(len(candidates) + len(choices), dtype=np.float32)
        for choice in choices:
            normalized = normalize_vqa_answer(choice)
            index = self.answer_indices.get(normalized) or self._indices_by_key.get(
                compute_answer_key(normalized)
            )
            if index is None or candidate_mask[index]:
                index = len(candidates)
                candidates.append(choice)
            candidates[index], candidate_mask[index] = choice, 1
        return candidates, candidate_mask[: len(candidates)]
