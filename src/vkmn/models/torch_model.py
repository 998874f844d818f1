"""A PyTorch model, stored as JSON and safetensors files. Loading it executes no stored code."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.numpy
import safetensors.torch
import torch

from vkmn.encoders.feature_extractor import FeatureExtractor
from vkmn.encoders.resnet import Resnet
from vkmn.knowledge.facts import Fact
from vkmn.knowledge.store import KnowledgeBase
from vkmn.models.manifest import (
    FACTS_FILE,
    MANIFEST_FILE,
    NETWORK_FILE,
    PROPOSER_FILE,
    VOCABULARY_FILE,
    ProposerAssets,
    get_proposer_directory,
    load_manifest,
    load_proposer_assets,
    serialize_manifest,
    translate_load_errors,
)
from vkmn.models.memory.output import ModelOutput
from vkmn.models.memory.vkmn import VKMN
from vkmn.models.preprocessing.batch import collate_inputs
from vkmn.models.preprocessing.mlb import MlbPreprocessor
from vkmn.models.preprocessing.model_input import ModelInput
from vkmn.models.preprocessing.open_vocabulary import OpenVocabularyPreprocessor, reject_captions
from vkmn.models.preprocessing.padding import PhiFunction
from vkmn.models.preprocessing.vocabulary import Vocabulary
from vkmn.models.proposer import Proposer
from vkmn.models.settings import (
    MlbSettings,
    ModelSettings,
    OpenVocabularySettings,
    ProposerSettings,
)
from vkmn.runtime.backend import Array, InferenceBackend
from vkmn.runtime.backend_factory import create_backend
from vkmn.runtime.weight_keys import WeightsFile, convert_to_attribute_paths, convert_to_stored_keys
from vkmn.utils.errors import VkmnError
from vkmn.utils.files import write_atomically

_VOCABULARY_KEYS = ("words", "answers", "entities", "relations")  # stored in vocabulary.json


@dataclass(frozen=True)
class TorchModel:
    settings: ModelSettings
    network: VKMN
    proposer_or_vocabulary: Proposer | Vocabulary  # for an open-vocabulary or a paper model
    metadata: dict[str, Any]  # training provenance
    fact_paths: Sequence[Path] = ()  # the fact files distributed with the model

    @property
    def confidence_weights(self) -> dict[str, Array]:
        return {
            name: weights.cpu().numpy() for name, weights in self.network.confidence.named_buffers()
        }

    def create_preprocessor(
        self, device: str, precision: str, captions: str | Path | None
    ) -> OpenVocabularyPreprocessor | MlbPreprocessor:
        """Move the model to `device` and create its preprocessor.

        `captions` is `auto` or a caption file, for a paper model's sub-graph hashing.
        """
        input_settings = self.settings.input
        if isinstance(input_settings, OpenVocabularySettings):
            assert isinstance(self.proposer_or_vocabulary, Proposer)
            reject_captions(captions)
            encoders = FeatureExtractor(
                input_settings.encoders, self.proposer_or_vocabulary.statistics, device, precision
            )
            self.network.to(encoders.backend.device)
            proposer = self.proposer_or_vocabulary.to(encoders.backend.device).bind_encoders(
                encoders
            )
            return OpenVocabularyPreprocessor(
                encoders, proposer.proposal_generator, self.settings.network.blocks, input_settings
            )
        assert isinstance(self.proposer_or_vocabulary, Vocabulary)
        backend = create_backend({}, device, precision)
        self.network.to(backend.device)
        return create_mlb_preprocessor(
            self.settings, self.proposer_or_vocabulary, backend, captions
        )

    @torch.inference_mode()
    def run_inference(self, inputs: ModelInput, phi: PhiFunction) -> ModelOutput[Array]:
        device = next(self.network.parameters()).device
        output: ModelOutput = self.network(collate_inputs([inputs], phi, device))
        return output.to_numpy()

    def save(self, directory: Path, facts: Sequence[Fact] = ()) -> None:
        """Write the model and its `facts` to `directory`.

        The manifest is written last, so that its presence marks a complete model.
        """
        weights = convert_to_stored_keys(self.network.state_dict(), WeightsFile.NETWORK)
        files = {NETWORK_FILE: safetensors.torch.save(weights)}
        files[MANIFEST_FILE] = serialize_manifest(self.settings, self.metadata, bool(facts))
        directory.mkdir(parents=True, exist_ok=True)
        if facts:
            with (
                write_atomically(directory / FACTS_FILE) as path,
                KnowledgeBase(path, create=True) as knowledge_base,
            ):
                knowledge_base.update(manual_facts=facts)
        if isinstance(self.proposer_or_vocabulary, Proposer):
            save_proposer(self.proposer_or_vocabulary, get_proposer_directory(directory))
        else:
            _write_files(
                directory, {VOCABULARY_FILE: _serialize_vocabulary(self.proposer_or_vocabulary)}
            )
        _write_files(directory, files)


def create_mlb_preprocessor(
    settings: ModelSettings,
    vocabulary: Vocabulary,
    backend: InferenceBackend,
    captions: str | Path | None,
) -> MlbPreprocessor:
    input_settings, captioner = settings.input, None
    assert isinstance(input_settings, MlbSettings)
    resnet = Resnet(input_settings.backbone, input_settings.image_side, backend)
    if captions or input_settings.captions:
        from vkmn.encoders.captions import create_caption_source

        captioner = create_caption_source(captions or "auto", backend.device)
    return MlbPreprocessor(input_settings, settings.network.blocks, vocabulary, resnet, captioner)


def save_proposer(proposer: Proposer, directory: Path) -> None:
    weights = {name: value.half() for name, value in proposer.state_dict().items()}
    weights = convert_to_stored_keys(weights, WeightsFile.PROPOSER)
    assets = ProposerAssets(
        proposer.answers, proposer.precomputed_siglip_embeddings, proposer.statistics
    )
    _write_files(
        directory, assets.serialize_files() | {PROPOSER_FILE: safetensors.torch.save(weights)}
    )


def load_proposer(settings: ProposerSettings, directory: Path) -> Proposer:
    answers, siglip_embeddings, statistics = load_proposer_assets(directory)
    proposer = Proposer(settings, answers, statistics)
    _load_weights(proposer, directory / PROPOSER_FILE, WeightsFile.PROPOSER)
    proposer.precomputed_siglip_embeddings = siglip_embeddings
    return proposer.eval()


def load_model(name: str | os.PathLike[str]) -> TorchModel:
    """Load `name`, which is a bundled model's name or a trained model's directory."""
    directory, settings, metadata, fact_paths, is_exported = load_manifest(name)
    if is_exported:
        raise VkmnError(
            f"The model in {directory} is exported. Use the model it was exported from."
        )
    with translate_load_errors(directory):
        proposer_or_vocabulary: Proposer | Vocabulary
        if isinstance(settings.input, OpenVocabularySettings):
            proposer_or_vocabulary = load_proposer(
                settings.input.proposer, get_proposer_directory(directory)
            )
            network = VKMN(settings)
        else:
            proposer_or_vocabulary = _load_vocabulary(directory / VOCABULARY_FILE)
            network = VKMN(settings, proposer_or_vocabulary)
        _load_weights(network, directory / NETWORK_FILE, WeightsFile.NETWORK)
    return TorchModel(settings, network.eval(), proposer_or_vocabulary, metadata, fact_paths)


def _load_weights(module: torch.nn.Module, path: Path, file: WeightsFile) -> None:
    weights = convert_to_attribute_paths(safetensors.torch.load_file(path), file)
    module.load_state_dict(weights, strict=True)


def _serialize_vocabulary(vocabulary: Vocabulary) -> bytes:
    lists = vocabulary.words, vocabulary.answers, vocabulary.entities, vocabulary.relations
    return json.dumps(dict(zip(_VOCABULARY_KEYS, lists, strict=True))).encode()


def _load_vocabulary(path: Path) -> Vocabulary:
    lists = json.loads(path.read_bytes())
    return Vocabulary(*(lists[key] for key in _VOCABULARY_KEYS))


def _write_files(directory: Path, files: dict[str, bytes]) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        with write_atomically(directory / name) as path:
            path.write_bytes(content)
