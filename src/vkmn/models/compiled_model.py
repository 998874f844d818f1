"""A model whose network and proposer run as compiled graphs, without importing PyTorch."""

from pathlib import Path
from typing import TYPE_CHECKING

import safetensors.numpy

from vkmn.encoders.feature_extractor import FeatureExtractor
from vkmn.models.manifest import (
    MANIFEST_FILE,
    NETWORK_FILE,
    PROPOSER_FILE,
    ModelManifest,
    get_proposer_directory,
    load_proposer_assets,
    translate_load_errors,
)
from vkmn.models.memory.output import ModelOutput
from vkmn.models.preprocessing.model_input import ModelInput
from vkmn.models.preprocessing.open_vocabulary import OpenVocabularyPreprocessor, reject_captions
from vkmn.models.preprocessing.padding import PhiFunction, stack_inputs
from vkmn.models.preprocessing.proposal_generator import ProposalGenerator
from vkmn.models.settings import OpenVocabularySettings
from vkmn.runtime.backend import Array, StageSpec
from vkmn.runtime.backend_factory import create_backend

if TYPE_CHECKING:
    from vkmn.runtime.stage import Stage

# Part of the graph cache key. Increment it when the network's or the proposer's computation
# changes.
GRAPH_VERSION = 1
# The keys of the `stack_inputs` result, and the stored input names of the exported network.
NETWORK_INPUT_NAMES = (
    *("meaning", "state", "attention", "question_evidence", "proposal_evidence", "fact_evidence"),
    *("phi", "triples", "values", "candidates", "proposed", "has_own_facts"),
)
CONFIDENCE_KEY_PREFIX = "confidence."  # the only weights that are not part of a graph


def _build_network_stage(directory: Path) -> Stage:
    from vkmn.models.stages import NetworkStage

    return NetworkStage(directory, NETWORK_INPUT_NAMES)


def _build_proposer_stage(directory: Path) -> Stage:
    from vkmn.models.stages import ProposerStage

    return ProposerStage(directory)


NETWORK_STAGE = StageSpec(
    ".network.stages.NetworkStage",
    "NetworkStage.onnx",
    NETWORK_INPUT_NAMES,
    _build_network_stage,
    GRAPH_VERSION,
)
PROPOSER_STAGE = StageSpec(
    ".network.stages.ProposerStage",
    "ProposerStage.onnx",
    ("meaning", "scene", "cells"),
    _build_proposer_stage,
    GRAPH_VERSION,
)


class CompiledModel:
    """An `InferenceModel` for exported models, and for bundled models at int8."""

    def __init__(self, manifest: ModelManifest) -> None:
        self.directory, self.settings, self.metadata, self.fact_paths, self._is_exported = manifest
        with translate_load_errors(self.directory):
            self._proposer_assets = load_proposer_assets(get_proposer_directory(self.directory))
            weights = safetensors.numpy.load_file(self.directory / NETWORK_FILE)
        self.confidence_weights = {
            name.removeprefix(CONFIDENCE_KEY_PREFIX): value
            for name, value in weights.items()
            if name.startswith(CONFIDENCE_KEY_PREFIX)
        }

    def create_preprocessor(
        self, device: str, precision: str, captions: str | Path | None
    ) -> OpenVocabularyPreprocessor:
        assert isinstance(self.settings.input, OpenVocabularySettings)
        reject_captions(captions)
        (answers, siglip_embeddings, statistics), directory = self._proposer_assets, self.directory
        export_directory = directory if self._is_exported else None
        backend = create_backend(statistics.layer_data, device, precision, export_directory)
        encoders = FeatureExtractor(self.settings.input.encoders, statistics, backend=backend)
        source_files = [
            directory / MANIFEST_FILE,
            directory / NETWORK_FILE,
            get_proposer_directory(directory) / PROPOSER_FILE,
        ]
        self._run_network = backend.load_stage(NETWORK_STAGE, directory, source_files)
        run_proposer = backend.load_stage(PROPOSER_STAGE, directory, source_files)
        proposal_generator = ProposalGenerator(
            answers,
            siglip_embeddings,
            encoders,
            run_proposer,
            self.settings.input.proposer.proposal_count,
        )
        return OpenVocabularyPreprocessor(
            encoders, proposal_generator, self.settings.network.blocks, self.settings.input
        )

    def run_inference(self, inputs: ModelInput, phi: PhiFunction) -> ModelOutput[Array]:
        arrays = stack_inputs([inputs], phi)
        return ModelOutput(*self._run_network(*(arrays[name] for name in NETWORK_INPUT_NAMES)))
