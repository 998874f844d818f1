"""The memory network's training data, encoded and retrieved by the same code as at inference."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean

import numpy as np
import torch

from vkmn.inputs.questions import Question
from vkmn.inputs.text import normalize_relation, normalize_text
from vkmn.knowledge.facts import IndexContents, format_relation_value
from vkmn.models.memory.vkmn import VKMN
from vkmn.models.preprocessing.batch import Batch, collate_inputs
from vkmn.models.preprocessing.open_vocabulary import OpenVocabularyPreprocessor
from vkmn.models.proposer import Proposer
from vkmn.pipeline.memory_decision import MemoryDecision
from vkmn.retrieval.gallery import compute_image_descriptor
from vkmn.retrieval.index.fact_index import FactIndex
from vkmn.runtime.backend import Array
from vkmn.training.data.proposer_dataset import sample_weighted_indices
from vkmn.training.data.reference_images import encode_reference_image
from vkmn.training.example import TrainingExample
from vkmn.training.loop import predict_decisions
from vkmn.training.targets import EncodedExample, Target, build_target, score_decision
from vkmn.utils.distributed import map_distributed

_MICRO_BATCH_COUNT = 3
_IMAGES_PER_CHUNK = 16  # per process

# Human knowledge questions are few, and are the only examples in which facts mislead: the starter
# episodes make the same facts correct by construction. Answering from another row ("orphan") or
# another column ("not covered") is the worst error.
SAMPLING_WEIGHTS = {
    "knowledge": 2.0,
    "starter": 0.5,
    "orphan": 3.0,
    "not covered": 1.5,
    "record": 1.5,
    "supported": 3.0,
    "supported, borrowed photo": 1.0,
}


class MemoryDataset:
    is_sharded_by_row = False  # g applies dropout to each distinct entry's Φ
    sampling_weights = SAMPLING_WEIGHTS  # occurrences per epoch, by example kind

    def __init__(
        self,
        examples: Sequence[TrainingExample],
        preprocessor: OpenVocabularyPreprocessor,
        starter_index: FactIndex,
        large_index: FactIndex | None,
        get_proposer: Callable[[Path], Proposer],
    ) -> None:
        """Encode `examples`. `get_proposer` returns a proposer that was not trained on an image."""
        self.phi = preprocessor.phi
        examples_by_image: dict[Path, dict[Question, list[TrainingExample]]] = defaultdict(
            lambda: defaultdict(list)
        )
        for example in examples:
            examples_by_image[example.image_path][
                Question.from_user_input(example.question)
            ].append(example)
        # Fill the embedding caches in one call each, which is much faster than once per catalog.
        cells = {fact[1:3] for example in examples for fact in example.catalog}
        cells = {(normalize_relation(relation), normalize_text(value)) for relation, value in cells}
        self.phi(
            sorted({text for cell in cells for text in (cell[1], format_relation_value(*cell))}), []
        )
        encoders = preprocessor.encoders
        encoders.relation_embeddings(sorted({format_relation_value(*cell) for cell in cells}))
        encoders.relation_embeddings(
            sorted({q.text for questions in examples_by_image.values() for q in questions})
        )
        for key in {
            key for example in examples for thing in example.things for key in thing.photos
        }:
            region_embeddings = encode_reference_image(key, encoders)
            preprocessor.reference_descriptors[key] = compute_image_descriptor(
                region_embeddings, encoders.statistics
            )

        def encode_examples(image_path: Path) -> list[EncodedExample]:
            questions, encoded_examples = examples_by_image[image_path], []
            proposal_generator = get_proposer(image_path).proposal_generator
            for query in preprocessor.iter_queries(image_path, list(questions), proposal_generator):
                for example in questions[query.features.question]:
                    indexes = [starter_index] * example.has_starter_facts
                    indexes += (
                        [large_index] if large_index and example.has_large_knowledge_base else []
                    )
                    if example.catalog:
                        indexes += [
                            preprocessor.build_index(
                                IndexContents(example.catalog, True, example.things)
                            )
                        ]
                    [linker] = preprocessor.create_linkers(
                        [query], preprocessor.get_registry(indexes), example.selected_thing
                    )
                    model_input = preprocessor.build_single_input(linker)
                    encoded_examples.append(
                        EncodedExample(model_input, build_target(example, model_input))
                    )
            return encoded_examples

        results = map_distributed(
            encode_examples, list(examples_by_image), "Encoding and spotting", _IMAGES_PER_CHUNK
        )
        self.encoded_examples = [encoded for image_results in results for encoded in image_results]
        self.examples = [
            example
            for questions in examples_by_image.values()
            for group in questions.values()
            for example in group
        ]

    def sample_epoch_indices(self, random: np.random.Generator) -> Array:
        weights = np.array([self._get_sampling_weight(example.kind) for example in self.examples])
        return sample_weighted_indices(
            np.flatnonzero([e.target.is_reachable for e in self.encoded_examples]), weights, random
        )

    def _get_sampling_weight(self, kind: str) -> float:
        main_kind, *qualifiers = kind.split(", ")
        return self.sampling_weights.get(
            ", ".join([main_kind, *qualifiers[:1]]), self.sampling_weights.get(main_kind, 1)
        )

    def split_batch(self, indices: Array) -> list[Array]:
        """Return micro-batches of similar fact counts, to reduce padding."""
        ordered = np.array(
            sorted(indices, key=lambda index: len(self.encoded_examples[index].inputs.facts))
        )
        size = math.ceil(len(indices) / _MICRO_BATCH_COUNT)
        return [ordered[start : start + size] for start in range(0, len(indices), size)]

    def load_batch(
        self, indices: Array, draws: Array, device: torch.device
    ) -> tuple[Batch, list[Target]]:
        encoded_examples = [self.encoded_examples[index] for index in indices]
        batch = collate_inputs([encoded.inputs for encoded in encoded_examples], self.phi, device)
        return batch, [encoded.target for encoded in encoded_examples]

    def predict_decisions(self, network: VKMN) -> list[MemoryDecision]:
        inputs = [encoded.inputs for encoded in self.encoded_examples]
        batches = (inputs[start : start + 64] for start in range(0, len(inputs), 64))
        return [
            decision
            for batch in batches
            for decision in predict_decisions(network, batch, self.phi)
        ]

    def compute_scores(
        self, network: VKMN, get_group: Callable[[str], str] = str
    ) -> dict[str, float]:
        """Return the mean score from 0 to 100 for each `get_group(example.kind)`."""
        scores = defaultdict(list)
        for example, encoded, decision in zip(
            self.examples, self.encoded_examples, self.predict_decisions(network), strict=True
        ):
            scores[get_group(example.kind)].append(
                score_decision(example, encoded.target, decision)
            )
        return {kind: round(100 * fmean(scores[kind]), 1) for kind in sorted(scores)}
