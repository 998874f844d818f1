"""Rebuild the bundled models from the training files of the data directory.

    python scripts/train_bundled.py DATA_DIRECTORY [--redo PART...] [--ablations]

The proposer and both memory networks are always trained. The parts that they depend on are copied
from the bundled models, unless --redo names them. Features are cached and checkpoints are kept in
runs/bundled, so an interrupted run resumes. Delete that directory to start again.
"""

import argparse
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random

import torch
from pretraining.encoder_statistics import compute_encoder_statistics
from pretraining.error_analysis import count_errors
from pretraining.mixture import DatasetMixture, QuestionSources, is_validation_name
from pretraining.proposer_corpus import ProposerCorpus
from pretraining.recognizer import fit_recognizer
from pretraining.relation_encoder import fine_tune_relation_encoder

from vkmn.bundled import BUNDLED_DIRECTORY, STARTER_FACTS
from vkmn.datasets import Example, ImageDirectory, read_dataset
from vkmn.encoders.encoder_statistics import EncoderStatistics
from vkmn.encoders.feature_extractor import EncoderSettings, FeatureExtractor
from vkmn.inputs.questions import Question
from vkmn.inputs.text import normalize_text
from vkmn.knowledge.facts import IndexContents
from vkmn.models.manifest import SHARED_PROPOSER_DIRECTORY, load_proposer_assets
from vkmn.models.memory.vkmn import VKMN
from vkmn.models.preprocessing.open_vocabulary import OpenVocabularyPreprocessor
from vkmn.models.proposer import Proposer
from vkmn.models.settings import (
    ModelSettings,
    OpenVocabularySettings,
    TrainingSettings,
    load_preset,
)
from vkmn.models.slots import Basis
from vkmn.models.torch_model import TorchModel
from vkmn.retrieval.collection import compute_facts_fingerprint, load_facts
from vkmn.runtime.devices import get_fastest_float_dtype
from vkmn.training.confidence import fit_confidence
from vkmn.training.data.catalogs import read_sheets
from vkmn.training.data.memory_dataset import SAMPLING_WEIGHTS, MemoryDataset
from vkmn.training.data.proposer_dataset import ProposerDataset
from vkmn.training.data.splits import assign_fold
from vkmn.training.example import TrainingExample
from vkmn.training.loop import train_network
from vkmn.training.reranker import fit_reranker

VISUAL_FILES = ["vqa/train_questions.json", "vqa/train_v2_questions.json", "cocoqa/train.csv"]
KNOWLEDGE_FILES = ["okvqa/train_questions.json"]
SUPPORTED_FILES = ["fvqa/train.csv", "fvqa/without_images.csv"]
TEXT_ONLY_FILES = ["knowledge/vqa_v1_pairs.tsv.gz", "knowledge/okvqa_train_pairs.tsv.gz"]
LARGE_KNOWLEDGE_BASE_FILE = "fvqa/facts.tsv"
OPTIONAL_PARTS = ["statistics", "matcher", "recogniser"]
RUN_DIRECTORY = Path(__file__).parents[1] / "runs" / "bundled"
FOLD_COUNT = 2
PROPOSER_TRAINING = TrainingSettings(
    epochs=4,
    batch_size=256,
    optimiser="adamw",
    learning_rate=0.002,
    schedule="cosine",
    weight_decay=0.05,
    mixed_precision=True,
)
MEMORY_TRAINING = TrainingSettings(
    epochs=6,
    batch_size=128,
    optimiser="adamw",
    learning_rate=0.002,
    schedule="cosine",
    weight_decay=0.1,
)
# For a short second round, once facts are read well: favor image answers to visual questions.
SECOND_ROUND_WEIGHTS = SAMPLING_WEIGHTS | {
    "knowledge": 1.0,
    "orphan": 2.0,
    "visual": 0.3,
    "visual, tempted": 2.0,
    "visual, other things": 2.0,
    "visual, near": 4.0,
    "visual, large base": 6.0,
}
MEMORY_ROUNDS = [
    (MEMORY_TRAINING, SAMPLING_WEIGHTS),
    (
        MEMORY_TRAINING.model_copy(update={"epochs": 2, "learning_rate": 0.0007, "seed": 1}),
        SECOND_ROUND_WEIGHTS,
    ),
]


def get_input_settings(settings: ModelSettings) -> OpenVocabularySettings:
    assert isinstance(settings.input, OpenVocabularySettings)
    return settings.input


def is_in_fold(fold_index: int, image_path: Path) -> bool:
    return assign_fold(image_path.name, FOLD_COUNT) == fold_index


def read_examples(data_directory: Path, *names: str) -> list[Example]:
    return [e for name in names for e in read_dataset(data_directory / name).examples if e.answers]


def measure_encoders(settings: EncoderSettings, data_directory: Path) -> EncoderStatistics:
    random, images = Random(0), ImageDirectory(data_directory / "images")
    starter_facts = load_facts(STARTER_FACTS)
    large_facts = load_facts(data_directory / LARGE_KNOWLEDGE_BASE_FILE)
    sample = random.sample(read_examples(data_directory, *KNOWLEDGE_FILES, VISUAL_FILES[1]), 256)
    class_names = list(dict.fromkeys(normalize_text(fact.subject) for fact in starter_facts))
    subjects = Counter(normalize_text(fact.subject) for fact in large_facts).most_common(3500)
    values = random.sample(
        sorted({normalize_text(fact.object) for fact in starter_facts + large_facts}), 1500
    )
    phrases = sorted({*class_names, *dict(subjects), *values})
    random.shuffle(phrases)
    questions = [Question.from_user_input(example.question) for example in sample]
    return compute_encoder_statistics(
        settings, list(map(images.find_image, sample)), questions, class_names, phrases
    )


def build_encoder_statistics(data_directory: Path, redo: Container[str]) -> EncoderStatistics:
    """Return the bundled encoder statistics, with the parts in `redo` other than the recognizer
    recomputed.
    """
    settings = get_input_settings(load_preset("default")).encoders
    statistics = load_proposer_assets(SHARED_PROPOSER_DIRECTORY).statistics
    if "statistics" in redo:
        measured = measure_encoders(settings, data_directory)
        layer_data = statistics.layer_data | measured.layer_data
        statistics = replace(
            measured, layer_data=layer_data, recognizer_weights=statistics.recognizer_weights
        )
    if "matcher" in redo:
        use_mixed_precision = get_fastest_float_dtype(torch.device("cpu")) is torch.bfloat16
        lora_weights = fine_tune_relation_encoder(
            settings.paraphrases, read_sheets(), use_mixed_precision
        )
        statistics = replace(statistics, layer_data=statistics.layer_data | lora_weights)
    return statistics


def create_cached_encoders(preset: str, statistics: EncoderStatistics) -> FeatureExtractor:
    encoders = FeatureExtractor(get_input_settings(load_preset(preset)).encoders, statistics)
    encoders.enable_feature_cache()
    return encoders


def build_mixture(data_directory: Path, encoders: FeatureExtractor) -> DatasetMixture:
    sources = (
        read_examples(data_directory, *names)
        for names in (VISUAL_FILES, KNOWLEDGE_FILES, SUPPORTED_FILES)
    )
    return DatasetMixture(
        QuestionSources(ImageDirectory(data_directory / "images"), *sources),
        encoders,
        load_facts(STARTER_FACTS),
    )


def train_proposers(data_directory: Path, encoders: FeatureExtractor) -> Iterator[Proposer]:
    """Yield an out-of-fold proposer for each fold, then the bundled one, trained on all folds."""
    examples_with_images = read_examples(
        data_directory, *VISUAL_FILES, *KNOWLEDGE_FILES, SUPPORTED_FILES[0]
    )
    visual, knowledge = (read_examples(data_directory, name) for name in TEXT_ONLY_FILES)
    corpus = ProposerCorpus(
        examples_with_images, visual, knowledge, ImageDirectory(data_directory / "images"), encoders
    )
    for excluded_fold in range(FOLD_COUNT + 1):
        torch.manual_seed(0)
        proposer = corpus.create_proposer(get_input_settings(load_preset("fast")).proposer)
        training_examples = corpus.get_training_examples(partial(is_in_fold, excluded_fold))
        training_dataset, validation_dataset = (
            ProposerDataset(
                split, corpus.feature_store, proposer, encoders, PROPOSER_TRAINING.batch_size
            )
            for split in (training_examples, corpus.validation_examples)
        )
        train_network(
            proposer,
            training_dataset,
            PROPOSER_TRAINING,
            RUN_DIRECTORY / f"proposer{excluded_fold}",
        )
        accuracy = validation_dataset.compute_accuracy(proposer)
        print(f"proposer {excluded_fold}: {accuracy:.1f} on held-back photos", flush=True)
        yield proposer


def build_memory_datasets(
    data_directory: Path,
    encoders: FeatureExtractor,
    splits: Iterable[Sequence[TrainingExample]],
    fold_proposers: Sequence[Proposer],
) -> list[MemoryDataset]:
    settings = load_preset("fast")
    preprocessor = OpenVocabularyPreprocessor(
        encoders,
        fold_proposers[FOLD_COUNT].proposal_generator,
        settings.network.blocks,
        get_input_settings(settings),
    )
    starter_index = preprocessor.build_index(
        IndexContents(load_facts(STARTER_FACTS), is_user_defined=False)
    )
    large_index = preprocessor.build_index(
        IndexContents(load_facts(data_directory / LARGE_KNOWLEDGE_BASE_FILE))
    )

    def get_out_of_fold_proposer(image_path: Path) -> Proposer:
        return fold_proposers[
            FOLD_COUNT
            if is_validation_name(image_path.name)
            else assign_fold(image_path.name, FOLD_COUNT)
        ]

    return [
        MemoryDataset(split, preprocessor, starter_index, large_index, get_out_of_fold_proposer)
        for split in splits
    ]


def train_memory(
    settings: ModelSettings,
    proposer: Proposer,
    training: MemoryDataset,
    validation: MemoryDataset,
    name: str,
    generated_questions: Container[str],
) -> TorchModel:
    torch.manual_seed(MEMORY_TRAINING.seed)
    network = VKMN(settings)
    # COCO-QA was generated from captions. A reranker fitted to it overrides BLIP's correct answers
    # to human questions.
    fit_reranker(
        network, training, generated_questions if get_input_settings(settings).encoders.blip else ()
    )
    for round_number, (round_settings, weights) in enumerate(MEMORY_ROUNDS, 1):
        training.sampling_weights = weights
        train_network(
            network, training, round_settings, RUN_DIRECTORY / name / f"round{round_number}"
        )
    fit_confidence(network, training, Basis.PHOTO)  # validation has too few knowledge questions
    fit_confidence(network, validation, Basis.FACTS)
    record = {
        "data": [
            *VISUAL_FILES,
            *KNOWLEDGE_FILES,
            *SUPPORTED_FILES,
            *TEXT_ONLY_FILES,
            LARGE_KNOWLEDGE_BASE_FILE,
        ],
        "proposer": PROPOSER_TRAINING.model_dump(),
        "memory": [round_settings.model_dump() for round_settings, _ in MEMORY_ROUNDS],
        "base": compute_facts_fingerprint(load_facts(STARTER_FACTS)),
        "lessons": Counter(example.kind for example in training.examples),
        "validation": validation.compute_scores(network),
        "errors": count_errors(network, validation),
    }
    return TorchModel(settings, network, proposer, record)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--redo", nargs="+", default=[], choices=OPTIONAL_PARTS)
    parser.add_argument(
        "--ablations",
        action="store_true",
        help="also train the input.terms ablations, in runs/bundled",
    )
    arguments = parser.parse_args()
    data_directory = arguments.data
    encoders = create_cached_encoders(
        "fast", build_encoder_statistics(data_directory, arguments.redo)
    )
    mixture = build_mixture(data_directory, encoders)
    if "recogniser" in arguments.redo:
        recognizer_weights = fit_recognizer(
            encoders, *mixture.group_images_by_thing(is_validation=False)
        )
        encoders.statistics = replace(encoders.statistics, recognizer_weights=recognizer_weights)
    fold_proposers = list(train_proposers(data_directory, encoders))
    splits = [mixture.generate_examples(is_validation) for is_validation in (False, True)]
    generated_questions = {
        example.question for example in read_examples(data_directory, VISUAL_FILES[2])
    }
    for name in ("default", "fast"):
        preset_encoders = create_cached_encoders(name, encoders.statistics)
        training, validation = build_memory_datasets(
            data_directory, preset_encoders, splits, fold_proposers
        )
        model = train_memory(
            load_preset(name),
            fold_proposers[FOLD_COUNT],
            training,
            validation,
            name,
            generated_questions,
        )
        model.save(BUNDLED_DIRECTORY / name)
        for terms in ("g", "paper") if arguments.ablations else ():
            settings = load_preset(name).apply_overrides([f"input.terms={terms}"])
            label = f"{name}-{terms}"
            model = train_memory(
                settings,
                fold_proposers[FOLD_COUNT],
                training,
                validation,
                label,
                generated_questions,
            )
            model.save(RUN_DIRECTORY / label / "model")


if __name__ == "__main__":
    main()
