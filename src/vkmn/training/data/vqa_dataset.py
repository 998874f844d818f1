"""The paper's training data: answered questions whose image features remain on disk."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import batched
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from vkmn.datasets import Dataset, Example, Format, ImageDirectory
from vkmn.datasets.normalization import normalize_vqa_answer
from vkmn.inputs.images import ImageReadError
from vkmn.inputs.questions import Question
from vkmn.knowledge.facts import RetrievedFact
from vkmn.knowledge.mining import photo_name
from vkmn.models.memory.vkmn import VKMN
from vkmn.models.preprocessing.batch import Batch, collate_inputs
from vkmn.models.preprocessing.mlb import MlbPreprocessor
from vkmn.models.preprocessing.model_input import ModelInput
from vkmn.retrieval.subgraph_hashing import SubgraphHashIndex
from vkmn.runtime.backend import Array
from vkmn.training.loop import predict_decisions
from vkmn.training.targets import Target
from vkmn.utils import distributed
from vkmn.utils.progress import track_progress

_MIN_VOTE_COUNT = 3
_QUESTIONS_PER_CHUNK = 256  # per process


class VqaItem(NamedTuple):
    example_index: int  # into the concatenated data sets
    image_path: Path
    question: Question
    facts: list[RetrievedFact]
    votes: list[tuple[int, int]]  # (candidate index, vote count), most frequent first
    is_visual_genome: bool


def count_votes(example: Example) -> list[tuple[str, int]]:
    """Return the example's normalized answers with their counts, most frequent first."""
    return Counter(
        normalize_vqa_answer(answer) or answer for answer in example.answers
    ).most_common()


class VqaDataset:
    """As in MLB, training keeps only questions whose top answer is in the answer vocabulary."""

    is_sharded_by_row = True

    def __init__(
        self,
        datasets: Sequence[Dataset],
        images: ImageDirectory,
        preprocessor: MlbPreprocessor,
        fact_index: SubgraphHashIndex,
        single_source_facts: Mapping[str, Sequence[int]],
        on_skip: Callable[[ImageReadError], None],
        is_training: bool = True,
    ) -> None:
        """Cache the image features and retrieve the facts of each question.

        `single_source_facts` maps an image name to the indices of facts mined only from that image.
        They are excluded for its questions, since a test question cannot retrieve a fact mined from
        its own answer.
        """
        self.preprocessor, self.phi = preprocessor, preprocessor.phi
        examples = [(e, d.format is Format.VISUAL_GENOME) for d in datasets for e in d.examples]
        self.example_count = len(examples)

        # Intern paths and facts, which many questions share.
        interned_paths: dict[Path, Path] = {}
        interned_facts: dict[RetrievedFact, RetrievedFact] = {}
        items = []
        for index, (example, is_visual_genome) in enumerate(examples):
            votes = [
                (preprocessor.answer_indices.get(answer, 0), n)
                for answer, n in count_votes(example)
            ]
            if not is_training or (votes and votes[0][0]):
                image_path = interned_paths.setdefault(path := images.find_image(example), path)
                question = Question.from_user_input(
                    example.question, () if is_training else example.choices
                )
                items.append(VqaItem(index, image_path, question, [], votes, is_visual_genome))
        unreadable_paths = self._cache_image_features(list(interned_paths), on_skip)
        self.items = [item for item in items if item.image_path not in unreadable_paths]

        def retrieve_facts(item: VqaItem) -> list[RetrievedFact]:
            excluded_indices = single_source_facts.get(
                photo_name(examples[item.example_index][0]), ()
            )
            return preprocessor.retrieve_facts(
                item.image_path, item.question, [fact_index], excluded_indices
            )

        retrieved = distributed.map_distributed(
            retrieve_facts, self.items, "Spotting", _QUESTIONS_PER_CHUNK
        )
        for item, facts in zip(self.items, retrieved, strict=True):
            item.facts.extend(interned_facts.setdefault(fact, fact) for fact in facts)

    def sample_epoch_indices(self, random: np.random.Generator) -> Array:
        """Return shuffled indices. A new Visual Genome sample fills at most half an epoch."""
        is_visual_genome = np.array([item.is_visual_genome for item in self.items], dtype=bool)
        main_indices = np.flatnonzero(~is_visual_genome)
        genome_indices = random.permutation(np.flatnonzero(is_visual_genome))[
            : len(main_indices) or None
        ]
        return random.permutation(np.concatenate([main_indices, genome_indices]))

    def split_batch(self, indices: Array) -> list[Array]:
        return [indices]

    def load_batch(
        self, indices: Array, draws: Array, device: torch.device
    ) -> tuple[Batch, list[Target]]:
        items = [self.items[index] for index in indices]
        inputs, targets = self._build_inputs(items), []
        for item, model_input, draw in zip(items, inputs, draws, strict=True):
            credit = np.zeros(len(model_input.candidates), dtype=np.float32)
            credit[sample_label(item.votes, draw)] = 1
            targets.append(Target(credit))
        return collate_inputs(inputs, self.phi, device), targets

    def predict_answers(self, network: VKMN) -> list[str]:
        """Return an answer for each example: "" if its image was unreadable."""

        def predict_batch(items: Sequence[VqaItem]) -> dict[int, str]:
            decisions = predict_decisions(network, self._build_inputs(items), self.phi)
            return {
                item.example_index: decision.answer
                for item, decision in zip(items, decisions, strict=True)
            }

        batches = list(batched(self.items, 100, strict=False))
        answers: dict[int, str] = {}
        for batch_answers in distributed.map_distributed(predict_batch, batches, "Checking"):
            answers |= batch_answers
        return [answers.get(index, "") for index in range(self.example_count)]

    def _build_inputs(self, items: Sequence[VqaItem]) -> list[ModelInput]:
        grids = self.preprocessor.resnet.get_cached_grids([item.image_path for item in items])
        return [
            self.preprocessor.build_single_input(grid, item.question, item.facts)
            for grid, item in zip(grids, items, strict=True)
        ]

    def _cache_image_features(
        self, image_paths: list[Path], on_skip: Callable[[ImageReadError], None]
    ) -> set[Path]:
        """Cache the feature grids on each host, and return the paths that any host cannot read."""
        errors = {}
        for image_path in track_progress(
            distributed.get_local_shard(image_paths), "Looking at photos"
        ):
            try:
                self.preprocessor.resnet.get_cached_grids([image_path])
            except ImageReadError as error:
                errors[image_path] = error
        errors = {
            p: error
            for shard_errors in distributed.all_gather_object(errors)
            for p, error in shard_errors.items()
        }
        for image_path in image_paths:
            if image_path in errors:
                on_skip(errors[image_path])
        return set(errors)


def sample_label(votes: Sequence[tuple[int, int]], draw: float) -> int:
    """Sample a label as in MLB, using the uniform number `draw` in [0, 1).

    Another in-vocabulary answer with at least 3 votes replaces the most frequent one, with
    probability equal to its fraction of the votes.
    """
    draw *= sum(count for _, count in votes)
    for candidate, count in votes[1:]:
        if candidate and count >= _MIN_VOTE_COUNT and (draw := draw - count) < 0:
            return candidate
    return votes[0][0]
