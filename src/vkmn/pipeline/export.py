"""Exports a model as ONNX graphs, traced from its PyTorch modules."""

import logging
import os
import shutil
import warnings
from collections.abc import Mapping
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import safetensors.numpy
import torch

from vkmn.encoders.discovery import find_encoders
from vkmn.encoders.pretrained_encoder import PretrainedEncoder
from vkmn.linking.visual.recognizer import load_recognizer
from vkmn.linking.visual.recognizer_config import RECOGNIZER_FILE
from vkmn.models.compiled_model import CONFIDENCE_KEY_PREFIX, NETWORK_STAGE, PROPOSER_STAGE
from vkmn.models.manifest import (
    FACTS_FILE,
    MANIFEST_FILE,
    NETWORK_FILE,
    ProposerAssets,
    load_manifest,
    serialize_manifest,
)
from vkmn.models.preprocessing.open_vocabulary import OpenVocabularyPreprocessor
from vkmn.models.proposer import Proposer
from vkmn.models.settings import OpenVocabularySettings
from vkmn.models.torch_model import load_model
from vkmn.record_reader.reader import (
    EXPORTED_READER,
    LEXICAL_FILE,
    MATCHER_FILE,
    READER_CONFIG_FILE,
    load_reader,
)
from vkmn.runtime.backend import Array, StageSpec
from vkmn.runtime.torch_modules import build_stage
from vkmn.utils.errors import VkmnError
from vkmn.utils.extras import format_install_hint
from vkmn.utils.progress import show_spinner, track_progress


def export_model(name: str | os.PathLike[str], output_directory: Path) -> None:
    """Export the model `name` to `output_directory`, which is created atomically."""
    model, source_directory = load_model(name), load_manifest(name).directory
    if not isinstance(proposer := model.proposer_or_vocabulary, Proposer):
        raise VkmnError("A paper model cannot be exported. Name fast, or one trained from it.")
    if not all(map(find_spec, ("onnx", "onnxscript"))):
        raise VkmnError(f"Exporting needs ONNX. {format_install_hint('export')}")
    if output_directory.exists():
        raise VkmnError(f"{output_directory} already exists. Name a new directory.")
    preprocessor = model.create_preprocessor("cpu", "float32", None)
    encoders = find_encoders(preprocessor)
    assert isinstance(model.settings.input, OpenVocabularySettings)
    assert isinstance(preprocessor, OpenVocabularyPreprocessor)
    recognizer = load_recognizer(
        model.settings.input.reader, source_directory, preprocessor.encoders
    )
    reader = load_reader(model.settings.input.reader, source_directory, "cpu", "float32")
    settings = model.settings.apply_overrides([f"input.reader={EXPORTED_READER}"])
    # The graphs include the LoRA updates, and need no int8 activation ranges.
    assets = ProposerAssets(
        proposer.answers,
        proposer.precomputed_siglip_embeddings,
        replace(proposer.statistics, layer_data={}),
    )
    confidence_weights = {
        CONFIDENCE_KEY_PREFIX + basis: weights
        for basis, weights in model.confidence_weights.items()
    }
    files = assets.serialize_files() | {NETWORK_FILE: safetensors.numpy.save(confidence_weights)}
    if source_directory / FACTS_FILE in model.fact_paths:
        files[FACTS_FILE] = (source_directory / FACTS_FILE).read_bytes()
    files[MANIFEST_FILE] = serialize_manifest(settings, model.metadata, FACTS_FILE in files, True)

    output_directory.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".vkmn-", dir=output_directory.parent) as temporary_directory:
        (directory := Path(temporary_directory, "model")).mkdir()
        for filename, content in files.items():
            (directory / filename).write_bytes(content)
        with show_spinner("Exporting the network"):
            for stage in (NETWORK_STAGE, PROPOSER_STAGE):
                _write_graph(stage, source_directory, {}, directory)
        for encoder in track_progress(encoders, "Exporting the encoders"):
            assert isinstance(encoder, PretrainedEncoder)
            _write_encoder(encoder, directory / encoder.export_name)
        with show_spinner("Exporting the record reader"):
            (reader_directory := directory / EXPORTED_READER).mkdir()
            (reader_directory / READER_CONFIG_FILE).write_text(
                reader.settings.model_dump_json(indent=1)
            )
            weights_by_file = {
                LEXICAL_FILE: reader.lexical_weights,
                MATCHER_FILE: reader.matcher_weights,
            }
            for filename, weights in weights_by_file.items():
                (reader_directory / filename).write_bytes(safetensors.numpy.save(weights))
            _write_encoder(reader, reader_directory / reader.export_name)
        with show_spinner("Exporting the recognizer"):
            (reader_directory / RECOGNIZER_FILE).write_text(recognizer.config.model_dump_json())
            encoder = recognizer.instance_encoder
            _write_encoder(encoder, reader_directory / encoder.export_name)
        directory.rename(output_directory)


def _write_encoder(encoder: PretrainedEncoder, directory: Path) -> None:
    directory.mkdir()
    for name in (name for name in encoder.files if name.endswith(".json")):
        shutil.copyfile(encoder.directory / name, directory / name)
    for stage in encoder.stages:
        _write_graph(stage, encoder.directory, encoder.backend.layers, directory)


def _write_graph(
    stage: StageSpec, model_directory: Path, layer_data: Mapping[str, Array], output_directory: Path
) -> None:
    module = build_stage(stage.build, model_directory, stage.select_layers(layer_data))
    for library in ("torch.onnx", "onnxscript"):  # they log every skipped optimization
        logging.getLogger(library).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program, path = module.export_program(), output_directory / stage.export_file
        torch.onnx.export(
            program, f=path, input_names=stage.input_names, external_data=False, verbose=False
        )
