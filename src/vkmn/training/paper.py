"""Training of the `paper` preset from scratch, with a fixed answer vocabulary."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from vkmn.encoders.resnet import Resnet
from vkmn.evaluation import evaluate
from vkmn.inputs.images import ImageReadError
from vkmn.inputs.text import tokenize_words
from vkmn.knowledge.embeddings.word_tables import read_word_table
from vkmn.knowledge.entry_vectors import EntryVectors
from vkmn.knowledge.facts import Fact, IndexContents
from vkmn.knowledge.formats import read_facts
from vkmn.knowledge.store import KnowledgeBase, is_knowledge_base
from vkmn.knowledge.transe import TransESettings, transe_vectors
from vkmn.knowledge.word_vectors import mean_word_vectors
from vkmn.models.memory.mlb_input import MlbInputModule
from vkmn.models.memory.vkmn import VKMN
from vkmn.models.preprocessing.vocabulary import UNKNOWN_WORD_INDEX, Vocabulary
from vkmn.models.settings import MlbSettings, ModelSettings
from vkmn.models.torch_model import TorchModel, create_mlb_preprocessor
from vkmn.retrieval.collection import compute_facts_fingerprint
from vkmn.runtime.backend_factory import create_backend
from vkmn.runtime.hub import IMAGE_MODEL_FILES, TEXT_MODEL_FILES, ModelSource
from vkmn.training.checkpoint import find_best_epoch
from vkmn.training.data.vqa_dataset import VqaDataset, count_votes
from vkmn.training.learning_curve import write_learning_curve
from vkmn.training.loop import get_compute_dtype_name, train_network
from vkmn.training.run import LogCallback, TrainingRun
from vkmn.utils import distributed
from vkmn.utils.errors import VkmnError

_FEATURE_MEAN_IMAGE_COUNT = 200
_ENTRY_VECTORS_FILE = "entries.safetensors"


class PaperTrainer:
    def __init__(self, run: TrainingRun, log: LogCallback) -> None:
        assert isinstance(run.settings.input, MlbSettings)
        self.run, self.log = run, log
        if run.settings.training.patience and not run.validation:
            raise VkmnError(
                "Early stopping (training.patience) needs validation data. Pass --validate."
            )
        self.facts, self.single_source_facts = _load_training_facts(
            run.fact_paths if run.settings.network.blocks else ()
        )
        if run.settings.network.blocks and not self.facts:
            raise VkmnError(
                "The memory needs facts. Give --facts, or --set network.blocks=0 for MLB."
            )
        input_settings = run.settings.input
        self.resnet = Resnet(
            input_settings.backbone, input_settings.image_side, create_backend({}, run.device)
        )
        self.metadata: dict[str, Any] = {
            "base": compute_facts_fingerprint(self.facts),
            "entries": run.entry_vectors_path and EntryVectors.load(run.entry_vectors_path).record,
            "captions": run.captions and Path(run.captions).name,
            "precision": get_compute_dtype_name(run.settings.training, self.resnet.backend.device),
        }

    def train_and_save(
        self, record: dict[str, Any], on_skip: Callable[[ImageReadError], None]
    ) -> None:
        """Train, and save the model with `record` as its metadata."""
        run, facts, resnet = self.run, self.facts, self.resnet
        assert isinstance(run.settings.input, MlbSettings)
        device = resnet.backend.device
        pinned_backbone = run.settings.input.backbone.pin_revision(IMAGE_MODEL_FILES)
        entry_vectors = distributed.run_on_main_process(
            lambda: _load_or_train_entry_vectors(run, facts, device)
        )
        overrides = [
            f"input.channels={resnet.channel_count}",
            f"input.backbone={pinned_backbone.model_dump_json()}",
        ]
        if source := run.settings.input.words:
            overrides += [f"input.words={source.pin_revision(TEXT_MODEL_FILES).model_dump_json()}"]
        overrides += ["input.captions=true"] if run.captions else []
        overrides += [f"network.entry_width={entry_vectors.embedding_dim}"] if entry_vectors else []
        settings = run.settings.apply_overrides(overrides)
        vocabulary = _build_vocabulary(run, entry_vectors)
        preprocessor = create_mlb_preprocessor(settings, vocabulary, resnet.backend, run.captions)

        dataset_arguments = (
            run.images,
            preprocessor,
            preprocessor.build_index(IndexContents(facts, is_user_defined=False)),
            self.single_source_facts,
            on_skip,
        )
        training_dataset = VqaDataset(run.datasets, *dataset_arguments)
        if not training_dataset.items:
            raise VkmnError("No question has a readable photo. Check the --images directory.")
        validation_dataset = run.validation and VqaDataset(
            [run.validation], *dataset_arguments, is_training=False
        )
        network = _initialize_network(settings, vocabulary, entry_vectors, training_dataset).to(
            device
        )
        record |= {
            "questions": len(training_dataset.items),
            "entries": entry_vectors and entry_vectors.record,
        }
        model = TorchModel(settings, network, vocabulary, record)

        def run_validation() -> dict[str, float]:
            if not (run.validation and validation_dataset):
                return {}
            report = evaluate(run.validation, validation_dataset.predict_answers(network))
            record["validation"] = {"data": run.validation.path.name, **report.as_dict()}
            return {"accuracy": report.accuracy}

        def finish_epoch(epoch: int, loss: float) -> dict[str, float]:
            training, scores = settings.training, run_validation()
            line = f"Epoch {epoch} of {training.epochs}: loss {loss:.3f}"
            self.log(line + "".join(f", {name} {score:.2f}" for name, score in scores.items()))
            snapshot, epochs_since_snapshot = divmod(epoch, training.epochs // training.snapshots)
            if (
                not epochs_since_snapshot
                and epoch < training.epochs
                and distributed.is_main_process()
            ):
                model.save(run.output_directory / "snapshots" / str(snapshot), facts)
            return scores

        epochs = train_network(
            network, training_dataset, settings.training, run.work_directory, finish_epoch
        )
        selected_epoch = find_best_epoch(epochs) if settings.training.patience else len(epochs)
        run_validation()
        if distributed.is_main_process():
            write_learning_curve(epochs, selected_epoch, run.output_directory)
            model.save(run.output_directory, facts)


def _load_training_facts(paths: Sequence[Path]) -> tuple[list[Fact], dict[str, list[int]]]:
    """Return the distinct facts, and by image name the indices of facts with no other source."""
    sole_image_by_fact: dict[Fact, str | None] = {}
    facts_by_triple: dict[tuple[str, ...], Fact] = {}
    for path in paths:
        if is_knowledge_base(path):
            with KnowledgeBase(path) as knowledge_base:
                facts, images_by_index = knowledge_base.facts(), knowledge_base.only_photo()
        else:
            facts, images_by_index = read_facts(path).facts, {}
        for index, fact in enumerate(facts):
            fact = facts_by_triple.setdefault(fact[:3], fact)
            image_name = images_by_index.get(index)
            sole_image_by_fact[fact] = (
                image_name if sole_image_by_fact.get(fact, image_name) == image_name else None
            )
    indices_by_image = defaultdict(list)
    for index, image_name in enumerate(sole_image_by_fact.values()):
        if image_name:
            indices_by_image[image_name].append(index)
    return list(sole_image_by_fact), indices_by_image


def _load_or_train_entry_vectors(
    run: TrainingRun, facts: list[Fact], device: str
) -> EntryVectors | None:
    assert isinstance(run.settings.input, MlbSettings)
    if not facts:
        return None
    if run.entry_vectors_path:
        return EntryVectors.load(run.entry_vectors_path)
    if not (cache_path := run.work_directory / _ENTRY_VECTORS_FILE).exists():
        if run.settings.input.entries == "words":
            mean_word_vectors(facts).save(cache_path)
        else:
            width, seed = run.settings.network.entry_width, run.settings.training.seed
            transe_vectors(facts, TransESettings(width=width, seed=seed), device).save(cache_path)
    return EntryVectors.load(cache_path)


def _build_vocabulary(run: TrainingRun, entry_vectors: EntryVectors | None) -> Vocabulary:
    assert isinstance(run.settings.input, MlbSettings)
    examples = [
        example for dataset in run.datasets for example in dataset.examples if example.answers
    ]
    word_counts = Counter(word for example in examples for word in tokenize_words(example.question))
    answer_counts = Counter(count_votes(example)[0][0] for example in examples)
    return Vocabulary(
        # Words that occur once map to the unknown word, so that its embedding is trained.
        sorted(word for word, count in word_counts.items() if count > 1),
        [answer for answer, _ in answer_counts.most_common(run.settings.input.answers)],
        entry_vectors.entities if entry_vectors else [],
        entry_vectors.relations if entry_vectors else [],
    )


def _initialize_network(
    settings: ModelSettings,
    vocabulary: Vocabulary,
    entry_vectors: EntryVectors | None,
    dataset: VqaDataset,
) -> VKMN:
    torch.manual_seed(settings.training.seed)
    network = VKMN(settings, vocabulary)
    assert isinstance(network.input_module, MlbInputModule)
    sampled_items = dataset.items[:: math.ceil(len(dataset.items) / _FEATURE_MEAN_IMAGE_COUNT)]
    grids = dataset.preprocessor.resnet.get_cached_grids(
        [item.image_path for item in sampled_items]
    )
    network.input_module.feature_mean[:] = network.input_module.normalize_grid(
        torch.from_numpy(np.array(grids))
    ).mean((0, 1))
    if source := dataset.preprocessor.settings.words:
        _initialize_word_embeddings(
            network.input_module.word_embeddings.weight.data[UNKNOWN_WORD_INDEX + 1 :],
            vocabulary.words,
            source,
        )
    if entry_vectors and network.entry_embeddings is not None:
        table = np.concatenate([entry_vectors.entity_vectors, entry_vectors.relation_vectors])
        # Scaled to unit variance like the other inputs, for both TransE and word vectors.
        network.entry_embeddings.weight.data[1:] = torch.from_numpy(table / (table.std() or 1))
    return network


def _initialize_word_embeddings(rows: torch.Tensor, words: list[str], source: ModelSource) -> None:
    """Fill `rows` with the top principal components of `words` in `source`, at unit variance."""
    if len(vectors_by_word := read_word_table(source.resolve_directory(), words)) > 1:
        table = torch.from_numpy(np.array(list(vectors_by_word.values())))
        u, singular_values, _ = torch.linalg.svd(table - table.mean(0), full_matrices=False)
        components = (u * singular_values)[:, : rows.shape[1]]
        indices = [index for index, word in enumerate(words) if word in vectors_by_word]
        rows[indices, : components.shape[1]] = components / components.std()
