"""Fine-tuning of a pretrained open-vocabulary model on a user's table of questions.

The proposer is trained on the table's answers, then the memory on its out-of-fold predictions.
"""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from random import Random
from statistics import fmean
from typing import Any

import torch

from vkmn.bundled import STARTER_FACTS
from vkmn.datasets import Dataset, Example
from vkmn.evaluation import counted_scores
from vkmn.inputs.images import ImageReadError
from vkmn.inputs.question_preprocessing import collect_training_vocabulary
from vkmn.inputs.text import normalize_question, normalize_text
from vkmn.knowledge.facts import Fact, IndexContents
from vkmn.models.manifest import load_manifest
from vkmn.models.preprocessing.open_vocabulary import OpenVocabularyPreprocessor
from vkmn.models.proposer import Proposer
from vkmn.models.slots import Basis
from vkmn.models.torch_model import TorchModel
from vkmn.pipeline.answerer import Answerer
from vkmn.pipeline.batch_prediction import iterate_answers
from vkmn.retrieval.collection import compute_facts_fingerprint, load_facts
from vkmn.retrieval.index.fact_index import FactIndex
from vkmn.training.checkpoint import EpochMetrics, find_best_epoch
from vkmn.training.confidence import fit_confidence
from vkmn.training.data.memory_dataset import MemoryDataset
from vkmn.training.data.proposer_dataset import (
    ImageFeatureStore,
    ProposerDataset,
    ProposerExample,
    create_catalog_examples,
)
from vkmn.training.data.replay import USER_TABLE_KIND, add_replay_examples
from vkmn.training.data.splits import assign_fold, get_relative_image_name, split_by_image
from vkmn.training.example import TrainingExample, compute_answer_credits
from vkmn.training.learning_curve import write_learning_curve
from vkmn.training.loop import train_network
from vkmn.training.reranker import fit_reranker
from vkmn.training.run import LogCallback, TrainingRun
from vkmn.utils import distributed
from vkmn.utils.cache import compute_digest
from vkmn.utils.errors import VkmnError

_MAX_ANSWERS = 5000  # the most frequent answers of the table that the proposer gets
_FOLD_COUNT = 2
_STATISTICS_IMAGE_COUNT = 500  # sampled to update the feature statistics
_STATISTICS_PRIOR_COUNT = 25  # the weight of the initial statistics, in images
_CATALOG_QUESTION_RATIO = 0.15  # catalog questions per table question, to prevent forgetting
_MAX_MEMORY_EXAMPLES = 3000  # enough for the small memory network
_MEMORY_TRAINING_OVERRIDES = {
    "epochs": 4,
    "patience": 2,
    "learning_rate": 1e-3,
    "mixed_precision": False,
}


class FineTuner:
    def __init__(self, run: TrainingRun, log: LogCallback) -> None:
        self.run, self.log, self.settings = run, log, run.settings.training
        # Loaded by name, a bundled model would run as compiled graphs, which cannot be trained.
        model_directory = load_manifest(run.initial_model).directory
        self.answerer = Answerer(
            model_directory, run.fact_paths, device=run.device, images=run.images.directory
        )
        assert isinstance(self.answerer.model, TorchModel)
        self.model = initial_model = self.answerer.model
        if run.settings != initial_model.settings.model_copy(update={"training": self.settings}):
            raise VkmnError(
                f"Fine-tuning starts from {run.initial_model}, so only its training.* "
                "settings can change. For another backbone or architecture, use --preset paper."
            )
        assert isinstance(self.answerer.preprocessor, OpenVocabularyPreprocessor)
        self.preprocessor = self.answerer.preprocessor
        self.encoders = self.preprocessor.encoders
        self.encoders.enable_feature_cache()
        user_facts = _get_facts_without_homonyms(self.answerer)
        user_keys = {
            (normalize_text(fact.subject), normalize_text(fact.relation)) for fact in user_facts
        }
        initial_facts = load_facts(
            *(path for path in initial_model.fact_paths if path != STARTER_FACTS)
        )
        retained_facts = [
            fact
            for fact in initial_facts
            if (normalize_text(fact.subject), normalize_text(fact.relation)) not in user_keys
        ]
        # Saved with the new model, which adds the starter facts when it is loaded.
        self.facts = [*user_facts, *retained_facts]
        self.bundled_facts = [*self.facts, *load_facts(STARTER_FACTS)]
        for warning in self.answerer.warnings:
            log(warning)
        new_words = collect_training_vocabulary(
            e.question for dataset in run.datasets for e in dataset.examples
        )
        initial_words = self.answerer.training_vocabulary
        self.answerer.training_vocabulary = (
            None if new_words is None or initial_words is None else {*new_words, *initial_words}
        )
        words = self.answerer.training_vocabulary
        self.metadata: dict[str, Any] = {
            "words": None if words is None else sorted(words),
            "started_from": Path(run.initial_model).name,
            "base": compute_facts_fingerprint(self.bundled_facts),
            "precision": self.preprocessor.precision,
        }

    def train_and_save(
        self, record: dict[str, Any], on_skip: Callable[[ImageReadError], None]
    ) -> None:
        """Train, save the model with `record` as metadata, and log its accuracy and baselines."""
        run = self.run
        training_sets, validation_sets = self._encode_images_and_split(on_skip)
        spellings = _select_canonical_spellings(training_sets)
        training, validation = (
            self._build_proposer_examples(datasets, spellings)
            for datasets in (training_sets, validation_sets)
        )
        self.log(f"Training on {len(training):,} questions, checking on {len(validation):,}.")
        majority_answer = next(iter(spellings.values()))
        scores = {
            "commonest": _compute_accuracy(
                validation_sets, lambda dataset: [majority_answer] * len(dataset.examples)
            ),
            "untrained": _compute_accuracy(validation_sets, self._predict_answers),
        }

        initial_proposer = self._initialize_proposer(list(spellings.values()), training)
        proposer, epochs = self._train_proposer(initial_proposer, training, validation)
        selected_epoch = find_best_epoch(epochs) if self.settings.patience else len(epochs)
        self.log(f"Keeping epoch {selected_epoch}. Tuning the memory.")
        out_of_fold_proposers = [
            self._train_out_of_fold_proposer(initial_proposer, training, fold, selected_epoch)
            for fold in range(_FOLD_COUNT)
        ]
        self._train_memory(
            self._build_memory_dataset(
                training,
                lambda image_path: out_of_fold_proposers[self._get_image_fold(image_path)],
                "training",
                len(training),
            ),
            self._build_memory_dataset(validation, lambda _: proposer, "validation", len(training)),
        )
        self.preprocessor.proposal_generator = proposer.proposal_generator
        self.answerer.is_fine_tuned = True
        scores["trained"] = _compute_accuracy(validation_sets, self._predict_answers)
        summary = {"questions": len(training), "epoch": selected_epoch, "validation": scores}
        if distributed.is_main_process():
            write_learning_curve(epochs, selected_epoch, run.output_directory)
            model = replace(self.model, settings=run.settings, proposer_or_vocabulary=proposer)
            replace(model, metadata=record | summary).save(run.output_directory, self.facts)
        facts_note = ", with your facts loaded" if run.fact_paths else ""
        self.log(
            f"Accuracy on the {len(validation):,} questions that chose when to stop{facts_note}:"
        )
        self.log(f"{scores['trained']:7.1f}  the trained model")
        self.log(f"{scores['untrained']:7.1f}  the untrained model")
        self.log(f"{scores['commonest']:7.1f}  always the commonest answer, {majority_answer!r}")

    def _encode_images_and_split(
        self, on_skip: Callable[[ImageReadError], None]
    ) -> tuple[list[Dataset], list[Dataset]]:
        """Encode the images, and return the training and validation data sets."""
        run = self.run
        training_sets, validation_sets = list(run.datasets), list(filter(None, [run.validation]))
        image_paths = sorted(
            {
                run.images.find_image(e)
                for d in training_sets + validation_sets
                for e in d.examples
                if e.answers
            }
        )
        distributed.check_equal_across_processes(
            compute_digest(*map(str, image_paths)), "the paths of their photos"
        )
        self.log(f"Looking at {len(image_paths):,} photos.")
        self.feature_store = ImageFeatureStore(image_paths, self.encoders, on_skip)
        # Repairing an unreadable image changes the split and the answer list, so checkpoints are
        # keyed by the readable images.
        readable_names = sorted(
            get_relative_image_name(image_path, run.images)
            for image_path in self.feature_store.offsets
        )
        self.work_directory = run.work_directory / compute_digest(*readable_names).hex()[:8]
        if validation_sets:
            return training_sets, validation_sets
        return split_by_image(
            training_sets, run.images, self.feature_store.offsets, self.settings.seed
        )

    def _initialize_proposer(self, answers: list[str], training: list[ProposerExample]) -> Proposer:
        """Copy the model's proposer, adding the leading `answers` and the images' statistics."""
        assert isinstance(self.model.proposer_or_vocabulary, Proposer)
        proposer = self.model.proposer_or_vocabulary.copy_with_answers(answers[:_MAX_ANSWERS])
        image_paths = sorted({example.image_paths[0] for example in training})
        image_paths = Random(0).sample(image_paths, min(_STATISTICS_IMAGE_COUNT, len(image_paths)))
        region_embeddings = torch.from_numpy(self.feature_store.read_region_embeddings(image_paths))
        patch_features = torch.from_numpy(self.feature_store.read_patch_features(image_paths))
        proposer.update_feature_statistics(
            region_embeddings,
            patch_features,
            momentum=len(image_paths) / (len(image_paths) + _STATISTICS_PRIOR_COUNT),
        )
        return proposer

    def _train_out_of_fold_proposer(
        self,
        initial_proposer: Proposer,
        training: list[ProposerExample],
        fold: int,
        last_epoch: int,
    ) -> Proposer:
        """Train a proposer without `fold`, on the same schedule, stopping after `last_epoch`."""
        out_of_fold_examples = [
            example for example in training if self._get_image_fold(example.image_paths[0]) != fold
        ]
        proposer = initial_proposer.copy_with_answers([])
        # else it has no training data, or the fold is empty
        if out_of_fold_examples and len(out_of_fold_examples) < len(training):
            settings = self.settings.model_copy(update={"patience": None})
            work_directory = self.work_directory / f"fold{fold}"
            train_network(
                proposer,
                self._build_proposer_dataset(proposer, out_of_fold_examples),
                settings,
                work_directory,
                last_epoch=last_epoch,
            )
        return proposer.eval()

    def _get_image_fold(self, image_path: Path) -> int:
        return assign_fold(get_relative_image_name(image_path, self.run.images), _FOLD_COUNT)

    def _build_proposer_examples(
        self, datasets: Sequence[Dataset], spellings: dict[str, str]
    ) -> list[ProposerExample]:
        examples = [
            ProposerExample(
                normalize_question(example.question),
                _compute_canonical_credits(example, spellings),
                [image_path],
            )
            for dataset in datasets
            for example in dataset.examples
            if example.answers
            and (image_path := self.run.images.find_image(example)) in self.feature_store.offsets
        ]
        if not examples:
            raise VkmnError("No question has a readable photo. Check the --images directory.")
        return examples

    def _build_proposer_dataset(
        self, proposer: Proposer, examples: list[ProposerExample]
    ) -> ProposerDataset:
        catalog_weight = max(round(_CATALOG_QUESTION_RATIO * len(examples)), 1)
        catalog_examples = create_catalog_examples(
            [example.image_paths[0] for example in examples], catalog_weight, 4 * catalog_weight
        )
        arguments = self.feature_store, proposer, self.encoders, self.settings.batch_size
        return ProposerDataset([*examples, *catalog_examples], *arguments)

    def _train_proposer(
        self,
        initial_proposer: Proposer,
        training: list[ProposerExample],
        validation: list[ProposerExample],
    ) -> tuple[Proposer, list[EpochMetrics]]:
        proposer, max_epochs = initial_proposer.copy_with_answers([]), self.settings.epochs
        training_dataset = self._build_proposer_dataset(proposer, training)
        validation_dataset = ProposerDataset(
            validation, self.feature_store, proposer, self.encoders, 256
        )
        epoch_end_times = [time.monotonic()]

        def validate_epoch(epoch: int, loss: float) -> dict[str, float]:
            accuracy = validation_dataset.compute_accuracy(proposer)
            epoch_end_times.append(time.monotonic())
            seconds_left = (
                (max_epochs - epoch)
                * (epoch_end_times[-1] - epoch_end_times[0])
                / (len(epoch_end_times) - 1)
            )
            self.log(
                f"Epoch {epoch} of at most {max_epochs}: loss {loss:.3f}, accuracy {accuracy:.2f}, "
                f"up to {seconds_left // 60:.0f}:{seconds_left % 60 // 1:02.0f} left"
            )
            return {"accuracy": accuracy}

        return proposer, train_network(
            proposer, training_dataset, self.settings, self.work_directory, validate_epoch
        )

    def _build_memory_dataset(
        self,
        proposer_examples: list[ProposerExample],
        get_proposer: Callable[[Path], Proposer],
        split_name: str,
        training_question_count: int,
    ) -> MemoryDataset:
        """Build a data set with `self.facts` bundled, and in half the examples as user facts."""
        seed = f"{self.settings.seed} {split_name}"
        random = Random(seed)
        table_examples = [
            TrainingExample(
                USER_TABLE_KIND,
                example.image_paths[0],
                example.question,
                example.answers,
                has_large_knowledge_base=random.random() < 0.5,
            )
            for example in random.sample(
                proposer_examples, min(_MAX_MEMORY_EXAMPLES, len(proposer_examples))
            )
        ]
        examples = distributed.run_on_main_process(
            lambda: add_replay_examples(
                table_examples, self.encoders, seed, training_question_count
            )
        )
        return MemoryDataset(examples, self.preprocessor, *self._fact_indexes, get_proposer)

    @cached_property
    def _fact_indexes(self) -> tuple[FactIndex, FactIndex | None]:
        bundled_index = self.preprocessor.build_index(
            IndexContents(self.bundled_facts, is_user_defined=False)
        )
        if not self.facts:
            return bundled_index, None
        return bundled_index, self.preprocessor.build_index(IndexContents(self.facts))

    def _train_memory(self, training: MemoryDataset, validation: MemoryDataset) -> None:
        network = self.model.network

        def validate_epoch(epoch: int, loss: float) -> dict[str, float]:
            scores_by_group = validation.compute_scores(
                network, lambda kind: str(kind.startswith(USER_TABLE_KIND))
            )
            return {"accuracy": fmean(scores_by_group.values())}

        settings = self.settings.model_copy(update=_MEMORY_TRAINING_OVERRIDES)
        fit_reranker(network, training)
        train_network(network, training, settings, self.work_directory / "memory", validate_epoch)
        for basis in (Basis.PHOTO, Basis.FACTS):
            fit_confidence(network, validation, basis)

    def _predict_answers(self, dataset: Dataset) -> list[str]:
        """Return an answer per example: "" for an unreadable image, which was already reported."""
        if not self.run.fact_paths:  # the model cannot resolve a `thing` without those facts
            examples = tuple(replace(example, thing="") for example in dataset.examples)
            dataset = replace(dataset, examples=examples)
        answers_by_index = dict(
            iterate_answers(self.answerer, dataset, self.run.images, lambda _: None)
        )
        return [
            answers_by_index[i].answer if i in answers_by_index else ""
            for i in range(len(dataset.examples))
        ]


def _compute_accuracy(
    datasets: Sequence[Dataset], predict_answers: Callable[[Dataset], list[str]]
) -> float:
    scores = [
        s
        for dataset in datasets
        for s in counted_scores(dataset, predict_answers(dataset)).values()
    ]
    return round(100 * fmean(scores), 2)


def _select_canonical_spellings(datasets: Sequence[Dataset]) -> dict[str, str]:
    """Map each normalized answer to its most frequent spelling, most frequent answers first."""
    counts = Counter(a.strip() for d in datasets for example in d.examples for a in example.answers)
    spellings: dict[str, str] = {}
    totals: Counter[str] = Counter()
    for answer, count in counts.most_common():
        spellings.setdefault(normalize_text(answer), answer)
        totals[normalize_text(answer)] += count
    return {key: spellings[key] for key, _ in totals.most_common() if key}


def _compute_canonical_credits(example: Example, spellings: dict[str, str]) -> dict[str, float]:
    answers = tuple(spellings.get(normalize_text(answer), answer) for answer in example.answers)
    return compute_answer_credits(replace(example, answers=answers))


def _get_facts_without_homonyms(answerer: Answerer) -> list[Fact]:
    """Omit facts of things that share a name. A model stores no things, so they would merge."""
    facts = [
        fact
        for knowledge_base in answerer.knowledge_collection.knowledge_bases
        for fact in knowledge_base.facts()
    ]
    thing_counts = Counter(
        name for name, _ in {(normalize_text(fact.subject), fact.thing) for fact in facts}
    )
    return [
        fact for fact in facts if thing_counts[normalize_text(fact.subject)] == 1 or not fact.thing
    ]
